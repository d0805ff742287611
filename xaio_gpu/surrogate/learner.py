"""The search for the surrogate's terms: main effects first, then cut-offs and interactions, then boosted trees."""

import math
import weakref
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ..kernels.tree_layout import MAX_TREE_LEVELS
from . import cut_off_search, interactions
from .axes import Axis
from .boosting import boost
from .cut_off_search import LN_CUT_OFF_TRIES
from .cut_offs import CutOffs
from .families import find_families, relative_ridges
from .links import Link
from .main_effects import PreparedColumn
from .marginal import design_effects, marginal_z_score
from .penalised_fit import AdditiveModel, Block
from .pruning import MIN_Z_SCORE, TermTester
from .sample import Sample
from .significance import EffectTest, screening_test, search_threshold
from .terms import Term, TermKind

MAX_ROUNDS = 3  # of pruning the terms and adding new ones
MIN_RESIDUAL_SHARE = 0.01  # A cut-off or an interaction must explain this share of the residual sum of squares,
MIN_TOTAL_SHARE = 1e-4  # and this share of the total one.
FEW_FAMILIES = 10  # Each significant family beyond this number adds 1 to the χ² that an interaction needs.
MAX_COLUMNS_AT_ONCE = 128  # In a wider table, a column is studied only once it goes with the residuals by itself.
MAX_STUDIED_COLUMNS = 1024
MAX_SCREENED = 64  # axes for interactions and trees; also the least number of columns that a wide table starts with
FINE_CURVE_RIDGE = 0.03  # Without it, high frequencies could cancel wherever there are rows, and oscillate in a gap.
MAX_REPRESENTATIVES = 4  # the members of a family that are tried for more than a straight line
NON_REPRESENTATIVE_FACTOR = 10  # Any other member needs this many times the least gain.


