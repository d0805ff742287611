"""The groups or periods that a gap lies between, from the options `by` and `between`."""

import itertools
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ...backends.arrays import to_host
from ...common.errors import Option, OptionError
from ...encoding import bins
from ...encoding.codebook import Coding
from ...encoding.features import ColumnOptions, Feature, binned_feature
from ...encoding.roles import Roles
from ...profiling.decimal_marks import MarkFinder
from ...profiling.feature_coding import CodingContext, decide_column
from ...profiling.scope import ColumnReader, KeptRows, NumberReader, Scope, ScopeReader
from ...tables.column_forms import object_array
from ...tables.order_statistics import KnownValues
from ...tables.source import PassPlan, Source, add_up, request_pass
from ...tables.table import EMPTY_TABLE_MESSAGE
from ...text import periods
from ...text.labels import loose_key
from ...text.periods import DAY, Period

MAX_QUOTED_VALUES = 12
MIN_WHOLE_SPAN = 0.87  # A period at either end is incomplete if its rows span less of what is usual, as 6 days of 7 do.
SURROUNDING_DAYS = 28  # on either side of the periods, which show how days vary
MAX_GROUPS = 62  # Each step from one to the next takes about as long as a fit of its rows.
Between = Sequence[object] | str | None


@dataclass(frozen=True)
class GapGroups:
    """The groups of a gap in order: values of one column, or periods of its dates."""

    names: list[Hashable]
    coding: Coding  # It has a label for each group, and none for any other value.
    dates: Coding | None = None  # of periods: the column's own coding
    periods: Sequence[Period] = ()
    days: Sequence[float] = ()  # of periods: the start of each day in and around them, in seconds
    incomplete: Sequence[Hashable] = ()  # the periods at either end that were left out, as the table holds only a part

    @classmethod
    def of_periods(cls, dates: Coding, chosen: Sequence[Period], days: Sequence[float]) -> "GapGroups":
        """Return the groups whose coding has one bin for each period. Raise ValueError if any two overlap."""
        for earlier, later in itertools.pairwise(sorted(chosen, key=lambda period: period.start)):
            if later.start < earlier.stop:
                raise ValueError(f"The periods {earlier.name!r} and {later.name!r} overlap. Give ones that do not.")
        boundaries = sorted({end for period in chosen for end in (period.start, period.stop)})
        edges = list(map(bins.Edge, boundaries))
        all_labels = bins.bin_labels(edges, "date")
        labels = object_array([all_labels[boundaries.index(period.start) + 1] for period in chosen])
        coding = Coding(dates.name, labels, "date", edges, zone=dates.zone, spelling=dates.spelling)
        return cls([period.name for period in chosen], coding, dates, chosen, days)

    def pair(self, first: int, second: int) -> "GapGroups":
        """Return just two of the groups."""
        if len(self.names) == 2:
            return self
        if self.dates is not None:
            return self.of_periods(self.dates, [self.periods[first], self.periods[second]], self.days)
        labels = self.coding.labels[[first, second]]
        others = self.coding.distinct_variants.union(self.coding.labels).difference(labels)
        return GapGroups(labels.tolist(), replace(self.coding, labels=labels, distinct_variants=others))

    @property
    def surroundings(self) -> Coding:
        """The coding whose one label is all of `days`."""
        assert self.dates is not None
        return self.of_periods(self.dates, [Period("all", self.days[0], self.days[-1] + DAY)], self.days).coding

    @property
    def day_starts(self) -> np.ndarray:
        """The start of each day that lies in one of the periods, at least in part, in seconds."""
        days = np.array(self.days)
        return days[np.any([(days + DAY > period.start) & (days < period.stop) for period in self.periods], axis=0)]

    def check_sizes(self, rows: np.ndarray, *, is_weighted: bool) -> None:
        """Raise ValueError unless each group has at least 2 usable rows."""
        needs = "a target and a weight" if is_weighted else "a target"
        for name, count in zip(self.names, rows.astype(np.int64), strict=True):
            if count < 2:
                raise ValueError(
                    f"Column {self.coding.name!r} is {name!r} in {count} row(s) with {needs}. "
                    "Name groups that have at least 2 such rows each."
                )


def check_between(between: object) -> None:
    """Raise ValueError unless `between` is None, a length of period, or a sequence of two different values or more."""
    if between is None or (isinstance(between, str) and between.casefold() in periods.LENGTHS):
        return
    is_sequence = isinstance(between, Sequence) and not isinstance(between, str) and len(between) > 1
    if not is_sequence or len({loose_key(str(name)) for name in between}) < len(between):  # type: ignore[attr-defined, arg-type]
        raise OptionError(
            Option("between"),
            f" is {between!r}. Give two different values or more, such as ('May', 'June'), or for dates one of "
            f"{', '.join(map(repr, periods.LENGTHS))}.",
        )


def _parse_period(name: object, by: Hashable) -> Period:
    try:
        return periods.parse_period(name)
    except (ValueError, TypeError) as error:
        raise ValueError(
            f"Column {by!r} holds dates, and {name!r} is no period. Give one such as {periods.EXAMPLES}."
        ) from error


def _distinct_days(known: KnownValues) -> set[float]:
    backend = known.backend
    days = backend.apply(np.floor, backend.apply(np.divide, known.values, float(DAY)))
    return set(to_host(backend.distinct(days)).tolist())


