"""What becomes of each feature column: kept as it is, binned, pooled, or left out as an identifier."""

import numbers
import re
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..backends import Backend, NumpyBackend
from ..backends.arrays import Array, Codes, code_type, to_host
from . import bins, identifiers
from .columns import Coded, Numbers, Unit, as_amounts
from .ordered import Ordered, Sorted

FEW_LEVELS = 20  # A column with no more distinct values is never altered.
RARE_ROWS = 20  # In any other, a label with fewer rows is usually pooled.
DEFAULT_BINS = 5
BY_NAME = "by its name its numbers are labels, and "
MISSING, OTHER = "<missing>", "<other>"

_HOST = NumpyBackend(memory_budget=0)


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
    values = column.values
    if values.dtype.kind == "i" and not wish.forced:
        low, high = int(values.min()), int(values.max())
        if high - low < FEW_LEVELS:
            return Feature(name, Codes(values, high - low + 1, low), objects(list(range(low, high + 1))))

    known = _without_missing(values, backend)
    sample = backend.sample(known)  # Settles most questions without a pass over the rows.
    whole = column.unit == "number" and are_integers(sample, _HOST) and are_integers(known, backend)
    as_levels = wish.untouched or (whole and identifiers.names_labels(name))
    if not wish.forced and (as_levels or _HOST.distinct(sample).size <= FEW_LEVELS):
        levels = backend.distinct(known)
        if as_levels or levels.size <= FEW_LEVELS:
            # pandas turns integers into floats to make room for NaN.
            were_integers = whole and known.size < values.size
            return _numbers_as_levels(name, column, to_host(levels), were_integers, wish, backend)

    if values.dtype.kind != "f":
        values = known = backend.convert(values, np.float64)
    edges = choose_edges(name, Ordered(known, backend), column.unit, whole, wish)
    if isinstance(edges, Identifier):
        return edges
    codes = backend.digitize(values, bins.thresholds(edges, values.dtype))
    return Feature(name, codes, objects([*bins.labels(edges, column.unit), None]), "binned", edges=edges)


def _without_missing(values: Array, backend: Backend) -> Array:
    if values.dtype.kind != "f":
        return values
    present = values == values
    return values if backend.all(present) else backend.compress(values, present)


def _numbers_as_levels(
    name: Hashable, column: Numbers, levels: np.ndarray, as_integers: bool, wish: Treatment, backend: Backend
) -> Feature | Identifier:
    """Give each distinct number a code, or pool it if it is one of many and rare."""
    codes = backend.digitize(column.values, levels[1:])
    kept = np.arange(levels.size)
    if levels.size > FEW_LEVELS and not wish.untouched:
        counts = to_host(backend.tally(codes))[:-1]
        rare, reason = _census(counts, column.values.size)
        if reason:
            return Identifier(name, BY_NAME + reason)
        kept = np.flatnonzero(~rare)
    labels = _labels(levels[kept], column, as_integers)
    if kept.size == levels.size:
        return Feature(name, codes, objects([*(labels or [None]), None]))
    new = np.full(codes.size, kept.size + 1)
    new[kept] = np.arange(kept.size)
    new[-1] = kept.size
    pooled = Feature(name, backend.recode(codes, new), objects([*labels, None, OTHER]))
    return as_pooled(pooled, levels.size - kept.size, levels.size)


def choose_edges(
    name: Hashable, ordered: Sorted, unit: Unit, whole: bool, wish: Treatment
) -> list[bins.Edge] | Identifier:
    """The edges of a column of many numbers."""
    if not wish.forced and whole and (reason := identifiers.among_whole_numbers(name, ordered)):
        return Identifier(name, reason)
    if wish.edges is None:
        return bins.quantile_edges(ordered, wish.count, unit)
    try:
        return bins.given_edges(wish.edges, unit)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"The edges for column {name!r} are {wish.edges!r}: {error}. Give {unit}s in ascending order."
        ) from error


def are_integers(values: Array, backend: Backend) -> bool:
    """Whether these known values are all whole numbers, within a float's precision."""
    if values.dtype.kind != "f" or not values.size:
        return True
    return backend.are_whole(values) and float(values.min()) >= -(2.0**53) and float(values.max()) <= 2.0**53


