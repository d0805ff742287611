"""A back end's operations that turn values into reasons, as Numba kernels that release the GIL."""

import itertools
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from ..kernels import reason_loops, text_loops
from .arrays import Array
from .reason_operations import CitedReasons, RankingRule, ReasonOperations, SolvedBlock
from .text_joining import in_utf8


class CpuReasonOperations(ReasonOperations):
    """Kernels for ranking rows' values, and for joining their text."""

    def pick_classes(self, solved: SolvedBlock, classes: Array, worths: Array) -> Array:
        out = np.empty((len(solved.values), classes.size))
        reason_loops.pick_classes(*solved, classes, worths, out)
        return out

    def rank_values(self, values: Array, codes: Array, ranking: RankingRule, out: CitedReasons, first_row: int) -> None:
        reason_loops.rank_values(values, codes.astype(np.int32, "C"), *ranking, *out, first_row)

    def join_texts(self, pieces: Sequence[str], choices: np.ndarray, numbers: np.ndarray) -> pa.Array:
        encoded = in_utf8(pieces)
        bounds = np.array([0, *itertools.accumulate(map(len, encoded))])
        text = pa.allocate_buffer(text_loops.bound_bytes(bounds, choices, numbers.size))  # Arrow reuses freed pages.
        ends = np.zeros(choices.shape[1] + 1, np.int64)
        source = np.frombuffer(b"".join(encoded), np.uint8)
        text_loops.join_texts(source, bounds, choices, numbers, np.frombuffer(text, np.uint8), ends)
        return pa.LargeStringArray.from_buffers(choices.shape[1], pa.py_buffer(ends), text)
