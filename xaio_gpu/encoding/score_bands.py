"""A group whose combinations are too many to count one by one. Its value is a band of its columns' joint score."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ..backends import Backend
from ..backends.arrays import Codes, code_type
from ..common.forking import cached_property
from ..tables.columns import objects
from .codebook import Coding, EncodedFeature
from .feature_groups import CompositeCoding, as_fitted

ScoreTables = dict[tuple[int, ...], np.ndarray]
"""For some sets of parts, a table with an axis for each."""


@dataclass(frozen=True)
class BandCoding(CompositeCoding):
    """The score is the sum of a row's cells in the tables. A value never seen adds nothing."""

    tables: ScoreTables = field(default_factory=dict)
    thresholds: np.ndarray = field(default_factory=lambda: np.zeros(0))  # the least score of each band but the first

    @cached_property
    def amounts(self) -> np.ndarray:
        return np.arange(self.labels.size, dtype=np.float64)

    def only(self, used: np.ndarray) -> "BandCoding":
        return replace(self, labels=self.labels[used], thresholds=self.thresholds[np.flatnonzero(used)[1:] - 1])

    def combine(self, coded: Sequence[EncodedFeature], backend: Backend) -> EncodedFeature:
        index, _, rows = as_fitted(coded, backend)
        scores = np.zeros(len(rows))
        for parts, table in self.tables.items():
            codes = rows[:, parts]
            scores += table[tuple(codes.T)] * (codes >= 0).all(axis=1)
        bands: np.ndarray = np.searchsorted(self.thresholds, scores, "right").astype(code_type(self.labels.size))
        by_row = Codes(backend.take(backend.put(bands), index.values), self.labels.size)
        return EncodedFeature(by_row, self.labels, np.arange(self.labels.size))


def banded(name: Hashable, parts: Sequence[Coding], tables: ScoreTables, thresholds: np.ndarray) -> BandCoding:
    """Band 1 has the lowest score."""
    bands = thresholds.size + 1
    labels = objects([f"band {band} of {bands}" for band in range(1, bands + 1)])
    return BandCoding(name, labels, parts=list(parts), tables=tables, thresholds=thresholds)
