"""Backward elimination of the terms, and so of the families, that add no more than chance beside all the others."""

import copy
import math
from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence

import numpy as np

from ..common.forking import cached_property
from .main_effects import PreparedColumn, constant_within
from .marginal import marginal_z_score, null_model
from .penalised_fit import AdditiveModel, Block, is_joint
from .significance import DEFAULT_RISK, EffectTest, Posterior, search_threshold, variance_component_test
from .terms import Term, TermKind

TESTS_PER_FAMILY = 2  # The tests of a family's terms are conservative, and together err about as often as two.
MIN_JOINT_Z_SCORE = 2.3  # Weak families matter together if their joint z score exceeds this.
MAX_LEFTOVER_Z_SCORE = 1.0  # If many of them are needed, more are kept until the others' z score falls to this.
MIN_RELATIVE_SIZE = 0.1  # A weak family that goes with the target is kept if it has this share of a typical effect.
EXTRA_TERM_RISK = 0.2  # the risk of keeping a needless step or interaction of columns that are known to matter
MIN_Z_SCORE = 1.0  # for any other term of such a column
MIN_AUTOCORRELATION = 0.2  # If the residuals' autocorrelation in time is higher, effects are tested on differences.
MAX_QUADRATIC_RANGE = 4.0  # Over a wider range of scores, the deviance is too far from quadratic to go by curvature.

TermGroup = tuple[Term, ...]
"""Terms that are tested, kept and removed together: those of one kind in one family."""


