"""The first pass over a column, which finds its type and range, and its values if they are few."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pandas as pd

from ..backends import NUMPY
from ..tables.column_forms import CodedColumn, NumberColumn, Unit
from ..tables.order_statistics import KnownValues, merge_samples
from ..tables.source import PassPlan, request_pass
from ..text.labels import MAX_FEW_LEVELS
from .scope import ColumnReader, KeptColumn


@dataclass(frozen=True)
class LabelProfile:
    """The profile of a column of text or other objects."""

    few_values: frozenset[Hashable] | None  # None if over MAX_FEW_LEVELS; may include values that no row has
    is_categorical: bool = False  # whether it is a Categorical
    categories: pd.Index | None = None  # of a Categorical, if every partition has the same ones
    has_huge_integers: bool = False  # whether it has gaps and integers beyond 2^53, which floats would merge

    @property
    def is_empty(self) -> bool:
        """Whether every value is missing."""
        return self.few_values == frozenset()


@dataclass(frozen=True)
class NumberProfile:
    """The profile of a column of numbers, dates or durations. Every field but `has_gaps` ignores missing values."""

    unit: Unit
    float_type: np.dtype | None  # None for integers, even if gaps have made floats of them
    has_gaps: bool  # whether any value is missing
    rows: int = 0
    records: int = 0  # the size of its `KnownValues`, in all partitions
    low: float = np.inf
    high: float = -np.inf
    is_whole: bool = True  # whether every value is a whole number
    few_values: frozenset[float] | None = frozenset()  # None if not known to be few; may include unused ones
    has_many_values: bool = False  # whether it is known to have over MAX_FEW_LEVELS values
    sample: np.ndarray = field(default_factory=lambda: np.zeros(0))  # some values, to guide the quantile search
    zone: str | None = None  # the time zone of dates

    @property
    def is_empty(self) -> bool:
        """Whether every value is missing."""
        return not self.rows

    @property
    def fits_float64(self) -> bool:
        """Whether a float64 holds every integer in the column's range exactly."""
        return self.low >= -(2**53) and self.high <= 2**53

    @property
    def holds_integers(self) -> bool:
        """Whether the column holds whole numbers, and not just floats that are too large to have a fraction."""
        return self.unit == "number" and self.is_whole and (self.float_type is None or self.fits_float64)

    @property
    def is_float32(self) -> bool:
        """Whether the column is float32."""
        return self.float_type is not None and self.float_type == np.float32

    def sort_values(self, values: Iterable) -> np.ndarray:
        """Return some of the column's values in ascending order, as Python integers or in the column's float type."""
        if self.float_type is None:
            return np.array(sorted(map(int, values)), object)
        return np.array(sorted(values), self.float_type)


Profile = LabelProfile | NumberProfile


def _profile_labels(column: CodedColumn) -> LabelProfile:
    size = len(column.distinct)
    return LabelProfile(
        few_values=frozenset(column.values(np.arange(size))) if size <= MAX_FEW_LEVELS else None,
        is_categorical=column.is_categorical,
        categories=column.categories(),
        has_huge_integers=not column.is_categorical and getattr(column.distinct.dtype, "kind", "") in ("i", "u"),
    )


def _profile_numbers(column: NumberColumn, kept: KeptColumn) -> NumberProfile:
    """Profile one partition's numbers."""
    backend = kept.backend
    float_type = None if column.are_integers else column.values.dtype
    profile = partial(NumberProfile, column.unit, float_type, zone=column.zone)
    if column.has_narrow_range(backend):
        low, high = column.min_max(backend)
        few = frozenset(range(int(low), int(high) + 1))
        return profile(False, kept.rows, len(few), low, high, few_values=few, sample=np.array([low, high], np.float64))

    known = KnownValues.of(column, kept.counts, backend)
    if not known.values.size:
        return profile(has_gaps=True)
    rows = known.values.size if known.counts is None else int(known.counts.sum())
    sample = known.backend.sample(known.values)
    whole = column.are_integers or (NUMPY.are_whole(sample) and known.backend.are_whole(known.values))
    values = None
    if counted := column.count_if_few(backend, kept.counts):
        distinct, _ = counted
        low, high = distinct[[0, -1]].tolist()
        values = frozenset(distinct.tolist()) if distinct.size <= MAX_FEW_LEVELS else None
    else:
        low, high = column.min_max(backend)
    return profile(rows < kept.rows, rows, known.values.size, low, high, whole, values, values is None, sample.copy())


def _profile(kept: KeptColumn) -> Profile:
    return _profile_labels(kept.column) if isinstance(kept.column, CodedColumn) else _profile_numbers(kept.column, kept)


def _merge_few_values(sets: list[frozenset | None]) -> frozenset | None:
    if None in sets:
        return None
    values: frozenset = frozenset().union(*sets)  # type: ignore[arg-type]
    return values if len(values) <= MAX_FEW_LEVELS else None


def _merge_labels(profiles: list[LabelProfile]) -> LabelProfile:
    categories = profiles[0].categories
    same = categories is not None and all(categories.equals(profile.categories) for profile in profiles)
    return LabelProfile(
        few_values=_merge_few_values([profile.few_values for profile in profiles]),
        is_categorical=all(profile.is_categorical for profile in profiles),
        categories=categories if same else None,
        has_huge_integers=all(profile.has_huge_integers for profile in profiles),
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
        is_whole=all(profile.is_whole for profile in profiles),
        few_values=_merge_few_values([profile.few_values for profile in profiles]),
        has_many_values=any(profile.has_many_values for profile in profiles),
        sample=merge_samples([profile.sample for profile in profiles]),
        zone=profiles[0].zone,
    )


def _merge(name: Hashable, profiles: list[Profile]) -> Profile:
    """Merge the partitions' profiles. Raise ValueError if the column's type differs between them."""
    # A partition in which the column is all missing says nothing of its type.
    non_empty = [profile for profile in profiles if not profile.is_empty] or profiles[:1]
    labels = [profile for profile in non_empty if isinstance(profile, LabelProfile)]
    numbers = [profile for profile in non_empty if isinstance(profile, NumberProfile)]
    if not numbers:
        return _merge_labels(labels)
    if labels and all(profile.has_huge_integers for profile in labels):
        return LabelProfile(few_values=None, has_huge_integers=True)
    if labels or len({(profile.unit, profile.is_float32, profile.zone) for profile in numbers}) > 1:
        raise ValueError(f"Column {name!r} has different types in different partitions. Convert it with astype.")
    merged = _merge_numbers(numbers)
    return replace(merged, has_gaps=merged.has_gaps or len(non_empty) < len(profiles))


def profile_column(reader: ColumnReader) -> PassPlan[tuple[ColumnReader, Profile]]:
    """Return a reader under which all the column's partitions have one type, and the column's profile.

    The reader is the one given, unless the column has gaps and integers beyond 2^53. Those are read as labels.
    """
    profile = yield from request_pass(reader, _profile, partial(_merge, reader.name))
    if profile is None:
        return reader, LabelProfile(few_values=frozenset())
    if isinstance(profile, NumberProfile):
        needs_labels = profile.float_type is None and profile.has_gaps and not profile.fits_float64
    else:
        needs_labels = profile.has_huge_integers
    if needs_labels and reader.read_as is None:
        return (yield from profile_column(replace(reader, read_as="labels")))
    return reader, profile
