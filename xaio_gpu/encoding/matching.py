"""Finds each value of a column among a coding's labels or bins, in whichever type and spelling it comes.

Each value is looked up by itself, so its code never depends on the rows that it comes with.
"""

import itertools
import numbers
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from ..backends import Backend
from ..backends.arrays import Array, Codes, code_type, to_host
from ..common.forking import cached_property
from ..tables.column_forms import CodedColumn, NumberColumn, Unit, object_array
from ..text import parsing
from ..text.dates import Dates, instant_of
from ..text.labels import MAX_FEW_LEVELS, OTHER, amount_labels
from ..text.settling import FOR_NEW_ROWS, ColumnHints, settle_spelling
from ..text.spelling import DECIMAL_MARKS, Spelling, fold_case, tidy
from ..text.time_zones import NO_ZONE, zoned_among_local_message
from . import bins
from .value_states import YEAR, YEARS_AHEAD, ValueState, allowing_for_rounding

if TYPE_CHECKING:
    from .codebook import Coding

# With more distinct values, matching them one by one takes longer than parsing them twice.
MAX_VALUES_MATCHED_SINGLY = 2000
MAX_REMEMBERED = 256  # the most tables that a matcher keeps, each for at most MAX_FEW_LEVELS values
_EXACT_TYPES = {str, int, bool}  # Equal values of one of these types have the same label.
YEAR_RANGE = (1900, 2200)  # the range in which whole numbers are taken for years
MISSING_TO_PANDAS = ("NA", "None", "<NA>", "#NA", "N/A", "n/a", "NULL", "null")  # when it reads a file


class Match(NamedTuple):
    """The result of looking one value up in a coding."""

    code: int | None  # None if the fit never saw it
    label: Hashable
    state: ValueState | None = None  # None if it follows from the code and the label


class MatchTable:
    """What each code of `Matcher.match_column` stands for. It does not depend on the rows, so it may be shared.

    Attributes:
        values: The label that a message quotes, by code.
        states: The `ValueState`, by code.
        feature_codes: The feature's code, by code. Values that the fit never saw are numbered after the fitted ones.
        labels: The feature's labels, followed by those of the values that the fit never saw.
    """

    def __init__(self, coding: "Coding", matches: Iterable[tuple[int, Match]], size: int) -> None:
        """Tabulate the match of each of `size` codes. Those that no row has may be left out."""
        self._coding = coding
        self.values: list[Hashable] = [None] * size
        self.states = np.zeros(size, np.int8)
        feature_codes = np.zeros(size, np.int64)
        unseen: dict[Hashable, int] = {}
        for code, match in matches:
            self.values[code] = match.label
            self.states[code] = coding.matcher.state_of(match)
            if match.code is None:
                feature_codes[code] = unseen.setdefault(match.label, coding.labels.size + len(unseen))
            else:
                feature_codes[code] = match.code
        self.labels = object_array([*coding.labels, *unseen]) if unseen else coding.labels
        self.feature_codes: np.ndarray = feature_codes.astype(code_type(self.labels.size))

    @cached_property
    def fitted_codes(self) -> np.ndarray:
        """The fitted code that each of `labels` is explained as, or −1."""
        return self._coding.fitted_codes(self.labels)

    @cached_property
    def oddities(self) -> np.ndarray:
        """Two lines of 0 and 1 by code: whether its state is not KNOWN, and whether the fit has no code for it."""
        return np.array([self.states != ValueState.KNOWN, self.feature_codes >= self._coding.labels.size], np.int64)


class _RefinedBins(NamedTuple):
    """A coding's bins, cut again wherever an amount's state changes, such as at the ends of the fitted range."""

    thresholds: np.ndarray
    matches: list[Match]  # for each code that `digitize` gives


def _keys_across_types(value: Hashable) -> list[Hashable]:
    """Return the keys under which a value is found, whether it comes as text, a number or a bool."""
    spelled = str(value).strip().removesuffix(" 00:00:00")
    if spelled.casefold() in ("true", "false"):
        return [spelled.casefold(), int(spelled.casefold() == "true")]
    if isinstance(value, numbers.Real):
        return [spelled, value]
    instant = instant_of(spelled)
    if instant is not None:
        return [spelled, instant]
    try:
        return [spelled, int(spelled) if spelled.lstrip("-").isdecimal() else float(spelled)]
    except ValueError:
        return [spelled]


def _as_float32(value: float) -> float:
    """Return the nearest float32, in its short spelling. A number too large for one is returned as it is."""
    return float(str(np.float32(value))) if abs(value) < 3e38 else value


