"""The learnt surrogate, and `learn`, which chooses its link and runs the learner."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..common.forking import cached_property
from ..encoding.cycles import CYCLES
from .axes import Axis
from .duplicate_columns import find_duplicates, share_among_duplicates
from .formula import formula_terms
from .learner import Learner
from .links import IdentityLink, Link, link_named
from .main_effects import PreparedColumn
from .penalised_fit import AdditiveModel
from .rounding import with_labels_rounded
from .sample import Sample
from .significance import CERTAIN, EffectTest
from .terms import Term, cells_of, cells_on

MAX_NEGATIVE_SHARE = 0.25  # The log replaces a link that predicts a larger share of a positive target below 0.
MIN_CONVEXITY = 3.0  # the z score of the residuals' upward curve from which the log link is tried


class LearnerOptions(NamedTuple):
    """The user's choices that concern the learner."""

    link: str = "auto"
    max_columns: int | None = None  # the greatest number of columns to use; None for no limit
    forced: Collection[int] = ()  # the positions of the columns that count toward that limit, whatever they add
    has_trees: bool = True


@dataclass(frozen=True)
class Surrogate:
    """A fitted sum of tables. The expected target is origin + scale × link.mean(intercept + the terms' effects)."""

    sample: Sample
    link: Link
    intercept: np.ndarray  # [target, 1]
    terms: Sequence[Term]
    columns: dict[int, PreparedColumn]  # the columns that have been prepared so far; `column` gives any of them
    effect_tests: dict[int, EffectTest]  # the strongest test of each column that has a term, by position
    origin: float = 0.0
    scale: float = 1.0
    # For each column that the limit on their number left out: the share of the target's variance that it would add.
    forgone_shares: dict[int, float] = field(default_factory=dict)
    # For each cut-off that more rows could still move: its column's position, and the ends of an interval around it.
    uncertain_cut_offs: Sequence[tuple[int, float, float]] = ()
    is_formula: bool = False  # whether the table is a formula, whose targets the terms give exactly
    design_effects: dict[int, float] = field(default_factory=dict)  # as in `Learner`

    def predict(self, sample: Sample) -> np.ndarray:
        """Return the expected targets of another sample as [target, record], within the range of the fitted ones."""
        levels: dict[Axis, np.ndarray] = {}
        scores = np.repeat(self.intercept, sample.records, axis=1)
        for term in self.terms:
            levels |= {axis: axis.read(sample.candidates[axis.column]) for axis in term.axes if axis not in levels}
            cells = cells_of([levels[axis] for axis in term.axes], [axis.size for axis in term.axes])
            scores += term.table().take(cells, axis=1)
        fitted_targets = self.sample.targets
        return (self.origin + self.scale * self.link.mean(scores)).clip(fitted_targets.min(), fitted_targets.max())

    def column(self, position: int) -> PreparedColumn:
        """Return the prepared column at a position, preparing it now if the learner did not."""
        if position not in self.columns:
            self.columns[position] = PreparedColumn(position, self.sample)
        return self.columns[position]

    def has_cycles(self, position: int) -> bool:
        """Return whether a column of timestamps acts through its hour, weekday or month."""
        return any(axis.column == position and axis.part in CYCLES for term in self.terms for axis in term.axes)

    @cached_property
    def variances(self) -> dict[Term, float]:
        """The variance of each term's effect over the sample, added up over the targets."""
        variances = {}
        for term in self.terms:
            shares = self.sample.shares_by_cell(cells_on(term.axes), term.size)  # Too many to keep.
            table = term.table()
            variances[term] = float((shares * (table - (shares * table).sum(axis=1, keepdims=True)) ** 2).sum())
        return variances

    @property
    def ranked_positions(self) -> list[int]:
        """The positions of the columns that have a term, by falling variance. A term's columns share its variance."""
        totals = dict.fromkeys(sorted(self.effect_tests), 0.0)
        for term, variance in self.variances.items():
            for position in term.columns:
                totals[position] += variance / len(term.columns)
        return sorted(totals, key=lambda position: -float(np.float32(totals[position])))


