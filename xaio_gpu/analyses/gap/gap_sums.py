"""The passes of a gap over all rows. Every sum is of integers, so it has the same bits on every back end and on Dask.

A row's *expected* target is its worth under the surrogate without the group, and its residual is the rest. Both are
scaled as the target is in `FixedPoint`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ...backends.arrays import Array, Codes
from ...encoding.features import Feature, columns_of
from ...profiling.scope import KeptRows, ScopeReader
from ...profiling.target_profile import TargetProfile
from ...shapley.cell_counts import input_codes
from ...shapley.table_sum import TableSum
from ...tables.group_sums import GroupSums, group_sums, merge_sums
from ...tables.source import PassPlan, add_up, request_pass
from ..moments import FLOAT_HEADROOM, MomentAddends, Moments, moment_scale, moments_of
from ..segments.grouping import Grouping
from ..value_sums import ValueSummer
from .adjustment import Cohorts, codes_of


@dataclass(frozen=True, eq=False)
class TargetSummer:
    """The passes that sum one class's target in the groups of a gap."""

    profile: TargetProfile
    class_position: int
    by: Feature

    def reader(self, features: Sequence[Feature]) -> ScopeReader:
        """Return the reader of the groups' rows, for a pass that needs these features."""
        return ScopeReader(self.profile.scope, list(dict.fromkeys(columns_of([self.by, *features]))))

    def addends(self, rows: KeptRows, values: Array | None = None) -> MomentAddends:
        """Return the addends of some values of the records, or by default of their scaled target."""
        assert rows.targets is not None
        fixed_point = self.profile.fixed_point
        if values is None:
            values = fixed_point.scaled(rows.targets.columns[self.class_position], rows.backend)
        return MomentAddends.of(values, rows.weights, rows.counts, fixed_point, rows.backend)

    def in_weights(self, sums: np.ndarray) -> np.ndarray:
        """Return sums of `MomentAddends.weights_and_totals` on the scale of `Moments`."""
        return sums * (FLOAT_HEADROOM / moment_scale(self.profile.fixed_point))

    def sums_by_code(self, features: Sequence[Feature], values: list[Array | None], rows: KeptRows) -> list[np.ndarray]:
        """Return each feature's sums of some int64 values, as [value, group, code]."""
        group = codes_of(self.by, rows)
        return [group_sums([group, codes_of(feature, rows)], values, None, rows.backend) for feature in features]

    def _by_code(self, features: Sequence[Feature], rows: KeptRows) -> list[np.ndarray]:
        return self.sums_by_code(features, [rows.counts, *self.addends(rows).weights_and_totals()], rows)

    def by_code(self, features: Sequence[Feature]) -> PassPlan[list[np.ndarray]]:
        """Return each feature's rows, weight and target total, as [sum, group, code]."""
        by_feature = yield from request_pass(self.reader(features), partial(self._by_code, features), merge_sums)
        return [np.vstack([sums[:1], self.in_weights(sums[1:])]) for sums in by_feature]

    def _moments(self, feature: Feature, rows: KeptRows) -> GroupSums:
        return self.addends(rows).by_keys([codes_of(feature, rows)])

    def moments_by(self, feature: Feature) -> PassPlan[Moments]:
        """Return the target's moments for each of a feature's codes."""
        (codes,), sums = yield from request_pass(
            self.reader([feature]), partial(self._moments, feature), GroupSums.merge
        )
        return moments_of(sums, self.profile.fixed_point).grouped(codes.values, feature.coding.labels.size)

    def _group_rows(self, rows: KeptRows) -> np.ndarray:
        (counts,) = group_sums([codes_of(self.by, rows)], [None], rows.counts, rows.backend)
        rows.forget_codes()
        return counts

    def all_rows(self) -> PassPlan[np.ndarray]:
        """Return the number of rows in each group, including those that have no target."""
        return request_pass(replace(self.profile.scope, target=None), self._group_rows, add_up)

    def max_weight(self) -> PassPlan[float]:
        """Return the greatest weight, which is 1 in the sums."""
        scope = self.profile.scope
        return request_pass(scope, lambda rows: 1.0 if rows.weights is None else float(rows.weights.max()), max)


class Cells(NamedTuple):
    """The moments of the rows in each combination of a group, a cohort and a cluster that occurs."""

    group: np.ndarray
    cohort: np.ndarray
    cluster: np.ndarray
    target: Moments
    expected: Moments
    residual: Moments


class GapSums(NamedTuple):
    """All that the split of a gap needs of the rows."""

    cells: Cells
    values: np.ndarray  # [feature of the tables, group, cluster]: the weighted sum of its scaled Shapley values
    residuals: list[np.ndarray]  # per compared feature, [group, code]: the weighted sum of the residuals


