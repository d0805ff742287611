"""Fits the terms by penalised likelihood. Each term's penalty comes from its own evidence, by MacKay's rule.

Small terms are solved together in one *block*, so that columns which go together share their credit. Each large term
is a block by itself. Newton's method then goes through the blocks in turn.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence

import numpy as np

from ..backends.algebra import BasisFunctions, in_fixed_point, sums_by_cell
from .links import Link
from .sample import Sample
from .terms import Term, TermKind

MAX_JOINT_FUNCTIONS = 4  # of an interaction that is solved with the columns' own terms
NEGLIGIBLE = 1e-6  # of the target's whole variation: the least noise that is assumed, so that rounding is no finding
STALE = 0.5  # the share by which the curvature may change before the information is measured again
SETTLED = 0.5  # units of χ², that a further step of Newton's method must gain
SETTLED_SHARE = 1e-3  # the same, of the variation that is left
VARIANCES = (1e-12, 1e4)  # the least and the greatest of a term's coefficients, on a scale where the target's is 1

PenaltyGroups = Callable[[Term], Hashable]
"""Gives one key to all terms that are to have one variance."""


def _times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Return [target, i]: the sum of matrices[target, i, j] × vectors[target, j], added in a fixed order."""
    return (matrices * vectors[:, None, :]).sum(axis=2)


