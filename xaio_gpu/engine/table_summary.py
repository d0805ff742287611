"""The importance of a `direct` or `smoothed` fit, added up over its explained rows in fixed point."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..backends import Backend
from ..backends.arrays import Codes, ImportanceEntries
from ..counting.coded_rows import CodedRows
from ..encoding.fixed_point import FixedPoint
from ..shapley.table_sum import TableSum
from ..tables.source import add_up, changed_between_passes_error
from .summary import WEIGHTED_BITS, ImportanceSummary

TOLERANCE = 2.0**-38  # the smallest tolerance for ties, as a share of the target's range


@dataclass(frozen=True)
class TableSummariser:
    """The fixed-point sums from which the global importance of a sum of tables is computed."""

    tables: TableSum
    fixed_point: FixedPoint
    sizes: Sequence[int]  # each feature's number of codes
    rows: int  # the number of explained rows in all partitions, which limits the fraction bits

    @property
    def _scale(self) -> float:
        """The factor from a Shapley value to an integer. It allows for values of several times the target's range."""
        bits = WEIGHTED_BITS - 1 if self.fixed_point.weighting else min(51, 59 - self.rows.bit_length())
        return 2.0**bits / self.fixed_point.form.scale

    def _block_sums(
        self, inputs: np.ndarray, rows: np.ndarray, weights: np.ndarray | None, backend: Backend
    ) -> np.ndarray:
        """Return `sums` for the patterns inputs[input, pattern], given the rows of each and their integer weight."""
        solved = self.tables.solve(inputs, backend)
        entries = ImportanceEntries(np.arange(rows.size, dtype=np.int32), np.zeros(rows.size), rows, weights)
        features = [Codes(codes, size) for codes, size in zip(inputs, self.sizes, strict=False)]
        weight_sum = rows if weights is None else rows * weights.astype(np.int64)
        sums = [
            np.concatenate([*(backend.tally(feature, part) for feature in features), [0] * len(features)])
            for part in (rows, weight_sum)
        ]
        for values in solved.values.transpose(1, 2, 0):
            signed, absolute = zip(*backend.sum_importance(values, features, entries, self._scale), strict=True)
            sums.append(np.concatenate([*signed, absolute]))
        return np.array(sums)

    def sums(self, rows: CodedRows, backend: Backend) -> np.ndarray:
        """Return the integer sums of some rows, which can be added to those of other partitions.

        The result has a column for each code of each feature, followed by one for each feature. Its first two rows hold
        each code's number of rows and their weight. Then each solved target has a row with the signed sum of the values
        by code, and the sum of their absolute values by feature.
        """
        inputs = rows.inputs
        assert inputs is not None
        counts = backend.tally(Codes(rows.pattern, inputs.shape[1]), rows.counts)
        weights = None
        if self.fixed_point.weighting:
            weights = np.zeros(counts.size)
            weights[rows.pattern] = self.fixed_point.weighting.integers(rows.weights, backend)

        def sums_of(block: slice) -> np.ndarray:
            block_weights = None if weights is None else weights[block]
            return self._block_sums(inputs[:, block], counts[block], block_weights, backend)

        return add_up(list(backend.map(sums_of, self.tables.blocks(counts.size))))

    def summary(self, sums: np.ndarray) -> ImportanceSummary:
        """Return the summary, given the total of `sums` over all explained rows."""
        form = self.fixed_point.form
        width = len(self.sizes)
        rows, weight_sum = sums[:2, :-width]
        if rows[: self.sizes[0]].sum() != self.rows:
            raise changed_between_passes_error("The number of rows")
        signed, absolute = sums[2:, :-width], sums[2:, -width:]
        if form.mirrored:
            signed, absolute = np.vstack([signed, -signed]), np.vstack([absolute, absolute])
        cuts = np.cumsum(self.sizes)[:-1]
        return ImportanceSummary(
            mean_absolute=absolute / int(weight_sum[: self.sizes[0]].sum()) / self._scale,
            mean_by_level=np.split(signed / np.maximum(weight_sum, 1) / self._scale, cuts, axis=1),
            frequency=np.split(rows, cuts),
            weight_sum=np.split(weight_sum, cuts),
            tolerance=form.scale * max(TOLERANCE, 2.0 ** (self.rows.bit_length() - 57)),
        )
