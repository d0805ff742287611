"""Tells data from what people and programs put at a table's edges: titles, units, notes, totals and trailers.

`explain` and `apply` go by the same rules. A real row may be odd too, so each rule takes two signs.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import pandas as pd

from ..prepare.labels import FEW_LEVELS
from ..prepare.spelling import MISSING_AMONG_AMOUNTS
from .header import NUMBER_LIKE

REACH = 5  # rows from an edge
ROWS_TO_COMPARE = 20  # Fewer do not show that a value is unusual.
ROWS_TO_JUDGE_BY = 1000
MOST_SUBTOTALS = 0.2  # of the rows
_NO_VALUE = MISSING_AMONG_AMOUNTS | {"unknown", "missing", "refused", "tbd"}
_WORD = r"[^\W\d]{2}|^[(\[].*[^\d)\]].*[)\]]$"  # or a unit such as (%)
_DASHES = "[-–—=_+:]+"
TOTAL_ENDINGS = ("otal", "otals", "OTAL", "OTALS")
_SUBTOTAL = "(?:.* )?(?:sub-?)?totals?"
TRAILER = (
    rf"(?i)\W*(?:{_SUBTOTAL}|sum|average|avg|mean|median|m(?:in|ax)(?:imum)?|std?\.? ?(?:dev)?|"
    r"trailer|trlr?|footer|eof|end(?: of .*)?|"
    r"(?:total |row |record )?(?:count|rows|records)|[\d,.]+ (?:rows?|records?)\b.*)(?:\W+[\d\W]*)?"
)


def _mask(found: pd.Series) -> np.ndarray:
    return found.to_numpy(bool)


def _stripped(rows: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame({j: rows[j].str.strip() for j in rows}, copy=False)


def _whole_part(cells: pd.Series) -> pd.Series:
    """The digits that a number has before its decimals; none for other text."""
    whole = cells.str.replace(r"[.,]\d{1,2}$|\.\d*$", "", regex=True).str.replace(r"\D", "", regex=True)
    return whole.where(cells.str.fullmatch(r"-?\W?[\d,.' ]+\W?"), "")


def _whole_digits(cells: pd.Series) -> pd.Series:
    return _whole_part(cells).str.len().astype(int)


def _whole_numbers(cells: pd.Series) -> np.ndarray:
    """0 for other text."""
    sizes = np.array([float(digits or 0) for digits in _whole_part(cells)])
    return np.where(_mask(cells.str.startswith("-")), -sizes, sizes)


def _says_total(cells: pd.Series) -> np.ndarray:
    return _mask(cells.str.fullmatch(f"(?i){_SUBTOTAL}"))


class _Column:
    """One column's cells in the suspect rows, beside those of some ordinary rows. Each sign is a mask of the former."""

    def __init__(self, cells: pd.Series, ordinary: pd.Series) -> None:
        self.cells = cells
        self.is_filled = _mask(cells != "")
        self._ordinary = ordinary
        self._usual = ordinary[ordinary != ""]

    @cached_property
    def _holds_numbers(self) -> bool:
        return len(self._usual) > 2 and self._usual.str.fullmatch(NUMBER_LIKE).mean() > 0.9

    @cached_property
    def _holds_few_labels(self) -> bool:
        usual = self._usual
        return len(usual) >= ROWS_TO_COMPARE and usual.nunique() <= min(FEW_LEVELS, len(usual) / 10)

    @cached_property
    def is_new(self) -> np.ndarray:
        return ~_mask(self.cells.isin(self._ordinary))

    @property
    def has_hashes(self) -> bool:
        """Whether its values may start as a comment does."""
        return bool(self._usual.str.startswith("#").any())

    def is_lone_gap(self) -> np.ndarray:
        return ~self.is_filled & (0 < len(self._usual) == len(self._ordinary))

    def is_word_among_numbers(self) -> np.ndarray:
        is_word = _mask(self.cells.str.contains(_WORD) & ~self.cells.str.lower().isin(_NO_VALUE))
        return is_word & self.is_new & self._holds_numbers

    def is_new_label(self) -> np.ndarray:
        return self.is_filled & self.is_new & self._holds_few_labels

    def is_like_a_sum(self) -> np.ndarray:
        """Whether it has more digits than any number above it."""
        return (
            _mask(_whole_digits(self.cells) > _whole_digits(self._usual).max()) if self._holds_numbers else self._never
        )

    def is_as_large_as_a_sum(self) -> np.ndarray:
        """Whether it also reaches half the sum of the ordinary ones, as a row that is merely the largest does not."""
        is_long = self.is_like_a_sum()
        if not is_long.any():
            return is_long
        return is_long & (2 * np.abs(_whole_numbers(self.cells)) >= abs(_whole_numbers(self._usual).sum()))

    def is_named_total(self) -> np.ndarray:
        return _says_total(self.cells) & self.is_new

    def is_like_its_ids(self) -> np.ndarray:
        """Whether it has a digit, as all the others have."""
        all_have_digits = len(self._usual) > 0 and bool(self._usual.str.contains(r"\d").all())
        return _mask(self.cells.str.contains(r"\d")) & all_have_digits

    def is_unlike_the_others(self) -> np.ndarray:
        """Whether it alone has no digit, or alone has several words, or is new among a few labels."""
        if len(self._usual) < ROWS_TO_COMPARE:
            return self._never
        has_digit = _mask(self.cells.str.contains(r"\d"))
        most_spaces = self._usual.str.count(" ").max()
        lacks_a_digit = ~has_digit & bool(self._usual.str.contains(r"\d").all())
        is_wordier = _mask(self.cells.str.count(" ") > 2 * most_spaces)
        is_alone = self.is_new & ~_mask(self.cells.duplicated(keep=False))
        return is_alone & (lacks_a_digit | is_wordier | (~has_digit & self._holds_few_labels))

    @property
    def _never(self) -> np.ndarray:
        return np.zeros(len(self.cells), bool)


