"""The terms that one column can have by itself, and the axes with which it can take part in an interaction."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..backends import PLAIN
from ..common.forking import cached_property
from ..encoding import cycles
from ..encoding.privacy import MIN_ROWS
from ..encoding.value_states import ROUNDING
from . import axes
from .axes import LABEL, Axis, Distribution
from .sample import Sample
from .terms import Term, TermKind, centred, on_axes, waves

BENDS = 8
RIPPLES = 40
RIPPLES_IN_TIME = 128  # A target may wander from day to day, and no column that also wanders is to get the credit.
MAX_SHARED_VALUES = 4096  # whole numbers, that can each have an effect
FINE = 16  # stretches, from which they are made shorter in the tails
BY_AMOUNT = 0.4  # how much the amount, and not its rank, then decides their lengths
WITH_A_LINE = 5  # functions of an amount in an interaction, from which one is the amount itself
QUICK_LOOK = 512  # lines
MAX_IN_A_BASIS = 64  # labels; more are fitted one by one, apart from the other columns


class PreparedColumn:
    """A candidate, prepared for learning.

    Attributes:
        weights: Each line's share of the sample's weight.
        grid: The fine axis of its amounts, if they vary.
        knots: Round amounts that are spread over its rows.
    """

    def __init__(self, position: int, sample: Sample) -> None:
        self.position = position
        self.candidate = sample.candidates[position]
        self._sample = sample
        self.weights = sample.weights / sample.weights.sum()
        self._shares: dict[Axis, np.ndarray] = {}
        self._coarse: dict[tuple[str, int], Axis] = {}
        self.grid: Axis | None = None
        amounts = self.candidate.amounts
        if amounts is None:
            return
        self.distribution = Distribution.of(amounts, sample.evidence)
        values = self.distribution.values
        self._are_whole = bool((values == np.rint(values)).all())
        if amounts.is_listed:
            thresholds, self._middles = axes.grid_of_listed(self.distribution)
            self.knots = self._middles
        else:
            self.knots = axes.knots_of(self.distribution, amounts.unit)
            if self.knots.size < 2:
                return
            thresholds, self._middles = axes.grid_between(self.knots, are_whole=self._are_whole)
        if thresholds.size:
            ranks = np.interp(self._middles, self.knots, (np.arange(self.knots.size) + 0.5) / self.knots.size)
            ranks = np.append(np.rint(ranks * 2.0**16) * 2.0**-16, np.nan)
            self.grid = self.distribution.grid_axis(position, thresholds, np.arange(ranks.size), ranks)

    @property
    def is_time(self) -> bool:
        """Whether it holds many timestamps."""
        amounts = self.candidate.amounts
        return amounts is not None and amounts.unit == "date" and not amounts.is_listed

    def shares(self, axis: Axis) -> np.ndarray:
        """Return each level's share of the sample's weight."""
        if axis not in self._shares:
            self._shares[axis] = np.bincount(axis.levels, self.weights, axis.size)
        return self._shares[axis]

    def has_no_amount_between(self, low: float, high: float) -> bool:
        """Return whether no row of the table, in the sample or not, can lie strictly between two amounts."""
        amounts = self.candidate.amounts
        return amounts is None or amounts.is_listed or (self._are_whole and high - low <= 1)

    def _rows(self, codes: np.ndarray, size: int) -> np.ndarray:
        return np.bincount(codes, self._sample.evidence, size)

    @cached_property
    def labels(self) -> Axis:
        """Its labels. Of a column of amounts: missing and each word, beside one level for all amounts."""
        candidate = self.candidate
        if candidate.amounts is None:
            return axes.label_axis(self.position, LABEL, candidate.codes, candidate.rows)
        kinds = np.maximum(np.arange(candidate.rows.size) - candidate.amount_codes + 1, 0)
        axis = axes.label_axis(self.position, LABEL, kinds[candidate.codes], np.bincount(kinds, candidate.rows))
        return replace(axis, level_of=axis.level_of[kinds])

    @cached_property
    def cycles(self) -> list[Axis]:
        """Those of the calendar that its timestamps go through twice or more."""
        amounts = self.candidate.amounts
        if amounts is None or amounts.unit != "date" or amounts.is_listed or self.grid is None:
            return []
        found = []
        for name, cycle in cycles.CYCLES.items():
            if np.ptp(self.distribution.values) >= 1.5 * cycle.seconds:
                codes, size, _ = cycles.levels_in(name, amounts.values, PLAIN)
                found.append(axes.label_axis(self.position, name, codes, self._rows(codes, size)))
        return [axis for axis in found if axis.size > 1]

    @property
    def shared(self) -> np.ndarray:
        """The amounts that several rows share."""
        values = self.distribution.values
        return values[(self.distribution.rows >= MIN_ROWS) & (np.abs(values) < 2**52)]

    @cached_property
    def shared_values(self) -> Axis | None:
        """A level for each whole number that several rows share, as they would a label. Level 0 is all others."""
        amounts = self.candidate.amounts
        if amounts is None or self.grid is None or not (self._are_whole or amounts.is_listed):
            return None
        shared = self.shared
        if not 2 < shared.size <= MAX_SHARED_VALUES:
            return None
        reach = np.abs(shared) * ROUNDING * (not self._are_whole)
        starts, stops = shared - reach, np.nextafter(shared + reach, np.inf)
        thresholds = np.unique([starts, np.where(stops == np.nextafter(0, 1), 1e-37, stops)])
        level_of = np.zeros(thresholds.size + 2, np.intp)
        level_of[np.searchsorted(thresholds, shared, "right")] = 1 + np.arange(shared.size)
        return self.distribution.grid_axis(self.position, thresholds, level_of, None)

    def contrasts(self, axis: Axis) -> np.ndarray:
        """Return a basis in which each level has an effect of its own."""
        return centred(np.eye(axis.size)[int(axis.size == 2) :], self.shares(axis))

    def _of_levels(self, axis: Axis) -> Term:
        if axis.size > MAX_IN_A_BASIS:
            return on_axes(TermKind.LEVELS, [axis], None)
        return on_axes(TermKind.LINE if axis.size == 2 else TermKind.LEVELS, [axis], [self.contrasts(axis)])

    @property
    def _scaled(self) -> np.ndarray:
        """[stretch of the grid]: its amount, from 0 to 1."""
        return (self._middles - self._middles[0]) / (self._middles[-1] - self._middles[0])

    @cached_property
    def line(self) -> np.ndarray:
        """[1, level of the grid]: the amount, standardised."""
        assert self.grid is not None
        return centred(np.append(self._scaled, np.nan)[None], self.shares(self.grid))

    def _beside_the_line(self, basis: np.ndarray) -> np.ndarray:
        assert self.grid is not None
        shares = self.shares(self.grid)
        basis = centred(basis, shares)
        return centred(basis - (basis * self.line * shares).sum(axis=1, keepdims=True) * self.line, shares)

    @cached_property
    def bends(self) -> np.ndarray:
        """[function, level of the grid]: the smoothest departures from the line."""
        assert self.grid is not None
        assert self.grid.ranks is not None
        count = min(BENDS, self._middles.size - 1)
        return self._beside_the_line(waves(self.grid.ranks, 1, count) / np.sqrt(np.arange(1, count + 1))[:, None])

    def _smooth_terms(self) -> Iterator[Term]:
        grid = self.grid
        assert grid is not None
        assert grid.ranks is not None
        assert self.candidate.amounts is not None
        yield on_axes(TermKind.LINE, [grid], [self.line])
        if self._middles.size > 2:
            yield on_axes(TermKind.BEND, [grid], [self.bends])
        most = RIPPLES_IN_TIME if self.candidate.amounts.unit == "date" else RIPPLES
        last = int(min(most, self._middles.size / 2, self.distribution.rows.sum() / MIN_ROWS))
        if last > 2 * BENDS:
            yield on_axes(TermKind.RIPPLE, [grid], [self._beside_the_line(waves(grid.ranks, BENDS + 1, last))])

    @cached_property
    def terms(self) -> list[Term]:
        """All that it can have by itself, but for steps."""
        found = list(self._smooth_terms()) if self.grid else []
        found += [self._of_levels(axis) for axis in (self.labels, *self.cycles) if axis.size > 1]
        if self.shared_values:
            term = on_axes(TermKind.LEVELS, [self.shared_values], None)
            term.is_open = np.arange(term.size) > 0
            found.append(term)
        return found

    @cached_property
    def partners(self) -> list[Axis]:
        """The axes with which it can take part in an interaction, but for those of its cut-offs."""
        own = [self.grid] if self.grid else []
        return [axis for axis in (*own, self.labels, *self.cycles) if axis.size > 1]

    def finest(self, axis: Axis) -> Axis:
        """Return the axis of which this one is a coarser form, or else this one."""
        return next((one for one in self.partners if one.part == axis.part), axis)

    def coarsened(self, axis: Axis, most: int) -> Axis:
        """Return one of its axes with at most about so many levels: neighbours joined, or rare labels pooled."""
        axis = self.finest(axis)
        if axis.size <= max(most, 2):
            return axis
        key = axis.part, most
        if key not in self._coarse:
            self._coarse[key] = _fewer_labels(axis, most) if axis.ranks is None else self._fewer_stretches(axis, most)
        return self._coarse[key]

    def _fewer_stretches(self, axis: Axis, most: int) -> Axis:
        assert axis.ranks is not None
        ranks = axis.ranks[:-1]
        positions = ranks + (self._scaled - ranks) * (BY_AMOUNT if most >= FINE else 0)
        _, starts, stretch = np.unique(
            np.floor(positions.clip(0, 0.999) * most), return_index=True, return_inverse=True
        )
        middles = (ranks[starts] + np.maximum.reduceat(ranks, starts)) / 2
        level_of = np.append(stretch, middles.size)
        return replace(
            axis, level_of=level_of[axis.level_of], levels=level_of.take(axis.levels), ranks=np.append(middles, np.nan)
        )

    def basis_for(self, axis: Axis, most: int) -> np.ndarray:
        """Return the functions with which an axis enters an interaction. An ordered one has at most so many."""
        if axis.ranks is None:
            return self.contrasts(axis)
        count = min(most, axis.size - 2)
        shares = self.shares(axis)
        smooth = centred(waves(axis.ranks, 1, count) / np.sqrt(np.arange(1, count + 1))[:, None], shares)
        if count < WITH_A_LINE or self.grid is None:
            return smooth
        sums = np.bincount(axis.level_of, self.line[0] * self.shares(self.grid), axis.size)
        line = centred(
            np.where((shares > 0) & (axis.ranks == axis.ranks), sums / (shares + 1e-300), np.nan)[None], shares
        )
        return centred(np.vstack([smooth[:-1], line]), shares)

    def nests_in(self, axis: Axis) -> bool:
        """Return whether the column has one value in each level of the axis, as a school's traits have."""
        amounts = self.candidate.amounts
        codes = self.candidate.codes if amounts is None else self.distribution.positions
        is_pool = np.bincount(np.maximum(axis.level_of, 0)) > 1

        def holds_in(records: slice) -> bool:
            levels = axis.levels[records]
            by_level = np.zeros(axis.size, codes.dtype)
            by_level[levels] = codes[records]
            are_pooled = is_pool[levels]
            return are_pooled.mean() < 0.5 and bool(((by_level[levels] == codes[records]) | are_pooled).all())

        return holds_in(slice(QUICK_LOOK)) and holds_in(slice(None))


def _fewer_labels(axis: Axis, most: int) -> Axis:
    """The levels of a label's axis are in the order of their rows, so the last ones are pooled."""
    return replace(axis, level_of=np.minimum(axis.level_of, most - 1), levels=np.minimum(axis.levels, most - 1))
