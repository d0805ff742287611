"""The link functions, on whose scale the surrogate's tables add up. Each link is a subclass of `Link`.

To add a link:

1. Subclass `Link`, and list the class in `_LINK_CLASSES`. Define `name` and the methods that raise NotImplementedError,
   and check that the defaults of the other members suit it. Take `exp` and `log` from
   `backends/portable_math.py`.
2. `Explainer`, the command's `--link` and the saved file then accept its name. `link="auto"` picks it only if you add a
   rule to `_fit_main_effects` in `surrogate.py`.
3. Name it in the docstrings of `Explainer` and `Explanation.link`, and in docs/api.md and docs/method.md. For an
   amount, `report/findings.py` calls the deviance of a link that is not linear Poisson's.
4. Give it a number in `kernels/packed_conversion.py` and `shapley/target_units.py`, and write its `point_at` in
   `kernels/conversions.py` and `conversions.cu`. The tests compare those with the plain version here.

Two things are assumed of every link. It is canonical, so the variance of a target is proportional to `slope`, and the
gradient of the log-likelihood is the residual. Any other link, such as the probit, also needs its own factor in the
gradients of `penalised_fit.py` and `boosting.py`. And for two classes, the score of one is minus the score of the
other, because only one of them is fitted; `Explanation.link_base_values` relies on that.
"""

from functools import reduce
from typing import ClassVar, NamedTuple

import numpy as np

from ..backends.algebra import PLAIN_ALGEBRA, Algebra
from ..backends.portable_math import exp, log
from ..common.errors import Option, OptionError
from ..encoding.target_form import TargetForm
from .sample import Sample

MAX_NEWTON_STEP = 8  # the largest change of score that one record can call for
MAX_MOVE = 18.0  # the largest distance of a row's score from the base value's, on a logarithmic scale
MIN_MEAN = 1e-12  # how close a mean may come to a bound at which its score would be infinite


class LinkPoint(NamedTuple):
    """Points on the curve of the inverse link. Each array is [target, row]."""

    moves: np.ndarray  # the score less the base value's score; under the softmax, ln(mean / base value)
    means: np.ndarray
    slopes: np.ndarray  # the derivative of the mean with respect to the move


class Link:
    """A link function, with the likelihood that goes with it. Arrays have the targets on their first axis."""

    name: ClassVar[str]
    is_linear: ClassVar[bool] = False  # whether the score is the mean, so that the fit is by least squares
    is_binomial: ClassVar[bool] = False  # whether targets of 0 and 1 have a known dispersion of 1
    is_softmax: ClassVar[bool] = False  # whether each mean depends on the scores of all targets

    def objection(self, form: TargetForm) -> str | None:
        """Return why the link does not suit a target, in words that follow the target's name. None if it suits."""
        raise NotImplementedError

    def standardise(self, sample: Sample) -> tuple[Sample, float, float]:
        """Return the sample with targets of about unit size, and the origin and the scale that lead back."""
        raise NotImplementedError

    def mean(self, scores: np.ndarray, algebra: Algebra = PLAIN_ALGEBRA) -> np.ndarray:
        """Return the means that have these scores: the inverse link."""
        raise NotImplementedError

    def score(self, means: np.ndarray) -> np.ndarray:
        """Return the scores of these means: the link itself."""
        raise NotImplementedError

    def slope(self, means: np.ndarray) -> np.ndarray:
        """Return the derivative of each mean with respect to its score."""
        raise NotImplementedError

    def loss(self, targets: np.ndarray, means: np.ndarray, algebra: Algebra = PLAIN_ALGEBRA) -> np.ndarray:
        """Return each record's deviance, up to a constant. It only decides between choices, so it may be rough."""
        raise NotImplementedError

    def clip_means(self, means: np.ndarray) -> np.ndarray:
        """Return the base values, moved just inside the range in which their scores are finite."""
        return means

    def initial_intercept(self, means: np.ndarray) -> np.ndarray:
        """Return the intercept of the model without terms, given the means of the standardised targets."""
        return self.score(self.clip_means(means))

    def curvature(self, targets: np.ndarray, means: np.ndarray) -> np.ndarray:
        """Return the working weights of Newton's method.

        They are the slopes, raised wherever a residual would otherwise call for a step beyond `MAX_NEWTON_STEP`.
        """
        return np.maximum(self.slope(means), np.abs(targets - means) * (1 / MAX_NEWTON_STEP) + 1e-9)

    def table_factor(self, scale: float) -> float:
        """Return the factor that undoes `standardise` in the tables, given that it divided the targets by `scale`."""
        raise NotImplementedError

    def unscaled_intercept(self, intercept: np.ndarray, scale: float) -> np.ndarray:
        """Return a fitted intercept for the targets as they were before `standardise`. A linear link needs none."""
        return intercept

    def move_limits(self, base: np.ndarray, low: float, high: float) -> tuple[np.ndarray | float, np.ndarray | float]:
        """Return how far a score may move down and up from the base value's, for a target between `low` and `high`."""
        return -MAX_MOVE, MAX_MOVE

    def point_at(self, base: np.ndarray, base_score: np.ndarray, moves: np.ndarray) -> LinkPoint:
        """Return the means and slopes that are reached by moving from the base value's score."""
        means = self.mean(base_score + moves)
        return LinkPoint(moves, means, self.slope(means))


