"""How much work a solve is, and from where a GPU should pay. docs/gpu.md gives the reasons."""

import math
from collections.abc import Sequence

import numpy as np

from .cube import cell_count
from .game import Game

GPU_FROM_WORTHS = 5e9  # of a solve
GPU_FROM_NEW_ROWS = 10_000  # that are on the device already
GPU_FROM_UNSEEN_STEPS = 1e11  # for new rows that the history lacks
PROBES = 64
STEPS_TO_START = 5e7  # of matching, that take as long as planning a solve


def most_worths(levels: Sequence[int], patterns: int, targets: int) -> int:
    """An upper bound on the number of worths to compute."""
    return targets * min(cell_count(levels), patterns * 2 ** len(levels))


def heard_share(codes: Sequence[np.ndarray], counts: np.ndarray, least: float) -> float:
    """Of all pairs of a pattern and a coalition: about the share whose cohort has at least so many rows.

    Each probe takes a pattern's features in a random order, until too few rows agree with it.
    """
    generator = np.random.RandomState(0)  # Its stream is frozen.
    width = len(codes)
    coalitions = 0
    for probe in generator.randint(counts.size, size=PROBES):
        coalitions += 1
        agreeing = None
        for size, j in enumerate(generator.permutation(width), 1):
            own = codes[j][probe]
            agreeing = np.flatnonzero(codes[j] == own) if agreeing is None else agreeing[codes[j][agreeing] == own]
            if counts[agreeing[: math.ceil(least)]].sum() < least:
                break
            coalitions += math.comb(width, size)
    return coalitions / PROBES / 2**width


def worths_of(game: Game, new_rows: int = 0) -> float:
    """The work of a solve, which new rows may join. A large one's is estimated, since a prior spares small cohorts."""
    targets = len(game.base)
    patterns = game.count.size + new_rows
    most = most_worths(game.levels, patterns, targets)
    if game.prior is None or most < GPU_FROM_WORTHS:
        return most
    return min(most, targets * patterns * 2**game.width * heard_share(game.codes, game.count, game.prior.least))
