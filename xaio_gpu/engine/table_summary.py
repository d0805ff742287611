"""The importance of a `direct` or `smoothed` fit, added up over its explained rows in fixed point."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..backends import Backend
from ..backends.arrays import Codes, ImportanceEntries
from ..counting.coded_rows import CodedRows
from ..encoding.fixed_point import FixedPoint
from ..shapley.table_sum import TableSum
from ..tables.source import add_up, changed_error
from .summary import WEIGHTED_BITS, ImportanceSummary

TOLERANCE = 2.0**-38  # of the target's range


@dataclass(frozen=True)
class TableSummariser:
    """Adds up over so many explained rows in all."""

    tables: TableSum
    fixed: FixedPoint
    sizes: Sequence[int]  # each feature's number of codes
    rows: int

    @property
    def _scale(self) -> float:
        """A value may be several times the target's range."""
        bits = WEIGHTED_BITS - 1 if self.fixed.weighting else min(51, 59 - self.rows.bit_length())
        return 2.0**bits / self.fixed.form.span

    def _of_block(
        self, inputs: np.ndarray, rows: np.ndarray, weights: np.ndarray | None, backend: Backend
    ) -> np.ndarray:
        solved = self.tables.solve(inputs, backend)
        entries = ImportanceEntries(np.arange(rows.size, dtype=np.int32), np.zeros(rows.size), rows, weights)
        features = [Codes(codes, size) for codes, size in zip(inputs, self.sizes, strict=False)]
        weight_sum = rows if weights is None else rows * weights.astype(np.int64)
        records = [
            np.concatenate([*(backend.tally(one, part) for one in features), [0] * len(features)])
            for part in (rows, weight_sum)
        ]
        for values in solved.values.transpose(1, 2, 0):
            signed, sizes = zip(*backend.sum_importance(values, features, entries, self._scale), strict=True)
            records.append(np.concatenate([*signed, sizes]))
        return np.array(records)

    def sums(self, rows: CodedRows, backend: Backend) -> np.ndarray:
        """Return the rows by code, their mass, and each solved target's signed sums by code and sizes by feature."""
        inputs = rows.inputs
        assert inputs is not None
        counts = backend.tally(Codes(rows.pattern, inputs.shape[1]), rows.counts)
        weights = None
        if self.fixed.weighting:
            weights = np.zeros(counts.size)
            weights[rows.pattern] = self.fixed.weighting.integers(rows.weights, backend)

        def of_block(block: slice) -> np.ndarray:
            return self._of_block(inputs[:, block], counts[block], None if weights is None else weights[block], backend)

        return add_up(list(backend.map(of_block, self.tables.blocks(counts.size))))

    def summary(self, sums: np.ndarray) -> ImportanceSummary:
        """Return what those sums of all the explained rows give."""
        form = self.fixed.form
        width = len(self.sizes)
        rows, weight_sum = sums[:2, :-width]
        if rows[: self.sizes[0]].sum() != self.rows:
            raise changed_error("The number of rows")
        signed, sizes = sums[2:, :-width], sums[2:, -width:]
        if form.mirrored:
            signed, sizes = np.vstack([signed, -signed]), np.vstack([sizes, sizes])
        cuts = np.cumsum(self.sizes)[:-1]
        return ImportanceSummary(
            mean_size=sizes / int(weight_sum[: self.sizes[0]].sum()) / self._scale,
            mean_by_level=np.split(signed / np.maximum(weight_sum, 1) / self._scale, cuts, axis=1),
            frequency=np.split(rows, cuts),
            weight_sum=np.split(weight_sum, cuts),
            tolerance=form.span * max(TOLERANCE, 2.0 ** (self.rows.bit_length() - 57)),
        )
