"""Each candidate feature's rows by stratum and code: what selection goes by."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ..backends.arrays import Array, Codes
from ..encoding.features import Feature, columns_of
from ..profiling.outcome import TargetProfile
from ..profiling.scope import KeptRows, ScopeReader
from ..tables.group_sums import group_sums, merge_sums
from ..tables.source import PassPlan, ask

BUNDLE_SLOTS = 4096  # fits a CPU's first-level cache, and a GPU block's shared memory


class Histogram(NamedTuple):
    """Of one feature."""

    rows: np.ndarray  # [stratum, code]
    weight_sum: np.ndarray  # the same, with each row counted by its weight

    @property
    def used(self) -> np.ndarray:
        """A mask of the codes that some row has."""
        return self.rows.sum(axis=0) > 0


def _bundles(columns: Sequence[Codes], strata: Codes) -> list[list[Codes]]:
    """Narrow columns are counted jointly, so that one pass over the rows serves several."""
    bundles: list[list[Codes]] = []
    slots = BUNDLE_SLOTS + 1
    for column in columns:
        if slots * column.size > BUNDLE_SLOTS:
            bundles.append([])
            slots = strata.size
        bundles[-1].append(column)
        slots *= column.size
    return bundles


def _sum_by_code(
    columns: Sequence[Codes], strata: Codes, values: Sequence[Array | None], rows: KeptRows
) -> list[np.ndarray]:
    """Return the sums [value, stratum, code] of each column."""
    found = []
    for bundle in _bundles(columns, strata):
        joint = group_sums([strata, *bundle], values, rows.counts, rows.backend)
        for column in bundle:
            joint = joint.reshape(len(values), strata.size, column.size, -1)
            found.append(joint.sum(axis=3))
            joint = joint.sum(axis=2)
    return found


def _for_every_label(sums: np.ndarray, feature: Feature) -> np.ndarray:
    whole = np.zeros((*sums.shape[:-1], feature.coding.labels.size), np.int64)
    whole[..., : sums.shape[-1]] = sums
    return whole


def _count(features: Sequence[Feature], outcome: TargetProfile, rows: KeptRows) -> list[np.ndarray]:
    codes = [rows.coded(feature) for feature in features]
    strata = outcome.strata.of(rows)
    weighting = outcome.fixed.weighting
    values = [None]
    if weighting:
        values.append(rows.backend.convert(weighting.integers(rows.weights, rows.backend), np.int64))
    return list(map(_for_every_label, _sum_by_code(codes, strata, values, rows), features))


def count_histograms(features: Sequence[Feature], outcome: TargetProfile) -> PassPlan[list[Histogram]]:
    """Count one histogram for each feature, in one pass."""
    reader = ScopeReader(outcome.scope, columns_of(features))
    by_feature = yield from ask(reader, partial(_count, features, outcome), merge_sums)
    return [Histogram(sums[0], sums[-1]) for sums in by_feature]
