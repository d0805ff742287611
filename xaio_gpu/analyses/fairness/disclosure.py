"""Disclosure control: the outcomes of a tiny group must not follow from the figures that an audit publishes."""

from dataclasses import replace

import numpy as np

from ...backends.arrays import Codes
from ...encoding.privacy import MIN_ROWS
from ..suppression import are_tiny
from .audit import Audit
from .audit_counts import AuditCells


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
        is_tiny = are_tiny(rows)
        if 0 < rows[is_tiny].sum() < min(MIN_ROWS, rows.sum()):
            withheld = [*audit.withheld, (attribute, np.flatnonzero(is_tiny))]
            rest = replace(audit, cells=_only_cells(cells, ~is_tiny[column.values]), withheld=withheld)
            return without_exposed_groups(rest)  # Dropping rows can make other attributes' groups tiny.
    return audit
