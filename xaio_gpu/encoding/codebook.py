"""The codings that turn a column's values into integer codes, for the fitted rows and new rows alike."""

import math
import numbers
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from ..backends import Backend
from ..backends.arrays import Codes, to_host
from ..common.forking import cached_property
from ..tables.column_forms import CodedColumn, NumberColumn, Unit, object_array
from ..text import parsing
from ..text.identifiers import is_label_name
from ..text.labels import natural_key
from ..text.spelling import Reading, Spelling, UnclearError
from . import bins
from .matching import Match, Matcher
from .value_states import COMMON_ROWS, ColumnBaseline, ValueState

NewColumns = Mapping[Hashable, Callable[[], NumberColumn | CodedColumn]]
"""For each column of some new rows, by its name in the fit, a function that reads it."""


class CheckedColumn(NamedTuple):
    """One column of new rows, with the state of each value: known, missing, unseen, rare or out of range."""

    coding: "Coding"
    codes: Codes  # finer than the coding's own, so that all values with one code have one state
    states: np.ndarray  # [code]: a ValueState
    values: Sequence[Hashable] | np.ndarray  # [code]: the label that a message quotes
    column: NumberColumn | CodedColumn | None = None  # as it was read; None for a group
    spelling: Spelling = Spelling()  # by which its text was parsed
    unclear_message: str = ""  # the error message, if some cells were ambiguous; those count as unseen
    records: np.ndarray | None = None  # [code]: the number of records, if they have been counted
    may_be_flagged: bool = True  # False if every record is known to have the state KNOWN

    @property
    def lenient_spelling(self) -> Spelling:
        """The spelling by which the column's text can be parsed again, with ambiguous cells as missing."""
        return self.spelling if isinstance(self.column, NumberColumn) else replace(self.spelling, skips_unclear=True)


class EncodedFeature(NamedTuple):
    """One feature of some rows, as codes. Values that the fit never saw have codes after the fitted ones."""

    codes: Codes
    labels: np.ndarray  # [code]
    fitted_codes: np.ndarray  # [code]: the fitted code that it is explained as, or −1 if there is none
    checked: Sequence[CheckedColumn] = ()  # one for each of the feature's columns


