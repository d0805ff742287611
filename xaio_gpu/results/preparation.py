"""The table of what happened to each column."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..prepare.features import MISSING, Feature, Identifier
from ..prepare.roles import Roles
from ..prepare.targets import TargetForm


class Line(NamedTuple):
    """One column's fate."""

    column: Hashable
    role: str  # target, id, feature, candidate or left out
    action: str
    levels: int | None = None
    detail: str = ""


def feature_line(feature: Feature, rows_by_code: np.ndarray, selected: bool) -> Line:
    """The line of a coded column."""
    labels, rows = feature.labels[rows_by_code > 0], rows_by_code[rows_by_code > 0]
    details = [feature.detail] if feature.detail else []
    if feature.action == "binned":
        details = [", ".join(str(label) for label in labels if label is not None)]
    if missing := int(rows[pd.isna(labels)].sum()):
        details.append(f"{missing:,} {MISSING}")
    if labels.size == 1:
        return Line(
            feature.name,
            "left out",
            "pooled" if feature.action == "pooled" else "constant",
            1,
            "; ".join(details or ["every row has the same value"]),
        )
    return Line(feature.name, "feature" if selected else "candidate", feature.action, labels.size, "; ".join(details))


def all_lines(
    names: Sequence[Hashable],
    roles: Roles,
    form: TargetForm,
    detail: str,
    identifiers: Sequence[Identifier],
    coded: Sequence[Line],
) -> list[Line]:
    """A line for every column of the table, in its order."""
    classes = None if form.kind == "numeric" else len(form.names)
    lines = [
        Line(roles.id, "id", "kept"),
        *(Line(name, "target", form.kind, classes, detail) for name in roles.targets),
        *(Line(one.name, "left out", "identifier", None, one.reason) for one in identifiers),
        *coded,
    ]
    by_name = {line.column: line for line in lines}
    return [by_name.get(name, Line(name, "left out", "not asked for")) for name in names]


def preparation_table(lines: Sequence[Line]) -> pd.DataFrame:
    """The lines as a frame."""
    return pd.DataFrame(lines).astype({"levels": "Int64"})
