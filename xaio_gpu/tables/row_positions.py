"""A table's rows by their places, counted across its partitions."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from .table import Table

PartitionWork = Callable[[Table], Any]
INDEX = ...  # names a frame's index as if it were a column


def printable(cells: pd.Series) -> pd.Series:
    """Return zoned times in UTC if some stand for "never". Their own zone may put those past the year 9999."""
    if getattr(getattr(cells.dtype, "pyarrow_dtype", cells.dtype), "tz", None) is None:
        return cells
    in_utc = cells.dt.tz_convert("UTC")
    return in_utc if in_utc.dt.year.isin([1, 9999]).any() else cells


def _column(table: Table, name: Hashable, span: slice) -> pd.Series:
    return table.ids(None)[span].to_series() if name is INDEX else printable(table.some_rows(name, span))


def as_text(cells: pd.Series) -> list[str]:
    """Return each cell as text without padding, and a missing one as empty."""
    return ["" if is_gap else str(cell).strip() for cell, is_gap in zip(cells.tolist(), cells.isna(), strict=True)]


def _with_size(work: PartitionWork, table: Table) -> tuple[int, Any]:
    return table.rows, work(table)


def _cells_at(names: Sequence[Hashable], positions: np.ndarray, table: Table) -> list[pd.Series]:
    span = slice(int(positions[0]), int(positions[-1]) + 1)
    return [_column(table, name, span).iloc[positions - positions[0]] for name in names]


def _count_alike(wanted: Mapping[Hashable, pd.Series], table: Table) -> Counter[tuple[Hashable, str]]:
    counts: Counter[tuple[Hashable, str]] = Counter()
    for name, values in wanted.items():
        cells = _column(table, name, slice(None))
        counts.update((name, text) for text in as_text(cells[cells.isin(values.dropna().tolist()).to_numpy(bool)]))
        counts[name, ""] += int(cells.isna().sum())
    return counts


class Partitions:
    """Runs work on a table's partitions, each of which comes as a Table.

    Args:
        count: How many there are.
        run: From the work for some of them, by their numbers, to the results in the same order.
    """

    def __init__(self, count: int, run: Callable[[Mapping[int, PartitionWork]], Sequence[Any]]) -> None:
        self.count = count
        self._run = run
        self._sizes: Sequence[int] = ()

    @classmethod
    def of(cls, table: Table) -> "Partitions":
        """Return the one partition of a table in memory."""
        return cls(1, lambda works: [work(table) for work in works.values()])

    def on_each(self, work: PartitionWork) -> Sequence[Any]:
        """Return the work's result for each partition."""
        self._sizes, results = zip(*self._run(dict.fromkeys(range(self.count), partial(_with_size, work))), strict=True)
        return results

    def on_one(self, number: int, work: PartitionWork) -> Any:
        """Return the work's result for one partition."""
        return self._run({number: work})[0]

    @property
    def starts(self) -> np.ndarray:
        """The place of each partition's first row, and then the number of all rows."""
        if not self._sizes:
            self.on_each(bool)
        return np.cumsum([0, *self._sizes])

    def cells(self, names: Sequence[Hashable], positions: np.ndarray) -> dict[Hashable, pd.Series]:
        """Return the cells of these columns at some ascending places, in main memory."""
        if not positions.size:
            return {name: pd.Series([], dtype=object) for name in names}
        starts = self.starts
        numbers = np.searchsorted(starts, positions, "right") - 1
        works: dict[int, PartitionWork] = {
            number: partial(_cells_at, names, positions[numbers == number] - starts[number])
            for number in np.unique(numbers).tolist()
        }
        by_column = zip(names, zip(*self._run(works), strict=True), strict=True)
        return {name: pd.concat([piece.astype(object) for piece in pieces]) for name, pieces in by_column}

    def count_alike(self, wanted: Mapping[Hashable, pd.Series]) -> Counter[tuple[Hashable, str]]:
        """Return how many rows have each of these cells, and how many have a gap, by column and text."""
        return sum(self.on_each(partial(_count_alike, wanted)), Counter())