def _incomplete_ends(periods_of_days: Sequence[Period], days: Sequence[float]) -> list[Period]:
    """Return each period at an end whose days span much less than most do, unless two would not remain."""
    days_in: dict[Period, list[float]] = {}
    for period, day in zip(periods_of_days, days, strict=True):
        days_in.setdefault(period, []).append(day)
    spans = {period: own[-1] - own[0] + 1 for period, own in days_in.items()}
    least = MIN_WHOLE_SPAN * np.quantile(list(spans.values()), 0.5, method="higher")
    incomplete = [period for period in (periods_of_days[0], periods_of_days[-1]) if spans[period] < least]
    return incomplete if len(spans) - len(incomplete) >= 2 else []


def _groups_of_dates(dates: Coding, between: Between, scope: Scope) -> PassPlan[GapGroups]:
    """Return the periods that `between` names or, if it is a length or None, all that have rows and are whole."""
    reader = NumberReader(ColumnReader.of_amounts(scope, dates))
    days = sorted((yield from request_pass(reader, _distinct_days, lambda parts: set().union(*parts))))
    incomplete = []
    if between is None or isinstance(between, str):
        dated = list(map(periods.day_of, days))
        length = between.casefold() if between else periods.usual_length(dated)
        periods_of_days = [periods.period_of(day, length) for day in dated]
        incomplete = _incomplete_ends(periods_of_days, days)
        chosen = [period for period in dict.fromkeys(periods_of_days) if period not in incomplete]
        if len(chosen) < 2:
            problem = f"All dates of column {dates.name!r} lie in one {length}. Name shorter periods in "
            raise OptionError(problem, Option("between"), ".")
    else:
        chosen = [_parse_period(name, dates.name) for name in between]
    first = max(min(period.start for period in chosen) // DAY - SURROUNDING_DAYS, days[0])
    last = min(max(period.stop for period in chosen) // DAY + SURROUNDING_DAYS, days[-1])
    in_bins = binned_feature(dates.name, [], "date", dates.is_float32).coding
    words = dates.labels[dates.amount_codes.size :]
    own = replace(in_bins, labels=object_array(["any", *words]), zone=dates.zone, spelling=dates.spelling)
    groups = GapGroups.of_periods(own, chosen, (np.arange(first, max(first, last) + 1) * DAY).tolist())
    return replace(groups, incomplete=[period.name for period in incomplete])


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


def _as_spelt_in_column(name: Any, values: Sequence[Hashable], by: Hashable) -> Hashable:
    """Return the one of a column's values that `name` means. None, or a name among unknown values, stays as it is."""
    if name is None or not values:
        return name
    matches = [value for value in values if value == name]
    matches = matches or [value for value in values if loose_key(value) == loose_key(name)]
    if not matches:
        raise ValueError(f"Column {by!r} has no value {name!r}. Its values are {_quoted(values)}.")
    return matches[0]


def _resolve_groups(by: Hashable, between: Between, context: CodingContext) -> PassPlan[GapGroups]:
    coding, values = yield from _coding_and_values(by, context)
    if coding and coding.unit == "date" and (between is not None or len(values) != 2):
        return (yield from _groups_of_dates(coding, between, context.scope))
    if isinstance(between, str):
        raise OptionError(f"Column {by!r} holds no dates. Name its values in ", Option("between"), ".")
    if between is None and len(values) != 2:
        content = f"the values {_quoted(values)}" if values else "many values"
        raise OptionError(f"Column {by!r} has {content}. Say in ", Option("between"), " which two to compare.")
    names = [_as_spelt_in_column(name, values, by) for name in between or values]
    labels = object_array(names)
    if coding is None or not values:
        return GapGroups(names, Coding(by, labels))
    others = frozenset(values).difference(names)  # They must not pass for other spellings of the groups.
    return GapGroups(names, replace(coding, labels=labels, distinct_variants=others))


def _count_records(scope: Scope, by: Hashable) -> PassPlan[int]:
    return (yield from request_pass(ScopeReader(scope, [by]), lambda rows: rows.records, add_up)) or 0


def find_groups(source: Source, by: Hashable, between: Between, roles: Roles) -> GapGroups:
    """Return the groups that `between` names in the column `by`, or raise ValueError if no row is in any.

    Without `between`, the column must hold dates, or have just two values.
    """
    all_rows = Scope()
    records = source.answer(_count_records(all_rows, by))
    if not records:
        raise ValueError(EMPTY_TABLE_MESSAGE)
    mark_finder = MarkFinder(source, roles.text_columns, roles.spelling)
    context = CodingContext(
        all_rows, records, source.is_distributed, True, roles.spelling, frozenset([by]), mark_finder
    )
    groups = source.answer(_resolve_groups(by, between, context))
    if len(groups.names) > MAX_GROUPS:
        problem = f" makes {len(groups.names):,} periods, and the limit is {MAX_GROUPS}. Name fewer, or longer ones."
        raise OptionError(Option("between"), problem)
    if not source.answer(_count_records(Scope(within=groups.coding), by)):
        names = " or ".join(map(repr, groups.names))
        raise ValueError(f"No row has {names} in column {by!r}. Name groups that have rows.")
    return groups
