"""An audit in plain words."""

from collections.abc import Hashable

import pandas as pd

from ..analyses.figures import in_a_list, share_in_words
from .audit import Audit
from .criteria import NOT_MEASURABLE, grade
from .groups import FAILS, TOO_SMALL

CAUTION = (
    "These are measurements, and no legal finding. Where the groups' true rates differ, independence, separation and "
    "sufficiency cannot all hold at once."
)
MOST_NAMED = 4
_RATES = {
    "independence": "is predicted {label} in {rate} of its rows",
    "separation": "is predicted {label} in {rate} of the rows that truly are",
    "sufficiency": "truly is {label} in {rate} of the rows predicted so",
}


def of_the_rows(audit: Audit) -> list[str]:
    """What was measured, and what was left out."""
    request = audit.request
    classes = audit.classes
    found = []
    if request.threshold is not None:
        high = classes.names[classes.of_prediction[1]]
        found.append(f"A {request.prediction} of {request.threshold:g} or more predicts {high}.")
    if classes.favourable is None:
        found.append("No class is known to be the favourable one, so the rates of each are given.")
    elif request.favourable is None:
        found.append(
            f"{classes.names[classes.favourable]} is taken for the favourable outcome; if it is not, name that."
        )
    if audit.rows_with_no_prediction:
        found.append(f"{audit.rows_with_no_prediction:,} rows have no prediction, and are left out.")
    if request.truth is not None and audit.rows_with_no_truth:
        found.append(f"{audit.rows_with_no_truth:,} rows have no true label, and count only for selection rates.")
    return found


def of_a_criterion(criterion: str, score: float, worst: pd.Series | None) -> str:
    """The weighted grade never stands without the worst group."""
    if worst is None:
        return f"{criterion.capitalize()} is {NOT_MEASURABLE}."
    rate = _RATES[criterion].format(label=worst["target_label"], rate=share_in_words(worst[f"{criterion}_rate"]))
    rest = share_in_words(worst[f"{criterion}_rest"])
    return (
        f"{criterion.capitalize()}: {grade(score)} overall, and {grade(worst[f'{criterion}_score'])} for the worst "
        f"group, {worst['sensitive_value']}, which {rate}, against {rest} of the others."
    )


def of_four_fifths(attribute: Hashable, lines: pd.DataFrame) -> str:
    """From the lines of one attribute and one class."""
    label = lines["target_label"].iloc[0]
    reference = lines[lines["group"] == lines["reference"]].iloc[0]
    failing = lines[lines["four_fifths"] == FAILS].sort_values("selection_rate_ratio", kind="stable")
    small = int((lines["four_fifths"] == TOO_SMALL).sum())
    unjudged = f" {small:,} group{' is' if small == 1 else 's are'} too small to judge." * (small > 0)
    against = f"{reference['group']} ({share_in_words(reference['selection_rate'])})"
    if not reference["selection_rate"]:
        return f"{attribute}: the reference group, {against}, is never predicted {label}, so no ratio is measurable."
    if failing.empty:
        return (
            f"{attribute}: no group is shown to be predicted {label} under four fifths as often as {against}.{unjudged}"
        )
    named = [f"{line.group} ({share_in_words(line.selection_rate)})" for line in failing.itertuples()]
    listed = in_a_list(named, MOST_NAMED)
    verb = "is" if len(failing) == 1 else "are"
    return f"{attribute}: {listed} {verb} predicted {label} under four fifths as often as {against}.{unjudged}"
