"""An exponential and a logarithm that have the same bits on every machine. NumPy's depend on the processor."""

import numpy as np

from ..kernels.exponential_table import MAX_EXPONENT, POWERS_OF_TWO, STEP, STEPS


def exp(exponents: np.ndarray) -> np.ndarray:
    """Return the exponential, to about 1e-15, from a table and a Taylor series. Exponents are clipped to ±300."""
    remainder = exponents.clip(-MAX_EXPONENT, MAX_EXPONENT)
    steps = np.rint(remainder * (1 / STEP[0]))
    for part in STEP:
        remainder -= steps * part
    whole = steps.astype(np.int64)
    powers = POWERS_OF_TWO.take(whole & (STEPS - 1)) + ((whole >> 8) << 52)  # This adds to the float's exponent.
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
