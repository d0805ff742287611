"""The table of `Fairness.groups`: each group's rates or means, compared with those of a reference group."""

import math
from collections.abc import Collection, Hashable

import numpy as np
import pandas as pd

from ...common.stats import bonferroni_threshold
from ...encoding.privacy import MIN_ROWS
from ...tables.table import suggest_name
from ...text.labels import MISSING
from .audit import Audit, Crosstab
from .audit_classes import find_label
from .criteria import NOT_MEASURABLE, TOO_SMALL
from .rates import FOUR_FIFTHS, Rate, group_figures, ratio_or_nan

MIN_REFERENCE_ROWS = 10  # A group under `min_rows` needs this many to become the reference, however clearly it leads.

# The verdicts in the column `four_fifths`, besides `NOT_MEASURABLE` and `TOO_SMALL`.
REFERENCE = "reference"
PASSES = "passes"
FAILS = "fails"
MAY_BE_CHANCE = "may be chance"
NO_VERDICT = "no verdict"


def _find_reference(crosstab: Crosstab, name: Hashable) -> int:
    """Return the position of the reference group that the user named, or raise ValueError."""
    position = find_label(name, crosstab.group_names)
    if position is None:
        hint = suggest_name(name, crosstab.group_names, "groups")
        raise ValueError(f"reference names {name!r}, which is no group of {crosstab.name!r}. {hint}")
    return position


def _default_reference(crosstab: Crosstab, selection: Rate, is_large: np.ndarray) -> int:
    """Return the position of the eligible group with the highest selection rate or, if none is, of the largest.

    A group is eligible if it is large, or its interval lies above those of all the large ones. Missing values and
    non-answers are passed over, unless there is no other group.
    """
    is_answer = crosstab.is_answer
    low, high = selection.interval
    leads_clearly = (low > high[is_large & is_answer].max(initial=-1)) & (selection.evidence >= MIN_REFERENCE_ROWS)
    is_eligible = (is_large | leads_clearly) & is_answer
    return int(np.lexsort([selection.evidence, selection.value * is_eligible, is_answer, is_eligible])[-1])


def _differs_significantly(selection: Rate, reference: Rate) -> np.ndarray:
    """Return which groups differ from the reference in a two-proportion z-test at 5%.

    The test is corrected for all pairs of groups, since the reference may simply be the luckiest.
    """
    pairs = max(math.comb(selection.value.size, 2), 1)
    rows = selection.evidence + reference.evidence
    pooled = (selection.value * selection.evidence + reference.value * reference.evidence) / rows
    error = np.sqrt(pooled * (1 - pooled) * rows / (selection.evidence * reference.evidence))
    return np.abs(selection.value - reference.value) > bonferroni_threshold(0.025, pairs) * error


def _four_fifths_verdicts(selection: Rate, reference_position: int, is_large: np.ndarray) -> np.ndarray:
    """Return each group's verdict under the four-fifths rule.

    A small group is not judged, unless it fails even at the most lenient ends of its own and the reference's interval.
    """
    reference = selection.repeated(reference_position)
    ratio = ratio_or_nan(selection.value, reference.value)
    rules = [  # The first that applies gives the verdict.
        (np.isnan(ratio), NOT_MEASURABLE),
        (np.arange(ratio.size) == reference_position, REFERENCE),
        (selection.interval[1] < FOUR_FIFTHS * reference.interval[0], FAILS),
        (~is_large, TOO_SMALL),
        (ratio >= FOUR_FIFTHS - 1e-12, PASSES),
        (_differs_significantly(selection, reference), FAILS),
    ]
    return np.select([applies for applies, _ in rules], [verdict for _, verdict in rules], MAY_BE_CHANCE)


def _table_of_class(
    audit: Audit,
    crosstab: Crosstab,
    class_position: int,
    min_rows: int,
    reference_name: Hashable | None,
    is_public: bool,
) -> pd.DataFrame:
    rates = group_figures(audit, crosstab.sums, class_position)
    selection = rates[audit.leading_figure]
    is_large = selection.evidence >= min_rows
    if reference_name is not None:
        reference = _find_reference(crosstab, reference_name)
    elif audit.amounts:  # A higher amount may be better or worse, so the largest group is taken.
        reference = int(np.lexsort([selection.evidence, crosstab.is_answer])[-1])
    else:
        reference = _default_reference(crosstab, selection, is_large)
    groups = pd.Series(crosstab.group_names, dtype=object)
    label = audit.classes.names[class_position]
    columns = {
        "attribute": [crosstab.name] * groups.size,
        "group": groups,
        "target_label": pd.Series([label] * groups.size, dtype=object),
        "outcome": audit.outcome_in_words(label),
        "rows": crosstab.group_rows,
        "too_small": ~is_large,
        "reference": pd.Series([groups[reference]] * groups.size, dtype=object),
        "four_fifths": _four_fifths_verdicts(selection, reference, is_large) if audit.has_verdicts else NO_VERDICT,
    }
    if audit.amounts and audit.request.truth is not None:
        columns["too_few_truths"] = rates["true_mean"].evidence < min_rows
    for name, rate in rates.items():
        if is_public and rate is not selection:
            rate = rate._replace(value=np.where(rate.evidence < MIN_ROWS, np.nan, rate.value))
        reference_rate = rate.repeated(reference)
        columns[name] = rate.value
        columns[f"{name}_low"], columns[f"{name}_high"] = rate.interval
        columns[f"{name}_gap"] = rate.value - reference_rate.value
        if rate is selection or audit.amounts:
            gap_low, gap_high = rate.gap_interval(reference_rate)
            is_other = np.arange(groups.size) != reference  # The reference's gap to itself is exactly 0.
            columns[f"{name}_gap_low"] = np.where(is_other, gap_low, 0.0)
            columns[f"{name}_gap_high"] = np.where(is_other, gap_high, 0.0)
        if name != "mean_error":
            columns[f"{name}_ratio"] = ratio_or_nan(rate.value, reference_rate.value)
    return pd.DataFrame(columns)


def _with_unpredicted(table: pd.DataFrame, groups: Collection[Hashable]) -> pd.DataFrame:
    """Return the table with a row of NaN for each group that has no prediction at all, so that it does not vanish."""
    if not groups:
        return table
    rates = dict.fromkeys(table.select_dtypes(float), np.nan)
    names = pd.array([MISSING if group is None else group for group in groups], dtype=object)
    added = table.iloc[[0] * len(groups)].assign(
        **rates, group=names, rows=0, too_small=True, four_fifths=NOT_MEASURABLE
    )
    return pd.concat([table, added.astype(table.dtypes)])


def group_table(
    audit: Audit,
    crosstab: Crosstab,
    min_rows: int,
    reference: Hashable | None,
    unpredicted: Collection[Hashable],
    *,
    is_public: bool,
) -> pd.DataFrame:
    """Return a row for each of a crosstab's groups, for the favourable class or, if none is known, for each class.

    Args:
        min_rows: A group with fewer effective rows is too small to judge.
        reference: The group that the others are compared with, or None for the default.
        unpredicted: The groups that the crosstab lacks, because none of their rows has a prediction.
        is_public: Whether to leave out each figure of the truth that rests on under `MIN_ROWS` rows.
    """
    by_class = (
        _table_of_class(audit, crosstab, position, min_rows, reference, is_public) for position in audit.rated_classes
    )
    return pd.concat([_with_unpredicted(table, unpredicted) for table in by_class], ignore_index=True)
