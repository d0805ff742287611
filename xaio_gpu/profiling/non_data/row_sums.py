"""The search, within one partition, for rows whose numbers are the sums of other rows, and which may be totals.

A *term* of a sum is a number that is not 0. A sum is *long* if it has so many digits that a row would seldom equal it
by chance.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ...backends import NUMPY, Backend, Hardware, Runner
from ...backends.arrays import Array, on_device, to_host
from ...tables.column_forms import NumberColumn
from ...tables.column_reading import read_column
from ...tables.row_positions import stripped_texts
from ...tables.series import AnyColumn
from ...tables.table import Table
from ...text import parsing
from ...text.numerals import Numerals, may_be_number
from ...text.spelling import DECIMAL_MARKS, Spelling

MIN_TERMS = 3  # of a total. A long subtotal may have two, if a later total confirms it.
MIN_STEPS = 100  # of a long sum. Chance hits a sum of n steps about once in n tries.
MAX_SHORT_TOTALS = 1000  # in a partition with no long sum. Small numbers that add up more often are data.
SUM_RTOL = 1e-5  # the relative tolerance within which a number equals a sum
FIRST_ROWS = 100  # These show whether a column of text holds numbers, and usually that no total can follow.


def _read_numbers(name: Hashable, column: AnyColumn, mark: str | None, backend: Backend) -> Array | None:
    """Return a column as numbers, with NaN for any other cell, or None for a column of dates or durations."""
    read = read_column(name, column, backend)
    if isinstance(read, NumberColumn):
        return read.values if read.unit == "number" else None
    distinct = read.value_counts(backend)
    values = distinct.for_parsing()
    if isinstance(values, list):
        values = [int(value) if isinstance(value, bool | np.bool_) else value for value in values]
    amounts = parsing.parse_amounts(name, values, "number", Spelling(mark, skips_unclear=True))
    return read.as_numbers(distinct.positions, amounts, "number", backend).values


def _decimal_mark(table: Table, name: Hashable) -> str | None:
    """Return the decimal mark under which most of a column's first cells are numbers, or None if none of them is."""
    head = table.host_slice(name, slice(FIRST_ROWS))
    if head.dtype.kind in "biufmM":
        return "." if head.dtype.kind in "biuf" else None
    cells = set(stripped_texts(head))
    if not {"True", "False"}.isdisjoint(cells):
        return "."
    candidates = list(filter(may_be_number, cells))
    if not candidates:
        return None
    numerals = Numerals(parsing.tidy_texts(candidates))
    mark = max(DECIMAL_MARKS, key=numerals.count)
    return mark if numerals.count(mark) else None


class PartitionSums(NamedTuple):
    """A summary of one partition's numbers. Every field has an element for each column."""

    marks: list[str | None]  # the decimal mark, or None for a column without numbers
    sums: np.ndarray
    terms: np.ndarray  # how many numbers are not 0
    largest: np.ndarray  # the greatest absolute value
    first: np.ndarray  # the number in the first row
    last: np.ndarray  # the number in the last row
    is_non_negative: np.ndarray  # 1 if every row has a number and none is negative, so that the running sum only rises


def _cannot_hold_totals(column: NumberColumn, backend: Backend) -> bool:
    """Return whether one column of a whole table proves that it has no total.

    It does if every row has a number and none is negative, none of the first rows is the sum of those above it, and
    those rows already add up to more than any total could be.
    """
    head = to_host(column.values[:FIRST_ROWS]).astype(np.float64)
    if not (head >= 0).all() or column.present_mask(backend) is not None:
        return False
    least, largest = column.min_max(backend)
    sums = np.cumsum(head)
    may_be_sums = np.abs(head[2:] - sums[1:-1]) <= 2 * SUM_RTOL * sums[1:-1] + SUM_RTOL**2 * largest
    return bool(least >= 0 and sums[-1] > 3 * largest and not may_be_sums.any())


