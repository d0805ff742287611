"""A fairness audit in plain words, for `Fairness.summary` and the audit's page.

No sentence names a group of under MIN_ROWS rows or gives its rate, since that would reveal its members' own outcomes.
"""

from collections.abc import Iterator

import pandas as pd

from ..analyses.fairness import criteria
from ..analyses.fairness.audit import Audit
from ..analyses.fairness.audit_results import AuditResults
from ..analyses.fairness.criteria import NOT_MEASURABLE, TOO_SMALL, grade
from ..analyses.fairness.group_table import FAILS, MAY_BE_CHANCE, PASSES, REFERENCE
from ..analyses.fairness.rates import FOUR_FIFTHS
from ..common.formatting import count_in_words, list_in_words, share_in_words
from ..encoding.privacy import MIN_ROWS
from ..text.labels import label_text
from . import amount_audit_text

MAX_NAMED_GROUPS = 5
A_TINY_GROUP = f"a group of under {MIN_ROWS} rows"
_RATE_TEMPLATES = {
    "independence": "{rate} of its rows have {outcome}",
    "separation": "its true positive rate for class {label} is {rate}",
    "sufficiency": "its precision for class {label} is {rate}",
}


def caution(audit: Audit) -> str:
    """Return the passage on what an audit cannot show."""
    text = "These are measurements, not a legal finding."
    if audit.amounts:
        return text
    return (
        f"{text} Where the groups' true rates differ, independence, separation and sufficiency cannot all hold at once."
    )


def favourable_outcome_sentences(audit: Audit) -> str:
    """Return the sentences that say which outcome is favourable, or why none is. Every verdict depends on that."""
    classes = audit.classes
    remedy = "pass favourable= or --favourable"
    if audit.amounts:
        figures = "means" if audit.request.truth is None else "means and errors"
        return (
            f"{audit.request.prediction} is an amount, so the groups are compared by their {figures}, with no verdict."
        )
    if not classes.has_direction:
        return (
            f"{audit.request.truth} does not show which class a high score predicts, so there is no verdict, and the "
            "rates of each are given. Name that class with high_scores= or --high-scores."
        )
    if classes.favourable is None:
        choices = (f"{label} for {audit.outcome_in_words(label)}" for label in classes.names)
        hint = "" if audit.request.threshold is None else f": {', or '.join(choices)}"
        return (
            "No class is known to be the favourable outcome, so there is no verdict, and the rates of each are "
            f"given. To name it, {remedy}{hint}."
        )
    outcome = audit.outcome_in_words(classes.names[classes.favourable])
    if audit.request.favourable is None:
        return f"{outcome} is assumed to be the favourable outcome. To choose another, {remedy}."
    return f"{outcome} is the favourable outcome."


def outcome_for_readers(audit: Audit) -> str:
    """Return what `favourable_outcome_sentences` says, for a reader who cannot change the options."""
    if audit.amounts:
        return favourable_outcome_sentences(audit)
    if audit.classes.favourable is None:
        return f"It is not known which value of {audit.request.prediction} people want, so no group is judged by it."
    outcome = audit.outcome_for_readers(audit.classes.names[audit.classes.favourable])
    verb = "is taken to be" if audit.request.favourable is None else "is"
    return f"The decision is the column {audit.request.prediction}, and {outcome} {verb} the outcome that people want."


def unpredicted_sentences(audit: Audit, attribute: int) -> list[str]:
    """Return one sentence that names the groups in which no row has a prediction, or none if there are none."""
    unpredicted = audit.groups_with_no_prediction(attribute)
    names = dict.fromkeys(
        label_text(group) if rows >= MIN_ROWS else A_TINY_GROUP for group, rows in unpredicted.items()
    )
    return [f"Not measurable, since no row has a prediction: {list_in_words(names)}."] if names else []


