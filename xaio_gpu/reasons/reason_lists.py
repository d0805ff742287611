"""The `REASON_CODE` column: each row's reasons as a JSON list.

For speed, Arrow formats the numbers and joins the text. A reason such as `{"attr":"age","val":0.25,"pct":40.0},` is
five pieces: an opening, the value, the text after the value, the percentage, and the text after that.
"""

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
_NO_SEPARATOR = pa.scalar("", _TEXT)
_NO_REASONS = pa.scalar("[]", _TEXT)
# What follows a value, a percentage, and a list's last percentage. The second of each pair is for a whole number.
_ENDINGS = [',"pct":', '.0,"pct":', "},", ".0},", "}]", ".0}]"]
_AFTER_PERCENT = 2  # a position in _ENDINGS
_AFTER_LAST_PERCENT = 4


def _json(text: str | None) -> str:
    return json.dumps(text, ensure_ascii=False)


def _fixed_pieces(openings: Sequence[str]) -> pa.Array:
    """Return all the text between numbers: the endings, the openings, and the openings again as they start a list."""
    pieces = [*_ENDINGS, *openings, *(f"[{opening}" for opening in openings)]
    return pa.array([piece.encode(errors="replace") for piece in pieces], _TEXT)


@lru_cache(maxsize=16)
def _plain_pieces(names: tuple[str, ...]) -> pa.Array:
    """Return the text between numbers, with an opening for each feature."""
    return _fixed_pieces([f'{{"attr":{_json(name)},"val":' for name in names])


def _worded_pieces(names: tuple[str, ...], cited: CitedReasons, worded: WordedReasons) -> pa.Array:
    """Return the text between numbers, with an opening for each distinct worded reason."""
    feature_of_text = np.zeros(worded.texts.size, np.intp)
    feature_of_text[worded.text_of_reason] = cited.features
    openings = [
        f'{{"attr":{_json(names[feature])},"code":{_json(code)},"text":{_json(text)},"val":'
        for feature, code, text in zip(feature_of_text.tolist(), worded.codes, worded.texts, strict=True)
    ]
    return _fixed_pieces(openings)


def reasons_as_json(
    cited: CitedReasons, totals: np.ndarray, names: Sequence[Hashable], worded: WordedReasons | None
) -> pa.Array:
    """Return each row's reasons as a JSON list.

    Args:
        cited: The reasons to list.
        totals: Each row's sum of absolute Shapley values, of which `pct` is a percentage.
        names: The features' names.
        worded: The reasons' words, if each reason is to have a `code` and a `text`.
    """
    counts = cited.is_cited.sum(axis=1)
    row_bounds = np.append(0, np.cumsum(counts))  # among the reasons of all rows
    size = int(row_bounds[-1])
    if not size:
        return pa.repeat(_NO_REASONS, counts.size)
    percent = (100 * np.abs(cited.pushes) / np.maximum(totals[:, None], 1e-300)).round(6)
    numbers = np.stack([cited.pushes[cited.is_cited], percent[cited.is_cited]])
    first_reasons = row_bounds[:-1][counts > 0]
    last_reasons = row_bounds[1:][counts > 0] - 1

    name_texts = tuple(map(str, names))
    fixed_pieces = _worded_pieces(name_texts, cited, worded) if worded else _plain_pieces(name_texts)
    choices = np.empty((3, size), np.int32)  # of the piece before a value, after it, and after its percentage
    choices[0] = len(_ENDINGS) + (worded.text_of_reason if worded else cited.features)[cited.is_cited]
    choices[0, first_reasons] += (len(fixed_pieces) - len(_ENDINGS)) // 2
    choices[1:] = (numbers == np.rint(numbers)) & (np.abs(numbers) < EXPONENT_FROM)
    choices[2] += _AFTER_PERCENT
    choices[2, last_reasons] += _AFTER_LAST_PERCENT - _AFTER_PERCENT

    pieces = fixed_pieces.take(choices.ravel())
    formatted = pa.array(numbers.ravel()).cast(_TEXT)
    in_order = pieces[:size], formatted[:size], pieces[size : 2 * size], formatted[size:], pieces[2 * size :]
    _, reason_offsets, text = pc.binary_join_element_wise(*in_order, _NO_SEPARATOR).buffers()
    # A row's reasons are adjacent in the text, so dropping the offsets between them joins them without a copy.
    row_offsets = np.frombuffer(reason_offsets, np.int64)[row_bounds]
    lists = pa.LargeStringArray.from_buffers(counts.size, pa.py_buffer(row_offsets), text)
    return lists if counts.all() else pc.if_else(counts > 0, lists, _NO_REASONS)
