"""pandas DataFrames of finished columns.

pandas' constructor inspects and infers each column, which takes longer than explaining a row does.
"""

from collections.abc import Hashable, Mapping
from functools import lru_cache
from typing import TypeAlias

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

FinishedColumn: TypeAlias = np.ndarray | ExtensionArray

try:
    from pandas.api.internals import create_dataframe_from_blocks
except ImportError:  # pandas 2
    create_dataframe_from_blocks = None


@lru_cache(maxsize=64, typed=True)
def shared_index(*names: Hashable) -> pd.Index:
    """Return names as a flat Index, even if they are tuples. It is cached, so give the user only a view or a copy."""
    return pd.Index(names, tupleize_cols=False)


def finished_column(values: pd.Index | pd.Series) -> FinishedColumn:
    """Return the array that holds the values of an Index or a Series."""
    return np.asarray(values) if isinstance(values.dtype, np.dtype) else values.array


def frame_of(columns: Mapping[Hashable, FinishedColumn], rows: int) -> pd.DataFrame:
    """Return a DataFrame that takes over these arrays as they are, with their dtypes."""
    if create_dataframe_from_blocks is None:
        return pd.DataFrame({name: pd.Series(array, dtype=array.dtype) for name, array in columns.items()}, copy=False)
    blocks = [
        (array[None] if isinstance(array, np.ndarray) else array, np.array([position]))
        for position, array in enumerate(columns.values())
    ]
    return create_dataframe_from_blocks(blocks, pd.RangeIndex(rows), shared_index(*columns).view())
