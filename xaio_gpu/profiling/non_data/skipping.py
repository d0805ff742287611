"""The rows that a fit skips because they are proved not to be data: totals, and repeats of the header."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial

import numpy as np

from ...backends import Hardware
from ...encoding.roles import Roles
from ...tables.row_positions import INDEX, Partitions
from ...tables.table import Table
from ...text.identifiers import is_index_name
from .end_rows import check_ends
from .row_sums import RunningSums
from .total_rows import TotalFinder

OpenPartitions = Callable[[Sequence[Hashable]], Partitions]
"""A function that returns a table's partitions, with at least the given columns."""


def _total_finder(
    table: Table,
    parts: Partitions,
    summed: Sequence[Hashable],
    open_parts: OpenPartitions,
    hardware: Hardware,
    running: RunningSums | None,
) -> TotalFinder:
    """Return a finder for totals of the columns `summed`. A total's label may be in any text column, or the index."""

    def open_with_labels() -> tuple[Partitions, Sequence[Hashable]]:
        text_names = [name for name in table.names if table.names.count(name) == 1 and table.holds_text(name)]
        names = list(dict.fromkeys([*summed, *text_names]))
        return open_parts(names), [*names, INDEX] if table.has_text_index else names

    return TotalFinder(parts, summed, open_with_labels, hardware, running)


def find_totals(
    table: Table, names: Sequence[Hashable], running: RunningSums | None = None, *, is_chunk: bool = False
) -> tuple[list[int], RunningSums]:
    """Return the positions of the totals of these columns in a table in memory, and the state of the scan.

    For a file that is read in chunks, set `is_chunk`, and pass the state after each chunk as `running` for the next.
    """
    parts = Partitions.of(table)
    summed = [name for name in names if not is_index_name(name)]
    if is_chunk and running is None:
        running = RunningSums.at_start(len(summed))
    return _total_finder(table, parts, summed, lambda names: parts, Hardware("numpy"), running).find()


def are_headers(positions: np.ndarray, *, has_numbers: bool, are_labels_elsewhere: bool) -> bool:
    """Return whether the rows at these positions, whose cells equal the columns' names, are headers and not data.

    In a table with numbers, they always are. In a table of nothing but labels, a name may also be a label of its
    column, as churn is beside stay. There they are headers only if the names are not all labels of other rows too
    (`are_labels_elsewhere`), and no two such rows are adjacent.
    """
    return has_numbers or not (are_labels_elsewhere or (np.diff(positions) == 1).any())


def _header_positions(names: Sequence[Hashable], table: Table) -> np.ndarray:
    """Return the positions of a partition's rows in which every cell equals its column's name."""
    is_header = np.ones(table.rows, bool)
    for name in names:
        is_header &= table.host_column(name).isin([name]).to_numpy(bool)
        if not is_header.any():
            break
    return np.flatnonzero(is_header)


def _repeated_headers(table: Table, parts: Partitions, names: Sequence[Hashable], has_numbers: bool) -> list[int]:
    if not all(map(table.holds_text, names)):
        return []
    by_part = parts.on_each(partial(_header_positions, names))
    positions = np.concatenate([start + in_part for start, in_part in zip(parts.starts, by_part, strict=False)])
    if not positions.size:
        return []
    counts = parts.count_matching(parts.cells(names, positions[:1]))
    are_labels = all(counts[name, str(name).strip()] > positions.size for name in names)
    if are_headers(positions, has_numbers=has_numbers, are_labels_elsewhere=are_labels):
        return positions.tolist()
    return []


def rows_to_skip(table: Table, roles: Roles, hardware: Hardware, open_parts: OpenPartitions) -> list[int]:
    """Return the positions of the table's totals and repeated headers, in ascending order.

    Raises OptionError for an odd first or last row that would spoil a column. The rows are read through `open_parts`,
    so `table` need only have the columns' types.
    """
    names = [name for name in table.names if name in roles.columns]
    parts = open_parts(names)
    summed = [name for name in names if name != roles.id and not is_index_name(name)]
    finder = _total_finder(table, parts, summed, open_parts, hardware, None)
    totals, _ = finder.find()
    skipped = sorted([*totals, *_repeated_headers(table, parts, summed, finder.has_numbers)])
    as_is = [name for name, options in roles.features.items() if options.keeps_all_values]
    at_risk = [name for name in summed if name in roles.targets or (table.holds_text(name) and name not in as_is)]
    check_ends(parts, names, at_risk, [name for name in at_risk if name not in roles.features], skipped)
    return skipped
