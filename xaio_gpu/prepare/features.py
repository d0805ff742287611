"""Feature columns as integer codes."""

import numbers
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..backends import Backend
from ..backends.arrays import Codes, on_device
from .table import Column

MISSING = "<missing>"


@dataclass(frozen=True)
class Feature:
    """A coded column. Missing is a value of its own."""

    name: Hashable
    codes: Codes
    labels: np.ndarray  # per code, in their natural order; None or NaN for missing

    def keep(self, used: np.ndarray, backend: Backend) -> "Feature":
        """Drop the codes that no row has."""
        (kept,) = np.nonzero(used)
        if kept[-1] - kept[0] + 1 == kept.size:
            codes = Codes(self.codes.values, kept.size, self.codes.offset + int(kept[0]))
        else:
            codes = backend.recode(self.codes, np.maximum(np.cumsum(used) - 1, 0))
        return replace(self, codes=codes, labels=_plain(self.labels[kept]))


def _plain(labels: np.ndarray) -> np.ndarray:
    """Labels as Python objects, with None for missing."""
    missing = pd.isna(labels)
    plain = np.full(labels.size, None)
    known = labels[~missing]
    if known.dtype.kind == "f":
        # pandas turns integers into floats to make room for NaN.
        whole = missing.any() and np.all(np.abs(known) < 2**53) and np.all(known == np.rint(known))
        known = known.astype(np.int64) if whole else known if known.itemsize == 8 else known.astype(str).astype(float)
    plain[~missing] = known
    return plain


def natural_key(value: Any) -> tuple:
    """Sorts values of any mix of types: numbers by size, then the rest by their text."""
    return (0, value) if isinstance(value, numbers.Real) else (1, str(value), type(value).__name__)


def value_names(name: Hashable, labels: np.ndarray) -> list[str]:
    """`<feature>_<value>` for each label."""
    return [f"{name}_{MISSING if label is None else label}" for label in labels]


def encode(name: Hashable, column: Column, backend: Backend) -> Feature:
    """Give each distinct value a code. Neither codes nor labels depend on the order of the rows."""
    if on_device(column) or (isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf"):
        values = backend.put(column if on_device(column) else column.to_numpy())
        if values.dtype.kind == "b":
            return Feature(name, Codes(values.astype(np.int8), 2), np.array([False, True]))
        if values.dtype.kind == "u" and values.itemsize < 8:
            values = values.astype(f"i{2 * values.itemsize}")
        return Feature(name, *backend.factorize(values.astype(np.float32) if values.dtype == np.float16 else values))

    if isinstance(column.dtype, pd.CategoricalDtype):
        codes, distinct = column.array.codes, column.array.categories
        return Feature(name, Codes(backend.put(codes), len(distinct) + 1, -1), _after_missing(distinct))

    try:
        codes, distinct = pd.factorize(column.array)
    except (TypeError, NotImplementedError) as error:
        raise ValueError(
            f"Column {name!r} holds values such as {column.dropna().iloc[0]!r}, which cannot be compared ({error}). "
            "Turn them into text or numbers, or leave the column out."
        ) from error
    labels = _after_missing(distinct)
    order = np.array([0, *sorted(range(1, labels.size), key=lambda code: natural_key(labels[code]))])
    return Feature(name, backend.recode(Codes(backend.put(codes), labels.size, -1), np.argsort(order)), labels[order])


def _after_missing(distinct: Any) -> np.ndarray:
    return np.fromiter([None, *distinct.tolist()], object, len(distinct) + 1)
