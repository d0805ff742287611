"""Reads the target of any rows, fitted or new, as numeric columns: one per class, or one for an amount."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from ..backends import Backend
from ..backends.arrays import Array, Codes, code_type
from ..common.errors import Option, OptionError
from ..tables.columns import CodedColumn, NumberColumn, Unit, objects
from ..text import parsing
from ..text.labels import natural_key
from ..text.spelling import Reading, Spelling, tidy
from .codebook import Coding
from .target_form import TargetForm


@dataclass(frozen=True)
class TargetValues:
    """The target of the rows that have one. The arrays are copies, so the caller may change the table afterwards."""

    columns: list[Array]  # int8 if every value is 0 or 1, else float64
    winner: Codes
    kept: Array | None  # a mask of the rows given, if some have no target


def as_numbers(
    title: str,
    name: Hashable,
    column: NumberColumn | CodedColumn,
    remedy: Sequence[str | Option],
    backend: Backend,
    spelling: Spelling,
) -> Array:
    """A column that must hold numbers, with NaN for missing.

    Raises ValueError, with the title and the remedy, for anything else.
    """
    if isinstance(column, NumberColumn):
        if column.unit != "number":
            raise ValueError(f"{title} {name!r} holds {column.unit}s. Turn them into numbers, such as days.")
        return column.without(parsing.missing_numbers(spelling), backend).values

    positions = column.levels(backend).positions
    values = [int(value) if isinstance(value, bool | np.bool_) else value for value in column.values(positions)]
    amounts = parsing.read_amounts(name, values, "number", spelling)
    unread = (values[position] for position in np.flatnonzero(np.isnan(amounts)))
    words = [value for value in unread if not spelling.is_missing(tidy(str(value)), among_amounts=True)]
    if words:
        raise OptionError(f"{title} {name!r} holds {max(words, key=natural_key)!r}, which is not a number. ", *remedy)
    return column.as_numbers(positions, amounts, "number", backend).values


def target_numbers(
    name: Hashable, column: NumberColumn | CodedColumn, backend: Backend, spelling: Spelling, several: bool = False
) -> Array:
    """One target column as numbers, with NaN for missing."""
    remedy: list[str | Option] = ["Mend it, or name it in ", Option("spelling['missing']"), "."]
    if several:
        remedy = ["Several target columns are one per class, each holding 0/1 or probabilities."]
    return as_numbers("Target column", name, column, remedy, backend, spelling)


def check_range(
    name: Hashable, found: tuple[float, float], allowed: tuple[float, float], *remedy: str | Option
) -> None:
    """Raise ValueError unless a target column's least and greatest values lie in the range."""
    for value in found:
        if not allowed[0] <= value <= allowed[1]:
            raise OptionError(f"Target column {name!r} holds {value:g}. ", *remedy)


def _only(arrays: list[Array], known: Array | None, backend: Backend) -> tuple[list[Array], Array | None]:
    """The arrays' known rows, and the mask if it leaves any out."""
    if known is None or backend.all(known):
        return arrays, None
    return [backend.compress(array, known) for array in arrays], known


def _from_labels(
    column: NumberColumn | CodedColumn, form: TargetForm, backend: Backend, spelling: Spelling
) -> TargetValues:
    classes = len(form.names)
    unit: Unit | None = "number" if all(type(name) in (int, float) for name in form.names) else None
    codes, _ = Coding(form.columns[0], objects(form.names), unit, spelling=spelling).apply(column, backend)
    # Missing and every class that the fit never saw become one code.
    winner = backend.recode(codes, np.minimum(np.arange(codes.size), classes)).values
    (winner,), kept = _only([winner], winner != classes if codes.size > classes else None, backend)
    return TargetValues([(winner == code).view(np.int8) for code in range(classes)], Codes(winner, classes), kept)


def has_class(columns: Sequence[Array]) -> Array:
    """A mask of the rows in which any class's column is not 0."""
    found = columns[0] != 0
    for column in columns[1:]:
        found |= column != 0
    return found


def _with_target(columns: list[Array], form: TargetForm) -> Array | None:
    known = has_class(columns) if len(columns) > 1 and not form.keeps_classless else None
    for column in columns:
        if column.dtype.kind == "f":
            present = column == column
            known = present if known is None else known & present
    return known


def _winners(columns: list[Array], backend: Backend) -> Codes:
    """Each row's largest class, the first on a tie."""
    best = columns[0]
    winner = backend.convert(columns[1] > columns[0], code_type(len(columns)))
    for target in range(2, len(columns)):
        best = backend.xp.maximum(best, columns[target - 1])
        winner = backend.xp.maximum(winner, backend.convert(columns[target] > best, winner.dtype) * target)
    return Codes(winner, len(columns))


def _as_shares(columns: list[Array], form: TargetForm, backend: Backend) -> list[Array]:
    for name, column in zip(form.columns, columns, strict=True):
        if column.size:
            ends = float(column.min()), float(column.max())
            check_range(name, ends, (0, 1), "A class's column holds 0/1 or probabilities.")
    binary = all(backend.are_whole(column) for column in columns)
    shares = [backend.convert(column, np.int8 if binary else np.float64) for column in columns]
    return shares if len(shares) > 1 else [shares[0], 1 - shares[0]]


def read_targets(
    columns: Sequence[NumberColumn | CodedColumn], form: TargetForm, backend: Backend, reading: Reading
) -> TargetValues:
    """From the table's columns that the form names."""
    if form.labelled:
        return _from_labels(columns[0], form, backend, reading.of(form.columns[0]))
    numbers = [
        target_numbers(name, column, backend, reading.of(name), several=len(columns) > 1)
        for name, column in zip(form.columns, columns, strict=True)
    ]
    numbers, kept = _only(numbers, _with_target(numbers, form), backend)
    if form.kind == "numeric":
        amounts = backend.convert(numbers[0], np.float64)
        return TargetValues([amounts], Codes(backend.xp.zeros(amounts.size, np.int8), 1), kept)
    shares = _as_shares(numbers, form, backend)
    return TargetValues(shares, _winners(shares, backend), kept)
