"""How a column's values become codes. The fitted rows and new rows both come through here.

Each value is looked up by itself, so its code never depends on the rows that it comes with.
"""

import itertools
import numbers
from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from ..backends import Backend
from ..backends.arrays import Codes
from ..sources.columns import Coded, Numbers, Unit, objects
from . import bins, text
from .identifiers import names_labels
from .labels import FEW_LEVELS, OTHER, amount_labels, natural_key
from .text import Reading, Spelling

PLAIN_SPELLING = Spelling()
MANY_VALUES = 2000  # from which matching them one by one takes longer than reading them twice

NewColumns = Mapping[Hashable, Callable[[], Numbers | Coded]]
"""Reads each column of some new rows, by its name in the fit."""


class Match(NamedTuple):
    """What a value is to a coding."""

    code: int | None  # None if the fit never saw it
    label: Hashable


class Applied(NamedTuple):
    """A coding's result for new rows. Values never seen have codes after the fitted ones."""

    codes: Codes
    labels: np.ndarray  # [code]
    stand_ins: np.ndarray  # [code]: the fitted code that it counts as, or −1


def _keys_across_types(value: Hashable) -> list[Hashable]:
    """Keys under which the same value is found whether it comes as text, a number or a bool."""
    spelled = str(value).strip().removesuffix(" 00:00:00")
    if spelled.casefold() in ("true", "false"):
        return [spelled.casefold(), int(spelled.casefold() == "true")]
    if isinstance(value, numbers.Real):
        return [spelled, value]
    instant = text.instant_of(spelled)
    if instant is not None:
        return [spelled, instant]
    try:
        return [spelled, int(spelled) if spelled.lstrip("-").isdecimal() else float(spelled)]
    except ValueError:
        return [spelled]


def _as_single(value: float) -> float:
    """The nearest float32, in its short spelling."""
    return float(str(np.float32(value))) if abs(value) < 3e38 else value


