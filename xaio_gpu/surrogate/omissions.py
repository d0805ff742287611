"""Says of each column without a term why it has none."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ..backends.algebra import sums_by_cell
from .marginal import marginal_score, null_model, predicted_share
from .penalised_fit import AdditiveModel
from .sample import Candidate
from .significance import IDLE, USUAL_RISK, EffectTest, search_threshold
from .surrogate import Surrogate

MAX_CARRIERS = 32  # of the columns with the largest effects, that are tried


class Omission(NamedTuple):
    """What was found about one such column."""

    alone: EffectTest  # its test by itself
    lost: float = 0.0  # the share of the target's variation that it would add, if it had no room
    carrier: int | None = None  # if it goes with the target: the column with a term that best predicts how
    carried: float = 0.0  # the share of its own effect that this one predicts


def _alone(candidate: Candidate, model: AdditiveModel) -> EffectTest:
    ln_tries = math.log(2 * len(model.sample.candidates)) + candidate.ln_search
    return EffectTest(marginal_score(candidate, model), ln_tries)


def findings_of(surrogate: Surrogate, positions: Iterable[int], *, has_proxies: bool) -> list[EffectTest]:
    """Return each column's clearest test.

    One that only shares the credit is also tested by itself: a proxy, or a column that is needed together with others.
    """
    sample = surrogate.sample
    model = null_model(sample)

    def clearest(position: int) -> EffectTest:
        own = surrogate.effect_tests.get(position)
        if own is None:
            return _alone(sample.candidates[position], model) if has_proxies else IDLE
        if own.chance_share(USUAL_RISK) < 1:
            return own
        return min(own, _alone(sample.candidates[position], model), key=lambda one: one.chance_share(USUAL_RISK))

    return list(map(clearest, positions))


def omissions(surrogate: Surrogate) -> dict[int, Omission]:
    """Return those of all the columns without a term: first any that had no room, then those that tell most alone."""
    sample = surrogate.sample
    model = null_model(sample)
    carriers = surrogate.ranked[:MAX_CARRIERS]
    found = {}
    for position, candidate in enumerate(sample.candidates):
        if position in surrogate.effect_tests:
            continue
        alone = _alone(candidate, model)
        found[position] = Omission(alone, (surrogate.lost or {}).get(position, 0.0))
        if carriers and alone.score > search_threshold(alone.ln_tries):
            sums, weights = (
                sums_by_cell(candidate.codes, part, candidate.rows.size) for part in (model.gradient, model.curvature)
            )
            effects = (sums / (weights + 1e-300)).take(candidate.codes, axis=1)
            shares = [predicted_share(effects, *sample.candidates[one].coded[:2], sample) for one in carriers]
            best = int(np.argmax(shares))
            found[position] = found[position]._replace(carrier=carriers[best], carried=max(shares[best], 0.0))
    return dict(sorted(found.items(), key=lambda item: (-item[1].lost, -item[1].alone.score)))
