"""Lets each table's closest proxies play for it too, as the `smoothed` engine does.

Knowing a proxy changes what a coalition expects of the table. That change is a sum over the proxy's subsets, and each
subset's part is a small game of its own, whose cohorts are counted in the sample. The more players such a game has,
the coarser are its levels. It is worth 0 to the grand coalition, so it only moves credit between the players.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..backends.algebra import sums_by_cell
from ..kernels.packed_tables import TableAxis
from ..surrogate.axes import Axis
from ..surrogate.main_effects import PreparedColumn
from ..surrogate.marginal import predicted_share
from ..surrogate.sample import Sample
from ..surrogate.significance import search_threshold
from ..surrogate.surrogate import Surrogate
from ..surrogate.terms import Term, cells_of
from .axis_layout import InputLayout
from .games import TableGame, subsets

MAX_PROXIES = 3
MIN_SHARE = 0.01  # of an effect's variance, that a proxy must predict; of all, that an interaction must have
SCREENED_RECORDS = 2**13
SCREENED_LEVELS = 8
MAX_LEVELS = 32
MAX_CELLS = 512
ROWS_PER_CELL = 25


class TermPlayers(NamedTuple):
    """The terms that are on some columns, and the proxies that play for them."""

    terms: Sequence[Term]
    columns: Sequence[PreparedColumn]
    proxies: Sequence[PreparedColumn]

    def axes(self, members: Sequence[PreparedColumn], rows: float) -> list[Axis]:
        """Return an axis for each of some of its columns and proxies, with as many levels as so many rows allow."""
        most = min(round(min(rows / ROWS_PER_CELL, MAX_CELLS) ** (1 / len(members)) + 1e-9), MAX_LEVELS)
        return [_coarse(column, most if column.grid or len(members) > 1 else MAX_CELLS) for column in members]

    def all_axes(self, rows: float) -> Iterator[Axis]:
        """Yield axes with all the thresholds that its games can have."""
        for column in [*self.columns, *self.proxies]:
            yield from self.axes([column], rows)


def _coarse(column: PreparedColumn, most: int) -> Axis:
    return column.coarsened(column.grid or column.labels, max(most, 2))


def _closest(effects: np.ndarray, others: Sequence[PreparedColumn], screened: Sample) -> list[PreparedColumn]:
    shares = {}
    rows = float(screened.evidence.sum())
    for column in others:
        axis = _coarse(column, SCREENED_LEVELS if column.grid else MAX_CELLS)
        share = predicted_share(effects[:, : screened.records], axis.levels[: screened.records], axis.size, screened)
        by_chance = (search_threshold(math.log(len(others))) + 1) * math.sqrt(2 * axis.size) / rows
        if share > max(MIN_SHARE, by_chance):
            shares[column] = share
    return sorted(shares, key=lambda column: -shares[column])[:MAX_PROXIES]


def find_proxies(surrogate: Surrogate, columns: Mapping[int, PreparedColumn]) -> list[TermPlayers]:
    """Return the proxies, among these columns, of each column's own effect and of each large interaction."""
    by_columns = defaultdict(list)
    for term in surrogate.terms:
        by_columns[tuple(sorted(term.columns))].append(term)
    whole = sum(surrogate.variances.values())
    screened = surrogate.sample.take(np.arange(min(surrogate.sample.records, SCREENED_RECORDS)))
    found: dict[tuple[int, ...], TermPlayers] = {}
    for positions in sorted(by_columns, key=len):
        terms = by_columns[positions]
        if len(positions) == 1 or sum(surrogate.variances[term] for term in terms) > MIN_SHARE * whole:
            effects = np.sum([term.effects() for term in terms], axis=0)
            others = [column for position, column in columns.items() if position not in positions]
            of_its_columns = [one for position in positions if (position,) in found for one in found[position,].proxies]
            closest = dict.fromkeys([*_closest(effects, others, screened), *of_its_columns])
            if proxies := [column for column in closest if column.position not in positions][:MAX_PROXIES]:
                found[positions] = TermPlayers(terms, [columns[position] for position in positions], proxies)
    return list(found.values())


def _presence(column: PreparedColumn, layout: InputLayout) -> TableAxis:
    """Return an axis of one level, which only says whether a column is in the coalition."""
    axis = layout.laid(column.labels)
    return TableAxis(axis.input, np.zeros_like(axis.level_of), 1)


def proxy_games(
    played: TermPlayers,
    layout: InputLayout,
    sample: Sample,
    unknown_to: Callable[[Sequence[PreparedColumn]], np.ndarray],
) -> Iterator[TableGame]:
    """Yield the games that its proxies add.

    Args:
        unknown_to: Gives [target, line]: the terms' effects, less what a coalition of some of their columns is worth.
    """
    rows = float(sample.evidence.sum())
    weights = sample.weights / (sample.weights / sample.evidence).mean()
    for present in list(subsets(range(len(played.columns))))[:-1]:
        known = [played.columns[k] for k in present]
        absent = [column for column in played.columns if column not in known]
        unknown = unknown_to(known)
        parts: dict[tuple[int, ...], np.ndarray] = {}
        for chosen in list(subsets(range(len(played.proxies))))[1:]:
            axes = played.axes([*known, *(played.proxies[k] for k in chosen)], rows)
            sizes = [axis.size for axis in axes]
            cells = cells_of([axis.levels for axis in axes], sizes)
            left = unknown - sum(part for fewer, part in parts.items() if set(fewer) < set(chosen))
            means = sums_by_cell(cells, left * weights, math.prod(sizes)) / (
                np.bincount(cells, weights, math.prod(sizes)) + 0.5
            )
            parts[chosen] = means.take(cells, axis=1)
            worths = np.zeros((len(means), *(size + 1 for size in sizes), *[2] * len(absent)))
            counted: list[slice | int] = [*map(slice, sizes), *[1] * len(absent)]
            worths[:, *counted] = means.reshape(-1, *sizes)
            laid = [*map(layout.laid, axes), *(_presence(column, layout) for column in absent)]
            owners = [*map(layout.player_of, axes), *(layout.player_of(column.labels) for column in absent)]
            yield TableGame(tuple(laid), tuple(owners), worths)
