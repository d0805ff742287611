"""What the tables read of a row: each feature's code and, of some amounts, finer codes beside it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..backends import Backend
from ..backends.arrays import Array, Codes
from ..encoding import cycles


class FineInput(NamedTuple):
    """One of the finer codes: a timestamp's level in a cycle, or an amount's stretch between some thresholds."""

    feature: int
    cycle: str | None = None
    thresholds: np.ndarray | None = None

    def read(self, amounts: Array, backend: Backend) -> Codes:
        """Return the codes of float64 amounts. NaN has the last."""
        if self.cycle:
            return cycles.levels_in(self.cycle, amounts, backend)
        assert self.thresholds is not None
        return backend.digitize(amounts, self.thresholds)


def read_inputs(inputs: Sequence[FineInput], amounts_of: Callable[[int], Array], backend: Backend) -> list[Codes]:
    """Return the codes of all the inputs, in which those of one feature stand together."""
    found = []
    for position, one in enumerate(inputs):
        if not position or inputs[position - 1].feature != one.feature:
            amounts = amounts_of(one.feature)
        found.append(one.read(amounts, backend))
    return found
