"""The sums of new rows from which drift is measured: by each column's values, of Shapley values, and of residuals.

The sums of a feed's parts add up exactly, so the result does not depend on how the feed is split.
"""

from collections import Counter
from collections.abc import Hashable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

MAX_NEW_LABELS = 1000  # A column with more labels that the fit did not list gets none of them named.


class ColumnSums(NamedTuple):
    """The weight of some new rows by one column's values, as exact sums."""

    cells: np.ndarray  # of each fitted code within the fitted range, of all other values, and of those out of range
    as_fitted: np.ndarray  # that counts as each fitted code, and last as none
    states: np.ndarray  # in each ValueState
    new_labels: Counter[Hashable] | None  # of each label that has no code of its own; None if they are too many


class ResidualSums(NamedTuple):
    """Four weighted, exact sums over the new rows that have a target: of 1, the worth, the residual and its square.

    The worth is taken less the base value. It and the residual are in units of the target's scale.
    """

    rows: int
    by_side: np.ndarray  # [solved class, sum, whether the worth is above the base value]
    by_code: dict[Hashable, np.ndarray]  # per column, [solved class, sum, code as in `ColumnSums.as_fitted`]


class DriftSums(NamedTuple):
    """The exact sums of one group of new rows."""

    rows: int
    weight: int
    squared_weight: int
    columns: dict[Hashable, ColumnSums]  # by the name of a watched column that the rows hold
    values: np.ndarray  # [feature, solved class]: of the weighted Shapley values, in units of the target's scale
    squared_worth: np.ndarray  # [solved class]: of the weighted square of the sum of those
    residuals: ResidualSums | None  # None if no row has a target
    odd_targets: dict[Hashable, int]  # the rows by each target that the fit cannot take; None pools the last of many


class DriftCounts(NamedTuple):
    """The sums of some new rows, by group. Without a column of groups, all rows are in the group None."""

    groups: dict[Hashable, DriftSums]
    is_weighted: bool


def added(first: Any, second: Any) -> Any:
    """Return two sums of one kind added up, field by field and key by key. None stands for no rows."""
    if first is None or second is None:
        return second if first is None else first
    if isinstance(first, ColumnSums):
        labels = None if first.new_labels is None or second.new_labels is None else first.new_labels + second.new_labels
        is_few = labels is not None and len(labels) <= MAX_NEW_LABELS
        return ColumnSums._make([*map(np.add, first[:-1], second[:-1]), labels if is_few else None])
    if isinstance(first, dict):
        return {key: added(first.get(key), second.get(key)) for key in first | second}
    return type(first)(*map(added, first, second)) if isinstance(first, tuple) else first + second


def merge(parts: Sequence[DriftCounts | None]) -> DriftCounts | None:
    """Return the total counts of several parts of one table. None stands for no rows."""
    return reduce(added, parts, None)
