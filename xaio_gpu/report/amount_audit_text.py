"""The audit of a numeric prediction in plain words. No sentence names a group that may not be published."""

import math
from collections.abc import Sequence

import pandas as pd

from ..analyses.fairness.amounts import MEAN_NAMES
from ..analyses.fairness.audit import Audit
from ..common.formatting import NumberFormat, count_in_words, list_in_words
from ..common.stats import Z_95, bonferroni_threshold

FIGURE_NAMES = dict(zip(MEAN_NAMES, ("Mean", "True mean", "Mean error", "Mean absolute error"), strict=True))


def figure_format(groups: pd.DataFrame, figure: str) -> NumberFormat:
    """Return the format for one of `MEAN_NAMES` in some groups, with the digits to tell them apart."""
    values = groups[figure].dropna()
    spread = values.max() - values.min() if len(values) else 0
    return NumberFormat.for_sizes(False, *values).with_digits_for(
        max(spread, values.abs().max() / 1e4 if spread else 0)
    )


def _judged(groups: pd.DataFrame, figure: str) -> pd.DataFrame:
    """Return the groups that can be judged by a figure, from its lowest value to its highest."""
    is_small = groups["too_small" if figure == "mean" else "too_few_truths"]
    is_judged = groups["is_shown"] & ~is_small & groups[f"{figure}_low"].notna()
    return groups[is_judged].sort_values(figure, kind="stable")


def _differ_clearly(judged: pd.DataFrame, figure: str, tests: int = 1) -> bool:
    """Return whether any two groups differ in a figure at 5%, corrected for all their pairs in so many `tests`."""
    if len(judged) < 2:
        return False
    values = judged[figure].to_numpy()
    variances = ((judged[f"{figure}_high"].to_numpy() - values) / Z_95) ** 2
    threshold = bonferroni_threshold(0.025, tests * math.comb(len(judged), 2))
    return bool(((values[:, None] - values) ** 2 > threshold**2 * (variances[:, None] + variances)).any())


def _subjects(audit: Audit) -> dict[str, str]:
    prediction, truth = audit.request.prediction, audit.request.truth
    subjects = {"mean": f"The mean of {prediction}"}
    if truth is not None:
        subjects["mean_error"] = f"The mean error, {prediction} less {truth},"
        subjects["mean_absolute_error"] = "The mean size of an error"
    return subjects


def group_sentences(audit: Audit, groups: pd.DataFrame) -> list[str]:
    """Return sentences on the groups with the highest and the lowest figures, given one attribute's table."""
    sentences = []
    for figure, subject in _subjects(audit).items():
        judged = _judged(groups, figure)
        if len(judged) < 2:
            continue
        sign = "+" if figure == "mean_error" else ""
        low, high = (figure_format(judged, figure).number(value, sign) for value in judged[figure].iloc[[0, -1]])
        lowest, highest = judged["group"].iloc[[0, -1]]
        doubt = "" if _differ_clearly(judged, figure) else ", which may be chance"
        finding = f"ranges from {low} for {lowest} to {high} for {highest}{doubt}"
        sentences.append(f"{subject} {f'is {low} in every group' if low == high else finding}.")
    if not sentences:
        return ["There are no two groups with enough rows to judge."]
    if small := int((groups["too_small"] & (groups["rows"] > 0)).sum()):
        sentences.append(f"Too small to judge: {count_in_words(small, 'group')}.")
    return sentences


def headline(audit: Audit, tables: Sequence[pd.DataFrame]) -> str:
    """Return the page's opening: by which attributes the errors differ or, without a truth, the means."""
    has_truth = audit.request.truth is not None
    figures = ["mean_error", "mean_absolute_error"] if has_truth else ["mean"]
    subject = f"the {'errors' if has_truth else 'means'} of {audit.request.prediction}"
    differing = [
        table["attribute"].iloc[0]
        for table in tables
        if any(_differ_clearly(_judged(table, figure), figure, len(tables) * len(figures)) for figure in figures)
    ]
    if differing:
        return f"By {list_in_words(differing)}, {subject} differ by more than chance."
    return f"No groups are shown to differ in {subject}."
