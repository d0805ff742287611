"""The choice of the route by which the CPU solver settles a group. It affects only the time, never a result.

The route depends on the group's size and on r, the number of features that are still undecided. A cost model estimates
each route's time, from r = 0 upwards, since refining a group costs a split plus the best routes with one feature fewer.
`backends/__init__.py` describes the routes.
"""

import itertools
import math
from collections.abc import Sequence, Sized
from dataclasses import dataclass

import numpy as np

from ..kernels.lanes import LANES
from ..kernels.walk import MAX_FEW_PATTERNS, RoutePlan
from .cube import Cube, cell_count
from .game import Game, coalition_weights

CUBE_CELL_BYTES = 16 * LANES  # a count and a total in each lane
MAX_CUBE_CELLS = 2**17
NEVER = 2**62  # a group size that no group reaches

# Nanoseconds on one Zen 4 core. Only their ratios steer the choice.
VISIT_COST = 12.0  # per group that is taken from the stack
SPLIT_COST = 3.0  # per pattern of a group that is split
FEW_TERM_COST = 2.2  # per pattern and subset of a group on the route *few*
CELL_COST = 0.9  # per cell of a cube that fits the first-level cache
CUBE_PATTERN_COST = 5.0  # per pattern in a cube
CUBE_FEATURE_COST = 0.6  # per pattern in a cube and remaining feature

_EXACT_SIZES = 24  # The parts of a smaller group are taken to have binomial sizes, and those of others to be equal.
# The group sizes at which costs are tabulated: every small size, and then a geometric series.
_SIZES = np.concatenate([np.arange(_EXACT_SIZES), _EXACT_SIZES * 1.25 ** np.arange(84)])
_GROUP_SIZE = np.arange(_EXACT_SIZES)[:, None]
_PART_SIZE = np.arange(_EXACT_SIZES)
_BINOMIALS = np.array([[math.comb(n, k) for k in range(_EXACT_SIZES)] for n in range(_EXACT_SIZES)], float)


@dataclass(frozen=True)
class CostedPlan:
    """A plan of routes for the kernel, with the estimated costs by which the solver divides the work among threads."""

    plan: RoutePlan
    cells: int  # the size of the largest cube in use
    costs: list[np.ndarray]  # for each r: the estimated nanoseconds for a group of each size in `_SIZES`

    def cost(self, r: int, sizes: np.ndarray) -> np.ndarray:
        """Return the estimated nanoseconds for groups of these sizes with r features left."""
        return np.interp(sizes, _SIZES, self.costs[r])


def _refine_cost(cost_below: np.ndarray, parts: float) -> np.ndarray:
    """Return, by group size, the cost of deciding a feature that splits a group into so many parts, and all after it.

    `cost_below` is the cost by group size with one feature fewer.
    """
    share = 1 / parts
    part_cost = np.interp(_SIZES * share, _SIZES, cost_below)
    binomial = _BINOMIALS * share**_PART_SIZE * (1 - share) ** np.maximum(_GROUP_SIZE - _PART_SIZE, 0)
    part_cost[:_EXACT_SIZES] = binomial @ cost_below[:_EXACT_SIZES]
    return SPLIT_COST * _SIZES + cost_below + part_cost / share


def _cache_slowdown(cells: int) -> float:
    """Return how many times as long a cell takes in a cube of this size as in one that fits the first-level cache."""
    if cells > 6000:
        return 1.8
    return 1.3 if cells > 400 else 1.0


