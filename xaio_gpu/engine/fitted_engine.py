"""What a fit knows without its rows, and how that explains fitted rows and new ones."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..backends import Backend, Runner
from ..common.forking import cached_property
from ..common.progress import Advance
from ..counting.coded_rows import CodedRows
from ..encoding.codebook import Coding
from ..encoding.target_form import TargetForm
from ..shapley.inputs import FineInput
from ..shapley.table_sum import TableSum
from ..text.spelling import Reading
from .phrasebook import Phrase, Phrasebook

ID_DIGITS = 16


class PatternResults(NamedTuple):
    """Results per distinct row, in main memory and in the target's units. Features are in selection order."""

    codes: np.ndarray  # [pattern, feature]
    values: np.ndarray  # [pattern, feature, target]
    worths: np.ndarray  # [pattern, target]: v(all features) − low, which keeps its precision far from zero
    low: float
    support: np.ndarray | None  # [pattern]; None for a model's values
    inputs: np.ndarray | None = None  # [pattern, input], if the values come from tables
    leading: np.ndarray | None = None  # then [pattern, timestamp], as `Solved.leading`

    def take(self, positions: np.ndarray) -> "PatternResults":
        """Those of some patterns."""
        return PatternResults(*(part[positions] if isinstance(part, np.ndarray) else part for part in self))  # type: ignore[arg-type]


class FitInfo(NamedTuple):
    """What an explanation needs to know of the fit."""

    fit_id: str
    rows: int
    columns: Sequence[Hashable]
    phrasebook: Phrasebook
    idle_columns: frozenset[Hashable] = frozenset()
    tables: TableSum | None = None  # unless its values come from patterns
    spread: float | None = None  # then, the mean distance of a fitted row's worth from the base value


NO_FIT_INFO = FitInfo("", 0, (), Phrasebook({}, frozenset()))  # of a model's values


@dataclass(frozen=True, kw_only=True)
class FittedEngine(ABC):
    """The codebook, and the solved tables or patterns."""

    codebook: list[Coding]  # per selected feature, best first
    target: TargetForm
    shares_residual: bool = False  # whether a feature's importance is its Shapley value plus residual / M, as in LIDE
    columns: list[Hashable]  # of the fitted table, and its groups
    id_name: Hashable | None = None
    count_name: Hashable | None = None
    weight_name: Hashable | None = None
    reading: Reading = field(default_factory=Reading)
    wording: tuple[Phrase, ...] = ()
    saved_id: str | None = None

    @property
    @abstractmethod
    def base_values(self) -> np.ndarray:
        """v(∅) per target."""

    @property
    @abstractmethod
    def holds_targets(self) -> bool:
        """Whether a fitted row's own target can be read from it."""

    @property
    @abstractmethod
    def is_exact(self) -> bool:
        """Whether the default engine took the table for a formula's, and shrank nothing."""

    @abstractmethod
    def rows_by_code(self, feature: int, *, weighted: bool = False) -> np.ndarray:
        """Return the fitted rows that have each of a feature's codes, or the sum of their integer weights."""

    @abstractmethod
    def explain_fitted(self, rows: CodedRows, backend: Backend) -> tuple[PatternResults, CodedRows]:
        """Return the results of some fitted rows, and the rows with their patterns numbered among those."""

    @abstractmethod
    def explain_new(
        self, codes: np.ndarray, inputs: np.ndarray, max_work: float, runner: Runner, advance: Advance
    ) -> PatternResults:
        """Return the results of new codes[pattern, feature].

        Args:
            inputs: [input, pattern]: the fitted codes that they count as, with −1 for a value never seen, and then
                those of `self.inputs`.
        """

    @abstractmethod
    def _deciding_arrays(self) -> Iterable[np.ndarray]:
        """Return the arrays that decide the values."""

    @property
    def inputs(self) -> Sequence[FineInput]:
        """What it reads of a row beside the features' codes."""
        return ()

    @property
    def is_used(self) -> np.ndarray:
        """[feature]: whether it can have a value other than 0."""
        return np.ones(len(self.codebook), bool)

    @cached_property
    def idle_columns(self) -> frozenset[Hashable]:
        """The features that are not used, and the columns that they are made of."""
        idle = [coding for coding, is_used in zip(self.codebook, self.is_used, strict=True) if not is_used]
        return frozenset(part.name for coding in idle for part in (coding, *coding.members))

    @cached_property
    def rows(self) -> int:
        """How many were fitted."""
        return int(self.rows_by_code(0).sum())

    def _digest(self) -> str:
        """Of all that decides the values, so that equal fits have one id on any machine."""
        parts = [part for coding in self.codebook for part in (coding, *coding.members)]
        target = self.target
        named = [
            *target.names,
            target.low,
            target.high,
            *(name for part in parts for name in (part.name, *part.labels)),
        ]
        digest = hashlib.sha256(ascii([*map(str, named)]).encode())
        for array in self._deciding_arrays():
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()[:ID_DIGITS]

    def _fit_info(self) -> FitInfo:
        phrasebook = Phrasebook.of(self.wording, self.codebook, self.target)
        return FitInfo(self.saved_id or self._digest(), self.rows, self.columns, phrasebook, self.idle_columns)

    @cached_property
    def fit_info(self) -> FitInfo:
        """With the id of the fit."""
        return self._fit_info()
