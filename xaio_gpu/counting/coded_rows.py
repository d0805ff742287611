"""Records as the results need them, in main memory: each one's pattern, id and target."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ..backends.arrays import Array, to_host
from ..encoding.features import Feature, columns_of
from ..profiling.scope import KeptRows
from ..profiling.target_profile import TargetProfile
from ..tables.partition import Partition
from ..tables.source import changed_between_passes_error
from .patterns import Patterns, patterns_of

_OPTIONAL_ARRAYS = ("winner", "strata", "counts", "weights")


@dataclass(frozen=True)
class CodedRows:
    """Encoded records, fitted or new. Every array but `inputs` has an element for each record."""

    pattern: np.ndarray  # a column of `inputs` if there are any, or else one of the engine's patterns
    ids: pd.Index
    targets: list[np.ndarray] | None = None  # a column for each class, with NaN where a new record has no target
    winner: np.ndarray | None = None  # the winning class, or −1 where the target is missing
    strata: np.ndarray | None = None  # only for fitted rows
    counts: np.ndarray | None = None
    weights: np.ndarray | None = None
    inputs: np.ndarray | None = None  # [input, pattern]: codes, if the records have their own patterns

    @property
    def records(self) -> int:
        """The number of records."""
        return self.pattern.size

    def take(self, positions: np.ndarray) -> "CodedRows":
        """Return the records at these positions, without any patterns of `inputs` that they do not use."""
        optional = {name: getattr(self, name) for name in _OPTIONAL_ARRAYS}
        pattern = self.pattern[positions]
        inputs = self.inputs
        if inputs is not None:
            used, pattern = np.unique(pattern, return_inverse=True)
            inputs = inputs[:, used]
        return CodedRows(
            pattern=pattern,
            inputs=inputs,
            ids=self.ids[positions],
            targets=self.targets and [column[positions] for column in self.targets],
            **{name: None if array is None else array[positions] for name, array in optional.items()},
        )

    def compacted(self) -> tuple[np.ndarray, "CodedRows"]:
        """Return the distinct patterns of these records, and the records with their patterns numbered among those."""
        used, pattern = np.unique(self.pattern, return_inverse=True)
        return used, replace(self, pattern=pattern)

    def rows_per_record(self) -> np.ndarray:
        """Return the number of rows that each record stands for, which is 1 in a table without counts."""
        return np.ones(self.records, np.int64) if self.counts is None else self.counts

    def record_weights(self) -> np.ndarray | None:
        """Return each record's weight in a mean, which is its weight times its count, or None if it has neither."""
        if self.weights is None:
            return self.counts
        return self.weights if self.counts is None else self.weights * self.counts


def join_rows(parts: Sequence[CodedRows]) -> CodedRows:
    """Concatenate the fitted records of several partitions."""
    first, *others = parts
    optional = {name: [getattr(part, name) for part in parts] for name in _OPTIONAL_ARRAYS}
    inputs = [part.inputs for part in parts if part.inputs is not None]
    offsets = np.cumsum([0, *(codes.shape[1] for codes in inputs)]).tolist() if inputs else [0] * len(parts)
    return CodedRows(
        pattern=np.concatenate([part.pattern + offset for part, offset in zip(parts, offsets, strict=False)]),
        inputs=np.hstack(inputs) if inputs else None,
        ids=first.ids.append([part.ids for part in others]),
        targets=[np.concatenate(columns) for columns in zip(*(part.targets or [] for part in parts), strict=True)],
        **{name: None if arrays[0] is None else np.concatenate(arrays) for name, arrays in optional.items()},
    )


def _fetch(array: Array | None) -> np.ndarray | None:
    """Return an array in main memory, or None for None."""
    return None if array is None else to_host(array)


@dataclass(frozen=True)
class FittedRowReader(ABC):
    """A reader of a partition's fitted records. Each engine's subclass says what their patterns are."""

    target: TargetProfile
    features: list[Feature]
    id_name: Hashable | None

    @property
    def columns(self) -> list[Hashable]:
        names = columns_of(self.features) + self.target.scope.columns
        return names if self.id_name is None else [*names, self.id_name]

    def read(self, partition: Partition) -> CodedRows | None:
        rows = self.target.scope.read(partition)
        if rows is None:
            return None
        assert rows.targets is not None
        ids = partition.table.ids(self.id_name)
        winner = to_host(rows.targets.winner.values)
        strata = self.target.strata.of(rows)
        pattern, inputs = self._patterns(rows)
        return CodedRows(
            pattern=pattern,
            inputs=inputs,
            ids=ids if rows.mask is None else ids[to_host(rows.mask)],
            targets=[to_host(column) for column in rows.targets.columns],
            winner=winner,
            strata=winner if strata is rows.targets.winner else to_host(strata.values),
            counts=_fetch(rows.counts),
            weights=_fetch(rows.weights) if self.target.fixed_point.weighting else None,
        )

    @abstractmethod
    def _patterns(self, rows: KeptRows) -> tuple[np.ndarray, np.ndarray | None]:
        """Return the `pattern` and the `inputs` of the records' `CodedRows`."""


@dataclass(frozen=True)
class PatternRowReader(FittedRowReader):
    """LIDE's reader of fitted records, which finds each one among the patterns of the whole table."""

    patterns: Patterns

    def _patterns(self, rows: KeptRows) -> tuple[np.ndarray, np.ndarray | None]:
        index, partition_patterns = patterns_of(rows, self.features)
        if partition_patterns is self.patterns:  # The table is this one partition.
            return to_host(index.values), None
        positions = self.patterns.pattern_index.positions(partition_patterns.codes)
        if positions.min() < 0:
            raise changed_between_passes_error("A row")
        return positions.astype(np.int32)[to_host(index.values)], None
