"""An audit in plain words. They give away no group of a few rows, whose rates would be their own outcomes."""

from collections.abc import Iterator

import pandas as pd

from ..analyses.fairness import criteria
from ..analyses.fairness.audit import Audit
from ..analyses.fairness.audit_results import AuditResults
from ..analyses.fairness.criteria import NOT_MEASURABLE, grade
from ..analyses.fairness.group_table import FAILS, FOUR_FIFTHS, MAY_BE_CHANCE, PASSES, REFERENCE, TOO_SMALL
from ..common.figures import counted, in_a_list, share_in_words
from ..encoding.privacy import MIN_ROWS
from ..text.labels import label_text

CAUTION = (
    "These are measurements, and no legal finding. Where the groups' true rates differ, independence, separation and "
    "sufficiency cannot all hold at once."
)
MAX_NAMED = 5
A_FEW = f"a group of under {MIN_ROWS} rows"
_RATES = {
    "independence": "{rate} of its rows have {outcome}",
    "separation": "of its rows that truly are {label}, {rate} are predicted so",
    "sufficiency": "of its rows that are predicted {label}, {rate} truly are",
}


def of_the_outcome(audit: Audit) -> str:
    """It comes first, since every verdict turns on it."""
    classes = audit.classes
    remedy = "with favourable= or --favourable"
    if not classes.has_direction:
        return (
            f"{audit.request.truth} does not show which class a high score predicts, so there is no verdict, and the "
            "rates of each are given. Name that class with high_scores= or --high-scores."
        )
    if classes.favourable is None:
        choices = (f"{label} for {audit.outcome(label)}" for label in classes.names)
        hint = "" if audit.request.threshold is None else f": {', or '.join(choices)}"
        return (
            "No class is known to be the one that people want, so there is no verdict, and the rates of each are "
            f"given. Name it {remedy}{hint}."
        )
    outcome = audit.outcome(classes.names[classes.favourable])
    if audit.request.favourable is None:
        return f"{outcome} is taken for the outcome that people want. If it is not, name that {remedy}."
    return f"{outcome} is the outcome that people want."


def of_the_rows(state: AuditResults) -> Iterator[str]:
    """What was left out, or could not be measured."""
    audit = state.audit
    request = audit.request
    if request.threshold is not None and request.truth is not None and audit.classes.has_direction:
        high = audit.classes.names[audit.classes.of_prediction[1]]
        yield f"{audit.outcome(high)} predicts {request.truth} = {high}."
    if audit.skipped_rows:
        yield f"Left out, as totals or repeated headers: {counted(audit.skipped_rows, 'row')}."
    if state.whole:
        rows = int(state.whole.audit.cells.sums[0].sum() - audit.cells.sums[0].sum())
        yield f"Left out of these figures, which would give away {A_FEW}: {counted(rows, 'row')}."
    if audit.rows_with_no_prediction:
        yield f"Left out, with no prediction: {counted(audit.rows_with_no_prediction, 'row')}."
    if audit.rows_with_no_weight:
        yield f"Left out, with a weight of 0: {counted(audit.rows_with_no_weight, 'row')}."
    if request.truth is not None and audit.rows_with_no_truth:
        yield f"Counted only for selection rates, with no true label: {counted(audit.rows_with_no_truth, 'row')}."
    if audit.truth_follows_prediction:
        yield "The truth is known only after some predictions, so true and false positive rates are not measurable."
    if binned := [
        one.name for one in audit.attributes if one.coding.edges and request.attributes[one.name].edges is None
    ]:
        yield f"Put in bins, for their many numbers: {in_a_list(binned)}."
    if state.uncrossed:
        yield f"Not crossed, for their many groups: {in_a_list(state.uncrossed)}."


def _of_a_criterion(audit: Audit, criterion: str, score: float, worst: pd.Series | None) -> str:
    """The weighted grade never stands without the worst group."""
    if worst is None:
        return f"{criterion.capitalize()} is {NOT_MEASURABLE}."
    opening = f"{criterion.capitalize()}: {grade(score)} overall, and {grade(worst[f'{criterion}_score'])} for"
    label = worst["target_label"]
    rate, rest = (share_in_words(worst[f"{criterion}_{part}"]) for part in ("rate", "rest"))
    own = _RATES[criterion].format(label=label, outcome=audit.outcome(label), rate=rate)
    return f"{opening} {worst['sensitive_value']}, whose gap is the widest: {own}, against {rest} of the others."


