"""CPU kernels that pass once over rows or patterns. Each call takes one chunk, so that threads can share the work.

Positions are cast to unsigned integers, which spares Numba its check for a negative index. `x != x` tests for NaN.
"""

import numpy as np

from .jit import kernel


@kernel
def add_digit(keys: np.ndarray, values: np.ndarray, offset: int, base: int) -> None:
    """Append a digit to each key, in place: keys = keys · base + (values − offset)."""
    for i in range(keys.size):
        keys[i] = keys[i] * base + (values[i] - offset)


@kernel
def digitize_by_scan(values: np.ndarray, thresholds: np.ndarray, out: np.ndarray) -> None:
    """Count in `out` how many of the ascending thresholds each value reaches, by comparing it with all of them.

    NaN gets one more than there are thresholds. Four thresholds share a loop, which then stores a quarter as often.
    """
    in_fours = thresholds.size // 4 * 4
    nan_code = thresholds.size + 1
    for first in range(0, values.size, 2048):
        block = values[first : first + 2048]
        codes = out[first : first + 2048]
        for i in range(block.size):
            codes[i] = nan_code if block[i] != block[i] else 0
        for j in range(0, in_fours, 4):
            a, b, c, d = thresholds[j], thresholds[j + 1], thresholds[j + 2], thresholds[j + 3]
            for i in range(block.size):
                value = block[i]
                codes[i] += np.int8(value >= a) + np.int8(value >= b) + np.int8(value >= c) + np.int8(value >= d)
        for j in range(in_fours, thresholds.size):
            threshold = thresholds[j]
            for i in range(block.size):
                codes[i] += block[i] >= threshold


@kernel
def digitize_by_search(values: np.ndarray, thresholds: np.ndarray, out: np.ndarray) -> None:
    """Count in `out` how many of the ascending thresholds each value reaches, by a binary search.

    NaN gets one more than there are thresholds. `out` must start as zeros. The search takes the same steps for every
    value, so a block of values goes through each step together, and none waits for another.
    """
    for first in range(0, values.size, 512):
        block = values[first : first + 512]
        codes = out[first : first + 512]
        remaining = thresholds.size
        while remaining > 1:
            half = remaining // 2
            for i in range(block.size):
                codes[i] += half * (not block[i] < thresholds[np.uint32(codes[i] + half)])
            remaining -= half
        for i in range(block.size):
            codes[i] += np.int32(not block[i] < thresholds[np.uint32(codes[i])]) + np.int32(block[i] != block[i])


@kernel
def cut_evenly(values: np.ndarray, low: float, high: float, slots_per_unit: float, out: np.ndarray) -> None:
    """Set `out` to each float's place among slots of equal width, as `Backend.cut_evenly` finds it."""
    for i in range(values.size):
        value: float = np.float64(values[i])
        value = value if value > low else low
        value = value if value < high else high
        out[i] = np.int32((value - low) * slots_per_unit)


@kernel
def hash_into_slots(values: np.ndarray, factor: np.uint64, shift: np.uint64, out: np.ndarray) -> None:
    """Set `out` to the highest bits of a hash of each float, as `Backend.hash_into_slots` finds them."""
    for i in range(values.size):
        out[i] = np.float64(values[i] + 0.0).view(np.uint64) * factor >> shift


@kernel
def count_distinct(
    values: np.ndarray, bits: np.ndarray, factor: np.uint64, slots: np.ndarray, distinct: np.ndarray, rows: np.ndarray
) -> int:
    """List the distinct values other than NaN, with their rows. Return how many there are, or −1 if they do not fit.

    `bits` is the values viewed as integers. `slots` is a hash table of positions in `distinct`, counted from 1. It must
    start as zeros, and its size must be a power of two, greater than that of `distinct`.
    """
    found = 0
    last_slot = np.uint64(slots.size - 1)
    for i in range(values.size):
        value = values[i]
        if value != value:
            continue
        hashed = np.uint64(bits[i] if value != 0 else 0) * factor
        slot = (hashed ^ hashed >> np.uint64(32)) * factor >> np.uint64(40) & last_slot
        while slots[slot] and distinct[np.uint32(slots[slot] - 1)] != value:
            slot = (slot + np.uint64(1)) & last_slot
        if not slots[slot]:
            if found == distinct.size:
                return -1
            distinct[found] = value
            rows[found] = 0
            found += 1
            slots[slot] = found
        rows[np.uint32(slots[slot] - 1)] += 1
    return found


