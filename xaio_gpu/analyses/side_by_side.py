"""One column's values in two sets of rows, merged into a few levels: two groups of a gap, or before and after."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..common.formatting import share_in_words
from ..common.stats import nonzero_divisor
from ..display.charts import GroupedBars, Series
from ..display.scales import number_scale
from ..encoding.codebook import Coding
from ..encoding.privacy import MIN_ROWS
from ..explanation.levels import LevelDetail, merged_levels
from ..reasons.conditions import ordered_codes

MAX_SHARED_LEVELS = 7


class ValueShares(NamedTuple):
    """A value, or several, with its shares of two sets of rows."""

    value: str
    first_share: float
    second_share: float


def value_shares(coding: Coding, rows: np.ndarray, first: np.ndarray, second: np.ndarray) -> list[ValueShares]:
    """Return a few levels that show how two sets' shares differ. None of under MIN_ROWS `rows` is named."""
    changes = second - first
    ordered = ordered_codes(coding)
    both = (first + second)[ordered]
    changes[ordered] = changes[ordered] / nonzero_divisor(both) + both.cumsum()  # Small, like neighbours are merged.
    # With all signals above 0, the merged labels form a single level.
    levels = merged_levels(coding, rows, first + second, 2 + changes[None], LevelDetail(MAX_SHARED_LEVELS, MIN_ROWS))
    shares = (np.bincount(levels.level_of_code, by_code * (rows > 0), len(levels.words)) for by_code in (first, second))
    return list(map(ValueShares, levels.words, *shares))


def shares_chart(title: str, note: str, set_names: Sequence[str], shares: Sequence[ValueShares]) -> GroupedBars:
    """Return a chart with a pair of bars for each level."""
    names, *by_set = zip(*shares, strict=True)
    series = [
        Series(
            name,
            tone,
            values,
            [
                share_in_words(share).replace("under ", "<").replace("over ", ">")
                for share in np.clip(values, 0, 1).round(12)
            ],
        )
        for name, tone, values in zip(set_names, ("grey", "size"), by_set, strict=True)
    ]
    scale = number_scale([0, *by_set[0], *by_set[1]], is_chance=True)
    return GroupedBars(title=title, note=note, names=names, series=series, scale=scale)
