"""The CPU kernel that joins pieces of text and numbers. `backends/text_joining.py` has its plain twin.

A number gets the fewest digits that read back as the same float, by Giulietti's Schubfach algorithm: scale the float
and the two ends of its rounding interval by a power of ten, and pick the shortest integer between those ends.
"""

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .jit import inlined, kernel, subroutine

MAX_NUMBER_BYTES = 25  # as in -0.0000012345678901234567
LEAST_POWER = -292  # of the powers of ten by which a float is scaled
GREATEST_POWER = 324
MAX_DIGITS = 17
_TENS = np.array([10**power for power in range(MAX_DIGITS)], np.uint64)
_ZERO, _POINT, _PLUS, _MINUS, _E = b"0.+-e"


def _leading_bits(exponent: int) -> tuple[int, int]:
    """Return the leading 128 bits of a power of ten, rounded up, as a high and a low word."""
    shift = 127 - (exponent * 1741647 >> 19)  # The product is floor(exponent · log2(10)).
    numerator = 10 ** max(exponent, 0) << max(shift, 0)
    denominator = 10 ** max(-exponent, 0) << max(-shift, 0)
    return divmod(-(-numerator // denominator), 2**64)


POWERS_OF_TEN = np.array([_leading_bits(exponent) for exponent in range(LEAST_POWER, GREATEST_POWER + 1)], np.uint64)


@intrinsic
def _high_product(_context: object, _left: types.Type, _right: types.Type) -> tuple:
    """Return the upper 64 bits of the product of two uint64."""

    def emit(_context: object, builder: ir.IRBuilder, _signature: object, factors: tuple) -> ir.Value:
        wide = ir.IntType(128)
        product = builder.mul(*(builder.zext(factor, wide) for factor in factors))
        return builder.trunc(builder.lshr(product, wide(64)), ir.IntType(64))

    return types.uint64(types.uint64, types.uint64), emit


@intrinsic
def _copy_bytes(_context: object, _to: types.Type, _source: types.Type, _count: types.Type) -> tuple:
    """Copy bytes between two addresses with `memcpy`, which is much faster than a loop for a few dozen of them."""

    def emit(_context: object, builder: ir.IRBuilder, _signature: object, arguments: tuple) -> None:
        to, source = (builder.inttoptr(address, cgutils.voidptr_t) for address in arguments[:2])
        cgutils.raw_memcpy(builder, to, source, arguments[2], 1)

    return types.none(types.intp, types.intp, types.intp), emit


@inlined
def _scaled(number: int, power: int) -> int:
    """Return number · the leading bits of 10^power / 2^128, rounded down, and made odd if it was not whole."""
    factor = np.uint64(number)
    high = POWERS_OF_TEN[power - LEAST_POWER, 0]
    carried = _high_product(factor, POWERS_OF_TEN[power - LEAST_POWER, 1])
    fraction = factor * high + carried
    return (np.int64(_high_product(factor, high)) + (fraction < carried)) | (fraction > np.uint64(1))


@inlined
def _shortest_decimal(bits: int) -> tuple[int, int]:
    """Return the digits and the exponent of ten of a positive float, given its bits. The digits may end in zeros."""
    fraction = bits & (2**52 - 1)
    biased_exponent = bits >> 52
    significand = fraction + (2**52 if biased_exponent else 0)
    power_of_two = (biased_exponent or 1) - 1075
    is_nearer_below = fraction == 0 and biased_exponent > 1
    exponent = (power_of_two * 1262611 - 524031 * is_nearer_below) >> 22  # floor(log10(the interval's width))
    shift = power_of_two + (-exponent * 1741647 >> 19) + 1
    # These three are in quarters of the last digit. An odd significand does not own the ends of its interval.
    low = _scaled((4 * significand - 2 + is_nearer_below) << shift, -exponent) + (significand & 1)
    exact = _scaled(4 * significand << shift, -exponent)
    high = _scaled((4 * significand + 2) << shift, -exponent) - (significand & 1)
    digits = exact >> 2
    tens = np.int64(np.uint64(digits) // np.uint64(10))
    if (low <= 40 * tens) != (40 * tens + 40 <= high):
        return tens + (low > 40 * tens), exponent + 1
    if (low <= 4 * digits) != (4 * digits + 4 <= high):
        return digits + (low > 4 * digits), exponent
    return digits + (exact + (digits & 1) > 4 * digits + 2), exponent


@inlined
def _write_digits(digits: np.uint64, count: int, out: np.ndarray, start: int) -> np.uint64:
    """Write the last `count` digits of a number, padded with zeros, and return the number without them."""
    for position in range(start + count - 1, start - 1, -1):
        out[np.uint64(position)] = _ZERO + np.uint8(digits % np.uint64(10))
        digits //= np.uint64(10)
    return digits


@subroutine
def _write_number(number: float, out: np.ndarray, start: int) -> int:
    """Write a finite number as `join_texts` spells it, and return the position after it."""
    bits = int(np.float64(number).view(np.int64))
    out[start] = _MINUS
    start += 1 if bits < 0 else 0
    signed_digits, exponent = _shortest_decimal(bits & (2**63 - 1)) if number != 0 else (0, 0)
    digits = np.uint64(signed_digits)
    count = MAX_DIGITS
    while count > 1 and digits < _TENS[count - 1]:
        count -= 1
    for zeros, power in ((8, np.uint64(10**8)), (4, np.uint64(10**4)), (1, np.uint64(10))):
        while count > zeros and digits % power == 0:
            digits //= power
            exponent += zeros
            count -= zeros
    magnitude = exponent + count - 1  # the exponent of the first digit
    is_scientific = not -6 <= magnitude < 10
    whole_digits = 1 if is_scientific or magnitude < 0 else magnitude + 1
    decimals = count - 1 if is_scientific else -exponent
    while decimals < 1 and not is_scientific:
        digits *= np.uint64(10)
        decimals += 1
    _write_digits(_write_digits(digits, decimals, out, start + whole_digits + 1), whole_digits, out, start)
    out[start + whole_digits] = _POINT
    end = start + whole_digits + (decimals > 0) + decimals
    if not is_scientific:
        return end
    out[end] = _E
    out[end + 1] = _MINUS if magnitude < 0 else _PLUS
    size = -magnitude if magnitude < 0 else magnitude
    count = 1 + (size >= 10) + (size >= 100)
    _write_digits(np.uint64(size), count, out, end + 2)
    return end + 2 + count


@kernel
def bound_bytes(bounds: np.ndarray, choices: np.ndarray, number_count: int) -> int:
    """Return an upper bound on the bytes that `join_texts` writes."""
    total = MAX_NUMBER_BYTES * number_count
    for slot in range(choices.shape[0]):
        for row in range(choices.shape[1]):
            piece = np.uint64(choices[slot, row])
            total += bounds[piece + np.uint64(1)] - bounds[piece]
    return total


@kernel
def join_texts(
    pieces: np.ndarray, bounds: np.ndarray, choices: np.ndarray, numbers: np.ndarray, out: np.ndarray, ends: np.ndarray
) -> None:
    """Write each row's text to `out`, and where it ends to ends[row + 1]. Piece p is pieces[bounds[p] : bounds[p + 1]].

    `backends/text_joining.py` describes `choices` and `numbers`.
    """
    end = 0
    for row in range(choices.shape[1]):
        for slot in range(choices.shape[0]):
            piece = np.uint64(choices[slot, row])
            first = bounds[piece]
            length = bounds[piece + np.uint64(1)] - first
            _copy_bytes(np.intp(out.ctypes.data) + end, np.intp(pieces.ctypes.data) + first, length)
            end += length
            if slot < numbers.shape[0] and numbers[slot, row] == numbers[slot, row]:
                end = _write_number(numbers[slot, row], out, end)
        ends[row + 1] = end
