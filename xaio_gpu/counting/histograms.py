"""The histogram of each candidate feature, by stratum and code. Feature selection goes by these."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ..backends import Backend
from ..backends.arrays import Array, Codes
from ..encoding.features import Feature, columns_of
from ..profiling.scope import KeptRows, ScopeReader
from ..profiling.target_profile import TargetProfile
from ..tables.group_sums import group_sums, merge_sums
from ..tables.source import PassPlan, request_pass
from .merged_records import merge_if_coarse

MAX_BUNDLE_CELLS = 4096  # So many counters fit a CPU's first-level cache, and a GPU block's shared memory.


class Histogram(NamedTuple):
    """One feature's rows and weights, by stratum and code."""

    rows: np.ndarray  # [stratum, code]
    weight_sum: np.ndarray  # [stratum, code]: the sum of the rows' integer weights, or the rows if there are none

    @property
    def used(self) -> np.ndarray:
        """A mask of the codes that some row has."""
        return self.rows.sum(axis=0) > 0


def _bundles(columns: Sequence[Codes], strata: Codes) -> list[list[Codes]]:
    """Split the columns into runs whose joint histogram is small, so that one loop over the records counts a run."""
    bundles: list[list[Codes]] = []
    cells = MAX_BUNDLE_CELLS + 1
    for column in columns:
        if cells * column.size > MAX_BUNDLE_CELLS:
            bundles.append([])
            cells = strata.size
        bundles[-1].append(column)
        cells *= column.size
    return bundles


def _sum_by_code(
    columns: Sequence[Codes], strata: Codes, values: Sequence[Array | None], counts: Array | None, backend: Backend
) -> list[np.ndarray]:
    """Return the sums [value, stratum, code] of each column."""
    by_column = []
    for bundle in _bundles(columns, strata):
        joint = group_sums([strata, *bundle], values, counts, backend)
        for column in bundle:
            joint = joint.reshape(len(values), strata.size, column.size, -1)
            by_column.append(joint.sum(axis=3))
            joint = joint.sum(axis=2)
    return by_column


def _pad_to_labels(sums: np.ndarray, feature: Feature) -> np.ndarray:
    """Pad a partition's sums with zeros for the last codes, which it may lack, so that all partitions' add up."""
    padded = np.zeros((*sums.shape[:-1], feature.coding.labels.size), np.int64)
    padded[..., : sums.shape[-1]] = sums
    return padded


def _count(features: Sequence[Feature], target: TargetProfile, merges: bool, rows: KeptRows) -> list[np.ndarray]:
    backend = rows.backend
    strata, *codes = [target.strata.of(rows), *map(rows.codes_of, features)]
    counts = rows.counts
    if merges and (merged := merge_if_coarse(rows, features, target)):
        strata, *codes = (backend.take_codes(column, merged.examples) for column in (strata, *codes))
        counts = merged.counts
    weighting = target.fixed_point.weighting
    values = [None]
    if weighting:
        values.append(backend.convert(weighting.integers(rows.weights, backend), np.int64))
    return list(map(_pad_to_labels, _sum_by_code(codes, strata, values, counts, backend), features))


def count_histograms(
    features: Sequence[Feature], target: TargetProfile, *, merges: bool = False
) -> PassPlan[list[Histogram]]:
    """Count one histogram for each feature, in one pass.

    `merges` has a coarse table's equal records merged first, which pays if later passes will want them merged too.
    """
    reader = ScopeReader(target.scope, columns_of(features))
    by_feature = yield from request_pass(reader, partial(_count, features, target, merges), merge_sums)
    return [Histogram(sums[0], sums[-1]) for sums in by_feature]