Sign = Callable[[_Column], np.ndarray]


def _first_filled(rows: pd.DataFrame) -> tuple[np.ndarray, pd.Series]:
    """Each row's first filled cell: its column, and its text."""
    column = (rows != "").to_numpy(bool).argmax(axis=1)
    return column, pd.Series(rows.to_numpy()[np.arange(len(rows)), column], dtype=object)


def _repeats_nothing(body: pd.DataFrame, near: np.ndarray) -> np.ndarray:
    """[near row]: whether none of its cells is in another row of its column."""
    places = np.flatnonzero(near)
    is_unique = np.ones(places.size, bool)
    for j in body:
        cells = body[j].take(places[is_unique])
        filled = cells[cells.str.strip() != ""]
        counts = body[j][body[j].isin(filled)].value_counts()
        is_unique[is_unique] = ~_mask(cells.isin(counts.index[counts > 1]))
        if not is_unique.any():
            break
    return is_unique


def _connected(starts: np.ndarray, stops: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """The allowed rows that such rows lead to from an edge."""
    run = np.cumsum(~allowed)
    return allowed & np.isin(run, run[allowed & (starts | stops)])


def _near(starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    down = starts.copy()
    up = stops.copy()
    for _ in range(REACH - 1):
        down[1:] |= down[:-1]
        up[:-1] |= up[1:]
    return down | up


def _subtotals(first_column: pd.Series) -> np.ndarray:
    """The rows that are named like one, anywhere in the table, unless they are a usual label."""
    are_named = np.zeros(len(first_column), bool)
    places = np.flatnonzero(_mask(first_column.str.endswith(TOTAL_ENDINGS)))
    are_named[places] = _says_total(first_column.take(places).str.strip())
    return are_named & (are_named.mean() <= MOST_SUBTOTALS if places.size else False)


def _suspects(body: pd.DataFrame, near: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The places of the rows worth a closer look, and which of them repeat nothing."""
    rows = _stripped(body[near])
    filled = (rows != "").sum(axis=1).to_numpy()
    is_unique = _repeats_nothing(body, near)
    is_labelled = _mask(_first_filled(rows)[1].str.fullmatch(TRAILER))
    is_labelled = is_labelled | np.any([_says_total(rows[j]) for j in rows], axis=0)
    has_number = np.any([_mask(rows[j].str.fullmatch(NUMBER_LIKE)) for j in rows], axis=0)
    fullest = body.shape[1] if np.count_nonzero(~near) >= ROWS_TO_COMPARE else np.median(filled)
    has_dashes = np.any([_mask(rows[j].str.fullmatch(_DASHES)) for j in rows], axis=0)
    is_suspect = (
        is_labelled | (has_dashes & ~has_number) | (filled < fullest) | (is_unique & (~has_number | stops[near]))
    )
    return np.flatnonzero(near)[is_suspect], is_unique[is_suspect]


class _Suspects:
    """Some rows at an edge. Each mask is of those."""

    def __init__(self, body: pd.DataFrame, places: np.ndarray, is_unique: np.ndarray, is_short: np.ndarray) -> None:
        others = np.delete(np.arange(len(body)), places)
        ordinary = _stripped(body.take(others[:: max(1, others.size // ROWS_TO_JUDGE_BY)]))
        rows = _stripped(body.take(places))
        self._columns = columns = [_Column(rows[j], ordinary[j]) for j in body]
        self._has_company = others.size >= ROWS_TO_COMPARE
        self._is_unique = is_unique
        self._is_short = is_short
        self._first_column, self._first_text = _first_filled(rows)
        self._filled = self._count(lambda column: column.is_filled)
        self._is_lone = (self._filled == 1) & (len(columns) > 2)
        self._gaps = self._count(_Column.is_lone_gap)
        self._has_sum = self._count(_Column.is_like_a_sum) > 0
        self._has_word = self._count(_Column.is_word_among_numbers) > 0

    def _count(self, sign: Sign) -> np.ndarray:
        return np.sum([sign(column) for column in self._columns], axis=0)

    def _in_first_filled(self, sign: Sign) -> np.ndarray:
        by_column = np.array([sign(column) for column in self._columns])
        return by_column[self._first_column, np.arange(self._first_column.size)]

    def are_totals(self) -> np.ndarray:
        """By a word such as Total or EOF, or by a start like no other row's; and by gaps or sums."""
        is_named = _mask(self._first_text.str.fullmatch(TRAILER)) & self._in_first_filled(lambda column: column.is_new)
        stands_out = (self._gaps > 0) | self._has_sum | self._is_short | self._is_lone
        first = self._columns[0]
        has_odd_gaps = first.is_filled & (self._gaps + self._is_unique > 1)
        has_odd_value = self._count(_Column.is_new_label) > self._in_first_filled(_Column.is_new_label)
        by_name = is_named & (stands_out | has_odd_value | (self._is_unique & self._has_company))
        is_in_a_summary = is_named & by_name.any() & self._has_company & ~_mask(self._first_text.duplicated(keep=False))
        sums = self._count(_Column.is_as_large_as_a_sum)
        is_named_later = (self._count(_Column.is_named_total) > 0) & (sums > 0)
        is_nameless = ~first.is_filled & (sums > 1)
        starts_oddly = first.is_unlike_the_others() & ((sums > 0) | has_odd_gaps)
        return by_name | is_in_a_summary | is_named_later | is_nameless | starts_oddly

    def are_notes(self) -> np.ndarray:
        """A lone cell that is unlike its column, a short line that starts with nothing like an id, or just dashes."""
        is_unlike = self._has_word | self._has_sum | self._in_first_filled(_Column.is_unlike_the_others)
        first = self._columns[0]
        is_comment = _mask(first.cells.str.startswith("#")) & (self._gaps > 0) & (not first.has_hashes)
        is_stub = self._is_short & (is_comment | (self._is_unique & ~first.is_like_its_ids()))
        dashes = self._count(lambda column: _mask(column.cells.str.fullmatch(_DASHES)) & column.is_new)
        return (self._is_lone & is_unlike) | is_stub | (dashes == self._filled)

    def are_headings(self) -> np.ndarray:
        """Such as a row of units: nothing but new words, some of them where numbers or a few labels belong."""
        has_value = self._count(lambda column: column.is_like_its_ids() & ~column.is_word_among_numbers()) > 0
        return self._is_unique & ~has_value & (self._has_word | (self._count(_Column.is_new_label) > 1))

    def are_headers(self) -> np.ndarray:
        """Those headings that could start a table."""
        return self.are_headings() & (self._filled > 1)


def find_margins(
    body: pd.DataFrame, starts: np.ndarray, stops: np.ndarray, is_short: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Masks of the rows that are not data, and of those among them that are like a header.

    `starts` and `stops` mark the rows at an edge, and `is_short` those that lack half their cells or more.
    """
    is_odd = np.zeros(len(body), bool)
    is_like_header = np.zeros(len(body), bool)
    subtotals = _subtotals(body[0])
    near = _near(starts, stops) | is_short | subtotals
    places, is_unique = _suspects(body, near, stops) if near.any() else (np.zeros(0, int), is_odd)
    if not places.size:
        return is_odd, is_like_header
    suspects = _Suspects(body, places, is_unique, is_short[places])
    is_odd[places] = suspects.are_totals() | suspects.are_notes() | suspects.are_headings()
    is_like_header[places] = suspects.are_headers()
    is_odd = _connected(starts | subtotals, stops, is_odd)
    return is_odd, is_odd & is_like_header
