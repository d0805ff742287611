"""CPU kernels that turn link values into the target's units, with the bits of `shapley/target_units.py`.

In each of them, `values` is [feature, target, row] and is converted in place. `work` is [layer, target, row], and its
first layer is left holding the worths. The innermost loops run over the rows, so that they are vectorised.
"""

import numpy as np

from .exponential import exp
from .jit import inlined, kernel, subroutine
from .packed_conversion import (
    BASE,
    BASE_SCORE,
    GREATEST_MOVE,
    IDENTITY,
    LEAST_MOVE,
    LOGIT,
    MIN_SECANT_STEP,
    MIN_SLOPE,
    START_MEAN,
    START_MOVE,
    START_SLOPE,
    PackedConversion,
)

Point = tuple[float, float, float]  # a move, with the mean and the slope that it reaches


@inlined
def _secant(start: Point, end: Point) -> float:
    step = end[0] - start[0]
    return ((end[1] - start[1]) / step if abs(step) > MIN_SECANT_STEP else (start[2] + end[2]) / 2) + MIN_SLOPE


@subroutine
def _shift(offsets: np.ndarray, values: np.ndarray, moves: np.ndarray, largest: np.ndarray) -> None:
    """Take the offsets from each feature that has any value but 0, and add the features up in moves[target, row]."""
    features, targets, rows = values.shape
    for feature in range(features):
        for target in range(targets):
            for row in range(rows):
                largest[row] = max(abs(values[feature, target, row]), largest[row] if target else 0.0)
        for target in range(targets):
            offset = offsets[feature, target]
            for row in range(rows):
                value = values[feature, target, row] - (offset if largest[row] else 0.0)
                values[feature, target, row] = value
                moves[target, row] = value + (moves[target, row] if feature else 0.0)


@inlined
def _point_at(is_logit: bool, base: float, base_score: float, move: float) -> Point:
    power = exp(-(base_score + move) if is_logit else move)
    mean = 1 / (1 + power) if is_logit else base * power
    return move, mean, mean * (1 - mean) if is_logit else mean


@kernel
def convert_each_target(conversion: PackedConversion, values: np.ndarray, work: np.ndarray) -> None:
    """Convert the values under the identity, the logit or the logarithm."""
    features, targets, rows = values.shape
    moves, shares, first_factors, second_factors = work[0], work[1], work[2, 0], work[3, 0]
    _shift(conversion.offsets, values, moves, first_factors)
    for target in range(targets):
        least, greatest = conversion.targets[target, LEAST_MOVE], conversion.targets[target, GREATEST_MOVE]
        layer = 0 if conversion.sums_to_one else target
        for row in range(rows):
            move = moves[target, row]
            share = min(max(move, least), greatest) / move if move else 1.0
            shares[layer, row] = share if layer == target else min(share, shares[layer, row])

    is_logit = conversion.link == LOGIT
    for target in range(targets):
        constants = conversion.targets[target]
        base, base_score = constants[BASE], constants[BASE_SCORE]
        neither = constants[START_MOVE], constants[START_MEAN], constants[START_SLOPE]
        layer = 0 if conversion.sums_to_one else target
        if conversion.link == IDENTITY:
            for row in range(rows):
                first_factors[row] = second_factors[row] = shares[layer, row]
                moves[target, row] = base + moves[target, row] * shares[layer, row]
        else:
            for feature in range(features):  # The factors first hold the move of the first side.
                for row in range(rows):
                    earlier = first_factors[row] if feature else 0.0
                    first_factors[row] = earlier + max(values[feature, target, row], 0.0)
            for row in range(rows):
                move, first_move, share = moves[target, row], first_factors[row], shares[layer, row]
                first = _point_at(is_logit, base, base_score, first_move * share)
                second = _point_at(is_logit, base, base_score, (move - first_move) * share)
                both = _point_at(is_logit, base, base_score, move * share)
                first_factors[row] = (_secant(neither, first) + _secant(second, both)) * (share / 2)
                second_factors[row] = (_secant(neither, second) + _secant(first, both)) * (share / 2)
                moves[target, row] = both[1]
        for feature in range(features):
            for row in range(rows):
                value, if_first, if_second = values[feature, target, row], first_factors[row], second_factors[row]
                values[feature, target, row] = value * (if_first if value > 0 else if_second) + 0.0


