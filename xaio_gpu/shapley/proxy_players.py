"""The extra games of the `smoothed` engine, in which a table's closest proxies are players too.

Knowing a proxy changes what a coalition expects of the table. That change is a sum over the subsets of the proxies.
Each subset's part is a small game of its own, whose cohorts are counted in the sample. The more players such a game
has, the coarser are its levels. It is worth 0 to the grand coalition, so it only moves credit between the players.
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
from ..surrogate.terms import Term, cells_on
from .axis_layout import InputLayout
from .games import TableGame, subsets

# The choice of proxies
MAX_PROXIES = 3  # of one effect
MIN_PREDICTED_SHARE = 0.01  # A proxy must predict more than this share of the effect's variance.
MIN_INTERACTION_SHARE = 0.01  # An interaction gets proxies if it has more than this share of all terms' variance.
MAX_SCREENED_RECORDS = 2**13
MAX_SCREENED_LEVELS = 8  # of a column of amounts

# Their games
MAX_LEVELS = 32  # of one axis, unless it is a column of labels that plays alone
MAX_CELLS = 512
MIN_ROWS_PER_CELL = 25  # on average
PRIOR_ROWS = 0.5  # Each cell's mean is shrunk toward 0, as if it had this many more rows.


class TermPlayers(NamedTuple):
    """The terms that read one set of columns, with those columns and the proxies that join their game."""

    terms: Sequence[Term]
    columns: Sequence[PreparedColumn]
    proxies: Sequence[PreparedColumn]

    def finest_axes(self, rows: float) -> Iterator[Axis]:
        """Yield the axis that each player has when it plays alone, given the sample's rows of evidence.

        These include every threshold that the proxy games can use.
        """
        for column in [*self.columns, *self.proxies]:
            yield from _game_axes([column], rows)


def _coarse_axis(column: PreparedColumn, max_levels: int) -> Axis:
    return column.coarsened(column.grid or column.labels, max(max_levels, 2))


def _game_axes(players: Sequence[PreparedColumn], rows: float) -> list[Axis]:
    """Return an axis for each player of a game, with as many levels as the rows of evidence allow."""
    max_levels = min(round(min(rows / MIN_ROWS_PER_CELL, MAX_CELLS) ** (1 / len(players)) + 1e-9), MAX_LEVELS)
    return [_coarse_axis(column, max_levels if column.grid or len(players) > 1 else MAX_CELLS) for column in players]


def _best_predictors(effects: np.ndarray, columns: Sequence[PreparedColumn], screened: Sample) -> list[PreparedColumn]:
    """Return the few columns that best predict effects[target, record], on the first records of the sample."""
    shares = {}
    rows = float(screened.evidence.sum())
    for column in columns:
        axis = _coarse_axis(column, MAX_SCREENED_LEVELS if column.grid else MAX_CELLS)
        share = predicted_share(effects[:, : screened.records], axis.levels[: screened.records], axis.size, screened)
        by_chance = (search_threshold(math.log(len(columns))) + 1) * math.sqrt(2 * axis.size) / rows
        if share > max(MIN_PREDICTED_SHARE, by_chance):
            shares[column] = share
    return sorted(shares, key=lambda column: -shares[column])[:MAX_PROXIES]


def find_proxies(surrogate: Surrogate, columns: Mapping[int, PreparedColumn]) -> list[TermPlayers]:
    """Return the players of each main effect and each large interaction that has proxies among these columns.

    An interaction also takes the proxies of its columns' main effects, as far as there is room.
    """
    by_positions = defaultdict(list)
    for term in surrogate.terms:
        by_positions[tuple(sorted(term.columns))].append(term)
    min_variance = MIN_INTERACTION_SHARE * sum(surrogate.variances.values())
    screened = surrogate.sample.take(np.arange(min(surrogate.sample.records, MAX_SCREENED_RECORDS)))
    players: dict[tuple[int, ...], TermPlayers] = {}
    for positions in sorted(by_positions, key=len):
        terms = by_positions[positions]
        if len(positions) == 1 or sum(surrogate.variances[term] for term in terms) > min_variance:
            effects = np.sum([term.effects() for term in terms], axis=0)
            others = [column for position, column in columns.items() if position not in positions]
            predictors = _best_predictors(effects, others, screened)
            for position in positions:
                if main_effect := players.get((position,)):
                    predictors += main_effect.proxies
            proxies = [column for column in dict.fromkeys(predictors) if column.position not in positions]
            if proxies:
                term_columns = [columns[position] for position in positions]
                players[positions] = TermPlayers(terms, term_columns, proxies[:MAX_PROXIES])
    return list(players.values())


def _presence_axis(column: PreparedColumn, layout: InputLayout) -> TableAxis:
    """Return an axis of one level, which only says whether a column is in the coalition."""
    axis = layout.table_axis(column.labels)
    return TableAxis(axis.input, np.zeros_like(axis.level_of), 1)


def _proxy_game(
    means: np.ndarray, axes: Sequence[Axis], absent: Sequence[PreparedColumn], layout: InputLayout
) -> TableGame:
    """Return a game that is worth means[target, cell] to a coalition with all the axes and no absent column, else 0."""
    sizes = [axis.size for axis in axes]
    worths = np.zeros((len(means), *(size + 1 for size in sizes), *(2 for _ in absent)))
    cohorts: list[slice | int] = [*map(slice, sizes), *(-1 for _ in absent)]
    worths[:, *cohorts] = means.reshape(-1, *sizes)
    table_axes = [*map(layout.table_axis, axes), *(_presence_axis(column, layout) for column in absent)]
    owners = [*map(layout.player_of, axes), *(layout.player_of(column.labels) for column in absent)]
    return TableGame(tuple(table_axes), tuple(owners), worths)


def proxy_games(
    players: TermPlayers,
    layout: InputLayout,
    sample: Sample,
    unexplained_by: Callable[[Sequence[PreparedColumn]], np.ndarray],
) -> Iterator[TableGame]:
    """Yield a game for each proper subset of the terms' columns, together with each non-empty subset of their proxies.

    Args:
        unexplained_by: A function that gives the terms' effects less what a coalition of some of their columns is
            worth, as [target, record].
    """
    rows = float(sample.evidence.sum())
    weights = sample.weights / (sample.weights / sample.evidence).mean()
    for coalition in list(subsets(range(len(players.columns))))[:-1]:
        present = [players.columns[k] for k in coalition]
        absent = [column for column in players.columns if column not in present]
        unexplained = unexplained_by(present)
        explained: dict[tuple[int, ...], np.ndarray] = {}  # what each subset of the proxies adds to its own subsets
        for proxies in list(subsets(range(len(players.proxies))))[1:]:
            axes = _game_axes([*present, *(players.proxies[k] for k in proxies)], rows)
            size = math.prod(axis.size for axis in axes)
            cells = cells_on(axes)
            residuals = unexplained - sum(part for fewer, part in explained.items() if set(fewer) < set(proxies))
            means = sums_by_cell(cells, residuals * weights, size) / (np.bincount(cells, weights, size) + PRIOR_ROWS)
            explained[proxies] = means.take(cells, axis=1)
            yield _proxy_game(means, axes, absent, layout)
