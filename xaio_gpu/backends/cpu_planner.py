"""Which way the CPU solver settles a group, by estimated cost. The choice affects time alone, never a result."""

import itertools
import math
from collections.abc import Sequence, Sized
from dataclasses import dataclass

import numpy as np

from ..kernels.lanes import LANES
from ..kernels.walk import FEW, RoutePlan
from .cube import Cube, cell_count
from .game import Game, weights

CUBE_CELL_BYTES = 16 * LANES
LARGEST_CUBE = 2**17
NEVER = 2**62  # a size that no group reaches

# Nanoseconds on one Zen 4 core. Only their ratios steer the choice.
VISIT = 12.0  # taking a group from the stack
SPLIT = 3.0  # per pattern
FEW_TERM = 2.2  # per pattern and subset
CELL = 0.9  # in the first-level cache; slower beyond it
CUBE_PATTERN = 5.0
CUBE_FEATURE = 0.6  # per pattern and remaining feature

_EXACT = 24  # Below this size, the parts of a split are taken to be binomial; above it, equal.
_SIZES = np.concatenate([np.arange(_EXACT), _EXACT * 1.25 ** np.arange(84)])
_N = np.arange(_EXACT)[:, None]  # the size of a group
_K = np.arange(_EXACT)  # the size of one of its parts
_CHOOSE = np.array([[math.comb(n, k) for k in range(_EXACT)] for n in range(_EXACT)], float)


@dataclass(frozen=True)
class CostedPlan:
    """A plan for the kernel, with the costs behind it."""

    plan: RoutePlan
    cells: int  # of the largest cube in use
    costs: list[np.ndarray]  # [r][size in _SIZES]

    def cost(self, r: int, sizes: np.ndarray) -> np.ndarray:
        """Estimated nanoseconds for groups of these sizes with r features left."""
        return np.interp(sizes, _SIZES, self.costs[r])


def _refine_cost(cost_below: np.ndarray, parts: float) -> np.ndarray:
    """By group size: the cost of deciding a feature that splits a group into so many parts, and of all that follows.

    `cost_below` is the cost by group size with one feature fewer.
    """
    share = 1 / parts
    part_cost = np.interp(_SIZES * share, _SIZES, cost_below)
    binomial = _CHOOSE * share**_K * (1 - share) ** np.maximum(_N - _K, 0)
    part_cost[:_EXACT] = binomial @ cost_below[:_EXACT]
    return SPLIT * _SIZES + cost_below + part_cost / share


def _cache_slowdown(cells: int) -> float:
    """How much longer a cell takes in a cube of this size than in the first-level cache."""
    if cells > 6000:
        return 1.8
    return 1.3 if cells > 400 else 1.0


