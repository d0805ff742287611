"""How every CPU kernel is compiled."""

from collections.abc import Callable
from typing import Any

from numba import njit

# Kernels allocate nothing, so Numba's reference counts (atomic operations, in the hot loops) are switched off.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first call, release the GIL, and keep the machine code on disk if any cache folder is writable."""
    try:
        return njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:
        return njit(**_OPTIONS)(function)


def helper(function: Callable[..., Any]) -> Any:
    """Compile as a part of the kernels that call it."""
    return njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)


def routine(function: Callable[..., Any]) -> Any:
    """Compile for kernels to call, as one copy."""
    return njit(no_cpython_wrapper=True, **_OPTIONS)(function)
