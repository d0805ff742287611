"""The fit of the terms by penalised likelihood. Each ridge penalty is estimated from the data, by MacKay's rule.

Small terms are solved together in the *joint block*, so that correlated columns share their credit. Each large term is
a block by itself. A step of Newton's method goes through the blocks in turn, as backfitting does.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from ..backends.algebra import round_for_exact_sums
from .axes import level_type
from .design import BasisFunctions, Design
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
        self.algebra = model.sample.algebra
        self._counts = [term.coefficient_count for term in terms] + [1] * has_intercept
        bases = [term.functions for term in terms if term.basis is not None]
        self._design = Design([*bases, model.constant] if has_intercept else bases, self.algebra)
        new = [term for term in terms if not (earlier and earlier.holds(term))]
        new_design = Design([term.functions for term in new], self.algebra) if earlier and new else None
        if earlier is None or (new_design and new_design.cost(self._design) > self._design.cost()):
            self.compute_information(model)
            return
        self._copy_information(earlier)
        if new_design:
            positions = self.positions_of(new)
            for matrix, weights in zip(self.information, self.curvature, strict=True):
                matrix[positions] = new_design.products(weights, self._design)
                matrix[:, positions] = matrix[positions].T

    def holds(self, term: Term) -> bool:
        """Return whether the block has the term with its present cells. Those change when a cut-off moves."""
        return self._cells.get(term) is term.cells

    def positions_of(self, terms: Sequence[Term]) -> np.ndarray:
        """Return the offsets of some terms' functions among all of the block's."""
        return np.concatenate([self.positions[term] for term in terms])

    def _copy_information(self, earlier: "Block") -> None:
        """Copy the information from an earlier joint block. That of the terms which it lacks is still to be set."""
        self.curvature: np.ndarray = earlier.curvature
        self.penalties = np.zeros(0)
        sources = np.full(self._design.width, -1)  # The intercept is the last function of both blocks.
        for term in filter(earlier.holds, self.terms):
            sources[self.positions[term]] = earlier.positions[term]
        self.information: np.ndarray = earlier.information[:, sources[:, None], sources]

    def compute_information(self, model: "AdditiveModel") -> None:
        """Compute the information under the model's present curvature."""
        self.curvature = curvature = model.curvature[:1] if model.link.is_linear else model.curvature
        if self.is_diagonal:
            self.information = self._project(curvature)
        else:
            self.information = np.array([self._design.products(weights) for weights in curvature])
        self.penalties = np.zeros(0)

    def _by_function(self, by_term: Sequence[float]) -> np.ndarray:
        """Return each term's value once for each of its functions, and then 0 for any intercept."""
        return np.repeat([*by_term, 0.0][: len(self._counts)], self._counts)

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
        if self.penalties.size and (np.abs(penalties - self.penalties) <= 0.1 * self.penalties).all():
            return
        self.penalties = penalties
        if self.is_diagonal:
            self.covariance = 1 / (self.information + penalties)
        else:
            self.covariance = np.array(
                [self.algebra.inverse(matrix + np.diag(penalties)) for matrix in self.information]
            )

    def _multiply(self, matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        """Return each target's vector times its matrix. All targets may share one matrix."""
        if self.is_diagonal:
            return matrices * vectors
        if len(matrices) == 1:
            return self.algebra.multiply(vectors, matrices[0])
        return np.concatenate(list(map(self.algebra.multiply, vectors[:, None], matrices)))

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
        if not self.is_diagonal:
            return self._design.project(gradient)
        (term,) = self.terms
        return term.mask(self.algebra.exact_sums_by_cell(term.cells, gradient, term.size))

    def _update_variances(self, solution: np.ndarray, penalty_groups: PenaltyGroups) -> None:
        """Apply MacKay's rule: a prior variance is the sum of squared coefficients over their degrees of freedom."""
        diagonal = self.covariance if self.is_diagonal else self.covariance.diagonal(axis1=1, axis2=2)
        freedom = np.maximum(1 - self.penalties * diagonal, 0).mean(axis=0) * len(solution)
        squares = (solution**2).sum(axis=0)
        numbers: dict[Hashable, int] = {}
        groups = [numbers.setdefault(penalty_groups(term), len(numbers)) for term in self.terms]
        group_of = np.repeat([*groups, len(numbers)][: len(self._counts)], self._counts)
        variances = np.bincount(group_of, squares) / np.maximum(np.bincount(group_of, freedom), 1e-12)
        for term, variance in zip(self.terms, variances.clip(*VARIANCE_RANGE)[groups].tolist(), strict=True):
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

    def effects(self, change: np.ndarray) -> np.ndarray:
        """Return what a change of the coefficients adds to the scores, as [target, record]."""
        return change.take(self.terms[0].cells, axis=1) if self.is_diagonal else self._design.effects(change)

    def change_without(self, model: "AdditiveModel", terms: Sequence[Term]) -> np.ndarray:
        """Return the change of the coefficients that sets some terms to 0, and lets the others make up for them."""
        positions = self.positions_of(terms)
        removed = self.coefficients(model)[:, positions]
        covariances = self.covariance.take(positions, axis=1)
        precisions = np.array([self.algebra.inverse(matrix) for matrix in covariances.take(positions, axis=2)])
        change = -self._multiply(covariances, self._multiply(precisions, removed))
        change[:, positions] = -removed
        return change

    def span(self, change: np.ndarray) -> float:
        """Return a bound on the range of what a change of the joint block's coefficients adds to the scores."""
        return self._design.span(change)

    def move(self, model: "AdditiveModel", change: np.ndarray) -> None:
        """Add a change to the coefficients. The caller must update the model's scores."""
        for term, positions in self.positions.items():
            term.coefficients = term.coefficients + change[:, positions]
        if self.has_intercept:
            model.intercept = model.intercept + change[:, -1:]


class _Step(NamedTuple):
    """A step of Newton's method at one length, and where it leads."""

    length: float
    gain: float  # as a χ²
    scores: np.ndarray
    means: np.ndarray
    deviance: float | None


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
        self.constant = BasisFunctions(np.ones((1, 1)), np.zeros(sample.records, level_type(1)))
        self.weights = sample.weights * (sample.weights.sum() / (sample.weights**2 / sample.evidence).sum())
        self.effective_rows = float(self.weights.sum())
        self._weight_per_row = self.weights / sample.evidence
        self.intercept = link.initial_intercept(sample.means)
        self.scores = np.repeat(self.intercept, sample.records, axis=1)
        self.effective_freedom = 1.0
        self.total_squares = 0.0
        self._blocks: dict[Term | None, Block] = {}  # The joint block has the key None.
        self._set_means(self.means_of(self.scores))
        self.total_squares = self.residual_squares

    @property
    def residual_freedom(self) -> float:
        """The residual degrees of freedom, but at least a tenth of the effective rows."""
        return max(self.effective_rows - self.effective_freedom, 0.1 * self.effective_rows)

    def _dispersion(self) -> float:
        if self.sample.is_binary and self.link.is_binomial:
            return 1.0
        return self.residual_squares / float(self._total_curvature.sum()) * self.effective_rows / self.residual_freedom

    def means_of(self, scores: np.ndarray) -> np.ndarray:
        """Return the expected targets under some scores."""
        return self.link.mean(scores, self.sample.algebra)

    def _set_means(self, means: np.ndarray, deviance: float | None = None) -> None:
        """Set the expected targets, and everything that follows from the residuals. Give their deviance if known."""
        sample = self.sample
        self.means = means
        self._deviance = deviance
        self._cell_sums: dict[int, tuple[np.ndarray, np.ndarray, np.ndarray]] = {}  # by the id of the cells
        residuals = sample.targets - means
        self.gradient = round_for_exact_sums(self.weights * residuals)
        self.curvature = round_for_exact_sums(self.weights * self.link.curvature(sample.targets, means))
        self._total_curvature = self.curvature.sum(axis=1, keepdims=True)
        squares = self.gradient * residuals
        if sample.within_variance is not None:
            squares = squares + self.weights * sample.within_variance
        self.gradient_variance = squares * self._weight_per_row
        self.residual_squares = float(squares.sum())
        unevenness = (float(self.gradient_variance.sum()) + 1e-300) / (self.residual_squares + 1e-300)
        self.noise = max(self._dispersion() * unevenness, MIN_NOISE_SHARE * self.total_squares, 1e-30)

    def cell_sums(self, cells: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the sums of the gradient and of the curvature, each as [target, cell], given each record's cell."""
        if id(cells) not in self._cell_sums:
            gradient = self.sample.algebra.exact_sums_by_cell(cells, self.gradient, size)
            # Holding the cells keeps their id from being reused.
            self._cell_sums[id(cells)] = cells, gradient, self.curvature_by_cell(cells, size)
        return self._cell_sums[id(cells)][1:]

    def curvature_by_cell(self, cells: np.ndarray, size: int) -> np.ndarray:
        """Return the sums of the curvature as [target, cell], given each record's cell."""
        return self.sample.algebra.exact_sums_by_cell(cells, self.curvature, size)

    def mean_effect(self, effects: np.ndarray) -> np.ndarray:
        """Return the mean of effects[target, record], weighted by the curvature, as [target, 1]."""
        return (effects * self.curvature).sum(axis=1, keepdims=True) / self._total_curvature

    def _deviance_of(self, means: np.ndarray) -> float:
        return float((self.weights * self.link.loss(self.sample.targets, means, self.sample.algebra)).sum())

    def deviance(self, scores: np.ndarray | None = None) -> float:
        """Return the deviance, up to a constant, of the model's own scores or of the given ones."""
        if scores is not None and scores is not self.scores:
            return self._deviance_of(self.means_of(scores))
        if self._deviance is None:
            self._deviance = self._deviance_of(self.means)
        return self._deviance

    def shift(self, effects: np.ndarray) -> None:
        """Add effects[target, record] to the scores. The caller must make the terms agree."""
        self.scores = self.scores + effects
        self._set_means(self.means_of(self.scores))

    def add(self, term: Term) -> None:
        """Add a term, with coefficients of 0 until the next fit."""
        term.coefficients = np.zeros((len(self.scores), term.coefficient_count))
        self.terms.append(term)

    def remove(self, terms: Sequence[Term]) -> None:
        """Remove some terms of the latest fit. The others make up for them at once, so that no search sees a gap."""
        if not terms:
            return
        effects = np.zeros(self.scores.shape)
        for term in terms:
            self.sample.algebra.add_from_table(term.table(), term.cells, effects)
        mean = self.mean_effect(effects)
        shift = mean - effects
        if joint_terms := list(filter(is_joint, terms)):
            block = self._blocks[None]
            change = block.change_without(self, joint_terms)
            for term in joint_terms:
                self.sample.algebra.add_from_table(-term.table(), term.cells, effects)
            other_mean = self.mean_effect(effects)
            with_change = block.effects(change) + other_mean - effects
            # The change goes by the curvature, which misleads where probabilities are near 0 or 1.
            loss = self.deviance(self.scores + with_change) - self.deviance(self.scores + shift)
            if round(loss / self.noise, 4) < 0:
                block.move(self, change)
                mean, shift = other_mean, with_change
        for term in terms:
            self.terms.remove(term)
            self._blocks.pop(term, None)
        self.intercept = self.intercept + mean
        self.shift(shift)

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

    def _line_search(self, effects: np.ndarray, penalty_rise: Callable[[float], float], predicted_gain: float) -> _Step:
        """Return a step, scaled by a power of two so that the penalised deviance falls.

        Args:
            effects: What the full step adds to the scores.
            penalty_rise: A function that gives the rise of the penalty at a step length.
            predicted_gain: The χ² that the full step gains by the quadratic approximation.
        """
        if self.link.is_linear:
            scores = self.scores + effects
            return _Step(1.0, predicted_gain, scores, scores, None)

        def step_of(length: float) -> _Step:
            scores = self.scores + length * effects
            means = self.means_of(scores)
            deviance = self._deviance_of(means)
            gain = round((self.deviance() - deviance - penalty_rise(length)) / self.noise, 4)
            return _Step(length, gain, scores, means, deviance)

        step = step_of(1.0)
        while step.gain < 0.1 * step.length * predicted_gain - 0.01 and step.length > 1e-4:
            step = step_of(step.length / 2)
        while step.gain > 1.1 * predicted_gain + 1 and 1 <= step.length < 4:
            doubled = step_of(2 * step.length)
            if doubled.gain <= step.gain:
                break
            step = doubled
        return step

    def _solve(self, block: Block, gradient: np.ndarray, variance_updates: int) -> tuple[np.ndarray, np.ndarray]:
        """Return a block's step and its effects. If the information proves too low, compute it and solve again."""
        variances = [term.variance for term in block.terms]
        change = block.solve(self, gradient, variance_updates)
        effects = block.effects(change)
        if np.einsum("tr,tr->", self.curvature * effects, effects) <= 1.5 * block.sum_of_squares(change) + self.noise:
            return change, effects
        for term, variance in zip(block.terms, variances, strict=True):
            term.variance = variance
        block.compute_information(self)
        change = block.solve(self, gradient, variance_updates)
        return change, block.effects(change)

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
        step = self._line_search(effects, lambda length: length * (2 * linear + length * quadratic), gain)
        for block, change in steps:
            block.move(self, step.length * change)
        self.scores = step.scores
        self._set_means(step.means, step.deviance)
        return gain

    def fit(self, max_steps: int) -> None:
        """Improve all coefficients and prior variances, until they converge or the steps run out."""
        for done in range(max_steps):
            blocks = self._current_blocks()
            gain = self._newton_step(blocks, variance_updates=2 if done == 0 else 1)
            self.effective_freedom = math.fsum(block.effective_freedom for block in blocks)
            if gain < MIN_GAIN or (done > 0 and gain < MIN_GAIN_SHARE * self.residual_squares / self.noise):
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
