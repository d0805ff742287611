"""How every CPU kernel is compiled."""

from collections.abc import Callable
from typing import Any

from numba import njit

Compiled = Any
"""Numba's stand-in for a function, which has no type hints."""

# Kernels allocate nothing, so Numba's reference counts (atomic operations, in the hot loops) are switched off.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: Callable[..., object]) -> Compiled:
    """Compile on first call, release the GIL, and keep the machine code on disk if any cache folder is writable."""
    try:
        return njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:
        return njit(**_OPTIONS)(function)


def helper(function: Callable[..., object]) -> Compiled:
    """Compile as a part of the kernels that call it."""
    return njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)


def routine(function: Callable[..., object]) -> Compiled:
    """Compile for kernels to call, as one copy."""
    return njit(no_cpython_wrapper=True, **_OPTIONS)(function)
