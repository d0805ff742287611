"""Numbers as people write them, and what a column of them shows about its decimal mark."""

import re
from collections import Counter
from collections.abc import Collection, Hashable
from typing import NamedTuple

import pandas as pd

from ..common.forking import cached_property
from .shapes import ShapedTexts, normalized
from .spelling import OR_AS_LABELS, Spelling, UnclearError

MAX_ODD = 20
ODD_SHARE = 0.1  # of a column's values; fewer do not overturn how the fit, or its other values, are written

_TOO_LONG = r"-?\d{16,}"  # for a float to hold
_PADDED = r"0\d{2,}"
_EXPONENT = r"([eE][+-]?\d+)?"
_PLAIN = rf"[+-]?((\d+\.?\d*|\.\d+){_EXPONENT}|(?i:inf|infinity))"
_INFINITE = r"[+-]?(?i:inf|infinity)"
_NUMBER = {  # by decimal mark
    ".": rf"[+-]?(([1-9]\d{{0,2}}((,\d{{2,3}})*,|( \d{{3}})* )\d{{3}}|\d+)(\.\d*)?|\.\d+){_EXPONENT}|{_INFINITE}",
    ",": rf"[+-]?(([1-9]\d{{0,2}}([. ]\d{{3}})+|\d+)(,\d*)?|,\d+){_EXPONENT}|{_INFINITE}",
}
_SIGNS = r"(?:US|[ACR])?\$|[€£¥₹%]|USD|EUR|GBP|CHF"
_SAME_SYMBOL = {"US$": "$", "USD": "$", "EUR": "€", "GBP": "£"}
_TIME_OF_DAY = r"([01]\d|2[0-4])[0-5]\d([0-5]\d)?"  # as timetables write it: 0830
_MONTH_AND_YEAR = r"(0[1-9]|1[0-2])\.(19|20)\d\d"
_OTHER_MARK = {".": ",", ",": "."}


def plain_numbers(texts: ShapedTexts) -> pd.Series:
    """Those that are spelt as Python spells them."""
    return texts.only(texts.matching(_PLAIN) & ~texts.matching(_TOO_LONG)).floats()


def _symbols(numbers: ShapedTexts) -> frozenset[str]:
    shapes = numbers.shapes.tolist()
    found = {_SAME_SYMBOL.get(symbol, symbol) for shape in shapes for symbol in re.findall(_SIGNS, shape)}
    has_fraction = any(re.fullmatch(r"0?[.,]\d*1\d*", shape) for shape in shapes)
    return frozenset(found | ({""} if has_fraction else set()))


def outnumbering(needing: dict[str, int], values: int, expected: Collection[str] | None) -> set[str]:
    """The ways of writing that some of so many values need, given how many need each.

    In new rows, where the fit's ways are `expected`, an odd cell or two do not count against another way.
    """
    shown = {way for way, count in needing.items() if count}
    if expected is None or len(shown | set(expected)) < 2:
        return shown
    odd = {way for way in shown if needing[way] <= min(ODD_SHARE * values, MAX_ODD)}
    return shown - (odd - set(expected))


