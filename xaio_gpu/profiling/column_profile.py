"""The first look at a column: its type, and its values if they are few."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pandas as pd

from ..backends import PLAIN, Backend
from ..backends.arrays import Array
from ..tables.columns import CodedColumn, NumberColumn, Unit
from ..tables.order_statistics import merge_samples
from ..tables.source import PassPlan, ask
from ..text.labels import FEW_LEVELS
from .scope import ColumnReader, KeptColumn


@dataclass(frozen=True)
class LabelProfile:
    """Of a column of text or other objects."""

    few: frozenset[Hashable] | None  # its values if they are few, and perhaps some that no row has
    declared: bool = False  # as a Categorical
    categories: pd.Index | None = None  # if it is declared, and every partition has the same
    huge_integers: bool = False  # whether it is labels only because floats could not hold its integers and its gaps

    @property
    def is_empty(self) -> bool:
        """Whether every value is missing."""
        return self.few == frozenset()


@dataclass(frozen=True)
class NumberProfile:
    """Of a column of numbers, dates or durations. All but `has_gaps` is about the values that are not missing."""

    unit: Unit
    float_type: np.dtype | None  # None for integers, even if gaps have made floats of them
    has_gaps: bool
    rows: int = 0
    records: int = 0
    low: float = np.inf
    high: float = -np.inf
    whole: bool = True
    few: frozenset[float] | None = frozenset()  # its values if they are few, and perhaps some that no row has
    many: bool = False  # whether they are known to be more than a few
    sample: np.ndarray = field(default_factory=lambda: np.zeros(0))
    zone: str | None = None  # of dates

    @property
    def is_empty(self) -> bool:
        """Whether every value is missing."""
        return not self.rows

    @property
    def within_floats(self) -> bool:
        """Whether a float can hold every integer in its range."""
        return self.low >= -(2**53) and self.high <= 2**53

    @property
    def holds_integers(self) -> bool:
        """Whether they are whole numbers, and not just floats too large for a fraction."""
        return self.unit == "number" and self.whole and (self.float_type is None or self.within_floats)

    @property
    def single(self) -> bool:
        """Whether they are float32."""
        return self.float_type is not None and self.float_type == np.float32

    def in_order(self, values: Iterable) -> np.ndarray:
        """Some of the column's values, ascending and in its own precision."""
        if self.float_type is None:
            return np.array(sorted(map(int, values)), object)
        return np.array(sorted(values), self.float_type)


Profile = LabelProfile | NumberProfile


def _profile_labels(column: CodedColumn) -> LabelProfile:
    size = len(column.distinct)
    return LabelProfile(
        few=frozenset(column.values(np.arange(size))) if size <= FEW_LEVELS else None,
        declared=column.declared,
        categories=column.categories(),
        huge_integers=not column.declared and getattr(column.distinct.dtype, "kind", "") in ("i", "u"),
    )


def _few_numbers(column: NumberColumn, sample: np.ndarray, backend: Backend) -> frozenset[float] | None:
    if PLAIN.distinct(sample).size > FEW_LEVELS:  # The sample settles most columns without a sort.
        return None
    distinct = column.distinct(backend)
    return frozenset(distinct.tolist()) if distinct.size <= FEW_LEVELS else None


def _profile_numbers(column: NumberColumn, counts: Array | None, rows: int, backend: Backend) -> NumberProfile:
    float_type = None if column.are_integers else column.values.dtype
    present = column.present(backend)
    known = column.known(backend)
    if not known.size:
        return NumberProfile(column.unit, float_type, has_gaps=True)
    if present is not None:
        rows = known.size if counts is None else int(backend.compress(counts, present).sum())
    low, high = column.ends(backend)
    has_gaps = present is not None
    if column.is_narrow(backend):
        few = frozenset(range(int(low), int(high) + 1))
        ends = np.array([low, high], np.float64)
        return NumberProfile(column.unit, None, has_gaps, rows, known.size, low, high, few=few, sample=ends)

    sample = backend.sample(known)
    whole = column.are_integers or (PLAIN.are_whole(sample) and backend.are_whole(known))
    values = _few_numbers(column, sample, backend)
    floats = sample.astype(np.float64 if float_type is None else float_type)
    return NumberProfile(
        column.unit, float_type, has_gaps, rows, known.size, low, high, whole, values, values is None, floats
    )


def _profile(seen: KeptColumn) -> Profile:
    if isinstance(seen.column, CodedColumn):
        return _profile_labels(seen.column)
    return replace(_profile_numbers(seen.column, seen.counts, seen.rows, seen.backend), zone=seen.column.zone)


def _few_of_all(sets: list[frozenset | None]) -> frozenset | None:
    if None in sets:
        return None
    values: frozenset = frozenset().union(*sets)  # type: ignore[arg-type]
    return values if len(values) <= FEW_LEVELS else None


def _merge_labels(profiles: list[LabelProfile]) -> LabelProfile:
    categories = profiles[0].categories
    same = categories is not None and all(categories.equals(profile.categories) for profile in profiles)
    return LabelProfile(
        few=_few_of_all([profile.few for profile in profiles]),
        declared=all(profile.declared for profile in profiles),
        categories=categories if same else None,
        huge_integers=all(profile.huge_integers for profile in profiles),
    )


def _merge_numbers(profiles: list[NumberProfile]) -> NumberProfile:
    float_types = [profile.float_type for profile in profiles if profile.float_type is not None]
    return NumberProfile(
        unit=profiles[0].unit,
        float_type=float_types[0] if float_types else None,
        has_gaps=any(profile.has_gaps for profile in profiles),
        rows=sum(profile.rows for profile in profiles),
        records=sum(profile.records for profile in profiles),
        low=min(profile.low for profile in profiles),
        high=max(profile.high for profile in profiles),
        whole=all(profile.whole for profile in profiles),
        few=_few_of_all([profile.few for profile in profiles]),
        many=any(profile.many for profile in profiles),
        sample=merge_samples([profile.sample for profile in profiles]),
        zone=profiles[0].zone,
    )


def _merge(name: Hashable, profiles: list[Profile]) -> Profile:
    # A partition in which the column is all missing says nothing of its type.
    telling = [profile for profile in profiles if not profile.is_empty] or profiles[:1]
    labels = [profile for profile in telling if isinstance(profile, LabelProfile)]
    numbers = [profile for profile in telling if isinstance(profile, NumberProfile)]
    if not numbers:
        return _merge_labels(labels)
    if labels and all(profile.huge_integers for profile in labels):
        return LabelProfile(few=None, huge_integers=True)
    if labels or len({(profile.unit, profile.single, profile.zone) for profile in numbers}) > 1:
        raise ValueError(f"Column {name!r} has different types in different partitions. Convert it with astype.")
    merged = _merge_numbers(numbers)
    return replace(merged, has_gaps=merged.has_gaps or len(telling) < len(profiles))


def survey(view: ColumnReader) -> PassPlan[tuple[ColumnReader, Profile]]:
    """The column's profile, and the view under which all its partitions are of that kind."""
    profile = yield from ask(view, _profile, partial(_merge, view.name))
    if profile is None:
        return view, LabelProfile(few=frozenset())
    if isinstance(profile, NumberProfile):
        needs_labels = profile.float_type is None and profile.has_gaps and not profile.within_floats
    else:
        needs_labels = profile.huge_integers
    if needs_labels and view.read_as is None:
        return (yield from survey(replace(view, read_as="labels")))
    return view, profile
