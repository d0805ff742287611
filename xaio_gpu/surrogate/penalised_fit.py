"""The fit of the terms by penalised likelihood. Each ridge penalty is estimated from the data, by MacKay's rule.

Small terms are solved together in the *joint block*, so that correlated columns share their credit. Each large term is
a block by itself. A step of Newton's method goes through the blocks in turn, as backfitting does.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence

import numpy as np

from ..backends.algebra import BasisFunctions, round_for_exact_sums, sums_by_cell
from .links import Link
from .sample import Sample
from .terms import Term, TermKind

MAX_JOINT_FUNCTIONS = 4  # An interaction with more functions is a block by itself.
MIN_NOISE_SHARE = 1e-6  # the least noise, over the total sum of squares, so that rounding errors are never significant
MAX_CURVATURE_CHANGE = 0.5  # The information is computed again once the curvature has changed by this share.
MIN_GAIN = 0.5  # A fit has converged once a step gains less χ² than this,
MIN_GAIN_SHARE = 1e-3  # or less than this share of the residual sum of squares.
VARIANCE_RANGE = (1e-12, 1e4)  # the least and the greatest prior variance, for a standardised target

PenaltyGroups = Callable[[Term], Hashable]
"""A function that gives the same key to all terms that are to share one prior variance."""


def is_joint(term: Term) -> bool:
    """Return whether a term is small enough to be solved in the joint block."""
    return term.basis is not None and (
        term.kind is not TermKind.INTERACTION or term.coefficient_count <= MAX_JOINT_FUNCTIONS
    )


class Block:
    """Terms that are solved together, in one ridge regression. The joint block has the intercept as its last function.

    Args:
        earlier: An earlier joint block, whose information is reused for the terms that both have.

    Attributes:
        positions: The offsets of each term's functions among all of the block's.
        is_diagonal: Whether the block is one term without a basis, so that its matrices are diagonal.
        information: The matrix XᵀWX as [target, function, function], or its diagonal as [target, function]. Under a
            linear link, all targets share one.
        curvature: The weights W with which the information was computed, as [target, record].
        penalties: The ridge of each function, as it was when the covariance was computed.
        covariance: The inverse of the information plus the penalties, in the shape of the information.
        effective_freedom: The effective degrees of freedom for each target, as of the latest update of the variances.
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
        ends = np.cumsum([0, *(term.coefficient_count for term in terms)])
        self.positions = {term: np.arange(ends[k], ends[k + 1]) for k, term in enumerate(terms)}
        self.is_diagonal = not has_intercept and terms[0].basis is None
        if earlier:
            self._reuse_information(earlier, model)
        else:
            self.compute_information(model)

    def holds(self, term: Term) -> bool:
        """Return whether the block has the term with its present cells. Those change when a cut-off moves."""
        return self._cells.get(term) is term.cells

    def positions_of(self, terms: Sequence[Term]) -> np.ndarray:
        """Return the offsets of some terms' functions among all of the block's."""
        return np.concatenate([self.positions[term] for term in terms])

    def _reuse_information(self, earlier: "Block", model: "AdditiveModel") -> None:
        """Copy the information from an earlier joint block, and compute it only for the terms which that lacks."""
        self.curvature: np.ndarray = earlier.curvature
        self.penalties = np.zeros(0)
        size = sum(term.coefficient_count for term in self.terms) + 1
        sources = np.full(size, -1)  # The intercept is the last function of both blocks.
        for term in filter(earlier.holds, self.terms):
            sources[self.positions[term]] = earlier.positions[term]
        self.information: np.ndarray = earlier.information[:, sources[:, None], sources]
        if new := [term for term in self.terms if not earlier.holds(term)]:
            positions = self.positions_of(new)
            functions = [*(term.functions for term in self.terms), model.constant]
            for matrix, weights in zip(self.information, self.curvature, strict=True):
                matrix[positions] = model.sample.algebra.weighted_products(
                    [term.functions for term in new], weights, functions
                )
                matrix[:, positions] = matrix[positions].T

    def compute_information(self, model: "AdditiveModel") -> None:
        """Compute the information under the model's present curvature."""
        algebra = model.sample.algebra
        self.curvature = curvature = model.curvature[:1] if model.link.is_linear else model.curvature
        if self.has_intercept:
            functions = [*(term.functions for term in self.terms), model.constant]
            information = np.array([algebra.weighted_products(functions, weights) for weights in curvature])
        else:
            (term,) = self.terms
            information = sums_by_cell(term.cells, curvature, term.size)
            if term.basis is None:
                information = term.project(information)
            else:
                functions = [BasisFunctions(term.basis, np.arange(term.size))]
                information = np.array([algebra.weighted_products(functions, weights) for weights in information])
        self.information = information
        self.penalties = np.zeros(0)

    def _by_function(self, by_term: Sequence[float]) -> np.ndarray:
        """Return each term's value once for each of its functions, and then 0 for any intercept."""
        parts = [np.full(term.coefficient_count, value) for term, value in zip(self.terms, by_term, strict=True)]
        if self.has_intercept:
            parts.append(np.zeros(1))
        return np.concatenate(parts)

    def _present_penalties(self, noise: float) -> np.ndarray:
        """Return the ridge of each function: the noise over its term's prior variance, plus its relative ridge."""
        penalties = self._by_function([noise / term.variance for term in self.terms])
        if self.is_diagonal:
            return penalties
        relative = self._by_function([term.relative_ridge for term in self.terms])
        return penalties + (relative + 1e-10) * self.information.diagonal(axis1=1, axis2=2).max(axis=0) + 1e-12

    def _update_covariance(self, model: "AdditiveModel") -> None:
        """Compute the covariance again, unless no penalty has changed by more than a tenth."""
        penalties = self._present_penalties(model.noise)
        if self.penalties.size and np.allclose(penalties, self.penalties, rtol=0.1, atol=0):
            return
        self.penalties = penalties
        if self.is_diagonal:
            self.covariance = 1 / (self.information + penalties)
        else:
            inverse = model.sample.algebra.inverse
            self.covariance = np.array([inverse(matrix + np.diag(penalties)) for matrix in self.information])

    def _multiply(self, matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        """Return each target's matrix times its vector. Unlike `@`, this adds in the same order on every machine."""
        return matrices * vectors if self.is_diagonal else (matrices * vectors[:, None, :]).sum(axis=2)

    def sum_of_squares(self, coefficients: np.ndarray) -> float:
        """Return the sum of the squared effects of coefficients[target, function], weighted by the curvature."""
        return float((coefficients * self._multiply(self.information, coefficients)).sum())

    def coefficients(self, model: "AdditiveModel") -> np.ndarray:
        """Return the present coefficients of all the block's functions, as [target, function]."""
        parts = [term.coefficients for term in self.terms]
        if self.has_intercept:
            parts.append(model.intercept)
        return np.hstack(parts)

    def _project(self, gradient: np.ndarray) -> np.ndarray:
        """Return the inner products of gradient[target, record] with the functions, as [target, function]."""
        examples = {id(term.cells): term for term in self.terms}  # A column's line and curves share their cells.
        sums = {key: sums_by_cell(term.cells, gradient, term.size) for key, term in examples.items()}
        parts = [term.project(sums[id(term.cells)]) for term in self.terms]
        if self.has_intercept:
            parts.append(gradient.sum(axis=1, keepdims=True))
        return np.hstack(parts)

    def _update_variances(self, solution: np.ndarray, penalty_groups: PenaltyGroups) -> None:
        """Apply MacKay's rule: a prior variance is the sum of squared coefficients over their degrees of freedom."""
        diagonal = self.covariance if self.is_diagonal else self.covariance.diagonal(axis1=1, axis2=2)
        freedom = np.maximum(1 - self.penalties * diagonal, 0).mean(axis=0) * len(solution)
        squares = (solution**2).sum(axis=0)
        groups = defaultdict(list)
        for term in self.terms:
            groups[penalty_groups(term)].append(term)
        for terms in groups.values():
            positions = self.positions_of(terms)
            variance = float(np.clip(squares[positions].sum() / max(freedom[positions].sum(), 1e-12), *VARIANCE_RANGE))
            for term in terms:
                term.variance = variance
        self.effective_freedom = float(freedom.sum()) / len(solution)

    def solve(self, model: "AdditiveModel", gradient: np.ndarray, variance_updates: int) -> np.ndarray:
        """Return Newton's step for the coefficients, after updating the terms' prior variances so many times."""
        present = self.coefficients(model)
        projected = self._project(gradient)
        for done in range(variance_updates + 1):
            self._update_covariance(model)
            change = self._multiply(self.covariance, projected - self.penalties * present)
            if done < variance_updates:
                self._update_variances(present + change, model.penalty_groups)
        return change

    def effects(self, change: np.ndarray, records: int) -> np.ndarray:
        """Return what a change of the coefficients adds to the scores, as [target, record]."""
        tables: dict[int, tuple[np.ndarray, np.ndarray]] = {}  # Terms that share their cells need only one look-up.
        for term, positions in self.positions.items():
            earlier, _ = tables.get(id(term.cells), (0.0, None))
            tables[id(term.cells)] = earlier + term.table(change[:, positions]), term.cells
        effects = np.zeros((len(change), records)) + (change[:, -1:] if self.has_intercept else 0.0)
        for table, cells in tables.values():
            effects += table.take(cells, axis=1)
        return effects

    def move(self, model: "AdditiveModel", change: np.ndarray) -> None:
        """Add a change to the coefficients. The caller must update the model's scores."""
        for term, positions in self.positions.items():
            term.coefficients = term.coefficients + change[:, positions]
        if self.has_intercept:
            model.intercept = model.intercept + change[:, -1:]


class AdditiveModel:
    """The surrogate while it is being fitted to a standardised target. Arrays are [target, record] unless noted.

    Attributes:
        weights: The weights as [record], scaled so that a weight of Σw²/Σw counts as one row.
        effective_rows: The sum of those weights, which is Kish's effective sample size.
        scores: The linear predictor: the sum of the intercept and the terms.
        means: The expected targets under those scores.
        gradient: The gradient of the log-likelihood with respect to the scores: the weight times the residual.
        curvature: The working weights: the weight times the link's curvature.
        gradient_variance: The variance of the gradient, as each record's own residual estimates it.
        noise: The variance of a sum of the gradient, over the sum of the curvature. It is the dispersion, corrected for
            uneven weights and evidence. A gain in deviance, divided by it, is a χ².
        residual_squares: The weighted sum of the squared residuals, as one number.
        total_squares: The residual sum of squares of the intercept alone.
        effective_freedom: The effective degrees of freedom for each target, as of the latest `fit`.
    """

    def __init__(self, sample: Sample, link: Link, penalty_groups: PenaltyGroups) -> None:
        self.sample = sample
        self.link = link
        self.penalty_groups = penalty_groups
        self.terms: list[Term] = []
        self.constant = BasisFunctions(np.ones((1, 1)), np.zeros(sample.records, np.intp))
        self.weights = sample.weights * (sample.weights.sum() / (sample.weights**2 / sample.evidence).sum())
        self.effective_rows = float(self.weights.sum())
        self._weight_per_row = self.weights / sample.evidence
        self.intercept = link.initial_intercept(sample.means)
        self.scores = np.repeat(self.intercept, sample.records, axis=1)
        self.effective_freedom = 1.0
        self.total_squares = 0.0
        self._blocks: dict[Term | None, Block] = {}  # The joint block has the key None.
        self._set_means(link.mean(self.scores))
        self.total_squares = self.residual_squares

    @property
    def residual_freedom(self) -> float:
        """The residual degrees of freedom, but at least a tenth of the effective rows."""
        return max(self.effective_rows - self.effective_freedom, 0.1 * self.effective_rows)

    def _dispersion(self) -> float:
        if self.sample.is_binary and self.link.is_binomial:
            return 1.0
        return self.residual_squares / float(self.curvature.sum()) * self.effective_rows / self.residual_freedom

    def _set_means(self, means: np.ndarray) -> None:
        """Set the expected targets, and everything that follows from the residuals."""
        sample = self.sample
        self.means = means
        self.gradient = round_for_exact_sums(self.weights * (sample.targets - means))
        self.curvature = round_for_exact_sums(self.weights * self.link.curvature(sample.targets, means))
        squares = self.gradient * (sample.targets - means)
        if sample.within_variance is not None:
            squares = squares + self.weights * sample.within_variance
        self.gradient_variance = squares * self._weight_per_row
        self.residual_squares = float(squares.sum())
        unevenness = (float(self.gradient_variance.sum()) + 1e-300) / (self.residual_squares + 1e-300)
        self.noise = max(self._dispersion() * unevenness, MIN_NOISE_SHARE * self.total_squares, 1e-30)

    def cell_sums(self, cells: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the sums of the gradient and of the curvature, each as [target, cell], given each record's cell."""
        return sums_by_cell(cells, self.gradient, size), self.curvature_by_cell(cells, size)

    def curvature_by_cell(self, cells: np.ndarray, size: int) -> np.ndarray:
        """Return the sums of the curvature as [target, cell], given each record's cell."""
        return sums_by_cell(cells, self.curvature, size)

    def mean_effect(self, effects: np.ndarray) -> np.ndarray:
        """Return the mean of effects[target, record], weighted by the curvature, as [target, 1]."""
        return (effects * self.curvature).sum(axis=1, keepdims=True) / self.curvature.sum(axis=1, keepdims=True)

    def _deviance_of(self, means: np.ndarray) -> float:
        return float((self.weights * self.link.loss(self.sample.targets, means)).sum())

    def deviance(self, scores: np.ndarray | None = None) -> float:
        """Return the deviance, up to a constant, of the model's own scores or of the given ones."""
        return self._deviance_of(self.means if scores is None else self.link.mean(scores))

    def shift(self, effects: np.ndarray) -> None:
        """Add effects[target, record] to the scores. The caller must make the terms agree."""
        self.scores = self.scores + effects
        self._set_means(self.link.mean(self.scores))

    def add(self, term: Term) -> None:
        """Add a term, with coefficients of 0 until the next fit."""
        term.coefficients = np.zeros((len(self.scores), term.coefficient_count))
        self.terms.append(term)

    def remove(self, terms: Sequence[Term]) -> None:
        """Remove some terms. The intercept takes over their mean effect."""
        if not terms:
            return
        effects = np.zeros(self.scores.shape)
        for term in terms:
            effects += term.effects()
            self.terms.remove(term)
            self._blocks.pop(term, None)
        mean = self.mean_effect(effects)
        self.intercept = self.intercept + mean
        self.shift(mean - effects)

    def block_of(self, term: Term) -> Block:
        """Return the block in which the latest fit solved the term."""
        return self._blocks[None if is_joint(term) else term]

    def _current_blocks(self) -> list[Block]:
        """Return the blocks, the joint one first. Make any anew whose terms or curvature have changed."""
        earlier = self._blocks.get(None)
        if earlier and np.abs(self.curvature - earlier.curvature).sum() > MAX_CURVATURE_CHANGE * self.curvature.sum():
            self._blocks.clear()
            earlier = None
        joint = [term for term in self.terms if is_joint(term)]
        if earlier is None or earlier.terms != joint or not all(map(earlier.holds, joint)):
            self._blocks[None] = Block(self, joint, has_intercept=True, earlier=earlier)
        separate = [term for term in self.terms if not is_joint(term)]
        for term in separate:
            if term not in self._blocks or not self._blocks[term].holds(term):
                self._blocks[term] = Block(self, [term])
        return [self._blocks[key] for key in (None, *separate)]

    def _line_search(
        self, effects: np.ndarray, penalty_rise: Callable[[float], float], predicted_gain: float
    ) -> tuple[float, np.ndarray]:
        """Return a power of two by which to scale a step so that the penalised deviance falls, and the new means.

        Args:
            effects: What the full step adds to the scores.
            penalty_rise: A function that gives the rise of the penalty at a step length.
            predicted_gain: The χ² that the full step gains by the quadratic approximation.
        """
        if self.link.is_linear:
            return 1.0, self.scores + effects
        before = self.deviance()

        def gain_at(length: float) -> tuple[float, np.ndarray]:
            means = self.link.mean(self.scores + length * effects)
            return round((before - self._deviance_of(means) - penalty_rise(length)) / self.noise, 4), means

        length = 1.0
        gain, means = gain_at(length)
        while gain < 0.1 * length * predicted_gain - 0.01 and length > 1e-4:
            length /= 2
            gain, means = gain_at(length)
        while gain > 1.1 * predicted_gain + 1 and 1 <= length < 4 and (doubled := gain_at(2 * length))[0] > gain:
            length *= 2
            gain, means = doubled
        return length, means

    def _solve(self, block: Block, gradient: np.ndarray, variance_updates: int) -> tuple[np.ndarray, np.ndarray]:
        """Return a block's step and its effects. If the information proves too low, compute it and solve again."""
        variances = [term.variance for term in block.terms]
        change = block.solve(self, gradient, variance_updates)
        effects = block.effects(change, self.sample.records)
        if (self.curvature * effects**2).sum() <= 1.5 * block.sum_of_squares(change) + self.noise:
            return change, effects
        for term, variance in zip(block.terms, variances, strict=True):
            term.variance = variance
        block.compute_information(self)
        change = block.solve(self, gradient, variance_updates)
        return change, block.effects(change, self.sample.records)

    def _newton_step(self, blocks: Sequence[Block], variance_updates: int) -> float:
        """Take one step of Newton's method through some blocks, and return the χ² that it was predicted to gain."""
        gradient = self.gradient
        effects = np.zeros(self.scores.shape)
        steps = []
        for block in blocks:
            change, block_effects = self._solve(block, gradient, variance_updates)
            steps.append((block, change))
            effects += block_effects
            if block is not blocks[-1]:
                gradient = round_for_exact_sums(gradient - self.curvature * block_effects)
        # The penalty is quadratic in the step's length.
        linear = sum(float((block.penalties * block.coefficients(self) * change).sum()) for block, change in steps)
        quadratic = sum(float((block.penalties * change**2).sum()) for block, change in steps)
        gain = (float((self.gradient * effects).sum()) - linear) / self.noise
        length, means = self._line_search(effects, lambda length: length * (2 * linear + length * quadratic), gain)
        for block, change in steps:
            block.move(self, length * change)
        self.scores = self.scores + length * effects
        self._set_means(means)
        return gain

    def fit(self, max_steps: int) -> None:
        """Improve all coefficients and prior variances, until they converge or the steps run out."""
        for done in range(max_steps):
            blocks = self._current_blocks()
            gain = self._newton_step(blocks, variance_updates=2 if done == 0 else 1)
            self.effective_freedom = math.fsum(block.effective_freedom for block in blocks)
            if done > 0 and gain < max(MIN_GAIN, MIN_GAIN_SHARE * self.residual_squares / self.noise):
                break

    def scores_without(self, is_held_out: np.ndarray) -> np.ndarray:
        """Return the scores that the same terms would give if fitted without some records, by one Newton step."""
        kept_share = float(self.weights[~is_held_out].sum()) / self.effective_rows
        gradient = self.gradient * ~is_held_out / kept_share
        effects = np.zeros(self.scores.shape)
        for block in self._current_blocks():
            _, block_effects = self._solve(block, round_for_exact_sums(gradient), variance_updates=0)
            effects += block_effects
            gradient = gradient - self.curvature * block_effects
        return self.scores + effects

    def try_out(self, term: Term) -> Block:
        """Fit a new term to the present residuals, and return its block. The model does not change."""
        term.coefficients = np.zeros((len(self.scores), term.coefficient_count))
        block = Block(self, [term])
        block.move(self, block.solve(self, self.gradient, variance_updates=2))
        return block

    def adopt(self, block: Block) -> None:
        """Add the term of a block that `try_out` returned, and fit its coefficients."""
        (term,) = block.terms
        self.add(term)
        if not is_joint(term):
            self._blocks[term] = block
        self._newton_step([block], variance_updates=0)
