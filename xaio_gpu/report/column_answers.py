"""The report's answer to "What about each column?", whether or not the column was explained.

An answer holds none of the column's values, so it gives nothing away.
"""

from collections.abc import Hashable
from typing import NamedTuple

from ..common.formatting import count_in_words
from ..selection.preparation import MOSTLY_CARRIED, ColumnFate, OmittedColumn, approximate_share
from .findings import Findings

MATTERS = "It matters"
CARRIED = "It goes with the outcome, but another column already carries that"
NO_DIFFERENCE = "It was checked, and makes no clear difference"
LEFT_OUT = "It was left out"
KINDS = (MATTERS, CARRIED, NO_DIFFERENCE, LEFT_OUT)  # in the order in which the report lists them
_WHY_BY_ROLE = {
    "id": "It holds the row ids.",
    "count": "It holds the row counts.",
    "weight": "It holds the row weights.",
}


class ColumnAnswer(NamedTuple):
    """What the report says about one column."""

    column: Hashable
    kind: str  # one of KINDS
    why: str  # in sentences


def _chance_sentence(findings: Findings, class_position: int | None = None) -> str:
    columns = count_in_words(len(findings.fit.global_tables.candidates), "column")
    return f"Any link with {findings.form.title(class_position)} could be due to chance, in a search through {columns}."


def _answer_for_omitted(omitted: OmittedColumn, findings: Findings) -> tuple[str, str]:
    """Return the kind of answer and its reason, for a candidate that was tested and not selected."""
    explained_columns = count_in_words(len(findings.fit.engine.codebook), "column")
    outcome = findings.form.title(None)
    if not findings.fit.settings.uses_surrogate and omitted.goes_with_target:
        why = f"It goes with {outcome}, but only the {explained_columns} that rank highest are explained."
        return LEFT_OUT, why
    gain = ""
    if omitted.lost_variance:
        gain = f"It would explain {approximate_share(omitted.lost_variance)} more of the variation"
    if omitted.carried_share >= MOSTLY_CARRIED:
        why = f"Its link with {outcome} comes mostly from how it goes with {omitted.carrier}."
        return CARRIED, f"{why} {gain}." if gain else why
    if gain:
        why = f"{gain}, but there is room for only {explained_columns}."
        if omitted.goes_with_target:
            partly = f", partly as {omitted.carrier} does" if omitted.is_partly_carried else ""
            why = f"It goes with {outcome}{partly}. {why}"
        return LEFT_OUT, why
    if omitted.carrier is not None:
        return (
            CARRIED,
            f"Its link with {outcome} comes from how it goes with other columns, most of all {omitted.carrier}.",
        )
    return NO_DIFFERENCE, _chance_sentence(findings)


def _answer_for_explained(
    feature: Hashable, column: Hashable, findings: Findings, class_position: int
) -> tuple[str, str]:
    """Return the kind of answer and its reason, for a column that is an explained feature or a part of one."""
    if feature in findings.within_chance_for(class_position):
        return NO_DIFFERENCE, _chance_sentence(findings, class_position if len(findings.form.names) > 2 else None)
    if feature == column:
        return MATTERS, f"It moves {findings.form.title(class_position)} by more than chance would."
    return MATTERS, f"It is explained as part of {feature}."


def _why_left_out(fate: ColumnFate) -> str:
    """Return why a column was left out, where the fit holds no test of it."""
    if fate.role == "candidate" and fate.detail.startswith("part of"):
        return "Its group is explained by columns that tell more."
    if fate.role in _WHY_BY_ROLE:
        return _WHY_BY_ROLE[fate.role]
    if fate.action == "identifier":
        return f"It looks like an identifier: {fate.detail}."
    if fate.action == "not asked for":
        return "It was not among the columns asked for."
    if fate.role == "candidate":
        return "Other columns rank higher. This saved fit does not say more."
    return "All its values are rare." if fate.action == "pooled" else "Every row has the same value."


def answer_for_each_column(findings: Findings, class_position: int) -> list[ColumnAnswer]:
    """Return one class's answer for every column but the target, by kind. Those that matter are by importance."""
    codings = {coding.name: coding for coding in findings.fit.engine.codebook}
    unused = findings.fit.engine.unused_columns
    ranked = [codings[name] for name in findings.fit.global_tables.explainability()["feature"] if name not in unused]
    feature_of = {member.name: coding.name for coding in ranked for member in coding.members}
    answers = [
        ColumnAnswer(column, *_answer_for_explained(feature, column, findings, class_position))
        for column, feature in feature_of.items()
    ]
    for fate in findings.fit.preparation:
        if fate.role != "target" and fate.column not in feature_of:
            answer = _answer_for_omitted(fate.omitted, findings) if fate.omitted else (LEFT_OUT, _why_left_out(fate))
            answers.append(ColumnAnswer(fate.column, *answer))
    if len(findings.form.names) > 2:  # A carrier accounts for nothing in a class that it does not move.
        idle = set(findings.within_chance_for(class_position))
        carried = {fate.column for fate in findings.fit.preparation if fate.omitted and fate.omitted.carrier in idle}
        why = f"Beside the columns that matter, it adds nothing clear about {findings.form.title(class_position)}."
        answers = [
            answer._replace(kind=NO_DIFFERENCE, why=why)
            if answer.column in carried and answer.kind == CARRIED
            else answer
            for answer in answers
        ]
    return sorted(answers, key=lambda answer: KINDS.index(answer.kind))
