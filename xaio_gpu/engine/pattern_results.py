"""The results of some distinct rows, and their expansion to all the rows that have them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace

import numpy as np

from ..backends import Backend, Hardware
from ..backends.arrays import Array
from ..counting.coded_rows import CodedRows


class PatternResults(ABC):
    """The results of some distinct rows, in the target's units. Features are best first.

    The attributes are in main memory, and nothing may write to them. Each may be computed when it is first read.
    """

    codes: np.ndarray  # [pattern, feature]
    values: np.ndarray  # [pattern, feature, target]
    worths: np.ndarray  # [pattern, target]: v(all features) − low, which keeps its precision far from zero
    low: float  # the low end of the target's range
    support: np.ndarray | None  # [pattern]; None for tree SHAP
    hardware: Hardware  # the options under which results are computed from these

    @abstractmethod
    def take(self, positions: np.ndarray) -> "PatternResults":
        """Return the results of the patterns at these positions."""

    def numpy_cost(self) -> float:
        """Return about how many elements NumPy would process, beyond copying them, to give the values."""
        return 0

    def row_values(self, rows: CodedRows, target: int | None, dtype: np.dtype, backend: Backend) -> Array:
        """Return a new array of the rows' values on the back end: [row, feature, target], or one target's."""
        by_pattern = np.ascontiguousarray(self.values if target is None else self.values[:, :, target], dtype)
        patterns = rows.kept.pattern.on(backend) if rows.kept.pattern else backend.put(rows.pattern)
        return backend.take_rows(backend.put(by_pattern), patterns)


@dataclass
class SolvedResults(PatternResults):
    """Results that are all computed already, as those of LIDE and of tree SHAP are."""

    codes: np.ndarray
    values: np.ndarray
    worths: np.ndarray
    low: float
    support: np.ndarray | None
    hardware: Hardware = field(default_factory=Hardware)

    def take(self, positions: np.ndarray) -> "SolvedResults":
        return replace(
            self, **{name: part[positions] for name, part in vars(self).items() if isinstance(part, np.ndarray)}
        )
