"""What becomes of each feature column: kept as it is, binned, pooled, or left out as an identifier."""

import numbers
import re
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..backends import Backend
from ..backends.arrays import Array, Codes, code_type, to_host
from . import bins
from .columns import Coded, Numbers, Unit, as_amounts
from .ordered import Ordered, distinct

FEW_LEVELS = 20  # A column with no more distinct values is never altered.
RARE_ROWS = 20  # In any other, a text value with fewer rows is pooled.
DEFAULT_BINS = 5
MISSING, OTHER = "<missing>", "<other>"

# The end of the name of a column whose numbers are names, not amounts.
_NAMING = re.compile(
    r"((?i:(^|[\W_])(id|key|no|nr|number|code|zip|ticket)|(account|client|customer|order|passenger|user|zip)(id|code))"
    r"|[a-z](I[dD]|Key|No|Number|Code))\W*$"
)


@dataclass(frozen=True)
class Treatment:
    """What the user asked for one column."""

    count: int = DEFAULT_BINS
    forced: bool = False  # bin it, however few its values and whatever they look like
    edges: Iterable[Any] | None = None
    untouched: bool = False


@dataclass(frozen=True)
class Feature:
    """A coded column. Missing is a value of its own."""

    name: Hashable
    codes: Codes
    labels: np.ndarray  # objects, per code, in their natural order; None for missing
    action: str = "kept"
    detail: str = ""
    unit: Unit | None = None  # if it was read as amounts
    edges: list[bins.Edge] | None = None
    single: bool = False  # whether it was float32

    def keep(self, used: np.ndarray, backend: Backend) -> "Feature":
        """Drop the codes that no row has."""
        (kept,) = np.nonzero(used)
        if kept[-1] - kept[0] + 1 == kept.size:
            codes = Codes(self.codes.values, kept.size, self.codes.offset + int(kept[0]))
        else:
            codes = backend.recode(self.codes, np.maximum(np.cumsum(used) - 1, 0))
        return replace(self, codes=codes, labels=self.labels[kept])


@dataclass(frozen=True)
class Identifier:
    """A column that only tells rows apart."""

    name: Hashable
    reason: str


def natural_key(value: Any) -> tuple:
    """Sorts values of any mix of types: numbers by size, then the rest by their text."""
    return (0, value) if isinstance(value, numbers.Real) else (1, str(value), type(value).__name__)


def value_names(name: Hashable, labels: np.ndarray) -> list[str]:
    """`<feature>_<value>` for each label."""
    return [f"{name}_{MISSING if label is None else label}" for label in labels]


def objects(values: list[Any]) -> np.ndarray:
    """A flat array of Python objects, tuples included."""
    return np.fromiter(values, object, len(values))


def encode(name: Hashable, column: Numbers | Coded, wish: Treatment, backend: Backend) -> Feature | Identifier:
    """Code one column. Neither the codes nor the labels depend on the order of the rows."""
    if isinstance(column, Coded):
        return _encode_levels(name, column, wish, backend)
    feature = _encode_numbers(name, column, wish, backend)
    if isinstance(feature, Identifier):
        return feature
    return replace(feature, unit=column.unit, single=column.values.dtype == np.float32)


def _encode_numbers(name: Hashable, column: Numbers, wish: Treatment, backend: Backend) -> Feature | Identifier:
    xp, values = backend.xp, column.values
    if values.dtype.kind == "i" and not wish.forced:
        low, high = int(values.min()), int(values.max())
        if high - low < FEW_LEVELS:
            return Feature(name, Codes(values, high - low + 1, low), objects(list(range(low, high + 1))))

    known = values
    if values.dtype.kind == "f" and not bool((present := values == values).all()):
        known = values[present]
    sample = known[:: 1 + known.size // 1000]
    whole = column.unit == "number" and _are_whole(sample, xp) and _are_whole(known, xp)
    as_levels = wish.untouched or (whole and bool(_NAMING.search(str(name))))

    if not wish.forced and (as_levels or distinct(sample, backend).size <= FEW_LEVELS):
        levels = distinct(known, backend)
        if as_levels and levels.size > max(FEW_LEVELS, values.size / 2) and not wish.untouched:
            return Identifier(
                name, f"by its name its numbers are labels, and {levels.size:,} of {values.size:,} differ"
            )
        if as_levels or levels.size <= FEW_LEVELS:
            # pandas turns integers into floats to make room for NaN.
            labels = _labels(to_host(levels), column, as_integers=whole and known.size < values.size)
            feature = Feature(name, backend.digitize(values, levels[1:]), objects([*(labels or [None]), None]))
            return feature if levels.size <= FEW_LEVELS or wish.untouched else _pool(feature, backend)

    if values.dtype.kind != "f":
        values = known = values.astype(np.float64)
    ordered = Ordered(known, backend)
    if not wish.forced and whole and _too_dense_for_chance(ordered) and ordered.never_repeats():
        return Identifier(
            name, f"its {ordered.size:,} whole numbers lie close together and never repeat, like a counter"
        )
    if wish.edges is None:
        edges = bins.quantile_edges(ordered, wish.count, column.unit)
    else:
        try:
            edges = bins.given_edges(wish.edges, column.unit)
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"The edges for column {name!r} are {wish.edges!r}: {error}. Give {column.unit}s in ascending order."
            ) from error
    codes = backend.digitize(values, backend.put(bins.thresholds(edges, values.dtype)))
    return Feature(name, codes, objects([*bins.labels(edges, column.unit), None]), "binned", edges=edges)


