"""What passes between the engine and a back end."""

from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

Item = TypeVar("Item")
Result = TypeVar("Result")

Array = Any
"""A NumPy array, or a CuPy array on the `cuda` back end."""

"""Told each fraction of a long job as it is done."""

SAMPLE_SIZE = 1000
MAGNITUDES = 2**16  # A number's magnitude is the upper half of its bits as a float32, read as a signed integer.
MIXERS = (0x9E3779B97F4A7C15, 0xD6E8FEB86659FD93, 0xD6E8FEB86659FD93)  # of a hash: one to add, and two to multiply by
MISSING_NUMBER = -1.2345e-301  # stands for NaN in a hash
MIX_CONSTANTS = np.array([np.float64(MISSING_NUMBER).view(np.uint64), *MIXERS], np.uint64)  # as the kernels take them


class Codes(NamedTuple):
    """A column of integer codes: `values − offset` lies in 0 .. size − 1."""

    values: Array
    size: int
    offset: int = 0

    def on_host(self) -> "Codes":
        """The same codes, in main memory."""
        return self._replace(values=to_host(self.values))


class ImportanceEntries(NamedTuple):
    """Rows whose importance is the same, for one target."""

    patterns: np.ndarray
    shares: np.ndarray  # their residual / M
    counts: np.ndarray  # int64: how many they are
    weights: np.ndarray | None = None  # float64: the integer weight of each of them


def on_device(array: object) -> bool:
    """Whether this is an array in GPU memory."""
    # Under `cudf.pandas` these three have the attribute too, and merely asking for it would upload them.
    return not isinstance(array, (np.ndarray, pd.Series, pd.Index)) and hasattr(array, "__cuda_array_interface__")


def to_host(array: Array) -> np.ndarray:
    """The array in main memory. This works on a GPU that is full, or on which no kernel compiles."""
    if not on_device(array):
        return array
    try:
        return array.get(order="A")
    except Exception:  # CuPy first closes an array's gaps on the device, which takes memory and a kernel.
        if array.flags.forc:
            raise
    return _fetch_with_gaps(array)


def _fetch_with_gaps(array: Array) -> np.ndarray:
    """Copy all bytes from the array's lowest element to its highest, and pick the elements out on the host."""
    reaches = [(length - 1) * stride for length, stride in zip(array.shape, array.strides, strict=True)]
    lowest = sum(reach for reach in reaches if reach < 0)
    size = sum(map(abs, reaches)) + array.itemsize
    span = type(array)((size,), np.uint8, array.data + lowest).get()
    return np.ndarray(array.shape, array.dtype, span, -lowest, array.strides).copy()


def code_type(size: int) -> type:
    """The narrowest signed type for codes below `size`."""
    return np.int8 if size <= 2**7 else np.int16 if size <= 2**15 else np.int32 if size <= 2**31 else np.int64