class _MainEffectFit(NamedTuple):
    """A learner that has fitted the main effects, with the origin and the scale of its standardised targets."""

    learner: Learner
    origin: float
    scale: float

    def gcv_error(self, unit: float) -> float:
        """Return the squared error by generalised cross-validation, up to a factor, with the target in this unit."""
        model = self.learner.model
        squares = (model.weights * (model.sample.targets - model.means) ** 2).sum()
        return float(squares) * (self.scale / unit / model.residual_freedom) ** 2


def _residuals_are_convex(model: AdditiveModel) -> bool:
    """Return whether the residuals rise with the squared scores, as they do where effects multiply (Tukey's test)."""
    squares = model.scores**2
    products = model.gradient * (squares - np.average(squares[0], weights=model.weights))
    return bool(products.sum() > MIN_CONVEXITY * np.sqrt((products**2 / model.sample.evidence).sum()))


def _fit_main_effects(sample: Sample, link_option: str, positions: Sequence[int]) -> _MainEffectFit:
    """Fit the main effects of some columns under the link that was asked for or, for "auto", the one that fits best."""
    prepared: dict[int, PreparedColumn] = {}

    def fit_under(name: str) -> _MainEffectFit:
        link = link_named(name, sums_to_one=sample.sums_to_one)
        standardised, origin, scale = link.standardise(sample)
        learner = Learner(standardised, link, positions, prepared)
        learner.fit_main_effects()
        return _MainEffectFit(learner, origin, scale)

    if link_option != "auto":
        return fit_under(link_option)
    if sample.are_probabilities:
        return fit_under("logit")
    additive = fit_under("identity")
    if sample.targets.min() < 0 or not _residuals_are_convex(additive.learner.model):
        return additive
    return min(additive, fit_under("log"), key=lambda fit: fit.gcv_error(additive.scale))


def _as_formula(sample: Sample, options: LearnerOptions) -> Surrogate | None:
    """Return the exact surrogate of a whole table, or None if the table is no formula or the options rule it out."""
    if options.link not in ("auto", IdentityLink.name) or not (formula := formula_terms(sample)):
        return None
    intercept, terms = formula
    effect_tests = {position: CERTAIN for term in terms for position in term.columns}
    if options.max_columns is not None and len({*effect_tests, *options.forced}) > options.max_columns:
        return None
    return Surrogate(sample, IdentityLink(), intercept, terms, {}, effect_tests, is_formula=True)


def learn(sample: Sample, options: LearnerOptions, *, is_whole: bool = False) -> Surrogate:
    """Learn a surrogate from a sample.

    Args:
        is_whole: Whether the sample has every record of the table. Only then can it be recognised as a formula.
    """
    if is_whole and (formula := _as_formula(sample, options)):
        return formula
    if options.max_columns is None or options.max_columns >= len(sample.candidates):
        duplicates = find_duplicates(sample)
    else:  # Each duplicate counts toward the limit, so the learner must see them all.
        duplicates = {position: [position] for position in range(len(sample.candidates))}
    learner, origin, scale = _fit_main_effects(sample, options.link, list(duplicates))
    learner.search()
    model = learner.model
    negative_share = np.average(origin + scale * model.means[0] < 0, weights=sample.weights)
    if options.link == "auto" and sample.targets.min() > 0 and negative_share > MAX_NEGATIVE_SHARE:
        return learn(sample, options._replace(link="log"))
    forgone_shares = learner.limit_columns(options.max_columns, options.forced)
    if options.has_trees:
        learner.boost()
    return Surrogate(
        sample=sample,
        link=model.link,
        intercept=model.intercept,
        terms=list(share_among_duplicates(with_labels_rounded(model), duplicates)),
        columns=learner.columns,
        effect_tests={position: test for first, test in learner.effect_tests.items() for position in duplicates[first]},
        origin=origin,
        scale=scale,
        forgone_shares=forgone_shares,
        uncertain_cut_offs=learner.cut_offs.uncertain_intervals(),
        design_effects=learner.design_effects,
    )
