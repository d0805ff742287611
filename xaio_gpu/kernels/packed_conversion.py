"""The numbers from which a kernel turns link values into the target's units. `shapley/target_units.py` defines how."""

from typing import NamedTuple

import numpy as np

# The kernels' numbers for the links. conversions.cu repeats them.
IDENTITY, LOGIT, LOG, SOFTMAX = range(4)

# The columns of `PackedConversion.targets`, which conversions.cu repeats too. The *start* is the point with no move.
BASE, BASE_SCORE, LEAST_MOVE, GREATEST_MOVE, START_MOVE, START_MEAN, START_SLOPE = range(7)

MIN_SECANT_STEP = 1e-4  # Over a shorter step, the mean of the slopes at its ends is more accurate than the quotient.
MIN_SLOPE = 1e-200  # This is added to every slope, so that no sum of slopes is 0.


class PackedConversion(NamedTuple):
    """One fit's conversion, as flat arrays."""

    link: int
    sums_to_one: bool  # whether all targets of a row are limited by one share
    offsets: np.ndarray  # [feature, target]
    targets: np.ndarray  # [target, 7]. Under the softmax, the greatest move is the greatest spread of a row's moves.

    @property
    def work_layers(self) -> int:
        """How many arrays of [target, row] the kernels need as working memory."""
        return 12 if self.link == SOFTMAX else 4
