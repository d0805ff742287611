"""Conditions on a feature, such as a segment's, as the user's own values and ranges and in words.

A condition is given as an array of codes: one code, a run of neighbouring amounts in ascending order, or all the
codes but one such.
"""

import math
from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from ..common.formatting import list_in_words
from ..encoding import bins
from ..encoding.codebook import Coding
from ..tables.column_forms import Unit
from ..text.identifiers import is_label_name
from ..text.labels import amount_text
from .phrases import value_in_words

# The `closed` of a pandas Interval, by whether it includes its low end and its high end.
_CLOSED = {(True, True): "both", (True, False): "left", (False, True): "right", (False, False): "neither"}

MIN_TELLING_SHARE = 0.1  # of the rows that differ between two sets, for a value to stand for their difference


def ordered_codes(coding: Coding) -> np.ndarray:
    """Return the codes from which ranges can be made, ascending.

    There are none if the feature is pooled, or if it is not binned and its name says that its numbers are labels.
    """
    has_order = coding.unit and not coding.is_pooled and (coding.edges is not None or not is_label_name(coding.name))
    return coding.amount_codes if has_order else np.zeros(0, int)


def _interval_end(amount: float, unit: Unit) -> float | pd.Timestamp | pd.Timedelta:
    """Return an amount in the pandas type of its unit. An infinite date or duration becomes pandas' furthest one."""
    if unit == "number":
        return amount
    pandas_type = pd.Timestamp if unit == "date" else pd.Timedelta
    if math.isinf(amount):
        return pandas_type.max if amount > 0 else pandas_type.min
    return pandas_type(amount_text(amount, unit))


def _edges_of_run(coding: Coding, codes: np.ndarray) -> tuple[bins.Edge | None, bins.Edge | None]:
    """Return the lower and the upper edge of a run of codes, with None for an open end."""
    first, last = coding.amounts[codes[[0, -1]]].tolist()
    is_lowest = codes[0] == coding.amount_codes[0]
    is_highest = codes[-1] == coding.amount_codes[-1]
    if coding.edges is None:
        start = None if is_lowest else bins.Edge(first)
        stop = None if is_highest else bins.Edge(last, above=True)
    else:
        start = None if is_lowest else coding.edges[int(first) - 1]
        stop = None if is_highest else coding.edges[int(last)]
    return start, stop


def _is_range(coding: Coding, codes: np.ndarray) -> bool:
    """Return whether the codes are several amounts or a bin, rather than one label."""
    return codes.size > 1 or (coding.edges is not None and not np.isnan(coding.amounts[codes[0]]))


def _runs(coding: Coding, codes: np.ndarray) -> list[np.ndarray]:
    """Split some codes into runs of neighbouring amounts, and single labels."""
    ordered = ordered_codes(coding)
    positions = np.flatnonzero(np.isin(ordered, codes))
    runs = np.split(ordered[positions], np.flatnonzero(np.diff(positions) > 1) + 1) if positions.size else []
    return [*runs, *np.setdiff1d(codes, ordered)[:, None]]


def condition_value(coding: Coding, codes: np.ndarray) -> Hashable:
    """Return what a feature's codes stand for: a label, None for missing, a pandas Interval, or a tuple of these."""
    if len(runs := _runs(coding, codes)) > 1:
        return tuple(condition_value(coding, run) for run in runs)
    if not _is_range(coding, codes):
        return coding.labels[codes[0]]
    assert coding.unit is not None
    if coding.edges is None:
        first, last = coding.labels[codes[[0, -1]]] if coding.unit == "number" else coding.amounts[codes[[0, -1]]]
        return pd.Interval(_interval_end(first, coding.unit), _interval_end(last, coding.unit), "both")
    start, stop = _edges_of_run(coding, codes)
    low = _interval_end(start.value if start else -math.inf, coding.unit)
    high = _interval_end(stop.value if stop else math.inf, coding.unit)
    includes_low = start is None or not start.above
    includes_high = stop is None or stop.above
    return pd.Interval(low, high, _CLOSED[includes_low, includes_high])


def codes_in_words(coding: Coding, codes: np.ndarray, *, may_list: bool = True) -> str:
    """Return one code, or a run of amounts, in words that can follow "is", such as "under 18".

    Two amounts are listed if `may_list`, and otherwise given as a range.
    """
    if codes.size == 1:
        return value_in_words(coding, coding.labels[codes[0]])
    assert coding.unit is not None
    if may_list and coding.edges is None and codes.size == 2:
        return " or ".join(value_in_words(coding, label) for label in coding.labels[codes])
    start, stop = _edges_of_run(coding, codes)
    edges = [edge for edge in (start, stop) if edge]
    return bins.bin_in_words(edges, int(start is not None), coding.unit) if edges else "not missing"


def conditions_in_words(codings: Sequence[Coding], codes: Sequence[np.ndarray]) -> str:
    """Return conditions on several features in words, such as "sex is female, age is under 18 and class is 3"."""
    conditions = []
    for coding, allowed in zip(codings, codes, strict=True):
        if len(_runs(coding, allowed)) > 1:
            others = np.setdiff1d(np.arange(coding.labels.size), allowed)
            conditions.append(f"{coding.name} is not {codes_in_words(coding, others, may_list=False)}")
        else:
            conditions.append(f"{coding.name} is {codes_in_words(coding, allowed)}")
    return list_in_words(conditions, max_items=len(conditions))


def widest_difference(
    coding: Coding, first: np.ndarray, second: np.ndarray, importance: np.ndarray | None = None
) -> np.ndarray:
    """Return the codes whose share differs most between two sets of rows, given each one's shares by code.

    They are one label, or all the amounts on one side of a cut. Of equal differences, a rise wins. Each label's
    difference is multiplied by any `importance` that it has.
    """
    changes = (second - first) * (1 if importance is None else importance)
    ordered = ordered_codes(coding)
    labels = np.setdiff1d(np.arange(changes.size), ordered) if ordered.size > 1 else np.arange(changes.size)
    # Amounts that have gone missing are no change among the amounts, so both sets are scaled to hold as many.
    totals = first[ordered].sum(), second[ordered].sum()
    below = (second[ordered] * totals[0] - first[ordered] * totals[1]).cumsum()[:-1] / (max(totals) or 1)
    differences = np.concatenate([changes[labels], below, -below])
    best = int(np.lexsort([differences > 0, np.abs(differences).round(9)])[-1])
    if best < labels.size:
        return labels[best : best + 1]
    is_above, cut = divmod(best - labels.size, below.size)
    return ordered[cut + 1 :] if is_above else ordered[: cut + 1]


def is_spread(first: np.ndarray, second: np.ndarray, codes: np.ndarray) -> bool:
    """Return whether one value holds so little of the difference between two sets of shares that it shows nothing."""
    changes = second - first
    return bool(codes.size == 1 and abs(changes[codes].sum()) < MIN_TELLING_SHARE * np.abs(changes).sum() / 2)
