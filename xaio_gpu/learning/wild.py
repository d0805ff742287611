"""Finds wild values of a target: a few that lie far from all others, and that no feature accounts for."""

from dataclasses import replace

import numpy as np

from .gains import gains_of
from .sample import FEWEST_ROWS, Column, Observed, joint

GAP = 5.0  # A value stands apart if it is so many times as far from the median as the next nearer one.
TAIL = 0.1  # of the rows that differ from the median, among which gaps are looked for
MOST_WILD = 0.005  # of the rows; more are part of the distribution, explained or not


def _are_explained(is_apart: np.ndarray, columns: list[Column], observed: Observed) -> bool:
    flags = replace(observed, mean=is_apart[None].astype(np.float64))
    everyone = joint([], observed.lines)
    return bool(gains_of(columns, everyone, flags, flags.residuals(flags.overall), len(columns)).squares.any())


def tame_range(values: np.ndarray, columns: list[Column], observed: Observed) -> tuple[float, float] | None:
    """The range to which the target is cut, if it has wild values. Only the masses and evidence are `observed`."""
    order = np.argsort(values, kind="stable")
    median = values[order[np.searchsorted(np.cumsum(observed.mass[order]), observed.mass.sum() / 2)]]
    distances = np.abs(values - median)
    outwards = np.argsort(distances, kind="stable")
    outwards = outwards[distances[outwards] > 0]
    ordered = distances[outwards]
    mass_from_here = np.cumsum(observed.mass[outwards][::-1])[::-1]
    is_all_but_constant = 0 < observed.evidence[outwards].sum() < FEWEST_ROWS
    if is_all_but_constant and mass_from_here[0] <= TAIL * observed.mass.sum():
        reach = 10.0 ** np.floor(np.log10(ordered[0]))  # No ordinary value is left to stand in for them.
        return float(median - reach), float(median + reach)
    is_gap = (ordered[1:] / GAP > ordered[:-1]) & (mass_from_here[1:] <= TAIL * mass_from_here[:1])
    for last_ordinary in ordered[:-1][is_gap]:
        is_apart = distances > last_ordinary
        rows = observed.evidence[is_apart].sum()
        are_few = rows <= 2 * FEWEST_ROWS or observed.mass[is_apart].sum() <= MOST_WILD * observed.mass.sum()
        if rows < FEWEST_ROWS or (are_few and not _are_explained(is_apart, columns, observed)):
            ordinary = values[~is_apart]
            low = ordinary.min() if (values[is_apart] < median).any() else -np.inf
            high = ordinary.max() if (values[is_apart] > median).any() else np.inf
            return float(low), float(high)
    return None
