"""Finds where a file's table starts, and what its columns are called."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from ..text.identifiers import names_counter, names_ids
from ..text.labels import FEW_LEVELS, ROW_LABELS, name_key, stand_in_name, stand_in_position
from ..text.spelling import MISSING_AMONG_AMOUNTS

HEAD_ROWS = 100  # A header is judged by so many rows.
LONGEST_PREAMBLE = 10_000  # rows
MAX_MENTIONS = 50  # of the known name, that are tried for the header
NUMBER_LIKE = r"[\W\d]*\d[\W\d]*(?:[eE][+-]?\d+)?"  # digits and punctuation

TextRows = Sequence[Sequence[str]]


class Header(NamedTuple):
    """The row that most likely starts the table."""

    has_known_name: bool
    filled_cells: int
    position: int
    is_data: bool = False  # whether the table has no header, and this is its first row


def _count_filled(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _reach(row: Sequence[str]) -> int:
    return max((j + 1 for j, cell in enumerate(row) if cell.strip()), default=0)


def usual_width(rows: TextRows) -> int:
    """The commonest number of cells."""
    widths = Counter(map(len, filter(None, rows)))
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _vote(cell: str, below: list[str]) -> int:
    """1 if the cell is like a value of its column, −1 if it is like a name, and else 0."""
    if cell.lower() in MISSING_AMONG_AMOUNTS or not below:
        return 0
    if sum(bool(re.fullmatch(NUMBER_LIKE, value)) for value in below) > 0.9 * len(below):
        return 1 if re.fullmatch(NUMBER_LIKE, cell) else -1
    if cell in below:
        return 1
    return -1 if len(set(below)) <= min(FEW_LEVELS, len(below) / 4) else 0


def _votes(rows: TextRows) -> list[int]:
    """Of the first row's cells."""
    first, *others = ([cell.strip() for cell in row] for row in rows)
    if others.count(first) <= 1 + len(others) / 10:  # A header may come again.
        others = [row for row in others if row != first]
    columns = ([row[j] for row in others if j < len(row) and row[j]] for j in range(len(first)))
    return list(map(_vote, first, columns))


def is_another_header(row: Sequence[str], above: TextRows) -> bool:
    """Return whether a row has several cells that are like names, and none that is like the values above it."""
    votes = _votes([row, *above])
    return max(votes) <= 0 and sum(votes) <= -2


def _is_data(rows: TextRows, known: str) -> bool:
    """Whether the first row is. A name may be a year, or one of its column's labels, so the known name there is a
    value only if it is a label beside a number."""
    votes = _votes(rows)
    names = list(map(name_key, rows[0]))
    if name_key(known) in names:
        is_word = not re.fullmatch(NUMBER_LIKE, known)
        has_number = any(re.fullmatch(NUMBER_LIKE, name) for name in names)
        return is_word and has_number and votes[names.index(name_key(known))] > 0 and min(votes) >= 0
    if len(rows[0]) == usual_width(rows[1:]) - 1:
        return False
    return sum(votes) > 0 or (sum(votes) == 0 and stand_in_position(known) is not None)


def _is_a_value(rows: TextRows, wide: list[int], named: list[int]) -> bool:
    """A name that is far down, or in several different rows, is a value rather than a column's name.

    `wide` is the places of the rows that could be a header, and `named` those among them that hold the name.
    """
    if named[0] == wide[0] or (named[0] in wide[:5] and sum(_votes(rows[named[0] :])) < 0):
        return False
    different_rows = {tuple(rows[position]) for position in named}
    return named[0] not in wide[:5] or len(different_rows) > 1


