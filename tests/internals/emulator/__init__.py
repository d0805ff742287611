"""Runs the CUDA kernels on host threads, through the product's own launch code, so that g++'s sanitizers can see them.

That shows races and stray accesses, which neither the mock runtime nor its PTX can. NumPy takes CuPy's place, since
each of its arrays has exact bounds.
"""

import ctypes
import re
import subprocess
from contextlib import nullcontext
from pathlib import Path

import numpy as np

from xaio_gpu.backends import cuda

from ..signatures import SIGNATURES

HEADER = Path(__file__).with_name("host.hpp")
SHARED_ARRAY = re.compile(r"__shared__ (\w+) (\w+)\[(.*?)\];")


def build(folder, source, *flags):
    """Compile the kernels into a shared library, and return its path."""
    launchers = "".join(f"LAUNCHER({name})\n" for name in SIGNATURES)
    source = SHARED_ARRAY.sub(r"\1* \2 = block_shared<\1>(__LINE__, \3);", source)
    unit, library = Path(folder) / "kernels.cpp", Path(folder) / "kernels.so"
    unit.write_text(f'#include "{HEADER}"\n{source}\n{launchers}', encoding="utf-8")
    options = ["-std=c++20", "-O1", "-g", "-shared", "-fPIC", "-pthread", "-ffp-contract=off", "-fno-strict-aliasing"]
    warnings = ["-Wall", "-Werror", "-Wno-unknown-pragmas"]
    subprocess.run(["g++", *options, *warnings, *flags, unit, "-o", library], check=True)
    return library


class Module:
    """Stands in for cupy.RawModule."""

    def __init__(self, library):
        self.library = ctypes.CDLL(str(library))

    def get_function(self, name):
        def launch(grid, block, arguments):
            words = [int(one.view(np.uint64)) if np.isscalar(one) else one.ctypes.data for one in arguments]
            getattr(self.library, f"launch_{name}")(*grid, *block, (ctypes.c_uint64 * len(words))(*words))

        return launch


class Device(cuda.Device):
    """A small GPU: each thread is a host thread, so barriers are slow."""

    def __init__(self, library):
        super().__init__("host emulation", np, Module(library), blocks=2, threads=3)

    def upload(self, array):
        return array

    def address(self, array):
        return array.ctypes.data

    def free_bytes(self):
        return 2**30

    def pooled_memory(self):
        return nullcontext(lambda: None)
