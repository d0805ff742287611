"""The JSON of reason codes. Arrow spells the numbers and joins the pieces."""

import json
from collections.abc import Hashable, Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .citing import CitedReasons
from .phrases import WordedReasons

EXPONENT_FROM = 1e10  # Arrow spells a smaller whole number as an integer, so it needs a `.0`.
_TEXT = pa.large_string()
_NOTHING = pa.scalar("", _TEXT)
_NO_REASONS = pa.scalar("[]", _TEXT)
_ENDINGS = [',"pct":', '.0,"pct":', "},", ".0},", "}]", ".0}]"]
_OF_PERCENT = 2  # places among those
_OF_LIST = 4


def _json(text: str | None) -> str:
    return json.dumps(text, ensure_ascii=False)


def _with_openings(openings: Sequence[str]) -> pa.Array:
    """The endings, then each opening, then the same for the first of a list."""
    pieces = [*_ENDINGS, *openings, *(f"[{opening}" for opening in openings)]
    return pa.array([piece.encode(errors="replace") for piece in pieces], _TEXT)


@lru_cache(maxsize=16)
def _plain_pieces(names: tuple[str, ...]) -> pa.Array:
    return _with_openings([f'{{"attr":{_json(name)},"val":' for name in names])


def _worded_pieces(names: tuple[str, ...], cited: CitedReasons, worded: WordedReasons) -> pa.Array:
    feature_of = np.zeros(worded.texts.size, np.intp)
    feature_of[worded.which] = cited.features
    reasons = zip(feature_of.tolist(), worded.codes, worded.texts, strict=True)
    return _with_openings(
        [f'{{"attr":{_json(names[j])},"code":{_json(code)},"text":{_json(text)},"val":' for j, code, text in reasons]
    )


def reason_lists(
    cited: CitedReasons, totals: np.ndarray, names: Sequence[Hashable], worded: WordedReasons | None
) -> pa.Array:
    """For each line: JSON with its reasons, their percentage of its total and, if they are worded, their words."""
    counts = cited.is_there.sum(axis=1)
    bounds = np.append(0, np.cumsum(counts))
    size = int(bounds[-1])
    if not size:
        return pa.repeat(_NO_REASONS, counts.size)
    percent = (100 * np.abs(cited.pushes) / np.maximum(totals[:, None], 1e-300)).round(6)
    numbers = np.stack([cited.pushes[cited.is_there], percent[cited.is_there]])

    texts = tuple(map(str, names))
    known = _worded_pieces(texts, cited, worded) if worded else _plain_pieces(texts)
    which = np.empty((3, size), np.int32)  # piece comes before a value, after it, and after a percentage
    which[0] = len(_ENDINGS) + (worded.which if worded else cited.features)[cited.is_there]
    which[0, bounds[:-1][counts > 0]] += (len(known) - len(_ENDINGS)) // 2
    which[1:] = (numbers == np.rint(numbers)) & (np.abs(numbers) < EXPONENT_FROM)
    which[2] += _OF_PERCENT
    which[2, bounds[1:][counts > 0] - 1] += _OF_LIST - _OF_PERCENT

    pieces = known.take(which.ravel())
    spelled = pa.array(numbers.ravel()).cast(_TEXT)
    in_turn = pieces[:size], spelled[:size], pieces[size : 2 * size], spelled[size:], pieces[2 * size :]
    _, offsets, text = pc.binary_join_element_wise(*in_turn, _NOTHING).buffers()
    line_offsets = np.frombuffer(offsets, np.int64)[bounds]
    lists = pa.LargeStringArray.from_buffers(counts.size, pa.py_buffer(line_offsets), text)
    return lists if counts.all() else pc.if_else(counts > 0, lists, _NO_REASONS)
