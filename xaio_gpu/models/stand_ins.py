"""The column that can stand in for another, because it tells most about it."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from ..backends import NUMPY
from ..backends.arrays import Codes
from ..tables.table import Table

MAX_SAMPLED_ROWS = 5000
MAX_FEATURES = 30  # The first so many features are tried, on both sides.
QUANTILES = 8
MAX_LABELS = 30
MIN_TOLD_SHARE = 0.15  # of a feature's entropy, which a stand-in must remove


def _coarse_codes(values: pd.Series) -> Codes:
    """Return a column in a few quantiles, or in its commonest labels."""
    if pd.api.types.is_numeric_dtype(values) and values.nunique() > QUANTILES:
        values = pd.qcut(values.astype(float).rank(), QUANTILES, labels=False, duplicates="drop")
    codes, _ = pd.factorize(values, use_na_sentinel=False)
    by_frequency = np.argsort(np.argsort(-np.bincount(codes), kind="stable"))
    return Codes(np.minimum(by_frequency, MAX_LABELS)[codes], MAX_LABELS + 1)


def _entropy(*columns: Codes) -> float:
    """Return the joint entropy of some columns, with Miller and Madow's correction for a small sample."""
    rows = NUMPY.tally_combinations(columns)
    shares = rows[rows > 0] / rows.sum()
    return float(-(shares * np.log(shares)).sum() + (shares.size - 1) / (2 * rows.sum()))


def find_stand_ins(table: Table, names: list[Hashable]) -> dict[Hashable, Hashable]:
    """Return, for each of the first features that has one, the other that removes most of its entropy."""
    step = -(-table.rows // MAX_SAMPLED_ROWS)
    codes = {name: _coarse_codes(table.host_column(name).iloc[::step]) for name in names[:MAX_FEATURES]}
    entropies = {name: _entropy(own) for name, own in codes.items()}
    found = {}
    for name, own in codes.items():
        told = {
            other: entropies[name] + entropies[other] - _entropy(own, codes[other]) for other in codes if other != name
        }
        if told and max(told.values()) > MIN_TOLD_SHARE * entropies[name] > 0:
            found[name] = max(told, key=told.__getitem__)
    return found
