"""The base class of the fitted engines.

An engine holds what a fit knows without its rows, which is enough to explain both fitted rows and new ones.
"""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..backends import Hardware, Runner
from ..backends.kept import KeptArray
from ..common.forking import cached_property
from ..common.progress import ProgressCallback
from ..counting.coded_rows import CodedRows
from ..encoding.codebook import Coding
from ..encoding.target_form import TargetForm
from ..encoding.watched import WatchedColumn
from ..shapley.inputs import FineInput
from ..shapley.table_sum import TableSum
from ..text.spelling import Reading
from .pattern_results import PatternResults
from .phrasebook import Phrase, Phrasebook

ID_DIGITS = 16  # hexadecimal digits in a fit's id


class FitInfo(NamedTuple):
    """The facts about a fit that an explanation needs."""

    fit_id: str
    rows: int  # the number of fitted rows
    columns: Sequence[Hashable]  # the names of the fitted table's columns and groups
    phrasebook: Phrasebook
    unused_columns: frozenset[Hashable] = frozenset()  # the features whose values are always 0, and their columns
    tables: TableSum | None = None  # None if the values come from patterns
    mean_deviation: float | None = None  # with tables, the mean distance of a fitted row's worth from the base value


NO_FIT_INFO = FitInfo("", 0, (), Phrasebook({}, frozenset()))  # for tree SHAP, whose values come from a model


@dataclass(frozen=True, kw_only=True)
class FittedEngine(ABC):
    """A fit's codebook with its solved tables or patterns: all that is needed to explain rows."""

    codebook: list[Coding]  # one coding for each explained feature, best first
    further_columns: Sequence[WatchedColumn] = ()  # the other candidates, and the explained amounts in finer bins
    target: TargetForm
    shares_residual: bool = False  # whether a feature's importance is its Shapley value plus residual / M, as in LIDE
    columns: list[Hashable]  # the names of the fitted table's columns and groups
    id_name: Hashable | None = None
    count_name: Hashable | None = None
    weight_name: Hashable | None = None  # None if all weights were equal
    reading: Reading = field(default_factory=Reading)
    wording: tuple[Phrase, ...] = ()
    saved_id: str | None = None  # the fit's id, if it was loaded from a file that holds one

    @property
    @abstractmethod
    def base_values(self) -> np.ndarray:
        """The worth of the empty coalition, v(∅), for each target."""

    @property
    @abstractmethod
    def holds_targets(self) -> bool:
        """Whether a fitted row's target can be read from the engine."""

    @property
    @abstractmethod
    def is_exact(self) -> bool:
        """Whether `direct` or `smoothed` treated the table as a formula, and so shrank no effect."""

    @abstractmethod
    def rows_by_code(self, feature: int, *, weighted: bool = False) -> np.ndarray:
        """Return the number of fitted rows with each of a feature's codes, or the sum of their integer weights."""

    @abstractmethod
    def explain_fitted(self, rows: CodedRows, hardware: Hardware) -> tuple[PatternResults, CodedRows]:
        """Return the results of some fitted rows' patterns, and the rows with their positions among those."""

    @abstractmethod
    def explain_new(
        self, codes: KeptArray, inputs: KeptArray, max_work: float, runner: Runner, on_progress: ProgressCallback
    ) -> PatternResults:
        """Return the results of the patterns of some new rows.

        Args:
            codes: [feature, pattern], and any further lines. A value that the fit never saw has a code after the fitted
                ones. If there is no such value, this is `inputs`.
            inputs: [input, pattern]: the fitted code that each feature's value counts as, or −1 if there is none,
                followed by the codes of `self.inputs`.
            max_work: The limit on the work for unseen patterns. Only fits from files of format 1 or 2 need it.
        """

    @abstractmethod
    def _deciding_arrays(self) -> Iterable[np.ndarray]:
        """Return the arrays that determine the Shapley values, from which the fit's id is computed."""

    @property
    def inputs(self) -> Sequence[FineInput]:
        """The finer codes of numbers and timestamps that the engine reads in addition to the features' codes."""
        return ()

    @property
    def is_used(self) -> np.ndarray:
        """A mask of the features that can have a value other than 0."""
        return np.ones(len(self.codebook), bool)

    @cached_property
    def unused_columns(self) -> frozenset[Hashable]:
        """The names of the features whose values are always 0, and of the columns that they are made of."""
        unused = [coding for coding, is_used in zip(self.codebook, self.is_used, strict=True) if not is_used]
        return frozenset(part.name for coding in unused for part in (coding, *coding.members))

    @cached_property
    def watched(self) -> list[WatchedColumn]:
        """Every candidate feature in its finest coding. The explained ones come first, in the codebook's order."""
        explained = [
            WatchedColumn(coding, self.rows_by_code(feature), self.rows_by_code(feature, weighted=True))
            for feature, coding in enumerate(self.codebook)
        ]
        return list({column.coding.name: column for column in [*explained, *self.further_columns]}.values())

    @cached_property
    def column_mappings(self) -> dict[Hashable, Any]:
        """A cache of where the fit's columns are in tables of new rows, by those tables' names."""
        return {}

    def __getstate__(self) -> dict[str, object]:
        """Return a state without the cache that holds the names of new rows' columns."""
        return {name: value for name, value in vars(self).items() if name != "column_mappings"}

    @cached_property
    def rows(self) -> int:
        """The number of fitted rows."""
        return int(self.rows_by_code(0).sum())

    def _digest(self) -> str:
        """Return a hash of all that determines the values, so that equal fits have one id on any machine."""
        target = self.target
        names = [*target.names, target.low, target.high]
        for coding in self.codebook:
            for part in (coding, *coding.members):
                names += [part.name, *part.labels]
        digest = hashlib.sha256(ascii([*map(str, names)]).encode())
        for array in self._deciding_arrays():
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()[:ID_DIGITS]

    def _fit_info(self) -> FitInfo:
        phrasebook = Phrasebook.of(self.wording, self.codebook, self.target)
        return FitInfo(self.saved_id or self._digest(), self.rows, self.columns, phrasebook, self.unused_columns)

    @cached_property
    def fit_info(self) -> FitInfo:
        """The facts about the fit that its explanations need, including its id."""
        return self._fit_info()
