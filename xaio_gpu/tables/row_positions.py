"""Access to a table's rows by their positions, which are counted across all its partitions."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from .table import Table

PartitionWork = Callable[[Table], Any]
"""A function to run on one partition. On Dask, it and its result are sent between processes."""

INDEX = ...  # names a frame's index as if it were a column


def with_printable_times(cells: pd.Series) -> pd.Series:
    """Return the cells so that each can become text: zoned times go to UTC if any is in the year 1 or 9999.

    Such times stand for "never", and their own zone may put them outside the years that Python can print.
    """
    if getattr(getattr(cells.dtype, "pyarrow_dtype", cells.dtype), "tz", None) is None:
        return cells
    in_utc = cells.dt.tz_convert("UTC")
    return in_utc if in_utc.dt.year.isin([1, 9999]).any() else cells


def _cells_in(table: Table, name: Hashable, span: slice) -> pd.Series:
    """Return consecutive cells of a column, or of the index if `name` is INDEX, in main memory."""
    return table.ids(None)[span].to_series() if name is INDEX else with_printable_times(table.host_slice(name, span))


def stripped_texts(cells: pd.Series) -> list[str]:
    """Return each cell as text without padding, and a missing one as empty."""
    pairs = zip(cells.tolist(), pd.isna(cells.array).tolist(), strict=True)
    return ["" if is_missing else str(cell).strip() for cell, is_missing in pairs]


def _with_row_count(work: PartitionWork, table: Table) -> tuple[int, Any]:
    return table.rows, work(table)


def _cells_at(names: Sequence[Hashable], positions: np.ndarray, table: Table) -> list[pd.Series]:
    """Return each column's cells at some ascending positions within one partition."""
    span = slice(int(positions[0]), int(positions[-1]) + 1)
    columns = (_cells_in(table, name, span) for name in names)
    are_consecutive = span.stop - span.start == positions.size
    return [cells if are_consecutive else cells.iloc[positions - positions[0]] for cells in columns]


def _as_objects(pieces: Sequence[pd.Series]) -> pd.Series:
    """Return the pieces of a column as one Series of Python objects."""
    return pd.Series(np.concatenate([piece.array.astype(object) for piece in pieces]), dtype=object, copy=False)


def _count_matching(values_by_column: Mapping[Hashable, pd.Series], table: Table) -> Counter[tuple[Hashable, str]]:
    counts: Counter[tuple[Hashable, str]] = Counter()
    for name, values in values_by_column.items():
        cells = _cells_in(table, name, slice(None))
        matches = cells.isin(values.dropna().tolist()).to_numpy(bool)
        counts.update((name, text) for text in stripped_texts(cells[matches]))
        counts[name, ""] += int(cells.isna().sum())
    return counts


class Partitions:
    """A table's partitions, on which functions of a `Table` can be run.

    Args:
        count: The number of partitions.
        run: Takes a function for each of some partitions, by number, and returns their results in the same order.
    """

    def __init__(self, count: int, run: Callable[[Mapping[int, PartitionWork]], Sequence[Any]]) -> None:
        self.count = count
        self._run = run
        self._row_counts: Sequence[int] = ()

    @classmethod
    def of(cls, table: Table) -> "Partitions":
        """Return the one partition of a table in memory."""
        return cls(1, lambda works: [work(table) for work in works.values()])

    def on_each(self, work: PartitionWork) -> Sequence[Any]:
        """Return the work's result for each partition."""
        works = dict.fromkeys(range(self.count), partial(_with_row_count, work))
        self._row_counts, results = zip(*self._run(works), strict=True)
        return results

    def on_one(self, number: int, work: PartitionWork) -> Any:
        """Return the work's result for the partition of this number."""
        return self._run({number: work})[0]

    @property
    def starts(self) -> np.ndarray:
        """The position of each partition's first row, followed by the number of all rows."""
        if not self._row_counts:
            self.on_each(bool)  # Any work records the row counts.
        return np.cumsum([0, *self._row_counts])

    def cells(self, names: Sequence[Hashable], positions: np.ndarray) -> dict[Hashable, pd.Series]:
        """Return each column's cells at some ascending positions, as Python objects in main memory."""
        if not positions.size:
            return {name: pd.Series([], dtype=object) for name in names}
        starts = self.starts
        numbers = np.searchsorted(starts, positions, "right") - 1
        works: dict[int, PartitionWork] = {
            number: partial(_cells_at, names, positions[numbers == number] - starts[number])
            for number in np.unique(numbers).tolist()
        }
        by_column = zip(names, zip(*self._run(works), strict=True), strict=True)
        return {name: _as_objects(pieces) for name, pieces in by_column}

    def count_matching(self, values_by_column: Mapping[Hashable, pd.Series]) -> Counter[tuple[Hashable, str]]:
        """Return how many rows have each of these values, by (column, text). The text "" counts missing cells."""
        return sum(self.on_each(partial(_count_matching, values_by_column)), Counter())
