"""The sums of rows' Shapley values by the codes of any columns, as integers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..backends import Backend
from ..backends.arrays import Array, Codes, to_host
from ..backends.table_operations import ValueWeights
from ..encoding.fixed_point import FixedPoint
from ..engine.summary import WEIGHTED_BITS
from ..shapley.table_sum import TableSum
from ..tables.source import add_up


@dataclass(frozen=True, eq=False)
class ValueSummer:
    """The solving of some records, block by block, for their worths and the sums of their values."""

    tables: TableSum
    fixed_point: FixedPoint

    @property
    def _scale(self) -> float:
        """The integer that stands for a scaled Shapley value of 1, in a row of integer weight 1."""
        fixed_point = self.fixed_point
        return 2.0 ** (WEIGHTED_BITS - 1 if fixed_point.weighting else min(51, 59 - fixed_point.rows.bit_length()))

    def in_weights(self, sums: np.ndarray) -> np.ndarray:
        """Return integer sums as those of scaled values, in which the heaviest row weighs 1."""
        weighting = self.fixed_point.weighting
        return sums / (self._scale * (weighting.max_integer if weighting else 1))

    def solve(
        self,
        inputs: Array,
        keys: Sequence[Codes],
        tallies: Sequence[np.ndarray],
        classes: Sequence[int],
        multipliers: tuple[Array | None, Array | None],
        backend: Backend,
    ) -> tuple[list[Array], np.ndarray]:
        """Return each class's scaled worths, and the integer sums as [class, slot].

        Args:
            inputs: The records' codes, as [input, record].
            tallies: Each is [solved feature, 2]: the key that its values are summed by, and the slot of its code 0.
            classes: The positions of the wanted classes.
            multipliers: The records' counts and their weights.
        """
        tables, weighting, form = self.tables, self.fixed_point.weighting, self.fixed_point.form
        counts, weights = multipliers
        integers = backend.convert(weighting.integers(weights, backend), np.int64) if weighting else None
        weighings = [
            ValueWeights(slots.astype(np.int64), self._scale / form.scale, counts, integers) for slots in tallies
        ]
        slot_count = max(first + keys[key].size for slots in tallies for key, first in slots.tolist())
        stacked = backend.stack_codes(keys)
        solved_classes = [0 if form.mirrored else position for position in classes]
        worths = [backend.xp.empty(inputs.shape[1]) for _ in classes]

        def add_blocks(blocks: list[slice]) -> np.ndarray:
            sums = backend.xp.zeros((form.solved_classes, slot_count, 2), np.int64)
            for block in blocks:
                solved = tables.solve(inputs, block, backend)
                for weighing in weighings:
                    backend.tally_values(solved.values, stacked, block, weighing, sums)
                for out, position in zip(worths, solved_classes, strict=True):
                    out[block] = solved.worths[position]
            return to_host(sums)[solved_classes].sum(axis=2)

        sums = add_up(backend.map_blocks(add_blocks, inputs.shape[1], tables.cells_per_row))
        is_mirror = [position != solved for position, solved in zip(classes, solved_classes, strict=True)]
        scaled = [
            backend.apply(np.subtract, 1.0, worth) if mirrors else form.scaled(worth, backend)
            for worth, mirrors in zip(worths, is_mirror, strict=True)
        ]
        return scaled, sums * np.where(is_mirror, -1, 1)[:, None]
