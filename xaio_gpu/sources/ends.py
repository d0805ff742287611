"""The rows at a table's two ends, as text."""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from .table import Table


class Ends(NamedTuple):
    """Some rows at each end of a table, or all of a short one."""

    table_rows: int
    places: np.ndarray  # negative where they count from the last row
    cells: np.ndarray  # object [row, column], with "" for missing. The first column is the index, if that is text.


ReadEnds = Callable[[Sequence[Hashable], int], Ends]
"""Gives a table's ends in these columns, with so many rows at each."""


def _as_text(cells: pd.Series | pd.Index) -> np.ndarray:
    if isinstance(cells.dtype, pd.StringDtype | pd.ArrowDtype):
        codes, distinct = pd.factorize(cells)
        return np.array([*map(str, distinct.tolist()), ""], object)[codes]
    if isinstance(cells.dtype, pd.DatetimeTZDtype):  # A local time may lie past the year 9999.
        cells = pd.DatetimeIndex(cells).tz_convert(None)
    texts = np.array(list(map(str, cells.tolist())), object)
    texts[np.asarray(cells.isna())] = ""
    return texts


def _cells(table: Table, names: Sequence[Hashable], span: slice) -> np.ndarray:
    columns = [_as_text(table.some_rows(name, span)) for name in names]
    labels = table.text_labels(span)
    return np.column_stack([np.full(columns[0].size, "", object) if labels is None else _as_text(labels), *columns])


def ends_of(table: Table, names: Sequence[Hashable], rows: int) -> Ends:
    """So many rows at each end, in these columns."""
    if table.rows <= 2 * rows:
        return Ends(table.rows, np.arange(table.rows), _cells(table, names, slice(table.rows)))
    cells = [_cells(table, names, span) for span in (slice(rows), slice(table.rows - rows, table.rows))]
    return Ends(table.rows, np.r_[:rows, -rows:0], np.concatenate(cells))


def join_ends(rows: int, parts: list[Ends]) -> Ends:
    """Those of some partitions, as of the table that they make up."""
    *starts, table_rows = np.cumsum([0, *(part.table_rows for part in parts)]).tolist()
    places = np.concatenate(
        [start + part.places % max(part.table_rows, 1) for start, part in zip(starts, parts, strict=True)]
    )
    kept = (places < rows) | (places >= table_rows - rows)
    places[places >= rows] -= table_rows
    return Ends(table_rows, places[kept], np.concatenate([part.cells for part in parts])[kept])
