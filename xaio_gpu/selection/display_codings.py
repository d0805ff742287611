"""The bins in which a surrogate's features are shown, and the mapping from their codes to the sample."""

from dataclasses import replace

import numpy as np

from ..backends import Backend
from ..counting.learning_sample import SampledColumn
from ..encoding import bins
from ..encoding.features import Feature, rebinned
from ..shapley.axis_layout import FeatureMapping, least_amounts
from ..surrogate.display_bins import display_edges, even_edges
from ..surrogate.surrogate import Surrogate


def with_display_bins(feature: Feature, surrogate: Surrogate, position: int) -> Feature:
    """Return a feature with bins that follow its effect. An amount with no effect of its own gets or keeps even bins.

    `position` is that of its column in the surrogate's sample.
    """
    amounts = surrogate.sample.candidates[position].amounts
    if amounts is None or amounts.is_listed:
        return feature
    if position in surrogate.effect_tests:
        edges = display_edges(surrogate, position)
        if edges or not surrogate.has_cycles(position):
            return rebinned(feature, edges)
    if feature.coding.edges is not None:
        return feature
    return rebinned(feature, even_edges(surrogate.column(position)))


def mapping_of(
    shown: Feature, used: np.ndarray, sampled: SampledColumn, surrogate: Surrogate, position: int, host: Backend
) -> FeatureMapping:
    """Return how an explained feature's codes correspond to a column of the surrogate's sample.

    Args:
        shown: The feature, as `with_display_bins` returned it.
        used: A mask of its codes that some row has. The mapping numbers only those.
        sampled: How it was read for the sample, with its first bins.
        position: Its column's position in the sample.
        host: The back end for work in main memory.
    """
    candidate = surrogate.sample.candidates[position]
    amounts = candidate.amounts
    first_coding = sampled.feature.coding
    if amounts is None or amounts.is_listed:
        ranks = sampled.ranks
        values = amounts and first_coding.amounts.astype(amounts.precision).astype(np.float64)
    else:
        assert shown.coding.edges is not None
        thresholds = bins.thresholds(shown.coding.edges, amounts.precision).astype(np.float64)
        other_ranks = sampled.ranks[first_coding.amount_codes.size :]
        ranks = np.append(np.zeros(thresholds.size + 1, np.intp), other_ranks)
        values = least_amounts(thresholds, other_ranks.size)
    examples = replace(candidate, codes=ranks, amounts=amounts and amounts._replace(values=values)).take(used)  # type: ignore[arg-type]
    code_of_rank = np.zeros(candidate.rows.size, np.intp)
    code_of_rank[examples.codes] = np.arange(examples.codes.size)
    codes = code_of_rank[candidate.codes]
    if amounts and not amounts.is_listed:
        reached = host.digitize(amounts.values, thresholds)
        in_bins = host.look_up(np.cumsum(used) - 1, reached)
        codes = np.where(np.isnan(amounts.values), codes, in_bins)
    return FeatureMapping(position, examples, codes)
