"""An exponential and a logarithm that have the same bits on every machine. NumPy's depend on the processor."""

from decimal import Context, Decimal
from functools import cache

import numpy as np

_STEPS = 256  # entries in the table of the powers of two between 1 and 2
_STEP = (0.0027076061742263846, -1.6409824502660487e-13)  # ln 2 / _STEPS, as a part with few bits and the remainder
_MAX_EXPONENT = 300.0


@cache
def _powers_of_two() -> np.ndarray:
    """Return the bits of 2^(k / _STEPS) for each k below `_STEPS`, as int64."""
    context = Context(prec=24)
    step = context.power(2, context.divide(1, _STEPS))
    return np.array([float(context.power(step, Decimal(k))) for k in range(_STEPS)]).view(np.int64)


def exp(exponents: np.ndarray) -> np.ndarray:
    """Return the exponential, to about 1e-15, from a table and a Taylor series. Exponents are clipped to ±300."""
    remainder = exponents.clip(-_MAX_EXPONENT, _MAX_EXPONENT)
    steps = np.rint(remainder * (1 / _STEP[0]))
    for part in _STEP:
        remainder -= steps * part
    whole = steps.astype(np.int64)
    powers = _powers_of_two().take(whole & (_STEPS - 1)) + ((whole >> 8) << 52)  # This adds to the float's exponent.
    series = remainder * (1 / 24)
    for coefficient in (1 / 6, 1 / 2, 1):
        series += coefficient
        series *= remainder
    series += 1
    series *= powers.view(np.float64)
    return series


def log(values: np.ndarray) -> np.ndarray:
    """Return the natural logarithm of positive numbers: NumPy's to 16 fraction bits, refined by a series."""
    rough = round_to_16_bits(np.log(values))
    error = values * exp(-rough) - 1
    return rough + error * (1 - error * (1 / 2 - error / 3))


def round_to_16_bits(values: np.ndarray) -> np.ndarray:
    """Return the nearest multiples of 2⁻¹⁶. That removes the last bits, in which processors differ."""
    return np.rint(values * 2.0**16) * 2.0**-16