@kernel
def mix(hashes: np.ndarray, values: np.ndarray, bits: np.ndarray, constants: np.ndarray) -> None:
    """Mix each float64 value into its hash, in place, with the same result as `Backend.mix`.

    `bits` is the values viewed as uint64, and `constants` is `HASH_CONSTANTS`.
    """
    shift = np.uint64(32)
    missing, addend, first_factor, second_factor = constants[0], constants[1], constants[2], constants[3]
    for i in range(hashes.size):
        number_bits = bits[i] if values[i] != 0 else np.uint64(0)
        mixed = (hashes[i] ^ (number_bits if values[i] == values[i] else missing)) + addend
        mixed = (mixed ^ mixed >> shift) * first_factor
        mixed = (mixed ^ mixed >> shift) * second_factor
        hashes[i] = mixed ^ mixed >> shift


@kernel
def count(keys: np.ndarray, out: np.ndarray) -> None:
    """Add 1 to out[key] for each key."""
    for i in range(keys.size):
        out[np.uint64(keys[i])] += 1


@kernel
def count_magnitudes(values: np.ndarray, out: np.ndarray) -> None:
    """Count the values in `out` by their magnitudes, as `Backend.tally_magnitudes` does."""
    for i in range(values.size):
        out[np.uint64((np.float32(values[i]).view(np.int32) >> 16) + 2**15)] += 1


@kernel
def sum_weights(keys: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """Add each row's weight to out[key]."""
    for i in range(keys.size):
        out[np.uint64(keys[i])] += weights[i]


@kernel
def find_examples(keys: np.ndarray, first_row: int, out: np.ndarray) -> None:
    """Set out[key] to any row that has the key, where it is still −1. `first_row` is the position of the chunk.

    Threads may race, since every such row is as good as another.
    """
    for i in range(keys.size):
        if out[np.uint64(keys[i])] < 0:
            out[np.uint64(keys[i])] = first_row + i


@kernel
def take(table: np.ndarray, positions: np.ndarray, offset: int, out: np.ndarray) -> None:
    """Set out to table[positions − offset]."""
    for i in range(positions.size):
        out[i] = table[np.uint64(positions[i] - offset)]


@kernel
def compress(values: np.ndarray, mask: np.ndarray, out: np.ndarray) -> None:
    """Set out to values[mask], without a branch. `out` needs room for one more element than that."""
    kept = np.uint64(0)
    for i in range(values.size):
        out[kept] = values[i]
        kept += np.uint64(mask[i])


@kernel
def recover_shapley(sums: np.ndarray, value_sums: np.ndarray, width: int, unit: float, out: np.ndarray) -> None:
    """Turn the sums B[pattern, feature] into Shapley values, as `Game.shapley` does.

    `value_sums` is what each pattern's values add up to, in units of `unit`. `out` may share the memory of `sums`.
    """
    for pattern in range(value_sums.size):
        first = sums[pattern, 0]
        rest = value_sums[pattern]
        for j in range(width):
            rest -= sums[pattern, j] - first
        shift = rest // width - first
        for j in range(width):
            out[pattern, j] = (sums[pattern, j] + shift) * unit


@kernel
def sum_importance(
    values: np.ndarray,
    codes: np.ndarray,
    entries: tuple[np.ndarray, np.ndarray, np.ndarray],
    weights: np.ndarray | None,
    scale: float,
    out: np.ndarray,
) -> int:
    """Add one feature's importance to out[level] in fixed point, and return the sum of the terms' absolute values.

    `entries` holds the first three fields of `ImportanceEntries`. An entry's term is
    round((values[pattern] + residual share) · scale · weight) · count.
    """
    patterns, residual_shares, counts = entries
    absolute_sum = 0
    for i in range(patterns.size):
        pattern = np.uint64(patterns[i])
        scaled = (values[pattern] + residual_shares[i]) * scale
        if weights is not None:
            scaled *= weights[i]
        term = np.int64(np.rint(scaled)) * counts[i]
        out[np.uint64(codes[pattern])] += term
        absolute_sum += abs(term)
    return absolute_sum
