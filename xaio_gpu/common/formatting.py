"""The formatting of numbers and lists for sentences, pages, plots and the terminal.

A probability (a *chance*) is shown in percent, and a change in one in percentage points. The minus sign is the ASCII
hyphen, as it is in users' own labels.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

MAX_DECIMALS = 9
MAX_WITHOUT_EXPONENT = 1e15


def _decimals_for(magnitude: float, digits: int) -> int:
    """Return how many decimals show a number of this magnitude with so many significant digits."""
    return digits - 1 - math.floor(math.log10(magnitude)) if magnitude > 0 else 0


class NumberFormat(NamedTuple):
    """A format that gives the same number of decimals to all the numbers that are shown together."""

    is_chance: bool  # whether the numbers are probabilities, which are shown in percent
    decimals: int

    @classmethod
    def for_sizes(cls, is_chance: bool, *sizes: float) -> "NumberFormat":
        """Return the format that shows the largest of these numbers with three significant digits.

        A probability gets two significant digits, and at least one decimal.
        """
        largest = max((abs(size) for size in sizes if math.isfinite(size)), default=0)
        is_rounding_error = is_chance and largest < 1e-14
        min_decimals, digits = (1, 2) if is_chance else (0, 3)
        return cls(is_chance, min_decimals).with_digits_for(0 if is_rounding_error else largest, digits)

    def with_digits_for(self, size: float, digits: int = 2) -> "NumberFormat":
        """Return this format, with more decimals if it needs them to show `size` with so many significant digits."""
        return self._replace(decimals=max(self.decimals, _decimals_for(abs(size) * self.scale, digits)))

    @property
    def scale(self) -> int:
        """The factor by which a value is multiplied for display: 100 for a probability, and otherwise 1."""
        return 100 if self.is_chance else 1

    def rounded(self, value: float) -> float:
        """Return the value rounded as it will be shown, but in its own units and not in percent."""
        return round(float(value) * self.scale, self.decimals) / self.scale + 0.0  # Adding 0 turns −0 into 0.

    def number(self, value: float, sign: str = "") -> str:
        """Return the value as text, with no unit. With `sign="+"`, a positive number gets a plus, but 0 does not.

        A number of 10¹⁵ or more, or any number in a format of over nine decimals, gets four significant digits, and an
        exponent if it needs one.
        """
        shown = self.rounded(value) * self.scale
        sign = sign if shown else ""
        if self.decimals > MAX_DECIMALS or abs(shown) >= MAX_WITHOUT_EXPONENT:
            return f"{shown:{sign}.4g}"
        return f"{shown:{sign},.{self.decimals}f}"

    def mean(self, value: float) -> str:
        """Return a mean or a single value as text, such as "1,250", or "38.2%" for a probability."""
        return self.number(value) + ("%" if self.is_chance else "")

    def change(self, value: float, sign: str = "+") -> str:
        """Return a difference as text, such as "+1,250", or "+4.0 points" for a probability."""
        return self.number(value, sign) + (" points" if self.is_chance else "")

    def range(self, low: float, high: float, *, are_changes: bool = False) -> str:
        """Return an interval as text, such as "4.0% to 5.9%", or "+4.0 to +5.9 points" for changes."""
        if are_changes:
            return f"{self.number(low, '+')} to {self.change(high)}"
        return f"{self.mean(low)} to {self.mean(high)}"

    def round_to_add_up(self, start: float, steps: Sequence[float], end: float) -> list[float]:
        """Return the steps, each rounded up or down so that they lead from the rounded start to the rounded end.

        This is the largest remainder method: the steps that lost most in rounding make up the shortfall.
        """
        unit = 10.0**-self.decimals / self.scale
        exact = np.array(steps) / unit
        rounded = np.rint(exact)
        shortfall = round((self.rounded(end) - self.rounded(start)) / unit - rounded.sum())
        direction = np.sign(shortfall)
        rounded[np.argsort(direction * (rounded - exact), kind="stable")[: abs(shortfall)]] += direction
        return (rounded * unit + 0.0).tolist()


def share_in_words(share: float) -> str:
    """Return a share as a percentage, such as "38%" or "2.5%". Only exactly 0 and 1 give "0%" and "100%"."""
    share = round(share, 12)  # Shares that were added up can miss 1 by a rounding error.
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "under 0.1%" if share < 0.5 else "over 99.9%"
    decimals = 1 if 0 < share < 0.095 or 0.99 < share < 1 else 0
    return f"{share:.{decimals}%}"


def list_in_words(names: Iterable[object], max_items: int = 8) -> str:
    """Return the names as text, such as "a, b and c". Too long a list is cut short, as in "a, b and 7 more"."""
    words = list(map(str, names))
    if len(words) > max_items:
        words[max_items - 1 :] = [f"{len(words) - max_items + 1:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def count_in_words(number: int, noun: str) -> str:
    """Return a count with its noun, such as "1 row" or "1,200 rows"."""
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def ordinal(rank: int) -> str:
    """Return a rank as text, such as "1st" or "12th"."""
    suffix = "th" if 11 <= rank % 100 <= 13 else {1: "st", 2: "nd", 3: "rd"}.get(rank % 10, "th")
    return f"{rank}{suffix}"
