"""When a figure changed: the runs of days that stand out from the others, such as an outage or all days since a fault.

The days, and not the rows, are the evidence, so ordinary swings from day to day raise no alarm.
"""

import datetime
import math
from typing import NamedTuple

import numpy as np

from ...common.stats import bonferroni_threshold, nonzero_divisor, normal_score, student_t
from ...text.periods import day_of
from ..moments import Moments
from .estimates import WEEK

RISK = 0.02  # of finding an episode in noise
MAX_EPISODES = 3
MIN_DAYS = 8
MAX_SCANNED_DAYS = 1500  # Among more, an episode starts and ends only on every second day, or third, and so on.
MIN_COVERED_SHARE = 0.8  # If so many of the days have rows, a day with none has a total of 0.
MIN_WEEKLY_SCORE = 2.5
MIN_SHARE_OF_FIRST = 0.1  # A later episode must explain this share of what the first does.


class Episode(NamedTuple):
    """A run of days that stands out, with its figure and that of the ordinary days around it."""

    first_day: datetime.date
    last_day: datetime.date
    is_lasting: bool  # whether it runs to the end of the table
    inside: float  # the mean, or the total on an average day
    outside: float  # likewise, on the other days of the longer run that it lies in, or else on those in no run


class DailySeries(NamedTuple):
    """A figure for each day."""

    codes: np.ndarray  # [day]: its position among the moments that the series was made from
    days: np.ndarray  # [day]: its number since 1970
    values: np.ndarray  # [day]: its mean, or its total
    weights: np.ndarray  # [day]: its weight in a mean over days
    noise: np.ndarray  # [day]: the variance that its rows alone give its value
    rows: np.ndarray  # [day]

    @classmethod
    def of(cls, days: np.ndarray, moments: Moments, *, is_total: bool) -> "DailySeries":
        """Return the series of the days that have rows, given each day's moments in the target's units."""
        codes = np.flatnonzero(moments.rows)
        if is_total and codes.size and codes.size >= MIN_COVERED_SHARE * (codes[-1] - codes[0] + 1):
            codes = np.arange(codes[0], codes[-1] + 1)
        moments = moments.take(codes)
        noise = np.maximum(moments.variance, moments.pooled_variance) * moments.weight_squared
        if is_total:
            return cls(
                codes,
                days[codes],
                moments.total,
                np.ones(codes.size),
                np.maximum(noise, np.median(noise)),
                moments.rows,
            )
        return cls(codes, days[codes], moments.mean, moments.weight_sum, noise / moments.weight_sum**2, moments.rows)

    def swing(self, values: np.ndarray) -> float:
        """Return the variance of some values from day to day, beyond the noise of the days' rows."""
        return max(float(np.mean(np.diff(values) ** 2) / 2 - np.median(self.noise)), 0)

    def weekly_effects(self, values: np.ndarray) -> np.ndarray | None:
        """Return each day's part of a weekly pattern in some values, or None if they show none."""
        weekday = self.days % WEEK
        counts = np.bincount(weekday, minlength=WEEK)
        weekdays = int(np.count_nonzero(counts))
        if weekdays < 2 or values.size < 2 * weekdays:
            return None
        effects = (np.bincount(weekday, values, WEEK) / nonzero_divisor(counts))[weekday] - values.mean()
        rest = values - effects
        # Neighbouring days are compared, so that a lasting change does not pass for noise.
        noise = min(rest.var(), np.mean(np.diff(rest) ** 2) / 2) * values.size / (values.size - weekdays)
        chi_square = (effects**2).sum() / max(noise, 1e-300)
        return effects if normal_score(chi_square, weekdays - 1) > MIN_WEEKLY_SCORE else None


