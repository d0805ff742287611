"""One GPU: finding it, launching kernels on it, and freeing its memory."""

import numbers
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import Array
from .borrowed_pool import BorrowedPool

CuPy = Any  # the module `cupy`, which has no type hints
RawModule = Any

KERNEL_FOLDER = Path(__file__).parents[2] / "kernels"
SOURCE_FILES = (
    "common.cuh",
    "rows.cu",
    "groups.cu",
    "cube.cu",
    "match.cu",
    "patterns.cu",
    "tables.cu",
    "conversions.cu",
    "reasons.cu",
    "leaves.cu",
)
COMPILER_OPTIONS = ("--std=c++17", "--fmad=false")  # A fused multiply-add would round differently from the CPU.

# Values of cudaError_t.
_NOT_INITIALISED = 3  # what CUDA answers after a fork
_NO_GPU_STATUSES = (34, 35, 100)  # the driver is a stub; it is missing or too old; there is no device

_HOW_TO_INSTALL = "Install xaio-gpu with the extra `cuda12` or `cuda13`, whichever matches your driver"
_HOW_TO_FORK = "Start worker processes with the method 'spawn', or fork before the GPU is first used."

_cuda_process: int | None = None  # the id of the process in which this module first started CUDA


class GpuError(RuntimeError):
    """The error raised when the GPU cannot do the work. The message gives the cause and the remedy."""


class NoGpuError(GpuError):
    """The error raised when this machine has no GPU with a working driver, or no CuPy."""


def kernel_source() -> str:
    """Return the CUDA source of all kernels, as one translation unit."""
    return "\n".join((KERNEL_FOLDER / name).read_text(encoding="utf-8") for name in SOURCE_FILES)


def _as_argument(value: Array | float) -> Array | np.number:
    """Return a scalar widened to the 64 bits that all kernels expect, or an array as it is. CuPy checks no types."""
    if isinstance(value, numbers.Integral):
        return np.int64(value)
    return np.float64(value) if isinstance(value, numbers.Real) else value


def _key_line(error: Exception) -> str:
    """Return the line of a long error message, such as a compiler's log, that says what is wrong."""
    lines = str(error).strip().splitlines() or [type(error).__name__]
    return next((line for line in lines if "error" in line.casefold()), lines[0]).strip()


