"""A memory pool on top of another library's allocator, such as RMM's, which by default asks the driver every time."""

from collections.abc import Callable
from typing import Any

MemoryPointer = Any  # CuPy's


class _Loan:
    """The owner of one allocation. It keeps the pool alive, since CuPy would repay a dead one only when collected."""

    def __init__(self, pool: "BorrowedPool", pointer: MemoryPointer) -> None:
        self._pool = pool
        self._pointer = pointer

    def __del__(self) -> None:
        del self._pointer
        if self._pool.is_closed:
            self._pool.free_all_blocks()


class BorrowedPool:
    """A pool for the length of one call. An array that outlives the call is repaid to the allocator when it is freed.

    Args:
        cuda: The module `cupy.cuda`.
    """

    def __init__(self, cuda: Any, allocator: Callable[[int], MemoryPointer]) -> None:
        self._cuda = cuda
        self._pool = cuda.MemoryPool(allocator)
        self.is_closed = False

    def malloc(self, size: int) -> MemoryPointer:
        """Return a pointer to so many bytes, as a CuPy allocator does."""
        pointer = self._pool.malloc(size)
        if not size:
            return pointer
        memory = self._cuda.UnownedMemory(pointer.ptr, size, _Loan(self, pointer), pointer.device_id)
        return self._cuda.MemoryPointer(memory, 0)

    def free_all_blocks(self) -> None:
        """Repay the blocks that no array uses."""
        self._pool.free_all_blocks()
