"""How much of the GPU's start-up is still to pay, found out without importing CuPy or starting CUDA."""

import ctypes
import os
import sys
from functools import cache
from pathlib import Path

from . import device

OUR_KERNEL = b"choose_routes"  # a name by which our compiled module is known among CuPy's others


def has_started() -> bool:
    """Return whether the package has already started CUDA in this process, and so has loaded its kernels."""
    return device._cuda_process is not None


@cache
def _has_driver() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


def may_have_gpu() -> bool:
    """Return whether it is worth looking for a GPU: CuPy is imported already, or NVIDIA's driver is installed."""
    return "cupy" in sys.modules or _has_driver()


def are_kernels_cached() -> bool:
    """Return whether CuPy's cache on disk seems to hold the kernels, compiled since their sources last changed."""
    folder = Path(os.environ.get("CUPY_CACHE_DIR", os.path.expanduser("~/.cupy/kernel_cache")))
    try:
        changed = max((device.KERNEL_FOLDER / name).stat().st_mtime for name in device.SOURCE_FILES)
        return any(
            file.stat().st_mtime >= changed and OUR_KERNEL in file.read_bytes() for file in folder.glob("*.cubin")
        )
    except OSError:
        return False
