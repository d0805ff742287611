"""The `REASON_CODE` column: each row's reasons as a JSON list.

A reason such as `{"attr":"age","val":0.25,"pct":40.0}` fills two slots of `Backend.join_texts`: an opening with the
value, and a middle with the percentage. One more slot ends the list.
"""

import json
from collections.abc import Hashable, Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa

from ..backends import Backend
from ..backends.reason_operations import CitedReasons
from .phrases import WordedReasons

# The first two are the middle of a reason that is absent or present, and the next two end an empty list or another.
_FIXED_PIECES = ("", ',"pct":', "[]", "}]")
_ENDING = 2


def _json(text: str | None) -> str:
    return json.dumps(text, ensure_ascii=False)


def _all_pieces(openings: Sequence[str]) -> list[str]:
    """Return all the text between numbers: the fixed pieces, the openings of a first reason, and those of a later."""
    return [*_FIXED_PIECES, *(f"[{opening}" for opening in openings), *(f"}},{opening}" for opening in openings)]


@lru_cache(maxsize=16)
def _plain_pieces(names: tuple[str, ...]) -> list[str]:
    """Return the text between numbers, with an opening for each feature."""
    return _all_pieces([f'{{"attr":{_json(name)},"val":' for name in names])


def _worded_pieces(names: tuple[str, ...], worded: WordedReasons) -> list[str]:
    """Return the text between numbers, with an opening for each distinct worded reason."""
    return _all_pieces(
        [
            f'{{"attr":{_json(names[feature])},"code":{_json(code)},"text":{_json(text)},"val":'
            for feature, text, code in worded.distinct
        ]
    )


def reasons_as_json(
    cited: CitedReasons, totals: np.ndarray, names: Sequence[Hashable], worded: WordedReasons | None, backend: Backend
) -> pa.Array:
    """Return each row's reasons as a JSON list.

    Args:
        cited: The reasons to list.
        totals: Each row's sum of absolute Shapley values, of which `pct` is a percentage.
        names: The features' names.
        worded: The reasons' words, if each reason is to have a `code` and a `text`.
    """
    ranks, rows = cited.features.shape
    numbers = np.empty((2 * ranks, rows))
    numbers[0::2] = cited.pushes
    numbers[1::2] = np.rint(100 * np.abs(cited.pushes) / np.maximum(totals, 1e-300) * 1e6) / 1e6

    name_texts = tuple(map(str, names))
    pieces = _worded_pieces(name_texts, worded) if worded else _plain_pieces(name_texts)
    is_cited = cited.features >= 0
    choices = np.empty((2 * ranks + 1, rows), np.int32)
    openings = choices[0:-1:2]
    openings[:] = (worded.positions if worded else cited.features) + len(_FIXED_PIECES)
    openings[1:] += (len(pieces) - len(_FIXED_PIECES)) // 2
    openings *= is_cited
    choices[1::2] = is_cited
    choices[-1] = _ENDING + (is_cited[0] if ranks else 0)
    return backend.join_texts(pieces, choices, numbers)
