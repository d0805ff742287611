"""CPU kernels that pass once over rows or patterns. Each call takes one chunk, so that threads can share the work."""

import numpy as np

from .jit import kernel

Array = np.ndarray


@kernel
def add_digit(keys: Array, values: Array, offset: int, base: int) -> None:
    """keys = keys · base + (values − offset)."""
    for i in range(keys.size):
        keys[i] = keys[i] * base + (values[i] - offset)


@kernel
def digitize(values: Array, thresholds: Array, out: Array) -> None:
    """out += how many thresholds each value reaches; for NaN, one more than there are."""
    for first in range(0, values.size, 2048):
        block = values[first : first + 2048]
        codes = out[first : first + 2048]
        for j in range(thresholds.size):
            threshold = thresholds[j]
            for i in range(block.size):
                codes[i] += not block[i] < threshold
        for i in range(block.size):
            codes[i] += block[i] != block[i]


@kernel
def mix(hashes: Array, values: Array, bits: Array, constants: Array) -> None:
    """As `Backend.mix`. `bits` are the values' own; `constants` are the bits that stand for NaN, and the mixers."""
    half = np.uint64(32)
    for i in range(hashes.size):
        known = bits[i] if values[i] != 0 else np.uint64(0)
        mixed = (hashes[i] ^ (known if values[i] == values[i] else constants[0])) + constants[1]
        mixed = (mixed ^ mixed >> half) * constants[2]
        mixed = (mixed ^ mixed >> half) * constants[3]
        hashes[i] = mixed ^ mixed >> half


@kernel
def count(keys: Array, out: Array) -> None:
    """out[key] += 1."""
    for i in range(keys.size):
        out[np.uint64(keys[i])] += 1


@kernel
def count_magnitudes(values: Array, out: Array) -> None:
    """As `Backend.tally_magnitudes`."""
    for i in range(values.size):
        out[np.uint64((np.float32(values[i]).view(np.int32) >> 16) + 2**15)] += 1


@kernel
def add_up(keys: Array, weights: Array, out: Array) -> None:
    """out[key] += weight."""
    for i in range(keys.size):
        out[np.uint64(keys[i])] += weights[i]


@kernel
def find_examples(keys: Array, first_row: int, out: Array) -> None:
    """out[key] = any row with that key, where it is still −1. Threads may race: every row is as good."""
    for i in range(keys.size):
        if out[np.uint64(keys[i])] < 0:
            out[np.uint64(keys[i])] = first_row + i


@kernel
def look_up(table: Array, keys: Array, out: Array) -> None:
    """out = table[keys]."""
    for i in range(keys.size):
        out[i] = table[np.uint64(keys[i])]


@kernel
def sum_terms(
    codes: Array, terms: Array, sixths: Array, values: Array, cells: Array, summed: Array, shares: Array
) -> None:
    """As `Backend.sum_terms`, from codes[feature, row]. shares[feature, row] gains each of its terms' sixths.

    `cells` is working memory.
    """
    for row in range(summed.size):
        summed[row] = 0
    for number in range(terms.shape[0]):
        _, first, a, stride_a, b, stride_b, c, stride_c = terms[number]
        for row in range(summed.size):
            part_a = codes[a, row] * stride_a
            part_b = codes[b, row] * stride_b
            part_c = codes[c, row] * stride_c
            cells[row] = first + part_a + part_b + part_c if (part_a | part_b | part_c) >= 0 else -1
        for row in range(summed.size):
            cells[row] = values[np.uint64(cells[row])] if cells[row] >= 0 else 0
            summed[row] += cells[row]
        for place in range(2, 8, 2):
            if sixths[number] and terms[number, place + 1]:
                of_feature = shares[terms[number, place]]
                share = sixths[number]
                for row in range(summed.size):
                    of_feature[row] += cells[row] * share


@kernel
def recover(sums: Array, gain: Array, width: int, unit: float, out: Array) -> None:
    """Turn each pattern's B into Shapley values, as `Backend.shapley` does. `out` may be the memory of `sums`."""
    for pattern in range(gain.size):
        first = sums[pattern, 0]
        rest = gain[pattern]
        for j in range(width):
            rest -= sums[pattern, j] - first
        shift = rest // width - first
        for j in range(width):
            out[pattern, j] = (sums[pattern, j] + shift) * unit


@kernel
def sum_importance(
    values: Array, codes: Array, entries: tuple[Array, Array, Array], weights: Array | None, scale: float, out: Array
) -> int:
    """With term = round((values[pattern] + share) · scale · weight) · count: out[code] += term. Return Σ |term|."""
    patterns, shares, counts = entries
    size = 0
    for i in range(patterns.size):
        pattern = np.uint64(patterns[i])
        scaled = (values[pattern] + shares[i]) * scale
        if weights is not None:
            scaled *= weights[i]
        term = np.int64(np.rint(scaled)) * counts[i]
        out[np.uint64(codes[pattern])] += term
        size += abs(term)
    return size
