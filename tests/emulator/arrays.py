"""NumPy in CuPy's place, limited to the part of CuPy that the product is known to be able to rely on.

Before adding a name to either list, check CuPy's version against its documentation or source.
"""

from types import SimpleNamespace

import numpy as np

METHODS = {"astype", "copy", "fill", "max", "min", "ravel", "reshape", "sum", "tolist", "view"}
ATTRIBUTES = {"dtype", "itemsize", "ndim", "shape", "size"}
FUNCTIONS = {
    *("arange", "argsort", "ascontiguousarray", "clip", "concatenate", "cumsum", "frexp", "full", "maximum", "minimum"),
    *("rint", "searchsorted", "sort", "where", "zeros"),
}


def _unwrap(value):
    if isinstance(value, list | tuple):
        return type(value)(map(_unwrap, value))
    if isinstance(value, np.ndarray):
        raise TypeError("a host array was passed where CuPy needs a device array")
    if not isinstance(value, DeviceArray):
        return value
    if value.dtype == np.float32:  # CuPy compiles with -ftz=true.
        value.data[np.abs(value.data) < np.finfo(np.float32).tiny] = 0
    return value.data


def _on_device(function):
    def call(*arguments, **options):
        result = function(*_unwrap(arguments), **{name: _unwrap(value) for name, value in options.items()})
        if isinstance(result, tuple):
            return tuple(map(DeviceArray, result))
        # CuPy's reductions return arrays of no dimensions, not scalars.
        return DeviceArray(np.asarray(result)) if isinstance(result, np.ndarray | np.generic) else result

    return call


class DeviceArray(np.lib.mixins.NDArrayOperatorsMixin):
    __cuda_array_interface__ = None

    def __init__(self, data):
        self.data = data

    def get(self, order):
        return self.data.copy(order)

    def __array__(self, *_, **__):
        raise TypeError("implicit conversion to a host array is not allowed")

    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        assert method == "__call__"
        return _on_device(ufunc)(*inputs, **options)

    def __getattr__(self, name):
        if name in ATTRIBUTES:
            return getattr(self.data, name)
        if name in METHODS:
            return _on_device(getattr(self.data, name))
        raise AttributeError(name)

    def __getitem__(self, key):
        if isinstance(key, np.ndarray):  # CuPy copies an index to the device.
            key = DeviceArray(key)
        return _on_device(self.data.__getitem__)(key)

    def __setitem__(self, key, value):
        self.data[_unwrap(key)] = _unwrap(value)

    def __len__(self):
        return len(self.data)

    def __bool__(self):
        return bool(self.data)

    def __int__(self):
        return int(self.data)

    def __float__(self):
        return float(self.data)


def _asarray(array):
    assert array.dtype.char in "?bBhHiIlLqQefd", f"CuPy has no {array.dtype}"
    return array if isinstance(array, DeviceArray) else DeviceArray(np.array(array))


xp = SimpleNamespace(
    asarray=_asarray,
    empty=_on_device(lambda shape, dtype: np.full(shape, 77, dtype)),  # Fresh device memory is not zero.
    **{name: _on_device(getattr(np, name)) for name in FUNCTIONS},
)
