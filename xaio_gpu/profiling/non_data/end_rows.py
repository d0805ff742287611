"""The check for an odd first or last row, such as a row of units or a trailer, that would spoil a column.

Nothing proves that such a row is not data. So it is never left out silently: an error quotes it, and the user decides.
"""

import itertools
import re
from collections.abc import Collection, Hashable, Iterator, Sequence
from enum import Enum
from functools import cache, partial

import numpy as np

from ...common.errors import Option, OptionError
from ...common.forking import cached_property
from ...tables.row_positions import Partitions, stripped_texts
from ...tables.table import Table
from ...text import detection, parsing
from ...text.labels import MAX_FEW_LEVELS
from ...text.spelling import MISSING_AMONG_AMOUNTS
from ..target_type import MAX_INTEGER_CLASSES

END_ROWS = 100  # the number of rows that are inspected at each end
_MIN_TABLE_ROWS = 4  # Fewer rows do not show what is usual.
_DIGIT = re.compile(r"\d")
_NUMBER = re.compile(r"-?\d+(\.\d+)?(e[-+]\d+)?")


class _EndRowProblem(Enum):
    """The ways in which a cell can spoil its column. A value is the words of the message, with a slot for the name."""

    IS_A_CLASS = "would be the only row of its class in the target {!r}"
    SPOILS_AMOUNTS = "prevents column {!r} from being read as amounts"


def _holds_amounts(cells: Collection[str]) -> bool:
    return detection.signs_of(parsing.tidy_texts(list(cells))).unit is not None


class _EndCells:
    """One column's cells as text, from one end of the table inwards. The middle half of them show what is usual."""

    def __init__(self, cells: list[str]) -> None:
        self.cells = cells
        self._quarter = len(cells) // 4
        self._usual = set(cells[self._quarter : -self._quarter])
        self._values = {cell for cell in self._usual if cell.lower() not in MISSING_AMONG_AMOUNTS}
        self._are_few = len(self._values) <= min(MAX_FEW_LEVELS, self._quarter)
        self._have_digits = bool(self._values) and all(map(_DIGIT.search, self._values))

    def _is_word_among_digits(self, cell: str) -> bool:
        return self._have_digits and not _DIGIT.search(cell) and cell.lower() not in MISSING_AMONG_AMOUNTS

    def is_odd(self, row: int) -> bool:
        """Return whether the cell in this row is odd.

        It is if the middle half lacks it, and it is empty, or in a column of few values, or a word among digits, or
        over twice as large as any usual number.
        """
        cell = self.cells[row]
        if cell in self._usual:
            return False
        magnitudes = [abs(float(text)) for text in (cell, *self._values) if _NUMBER.fullmatch(text)]
        is_far_out = len(magnitudes) > max(len(self._values), 1) and magnitudes[0] > 2 * max(magnitudes[1:])
        return not cell or self._are_few or is_far_out or self._is_word_among_digits(cell)

    @cached_property
    def _are_amounts(self) -> bool:
        return self._have_digits and _holds_amounts(self._values)

    def _spoils_amounts(self, cell: str, is_target: bool) -> bool:
        """Return whether a cell stops amounts from being read. A feature tolerates a few words, and a target none."""
        if _NUMBER.fullmatch(cell) or not (self._are_few or self._is_word_among_digits(cell)) or not self._are_amounts:
            return False
        outer = {text for text in self.cells[: self._quarter] if text.lower() not in MISSING_AMONG_AMOUNTS}
        return not _holds_amounts([cell] if is_target else self._values | outer)

    def problems(self, *, is_target: bool) -> Iterator[tuple[int, _EndRowProblem]]:
        """Yield each row of the outer quarter whose cell would spoil the column, and how it would."""
        for row, cell in enumerate(self.cells[: self._quarter]):
            if cell in self._usual or cell.lower() in MISSING_AMONG_AMOUNTS:
                continue
            if self._spoils_amounts(cell, is_target):
                yield row, _EndRowProblem.SPOILS_AMOUNTS
            elif is_target and self._are_few:
                yield row, _EndRowProblem.IS_A_CLASS


