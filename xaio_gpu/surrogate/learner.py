"""Learns the surrogate's terms: the columns' own effects, then their cut-offs and interactions, then boosted trees."""

import math
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from ..backends.algebra import sums_by_cell
from ..kernels.tree_layout import LEVELS
from . import cut_off_search, interactions
from .axes import Axis
from .boosting import boost
from .cut_offs import CutOffs
from .families import blurs, find_families
from .links import Link
from .main_effects import PreparedColumn
from .marginal import design_effects, marginal_score
from .penalised_fit import AdditiveModel, Block
from .pruning import MIN_SCORE, TermTester
from .sample import Sample
from .significance import EffectTest, rough_score, search_threshold
from .terms import Term, TermKind

ROUNDS = 3
MIN_SHARE = 0.01  # of the variation that is left, that a cut-off or an interaction must explain
MIN_OF_ALL = 1e-4  # the same, of the target's whole variation
FEW_FAMILIES = 10  # beyond which each one that matters adds 1 to the χ² that an interaction needs
ALL_AT_ONCE = 128  # columns; of more, each must first show an effect by itself
MAX_COLUMNS = 1024
MAX_SCREENED = 64  # axes
BLUR_OF_RIPPLES = 0.03  # They can cancel each other wherever rows are, and would then run wild in a gap.
MAX_DELEGATES = 4  # members of a family, that speak for it in all but straight lines
BEYOND_DELEGATES = 10  # times the least gain, from which any other member may speak for itself