def coverage_sentences(results: AuditResults) -> Iterator[str]:
    """Yield sentences on what the audit left out, assumed, or could not measure."""
    audit = results.audit
    request = audit.request
    if request.threshold is not None and request.truth is not None and audit.classes.has_direction:
        high = audit.classes.names[audit.classes.by_prediction_code[1]]
        yield f"{audit.outcome_in_words(high)} predicts {request.truth} = {high}."
    if audit.skipped_rows:
        yield f"Left out, as totals or repeated headers: {count_in_words(audit.skipped_rows, 'row')}."
    if results.of_all_rows:
        rows = int(results.of_all_rows.audit.cells.sums[0].sum() - audit.cells.sums[0].sum())
        yield f"Left out of these figures, to protect {A_TINY_GROUP}: {count_in_words(rows, 'row')}."
    if audit.rows_with_no_prediction:
        yield f"Left out, with no prediction: {count_in_words(audit.rows_with_no_prediction, 'row')}."
    if audit.rows_with_no_weight:
        yield f"Left out, with a weight of 0: {count_in_words(audit.rows_with_no_weight, 'row')}."
    if request.truth is not None and audit.rows_with_no_truth:
        unlabelled = count_in_words(audit.rows_with_no_truth, "row")
        figure, truth = ("the mean prediction", "amount") if audit.amounts else ("selection rates", "label")
        yield f"Counted only for {figure}, with no true {truth}: {unlabelled}."
    if audit.truth_follows_prediction:
        yield "The truth is known only after some predictions, so true and false positive rates are not measurable."
    binned = [
        attribute.name
        for attribute in audit.attributes
        if attribute.coding.edges and request.attributes[attribute.name].edges is None
    ]
    if binned:
        yield f"Cut into bins, because of their many values: {list_in_words(binned)}."
    if audit.recut:
        yield f"In {list_in_words(audit.recut)}, a range that stands out was found, and made a group of its own."
    if results.uncrossed:
        yield f"Intersections left out, because they have too many groups: {list_in_words(results.uncrossed)}."


def _criterion_sentence(results: AuditResults, criterion: str, scores: pd.DataFrame) -> str:
    """Return the grade and the rates of the worst treated group for one criterion, given an attribute's scores.

    The grade of all groups together is not given, since it would hide a small group that is treated badly.
    """
    audit = results.audit
    name = criterion.capitalize()
    if scores[f"{criterion}_score"].isna().all():
        return f"{name} is {NOT_MEASURABLE}."
    worst = criteria.worst_row(scores[scores[f"{criterion}_evidence"] >= MIN_ROWS], criterion, results.leading_class)
    if worst is None:
        return f"{name} gets no grade, since the groups that would set it are too small to judge."
    label = worst["target_label"]
    rate, rest = (share_in_words(worst[f"{criterion}_{part}"]) for part in ("rate", "rest"))
    group_rate = _RATE_TEMPLATES[criterion].format(label=label, outcome=audit.outcome_in_words(label), rate=rate)
    group = "the worst treated group" if audit.has_verdicts else "the group with the widest gap"
    worst_grade = grade(worst[f"{criterion}_score"])
    remark = ""
    if not worst_grade.startswith("A"):
        remark = ", as under a stricter standard" if criterion == "sufficiency" and audit.has_verdicts else ""
        remark = remark if worst[f"{criterion}_is_significant"] else ", which may be chance"
    return (
        f"{name}: grade {worst_grade} for {group}, {worst['sensitive_value']}: {group_rate}, "
        f"against {rest} for the other rows{remark}."
    )


def _groups_with_rates(groups: pd.DataFrame, *, with_rows: bool = False) -> str:
    """Return groups as a list in words, with their selection rates, lowest first. Tiny groups are only counted."""
    named = []
    for group in groups[groups["rows"] >= MIN_ROWS].sort_values("selection_rate", kind="stable").itertuples():
        rows = f" of {group.rows:,} rows" if with_rows else ""
        named.append(f"{group.group} ({share_in_words(group.selection_rate)}{rows})" if group.is_shown else group.group)
    listed = named
    if len(named) > MAX_NAMED_GROUPS:  # Both ends matter, since the rate may be that of an unwanted outcome.
        listed = [*named[: MAX_NAMED_GROUPS - 2], f"{len(named) - MAX_NAMED_GROUPS + 1:,} more", named[-1]]
    parts = [list_in_words(listed, MAX_NAMED_GROUPS)]
    if tiny := len(groups) - len(named):
        parts.append(f"{count_in_words(tiny, 'group')} of under {MIN_ROWS} rows")
    return "; and ".join(filter(None, parts))