def _cube_cost(levels: list[int], r: int, targets: int, memory: int) -> np.ndarray:
    """By group size: the cost of a cube of the first r features, or infinity if it does not fit."""
    cells = cell_count(levels[:r])
    if r > 0 and cells > min(LARGEST_CUBE, memory // CUBE_CELL_BYTES):
        return np.full(_SIZES.size, np.inf)
    cubes = targets * min(cell_count(levels[r:]), 4 * LANES)
    idle_lanes = max(1, 4 * LANES / cubes)
    per_cell = CELL * idle_lanes * _cache_slowdown(cells)
    per_pattern = CUBE_PATTERN + CUBE_FEATURE * r
    return targets * (VISIT + cells * per_cell + _SIZES * per_pattern)


def _few_cost(r: int, targets: int) -> np.ndarray:
    """The cost of the closed form for a group of 1, 2, ... FEW patterns."""
    sizes = np.arange(1, FEW + 1)
    cost = np.minimum(targets, sizes) * FEW_TERM * sizes * (2.0 ** (sizes - 1) + 2)
    if r > LANES:  # A pattern's results then take more than one vector.
        cost *= 1.4
    cost[0] = 0  # A single pattern is pure.
    return cost


def _smallest_cube(cube_cost: np.ndarray, refine_cost: np.ndarray) -> int:
    """The smallest group of two patterns or more for which a cube is cheaper than refining."""
    cheaper = 2 + np.flatnonzero(cube_cost[2:] < refine_cost[2:])
    return int(_SIZES[cheaper[0]]) if cheaper.size else NEVER


def choose(
    levels: list[int], parts: list[float], targets: int, memory: int
) -> tuple[list[int], list[int], list[np.ndarray]]:
    """For each r: the largest group to count as few, the smallest for a cube, and the cost by group size.

    `parts` is the number of equal parts that would split groups as well as each feature does.
    """
    few_up_to = []
    cube_from = []
    costs: list[np.ndarray] = []
    for r in range(len(levels) + 1):
        refine_cost = _refine_cost(costs[-1], parts[r - 1]) if r else np.full(_SIZES.size, np.inf)
        cube_cost = _cube_cost(levels, r, targets, memory)
        cost = np.minimum(refine_cost, cube_cost)

        few_cost = _few_cost(r, targets)
        few_is_cheapest = few_cost <= cost[1 : few_cost.size + 1]
        largest_few = int(np.cumprod(few_is_cheapest).sum())  # up to the first size at which it is not
        cost[1 : largest_few + 1] = few_cost[:largest_few]
        cost += VISIT
        cost[_SIZES < 2] = 0  # A single pattern is pure.

        few_up_to.append(largest_few)
        cube_from.append(_smallest_cube(cube_cost, refine_cost) if r else 0)
        costs.append(cost)
    return few_up_to, cube_from, costs


def _agreeing_pairs(keys: np.ndarray) -> float:
    """How many ordered pairs of different patterns have the same key, plus 1 so that it can be divided by."""
    sizes = np.bincount(keys)
    return float(sizes @ sizes - keys.size + 1)


def _effective_parts(game: Game) -> list[float]:
    """Into how many equal parts each feature splits a group, judged by the pairs of sampled patterns that agree.

    Correlated features split less together than apart. One exponent corrects for that, measured on every other feature.
    """
    patterns = game.count.size
    sample = np.random.default_rng(0).choice(patterns, min(patterns, 1024), replace=False)
    columns = [feature.values[sample] for feature in game.features]
    all_pairs = _agreeing_pairs(np.zeros(sample.size, np.int8))
    log_parts = np.log([max(1.05, all_pairs / _agreeing_pairs(column)) for column in columns])
    exponent = 1.0
    if game.width > LANES:  # Narrower solves take less time than this look.
        keys = np.zeros(sample.size, np.int64)
        log_parts_if_independent = 0.0
        for j in range(game.width - 1, -1, -2):
            _, keys = np.unique(keys * game.levels[j] + columns[j], return_inverse=True)
            pairs = _agreeing_pairs(keys)
            log_parts_if_independent += log_parts[j]
            exponent = min(1.0, max(0.05, math.log(all_pairs / pairs) / log_parts_if_independent))
            if pairs < 100:
                break
    return np.exp(log_parts * exponent).tolist()


def _bounds(pieces: Sequence[Sized]) -> np.ndarray:
    """Where each piece starts once they are joined, and then where the last one ends."""
    return np.cumsum([0, *map(len, pieces)])


def _cells_without(cube: Cube) -> np.ndarray:
    """[leaf · r + j]: the cell that ends with the leaf's sum over the coalitions without feature j."""
    leaves = np.arange(cube.leaves[-1], dtype=np.int32)
    cells = np.empty((leaves.size, len(cube.levels)), np.int32)
    for j in range(len(cube.levels)):
        cells[:, j] = cube.without(leaves, j)
    return cells.ravel()


def _lay_out_plan(levels: list[int], few_up_to: list[int], cube_from: list[int], cubes: list[Cube]) -> RoutePlan:
    """The choice of routes and the layout of each r's cube, in the flat arrays that the kernel reads."""
    sizes = [cube.sizes() for cube in cubes]
    spreads = [list(cube.spreads(LANES)) for cube in cubes]
    without = [_cells_without(cube) for cube in cubes]
    return RoutePlan(
        few_up_to=np.array(few_up_to),
        cube_from=np.array(cube_from),
        weights=weights(len(levels)),
        levels=np.array(levels),
        leaves=np.array(cubes[-1].leaves),
        first_cell=_bounds(sizes),
        sizes=np.concatenate(sizes),
        first_spread=_bounds(spreads),
        spreads=np.array(list(itertools.chain.from_iterable(spreads)), np.int64).reshape(-1, 4),
        first_leaf=_bounds(without),
        without=np.concatenate(without),
    )


def schedule(game: Game, memory: int) -> CostedPlan:
    """Plan a solve whose threads have `memory` bytes each for cubes."""
    levels = game.levels
    targets, patterns = game.own.shape
    few_up_to, cube_from, costs = choose(levels, _effective_parts(game), targets, memory)

    # An r at which no group is large enough for a cube gets an empty layout.
    cube_widths = [r for r, size in enumerate(cube_from) if size <= patterns]
    cubes = [Cube(levels[:r] if r in cube_widths else []) for r in range(cube_widths[-1] + 1)]
    return CostedPlan(_lay_out_plan(levels, few_up_to, cube_from, cubes), cubes[-1].cells, costs)
