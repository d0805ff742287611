"""Gives each explained feature of a surrogate the bins in which it is shown, and ties its codes to the sample."""

from dataclasses import replace

import numpy as np

from ..counting.learning_sample import SampledColumn
from ..encoding import bins
from ..encoding.features import Feature, rebinned
from ..shapley.axis_layout import FeatureMapping, least_amounts
from ..surrogate.display_bins import display_edges, even_edges
from ..surrogate.surrogate import Surrogate


def as_shown(feature: Feature, surrogate: Surrogate, position: int) -> Feature:
    """Return the feature with bins that follow its effect. An amount that has no effect of its own keeps even ones."""
    amounts = surrogate.sample.candidates[position].amounts
    if amounts is None or amounts.is_listed:
        return feature
    if position in surrogate.effect_tests and (
        (edges := display_edges(surrogate, position)) or not surrogate.has_cycles(position)
    ):
        return rebinned(feature, edges)
    return feature if feature.coding.edges is not None else rebinned(feature, even_edges(surrogate.column(position)))


def tie_of(
    shown: Feature, used: np.ndarray, probe: SampledColumn, surrogate: Surrogate, position: int
) -> FeatureMapping:
    """Return the tie of a feature that `as_shown` gave, once it has only the codes of the mask `used`."""
    candidate = surrogate.sample.candidates[position]
    amounts = candidate.amounts
    first = probe.feature.coding
    if amounts is None or amounts.is_listed:
        ranks = probe.ranks
        values = amounts and first.amounts.astype(amounts.precision).astype(np.float64)
    else:
        assert shown.coding.edges is not None
        thresholds = bins.thresholds(shown.coding.edges, amounts.precision).astype(np.float64)
        others = probe.ranks[first.amount_codes.size :]
        ranks = np.append(np.zeros(thresholds.size + 1, np.intp), others)
        values = least_amounts(thresholds, others.size)
    examples = replace(candidate, codes=ranks, amounts=amounts and amounts._replace(values=values)).take(used)  # type: ignore[arg-type]
    code_of_rank = np.zeros(candidate.rows.size, np.intp)
    code_of_rank[examples.codes] = np.arange(examples.codes.size)
    codes = code_of_rank[candidate.codes]
    if amounts and not amounts.is_listed:
        in_bins = np.cumsum(used)[np.searchsorted(thresholds, amounts.values, "right")] - 1
        codes = np.where(amounts.values == amounts.values, in_bins, codes)
    return FeatureMapping(position, examples, codes)
