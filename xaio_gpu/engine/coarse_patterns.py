"""The fitted rows as patterns of some features' own codes, whichever engine explained them."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..backends import PLAIN
from ..backends.arrays import Codes
from ..counting.coded_rows import CodedRows
from ..counting.patterns import Patterns
from ..tables.partition import Partition
from ..tables.source import KeptReader, Reader
from .fitted_engine import FittedEngine
from .pattern_engine import PatternEngine


def _numbered(sizes: Sequence[int], codes: np.ndarray) -> tuple[Codes, Patterns]:
    return Patterns.number([Codes(own, size) for own, size in zip(codes, sizes, strict=True)], PLAIN)


def _distinct(features: list[int], sizes: Sequence[int], rows: CodedRows) -> Patterns:
    assert rows.inputs is not None
    return _numbered(sizes, rows.inputs[features])[1]


def _merge(sizes: Sequence[int], parts: list[Patterns]) -> Patterns:
    return parts[0] if len(parts) == 1 else _numbered(sizes, np.hstack([part.codes for part in parts]))[1]


@dataclass(frozen=True)
class _Renumbered:
    """Reads rows, with their patterns numbered among those of the whole table."""

    rows: Reader[CodedRows]
    features: list[int]
    patterns: Patterns

    @property
    def columns(self) -> Sequence[Hashable]:
        return self.rows.columns

    def read(self, partition: Partition) -> CodedRows | None:
        rows = self.rows.read(partition)
        if rows is None:
            return None
        assert rows.inputs is not None
        index, own = _numbered(self.patterns.levels, rows.inputs[self.features])
        return replace(rows, pattern=self.patterns.lookup.positions(own.codes)[index.values][rows.pattern], inputs=None)


def as_patterns(
    engine: FittedEngine, rows: KeptReader[CodedRows], features: list[int]
) -> tuple[np.ndarray, KeptReader[CodedRows]]:
    """Return codes[feature, pattern] of some features, and the rows with their places among those patterns."""
    if isinstance(engine, PatternEngine):
        return engine.codes[features], rows
    sizes = [engine.codebook[feature].labels.size for feature in features]
    patterns = rows.run(partial(_distinct, features, sizes), partial(_merge, sizes))
    return patterns.codes, KeptReader(rows.pass_runner, _Renumbered(rows.reader, features, patterns))