def _summarise_column(column: NumberColumn, backend: Backend) -> tuple[float, ...]:
    """Return one column's numeric fields of `PartitionSums`."""
    values = column.values
    known = column.known_values(backend)
    if not known.size:
        return (0,) * 6
    least, greatest = column.min_max(backend)
    # CuPy would compile a sum for each type. NumPy needs no copy.
    total = float(backend.convert(known, np.float64).sum() if on_device(known) else known.sum(dtype=np.float64))
    terms = backend.count(backend.apply(np.not_equal, known, 0))
    is_non_negative = least >= 0 and known.size == values.size
    return total, terms, max(-least, greatest), float(values[0]), float(values[-1]), is_non_negative


def summarise(
    names: Sequence[Hashable], hardware: Hardware, is_whole_table: bool, table: Table
) -> PartitionSums | None:
    """Return the summary of a partition's numbers, or None as soon as a column proves that there is no total.

    That takes `is_whole_table`, which says that no rows come before or after the partition.
    """
    text_last = sorted(range(len(names)), key=lambda position: table.holds_text(names[position]))

    def step(backend: Backend) -> PartitionSums | None:
        readable = table.for_backend(backend)
        marks: list[str | None] = [None] * len(names)
        fields = np.zeros((6, len(names)))
        for position in text_last if table.rows else []:
            name = names[position]
            marks[position] = mark = _decimal_mark(table, name)
            if mark is None or (values := _read_numbers(name, readable[name], mark, backend)) is None:
                continue
            column = NumberColumn(values)
            with np.errstate(all="ignore"):
                if is_whole_table and _cannot_hold_totals(column, backend):
                    return None
                fields[:, position] = _summarise_column(column, backend)
        return PartitionSums(marks, *fields)

    # A failure of the GPU is not reported here, since the fit's own steps will report it.
    with Runner(hardware if table.has_on_device(names) else Hardware("numpy"), lambda cause: None) as runner:
        return runner.run(step, gpu_pays=True)


def rows_of_numbers(names: Sequence[Hashable], summary: PartitionSums, table: Table, span: slice) -> np.ndarray:
    """Return a slice of the partition as a matrix [row, column], with NaN for any cell that is not a number."""
    rows = np.full((len(range(table.rows)[span]), len(names)), np.nan)
    for position, (name, mark) in enumerate(zip(names, summary.marks, strict=True)):
        if mark is not None and len(rows):
            rows[:, position] = _read_numbers(name, table.host_slice(name, span), mark, NUMPY)
    return rows


def are_sums(
    rows: np.ndarray, runs: np.ndarray, largest: np.ndarray, min_terms: int | np.ndarray = MIN_TERMS
) -> np.ndarray:
    """Return whether all the numbers of each row equal the sums, and one of them is not 0 and has enough terms.

    Args:
        rows: The numbers to test, as [..., column]. A NaN matches any sum.
        runs: The sums and then the terms of the runs of rows to compare with, as [..., 2, column].
        largest: The greatest absolute value in each column, which sets the tolerance for a sum near 0.
    """
    sums = runs[..., 0, :]
    tolerance = SUM_RTOL * np.abs(sums) + SUM_RTOL**2 * np.nan_to_num(largest)
    are_equal = (np.abs(rows - sums) <= tolerance) & np.isfinite(rows) & np.isfinite(sums)
    are_evidence = are_equal & (rows != 0) & (runs[..., 1, :] >= min_terms)
    return (are_equal | np.isnan(rows)).all(axis=-1) & are_evidence.any(axis=-1)


def column_steps(rows: np.ndarray) -> np.ndarray:
    """Return each column's *step*: the greatest common divisor of its numbers, to a millionth."""
    return np.gcd.reduce(np.rint(np.nan_to_num(rows).clip(-1e12, 1e12) * 1e6).astype(np.int64)).clip(1) / 1e6


