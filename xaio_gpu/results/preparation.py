"""The table of what happened to each column."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..passes.outcome import Outcome
from ..prepare.features import Feature, Identifier
from ..prepare.labels import FEW_LEVELS, MISSING
from ..prepare.roles import Roles


class Line(NamedTuple):
    """One column's fate."""

    column: Hashable
    role: str  # target, id, count, weight, feature, candidate or left out
    action: str
    levels: int | None = None
    detail: str = ""


def feature_line(feature: Feature, rows_by_stratum: np.ndarray, selected: bool) -> Line:
    """The line of a coded column, given its rows by [stratum, code]."""
    rows = dict(enumerate(rows_by_stratum.sum(axis=0).tolist()))
    used = [(label, rows[code]) for code, label in enumerate(feature.coding.labels) if rows[code]]
    details = [feature.detail] if feature.detail else []
    if feature.action == "binned":
        details = [", ".join(str(label) for label, _ in used if label is not None)]
    details += [f"{missing:,} {MISSING}" for label, missing in used if label is None]
    if len(used) > 1:
        return Line(feature.name, "feature" if selected else "candidate", feature.action, len(used), "; ".join(details))
    action = "pooled" if feature.action == "pooled" else "constant"
    return Line(feature.name, "left out", action, 1, "; ".join(details or ["every row has the same value"]))


def _target_detail(outcome: Outcome) -> str:
    form = outcome.form
    counts = outcome.counts
    if form.kind == "numeric":
        what = f"from {form.low:g} to {form.high:g}"
    else:
        shown = form.names if len(form.names) <= FEW_LEVELS else [*form.names[:FEW_LEVELS], "…"]
        what = f"{len(form.names)} classes: {', '.join(map(str, shown))}"
    details = [what + outcome.assumption]
    if counts.classless_rows:
        details.append(f"{counts.classless_rows:,} rows have no class set, and are kept, as XAIoGraphs keeps them")
    if counts.rows < counts.weighted_rows:
        details.append(f"{counts.weighted_rows - counts.rows:,} of {counts.weighted_rows:,} rows have none: left out")
    return "; ".join(details)


def _weight_detail(outcome: Outcome) -> str:
    counts = outcome.counts
    details = ["means are weighted" if outcome.fixed.weighting else "every row weighs the same"]
    if counts.weighted_rows < counts.counted_rows:
        details.append(f"{counts.counted_rows - counts.weighted_rows:,} rows weigh 0: left out")
    return "; ".join(details)


def all_lines(
    names: Sequence[Hashable], roles: Roles, outcome: Outcome, identifiers: Sequence[Identifier], coded: Sequence[Line]
) -> list[Line]:
    """A line for every column of the table, in its order."""
    form = outcome.form
    counts = outcome.counts
    classes = None if form.kind == "numeric" else len(form.names)
    lines = [
        Line(roles.id, "id", "kept"),
        Line(
            roles.count, "count", "kept", None, f"{counts.table_lines:,} lines stand for {counts.counted_rows:,} rows"
        ),
        Line(roles.weight, "weight", "kept", None, _weight_detail(outcome)),
        *(Line(name, "target", form.kind, classes, _target_detail(outcome)) for name in roles.targets),
        *(Line(identifier.name, "left out", "identifier", None, identifier.reason) for identifier in identifiers),
        *coded,
    ]
    by_name = {line.column: line for line in lines}
    return [by_name.get(name) or Line(name, "left out", "not asked for") for name in names]


def preparation_table(lines: Sequence[Line]) -> pd.DataFrame:
    """The lines as a frame."""
    return pd.DataFrame(lines).astype({"levels": "Int64"})