@dataclass(frozen=True)
class Coding:
    """The mapping from one column's values to a feature's codes. A codebook is a list of codings."""

    name: Hashable
    labels: np.ndarray  # [code]: Python objects, with None for missing
    unit: Unit | None = None  # None if the column was not read as amounts
    edges: list[bins.Edge] | None = None  # None if the column was not binned
    is_float32: bool = False  # whether the fitted column was float32
    is_pooled: bool = False  # whether rare labels share one code
    zone: str | None = None  # the time zone that dates are converted to; None keeps each date's local time
    spelling: Spelling = field(default_factory=Spelling)  # of the fitted rows; new rows go by the engine's `reading`
    # In files of format 1 the pool may hold other spellings of a label, so only the label's exact spelling matches it.
    matches_exactly: bool = False
    distinct_variants: frozenset[Hashable] = frozenset()  # pooled values that must not match a label that they resemble
    baseline: ColumnBaseline | None = None  # None until the fitted rows have been counted

    def copy(self) -> "Coding":
        """Return a copy that shares no list or array with this coding."""
        return replace(self, labels=self.labels.copy(), edges=self.edges and list(self.edges))

    def subset(self, used: np.ndarray) -> "Coding":
        """Return the coding with only the labels that the mask `used` selects."""
        return replace(self, labels=self.labels[used])

    def with_baseline(self, rows: np.ndarray) -> "Coding":
        """Return the coding with a baseline for checking new rows, given the number of fitted rows for each code."""
        missing, rare = (int(rows[self.label_states == state].sum()) for state in (ValueState.MISSING, ValueState.RARE))
        baseline = ColumnBaseline(int(rows.sum()), missing, rare, int(np.count_nonzero(rows == 1)))
        if self.unit == "number" and self.edges is None:
            codes = [code for code in self.amount_codes if rows[code] >= COMMON_ROWS]
            baseline = baseline._replace(common=[(float(self.amounts[code]), int(rows[code])) for code in codes])
        return replace(self, baseline=baseline)

    @property
    def merges_values(self) -> bool:
        """Whether one code may stand for several values, as a bin or a pool does."""
        return self.edges is not None or self.is_pooled

    @property
    def members(self) -> list["Coding"]:
        """The codings of the columns that make up the feature. For a single column, that is this coding alone."""
        return [self]

    def required_members(self, has_column: Callable[[Hashable], bool]) -> list["Coding"]:
        """Return the codings of the columns to read from new rows. `has_column` tells which names those rows have."""
        return self.members

    def _label_amounts(self, labels: np.ndarray) -> np.ndarray:
        """Return a number that orders each label: its amount, or its bin's position. NaN if the label has no order."""
        if self.is_pooled:
            return np.full(labels.size, np.nan)
        if self.edges is not None and self.unit:
            position_of = {label: position for position, label in enumerate(bins.bin_labels(self.edges, self.unit))}
            positions = [position_of.pop(label, np.nan) for label in labels]  # A word may be spelt like a bin.
            return np.array(positions, np.float64)
        if self.unit in ("date", "duration"):
            return parsing.parse_unambiguous(labels.tolist(), self.unit)
        is_number = [isinstance(label, numbers.Real) and not isinstance(label, bool) for label in labels]
        return np.array([label if yes else np.nan for label, yes in zip(labels, is_number, strict=True)], np.float64)

    @cached_property
    def amounts(self) -> np.ndarray:
        """The amount of each code, or its bin's position if the column was binned. NaN for a code with no order."""
        return self._label_amounts(self.labels)

    @cached_property
    def bin_words(self) -> dict[Hashable, str]:
        """The words for each bin in a sentence, such as "under 18", by its label. Empty if there are no bins."""
        if self.edges is None or not self.unit:
            return {}
        return {
            label: bins.bin_in_words(self.edges[max(0, position - 1) : position + 1], min(position, 1), self.unit)
            for position, label in enumerate(bins.bin_labels(self.edges, self.unit))
        }

    @property
    def amount_codes(self) -> np.ndarray:
        """The codes of amounts or bins, as opposed to those of words and of missing."""
        return np.flatnonzero(~np.isnan(self.amounts))

    def ranks(self, used: np.ndarray) -> np.ndarray:
        """Return each code's rank among those that the mask `used` selects, and 0 for the others.

        Amounts come first, and then labels in their natural order. The order of a Categorical has no effect.
        """
        amounts = self.amounts.tolist()

        def key(code: int) -> tuple:
            if math.isnan(amounts[code]):
                return 1, 0, natural_key(self.labels[code])
            return 0, amounts[code], ()

        ranks = np.zeros(used.size, np.intp)
        ranks[sorted(np.flatnonzero(used).tolist(), key=key)] = np.arange(np.count_nonzero(used))
        return ranks

    def fitted_codes(self, labels: np.ndarray) -> np.ndarray:
        """Return the fitted code that each label is explained as, or −1. `labels` are the fitted ones, then the unseen.

        An unseen amount counts as the nearest fitted one, unless the column's name says that its numbers are labels.
        """
        codes = np.arange(labels.size)
        codes[self.labels.size :] = -1
        if labels.size == self.labels.size or self.unit is None:
            return codes
        if (self.edges is None and is_label_name(self.name)) or not self.amount_codes.size:
            return codes
        amounts = self._label_amounts(labels[self.labels.size :])
        known = self.amounts[self.amount_codes]
        halves = np.nan_to_num(known) / 2
        nearest = self.amount_codes[np.searchsorted(halves[:-1] + halves[1:], amounts)]
        codes[self.labels.size :] = np.where(np.isnan(amounts), -1, nearest)
        return codes

    @cached_property
    def matcher(self) -> Matcher:
        """The matcher that finds a column's values among the coding's labels."""
        return Matcher(self)

    @cached_property
    def label_states(self) -> np.ndarray:
        """The `ValueState` of each fitted code."""
        return np.array([self.matcher.state_of(Match(*pair)) for pair in enumerate(self.labels)], np.int8)

    def encode(self, column: NumberColumn | CodedColumn, backend: Backend) -> tuple[Codes, np.ndarray]:
        """Return the codes and the labels of a column that is spelt as in the fit. Unseen values get the last codes."""
        codes, table = self.matcher.match_column(column, backend, self.spelling)
        recoded = backend.shift_or_recode(codes, table.feature_codes.astype(np.int64))
        return recoded, table.labels[: max(recoded.size, self.labels.size)]

    def encode_absent(self, rows: int, backend: Backend) -> EncodedFeature:
        """Return the feature for `rows` new rows that lack its column. They all get the code of one unseen value."""
        size = self.labels.size
        codes = Codes(backend.xp.zeros(rows, np.int8), size + 1, -size)
        return EncodedFeature(codes, object_array([*self.labels, None]), np.append(np.arange(size), -1))

    def encode_new_rows(self, columns: NewColumns, backend: Backend, reading: Reading) -> EncodedFeature:
        """Encode the feature in new rows, and record the state of each value.

        Ambiguous cells raise no error here. They count as unseen, and the check of the feed decides what to do.
        """
        column = columns[self.name]()
        spelling = reading.spelling_of(self.name)
        unclear_message = ""
        try:
            codes, table = self.matcher.match_column(column, backend, spelling)
        except UnclearError as error:
            unclear_message = str(error)
            spelling = replace(self.matcher.settle_spelling(column, backend, spelling), skips_unclear=True)
            codes, table = self.matcher.match_column(column, backend, spelling)
        records = to_host(backend.tally_combinations([codes]))
        flagged, unseen = table.oddities.dot(records).tolist()
        checked = CheckedColumn(
            self, codes, table.states, table.values, column, spelling, unclear_message, records, flagged > 0
        )
        labels = table.labels if unseen else self.labels
        values, _, offset = backend.shift_or_recode(codes, table.feature_codes, records.nonzero()[0])
        feature_codes = Codes(values, labels.size, offset)
        return EncodedFeature(feature_codes, labels, table.fitted_codes[: labels.size], [checked])
