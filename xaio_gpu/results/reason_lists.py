"""The JSON of reason codes. Arrow spells the numbers and joins the pieces."""

import json
from collections.abc import Hashable, Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

EXPONENT_FROM = 1e10  # Arrow spells a smaller whole number as an integer, so it needs a `.0`.
_TEXT = pa.large_string()
_NOTHING = pa.scalar("", _TEXT)
_ENDINGS = [',"pct":', '.0,"pct":', "},", ".0},", "}]", ".0}]"]
_OF_PERCENT = 2  # places among those
_OF_LIST = 4


@lru_cache(maxsize=16)
def _pieces(names: tuple[str, ...]) -> pa.Array:
    """The endings, then each feature's opening, then the same for the first of a list."""
    openings = [f'{{"attr":{json.dumps(name, ensure_ascii=False)},"val":' for name in names]
    pieces = [*_ENDINGS, *openings, *(f"[{opening}" for opening in openings)]
    return pa.array([piece.encode(errors="replace") for piece in pieces], _TEXT)


def reason_lists(values: np.ndarray, names: Sequence[Hashable], top_k: int) -> pa.Array:
    """For each line of values[line, feature]: JSON with its `top_k` largest, and their percentage of Σ|value|."""
    sizes = np.abs(values)
    order = np.argsort(-sizes, axis=1, kind="stable")[:, :top_k]
    largest = np.take_along_axis(values, order, axis=1)
    percent = (100 * np.abs(largest) / np.maximum(sizes.sum(axis=1, keepdims=True), 1e-300)).round(6)
    numbers = np.stack([largest, percent])

    which = np.empty((3, *order.shape), np.int32)  # piece comes before a value, after it, and after a percentage
    which[0] = len(_ENDINGS) + order
    which[0, :, 0] += len(names)
    which[1:] = (numbers == np.rint(numbers)) & (np.abs(numbers) < EXPONENT_FROM)
    which[2, :, :-1] += _OF_PERCENT
    which[2, :, -1] += _OF_LIST

    size = order.size
    pieces = _pieces(tuple(map(str, names))).take(which.ravel())
    spelled = pa.array(numbers.ravel()).cast(_TEXT)
    in_turn = pieces[:size], spelled[:size], pieces[size : 2 * size], spelled[size:], pieces[2 * size :]
    _, bounds, text = pc.binary_join_element_wise(*in_turn, _NOTHING).buffers()
    line_bounds = np.frombuffer(bounds, np.int64)[: size + 1 : order.shape[1]].copy()
    return pa.LargeStringArray.from_buffers(len(order), pa.py_buffer(line_bounds), text)
