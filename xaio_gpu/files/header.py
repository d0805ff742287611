"""Finds where a file's table starts, and what its columns are called.

The search is guided by `known_column`, the name of a column that the table must have, such as the target.
"""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from ..text.identifiers import is_counter_name, is_id_name
from ..text.labels import MAX_FEW_LEVELS, UNNAMED_INDEX, name_key, stand_in_name, stand_in_position
from ..text.spelling import MISSING_AMONG_AMOUNTS

HEAD_ROWS = 100  # A header is judged by so many rows.
MAX_PREAMBLE_ROWS = 10_000  # above the header
MAX_MENTIONS = 50  # the most rows with the known column's name that are tried as the header
NUMBER_LIKE = r"[\W\d]*\d[\W\d]*(?:[eE][+-]?\d+)?"  # digits and punctuation

TextRows = Sequence[Sequence[str]]


class Header(NamedTuple):
    """The row that most likely starts the table."""

    has_known_name: bool  # whether it has the known column
    filled_cells: int
    position: int
    is_data: bool = False  # whether the table has no header, and this is its first row


def _count_filled(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _extent(row: Sequence[str]) -> int:
    """Return the number of cells up to and including the last filled one."""
    return max((j + 1 for j, cell in enumerate(row) if cell.strip()), default=0)


def usual_width(rows: TextRows) -> int:
    """Return the commonest number of cells in the rows that have any. The greater wins a tie."""
    widths = Counter(map(len, filter(None, rows)))
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _vote(cell: str, below: list[str]) -> int:
    """Return 1 if a cell is like the values below it, −1 if it is like a column's name, and 0 if it is unclear."""
    if cell.lower() in MISSING_AMONG_AMOUNTS or not below:
        return 0
    if sum(bool(re.fullmatch(NUMBER_LIKE, value)) for value in below) > 0.9 * len(below):
        return 1 if re.fullmatch(NUMBER_LIKE, cell) else -1
    if cell in below:
        return 1
    return -1 if len(set(below)) <= min(MAX_FEW_LEVELS, len(below) / 4) else 0


def _votes(rows: TextRows) -> list[int]:
    """Return the `_vote` of each cell of the first row, against its column in the other rows."""
    first, *others = ([cell.strip() for cell in row] for row in rows)
    if others.count(first) <= 1 + len(others) / 10:  # A header may come again.
        others = [row for row in others if row != first]
    columns = ([row[j] for row in others if j < len(row) and row[j]] for j in range(len(first)))
    return list(map(_vote, first, columns))


def is_another_header(row: Sequence[str], above: TextRows) -> bool:
    """Return whether a row has several cells that are like names, and none that is like the values above it."""
    votes = _votes([row, *above])
    return max(votes) <= 0 and sum(votes) <= -2


def _is_data(rows: TextRows, known_column: str) -> bool:
    """Return whether the first row is data, and not a header.

    A column's name may be a year, or one of its own labels. So a row with the known column's name counts as data only
    if that name is also a label of its column, a number stands beside it, and no cell is like a name.
    """
    votes = _votes(rows)
    names = list(map(name_key, rows[0]))
    if name_key(known_column) in names:
        is_word = not re.fullmatch(NUMBER_LIKE, known_column)
        has_number = any(re.fullmatch(NUMBER_LIKE, name) for name in names)
        return is_word and has_number and votes[names.index(name_key(known_column))] > 0 and min(votes) >= 0
    if len(rows[0]) == usual_width(rows[1:]) - 1:
        return False
    return sum(votes) > 0 or (sum(votes) == 0 and stand_in_position(known_column) is not None)


def _is_a_value(rows: TextRows, wide: list[int], named: list[int]) -> bool:
    """Return whether the known column's name is only a value here: it is far down, or in several different rows.

    `wide` holds the positions of the rows that could be a header, and `named` those among them that have the name.
    """
    if named[0] == wide[0] or (named[0] in wide[:5] and sum(_votes(rows[named[0] :])) < 0):
        return False
    different_rows = {tuple(rows[position]) for position in named}
    return named[0] not in wide[:5] or len(different_rows) > 1


def find_header(rows: TextRows, known_column: str) -> Header:
    """Return the likeliest header among some rows, given the name of one of the table's columns."""
    if not rows:
        return Header(has_known_name=False, filled_cells=0, position=0)
    filled = [_count_filled(row) for row in rows]
    usual_filled = sorted(filled)[len(filled) // 2]
    usual_extent = sorted(map(_extent, rows))[len(rows) // 2]

    min_extent = usual_extent - 1 if usual_filled < 4 else usual_extent

    def is_wide(position: int) -> bool:
        lacks_only_row_labels = filled[position] >= usual_filled - 2 and _extent(rows[position]) >= min_extent
        return filled[position] > 1 and (filled[position] >= 0.75 * usual_filled or lacks_only_row_labels)

    wide = list(filter(is_wide, range(len(rows))))
    named = [position for position in wide if name_key(known_column) in map(name_key, rows[position])]
    if named and not _is_a_value(rows, wide, named) and not _is_data(rows[named[0] :], known_column):
        below = named[0] + 1
        is_under_titles = below in named and filled[below] > filled[named[0]] and sum(_votes(rows[below:])) < 0
        position = below if is_under_titles else named[0]
        return Header(has_known_name=True, filled_cells=filled[position], position=position)

    position = next((position for position in wide if filled[position] >= usual_filled), wide[0] if wide else 0)
    is_data = _is_data(rows[position:], known_column)
    while is_data and position and filled[position - 1] > 1 and _extent(rows[position - 1]) >= usual_extent - 1:
        position -= 1  # A header with a nameless column, or a first row with gaps, is not as full as the others.
        is_data = _is_data(rows[position:], known_column)
    return Header(has_known_name=False, filled_cells=filled[position], position=position, is_data=is_data)


def _starts_a_table(rows: TextRows, known_column: str) -> bool:
    """Return whether the second row is a header with the known column, and the first is not of its table."""
    above, *table = rows
    is_apart = _count_filled(above) < 0.75 * _count_filled(table[0]) or "".join(above).startswith("#")
    header = find_header(table, known_column)
    return is_apart and header.has_known_name and header.position == 0


def find_header_below_preamble(
    first: Header, mentions: Iterable[int], rows_from: Callable[[int], TextRows], known_column: str
) -> tuple[int, Header] | None:
    """Return the position of a header below a long preamble, and that header; or None to keep `first`.

    `first` is the header found in the first rows. It is replaced only if it lacks the known column, or has just two
    cells, as a preamble's key and value do. `mentions` holds the positions of the rows with that column's name in them,
    and `rows_from` returns the rows from a position on.
    """
    if first.has_known_name and first.filled_cells > 2:
        return None
    for position in itertools.islice((position for position in mentions if position > 0), MAX_MENTIONS):
        rows = rows_from(position)
        if rows and _starts_a_table([*rows_from(position - 1)[:1], *rows], known_column):
            header = find_header(rows, known_column)
            if not first.has_known_name or header.filled_cells > first.filled_cells:
                return position, header
    return None


def _lacks_a_name_for_row_labels(rows: TextRows) -> bool:
    """Return whether the header is one cell short, over rows that start with distinct labels.

    R's write.table writes such files. Raises ValueError if the extra cell could as well come from a trailing separator.
    """
    header, *body = filter(None, rows)
    width = len(header) + 1
    full_rows = [row for row in body if len(row) == width]
    labels = [row[0] for row in full_rows]
    if usual_width(body) != width or len(full_rows) < 0.9 * len(body) or len(set(labels)) < len(labels):
        return False
    if any(row[-1].strip() for row in full_rows):
        return True
    counts_rows = all(map(str.isdecimal, labels)) and int(labels[0]) <= 1 and labels == sorted(labels, key=int)
    if counts_rows and not (is_id_name(header[0]) or is_counter_name(header[0])):
        raise ValueError(
            f"The rows have one cell more than the header, and their last is empty, so {labels[0]!r} may be a row's "
            f"label or its {header[0]!r}. Start the header with a separator, or end it with one."
        )
    return False


def column_names(rows: TextRows, header: Header) -> list[str]:
    """Return the columns' names, from a table's first rows. A nameless column gets a stand-in, such as "column 3".

    Nameless columns after the last named one are left out.
    """
    if header.is_data:
        return [stand_in_name(position) for position in range(usual_width(rows))]
    names = [" ".join(cell.split()) for cell in rows[0][: _extent(rows[0])]]
    if len(rows) > 1 and _lacks_a_name_for_row_labels(rows):
        names = ["", *names]
    row_labels = UNNAMED_INDEX + (".1" if UNNAMED_INDEX in names else "")  # if it was saved twice
    return [name or (stand_in_name(position) if position else row_labels) for position, name in enumerate(names)]
