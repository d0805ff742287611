"""The link functions, on whose scale the surrogate's tables add up.

Libraries' exponentials and logarithms differ in the last bit between processors, so these are computed here.
"""

from dataclasses import dataclass
from decimal import Context, Decimal
from functools import cache

import numpy as np

from ..common.errors import Option, OptionError
from ..encoding.target_form import TargetForm

LINKS = ("auto", "identity", "logit", "log")
LONGEST_STEP = 8
_STEPS = 256  # of the table of powers, per doubling
_STEP = (0.0027076061742263846, -1.6409824502660487e-13)  # ln 2 / _STEPS, as a short part and the rest
_LARGEST_EXPONENT = 300.0


@cache
def _powers_of_two() -> np.ndarray:
    context = Context(prec=24)
    step = context.power(2, context.divide(1, _STEPS))
    return np.array([float(context.power(step, Decimal(k))) for k in range(_STEPS)]).view(np.int64)


def exp(exponents: np.ndarray) -> np.ndarray:
    """Return the exponential, to about 1e-15. Exponents count as at most 300 in size."""
    rest = exponents.clip(-_LARGEST_EXPONENT, _LARGEST_EXPONENT)
    steps = np.rint(rest * (1 / _STEP[0]))
    for part in _STEP:
        rest -= steps * part
    whole = steps.astype(np.int64)
    powers = _powers_of_two().take(whole & (_STEPS - 1)) + ((whole >> 8) << 52)
    series = rest * (1 / 24)
    for coefficient in (1 / 6, 1 / 2, 1):
        series += coefficient
        series *= rest
    series += 1
    series *= powers.view(np.float64)
    return series


def log(values: np.ndarray) -> np.ndarray:
    """Return the natural logarithm of positive numbers: the library's to 16 bits, refined by a series."""
    rough = np.rint(np.log(values) * 2.0**16) * 2.0**-16
    error = values * exp(-rough) - 1
    return rough + error * (1 - error * (1 / 2 - error / 3))


def check_link(link: str, form: TargetForm) -> None:
    """Raise ValueError unless the link suits the target."""
    is_amount = form.kind == "numeric"
    if link == "logit" and is_amount:
        cause = "is an amount, and log-odds are for classes and probabilities"
    elif link == "log" and (not is_amount or form.low < 0):
        cause = f"goes down to {form.low:g}, which has no logarithm" if is_amount else "is no amount"
    else:
        return
    raise OptionError(
        Option("link"), f" is {link!r}, but {form.title(None)} {cause}. Give ", Option("link", "auto"), "."
    )


@dataclass(frozen=True)
class Link:
    """Goes between means and the link's scale. Arrays have the targets on their first axis."""

    name: str  # "identity", "logit" or "log"
    is_softmax: bool = False  # whether the targets are three or more classes whose chances add up to 1

    def mean(self, scores: np.ndarray) -> np.ndarray:
        """Return the means that have these scores."""
        if self.name == "identity":
            return scores
        if self.name == "log":
            return exp(scores)
        if not self.is_softmax:
            return 1 / (1 + exp(-scores))
        odds = exp(scores - scores.max(axis=0))
        return odds / sum(odds)

    def score(self, means: np.ndarray) -> np.ndarray:
        """Return the scores of these means. Under softmax they add up to 0."""
        if self.name == "identity":
            return means
        if self.name == "logit" and not self.is_softmax:
            return log(means / (1 - means))
        logarithms = log(means)
        return logarithms - sum(logarithms) / len(means) if self.is_softmax else logarithms

    def curvature(self, targets: np.ndarray, means: np.ndarray) -> np.ndarray:
        """Return how fast each mean grows with its score. The likelihood takes the variance to be in proportion.

        Where a target is far from its mean it is more, so that no line asks for a step beyond LONGEST_STEP.
        """
        if self.name == "identity":
            return np.ones(means.shape)
        slopes = means if self.name == "log" else means * (1 - means)
        if self.is_softmax:
            slopes *= len(means) / (len(means) - 1)
        return np.maximum(slopes, np.abs(targets - means) * (1 / LONGEST_STEP) + 1e-9)

    def loss(self, targets: np.ndarray, means: np.ndarray) -> np.ndarray:
        """Return [line]: minus twice the log-likelihood of the targets, but for a constant.

        It only decides between choices, so it may use the library's logarithm.
        """
        if self.name == "identity":
            return ((targets - means) ** 2).sum(axis=0)
        likelihood = targets * np.log(means + 1e-300)
        if self.name == "log":
            likelihood -= means
        elif not self.is_softmax:
            likelihood += (1 - targets) * np.log(1 + 1e-15 - means)
        return -2 * likelihood.sum(axis=0)