class Device:
    """A GPU with the kernels loaded."""

    def __init__(self, name: str, xp: CuPy, module: RawModule, blocks: int, threads: int) -> None:
        self.name = name
        self.xp = xp
        self.module = module
        self.blocks = blocks  # the most blocks in a launch; kernels loop over any further work
        self.threads = threads  # per block
        # The (blocks, threads) of each kernel that is faster with other numbers than those above.
        self.grid_overrides: dict[str, tuple[int, int]] = {}

    def launch(self, kernel: str, threads: int, *arguments: Array | float) -> None:
        """Launch the kernel of this name, with enough blocks for so many threads, but no more than its limit."""
        max_blocks, block_size = self.grid_overrides.get(kernel, (self.blocks, self.threads))
        blocks = max(1, min(max_blocks, -(-threads // block_size)))
        self.module.get_function(kernel)((blocks,), (block_size,), tuple(map(_as_argument, arguments)))

    def upload(self, array: np.ndarray) -> Array:
        """Return a copy of a host array on the device.

        `asarray` would first pin as much main memory, which takes longer than the copy, so it is used only for arrays
        that cannot be copied as they are.
        """
        if not (array.size and array.flags.c_contiguous and array.dtype.isnative and array.dtype.kind in "biuf"):
            return self.xp.asarray(array)
        copy = self.xp.empty(array.shape, array.dtype)
        copy.set(array)
        return copy

    def address(self, array: Array) -> int:
        """Return the device address of a contiguous array, for a kernel that takes a table of arrays."""
        return array.data.ptr

    def free_bytes(self) -> int:
        """Return how many bytes could be allocated now, within any limit that is set on CuPy's pool."""
        pool = self.xp.get_default_memory_pool()
        free = self.xp.cuda.runtime.memGetInfo()[0] + pool.free_bytes()
        return min(free, pool.get_limit() - pool.used_bytes()) if pool.get_limit() else free

    @contextmanager
    def pooled_memory(self) -> Iterator[Callable[[], None]]:
        """Allocate from a memory pool for the length of a `with` block, so that temporaries reuse memory.

        Yield a function that frees the pool's unused blocks. They are also freed when the `with` block ends.
        """
        cuda = self.xp.cuda
        pool = self.xp.get_default_memory_pool()
        allocator = cuda.get_allocator()
        borrowed = None
        if allocator != pool.malloc:  # `import cudf` installs RMM's allocator.
            pool = borrowed = BorrowedPool(cuda, allocator)
        try:
            with cuda.using_allocator(pool.malloc):
                yield pool.free_all_blocks
        finally:
            if borrowed:
                borrowed.is_closed = True
            pool.free_all_blocks()
            self.xp.get_default_pinned_memory_pool().free_all_blocks()  # the host's side of uploads


def open_device() -> Device:
    """Return the current GPU, with the kernels loaded. Raise `GpuError` if there is none, or they do not load."""
    global _cuda_process
    if _cuda_process not in (None, os.getpid()):
        raise GpuError(
            f"This process was forked after CUDA had started, and CUDA does not survive a fork. {_HOW_TO_FORK}"
        )
    try:
        import cupy
    except ImportError as error:
        raise NoGpuError(f"CuPy cannot be imported ({_key_line(error)}). {_HOW_TO_INSTALL}.") from error
    try:
        device_id = cupy.cuda.runtime.getDevice()
        cupy.cuda.runtime.memGetInfo()  # This fails if CUDA cannot create a context, which all that follows needs.
    except RuntimeError as error:
        raise _start_error(error) from error
    _cuda_process = os.getpid()
    return _load(cupy, device_id)


def _start_error(error: RuntimeError) -> GpuError:
    """Return the error to raise for one that CUDA gave as it started."""
    status = getattr(error, "status", None)
    if status == _NOT_INITIALISED:
        return GpuError(
            f"CUDA cannot start ({error}), as in a process that was forked after it had started. {_HOW_TO_FORK}"
        )
    if status is None or status in _NO_GPU_STATUSES:
        return NoGpuError(f"No NVIDIA GPU with a working driver was found ({error}). Check `nvidia-smi`.")
    return GpuError(f"CUDA cannot start ({error}). Check `nvidia-smi`: another program may hold the GPU or its memory.")


@cache
def _load(cupy: CuPy, device_id: int) -> Device:
    """Compile and load the kernels, once for each GPU."""
    properties = cupy.cuda.runtime.getDeviceProperties(device_id)
    name = properties["name"].decode()
    module = cupy.RawModule(code=kernel_source(), options=COMPILER_OPTIONS)
    try:
        module.compile()
    except Exception as error:  # CuPy's compiler, loader and driver errors have no common base class.
        raise GpuError(
            f"The kernels do not compile or load on the {name} ({_key_line(error)}). "
            f"{_HOW_TO_INSTALL}: it brings the CUDA compiler."
        ) from error
    processors = properties["multiProcessorCount"]
    # With many short blocks, no processor idles while the last ones finish.
    device = Device(name, cupy, module, blocks=768 * processors, threads=128)
    device.grid_overrides["tally"] = 4 * processors, 512  # Each block has a table to hold, clear and add up.
    return device


def diagnose(error: Exception) -> str:
    """Return sentences that give the cause of any failure on the GPU, and the remedy."""
    if isinstance(error, GpuError):
        return str(error)
    if isinstance(error, MemoryError):
        return "The GPU ran out of memory. Free some (`nvidia-smi` shows what holds it), or use fewer rows."
    if getattr(error, "status", None) == _NOT_INITIALISED and isinstance(error, RuntimeError):
        return str(_start_error(error))
    return (
        f"The GPU failed ({type(error).__name__}: {_key_line(error)}). "
        f"Check `nvidia-smi` and `xaio-gpu info`. If a kernel did not compile: {_HOW_TO_INSTALL}."
    )
