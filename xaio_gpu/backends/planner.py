"""Which way the CPU solver settles a group, by estimated cost. The choice affects time alone, never a result."""

import math
from dataclasses import dataclass

import numpy as np

from ..kernels.lanes import LANES
from ..kernels.walk import FEW, Plan
from .cube import Cube, cell_count
from .game import Game, weights

CUBE_CELL_BYTES = 16 * LANES
LARGEST_CUBE = 2**17

# Nanoseconds on one Zen 4 core. Only their ratios steer the choice.
VISIT = 12.0  # taking a group from the stack
SPLIT = 3.0  # per pattern
FEW_TERM = 2.2  # per pattern and subset
CELL = 0.9  # in the first-level cache; slower beyond it
CUBE_PATTERN = 5.0
CUBE_FEATURE = 0.6  # per pattern and remaining feature

_EXACT = 24  # Below this size, the parts of a split are taken to be binomial; above it, equal.
_SIZES = np.concatenate([np.arange(_EXACT), _EXACT * 1.25 ** np.arange(84)])
_N, _K = np.arange(_EXACT)[:, None], np.arange(_EXACT)
_CHOOSE = np.array([[math.comb(n, k) for k in range(_EXACT)] for n in range(_EXACT)], float)


@dataclass(frozen=True)
class Schedule:
    """A plan for the kernel, with the costs behind it."""

    plan: Plan
    cells: int  # of the largest cube in use
    costs: list[np.ndarray]  # [r][size in _SIZES]

    def cost(self, r: int, sizes: np.ndarray) -> np.ndarray:
        """Estimated nanoseconds for groups of these sizes with r features left."""
        return np.interp(sizes, _SIZES, self.costs[r])


def choose(levels: list[int], parts: list[float], targets: int, memory: int) -> tuple[list[int], list[int], list]:
    """For each r: the largest group for the closed form, the smallest for a cube, and the cost by group size.

    `parts` is the number of equal parts that would split groups as well as each feature does.
    """
    few_up_to, cube_from, costs = [], [], list[np.ndarray]()
    for r in range(len(levels) + 1):
        refine = np.full(_SIZES.size, np.inf)
        if r:
            below, p = costs[-1], 1 / parts[r - 1]
            part = np.interp(_SIZES * p, _SIZES, below)
            part[:_EXACT] = (_CHOOSE * p**_K * (1 - p) ** np.maximum(_N - _K, 0)) @ below[:_EXACT]
            refine = SPLIT * _SIZES + below + part / p

        cube = np.full(_SIZES.size, np.inf)
        cells = cell_count(levels[:r])
        if r == 0 or cells <= min(LARGEST_CUBE, memory // CUBE_CELL_BYTES):
            idle_lanes = max(1, 4 * LANES / (targets * min(cell_count(levels[r:]), 4 * LANES)))
            per_cell = CELL * idle_lanes * (1 + (cells > 400) * 0.3 + (cells > 6000) * 0.5)
            cube = targets * (VISIT + cells * per_cell + _SIZES * (CUBE_PATTERN + CUBE_FEATURE * r))

        cost = np.minimum(refine, cube)
        n = np.arange(2, FEW + 1)
        few = np.minimum(targets, n) * FEW_TERM * n * (2.0 ** (n - 1) + 2) * (1 + 0.4 * (r > LANES))
        few_up_to.append(1 + int(np.cumprod(few <= cost[n]).sum()))
        cost[2 : few_up_to[-1] + 1] = few[: few_up_to[-1] - 1]
        cost += VISIT
        cost[:2] = 0
        costs.append(cost)
        cheaper = 2 + np.flatnonzero(cube[2:] < refine[2:])
        cube_from.append(int(_SIZES[cheaper[0]]) if cheaper.size else 2**62)
    return few_up_to, cube_from, costs


def _effective_parts(game: Game) -> list[float]:
    """Into how many equal parts each feature splits a group, judged by the pairs of sampled patterns that agree.

    Correlated features split less together than apart. One exponent corrects for that, measured on every other feature.
    """
    patterns = game.count.size
    sample = np.random.default_rng(0).choice(patterns, min(patterns, 1024), replace=False)
    columns = [feature.values[sample] for feature in game.features]

    def pairs(keys: np.ndarray) -> float:
        sizes = np.bincount(keys)
        return float(sizes @ sizes - sample.size + 1)

    everyone = pairs(np.zeros(sample.size, np.int8))
    splits = np.log([max(1.05, everyone / pairs(column)) for column in columns])
    exponent = 1.0
    if game.width > LANES:  # Narrower solves take less time than this look.
        keys, expected = np.zeros(sample.size, np.int64), 0.0
        for j in range(game.width - 1, -1, -2):
            keys = np.unique(keys * game.levels[j] + columns[j], return_inverse=True)[1]
            expected += splits[j]
            exponent = min(1.0, max(0.05, math.log(everyone / pairs(keys)) / expected))
            if pairs(keys) < 100:
                break
    return np.exp(splits * exponent).tolist()


def schedule(game: Game, memory: int) -> Schedule:
    """Plan a solve whose threads have `memory` bytes each for cubes."""
    levels, (targets, patterns) = game.levels, game.own.shape
    few_up_to, cube_from, costs = choose(levels, _effective_parts(game), targets, memory)
    used = [r for r, size in enumerate(cube_from) if r == 0 or size <= patterns]
    largest = Cube(levels[: used[-1]])
    sizes, spreads, without = [], [], []
    for r in range(used[-1] + 1):
        cube = Cube(levels[: r if r in used else 0])
        leaf = np.arange(cube.leaves[-1], dtype=np.int32)
        places = np.empty((leaf.size, len(cube.levels)), np.int32)
        for j in range(len(cube.levels)):
            places[:, j] = cube.without(leaf, j)
        sizes.append(cube.sizes())
        spreads.append(list(cube.spreads(LANES)))
        without.append(places.ravel())
    plan = Plan(
        few_up_to=np.array(few_up_to),
        cube_from=np.array(cube_from),
        weights=weights(len(levels)),
        levels=np.array(levels),
        leaves=np.array(largest.leaves),
        first_cell=np.cumsum([0, *map(len, sizes)]),
        sizes=np.concatenate(sizes),
        first_spread=np.cumsum([0, *map(len, spreads)]),
        spreads=np.array([one for passes in spreads for one in passes], np.int64).reshape(-1, 4),
        first_leaf=np.cumsum([0, *map(len, without)]),
        without=np.concatenate(without),
    )
    return Schedule(plan, largest.cells, costs)
