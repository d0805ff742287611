"""Cuts a row of ordered cells where the target changes.

A *context* is a grouping of the lines by something else. A cut that does nothing on average may do much within each
group, as in an exclusive or, so a cut is judged in several contexts and the best one counts.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..stats import normal_score
from . import significance
from .sample import FEWEST_ROWS, Column, Observed, joint, or_one

SLOPE_RELIEF = 0.8  # of the score that a cut needs, once two have shown that the effect is no single step
SLOPE_SIDE = 0.2  # of its stretch, that such a cut leaves on either side; a slope is best cut near its middle
LEAST_ROWS_GAINED = 3.0  # by a cut, in variances of one row of its stretch, seen from the first angle
USUAL_BINS = 16
MOST_BINS = 200
FURTHER_GAIN = 3  # times the least gain, that a cut beyond the usual bins needs
LEAST_GAIN = 2e-4  # of a cut, as a share of the target's variance


def cell_starts(ordered: np.ndarray, count: int) -> np.ndarray:
    """The least value of each cell but the first: `count` equal ones, finer in the tails, and repeated values alone."""
    size = ordered.size
    starts_of_runs = np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1]))
    if starts_of_runs.size <= 2 * count:
        return ordered[starts_of_runs[1:]]
    tail = FEWEST_ROWS * 2 ** np.arange(20)
    tail = tail[tail < size / count][-4:]
    runs = np.diff(starts_of_runs, append=size)
    longest = np.argsort(-runs, kind="stable")[: count // 4]
    heavy = longest[runs[longest] >= max(FEWEST_ROWS, 2 * np.median(runs))]
    even = np.arange(1, count) * size // count
    places = np.concatenate([even, tail, size - tail, starts_of_runs[heavy], starts_of_runs[heavy] + runs[heavy]])
    starts = np.unique(ordered[places[places < size]])
    return starts[starts > ordered[0]]


class Angle(NamedTuple):
    """One way to look at a feature's effect."""

    values: np.ndarray  # [target, line]: the target, or what the other features leave of it
    context: Column
    credit: float = 1.0  # how much of a cut's gain counts


class Cut(NamedTuple):
    """Sets the cells from `start` to `stop` apart from the rest of their stretch."""

    gain: float
    angle: int
    start: int
    stop: int


