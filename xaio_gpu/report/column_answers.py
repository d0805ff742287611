"""An answer for every column of the table, whether it was explained or not. It holds none of a column's values."""

from collections.abc import Hashable
from typing import NamedTuple

from ..common.figures import counted
from ..selection.preparation import NEAR_COPY, ColumnFate, OmittedColumn, about
from .findings import Findings

MATTERS = "It matters"
CARRIED = "It goes with the outcome, but another column already carries that"
NO_DIFFERENCE = "It was checked, and makes no clear difference"
LEFT_OUT = "It was left out"
KINDS = (MATTERS, CARRIED, NO_DIFFERENCE, LEFT_OUT)
_OTHER_PARTS = {"id": "It names the rows.", "count": "It counts the rows.", "weight": "It weighs the rows."}


class ColumnAnswer(NamedTuple):
    """For one column."""

    column: Hashable
    kind: str
    why: str


def _could_be_chance(findings: Findings) -> str:
    columns = counted(len(findings.fit.overall.candidates), "column")
    return f"Whatever it shows of {findings.form.title(None)} could be chance, in a search through {columns}."


def _of_an_omitted(omitted: OmittedColumn, findings: Findings) -> tuple[str, str]:
    positions = counted(len(findings.fit.engine.codebook), "column")
    outcome = findings.form.title(None)
    if not findings.fit.settings.learns and omitted.goes_with_target:
        return LEFT_OUT, f"It goes with {outcome}, but only the {positions} that LIDE ranks highest are explained."
    added = f"It would explain {about(omitted.lost)} more of the variation" if omitted.lost else ""
    if omitted.carried >= NEAR_COPY:
        return CARRIED, f"{omitted.carrier} tells much the same about {outcome}.{f' {added}.' if added else ''}"
    if omitted.carrier is not None and not added:
        return CARRIED, f"Beside the columns above, it adds nothing clear. It is closest to {omitted.carrier}."
    if added:
        partly = f", partly as {omitted.carrier} does" if omitted.is_partly_carried else ""
        alone = f"It goes with {outcome}{partly}. " if omitted.goes_with_target else ""
        return LEFT_OUT, f"{alone}{added}, but there is room for only {positions}."
    return NO_DIFFERENCE, _could_be_chance(findings)


def _of_an_explained(feature: Hashable, column: Hashable, findings: Findings) -> tuple[str, str]:
    if feature in findings.doubtful:
        return NO_DIFFERENCE, _could_be_chance(findings)
    return (
        MATTERS,
        "Ranked above, with the way that each value pushes."
        if feature == column
        else f"It is explained as part of {feature}.",
    )


def _why_unused(line: ColumnFate) -> str:
    if line.role == "candidate" and line.detail.startswith("part of"):
        return "Its group is explained by columns that tell more."
    return (
        _OTHER_PARTS.get(line.role)
        or {
            "identifier": f"It looks like an identifier: {line.detail}.",
            "not asked for": "It was not among the columns asked for.",
        }.get(line.action)
        or _why_not_varying(line)
    )


def _why_not_varying(line: ColumnFate) -> str:
    if line.role == "candidate":
        return "Other columns rank higher. This saved fit does not say more."
    return "All its values are rare." if line.action == "pooled" else "Every row has the same value."


def answers(findings: Findings) -> list[ColumnAnswer]:
    """For all but the target, by kind. Those that matter come in the order of their importance."""
    codings = {coding.name: coding for coding in findings.fit.engine.codebook}
    idle = findings.fit.engine.idle_columns
    ranked = [codings[name] for name in findings.fit.overall.explainability()["feature"] if name not in idle]
    feature_of = {member.name: coding.name for coding in ranked for member in coding.members}
    found = [
        ColumnAnswer(column, *_of_an_explained(feature, column, findings)) for column, feature in feature_of.items()
    ]
    for line in findings.fit.preparation:
        if line.role != "target" and line.column not in feature_of:
            answer = _of_an_omitted(line.omitted, findings) if line.omitted else (LEFT_OUT, _why_unused(line))
            found.append(ColumnAnswer(line.column, *answer))
    return sorted(found, key=lambda answer: KINDS.index(answer.kind))
