"""Asks about an odd first or last row, such as one of units or a trailer, where it would spoil a column.

Nothing proves that such a row is not data, so it is never left out unasked.
"""

import itertools
import re
from collections.abc import Collection, Hashable, Iterator, Sequence
from functools import cache, partial

import numpy as np

from ...common.errors import Option, OptionError
from ...common.forking import cached_property
from ...tables.row_positions import Partitions, as_text
from ...tables.table import Table
from ...text import detection, parsing
from ...text.labels import FEW_LEVELS
from ...text.spelling import MISSING_AMONG_AMOUNTS
from ..target_type import FEW_INTEGERS

GLANCE = 100  # rows at each end
MIN_ROWS = 4  # Fewer do not show what is usual.
IS_A_CLASS = "would be a class of {!r} by itself"
SPOILS_AMOUNTS = "keeps the amounts in {!r} from being read"
_DIGIT = re.compile(r"\d")
_NUMBER = re.compile(r"-?\d+(\.\d+)?(e[-+]\d+)?")


def _holds_amounts(cells: Collection[str]) -> bool:
    return detection.signs_of(parsing.texts_of(list(cells))).unit is not None


class _EndCells:
    """One column's cells from an end of the table inwards. The middle half of them show what is usual."""

    def __init__(self, cells: list[str]) -> None:
        self.cells = cells
        self._quarter = len(cells) // 4
        self._usual = set(cells[self._quarter : -self._quarter])
        self._values = {cell for cell in self._usual if cell.lower() not in MISSING_AMONG_AMOUNTS}
        self._are_few = len(self._values) <= min(FEW_LEVELS, self._quarter)
        self._have_digits = bool(self._values) and all(map(_DIGIT.search, self._values))

    def _is_word_among_digits(self, cell: str) -> bool:
        return self._have_digits and not _DIGIT.search(cell) and cell.lower() not in MISSING_AMONG_AMOUNTS

    def is_odd(self, row: int) -> bool:
        """Return whether a cell is new, and is a gap, one among few values, a word among digits, or twice as large."""
        cell = self.cells[row]
        if cell in self._usual:
            return False
        sizes = [abs(float(one)) for one in (cell, *self._values) if _NUMBER.fullmatch(one)]
        is_far_out = len(sizes) > max(len(self._values), 1) and sizes[0] > 2 * max(sizes[1:])
        return not cell or self._are_few or is_far_out or self._is_word_among_digits(cell)

    @cached_property
    def _are_amounts(self) -> bool:
        return self._have_digits and _holds_amounts(self._values)

    def _spoils_amounts(self, cell: str, is_target: bool) -> bool:
        """A target may hold no word, and a feature only a few among many values."""
        if _NUMBER.fullmatch(cell) or not (self._are_few or self._is_word_among_digits(cell)) or not self._are_amounts:
            return False
        outer = {one for one in self.cells[: self._quarter] if one.lower() not in MISSING_AMONG_AMOUNTS}
        return not _holds_amounts([cell] if is_target else self._values | outer)

    def harms(self, *, is_target: bool) -> Iterator[tuple[int, str]]:
        """Yield the outer rows whose cells would spoil the column, each with how."""
        for row, cell in enumerate(self.cells[: self._quarter]):
            if cell in self._usual or cell.lower() in MISSING_AMONG_AMOUNTS:
                continue
            if self._spoils_amounts(cell, is_target):
                yield row, SPOILS_AMOUNTS
            elif is_target and self._are_few:
                yield row, IS_A_CLASS


def _some_values(name: Hashable, table: Table) -> set[str]:
    return set(as_text(table.on_host(name).drop_duplicates().iloc[: GLANCE + FEW_INTEGERS]))


def _has_classes(parts: Partitions, name: Hashable, odd_cells: Collection[str]) -> bool:
    """Return whether a target holds labels or a few whole numbers, but for some odd cells."""
    values = set().union(*parts.on_each(partial(_some_values, name))) - {"", *odd_cells}
    are_whole = all(value.removesuffix(".0").lstrip("-").isdecimal() for value in values)
    return len(values) > 1 and (len(values) <= FEW_INTEGERS if are_whole else not all(map(_NUMBER.fullmatch, values)))


def _glances(parts: Partitions, names: Sequence[Hashable], positions: np.ndarray) -> dict[Hashable, list[str]]:
    halves = [parts.cells(names, half) for half in np.array_split(positions, 2)]
    return {name: [cell for half in halves for cell in as_text(half[name])] for name in names}


def _odd_rows(columns: Sequence[_EndCells]) -> int:
    """Return how many rows in a run, from the end inwards, have two odd cells."""
    return next(row for row in itertools.count() if sum(column.is_odd(row) for column in columns) < 2)


def _refusal(end: str, rows: int, cells: Sequence[str], harm: str) -> OptionError:
    """Return the message for the innermost of so many rows."""
    which = f"The {end} row" if rows == 1 else f"One of the {end} {rows} rows"
    in_python = f"df[{rows}:]" if end == "first" else f"df[:-{rows}]"
    return OptionError(
        f"{which}, {', '.join(cells)[:100]!r}, {harm}. If it is not data, leave it out with ",
        Option(f"skip_{end}", rows, in_python),
        ". If it is, move it away from that end of the table.",
    )


def check_ends(
    parts: Partitions,
    names: Sequence[Hashable],
    at_risk: Sequence[Hashable],
    targets: Sequence[Hashable],
    skipped: Sequence[int],
) -> None:
    """Raise OptionError if a row at an end has two odd cells, and a value of its own that spoils a column `at_risk`."""
    rows = int(parts.starts[-1])
    positions = np.setdiff1d(np.r_[: min(GLANCE, rows), max(rows - GLANCE, 0) : rows], skipped)
    if positions.size < MIN_ROWS:
        return
    watched = _glances(parts, at_risk, positions)
    in_all_columns = cache(partial(_glances, parts, names, positions))
    for (end, way), name in itertools.product((("first", 1), ("last", -1)), at_risk):
        cells = watched[name][::way]
        harms = list(_EndCells(cells).harms(is_target=name in targets))
        columns = [_EndCells(one[::way]) for one in in_all_columns().values()] if harms else []
        odd_rows = _odd_rows(columns)
        for row, harm in (pair for pair in reversed(harms) if pair[0] < odd_rows):
            if parts.count_alike(parts.cells([name], positions[::way][[row]]))[name, cells[row]] > 1:
                continue
            if harm == SPOILS_AMOUNTS or _has_classes(parts, name, cells[: row + 1]):
                raise _refusal(end, row + 1, [column.cells[row] for column in columns], harm.format(name))
