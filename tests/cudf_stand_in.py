"""The few cuDF calls that the product makes, on pandas, with the results and the errors that cuDF 26.10's source gives.

Like cuDF, it keeps nullable and Arrow types, and lets a column of a NumPy integer type have nulls.
"""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as pa


class ByPosition:
    def __init__(self, series):
        self.series = series

    def __getitem__(self, rows):
        return Cudf(self.series.data.iloc[rows], self.series.xp, self.series.dtype)


class Cudf:
    """A frame, a Series or an Index. `dtype` overrides the type that it shows."""

    __module__ = "cudf.stand_in"
    fetched = 0  # values brought to the host, by all objects

    def __init__(self, data, xp, dtype=None):
        self.data = data
        self.xp = xp
        self.ndim = data.ndim
        self.dtype = dtype or getattr(data, "dtype", None)

    columns = property(lambda self: self.data.columns)
    index = property(lambda self: Cudf(self.data.index, self.xp))
    hasnans = property(lambda self: self.data.hasnans)

    @property
    def iloc(self):
        return ByPosition(self)

    @property
    def cat(self):
        codes = self.data.cat.codes.astype("Int32")
        return SimpleNamespace(
            codes=Cudf(codes.mask(codes < 0), self.xp, np.dtype("int8")),
            categories=Cudf(self.data.cat.categories, self.xp),
        )

    def __len__(self):
        return len(self.data)

    def __getitem__(self, name):
        column = self.data[name]
        plain = column.dtype.numpy_dtype if str(name).startswith("plain") else None
        return Cudf(column, self.xp, plain)

    def astype(self, dtype):
        dtype = np.dtype(dtype)
        if dtype.kind == "f":
            return Cudf(pd.Series(self.data.to_numpy(dtype, na_value=np.nan)), self.xp)
        if dtype.kind in "mM":
            return Cudf(self.data.astype(dtype), self.xp)
        integers = self.data.to_numpy().view(dtype) if self.dtype.kind in "mM" else self.data
        return Cudf(pd.Series(pd.array(integers)).mask(self.data.isna().to_numpy()), self.xp, dtype)

    def fillna(self, value):
        return Cudf(self.data.fillna(value), self.xp, self.dtype)

    def take(self, places):
        return Cudf(self.data.take(places), self.xp)

    def factorize(self):
        codes, distinct = pd.factorize(self.data)
        return self.xp.asarray(codes.astype(np.int64)), Cudf(distinct, self.xp)

    def to_cupy(self):
        np.can_cast(self.dtype, self.dtype)  # TypeError for any type but NumPy's
        dtype = np.float64 if self.hasnans and self.dtype.kind != "f" else self.dtype
        return self.xp.asarray(self.data.to_numpy(dtype, **({"na_value": np.nan} if self.hasnans else {})))

    def to_pandas(self, index=True, arrow_type=False):
        Cudf.fetched += 0 if isinstance(self.data, pd.RangeIndex) else len(self)
        data = self.data if index else self.data.reset_index(drop=True)
        if arrow_type:
            return pd.Series(pd.arrays.ArrowExtensionArray(pa.array(data)), data.index)
        if isinstance(self.dtype, np.dtype) and self.dtype.kind in "iu" and self.hasnans:
            return data.astype(np.float64)
        return data
