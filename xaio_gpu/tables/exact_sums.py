"""Sums of floats that do not depend on their order, for a feed whose largest term is not known in advance.

Each term keeps 24 significant bits, and the terms of each power of two are added as integers. The totals are Python
integers, in units of 2^−`UNIT_BITS`.
"""

from typing import NamedTuple

import numpy as np

from ..backends import Backend
from ..backends.arrays import Array, Codes, to_host
from .column_forms import object_array

TERM_BITS = 24  # the significant bits of a term that are kept
UNIT_BITS = 1100  # 1 is held as 2 to this power, so that even the least float is an integer.


class ExactTerms(NamedTuple):
    """A float for each record, times its count. It is held as `mantissas * counts * units[power]`."""

    mantissas: Array | None  # int64; None if all terms are 1
    counts: Array | None  # int64; None if all are 1
    power: list[Codes]  # the position in `units` of the term's power of two; empty if all terms are 1
    units: np.ndarray  # powers of two, as Python integers
    factors: Array | None  # the mantissas times the counts

    @classmethod
    def of(cls, terms: Array | None, counts: Array | None, backend: Backend) -> "ExactTerms":
        """Split some finite float64 terms. None stands for all 1."""
        if terms is None:
            return cls(None, counts, [], object_array([1 << UNIT_BITS]), counts)
        sign_and_exponent = Codes(backend.apply(np.right_shift, terms.view(np.int64), 52), 2**12, -(2**11))
        is_used = to_host(backend.tally_combinations([sign_and_exponent])) > 0
        power = backend.recode(sign_and_exponent, np.maximum(np.cumsum(is_used) - 1, 0))
        exponents = np.maximum(np.flatnonzero(is_used) % 2**11 - 1022 - TERM_BITS, -1000)
        scaled = backend.apply(np.multiply, terms, backend.look_up(np.ldexp(1.0, -exponents), power))
        mantissas = backend.convert(backend.apply(np.rint, scaled, out=scaled), np.int64)
        factors = mantissas if counts is None else backend.apply(np.multiply, mantissas, counts)
        units = object_array([1 << (UNIT_BITS + bits) for bits in exponents.tolist()])
        return cls(mantissas, counts, [power], units, factors)

    def in_units(self, by_power: np.ndarray) -> np.ndarray:
        """Return the totals of integer sums whose last axis is the power of two."""
        if self.units.size == 1:
            return by_power[..., 0].astype(object) * self.units[0]
        totals = np.zeros(by_power.shape[:-1], object)
        *cells, powers = np.nonzero(by_power)
        np.add.at(totals, tuple(cells), by_power[*cells, powers].astype(object) * self.units[powers])
        return totals

    def sum_by(self, keys: list[Codes], backend: Backend) -> np.ndarray:
        """Return the sum for each combination of the keys' codes, with an axis for each key."""
        varying = [key for key in (*keys, *self.power) if key.size > 1]
        sums = to_host(backend.tally_combinations(varying or keys[:1], self.factors))
        return self.in_units(sums.reshape(*(key.size for key in keys), self.units.size))


def ratio(sums: np.ndarray | int, total: int) -> np.ndarray:
    """Return exact sums over an exact total, as floats."""
    return np.array(np.asarray(sums, object) / total, np.float64)