def _cube_cost(levels: list[int], r: int, targets: int, memory: int) -> np.ndarray:
    """Return, by group size, the cost of a cube of the first r features, or infinity if that cube is too large."""
    cells = cell_count(levels[:r])
    if r > 0 and cells > min(MAX_CUBE_CELLS, memory // CUBE_CELL_BYTES):
        return np.full(_SIZES.size, np.inf)
    cubes = targets * min(cell_count(levels[r:]), 4 * LANES)
    idle_lanes = max(1, 4 * LANES / cubes)
    per_cell = CELL_COST * idle_lanes * _cache_slowdown(cells)
    per_pattern = CUBE_PATTERN_COST + CUBE_FEATURE_COST * r
    return targets * (VISIT_COST + cells * per_cell + _SIZES * per_pattern)


def _few_cost(r: int, targets: int) -> np.ndarray:
    """Return the cost of the route *few* for groups of 1, 2, ... `MAX_FEW_PATTERNS` patterns."""
    sizes = np.arange(1, MAX_FEW_PATTERNS + 1)
    cost = np.minimum(targets, sizes) * FEW_TERM_COST * sizes * (2.0 ** (sizes - 1) + 2)
    if r > LANES:  # A pattern's results then take more than one vector.
        cost *= 1.4
    cost[0] = 0  # A single pattern is pure.
    return cost


def _min_group_for_cube(cube_cost: np.ndarray, refine_cost: np.ndarray) -> int:
    """Return the smallest group size, of 2 or more, at which a cube is cheaper than refining, or else `NEVER`."""
    cheaper = 2 + np.flatnonzero(cube_cost[2:] < refine_cost[2:])
    return int(_SIZES[cheaper[0]]) if cheaper.size else NEVER


def cheapest_routes(
    levels: list[int], parts: list[float], targets: int, memory: int
) -> tuple[list[int], list[int], list[np.ndarray]]:
    """Return three lists over r: the largest group for *few*, the smallest for a cube, and the costs by group size.

    Args:
        parts: For each feature, the number of equal parts that would split a group as well as the feature does.
        memory: The bytes that one thread may use for cubes.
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
        largest_few = int(np.cumprod(few_is_cheapest).sum())  # the length of the leading run of True
        cost[1 : largest_few + 1] = few_cost[:largest_few]
        cost += VISIT_COST
        cost[_SIZES < 2] = 0  # A single pattern is pure.

        few_up_to.append(largest_few)
        cube_from.append(_min_group_for_cube(cube_cost, refine_cost) if r else 0)
        costs.append(cost)
    return few_up_to, cube_from, costs


def _agreeing_pairs(keys: np.ndarray) -> float:
    """Return how many ordered pairs of different patterns have the same key, plus 1 so that it is never 0."""
    sizes = np.bincount(keys)
    return float(sizes @ sizes - keys.size + 1)


def _effective_parts(game: Game) -> list[float]:
    """Return into how many equal parts each feature splits a group, judged by how often sampled patterns agree.

    Correlated features split less together than apart. One exponent, measured on every second feature, corrects for
    that.
    """
    patterns = game.count.size
    sample = np.random.default_rng(0).choice(patterns, min(patterns, 1024), replace=False)
    columns = [feature.values[sample] for feature in game.features]
    all_pairs = _agreeing_pairs(np.zeros(sample.size, np.int8))
    log_parts = np.log([max(1.05, all_pairs / _agreeing_pairs(column)) for column in columns])
    exponent = 1.0
    if game.width > LANES:  # A solve of fewer features takes less time than measuring the exponent.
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
    """Return where each piece starts once they are concatenated, and then where the last one ends."""
    return np.cumsum([0, *map(len, pieces)])


def _cells_without(cube: Cube) -> np.ndarray:
    """Return [leaf · r + j]: the cell that ends up with the leaf's sum over the coalitions without feature j."""
    leaves = np.arange(cube.leaves[-1], dtype=np.int32)
    cells = np.empty((leaves.size, len(cube.levels)), np.int32)
    for j in range(len(cube.levels)):
        cells[:, j] = cube.without(leaves, j)
    return cells.ravel()


def _lay_out_plan(levels: list[int], few_up_to: list[int], cube_from: list[int], cubes: list[Cube]) -> RoutePlan:
    """Return the choice of routes and the layout of each r's cube, in the flat arrays that the kernel reads."""
    sizes = [cube.sizes() for cube in cubes]
    spreads = [list(cube.spreads(LANES)) for cube in cubes]
    without = [_cells_without(cube) for cube in cubes]
    return RoutePlan(
        few_up_to=np.array(few_up_to),
        cube_from=np.array(cube_from),
        weights=coalition_weights(len(levels)),
        levels=np.array(levels),
        leaves=np.array(cubes[-1].leaves),
        first_cell=_bounds(sizes),
        sizes=np.concatenate(sizes),
        first_spread=_bounds(spreads),
        spreads=np.array(list(itertools.chain.from_iterable(spreads)), np.int64).reshape(-1, 4),
        first_leaf=_bounds(without),
        without=np.concatenate(without),
    )


def plan_solve(game: Game, memory: int) -> CostedPlan:
    """Plan a solve whose threads have `memory` bytes each for cubes."""
    levels = game.levels
    targets, patterns = game.full_worth.shape
    few_up_to, cube_from, costs = cheapest_routes(levels, _effective_parts(game), targets, memory)

    # An r at which no group is large enough for a cube gets an empty layout.
    cube_widths = [r for r, size in enumerate(cube_from) if size <= patterns]
    cubes = [Cube(levels[:r] if r in cube_widths else []) for r in range(cube_widths[-1] + 1)]
    return CostedPlan(_lay_out_plan(levels, few_up_to, cube_from, cubes), cubes[-1].cells, costs)
