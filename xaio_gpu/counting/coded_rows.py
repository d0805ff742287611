"""Records as the results need them: each one's pattern, id and target, in main memory or on a GPU."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..backends.arrays import Array
from ..backends.kept import KeptArray
from ..common.forking import cached_property
from ..encoding.features import Feature, columns_of
from ..profiling.scope import KeptRows
from ..profiling.target_profile import TargetProfile
from ..tables.partition import Partition
from ..tables.source import changed_between_passes_error
from .kept_ids import KeptIds
from .patterns import Patterns, patterns_of

_OPTIONAL_ARRAYS = ("winner", "strata", "counts", "weights")


class RowArrays(NamedTuple):
    """The arrays of some `CodedRows`, wherever they lie. All but `inputs` have the records on their last axis."""

    pattern: KeptArray | None  # None if the records are the patterns, in order
    ids: KeptIds
    targets: list[KeptArray] | None
    winner: KeptArray | None
    strata: KeptArray | None
    counts: KeptArray | None
    weights: KeptArray | None
    inputs: KeptArray | None
    further: KeptArray | None  # [further column, record]: the codes that only the search for segments reads


def _keep(array: Array | None) -> KeptArray | None:
    return array if array is None or isinstance(array, KeptArray) else KeptArray(array)


class CodedRows:
    """Encoded records, fitted or new. Nothing may change them.

    The arrays may be given on a GPU, and then stay there, in `kept`. Each property of the same name returns one in main
    memory, and fetches it when it is first read.

    Attributes:
        condensed: The same rows as fewer records, with counts and without ids, if they were at hand when the table was
            read. They give the same sums.
    """

    condensed: "CodedRows | None" = None

    def __init__(
        self,
        pattern: Array | None,
        ids: pd.Index | KeptIds,
        targets: Sequence[Array] | None = None,
        winner: Array | None = None,
        strata: Array | None = None,
        counts: Array | None = None,
        weights: Array | None = None,
        inputs: Array | None = None,
        further: Array | None = None,
    ) -> None:
        self.kept = RowArrays(
            _keep(pattern),
            ids if isinstance(ids, KeptIds) else KeptIds(ids),
            None if targets is None else [*filter(None, map(_keep, targets))],
            *map(_keep, (winner, strata, counts, weights, inputs, further)),
        )

    def replace(self, **arrays: Any) -> "CodedRows":
        """Return the same records with some other arrays."""
        return CodedRows(**(self.kept._asdict() | arrays))

    def on_host(self) -> "CodedRows":
        """Return the same records with every array in main memory."""
        pattern = self.pattern if self.kept.pattern else None
        return CodedRows(pattern, *(getattr(self, name) for name in RowArrays._fields[1:]))

    @property
    def records(self) -> int:
        """The number of records."""
        return self.kept.ids.records

    @property
    def is_on_device(self) -> bool:
        """Whether the records' patterns are in GPU memory."""
        return any(array.is_on_device for array in (self.kept.pattern, self.kept.inputs) if array)

    @cached_property
    def pattern(self) -> np.ndarray:
        """Each record's pattern: a column of `inputs` if there are any, or else one of the engine's patterns."""
        return self.kept.pattern.host() if self.kept.pattern else np.arange(self.records, dtype=np.int32)

    @property
    def ids(self) -> pd.Index:
        """Each record's id."""
        return self.kept.ids.host()

    @property
    def targets(self) -> list[np.ndarray] | None:
        """A column for each class, with NaN where a new record has no target."""
        return None if self.kept.targets is None else [column.host() for column in self.kept.targets]

    @property
    def winner(self) -> np.ndarray | None:
        """Each record's winning class, or −1 where the target is missing."""
        return self.kept.winner.host() if self.kept.winner else None

    @property
    def strata(self) -> np.ndarray | None:
        """Each fitted record's stratum."""
        return self.kept.strata.host() if self.kept.strata else None

    @property
    def counts(self) -> np.ndarray | None:
        """The number of rows that each record stands for, if the table has counts."""
        return self.kept.counts.host() if self.kept.counts else None

    @property
    def weights(self) -> np.ndarray | None:
        """Each record's weight, if the table has weights."""
        return self.kept.weights.host() if self.kept.weights else None

    @property
    def inputs(self) -> np.ndarray | None:
        """The codes as [input, pattern], if the records have their own patterns."""
        return self.kept.inputs.host() if self.kept.inputs else None

    @property
    def further(self) -> np.ndarray | None:
        """The codes of the reader's `further` features as [feature, record], if it has any."""
        return self.kept.further.host() if self.kept.further else None

    def take(self, positions: np.ndarray) -> "CodedRows":
        """Return the records at these positions, without `further`, or any pattern of `inputs` that they do not use."""
        optional = {name: getattr(self, name) for name in _OPTIONAL_ARRAYS}
        pattern = self.pattern[positions]
        inputs = self.inputs
        if inputs is not None:
            used, pattern = np.unique(pattern, return_inverse=True)
            inputs = inputs.take(used, axis=1)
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
        return used, self.replace(pattern=pattern)

    def rows_per_record(self) -> np.ndarray:
        """Return the number of rows that each record stands for, which is 1 in a table without counts."""
        return np.ones(self.records, np.int64) if self.counts is None else self.counts

    def record_weights(self) -> np.ndarray | None:
        """Return each record's weight in a mean, which is its weight times its count, or None if it has neither."""
        if self.weights is None:
            return self.counts
        return self.weights if self.counts is None else self.weights * self.counts


