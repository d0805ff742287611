"""A long file goes by in parts: how they overlap in time, and how their text is kept small."""

from collections.abc import Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa

from ..backends.arrays import code_type
from ..text.shapes import as_arrow, as_series

Chunk = TypeVar("Chunk")

FIRST_LOOK = 4096  # cells, that show whether a column repeats itself


def one_ahead(parts: Iterable[Chunk]) -> Generator[Chunk, None, None]:
    """The same parts. Another thread makes each while the one before it is in use."""
    remaining = iter(parts)
    with ThreadPoolExecutor(1, "xaio_gpu") as pool:
        coming = pool.submit(next, remaining, None)
        while (part := coming.result()) is not None:
            coming = pool.submit(next, remaining, None)
            yield part


class _ColumnChunk(NamedTuple):
    """Some rows of a column."""

    texts: pa.Array
    codes: np.ndarray | None  # each row's text; None if each has its own

    @classmethod
    def of(cls, cells: pd.Series, repeats: bool) -> "_ColumnChunk":
        if not repeats:
            return cls(as_arrow(cells), None)
        encoded = as_arrow(cells).dictionary_encode()
        return cls(encoded.dictionary, encoded.indices.to_numpy().astype(code_type(len(encoded.dictionary))))


def _one_column(pieces: list[_ColumnChunk]) -> pd.Series:
    texts = pa.concat_arrays([piece.texts for piece in pieces])
    if pieces[0].codes is None:
        return as_series(texts)
    distinct = texts.dictionary_encode()
    positions = distinct.indices.to_numpy().astype(code_type(len(distinct.dictionary)))
    positions_by_piece = np.split(positions, np.cumsum([len(piece.texts) for piece in pieces[:-1]], dtype=int))
    codes = np.concatenate([new[piece.codes] for piece, new in zip(pieces, positions_by_piece, strict=True)])
    return pd.Series(pd.Categorical.from_codes(codes, pd.Index(as_series(distinct.dictionary)), validate=False))


def _repeats(cells: pd.Series) -> bool:
    return len(cells) <= FIRST_LOOK or cells[:FIRST_LOOK].nunique() <= FIRST_LOOK / 2


def is_packed(cells: pd.Series) -> bool:
    """Whether each text is held once, in a Categorical."""
    return isinstance(cells.dtype, pd.CategoricalDtype)


def is_text(cells: pd.Series) -> bool:
    """Whether it holds nothing else, packed or not."""
    return (cells.cat.categories if is_packed(cells) else cells).dtype.type is str


def packed(cells: pd.Series, *, always: bool = False) -> pd.Series:
    """Text as a Categorical, unless it is long and seldom repeats."""
    return (
        _one_column([_ColumnChunk.of(cells, True)]) if not is_packed(cells) and (always or _repeats(cells)) else cells
    )


def unpacked(cells: pd.Series) -> pd.Series:
    """With a value for each row."""
    if not is_packed(cells):
        return cells
    codes = cells.array.codes
    return as_series(as_arrow(cells.cat.categories).take(pa.array(codes, mask=codes < 0)))


def in_one_type(cells: pd.Series) -> pd.Series:
    """Return a workbook's values in the type that holds them all beside any gaps, and failing that as objects."""
    return cells.astype(object).where(cells.notna(), None).convert_dtypes()


def without_unused(cells: pd.Series) -> pd.Series:
    """Return the column without the texts, or a workbook's types, of rows that it no longer has."""
    if cells.dtype == object:
        return in_one_type(cells)
    return cells.cat.remove_unused_categories() if is_packed(cells) else cells


def joined(parts: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Parts of text as one table, whose columns are `packed` as the first part's would be."""
    pieces: list[list[_ColumnChunk]] = []
    for part in parts:
        names = part.columns
        pieces = pieces or [[] for _ in names]
        for earlier, (_, cells) in zip(pieces, part.items(), strict=True):
            earlier.append(_ColumnChunk.of(cells, earlier[0].codes is not None if earlier else _repeats(cells)))
    columns = {}
    for j in range(len(names)):
        columns[j] = _one_column(pieces.pop(0))
        pa.default_memory_pool().release_unused()  # Other threads made the pieces, and this one cannot reuse them.
    return pd.DataFrame(columns, copy=False).set_axis(names, axis=1)
