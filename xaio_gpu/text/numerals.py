"""Numbers as people write them, and what a column of them shows about its decimal mark."""

import re
from collections import Counter
from collections.abc import Collection, Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..common.forking import cached_property
from .shapes import ShapedTexts, normalized
from .spelling import OR_AS_LABELS, Spelling, UnclearError

# Up to this count and this share of a column's values may be odd, without overturning how the others are read.
MAX_ODD_VALUES = 20
MAX_ODD_SHARE = 0.1

_TOO_LONG = r"-?\d{16,}"  # more digits than a float holds
_PADDED = r"0\d{2,}"
_EXPONENT = r"([eE][+-]?\d+)?"
_PLAIN = rf"[+-]?((\d+\.?\d*|\.\d+){_EXPONENT}|(?i:inf|infinity))"
_INFINITE = r"[+-]?(?i:inf|infinity)"
_NUMBER = {  # by decimal mark
    ".": rf"[+-]?(([1-9]\d{{0,2}}((,\d{{2,3}})*,|( \d{{3}})* )\d{{3}}|\d+)(\.\d*)?|\.\d+){_EXPONENT}|{_INFINITE}",
    ",": rf"[+-]?(([1-9]\d{{0,2}}([. ]\d{{3}})+|\d+)(,\d*)?|,\d+){_EXPONENT}|{_INFINITE}",
}
_SYMBOLS = r"(?:US|[ACR])?\$|[€£¥₹%]|USD|EUR|GBP|CHF"
# This rules out most labels and ids by their letters, before the costlier patterns are tried.
_MAY_BE_NUMBER = rf"(?:[^A-Za-z]|[EFINTYefinty]|{_SYMBOLS})*|(?s:.*[^\x00-\x7f].*)"
_SAME_SYMBOL = {"US$": "$", "USD": "$", "EUR": "€", "GBP": "£"}
_TIME_OF_DAY = r"([01]\d|2[0-4])[0-5]\d([0-5]\d)?"  # as timetables write it: 0830
_MONTH_AND_YEAR = r"(0[1-9]|1[0-2])\.(19|20)\d\d"
_OTHER_MARK = {".": ",", ",": "."}


def may_be_number(text: str) -> bool:
    """Return False if a text is plainly not a finite number. For a few texts, this is far quicker than parsing them."""
    return bool(re.search(r"\d", text) and re.fullmatch(_MAY_BE_NUMBER, text))


def plain_numbers(texts: ShapedTexts) -> pd.Series:
    """Return the values of the texts that are spelt as Python spells numbers, under their index."""
    return texts.with_shapes(texts.shapes_matching(_PLAIN) & ~texts.shapes_matching(_TOO_LONG)).floats()


def _symbols(shapes: list[str]) -> frozenset[str]:
    """Return the currency and percent symbols in these shapes, plus "" if one is a bare fraction like 0.6."""
    symbols = {_SAME_SYMBOL.get(symbol, symbol) for shape in shapes for symbol in re.findall(_SYMBOLS, shape)}
    if any(re.fullmatch(r"0?[.,]\d*1\d*", shape) for shape in shapes):
        symbols.add("")
    return frozenset(symbols)


def shown_spellings(needing: dict[str, int], values: int, expected: Collection[str] | None) -> set[str]:
    """Return the spellings that a column shows, given how many of its `values` fit only that one, by spelling.

    In a fit `expected` is None, and a single value shows a spelling. In new rows it holds the fit's spelling, if any.
    Where spellings then conflict, an unexpected one must be needed by over a tenth of the values, or by over 20.
    """
    shown = {spelling for spelling, count in needing.items() if count}
    if expected is None or len(shown | set(expected)) < 2:
        return shown
    odd = {spelling for spelling in shown if needing[spelling] <= min(MAX_ODD_SHARE * values, MAX_ODD_VALUES)}
    return shown - (odd - set(expected))


