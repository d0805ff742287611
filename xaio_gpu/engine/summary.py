"""The global importance of a fit, and the sums that give it under LIDE.

The sums are in fixed point, so that their order does not matter.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from ..backends import NUMPY, Backend
from ..backends.arrays import Codes, ImportanceEntries, to_host
from ..backends.game import worth_bits
from ..counting.coded_rows import CodedRows
from ..encoding.fixed_point import FixedPoint
from ..tables.group_sums import group_sums
from ..tables.source import KeptReader, StepRunner, add_up
from .pattern_engine import PatternEngine

WEIGHTED_BITS = 7  # the fraction bits that an int64 has left for an importance, beside the integer weights


@dataclass(frozen=True)
class ImportanceSummary:
    """The means and counts from which the global tables are built. Features are best first."""

    mean_absolute: np.ndarray  # [target, feature]: mean |importance|
    mean_by_level: list[np.ndarray]  # per feature, [target, level]: signed mean; 0 where no explained row has it
    frequency: list[np.ndarray]  # per feature, [level]: the number of explained rows
    weight_sum: list[np.ndarray]  # per feature, [level]: the sum of those rows' weights
    tolerance: float  # Importances that are equal in exact arithmetic differ by less than this.


@dataclass(frozen=True)
class _PatternSummariser:
    """The fixed-point sums of LIDE's importance: a Shapley value plus an equal share of the row's residual."""

    engine: PatternEngine
    fixed_point: FixedPoint
    rows: int  # the number of explained rows in all partitions, which limits the fraction bits

    @property
    def unweighted_bits(self) -> int:
        return min(51, 61 - self.rows.bit_length())

    @property
    def bits(self) -> int:
        return WEIGHTED_BITS if self.fixed_point.weighting else self.unweighted_bits

    def _worths(self, target: int) -> np.ndarray:
        """Return each pattern's worth of all features, for the scaled target."""
        game = self.engine.game
        return game.full_worth[target].astype(np.float64) * 2.0 ** -worth_bits(game.width)

    def _entries_of_patterns(self, target: int) -> ImportanceEntries:
        """Return the entries of a 0/1 target: for each pattern, one for its rows with 0 and one for those with 1."""
        game = self.engine.game
        ones = game.total[target]
        weight_sum = np.stack([game.count - ones, ones], axis=1).ravel()
        occupied = np.flatnonzero(weight_sum)  # 2 · pattern + the target's value
        patterns = (occupied >> 1).astype(np.int32)
        shares = ((occupied & 1) - self._worths(target)[patterns]) / game.width
        weight_sum = weight_sum[occupied]
        if self.fixed_point.weighting:
            counts = np.ones(weight_sum.size, np.int64)
            return ImportanceEntries(patterns, shares, counts, weight_sum.astype(np.float64))
        return ImportanceEntries(patterns, shares, weight_sum)

    def integer_weights(self, rows: CodedRows) -> np.ndarray | None:
        weighting = self.fixed_point.weighting
        return weighting.integers(rows.weights, NUMPY) if weighting else None

    def _entries_of_rows(self, rows: CodedRows, target: int, backend: Backend) -> ImportanceEntries:
        """Return an entry for each record, with the share of its residual that each feature gets."""
        assert rows.targets is not None
        worths = backend.take(self._worths(target), rows.pattern)
        shares = (self.fixed_point.form.scaled(rows.targets[target]) - worths) / self.engine.game.width
        return ImportanceEntries(rows.pattern, shares, rows.rows_per_record(), self.integer_weights(rows))

    def sums(self, rows: CodedRows | None, backend: Backend) -> np.ndarray:
        """Return the sums of importance over some rows or, given None, over all patterns of a 0/1 target.

        The result has a row for each solved target. It holds each feature's signed sum for each level, followed by each
        feature's sum of absolute values.
        """
        engine = self.engine
        by_target = []
        for target in range(self.fixed_point.form.solved_classes):
            entries = self._entries_of_rows(rows, target, backend) if rows else self._entries_of_patterns(target)
            by_feature = backend.sum_importance(engine.values[target], engine.game.features, entries, 2.0**self.bits)
            signed, absolute = zip(*(by_feature[position] for position in engine.game_positions), strict=True)
            by_target.append(np.concatenate([*signed, absolute]))
        return np.array(by_target)

    def summary(
        self, sums: np.ndarray, rows: np.ndarray, weight_sum: np.ndarray, backend: Backend
    ) -> ImportanceSummary:
        """Return the summary, given the total of `sums` and each pattern's explained rows and their weight."""
        form = self.fixed_point.form
        game = self.engine.game
        signed = sums[:, : -game.width]
        absolute = sums[:, -game.width :]
        if form.mirrored:
            signed = np.vstack([signed, -signed])
            absolute = np.vstack([absolute, absolute])
        features = [game.features[position] for position in self.engine.game_positions]

        def by_level(per_pattern: np.ndarray) -> list[np.ndarray]:
            moved = backend.put(per_pattern)
            return [to_host(backend.tally(Codes(backend.put(codes), size), moved)) for codes, size, _ in features]

        frequency = by_level(rows)
        level_weight_sum = frequency if weight_sum is rows else by_level(weight_sum)
        unit = form.scale * 2.0**-self.bits
        means = signed / np.maximum(np.concatenate(level_weight_sum), 1) * unit
        return ImportanceSummary(
            mean_absolute=absolute / int(weight_sum.sum()) * unit,
            mean_by_level=np.split(means, np.cumsum([feature.size for feature in features])[:-1], axis=1),
            frequency=frequency,
            weight_sum=level_weight_sum,
            tolerance=form.scale * max(2.0**-46, 4 * 2.0 ** -min(self.unweighted_bits, worth_bits(game.width))),
        )


def summarise(
    engine: PatternEngine, fixed_point: FixedPoint, rows: KeptReader[CodedRows], host: Backend, run: StepRunner
) -> ImportanceSummary:
    """Return the summary of all fitted rows.

    The rows are read only if the target is not 0/1, since each then has a residual of its own to share out.
    """
    summariser = _PatternSummariser(engine, fixed_point, fixed_point.rows)
    if fixed_point.is_binary:
        sums = run(partial(summariser.sums, None))
    else:
        sums = rows.run(partial(summariser.sums, backend=NUMPY if rows.pass_runner.is_distributed else host), add_up)
    return run(partial(summariser.summary, sums, engine.support, engine.game.count))


def summarise_sample(
    engine: PatternEngine, fixed_point: FixedPoint, sample: CodedRows, backend: Backend
) -> ImportanceSummary:
    """Return the summary of a sample of the fitted rows."""
    patterns = Codes(sample.pattern, engine.support.size)
    (rows,) = group_sums([patterns], [None], sample.counts, backend)
    weight_sum = rows
    summariser = _PatternSummariser(engine, fixed_point, int(rows.sum()))
    weights = summariser.integer_weights(sample)
    if weights is not None:
        (weight_sum,) = group_sums([patterns], [weights], sample.counts, backend)
    return summariser.summary(summariser.sums(sample, backend), rows, weight_sum, backend)
