"""Each candidate feature's rows by stratum and code: what selection goes by."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ..backends import Backend
from ..backends.arrays import Array, Codes, to_host
from ..encoding.features import Feature, columns_of
from ..profiling.outcome import Outcome
from ..profiling.scope import Columns, KeptRows
from ..tables.source import Inquiry, add_up, ask

BUNDLE_SLOTS = 4096  # fits a CPU's first-level cache, and a GPU block's shared memory


class Histogram(NamedTuple):
    """Of one feature."""

    rows: np.ndarray  # [stratum, code]
    mass: np.ndarray  # the same, with each row counted by its weight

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


def _tally(columns: Sequence[Codes], strata: Codes, weights: Array | None, backend: Backend) -> list[np.ndarray]:
    found = []
    for bundle in _bundles(columns, strata):
        joint = to_host(backend.tally_together([strata, *bundle], weights))
        for column in bundle:
            joint = joint.reshape(strata.size, column.size, -1)
            found.append(joint.sum(axis=2))
            joint = joint.sum(axis=1)
    return found


def _for_every_label(counted: np.ndarray, feature: Feature) -> np.ndarray:
    whole = np.zeros((len(counted), feature.coding.labels.size), np.int64)
    whole[:, : counted.shape[1]] = counted
    return whole


def _count(features: Sequence[Feature], outcome: Outcome, rows: KeptRows) -> list[Histogram]:
    backend = rows.backend
    codes = [rows.coded(feature) for feature in features]
    strata = outcome.strata.of(rows)
    by_rows = by_mass = _tally(codes, strata, rows.counts, backend)
    weighting = outcome.fixed.weighting
    if weighting:
        weights = backend.convert(weighting.integers(rows.weights, backend), np.int64)
        by_mass = _tally(codes, strata, weights if rows.counts is None else weights * rows.counts, backend)
    return [
        Histogram(_for_every_label(counted, feature), _for_every_label(mass, feature))
        for feature, counted, mass in zip(features, by_rows, by_mass, strict=True)
    ]


def _merge(parts: list[list[Histogram]]) -> list[Histogram]:
    merged = []
    for of_feature in zip(*parts, strict=True):
        rows, mass = zip(*of_feature, strict=True)
        merged.append(Histogram(add_up(list(rows)), add_up(list(mass))))
    return merged


def count_values(features: Sequence[Feature], outcome: Outcome) -> Inquiry[list[Histogram]]:
    """One histogram for each feature."""
    reader = Columns(outcome.scope, columns_of(features))
    return ask(reader, partial(_count, features, outcome), _merge)