class NumberSigns(NamedTuple):
    """Counts and examples of how a column's numbers are written. The counts are of texts, usually distinct ones."""

    numbers: int  # under either decimal mark
    plain: int  # spelt as Python spells them
    marked: int  # with a point or a comma
    need_point: int  # that are numbers only with a decimal point, such as 1.5
    need_comma: int
    with_comma: int
    in_dollars: int  # or in pounds; both are written with a decimal point
    too_long: int  # with more digits than a float holds; not counted in `numbers`
    times_of_day: int  # such as 0830
    widths: Counter[int]  # the texts of nothing but digits, by length
    padded_widths: Counter[int]  # the texts of digits with leading zeros, by length
    far_padded: int  # such as 000450, as amounts are written in fields of a fixed width
    months: int  # such as 03.2021
    symbols: frozenset[str]  # of currencies and percent; "" stands for a bare fraction
    marked_example: str
    point_example: str  # a text that needs a decimal point, or ""
    comma_example: str

    @property
    def are_codes(self) -> bool:
        """Whether the digits are labels, as postcodes are, rather than amounts.

        They are if over a tenth have more than 15 digits. They also are if some have leading zeros and nearly all have
        that length, or if over a tenth have leading zeros. Leading zeros do not count if all values are times of day,
        such as 0830, or if nearly all have six digits or more and start with 00.
        """
        values = self.numbers + self.too_long
        if self.too_long > MAX_ODD_SHARE * values:
            return True
        if not self.padded_widths or self.times_of_day == values or self.far_padded >= (1 - MAX_ODD_SHARE) * values:
            return False
        has_one_width = max(self.widths[width] for width in self.padded_widths) >= (1 - MAX_ODD_SHARE) * values
        return has_one_width or self.padded_widths.total() > MAX_ODD_SHARE * values

    @property
    def mixes_units(self) -> bool:
        """Whether the numbers have several units, such as $10 beside €10 or 10%, or 60% beside 0.6."""
        return len(self.symbols - {""}) > 1 or self.symbols == {"%", ""}

    @property
    def shows_thousands(self) -> bool:
        """Whether commas separate thousands: many such as 1,234 stand among whole numbers, and none like 1,5."""
        return MAX_ODD_VALUES < self.with_comma == self.marked < self.numbers and not self.need_comma

    def marks(self, expected: Collection[str] | None = None) -> set[str]:
        """Return the decimal marks that some numbers cannot do without. `shown_spellings` explains `expected`."""
        return shown_spellings({".": self.need_point, ",": self.need_comma}, self.marked, expected)

    def check(self, name: Hashable, mark: str | None) -> None:
        """Raise UnclearError unless the numbers have one unit, and all fit `mark` or, without it, the same mark."""
        if self.mixes_units:
            units = " and ".join(symbol or "bare fractions" for symbol in sorted(self.symbols))
            raise UnclearError(f"Column {name!r} mixes {units}. Write it in one unit. {OR_AS_LABELS}")
        if mark is None and self.need_point and self.need_comma:
            raise UnclearError(
                f"Column {name!r} holds {self.point_example!r}, with a decimal point, and {self.comma_example!r}, with "
                "a decimal comma. Write them in one way; --decimal cannot settle both."
            )
        misfit = mark and (self.comma_example if mark == "." else self.point_example)
        if misfit:
            raise _misfit_error(name, misfit, mark)


def _misfit_error(name: Hashable, example: str, mark: str | None) -> UnclearError:
    cause = "nothing settles its decimal mark" if mark is None else f"its decimal mark is {mark!r}"
    return UnclearError(
        f"Column {name!r} holds {example!r}, but {cause}. "
        "Mend it, or pass --decimal; in Python, convert the column to numbers."
    )


