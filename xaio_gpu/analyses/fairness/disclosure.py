"""Disclosure control: the outcomes of a tiny group must not follow from the figures that an audit publishes."""

from dataclasses import replace

import numpy as np

from ...backends.arrays import Codes
from ...encoding.privacy import MIN_ROWS
from .audit import Audit, Crosstab
from .audit_counts import AuditCells


def _are_tiny(rows: np.ndarray) -> np.ndarray:
    return (rows > 0) & (rows < MIN_ROWS)


def _only_cells(cells: AuditCells, mask: np.ndarray) -> AuditCells:
    columns = [Codes(column.values[mask], column.size) for column in cells.columns]
    pairs = zip(cells.first_seen, columns, strict=True)
    first_seen = [[code for code in codes if code in column.values] for codes, column in pairs]
    return AuditCells(columns, cells.sums[:, mask], first_seen)


def without_exposed_groups(audit: Audit) -> Audit:
    """Return the audit without any attribute's tiny groups, if even together they have under `MIN_ROWS` rows.

    Hiding their figures would not do, since these are the total minus those of the other groups. If there are no such
    groups, the result is `audit` itself.
    """
    cells = audit.cells
    predicted_rows = cells.rows * audit.has_prediction
    for attribute, column in enumerate(cells.columns[: len(audit.attributes)]):
        rows = np.bincount(column.values, predicted_rows, column.size)
        is_tiny = _are_tiny(rows)
        if 0 < rows[is_tiny].sum() < min(MIN_ROWS, rows.sum()):
            withheld = [*audit.withheld, (attribute, np.flatnonzero(is_tiny))]
            rest = replace(audit, cells=_only_cells(cells, ~is_tiny[column.values]), withheld=withheld)
            return without_exposed_groups(rest)  # Dropping rows can make other attributes' groups tiny.
    return audit


def are_shown(crosstab: Crosstab) -> np.ndarray:
    """Return a mask of the groups whose figures may be published.

    Tiny groups are hidden. An intersection's groups also add up to its attributes' published totals, so it needs
    complementary suppression: the smallest other groups are hidden too, until they could make up for any change in the
    tiny ones and leave those totals as they are.
    """
    rows = crosstab.group_rows
    is_shown = rows >= MIN_ROWS
    tiny = np.flatnonzero(_are_tiny(rows)).tolist()
    if len(crosstab.codes) == 1 or not tiny:
        return is_shown
    # [total, group]: 1 if the group is part of that total
    membership = np.vstack([np.unique(codes)[:, None] == codes for codes in crosstab.codes]).astype(float)

    def rank(groups: list[int]) -> int:
        return int(np.linalg.matrix_rank(membership[:, groups])) if groups else 0

    def exposed_sums(hidden: list[int]) -> int:
        """Return how many independent sums of tiny groups follow from the totals, if these groups are hidden too."""
        return rank([*hidden, *tiny]) - rank(hidden)

    hidden: list[int] = []
    for group in np.argsort(rows, kind="stable").tolist():
        if is_shown[group] and rank([*hidden, group]) > len(hidden):
            hidden.append(group)
    fewest_exposed = exposed_sums(hidden)
    for group in hidden[::-1]:  # Show again, the largest first, each group that need not be hidden.
        others = [other for other in hidden if other != group]
        if exposed_sums(others) == fewest_exposed:
            hidden = others
    is_shown[hidden] = False
    return is_shown