def _best_run(values: np.ndarray, precisions: np.ndarray) -> tuple[int, int, float]:
    """Return the start and the stop of the run whose own mean explains most, and the sum of squares that it explains.

    No run starts on the first day, since the days after it tell the same. The run lasts to the last day unless an end
    makes the days 1 / RISK times as likely, so that a few lucky days do not pass for a recovery.
    """
    bounds = np.unique(np.append(np.arange(1, values.size, -(-values.size // MAX_SCANNED_DAYS)), values.size))
    centred = values - np.average(values, weights=precisions)
    weights, totals = (np.append(0, part.cumsum())[bounds] for part in (precisions, precisions * centred))
    first, last = np.triu_indices(bounds.size, 1)
    inside = weights[last] - weights[first]
    gains = (totals[last] - totals[first]) ** 2 / nonzero_divisor(inside * (1 - inside / precisions.sum()))
    best = int((gains + 2 * math.log(RISK) * (bounds[last] < values.size)).argmax())
    return int(bounds[first[best]]), int(bounds[last[best]]), float(gains.max())


def _trend_gain(values: np.ndarray, precisions: np.ndarray) -> float:
    """Return the sum of squares that a straight line explains."""
    times = np.arange(values.size) - np.average(np.arange(values.size), weights=precisions)
    return float((precisions * times * values).sum() ** 2 / (precisions * times**2).sum())


def find_episodes(series: DailySeries) -> tuple[list[Episode], np.ndarray, bool]:
    """Return the episodes in order of time, each day's episode from 1 or else 0, and whether weekdays differ."""
    size = series.values.size
    stratum = np.zeros(size, np.intp)
    if size < MIN_DAYS or not np.ptp(series.values):
        return [], stratum, False
    effects = series.weekly_effects(series.values)
    values = series.values - (0 if effects is None else effects)
    freedom = size - 2 - (0 if effects is None else WEEK - 1)
    floor = 1e-12 * np.ptp(series.values) ** 2
    precisions = 1 / (series.noise + series.swing(values) + floor)
    least_variance = float(np.median((series.noise + floor) * precisions))
    threshold = student_t(bonferroni_threshold(RISK, size**2), max(freedom, 1))

    # Take out the clearest runs in turn. One may hide another, so all are then tested against what is left.
    runs: list[tuple[int, int, float]] = []
    accepted = 0
    for count in range(1, MAX_EPISODES + 1):
        start, stop, gain = _best_run(values, precisions)
        if gain <= _trend_gain(values, precisions) or (runs and gain < MIN_SHARE_OF_FIRST * runs[0][2]):
            break
        runs.append((start, stop, gain))
        is_inside = (np.arange(size) >= start) & (np.arange(size) < stop)
        means = np.bincount(is_inside, precisions * values) / np.bincount(is_inside, precisions)
        values = values - means[is_inside.astype(np.intp)]
        residuals = values * np.sqrt(precisions)
        memory = np.clip((residuals[1:] * residuals[:-1]).sum() / nonzero_divisor((residuals**2).sum()), 0, 0.95)
        variance = max((residuals**2).sum() / max(freedom - 2 * count, 1), least_variance) * (1 + memory) / (1 - memory)
        if math.sqrt(gain / variance) > threshold:
            accepted = count
    runs = sorted(runs[:accepted], key=lambda run: run[0] - run[1])  # A short run may lie within a long one.
    enclosing = {}
    for number, (start, stop, _) in enumerate(runs, 1):
        enclosing[number] = np.bincount(stratum[start:stop]).argmax()
        stratum[start:stop] = number

    def mean_of(days: slice | np.ndarray) -> float:
        return float(np.average(series.values[days], weights=series.weights[days]))

    episodes = [
        Episode(
            first_day=day_of(series.days[start]),
            last_day=day_of(series.days[stop - 1]),
            is_lasting=stop == size,
            inside=mean_of(slice(start, stop)),
            outside=mean_of(stratum == (enclosing[number] if enclosing[number] in stratum else 0)),
        )
        for number, (start, stop, _) in enumerate(runs, 1)
        if (stratum == number).any()
    ]
    return sorted(episodes), stratum, effects is not None
