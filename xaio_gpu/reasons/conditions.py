"""Runs of a feature's codes, such as a segment's conditions: as a user's values and ranges, and in words."""

import math
from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from ..common.figures import in_a_list
from ..encoding import bins
from ..encoding.codebook import Coding
from ..tables.columns import Unit
from ..text.identifiers import names_labels
from ..text.labels import show
from .phrases import value_in_words

_CLOSED = {(True, True): "both", (True, False): "left", (False, True): "right", (False, False): "neither"}


def ordered_codes(coding: Coding) -> np.ndarray:
    """Those of which ranges can be made, ascending."""
    has_order = coding.unit and not coding.pooled and (coding.edges is not None or not names_labels(coding.name))
    return coding.amount_codes if has_order else np.zeros(0, int)


def _typed(amount: float, unit: Unit) -> float | pd.Timestamp | pd.Timedelta:
    """An open end of dates or durations is the furthest that pandas has."""
    if unit == "number":
        return amount
    kind = pd.Timestamp if unit == "date" else pd.Timedelta
    if math.isinf(amount):
        return kind.max if amount > 0 else kind.min
    return kind(show(amount, unit))


def _ends(coding: Coding, codes: np.ndarray) -> tuple[bins.Edge | None, bins.Edge | None]:
    """Where a run of its amounts starts, and where what follows it does. None for an open end."""
    first, last = coding.amounts[codes[[0, -1]]].tolist()
    is_lowest = codes[0] == coding.amount_codes[0]
    is_highest = codes[-1] == coding.amount_codes[-1]
    if coding.edges is None:
        return None if is_lowest else bins.Edge(first), None if is_highest else bins.Edge(last, above=True)
    return None if is_lowest else coding.edges[int(first) - 1], None if is_highest else coding.edges[int(last)]


def _is_range(coding: Coding, codes: np.ndarray) -> bool:
    return codes.size > 1 or (coding.edges is not None and not np.isnan(coding.amounts[codes[0]]))


def as_value(coding: Coding, codes: np.ndarray) -> Hashable:
    """A label, None for missing, or a pandas Interval."""
    if not _is_range(coding, codes):
        return coding.labels[codes[0]]
    assert coding.unit is not None
    if coding.edges is None:
        first, last = coding.labels[codes[[0, -1]]] if coding.unit == "number" else coding.amounts[codes[[0, -1]]]
        return pd.Interval(_typed(first, coding.unit), _typed(last, coding.unit), "both")
    start, stop = _ends(coding, codes)
    low = _typed(start.value if start else -math.inf, coding.unit)
    high = _typed(stop.value if stop else math.inf, coding.unit)
    return pd.Interval(low, high, _CLOSED[not (start and start.above), not stop or stop.above])


def values_in_words(coding: Coding, codes: np.ndarray) -> str:
    """One value or a run of amounts, as it follows `is`."""
    if codes.size == 1:
        return value_in_words(coding, coding.labels[codes[0]])
    assert coding.unit is not None
    if coding.edges is None and codes.size == 2:
        return " or ".join(value_in_words(coding, label) for label in coding.labels[codes])
    start, stop = _ends(coding, codes)
    edges = [edge for edge in (start, stop) if edge]
    return bins.in_words(edges, int(start is not None), coding.unit) if edges else "not missing"


def in_words(codings: Sequence[Coding], codes: Sequence[np.ndarray]) -> str:
    """`sex is female, age is under 18 and class is 3`."""
    conditions = [f"{one.name} is {values_in_words(one, met)}" for one, met in zip(codings, codes, strict=True)]
    return in_a_list(conditions, most=len(conditions))
