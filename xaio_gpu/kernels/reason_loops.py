"""CPU kernels that turn rows' Shapley values into reasons. `backends/reason_operations.py` has the plain versions."""

import numpy as np

from .jit import kernel

NO_CLASS = -1
LIKELIEST = -2
BLOCK_ROWS = 256  # So many rows' values stay in the first-level cache while they are ranked.


@kernel
def pick_classes(
    values: np.ndarray,
    worths: np.ndarray,
    origin: float,
    low: float,
    is_mirrored: bool,
    classes: np.ndarray,
    picked_worths: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill out[line, row] and picked_worths[row] for each row's class, from the fields of a `SolvedBlock`."""
    lines, targets, rows = values.shape
    for i in range(rows):
        if classes[i] == LIKELIEST:
            best = worths[0, i] - origin
            classes[i] = is_mirrored & (1 - best > best)
            for target in range(1, targets):
                if worths[target, i] - origin > best:
                    best = worths[target, i] - origin
                    classes[i] = target
        # Arithmetic takes the place of branches, which the processor could not predict.
        is_mirror = classes[i] == targets
        source = np.uint64(classes[i] * (classes[i] != NO_CLASS) * (not is_mirror))
        sign = np.nan if classes[i] == NO_CLASS else 1.0 - 2 * is_mirror
        zero = 0.0 if is_mirror else -0.0  # Adding −0 changes nothing, and adding 0 turns a mirrored 0 back into 0.
        picked_worths[i] = low + (is_mirror + sign * (worths[source, i] - origin))
        for line in range(lines):
            out[line, i] = sign * values[line, source, i] + zero


@kernel
def rank_values(
    values: np.ndarray,
    codes: np.ndarray,
    features: np.ndarray,
    sign: int,
    threshold: float,
    cited: np.ndarray,
    cited_codes: np.ndarray,
    pushes: np.ndarray,
    first_row: int,
) -> None:
    """Fill the arrays of `CitedReasons` from `first_row` on, by the fields of a `RankingRule`.

    Each rank takes the strongest line that comes after the rank above. That needs no branch, so a block of rows goes
    through it together, in vectors. Until the block is ranked, `cited` holds lines and `pushes` holds strengths.
    """
    for start in range(0, values.shape[1], BLOCK_ROWS):
        rows = np.uint64(min(BLOCK_ROWS, values.shape[1] - start))
        source = np.uint64(start)
        out = np.uint64(first_row + start)
        for rank in range(cited.shape[0]):
            for i in range(rows):
                cited[rank, out + i] = -1
                pushes[rank, out + i] = threshold
            for line in range(features.size):
                if features[line] < 0:
                    continue
                for i in range(rows):
                    value = values[line, source + i]
                    strength = value * sign if sign else abs(value)
                    is_best = strength > pushes[rank, out + i]
                    if rank:
                        above = pushes[rank - 1, out + i]
                        is_best &= (strength < above) | (strength == above) & (line > cited[rank - 1, out + i])
                    cited[rank, out + i] = line if is_best else cited[rank, out + i]
                    pushes[rank, out + i] = strength if is_best else pushes[rank, out + i]
        for rank in range(cited.shape[0]):
            for i in range(rows):
                best = cited[rank, out + i]
                cited[rank, out + i] = features[best] if best >= 0 else -1
                cited_codes[rank, out + i] = codes[features[best], source + i] if best >= 0 else -1
                pushes[rank, out + i] = values[best, source + i] if best >= 0 else np.nan
