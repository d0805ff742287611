"""One picture for a column: the plain mean at each value, beside its effect with the other columns equal."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..common.formatting import NumberFormat, count_in_words
from ..display.charts import Chart, CurveChart, GroupedBars, Series
from ..display.scales import Scale, amount_scale, number_scale
from ..display.theme import tone_of
from ..encoding.codebook import Coding
from ..encoding.cycles import CYCLES
from ..explanation.levels import FeatureLevels, LevelDetail, merged_levels
from ..reasons.conditions import ordered_codes

MAX_POINTS = 24  # of a curve
MAX_BARS = 10  # pairs of them
MIN_CURVE_POINTS = 4  # Fewer amounts get bars.
ROWS_PER_BIN = 40  # on average, so that a small table's curve is not all noise
MIN_BIN_SHARE = 0.01  # of the rows
MIN_CITED_ROWS = 30  # of a value in a sentence, if any two have so many
MAX_NEGLIGIBLE_SHARE = 0.05  # of a plain difference
MAX_OPEN_STRETCH = 4  # the width of the first or the last bin, over that of its neighbour
APART = 0.16  # the distance of a point such as that for missing values, as a share of the axis
LIKE_FOR_LIKE = "Like for like"
OWN_SHARE = "This column's share"  # where columns that go together share their credit
_CYCLE_TICKS = {"hour": 6, "weekday": 1, "month": 3}  # the levels from one tick to the next


class CodeFigures(NamedTuple):
    """One column's figures at each of its codes, for one class. Means are in the target's units."""

    coding: Coding
    rows: np.ndarray
    weight_sum: np.ndarray
    plain: np.ndarray | None  # the mean target, if it is known
    effect: np.ndarray | None  # the mean distance from the base value, with the other columns equal
    cycle: str | None = None  # if the codes are a timestamp's hours, weekdays or months


def short_names(cycle: str) -> list[str]:
    """Return a name such as "Mon" or "08:00" for each level of a calendar cycle."""
    return [phrase.split()[-1][: 5 if cycle == "hour" else 3] for phrase in CYCLES[cycle].phrases]


class _Places(NamedTuple):
    """Where each of an amount's codes lies on the real axis, in their order."""

    middles: np.ndarray
    lows: np.ndarray
    highs: np.ndarray


def _places(coding: Coding, rows: np.ndarray) -> _Places:
    """Return the places of single amounts or of bins. An open bin is taken to be about as dense as its neighbour."""
    codes = ordered_codes(coding)
    amounts = coding.amounts[codes]
    if coding.edges is None:
        gaps = np.diff(amounts)
        return _Places(amounts, amounts - np.append(gaps[0], gaps) / 2, amounts + np.append(gaps, gaps[-1]) / 2)
    edges = np.array([edge.value for edge in coding.edges])
    edges = edges.clip(*np.sort(edges[np.isfinite(edges)])[[0, -1]])
    floor = 0 if edges[0] > 0 or (edges[0] == 0 and coding.edges[0].above) else -math.inf  # Few such are below 0.
    if (edges == np.rint(edges)).all() and (np.diff(edges) == 1).any():  # The bin from 8 to under 9 holds just 8.
        edges, floor = edges + [edge.above for edge in coding.edges] - 0.5, floor - 0.5
    stretches = np.minimum(rows[codes[[0, -1]]] / np.maximum(rows[codes[[1, -2]]], 1), MAX_OPEN_STRETCH)
    first, last = np.diff(edges)[[0, -1]] * stretches
    borders = np.concatenate([[max(edges[0] - first, floor)], edges, [edges[-1] + last]])
    bins = amounts.astype(int)
    return _Places((borders[bins] + borders[bins + 1]) / 2, borders[bins], borders[bins + 1])


