"""Finds the rows of a partition whose numbers are the sums of other rows, and so may be totals."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ...backends import PLAIN, Backend, Hardware, Runner
from ...backends.arrays import Array
from ...tables.columns import NumberColumn, read_column
from ...tables.row_positions import as_text
from ...tables.table import AnyColumn, Table
from ...text import parsing
from ...text.spelling import MARKS, Spelling
from ..text_columns import may_be_amounts

MIN_TERMS = 3  # that are not 0. A long subtotal may have two, if a later total bears it out.
MIN_STEPS = 100  # Chance hits a sum about once in as many tries as the sum has steps of its column's numbers.
MAX_SHORT = 1000  # totals, where no sum is long. Small numbers that add up more often are a pattern.
ROUNDING = 1e-5  # of a sum
FIRST_ROWS = 100  # They show whether a column of text holds numbers, and most often that no total can follow.


def _numbers(name: Hashable, column: AnyColumn, mark: str | None, backend: Backend) -> Array | None:
    """Return the column with NaN for whatever is no number, or None for a column of dates or durations."""
    read = read_column(name, column, backend)
    if isinstance(read, NumberColumn):
        return read.values if read.unit == "number" else None
    levels = read.levels(backend)
    values = levels.to_parse()
    if isinstance(values, list):
        values = [int(value) if isinstance(value, bool | np.bool_) else value for value in values]
    amounts = parsing.read_amounts(name, values, "number", Spelling(mark, skips_unclear=True))
    return read.as_numbers(levels.positions, amounts, "number", backend).values


def _decimal_mark(table: Table, name: Hashable) -> str | None:
    """Return the mark under which most of the column's first rows are numbers, or None if none of them is."""
    head = table.some_rows(name, slice(FIRST_ROWS))
    if head.dtype.kind in "biufmM":
        return "." if head.dtype.kind in "biuf" else None
    cells = list(set(as_text(head)))
    if not {"True", "False"}.isdisjoint(cells):
        return "."
    if not may_be_amounts(cells, Spelling()):
        return None
    spellings = (Spelling(mark, skips_unclear=True) for mark in MARKS)
    counts = [np.isfinite(parsing.read_amounts(name, cells, "number", spelling)).sum() for spelling in spellings]
    return MARKS[np.argmax(counts)] if any(counts) else None


class PartitionSums(NamedTuple):
    """The numbers of one partition. Each array has an element for each column."""

    marks: list[str | None]  # the decimal mark, or None for a column without numbers
    sums: np.ndarray
    terms: np.ndarray  # how many are not 0
    largest: np.ndarray  # in size
    first: np.ndarray
    last: np.ndarray
    only_rise: np.ndarray  # 1 if every row has a number, and none is negative


def _figures(values: Array, is_whole: bool, backend: Backend) -> tuple[float, ...]:
    """Return one column's elements of a summary. Its sum is infinite if it is sure to exceed any total's."""
    known = NumberColumn(values).known(backend)
    if not known.size:
        return (0,) * 6
    least = float(known.min())
    largest = max(-least, float(known.max()))
    with np.errstate(all="ignore"):
        if is_whole and least >= 0 and float(known[:FIRST_ROWS].sum(dtype=np.float64)) > 3 * largest:
            total, terms = np.inf, 0
        else:
            total, terms = float(known.sum(dtype=np.float64)), backend.count(known != 0)
    return total, terms, largest, float(values[0]), float(values[-1]), least >= 0 and known.size == values.size


def summarise(names: Sequence[Hashable], hardware: Hardware, is_whole: bool, table: Table) -> PartitionSums:
    """`is_whole` says that no other rows come before or after these."""
    marks = [_decimal_mark(table, name) if table.rows else None for name in names]

    def step(backend: Backend) -> PartitionSums:
        readable = table.for_backend(backend)
        figures = np.zeros((6, len(names)))
        for j in np.flatnonzero([mark is not None for mark in marks]).tolist():
            values = _numbers(names[j], readable[names[j]], marks[j], backend)
            if values is not None:
                figures[:, j] = _figures(values, is_whole, backend)
        return PartitionSums(marks, *figures)

    # If the GPU fails here, the fit's own steps will say so.
    with Runner(hardware if table.has_on_device(names) else Hardware("numpy"), lambda cause: None) as runner:
        return runner.run(step, gpu_pays=True)


def rows_of_numbers(names: Sequence[Hashable], summary: PartitionSums, table: Table, span: slice) -> np.ndarray:
    """Return [row, column], with NaN for whatever is no number."""
    rows = np.full((len(range(table.rows)[span]), len(names)), np.nan)
    for j, (name, mark) in enumerate(zip(names, summary.marks, strict=True)):
        if mark is not None and len(rows):
            rows[:, j] = _numbers(name, table.some_rows(name, span), mark, PLAIN)
    return rows