def _first_distinct_values(name: Hashable, table: Table) -> set[str]:
    return set(stripped_texts(table.host_column(name).drop_duplicates().iloc[: END_ROWS + MAX_INTEGER_CLASSES]))


def _has_classes(parts: Partitions, name: Hashable, odd_cells: Collection[str]) -> bool:
    """Return whether a target holds labels or a few whole numbers, apart from its `odd_cells`."""
    values = set().union(*parts.on_each(partial(_first_distinct_values, name))) - {"", *odd_cells}
    are_whole = all(value.removesuffix(".0").lstrip("-").isdecimal() for value in values)
    if are_whole:
        return 1 < len(values) <= MAX_INTEGER_CLASSES
    return len(values) > 1 and not all(map(_NUMBER.fullmatch, values))


def _cells_as_text(parts: Partitions, names: Sequence[Hashable], positions: np.ndarray) -> dict[Hashable, list[str]]:
    """Return each column's cells at these positions, as text."""
    halves = [parts.cells(names, half) for half in np.array_split(positions, 2)]
    return {name: [cell for half in halves for cell in stripped_texts(half[name])] for name in names}


def _count_odd_rows(columns: Sequence[_EndCells]) -> int:
    """Return how many consecutive rows, from the end inwards, have at least two odd cells."""
    return next(row for row in itertools.count() if sum(column.is_odd(row) for column in columns) < 2)


def _odd_row_error(end: str, rows: int, cells: Sequence[str], problem: str) -> OptionError:
    """Return the error that quotes the innermost of the "first" or "last" `rows` rows, whose cells are given."""
    which = f"The {end} row" if rows == 1 else f"One of the {end} {rows} rows"
    in_python = f"df[{rows}:]" if end == "first" else f"df[:-{rows}]"
    return OptionError(
        f"{which}, {', '.join(cells)[:100]!r}, {problem}. If it is not data, leave it out with ",
        Option(f"skip_{end}", rows, in_python),
        ". If it is data, move it away from that end of the table.",
    )


def check_ends(
    parts: Partitions,
    names: Sequence[Hashable],
    at_risk: Sequence[Hashable],
    targets: Sequence[Hashable],
    skipped: Sequence[int],
) -> None:
    """Raise OptionError for a row at either end that has two odd cells, and a unique value that spoils a column.

    Args:
        names: The columns in which to look for odd cells.
        at_risk: The columns that a cell could spoil.
        targets: The columns at risk that are targets.
        skipped: The positions of the rows that are already known not to be data.
    """
    rows = int(parts.starts[-1])
    positions = np.setdiff1d(np.r_[: min(END_ROWS, rows), max(rows - END_ROWS, 0) : rows], skipped)
    if positions.size < _MIN_TABLE_ROWS:
        return
    cells_at_risk = _cells_as_text(parts, at_risk, positions)
    in_all_columns = cache(partial(_cells_as_text, parts, names, positions))
    for (end, step), name in itertools.product((("first", 1), ("last", -1)), at_risk):
        cells = cells_at_risk[name][::step]
        problems = list(_EndCells(cells).problems(is_target=name in targets))
        if not problems:
            continue
        columns = [_EndCells(column[::step]) for column in in_all_columns().values()]
        odd_rows = _count_odd_rows(columns)
        for row, problem in reversed(problems):
            if row >= odd_rows:
                continue
            cell = parts.cells([name], positions[::step][[row]])
            if parts.count_matching(cell)[name, cells[row]] > 1:
                continue
            if problem is _EndRowProblem.SPOILS_AMOUNTS or _has_classes(parts, name, cells[: row + 1]):
                quoted = [column.cells[row] for column in columns]
                raise _odd_row_error(end, row + 1, quoted, problem.value.format(name))
