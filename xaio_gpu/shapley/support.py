"""The *support* of a row under a sum of tables: the fewest fitted rows in any level or cell that it uses."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..backends import Backend
from ..backends.arrays import Array
from ..common.forking import cached_property
from ..kernels.packed_tables import PackedTables, TableAxis
from .table_sum import TableSum


@dataclass(frozen=True)
class SupportFinder:
    """A function of codes[input, row] and their back end that returns each row's support there."""

    tables: TableSum
    level_rows: Sequence[np.ndarray]  # per feature, [code]: the number of fitted rows

    @cached_property
    def packed(self) -> PackedTables:
        """The fitted rows with each code of each used feature, and in each cell of each interaction."""
        by_code = [
            ((TableAxis(feature, np.arange(rows.size), rows.size),), np.append(rows, 0))  # An unseen value has 0.
            for feature, rows in enumerate(self.level_rows)
            if self.tables.is_used[feature]
        ]
        by_cohort = [(game.axes, game.rows) for game in self.tables.games if game.rows is not None]
        return PackedTables.from_tables([(axes, [(0, rows)]) for axes, rows in [*by_code, *by_cohort]], 1, np.int64)

    @cached_property
    def _all_rows(self) -> int:
        return int(self.level_rows[0].sum())

    def __call__(self, codes: Array, backend: Backend) -> Array:
        return backend.min_entries(self.packed, codes, self._all_rows)
