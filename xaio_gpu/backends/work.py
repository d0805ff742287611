"""The size of a solve, and the sizes from which a GPU should be faster. docs/gpu.md has the timings."""

from collections.abc import Sequence

from .cube import cell_count

MIN_GPU_WORTHS = 5e9  # the smallest solve of a host table that `auto` sends to the GPU
MIN_GPU_NEW_ROWS = 10_000  # the fewest new rows, already on the device, that `auto` codes there


def max_worths(levels: Sequence[int], patterns: int, targets: int) -> int:
    """Return an upper bound on the number of worths that LIDE computes for features with these numbers of levels."""
    return targets * min(cell_count(levels), patterns * 2 ** len(levels))
