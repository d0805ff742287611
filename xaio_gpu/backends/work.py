"""How much work a solve is, and from where a GPU should pay. docs/gpu.md gives the reasons."""

from collections.abc import Sequence

from .cube import cell_count

GPU_FROM_WORTHS = 5e9  # of a solve
GPU_FROM_NEW_ROWS = 10_000  # that are on the device already


def max_worths(levels: Sequence[int], patterns: int, targets: int) -> int:
    """An upper bound on the number of worths to compute."""
    return targets * min(cell_count(levels), patterns * 2 ** len(levels))