class Learner:
    """One search, on one sample and under one link.

    Args:
        places: Those of the sample's candidates that may be used.
        prepared: Columns that another search on the same lines has prepared. This one adds its own.

    Attributes:
        columns: Those that are studied closely, by their places among the sample's candidates.
        family: For each of them, the first place in its family.
        findings: After `search`, the clearest test of each column that has a term.
    """

    def __init__(
        self, sample: Sample, link: Link, positions: Sequence[int], prepared: dict[int, PreparedColumn]
    ) -> None:
        self.sample = sample
        self._positions = positions
        self.columns: dict[int, PreparedColumn] = {}
        self.family: dict[int, int] = {}
        self.model = AdditiveModel(sample, link, self._variance_key)
        self.cut_offs = CutOffs(self.model, self.columns)
        self.effect_tests: dict[int, EffectTest] = {}
        self._tried: set[Hashable] = set()
        self._is_wide = len(positions) > ALL_AT_ONCE
        self._clear = search_threshold(math.log(2 * len(positions)))
        self._prepared = prepared
        self._delegates: set[int] = set()
        self._led_by_a_step: set[int] = set()
        self._blurs: dict[int, float] = {}
        self._design_effects: dict[int, float] = {}
        self._study(self._best_outsiders(MAX_SCREENED) if self._is_wide else positions)

    def _variance_key(self, term: Term) -> Hashable:
        """All straight lines share one variance, so that near copies share their credit."""
        return TermKind.LINE if term.kind is TermKind.LINE else self.judge.key_of(term)

    @property
    def _least_gain(self) -> float:
        model = self.model
        return max(MIN_SHARE * model.unexplained, MIN_OF_ALL * model.variation) / model.noise

    def _best_outsiders(self, at_least: int) -> list[int]:
        """Return the places of the candidates, not yet studied, that go with the residuals."""
        outsiders = [position for position in self._positions if position not in self.columns]
        scores = np.array([marginal_score(self.sample.candidates[position], self.model) for position in outsiders])
        count = max(at_least, np.count_nonzero(scores > self._clear - 0.5))
        best = np.argsort(-scores, kind="stable")[: min(count, MAX_COLUMNS - len(self.columns))]
        return sorted(outsiders[k] for k in best)

    def _study(self, positions: Sequence[int]) -> None:
        for position in positions:
            if position not in self._prepared:
                self._prepared[position] = PreparedColumn(position, self.sample)
            self.columns[position] = self._prepared[position]
        if positions:
            self.family = find_families(list(self.columns.values()), self.sample)
            members = defaultdict(list)
            for position in sorted(self.family):
                members[self.family[position]].append(position)
            for own in members.values():
                self._blurs |= blurs([self.columns[position] for position in own], self.sample)
                for position in own:  # Time is tested apart, or whatever happens to grow would pass along with it.
                    self.family[position] = next(
                        j for j in own if self.columns[j].is_time == self.columns[position].is_time
                    )
            self._delegates = {
                position for own in members.values() for position in own[:: math.ceil(len(own) / MAX_DELEGATES)]
            }
            self._design_effects = design_effects(list(self.columns.values()), self.sample)
            families = len(self._positions) - len(self.columns) + len(set(self.family.values()))
            self.judge = TermTester(self.model, self.columns, self.family, families)

    def _scored_terms(self, column: PreparedColumn, left: np.ndarray | None) -> Iterator[tuple[float, Term]]:
        """Yield the column's terms that the model lacks. Its bends are scored by what its line and steps leave."""
        model = self.model
        present = {(term.kind, term.axes) for term in model.terms}
        sums: dict[Axis, list[np.ndarray]] = {}
        for term in (replace(term) for term in column.terms if (term.kind, term.axes) not in present):
            (axis,) = term.axes
            if axis not in sums:
                sums[axis] = [sums_by_cell(term.cells, part, term.size) for part in (model.gradient, model.curvature)]
            gradient, curvature = sums[axis]
            bends = term.kind in (TermKind.BEND, TermKind.RIPPLE)
            score, variance = rough_score(model, term, left if bends and left is not None else gradient, curvature)
            term.variance = 1.0 if term.kind is TermKind.LINE else max(variance, 1e-6)
            term.blur = max(self._blurs[column.position], BLUR_OF_RIPPLES * (term.kind is TermKind.RIPPLE))
            yield score, term

    def _is_worth_trying(self, term: Term, score: float, *, is_first: bool) -> bool:
        """An amount's fine detail waits until its line and bends have been fitted, and must be clear."""
        (axis,) = term.axes
        if axis.column in self._led_by_a_step and axis.thresholds is not None:
            return not is_first and score > self._clear
        if term.kind is not TermKind.LINE and axis.thresholds is not None:
            score /= math.sqrt(self._design_effects[axis.column])
            if axis.column not in self._delegates:
                return not is_first and score**2 > max(self._least_gain_of(axis.column), self._clear**2)
            if term.kind is not TermKind.BEND:
                return not is_first and score > self._clear
        return score > self._clear if self._is_wide else term.kind is TermKind.LINE or score > MIN_SCORE

    def _least_gain_of(self, position: int) -> float:
        across_groups = (self._design_effects[position] - 1) * search_threshold(cut_off_search.LN_PLACES) ** 2
        return max(self._least_gain * (1 if position in self._delegates else BEYOND_DELEGATES), across_groups)

    def _is_new(self, *key: Hashable) -> bool:
        """Return whether something is tried for the first time. What has been pruned once would be again."""
        is_new = key not in self._tried
        self._tried.add(key)
        return is_new

    def _add_own_terms(self, *, is_first: bool = False) -> bool:
        """Add the terms of single columns that the residuals call for, and return whether any promises much."""
        known = self.cut_offs.by_column()
        promising = False
        for position, column in self.columns.items():
            left = None
            if column.grid and column.grid.size > 3:
                cut_offs, left = cut_off_search.find_cut_offs(
                    self.model, column, known[position], self._least_gain_of(position)
                )
                for edges in (edges for edges in cut_offs if self._is_new(position, *edges)):
                    self.cut_offs.add_step(self.cut_offs.axis_at(position, edges))
                    promising = True
            for score, term in list(self._scored_terms(column, left)):
                if self._is_worth_trying(term, score, is_first=is_first):
                    is_large = score**2 > max(self._least_gain, self._clear**2)
                    if self._is_new(term.kind, *term.axes, is_large):
                        self.model.add(term)
                        promising |= is_large
        return promising

    def _sizes(self) -> dict[int, float]:
        """Return for each column the sum of its terms' squares over the lines."""
        sizes = dict.fromkeys(self.columns, 0.0)
        for term in self.model.terms:
            size = float((sums_by_cell(term.cells, self.model.curvature, term.size) * term.table() ** 2).sum())
            for column in term.columns:
                sizes[column] += size
        return sizes

    def _speakers(self) -> list[int]:
        """Return the places of the columns that may take part in interactions and trees."""
        beyond_records = (
            position for term in self.model.terms if term.kind is not TermKind.LINE for position in term.columns
        )
        return sorted({*self._delegates, *beyond_records})

    def _axes_to_screen(self) -> list[Axis]:
        sizes = self._sizes()
        known = self.cut_offs.by_column()
        positions = sorted(self._speakers(), key=lambda position: -sizes[position])
        return [axis for position in positions for axis in (*known[position][:2], *self.columns[position].partners)][
            :MAX_SCREENED
        ]

    def _tried_out(self, axes: Sequence[Axis], ln_choices: float, needed: float) -> tuple[float, Block] | None:
        """Return the score and the block of an interaction, unless it fails to reach the score that is needed."""
        model = self.model
        self._tried.add(frozenset(axes))
        term = interactions.interaction(axes, self.columns, model)
        if term is None:
            return None
        term.ln_choices = ln_choices
        sums = (sums_by_cell(term.cells, part, term.size) for part in (model.gradient, model.curvature))
        score, term.variance = rough_score(model, term, *sums)
        if score < needed:
            return None
        block = model.try_out(term)
        score = self.judge.score((term,), block)
        return (score, block) if score >= needed else None

    def _add_interaction(self, axes: Sequence[Axis], rivals: int, known: Collection[int]) -> bool:
        """Add an interaction if the rows call for it: on cut-offs if they do better than the smooth amounts."""
        families = [self.family[axis.column] for axis in axes if axis.ranks is not None]
        if len(set(families)) < len(families):  # That would only be a bend of either.
            return False
        ln_choices = math.log(math.comb(rivals, len(axes) - 1))
        needed = self.judge.needed_for(TermKind.INTERACTION, [axis.column for axis in axes], ln_choices, known)
        if all(self.family[axis.column] in known for axis in axes):
            # Among many columns, many interactions are about as good. A choice would be unsteady, and trees take all.
            needed = math.sqrt(max(needed**2 + max(len(known) - FEW_FAMILIES, 0), self._least_gain))
        needed *= math.sqrt(min(self._design_effects[axis.column] for axis in axes))
        found = self._tried_out(axes, ln_choices, needed)
        if found is None:
            return False
        score, block = found
        cut_offs = interactions.cut_offs_within(block.terms[0], self.columns, self.model, self._least_gain)
        if cut_offs:
            sharp = [
                self.cut_offs.axis_at(axis.column, cut_offs[k]) if k in cut_offs else axis
                for k, axis in enumerate(axes)
            ]
            is_safe = not any(self.cut_offs.singles_out_rows(sharp[k]) for k in cut_offs)
            if is_safe and (better := self._tried_out(sharp, ln_choices + cut_off_search.LN_PLACES, score)):
                _, block = better
                for k in cut_offs:
                    self.cut_offs.add_step(sharp[k])
        self.model.adopt(block)
        return True

    def _add_interactions(self, *, is_first: bool) -> bool:
        axes = self._axes_to_screen()
        if len(axes) < 2:
            return False
        known = self.judge.known()
        proposals = interactions.screen(self.model, axes, self.columns, tries_all_triples=is_first)
        least = self._least_gain / 2

        def is_promising(gain: float, chosen: Sequence[Axis]) -> bool:
            is_news = any(self.family[axis.column] not in known for axis in chosen)
            return frozenset(chosen) not in self._tried and (is_news or gain > least)

        promising = [chosen for gain, chosen in proposals if is_promising(gain, chosen)][: len(axes)]
        rivals = max(len(axes) - 1, 2)
        added = [self._add_interaction(one, rivals, known) for one in promising if frozenset(one) not in self._tried]
        return any(added)

    def start(self) -> None:
        """Fit each column's own effect."""
        needed = search_threshold(math.log(2 * len(self._positions)) + cut_off_search.LN_PLACES) + math.sqrt(
            len(self.model.scores) - 1
        )
        for position, column in self.columns.items():
            may_step = column.grid and column.grid.size > 3 and self._design_effects[position] == 1
            if may_step and (edges := cut_off_search.leading_cut_off(self.model, column, needed**2)):
                self.cut_offs.add_step(self.cut_offs.axis_at(position, edges))
                self._led_by_a_step.add(position)
        self._add_own_terms(is_first=True)
        self.model.fit(6)

    def search(self) -> None:
        """Add cut-offs and interactions while the residuals call for them, and keep what beats chance."""
        model = self.model
        for done in range(ROUNDS):
            model.remove(self.judge.prune(is_final=False))
            self.cut_offs.move()
            if self._is_wide:
                self._study(self._best_outsiders(0))
            has_grown = self._add_own_terms()
            if has_grown:
                model.fit(2)
            has_grown |= self._add_interactions(is_first=done == 0)
            model.fit(3)
            if not has_grown:
                break
        bystanders = self.judge.bystanders()
        model.remove(list(dict.fromkeys([*self.judge.prune(is_final=True), *bystanders])))
        self.cut_offs.move()
        model.fit(10)
        self.effect_tests = {
            position: self.judge.test_of(position) for term in model.terms for position in term.columns
        }

    def make_room(self, room: int | None, forced: Collection[int]) -> dict[int, float]:
        """Take out the columns that add least, and return the share of the variation that each would add."""
        surplus = len({*self.effect_tests, *forced}) - (room or math.inf)
        if surplus <= 0:
            return {}
        model = self.model
        lost = self.judge.least_missed(
            [position for position in self.effect_tests if position not in forced], int(surplus)
        )
        model.remove([term for term in model.terms if not lost.keys().isdisjoint(term.columns)])
        model.fit(10)
        self.effect_tests = {position: self.effect_tests[position] for term in model.terms for position in term.columns}
        return lost

    def boost(self) -> None:
        """Add trees on the columns that matter."""
        known = self.cut_offs.by_column()
        sizes = self._sizes()
        axes = []
        for position in sorted(
            [position for position in self._speakers() if position in self.effect_tests],
            key=lambda position: -sizes[position],
        ):
            column = self.columns[position]
            coarse = [column.coarsened(axis, LEVELS if axis.ranks is None else LEVELS // 2) for axis in column.partners]
            axes += [*known[position], *coarse]
        if len({axis.column for axis in axes}) > 1:
            boost(self.model, axes[:MAX_SCREENED])
            self.cut_offs.move()