def _four_fifths_sentences(audit: Audit, groups: pd.DataFrame) -> Iterator[str]:
    """Yield the verdicts of the four-fifths rule, given the table of groups for one attribute and one class."""
    outcome = audit.outcome_in_words(groups["target_label"].iloc[0])
    reference = groups[groups["group"] == groups["reference"]].iloc[0]
    if (groups["rows"] > 0).sum() < 2 or reference["rows"] < MIN_ROWS:
        yield "There are no two groups with enough rows to compare."
        return
    if not audit.has_verdicts:
        yield f"The rates of {outcome}: {_groups_with_rates(groups[groups['rows'] > 0])}."
        return
    rate = f", with {outcome} in {share_in_words(reference['selection_rate'])} of its rows"
    yield f"The reference group is {reference['group']}{rate if reference['is_shown'] else ''}."
    if not reference["selection_rate"]:
        yield "So no ratio to its rate can be measured."
        return
    # Even the verdict on a tiny group would reveal its members' outcomes.
    verdicts = groups["four_fifths"].mask(groups["rows"].between(1, MIN_ROWS - 1), TOO_SMALL)
    failing, doubtful, small = (groups[verdicts == verdict] for verdict in (FAILS, MAY_BE_CHANCE, TOO_SMALL))
    if len(failing):
        yield f"These groups have under four fifths of that rate: {_groups_with_rates(failing)}."
    if len(doubtful):
        yield f"Under four fifths of that rate, but perhaps by chance: {_groups_with_rates(doubtful)}."
    if not (groups["selection_rate_ratio"][groups["rows"] >= MIN_ROWS] < FOUR_FIFTHS - 1e-12).any():
        size = "" if (groups["rows"] >= MIN_ROWS).all() else f" of {MIN_ROWS} rows or more"
        yield f"No group{size} has under four fifths of that rate."
    if len(small):
        yield f"Too small to judge: {_groups_with_rates(small, with_rows=True)}."


def attribute_paragraphs(results: AuditResults, position: int) -> list[str]:
    """Return a paragraph on the four-fifths rule and, unless this is an intersection, one on each criterion.

    `position` counts through the attributes, and then through their intersections.
    """
    audit = results.audit
    table = results.groups_to_publish[position]
    if audit.amounts:
        sentences = amount_audit_text.group_sentences(audit, table)
    else:
        by_class = table.groupby("target_label", sort=False)
        sentences = [sentence for _, groups in by_class for sentence in _four_fifths_sentences(audit, groups)]
    if position >= len(audit.attributes):
        return [" ".join(sentences)]
    paragraphs = [" ".join(sentences + unpredicted_sentences(audit, position))]
    if audit.amounts:
        return paragraphs
    measurable = ["independence"] if audit.request.truth is None else list(criteria.RATE_BY_CRITERION)
    return paragraphs + [_criterion_sentence(results, criterion, results.scores[position]) for criterion in measurable]


def headline(results: AuditResults) -> str:
    """Return the page's opening: which attributes and intersections have a group that fails the four-fifths rule."""
    if results.audit.amounts:
        return amount_audit_text.headline(results.audit, results.groups_to_publish)
    if not results.audit.has_verdicts:
        return "These are the groups' rates, with no verdict."
    groups = pd.concat(results.groups)
    groups = groups[groups["target_label"] == results.leading_class]
    rule = (
        f"{results.audit.outcome_for_readers(results.leading_class)} under four fifths as often as the reference group"
    )
    failing = dict.fromkeys(groups["attribute"][(groups["four_fifths"] == FAILS) & (groups["rows"] >= MIN_ROWS)])
    if failing:
        return f"By {list_in_words(failing)}, some groups get {rule}."
    unjudged = (~groups["four_fifths"].isin([PASSES, REFERENCE])).sum()
    doubt = f" {count_in_words(unjudged, 'group')} could not be judged." if unjudged else ""
    return f"No group is shown to get {rule}.{doubt}"


def provenance_facts(results: AuditResults, source: str | None) -> dict[str, str | None]:
    """Return the data and the columns that were audited, for the page's section on where it comes from."""
    request = results.audit.request
    columns = {"Prediction": request.prediction, "Truth": request.truth, "Weighted by": request.roles.weight}
    named = {role: str(name) for role, name in columns.items() if name is not None}
    return {"Data": source, "Rows": f"{results.audit.cells.sums[0].sum():,}", **named}
