"""How a column's values become codes. The fitted rows and new rows both come through here."""

import numbers
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from ..backends import Backend
from ..backends.arrays import Codes, code_type
from ..common.forking import cached_property
from ..tables.columns import CodedColumn, NumberColumn, Unit, objects
from ..text import parsing
from ..text.identifiers import names_labels
from ..text.labels import natural_key
from ..text.spelling import Reading, Spelling, UnclearError
from . import bins
from .matching import Match, Matcher
from .value_states import COMMON_ROWS, ColumnBaseline, ValueState

NewColumns = Mapping[Hashable, Callable[[], NumberColumn | CodedColumn]]
"""Reads each column of some new rows, by its name in the fit."""


class CheckedColumn(NamedTuple):
    """One column of new rows, and what each of its values is to the fit."""

    coding: "Coding"
    codes: Codes  # finer than the coding's own
    states: np.ndarray  # [code]
    values: Sequence[Hashable] | np.ndarray  # [code]
    column: NumberColumn | CodedColumn | None = None  # as it came; None for a group
    spelling: Spelling = Spelling()  # by which its text was read
    unclear: str = ""  # why some cells were not read, and count as never seen


class EncodedFeature(NamedTuple):
    """A coding's result for new rows. Values never seen have codes after the fitted ones."""

    codes: Codes
    labels: np.ndarray  # [code]
    stand_ins: np.ndarray  # [code]: the fitted code that it counts as, or −1
    checked: Sequence[CheckedColumn] = ()  # its columns

    def as_fitted(self, codes: np.ndarray) -> np.ndarray:
        """Return the fitted code that each of these counts as, or −1."""
        are_own = self.stand_ins[-1] == self.stand_ins.size - 1
        return codes if are_own else self.stand_ins.astype(code_type(self.stand_ins.size)).take(codes)


@dataclass(frozen=True)
class Coding:
    """One column's entry in the codebook."""

    name: Hashable
    labels: np.ndarray  # objects, per code; None for missing
    unit: Unit | None = None  # None if the column was not read as amounts
    edges: list[bins.Edge] | None = None  # if it was binned
    single: bool = False  # whether it was float32
    pooled: bool = False
    zone: str | None = None  # by whose clock its dates count; None for each date's own
    spelling: Spelling = field(default_factory=Spelling)  # of the fitted rows; a History's reading has it for new ones
    exact: bool = False  # in format 1: its pool may hold any other spelling of a label, so only the label's own matches
    apart: frozenset[Hashable] = frozenset()  # values that are none of its labels, however like one they look
    usual: ColumnBaseline | None = None  # once the fitted rows have been counted

    def copy(self) -> "Coding":
        """One that shares no list or array with this."""
        return replace(self, labels=self.labels.copy(), edges=self.edges and list(self.edges))

    def only(self, used: np.ndarray) -> "Coding":
        """With just the labels of this mask."""
        return replace(self, labels=self.labels[used])

    def counted(self, rows: np.ndarray) -> "Coding":
        """With what is usual, from the fitted rows of each code."""
        missing, rare = (int(rows[self.label_states == state].sum()) for state in (ValueState.MISSING, ValueState.RARE))
        usual = ColumnBaseline(int(rows.sum()), missing, rare, int(np.count_nonzero(rows == 1)))
        if self.unit == "number" and self.edges is None:
            codes = [code for code in self.amount_codes if rows[code] >= COMMON_ROWS]
            usual = usual._replace(common=[(float(self.amounts[code]), int(rows[code])) for code in codes])
        return replace(self, usual=usual)

    @property
    def blurs(self) -> bool:
        """Whether a code may stand for several values."""
        return self.edges is not None or self.pooled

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
            position_of = {label: position for position, label in enumerate(bins.labels(self.edges, self.unit))}
            positions = [position_of.pop(label, np.nan) for label in labels]  # A word may be spelt like a bin.
            return np.array(positions, np.float64)
        if self.unit in ("date", "duration"):
            return parsing.clear_amounts(labels.tolist(), self.unit)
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

    @cached_property
    def matcher(self) -> Matcher:
        """Finds values among its labels."""
        return Matcher(self)

    @cached_property
    def label_states(self) -> np.ndarray:
        """[code]: what each of its own labels is."""
        return np.array([self.matcher.state_of(Match(*pair)) for pair in enumerate(self.labels)], np.int8)

    def _recode(self, codes: Codes, matches: dict[int, Match], backend: Backend) -> tuple[Codes, np.ndarray]:
        unseen: dict[Hashable, int] = {}
        new = np.zeros(codes.size, np.int64)
        for old, (code, label, _) in matches.items():
            new[old] = unseen.setdefault(label, self.labels.size + len(unseen)) if code is None else code
        recoded = backend.translate(codes, new)
        if not unseen:
            return recoded, self.labels
        return recoded, objects([*self.labels, *unseen][: max(recoded.size, self.labels.size)])

    def apply(self, column: NumberColumn | CodedColumn, backend: Backend) -> tuple[Codes, np.ndarray]:
        """The codes and labels of a column that is written as the fit's. Values never seen get the last codes."""
        return self._recode(*self.matcher.match_column(column, backend, self.spelling), backend)

    def _checked(
        self, column: NumberColumn | CodedColumn, backend: Backend, spelling: Spelling
    ) -> tuple[CheckedColumn, dict[int, Match]]:
        codes, matches = self.matcher.match_column(column, backend, spelling)
        states = np.zeros(codes.size, np.int8)
        values: list[Hashable] = [None] * codes.size
        for code, match in matches.items():
            states[code] = self.matcher.state_of(match)
            values[code] = match.label
        return CheckedColumn(self, codes, states, values, column, replace(spelling, skips_unclear=True)), matches

    def absent(self, rows: int, backend: Backend) -> EncodedFeature:
        """Return the result for so many new rows that lack the column, and so have a value never seen."""
        size = self.labels.size
        codes = Codes(backend.xp.zeros(rows, np.int8), size + 1, -size)
        return EncodedFeature(codes, objects([*self.labels, None]), np.append(np.arange(size), -1))

    def apply_to(self, columns: NewColumns, backend: Backend, reading: Reading) -> EncodedFeature:
        """`apply`, to the columns that it needs of a table of new rows. Unclear cells are left to the feed's check."""
        column = columns[self.name]()
        if (code := self.matcher.lone_label(column)) is not None:
            codes = Codes(np.array([code], np.int32), self.labels.size)
            checked = CheckedColumn(self, codes, self.label_states, self.labels, column)
            return EncodedFeature(codes, self.labels, np.arange(self.labels.size), [checked])
        spelling = reading.of(self.name)
        try:
            checked, matches = self._checked(column, backend, spelling)
        except UnclearError as error:
            settled = replace(self.matcher.settled(column, backend, spelling), skips_unclear=True)
            checked, matches = self._checked(column, backend, settled)
            checked = checked._replace(unclear=str(error))
        codes, labels = self._recode(checked.codes, matches, backend)
        return EncodedFeature(codes, labels, self._stand_ins(labels), [checked])