def join_rows(parts: Sequence[CodedRows]) -> CodedRows:
    """Concatenate the fitted records of several partitions, in main memory."""
    first, *others = parts
    optional = {name: [getattr(part, name) for part in parts] for name in _OPTIONAL_ARRAYS}
    inputs = [part.inputs for part in parts if part.inputs is not None]
    offsets = np.cumsum([0, *(codes.shape[1] for codes in inputs)]).tolist() if inputs else [0] * len(parts)
    pattern = None
    if any(part.kept.pattern for part in parts):
        pattern = np.concatenate([part.pattern + offset for part, offset in zip(parts, offsets, strict=False)])
    return CodedRows(
        pattern=pattern,
        inputs=np.hstack(inputs) if inputs else None,
        further=np.hstack([part.further for part in parts]) if first.kept.further else None,  # type: ignore[misc]
        ids=first.ids.append([part.ids for part in others]),
        targets=[np.concatenate(columns) for columns in zip(*(part.targets or [] for part in parts), strict=True)],
        **{name: None if arrays[0] is None else np.concatenate(arrays) for name, arrays in optional.items()},
    )


@dataclass(frozen=True)
class FittedRowReader(ABC):
    """A reader of a partition's fitted records. Each engine's subclass says what their patterns are."""

    target: TargetProfile
    features: list[Feature]
    id_name: Hashable | None
    further: Sequence[Feature] = field(default=(), kw_only=True)  # whose codes are kept besides the features'

    @property
    def columns(self) -> list[Hashable]:
        names = list(dict.fromkeys(columns_of([*self.features, *self.further]))) + self.target.scope.columns
        return names if self.id_name is None else [*names, self.id_name]

    def read(self, partition: Partition) -> CodedRows | None:
        rows = self.target.scope.read(partition)
        return None if rows is None else self._coded(rows)

    def _coded(self, rows: KeptRows) -> CodedRows:
        further = rows.backend.stack_codes(list(map(rows.codes_of, self.further))) if self.further else None
        return self._with_patterns(rows, *self._patterns(rows)).replace(further=further)

    def _with_patterns(self, rows: KeptRows, pattern: Array | None, inputs: Array | None) -> CodedRows:
        assert rows.targets is not None
        winner = KeptArray(rows.targets.winner.values)
        strata = self.target.strata.of(rows)
        return CodedRows(
            pattern=pattern,
            inputs=inputs,
            ids=KeptIds.of(rows.partition.table, self.id_name, rows.mask, rows.records, rows.backend),
            targets=rows.targets.columns,
            winner=winner,
            strata=winner if strata is rows.targets.winner else strata.values,
            counts=rows.counts,
            weights=rows.weights if self.target.fixed_point.weighting else None,
        )

    def join(self, parts: Sequence[CodedRows]) -> CodedRows:
        return join_rows(parts)

    @abstractmethod
    def _patterns(self, rows: KeptRows) -> tuple[Array | None, Array | None]:
        """Return the `pattern` and the `inputs` of the records' `CodedRows`."""


@dataclass(frozen=True)
class PatternRowReader(FittedRowReader):
    """LIDE's reader of fitted records, which finds each one among the patterns of the whole table."""

    patterns: Patterns

    def _patterns(self, rows: KeptRows) -> tuple[Array | None, Array | None]:
        index, partition_patterns = patterns_of(rows, self.features)
        if partition_patterns is self.patterns:  # The table is this one partition.
            return index.values, None
        positions = self.patterns.pattern_index.positions(partition_patterns.codes)
        if positions.min() < 0:
            raise changed_between_passes_error("A row")
        return rows.backend.look_up(positions.astype(np.int32), index), None
