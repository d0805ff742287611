"""The constructor of the analyses' result tables."""

from collections.abc import Mapping, Sequence

import pandas as pd


def typed_table(rows: Sequence[Mapping], dtypes: Mapping) -> pd.DataFrame:
    """Return a DataFrame with exactly the columns and types of `dtypes`, even if there are no rows."""
    index = pd.RangeIndex(len(rows))
    columns = {name: pd.Series([row[name] for row in rows], index, dtype) for name, dtype in dtypes.items()}
    return pd.DataFrame(columns, index, copy=False)
