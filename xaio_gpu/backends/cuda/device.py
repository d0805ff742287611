"""One GPU: finding it, launching kernels on it, and giving its memory back."""

import numbers
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import Array

CuPy = Any  # the module, which has no types
RawModule = Any

KERNELS = Path(__file__).parents[2] / "kernels"
SOURCES = ("common.cuh", "rows.cu", "groups.cu", "cube.cu", "match.cu", "patterns.cu")
OPTIONS = ("--std=c++17", "--fmad=false")  # A fused multiply-add would round differently from the CPU.

# Values of cudaError_t.
_NOT_INITIALISED = 3  # what CUDA answers after a fork
_NO_GPU = (34, 35, 100)  # a stub for a driver; none, or too old a one; no device

_INSTALL = "Install xaio-gpu with the extra `cuda12` or `cuda13`, whichever matches your driver"
_SPAWN = "Start worker processes with the method 'spawn', or fork before the GPU is first used."

_started_in: int | None = None  # the process in which this module first reached a GPU


class GpuError(RuntimeError):
    """The GPU cannot do the work. The message gives the cause and the remedy."""


class NoGpuError(GpuError):
    """This machine has no GPU, or no CuPy."""


def source() -> str:
    """All kernels as one translation unit."""
    return "\n".join((KERNELS / name).read_text(encoding="utf-8") for name in SOURCES)


def _as_argument(value: Array | float) -> Array | np.number:
    """CuPy checks no types, so every scalar is made 64 bits wide, as all kernels expect."""
    if isinstance(value, numbers.Integral):
        return np.int64(value)
    return np.float64(value) if isinstance(value, numbers.Real) else value


def _gist(error: Exception) -> str:
    """The line of a long message, such as a compiler's log, that says what is wrong."""
    records = str(error).strip().splitlines() or [type(error).__name__]
    return next((line for line in records if "error" in line.casefold()), records[0]).strip()


class Device:
    """A GPU with the kernels loaded."""

    def __init__(self, name: str, xp: CuPy, module: RawModule, blocks: int, threads: int) -> None:
        self.name = name
        self.xp = xp
        self.module = module
        self.blocks = blocks  # at most; kernels loop over the rest
        self.threads = threads  # per block
        self.own_grids: dict[str, tuple[int, int]] = {}  # the same two, for kernels that are faster with others

    def launch(self, kernel: str, threads: int, *arguments: Array | float) -> None:
        """Run a kernel on up to `threads` threads."""
        max_blocks, block_size = self.own_grids.get(kernel, (self.blocks, self.threads))
        blocks = max(1, min(max_blocks, -(-threads // block_size)))
        self.module.get_function(kernel)((blocks,), (block_size,), tuple(map(_as_argument, arguments)))

    def upload(self, array: np.ndarray) -> Array:
        """A copy on the device. `asarray` would first pin as much main memory, which takes longer than the copy."""
        if not (array.size and array.flags.c_contiguous and array.dtype.isnative and array.dtype.kind in "biuf"):
            return self.xp.asarray(array)
        copy = self.xp.empty(array.shape, array.dtype)
        copy.set(array)
        return copy

    def address(self, array: Array) -> int:
        """Of a contiguous array, for a kernel that takes a table of arrays."""
        return array.data.ptr

    def free_bytes(self) -> int:
        """What could be allocated now, within any limit set on CuPy's pool."""
        pool = self.xp.get_default_memory_pool()
        free = self.xp.cuda.runtime.memGetInfo()[0] + pool.free_bytes()
        return min(free, pool.get_limit() - pool.used_bytes()) if pool.get_limit() else free

    @contextmanager
    def pooled_memory(self) -> Iterator[Callable[[], None]]:
        """Within this, temporaries reuse each other's memory.

        At its end, and whenever the function that it gives is called, all that is not in use goes back.
        """
        cuda = self.xp.cuda
        pool = self.xp.get_default_memory_pool()
        allocator = cuda.get_allocator()
        if allocator != pool.malloc:
            # `import cudf` installs RMM's allocator, which by default asks the driver for every array.
            pool = cuda.MemoryPool(allocator)
        try:
            with cuda.using_allocator(pool.malloc):
                yield pool.free_all_blocks
        finally:
            pool.free_all_blocks()
            self.xp.get_default_pinned_memory_pool().free_all_blocks()  # the host's side of uploads


def open_device() -> Device:
    """The current GPU. Raises GpuError unless its kernels load."""
    global _started_in
    if _started_in not in (None, os.getpid()):
        raise GpuError(f"This process was forked after CUDA had started, and CUDA does not survive a fork. {_SPAWN}")
    try:
        import cupy
    except ImportError as error:
        raise NoGpuError(f"CuPy cannot be imported ({_gist(error)}). {_INSTALL}.") from error
    try:
        number = cupy.cuda.runtime.getDevice()
        cupy.cuda.runtime.memGetInfo()  # Needs a context, as all that follows does.
    except RuntimeError as error:
        raise _not_reached(error) from error
    _started_in = os.getpid()
    return _load(cupy, number)


def _not_reached(error: RuntimeError) -> GpuError:
    status = getattr(error, "status", None)
    if status == _NOT_INITIALISED:
        return GpuError(f"CUDA cannot start ({error}), as in a process that was forked after it had started. {_SPAWN}")
    if status is None or status in _NO_GPU:
        return NoGpuError(f"No NVIDIA GPU with a working driver was found ({error}). Check `nvidia-smi`.")
    return GpuError(f"CUDA cannot start ({error}). Check `nvidia-smi`: another program may hold the GPU or its memory.")


@cache
def _load(cupy: CuPy, number: int) -> Device:
    properties = cupy.cuda.runtime.getDeviceProperties(number)
    name = properties["name"].decode()
    module = cupy.RawModule(code=source(), options=OPTIONS)
    try:
        module.compile()
    except Exception as error:  # CuPy's compiler, loader and driver errors have no common base class.
        raise GpuError(
            f"The kernels do not compile or load on the {name} ({_gist(error)}). "
            f"{_INSTALL}: it brings the CUDA compiler."
        ) from error
    processors = properties["multiProcessorCount"]
    # With many short blocks, no processor idles while the last ones finish.
    device = Device(name, cupy, module, blocks=768 * processors, threads=128)
    device.own_grids["tally"] = 4 * processors, 512  # Each block has a table to hold, clear and add up.
    return device


def diagnose(error: Exception) -> str:
    """The cause of any failure on the GPU, and the remedy."""
    if isinstance(error, GpuError):
        return str(error)
    if isinstance(error, MemoryError):
        return "The GPU ran out of memory. Free some (`nvidia-smi` shows what holds it), or use fewer rows."
    if getattr(error, "status", None) == _NOT_INITIALISED and isinstance(error, RuntimeError):
        return str(_not_reached(error))
    return (
        f"The GPU failed ({type(error).__name__}: {_gist(error)}). "
        f"Check `nvidia-smi` and `xaio-gpu info`. If a kernel did not compile: {_INSTALL}."
    )