def rare_below(levels: int, known: int) -> float:
    """The rows under which one of many levels is pooled. Up to 100 about equally common ones are all kept."""
    return RARE_ROWS if levels > 100 else min(RARE_ROWS, max(3.0, known / levels / 2))


def _census(counts: np.ndarray, rows: int) -> tuple[np.ndarray, str | None]:
    """Which of many levels are rare, and why the column is an identifier, if it is."""
    levels, known = int((counts > 0).sum()), int(counts.sum())
    rare = counts < rare_below(levels, known)
    return rare, identifiers.among_labels(levels, known, int((counts == 1).sum()), int(counts[rare].sum()), rows)


def conversion_hint(examples: list[Any]) -> str:
    """Advice for an identifier whose values are digits and signs alone, like amounts in another spelling."""
    digits = all(re.fullmatch(r"[\W\d]*\W[\W\d]*", str(value)) for value in examples)
    return "; if they are amounts or dates, convert them" * digits


def cannot_be_binned(name: Hashable, examples: list[Any]) -> ValueError:
    """The error for text that the user asked to bin."""
    return ValueError(f"Column {name!r} holds {examples}, and cannot be binned. Remove it from bins.")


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
        counts = to_host(backend.tally(backend.pack([column.codes])))[1:]
        used, rows = np.flatnonzero(counts) + 1, column.codes.values.size
        levels, many = used.size, used.size > FEW_LEVELS and not wish.untouched
        if (wish.forced or (many and not column.declared)) and (amounts := read_amounts(column, used, backend)):
            return _encode_amounts(name, column, *amounts, wish, backend)
        if wish.forced:
            raise cannot_be_binned(name, column.values(used[:3]))
        rare, reason = _census(counts, rows) if many else (counts == 0, None)
        if reason:
            return Identifier(name, reason + conversion_hint(column.values(used[:9])))
        # Rare values are never fetched: there may be millions, and they may be on the GPU.
        named = np.flatnonzero(~rare) + 1

    values = column.values(named)
    if column.declared and named.size == column.codes.size - 1:
        return Feature(name, column.codes, objects([None, *values]))
    order = range(named.size) if column.declared else sorted(range(named.size), key=lambda i: natural_key(values[i]))
    new = np.full(column.codes.size, named.size + 1)
    new[0], new[named[order]] = 0, np.arange(named.size) + 1
    labels = [None, *(values[i] for i in order), OTHER][: new.max() + 1]
    feature = Feature(name, backend.recode(column.codes, new), objects(labels))
    return feature if named.size == levels else as_pooled(feature, levels - named.size, levels)


def as_pooled(feature: Feature, rare: int, levels: int) -> Feature:
    """The feature, with the note that so many of its levels were pooled."""
    detail = f"{rare:,} of {levels:,} values are rare, and count as {OTHER}"
    return replace(feature, action="pooled", detail=detail)


def too_many_words(words: int, levels: int) -> bool:
    """Whether a column with so many values that are not amounts is text."""
    return words > min(FEW_LEVELS, levels / 10)


def read_amounts(column: Coded, used: np.ndarray, backend: Backend) -> tuple[Numbers, dict[int, Any]] | None:
    """The column as numbers, and its few other values by code; None if it is not mostly numbers. Blanks are missing."""
    if not used.size:
        return None
    for codes in (used[: 10 * FEW_LEVELS], used):  # A look at the first few settles most text columns.
        values = column.values(codes)
        amounts, unit = as_amounts(values)
        words = {int(codes[i]): values[i] for i in np.flatnonzero(np.isnan(amounts)) if str(values[i]).strip()}
        if too_many_words(len(words), used.size):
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
    larger = backend.xp.maximum(backend.recode(column.codes, new).values, feature.codes.values)
    codes = backend.convert(larger, code_type(size))
    labels = objects([*feature.labels, *(words[code] for code in order)])
    return replace(feature, codes=Codes(codes, size), labels=labels)
