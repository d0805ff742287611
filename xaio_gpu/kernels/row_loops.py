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
def search(values: Array, thresholds: Array, out: Array) -> None:
    """As `digitize`, by a binary search whose steps are the same for every value, so that none waits for another."""
    for first in range(0, values.size, 512):
        block = values[first : first + 512]
        codes = out[first : first + 512]
        left = thresholds.size
        while left > 1:
            half = left // 2
            for i in range(block.size):
                codes[i] += half * (not block[i] < thresholds[np.uint32(codes[i] + half)])
            left -= half
        for i in range(block.size):
            codes[i] += np.int32(not block[i] < thresholds[np.uint32(codes[i])]) + np.int32(block[i] != block[i])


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