class Learner:
    """One search for terms, on one sample and under one link.

    Call `fit_main_effects`, `search`, `limit_columns` and `boost`, in that order.

    Args:
        sample: The sample, with standardised targets.
        positions: The positions of the candidates that may be used.
        prepared: A cache of prepared columns by position, which searches under different links share.

    Attributes:
        columns: The columns that are studied, by position. Only a wide table has others.
        family: For each studied column's position, the first position in its family.
        design_effects: For each studied column's position, how many rows hold one row's evidence on it.
        effect_tests: After `search`, the strongest test of each column that has a term.
    """

    def __init__(
        self, sample: Sample, link: Link, positions: Sequence[int], prepared: dict[int, PreparedColumn]
    ) -> None:
        self.sample = sample
        self.columns: dict[int, PreparedColumn] = {}
        self.family: dict[int, int] = {}
        # A cycle of references would keep the sample in memory until Python next collects garbage.
        self.model = AdditiveModel(sample, link, partial(Learner._penalty_group, weakref.proxy(self)))
        self.cut_offs = CutOffs(self.model, self.columns)
        self.effect_tests: dict[int, EffectTest] = {}
        self._positions = positions
        self._prepared = prepared
        self._is_wide = len(positions) > MAX_COLUMNS_AT_ONCE
        self._threshold = search_threshold(math.log(2 * len(positions)))  # for the best z score of all columns
        self._tried: set[Hashable] = set()
        self._representatives: set[int] = set()
        self._mainly_steps: set[int] = set()  # the columns for which one step fits better than a curve
        self._relative_ridges: dict[int, float] = {}
        self.design_effects: dict[int, float] = {}
        self._study(self._best_unstudied(MAX_SCREENED) if self._is_wide else positions)

    # The stages

    def fit_main_effects(self) -> None:
        """Fit each column's own effect. A column starts with a step if that fits better than a curve."""
        ln_tries = math.log(2 * len(self._positions)) + LN_CUT_OFF_TRIES
        threshold = search_threshold(ln_tries) + math.sqrt(len(self.model.scores) - 1)
        for position, column in self.columns.items():
            may_step = column.may_have_steps and self.design_effects[position] == 1
            if may_step and (edges := cut_off_search.dominant_cut_off(self.model, column, threshold**2)):
                self.cut_offs.add_step(self.cut_offs.axis_at(position, edges))
                self._mainly_steps.add(position)
        self._add_main_effects(is_first=True)
        self.model.fit(max_steps=6)

    def search(self) -> None:
        """Add cut-offs and interactions while the residuals call for them, and then keep only what beats chance."""
        model = self.model
        for done in range(MAX_ROUNDS):
            model.remove(self._tester.prune(is_final=False))
            self.cut_offs.refine()
            if self._is_wide:
                self._study(self._best_unstudied(0))
            has_grown = self._add_main_effects(is_first=False)
            if has_grown:
                model.fit(max_steps=2)
            has_grown |= self._add_interactions(is_first=done == 0)
            model.fit(max_steps=3)
            if not has_grown:
                break
        inactive = self._tester.terms_of_inactive_members()
        model.remove(list(dict.fromkeys([*self._tester.prune(is_final=True), *inactive])))
        self.cut_offs.refine()
        model.fit(max_steps=10)
        self.effect_tests = self._tester.strongest_tests(self._used_positions())

    def limit_columns(self, max_columns: int | None, forced: Collection[int]) -> dict[int, float]:
        """Remove the columns that add least, until at most `max_columns` are left, counting the forced ones.

        Return for each removed column's position the share of the target's variance that it explained.
        """
        surplus = len({*self.effect_tests, *forced}) - (max_columns or math.inf)
        if surplus <= 0:
            return {}
        model = self.model
        removable = [position for position in self.effect_tests if position not in forced]
        removed = self._tester.least_useful_columns(removable, int(surplus))
        model.remove([term for term in model.terms if not removed.keys().isdisjoint(term.columns)])
        model.fit(max_steps=10)
        self.effect_tests = {position: self.effect_tests[position] for position in self._used_positions()}
        return removed

    def boost(self) -> None:
        """Add boosted trees on the columns that already have a term."""
        cut_offs = self.cut_offs.by_column()
        axes = []
        for position in self._interacting_positions():
            if position in self.effect_tests:
                column = self.columns[position]
                axes += cut_offs[position]
                for axis in column.interaction_axes:
                    axes.append(column.coarsened(axis, MAX_TREE_LEVELS if axis.ranks is None else MAX_TREE_LEVELS // 2))
        if len({axis.column for axis in axes}) > 1:
            boost(self.model, axes[:MAX_SCREENED])
            self.cut_offs.refine()

    # The columns

    def _used_positions(self) -> list[int]:
        """Return the positions of the columns that have a term."""
        return list(dict.fromkeys(position for term in self.model.terms for position in term.columns))

    def _best_unstudied(self, min_count: int) -> list[int]:
        """Return the positions of the unstudied columns that go with the residuals, or of the best `min_count`."""
        unstudied = [position for position in self._positions if position not in self.columns]
        z_scores = np.array([marginal_z_score(self.sample.candidates[position], self.model) for position in unstudied])
        count = max(min_count, np.count_nonzero(z_scores > self._threshold - 0.5))
        best = np.argsort(-z_scores, kind="stable")[: min(count, MAX_STUDIED_COLUMNS - len(self.columns))]
        return sorted(unstudied[k] for k in best)

    def _study(self, positions: Sequence[int]) -> None:
        """Add some columns to the studied ones, and work out the families and the design effects of all."""
        if not positions:
            return
        new = [position for position in positions if position not in self._prepared]
        self._prepared |= {position: PreparedColumn(position, self.sample) for position in new}
        self.columns |= {position: self._prepared[position] for position in positions}
        columns = list(self.columns.values())
        self.family = {position: position for position in self.columns}
        self._representatives = set()
        for members in sorted(map(sorted, find_families(columns, self.sample))):
            self._relative_ridges |= relative_ridges([self.columns[position] for position in members], self.sample)
            self._representatives.update(members[:: math.ceil(len(members) / MAX_REPRESENTATIVES)])
            # Timestamps are tested as a family of their own, or any column that happens to grow would pass with them.
            first_of_kind: dict[bool, int] = {}
            for position in members:
                self.family[position] = first_of_kind.setdefault(self.columns[position].candidate.is_time, position)
        self.design_effects = design_effects(columns, self.sample)
        family_count = len(self._positions) - len(self.columns) + len(set(self.family.values()))
        self._tester = TermTester(self.model, self.columns, self.family, family_count)

    def _penalty_group(self, term: Term) -> Hashable:
        """Return the key of a term's prior variance. All straight lines share one, so near copies share credit."""
        return TermKind.LINEAR if term.kind is TermKind.LINEAR else self._tester.group_key(term)

    @property
    def _min_gain(self) -> float:
        """The χ² below which a cut-off or an interaction is not worth having, even if it is significant."""
        model = self.model
        return max(MIN_RESIDUAL_SHARE * model.residual_squares, MIN_TOTAL_SHARE * model.total_squares) / model.noise

    def _min_gain_of(self, position: int) -> float:
        """Return the least χ² for a column's step. It is higher if the column only varies between groups of rows."""
        between_groups = (self.design_effects[position] - 1) * search_threshold(LN_CUT_OFF_TRIES) ** 2
        factor = 1 if position in self._representatives else NON_REPRESENTATIVE_FACTOR
        return max(self._min_gain * factor, between_groups)

    def _is_first_try(self, *key: Hashable) -> bool:
        """Note that something is tried, and return whether it is new. What was pruned once would be pruned again."""
        is_new = key not in self._tried
        self._tried.add(key)
        return is_new

    # Main effects

    def _screen_main_effects(
        self, column: PreparedColumn, gradient_for_curves: np.ndarray | None, *, is_first: bool
    ) -> Iterator[tuple[float, Term]]:
        """Yield each of the column's main effects that the model lacks and could try, with its rough z score.

        Args:
            gradient_for_curves: The gradient that the column's line and steps would leave, as [target, level of the
                grid]. If it is given, the curves are tested on it.
        """
        model = self.model
        present = {(term.kind, term.axes) for term in model.terms}
        for template in column.terms:
            if (template.kind, template.axes) in present or not self._is_worth_trying(
                template, math.inf, is_first=is_first
            ):
                continue
            term = replace(template)
            gradient, curvature = model.cell_sums(term.cells, term.size)
            if term.kind in (TermKind.COARSE_CURVE, TermKind.FINE_CURVE) and gradient_for_curves is not None:
                gradient = gradient_for_curves
            z_score, variance = screening_test(model, term, gradient, curvature)
            term.variance = 1.0 if term.kind is TermKind.LINEAR else max(variance, 1e-6)
            term.relative_ridge = self._relative_ridges[column.position]
            if term.kind is TermKind.FINE_CURVE:
                term.relative_ridge = max(term.relative_ridge, FINE_CURVE_RIDGE)
            yield z_score, term

    def _is_worth_trying(self, term: Term, z_score: float, *, is_first: bool) -> bool:
        """Return whether to add a main effect, which pruning may remove again.

        The fine detail of an amount must be significant, and waits until the line and the coarse curve are fitted.
        """
        (axis,) = term.axes
        reads_amounts = axis.thresholds is not None
        if reads_amounts and axis.column in self._mainly_steps:
            return not is_first and z_score > self._threshold
        if reads_amounts and term.kind is not TermKind.LINEAR:
            z_score /= math.sqrt(self.design_effects[axis.column])
            if axis.column not in self._representatives:
                return not is_first and z_score**2 > max(self._min_gain_of(axis.column), self._threshold**2)
            if term.kind is not TermKind.COARSE_CURVE:
                return not is_first and z_score > self._threshold
        if self._is_wide:
            return z_score > self._threshold
        return term.kind is TermKind.LINEAR or z_score > MIN_Z_SCORE

    def _add_main_effects(self, *, is_first: bool) -> bool:
        """Add the steps and other main effects that the residuals call for. Return whether any promises much."""
        known_cut_offs = self.cut_offs.by_column()
        is_promising = False
        for position, column in self.columns.items():
            gradient_for_curves = None
            if column.may_have_steps:
                cut_offs, gradient_for_curves = cut_off_search.find_cut_offs(
                    self.model, column, known_cut_offs[position], self._min_gain_of(position)
                )
                for edges in cut_offs:
                    if self._is_first_try(position, *edges):
                        self.cut_offs.add_step(self.cut_offs.axis_at(position, edges))
                        is_promising = True
            for z_score, term in list(self._screen_main_effects(column, gradient_for_curves, is_first=is_first)):
                if self._is_worth_trying(term, z_score, is_first=is_first):
                    is_large = z_score**2 > max(self._min_gain, self._threshold**2)
                    if self._is_first_try(term.kind, *term.axes, is_large):
                        self.model.add(term)
                        is_promising |= is_large
        return is_promising

    # Interactions

    def _interacting_positions(self) -> list[int]:
        """Return the positions of the columns that may enter interactions and trees, the largest effects first.

        They are the families' representatives, and any other column that has more than a straight line.
        """
        sizes = dict.fromkeys(self.columns, 0.0)
        positions = set(self._representatives)
        for term in self.model.terms:
            size = float((self.model.cell_sums(term.cells, term.size)[1] * term.table() ** 2).sum())
            for position in term.columns:
                sizes[position] += size
            if term.kind is not TermKind.LINEAR:
                positions.update(term.columns)
        return sorted(sorted(positions), key=lambda position: -sizes[position])

    def _axes_to_screen(self) -> list[Axis]:
        cut_offs = self.cut_offs.by_column()
        axes = []
        for position in self._interacting_positions():
            axes += [*cut_offs[position][:2], *self.columns[position].interaction_axes]
        return axes[:MAX_SCREENED]

    def _try_interaction(self, axes: Sequence[Axis], ln_choices: float, threshold: float) -> tuple[float, Block] | None:
        """Return the z score and the block of an interaction, or None if the z score is below the threshold."""
        model = self.model
        self._tried.add(frozenset(axes))
        term = interactions.interaction_term(axes, self.columns, model)
        if term is None:
            return None
        term.ln_choices = ln_choices
        z_score, term.variance = screening_test(model, term, *model.cell_sums(term.cells, term.size))
        if z_score < threshold:
            return None
        block = model.try_out(term)
        z_score = self._tester.z_score((term,), block)
        return (z_score, block) if z_score >= threshold else None

    def _add_interaction(self, axes: Sequence[Axis], other_axes: int, significant: Collection[int]) -> bool:
        """Add an interaction if it beats chance, and return whether it did. Cut-offs replace curves that fit worse.

        Args:
            other_axes: The number of screened axes that any one axis could have been paired with.
            significant: The families that are already known to matter.
        """
        families = [self.family[axis.column] for axis in axes if axis.ranks is not None]
        if len(set(families)) < len(families):  # A product of near copies would only be a curve in either of them.
            return False
        ln_choices = math.log(math.comb(other_axes, len(axes) - 1))
        positions = [axis.column for axis in axes]
        threshold = self._tester.threshold(TermKind.INTERACTION, positions, ln_choices, significant)
        if all(self.family[position] in significant for position in positions):
            # Among many columns, many interactions are about as good. A choice would be unstable, and trees fit all.
            threshold = math.sqrt(max(threshold**2 + max(len(significant) - FEW_FAMILIES, 0), self._min_gain))
        threshold *= math.sqrt(min(self.design_effects[position] for position in positions))
        smooth = self._try_interaction(axes, ln_choices, threshold)
        if smooth is None:
            return False
        z_score, block = smooth
        cut_offs = interactions.cut_offs_within(block.terms[0], self.columns, self.model, self._min_gain)
        step_axes = {k: self.cut_offs.axis_at(positions[k], edges) for k, edges in cut_offs.items()}
        if step_axes and not any(map(self.cut_offs.singles_out_rows, step_axes.values())):
            sharp_axes = [step_axes.get(k, axis) for k, axis in enumerate(axes)]
            if sharp := self._try_interaction(sharp_axes, ln_choices + LN_CUT_OFF_TRIES, z_score):
                _, block = sharp
                for axis in step_axes.values():
                    self.cut_offs.add_step(axis)
        self.model.adopt(block)
        return True

    def _add_interactions(self, *, is_first: bool) -> bool:
        """Screen for interactions, add those that beat chance, and return whether there were any."""
        axes = self._axes_to_screen()
        if len(axes) < 2:
            return False
        significant = self._tester.significant_families()
        # An interaction of significant families must be large, and so shows in few records.
        seeks_faint = is_first and any(self.family[axis.column] not in significant for axis in axes)
        proposals = interactions.screen(
            self.model, axes, self.columns, seeks_faint=seeks_faint, tries_all_triples=is_first
        )
        min_gain = self._min_gain / 2

        def is_promising(gain: float, proposed: Sequence[Axis]) -> bool:
            has_new_family = any(self.family[axis.column] not in significant for axis in proposed)
            return frozenset(proposed) not in self._tried and (has_new_family or gain > min_gain)

        promising = [proposed for gain, proposed in proposals if is_promising(gain, proposed)]
        other_axes = max(len(axes) - 1, 2)
        has_added = False
        for proposed in promising[: len(axes)]:
            if frozenset(proposed) not in self._tried:  # The same axes are proposed in several orders.
                has_added |= self._add_interaction(proposed, other_axes, significant)
        return has_added