@dataclass(frozen=True)
class Painter:
    """The drawing of the pictures of one class."""

    subject: str  # such as "The rate of churn"
    base: float
    number_format: NumberFormat
    plain_name: str  # of the series of plain means
    effect_name: str
    min_rows: int  # that any figure may rest on
    min_span: float = 0.0  # of the axis, so that a column with no effect looks flat

    def _levels(self, figures: CodeFigures) -> FeatureLevels:
        """Return the levels, whose means are the plain ones and the effects. NaN stands for unknown."""
        coding, rows = figures.coding, figures.rows
        unknown = np.full(rows.size, np.nan)
        plain, effect = (unknown if means is None else means for means in (figures.plain, figures.effect))
        max_levels = MAX_POINTS if ordered_codes(coding).size >= MIN_CURVE_POINTS else MAX_BARS
        key = effect if figures.plain is None else plain - self.base
        detail = LevelDetail(max_levels, self.min_rows, self.min_rows)
        if coding.edges is not None:  # Bins are merged evenly, except across a step in the effect.
            steps = np.nan_to_num(effect)
            key = 1 + rows.cumsum() / rows.sum() + (steps - steps.min()) / (np.ptp(steps) or 1)
            max_levels = int(np.clip(rows.sum() // ROWS_PER_BIN, MIN_CURVE_POINTS + 2, MAX_POINTS + 2))
            detail = LevelDetail(max_levels, max(self.min_rows, int(MIN_BIN_SHARE * rows.sum())), self.min_rows)
        levels = merged_levels(coding, rows, figures.weight_sum, np.array([key, plain, effect]), detail)
        words = list(levels.words)
        for code, phrase in enumerate(CYCLES[figures.cycle].phrases if figures.cycle else ()):
            if rows[code] and levels.rows[levels.level_of_code[code]] == rows[code]:
                words[levels.level_of_code[code]] = phrase
        return levels._replace(means=levels.means[1:], words=words)

    def _comparison(self, name: str, levels: FeatureLevels) -> str:
        """Return the sentences that compare the highest value with the lowest, plainly and like for like."""
        number_format = self.number_format
        plain, effect = levels.means
        cited = np.flatnonzero(levels.are_named & (levels.rows >= MIN_CITED_ROWS))
        cited = cited if cited.size > 1 else np.flatnonzero(levels.are_named)
        if cited.size < 2 or np.isnan(plain).any():
            return ""
        high, low = cited[plain[cited].argmax()], cited[plain[cited].argmin()]
        difference = number_format.rounded(number_format.rounded(plain[high]) - number_format.rounded(plain[low]))
        if not difference:
            return f"{self.subject} is {number_format.mean(plain[high])} at every value."
        sentence = (
            f"{self.subject} is {number_format.mean(plain[high])} where {name} is {levels.words[high]}, "
            f"against {number_format.mean(plain[low])} where it is {levels.words[low]}."
        )
        if np.isnan(effect).any():
            return sentence
        left = number_format.rounded(effect[high] - effect[low])
        if self.effect_name == OWN_SHARE:
            return f"{sentence} This column's share of that difference is {number_format.change(left)}."
        if abs(left) < MAX_NEGLIGIBLE_SHARE * difference:
            return f"{sentence} Like for like, next to nothing of that remains."
        finding = "that turns around, by" if left < 0 else "the difference is"
        return f"{sentence} Like for like, {finding} about {number_format.change(abs(left), '')}."

    def _series(self, levels: FeatureLevels, order: np.ndarray) -> list[Series]:
        plain, effect = levels.means[:, order]
        series = []
        if not np.isnan(plain).any():
            series.append(Series(self.plain_name, "grey", plain.tolist(), list(map(self.number_format.mean, plain))))
        if not np.isnan(effect).any():
            figures = [self.number_format.number(value, "+") for value in effect]
            series.append(
                Series(self.effect_name, "green", (self.base + effect).tolist(), figures, list(map(tone_of, effect)))
            )
        return series

    def _scale(self, series: list[Series]) -> Scale:
        values = [self.base, *(value for one in series for value in one.values)]
        return number_scale(values, is_chance=self.number_format.is_chance, min_span=self.min_span)

    def _curve(self, title: str, note: str, figures: CodeFigures, levels: FeatureLevels) -> CurveChart:
        joined = levels.amount_levels
        codes, places = ordered_codes(figures.coding), _places(figures.coding, figures.rows)
        runs = [(levels.level_of_code[codes] == level) & (figures.rows[codes] > 0) for level in range(joined)]
        positions = [float(np.average(places.middles[run], weights=figures.rows[codes][run])) for run in runs]
        extents = [(float(places.lows[run][0]), float(places.highs[run][-1])) for run in runs]
        x_scale = amount_scale([extents[0][0], extents[-1][1]], str(figures.coding.unit))
        if figures.cycle:
            ticks = list(enumerate(short_names(figures.cycle)))[:: _CYCLE_TICKS[figures.cycle]]
            x_scale = x_scale._replace(ticks=[tick for tick in ticks if x_scale.low <= tick[0] <= x_scale.high])
        step = APART * (x_scale.high - x_scale.low)
        shown = np.flatnonzero(levels.are_pure)  # A mixture of rare values has no place on the axis.
        names = [levels.words[level] for level in shown]
        apart = [(x_scale.high + step * (1 + number), name[:8]) for number, name in enumerate(names[joined:])]
        if apart:
            x_scale = Scale(x_scale.low, apart[-1][0] + step / 4, [*x_scale.ticks, *apart])
        series = [one._replace(tones=None) for one in self._series(levels, shown)]
        return CurveChart(
            title=title,
            note=note,
            positions=positions + [at for at, _ in apart],
            joined=joined,
            ranges=extents + [(at - step / 4, at + step / 4) for at, _ in apart],
            names=names,
            series=series,
            x_scale=x_scale,
            scale=self._scale(series),
            origin=self.base,
            rows=levels.rows[shown].tolist(),
        )

    def picture(self, figures: CodeFigures, title: str, remark: str = "") -> Chart:
        """Return a curve for a column of many amounts, and otherwise bars. `remark` follows the picture's own words."""
        levels = self._levels(figures)
        note = " ".join(filter(None, [self._comparison(str(figures.coding.name), levels), remark]))
        if levels.amount_levels >= MIN_CURVE_POINTS:
            return self._curve(title, note, figures, levels)
        first = levels.amount_levels
        heights = levels.means[1 if figures.plain is None else 0]
        order = np.append(np.arange(first), first + np.argsort(-heights[first:], kind="stable"))
        series = self._series(levels, order)
        return GroupedBars(
            title=title,
            note=note,
            names=[levels.words[level] for level in order],
            series=series,
            scale=self._scale(series),
            origin=self.base,
            sizes=[count_in_words(int(rows), "row") for rows in levels.rows[order]],
        )
