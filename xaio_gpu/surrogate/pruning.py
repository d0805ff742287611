"""Takes out the terms, and then the families of columns, that add no more than chance would beside all the others."""

import copy
import math
from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence

import numpy as np

from ..common.forking import cached_property
from .main_effects import PreparedColumn
from .marginal import marginal_score, null_model
from .penalised_fit import AdditiveModel, Block, is_joint
from .significance import USUAL_RISK, EffectTest, Posterior, score_of, search_threshold
from .terms import Term, TermKind

TESTS_OF_A_FAMILY = 2  # Its several terms' tests are cautious, so that they err about as often as so many exact ones.
TOGETHER = (2.3, 1.0)  # the scores from which weak families matter together, and down to which more of them are kept
MIN_SIZE = 0.1  # of a usual effect, that one of those must have if no test calls for it
RISK_OF_A_NEEDLESS_TERM = 0.2  # whose columns are known to matter
MIN_SCORE = 1.0  # of such a term
WANDERING = 0.2  # the correlation of residuals that are neighbours in time, from which only changes count
STEEP = 4.0  # a change of the scores over which the curvature is no guide
TermGroup = tuple[Term, ...]
"""Terms that are tested together: the like ones of a family."""


class TermTester:
    """Tests the terms of one model.

    Args:
        family: For each column's place, the first place in its family.
        candidates: How many families the search could have found anything in.
    """

    def __init__(
        self, model: AdditiveModel, columns: Mapping[int, PreparedColumn], family: Mapping[int, int], candidates: int
    ) -> None:
        self._model = model
        self._columns = columns
        self._family = family
        self._candidates = candidates
        self._posteriors: dict[Block, Posterior] = {}
        self._nested: dict[tuple[int, Term], bool] = {}
        self._scores_left = model.scores  # while terms are taken out
        self._together: set[int] = set()
        self.scores: dict[TermGroup, float] = {}

    def key_of(self, term: Term) -> Hashable:
        """Return what a term has in common with the others of its group."""
        if term.kind is TermKind.INTERACTION or not is_joint(term):
            return term
        (axis,) = term.axes
        side = int(axis.levels.sum()) if term.kind is TermKind.STEP else None
        return self._family[axis.column], term.kind, axis.part, side

    def _families(self, group: TermGroup) -> set[int]:
        return {self._family[column] for column in group[0].columns}

    @cached_property
    def _in_time_order(self) -> np.ndarray | None:
        """The lines by the first column of timestamps, if there is one."""
        times = self._model.sample.times
        return None if times is None else np.argsort(times, kind="stable")

    def _clustering(self, group: TermGroup) -> float:
        """Return how many rows hold one row's evidence, for columns that are constant within a large label's groups."""
        model = self._model
        found = 1.0
        for label in (term for term in model.terms if term.basis is None and len(term.axes) == 1):
            for column in group[0].columns:
                if (column, label) not in self._nested:
                    self._nested[column, label] = self._columns[column].nests_in(label.axes[0])
            if label not in group and all(self._nested[column, label] for column in group[0].columns):
                sizes = model.block_of(label).information
                found = max(found, 1 + float((sizes**2).sum() / sizes.sum()) * label.variance / model.noise)
        return found

    def _inflation(self, group: TermGroup, effects: np.ndarray) -> float:
        """Return by how much the noise in an effect's direction exceeds that of even, independent rows."""
        model = self._model
        squares = effects**2
        uneven = (squares * model.line_noise).sum() / (model.noise * (squares * model.curvature).sum() + 1e-300)
        if (order := self._in_time_order) is not None:
            pulls = (effects * model.gradient)[:, order]
            likeness = float(np.clip((pulls[:, 1:] * pulls[:, :-1]).sum() / ((pulls**2).sum() + 1e-300), 0, 0.99))
            uneven *= (1 + likeness) / (1 - likeness)
        return max(float(uneven), 1.0) * self._clustering(group)

    def _residuals_wander(self) -> bool:
        """Return whether residuals that are neighbours in time are alike."""
        if (order := self._in_time_order) is None:
            return False
        residuals = self._model.gradient[:, order]
        least = max(WANDERING, 2 / math.sqrt(order.size))
        return bool((np.diff(residuals) ** 2).mean() < 2 * (1 - least) * (residuals**2).mean())

    def _score_of_changes(self, group: TermGroup, effects: np.ndarray) -> float:
        """Return the score of an effect's changes from one time to the next, if the residuals wander over time.

        Any two columns that wander go together by chance, but their changes do not.
        """
        model = self._model
        is_of_time = all(self._columns[position].is_time for term in group for position in term.columns)
        if is_of_time or not self._residuals_wander():
            return math.inf
        order = self._in_time_order
        residuals = model.gradient[:, order]
        noise = float((np.diff(residuals) ** 2).mean())
        is_fitted = group[0] in model.terms
        own = np.sum([term.effects() for term in group], axis=0) if is_fitted else effects
        changes = np.diff((model.curvature * own)[:, order])
        agreement = float((changes * (np.diff(residuals) + is_fitted * changes)).sum())
        by_fitting = noise * (len(residuals) * sum(term.freedom for term in group) - 1)
        return max(agreement - by_fitting, 0.0) / (math.sqrt(noise * float((changes**2).sum())) + 1e-300)

    def _saturation(self, effects: np.ndarray) -> float:
        """Return the deviance that an effect saves, over what the curvature suggests, as it does under a sharp rule."""
        model = self._model
        if model.link.name == "identity" or np.ptp(effects) < STEEP:
            return 1.0
        lost = model.deviance(model.scores - effects) - model.deviance()
        return max(lost / (float((model.curvature * effects**2).sum()) + 1e-300), 1.0)

    def score(self, group: TermGroup, block: Block) -> float:
        """Return the score of a group of a block's terms, beside all other terms."""
        model = self._model
        if block not in self._posteriors:
            self._posteriors[block] = Posterior(model, block)
        posterior = self._posteriors[block]
        information, squares = posterior.directions(group)
        effects = posterior.effects(group)
        effects -= (effects * model.curvature).sum(axis=1, keepdims=True) / model.curvature.sum(axis=1, keepdims=True)
        factor = 1 / self._inflation(group, effects)
        if group[0] in model.terms and score_of(information * factor, squares * factor)[0] < 10:
            factor *= self._saturation(effects)
        score, _ = score_of(information * factor, squares * factor)
        if not model.sample.is_binary:  # As in Student's test, the noise is estimated from the rows of the effect.
            shares = (model.curvature * effects**2).sum(axis=0)
            rows = float(shares.sum() ** 2 / ((shares**2 / model.sample.evidence).sum() + 1e-300))
            freedom = max(min(rows, model.residual_freedom), 1)
            score = math.sqrt(freedom * math.log1p(score**2 / freedom))
        return round(min(score, self._score_of_changes(group, effects)), 4)

    def _ln_tries(self, columns: Sequence[int], ln_choices: float, known: Collection[int]) -> float:
        """As in Holm's rule, families that are known to matter no longer count as tries."""
        searched = max(self._columns[position].candidate.ln_search for position in columns)
        return math.log(TESTS_OF_A_FAMILY * max(self._candidates - len(known), 1)) + ln_choices + searched

    def _findings(self) -> dict[int, EffectTest]:
        """Return the clearest test of each family that beats chance."""
        found: dict[int, EffectTest] = {}
        for group, score in sorted(self.scores.items(), key=lambda item: item[0][0].ln_choices - item[1] ** 2 / 2):
            if new := self._families(group) - set(found):
                effect_test = EffectTest(score, self._ln_tries(group[0].columns, group[0].ln_choices, found))
                if score > search_threshold(effect_test.ln_tries):
                    found |= dict.fromkeys(new, effect_test)
        return found

    def test_of(self, position: int) -> EffectTest:
        """Return the clearest test of a column's family, even if that is only needed together with others."""
        found = self._findings()
        own = [
            (score, group[0]) for group, score in self.scores.items() if self._family[position] in self._families(group)
        ]
        tests = [EffectTest(score, self._ln_tries(term.columns, term.ln_choices, found)) for score, term in own]
        return found.get(self._family[position]) or min(tests, key=lambda test: test.chance_share(USUAL_RISK))

    @staticmethod
    def _is_plain(group: TermGroup) -> bool:
        return group[0].kind in (TermKind.LINE, TermKind.BEND, TermKind.LEVELS) and is_joint(group[0])

    def _needed_together(self) -> set[int]:
        """Return families that do not beat chance one by one, but without which the rest would, all together."""
        known = set(self._findings())
        plain = sorted(filter(self._is_plain, self.scores), key=self.scores.__getitem__)
        weak = [group for group in plain if not self._families(group) <= known]
        least = (
            TOGETHER[0] if known else max(TOGETHER[0], search_threshold(math.log(TESTS_OF_A_FAMILY * self._candidates)))
        )

        def joint_score(without: Collection[int]) -> float:
            left = [group for group in weak if not self._families(group) <= set(without)]
            return self.score(sum(left, ()), self._model.block_of(left[0][0])) if len(left) > 1 else 0.0

        if self._residuals_wander() or joint_score(()) <= least:
            return set()
        needed = self._with_a_share(weak, plain)
        others = dict.fromkeys(family for group in weak[::-1] for family in self._families(group) - needed)
        for added, family in enumerate(others):
            if joint_score(needed) <= TOGETHER[added > 1]:
                break
            needed.add(family)
        return needed

    def _with_a_share(self, weak: Sequence[TermGroup], plain: Sequence[TermGroup]) -> set[int]:
        """Return the weak families that go with the target and hold some of the credit. The rows cannot choose."""
        model = self._model
        sizes = {group: _size_and_error(group, model.block_of(group[0]), model)[0] for group in plain}
        least = MIN_SIZE * math.sqrt(np.mean(np.square(list(sizes.values()))))
        null = null_model(model.sample)
        needed = search_threshold(math.log(2 * self._candidates))
        positions = [group[0].columns[0] for group in weak if sizes[group] > least]
        return {self._family[j] for j in positions if marginal_score(self._columns[j].candidate, null) > needed}

    def known(self) -> set[int]:
        """Return the families that matter."""
        return {*self._findings(), *self._together}

    def needed_for(self, kind: TermKind, columns: Sequence[int], ln_choices: float, known: Collection[int]) -> float:
        """Return the score that keeps a term. It is lower if the term's columns are known to matter."""
        if any(self._family[position] not in known for position in columns):
            return search_threshold(self._ln_tries(columns, ln_choices, known))
        if kind in (TermKind.STEP, TermKind.INTERACTION):
            return search_threshold(ln_choices + math.log(max(len(known), 2) / 2), RISK_OF_A_NEEDLESS_TERM)
        return MIN_SCORE

    def _margin(self, group: TermGroup, known: Collection[int], *, is_final: bool) -> float:
        """Until the end, every line stays, and a column's other smooth terms are judged as if it mattered.

        Where many columns only matter together, each of those that do keeps its plain effect.
        """
        term = group[0]
        if (
            self._is_plain(group)
            and term.kind is not TermKind.BEND
            and self._families(group) <= (set(known) if self._together else set())
        ):
            return math.inf
        if not is_final and term.kind not in (TermKind.STEP, TermKind.INTERACTION):
            return math.inf if term.kind is TermKind.LINE else self.scores[group] - MIN_SCORE
        return self.scores[group] - self.needed_for(term.kind, term.columns, term.ln_choices, known)

    def _take_out(self, group: TermGroup, block: Block, known: Collection[int]) -> bool:
        """Let the other terms make up for a group, unless the deviance shows that they cannot.

        The tests go by the curvature, which is about 0 where chances are near 0 or 1, and so cannot see that.
        """
        model = self._model
        posterior = self._posteriors[block]
        before = copy.copy(posterior)
        posterior.exclude(group)
        if model.link.name == "identity" or not is_joint(group[0]):
            return True
        change = posterior.coefficients - before.coefficients
        if sum(np.ptp(term.table(change[:, block.positions[term]])) for term in block.terms) <= STEEP:
            return True
        scores = self._scores_left + block.effects(change, model.sample.records)
        if self._families(group) <= set(known):
            rise = (model.deviance(scores) - model.deviance(self._scores_left)) / model.noise
            score = round(math.sqrt(max(rise - sum(term.freedom for term in group), 0)), 4)
            if score > search_threshold(self._ln_tries(group[0].columns, group[0].ln_choices, ())):
                self._posteriors[block] = before
                self.scores[group] = score
                return False
        self._scores_left = scores
        return True

    def prune(self, *, is_final: bool) -> list[Term]:
        """Return the terms to take out. They go one group at a time, the weakest first, so that twins do not both."""
        by_key = defaultdict(list)
        for term in self._model.terms:
            by_key[self.key_of(term)].append(term)
        self._posteriors.clear()
        self._scores_left = self._model.scores
        blocks = {tuple(terms): self._model.block_of(terms[0]) for terms in by_key.values()}
        self.scores = {group: self.score(group, block) for group, block in blocks.items()}
        self._together = self._needed_together()
        removed: list[Term] = []
        scored_at = dict.fromkeys(blocks, 0)
        while self.scores:
            known = self.known()
            margins = {group: self._margin(group, known, is_final=is_final) for group in self.scores}
            weakest = min(margins, key=margins.__getitem__)
            stale = [group for group in margins if scored_at[group] < len(removed) and is_joint(group[0])]
            if margins[weakest] < 0 and weakest not in stale:
                if self._take_out(weakest, blocks[weakest], known):
                    removed += weakest
                    del self.scores[weakest]
                else:
                    scored_at[weakest] = len(self._model.terms)
                continue
            again = [weakest] if margins[weakest] < 0 else [group for group in stale if self.scores[group] < 8]
            if not again:
                break
            for group in again:
                self.scores[group] = self.score(group, blocks[group])
                scored_at[group] = len(removed)
        return removed

    def least_missed(self, positions: Sequence[int], count: int) -> dict[int, float]:
        """Return so many of these columns, taken out one after another, with the share of the variation each adds."""
        model = self._model
        posteriors = {block: Posterior(model, block) for block in map(model.block_of, model.terms)}
        terms = list(model.terms)

        def by_block(position: int) -> dict[Block, list[Term]]:
            found = defaultdict(list)
            for term in (term for term in terms if position in term.columns):
                found[model.block_of(term)].append(term)
            return found

        lost: dict[int, float] = {}
        while len(lost) < count:
            left = [position for position in positions if position not in lost]
            costs = [sum(posteriors[block].cost(own) for block, own in by_block(position).items()) for position in left]
            rounded = np.array(costs, np.float32).tolist()
            cost, position = min(zip(rounded, left, strict=True), key=lambda pair: (pair[0], -pair[1]))
            lost[position] = float(f"{cost / model.variation:.3g}")
            for block, own in by_block(position).items():
                posteriors[block].exclude(own)
            terms = [term for term in terms if position not in term.columns]
        return lost

    def bystanders(self) -> list[Term]:
        """Return the terms of a family's columns that the rows tell from the others, and that have no effect."""
        model = self._model
        members: dict[int, dict[int, list[Term]]] = defaultdict(lambda: defaultdict(list))
        for term in model.terms:
            for column in term.columns:
                members[self._family[column]][column].append(term)
        found = []
        for terms_of in (terms_of for terms_of in members.values() if len(terms_of) > 1):
            own = {
                column: [one for one in terms if len(one.axes) == 1 and is_joint(one)]
                for column, terms in terms_of.items()
            }
            everyone = [term for terms in own.values() for term in terms]
            for column, terms in own.items():
                if terms == terms_of[column]:
                    block = model.block_of(terms[0])
                    size, error = _size_and_error(terms, block, model)
                    is_faint = size + 2 * error < _size_and_error(everyone, block, model)[0] / len(own) / 2
                    if is_faint and self.score(tuple(terms), block) < search_threshold(math.log(len(own) * len(terms))):
                        found += terms
        return found


def _size_and_error(terms: Sequence[Term], block: Block, model: AdditiveModel) -> tuple[float, float]:
    """Return the size of some terms' joint effect, and that of its standard error."""
    positions = np.concatenate([block.positions[term] for term in terms])
    information, covariance = (
        matrix[:, positions[:, None], positions] for matrix in (block.information, block.covariance)
    )
    coefficients = block.coefficients(model)[:, positions]
    size = float((coefficients[:, :, None] * information * coefficients[:, None, :]).sum())
    error = model.noise * float((information * covariance).sum()) * len(coefficients) / len(information)
    return math.sqrt(max(size, 0)), math.sqrt(max(error, 0))