class TermTester:
    """The tests of one model's terms. A family is identified by the first position in it.

    Args:
        columns: The studied columns, by position.
        family: For each studied column's position, its family.
        family_count: The number of families that were searched. Each unstudied column counts as one.
    """

    def __init__(
        self, model: AdditiveModel, columns: Mapping[int, PreparedColumn], family: Mapping[int, int], family_count: int
    ) -> None:
        self._model = model
        self._columns = columns
        self._family = family
        self._family_count = family_count
        self._posteriors: dict[Block, Posterior] = {}
        self._nested: dict[Term, set[int]] = {}  # for a term of many labels: the columns that are constant within them
        # What the groups that `prune` has removed so far change in the joint block, and the deviance then, if known.
        self._pruned_change = np.zeros((1, 1))
        self._pruned_deviance: float | None = None
        self._families_of: dict[Term, frozenset[int]] = {}
        self._jointly_significant: set[int] = set()
        self._z_scores: dict[TermGroup, float] = {}  # of the groups that the latest `prune` kept

    def group_key(self, term: Term) -> Hashable:
        """Return a key that the terms of one `TermGroup` share. Steps share it if equally many records lie above."""
        if term.kind is TermKind.INTERACTION or not is_joint(term):
            return term
        (axis,) = term.axes
        records_above = np.count_nonzero(axis.levels) if term.kind is TermKind.STEP else None
        return self._family[axis.column], term.kind, axis.part, records_above

    def _families(self, group: TermGroup) -> frozenset[int]:
        term = group[0]
        if term not in self._families_of:
            self._families_of[term] = frozenset(self._family[position] for position in term.columns)
        return self._families_of[term]

    # The z score of a group

    @cached_property
    def _time_order(self) -> np.ndarray | None:
        """The records in the order of their times, or None if the sample has no timestamps."""
        times = self._model.sample.times
        return None if times is None else np.argsort(times, kind="stable")

    def _design_effect(self, group: TermGroup) -> float:
        """Return how many rows hold one row's evidence on a group's columns.

        That is above 1 if they are constant within the levels of a term of many labels, which acts as a random effect.
        """
        model = self._model
        positions = group[0].columns
        design_effect = 1.0
        for cluster in (term for term in model.terms if term.basis is None and len(term.axes) == 1):
            if cluster not in self._nested:
                nested = constant_within(cluster.axes[0], list(self._columns.values()))
                self._nested[cluster] = {column.position for column in nested}
            if cluster not in group and self._nested[cluster].issuperset(positions):
                sizes = model.block_of(cluster).information
                mean_size = float((sizes**2).sum() / sizes.sum())
                design_effect = max(design_effect, 1 + mean_size * cluster.variance / model.noise)
        return design_effect

    def _autocorrelation_effect(self, effects: np.ndarray) -> float:
        """Return the factor by which autocorrelation in time inflates an effect's variance."""
        if (order := self._time_order) is None:
            return 1.0
        products = (effects * self._model.gradient).take(order, axis=1)
        lag_one = _inner_product(products[:, 1:], products[:, :-1]) / (_inner_product(products, products) + 1e-300)
        autocorrelation = min(max(lag_one, 0.0), 0.99)
        return (1 + autocorrelation) / (1 - autocorrelation)

    def _residuals_are_autocorrelated(self) -> bool:
        """Return whether residuals that are neighbours in time are alike, by the Durbin-Watson statistic."""
        if (order := self._time_order) is None:
            return False
        residuals = self._model.gradient[:, order]
        threshold = max(MIN_AUTOCORRELATION, 2 / math.sqrt(order.size))
        return bool((np.diff(residuals) ** 2).mean() < 2 * (1 - threshold) * (residuals**2).mean())

    def _z_score_of_differences(self, group: TermGroup, effects: np.ndarray) -> float:
        """Return the z score of an effect's first differences in time, or infinity if that test does not apply.

        Any two series that drift are correlated by chance, but their differences are not. The test applies if the
        residuals are autocorrelated, unless the effect is that of time itself.
        """
        model = self._model
        is_of_time = all(self._columns[position].candidate.is_time for term in group for position in term.columns)
        if is_of_time or not self._residuals_are_autocorrelated():
            return math.inf
        order = self._time_order
        is_fitted = group[0] in model.terms
        if is_fitted:
            effects = np.sum([term.effects() for term in group], axis=0)
        effect_changes = np.diff((model.curvature * effects)[:, order])
        residual_changes = np.diff(model.gradient[:, order])
        noise = float((residual_changes**2).mean())
        if is_fitted:  # Test against the residuals that the model would have without the group.
            residual_changes = residual_changes + effect_changes
        agreement = float((effect_changes * residual_changes).sum())
        by_chance = noise * (len(model.gradient) * sum(term.coefficient_count for term in group) - 1)
        return max(agreement - by_chance, 0.0) / (math.sqrt(noise * float((effect_changes**2).sum())) + 1e-300)

    def _deviance_ratio(self, effects: np.ndarray, by_curvature: float) -> float:
        """Return the deviance that a fitted effect saves over what the curvature suggests, but at least 1.

        This corrects Wald's test where the probabilities are near 0 or 1, as under a sharp rule.
        """
        model = self._model
        if model.link.is_linear or np.ptp(effects) < MAX_QUADRATIC_RANGE:
            return 1.0
        saved = model.deviance(model.scores - effects) - model.deviance()
        return max(saved / (by_curvature + 1e-300), 1.0)

    def z_score(self, group: TermGroup, block: Block) -> float:
        """Return the z score of some of a block's terms, given all other terms."""
        model = self._model
        if block not in self._posteriors:
            self._posteriors[block] = Posterior(model, block)
        posterior = self._posteriors[block]
        information, chi_squares = posterior.directions(group)
        effects = posterior.effects(group)
        effects -= model.mean_effect(effects)
        squares = effects**2
        model_based = _inner_product(squares, model.curvature)
        heteroscedasticity = _inner_product(squares, model.gradient_variance) / (model.noise * model_based + 1e-300)
        factor = 1 / max(heteroscedasticity * self._autocorrelation_effect(effects), 1.0) / self._design_effect(group)
        z_score, _ = variance_component_test(information * factor, chi_squares * factor)
        if z_score < 10 and group[0] in model.terms and (ratio := self._deviance_ratio(effects, model_based)) > 1:
            z_score, _ = variance_component_test(information * factor * ratio, chi_squares * factor * ratio)
        if not model.sample.is_binary:  # The noise is estimated from the effect's rows, so this is really Student's t.
            leverages = np.einsum("tr,tr->r", model.curvature, squares)[None]
            rows = model_based**2 / (_inner_product(leverages, leverages / model.sample.evidence) + 1e-300)
            freedom = max(min(rows, model.residual_freedom), 1)
            z_score = math.sqrt(freedom * math.log1p(z_score**2 / freedom))
        return round(min(z_score, self._z_score_of_differences(group, effects)), 4)

    # The families that matter

    def _ln_tries(self, positions: Sequence[int], ln_choices: float, significant: Collection[int]) -> float:
        """Return ln of the number of tests behind a term. As in Holm's rule, significant families no longer count."""
        ln_search = max(self._columns[position].candidate.ln_search for position in positions)
        return math.log(TESTS_PER_FAMILY * max(self._family_count - len(significant), 1)) + ln_choices + ln_search

    def _passed_tests(self) -> dict[int, EffectTest]:
        """Return the strongest test of each family that beats chance by itself."""
        passed: dict[int, EffectTest] = {}
        least_threshold = search_threshold(math.log(TESTS_PER_FAMILY))
        strong = [(group, z_score) for group, z_score in self._z_scores.items() if z_score > least_threshold]
        for group, z_score in sorted(strong, key=lambda pair: pair[0][0].ln_choices - pair[1] ** 2 / 2):
            if new_families := self._families(group).difference(passed):
                test = EffectTest(z_score, self._ln_tries(group[0].columns, group[0].ln_choices, passed))
                if test.z_score > test.threshold():
                    passed |= dict.fromkeys(new_families, test)
        return passed

    def strongest_tests(self, positions: Sequence[int]) -> dict[int, EffectTest]:
        """Return the strongest test of each column's family, even if the family only matters together with others."""
        passed = self._passed_tests()
        return {position: self._strongest_test(self._family[position], passed) for position in positions}

    def _strongest_test(self, family: int, passed: dict[int, EffectTest]) -> EffectTest:
        if family in passed:
            return passed[family]
        tests = [
            EffectTest(z_score, self._ln_tries(group[0].columns, group[0].ln_choices, passed))
            for group, z_score in self._z_scores.items()
            if family in self._families(group)
        ]
        return min(tests, key=lambda test: test.chance_share(DEFAULT_RISK))

    def _find_jointly_significant(self) -> set[int]:
        """Return weak families to keep: ones that do not beat chance one by one, although together they do.

        Families are added, the strongest first, until the remaining weak ones no longer beat chance together.
        """
        significant = set(self._passed_tests())
        basic = sorted(filter(_is_basic_effect, self._z_scores), key=self._z_scores.__getitem__)
        weak = [group for group in basic if not self._families(group) <= significant]
        threshold = MIN_JOINT_Z_SCORE
        if not significant:
            threshold = max(threshold, search_threshold(math.log(TESTS_PER_FAMILY * self._family_count)))

        def joint_z_score(without: set[int]) -> float:
            groups = [group for group in weak if not self._families(group) <= without]
            return self.z_score(sum(groups, ()), self._model.block_of(groups[0][0])) if len(groups) > 1 else 0.0

        if self._residuals_are_autocorrelated() or joint_z_score(set()) <= threshold:
            return set()
        kept = self._families_sharing_credit(weak, basic)
        others = dict.fromkeys(family for group in weak[::-1] for family in self._families(group) - kept)
        for added, family in enumerate(others):
            if joint_z_score(kept) <= (MAX_LEFTOVER_Z_SCORE if added > 1 else MIN_JOINT_Z_SCORE):
                break
            kept.add(family)
        return kept

    def _families_sharing_credit(self, weak: Sequence[TermGroup], basic: Sequence[TermGroup]) -> set[int]:
        """Return the weak families that have a sizeable effect, and that go with the target by themselves.

        The data cannot choose among these, so all are kept.
        """
        model = self._model
        sizes = {group: _size_and_error(group, model.block_of(group[0]), model)[0] for group in basic}
        min_size = MIN_RELATIVE_SIZE * math.sqrt(np.mean(np.square(list(sizes.values()))))
        null = null_model(model.sample)
        threshold = search_threshold(math.log(2 * self._family_count))
        positions = [group[0].columns[0] for group in weak if sizes[group] > min_size]
        return {self._family[j] for j in positions if marginal_z_score(self._columns[j].candidate, null) > threshold}

    def significant_families(self) -> set[int]:
        """Return the families that matter, alone or together, as of the latest `prune`."""
        return {*self._passed_tests(), *self._jointly_significant}

    # Elimination

    def threshold(
        self, kind: TermKind, positions: Sequence[int], ln_choices: float, significant: Collection[int]
    ) -> float:
        """Return the z score that a term on these columns needs. It is lower if all their families are significant."""
        if any(self._family[position] not in significant for position in positions):
            return search_threshold(self._ln_tries(positions, ln_choices, significant))
        if kind in (TermKind.STEP, TermKind.INTERACTION):
            return search_threshold(ln_choices + math.log(max(len(significant), 2) / 2), EXTRA_TERM_RISK)
        return MIN_Z_SCORE

    def _required(self, group: TermGroup, significant: set[int], *, is_final: bool) -> float:
        """Return the z score below which a group is removed.

        Before the final pruning, every straight line stays, and curves and labels are tested as if their column were
        significant. If some families matter only together, every significant family keeps its lines and labels.
        """
        term = group[0]
        is_line_or_labels = _is_basic_effect(group) and term.kind is not TermKind.COARSE_CURVE
        if self._jointly_significant and is_line_or_labels and self._families(group) <= significant:
            return -math.inf
        if not is_final and term.kind not in (TermKind.STEP, TermKind.INTERACTION):
            return -math.inf if term.kind is TermKind.LINEAR else MIN_Z_SCORE
        return self.threshold(term.kind, term.columns, term.ln_choices, significant)

    def _try_to_exclude(self, group: TermGroup, block: Block, significant: set[int]) -> bool:
        """Exclude a group from its block's posterior and return True, unless the deviance shows that it is needed.

        The z scores go by the curvature, which is about 0 where probabilities are near 0 or 1. So they can miss that
        the other terms cannot make up for the group. A group that stays gets the z score of its likelihood ratio.
        """
        model = self._model
        posterior = self._posteriors[block]
        before = copy.copy(posterior)
        posterior.exclude(group)
        if model.link.is_linear or not is_joint(group[0]):
            return True
        change = posterior.coefficients - before.coefficients
        if block.span(change) <= MAX_QUADRATIC_RANGE:
            return True
        deviance = None
        if self._families(group) <= significant:
            if self._pruned_deviance is None:
                self._pruned_deviance = model.deviance(model.scores + block.effects(self._pruned_change))
            deviance = model.deviance(model.scores + block.effects(self._pruned_change + change))
            rise = (deviance - self._pruned_deviance) / model.noise
            z_score = round(math.sqrt(max(rise - sum(term.coefficient_count for term in group), 0)), 4)
            if z_score > search_threshold(self._ln_tries(group[0].columns, group[0].ln_choices, ())):
                self._posteriors[block] = before
                self._z_scores[group] = z_score
                return False
        self._pruned_change = self._pruned_change + change
        self._pruned_deviance = deviance
        return True

    def prune(self, *, is_final: bool) -> list[Term]:
        """Return the terms that should be removed from the model, which is left unchanged.

        Groups are eliminated one at a time, the weakest first, so that two which stand in for each other do not both
        go. An elimination makes the joint block's z scores stale, and only those that could matter are recomputed.
        """
        by_key = defaultdict(list)
        for term in self._model.terms:
            by_key[self.group_key(term)].append(term)
        self._posteriors.clear()
        self._pruned_change = np.zeros((1, 1))
        self._pruned_deviance = None if self._model.link.is_linear else self._model.deviance()
        blocks = {tuple(terms): self._model.block_of(terms[0]) for terms in by_key.values()}
        self._z_scores = {group: self.z_score(group, block) for group, block in blocks.items()}
        self._jointly_significant = self._find_jointly_significant()
        removed: list[Term] = []
        tested_at = dict.fromkeys(blocks, 0)  # how many terms had been removed when each group was last tested
        significant: set[int] = set()
        required: dict[TermGroup, float] = {}  # by group: the z score that it needs beside the significant families
        while self._z_scores:
            earlier, significant = significant, self.significant_families()
            if significant != earlier or not required:
                required = {group: self._required(group, significant, is_final=is_final) for group in self._z_scores}
            margins = {group: z_score - required[group] for group, z_score in self._z_scores.items()}
            weakest = min(margins, key=margins.__getitem__)
            stale = [group for group in margins if tested_at[group] < len(removed) and is_joint(group[0])]
            if margins[weakest] < 0 and weakest not in stale:
                if self._try_to_exclude(weakest, blocks[weakest], significant):
                    removed += weakest
                    del self._z_scores[weakest]
                else:
                    tested_at[weakest] = len(self._model.terms)  # Its new z score is never to go stale.
                continue
            to_retest = [weakest] if margins[weakest] < 0 else [group for group in stale if self._z_scores[group] < 8]
            if not to_retest:
                break
            for group in to_retest:
                self._z_scores[group] = self.z_score(group, blocks[group])
                tested_at[group] = len(removed)
        return removed

    def least_useful_columns(self, positions: Sequence[int], count: int) -> dict[int, float]:
        """Return `count` of these columns, by backward elimination, each with the share of variance that it adds."""
        model = self._model
        posteriors = {block: Posterior(model, block) for block in map(model.block_of, model.terms)}
        terms = list(model.terms)

        def terms_by_block(position: int) -> dict[Block, list[Term]]:
            by_block = defaultdict(list)
            for term in terms:
                if position in term.columns:
                    by_block[model.block_of(term)].append(term)
            return by_block

        def removal_cost(position: int) -> float:
            return sum(posteriors[block].removal_cost(group) for block, group in terms_by_block(position).items())

        shares: dict[int, float] = {}
        while len(shares) < count:
            remaining = [position for position in positions if position not in shares]
            costs = np.array(list(map(removal_cost, remaining)), np.float32).tolist()
            cost, position = min(zip(costs, remaining, strict=True), key=lambda pair: (pair[0], -pair[1]))
            shares[position] = float(f"{cost / model.total_squares:.3g}")
            for block, group in terms_by_block(position).items():
                posteriors[block].exclude(group)
            terms = [term for term in terms if position not in term.columns]
        return shares

    def terms_of_inactive_members(self) -> list[Term]:
        """Return the terms of the columns that belong to a family, but that the data show to have no effect."""
        families: dict[int, dict[int, list[Term]]] = defaultdict(lambda: defaultdict(list))
        for term in self._model.terms:
            for position in term.columns:
                families[self._family[position]][position].append(term)
        return [term for members in families.values() if len(members) > 1 for term in self._inactive_in(members)]

    def _inactive_in(self, members: Mapping[int, list[Term]]) -> list[Term]:
        """Return the terms of a family's inactive members, given each member's terms.

        A member is inactive if it has only main effects in the joint block, these are not significant, and even two
        standard errors more would leave it under half of an equal share of the family's effect.
        """
        model = self._model
        main_effects = {
            position: [term for term in terms if len(term.axes) == 1 and is_joint(term)]
            for position, terms in members.items()
        }
        family_terms = [term for terms in main_effects.values() for term in terms]
        inactive = []
        for position, terms in main_effects.items():
            if terms == members[position]:
                block = model.block_of(terms[0])
                size, error = _size_and_error(terms, block, model)
                family_size, _ = _size_and_error(family_terms, block, model)
                is_small = size + 2 * error < family_size / len(members) / 2
                ln_tries = math.log(len(members) * len(terms))
                if is_small and self.z_score(tuple(terms), block) < search_threshold(ln_tries):
                    inactive += terms
        return inactive


def _inner_product(first: np.ndarray, second: np.ndarray) -> float:
    """Return the sum of the products of two arrays[target, record]. Its last bits differ between machines."""
    return float(np.einsum("tr,tr->", first, second))


def _is_basic_effect(group: TermGroup) -> bool:
    """Return whether a group is of straight lines, coarse curves or labels, and is in the joint block."""
    return group[0].kind in (TermKind.LINEAR, TermKind.COARSE_CURVE, TermKind.LEVELS) and is_joint(group[0])


def _size_and_error(terms: Sequence[Term], block: Block, model: AdditiveModel) -> tuple[float, float]:
    """Return the sizes of some terms' joint effect and of its error, each as the root of a weighted sum of squares."""
    positions = block.positions_of(terms)
    information = block.information[:, positions[:, None], positions]
    covariance = block.covariance[:, positions[:, None], positions]
    coefficients = block.coefficients(model)[:, positions]
    size = float((coefficients[:, :, None] * information * coefficients[:, None, :]).sum())
    error = model.noise * float((information * covariance).sum()) * len(coefficients) / len(information)
    return math.sqrt(max(size, 0)), math.sqrt(max(error, 0))
