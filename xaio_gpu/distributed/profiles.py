"""Small summaries of a partitioned column, from which `deciding` prepares it as a fit in memory would."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import dask
import numpy as np
import pandas as pd

from ..backends import Hardware, NumpyBackend
from ..backends.arrays import to_host
from ..prepare.columns import Coded, Numbers, Unit, as_amounts
from ..prepare.features import FEW_LEVELS, RARE_ROWS, are_integers, conversion_hint, objects
from .passes import Part, Passes, Reading, on_part
from .quantiles import POINTS, thinned
from .workers import Outcome


class View(NamedTuple):
    """A column, read as it is or, given a unit, as amounts written in text."""

    name: Hashable
    unit: Unit | None = None

    def read(self, part: Part) -> Numbers | Coded:
        column = part.column(self.name)
        if self.unit is None or isinstance(column, Numbers):
            return column
        amounts, unit = as_amounts([None, *column.values(np.arange(1, column.codes.size))])
        table = amounts if unit == self.unit else np.full(amounts.size, np.nan)
        return Numbers(table[to_host(part.backend.pack([column.codes]).values)], self.unit)

    def known(self, part: Part) -> np.ndarray:
        """The known numbers, as the floats that get binned."""
        column = self.read(part)
        values = to_host(column.values) if isinstance(column, Numbers) else np.zeros(0)
        return values[values == values] if values.dtype.kind == "f" else values.astype(np.float64)

    def counts(self, part: Part) -> pd.DataFrame:
        """Each known value's rows. Numbers are floats only if they must be, so that all partitions agree."""
        column = self.read(part) if part.rows else Numbers(np.zeros(0))
        if isinstance(column, Coded):
            rows = to_host(part.backend.tally(part.backend.pack([column.codes])))
            used = 1 + np.flatnonzero(rows[1:])
            values, rows = column.values(used), rows[used]
        else:
            numbers = to_host(column.values)
            distinct, rows = np.unique(numbers[numbers == numbers], return_counts=True)
            values = [int(value) if value % 1 == 0 else value for value in distinct.tolist()]
        bucket = pd.util.hash_array(np.array(list(map(str, values)), object)) >> np.uint64(1)
        return pd.DataFrame(
            {"value": pd.Series(objects(values), dtype=object), "rows": rows, "hash": bucket.astype(np.int64)}
        )


@dataclass(frozen=True)
class Profile:
    """What one pass learns of a column's known values."""

    known: int = 0
    few: frozenset[Any] | None = frozenset()  # the distinct values, if they are few
    unit: Unit | None = None  # None for labels
    dtype: Any = None
    whole: bool = True
    points: np.ndarray = field(default_factory=lambda: np.zeros(0, np.float32))
    repeats: int = 0  # within partitions: a lower bound
    declared: bool = False
    huge: bool = False  # whether it has integers past a float's precision
    categories: tuple[Any, ...] | None = None  # if there are not too many, and every partition has the same

    def as_labels(self) -> "Profile":
        """How a fit in memory reads huge integers if any row lacks one."""
        return replace(self, unit=None, dtype=None, few=self.few and frozenset(map(int, self.few)))


