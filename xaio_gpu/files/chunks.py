"""Helpers for a long file that is read in chunks: prefetching the next chunk, and keeping its text small.

A column of text is *packed* if it is a Categorical, which holds each distinct text once.
"""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa

from ..backends.arrays import code_type
from ..text.shapes import as_arrow, as_series

Chunk = TypeVar("Chunk")
Result = TypeVar("Result")

MAX_THREADS = 8  # More would hold more text in memory, and wait for the one thread that reads the file.
SAMPLED_CELLS = 4096  # the cells at the start of a column that show whether it repeats itself


def _thread_count() -> int:
    return min(pa.cpu_count(), MAX_THREADS)


def mapped_ahead(function: Callable[[Chunk], Result], items: Iterable[Chunk]) -> Generator[Result, None, None]:
    """Yield the function's result for each item in turn, while other threads work on the next few items."""
    threads = _thread_count()
    coming: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads, "xaio_gpu") as pool:
        for item in items:
            coming.append(pool.submit(function, item))
            if len(coming) > threads:
                yield coming.popleft().result()
        while coming:
            yield coming.popleft().result()


class ColumnTexts(NamedTuple):
    """A column of text in Arrow's memory, with a text for each row or with each distinct text once."""

    texts: pa.Array
    codes: np.ndarray | None  # [row]: the position of its text; None if `texts` has one for each row

    @classmethod
    def of(cls, cells: pd.Series, packs: bool) -> "ColumnTexts":
        """Return a column's texts. Each is held once if the column is packed already, or if `packs` is set."""
        if is_packed(cells):
            return cls(as_arrow(cells.cat.categories), cells.array.codes)
        if not packs:
            return cls(as_arrow(cells), None)
        if cells.empty:  # Older PyArrow cannot combine no chunks of a dictionary.
            return cls(as_arrow(cells), np.zeros(0, np.int8))
        encoded = pa.chunked_array(pa.array(cells)).dictionary_encode().combine_chunks()
        codes = encoded.indices.to_numpy().astype(code_type(len(encoded.dictionary)))
        return cls(encoded.dictionary.cast(pa.large_string()), codes)

    @classmethod
    def joined(cls, chunks: list["ColumnTexts"]) -> "ColumnTexts":
        """Return the chunks of a column as one. Either all of them have codes, or none has."""
        texts = pa.concat_arrays([chunk.texts for chunk in chunks])
        if chunks[0].codes is None:
            return cls(texts, None)
        distinct, positions = cls.of(as_series(texts), packs=True)
        assert positions is not None
        by_chunk = np.split(positions, np.cumsum([len(chunk.texts) for chunk in chunks[:-1]], dtype=int))
        codes = [new[chunk.codes] for chunk, new in zip(chunks, by_chunk, strict=True)]
        return cls(distinct, np.concatenate(codes))

    def to_series(self) -> pd.Series:
        """Return the column as a Series, which is packed if there are codes."""
        if self.codes is None:
            return as_series(self.texts)
        return pd.Series(pd.Categorical.from_codes(self.codes, pd.Index(as_series(self.texts)), validate=False))


def is_worth_packing(cells: pd.Series) -> bool:
    """Return whether a column is packed or is worth it: it is short, or at most half its first cells are distinct."""
    if is_packed(cells) or len(cells) <= SAMPLED_CELLS:
        return True
    return len(as_arrow(cells.array[:SAMPLED_CELLS]).unique()) <= SAMPLED_CELLS / 2


def is_packed(cells: pd.Series) -> bool:
    """Return whether the column is a Categorical, which holds each text once."""
    return isinstance(cells.dtype, pd.CategoricalDtype)


def is_text(cells: pd.Series) -> bool:
    """Return whether the column has a string type, packed or not."""
    return (cells.cat.categories if is_packed(cells) else cells).dtype.type is str


def packed(cells: pd.Series) -> pd.Series:
    """Return a column of text as a Categorical. A long one that seldom repeats is left as it is."""
    return cells if is_packed(cells) or not is_worth_packing(cells) else ColumnTexts.of(cells, packs=True).to_series()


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
    pieces_by_column: list[list[ColumnTexts]] = []
    packs: list[bool] = []
    with ThreadPoolExecutor(_thread_count(), "xaio_gpu") as pool:
        for chunk in chunks:
            names = chunk.columns
            cells = [column for _, column in chunk.items()]
            packs = packs or list(map(is_worth_packing, cells))
            pieces_by_column = pieces_by_column or [[] for _ in names]
            for earlier, piece in zip(pieces_by_column, pool.map(ColumnTexts.of, cells, packs), strict=True):
                earlier.append(piece)
    columns = {}
    for j in range(len(names)):
        columns[j] = ColumnTexts.joined(pieces_by_column.pop(0)).to_series()
        pa.default_memory_pool().release_unused()  # Other threads made the pieces, and this one cannot reuse them.
    return pd.DataFrame(columns, copy=False).set_axis(names, axis=1)