class IdentityLink(Link):
    """The identity, with the normal likelihood. Effects add up in the target's own units."""

    name = "identity"
    is_linear = True

    def objection(self, form: TargetForm) -> str | None:
        return None

    def standardise(self, sample: Sample) -> tuple[Sample, float, float]:
        origin = float(sample.means.mean())
        largest = float(np.abs(sample.targets - origin).max()) or 1.0  # Dividing by it prevents overflow.
        squares = np.average(((sample.targets - sample.means) / largest) ** 2, axis=1, weights=sample.weights)
        scale = largest * float(np.sqrt(squares.mean())) or 1.0
        return sample.rescaled(origin, scale), origin, scale

    def table_factor(self, scale: float) -> float:
        return scale

    def mean(self, scores: np.ndarray, algebra: Algebra = PLAIN_ALGEBRA) -> np.ndarray:
        return scores

    def score(self, means: np.ndarray) -> np.ndarray:
        return means

    def slope(self, means: np.ndarray) -> np.ndarray:
        return np.ones(means.shape)

    def loss(self, targets: np.ndarray, means: np.ndarray, algebra: Algebra = PLAIN_ALGEBRA) -> np.ndarray:
        return ((targets - means) ** 2).sum(axis=0)

    def curvature(self, targets: np.ndarray, means: np.ndarray) -> np.ndarray:
        return self.slope(means)

    def move_limits(self, base: np.ndarray, low: float, high: float) -> tuple[np.ndarray | float, np.ndarray | float]:
        return np.minimum(low - base, 0), np.maximum(high - base, 0)


class LogitLink(Link):
    """The log-odds, with the binomial likelihood. Each target is a probability by itself."""

    name = "logit"
    is_binomial = True

    def objection(self, form: TargetForm) -> str | None:
        return "is an amount, and log-odds are for classes and probabilities" if form.kind == "numeric" else None

    def standardise(self, sample: Sample) -> tuple[Sample, float, float]:
        return sample, 0.0, 1.0

    def table_factor(self, scale: float) -> float:
        return 1.0

    def mean(self, scores: np.ndarray, algebra: Algebra = PLAIN_ALGEBRA) -> np.ndarray:
        return 1 / (1 + algebra.exp(-scores))

    def score(self, means: np.ndarray) -> np.ndarray:
        return log(means / (1 - means))

    def slope(self, means: np.ndarray) -> np.ndarray:
        return means * (1 - means)

    def loss(self, targets: np.ndarray, means: np.ndarray, algebra: Algebra = PLAIN_ALGEBRA) -> np.ndarray:
        likelihood = targets * algebra.rough_log(means + 1e-300)
        likelihood += (1 - targets) * algebra.rough_log(1 + 1e-15 - means)
        return -2 * likelihood.sum(axis=0)

    def clip_means(self, means: np.ndarray) -> np.ndarray:
        return means.clip(MIN_MEAN, 1 - MIN_MEAN)