def _has_values(column: NumberColumn, backend: Backend) -> bool:
    """Return whether any row is not NaN, which is the only value that differs from itself."""
    return backend.any(backend.apply(np.equal, column.values, column.values))


class Matcher:
    """The look-up of values in one coding. Its indexes are built when they are first needed."""

    def __init__(self, coding: "Coding") -> None:
        self.coding = coding
        self._tables: dict[Hashable, MatchTable] = {}

    def __getstate__(self) -> dict[str, object]:
        """Return a state without the tables, which hold values of new rows."""
        return {"coding": self.coding, "_tables": {}}

    def _remembered(self, key: Hashable | None, tabulate: Callable[[], MatchTable]) -> MatchTable:
        """Return the table for the values that `key` stands for, which requests to a server repeat. None is no key."""
        table = self._tables.get(key)
        if table is None:
            table = tabulate()
            if len(self._tables) >= MAX_REMEMBERED:
                self._tables.clear()
            if key is not None:
                self._tables[key] = table
        return table

    # A word among amounts may be spelt like a bin, and a label like the pool. Words and the pool of labels come last.
    @cached_property
    def _first_code(self) -> dict[Hashable, int]:
        return {label: code for code, label in reversed(list(enumerate(self.coding.labels)))}

    @cached_property
    def _last_code(self) -> dict[Hashable, int]:
        return {label: code for code, label in enumerate(self.coding.labels)}

    @cached_property
    def _pool(self) -> int | None:
        """The code of the pool of rare values, or None if there is none."""
        return (self._first_code if self.coding.unit else self._last_code).get(OTHER) if self.coding.is_pooled else None

    @cached_property
    def _by_text(self) -> dict[str, int]:
        """The code of each label that is text, by its tidy text."""
        return {tidy(label): code for label, code in self._first_code.items() if isinstance(label, str)}

    @cached_property
    def _by_folded(self) -> dict[str, int]:
        """The code of each label by its case-folded text, unless another label folds to the same."""
        spellings = Counter(map(fold_case, self._by_text))
        return {fold_case(label): code for label, code in self._by_text.items() if spellings[fold_case(label)] == 1}

    @cached_property
    def _label_read_as_missing(self) -> str | None:
        """The label that a missing value stands for, if exactly one label is a text that pandas reads as missing.

        An example is "None" for a house with no garage, which the command keeps and `pandas.read_csv` does not.
        """
        labels = [label for label in MISSING_TO_PANDAS if label in self._first_code]
        return labels[0] if len(labels) == 1 and self.coding.baseline else None

    @cached_property
    def _across_types(self) -> dict[Hashable, int]:
        """The code of each label, under all of its `_keys_across_types`."""
        known = {label: code for label, code in self._first_code.items() if label is not None}
        rounded = {_as_float32(label): code for label, code in known.items() if isinstance(label, float)}
        exact = {key: code for label, code in known.items() for key in _keys_across_types(label)}
        return rounded | exact

    def _cut(self, dtype: np.dtype) -> _RefinedBins:
        """Return the refined bins, with thresholds of this float type."""
        assert self.coding.edges is not None
        assert self.coding.unit is not None
        baseline = self.coding.baseline
        value_range = baseline and baseline.value_range
        allows_rounding = baseline and baseline.allows_rounding and not self.coding.is_float32
        edges = allowing_for_rounding(self.coding.edges) if allows_rounding else self.coding.edges
        fences, states = value_range.state_intervals() if value_range else ([], [ValueState.KNOWN])
        with np.errstate(over="ignore"):
            thresholds = bins.thresholds([*edges, *fences], dtype)
        order = np.argsort(thresholds, kind="stable")
        bin_of = np.append(0, np.cumsum(order < len(self.coding.edges))).tolist()
        labels = bins.bin_labels(self.coding.edges, self.coding.unit)
        matches = [
            Match(self._first_code.get(labels[position]), labels[position], states[refined - position])
            for refined, position in enumerate(bin_of)
        ]
        return _RefinedBins(thresholds[order], [*matches, Match(self._first_code.get(None), None)])

    @cached_property
    def _refined_bins_by_type(self) -> dict[np.dtype, _RefinedBins]:
        return {dtype: self._cut(dtype) for dtype in map(np.dtype, (np.float32, np.float64))}

    @property
    def _refined_bins(self) -> _RefinedBins:
        """The refined bins in the fit's own precision."""
        return self._refined_bins_by_type[np.dtype(np.float32 if self.coding.is_float32 else np.float64)]

    @cached_property
    def _bin_table(self) -> MatchTable:
        """The table of the refined bins, which is the same in either precision."""
        matches = self._refined_bins.matches
        return MatchTable(self.coding, enumerate(matches), len(matches))

    @cached_property
    def _expected_future(self) -> tuple[float, float] | None:
        """The last fitted date or year, and the latest one to expect; or None if the amounts are neither."""
        known = self.coding.amounts[self.coding.amount_codes]
        if not known.size or self.coding.unit == "duration":
            return None
        if self.coding.unit == "number" and (known != known.round()).any():
            return None
        # A year as 2024, 202401 or 20240131.
        sizes = [
            size
            for size in (1, 100, 10_000)
            if YEAR_RANGE[0] <= known.min() / size and known.max() / size < YEAR_RANGE[1]
        ]
        year = YEAR if self.coding.unit == "date" else max(sizes, default=0)
        return (known.max(), known.max() + YEARS_AHEAD * year) if year else None

    @property
    def holds_dates_or_years(self) -> bool:
        """Whether the coding is of a few dates or years, which are not binned."""
        return self.coding.edges is None and self._expected_future is not None

    def _with_future_known(self, matches: list[Match], amounts: np.ndarray) -> list[Match]:
        """Return the matches, with the dates or years soon after the fit's marked as known, since time goes on."""
        if self._expected_future is None:
            return matches
        last, latest = self._expected_future
        pairs = zip(matches, amounts.tolist(), strict=True)
        return [match._replace(state=ValueState.KNOWN) if last < amount <= latest else match for match, amount in pairs]

    def state_of(self, match: Match) -> ValueState:
        """Return whether a matched value is known to the fit, missing, unseen, rare or out of range."""
        if match.state is not None:
            return match.state
        if match.label is None:
            return ValueState.MISSING
        if match.code is None:
            return ValueState.UNSEEN
        return ValueState.RARE if match.code == self._pool else ValueState.KNOWN

    def _respelled(self, value: Hashable, spelling: Spelling) -> Match | None:
        """Return the match of a value that is another spelling of a label or of missing, or else None."""
        if isinstance(value, str):
            written = tidy(value)
            if written in self._by_text:
                return Match(self._by_text[written], value)
            if spelling.is_missing(written, among_amounts=self.coding.unit is not None):
                return Match(self._first_code.get(None), None)
            if not spelling.keep_case and fold_case(written) in self._by_folded:
                return Match(self._by_folded[fold_case(written)], value)
            baseline = self.coding.baseline
            if written in MISSING_TO_PANDAS and baseline and baseline.missing and not self.coding.is_pooled:
                return Match(self._first_code[None], None)
        elif spelling.missing and str(value).removesuffix(".0") in spelling.missing:
            return Match(self._first_code.get(None), None)
        if isinstance(value, float) and (self.coding.is_float32 or not value.is_integer()):
            value = _as_float32(value)  # Numbers that are equal but for rounding match.
        for key in _keys_across_types(value):
            code = self._across_types.get(key)
            if code is None:
                continue
            # In a pooled column, texts such as 07 and 7 are two different labels.
            if not (self.coding.is_pooled and isinstance(value, str) and isinstance(self.coding.labels[code], str)):
                return Match(code, value)
        return None

    def _match(self, value: Hashable, spelling: Spelling) -> Match:
        """Return the match of one value among the labels."""
        code = self._first_code.get(value)
        if code is None and value is None and self._label_read_as_missing:
            return Match(self._first_code[self._label_read_as_missing], self._label_read_as_missing)
        if code is not None or value is None:
            return Match(code, value)
        may_be_respelled = not self.coding.matches_exactly and value not in self.coding.distinct_variants
        respelled = self._respelled(value, spelling) if may_be_respelled else None
        return respelled or Match(self._pool, value)  # A value that the fit lacks is as rare as any.

    def _match_amounts(self, amounts: np.ndarray, unit: Unit, spelling: Spelling) -> list[Match]:
        if self.coding.edges is None:
            as_integers = not any(isinstance(label, float) for label in self.coding.labels)
            matches = [self._match(label, spelling) for label in amount_labels(amounts, unit, as_integers)]
            return matches if self.coding.baseline is None else self._with_future_known(matches, amounts)
        return [self._refined_bins.matches[refined] for refined in self._refined_bins_of(amounts).tolist()]

    def _refined_bins_of(self, amounts: np.ndarray) -> np.ndarray:
        """Return the position of each amount's refined bin."""
        thresholds = self._refined_bins.thresholds
        return np.searchsorted(thresholds, amounts.astype(thresholds.dtype), "right")

    def _parse(self, values: parsing.RawValues, spelling: Spelling) -> np.ndarray:
        """Return each value as an amount in the coding's unit and on its clock, or NaN."""
        coding = self.coding
        assert coding.unit is not None
        return parsing.parse_amounts(coding.name, values, coding.unit, replace(spelling, zone=coding.zone))

    def _match_objects(self, values: list[Hashable], spelling: Spelling) -> list[Match]:
        """Return the match of each value.

        In a column of amounts, a value is tried as a word that the fit kept, then as an amount, and then as a respelt
        word.
        """
        if self.coding.unit is None:
            return [self._match(value, spelling) for value in values]
        others = [value for value in values if not (isinstance(value, str) and value in self._last_code)]
        amounts = self._parse(others, spelling)
        is_amount = ~np.isnan(amounts)
        if self.coding.edges is not None and not is_amount.any():
            self._refuse_other_units(others)
        amount_matches = iter(self._match_amounts(amounts[is_amount], self.coding.unit, spelling))
        matches = {
            value: next(amount_matches) if was_read else self._match(value, spelling)
            for value, was_read in zip(others, is_amount.tolist(), strict=True)
        }
        return [matches.get(value) or Match(self._last_code[value], value) for value in values]

    def _refuse_other_units(self, values: list[Hashable]) -> None:
        """Raise ValueError if several values are amounts of another unit, which shows that it is the wrong column.

        A single one is taken for a placeholder, as 0 is among dates.
        """
        if len(values) < 2:
            return
        for unit in parsing.UNITS:
            if np.count_nonzero(~np.isnan(parsing.parse_unambiguous(values, unit))) > 1:
                self._check_unit(unit)

    def _check_unit(self, unit: Unit) -> None:
        if unit != self.coding.unit:
            raise ValueError(
                f"Column {self.coding.name!r} holds {unit}s, but the fit's held {self.coding.unit}s. Convert it."
            )

    def _as_fitted(self, column: NumberColumn, backend: Backend, spelling: Spelling) -> NumberColumn:
        """Return a numeric column on the fit's clock, and with the stated markers made missing."""
        zone = None if self.coding.zone == NO_ZONE else self.coding.zone
        return column.in_zone(zone, backend).with_missing(parsing.numeric_missing_markers(spelling), backend)

    def _match_numbers(self, column: NumberColumn, backend: Backend, spelling: Spelling) -> tuple[Codes, MatchTable]:
        if self.coding.zone == NO_ZONE and column.zone and _has_values(column, backend):
            raise ValueError(zoned_among_local_message(self.coding.name))
        column = self._as_fitted(column, backend, spelling)
        if self.coding.edges is None:
            return self._match_distinct_numbers(column, backend, spelling)
        if column.unit != self.coding.unit and _has_values(column, backend):
            self._check_unit(column.unit)
        values = column.floats(backend)
        if self.coding.is_float32 and values.dtype != np.float32:
            values = backend.convert(values, np.float32)
        return backend.digitize(values, self._refined_bins_by_type[values.dtype].thresholds), self._bin_table

    def _match_distinct_numbers(
        self, column: NumberColumn, backend: Backend, spelling: Spelling
    ) -> tuple[Codes, MatchTable]:
        codes, amounts = column.as_codes(backend)

        def tabulate() -> MatchTable:
            matches = [*self._match_amounts(amounts, column.unit, spelling), self._match(None, spelling)]
            return MatchTable(self.coding, enumerate(matches[: codes.size]), codes.size)

        are_few = amounts.size <= MAX_FEW_LEVELS
        key = (amounts.tobytes(), amounts.dtype, column.unit, codes.size, spelling) if are_few else None
        return codes, self._remembered(key, tabulate)

    def _one_value_per_bin(self, column: CodedColumn, backend: Backend, spelling: Spelling) -> CodedColumn:
        """Return the column with all the amounts of a refined bin replaced by one of them, so few are left to match."""
        distinct = column.value_counts(backend)
        values = distinct.for_parsing()
        words = [label for label in self.coding.labels if isinstance(label, str)]
        may_be_amount = ~pd.Index(values, tupleize_cols=False).isin(words)
        others = (
            values[may_be_amount]
            if isinstance(values, ExtensionArray)
            else list(itertools.compress(values, may_be_amount))
        )
        amounts = self._parse(others, spelling)
        is_amount = ~np.isnan(amounts)
        positions = distinct.positions[may_be_amount][is_amount]
        bin_of = self._refined_bins_of(amounts[is_amount])
        example_of_bin = np.zeros(len(self._refined_bins.matches), np.int64)
        example_of_bin[bin_of] = positions
        new_codes = np.arange(column.codes.size)
        new_codes[positions + 1] = example_of_bin[bin_of] + 1
        return replace(column, codes=backend.recode(column.codes, new_codes)._replace(size=column.codes.size))

    def _match_values(self, column: CodedColumn, backend: Backend, spelling: Spelling) -> tuple[Codes, MatchTable]:
        if self.coding.edges is not None and len(column.distinct) > MAX_VALUES_MATCHED_SINGLY:
            column = self._one_value_per_bin(column, backend, spelling)
        size = len(column.distinct)
        # Values that no row has must cost no time, and raise no error.
        skips_unused = self.coding.unit or size > MAX_FEW_LEVELS
        positions = column.value_counts(backend).positions if skips_unused else np.arange(size)
        values = column.values(positions)

        def tabulate() -> MatchTable:
            matches = [self._match(None, spelling), *self._match_objects(values, spelling)]
            return MatchTable(self.coding, zip([0, *(positions + 1).tolist()], matches, strict=True), size + 1)

        types = tuple(map(type, values)) if len(values) == size <= MAX_FEW_LEVELS else None
        key = (tuple(values), types, spelling) if types and _EXACT_TYPES.issuperset(types) else None
        return column.codes, self._remembered(key, tabulate)

    def match_column(
        self, column: NumberColumn | CodedColumn, backend: Backend, spelling: Spelling
    ) -> tuple[Codes, MatchTable]:
        """Return a code for each row, which may be finer than the coding's, and what those codes stand for.

        Raises UnclearError for a value that does not fit the spelling, or is ambiguous under it.
        """
        if isinstance(column, NumberColumn):
            return self._match_numbers(column, backend, spelling)
        return self._match_values(column, backend, spelling)

    def amounts(self, column: NumberColumn | CodedColumn, backend: Backend, spelling: Spelling) -> Array:
        """Return each row's amount as a float64 of the fit's precision, with NaN for missing and for a word."""
        coding = self.coding
        assert coding.unit is not None
        if isinstance(column, NumberColumn):
            numbers = self._as_fitted(column, backend, spelling)
        else:
            distinct = column.value_counts(backend)
            parsed = self._parse(distinct.for_parsing(), spelling)
            numbers = column.as_numbers(distinct.positions, parsed, coding.unit, backend)
        values = numbers.floats(backend)
        if coding.is_float32 and values.dtype != np.float32:
            values = backend.convert(values, np.float32)
        return values if values.dtype == np.float64 else backend.convert(values, np.float64)

    def _share_known(self, column: NumberColumn | CodedColumn, backend: Backend, spelling: Spelling) -> float:
        """Return the share of the non-missing rows whose values the fit knows, when read by this spelling."""
        codes, table = self.match_column(column, backend, spelling)
        rows = np.bincount(table.states, to_host(backend.tally_combinations([codes])), len(ValueState))
        return rows[ValueState.KNOWN] / max(1, rows.sum() - rows[ValueState.MISSING])

    def _hints(self, column: NumberColumn | CodedColumn, backend: Backend, fitted: Spelling) -> ColumnHints:
        """Return what the column shows about a date order or a decimal mark that the fit left open.

        A mark counts as shown if it puts most values where the fit's lay, so that 42,825 is read as an income.
        """
        if self.coding.unit == "date" and fitted.dates is None and isinstance(column, CodedColumn):
            dates = Dates(parsing.tidy_texts(column.value_counts(backend).for_parsing()))
            return ColumnHints("date", order=dates.signs().order(expected=()))
        if self.coding.unit == "number" and not fitted.decimal:
            trials = {mark: replace(fitted, decimal=mark, skips_unclear=True) for mark in DECIMAL_MARKS}
            marks = {mark for mark, trial in trials.items() if self._share_known(column, backend, trial) > 1 / 2}
            return ColumnHints("number", marks)
        return ColumnHints()

    def settle_spelling(self, column: NumberColumn | CodedColumn, backend: Backend, spelling: Spelling) -> Spelling:
        """Return the fit's spelling of the column, with what it left open settled by the new rows if they can."""
        return settle_spelling(self.coding.name, spelling, self._hints(column, backend, spelling), FOR_NEW_ROWS)
