"""The fitted rows as patterns of a few features' codes, whichever engine explained them."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..backends import NUMPY
from ..backends.arrays import Codes
from ..counting.coded_rows import CodedRows
from ..counting.patterns import Patterns
from ..tables.partition import Partition
from ..tables.source import KeptReader, Reader
from .fitted_engine import FittedEngine
from .pattern_engine import PatternEngine


def _number_patterns(sizes: Sequence[int], codes: np.ndarray) -> tuple[Codes, Patterns]:
    """Return the pattern of each column of codes[feature, row], and the distinct patterns."""
    return Patterns.number([Codes(column, size) for column, size in zip(codes, sizes, strict=True)], NUMPY)


def _distinct_patterns(features: list[int], sizes: Sequence[int], rows: CodedRows) -> Patterns:
    assert rows.inputs is not None
    return _number_patterns(sizes, rows.inputs[features])[1]


def _merge_patterns(sizes: Sequence[int], parts: list[Patterns]) -> Patterns:
    return parts[0] if len(parts) == 1 else _number_patterns(sizes, np.hstack([part.codes for part in parts]))[1]


@dataclass(frozen=True)
class _RenumberingReader:
    """A reader that gives each row the position of its pattern among those of the whole table."""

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
        local_pattern, local_patterns = _number_patterns(self.patterns.levels, rows.inputs[self.features])
        positions = self.patterns.pattern_index.positions(local_patterns.codes)
        return rows.replace(pattern=positions[local_pattern.values][rows.pattern], inputs=None)


def as_patterns(
    engine: FittedEngine, rows: KeptReader[CodedRows], features: list[int]
) -> tuple[np.ndarray, KeptReader[CodedRows]]:
    """Return codes[feature, pattern] of some features, and the rows with their positions among those patterns.

    LIDE's patterns are used as they are, so several of them may agree on all of these features.
    """
    if isinstance(engine, PatternEngine):
        return engine.codes[features], rows
    sizes = [engine.codebook[feature].labels.size for feature in features]
    patterns = rows.run(partial(_distinct_patterns, features, sizes), partial(_merge_patterns, sizes))
    return patterns.codes, KeptReader(rows.pass_runner, _RenumberingReader(rows.reader, features, patterns))