class Block:
    """Terms that are solved together. The block of the small terms has the intercept as its last function.

    Attributes:
        information: [target, function, function], or just its diagonal for a term without a basis.
        curvature: The lines' weights in that.
        covariance: The inverse of the information plus the penalties, in the same shape.
    """

    def __init__(
        self,
        model: "AdditiveModel",
        terms: Sequence[Term],
        *,
        has_intercept: bool = False,
        earlier: "Block | None" = None,
    ) -> None:
        self.terms = list(terms)
        self.has_intercept = has_intercept
        self._cells = {term: term.cells for term in terms}
        ends = np.cumsum([0, *(term.freedom for term in terms)])
        self.positions = {term: np.arange(ends[k], ends[k + 1]) for k, term in enumerate(terms)}
        self.is_diagonal = not has_intercept and terms[0].basis is None
        if earlier:
            self._take_over(earlier, model)
        else:
            self.measure(model)

    def holds(self, term: Term) -> bool:
        """Return whether it has the term, with the cells that this has now."""
        return self._cells.get(term) is term.cells

    def _take_over(self, earlier: "Block", model: "AdditiveModel") -> None:
        """Take the information from an earlier block of the small terms, and add that of the terms which it lacks."""
        self.curvature: np.ndarray = earlier.curvature
        self._inverted_with = np.zeros(0)
        size = sum(term.freedom for term in self.terms) + 1
        sources = np.full(size, -1)
        for term in filter(earlier.holds, self.terms):
            sources[self.positions[term]] = earlier.positions[term]
        self.information: np.ndarray = earlier.information[:, sources[:, None], sources]
        if new := [term for term in self.terms if not earlier.holds(term)]:
            positions = np.concatenate([self.positions[term] for term in new])
            functions = [*(term.functions for term in self.terms), model.constant]
            for matrix, weights in zip(self.information, self.curvature, strict=True):
                matrix[positions] = model.sample.algebra.products([term.functions for term in new], weights, functions)
                matrix[:, positions] = matrix[positions].T

    def measure(self, model: "AdditiveModel") -> None:
        """Work out the information under the model's present weights."""
        algebra = model.sample.algebra
        self.curvature = curvature = model.curvature[:1] if model.link.name == "identity" else model.curvature
        if self.has_intercept:
            functions = [*(term.functions for term in self.terms), model.constant]
            information = np.array([algebra.products(functions, weights) for weights in curvature])
        else:
            (term,) = self.terms
            information = sums_by_cell(term.cells, curvature, term.size)
            if term.basis is None:
                information = term.project(information)
            else:
                functions = [BasisFunctions(term.basis, np.arange(term.size))]
                information = np.array([algebra.products(functions, weights) for weights in information])
        self.information = information
        self._inverted_with = np.zeros(0)

    def penalties(self, noise: float) -> np.ndarray:
        """Return [function]: the ridge that each term's variance amounts to."""
        by_term = [np.full(term.freedom, noise / term.variance) for term in self.terms]
        penalties = np.concatenate([*by_term, np.zeros(int(self.has_intercept))])
        if self.is_diagonal:
            return penalties
        blurs = np.concatenate(
            [*(np.full(term.freedom, term.blur) for term in self.terms), [0.0][: self.has_intercept]]
        )
        return penalties + (blurs + 1e-10) * self.information.diagonal(axis1=1, axis2=2).max(axis=0) + 1e-12

    def _invert(self, model: "AdditiveModel") -> None:
        penalties = self.penalties(model.noise)
        if self._inverted_with.size and np.allclose(penalties, self._inverted_with, rtol=0.1, atol=0):
            return
        self._inverted_with = penalties
        if self.is_diagonal:
            self.covariance = 1 / (self.information + penalties)
        else:
            inverse = model.sample.algebra.inverse
            self.covariance = np.array([inverse(matrix + np.diag(penalties)) for matrix in self.information])

    @property
    def used_penalties(self) -> np.ndarray:
        """[function]: those with which the covariance was worked out."""
        return self._inverted_with

    def _product(self, matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        return matrices * vectors if self.is_diagonal else _times(matrices, vectors)

    def size_of(self, change: np.ndarray) -> float:
        """Return the sum of squares of what some coefficients add to the scores, weighted by the curvature."""
        return float((change * self._product(self.information, change)).sum())

    def coefficients(self, model: "AdditiveModel") -> np.ndarray:
        """Return [target, function]."""
        return np.hstack([*(term.coefficients for term in self.terms), *[model.intercept][: self.has_intercept]])

    def _gradient(self, gradient: np.ndarray) -> np.ndarray:
        sums = {id(term.cells): term for term in self.terms}
        by_cells = {key: sums_by_cell(term.cells, gradient, term.size) for key, term in sums.items()}
        parts = [term.project(by_cells[id(term.cells)]) for term in self.terms]
        return np.hstack([*parts, *[gradient.sum(axis=1, keepdims=True)][: self.has_intercept]])

    def _reweigh(self, solution: np.ndarray, ties: PenaltyGroups) -> None:
        """Set each variance to the squared coefficients over the number of them that the rows determine."""
        diagonal = self.covariance if self.is_diagonal else self.covariance.diagonal(axis1=1, axis2=2)
        determined = np.maximum(1 - self._inverted_with * diagonal, 0).mean(axis=0) * len(solution)
        squares = (solution**2).sum(axis=0)
        tied = defaultdict(list)
        for term in self.terms:
            tied[ties(term)].append(term)
        for terms in tied.values():
            positions = np.concatenate([self.positions[term] for term in terms])
            variance = float(np.clip(squares[positions].sum() / max(determined[positions].sum(), 1e-12), *VARIANCES))
            for term in terms:
                term.variance = variance
        self.freedom = float(determined.sum()) / len(solution)

    def solve(self, model: "AdditiveModel", gradient: np.ndarray, rounds: int) -> np.ndarray:
        """Return the change of the coefficients that is best for the quadratic model, after reweighing the terms."""
        present = self.coefficients(model)
        pull = self._gradient(gradient)
        for done in range(rounds + 1):
            self._invert(model)
            change = self._product(self.covariance, pull - self._inverted_with * present)
            if done < rounds:
                self._reweigh(present + change, model.ties)
        return change

    def effects(self, change: np.ndarray, records: int) -> np.ndarray:
        """Return [target, line]: what these coefficients add to the scores."""
        tables: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        for term, positions in self.positions.items():
            earlier, _ = tables.get(id(term.cells), (0.0, None))
            tables[id(term.cells)] = earlier + term.table(change[:, positions]), term.cells
        effects = np.zeros((len(change), records)) + (change[:, -1:] if self.has_intercept else 0.0)
        for table, cells in tables.values():
            effects += table.take(cells, axis=1)
        return effects

    def move(self, model: "AdditiveModel", change: np.ndarray) -> None:
        """Add to the coefficients."""
        for term, positions in self.positions.items():
            term.coefficients = term.coefficients + change[:, positions]
        if self.has_intercept:
            model.intercept = model.intercept + change[:, -1:]


def is_joint(term: Term) -> bool:
    """Return whether a term is solved in the block of the small ones."""
    return term.basis is not None and (term.kind is not TermKind.INTERACTION or term.freedom <= MAX_JOINT_FUNCTIONS)


class AdditiveModel:
    """The surrogate while it is being fitted, on a target of about unit size.

    Attributes:
        scores: [target, line]: the sum of the intercept and the terms.
        gradient: [target, line]: each line's residual times its weight.
        curvature: [target, line]: each line's weight times the link's slope.
        line_noise: [target, line]: the variance of the gradient, as each line's own residual shows it.
        noise: The variance of a sum of the gradient, over the sum of the curvature.
    """

    def __init__(self, sample: Sample, link: Link, ties: PenaltyGroups) -> None:
        self.sample = sample
        self.link = link
        self.ties = ties
        self.terms: list[Term] = []
        self.constant = BasisFunctions(np.ones((1, 1)), np.zeros(sample.records, np.intp))
        self.weights = sample.weights * (sample.weights.sum() / (sample.weights**2 / sample.evidence).sum())
        self.rows = float(self.weights.sum())
        self._shares = self.weights / sample.evidence
        means = sample.means if link.name == "identity" else np.maximum(sample.means, 1e-12)
        self.intercept = link.score(np.minimum(means, 1 - 1e-12) if link.name == "logit" else means)
        self.scores = np.repeat(self.intercept, sample.records, axis=1)
        self.freedom = 1.0
        self.variation = 0.0
        self._blocks: dict[Term | None, Block] = {}
        self._look(link.mean(self.scores))
        self.variation = self.unexplained

    def _squares(self) -> np.ndarray:
        """Return [target, line]: the weight times the mean squared residual of its rows."""
        squares = self.gradient * (self.sample.targets - self.means)
        return squares if self.sample.scatter is None else squares + self.weights * self.sample.scatter

    def _dispersion(self) -> float:
        if self.sample.is_binary and self.link.name == "logit":
            return 1.0
        return self._sum_of_squares / float(self.curvature.sum()) * self.rows / self.residual_freedom

    @property
    def residual_freedom(self) -> float:
        """The rows of evidence less the coefficients that they determine."""
        return max(self.rows - self.freedom, 0.1 * self.rows)

    @property
    def unexplained(self) -> float:
        """What is left of `variation`."""
        return self._sum_of_squares

    def _look(self, means: np.ndarray) -> None:
        self.means = means
        self.gradient = in_fixed_point(self.weights * (self.sample.targets - means))
        self.curvature = in_fixed_point(self.weights * self.link.curvature(self.sample.targets, means))
        squares = self._squares()
        self.line_noise = squares * self._shares
        self._sum_of_squares = float(squares.sum())
        unevenness = (float(self.line_noise.sum()) + 1e-300) / (self._sum_of_squares + 1e-300)
        self.noise = max(self._dispersion() * unevenness, NEGLIGIBLE * self.variation, 1e-30)

    def _deviance_of(self, means: np.ndarray) -> float:
        return float((self.weights * self.link.loss(self.sample.targets, means)).sum())

    def deviance(self, scores: np.ndarray | None = None) -> float:
        """Return that of the model, or of other scores, but for a constant."""
        return self._deviance_of(self.means if scores is None else self.link.mean(scores))

    def shift(self, effects: np.ndarray) -> None:
        """Add to the scores."""
        self.scores = self.scores + effects
        self._look(self.link.mean(self.scores))

    def add(self, term: Term) -> None:
        """Take in a term, with no effect as yet."""
        term.coefficients = np.zeros((len(self.scores), term.freedom))
        self.terms.append(term)

    def remove(self, terms: Sequence[Term]) -> None:
        """Take terms out. The intercept keeps their mean effect."""
        if not terms:
            return
        lost = np.zeros(self.scores.shape)
        for term in terms:
            lost += term.effects()
            self.terms.remove(term)
            self._blocks.pop(term, None)
        mean = (lost * self.curvature).sum(axis=1, keepdims=True) / self.curvature.sum(axis=1, keepdims=True)
        self.intercept = self.intercept + mean
        self.shift(mean - lost)

    def block_of(self, term: Term) -> Block:
        """Return the block in which the latest fit solved the term."""
        return self._blocks[None if is_joint(term) else term]

    def _gather(self) -> list[Block]:
        """Return the blocks. They are measured again once the curvature has changed much."""
        earlier = self._blocks.get(None)
        if earlier and np.abs(self.curvature - earlier.curvature).sum() > STALE * self.curvature.sum():
            self._blocks.clear()
            earlier = None
        joint = [term for term in self.terms if is_joint(term)]
        if earlier is None or earlier.terms != joint or not all(map(earlier.holds, joint)):
            self._blocks[None] = Block(self, joint, has_intercept=True, earlier=earlier)
        apart = [term for term in self.terms if not is_joint(term)]
        for term in apart:
            if term not in self._blocks or not self._blocks[term].holds(term):
                self._blocks[term] = Block(self, [term])
        return [self._blocks[key] for key in (None, *apart)]

    def _length(self, effects: np.ndarray, cost: Callable[[float], float], promised: float) -> tuple[float, np.ndarray]:
        """Return a power of two by which to scale a step so that the penalised deviance falls, and the new means."""
        if self.link.name == "identity":
            return 1.0, self.scores + effects
        before = self.deviance()

        def fall_at(length: float) -> tuple[float, np.ndarray]:
            means = self.link.mean(self.scores + length * effects)
            return round((before - self._deviance_of(means) - cost(length)) / self.noise, 4), means

        length = 1.0
        fall, means = fall_at(length)
        while fall < 0.1 * length * promised - 0.01 and length > 1e-4:
            length /= 2
            fall, means = fall_at(length)
        while fall > 1.1 * promised + 1 and 1 <= length < 4 and (further := fall_at(2 * length))[0] > fall:
            length *= 2
            fall, means = further
        return length, means

    def _solve(self, block: Block, gradient: np.ndarray, rounds: int) -> tuple[np.ndarray, np.ndarray]:
        """Return a block's change and its effects. Its information is measured again if that turns out to be stale."""
        variances = [term.variance for term in block.terms]
        change = block.solve(self, gradient, rounds)
        effects = block.effects(change, self.sample.records)
        if (self.curvature * effects**2).sum() <= 1.5 * block.size_of(change) + self.noise:
            return change, effects
        for term, variance in zip(block.terms, variances, strict=True):
            term.variance = variance
        block.measure(self)
        change = block.solve(self, gradient, rounds)
        return change, block.effects(change, self.sample.records)

    def step(self, blocks: Sequence[Block], rounds: int = 1) -> float:
        """Take a step of Newton's method through some blocks, and return about how many units of χ² it gained."""
        gradient = self.gradient
        effects = np.zeros(self.scores.shape)
        changes = []
        for block in blocks:
            change, own = self._solve(block, gradient, rounds)
            changes.append(change)
            effects += own
            if block is not blocks[-1]:
                gradient = in_fixed_point(gradient - self.curvature * own)
        pairs = list(zip(blocks, changes, strict=True))
        along = sum(float((block.used_penalties * block.coefficients(self) * change).sum()) for block, change in pairs)
        square = sum(float((block.used_penalties * change**2).sum()) for block, change in pairs)
        gain = (float((self.gradient * effects).sum()) - along) / self.noise
        length, means = self._length(effects, lambda length: length * (2 * along + length * square), gain)
        for block, change in pairs:
            block.move(self, length * change)
        self.scores = self.scores + length * effects
        self._look(means)
        return gain

    def scores_without(self, is_held_out: np.ndarray) -> np.ndarray:
        """Return about the scores that the same terms would give, had they been fitted without some lines."""
        share = float(self.weights[~is_held_out].sum()) / self.rows
        gradient = self.gradient * ~is_held_out / share
        effects = np.zeros(self.scores.shape)
        for block in self._gather():
            _, own = self._solve(block, in_fixed_point(gradient), 0)
            effects += own
            gradient = gradient - self.curvature * own
        return self.scores + effects

    def try_out(self, term: Term) -> Block:
        """Return the block of a term that is not in the model, solved on the present residuals."""
        term.coefficients = np.zeros((len(self.scores), term.freedom))
        block = Block(self, [term])
        block.move(self, block.solve(self, self.gradient, 2))
        return block

    def adopt(self, block: Block) -> None:
        """Take in the term of a block that was tried out."""
        (term,) = block.terms
        self.add(term)
        if not is_joint(term):
            self._blocks[term] = block
        self.step([block], rounds=0)

    def fit(self, max_steps: int) -> None:
        """Improve all coefficients and variances, until they settle."""
        for done in range(max_steps):
            blocks = self._gather()
            gain = self.step(blocks, rounds=2 if done == 0 else 1)
            self.freedom = math.fsum(block.freedom for block in blocks)
            if gain < max(SETTLED, SETTLED_SHARE * self.unexplained / self.noise) and done:
                break