def are_long(rows: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Return whether each row's numbers are long, so that chance would seldom hit them all.

    Each number is divided by its column's step, and the product over the columns must reach MIN_STEPS.
    """
    return np.fmax(np.abs(rows) / steps, 1).prod(axis=-1) >= MIN_STEPS


TotalRows = dict[int, np.ndarray]
"""The numbers of each total, by its position."""


@dataclass(frozen=True)
class RunningSums:
    """The state of a scan down a table: the sums of the data rows that it has passed, without any totals."""

    above: np.ndarray  # [2, column]: the sums, and their numbers of terms
    starts: np.ndarray  # [start, 2, column]: `above` as it was at the top of the table, and at each total
    peak: np.ndarray  # [column]: the greatest absolute value since the latest total

    @classmethod
    def at_start(cls, columns: int) -> "RunningSums":
        """Return the state at the top of a table."""
        return cls(np.zeros((2, columns)), np.zeros((1, 2, columns)), np.zeros(columns))

    def rules_out(self, summary: PartitionSums) -> bool:
        """Return whether a partition cannot hold the next total, which would be larger than any of its numbers."""
        sums = self.above[0] - self.starts[-1, 0]
        limits = summary.largest * (1 + SUM_RTOL)
        if ((sums > limits) & (summary.is_non_negative > 0)).any():
            return True
        return not ((np.abs(sums) <= limits) & (limits > 0) & np.isfinite(sums)).any()

    def advance_to_total(
        self, rows: np.ndarray, is_candidate: np.ndarray, largest: np.ndarray, steps: np.ndarray
    ) -> tuple[int, "RunningSums"]:
        """Return how many rows come before the first total, and the state after that total, or after all rows.

        A total is the sum back to the top of the table or to an earlier total, and in some column exceeds every row
        since the latest total. Only the rows in the mask `is_candidate` can be totals.
        """
        known = np.where(np.isnan(rows), 0, rows)
        above = np.cumsum(np.vstack([self.above[None], np.stack([known, known != 0], axis=1)]), axis=0)
        peaks = np.maximum.accumulate(np.vstack([self.peak, np.abs(known)]))
        min_terms = np.where(are_long(rows, steps), MIN_TERMS - 1, MIN_TERMS)[:, None]
        is_total = np.zeros(len(rows), bool)
        for start in self.starts[[0, -1]]:
            is_total |= are_sums(rows, above[:-1] - start, largest, min_terms)
        if not self.peak.any():  # A total of subtotals comes right after the last of them.
            is_total[0] |= are_sums(rows[0], self.above - self.starts, largest).any()
        is_total &= is_candidate & (np.abs(known) > peaks[:-1]).any(axis=1)
        if not is_total.any():
            return len(rows), replace(self, above=above[-1], peak=peaks[-1])
        position = int(is_total.argmax())
        return position, RunningSums(above[position], np.append(self.starts, above[[position]], axis=0), 0 * self.peak)


def scan_for_totals(
    names: Sequence[Hashable], summary: PartitionSums, running: RunningSums, known_data: np.ndarray, table: Table
) -> tuple[TotalRows, RunningSums]:
    """Return the partition's rows that are sums of the rows above them, and the state at which the scan stopped.

    `known_data` holds the positions of rows that must not be taken for totals.
    """
    totals: TotalRows = {}
    rows = rows_of_numbers(names, summary, table, slice(FIRST_ROWS))
    steps = column_steps(rows)
    max_totals = table.rows if are_long(summary.largest, steps) else MAX_SHORT_TOTALS
    position = 0
    window = FIRST_ROWS
    while position < table.rows and len(totals) < max_totals and not running.rules_out(summary):
        if position >= FIRST_ROWS and len(rows) < min(position + window, table.rows):  # Most scans stop early.
            rows = rows_of_numbers(names, summary, table, slice(8 * (position + window)))
        block = rows[position : position + window]
        with np.errstate(all="ignore"):
            is_candidate = ~np.isin(position + np.arange(len(block)), known_data)
            passed, running = running.advance_to_total(block, is_candidate, summary.largest, steps)
        position += passed
        window = min(2 * window, 2**16)
        if passed < len(block):
            totals[position] = rows[position]
            position += 1
            window = FIRST_ROWS
    return totals, running


def rows_equal_to(names: Sequence[Hashable], summary: PartitionSums, run: np.ndarray, table: Table) -> TotalRows:
    """Return the partition's rows whose numbers equal the sums of a `run`, which is given as for `are_sums`."""
    rows = rows_of_numbers(names, summary, table, slice(None))
    return {position: rows[position] for position in np.flatnonzero(are_sums(rows, run, summary.largest)).tolist()}
