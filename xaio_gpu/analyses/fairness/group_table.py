"""The table with a line for each group: its rates, and how they stand to those of a reference group."""

import math
from collections.abc import Collection, Hashable

import numpy as np
import pandas as pd

from ...common.stats import bonferroni_threshold
from ...tables.table import nearest_name
from ...text.labels import MISSING
from .audit import Audit, Crosstab
from .audit_coding import find_label
from .criteria import NOT_MEASURABLE
from .rates import NAMES, Rate, rates_of, share

FOUR_FIFTHS = 0.8
MIN_IN_A_REFERENCE = 10  # rows, however clearly they are favoured
REFERENCE = "reference"
PASSES = "passes"
FAILS = "fails"
MAY_BE_CHANCE = "may be chance"
TOO_SMALL = "too small"
NO_VERDICT = "no verdict"


def _reference(table: Crosstab, selection: Rate, is_large: np.ndarray, asked: Hashable | None) -> int:
    """By default the most often selected of the groups that are large enough, or clearly above all of those. One of
    missing values or of a non-answer is left aside."""
    names = table.group_names
    if asked is not None:
        position = find_label(asked, names)
        if position is None:
            hint = nearest_name(asked, names, "groups")
            raise ValueError(f"reference names {asked!r}, which is no group of {table.name!r}. {hint}")
        return position
    is_named = table.is_answer
    low, high = selection.interval
    is_above = (low > high[is_large & is_named].max(initial=-1)) & (selection.evidence >= MIN_IN_A_REFERENCE)
    may_be = (is_large | is_above) & is_named
    return int(np.lexsort([selection.evidence, selection.value * may_be, is_named, may_be])[-1])


def _is_beyond_chance(selection: Rate, reference: Rate) -> np.ndarray:
    """At 5% for all pairs of groups together, since the reference may be the luckiest of them."""
    pairs = max(math.comb(selection.value.size, 2), 1)
    rows = selection.evidence + reference.evidence
    pooled = (selection.value * selection.evidence + reference.value * reference.evidence) / rows
    error = np.sqrt(pooled * (1 - pooled) * rows / (selection.evidence * reference.evidence))
    return np.abs(selection.value - reference.value) > bonferroni_threshold(0.025, pairs) * error


def _four_fifths(selection: Rate, position: int, is_large: np.ndarray) -> np.ndarray:
    """Against the group at this place. A small one fails all the same if no luck would bring it to four fifths."""
    reference = selection.of(position)
    ratio = share(selection.value, reference.value)
    verdicts = [
        (np.isnan(ratio), NOT_MEASURABLE),
        (np.arange(ratio.size) == position, REFERENCE),
        (selection.interval[1] < FOUR_FIFTHS * reference.interval[0], FAILS),
        (~is_large, TOO_SMALL),
        (ratio >= FOUR_FIFTHS - 1e-12, PASSES),
        (_is_beyond_chance(selection, reference), FAILS),
    ]
    return np.select(*zip(*verdicts, strict=True), MAY_BE_CHANCE)  # type: ignore[call-overload]


def _of_class(audit: Audit, table: Crosstab, position: int, min_rows: int, asked: Hashable | None) -> pd.DataFrame:
    rates = rates_of(audit, table.sums, position)
    selection = rates["selection_rate"]
    is_large = selection.evidence >= min_rows
    reference = _reference(table, selection, is_large, asked)
    names = pd.Series(table.group_names, dtype=object)
    gap_low, gap_high = selection.gap_interval(selection.of(reference))
    is_other = np.arange(names.size) != reference
    columns = {
        "attribute": [table.name] * names.size,
        "group": names,
        "target_label": pd.Series([audit.classes.names[position]] * names.size, dtype=object),
        "outcome": audit.outcome(audit.classes.names[position]),
        "rows": table.sums[0].sum(axis=(1, 2)),
        "too_small": ~is_large,
        "reference": pd.Series([names[reference]] * names.size, dtype=object),
        "four_fifths": _four_fifths(selection, reference, is_large) if audit.has_verdicts else NO_VERDICT,
    }
    for name in NAMES if audit.request.truth is not None else NAMES[:1]:
        rate = rates[name]
        base = rate.of(reference).value
        columns[name] = rate.value
        columns[f"{name}_low"], columns[f"{name}_high"] = rate.interval
        columns[f"{name}_gap"] = rate.value - base
        if rate is selection:
            columns |= {f"{name}_gap_low": gap_low * is_other, f"{name}_gap_high": gap_high * is_other}
        columns[f"{name}_ratio"] = share(rate.value, base)
    return pd.DataFrame(columns)


def _with_unpredicted(lines: pd.DataFrame, groups: Collection[Hashable]) -> pd.DataFrame:
    """A group with no prediction at all must not vanish."""
    if not groups:
        return lines
    rates = dict.fromkeys(lines.select_dtypes(float), np.nan)
    names = pd.array([MISSING if group is None else group for group in groups], dtype=object)
    added = lines.iloc[[0] * len(groups)].assign(
        **rates, group=names, rows=0, too_small=True, four_fifths=NOT_MEASURABLE
    )
    return pd.concat([lines, added.astype(lines.dtypes)])


def group_table(
    audit: Audit, table: Crosstab, min_rows: int, reference: Hashable | None, unpredicted: Collection[Hashable]
) -> pd.DataFrame:
    """For the favourable class or, if none is known, for each."""
    by_class = (_of_class(audit, table, position, min_rows, reference) for position in audit.rated_classes)
    return pd.concat([_with_unpredicted(lines, unpredicted) for lines in by_class], ignore_index=True)
