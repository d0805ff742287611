"""The distinct rows of the selected features, with their sums."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..backends import Backend
from ..backends.arrays import Codes
from ..backends.pattern_index import PatternIndex
from ..common.forking import cached_property
from ..encoding.features import Feature, columns_of
from ..encoding.fixed_point import TargetSums
from ..profiling.outcome import TargetProfile
from ..profiling.scope import KeptRows, ScopeReader
from ..tables.group_sums import GroupSums, distinct_rows
from ..tables.source import PassPlan, ask, changed_error

WorkCheck = Callable[[Sequence[Codes], Backend], None]
"""Given some rows' codes, best feature first, raises ValueError if they would be too much work."""


def game_positions(features: Sequence[Feature]) -> list[int]:
    """Each selected feature's place in the game, whose features are in ascending order of levels."""
    order = sorted(range(len(features)), key=lambda position: features[position].coding.labels.size)
    return np.argsort(order).tolist()


@dataclass(frozen=True)
class Patterns:
    """Distinct rows, sorted with the last feature leading: the solvers split by it first, and so get runs."""

    features: list[Codes]  # per pattern, in the game's order

    @staticmethod
    def number(columns: Sequence[Codes], backend: Backend) -> tuple[Codes, "Patterns"]:
        """Each row's pattern, and the patterns. The columns are in the game's order."""
        index, last_first = distinct_rows(columns[::-1], backend)
        return index, Patterns(last_first[::-1])

    @property
    def size(self) -> int:
        """How many there are."""
        return self.features[0].values.size

    @property
    def levels(self) -> list[int]:
        """Each feature's number of levels."""
        return [feature.size for feature in self.features]

    @cached_property
    def codes(self) -> np.ndarray:
        """[feature, pattern]."""
        return np.stack([feature.values for feature in self.features])

    @cached_property
    def lookup(self) -> PatternIndex:
        """Finds rows among them."""
        return PatternIndex(self.codes, self.levels)


def patterns_of(rows: KeptRows, features: Sequence[Feature], check: WorkCheck | None = None) -> tuple[Codes, Patterns]:
    """Each line's pattern among one partition's own. Once these are known, the features' codes are no longer held."""

    def find() -> tuple[Codes, Patterns]:
        best_first = [rows.coded(feature) for feature in features]
        rows.forget_codes()
        if check:
            check(best_first, rows.backend)
        return Patterns.number(
            [best_first[position] for position in np.argsort(game_positions(features))], rows.backend
        )

    return rows.partition.hold(rows.scope, "patterns", find)


def _count(
    features: Sequence[Feature], outcome: TargetProfile, check: WorkCheck, rows: KeptRows
) -> tuple[Patterns, TargetSums]:
    assert rows.targets is not None
    index, patterns = patterns_of(rows, features, check)
    return patterns, outcome.fixed.add_up([index], rows.targets.columns, rows.counts, rows.weights, rows.backend)


def _merge(parts: list[tuple[Patterns, TargetSums]]) -> tuple[Patterns, TargetSums]:
    groups = [GroupSums(patterns.features[::-1], np.vstack(sums)) for patterns, sums in parts]
    last_first, merged = GroupSums.merge(groups)
    return Patterns(last_first[::-1]), TargetSums(merged[0], merged[1], merged[2:])


def count_patterns(
    features: Sequence[Feature], outcome: TargetProfile, check: WorkCheck
) -> PassPlan[tuple[Patterns, TargetSums]]:
    """Each partition is checked before it is sorted, so that a refusal comes early."""
    reader = ScopeReader(outcome.scope, columns_of(features))
    patterns, sums = yield from ask(reader, partial(_count, features, outcome, check), _merge)
    if sums.rows.sum() != outcome.counts.rows:
        raise changed_error("The number of rows")
    return patterns, sums