def are_sums(
    rows: np.ndarray, runs: np.ndarray, largest: np.ndarray, min_terms: int | np.ndarray = MIN_TERMS
) -> np.ndarray:
    """Return whether all the numbers of each row equal the sums, one of which is of enough terms and is not 0.

    `runs` is […, the sums and then the terms, column].
    """
    sums = runs[..., 0, :]
    tolerance = ROUNDING * np.abs(sums) + ROUNDING**2 * np.nan_to_num(largest)
    are_equal = (np.abs(rows - sums) <= tolerance) & np.isfinite(rows) & np.isfinite(sums)
    are_telling = are_equal & (rows != 0) & (runs[..., 1, :] >= min_terms)
    return (are_equal | np.isnan(rows)).all(axis=-1) & are_telling.any(axis=-1)


def steps_of(rows: np.ndarray) -> np.ndarray:
    """Return the greatest common divisor of each column, to a millionth."""
    return np.gcd.reduce(np.rint(np.nan_to_num(rows).clip(-1e12, 1e12) * 1e6).astype(np.int64)).clip(1) / 1e6


def are_long(rows: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Return whether chance would seldom hit all the numbers of each row."""
    return np.fmax(np.abs(rows) / steps, 1).prod(axis=-1) >= MIN_STEPS


TotalRows = dict[int, np.ndarray]
"""The numbers of each total, by its place."""


@dataclass(frozen=True)
class RunningSums:
    """The real rows above some place in a table. Each array has the sums and then the terms, by column."""

    above: np.ndarray
    starts: np.ndarray  # the same at the table's start and at each total
    peak: np.ndarray  # [column]: the largest size since the latest total

    @classmethod
    def at_start(cls, columns: int) -> "RunningSums":
        return cls(np.zeros((2, columns)), np.zeros((1, 2, columns)), np.zeros(columns))

    def is_beyond(self, summary: PartitionSums) -> bool:
        """Return whether the next total would have to be larger than any number of the partition."""
        sums = self.above[0] - self.starts[-1, 0]
        limits = summary.largest * (1 + ROUNDING)
        if ((sums > limits) & (summary.only_rise > 0)).any():
            return True
        return not ((np.abs(sums) <= limits) & (limits > 0) & np.isfinite(sums)).any()

    def up_to_a_total(
        self, rows: np.ndarray, may_be: np.ndarray, largest: np.ndarray, steps: np.ndarray
    ) -> tuple[int, "RunningSums"]:
        """Return how many of the rows come before the first total, and the state after them and that total."""
        known = np.where(np.isnan(rows), 0, rows)
        above = np.cumsum(np.vstack([self.above[None], np.stack([known, known != 0], axis=1)]), axis=0)
        peaks = np.maximum.accumulate(np.vstack([self.peak, np.abs(known)]))
        is_total = np.zeros(len(rows), bool)
        for start in self.starts[[0, -1]]:
            is_total |= are_sums(rows, above[:-1] - start, largest, MIN_TERMS - are_long(rows, steps)[:, None])
        if not self.peak.any():  # A total of subtotals comes right after the last of them.
            is_total[0] |= are_sums(rows[0], self.above - self.starts, largest).any()
        is_total &= may_be & (np.abs(known) > peaks[:-1]).any(axis=1)
        if not is_total.any():
            return len(rows), replace(self, above=above[-1], peak=peaks[-1])
        position = int(is_total.argmax())
        return position, RunningSums(above[position], np.append(self.starts, above[[position]], axis=0), 0 * self.peak)


def scan(
    names: Sequence[Hashable], summary: PartitionSums, running: RunningSums, real: np.ndarray, table: Table
) -> tuple[TotalRows, RunningSums]:
    """Return the partition's rows that are sums of those above, unless known to be `real`, and the state reached."""
    found: TotalRows = {}
    rows = rows_of_numbers(names, summary, table, slice(FIRST_ROWS))
    steps = steps_of(rows)
    most = table.rows if are_long(summary.largest, steps) else MAX_SHORT
    position = 0
    window = FIRST_ROWS
    while position < table.rows and len(found) < most and not running.is_beyond(summary):
        if position == len(rows):
            rows = rows_of_numbers(names, summary, table, slice(None))
        block = rows[position : position + window]
        with np.errstate(all="ignore"):
            may_be = ~np.isin(position + np.arange(len(block)), real)
            passed, running = running.up_to_a_total(block, may_be, summary.largest, steps)
        position += passed
        window = min(2 * window, 2**16)
        if passed < len(block):
            found[position] = rows[position]
            position += 1
            window = FIRST_ROWS
    return found, running


def matching(names: Sequence[Hashable], summary: PartitionSums, run: np.ndarray, table: Table) -> TotalRows:
    """Return the partition's rows whose numbers are these sums."""
    rows = rows_of_numbers(names, summary, table, slice(None))
    return {position: rows[position] for position in np.flatnonzero(are_sums(rows, run, summary.largest)).tolist()}