def _with_rates(lines: pd.DataFrame, *, with_rows: bool = False) -> str:
    """The least often selected first."""
    named = []
    for line in lines[lines["rows"] >= MIN_ROWS].sort_values("selection_rate", kind="stable").itertuples():
        rows = f" of {line.rows:,} rows" if with_rows else ""
        named.append(f"{line.group} ({share_in_words(line.selection_rate)}{rows})" if line.is_shown else line.group)
    few = len(lines) - len(named)
    listed = [in_a_list(named, MAX_NAMED), f"{counted(few, 'group')} of under {MIN_ROWS} rows" if few else ""]
    return "; and ".join(filter(None, listed))


def _of_four_fifths(audit: Audit, lines: pd.DataFrame) -> Iterator[str]:
    """From the lines of one attribute and one class."""
    outcome = audit.outcome(lines["target_label"].iloc[0])
    reference = lines[lines["group"] == lines["reference"]].iloc[0]
    if (lines["rows"] > 0).sum() < 2 or reference["rows"] < MIN_ROWS:
        yield "There are no two groups with enough rows to compare."
        return
    if not audit.has_verdicts:
        yield f"The rates of {outcome}: {_with_rates(lines[lines['rows'] > 0])}."
        return
    rate = f", with {outcome} in {share_in_words(reference['selection_rate'])} of its rows"
    yield f"The reference group is {reference['group']}{rate if reference['is_shown'] else ''}."
    if not reference["selection_rate"]:
        yield "So no ratio to it is measurable."
        return
    verdicts = lines["four_fifths"].mask(lines["rows"].between(1, MIN_ROWS - 1), TOO_SMALL)  # A verdict would tell.
    failing, doubtful, small = (lines[verdicts == verdict] for verdict in (FAILS, MAY_BE_CHANCE, TOO_SMALL))
    if len(failing):
        yield f"Under four fifths of that: {_with_rates(failing)}."
    if len(doubtful):
        yield f"Under four fifths, but it may be chance: {_with_rates(doubtful)}."
    if not (lines["selection_rate_ratio"][lines["rows"] >= MIN_ROWS] < FOUR_FIFTHS).any():
        size = "" if (lines["rows"] >= MIN_ROWS).all() else f" of {MIN_ROWS} rows or more"
        yield f"No group{size} has under four fifths of that."
    if len(small):
        yield f"Too small to judge: {_with_rates(small, with_rows=True)}."


def of_an_attribute(state: AuditResults, position: int) -> list[str]:
    """Or of an intersection: a paragraph on the four-fifths rule, and for an attribute one on each criterion."""
    audit = state.audit
    table = state.groups_to_publish[position]
    rule = [text for _, lines in table.groupby("target_label", sort=False) for text in _of_four_fifths(audit, lines)]
    if position >= len(audit.attributes):
        return [" ".join(rule)]
    if unpredicted := audit.groups_with_no_prediction(position):
        lacking = (label_text(group) if rows >= MIN_ROWS else A_FEW for group, rows in unpredicted.items())
        rule.append(f"Not measurable, since no row has a prediction: {in_a_list(dict.fromkeys(lacking))}.")
    named = state.lines[position][state.lines[position]["rows"] >= MIN_ROWS]
    overall = criteria.global_line(state.crosstabs[position], state.lines[position], state.leading_class)
    graded = [
        _of_a_criterion(
            audit,
            name,
            overall[f"{name}_global_score"],
            criteria.worst_line(named, name, state.leading_class),
        )
        for name in list(criteria.RATE_OF)[: 1 if audit.request.truth is None else None]
    ]
    return [" ".join(rule), *graded]


def at_a_glance(state: AuditResults) -> str:
    """Which attributes and intersections have a group that fails the four-fifths rule, for the leading class."""
    if not state.audit.has_verdicts:
        return "These are the groups' rates, with no verdict."
    lines = pd.concat(state.groups)
    lines = lines[lines["target_label"] == state.leading_class]
    rule = f"{state.audit.outcome(state.leading_class)} under four fifths as often as the reference group"
    failing = dict.fromkeys(lines["attribute"][(lines["four_fifths"] == FAILS) & (lines["rows"] >= MIN_ROWS)])
    if failing:
        return f"By {in_a_list(failing)}, some groups get {rule}."
    unjudged = (~lines["four_fifths"].isin([PASSES, REFERENCE])).sum()
    doubt = f" {counted(unjudged, 'group')} could not be judged." if unjudged else ""
    return f"No group is shown to get {rule}.{doubt}"


def facts(state: AuditResults, source: str | None) -> dict[str, str | None]:
    """For a page's record."""
    request = state.audit.request
    columns = {"Prediction": request.prediction, "Truth": request.truth, "Weighted by": request.roles.weight}
    named = {role: str(name) for role, name in columns.items() if name is not None}
    return {"Data": source, "Rows": f"{state.audit.cells.sums[0].sum():,}", **named}
