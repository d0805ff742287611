"""Importance added up over the explained rows, in fixed point, so that the order of the sums does not matter."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from ..backends import PLAIN, Backend
from ..backends.arrays import Codes, ImportanceEntries, to_host
from ..backends.game import worth_bits
from ..counting.coded_rows import CodedRows
from ..encoding.fixed_point import FixedPoint
from ..tables.group_sums import group_sums
from ..tables.source import KeptReader, StepRunner, add_up
from .pattern_engine import PatternEngine

WEIGHTED_BITS = 7  # what an int64 has left beside the integer weights


@dataclass(frozen=True)
class ImportanceSummary:
    """All that the global tables need. Features are in selection order."""

    mean_size: np.ndarray  # [target, feature]: mean |importance|
    mean_by_level: list[np.ndarray]  # per feature, [target, level]: signed mean; 0 where no explained row has it
    frequency: list[np.ndarray]  # per feature, [level]: the explained rows
    weight_sum: list[np.ndarray]  # the same, with each row counted by its weight
    tolerance: float  # importances that are equal in exact arithmetic differ by less


@dataclass(frozen=True)
class _PatternSummariser:
    """Adds up LIDE's importance over so many explained rows in all."""

    engine: PatternEngine
    fixed: FixedPoint
    rows: int

    @property
    def plain_bits(self) -> int:
        return min(51, 61 - self.rows.bit_length())

    @property
    def bits(self) -> int:
        return WEIGHTED_BITS if self.fixed.weighting else self.plain_bits

    def _worths(self, target: int) -> np.ndarray:
        game = self.engine.game
        return game.own[target].astype(np.float64) * 2.0 ** -worth_bits(game.width)

    def _entries_of_patterns(self, target: int) -> ImportanceEntries:
        """The target is 0 or 1, and each pattern has an entry for either."""
        game = self.engine.game
        ones = game.total[target]
        weight_sum = np.stack([game.count - ones, ones], axis=1).ravel()
        kinds = np.flatnonzero(weight_sum)
        patterns = (kinds >> 1).astype(np.int32)
        shares = ((kinds & 1) - self._worths(target)[patterns]) / game.width
        weight_sum = weight_sum[kinds]
        if self.fixed.weighting:
            return ImportanceEntries(
                patterns, shares, np.ones(weight_sum.size, np.int64), weight_sum.astype(np.float64)
            )
        return ImportanceEntries(patterns, shares, weight_sum)

    def integer_weights(self, rows: CodedRows) -> np.ndarray | None:
        weighting = self.fixed.weighting
        return weighting.integers(rows.weights, PLAIN) if weighting else None

    def _entries_of_rows(self, rows: CodedRows, target: int, backend: Backend) -> ImportanceEntries:
        assert rows.targets is not None
        worths = backend.take(self._worths(target), rows.pattern)
        shares = (self.fixed.form.scaled(rows.targets[target]) - worths) / self.engine.game.width
        return ImportanceEntries(rows.pattern, shares, rows.rows_per_record(), self.integer_weights(rows))

    def sums(self, rows: CodedRows | None, backend: Backend) -> np.ndarray:
        """For each solved target: each feature's signed sum per level, then each one's sum of sizes.

        Without rows, the sums are over all patterns.
        """
        engine = self.engine
        found = []
        for target in range(self.fixed.form.solved):
            entries = self._entries_of_rows(rows, target, backend) if rows else self._entries_of_patterns(target)
            by_feature = backend.sum_importance(engine.values[target], engine.game.features, entries, 2.0**self.bits)
            signed, sizes = zip(*(by_feature[position] for position in engine.positions), strict=True)
            found.append(np.concatenate([*signed, sizes]))
        return np.array(found)

    def summary(
        self, sums: np.ndarray, rows: np.ndarray, weight_sum: np.ndarray, backend: Backend
    ) -> ImportanceSummary:
        """From those sums, and each pattern's explained rows and their weight."""
        form = self.fixed.form
        game = self.engine.game
        signed = sums[:, : -game.width]
        sizes = sums[:, -game.width :]
        if form.mirrored:
            signed = np.vstack([signed, -signed])
            sizes = np.vstack([sizes, sizes])
        features = [game.features[position] for position in self.engine.positions]

        def by_level(per_pattern: np.ndarray) -> list[np.ndarray]:
            moved = backend.put(per_pattern)
            return [to_host(backend.tally(Codes(backend.put(codes), size), moved)) for codes, size, _ in features]

        frequency = by_level(rows)
        level_weight_sum = frequency if weight_sum is rows else by_level(weight_sum)
        unit = form.span * 2.0**-self.bits
        means = signed / np.maximum(np.concatenate(level_weight_sum), 1) * unit
        return ImportanceSummary(
            mean_size=sizes / int(weight_sum.sum()) * unit,
            mean_by_level=np.split(means, np.cumsum([feature.size for feature in features])[:-1], axis=1),
            frequency=frequency,
            weight_sum=level_weight_sum,
            tolerance=form.span * max(2.0**-46, 4 * 2.0 ** -min(self.plain_bits, worth_bits(game.width))),
        )


def summarise(
    engine: PatternEngine, fixed: FixedPoint, rows: KeptReader[CodedRows], host: Backend, run: StepRunner
) -> ImportanceSummary:
    """Over all fitted rows. They are only read if each has a residual of its own to share out."""
    adding = _PatternSummariser(engine, fixed, fixed.rows)
    if not fixed.binary:
        sums = rows.run(partial(adding.sums, backend=PLAIN if rows.pass_runner.travels else host), add_up)
    else:
        sums = run(partial(adding.sums, None))
    return run(partial(adding.summary, sums, engine.support, engine.game.count))


def summarise_sample(
    engine: PatternEngine, fixed: FixedPoint, sample: CodedRows, backend: Backend
) -> ImportanceSummary:
    """Over some of the fitted rows."""
    index = Codes(sample.pattern, engine.support.size)
    (rows,) = (weight_sum,) = group_sums([index], [None], sample.counts, backend)
    adding = _PatternSummariser(engine, fixed, int(rows.sum()))
    weights = adding.integer_weights(sample)
    if weights is not None:
        (weight_sum,) = group_sums([index], [weights], sample.counts, backend)
    return adding.summary(adding.sums(sample, backend), rows, weight_sum, backend)
