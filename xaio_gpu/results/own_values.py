"""The fitted rows' own values of the columns that are binned or pooled, by which one row's waterfall names them."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..encoding.codebook import Coding
from ..engine.fitted_engine import FittedEngine
from ..tables.table import Table
from .input_rows import as_texts

MAX_KEPT_CELLS = 2**22  # A larger table is not copied, and its rows are shown by their bins.


@dataclass(frozen=True, eq=False)
class OwnValues:
    """A copy of some columns of a table in main memory. It is never pickled, as it would give the rows away."""

    ids: pd.Index
    columns: dict[Hashable, pd.Series]

    def __reduce__(self) -> tuple[type, tuple]:
        return type(None), ()

    @classmethod
    def of(cls, table: Table, engine: FittedEngine) -> "OwnValues | None":
        """Return the values of the features whose codes do not tell them, or None if the table is not at hand."""
        used = (coding for coding, is_used in zip(engine.codebook, engine.is_used, strict=True) if is_used)
        names = [part.name for coding in used if coding.merges_values for part in coding.members]
        is_on_host = not table.has_on_device(table.names) and table.device_index is None
        if not is_on_host or not 0 < table.rows * len(names) <= MAX_KEPT_CELLS:
            return None
        return cls(table.ids(engine.id_name), {name: table.host_column(name).copy() for name in names})

    def texts(self, coding: Coding, ids: pd.Index) -> np.ndarray | None:
        """Return a feature's values in the rows with these ids as text, or None if they are not known."""
        if any(part.name not in self.columns for part in coding.members) or not self.ids.is_unique:
            return None
        positions = self.ids.get_indexer(ids)
        if (positions < 0).any():
            return None
        first, *others = (as_texts(self.columns[part.name].take(positions)) for part in coding.members)
        return sum((" / " + texts for texts in others), first)