class Numerals:
    """The numbers among some tidy texts. Each result keeps the texts' index."""

    def __init__(self, texts: ShapedTexts) -> None:
        self._texts = texts.with_shapes(texts.shapes_matching(_MAY_BE_NUMBER))

    @cached_property
    def _bare(self) -> ShapedTexts:
        """The texts without currency and percent symbols, and with (5) and 5- spelt as -5."""
        return (
            self._texts.edited(lambda text: normalized(text, "NFKC"))
            .replaced("['’]", " ")
            .replaced("−", "-", regex=False)
            .replaced(f"^(?:{_SYMBOLS}) *-$", "0")  # as accountants write it
            .replaced(f" *(?:{_SYMBOLS}) *", "")
            .replaced(r"^\((.+)\)$", r"-\1")
            .replaced(r"^(.+)-$", r"-\1")
        )

    @cached_property
    def _is_too_long(self) -> np.ndarray:
        return self._bare.shapes_matching(_TOO_LONG)

    @cached_property
    def _fits(self) -> dict[str, np.ndarray]:
        """A mask for each decimal mark, of the shapes that are numbers under it."""
        return {mark: self._bare.shapes_matching(pattern) & ~self._is_too_long for mark, pattern in _NUMBER.items()}

    def _needing(self, mark: str) -> np.ndarray:
        """Return a mask of the shapes that are numbers only under this decimal mark."""
        return self._fits[mark] & ~self._fits[_OTHER_MARK[mark]]

    def _numbers_containing(self, pattern: str) -> np.ndarray:
        """Return a mask of the shapes that are numbers under either mark, and in which the pattern occurs."""
        return (self._fits["."] | self._fits[","]) & self._bare.shapes_containing(pattern)

    @cached_property
    def marked(self) -> int:
        """How many of the numbers have a point or a comma."""
        return self._texts.count(self._numbers_containing("[.,]"))

    def count(self, mark: str) -> int:
        """Return how many of the texts are numbers under this decimal mark."""
        return self._texts.count(self._fits[mark])

    def marks(self, expected: Collection[str] | None = None) -> set[str]:
        """Return the `marks` of the texts' signs, at a small part of their cost."""
        needing = {mark: self._texts.count(self._needing(mark)) for mark in _NUMBER}
        return shown_spellings(needing, self.marked, expected)

    def plain_spelling(self, mark: str) -> ShapedTexts:
        """Return the texts that are numbers under this decimal mark, respelt as Python spells them."""
        return self._respelt(self._fits[mark], mark)

    def _respelt(self, by_shape: np.ndarray, mark: str) -> ShapedTexts:
        return (
            self._bare.with_shapes(by_shape)
            .replaced(" ", "", regex=False)
            .replaced(_OTHER_MARK[mark], "", regex=False)
            .replaced(",", ".", regex=False)
        )

    def _count_by_digits(self, shape: str, pattern: str) -> int:
        """Return how many texts of some shape match a pattern that tells digits apart."""
        by_shape = self._texts.shapes_matching(shape)
        return int(self._texts.with_shapes(by_shape).text.str.fullmatch(pattern).sum()) if by_shape.any() else 0

    def signs(self) -> NumberSigns:
        """Return what the texts show about how their numbers are written."""
        texts = self._texts
        is_number = self._fits["."] | self._fits[","]
        return NumberSigns(
            numbers=texts.count(is_number),
            plain=texts.count(texts.shapes_matching(_PLAIN)),
            marked=self.marked,
            need_point=texts.count(self._needing(".")),
            need_comma=texts.count(self._needing(",")),
            with_comma=texts.count(self._numbers_containing(",")),
            in_dollars=texts.count(is_number & texts.shapes_matching(r"[^R]*[$£].*")),
            too_long=texts.count(self._is_too_long),
            times_of_day=self._count_by_digits(r"\d{4}|\d{6}", _TIME_OF_DAY),
            widths=texts.lengths(texts.shapes_matching(r"\d+")),
            padded_widths=texts.lengths(texts.shapes_matching(_PADDED)),
            far_padded=self._count_by_digits(r"0\d{5,}", r"00\d+"),
            months=self._count_by_digits(r"\d\d\.\d{4}", _MONTH_AND_YEAR),
            symbols=_symbols(texts.shapes[is_number].tolist()),
            marked_example=texts.first_sorted(self._numbers_containing("[.,]")),
            point_example=texts.first_sorted(self._needing(".")),
            comma_example=texts.first_sorted(self._needing(",")),
        )

    def values(self, name: Hashable, spelling: Spelling) -> pd.Series:
        """Return the numbers' values. Raises UnclearError for one that misfits the spelling, or is ambiguous."""
        mark = spelling.decimal or "."
        is_unclear = self._needing(_OTHER_MARK[mark])
        if spelling.decimal is None:  # 1,234 is a thousand only in a currency that is written so.
            is_unclear |= self._fits[","] & self._bare.shapes_containing(",") & ~self._texts.shapes_containing("[$£]")
        if is_unclear.any() and not spelling.skips_unclear:
            raise _misfit_error(name, self._texts.with_shapes(is_unclear).text.iloc[0], spelling.decimal)
        return self._respelt(self._fits[mark] & ~is_unclear, mark).floats()
