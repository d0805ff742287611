"""Codes the columns of new rows as the fit coded its own."""

import numbers
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..backends import Backend
from ..backends.arrays import Codes
from . import bins
from .columns import Coded, Numbers, Unit, as_amounts
from .features import OTHER, Feature, Treatment, encode, objects


def _spellings(value: Any) -> list[Hashable]:
    """Keys under which the same value is found whether it comes as text, a number or a bool."""
    text = str(value).strip().removesuffix(" 00:00:00")
    if isinstance(value, bool | np.bool_) or text.casefold() in ("true", "false"):
        return [text.casefold(), int(text.casefold() == "true")]
    if isinstance(value, numbers.Real):
        return [text, value]
    try:
        return [text, int(text) if text.lstrip("-").isdecimal() else float(text)]
    except ValueError:
        return [text]


@dataclass(frozen=True)
class Coding:
    """How one column's values became codes."""

    name: Hashable
    labels: np.ndarray  # objects, per code; None for missing
    unit: Unit | None = None  # None if the column was not read as amounts
    edges: list[bins.Edge] | None = None  # if it was binned
    single: bool = False  # whether it was float32
    pooled: bool = False

    @classmethod
    def of(cls, feature: Feature) -> "Coding":
        """The coding of a fitted feature."""
        return cls(
            feature.name, feature.labels, feature.unit, feature.edges, feature.single, feature.action == "pooled"
        )

    @cached_property
    def _codes(self) -> tuple[dict[Any, int], dict[Hashable, int]]:
        exact = {label: code for code, label in reversed(list(enumerate(self.labels)))}
        narrowed = {
            float(str(np.float32(x))): code for x, code in exact.items() if isinstance(x, float) and abs(x) < 3e38
        }
        return exact, narrowed | {
            key: code for label, code in exact.items() if label is not None for key in _spellings(label)
        }

    def code(self, value: Any) -> int | None:
        """The code of a value or a bin's label, or None if the fit never saw it."""
        exact, spelled = self._codes
        if value in exact or value is None:
            return exact.get(value)
        if self.single and isinstance(value, float):
            value = float(str(np.float32(value))) if abs(value) < 3e38 else value
        found = next((spelled[key] for key in _spellings(value) if key in spelled), None)
        if self.pooled and isinstance(value, str) and found is not None and isinstance(self.labels[found], str):
            found = None  # Another spelling of a common label was a rare value in the fit.
        if found is None and self.unit and not str(value).strip():
            return exact.get(None)
        # A value that the history lacks is as rare as any.
        if found is None and self.pooled:  # The pool is the last label so named; the column may have its own too.
            return int(np.flatnonzero(self.labels == OTHER)[-1])
        return found

    def apply(self, column: Numbers | Coded, backend: Backend) -> tuple[Codes, np.ndarray]:
        """The column's codes and their labels. Values never seen get codes after the fitted ones."""
        codes, values = self._distinct(column, backend) if self.edges is None else self._binned(column, backend)
        if self.edges is None and self.unit in ("date", "duration") and isinstance(column, Coded):
            amounts, unit = as_amounts(values)
            values = [
                bins.show(x, unit) if x == x and unit == self.unit else old
                for x, old in zip(amounts, values, strict=True)
            ]
        found, labels = [], self.labels.tolist()
        for value in values:
            if (code := self.code(value)) is None:
                code = len(labels)
                labels.append(value)
            found.append(code)
        # Often the codes in use are the fit's but for an offset, and the column needs no rewriting.
        low, high = (int(end) - codes.offset for end in (codes.values.min(), codes.values.max()))
        if found[low : high + 1] == list(range(found[low], found[low] + high + 1 - low)):
            size = max(self.labels.size, found[high] + 1)
            return Codes(codes.values, size, codes.offset + low - found[low]), objects(labels[:size])
        return backend.recode(codes, np.array(found))._replace(size=len(labels)), objects(labels)

    def _distinct(self, column: Numbers | Coded, backend: Backend) -> tuple[Codes, list[Any]]:
        feature = encode(self.name, column, Treatment(untouched=True), backend)
        assert isinstance(feature, Feature)
        return feature.codes, feature.labels.tolist()

    def _binned(self, column: Numbers | Coded, backend: Backend) -> tuple[Codes, list[Any]]:
        assert self.edges is not None
        assert self.unit is not None
        labels = [*bins.labels(self.edges, self.unit), None]
        if isinstance(column, Numbers):
            values = column.values
            self._check_unit(column.unit, backend.any(values == values))
            dtype = np.float32 if self.single or values.dtype == np.float32 else np.float64
            values = values if values.dtype == dtype else backend.convert(values, dtype)
            return backend.digitize(values, bins.thresholds(self.edges, dtype)), labels
        # Text or objects: bin the distinct values, and keep those that are not amounts as they are.
        codes, distinct = self._distinct(column, backend)
        amounts, unit = as_amounts(distinct)
        self._check_unit(unit, not np.isnan(amounts).all())
        dtype = np.float32 if self.single else np.float64
        places = np.searchsorted(bins.thresholds(self.edges, dtype), amounts.astype(dtype), "right")
        return codes, [
            value if np.isnan(x) else labels[i] for value, x, i in zip(distinct, amounts, places, strict=True)
        ]

    def _check_unit(self, unit: Unit, has_amounts: bool) -> None:
        if has_amounts and unit != self.unit:
            raise ValueError(f"Column {self.name!r} holds {unit}s, but the fit's held {self.unit}s. Convert it.")

    def phrase(self, label: Any) -> str:
        """A value in words, for a sentence."""
        if label is None or (self.pooled and label == OTHER):
            return f"{self.name} is {'rare' if label else 'missing'}"
        if self.edges is not None and self.unit and label in (names := bins.labels(self.edges, self.unit)):
            label = bins.in_words(self.edges, names.index(label), self.unit)
        return (
            f"{self.name} is {label:.6g}"
            if isinstance(label, float) and len(str(label)) > 12
            else f"{self.name} is {label}"
        )
