"""The library that an object comes from, and the exchange of arrays with others, such as PyTorch and JAX.

No library is imported in order to recognise its objects.
"""

import sys
from typing import Any

import numpy as np
import pandas as pd

from ..backends.arrays import Array, on_device

ForeignArray = Any
"""An array of a library such as PyTorch, JAX or Numba, in main memory or on a GPU."""

_READ_DIRECTLY = {"builtins", "numpy", "pandas", "polars", "pyarrow", "cupy", "cudf"}


def library(data: object) -> str:
    """Return the name of the package that an object comes from. A subclass of pandas' frame or Series is pandas'."""
    return "pandas" if isinstance(data, pd.DataFrame | pd.Series) else type(data).__module__.partition(".")[0]


def is_cudf(data: object) -> bool:
    """Return whether the object is a frame, a Series or an index of cuDF."""
    return library(data) == "cudf"


def as_plain_array(data: Any) -> Any:
    """Return another library's array as CuPy's or NumPy's, on the same memory. Return anything else unchanged."""
    if library(data) in _READ_DIRECTLY or isinstance(data, np.ndarray):
        return data
    if getattr(data, "requires_grad", None) is True:  # PyTorch shares no tensor that tracks gradients.
        data = data.detach()
    if on_device(data):
        return _as_cupy(data)
    return np.asarray(data) if hasattr(data, "__dlpack__") else data


def _as_cupy(array: ForeignArray) -> Array:
    try:
        import cupy
    except ImportError as error:
        raise RuntimeError(
            f"Reading a {library(array)} {type(array).__name__} in GPU memory needs CuPy. Install xaio-gpu with the "
            "extra `cuda12` or `cuda13`, or copy the array to main memory."
        ) from error
    # Only through DLPack does PyTorch wait for the stream that is still writing the array.
    return cupy.from_dlpack(array) if hasattr(array, "__dlpack__") else cupy.asarray(array)


def in_library_of(example: ForeignArray, array: Array) -> ForeignArray:
    """Return a plain array as one of the example's library, or unchanged if that library does not take DLPack."""
    namespace = example.__array_namespace__() if hasattr(example, "__array_namespace__") else None
    from_dlpack = getattr(namespace or sys.modules[library(example)], "from_dlpack", None)
    return from_dlpack(array) if from_dlpack else array
