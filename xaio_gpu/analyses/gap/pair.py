"""The two groups or periods that a gap lies between."""

import datetime
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...backends.arrays import to_host
from ...common.errors import Option, OptionError
from ...encoding import bins
from ...encoding.codebook import Coding
from ...encoding.features import ColumnOptions, Feature
from ...profiling.feature_coding import CodingContext, decide_column
from ...profiling.scope import KeptRows, Scope, ScopeReader
from ...tables.columns import objects
from ...tables.source import PassPlan, add_up, ask
from ...tables.table import EMPTY
from ...text.labels import loose_key
from ...text.spelling import Spelling


class GroupPair(NamedTuple):
    """Two values of one column."""

    names: tuple[Hashable, Hashable]
    coding: Coding  # with a label for each, and none for any other value


def check_between(between: object) -> None:
    """Raise ValueError unless it is None, or two different values."""
    is_pair = isinstance(between, Sequence) and not isinstance(between, str) and len(between) == 2
    if between is not None and not (is_pair and loose_key(between[0]) != loose_key(between[1])):  # type: ignore[index]
        raise ValueError(f"between is {between!r}. Give two different values, such as ('May', 'June').")


def _as_period(name: Hashable, by: Hashable) -> pd.Period:
    no_period = ValueError(f"Column {by!r} holds dates, and {name!r} is no period. Give one such as '2024-05'.")
    try:
        period = pd.Period(name, "D") if isinstance(name, datetime.date) else pd.Period(name)
    except (ValueError, TypeError) as error:
        raise no_period from error
    if not period.year > 1:  # pandas puts a month with no year in the year 1.
        raise no_period
    return period


def _of_periods(dates: Coding, between: Sequence[Hashable]) -> GroupPair:
    periods = [_as_period(name, dates.name) for name in between]
    ends = [[(period + later).start_time.isoformat() for later in (0, 1)] for period in periods]
    if max(start for start, _ in ends) < min(stop for _, stop in ends):
        raise ValueError(f"The periods {between[0]!r} and {between[1]!r} overlap. Give two that do not.")
    moments = sorted({moment for both in ends for moment in both})
    edges = bins.given_edges(moments, "date", None)
    all_labels = bins.labels(edges, "date")
    labels = objects([all_labels[moments.index(start) + 1] for start, _ in ends])
    coding = Coding(dates.name, labels, "date", edges, zone=dates.zone, spelling=dates.spelling)
    return GroupPair((between[0], between[1]), coding)


def _own_values(by: Hashable, setting: CodingContext) -> PassPlan[tuple[Coding | None, list[Hashable]]]:
    """The column's coding, unless it is an identifier; and its values, if they are few."""
    decided = yield from decide_column(by, ColumnOptions(), setting)
    if not isinstance(decided, Feature):
        return None, []
    coding = decided.coding
    rows = yield from ask(ScopeReader(setting.scope, [by]), partial(_count_rows, decided), add_up)
    values = [label for label, count in zip(coding.labels, rows, strict=True) if count and label is not None]
    return coding, [] if coding.blurs else values


def _count_rows(feature: Feature, rows: KeptRows) -> np.ndarray:
    counted = to_host(rows.backend.tally_together([rows.coded(feature)]))
    rows.forget_codes()
    return np.pad(counted, (0, feature.coding.labels.size - counted.size))


def _listed(values: Sequence[Hashable]) -> str:
    return ", ".join([*map(repr, values[:12]), *["…"] * (len(values) > 12)])


def _as_in_the_column(name: Hashable, values: Sequence[Hashable], by: Hashable) -> Hashable:
    if name is None or not values:
        return name
    alike = [value for value in values if value == name] or [one for one in values if loose_key(one) == loose_key(name)]
    if not alike:
        raise ValueError(f"Column {by!r} has no value {name!r}. Its values are {_listed(values)}.")
    return alike[0]


def _pair_of(by: Hashable, between: Sequence[Hashable] | None, setting: CodingContext) -> PassPlan[GroupPair]:
    coding, values = yield from _own_values(by, setting)
    if between is None and len(values) != 2:
        has = f"the values {_listed(values)}" if values else "many values"
        raise OptionError(f"Column {by!r} has {has}. Say in ", Option("between"), " which two to compare.")
    if between is not None and coding and coding.unit == "date":
        return _of_periods(coding, between)
    first, second = (_as_in_the_column(name, values, by) for name in between or values)
    labels = objects([first, second])
    if coding is None or not values:
        return GroupPair((first, second), Coding(by, labels))
    others = frozenset(values) - {first, second}  # They must not pass for other spellings of the two.
    return GroupPair((first, second), replace(coding, labels=labels, apart=others))


def _count_lines(scope: Scope, by: Hashable) -> PassPlan[int]:
    return (yield from ask(ScopeReader(scope, [by]), lambda rows: rows.records, add_up)) or 0


def find_pair(
    by: Hashable, between: Sequence[Hashable] | None, said: Spelling, *, travels: bool
) -> PassPlan[GroupPair]:
    """Without `between`, the column must have just two values. Raises ValueError if no row has them."""
    everyone = Scope()
    lines = yield from _count_lines(everyone, by)
    if not lines:
        raise ValueError(EMPTY)
    pair = yield from _pair_of(by, between, CodingContext(everyone, lines, travels, True, said, frozenset([by])))
    if not (yield from _count_lines(Scope(within=pair.coding), by)):
        first, second = pair.names
        raise ValueError(f"No row has {first!r} or {second!r} in column {by!r}. Name two groups that have rows.")
    return pair