class Cutter:
    """The sums of one feature's cells, from every angle."""

    def __init__(self, cells: Column, is_one_value: np.ndarray, angles: Sequence[Angle], observed: Observed) -> None:
        self.cells = cells.levels
        self.is_one_value = is_one_value
        self.is_even = observed.is_even
        self.targets = len(observed.mean)
        self.credits = np.array([angle.credit for angle in angles])
        self.first_groups = np.cumsum([0, *(angle.context.levels for angle in angles[:-1])])
        tables = []
        for values, context, _ in angles:
            exposed = observed.own_exposure * values
            squares = exposed * values + observed.own_exposure * observed.scatter
            parts = np.vstack([observed.sizes, observed.own_exposure, observed.mass * values, exposed, squares])
            table = observed.add_up(joint([context, cells], observed.lines), parts)
            tables.append(table.reshape(len(parts), context.levels, cells.levels))
        running = np.cumsum(np.concatenate(tables, axis=1), axis=2)
        self.before = np.pad(running, ((0, 0), (0, 0), (1, 0)))  # [part, group, cell]: the sums of the cells before it
        self.least_variance = 1e-6 * observed.residuals(observed.overall).variance[:, :, None]

    def _noise_of_mean(self, side: np.ndarray, common: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """The variance of a side's mean."""
        mass, exposure, _, own_exposure = side[:4]
        sums, exposed, squares = side[4:].reshape(3, self.targets, *mass.shape)
        own = squares - common * (2 * exposed - common * own_exposure)
        cells = significance.Cells(mass, exposure, sums - common * mass, own)
        return cells.guarded(variance, self.is_even).noise / or_one(mass) ** 2

    def _judge(self, inside: np.ndarray, stretch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """[angle, cut]: the score and the gain of setting each inside apart from the rest of the stretch.

        A gain within the noise of a few rows counts as none.
        """
        outside = stretch - inside
        sums, exposed, squares = stretch[4:].reshape(3, self.targets, -1, 1)
        common = sums / or_one(stretch[0])
        variance = (squares - common * (2 * exposed - common * stretch[3])) / or_one(stretch[1])
        variance = np.maximum(variance, self.least_variance)

        has_both = (inside[2] > 1e-6) & (outside[2] > 1e-6)
        own_sums = slice(4, 4 + self.targets)
        step = (inside[own_sums] / or_one(inside[0]) - outside[own_sums] / or_one(outside[0])) * has_both
        noise = self._noise_of_mean(inside, common, variance) + self._noise_of_mean(outside, common, variance)
        by_group = np.array([
            (step**2 / or_one(noise)).mean(axis=0),
            has_both,
            (step**2).sum(axis=0) * inside[0] * outside[0] / or_one(stretch[0]),
        ])  # fmt: skip
        chi_square, freedom, squares = np.add.reduceat(by_group, self.first_groups, axis=1)
        gain = squares * (1 - freedom / np.maximum(chi_square, 1e-300)) * self.credits[:, None]
        gain *= gain > LEAST_ROWS_GAINED * variance[:, 0].sum()
        return normal_score(chi_square, freedom, self.targets), gain

    def best_cut(self, first: int, last: int, least_gain: float, is_sloping: bool = False) -> Cut | None:
        """Of the stretch of cells from `first` up to `last`: a cut in two, or one repeated value set apart."""
        inner = np.arange(first + 1, last)
        alone = inner[:-1][self.is_one_value[inner[:-1]]]
        starts = np.concatenate([np.full(inner.size, first), alone])
        stops = np.concatenate([inner, alone + 1])
        inside = self.before[:, :, stops] - self.before[:, :, starts]
        stretch = self.before[:, :, last, None] - self.before[:, :, first, None]
        rows_inside = inside[2, 0]  # The first angle has one group.
        smaller_side = np.minimum(rows_inside, stretch[2, 0] - rows_inside)
        is_allowed = smaller_side > FEWEST_ROWS - 1e-6
        if not is_allowed.any():
            return None
        scores, gains = self._judge(inside, stretch)
        needed = np.sqrt(2 * np.log(np.count_nonzero(is_allowed) * len(scores)))
        needed -= SLOPE_RELIEF * is_sloping * (smaller_side > SLOPE_SIDE * stretch[2, 0])
        needed = np.where(starts == first, needed, significance.best_by_chance(self.cells))
        gains = np.where(is_allowed & (scores > needed), gains, 0)
        angle, place = np.unravel_index(np.argmax(gains), gains.shape)
        gain = float(gains[angle, place])
        return Cut(gain, int(angle), int(starts[place]), int(stops[place])) if gain > least_gain else None

    def cuts(self, least_gain: float) -> dict[int, Cut]:
        """The first cell of each bin but the first, with the cut that made it."""
        found: dict[int, Cut] = {}
        best_of = {(0, self.cells): self.best_cut(0, self.cells, least_gain)}
        while len(found) + 1 < MOST_BINS:
            possible = [(cut, stretch) for stretch, cut in best_of.items() if cut]
            if not possible:
                break
            cut, (first, last) = max(possible)
            if len(found) + 1 >= USUAL_BINS and cut.gain < FURTHER_GAIN * least_gain:
                break
            del best_of[first, last]
            bounds = sorted({first, cut.start, cut.stop, last})
            found |= dict.fromkeys(bounds[1:-1], cut)
            for start, stop in itertools.pairwise(bounds):
                best_of[start, stop] = self.best_cut(start, stop, least_gain, is_sloping=len(found) > 1)
        return dict(sorted(found.items()))
