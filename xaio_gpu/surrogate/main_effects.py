"""A column's main effects, which are the terms that it can have by itself, and its axes for interactions."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ..backends import NUMPY
from ..backends.portable_math import round_to_16_bits
from ..common.forking import cached_property
from ..encoding import cycles
from ..encoding.privacy import MIN_ROWS
from ..encoding.value_states import FLOAT32_EPSILON
from .axes import LABEL, Axis, label_axis, levels_of
from .grids import Distribution, grid_between, grid_of_listed, knots_of
from .sample import Sample, SampledAmounts
from .terms import Term, TermKind, cells_on, cosine_basis, smooth_basis, standardised

MAX_COARSE_FREQUENCY = 8  # of the cosines in the coarse curve
MAX_FINE_FREQUENCY = 40  # of the cosines in the fine curve
MAX_TIME_FREQUENCY = 128  # Time has a finer curve, so that no other drifting column gets the credit for a drift.
MAX_SHARED_VALUES = 4096  # that can each have an effect of their own
MAX_LABELS_IN_BASIS = 64  # A column with more labels is fitted in a diagonal block, apart from the other columns.
MIN_LEVELS_FOR_TAILS = 16  # A coarsened grid with at least this many levels gives more of them to long tails.
TAIL_WEIGHT = 0.4  # Such a grid is spaced evenly in a blend of amount and rank. This is the amount's weight.
MIN_FUNCTIONS_FOR_LINE = 5  # An interaction with this many functions of an amount has the straight line among them.
QUICK_CHECK_RECORDS = 512  # that are checked for nesting before all the others


class PreparedColumn:
    """A candidate with the axes, bases and terms that the learner can give it. Each is made on first use.

    Attributes:
        weights: Each record's share of the sample's weight.
        distribution: The distribution of the amounts. A column of labels lacks this attribute.
        knots: Round amounts near the quantiles, or the listed amounts. A column of labels lacks this attribute.
        grid: The fine axis of the amounts, whose last level is for "no amount". None if no amounts vary.
    """

    def __init__(self, position: int, sample: Sample) -> None:
        self.position = position
        self.candidate = sample.candidates[position]
        self._sample = sample
        self.weights = sample.shares
        self._shares: dict[Axis, np.ndarray] = {}
        self._coarse_axes: dict[tuple[str, int], Axis] = {}
        self.grid: Axis | None = None
        amounts = self.candidate.amounts
        if amounts is None:
            return
        self.distribution = Distribution.of(amounts, sample.evidence, sample.algebra)
        values = self.distribution.values
        self._are_whole = bool((values == np.rint(values)).all())
        if amounts.is_listed:
            thresholds, self._midpoints = grid_of_listed(self.distribution)
            self.knots = self._midpoints
        else:
            self.knots = knots_of(self.distribution, amounts.unit)
            if self.knots.size < 2:
                return
            thresholds, self._midpoints = grid_between(self.knots, are_whole=self._are_whole)
        if thresholds.size:
            ranks = np.interp(self._midpoints, self.knots, (np.arange(self.knots.size) + 0.5) / self.knots.size)
            ranks = np.append(round_to_16_bits(ranks), np.nan)
            self.grid = self.distribution.grid_axis(position, thresholds, np.arange(ranks.size), ranks)

    @property
    def amounts(self) -> SampledAmounts:
        """The amounts of a column that is known to have them."""
        assert self.candidate.amounts is not None
        return self.candidate.amounts

    @property
    def may_have_steps(self) -> bool:
        """Whether the grid has at least three intervals, so that a step differs from a straight line."""
        return self.grid is not None and self.grid.size > 3

    def shares(self, axis: Axis) -> np.ndarray:
        """Return each level's share of the sample's weight."""
        if axis not in self._shares:
            self._shares[axis] = self._sample.shares_by_cell(axis.levels, axis.size)
        return self._shares[axis]

    def has_no_amount_between(self, low: float, high: float) -> bool:
        """Return whether no row of the table, in the sample or not, can lie strictly between two amounts."""
        return not self.candidate.has_many_amounts or (self._are_whole and high - low <= 1)

    @property
    def value_codes(self) -> np.ndarray:
        """Each record's label, or the rank of its amount among the distinct ones."""
        return self.candidate.codes if self.candidate.amounts is None else self.distribution.positions

    # Axes

    @cached_property
    def labels(self) -> Axis:
        """The axis of the labels. In a column of amounts, it tells apart missing, each word, and "any amount"."""
        candidate = self.candidate
        if candidate.amounts is None:
            return label_axis(self.position, LABEL, candidate.codes, candidate.rows)
        kinds = np.maximum(np.arange(candidate.rows.size) - candidate.amount_code_count + 1, 0)  # 0 for every amount
        axis = label_axis(self.position, LABEL, kinds[candidate.codes], np.bincount(kinds, candidate.rows))
        return replace(axis, level_of=axis.level_of[kinds])

    @cached_property
    def cycles(self) -> list[Axis]:
        """An axis for each calendar cycle, such as the week, that the timestamps span at least one and a half times."""
        if not self.candidate.is_time or self.grid is None:
            return []
        axes = []
        for name, cycle in cycles.CYCLES.items():
            if np.ptp(self.distribution.values) >= 1.5 * cycle.seconds:
                codes, size, _ = cycles.cycle_levels(name, self.amounts.values, NUMPY)
                axes.append(label_axis(self.position, name, codes, np.bincount(codes, self._sample.evidence, size)))
        return [axis for axis in axes if axis.size > 1]

    @property
    def shared_values(self) -> np.ndarray:
        """The amounts that at least `MIN_ROWS` rows share."""
        values = self.distribution.values
        return values[(self.distribution.rows >= MIN_ROWS) & (np.abs(values) < 2**52)]

    @cached_property
    def shared_value_axis(self) -> Axis | None:
        """An axis that treats each shared value as a label, such as a branch number. Level 0 holds all other values.

        It is None unless the amounts are whole numbers or listed, and from 3 to `MAX_SHARED_VALUES` are shared.
        """
        if self.grid is None or (self.candidate.has_many_amounts and not self._are_whole):
            return None
        shared = self.shared_values
        if not 2 < shared.size <= MAX_SHARED_VALUES:
            return None
        tolerance = 0.0 if self._are_whole else np.abs(shared) * FLOAT32_EPSILON
        starts, stops = shared - tolerance, np.nextafter(shared + tolerance, np.inf)
        stops = np.where(stops == np.nextafter(0, 1), 1e-37, stops)  # The float after 0 is subnormal.
        thresholds = np.unique([starts, stops])
        level_of = np.zeros(thresholds.size + 2, np.intp)
        level_of[np.searchsorted(thresholds, shared, "right")] = 1 + np.arange(shared.size)
        return self.distribution.grid_axis(self.position, thresholds, level_of, None)

    @cached_property
    def interaction_axes(self) -> list[Axis]:
        """The axes with which the column can take part in an interaction or a tree, apart from its cut-offs."""
        return [axis for axis in (self.grid, self.labels, *self.cycles) if axis is not None and axis.size > 1]

    def finest(self, axis: Axis) -> Axis:
        """Return the axis that the given one was coarsened from, or else the given one."""
        return next((fine for fine in self.interaction_axes if fine.part == axis.part), axis)

    def coarsened(self, axis: Axis, max_levels: int) -> Axis:
        """Return an axis cut down to about `max_levels`, by joining neighbouring amounts or by pooling rare labels."""
        axis = self.finest(axis)
        if axis.size <= max(max_levels, 2):
            return axis
        key = axis.part, max_levels
        if key not in self._coarse_axes:
            coarsen = _pool_rare_labels if axis.ranks is None else self._join_intervals
            self._coarse_axes[key] = coarsen(axis, max_levels)
        return self._coarse_axes[key]

    def _join_intervals(self, axis: Axis, max_levels: int) -> Axis:
        """Return the grid with at most `max_levels` intervals, beside its level for "no amount"."""
        assert axis.ranks is not None
        ranks = axis.ranks[:-1]
        amount_weight = TAIL_WEIGHT if max_levels >= MIN_LEVELS_FOR_TAILS else 0
        blend = ranks + (self._scaled_midpoints - ranks) * amount_weight
        buckets = np.floor(blend.clip(0, 0.999) * max_levels)
        _, starts, intervals = np.unique(buckets, return_index=True, return_inverse=True)
        new_ranks = np.append((ranks[starts] + np.maximum.reduceat(ranks, starts)) / 2, np.nan)
        level_of = np.append(intervals, starts.size)
        return replace(axis, level_of=level_of[axis.level_of], levels=levels_of(level_of, axis.levels), ranks=new_ranks)

    # Bases, each as [function, level]

    def contrasts(self, axis: Axis) -> np.ndarray:
        """Return a basis with a centred indicator for each level. Two levels need only that of the second."""
        indicators = np.eye(axis.size)
        return standardised(indicators[1:] if axis.size == 2 else indicators, self.shares(axis))

    @property
    def _scaled_midpoints(self) -> np.ndarray:
        """The midpoints of the grid's intervals, scaled to run from 0 to 1."""
        return (self._midpoints - self._midpoints[0]) / (self._midpoints[-1] - self._midpoints[0])

    @cached_property
    def linear_basis(self) -> np.ndarray:
        """The standardised amount, as [1, level of the grid]."""
        assert self.grid is not None
        return standardised(np.append(self._scaled_midpoints, np.nan)[None], self.shares(self.grid))

    def _orthogonal_to_line(self, basis: np.ndarray) -> np.ndarray:
        assert self.grid is not None
        shares = self.shares(self.grid)
        line = self.linear_basis
        basis = standardised(basis, shares)
        return standardised(basis - (basis * line * shares).sum(axis=1, keepdims=True) * line, shares)

    @cached_property
    def coarse_basis(self) -> np.ndarray:
        """The smoothest departures from the straight line, as [function, level of the grid]."""
        assert self.grid is not None
        assert self.grid.ranks is not None
        count = min(MAX_COARSE_FREQUENCY, self._midpoints.size - 1)
        return self._orthogonal_to_line(smooth_basis(self.grid.ranks, count))

    def step_on_grid(self, cut_off: Axis) -> np.ndarray:
        """Return for each interval of the grid the share of its weight that has level 1 on a cut-off's axis."""
        assert self.grid is not None
        shares = self._sample.shares_by_cell(cells_on([self.grid, cut_off]), 2 * self.grid.size).reshape(-1, 2)[:-1]
        return shares[:, 1] / (shares.sum(axis=1) + 1e-300)

    def interaction_basis(self, axis: Axis, max_functions: int) -> np.ndarray:
        """Return the basis with which an axis enters an interaction. `max_functions` limits only an ordered axis."""
        if axis.ranks is None:
            return self.contrasts(axis)
        count = min(max_functions, axis.size - 2)
        shares = self.shares(axis)
        smooth = standardised(smooth_basis(axis.ranks, count), shares)
        if count < MIN_FUNCTIONS_FOR_LINE or self.grid is None:
            return smooth
        sums = np.bincount(axis.level_of, self.linear_basis[0] * self.shares(self.grid), axis.size)
        mean_amounts = np.where((shares > 0) & ~np.isnan(axis.ranks), sums / (shares + 1e-300), np.nan)
        line = standardised(mean_amounts[None], shares)
        return standardised(np.vstack([smooth[:-1], line]), shares)

    # Terms

    def _label_term(self, axis: Axis) -> Term:
        if axis.size > MAX_LABELS_IN_BASIS:
            return Term.on_axes(TermKind.LEVELS, [axis], None)
        return Term.on_axes(TermKind.LINEAR if axis.size == 2 else TermKind.LEVELS, [axis], [self.contrasts(axis)])

    def _smooth_terms(self) -> Iterator[Term]:
        """Yield the straight line, and then the coarse and the fine curve if the grid and the rows allow them."""
        grid = self.grid
        assert grid is not None
        assert grid.ranks is not None
        yield Term.on_axes(TermKind.LINEAR, [grid], [self.linear_basis])
        if self._midpoints.size > 2:
            yield Term.on_axes(TermKind.COARSE_CURVE, [grid], [self.coarse_basis])
        max_frequency = MAX_TIME_FREQUENCY if self.amounts.unit == "date" else MAX_FINE_FREQUENCY
        last = int(min(max_frequency, self._midpoints.size / 2, self.distribution.rows.sum() / MIN_ROWS))
        if last > 2 * MAX_COARSE_FREQUENCY:
            basis = self._orthogonal_to_line(cosine_basis(grid.ranks, MAX_COARSE_FREQUENCY + 1, last))
            yield Term.on_axes(TermKind.FINE_CURVE, [grid], [basis])

    @cached_property
    def terms(self) -> list[Term]:
        """All the main effects that the column can have, apart from steps."""
        terms = list(self._smooth_terms()) if self.grid else []
        terms += [self._label_term(axis) for axis in (self.labels, *self.cycles) if axis.size > 1]
        if self.shared_value_axis:
            term = Term.on_axes(TermKind.LEVELS, [self.shared_value_axis], None)
            term.has_coefficient = np.arange(term.size) > 0
            terms.append(term)
        return terms


def constant_within(axis: Axis, columns: Sequence[PreparedColumn]) -> list[PreparedColumn]:
    """Return the columns that have one value in each level of an axis, as a school's size has in each school.

    Levels that pool several labels are ignored, provided that they hold under half of the records.
    """
    is_pool = np.bincount(np.maximum(axis.level_of, 0)) > 1
    for levels in (axis.levels[:QUICK_CHECK_RECORDS], axis.levels):
        if not columns:
            break
        records = np.flatnonzero(~is_pool.take(levels))
        if 2 * records.size <= levels.size:
            return []
        example_of = np.zeros(axis.size, np.intp)
        example_of[levels[records]] = records
        examples = example_of.take(levels[records])
        columns = [column for column in columns if (column.value_codes[records] == column.value_codes[examples]).all()]
    return list(columns)


def _pool_rare_labels(axis: Axis, max_levels: int) -> Axis:
    """Return the axis with its last levels pooled. Those are the rarest, since `label_axis` sorts them by rows."""
    pool = max_levels - 1
    return replace(axis, level_of=np.minimum(axis.level_of, pool), levels=np.minimum(axis.levels, pool))
