"""The constants of the portable exponential, which its versions in NumPy, Numba and CUDA share."""

from decimal import Context, Decimal

import numpy as np

STEPS = 256  # entries in the table of the powers of two between 1 and 2
STEP = (0.0027076061742263846, -1.6409824502660487e-13)  # ln 2 / STEPS, as a part with few bits and the remainder
MAX_EXPONENT = 300.0


def _powers_of_two() -> np.ndarray:
    context = Context(prec=24)
    step = context.power(2, context.divide(1, STEPS))
    return np.array([float(context.power(step, Decimal(k))) for k in range(STEPS)]).view(np.int64)


POWERS_OF_TWO = _powers_of_two()
"""The bits of 2^(k / STEPS) for each k below `STEPS`, as int64."""
