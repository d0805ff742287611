"""The few cuDF calls that the product and Narwhals make, on pandas, with the results and errors of cuDF's source.

Like cuDF, it keeps nullable and Arrow types, and lets a column of a NumPy integer type have nulls. Narwhals knows cuDF
by the classes of the imported module `cudf`, so call `install` first.
"""

import importlib.util
import sys
from types import ModuleType, SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as pa

HAS_REAL_CUDF = importlib.util.find_spec("cudf") is not None
_MODULE = ModuleType("cudf")
_MODULE.__version__ = "26.10.0"


def install(monkeypatch):
    """Put the stand-in's classes in the module `cudf`. Narwhals caches that module, so it must stay one object."""
    module = importlib.import_module("cudf") if HAS_REAL_CUDF else _MODULE
    monkeypatch.setitem(sys.modules, "cudf", module)
    members = {"DataFrame": DataFrame, "Series": Series, "Index": Index, "RangeIndex": RangeIndex, "concat": concat}
    for name, member in members.items():
        monkeypatch.setattr(module, name, member, raising=False)


def from_pandas(data, xp, dtype=None):
    """Wrap a frame, a Series or an Index. `dtype` overrides the type that it shows."""
    kinds = {pd.DataFrame: DataFrame, pd.Series: Series, pd.RangeIndex: RangeIndex}
    return kinds.get(type(data), Index)(data, xp, dtype)


def concat(columns, axis):
    """Join Series side by side. cuDF would align different indexes, which the product must not need."""
    assert axis == 1
    assert all(column.data.index.equals(columns[0].data.index) for column in columns)
    return DataFrame(pd.concat([column.data for column in columns], axis=1), columns[0].xp)


class ByPosition:
    def __init__(self, owner):
        self.owner = owner

    def __getitem__(self, rows):
        return from_pandas(self.owner.data.iloc[rows], self.owner.xp, self.owner.dtype)


class Cudf:
    """What a frame, a Series and an Index share."""

    fetched = 0  # values brought to the host, by all objects

    def __init_subclass__(cls):
        cls.__module__ = "cudf.stand_in"

    def __init__(self, data, xp, dtype=None):
        self.data = data
        self.xp = xp
        self.ndim = data.ndim
        self.dtype = dtype or getattr(data, "dtype", None)

    def __len__(self):
        return len(self.data)

    def __iter__(self):
        raise TypeError(f"{type(self).__name__} object is not iterable.")

    def take(self, positions):
        return from_pandas(self.data.take(positions), self.xp)

    def to_pandas(self, index=True, arrow_type=False):
        Cudf.fetched += 0 if isinstance(self.data, pd.RangeIndex) else len(self)
        data = self.data if index else self.data.reset_index(drop=True)
        if arrow_type:
            return pd.Series(pd.arrays.ArrowExtensionArray(pa.array(data)), data.index)
        if isinstance(self.dtype, np.dtype) and self.dtype.kind in "iu" and self.hasnans:
            return data.astype(np.float64)
        return data


class Index(Cudf):
    names = property(lambda self: self.data.names)
    hasnans = property(lambda self: self.data.hasnans)


class RangeIndex(Index):
    start = property(lambda self: self.data.start)
    stop = property(lambda self: self.data.stop)
    step = property(lambda self: self.data.step)


class Indexed(Cudf):
    """What a frame and a Series share."""

    iloc = property(ByPosition)

    @property
    def index(self):
        return from_pandas(self.data.index, self.xp)

    @index.setter
    def index(self, index):
        self.data = self.data.set_axis(index.data)

    def copy(self, deep=True):
        return type(self)(self.data.copy(deep), self.xp, self.dtype)

    def reset_index(self, drop):
        return type(self)(self.data.reset_index(drop=drop), self.xp, self.dtype)


class DataFrame(Indexed):
    columns = property(lambda self: self.data.columns)  # In cuDF too, this is pandas' Index.

    def __getitem__(self, name):
        column = self.data[name]
        plain = column.dtype.numpy_dtype if str(name).startswith("plain") else None
        return Series(column, self.xp, plain)


class Series(Indexed):
    name = property(lambda self: self.data.name)
    hasnans = property(lambda self: self.data.hasnans)

    @property
    def cat(self):
        codes = self.data.cat.codes.astype("Int32")
        return SimpleNamespace(
            codes=Series(codes.mask(codes < 0), self.xp, np.dtype("int8")),
            categories=Index(self.data.cat.categories, self.xp),
        )

    def astype(self, dtype):
        dtype = np.dtype(dtype)
        if dtype.kind == "f":
            return Series(pd.Series(self.data.to_numpy(dtype, na_value=np.nan)), self.xp)
        if dtype.kind in "mM":
            return Series(self.data.astype(dtype), self.xp)
        integers = self.data.to_numpy().view(dtype) if self.dtype.kind in "mM" else self.data
        return Series(pd.Series(pd.array(integers)).mask(self.data.isna().to_numpy()), self.xp, dtype)

    def fillna(self, value):
        return Series(self.data.fillna(value), self.xp, self.dtype)

    def factorize(self):
        codes, distinct = pd.factorize(self.data)
        return self.xp.asarray(codes.astype(np.int64)), Index(distinct, self.xp)

    def to_cupy(self):
        np.can_cast(self.dtype, self.dtype)  # TypeError for any type but NumPy's
        dtype = np.float64 if self.hasnans and self.dtype.kind != "f" else self.dtype
        return self.xp.asarray(self.data.to_numpy(dtype, **({"na_value": np.nan} if self.hasnans else {})))
