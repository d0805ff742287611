"""Which way the CPU solver settles a group, by estimated cost. The choice affects time alone, never a result."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from ..kernels.lanes import LANES
from ..kernels.walk import FEW, Plan, Smoothing
from .cube import Cube, cell_count
from .game import Game, Prior, weights

CUBE_CELL_BYTES = 24 * LANES
LARGEST_CUBE = 2**17
LARGEST_MATCH = 10  # features

# Nanoseconds on one Zen 4 core. Only their ratios steer the choice.
VISIT = 12.0  # taking a group from the stack
SPLIT = 3.0  # per pattern
FEW_TERM = 2.2  # per pattern and subset
CELL = 0.9  # in the first-level cache; slower beyond it
CUBE_PATTERN = 5.0
CUBE_FEATURE = 0.6  # per pattern and remaining feature
TERM = 1.5  # per term of the prior, for each cube or matched member
PRIOR_CELL = 0.5
LONER_MASK = 0.8
MATCH_PASS = 0.09  # per mask and feature
MATCH_PAIR = 2.0

_EXACT = 24  # Below this size, the parts of a split are taken to be binomial; above it, equal.
_SIZES = np.concatenate([np.arange(_EXACT), _EXACT * 1.25 ** np.arange(84)])
_N, _K = np.arange(_EXACT)[:, None], np.arange(_EXACT)
_CHOOSE = np.array([[math.comb(n, k) for k in range(_EXACT)] for n in range(_EXACT)], float)


@dataclass(frozen=True)
class Schedule:
    """A plan for the kernel, with the costs behind it."""

    plan: Plan
    smoothing: Smoothing | None
    cells: int  # of the largest cube or lattice in use
    costs: list[np.ndarray]  # [r][size in _SIZES]

    def cost(self, r: int, sizes: np.ndarray) -> np.ndarray:
        """Estimated nanoseconds for groups of these sizes with r features left."""
        return np.interp(sizes, _SIZES, self.costs[r])


def choose(
    levels: list[int], parts: list[float], targets: int, terms: int, memory: int
) -> tuple[list[int], list[int], list]:
    """For each r: the largest group to count as few, the smallest for a cube, and the cost by group size.

    `parts` is the number of equal parts that would split groups as well as each feature does. `terms` is
    the size of the prior: 0 for LIDE.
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
            per_cell = (CELL + PRIOR_CELL * bool(terms)) * idle_lanes * (1 + (cells > 400) * 0.3 + (cells > 6000) * 0.5)
            cube = targets * (VISIT + 2 * TERM * terms + cells * per_cell + _SIZES * (CUBE_PATTERN + CUBE_FEATURE * r))

        cost = np.minimum(refine, cube)
        if terms:
            n = np.arange(1, _EXACT if r <= LARGEST_MATCH else 1)
            per_mask = (LONER_MASK + MATCH_PASS * r * (n > 1)) * (1 + 0.2 * (r > 8))
            few = targets * n * (VISIT + TERM * terms + 2**r * per_mask + MATCH_PAIR * n)
        else:
            n = np.arange(1, FEW + 1)
            few = np.minimum(targets, n) * FEW_TERM * n * (2.0 ** (n - 1) + 2) * (1 + 0.4 * (r > LANES)) * (n > 1)
        few_up_to.append(int(np.cumprod(few <= cost[n]).sum()))
        cost[1 : few_up_to[-1] + 1] = few[: few_up_to[-1]]
        cost += VISIT
        cost[: 1 if terms else 2] = 0
        costs.append(cost)
        cheaper = 2 + np.flatnonzero(cube[2:] < refine[2:])
        cube_from.append(0 if r == 0 else int(_SIZES[cheaper[0]]) if cheaper.size else 2**62)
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


def _lay_out(prior: Prior, cubes: list[Cube], lattices: list[Cube]) -> Smoothing:
    """Where the prior's terms go in each r's cube and lattice."""
    entries = [np.stack(cube.term_cells(term), axis=1) for cube in cubes for term in prior.terms]
    pairs = itertools.zip_longest(cubes, lattices, fillvalue=Cube([]))
    lifts = [cube.lifts(prior.terms) for pair in pairs for cube in pair]

    def firsts(parts: list[np.ndarray], per_row: int) -> np.ndarray:
        bounds = np.cumsum([0, *map(len, parts)])
        return bounds[np.arange(0, len(parts), per_row)[:, None] + np.arange(per_row + 1)]

    return Smoothing(
        strength=prior.strength,
        top=prior.top,
        terms=prior.terms,
        values=prior.values.astype(np.float64),
        first_entry=firsts(entries, len(prior.terms)),
        entries=np.concatenate(entries).astype(np.uint32),
        first_lift=firsts(lifts, 2),
        lifts=np.concatenate(lifts),
        grid_places=np.concatenate([cube.grid_places() for cube in cubes]),
    )


def schedule(game: Game, memory: int) -> Schedule:
    """Plan a solve whose threads have `memory` bytes each for cubes."""
    levels, (targets, patterns) = game.levels, game.own.shape
    terms = len(game.prior.tables) if game.prior else 0
    few_up_to, cube_from, costs = choose(levels, _effective_parts(game), targets, terms, memory)
    used = [r for r, size in enumerate(cube_from) if size <= patterns]
    cubes = [Cube(levels[: r if r in used else 0]) for r in range(used[-1] + 1)]
    sizes, spreads, without = [], [], []
    for cube in cubes:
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
        leaves=np.array(cubes[-1].leaves),
        first_cell=np.cumsum([0, *map(len, sizes)]),
        sizes=np.concatenate(sizes),
        first_spread=np.cumsum([0, *map(len, spreads)]),
        spreads=np.array([one for passes in spreads for one in passes], np.int64).reshape(-1, 4),
        first_leaf=np.cumsum([0, *map(len, without)]),
        without=np.concatenate(without),
    )
    if game.prior is None:
        return Schedule(plan, None, cubes[-1].cells, costs)
    lattices = [Cube([1] * (r if few else 0)) for r, few in enumerate(few_up_to)]
    cells = max(cube.cells for cube in cubes + lattices)
    return Schedule(plan, _lay_out(game.prior, cubes, lattices), cells, costs)
