"""Means and differences of a target, as the analyses' sentences and plots spell them."""

import math
from collections.abc import Iterable
from typing import NamedTuple


class Figures(NamedTuple):
    """One number of decimals for all the figures of a sentence."""

    is_chance: bool
    decimals: int

    @classmethod
    def for_sizes(cls, is_chance: bool, *sizes: float) -> "Figures":
        """The largest gets three digits."""
        largest = max((abs(size) for size in sizes if math.isfinite(size)), default=0) * (100 if is_chance else 1)
        decimals = 2 - math.floor(math.log10(largest)) if largest > 1e-12 else 0
        return cls(is_chance, max(decimals, int(is_chance)))

    def number(self, value: float, sign: str = "") -> str:
        """With no unit."""
        rounded = round(value * (100 if self.is_chance else 1), self.decimals) + 0.0
        return f"{rounded:{sign if rounded else ''},.{self.decimals}f}"

    def mean(self, value: float) -> str:
        """A chance is in percent."""
        return self.number(value) + "%" * self.is_chance

    def change(self, value: float, sign: str = "+") -> str:
        """That of a chance is in points."""
        return self.number(value, sign) + " points" * self.is_chance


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