@dataclass(frozen=True)
class Coding:
    """One column's entry in the codebook."""

    name: Hashable
    labels: np.ndarray  # objects, per code; None for missing
    unit: Unit | None = None  # None if the column was not read as amounts
    edges: list[bins.Edge] | None = None  # if it was binned
    single: bool = False  # whether it was float32
    pooled: bool = False
    exact: bool = False  # The pool holds other spellings of its labels, so only a label's own spelling matches.
    zone: str | None = None  # by whose clock its dates count; None for each date's own

    def copy(self) -> "Coding":
        """One that shares no list or array with this."""
        return replace(self, labels=self.labels.copy(), edges=self.edges and list(self.edges))

    def only(self, used: np.ndarray, exact: bool) -> "Coding":
        """With just the labels of this mask."""
        return replace(self, labels=self.labels[used], exact=exact)

    @property
    def members(self) -> list["Coding"]:
        """The codings of the table's columns that it is made of."""
        return [self]

    def sources(self, is_there: Callable[[Hashable], bool]) -> list["Coding"]:
        """The codings of the columns that new rows need, given which they have."""
        return self.members

    def _amounts_of(self, labels: np.ndarray) -> np.ndarray:
        """Where each label lies among the column's amounts: a number, or a bin's place. NaN for any other."""
        if self.pooled:
            return np.full(labels.size, np.nan)
        if self.edges is not None and self.unit:
            place_of = {label: place for place, label in enumerate(bins.labels(self.edges, self.unit))}
            places = [place_of.pop(label, np.nan) for label in labels]  # A word may be spelt like a bin.
            return np.array(places, np.float64)
        if self.unit in ("date", "duration"):
            return text.plain_amounts(labels.tolist(), self.unit)
        is_number = [isinstance(label, numbers.Real) and not isinstance(label, bool) for label in labels]
        return np.array([label if yes else np.nan for label, yes in zip(labels, is_number, strict=True)], np.float64)

    @cached_property
    def amounts(self) -> np.ndarray:
        """[code]: as `_amounts_of`."""
        return self._amounts_of(self.labels)

    @property
    def amount_codes(self) -> np.ndarray:
        """The codes that have an order."""
        return np.flatnonzero(~np.isnan(self.amounts))

    def ranks(self, used: np.ndarray) -> np.ndarray:
        """[code]: its place among the used ones, amounts first, in an order that a Categorical's does not affect."""
        amounts = self.amounts.tolist()

        def key(code: int) -> tuple:
            return (0, amounts[code], ()) if amounts[code] == amounts[code] else (1, 0, natural_key(self.labels[code]))

        ranks = np.zeros(used.size, np.intp)
        ranks[sorted(np.flatnonzero(used).tolist(), key=key)] = np.arange(np.count_nonzero(used))
        return ranks

    def _stand_ins(self, labels: np.ndarray) -> np.ndarray:
        """For the labels that `apply` gave: the fitted code that each counts as, or −1.

        An amount that the fit never saw counts as the nearest that it did, unless the column's name makes it a label.
        """
        codes = np.arange(labels.size)
        codes[self.labels.size :] = -1
        if labels.size == self.labels.size or self.unit is None:
            return codes
        if (self.edges is None and names_labels(self.name)) or not self.amount_codes.size:
            return codes
        amounts = self._amounts_of(labels[self.labels.size :])
        known = self.amounts[self.amount_codes]
        halves = np.nan_to_num(known) / 2
        nearest = self.amount_codes[np.searchsorted(halves[:-1] + halves[1:], amounts)]
        codes[self.labels.size :] = np.where(np.isnan(amounts), -1, nearest)
        return codes

    # A word among amounts may be spelt like a bin, and a label like the pool. Words and the pool of labels come last.
    @cached_property
    def _first_code(self) -> dict[Hashable, int]:
        return {label: code for code, label in reversed(list(enumerate(self.labels)))}

    @cached_property
    def _last_code(self) -> dict[Hashable, int]:
        return {label: code for code, label in enumerate(self.labels)}

    @cached_property
    def _pool(self) -> int | None:
        return (self._first_code if self.unit else self._last_code).get(OTHER) if self.pooled else None

    @cached_property
    def _by_text(self) -> dict[str, int]:
        return {text.tidy(label): code for label, code in self._first_code.items() if isinstance(label, str)}

    @cached_property
    def _by_lower_case(self) -> dict[str, int]:
        """Of the labels that differ from all others in more than case."""
        spellings = Counter(label.lower() for label in self._by_text)
        return {label.lower(): code for label, code in self._by_text.items() if spellings[label.lower()] == 1}

    @cached_property
    def _across_types(self) -> dict[Hashable, int]:
        known = {label: code for label, code in self._first_code.items() if label is not None}
        found: dict[Hashable, int] = {}
        found |= {_as_single(label): code for label, code in known.items() if isinstance(label, float)}
        return found | {key: code for label, code in known.items() for key in _keys_across_types(label)}

    @cached_property
    def _bins(self) -> list[Match]:
        """For each code that `digitize` gives."""
        assert self.edges is not None
        assert self.unit is not None
        return [Match(self._first_code.get(label), label) for label in (*bins.labels(self.edges, self.unit), None)]

    @cached_property
    def _thresholds(self) -> dict[np.dtype, np.ndarray]:
        assert self.edges is not None
        with np.errstate(over="ignore"):
            return {np.dtype(dtype): bins.thresholds(self.edges, dtype) for dtype in (np.float32, np.float64)}

    def _respelled(self, value: Hashable, spelling: Spelling) -> Match | None:
        """A value that is no label as it stands, if it is another spelling of one, or of missing."""
        if isinstance(value, str):
            tidy = text.tidy(value)
            if tidy in self._by_text:
                return Match(self._by_text[tidy], value)
            if spelling.is_missing(tidy, among_amounts=self.unit is not None):
                return Match(self._first_code.get(None), None)
            if not spelling.keep_case and tidy.lower() in self._by_lower_case:
                return Match(self._by_lower_case[tidy.lower()], value)
        if self.single and isinstance(value, float):
            value = _as_single(value)
        for key in _keys_across_types(value):
            code = self._across_types.get(key)
            # Among many codes, 07 and 7 are two.
            if code is not None and not (self.pooled and isinstance(value, str) and isinstance(self.labels[code], str)):
                return Match(code, value)
        return None

    def _match(self, value: Hashable, spelling: Spelling) -> Match:
        code = self._first_code.get(value)
        if code is not None or value is None:
            return Match(code, value)
        respelled = None if self.exact else self._respelled(value, spelling)
        return respelled or Match(self._pool, value)  # A value that the history lacks is as rare as any.

    def _match_amounts(self, amounts: np.ndarray, unit: Unit, spelling: Spelling) -> list[Match]:
        if self.edges is None:
            as_integers = not any(isinstance(label, float) for label in self.labels)
            return [self._match(label, spelling) for label in amount_labels(amounts, unit, as_integers)]
        return [self._bins[place] for place in self._bin_places(amounts).tolist()]

    def _bin_places(self, amounts: np.ndarray) -> np.ndarray:
        dtype = np.dtype(np.float32 if self.single else np.float64)
        return np.searchsorted(self._thresholds[dtype], amounts.astype(dtype), "right")

    def _match_objects(self, values: list[Hashable], spelling: Spelling) -> list[Match]:
        """Among amounts, the words that the fit kept come first, then the amounts, then other spellings."""
        if self.unit is None:
            return [self._match(value, spelling) for value in values]
        others = [value for value in values if not (isinstance(value, str) and value in self._last_code)]
        amounts = text.read_amounts(self.name, others, self.unit, replace(spelling, zone=self.zone))
        is_amount = ~np.isnan(amounts)
        if self.edges is not None and not is_amount.any():
            self._refuse_other_units(others)
        amount_matches = iter(self._match_amounts(amounts[is_amount], self.unit, spelling))
        matches = {
            value: next(amount_matches) if was_read else self._match(value, spelling)
            for value, was_read in zip(others, is_amount.tolist(), strict=True)
        }
        return [matches.get(value) or Match(self._last_code[value], value) for value in values]

    def _refuse_other_units(self, values: list[Hashable]) -> None:
        """One such value is a placeholder, as 0 is among dates. Several are the wrong column."""
        for unit in text.UNITS if len(values) > 1 else ():
            if np.count_nonzero(~np.isnan(text.plain_amounts(values, unit))) > 1:
                self._check_unit(unit)

    def _check_unit(self, unit: Unit) -> None:
        if unit != self.unit:
            raise ValueError(f"Column {self.name!r} holds {unit}s, but the fit's held {self.unit}s. Convert it.")

    def _match_numbers(self, column: Numbers, backend: Backend, spelling: Spelling) -> tuple[Codes, dict[int, Match]]:
        column = column.in_zone(self.zone, backend).without(text.missing_numbers(spelling), backend)
        if self.edges is None:
            codes, amounts = column.coded(backend)
            matches = [*self._match_amounts(amounts, column.unit, spelling), self._match(None, spelling)]
            return codes, dict(enumerate(matches[: codes.size]))
        if column.unit != self.unit and backend.any(column.values == column.values):
            self._check_unit(column.unit)
        values = column.floats(backend)
        if self.single and values.dtype != np.float32:
            values = backend.convert(values, np.float32)
        return backend.digitize(values, self._thresholds[values.dtype]), dict(enumerate(self._bins))

    def _one_value_per_bin(self, column: Coded, backend: Backend, spelling: Spelling) -> Coded:
        """The column with all the amounts of a bin replaced by one of them, so that few are left to match."""
        assert self.unit is not None
        levels = column.levels(backend)
        values = levels.to_parse()
        words = [label for label in self.labels if isinstance(label, str)]
        is_open = ~pd.Index(values, tupleize_cols=False).isin(words)
        others = values[is_open] if isinstance(values, ExtensionArray) else list(itertools.compress(values, is_open))
        amounts = text.read_amounts(self.name, others, self.unit, replace(spelling, zone=self.zone))
        places = levels.places[is_open][~np.isnan(amounts)]
        bin_of = self._bin_places(amounts[~np.isnan(amounts)])
        example_of_bin = np.zeros(len(self._bins), np.int64)
        example_of_bin[bin_of] = places
        new = np.arange(column.codes.size)
        new[places + 1] = example_of_bin[bin_of] + 1
        return replace(column, codes=backend.recode(column.codes, new)._replace(size=column.codes.size))

    def _match_coded(self, column: Coded, backend: Backend, spelling: Spelling) -> tuple[Codes, dict[int, Match]]:
        if self.edges is not None and len(column.distinct) > MANY_VALUES:
            column = self._one_value_per_bin(column, backend, spelling)
        places = np.arange(len(column.distinct))
        if self.unit or places.size > FEW_LEVELS:  # Values that no row has must cost no time, and raise no error.
            places = column.levels(backend).places
        matches = self._match_objects(column.values(places), spelling)
        return column.codes, {0: self._match(None, spelling), **dict(zip((places + 1).tolist(), matches, strict=True))}

    def apply(
        self, column: Numbers | Coded, backend: Backend, spelling: Spelling = PLAIN_SPELLING
    ) -> tuple[Codes, np.ndarray]:
        """The column's codes and their labels. Values never seen get codes after the fitted ones."""
        if isinstance(column, Numbers):
            codes, matches = self._match_numbers(column, backend, spelling)
        else:
            codes, matches = self._match_coded(column, backend, spelling)
        unseen: dict[Hashable, int] = {}
        new = np.zeros(codes.size, np.int64)
        for old, (code, label) in matches.items():
            new[old] = unseen.setdefault(label, self.labels.size + len(unseen)) if code is None else code
        recoded = backend.translate(codes, new)
        if not unseen:
            return recoded, self.labels
        return recoded, objects([*self.labels, *unseen][: max(recoded.size, self.labels.size)])

    def apply_to(self, columns: NewColumns, backend: Backend, reading: Reading) -> Applied:
        """`apply`, to the columns that it needs of a table."""
        codes, labels = self.apply(columns[self.name](), backend, reading.of(self.name))
        return Applied(codes, labels, self._stand_ins(labels))

    def pools_other_spellings(self, column: Numbers | Coded, backend: Backend) -> bool:
        """Whether any of the column's rare values would be taken for a label, or for missing, if that were allowed."""
        values = column.levels(backend).values()
        return any(self._respelled(value, PLAIN_SPELLING) for value in values if value not in self._first_code)