def _are_whole(values: Array, xp: Any) -> bool:
    return values.dtype.kind != "f" or bool(((xp.rint(values) == values) & (xp.abs(values) <= 2.0**53)).all())


def _too_dense_for_chance(ordered: Ordered) -> bool:
    """Whether whole numbers are about consecutive, or so close that measurements would repeat 12 times or more."""
    rows = ordered.size
    middle_half = ordered.at(3 * rows // 4) - ordered.at(rows // 4)
    return middle_half <= max(3 * rows // 4 - rows // 4, rows**2 / (8 * 12))


def _labels(distinct: np.ndarray, column: Numbers, as_integers: bool) -> list[Any]:
    if column.unit != "number":
        return [bins.show(value, column.unit) for value in distinct.tolist()]
    if distinct.dtype.kind != "f" or as_integers:
        return [int(value) for value in distinct.tolist()]
    return [float(str(value)) + 0.0 for value in distinct]  # keeps a float32's short spelling; −0.0 becomes 0.0


def _encode_levels(name: Hashable, column: Coded, wish: Treatment, backend: Backend) -> Feature | Identifier:
    named = np.arange(1, min(column.codes.size, FEW_LEVELS + 2))
    levels = named.size
    if levels > FEW_LEVELS or wish.forced:
        counts = backend.tally(backend.pack([column.codes]))[1:]
        used, rows = backend.xp.flatnonzero(counts) + 1, column.codes.values.size
        levels, many = used.size, used.size > FEW_LEVELS and not wish.untouched
        if (wish.forced or (many and not column.declared)) and (amounts := read_amounts(column, used, backend)):
            return _encode_amounts(name, column, *amounts, wish, backend)
        if wish.forced:
            examples = column.values(to_host(used[:3]))
            raise ValueError(f"Column {name!r} holds {examples}, and cannot be binned. Remove it from bins.")
        if many and levels > rows / 2 and int(counts[counts < RARE_ROWS].sum()) >= 0.9 * rows:
            return Identifier(name, f"it has {levels:,} different values in {rows:,} rows")
        # Rare values are never fetched: there may be millions, and they may be on the GPU.
        named = to_host(used[counts[used - 1] >= RARE_ROWS] if many else used)

    values = column.values(named)
    if column.declared and named.size == column.codes.size - 1:
        return Feature(name, column.codes, objects([None, *values]))
    order = range(named.size) if column.declared else sorted(range(named.size), key=lambda i: natural_key(values[i]))
    new = np.full(column.codes.size, named.size + 1)
    new[0], new[named[order]] = 0, np.arange(named.size) + 1
    labels = [None, *(values[i] for i in order), OTHER][: new.max() + 1]
    feature = Feature(name, backend.recode(column.codes, new), objects(labels))
    return feature if named.size == levels else _pooled(feature, levels - named.size, levels)


def _pool(feature: Feature, backend: Backend) -> Feature:
    """Pool the rare values of a numeric column, whose last code is missing."""
    counts = to_host(backend.tally(backend.pack([feature.codes])))
    named = np.append(counts[:-1] >= RARE_ROWS, True)
    if named.all():
        return feature
    codes = backend.recode(feature.codes, np.where(named, np.cumsum(named) - 1, named.sum()))
    pooled = replace(feature, codes=codes, labels=objects([*feature.labels[named], OTHER]))
    return _pooled(pooled, int((~named).sum()), named.size - 1)


def _pooled(feature: Feature, rare: int, levels: int) -> Feature:
    detail = f"{rare:,} of {levels:,} values have under {RARE_ROWS} rows each, and count as {OTHER}"
    return replace(feature, action="pooled", detail=detail)


def read_amounts(column: Coded, used: Array, backend: Backend) -> tuple[Numbers, dict[int, Any]] | None:
    """The column as numbers, and its few other values by code; None if it is not mostly numbers. Blanks are missing."""
    if not used.size:
        return None
    for codes in map(to_host, (used[: 10 * FEW_LEVELS], used)):  # A look at the first few settles most text columns.
        values = column.values(codes)
        amounts, unit = as_amounts(values)
        words = {int(codes[i]): values[i] for i in np.flatnonzero(np.isnan(amounts)) if str(values[i]).strip()}
        if len(words) > min(FEW_LEVELS, used.size / 10):
            return None
    table = np.full(column.codes.size, np.nan)
    table[codes] = amounts
    return Numbers(backend.take(backend.put(table), backend.pack([column.codes]).values), unit), words


def _encode_amounts(
    name: Hashable, column: Coded, amounts: Numbers, words: dict[int, Any], wish: Treatment, backend: Backend
) -> Feature | Identifier:
    """Code text that holds numbers. Each word among them, such as "unknown", stays a value of its own."""
    feature = encode(name, amounts, wish, backend)
    if isinstance(feature, Identifier) or not words:
        return feature
    order = sorted(words, key=lambda code: natural_key(words[code]))
    new = np.zeros(column.codes.size, np.int64)
    new[order] = feature.codes.size + np.arange(len(order))
    size = feature.codes.size + len(order)
    codes = backend.xp.maximum(backend.recode(column.codes, new).values, feature.codes.values).astype(code_type(size))
    labels = objects([*feature.labels, *(words[code] for code in order)])
    return replace(feature, codes=Codes(codes, size), labels=labels)
