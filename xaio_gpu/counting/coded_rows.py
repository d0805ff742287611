"""Rows as the results need them: each one's pattern, id and target, in main memory."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ..backends.arrays import Array, to_host
from ..encoding.features import Feature, columns_of
from ..profiling.outcome import TargetProfile
from ..profiling.scope import KeptRows
from ..tables.partition import Partition
from ..tables.source import changed_error
from .patterns import Patterns, patterns_of

_OPTIONAL = ("winner", "strata", "counts", "weights")


@dataclass(frozen=True)
class CodedRows:
    """Every array but `inputs` has an element for each line of the table that these rows come from."""

    pattern: np.ndarray
    ids: pd.Index
    targets: list[np.ndarray] | None = None  # a column per target, with NaN where a new row has none
    winner: np.ndarray | None = None  # −1 where the target is missing
    strata: np.ndarray | None = None  # of fitted rows
    counts: np.ndarray | None = None
    weights: np.ndarray | None = None
    inputs: np.ndarray | None = None  # [input, pattern], if the patterns are these rows' own and not a history's

    @property
    def records(self) -> int:
        """How many there are."""
        return self.pattern.size

    def take(self, positions: np.ndarray) -> "CodedRows":
        """The lines at these places."""
        optional = {name: getattr(self, name) for name in _OPTIONAL}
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
        """The patterns that these rows have, and the rows with their patterns numbered among those."""
        used, pattern = np.unique(self.pattern, return_inverse=True)
        return used, replace(self, pattern=pattern)

    def rows_per_record(self) -> np.ndarray:
        """The counts, or 1 for each line of a table that has none."""
        return np.ones(self.records, np.int64) if self.counts is None else self.counts

    def weight_sum(self) -> np.ndarray | None:
        """How much each line counts in a mean, or None if all count alike."""
        if self.weights is None or self.counts is None:
            return self.counts if self.weights is None else self.weights
        return self.weights * self.counts


def join_rows(parts: Sequence[CodedRows]) -> CodedRows:
    """Fitted rows, one part after another."""
    first, *others = parts
    optional = {name: [getattr(part, name) for part in parts] for name in _OPTIONAL}
    inputs = [part.inputs for part in parts if part.inputs is not None]
    firsts = np.cumsum([0, *(own.shape[1] for own in inputs)]).tolist() if inputs else [0] * len(parts)
    return CodedRows(
        pattern=np.concatenate([part.pattern + start for part, start in zip(parts, firsts, strict=False)]),
        inputs=np.hstack(inputs) if inputs else None,
        ids=first.ids.append([part.ids for part in others]),
        targets=[np.concatenate(columns) for columns in zip(*(part.targets or [] for part in parts), strict=True)],
        **{name: None if arrays[0] is None else np.concatenate(arrays) for name, arrays in optional.items()},
    )


def fetched(array: Array | None) -> np.ndarray | None:
    """The array in main memory, if there is one."""
    return None if array is None else to_host(array)


@dataclass(frozen=True)
class FittedRowReader(ABC):
    """Reads a partition's fitted rows."""

    outcome: TargetProfile
    features: list[Feature]
    id_name: Hashable | None

    @property
    def columns(self) -> list[Hashable]:
        names = columns_of(self.features) + self.outcome.scope.columns
        return names if self.id_name is None else [*names, self.id_name]

    def read(self, partition: Partition) -> CodedRows | None:
        rows = self.outcome.scope.read(partition)
        if rows is None:
            return None
        assert rows.targets is not None
        ids = partition.table.ids(self.id_name)
        winner = to_host(rows.targets.winner.values)
        strata = self.outcome.strata.of(rows)
        pattern, inputs = self._patterns(rows)
        return CodedRows(
            pattern=pattern,
            inputs=inputs,
            ids=ids if rows.kept is None else ids[to_host(rows.kept)],
            targets=[to_host(column) for column in rows.targets.columns],
            winner=winner,
            strata=winner if strata is rows.targets.winner else to_host(strata.values),
            counts=fetched(rows.counts),
            weights=fetched(rows.weights) if self.outcome.fixed.weighting else None,
        )

    @abstractmethod
    def _patterns(self, rows: KeptRows) -> tuple[np.ndarray, np.ndarray | None]:
        """Return each line's pattern, and any `Rows.inputs`."""


@dataclass(frozen=True)
class PatternRowReader(FittedRowReader):
    """Numbers the rows' patterns among those of the whole table."""

    patterns: Patterns

    def _patterns(self, rows: KeptRows) -> tuple[np.ndarray, np.ndarray | None]:
        index, own_patterns = patterns_of(rows, self.features)
        if own_patterns is self.patterns:  # The table is this one partition.
            return to_host(index.values), None
        positions = self.patterns.lookup.positions(own_patterns.codes)
        if positions.min() < 0:
            raise changed_error("A row")
        return positions.astype(np.int32)[to_host(index.values)], None
