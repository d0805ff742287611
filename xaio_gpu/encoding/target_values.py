"""The target of fitted or new rows as numeric columns: one for each class, or one for an amount."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from ..backends import Backend
from ..backends.arrays import Array, Codes, code_type
from ..common.errors import Option, OptionError
from ..tables.column_forms import CodedColumn, NumberColumn, Unit, object_array
from ..text import parsing
from ..text.labels import natural_key
from ..text.spelling import Reading, Spelling, tidy
from .codebook import Coding
from .target_form import TargetForm


@dataclass(frozen=True)
class TargetValues:
    """The target of the records that have one. The arrays are copies, so the user may change the table afterwards."""

    columns: list[Array]  # int8 if every value is 0 or 1, else float64
    winner: Codes  # each record's winning class; 0 for an amount
    kept: Array | None  # a mask of the records that have a target, or None if all do


def as_numbers(
    title: str,
    name: Hashable,
    column: NumberColumn | CodedColumn,
    remedy: Sequence[str | Option],
    backend: Backend,
    spelling: Spelling,
) -> Array:
    """Return a column that must hold numbers, with NaN for missing. Raise ValueError if it holds anything else.

    Args:
        title: The start of an error message, such as "Count column".
        remedy: The end of the message about a value that is not a number.
    """
    if isinstance(column, NumberColumn):
        if column.unit != "number":
            raise ValueError(f"{title} {name!r} holds {column.unit}s. Turn them into numbers, such as days.")
        return column.with_missing(parsing.numeric_missing_markers(spelling), backend).values

    positions = column.value_counts(backend).positions
    values = [int(value) if isinstance(value, bool | np.bool_) else value for value in column.values(positions)]
    amounts = parsing.parse_amounts(name, values, "number", spelling)
    unparsed = (values[position] for position in np.flatnonzero(np.isnan(amounts)))
    words = [value for value in unparsed if not spelling.is_missing(tidy(str(value)), among_amounts=True)]
    if words:
        raise OptionError(f"{title} {name!r} holds {max(words, key=natural_key)!r}, which is not a number. ", *remedy)
    return column.as_numbers(positions, amounts, "number", backend).values


def target_numbers(
    name: Hashable, column: NumberColumn | CodedColumn, backend: Backend, spelling: Spelling, several: bool = False
) -> Array:
    """Return one target column as numbers, with NaN for missing. `several` says that the target has other columns."""
    remedy: list[str | Option] = ["Correct it or, if it means missing, list it in ", Option("spelling['missing']"), "."]
    if several:
        remedy = ["Several target columns are one per class, each holding 0/1 or probabilities."]
    return as_numbers("Target column", name, column, remedy, backend, spelling)


def check_range(
    name: Hashable, extremes: tuple[float, float], allowed: tuple[float, float], *remedy: str | Option
) -> None:
    """Raise OptionError, ending in `remedy`, unless a target column's least and greatest values are in `allowed`."""
    for value in extremes:
        if not allowed[0] <= value <= allowed[1]:
            raise OptionError(f"Target column {name!r} holds {value:g}. ", *remedy)


def _compress(arrays: list[Array], known: Array | None, backend: Backend) -> tuple[list[Array], Array | None]:
    """Return the elements of each array that the mask `known` selects, and the mask, or None if it selects all."""
    if known is None or backend.all(known):
        return arrays, None
    return [backend.compress(array, known) for array in arrays], known


def _from_labels(
    column: NumberColumn | CodedColumn, form: TargetForm, backend: Backend, spelling: Spelling
) -> TargetValues:
    """Read a column of class labels. A record whose class is missing, or is not in the form, has no target."""
    classes = len(form.names)
    unit: Unit | None = "number" if all(type(name) in (int, float) for name in form.names) else None
    codes, _ = Coding(form.columns[0], object_array(form.names), unit, spelling=spelling).encode(column, backend)
    # Missing and every class that the fit never saw become one code.
    winner = backend.recode(codes, np.minimum(np.arange(codes.size), classes)).values
    known = backend.apply(np.not_equal, winner, classes) if codes.size > classes else None
    (winner,), kept = _compress([winner], known, backend)
    columns = [backend.apply(np.equal, winner, code).view(np.int8) for code in range(classes)]
    return TargetValues(columns, Codes(winner, classes), kept)


def has_class(columns: Sequence[Array], backend: Backend) -> Array:
    """Return a mask of the records in which at least one class's column is not 0."""
    return reduce(partial(backend.apply, np.bitwise_or), (backend.apply(np.not_equal, column, 0) for column in columns))


def _has_target(columns: list[Array], form: TargetForm, backend: Backend) -> Array | None:
    """Return a mask of the records that have a target, or None if none can lack one."""
    known = has_class(columns, backend) if len(columns) > 1 and not form.keeps_classless else None
    for column in columns:
        if column.dtype.kind == "f":
            present = backend.apply(np.equal, column, column)
            known = present if known is None else backend.apply(np.bitwise_and, known, present)
    return known


def _winners(columns: list[Array], backend: Backend) -> Codes:
    """Return each record's winning class: the one with the largest value, or the first on a tie."""
    best = columns[0]
    winner = backend.convert(backend.apply(np.greater, columns[1], best), code_type(len(columns)))
    for position in range(2, len(columns)):
        best = backend.apply(np.maximum, best, columns[position - 1])
        if_better = backend.convert(backend.apply(np.greater, columns[position], best), winner.dtype)
        backend.apply(np.maximum, winner, backend.apply(np.multiply, if_better, position), out=winner)
    return Codes(winner, len(columns))


def _class_columns(columns: list[Array], form: TargetForm, backend: Backend) -> list[Array]:
    """Check that the columns lie between 0 and 1, and return one for each class. A lone column gets its complement."""
    for name, column in zip(form.columns, columns, strict=True):
        if column.size:
            ends = float(column.min()), float(column.max())
            check_range(name, ends, (0, 1), "A class's column holds 0/1 or probabilities.")
    is_binary = all(backend.are_whole(column) for column in columns)
    shares = [backend.convert(column, np.int8 if is_binary else np.float64) for column in columns]
    return shares if len(shares) > 1 else [shares[0], backend.apply(np.subtract, 1, shares[0])]


def read_targets(
    columns: Sequence[NumberColumn | CodedColumn], form: TargetForm, backend: Backend, reading: Reading
) -> TargetValues:
    """Read the target from the table's columns, which are given in the order of `form.columns`."""
    if form.has_label_column:
        return _from_labels(columns[0], form, backend, reading.spelling_of(form.columns[0]))
    numbers = [
        target_numbers(name, column, backend, reading.spelling_of(name), several=len(columns) > 1)
        for name, column in zip(form.columns, columns, strict=True)
    ]
    numbers, kept = _compress(numbers, _has_target(numbers, form, backend), backend)
    if form.kind == "numeric":
        amounts = backend.convert(numbers[0], np.float64)
        return TargetValues([amounts], Codes(backend.xp.zeros(amounts.size, np.int8), 1), kept)
    shares = _class_columns(numbers, form, backend)
    return TargetValues(shares, _winners(shares, backend), kept)
