"""Helpers for a long file that is read in chunks: prefetching the next chunk, and keeping its text small.

A column of text is *packed* if it is a Categorical, which holds each distinct text once.
"""

from collections.abc import Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa

from ..backends.arrays import code_type
from ..text.shapes import as_arrow, as_series

Chunk = TypeVar("Chunk")

SAMPLED_CELLS = 4096  # the cells at the start of a column that show whether it repeats itself


def prefetched(chunks: Iterable[Chunk]) -> Generator[Chunk, None, None]:
    """Yield the chunks, while another thread prepares the one that comes next."""
    remaining = iter(chunks)
    with ThreadPoolExecutor(1, "xaio_gpu") as pool:
        coming = pool.submit(next, remaining, None)
        while (chunk := coming.result()) is not None:
            coming = pool.submit(next, remaining, None)
            yield chunk


class _ColumnChunk(NamedTuple):
    """One chunk's rows of a column of text."""

    texts: pa.Array
    codes: np.ndarray | None  # [row]: the position of its text; None if `texts` has one for each row

    @classmethod
    def of(cls, cells: pd.Series, packs: bool) -> "_ColumnChunk":
        if not packs:
            return cls(as_arrow(cells), None)
        encoded = as_arrow(cells).dictionary_encode()
        return cls(encoded.dictionary, encoded.indices.to_numpy().astype(code_type(len(encoded.dictionary))))


def _concatenated(chunks: list[_ColumnChunk]) -> pd.Series:
    """Return the chunks of a column joined into one Series, which is packed if they have codes."""
    texts = pa.concat_arrays([chunk.texts for chunk in chunks])
    if chunks[0].codes is None:
        return as_series(texts)
    distinct = texts.dictionary_encode()
    positions = distinct.indices.to_numpy().astype(code_type(len(distinct.dictionary)))
    positions_by_chunk = np.split(positions, np.cumsum([len(chunk.texts) for chunk in chunks[:-1]], dtype=int))
    codes = np.concatenate([new[chunk.codes] for chunk, new in zip(chunks, positions_by_chunk, strict=True)])
    return pd.Series(pd.Categorical.from_codes(codes, pd.Index(as_series(distinct.dictionary)), validate=False))


def _is_worth_packing(cells: pd.Series) -> bool:
    """Return whether a column is worth packing: it is short, or at most half of its first cells are distinct."""
    return len(cells) <= SAMPLED_CELLS or cells[:SAMPLED_CELLS].nunique() <= SAMPLED_CELLS / 2


def is_packed(cells: pd.Series) -> bool:
    """Return whether the column is a Categorical, which holds each text once."""
    return isinstance(cells.dtype, pd.CategoricalDtype)


def is_text(cells: pd.Series) -> bool:
    """Return whether the column has a string type, packed or not."""
    return (cells.cat.categories if is_packed(cells) else cells).dtype.type is str


def packed(cells: pd.Series, *, always: bool = False) -> pd.Series:
    """Return a column of text as a Categorical. Unless `always`, a long one that seldom repeats is left as it is."""
    if is_packed(cells) or not (always or _is_worth_packing(cells)):
        return cells
    return _concatenated([_ColumnChunk.of(cells, packs=True)])


def unpacked(cells: pd.Series) -> pd.Series:
    """Return a column of text with a string for each row, if it is packed. Any other is returned as it is."""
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


def join_chunks(chunks: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Return chunks of text as one table. The first chunk decides which columns are packed."""
    pieces_by_column: list[list[_ColumnChunk]] = []
    for chunk in chunks:
        names = chunk.columns
        pieces_by_column = pieces_by_column or [[] for _ in names]
        for earlier, (_, cells) in zip(pieces_by_column, chunk.items(), strict=True):
            packs = earlier[0].codes is not None if earlier else _is_worth_packing(cells)
            earlier.append(_ColumnChunk.of(cells, packs))
    columns = {}
    for j in range(len(names)):
        columns[j] = _concatenated(pieces_by_column.pop(0))
        pa.default_memory_pool().release_unused()  # Other threads made the pieces, and this one cannot reuse them.
    return pd.DataFrame(columns, copy=False).set_axis(names, axis=1)
