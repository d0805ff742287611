"""Runs the CUDA kernels on the host, through the product's own launch code.

g++ builds the .cu sources under `host.hpp`, and `DeviceArray` stands in for CuPy's array. This shows what CuPy on a
mock runtime cannot: races and stray accesses, under the sanitizers; and arguments of the wrong type, which each launch
checks against the kernel's signature. It also lets the CUDA path be tested with nothing but g++.
"""

import ctypes
import re
import subprocess
from contextlib import nullcontext
from pathlib import Path

import numpy as np

from xaio_gpu.backends import cuda

from .arrays import DeviceArray, xp

HEADER = Path(__file__).with_name("host.hpp")
POINTERS = {"i64": np.int64, "u64": np.uint64, "int": np.int32, "unsigned char": np.uint8, "bool": np.bool_}
POINTERS["double"] = np.float64
SHARED_ARRAY = re.compile(r"__shared__ (\w+) (\w+)\[(.*?)\];")
SCALARS = {"i64": np.int64, "double": np.float64}


def signatures(source):
    """Each kernel's parameters, as (type, is a pointer, name)."""
    return {
        name: [
            (kind, bool(star), parameter)
            for kind, star, parameter in re.findall(r"\s*(?:const )?([\w ]+?)(\*?) (\w+)(?:,|$)", parameters)
        ]
        for name, parameters in re.findall(r"^KERNEL (\w+)\(([^)]*)\)", source, re.MULTILINE)
    }


def build(folder, source, *flags):
    """Compile the kernels into a shared library, and return its path."""
    launchers = "".join(f"LAUNCHER({name})\n" for name in signatures(source))
    source = SHARED_ARRAY.sub(r"\1* \2 = block_shared<\1>(__LINE__, \3);", source)
    unit, library = Path(folder) / "kernels.cpp", Path(folder) / "kernels.so"
    unit.write_text(f'#include "{HEADER}"\n{source}\n{launchers}', encoding="utf-8")
    options = ["-std=c++20", "-O1", "-g", "-shared", "-fPIC", "-pthread", "-ffp-contract=off", "-fno-strict-aliasing"]
    subprocess.run(["g++", *options, "-Wall", "-Werror", *flags, unit, "-o", library], check=True)
    return library


class Module:
    """Stands in for cupy.RawModule."""

    def __init__(self, library):
        self.library = ctypes.CDLL(str(library))
        self.signatures = signatures(cuda.source())

    def get_function(self, name):
        def launch(grid, block, arguments):
            (blocks,), (threads,) = grid, block
            assert 0 < blocks < 2**31
            assert 0 < threads <= 1024
            words = [
                _word(f"{name}({parameter[2]})", *parameter[:2], argument)
                for parameter, argument in zip(self.signatures[name], arguments, strict=True)
            ]
            getattr(self.library, f"launch_{name}")(blocks, threads, (ctypes.c_uint64 * len(words))(*words))

        return launch


def _word(where, kind, is_pointer, argument):
    if not is_pointer:
        assert type(argument) is SCALARS[kind], f"{where} is {kind}, but got {type(argument)}"
        return int(argument.view(np.uint64))
    assert isinstance(argument, DeviceArray), f"{where} got {type(argument)}"
    data = argument.data
    assert data.flags.c_contiguous, f"{where} is not contiguous"
    assert data.dtype.kind in "biuf" if kind == "void" else data.dtype == POINTERS[kind], f"{where} got {data.dtype}"
    return data.ctypes.data


class Device(cuda.Device):
    """A small GPU: each thread is a host thread, so barriers are slow."""

    def __init__(self, library):
        super().__init__("host emulation", xp, Module(library), blocks=2, threads=3)

    def address(self, array):
        assert array.data.flags.c_contiguous
        return array.data.ctypes.data

    def free_bytes(self):
        return 2**30

    def pooled_memory(self):
        return nullcontext(lambda: None)
