"""The coding of a group with too many combinations to count. Its levels are bands of a learnt score."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ..backends import Backend
from ..backends.arrays import Codes, code_type
from ..common.forking import cached_property
from ..tables.column_forms import object_array
from .codebook import Coding, EncodedFeature
from .feature_groups import CompositeCoding, distinct_combinations

ScoreTables = dict[tuple[int, ...], np.ndarray]
"""The terms of a score. A key holds the positions of some of the group's columns; its table has an axis for each."""


@dataclass(frozen=True)
class BandCoding(CompositeCoding):
    """The coding of a group by bands of a score.

    A record's score is the sum of its entries in the tables. A table adds nothing if one of its columns has an unseen
    value.
    """

    tables: ScoreTables = field(default_factory=dict)
    thresholds: np.ndarray = field(default_factory=lambda: np.zeros(0))  # the least score of each band but the first

    @cached_property
    def amounts(self) -> np.ndarray:
        return np.arange(self.labels.size, dtype=np.float64)

    def subset(self, used: np.ndarray) -> "BandCoding":
        return replace(self, labels=self.labels[used], thresholds=self.thresholds[np.flatnonzero(used)[1:] - 1])

    def combine(self, encoded: Sequence[EncodedFeature], backend: Backend) -> EncodedFeature:
        index, _, combinations = distinct_combinations(encoded, backend)
        scores = np.zeros(len(combinations))
        for positions, table in self.tables.items():
            codes = combinations[:, positions]
            scores += table[tuple(codes.T)] * (codes >= 0).all(axis=1)
        bands: np.ndarray = np.searchsorted(self.thresholds, scores, "right").astype(code_type(self.labels.size))
        by_record = Codes(backend.take(backend.put(bands), index.values), self.labels.size)
        return EncodedFeature(by_record, self.labels, np.arange(self.labels.size))


def band_coding(name: Hashable, parts: Sequence[Coding], tables: ScoreTables, thresholds: np.ndarray) -> BandCoding:
    """Return the coding of a group by score bands, labelled `band 1 of 5` and so on from the lowest score."""
    bands = thresholds.size + 1
    labels = object_array([f"band {band} of {bands}" for band in range(1, bands + 1)])
    return BandCoding(name, labels, parts=list(parts), tables=tables, thresholds=thresholds)
