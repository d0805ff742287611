"""The exponential of `backends/portable_math.py` for CPU kernels. It has the same bits, and LLVM can vectorise it."""

import numpy as np

from .exponential_table import MAX_EXPONENT, POWERS_OF_TWO, STEP, STEPS
from .jit import inlined

_ROUNDER = 1.5 * 2.0**52  # Adding this rounds a float to an integer, and leaves that integer in the lowest bits.


@inlined
def exp(exponent: float) -> float:
    """Return the exponential of a number, which is clipped to ±`MAX_EXPONENT`."""
    remainder = -MAX_EXPONENT if exponent < -MAX_EXPONENT else exponent  # `max` could lose a NaN.
    remainder = MAX_EXPONENT if remainder > MAX_EXPONENT else remainder
    rounded = np.float64(remainder * (1 / STEP[0]) + _ROUNDER)
    steps = rounded - _ROUNDER
    remainder = remainder - steps * STEP[0] - steps * STEP[1]
    whole = rounded.view(np.int64)
    power = np.int64(POWERS_OF_TWO[np.uint64(whole & (STEPS - 1))] + ((whole >> 8) << 52)).view(np.float64)
    series = (((remainder * (1 / 24) + 1 / 6) * remainder + 1 / 2) * remainder + 1) * remainder + 1
    return series * power
