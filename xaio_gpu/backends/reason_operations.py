"""A back end's operations that turn rows' Shapley values into reasons, in their plain versions."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from .arrays import Array
from .table_operations import TableOperations
from .text_joining import join_texts

# In place of a class position. reason_loops.py and reasons.cu have them too.
NO_CLASS = -1  # for a row that gets no verdict
LIKELIEST = -2  # for a row that is explained for the class with the highest worth, or the first such


class SolvedBlock(NamedTuple):
    """The results of some rows, for every solved target. A *line* is one of the features that were solved."""

    values: Array  # [line, solved target, row]
    worths: Array  # [solved target, row]
    origin: float  # what to subtract from those to get v(all features) − low
    low: float  # the low end of the target's range
    is_mirrored: bool  # whether a second class, which is not solved, is 1 minus the first


class RankingRule(NamedTuple):
    """The rule by which a row's values are ranked. Ties go to the earlier line, and NaN is never cited."""

    features: np.ndarray  # int64 [line]: its feature, or −1 if that may not be cited
    sign: int  # A value's *strength* is the value times this, or its size if this is 0.
    threshold: float  # the strength that a reason must exceed

    @property
    def candidates(self) -> np.ndarray:
        """The lines that may be cited."""
        return (self.features >= 0).nonzero()[0]


class CitedReasons(NamedTuple):
    """The reasons that some rows cite, strongest first. Every array is [rank, row].

    A row with few reasons fills only its first ranks. The others have the feature −1, the code −1 and the push NaN.
    """

    features: Array  # int32
    codes: Array  # int32: the code of the row's value of that feature
    pushes: Array  # float64: the features' Shapley values

    @classmethod
    def empty(cls, ranking: RankingRule, max_reasons: int, rows: int, xp: Any = np) -> "CitedReasons":
        """Return arrays of NumPy or CuPy for `rank_values` to fill, with no more ranks than there are candidates."""
        shape = min(max_reasons, ranking.candidates.size), rows
        return cls(xp.empty(shape, np.int32), xp.empty(shape, np.int32), xp.empty(shape))


class ReasonOperations(TableOperations):
    """The steps from values to reasons, which `cpu` and `cuda` override with kernels that give the same bits."""

    def pick_classes(self, solved: SolvedBlock, classes: Array, worths: Array) -> Array:
        """Return values[line, row] for each row's class, and write that class's worth to worths[row].

        `classes` is int32 [row], and each LIKELIEST in it is replaced by that class. A row with NO_CLASS gets NaN.
        """
        by_class = solved.worths - solved.origin
        values = solved.values
        if solved.is_mirrored:
            by_class = np.concatenate([by_class, 1 - by_class])
            values = np.concatenate([values, 0.0 - values], axis=1)  # Negation would turn 0.0 into −0.0.
        np.copyto(classes, by_class.argmax(axis=0), where=classes == LIKELIEST, casting="unsafe")
        rows = np.arange(classes.size)
        worths[:] = np.where(classes == NO_CLASS, np.nan, solved.low + by_class[classes, rows])
        return np.where(classes == NO_CLASS, np.nan, values[:, classes, rows])

    def rank_values(self, values: Array, codes: Array, ranking: RankingRule, out: CitedReasons, first_row: int) -> None:
        """Write the strongest of values[line, row] to `out`, from `first_row` on, with their codes[feature, row].

        `codes` may be a block of a longer matrix.
        """
        lines = ranking.candidates
        strengths = values[lines] * ranking.sign if ranking.sign else np.abs(values[lines])
        order = np.argsort(-strengths, axis=0, kind="stable")[: len(out.features)]
        rows = np.arange(values.shape[1])
        is_cited = strengths[order, rows] > ranking.threshold
        features = ranking.features[lines[order]]
        block = slice(first_row, first_row + rows.size)
        out.features[:, block] = np.where(is_cited, features, -1)
        out.codes[:, block] = np.where(is_cited, codes[features, rows], -1)
        out.pushes[:, block] = np.where(is_cited, values[lines[order], rows], np.nan)

    def join_texts(self, pieces: Sequence[str], choices: np.ndarray, numbers: np.ndarray) -> pa.Array:
        """Return each row's text, as `text_joining.py` describes. The arrays are in main memory."""
        return join_texts(pieces, choices, numbers)
