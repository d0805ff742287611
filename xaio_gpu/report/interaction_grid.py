"""The grid of two columns that interact: the plain mean in each combination of a few of their values."""

import itertools
from collections.abc import Sequence

import numpy as np

from ..analyses.suppression import are_shown
from ..analyses.value_means import ValueMeans
from ..common.stats import nonzero_divisor
from ..display.charts import GridCell, GridChart
from ..display.theme import tone_of
from ..encoding.codebook import Coding
from ..explanation.levels import FeatureLevels, LevelDetail, merged_levels
from ..reasons.conditions import ordered_codes
from .column_pictures import MIN_CITED_ROWS, Painter, short_names

MAX_LEVELS = (7, 4)  # down and across
MORE_LABELS = 2  # than ranges of an amount, whose names are longer
MIN_LEVEL_SHARE = 0.02  # of the rows


def _levels(coding: Coding, cycle: str | None, means: ValueMeans, axis: int, painter: Painter) -> FeatureLevels:
    """Return the levels of one side of the grid. Each weekday has its own, since a weekend is no range of numbers."""
    rows, weight_sum, total = (sums.sum(axis=1 - axis) for sums in (*means[:2], means.plain * means.weight_sum))
    min_rows = max(painter.min_rows, int(MIN_LEVEL_SHARE * rows.sum()))
    heights = total / nonzero_divisor(weight_sum) - painter.base
    max_levels = rows.size if cycle == "weekday" else MAX_LEVELS[axis] + MORE_LABELS * (not ordered_codes(coding).size)
    levels = merged_levels(coding, rows, weight_sum, heights[None], LevelDetail(max_levels, min_rows, painter.min_rows))
    if not cycle:
        return levels
    names, words = short_names(cycle), list(levels.words)
    for level in range(levels.amount_levels):
        codes = np.flatnonzero((levels.level_of_code == level) & (rows > 0))
        words[level] = " to ".join(dict.fromkeys(names[code] for code in codes[[0, -1]]))
    return levels._replace(words=words)


def _comparison(names: Sequence[str], words: Sequence[str], plain: np.ndarray, painter: Painter) -> str:
    """Return a sentence on how much the first column matters at the values of the second, given the cited cells."""
    is_known = ~np.isnan(plain)
    spreads = {
        word: np.ptp(line[known])
        for word, line, known in zip(words, plain.T, is_known.T, strict=True)
        if known.sum() > 1
    }
    if len(spreads) < 2:
        return ""
    most, least = (pick(spreads, key=spreads.__getitem__) for pick in (max, min))
    large, small = (painter.number_format.change(spreads[word], "") for word in (most, least))
    return f"It varies with {names[0]} by {large} where {names[1]} is {most}, and by {small} where it is {least}."


def interaction_grid(columns: Sequence[tuple[Coding, str | None]], means: ValueMeans, painter: Painter) -> GridChart:
    """Return the grid of two columns, each given with its calendar cycle if it has one."""
    down, across = (_levels(coding, cycle, means, axis, painter) for axis, (coding, cycle) in enumerate(columns))
    shape = down.rows.size, across.rows.size
    cell_of = np.add.outer(down.level_of_code * shape[1], across.level_of_code).ravel()
    rows, weight_sum, total = (
        np.bincount(cell_of, sums.ravel(), shape[0] * shape[1]) for sums in (*means[:2], means.plain * means.weight_sum)
    )
    is_shown = rows > 0
    if painter.min_rows > 1:
        is_shown[rows > 0] = are_shown(rows[rows > 0], np.unravel_index(np.flatnonzero(rows), shape))
    plain = np.where(is_shown, total / nonzero_divisor(weight_sum), np.nan).reshape(shape)
    named = np.ix_(down.are_pure, across.are_pure)  # A mixture of labels would tell the reader nothing.
    plain, rows = plain[named], rows.reshape(shape)[named]
    row_names, column_names = (list(itertools.compress(levels.words, levels.are_pure)) for levels in (down, across))
    strongest = np.nanmax(np.abs(plain - painter.base), initial=0) or 1

    def cell(mean: float) -> GridCell:
        if np.isnan(mean):
            return GridCell("–")
        return GridCell(
            painter.number_format.mean(mean), tone_of(mean - painter.base), abs(mean - painter.base) / strongest
        )

    names = [f"the {cycle} of {coding.name}" if cycle else str(coding.name) for coding, cycle in columns]
    comparison = _comparison(names, column_names, np.where(rows >= MIN_CITED_ROWS, plain, np.nan), painter)
    omission = "Some values are left out." if plain.shape != shape else ""
    return GridChart(
        title=" and ".join(names),
        note=" ".join(filter(None, [f"{painter.subject} in each combination.", comparison, omission])),
        row_title=names[0],
        column_title=names[1],
        row_names=row_names,
        column_names=column_names,
        cells=[list(map(cell, line)) for line in plain.tolist()],
    )