def find_header(rows: TextRows, known: str) -> Header:
    """The likeliest header among some rows, given the name of one of its columns."""
    if not rows:
        return Header(has_known_name=False, filled_cells=0, position=0)
    filled = [_count_filled(row) for row in rows]
    usual = sorted(filled)[len(filled) // 2]
    usual_reach = sorted(map(_reach, rows))[len(rows) // 2]

    def is_wide(position: int) -> bool:
        lacks_only_row_labels = filled[position] >= usual - 2 and _reach(rows[position]) >= usual_reach - (usual < 4)
        return filled[position] > 1 and (filled[position] >= 0.75 * usual or lacks_only_row_labels)

    wide = list(filter(is_wide, range(len(rows))))
    named = [position for position in wide if name_key(known) in map(name_key, rows[position])]
    if named and not _is_a_value(rows, wide, named) and not _is_data(rows[named[0] :], known):
        below = named[0] + 1
        is_under_titles = below in named and filled[below] > filled[named[0]] and sum(_votes(rows[below:])) < 0
        position = named[0] + is_under_titles
        return Header(has_known_name=True, filled_cells=filled[position], position=position)

    position = next((position for position in wide if filled[position] >= usual), wide[0] if wide else 0)
    is_data = _is_data(rows[position:], known)
    while is_data and position and filled[position - 1] > 1 and _reach(rows[position - 1]) >= usual_reach - 1:
        position -= 1  # A header with a nameless column, or a first row with gaps, is not as full as the others.
        is_data = _is_data(rows[position:], known)
    return Header(has_known_name=False, filled_cells=filled[position], position=position, is_data=is_data)


def _starts_a_table(rows: TextRows, known: str) -> bool:
    """Whether the second row is a header, and the first is no row of the same table."""
    above, *table = rows
    is_apart = _count_filled(above) < 0.75 * _count_filled(table[0]) or "".join(above).startswith("#")
    header = find_header(table, known)
    return is_apart and header.has_known_name and header.position == 0


def look_further(
    first: Header, mentions: Iterable[int], rows_from: Callable[[int], TextRows], known: str
) -> tuple[int, Header] | None:
    """A header below a long preamble, and its place. `mentions` are the places of the rows with the name in them.

    It is taken if the first rows gave none, or only a pair of cells such as a preamble's own.
    """
    if first.has_known_name and first.filled_cells > 2:
        return None
    for _, position in zip(range(MAX_MENTIONS), filter(None, mentions), strict=False):
        rows = rows_from(position)
        if rows and _starts_a_table([*rows_from(position - 1)[:1], *rows], known):
            header = find_header(rows, known)
            if not first.has_known_name or header.filled_cells > first.filled_cells:
                return position, header
    return None


def _lacks_a_name_for_row_labels(rows: TextRows) -> bool:
    """As R's write.table leaves it: one cell short, over rows that start with labels that all differ."""
    header, *body = filter(None, rows)
    width = len(header) + 1
    full_rows = [row for row in body if len(row) == width]
    labels = [row[0] for row in full_rows]
    if usual_width(body) != width or len(full_rows) < 0.9 * len(body) or len(set(labels)) < len(labels):
        return False
    if any(row[-1].strip() for row in full_rows):
        return True
    counts_rows = all(map(str.isdecimal, labels)) and int(labels[0]) <= 1 and labels == sorted(labels, key=int)
    if counts_rows and not (names_ids(header[0]) or names_counter(header[0])):
        raise ValueError(
            f"The rows have one cell more than the header, and their last is empty, so {labels[0]!r} may be a row's "
            f"label or its {header[0]!r}. Start the header with a separator, or end it with one."
        )
    return False


def column_names(rows: TextRows, header: Header) -> list[str]:
    """From a table's first rows. A column with no name has a stand-in, up to the last that has one."""
    if header.is_data:
        return [stand_in_name(position) for position in range(usual_width(rows))]
    names = [" ".join(cell.split()) for cell in rows[0][: _reach(rows[0])]]
    if len(rows) > 1 and _lacks_a_name_for_row_labels(rows):
        names = ["", *names]
    row_labels = ROW_LABELS + (".1" if ROW_LABELS in names else "")  # if it was saved twice
    return [name or (stand_in_name(position) if position else row_labels) for position, name in enumerate(names)]
