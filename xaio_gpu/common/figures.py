"""How figures are spelt: in sentences, on pages, in plots and on the terminal.

A chance is in percent, and a change in one is in points. The minus is the keyboard's, as it is in users' own labels.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

MAX_DECIMALS = 9
MAX_IN_FULL = 1e15


def _decimals_for(size: float, digits: int) -> int:
    return digits - 1 - math.floor(math.log10(size)) if size > 0 else 0


class Figures(NamedTuple):
    """One number of decimals for all the figures that stand together."""

    is_chance: bool
    decimals: int

    @classmethod
    def for_sizes(cls, is_chance: bool, *sizes: float) -> "Figures":
        """The largest gets three digits; of a chance, two digits and at least one decimal."""
        largest = max((abs(size) for size in sizes if math.isfinite(size)), default=0)
        is_rounding_error = is_chance and largest < 1e-14
        return cls(is_chance, int(is_chance)).showing(0 if is_rounding_error else largest, 2 if is_chance else 3)

    def showing(self, size: float, digits: int = 2) -> "Figures":
        """With more decimals, if that is what it takes to give this figure so many digits."""
        return self._replace(decimals=max(self.decimals, _decimals_for(abs(size) * self.scale, digits)))

    @property
    def scale(self) -> int:
        """From a value to what is shown."""
        return 100 if self.is_chance else 1

    def rounded(self, value: float) -> float:
        """The value that is shown."""
        return round(float(value) * self.scale, self.decimals) / self.scale + 0.0

    def number(self, value: float, sign: str = "") -> str:
        """With no unit. Zero has no sign."""
        shown = self.rounded(value) * self.scale
        sign = sign if shown else ""
        if self.decimals > MAX_DECIMALS or abs(shown) >= MAX_IN_FULL:
            return f"{shown:{sign}.4g}"
        return f"{shown:{sign},.{self.decimals}f}"

    def mean(self, value: float) -> str:
        """A chance is in percent."""
        return self.number(value) + ("%" if self.is_chance else "")

    def change(self, value: float, sign: str = "+") -> str:
        """That of a chance is in points."""
        return self.number(value, sign) + (" points" if self.is_chance else "")

    def range(self, low: float, high: float, *, of_changes: bool = False) -> str:
        """Such as "4.0% to 5.9%", or "+4.0 to +5.9 points"."""
        return (
            f"{self.number(low, '+')} to {self.change(high)}"
            if of_changes
            else f"{self.mean(low)} to {self.mean(high)}"
        )

    def adding_up(self, start: float, steps: Sequence[float], end: float) -> list[float]:
        """The steps, each rounded up or down so that they lead from the start as shown to the end as shown."""
        unit = 10.0**-self.decimals / self.scale
        exact = np.array(steps) / unit
        whole = np.rint(exact)
        lacking = round((self.rounded(end) - self.rounded(start)) / unit - whole.sum())
        way = np.sign(lacking)
        whole[np.argsort(way * (whole - exact), kind="stable")[: abs(lacking)]] += way
        return (whole * unit + 0.0).tolist()


def share_in_words(share: float) -> str:
    """Never 0% or 100%, unless it is."""
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "under 0.1%" if share < 0.5 else "over 99.9%"
    return f"{share:.{1 if 0 < share < 0.095 or 0.99 < share < 1 else 0}%}"


def in_a_list(names: Iterable[object], most: int = 8) -> str:
    """Such as "a, b and c", or "a, b and 7 more"."""
    words = list(map(str, names))
    if len(words) > most:
        words[most - 1 :] = [f"{len(words) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def counted(number: int, noun: str) -> str:
    """Such as "1 row" or "1,200 rows"."""
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def ordinal(position: int) -> str:
    """Such as "1st" or "12th"."""
    ending = "th" if 11 <= position % 100 <= 13 else {1: "st", 2: "nd", 3: "rd"}.get(position % 10, "th")
    return f"{position}{ending}"
