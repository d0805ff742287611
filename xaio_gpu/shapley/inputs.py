"""The *inputs* that the tables read from a row: each feature's own code, and finer codes for some amounts."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..backends import Backend
from ..backends.arrays import Array, Codes
from ..encoding import cycles


class FineInput(NamedTuple):
    """An input that a feature's bins cannot give: a timestamp's level in a calendar cycle, or an interval of a grid."""

    feature: int
    cycle: str | None = None
    thresholds: np.ndarray | None = None  # of the grid, if there is no cycle

    def read(self, amounts: Array, backend: Backend) -> Codes:
        """Return the codes of some float64 amounts. NaN has the last code."""
        if self.cycle:
            return cycles.cycle_levels(self.cycle, amounts, backend)
        assert self.thresholds is not None
        return backend.digitize(amounts, self.thresholds)


def read_inputs(inputs: Sequence[FineInput], amounts_of: Callable[[int], Array], backend: Backend) -> list[Codes]:
    """Return the codes of each input. A feature's inputs are adjacent, so `amounts_of` is called once per feature."""
    codes = []
    feature = None
    for fine_input in inputs:
        if fine_input.feature != feature:
            feature = fine_input.feature
            amounts = amounts_of(feature)
        codes.append(fine_input.read(amounts, backend))
    return codes
