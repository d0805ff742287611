"""A feature's edges: cut between cells, then moved to the very row at which the target changes, then made round."""

import bisect
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..prepare import bins
from ..prepare.bins import Edge
from .cutting import LEAST_GAIN, Angle, Cut, Cutter, cell_starts
from .sample import FEWEST_ROWS, Amounts, Column, Observed, joint, or_one

CELLS = 128
DOUBT = 4.0  # A round edge may cost so many rows' variances,
TRIFLE = 0.1  # and this share of one row on the wrong side of a step,
SLOPE_ALLOWANCE = 0.15  # and this share of what each row that it moves would cost at a true step.
SHARP = 0.03  # An edge is a cut-off if the variance about it is less than this share of the step's square.
WEIGHTY = 10  # times the least gain of a cut, that makes a cut-off worth a closer look
NEIGHBOURS = 16  # lines on either side of a cut-off, between which it surely lies

Stretch = tuple[float, float]


class Binning(NamedTuple):
    """Of one feature."""

    edges: list[Edge]
    cut_offs: list[Stretch]  # where a cut-off lies that more rows would place better


class _Move(NamedTuple):
    """What it costs to put an edge before each line of two neighbouring bins, and after the last."""

    loss: np.ndarray
    steps: np.ndarray  # the running sum of the lines' squared steps
    variance: float  # about the two bins' means, among the lines for which they differ
    step: float  # squared, likewise


def _stable_order(values: np.ndarray) -> np.ndarray:
    """As a stable argsort, by two of NumPy's vectorised sorts."""
    order = np.argsort(values)
    ordered = values[order]
    runs = np.cumsum(np.append(False, ordered[1:] != ordered[:-1])[: values.size])
    return np.sort(runs << 32 | order) & 2**32 - 1


