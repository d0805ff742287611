"""Which rows of a table are proved not to be data: its totals, and its header where that is repeated."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial

import numpy as np

from ...backends import Hardware
from ...encoding.roles import Roles
from ...tables.row_positions import INDEX, Partitions
from ...tables.table import Table
from ...text.identifiers import names_row_labels
from .end_rows import check_ends
from .row_sums import RunningSums
from .total_rows import TotalFinder

OpenPartitions = Callable[[Sequence[Hashable]], Partitions]
"""Gives a table's partitions with at least these columns."""


def _finder(
    table: Table,
    parts: Partitions,
    summed: Sequence[Hashable],
    open_parts: OpenPartitions,
    hardware: Hardware,
    running: RunningSums | None,
) -> TotalFinder:
    def labelled() -> tuple[Partitions, Sequence[Hashable]]:
        others = [name for name in table.names if table.names.count(name) == 1 and table.holds_text(name)]
        names = list(dict.fromkeys([*summed, *others]))
        return open_parts(names), [*names, INDEX] if table.has_text_index else names

    return TotalFinder(parts, summed, labelled, hardware, running)


def totals_in(
    table: Table, names: Sequence[Hashable], running: RunningSums | None = None
) -> tuple[list[int], RunningSums]:
    """Return the places of the totals of these columns, in a table in memory, and the state for a file's next part."""
    parts = Partitions.of(table)
    summed = [name for name in names if not names_row_labels(name)]
    running = running or RunningSums.at_start(len(summed))
    return _finder(table, parts, summed, lambda names: parts, Hardware("numpy"), running).find()


def are_headers(positions: np.ndarray, *, has_numbers: bool, are_labels_elsewhere: bool) -> bool:
    """Return whether the rows at these places, which spell the columns' names, are headers and not data.

    Each name may be a label of its column too, as churn is beside stay.
    """
    return has_numbers or not (are_labels_elsewhere or (np.diff(positions) == 1).any())


def _spelling_the_names(names: Sequence[Hashable], table: Table) -> np.ndarray:
    is_header = np.ones(table.rows, bool)
    for name in names:
        is_header &= table.on_host(name).isin([name]).to_numpy(bool)
        if not is_header.any():
            break
    return np.flatnonzero(is_header)


def _repeated_headers(table: Table, parts: Partitions, names: Sequence[Hashable], has_numbers: bool) -> list[int]:
    if not all(map(table.holds_text, names)):
        return []
    by_part = parts.on_each(partial(_spelling_the_names, names))
    positions = np.concatenate([start + found for start, found in zip(parts.starts, by_part, strict=False)])
    if not positions.size:
        return []
    counts = parts.count_alike(parts.cells(names, positions[:1]))
    are_labels = all(counts[name, str(name).strip()] > positions.size for name in names)
    return (
        positions.tolist() if are_headers(positions, has_numbers=has_numbers, are_labels_elsewhere=are_labels) else []
    )


def rows_to_skip(table: Table, roles: Roles, hardware: Hardware, open_parts: OpenPartitions) -> list[int]:
    """Return their places. Raises OptionError for an odd first or last row that would spoil a column.

    The table itself need have only its columns' types.
    """
    names = [name for name in table.names if name in roles.columns]
    parts = open_parts(names)
    summed = [name for name in names if name != roles.id and not names_row_labels(name)]
    finder = _finder(table, parts, summed, open_parts, hardware, None)
    skipped = sorted([*finder.find()[0], *_repeated_headers(table, parts, summed, finder.has_numbers)])
    as_they_are = [name for name, wish in roles.features.items() if wish.untouched]
    at_risk = [name for name in summed if name in roles.targets or (table.holds_text(name) and name not in as_they_are)]
    check_ends(parts, names, at_risk, [name for name in at_risk if name not in roles.features], skipped)
    return skipped