class NumberSigns(NamedTuple):
    """Of a column's distinct texts. The counts are of those."""

    numbers: int
    plain: int
    marked: int  # with a point or a comma
    need_point: int
    need_comma: int
    with_comma: int
    in_dollars: int  # or pounds, whose users write a decimal point
    too_long: int
    times_of_day: int
    widths: Counter[int]  # of those that are nothing but digits
    padded_widths: Counter[int]  # of those with zeros in front
    far_padded: int  # as amounts are in fields of a fixed width
    months: int  # such as 03.2021
    symbols: frozenset[str]  # of currencies and percent; an empty one for a bare fraction
    marked_example: str
    point_example: str
    comma_example: str

    @property
    def are_codes(self) -> bool:
        """Whether its digits name things, as postcodes do. An odd cell with a zero in front does not make it so."""
        values = self.numbers + self.too_long
        if self.too_long > ODD_SHARE * values:
            return True
        if not self.padded_widths or self.times_of_day == values or self.far_padded >= (1 - ODD_SHARE) * values:
            return False
        has_one_width = max(self.widths[width] for width in self.padded_widths) >= (1 - ODD_SHARE) * values
        return has_one_width or self.padded_widths.total() > ODD_SHARE * values

    @property
    def mixes_units(self) -> bool:
        """Such as $10 beside €10 or 10%, or 60% beside 0.6."""
        return len(self.symbols - {""}) > 1 or self.symbols == {"%", ""}

    @property
    def shows_thousands(self) -> bool:
        """Among whole numbers, many with three digits after a comma and none with fewer are no fractions."""
        return MAX_ODD < self.with_comma == self.marked < self.numbers and not self.need_comma

    def marks(self, expected: Collection[str] | None = None) -> set[str]:
        """The decimal marks that some of its numbers cannot do without."""
        return outnumbering({".": self.need_point, ",": self.need_comma}, self.marked, expected)

    def check(self, name: Hashable, mark: str | None) -> None:
        """Raise UnclearError unless all its numbers fit the mark or, without one, the same mark."""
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
    """Tidy texts. Each result keeps their index, and leaves out those that it does not apply to."""

    def __init__(self, texts: ShapedTexts) -> None:
        self.texts = texts

    @cached_property
    def _bare(self) -> ShapedTexts:
        """Without currency and percent signs, and with (5) and 5- spelt as -5."""
        return (
            self.texts.edited(lambda text: normalized(text, "NFKC"))
            .replaced("['’]", " ")
            .replaced("−", "-", regex=False)
            .replaced(f"^(?:{_SIGNS}) *-$", "0")  # as accountants write it
            .replaced(f" *(?:{_SIGNS}) *", "")
            .replaced(r"^\((.+)\)$", r"-\1")
            .replaced(r"^(.+)-$", r"-\1")
        )

    @cached_property
    def _is_too_long(self) -> pd.Series:
        return self._bare.matching(_TOO_LONG)

    @cached_property
    def _fits(self) -> dict[str, pd.Series]:
        """For each decimal mark, which are numbers under it."""
        return {mark: self._bare.matching(pattern) & ~self._is_too_long for mark, pattern in _NUMBER.items()}

    def _needing(self, mark: str) -> pd.Series:
        return self._fits[mark] & ~self._fits[_OTHER_MARK[mark]]

    def plain_spelling(self, mark: str) -> ShapedTexts:
        """The numbers under this decimal mark, spelt as Python spells them."""
        return (
            self._bare.only(self._fits[mark])
            .replaced(" ", "", regex=False)
            .replaced(_OTHER_MARK[mark], "", regex=False)
            .replaced(",", ".", regex=False)
        )

    def signs(self) -> NumberSigns:
        """What they show together."""
        texts = self.texts
        is_number = self._fits["."] | self._fits[","]
        is_marked = is_number & self._bare.containing("[.,]")
        need_point = self._needing(".")
        need_comma = self._needing(",")
        return NumberSigns(
            numbers=int(is_number.sum()),
            plain=int(texts.matching(_PLAIN).sum()),
            marked=int(is_marked.sum()),
            need_point=int(need_point.sum()),
            need_comma=int(need_comma.sum()),
            with_comma=int((is_number & self._bare.containing(",")).sum()),
            in_dollars=int((is_number & texts.matching(r"[^R]*[$£].*")).sum()),
            too_long=int(self._is_too_long.sum()),
            times_of_day=int(texts.only(texts.matching(r"\d{4}|\d{6}")).text.str.fullmatch(_TIME_OF_DAY).sum()),
            widths=texts.only(texts.matching(r"\d+")).lengths(),
            padded_widths=texts.only(texts.matching(_PADDED)).lengths(),
            far_padded=int(texts.only(texts.matching(r"0\d{5,}")).text.str.startswith("00").sum()),
            months=int(texts.only(texts.matching(r"\d\d\.\d{4}")).text.str.fullmatch(_MONTH_AND_YEAR).sum()),
            symbols=_symbols(texts.only(is_number)),
            marked_example=texts.least(is_marked),
            point_example=texts.least(need_point),
            comma_example=texts.least(need_comma),
        )

    def values(self, name: Hashable, spelling: Spelling) -> pd.Series:
        """Raises UnclearError for one that does not fit the spelling, or that it leaves open."""
        mark = spelling.decimal or "."
        is_doubtful = self._needing(_OTHER_MARK[mark])
        if spelling.decimal is None:  # 1,234 is a thousand only in a currency that is written so.
            is_doubtful |= self._fits[","] & self._bare.containing(",") & ~self.texts.containing("[$£]")
        if is_doubtful.any() and not spelling.skips_unclear:
            raise _misfit_error(name, self.texts.text[is_doubtful].iloc[0], spelling.decimal)
        numbers = self.plain_spelling(mark).floats()
        return numbers[~is_doubtful[numbers.index]]
