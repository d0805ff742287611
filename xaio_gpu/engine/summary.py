"""Importance added up over the explained rows, in fixed point, so that the order of the sums does not matter."""

from dataclasses import dataclass

import numpy as np

from ..backends import Backend
from ..backends.arrays import Codes, Entries
from ..backends.game import worth_bits
from ..prepare.targets import TargetForm, Targets
from .solution import Solution


@dataclass(frozen=True)
class Summary:
    """All that the global tables need. Features are in selection order."""

    mean_size: np.ndarray  # [target, feature]: mean |importance|
    mean_by_level: list[np.ndarray]  # per feature, [target, level]: signed mean; 0 where no explained row has it
    frequency: list[np.ndarray]  # per feature, [level]
    tolerance: float  # importances that are equal in exact arithmetic differ by less


def _bits(rows: int) -> int:
    return min(51, 61 - rows.bit_length())


def pattern_entries(solution: Solution, target: int, count: np.ndarray, ones: np.ndarray) -> Entries:
    """For `count` rows per pattern, if no residual is shared, or if the target is 1 in `ones` of them and else 0."""
    if not solution.shares_residual:
        return Entries(np.arange(count.size, dtype=np.int32), np.zeros(count.size, np.float64), count)
    weights = np.stack([count - ones, ones], axis=1).ravel()
    kinds = np.flatnonzero(weights)
    patterns = kinds >> 1
    shares = ((kinds & 1) - solution.worths(target)[patterns]) / solution.game.width
    return Entries(patterns.astype(np.int32), shares, weights[kinds])


def row_entries(solution: Solution, target: int, index: np.ndarray, scaled: np.ndarray, backend: Backend) -> Entries:
    """An entry for each row, given its pattern and its target."""
    shares = (scaled - backend.take(solution.worths(target), index)) / solution.game.width
    return Entries(index, shares, np.ones(shares.size, np.int64))


def add_up(solution: Solution, target: int, entries: Entries, rows: int, backend: Backend) -> np.ndarray:
    """For entries among so many rows in all: each feature's signed sum per level, then each one's sum of sizes."""

    def one(place: int) -> tuple[np.ndarray, int]:
        values, codes = solution.values[target][:, place], solution.game.features[place]
        return backend.sum_importance(values, codes, entries, 2.0 ** _bits(rows))

    signed, sizes = zip(*backend.map(one, solution.patterns.places), strict=True)
    return np.concatenate([*signed, sizes])


def summary_of(solution: Solution, form: TargetForm, sums: np.ndarray, count: np.ndarray, backend: Backend) -> Summary:
    """From what `add_up` gave for each solved target, and the explained rows of each pattern."""
    width, rows = solution.game.width, int(count.sum())
    signed, sizes = sums[:, :-width], sums[:, -width:]
    if form.mirrored:
        signed, sizes = np.vstack([signed, -signed]), np.vstack([sizes, sizes])
    unit = form.span * 2.0 ** -_bits(rows)
    frequency = [backend.tally(solution.codes(feature), count) for feature in range(width)]
    by_level = signed / np.maximum(np.concatenate(frequency), 1) * unit
    return Summary(
        mean_size=sizes / rows * unit,
        mean_by_level=np.split(by_level, np.cumsum([part.size for part in frequency])[:-1], axis=1),
        frequency=frequency,
        tolerance=form.span * max(2.0**-46, 4 * 2.0 ** -min(_bits(rows), worth_bits(width))),
    )


def summarise(solution: Solution, targets: Targets, rows: np.ndarray | None, backend: Backend) -> Summary:
    """Add up the importance of the given rows of a table in memory, or of all."""
    chosen = slice(None) if rows is None else rows
    index = Codes(solution.index.values[chosen], solution.index.size)
    count, sums = solution.game.count if rows is None else backend.tally(index), []
    for target, column in enumerate(targets.solved):
        if solution.shares_residual and not targets.binary:
            entries = row_entries(solution, target, index.values, targets.form.scaled(column[chosen]), backend)
        else:
            ones = (
                backend.tally(index, column[chosen])
                if rows is not None and targets.binary
                else solution.game.total[target]
            )
            entries = pattern_entries(solution, target, count, ones)
        sums.append(add_up(solution, target, entries, index.values.size, backend))
    return summary_of(solution, targets.form, np.array(sums), count, backend)
