"""LIDE's patterns: the distinct combinations of the selected features' codes, with the sums of their rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..backends import NUMPY, Backend
from ..backends.arrays import Codes
from ..backends.pattern_index import PatternIndex
from ..common.forking import cached_property
from ..encoding.features import Feature, columns_of
from ..encoding.fixed_point import TargetSums
from ..profiling.scope import KeptRows, ScopeReader
from ..profiling.target_profile import TargetProfile
from ..tables.group_sums import GroupSums, distinct_rows, join_codes
from ..tables.source import PassPlan, changed_between_passes_error, request_pass

WorkCheck = Callable[[Sequence[Codes], Backend], None]
"""A function of some records' codes, best feature first, that raises ValueError if they would be too much work."""


def game_positions(features: Sequence[Feature]) -> list[int]:
    """Return each selected feature's position in the game, which orders them by ascending number of levels."""
    order = sorted(range(len(features)), key=lambda position: features[position].coding.labels.size)
    return np.argsort(order).tolist()


@dataclass(frozen=True)
class Patterns:
    """The distinct combinations of some features' codes.

    They are sorted with the last feature leading, since the solvers split by that one first and so get contiguous runs.
    """

    features: list[Codes]  # each feature's code in each pattern; the features are in the game's order

    @staticmethod
    def number(columns: Sequence[Codes], backend: Backend) -> tuple[Codes, "Patterns"]:
        """Return each record's pattern, and the patterns. The columns must be in the game's order."""
        index, last_first = distinct_rows(columns[::-1], backend)
        return index, Patterns(last_first[::-1])

    @staticmethod
    def merge(parts: Sequence["Patterns"]) -> "Patterns":
        """Return the patterns that occur in any of several partitions."""
        return Patterns.number(join_codes([part.features for part in parts]), NUMPY)[1]

    @property
    def size(self) -> int:
        """The number of patterns."""
        return self.features[0].values.size

    @property
    def levels(self) -> list[int]:
        """Each feature's number of levels."""
        return [feature.size for feature in self.features]

    @cached_property
    def codes(self) -> np.ndarray:
        """The codes as a matrix [feature, pattern]."""
        return np.stack([feature.values for feature in self.features])

    @cached_property
    def pattern_index(self) -> PatternIndex:
        """An index that finds the position of a pattern from its codes."""
        return PatternIndex(self.codes, self.levels)


def patterns_of(rows: KeptRows, features: Sequence[Feature], check: WorkCheck | None = None) -> tuple[Codes, Patterns]:
    """Return each record's pattern, and the partition's patterns. It caches both, and frees the features' codes."""

    def find() -> tuple[Codes, Patterns]:
        best_first = [rows.codes_of(feature) for feature in features]
        rows.forget_codes()
        if check:
            check(best_first, rows.backend)
        in_game_order = [best_first[position] for position in np.argsort(game_positions(features))]
        return Patterns.number(in_game_order, rows.backend)

    return rows.partition.cached(rows.scope, "patterns", find)


def _count(
    features: Sequence[Feature], target: TargetProfile, check: WorkCheck, rows: KeptRows
) -> tuple[Patterns, TargetSums]:
    assert rows.targets is not None
    index, patterns = patterns_of(rows, features, check)
    return patterns, target.fixed_point.add_up([index], rows.targets.columns, rows.counts, rows.weights, rows.backend)


def _merge(parts: list[tuple[Patterns, TargetSums]]) -> tuple[Patterns, TargetSums]:
    groups = [GroupSums(patterns.features[::-1], np.vstack(sums)) for patterns, sums in parts]
    last_first, merged = GroupSums.merge(groups)
    return Patterns(last_first[::-1]), TargetSums(merged[0], merged[1], merged[2:])


def count_patterns(
    features: Sequence[Feature], target: TargetProfile, check: WorkCheck
) -> PassPlan[tuple[Patterns, TargetSums]]:
    """Return the table's patterns, and the sums of each one's rows, weights and targets.

    `check` is called on each partition before it is sorted, so that a fit that is too much work is refused early.
    """
    reader = ScopeReader(target.scope, columns_of(features))
    patterns, sums = yield from request_pass(reader, partial(_count, features, target, check), _merge)
    if sums.rows.sum() != target.counts.rows:
        raise changed_between_passes_error("The number of rows")
    return patterns, sums
