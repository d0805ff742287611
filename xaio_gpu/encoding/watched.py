"""A column as segments and drift see it, whether or not it is explained."""

from typing import NamedTuple

import numpy as np

from .codebook import Coding


class WatchedColumn(NamedTuple):
    """A candidate feature in its finest coding, with the distribution of the fitted rows.

    An explained amount is shown in bins that follow its effect, which may be just two. Here it also has its quantiles.
    """

    coding: Coding
    rows: np.ndarray  # [code]
    weight_sum: np.ndarray  # [code]: the sum of those rows' integer weights