def profile(part: Part, view: View) -> Profile:
    """Of one partition."""
    column = view.read(part)
    if isinstance(column, Coded):
        rows = to_host(part.backend.tally(part.backend.pack([column.codes])))[1:]
        used, few = 1 + np.flatnonzero(rows), np.count_nonzero(rows) <= FEW_LEVELS
        order = (
            tuple(column.values(np.arange(1, rows.size + 1)))
            if column.declared and rows.size <= 10 * FEW_LEVELS
            else None
        )
        return Profile(
            int(rows.sum()),
            frozenset(column.values(used)) if few else None,
            declared=column.declared,
            huge=getattr(column.distinct.dtype, "kind", "") in ("i", "u") and not column.declared,
            categories=order,
        )
    values = to_host(column.values)
    known = values[values == values]
    distinct = pd.unique(known)
    floats = known if known.dtype.kind == "f" else known.astype(np.float64)
    ends = [[floats.min(), floats.max()]] if floats.size else []
    points = thinned(np.concatenate([floats[:: max(16, floats.size // POINTS)], *np.array(ends, floats.dtype)]))
    few_values = frozenset(distinct.tolist()) if distinct.size <= FEW_LEVELS else None
    huge = known.dtype.kind != "f" and bool((np.abs(floats) > 2**53).any())
    whole = column.unit == "number" and are_integers(known, NumpyBackend(memory_budget=0))
    return Profile(
        known.size, few_values, column.unit, values.dtype, whole, points, known.size - distinct.size, huge=huge
    )


def combine(name: Hashable, profiles: list[Profile]) -> Profile:
    """Of several partitions. One in which the column is all missing says nothing of its type."""
    present = [one for one in profiles if one.known] or profiles[:1]
    if any(one.huge and not one.unit for one in present):
        present = [one.as_labels() for one in present]
    if len({(one.unit, one.dtype == np.float32) for one in present}) > 1:
        raise ValueError(f"Column {name!r} has different types in different partitions. Convert it with astype.")
    first, sets = present[0], [one.few for one in present if one.few is not None]
    few = frozenset().union(*sets)
    return replace(
        first,
        known=sum(one.known for one in present),
        few=few if len(sets) == len(present) and len(few) <= FEW_LEVELS else None,
        dtype=first.unit
        and (
            np.dtype("u8")
            if any(one.dtype == "u8" for one in present)
            else np.result_type(*(one.dtype for one in present))
        ),
        whole=all(one.whole for one in present),
        points=thinned(np.concatenate([one.points for one in present])),
        repeats=sum(one.repeats for one in present),
        huge=any(one.huge for one in present),
        declared=all(one.declared for one in present),
        categories=first.categories if all(one.categories == first.categories for one in present) else None,
    )


@dataclass(frozen=True)
class Census:
    """A count of a column's levels. Rare ones stay on the workers, unless all were asked for."""

    levels: int
    small: Counter  # how many levels have each number of rows below RARE_ROWS
    listed: dict[Any, int]  # value: rows
    units: set[Unit]  # of the amounts among text
    words: list[Any]  # the first few values that are not amounts
    hints: set[str]


def _bucket(*pieces: pd.DataFrame) -> pd.Series:
    counts = pd.concat(pieces)
    codes, values = pd.factorize(counts["value"].to_numpy())
    return pd.Series(
        np.bincount(codes, counts["rows"], values.size).astype(np.int64), pd.Index(values, object, tupleize_cols=False)
    )


def _count_part(df: Any, hardware: Hardware, reading: Reading, view: View) -> pd.DataFrame:
    return on_part(df, hardware, reading, view.counts).result


def _tally(counts: pd.DataFrame, least: int, text: bool) -> Outcome:
    rows = _bucket(counts)
    values, units, words = rows.index.tolist(), set(), []
    for some in (values[: 10 * FEW_LEVELS], values) if text and values else ():
        amounts, unit = as_amounts(some)
        words = [some[i] for i in np.flatnonzero(np.isnan(amounts)) if str(some[i]).strip()]
        units = set() if np.isnan(amounts).all() else {unit}
        if len(words) > FEW_LEVELS:
            words = [None] * len(words)  # Only how many matters now, and they may be an identifier's.
            break
    hints = {conversion_hint(values[:9])} if text and values else set()
    small = Counter(rows[rows < RARE_ROWS].value_counts().to_dict())
    return Outcome(Census(rows.size, small, rows[rows >= least].to_dict(), units, words[: FEW_LEVELS + 1], hints))


def _add(parts: list[Census]) -> Census:
    words, levels = [word for part in parts for word in part.words], sum(part.levels for part in parts)
    return Census(
        levels,
        sum((part.small for part in parts), Counter()),
        {value: rows for part in parts for value, rows in part.listed.items()},
        set().union(*(part.units for part in parts)),
        words if len(words) <= FEW_LEVELS else [None] * (FEW_LEVELS + 1),
        set().union(*(part.hints for part in parts)),
    )


def census(passes: Passes, view: View, least: int, text: bool = False) -> Census:
    """Shuffle the partitions' counts so that each value is on one worker. List those with `least` rows or more."""
    meta = pd.DataFrame(
        {"value": pd.Series(dtype=object), "rows": np.zeros(0, np.int64), "hash": np.zeros(0, np.int64)}
    )
    with dask.config.set({"dataframe.convert-string": False}):
        counts = passes.columns([view.name]).map_partitions(
            _count_part, passes.workers.hardware, passes.reading, view, meta=meta, enforce_metadata=False
        )
        # Tasks, unlike the default peer-to-peer shuffle, carry values of any type.
        buckets = counts.shuffle("hash", shuffle_method="tasks").to_delayed()
    return passes.workers.merged([dask.delayed(_tally)(bucket, least, text) for bucket in buckets], _add)
