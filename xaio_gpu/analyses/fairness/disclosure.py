"""Keeps the outcomes of a group of a few rows from being worked out of the figures that an audit publishes."""

from dataclasses import replace

import numpy as np

from ...backends.arrays import Codes
from ...encoding.privacy import MIN_ROWS
from .audit import Audit, Crosstab
from .audit_counts import AuditCells


def _are_few(rows: np.ndarray) -> np.ndarray:
    return (rows > 0) & (rows < MIN_ROWS)


def without_lone_groups(audit: Audit) -> Audit:
    """Return the audit without an attribute's small groups, if even together they have just a few rows.

    All other groups would give those away, beside any figure of the whole.
    """
    cells = audit.cells
    is_predicted = audit.predicted >= 0
    for position, column in enumerate(cells.columns[: len(audit.attributes)]):
        rows = np.bincount(column.values, cells.sums[0] * is_predicted, column.size)
        is_small = _are_few(rows)
        if 0 < rows[is_small].sum() < min(MIN_ROWS, rows.sum()):
            kept = ~is_small[column.values]
            columns = [Codes(one.values[kept], one.size) for one in cells.columns]
            pairs = zip(cells.first_seen, columns, strict=True)
            first_seen = [[code for code in seen if code in one.values] for seen, one in pairs]
            withheld = [*audit.withheld, (position, np.flatnonzero(is_small))]
            return without_lone_groups(
                replace(audit, cells=AuditCells(columns, cells.sums[:, kept], first_seen), withheld=withheld)
            )
    return audit


def are_shown(table: Crosstab) -> np.ndarray:
    """Return which groups may have their figures published.

    An intersection's groups add up to its attributes' own. So beside the small ones, the smallest others are hidden
    too, until they could make up for any change in the small ones and leave those totals as they are.
    """
    rows = table.sums[0].sum(axis=(1, 2))
    is_shown = rows >= MIN_ROWS
    if len(table.codes) == 1 or not _are_few(rows).any():
        return is_shown
    totals = np.vstack([np.unique(codes)[:, None] == codes for codes in table.codes]).astype(float)  # [total, group]
    small = np.flatnonzero(_are_few(rows)).tolist()

    def rank(groups: list[int]) -> int:
        return int(np.linalg.matrix_rank(totals[:, groups])) if groups else 0

    def exposed(cover: list[int]) -> int:
        """Return how many independent sums of small groups follow from the totals, if these are hidden too."""
        return rank([*cover, *small]) - rank(cover)

    cover: list[int] = []
    for group in np.argsort(rows, kind="stable").tolist():
        if is_shown[group] and rank([*cover, group]) > len(cover):
            cover.append(group)
    fewest = exposed(cover)
    for group in cover[::-1]:
        without = [other for other in cover if other != group]
        cover = without if exposed(without) == fewest else cover
    is_shown[cover] = False
    return is_shown
