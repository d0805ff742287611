"""Tree SHAP values as the results of an explanation, in which each row is a pattern of its own."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from ..backends import Backend, Hardware
from ..backends.arrays import Array
from ..backends.table_operations import OutputColumns
from ..common.forking import cached_property
from ..counting.coded_rows import CodedRows
from ..engine.pattern_results import PatternResults
from .attribution import Attribution, ColumnPair


class ModelQuestions(Protocol):
    """The model and the rows behind some results, which answer what has not been computed yet."""

    def codes(self) -> np.ndarray:
        """Return each value's level, as [row, feature], for all the rows that were explained."""

    def meeting_features(self) -> list[ColumnPair]:
        """Return the pairs of features that are on one path of some tree."""

    def solve(self, positions: np.ndarray | None, pairs: Sequence[ColumnPair] | None) -> Attribution:
        """Return the interactions of some pairs, or the values for None, on the link's scale. None is all the rows."""


@dataclass
class ModelResults(PatternResults):
    """The values of some rows under a model. A pickle holds no model, and so gives no interactions."""

    by_feature: np.ndarray  # [feature, target, row]
    worths: np.ndarray
    hardware: Hardware
    questions: ModelQuestions | None
    was_converted: bool  # whether the values were turned from log-odds into probabilities
    positions: np.ndarray | None = None  # among the rows that were explained; None for all of them

    low = 0.0
    support = None

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "codes": self.codes, "questions": None, "positions": None}

    def take(self, positions: np.ndarray) -> "ModelResults":
        taken = replace(
            self,
            by_feature=self.by_feature.take(positions, axis=2),
            worths=self.worths[positions],
            positions=np.arange(self.size)[positions] if self.positions is None else self.positions[positions],
        )
        if "codes" in vars(self):
            taken.codes = self.codes[positions]
        return taken

    @property
    def size(self) -> int:
        return len(self.worths)

    @cached_property
    def codes(self) -> np.ndarray:  # type: ignore[override]
        codes = self._require_questions().codes()
        return codes if self.positions is None else codes[self.positions]

    @property
    def values(self) -> np.ndarray:  # type: ignore[override]
        return self.by_feature.transpose(2, 0, 1)

    def row_values(self, rows: CodedRows, target: int | None, dtype: np.dtype, backend: Backend) -> Array:
        if rows.kept.pattern or backend.xp is not np:
            return super().row_values(rows, target, dtype, backend)
        features, targets, _ = self.by_feature.shape
        lines = np.arange(features * targets)[slice(None) if target is None else slice(target, None, targets)]
        columns = OutputColumns(lines.copy(), np.ones(lines.size))
        by_line = self.by_feature.reshape(features * targets, self.size)
        out = np.empty((self.size, lines.size), dtype)

        def write(block: slice) -> None:
            backend.write_columns(np.ascontiguousarray(by_line[:, block]), columns, out[block])

        backend.for_blocks(write, self.size, len(by_line))
        return out.reshape(self.size, features, targets) if target is None else out

    def _require_questions(self) -> ModelQuestions:
        if self.questions is None:
            raise ValueError("This needs the model, which a pickled explanation does not hold. Explain the rows again.")
        return self.questions

    @property
    def link(self) -> str:
        return "logit" if self.was_converted else "identity"

    def link_base_values(self) -> np.ndarray:
        return self._require_questions().solve(np.zeros(1, int), None).base

    def _solve(self, rows: CodedRows, pairs: Sequence[ColumnPair] | None) -> np.ndarray:
        if not self.size or pairs == []:
            return np.zeros((rows.records, len(self.by_feature if pairs is None else pairs), self.worths.shape[1]))
        return self._require_questions().solve(self.positions, pairs).values.transpose(2, 0, 1)[rows.pattern]

    def link_values(self, rows: CodedRows) -> np.ndarray:
        return self._solve(rows, None) if self.was_converted else super().link_values(rows)

    def interacting_pairs(self) -> Sequence[ColumnPair]:
        return self._require_questions().meeting_features()

    def interactions(self, rows: CodedRows, pairs: Sequence[ColumnPair]) -> np.ndarray:
        return self._solve(rows, pairs)
