"""The CPU kernels that pass over the learner's records. `backends/algebra.py` has the plain version of each."""

import math

import numpy as np

from .exponential import exp
from .jit import kernel

INTERLEAVED_SUMS = 4  # Neighbouring records add to separate sums, so that one need not wait for the other.
RADIX_BITS = 11

_ROOT_OF_HALF = int(np.float64(math.sqrt(0.5)).view(np.int64))  # its bits
_LN_2 = math.log(2)


@kernel
def exponentials(values: np.ndarray, out: np.ndarray) -> None:
    """Set `out` to the portable exponential of the values."""
    for i in range(values.size):
        out[i] = exp(values[i])


@kernel
def logarithms(values: np.ndarray, out: np.ndarray) -> None:
    """Set `out` to the natural logarithm of positive, normal numbers, to about 1e-15, by the series of artanh."""
    for i in range(values.size):
        bits = np.float64(values[i]).view(np.int64)
        exponent = (bits - _ROOT_OF_HALF) >> 52
        mantissa = np.int64(bits - (exponent << 52)).view(np.float64)  # between √½ and √2
        ratio = (mantissa - 1) / (mantissa + 1)
        series = 0.0
        for power in range(19, 0, -2):
            series = series * (ratio * ratio) + 2 / power
        out[i] = series * ratio + np.int32(exponent) * _LN_2


@kernel
def sum_by_cell(cells: np.ndarray, values: np.ndarray, partial_sums: np.ndarray, out: np.ndarray) -> None:
    """Set out[row, cell] to the sum of values[row, record]. `partial_sums` is [`INTERLEAVED_SUMS`, cell]."""
    steps = cells.size // INTERLEAVED_SUMS
    for row in range(len(values)):
        by_record = values[row]
        for k in range(INTERLEAVED_SUMS):
            for cell in range(out.shape[1]):
                partial_sums[k, cell] = 0.0
        for step in range(steps):
            for k in range(INTERLEAVED_SUMS):
                record = np.uint64(step * INTERLEAVED_SUMS + k)
                partial_sums[k, np.uint32(cells[record])] += by_record[record]
        for last in range(steps * INTERLEAVED_SUMS, cells.size):
            partial_sums[0, cells[last]] += by_record[last]
        for cell in range(out.shape[1]):
            total = 0.0
            for k in range(INTERLEAVED_SUMS):
                total += partial_sums[k, cell]
            out[row, cell] = total


@kernel
def add_from_table(table: np.ndarray, cells: np.ndarray, out: np.ndarray) -> None:
    """Add table[row, the record's cell] to out[row, record]."""
    for row in range(len(out)):
        by_cell = table[row]
        by_record = out[row]
        for record in range(cells.size):
            by_record[record] += by_cell[np.uint32(cells[record])]


@kernel
def radix_sort(keys: np.ndarray, positions: np.ndarray, starts: np.ndarray) -> int:
    """Sort uint64 keys[0] together with positions[0], and return the side, 0 or 1, on which both arrays end up.

    `starts` is working memory for each of the 2^`RADIX_BITS` digits.
    """
    varying = np.uint64(0)
    for i in range(keys.shape[1]):
        varying |= keys[0, i] ^ keys[0, 0]
    mask = np.uint64(2**RADIX_BITS - 1)
    side = 0
    shift = np.uint64(0)
    while shift < 64 and varying >> shift:
        if not varying >> shift & np.uint64(1):
            shift += np.uint64(1)
            continue
        source, source_positions = keys[side], positions[side]
        side = 1 - side
        target, target_positions = keys[side], positions[side]
        for digit in range(starts.size):
            starts[digit] = 0
        for i in range(source.size):
            starts[source[i] >> shift & mask] += 1
        total = 0
        for digit in range(starts.size):
            total, starts[digit] = total + starts[digit], total
        for i in range(source.size):
            position = np.uint32(starts[source[i] >> shift & mask])
            starts[source[i] >> shift & mask] = position + 1
            target[position] = source[i]
            target_positions[position] = source_positions[i]
        shift += np.uint64(RADIX_BITS)
    return side
