"""The reason why a column has no term in the surrogate, and the tests of columns that only share another's credit."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from .marginal import marginal_z_score, null_model, predicted_share
from .penalised_fit import AdditiveModel
from .sample import Candidate
from .significance import DEFAULT_RISK, NO_EFFECT, EffectTest
from .surrogate import Surrogate

MAX_CARRIERS = 32  # Only this many columns, those with the largest effects, are tried as carriers.


class Omission(NamedTuple):
    """The facts about a column that has no term.

    Its *carrier* is the used column whose own effect accounts for most of this column's link with the target.
    """

    marginal_test: EffectTest  # the test of the column by itself
    forgone_share: float = 0.0  # the share of the target's variance that it would add, were there room for it
    carrier: int | None = None  # the carrier's position, if the column goes with the target
    carried_share: float = 0.0  # the share of the variance of the column's marginal effect that the carrier predicts


def _marginal_test(candidate: Candidate, null: AdditiveModel) -> EffectTest:
    ln_tries = math.log(2 * len(null.sample.candidates)) + candidate.ln_search
    return EffectTest(marginal_z_score(candidate, null), ln_tries)


def strongest_tests(surrogate: Surrogate, positions: Iterable[int], *, has_proxies: bool) -> list[EffectTest]:
    """Return the strongest test of each of some columns.

    A column that only shares the credit is also tested by itself. That is one which matters only together with others
    or, if `has_proxies`, one without a term.
    """
    sample = surrogate.sample
    null = null_model(sample)

    def strongest(position: int) -> EffectTest:
        candidate = sample.candidates[position]
        in_model = surrogate.effect_tests.get(position)
        if in_model is None:
            return _marginal_test(candidate, null) if has_proxies else NO_EFFECT
        if in_model.chance_share(DEFAULT_RISK) < 1:
            return in_model
        return min(in_model, _marginal_test(candidate, null), key=lambda test: test.chance_share(DEFAULT_RISK))

    return list(map(strongest, positions))


def _fitted_effects(surrogate: Surrogate) -> dict[int, np.ndarray]:
    """Return the effect[target, record] of each column that may be a carrier. A term's columns share it evenly."""
    effects = {column: np.zeros(surrogate.sample.targets.shape) for column in surrogate.ranked_positions[:MAX_CARRIERS]}
    for term in surrogate.terms:
        for column in effects.keys() & term.columns:
            effects[column] += term.table().take(term.cells, axis=1) / len(term.columns)
    return effects


def find_omissions(surrogate: Surrogate) -> dict[int, Omission]:
    """Return an `Omission` for each column without a term, by position.

    Those that the limit on columns left out come first, and then the others, by falling marginal z score.
    """
    sample = surrogate.sample
    null = null_model(sample)
    carriers: dict[int, np.ndarray] = {}
    omitted = {}
    for position, candidate in enumerate(sample.candidates):
        if position in surrogate.effect_tests:
            continue
        test = _marginal_test(candidate, null)
        omission = Omission(test, surrogate.forgone_shares.get(position, 0.0))
        if surrogate.terms and test.z_score > test.threshold():
            carriers = carriers or _fitted_effects(surrogate)
            sums, weights = null.cell_sums(candidate.codes, candidate.rows.size)
            effects = (sums / (weights + 1e-300)).take(candidate.codes, axis=1)
            centred = (effects - np.average(effects, axis=1, weights=sample.weights)[:, None]) * sample.weights
            carrier = max(carriers, key=lambda column: np.float32((centred * carriers[column]).sum()))
            share = predicted_share(
                effects, sample.candidates[carrier].codes, sample.candidates[carrier].rows.size, sample
            )
            omission = omission._replace(carrier=carrier, carried_share=max(share, 0.0))
        omitted[position] = omission
    return dict(sorted(omitted.items(), key=lambda item: (-item[1].forgone_share, -item[1].marginal_test.z_score)))
