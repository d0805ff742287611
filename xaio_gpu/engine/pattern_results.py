"""The results of some distinct rows, and their expansion to all the rows that have them."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ..backends import Backend, Hardware
from ..backends.arrays import Array, to_host
from ..backends.reason_operations import SolvedBlock
from ..counting.coded_rows import CodedRows

NO_INTERACTIONS = (
    "Interactions need a fit by the direct or the smoothed engine. LIDE and fits in older file formats have none. "
    "Fit with importance_engine='direct' or 'smoothed'."
)

BlockSolver = Callable[[slice], tuple[SolvedBlock, Array]]
"""A function that returns the results of a block of patterns, and their codes[feature, pattern]."""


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

    @property
    def size(self) -> int:
        """The number of patterns."""
        return len(self.codes)

    @property
    def solved_features(self) -> Sequence[int]:
        """The feature of each line of a `SolvedBlock`. The values of any others are 0."""
        return range(self.codes.shape[1])

    @property
    def cells_per_pattern(self) -> int:
        """How many float64 cells a `block_solver` fills for one pattern."""
        return math.prod(self.values.shape[1:])

    def block_solver(self, patterns: Array | None, backend: Backend) -> BlockSolver:
        """Return a function that solves a block of these patterns on a back end. None stands for all, in order."""
        positions = np.arange(self.size) if patterns is None else to_host(patterns)

        def solve(block: slice) -> tuple[SolvedBlock, Array]:
            values, worths, codes = (
                backend.put(np.ascontiguousarray(np.moveaxis(by_pattern[positions[block]], 0, -1), dtype))
                for by_pattern, dtype in ((self.values, float), (self.worths, float), (self.codes, np.int32))
            )
            return SolvedBlock(values, worths, 0.0, float(self.low), is_mirrored=False), codes

        return solve

    def codes_on(self, backend: Backend) -> Array:
        """Return the codes on a back end, as [feature, pattern]. Further lines may follow."""
        return backend.put(np.ascontiguousarray(self.codes.T))

    def support_on(self, backend: Backend) -> Array:
        """Return `support` on a back end."""
        return backend.put(self.support)

    @property
    def link(self) -> str:
        """The name of the scale on which the values are exact."""
        return "identity"

    def link_base_values(self) -> np.ndarray:
        """Return the base of `link_values` for each target. It is needed only if there is a link."""
        raise NotImplementedError

    def link_values(self, rows: CodedRows) -> np.ndarray:
        """Return the rows' exact Shapley values on the link's scale, as [row, feature, target]."""
        return self.values[rows.pattern]

    def interacting_pairs(self) -> Sequence[tuple[int, int]]:
        """Return the pairs of features whose interaction may be other than 0."""
        raise ValueError(NO_INTERACTIONS)

    def interactions(self, rows: CodedRows, pairs: Sequence[tuple[int, int]]) -> np.ndarray:
        """Return the rows' Shapley interaction indices on the link's scale, as [row, pair, target]."""
        raise ValueError(NO_INTERACTIONS)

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
    """Results that are all computed already, as LIDE's are."""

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
