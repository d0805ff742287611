"""Text for many rows at once, joined from pieces and numbers, in Arrow's string kernels."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

TEXT = pa.large_string()
EXPONENT_FROM = 1e10  # Arrow spells a smaller whole number as an integer, so it needs a `.0`.


def _spelled(numbers: np.ndarray) -> pa.Array:
    """Return each number as text, and NaN as an empty text."""
    digits = pa.array(numbers, from_pandas=True).cast(TEXT).fill_null("")
    is_whole = (numbers == np.rint(numbers)) & (np.abs(numbers) < EXPONENT_FROM)
    if not is_whole.any():
        return digits
    endings = pa.array(["", ".0"], TEXT).take(is_whole.view(np.int8))
    return pc.binary_join_element_wise(digits, endings, pa.scalar("", TEXT))


def in_utf8(pieces: Sequence[str]) -> list[bytes]:
    """Encode some texts. Half of a surrogate pair, which UTF-8 cannot hold, becomes a question mark."""
    return [piece.encode(errors="replace") for piece in pieces]


def join_texts(pieces: Sequence[str], choices: np.ndarray, numbers: np.ndarray) -> pa.Array:
    """Return each row's text, which is a piece and then any number for each slot in turn.

    Args:
        pieces: The texts to choose from.
        choices: int32 [slot, row]: a position in `pieces`.
        numbers: float64 [slot, row] for the first slots, with NaN for no number. Each is spelt as a JSON float, with
            the fewest digits that read back exactly, and with an exponent if it is below 1e-6 or from 1e10 in size.
    """
    texts = pa.concat_arrays([pa.array(in_utf8(pieces), TEXT), _spelled(numbers.ravel())])
    number_positions = len(pieces) + np.arange(numbers.size).reshape(numbers.shape)
    parts = np.insert(choices, np.arange(1, len(numbers) + 1), number_positions, axis=0)
    _, bounds, text = texts.take(parts.T.ravel()).buffers()
    # A row's parts are adjacent in the text, so dropping the bounds between them joins them without a copy.
    row_bounds = np.frombuffer(bounds, np.int64)[: parts.size + 1 : len(parts)].copy()
    return pa.LargeStringArray.from_buffers(choices.shape[1], pa.py_buffer(row_bounds), text)
