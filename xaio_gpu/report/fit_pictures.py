"""The pictures of a fit's columns and of its strongest interactions, from one pass over its rows."""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..analyses.fitted_columns import ColumnLocation
from ..analyses.value_means import MeansRequest, ValueMeans, value_means
from ..backends import NUMPY, Hardware
from ..display.charts import Chart, GridChart
from ..encoding.codebook import Coding
from ..encoding.cycles import CYCLES
from ..encoding.features import amount_feature
from ..engine.table_engine import TableEngine
from .column_pictures import CodeFigures
from .findings import Findings
from .interaction_grid import interaction_grid

MAX_GRIDS = 3
MIN_PAIR_SHARE = 0.1  # A pair gets a grid if its interaction is this share of the weaker column's importance,
MIN_PAIR_SHARE_OF_LEADER = 0.03  # and this share of the strongest column's.
MAX_PAIR_CELLS = 2**16


class _View(NamedTuple):
    """One way to see a column: by its own codes, or by a calendar cycle."""

    coding: Coding
    location: ColumnLocation
    cycle: str | None = None


class FitPictures:
    """The pictures of some columns, for each of some classes.

    Args:
        names: For each class's position, the watched columns that are to be drawn.
        with_grids: Whether the strongest interactions of each class's drivers are drawn too.
    """

    def __init__(
        self,
        findings: Findings,
        names: Mapping[int, Sequence[Hashable]],
        hardware: Hardware,
        *,
        with_grids: bool = False,
    ) -> None:
        self._findings = findings
        self._engine = engine = findings.fit.engine
        self._position_of = {coding.name: position for position, (coding, _, _) in enumerate(engine.watched)}
        self._tables = engine.tables if isinstance(engine, TableEngine) else None
        self._pairs = {position: self._strongest_pairs(position) if with_grids else [] for position in names}
        requests = [
            self._request(position, name, view)
            for position in names
            for name in names[position]
            for view in self._views(name)
        ]
        requests += [
            MeansRequest(position, (first.location, second.location))
            for position in names
            for first, second in self._pairs[position]
        ]
        self._means: dict[MeansRequest, ValueMeans] = {}
        if findings.fit.fitted_rows is not None:
            self._means = value_means(findings.fit, list(dict.fromkeys(requests)), hardware)

    def _cycle_view(self, name: Hashable, line: int) -> _View:
        assert self._tables is not None
        cycle = str(self._tables.inputs[line - self._tables.width].cycle)
        coding = amount_feature(name, np.arange(len(CYCLES[cycle].phrases), dtype=np.float64), "number", True).coding
        return _View(coding, ColumnLocation(coding.labels.size, line), cycle)

    def _views(self, name: Hashable) -> list[_View]:
        """Return the views of a column: any cycles through which it acts, and its own values if they act too."""
        position = self._position_of[name]
        coding, rows, _ = self._engine.watched[position]
        if rows.size < 2 or self._findings.fit.fitted_rows is None:
            return []
        views = [self._cycle_view(name, line) for line in self._tables.cycles.get(position, ())] if self._tables else []
        has_trend = not views or (self._tables and any(position in game.owners for game in self._tables.games))
        return views + [_View(coding, ColumnLocation.of_watched(self._engine, position))] * bool(has_trend)

    def _request(self, class_position: int, name: Hashable, view: _View) -> MeansRequest:
        positions = [self._position_of[member] for member in self._findings.family_led_by(name, class_position)]
        used = [
            position
            for position in positions
            if position < len(self._engine.codebook) and self._engine.is_used[position]
        ]
        return MeansRequest(class_position, (view.location,), tuple(used))

    def _view_beside(self, feature: int, other: int) -> _View:
        """Return the view in which a feature interacts with another."""
        tables = self._tables
        assert tables is not None
        name = self._engine.codebook[feature].name
        games = (game for game in tables.games if other in map(tables.feature_of, game.players))
        shared = [line for game in games for line in game.players if line in tables.cycles.get(feature, ())]
        own = _View(self._engine.watched[feature].coding, ColumnLocation.of_watched(self._engine, feature))
        return self._cycle_view(name, shared[0]) if shared else own

    def _strongest_pairs(self, class_position: int) -> list[tuple[_View, _View]]:
        """Return the pairs of one class's drivers that interact most, the stronger column of each first."""
        engine = self._engine
        if not isinstance(engine, TableEngine) or self._findings.fit.fitted_rows is None:
            return []
        if not engine.tables.pairs or not engine.figures.typical_inputs.size:
            return []
        # Interactions are measured on the link's scale, and so must the features be that they are compared with.
        tables, typical = engine.tables, engine.figures.typical_inputs
        values = NUMPY.add_entries(
            tables.value_tables, typical, slice(0, typical.shape[1]), len(tables.solved_features)
        )
        on_link = dict(zip(tables.solved_features, np.abs(values).mean(axis=(1, 2)).tolist(), strict=True))
        drivers = (self._position_of[driver.name] for driver in self._findings.drivers(class_position))
        sizes = {feature: on_link[feature] for feature in drivers}
        pairs = []
        for size, pair in sorted(
            zip(engine.figures.pair_importance.tolist(), engine.tables.pairs, strict=True), reverse=True
        ):
            if set(pair) <= set(sizes):
                first, second = sorted(pair, key=sizes.__getitem__, reverse=True)
                views = self._view_beside(first, second), self._view_beside(second, first)
                is_strong = size >= max(MIN_PAIR_SHARE * sizes[second], MIN_PAIR_SHARE_OF_LEADER * max(sizes.values()))
                if is_strong and views[0].location.size * views[1].location.size <= MAX_PAIR_CELLS:
                    pairs.append(views)
        return pairs[:MAX_GRIDS]

    def _saved_figures(self, class_position: int, name: Hashable) -> CodeFigures | None:
        """Return an explained feature's mean Shapley values by its own codes, which a saved fit holds too."""
        position = self._position_of[name]
        if position >= len(self._engine.codebook) or not self._engine.is_used[position]:
            return None
        summary = self._findings.fit.global_tables.summary
        by_code = summary.frequency[position], summary.weight_sum[position]
        return CodeFigures(
            self._engine.codebook[position], *by_code, None, summary.mean_by_level[position][class_position]
        )

    def of_column(self, class_position: int, name: Hashable, title: str, remark: str = "") -> list[Chart]:
        """Return a column's picture, or one for each part of a timestamp. There is none if nothing is known of it."""
        painter = self._findings.painter(class_position)
        saved = self._saved_figures(class_position, name)
        charts = []
        for view in self._views(name):
            rows, weight_sum, plain, effect = self._means[self._request(class_position, name, view)]
            if self._tables is None and saved:
                effect = saved.effect
            figures = CodeFigures(view.coding, rows, weight_sum, plain, effect, view.cycle)
            charts.append(painter.picture(figures, f"{title}, by {view.cycle}" if view.cycle else title, remark))
        return charts or ([painter.picture(saved, title, remark)] if saved else [])

    def grids(self, class_position: int) -> list[GridChart]:
        """Return a grid of the plain means for each of the strongest interactions."""
        grids = []
        for views in self._pairs[class_position]:
            means = self._means[MeansRequest(class_position, tuple(view.location for view in views))]
            codings = [(view.coding, view.cycle) for view in views]
            grids.append(interaction_grid(codings, means, self._findings.painter(class_position)))
        return [grid for grid in grids if min(len(grid.row_names), len(grid.column_names)) > 1]