class SoftmaxLink(LogitLink):
    """The logit of three or more classes, with the multinomial likelihood. Scores are centred over the classes."""

    is_softmax = True

    def mean(self, scores: np.ndarray, algebra: Algebra = PLAIN_ALGEBRA) -> np.ndarray:
        odds = algebra.exp(scores - scores.max(axis=0))
        return odds / sum(odds)

    def score(self, means: np.ndarray) -> np.ndarray:
        logarithms = log(means)
        return logarithms - sum(logarithms) / len(means)

    def slope(self, means: np.ndarray) -> np.ndarray:
        """Return p(1 − p) times K / (K − 1), as in Friedman's multiclass boosting, since all K scores move at once."""
        slopes = means * (1 - means)
        slopes *= len(means) / (len(means) - 1)
        return slopes

    def loss(self, targets: np.ndarray, means: np.ndarray, algebra: Algebra = PLAIN_ALGEBRA) -> np.ndarray:
        return -2 * (targets * algebra.rough_log(means + 1e-300)).sum(axis=0)

    def unscaled_intercept(self, intercept: np.ndarray, scale: float) -> np.ndarray:
        return intercept - intercept.mean()

    def point_at(self, base: np.ndarray, base_score: np.ndarray, moves: np.ndarray) -> LinkPoint:
        moves = moves - moves.max(axis=0)
        moves -= log(reduce(np.add, base * exp(moves)))
        means = base * exp(moves)
        return LinkPoint(moves, means, means)


class LogLink(Link):
    """The logarithm, with the quasi-Poisson likelihood. Effects multiply."""

    name = "log"

    def objection(self, form: TargetForm) -> str | None:
        if form.kind != "numeric":
            return "is not an amount"
        return f"goes down to {form.low:g}, which has no logarithm" if form.low < 0 else None

    def standardise(self, sample: Sample) -> tuple[Sample, float, float]:
        scale = float(sample.means.mean()) or 1.0
        return sample.rescaled(0.0, scale), 0.0, scale

    def table_factor(self, scale: float) -> float:
        return 1.0  # Rescaling only shifts the scores, which `unscaled_intercept` undoes.

    def mean(self, scores: np.ndarray, algebra: Algebra = PLAIN_ALGEBRA) -> np.ndarray:
        return algebra.exp(scores)

    def score(self, means: np.ndarray) -> np.ndarray:
        return log(means)

    def slope(self, means: np.ndarray) -> np.ndarray:
        return means

    def loss(self, targets: np.ndarray, means: np.ndarray, algebra: Algebra = PLAIN_ALGEBRA) -> np.ndarray:
        likelihood = targets * algebra.rough_log(means + 1e-300)
        likelihood -= means
        return -2 * likelihood.sum(axis=0)

    def initial_intercept(self, means: np.ndarray) -> np.ndarray:
        return self.score(np.maximum(means, MIN_MEAN))

    def unscaled_intercept(self, intercept: np.ndarray, scale: float) -> np.ndarray:
        return intercept + log(np.array([scale]))

    def move_limits(self, base: np.ndarray, low: float, high: float) -> tuple[np.ndarray | float, np.ndarray | float]:
        return -MAX_MOVE, np.maximum(log(high / base), 0)

    def point_at(self, base: np.ndarray, base_score: np.ndarray, moves: np.ndarray) -> LinkPoint:
        means = base * exp(moves)
        return LinkPoint(moves, means, means)


_LINK_CLASSES: dict[str, type[Link]] = {link.name: link for link in (IdentityLink, LogitLink, LogLink)}
LINK_CHOICES = ("auto", *_LINK_CLASSES)  # the values of the option `link`


def link_named(name: str, *, sums_to_one: bool = False) -> Link:
    """Return the link with this name. For three or more classes that add up to 1, the logit is the softmax."""
    return SoftmaxLink() if name == LogitLink.name and sums_to_one else _LINK_CLASSES[name]()


def check_link(link: str, form: TargetForm) -> None:
    """Raise OptionError unless the option `link` suits the target."""
    if link != "auto" and (objection := link_named(link).objection(form)):
        raise OptionError(
            Option("link"), f" is {link!r}, but {form.title(None)} {objection}. Give ", Option("link", "auto"), "."
        )
