"""The two groups or periods that a gap lies between, from the options `by` and `between`."""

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
from ...encoding.roles import Roles
from ...profiling.decimal_marks import MarkFinder
from ...profiling.feature_coding import CodingContext, decide_column
from ...profiling.scope import KeptRows, Scope, ScopeReader
from ...tables.column_forms import object_array
from ...tables.source import PassPlan, Source, add_up, request_pass
from ...tables.table import EMPTY_TABLE_MESSAGE
from ...text.labels import loose_key

MAX_QUOTED_VALUES = 12


class GroupPair(NamedTuple):
    """The two groups of a gap: two values of one column, or two periods of its dates."""

    names: tuple[Hashable, Hashable]
    coding: Coding  # It has a label for each of the two, and none for any other value.


def check_between(between: object) -> None:
    """Raise ValueError unless `between` is None, or a sequence of two different values."""
    if between is None:
        return
    is_pair = isinstance(between, Sequence) and not isinstance(between, str) and len(between) == 2
    if not is_pair or loose_key(between[0]) == loose_key(between[1]):  # type: ignore[index]
        raise ValueError(f"between is {between!r}. Give two different values, such as ('May', 'June').")


def _parse_period(name: Hashable, by: Hashable) -> pd.Period:
    """Return the period that a text such as "2024-05" names, or the day of a date."""
    not_a_period = ValueError(f"Column {by!r} holds dates, and {name!r} is no period. Give one such as '2024-05'.")
    try:
        period = pd.Period(name, "D") if isinstance(name, datetime.date) else pd.Period(name)
    except (ValueError, TypeError) as error:
        raise not_a_period from error
    if not period.year > 1:  # pandas puts a month with no year in the year 1.
        raise not_a_period
    return period


def _pair_of_periods(dates: Coding, between: Sequence[Hashable]) -> GroupPair:
    """Return the pair whose coding has one bin for each of two periods. Raise ValueError if these overlap."""
    periods = [_parse_period(name, dates.name) for name in between]
    starts = [period.start_time.isoformat() for period in periods]
    stops = [(period + 1).start_time.isoformat() for period in periods]
    if max(starts) < min(stops):
        raise ValueError(f"The periods {between[0]!r} and {between[1]!r} overlap. Give two that do not.")
    boundaries = sorted({*starts, *stops})
    edges = bins.parse_edges(boundaries, "date", None)
    all_labels = bins.bin_labels(edges, "date")
    labels = object_array([all_labels[boundaries.index(start) + 1] for start in starts])
    coding = Coding(dates.name, labels, "date", edges, zone=dates.zone, spelling=dates.spelling)
    return GroupPair((between[0], between[1]), coding)


def _count_by_code(feature: Feature, rows: KeptRows) -> np.ndarray:
    counts = to_host(rows.backend.tally_combinations([rows.codes_of(feature)]))
    rows.forget_codes()
    return np.pad(counts, (0, feature.coding.labels.size - counts.size))


def _coding_and_values(by: Hashable, context: CodingContext) -> PassPlan[tuple[Coding | None, list[Hashable]]]:
    """Return a column's coding, or None for an identifier, and its values, or none if they are binned or pooled."""
    feature = yield from decide_column(by, ColumnOptions(), context)
    if not isinstance(feature, Feature):
        return None, []
    coding = feature.coding
    counts = yield from request_pass(ScopeReader(context.scope, [by]), partial(_count_by_code, feature), add_up)
    if coding.merges_values:
        return coding, []
    return coding, [label for label, count in zip(coding.labels, counts, strict=True) if count and label is not None]


def _quoted(values: Sequence[Hashable]) -> str:
    text = ", ".join(map(repr, values[:MAX_QUOTED_VALUES]))
    return f"{text}, …" if len(values) > MAX_QUOTED_VALUES else text


def _as_spelt_in_column(name: Hashable, values: Sequence[Hashable], by: Hashable) -> Hashable:
    """Return the one of a column's values that `name` means. None, or a name among unknown values, stays as it is."""
    if name is None or not values:
        return name
    matches = [value for value in values if value == name]
    matches = matches or [value for value in values if loose_key(value) == loose_key(name)]
    if not matches:
        raise ValueError(f"Column {by!r} has no value {name!r}. Its values are {_quoted(values)}.")
    return matches[0]


def _resolve_pair(by: Hashable, between: Sequence[Hashable] | None, context: CodingContext) -> PassPlan[GroupPair]:
    coding, values = yield from _coding_and_values(by, context)
    if between is None and len(values) != 2:
        content = f"the values {_quoted(values)}" if values else "many values"
        raise OptionError(f"Column {by!r} has {content}. Say in ", Option("between"), " which two to compare.")
    if between is not None and coding and coding.unit == "date":
        return _pair_of_periods(coding, between)
    first, second = (_as_spelt_in_column(name, values, by) for name in between or values)
    labels = object_array([first, second])
    if coding is None or not values:
        return GroupPair((first, second), Coding(by, labels))
    others = frozenset(values) - {first, second}  # They must not pass for other spellings of the two.
    return GroupPair((first, second), replace(coding, labels=labels, distinct_variants=others))


def _count_records(scope: Scope, by: Hashable) -> PassPlan[int]:
    return (yield from request_pass(ScopeReader(scope, [by]), lambda rows: rows.records, add_up)) or 0


def find_pair(source: Source, by: Hashable, between: Sequence[Hashable] | None, roles: Roles) -> GroupPair:
    """Return the two groups that `between` names in the column `by`, or raise ValueError if no row is in either.

    Without `between`, the column must have just two values.
    """
    all_rows = Scope()
    records = source.answer(_count_records(all_rows, by))
    if not records:
        raise ValueError(EMPTY_TABLE_MESSAGE)
    mark_finder = MarkFinder(source, roles.text_columns, roles.spelling)
    context = CodingContext(
        all_rows, records, source.is_distributed, True, roles.spelling, frozenset([by]), mark_finder
    )
    pair = source.answer(_resolve_pair(by, between, context))
    if not source.answer(_count_records(Scope(within=pair.coding), by)):
        first, second = pair.names
        raise ValueError(f"No row has {first!r} or {second!r} in column {by!r}. Name two groups that have rows.")
    return pair
