"""The importance of a `direct` or `smoothed` fit, added up over its explained rows in fixed point."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..backends import Backend
from ..backends.arrays import Codes, to_host
from ..backends.table_operations import ValueWeights
from ..counting.coded_rows import CodedRows
from ..encoding.fixed_point import FixedPoint
from ..encoding.weights import sum_weights
from ..shapley.cell_counts import pattern_multipliers
from ..shapley.table_sum import TableSum
from ..tables.source import add_up, changed_between_passes_error
from .summary import WEIGHTED_BITS, ImportanceSummary

TOLERANCE = 2.0**-38  # the smallest tolerance for ties, as a share of the target's range


@dataclass(frozen=True)
class TableSummariser:
    """The fixed-point sums from which the global importance of a sum of tables is computed."""

    tables: TableSum
    fixed_point: FixedPoint
    level_rows: Sequence[np.ndarray]  # per feature, [code]: the number of explained rows in all partitions
    level_weight_sum: Sequence[np.ndarray]  # per feature, [code]: the sum of those rows' integer weights

    @classmethod
    def of_sample(
        cls, tables: TableSum, fixed_point: FixedPoint, sizes: Sequence[int], sample: CodedRows, host: Backend
    ) -> "TableSummariser":
        """Return the summariser of a sample of the fitted rows, given each feature's number of codes."""
        assert sample.inputs is not None
        features = [Codes(codes[sample.pattern], size) for codes, size in zip(sample.inputs, sizes, strict=False)]
        sums = [sum_weights([codes], fixed_point.weighting, sample.weights, sample.counts, host) for codes in features]
        return cls(tables, fixed_point, [by_code[0] for by_code in sums], [by_code[1] for by_code in sums])

    @property
    def rows(self) -> int:
        """The number of explained rows, which limits the fraction bits."""
        return int(self.level_rows[0].sum())

    @property
    def _first_slots(self) -> np.ndarray:
        """Where each feature's codes start among those of all features, followed by the number of all codes."""
        return np.cumsum([0, *(rows.size for rows in self.level_rows)])

    @property
    def _scale(self) -> float:
        """The factor from a Shapley value to an integer. It allows for values of several times the target's range."""
        bits = WEIGHTED_BITS - 1 if self.fixed_point.weighting else min(51, 59 - self.rows.bit_length())
        return 2.0**bits / self.fixed_point.form.scale

    def sums(self, rows: CodedRows, backend: Backend) -> tuple[np.ndarray, int]:
        """Return the integer sums of some rows, and the number of those rows. Both add up over the partitions.

        The sums are [solved target, code of each feature in turn, 2]: of the positive values, and of the negative ones.
        """
        tables, kept = self.tables, rows.kept
        assert kept.inputs is not None
        inputs = kept.inputs.on(backend)
        first_slots = self._first_slots
        slots = np.array([(feature, first_slots[feature]) for feature in tables.solved_features], np.int64)
        weighing = ValueWeights(slots, self._scale, *pattern_multipliers(self.fixed_point, rows, backend))

        def add_blocks(blocks: list[slice]) -> np.ndarray:
            sums = backend.xp.zeros((len(tables.link_base), int(first_slots[-1]), 2), np.int64)
            for block in blocks:
                backend.tally_values(tables.solve(inputs, block, backend).values, inputs, block, weighing, sums)
            return to_host(sums)

        sums = add_up(backend.map_blocks(add_blocks, inputs.shape[1], tables.cells_per_row))
        return sums, int(kept.counts.on(backend).sum()) if kept.counts else rows.records

    def summary(self, sums: np.ndarray, rows: int) -> ImportanceSummary:
        """Return the summary, given the totals of `sums` over all explained rows."""
        if rows != self.rows:
            raise changed_between_passes_error("The number of rows")
        form = self.fixed_point.form
        first_slots = self._first_slots
        positive, negative = np.moveaxis(sums, 2, 0)
        signed = positive + negative
        absolute = np.add.reduceat(positive - negative, first_slots[:-1], axis=1)
        if form.mirrored:
            signed, absolute = np.vstack([signed, -signed]), np.vstack([absolute, absolute])
        means = signed / np.maximum(np.concatenate(self.level_weight_sum), 1) / self._scale
        return ImportanceSummary(
            mean_absolute=absolute / int(self.level_weight_sum[0].sum()) / self._scale,
            mean_by_level=np.split(means, first_slots[1:-1], axis=1),
            frequency=list(self.level_rows),
            weight_sum=list(self.level_weight_sum),
            tolerance=form.scale * max(TOLERANCE, 2.0 ** (self.rows.bit_length() - 57)),
        )
