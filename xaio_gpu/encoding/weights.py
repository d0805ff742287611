"""Counts, which say how many rows a record stands for, and weights, which say how much a row matters."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from ..backends import Backend
from ..backends.arrays import Array, Codes
from ..common.errors import Option, OptionError
from ..common.stats import kish_rows
from ..tables.column_forms import CodedColumn, NumberColumn
from ..tables.group_sums import group_sums
from ..text.spelling import Reading, Spelling
from .target_values import as_numbers

MAX_COUNTED_ROWS = 10**11
WEIGHT_RANGE = (1e-100, 1e100)  # of a weight that is not 0
WEIGHT_BITS = 52  # of the sum of all rows' integer weights, which a float64 must hold exactly


def _non_negative(
    title: str,
    name: Hashable,
    column: NumberColumn | CodedColumn,
    remedy: str,
    backend: Backend,
    spelling: Spelling,
    are_new: bool,
) -> Array:
    """Return a column's numbers. Raise ValueError for a negative or missing one; in new rows, missing becomes 0."""
    if isinstance(column, NumberColumn) and column.unit != "number":
        raise ValueError(f"{title} {name!r} holds {column.unit}s. {remedy}")
    values = as_numbers(title, name, column, [remedy], backend, spelling)
    if values.dtype.kind == "f" and not backend.all(is_known := backend.apply(np.equal, values, values)):
        if not are_new:
            raise ValueError(f"{title} {name!r} has a missing value. {remedy}")
        values = backend.where(is_known, values, 0.0)
    if float(values.min()) < 0:
        raise ValueError(f"{title} {name!r} holds {float(values.min()):g}. {remedy}")
    return values


def read_counts(
    name: Hashable, column: NumberColumn | CodedColumn, backend: Backend, reading: Reading, *, are_new: bool = False
) -> Array:
    """Return a count column as int64. Raise ValueError unless it holds whole numbers of 0 or more.

    In new rows (`are_new`), a missing count is read as 0.
    """
    remedy = "Give the number of rows that each record stands for, 0 or more."
    values = _non_negative("Count column", name, column, remedy, backend, reading.spelling_of(name), are_new)
    if float(values.max()) > MAX_COUNTED_ROWS:
        raise ValueError(f"Count column {name!r} holds {float(values.max()):g}. Give at most {MAX_COUNTED_ROWS:,}.")
    if not backend.are_whole(values):
        has_fraction = backend.apply(np.not_equal, backend.apply(np.rint, values), values)
        fraction = float(backend.compress(values, has_fraction)[0])
        problem = f"Count column {name!r} holds {fraction:g}, which is not a whole number."
        if are_new:
            raise OptionError(f"{problem} {remedy}")
        raise OptionError(f"{problem} For weights, use ", Option("weight_col"), ".")
    return backend.convert(values, np.int64)


def read_weights(
    name: Hashable, column: NumberColumn | CodedColumn, backend: Backend, reading: Reading, *, are_new: bool = False
) -> Array:
    """Return a weight column as float64. Raise ValueError unless every weight is 0 or within WEIGHT_RANGE.

    In new rows (`are_new`), a missing weight is read as 0.
    """
    remedy = "Give each row a weight, or 0 to leave it out."
    values = _non_negative("Weight column", name, column, remedy, backend, reading.spelling_of(name), are_new)
    values = backend.convert(values, np.float64)
    least, most = WEIGHT_RANGE
    positive = backend.where(backend.apply(np.equal, values, 0), 1.0, values) if float(values.min()) == 0 else values
    for weight in (float(positive.max()), float(positive.min())):
        if not least <= weight <= most:
            raise ValueError(f"Weight column {name!r} holds {weight:g}. Give 0, or from {least:g} to {most:g}.")
    return values


def read_divisors(name: Hashable, column: NumberColumn | CodedColumn, backend: Backend, reading: Reading) -> Array:
    """Return the column that a target is divided by, as float64. Raise ValueError for a negative or missing number."""
    remedy = "Give each row the amount that its target is out of, 0 or more."
    values = _non_negative("Column", name, column, remedy, backend, reading.spelling_of(name), False)
    if float(values.max()) > WEIGHT_RANGE[1]:
        raise ValueError(f"Column {name!r} holds {float(values.max()):g}. {remedy}")
    return backend.convert(values, np.float64)


@dataclass(frozen=True)
class Weighting:
    """The scaling that turns one table's weights into integers, whose sums do not depend on the order of the rows."""

    scale: float  # a power of two
    max_weight: float  # the greatest weight

    def integers(self, weights: Array, backend: Backend) -> Array:
        """Return the integer weights, as floats. Each is at least 1."""
        scaled = backend.apply(np.multiply, weights, self.scale)
        return backend.apply(np.maximum, backend.apply(np.rint, scaled, out=scaled), 1.0, out=scaled)

    @property
    def max_integer(self) -> float:
        """The greatest integer weight, before it is rounded."""
        return self.max_weight * self.scale

    def integers_and_squares(self, weights: Array, backend: Backend) -> tuple[Array, Array]:
        """Return the integer weights, and their squares over the greatest weight. A weighted variance needs both."""
        integers = self.integers(weights, backend)
        squares = backend.apply(np.multiply, integers, backend.apply(np.divide, weights, self.max_weight))
        return integers, backend.apply(np.rint, squares, out=squares)

    def effective_rows(self, weight_sums: np.ndarray, square_sums: np.ndarray) -> np.ndarray:
        """Return Kish's effective number of rows, from float sums of the two arrays of `integers_and_squares`."""
        return kish_rows(weight_sums, np.maximum(square_sums, 1)) / self.max_integer


def sum_weights(
    keys: Sequence[Codes], weighting: Weighting | None, weights: Array | None, counts: Array | None, backend: Backend
) -> np.ndarray:
    """Return the rows, their integer weights and their squared weights, for each combination of the keys' codes.

    The result is int64 [3, *codes]. A squared weight is the integer weight times its share of the heaviest. Without
    weights, all three sums are the rows.
    """
    if weighting is None:
        return group_sums(keys, [None], counts, backend).repeat(3, axis=0)
    return group_sums(keys, [None, *weighting.integers_and_squares(weights, backend)], counts, backend)