class Binner:
    """One feature's known amounts in ascending order."""

    def __init__(self, amounts: Amounts, observed: Observed) -> None:
        self.amounts = amounts
        known = np.flatnonzero(~np.isnan(amounts.values))
        self.lines = known[_stable_order(amounts.values[known])]
        self.values = amounts.values[self.lines]
        self.observed = observed.take(self.lines)
        self.evidence_before = np.append(0, np.cumsum(self.observed.evidence))
        self.least_gain = LEAST_GAIN * observed.squared_error(observed.overall)

    def thresholds(self, edges: Sequence[Edge]) -> np.ndarray:
        """The least value of each bin after the first."""
        return bins.thresholds(edges, self.amounts.precision).astype(np.float64)

    def _places(self, edges: Sequence[Edge]) -> np.ndarray:
        return np.searchsorted(self.values, self.thresholds(edges))

    def _cost_of_moving(self, start: int, place: int, stop: int, angle: Angle) -> _Move:
        values = angle.values[:, start:stop]
        groups = angle.context.codes[start:stop]
        mass = self.observed.mass[start:stop]
        keys = 2 * groups + (np.arange(start, stop) >= place)
        masses, *sums = self.observed.add_up(Column(keys, 2 * angle.context.levels), np.vstack([mass, values * mass]))
        means = sums / or_one(masses)
        has_both = ((masses[::2] > 0) & (masses[1::2] > 0))[groups]
        if_below = ((values - means[:, ::2].take(groups, axis=1)) ** 2).sum(axis=0)
        if_above = ((values - means[:, 1::2].take(groups, axis=1)) ** 2).sum(axis=0)
        squared_step = ((means[:, ::2] - means[:, 1::2]) ** 2).sum(axis=0)[groups] * has_both
        relevance = mass * squared_step
        loss = np.append(0, np.cumsum(mass * (if_below - if_above) * has_both))
        errors = np.append(if_below[: place - start], if_above[place - start :]) + self.observed.scatter[
            :, start:stop
        ].sum(axis=0)
        total = relevance.sum() or 1
        variance = (relevance * errors).sum() / total
        return _Move(loss, np.append(0, np.cumsum(relevance)), variance, (relevance * squared_step).sum() / total)

    def _allowed(self, start: int, stop: int) -> np.ndarray:
        """For each place from start to stop: whether the value changes there, with enough rows on either side."""
        before = self.evidence_before[start : stop + 1]
        allowed = np.minimum(before - before[0], before[-1] - before) > FEWEST_ROWS - 1e-6
        allowed[1:-1] &= self.values[start + 1 : stop] != self.values[start : stop - 1]
        return allowed

    def _roundest(self, start: int, place: int, acceptable: np.ndarray) -> tuple[Edge, int]:
        """The roundest edge near a place, and its own place. `acceptable` is by place, from `start`."""
        below, above = self.values[place - 1 : place + 1].tolist()
        largest = float(np.finfo(self.amounts.precision).max)
        choices = [value for value in bins.round_values(below, above, self.amounts.unit) if abs(value) <= largest]
        places = np.searchsorted(self.values, np.array(choices, self.amounts.precision).astype(np.float64)) - start
        is_inside = (places >= 0) & (places < acceptable.size)
        fits = np.flatnonzero(is_inside & acceptable[np.where(is_inside, places, 0)])
        return (Edge(choices[fits[0]]), start + int(places[fits[0]])) if fits.size else (Edge(above), place)

    def _settle(self, start: int, place: int, stop: int, angle: Angle) -> tuple[Edge, int, bool]:
        """The edge between two bins, its place, and whether it is a cut-off."""
        move = self._cost_of_moving(start, place, stop, angle)
        allowed = self._allowed(start, stop)
        allowed[place - start] = True
        loss = np.where(allowed, move.loss, np.inf)
        best = int(np.argmin(loss)) if loss.min() < loss[place - start] else place - start
        line = start + best
        doubt = DOUBT * move.variance * self.observed.mass[line] / self.observed.evidence[line]
        doubt += TRIFLE * move.step * self.observed.mass[line] / max(self.observed.evidence[line], 1)
        slack = doubt + SLOPE_ALLOWANCE * np.abs(move.steps - move.steps[best])
        edge, place = self._roundest(start, line, loss - loss[best] <= slack)
        return edge, place, move.variance < SHARP * move.step

    def _median(self) -> list[Edge]:
        """For a feature with no effect: a round edge near the middle."""
        size = self.values.size
        allowed = self._allowed(0, size)
        if not allowed.any():
            allowed[1:-1] = self.values[1:] != self.values[:-1]
        distance = np.where(allowed, np.abs(self.evidence_before / (self.evidence_before[-1] or 1) - 0.5), np.inf)
        middle = int(np.argmin(distance))
        return [self._roundest(0, middle, distance <= distance[middle] + 0.1)[0]] if allowed.any() else []

    def _is_one_value(self, start: int, stop: int) -> bool:
        return bool(self.values[start] == self.values[stop - 1]) and bool(np.isfinite(self.values[start]))

    def _around(self, place: int) -> list[Stretch]:
        """Where a cut-off surely lies; nothing if its neighbours repeat, since more rows would then add no values."""
        near = self.values[max(place - NEIGHBOURS, 0) : place + NEIGHBOURS]
        return [(float(near[0]), float(near[-1]))] if np.unique(near).size > NEIGHBOURS / 2 else []

    def _cut(self, angles: Sequence[Angle], earlier: Sequence[Edge]) -> tuple[np.ndarray, dict[int, Cut]]:
        """The cells' bounds, and the cuts between them."""
        bounds = np.searchsorted(self.values, cell_starts(self.values, CELLS))
        bounds = np.unique([0, *bounds, *self._places(earlier), self.values.size])
        cells = Column(np.repeat(np.arange(bounds.size - 1), np.diff(bounds)), bounds.size - 1)
        is_one_value = self.values[bounds[:-1]] == self.values[bounds[1:] - 1]
        return bounds, Cutter(cells, is_one_value, angles, self.observed).cuts(self.least_gain)

    def rough(self) -> Binning:
        """By the feature alone, for a first model. It may matter only with another, so it gets quartiles at least."""
        size = self.values.size
        if not size:
            return Binning([], [])
        angles = [Angle(self.observed.mean, joint([], size))]
        bounds, cuts = self._cut(angles, ())
        if len(cuts) > 3:
            return Binning([Edge(value) for value in self.values[bounds[list(cuts)]].tolist()], [])
        quartiles = [Edge(value) for value in self.values[np.arange(1, 4) * size // 4].tolist()]
        return Binning(sorted({*self._settled(bounds, cuts, angles).edges, *quartiles}), [])

    def choose(self, angles: Sequence[Angle], earlier: Sequence[Edge]) -> Binning:
        """The first angle has one group. Earlier edges may be cut at too, though they lie inside a cell."""
        if not self.values.size:
            return Binning([], [])
        lines = self.lines
        angles = [Angle(values.take(lines, axis=1), context.take(lines), credit) for values, context, credit in angles]
        bounds, cuts = self._cut(angles, earlier)
        return self._settled(bounds, cuts, angles) if cuts else Binning(self._median(), [])

    def _settled(self, bounds: np.ndarray, cuts: dict[int, Cut], angles: Sequence[Angle]) -> Binning:
        places = [0, *bounds[list(cuts)].tolist(), self.values.size]
        edges = []
        cut_offs = []
        for number, cut in enumerate(cuts.values(), 1):
            start, place, stop = places[number - 1 : number + 2]
            edge, places[number], is_cut_off = self._settle(start, place, stop, angles[cut.angle])
            edges.append(edge)
            cut_offs += self._around(places[number]) if is_cut_off and cut.gain > WEIGHTY * self.least_gain else []
        for place in self._around_the_usual_value():
            number = bisect.bisect(places, place)
            if number < len(places) and self._allowed(places[number - 1], places[number])[place - places[number - 1]]:
                places.insert(number, place)
                edges.insert(number - 1, Edge(float(self.values[place])))
        return Binning(self._naming_single_values(edges, places), cut_offs)

    def _around_the_usual_value(self) -> list[int]:
        """The bounds of a value that most rows have. As a reason, `gain is 0` says more than `gain is below 1000`."""
        middle = np.searchsorted(self.evidence_before, self.evidence_before[-1] / 2, "right") - 1
        value = self.values[min(middle, self.values.size - 1)]
        bounds = [int(np.searchsorted(self.values, value, side)) for side in ("left", "right")]  # type: ignore[call-overload]
        before, after = self.evidence_before[bounds]
        return bounds if after - before > self.evidence_before[-1] / 2 else []

    def _naming_single_values(self, edges: list[Edge], places: list[int]) -> list[Edge]:
        """A bin of one value is closed on both sides, so that it reads `-9` rather than `<0`."""
        single = [self._is_one_value(start, stop) for start, stop in itertools.pairwise(places)]
        found = {edge for number, edge in enumerate(edges) if not single[number] and not single[number + 1]}
        are_whole = any(single) and self.amounts.unit == "number" and bool((self.values == np.rint(self.values)).all())
        for start, is_single in zip(places, single, strict=False):
            if is_single:
                value = bins.shortest(float(self.values[start]), self.amounts.precision)
                found |= {Edge(value), Edge(value, above=True)}
                if are_whole and value + 1 in self.values:  # The next bin then reads `2 to <6` rather than `>1 to <6`.
                    found.add(Edge(value + 1))
        return sorted(found)