class _AdjustedRows(NamedTuple):
    keys: list[Codes]  # each record's group, cohort and cluster
    expected: Array
    residual: Array
    values: np.ndarray  # int64 [feature of the tables, group, cluster]


@dataclass(frozen=True, eq=False)
class ResidualSummer:
    """The passes that sum the residuals of two groups by cohort."""

    targets: TargetSummer
    tables: TableSum | None  # None if no column has an effect
    table_features: Sequence[Feature]
    cohorts: Cohorts
    clusters: Feature | None

    def _reader(self, features: Sequence[Feature]) -> ScopeReader:
        clusters = [self.clusters] if self.clusters else []
        return self.targets.reader([*self.table_features, *self.cohorts.all_features, *clusters, *features])

    def _solve(self, tables: TableSum, key: Codes, rows: KeptRows) -> tuple[Array, np.ndarray]:
        """Return each record's expected target, and the integer sums of the Shapley values as [feature, key]."""
        inputs = rows.backend.stack_codes(input_codes(self.table_features, tables.inputs, rows))
        slots = np.array([(0, feature * key.size) for feature in tables.solved_features])
        (expected,), (sums,) = ValueSummer(tables, self.targets.profile.fixed_point).solve(
            inputs, [key], [slots], [self.targets.class_position], (rows.counts, rows.weights), rows.backend
        )
        return expected, np.pad(sums, (0, tables.width * key.size - sums.size))

    def _adjust(self, rows: KeptRows) -> _AdjustedRows:
        backend = rows.backend
        group = codes_of(self.targets.by, rows)
        cluster = codes_of(self.clusters, rows) if self.clusters else Codes(backend.xp.zeros(rows.records, np.int8), 1)
        expected, values = backend.xp.zeros(rows.records), np.zeros(0, np.int64)
        if self.tables:
            expected, values = self._solve(self.tables, backend.pack([group, cluster]), rows)
        target = backend.convert(self.targets.addends(rows).target, np.float64)
        residual = backend.apply(np.subtract, target, expected, out=target)
        keys = [group, self.cohorts.of(rows), cluster]
        return _AdjustedRows(keys, expected, residual, values.reshape(-1, 2, cluster.size))

    def _adjusted(self, rows: KeptRows) -> _AdjustedRows:
        return rows.partition.cached(rows.codes_topic, self, partial(self._adjust, rows))

    def _sum(self, features: Sequence[Feature], rows: KeptRows) -> tuple[GroupSums, list[np.ndarray]]:
        keys, expected, residual, values = self._adjusted(rows)
        by_cell = [self.targets.addends(rows, part).by_keys(keys) for part in (None, expected, residual)]
        _, totals = self.targets.addends(rows, residual).weights_and_totals()
        cells = GroupSums(by_cell[0].keys, np.vstack([part.sums for part in by_cell]))
        return cells, [values, *self.targets.sums_by_code(features, [totals], rows)]

    @staticmethod
    def _merge(parts: list[tuple[GroupSums, list[np.ndarray]]]) -> tuple[GroupSums, list[np.ndarray]]:
        cells, others = zip(*parts, strict=True)
        return GroupSums.merge(cells), merge_sums(others)

    def sums(self, features: Sequence[Feature]) -> PassPlan[GapSums]:
        """Return the sums by cell, and those of the residuals by these features' codes."""
        summarise = partial(self._sum, features)
        (keys, sums), (values, *by_feature) = yield from request_pass(self._reader(features), summarise, self._merge)
        fixed_point = self.targets.profile.fixed_point
        moments = (moments_of(part, fixed_point) for part in np.split(sums, 3))
        cells = Cells._make([*(key.values.astype(np.intp) for key in keys), *moments])
        residuals = [self.targets.in_weights(totals) for (totals,) in by_feature]
        return GapSums(
            cells, ValueSummer(self.tables, fixed_point).in_weights(values) if self.tables else values, residuals
        )

    def _by_bucket(self, columns: Sequence[tuple[Feature, Grouping]], rows: KeptRows) -> GroupSums:
        (group, cohort, _), _, residual, _ = self._adjusted(rows)
        groups = [rows.backend.recode(codes_of(feature, rows), grouping.groups) for feature, grouping in columns]
        buckets = self.targets.addends(rows).buckets()
        keys, sums = self.targets.addends(rows, residual).by_keys([group, cohort, *groups, buckets])
        _, of_target = self.targets.addends(rows).by_keys([group, cohort, *groups, buckets])
        return GroupSums(keys, np.vstack([sums, of_target]))

    def by_bucket(self, columns: Sequence[tuple[Feature, Grouping]]) -> PassPlan[GroupSums]:
        """Return the residuals' and then the targets' sums by group, cohort, these columns' groups, and bucket."""
        reader = self._reader([feature for feature, _ in columns])
        return request_pass(reader, partial(self._by_bucket, columns), GroupSums.merge)
