"""Importance added up over the explained rows, in fixed point, so that the order of the sums does not matter."""

from dataclasses import dataclass

import numpy as np

from ..backends import Backend
from ..backends.arrays import Array, Codes, Entries, to_host
from ..backends.game import worth_bits
from ..prepare.targets import Targets
from .solution import Solution


@dataclass(frozen=True)
class Summary:
    """All that the global tables need. Features are in selection order."""

    mean_size: np.ndarray  # [target, feature]: mean |importance|
    mean_by_level: list[np.ndarray]  # per feature, [target, level]: signed mean; 0 where no explained row has it
    frequency: list[np.ndarray]  # per feature, [level]
    tolerance: float  # importances that are equal in exact arithmetic differ by less


def summarise(solution: Solution, targets: Targets, rows: np.ndarray | None, backend: Backend) -> Summary:
    """Add up the importance of the given rows, or of all."""
    xp, game, width = backend.xp, solution.game, solution.game.width
    chosen = slice(None) if rows is None else backend.put(rows)
    index = Codes(solution.index.values[chosen], solution.index.size)
    count = game.count if rows is None else backend.tally(index)
    bits = min(51, 61 - index.values.size.bit_length())

    def entries(target: int) -> Entries:
        if not solution.shares_residual:
            return Entries(xp.arange(count.size, dtype=np.int32), xp.zeros(count.size, np.float64), count)
        worths, column = solution.worths(target), targets.scaled(targets.columns[target][chosen])
        if not targets.binary:
            shares = (column - backend.take(worths, index.values)) / width
            return Entries(index.values, shares, xp.ones(shares.size, np.int64))
        # A pattern's rows are of two kinds only: those with a 0, and those with a 1.
        ones = game.total[target] if rows is None else backend.tally(index, column)
        weights = xp.stack([count - ones, ones], axis=1).ravel()
        kinds = xp.flatnonzero(weights)
        patterns = kinds >> 1
        return Entries(patterns.astype(np.int32), ((kinds & 1) - worths[patterns]) / width, weights[kinds])

    def add_up(values: Array, entries: Entries) -> list[tuple[np.ndarray, int]]:
        def one(place: int) -> tuple[np.ndarray, int]:
            return backend.sum_importance(values[:, place], game.features[place], entries, 2.0**bits)

        return list(backend.map(one, solution.patterns.places))

    sums = [add_up(solution.values[target], entries(target)) for target in range(len(targets.solved))]
    if targets.form.mirrored:
        sums.append([(-signed, size) for signed, size in sums[0]])
    unit = targets.form.span * 2.0**-bits
    frequency = [to_host(backend.tally(solution.codes(feature), count)) for feature in range(width)]
    return Summary(
        mean_size=np.array([[size for _, size in row] for row in sums]) / index.values.size * unit,
        mean_by_level=[
            np.array([row[feature][0] for row in sums]) / np.maximum(frequency[feature], 1) * unit
            for feature in range(width)
        ],
        frequency=frequency,
        tolerance=targets.form.span * max(2.0**-46, 4 * 2.0 ** -min(bits, worth_bits(width))),
    )
