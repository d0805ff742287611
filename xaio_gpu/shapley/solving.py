"""The step from a surrogate to its solved games: which cells to count the rows in, and what those counts give."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ..backends import NUMPY, Backend
from ..kernels.packed_tables import PackedTables, TableAxis
from ..surrogate.axes import Axis
from ..surrogate.main_effects import PreparedColumn
from ..surrogate.surrogate import Surrogate
from .axis_layout import RECORDS_FOR_MEANS, FeatureMapping, InputLayout
from .games import TableGame, cohort_sums, cohort_worths
from .proxy_players import TermPlayers, find_proxies, proxy_games
from .table_sum import TableSum
from .target_units import TargetUnits

GamesByAxes = dict[tuple[Axis, ...], TableGame]


def _tables_by_axes(surrogate: Surrogate) -> dict[tuple[Axis, ...], np.ndarray]:
    """Return the sum of the terms on each tuple of axes, as [target, *levels].

    Under a linear link the tables are in the target's units. If the classes add up to 1, their effects add up to 0.
    """
    tables: dict[tuple[Axis, ...], np.ndarray] = {}
    scale = surrogate.link.table_factor(surrogate.scale)
    for term in surrogate.terms:
        table = scale * term.table().reshape(-1, *(axis.size for axis in term.axes))
        if surrogate.sample.sums_to_one:
            table = table - table.mean(axis=0)
        tables[term.axes] = tables.get(term.axes, 0.0) + table
    return tables


def _cohort_shape(axes: Sequence[Axis]) -> list[int]:
    return [axis.size + 1 for axis in axes]


class UnsolvedTables:
    """A surrogate's tables over the inputs of the explained features, before the fitted rows are counted in them.

    Args:
        mappings: One for each explained feature.
        has_proxies: Whether each table's closest proxies join its game, as they do under `smoothed`.
        host: The back end that codes the sample's records, and looks them up.

    Attributes:
        layout: The inputs that the tables read.
        cells: Tables of the same shapes, each with one layer of zeros, in which the fitted rows are to be counted.
    """

    def __init__(
        self, surrogate: Surrogate, mappings: Sequence[FeatureMapping], *, has_proxies: bool, host: Backend = NUMPY
    ) -> None:
        self._host = host
        self._surrogate = surrogate
        self._feature_count = len(mappings)
        self._tables = _tables_by_axes(surrogate)
        self._with_proxies: list[TermPlayers] = []
        if has_proxies and mappings:
            columns = {mapping.column: surrogate.column(mapping.column) for mapping in mappings}
            self._with_proxies = find_proxies(surrogate, columns)
        rows = float(surrogate.sample.evidence.sum())
        table_axes = dict.fromkeys(axis for axes in self._tables for axis in axes)
        proxy_axes = dict.fromkeys(axis for players in self._with_proxies for axis in players.finest_axes(rows))
        self.layout = InputLayout(mappings, surrogate.sample.candidates, table_axes | proxy_axes, host)
        self._table_axis_of = {axis: self.layout.table_axis(axis) for axis in table_axes}
        empty = [(self._table_axes(axes), [(0, np.zeros(_cohort_shape(axes), np.int8))]) for axes in self._tables]
        self.cells = PackedTables.from_tables(empty, 1, np.int8)

    def _table_axes(self, axes: Sequence[Axis]) -> tuple[TableAxis, ...]:
        return tuple(self._table_axis_of[axis] for axis in axes)

    def _direct_games(self, rows: np.ndarray, weight_sums: np.ndarray) -> GamesByAxes:
        """Return each table's own game, given the fitted rows and their weight in each entry of `cells`."""
        games = {}
        starts = self.cells.layers[1:, 1]
        # Without any table, `np.split` still gives one piece.
        pieces = zip(self._tables.items(), np.split(rows, starts), np.split(weight_sums, starts), strict=False)
        for (axes, table), table_rows, table_weights in pieces:
            shape = _cohort_shape(axes)
            known_levels = tuple(slice(axis.size) for axis in axes)
            games[axes] = TableGame(
                axes=self._table_axes(axes),
                owners=tuple(map(self.layout.player_of, axes)),
                worths=cohort_worths(table, table_weights.reshape(shape)[known_levels]),
                rows=cohort_sums(table_rows.reshape(shape)[known_levels]) if len(axes) > 1 else None,
            )
        return games

    def _unexplained(self, players: TermPlayers, games: GamesByAxes, coalition: Sequence[PreparedColumn]) -> np.ndarray:
        """Return some terms' effects less what a coalition of their columns is worth, as [target, record]."""
        positions = {column.position for column in coalition}
        unexplained = np.zeros_like(self._surrogate.sample.targets, np.float64)
        any_level = np.full(unexplained.shape[1], -1)
        for axes in dict.fromkeys(term.axes for term in players.terms):
            cells: list[Any] = [axis.levels for axis in axes]
            cohorts: list[Any] = [axis.levels if axis.column in positions else any_level for axis in axes]
            unexplained += games[axes].worths[:, *cells]
            unexplained -= games[axes].worths[:, *cohorts]
        return unexplained

    def _link_base(self, games: Sequence[TableGame], units: TargetUnits) -> np.ndarray:
        """Return the mean score of the fitted rows, as [target, 1]. Under a linear link, it is their mean target."""
        surrogate = self._surrogate
        if surrogate.link.is_linear:
            return units.base
        intercept = surrogate.link.unscaled_intercept(surrogate.intercept, surrogate.scale)
        return sum((game.worth_of(()).reshape(-1, 1) for game in games), intercept)

    def solve(self, rows: np.ndarray, weight_sums: np.ndarray, units: TargetUnits) -> TableSum:
        """Return the solved games, given the fitted rows and their weight in each entry of `cells`."""
        sample = self._surrogate.sample
        direct_games = self._direct_games(rows, weight_sums)
        games = list(direct_games.values())
        link_base = self._link_base(games, units)
        for players in self._with_proxies:
            games += proxy_games(players, self.layout, sample, partial(self._unexplained, players, direct_games))
        no_offsets = np.zeros((self._feature_count, len(link_base), 1))
        tables = TableSum(self._feature_count, self.layout.inputs, games, link_base, units, no_offsets)
        return tables.with_offsets(self.layout.codes, sample.weights[:RECORDS_FOR_MEANS], self._host)
