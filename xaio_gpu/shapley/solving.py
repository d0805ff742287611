"""From a surrogate to its solved games: what is to be counted, and what the counts then give."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ..backends import Backend
from ..kernels.packed_tables import PackedTables
from ..surrogate.axes import Axis
from ..surrogate.links import log
from ..surrogate.main_effects import PreparedColumn
from ..surrogate.surrogate import Surrogate
from .axis_layout import FeatureMapping, InputLayout
from .games import TableGame, cohort_sums, cohort_worths
from .proxy_players import TermPlayers, find_proxies, proxy_games
from .table_sum import TableSum
from .target_units import TargetUnits

RECORDS_FOR_MEANS = 2**13  # of the sample


class UnsolvedTables:
    """A surrogate's tables, laid over the explained features.

    Args:
        has_proxies: Whether each table's closest proxies play for it too.

    Attributes:
        cells: The tables, each with one sheet, in whose cells the fitted rows are to be counted.
    """

    def __init__(self, surrogate: Surrogate, ties: Sequence[FeatureMapping], *, has_proxies: bool) -> None:
        self._surrogate = surrogate
        self._width = len(ties)
        sample = surrogate.sample
        self._tables: dict[tuple[Axis, ...], np.ndarray] = defaultdict(float)  # type: ignore[arg-type]
        scale = surrogate.scale if surrogate.link.name == "identity" else 1.0
        for term in surrogate.terms:
            table = scale * term.table().reshape(-1, *(axis.size for axis in term.axes))
            self._tables[term.axes] = self._tables[term.axes] + (
                table - table.mean(axis=0) if sample.adds_up else table
            )
        positions = [tie.column for tie in ties] if has_proxies else []
        self._played = (
            find_proxies(surrogate, {position: surrogate.column(position) for position in positions})
            if positions
            else []
        )
        rows = float(sample.evidence.sum())
        axes = [axis for axes in (*self._tables, *(one.all_axes(rows) for one in self._played)) for axis in axes]
        self.layout = InputLayout(ties, sample.candidates, dict.fromkeys(axes))
        self._laid = {axis: self.layout.laid(axis) for axis in dict.fromkeys(axes)}
        empty = [(tuple(map(self._laid.__getitem__, axes)), self._shape(axes)) for axes in self._tables]
        self.cells = PackedTables.of([(laid, [(0, np.zeros(shape, np.int8))]) for laid, shape in empty], 1, np.int8)

    @staticmethod
    def _shape(axes: Sequence[Axis]) -> list[int]:
        return [axis.size + 1 for axis in axes]

    def _games(self, rows: np.ndarray, weight_sum: np.ndarray) -> dict[tuple[Axis, ...], TableGame]:
        games = {}
        starts = self.cells.sheets[1:, 1]
        for (axes, table), *counts in zip(
            self._tables.items(), np.split(rows, starts), np.split(weight_sum, starts), strict=False
        ):
            own_rows, own_weight_sum = (part.reshape(self._shape(axes))[*[slice(-1)] * len(axes)] for part in counts)
            laid = tuple(map(self._laid.__getitem__, axes))
            owners = tuple(map(self.layout.player_of, axes))
            games[axes] = TableGame(
                laid, owners, cohort_worths(table, own_weight_sum), cohort_sums(own_rows) if len(axes) > 1 else None
            )
        return games

    def _unknown(
        self, played: TermPlayers, games: dict[tuple[Axis, ...], TableGame], known: Sequence[PreparedColumn]
    ) -> np.ndarray:
        positions = {column.position for column in known}
        found = np.zeros_like(self._surrogate.sample.targets, np.float64)
        anywhere = np.full(found.shape[1], -1)
        for axes in dict.fromkeys(term.axes for term in played.terms):
            whole: list[Any] = [axis.levels for axis in axes]
            known_only: list[Any] = [axis.levels if axis.column in positions else anywhere for axis in axes]
            found += games[axes].worths[:, *whole]
            found -= games[axes].worths[:, *known_only]
        return found

    def _link_base(self, games: Sequence[TableGame], units: TargetUnits) -> np.ndarray:
        """Under the identity, the intercept is the one that gives the mean of all the fitted rows."""
        surrogate = self._surrogate
        if surrogate.link.name == "identity":
            return units.base
        intercept = surrogate.intercept + log(np.array([surrogate.scale]))
        intercept = intercept - intercept.mean() if surrogate.link.is_softmax else intercept
        return sum((game.worth_of(()).reshape(-1, 1) for game in games), intercept)

    def solved(self, rows: np.ndarray, weight_sum: np.ndarray, units: TargetUnits, backend: Backend) -> TableSum:
        """Return the games, given the fitted rows and their weight in each entry of `cells`."""
        sample = self._surrogate.sample
        own = self._games(rows, weight_sum)
        games = list(own.values())
        link_base = self._link_base(games, units)
        for played in self._played:
            games += proxy_games(played, self.layout, sample, partial(self._unknown, played, own))
        offsets = np.zeros((self._width, len(link_base), 1))
        records = slice(RECORDS_FOR_MEANS)
        plain = TableSum(self._width, self.layout.inputs, games, link_base, units, offsets)
        return plain.with_offsets(self.layout.codes[:, records], sample.weights[records], backend)
