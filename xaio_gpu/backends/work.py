"""How much work a solve is, and from where a GPU should pay. docs/gpu.md gives the reasons."""

from collections.abc import Sequence

from .cube import cell_count
from .game import Game

GPU_FROM_WORTHS = 5e9  # of a solve
GPU_FROM_NEW_ROWS = 10_000  # that are on the device already
GPU_FROM_UNSEEN_STEPS = 1e11  # for new rows that the history lacks
STEPS_TO_START = 5e7  # of matching, that take as long as planning a solve


def most_worths(levels: Sequence[int], patterns: int, targets: int) -> int:
    """An upper bound on the number of worths to compute."""
    return targets * min(cell_count(levels), patterns * 2 ** len(levels))


def worths_of(game: Game) -> int:
    """That bound, for a game."""
    return most_worths(game.levels, game.count.size, len(game.base))


def gpu_pays(game: Game) -> bool:
    """Whether this solve is long enough for a GPU to pay."""
    return worths_of(game) >= GPU_FROM_WORTHS
