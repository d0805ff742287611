"""What segments, gaps and drift take from the learner's sample: each amount's quantiles and range, and the traits."""

import numpy as np

from ..backends import Backend
from ..encoding import bins
from ..encoding.features import Feature, rebinned
from ..encoding.value_states import ValueRange, estimate_range
from ..surrogate.display_bins import knot_edges
from ..surrogate.marginal import predicted_share
from ..surrogate.sample import MIN_EVIDENCE, TIME_BLOCKS, Candidate
from ..surrogate.surrogate import Surrogate

MAX_QUANTILES = 24  # Of more knots, every other one is skipped,
TAIL_EDGES = 3  # except for so many at each end.
MIN_SHARE_BY_TIME = 0.1  # A column follows time if the periods explain this share of its variance.


def with_quantile_bins(feature: Feature, surrogate: Surrogate, position: int) -> Feature:
    """Return a feature of many amounts with edges at about 20 quantiles besides its own. Return others as they are.

    `position` is that of its column in the surrogate's sample. No edge is added that would set apart a few rows.
    """
    if not surrogate.sample.candidates[position].has_many_amounts:
        return feature
    column = surrogate.column(position)
    edges = sorted(knot_edges(column))
    if len(edges) > MAX_QUANTILES:
        edges = [*edges[:TAIL_EDGES], *edges[TAIL_EDGES + 1 : -TAIL_EDGES : 2], *edges[-TAIL_EDGES:]]
    thresholds = bins.thresholds(edges, column.amounts.precision)
    cumulative_rows = np.append(0, column.distribution.rows.cumsum())
    rows_below = cumulative_rows[np.searchsorted(column.distribution.values, thresholds)]
    fewer_rows = np.minimum(rows_below, cumulative_rows[-1] - rows_below)
    added = {edge for edge, rows in zip(edges, fewer_rows, strict=True) if rows >= MIN_EVIDENCE}
    own = set(feature.coding.edges or ())
    return feature if added <= own and feature.coding.edges is not None else rebinned(feature, sorted(own | added))


def sampled_range(column: Candidate, host: Backend) -> ValueRange | None:
    """Return the range of a column's amounts in the sample, which saves a pass over a column that is only watched."""
    assert column.amounts is not None
    values = column.amounts.values
    by_magnitude = host.tally_magnitudes(values[~np.isnan(values)], None)
    filled = np.flatnonzero(by_magnitude)
    return estimate_range(filled, by_magnitude[filled], column.amounts.unit, values.size)


def find_traits(surrogate: Surrogate) -> list[int]:
    """Return the positions of the *traits*: columns with no effect, which vary with clusters of rows that have one.

    A school's size is a trait of the school, and a random walk is one of time. A test that counts rows would take the
    differences between schools, or between periods, for the trait's doing.
    """
    sample = surrogate.sample
    time_blocks = None
    if any(sample.candidates[position].is_time for position in surrogate.effect_tests):
        time_blocks = sample.time_blocks

    def is_trait(position: int) -> bool:
        if surrogate.design_effects.get(position, 1) > 1:
            return True
        if time_blocks is None:
            return False
        codes = sample.candidates[position].codes[None].astype(np.float64)
        return predicted_share(codes, time_blocks, TIME_BLOCKS, sample) >= MIN_SHARE_BY_TIME

    return [j for j in range(len(sample.candidates)) if j not in surrogate.effect_tests and is_trait(j)]