@inlined
def _log(value: float) -> float:
    rough = np.rint(np.log(value) * 2.0**16) * 2.0**-16
    error = value * exp(-rough) - 1
    return rough + error * (1 - error * (1 / 2 - error / 3))


@subroutine
def _softmax_points(constants: np.ndarray, shares: np.ndarray, moves: np.ndarray, means: np.ndarray) -> None:
    """Limit moves[target, row] to their shares and normalise them, in place, and find the means that they reach."""
    targets, rows = moves.shape
    shifts = means[-1]  # These means are the last to be written.
    for target in range(targets):
        for row in range(rows):
            moves[target, row] *= shares[row]
            shifts[row] = max(shifts[row], moves[target, row]) if target else moves[target, row]
    for target in range(targets):
        for row in range(rows):
            moves[target, row] -= shifts[row]
    for target in range(targets):
        base = constants[target, BASE]
        for row in range(rows):
            shifts[row] = (shifts[row] if target else 0.0) + base * exp(moves[target, row])
    for row in range(rows):
        shifts[row] = _log(shifts[row])
    for target in range(targets):
        for row in range(rows):
            moves[target, row] -= shifts[row]
        base = constants[target, BASE]
        for row in range(rows):
            means[target, row] = base * exp(moves[target, row])


@subroutine
def _inner_products(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """Set out[row] to the sum over the targets of left[target, row] times right[target, row]."""
    for target in range(len(left)):
        for row in range(out.size):
            out[row] = (out[row] if target else 0.0) + left[target, row] * right[target, row]


@kernel
def convert_softmax(conversion: PackedConversion, values: np.ndarray, work: np.ndarray) -> None:
    """Convert the values of three or more classes under the softmax.

    The four secants are those of the first side when it joins before and after the other, and then those of the second.
    """
    features, targets, rows = values.shape
    constants = conversion.targets
    means, points, secants, moves = work[0:3], work[3:6], work[6:10], work[10]  # both sides, the first, the second
    weights = work[1:5]  # These take the place of the means and the points, once the secants are known.
    shares, directions, totals = work[11, 0], work[11, 1], work[11, 2]
    _shift(conversion.offsets, values, moves, totals)

    max_spread = constants[0, GREATEST_MOVE]
    for row in range(rows):
        low = high = moves[0, row]
        for target in range(targets):
            low, high = min(low, moves[target, row]), max(high, moves[target, row])
        shares[row] = max_spread / max(high - low, max_spread)
    for feature in range(features):
        _inner_products(values[feature], moves, directions)
        for target in range(targets):
            for row in range(rows):
                earlier, value = points[1, target, row] if feature else 0.0, values[feature, target, row]
                points[1, target, row] = earlier + (value if directions[row] > 0 else 0.0)
    for target in range(targets):
        for row in range(rows):
            points[0, target, row] = moves[target, row]
            points[2, target, row] = moves[target, row] - points[1, target, row]
    for point in range(3):
        _softmax_points(constants, shares, points[point], means[point])

    for target in range(targets):
        neither = constants[target, START_MOVE], constants[target, START_MEAN], constants[target, START_SLOPE]
        for side in range(2):
            for row in range(rows):
                own = points[1 + side, target, row], means[1 + side, target, row], means[1 + side, target, row]
                other = points[2 - side, target, row], means[2 - side, target, row], means[2 - side, target, row]
                both = points[0, target, row], means[0, target, row], means[0, target, row]
                secants[2 * side, target, row] = _secant(neither, own)
                secants[2 * side + 1, target, row] = _secant(other, both)
    for secant in range(4):
        for target in range(targets):
            for row in range(rows):
                totals[row] = (totals[row] if target else 0.0) + secants[secant, target, row]
        for target in range(targets):
            for row in range(rows):
                weights[secant, target, row] = secants[secant, target, row] / totals[row]

    before, after = work[5, 0], work[5, 1]  # the weighted means of a feature's values
    for feature in range(features):
        _inner_products(values[feature], moves, directions)
        for side in range(2):
            _inner_products(values[feature], weights[2 * side], before)
            _inner_products(values[feature], weights[2 * side + 1], after)
            for target in range(targets):
                for row in range(rows):
                    value = values[feature, target, row]
                    converted = (value - before[row]) * secants[2 * side, target, row]
                    converted += (value - after[row]) * secants[2 * side + 1, target, row]
                    converted = converted * (shares[row] / 2) + 0.0
                    values[feature, target, row] = converted if (directions[row] > 0) != side else value
