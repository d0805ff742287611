"""The decorators that compile every CPU kernel.

Numba compiles a kernel on its first call, and caches the machine code on disk: beside the source or, for a read-only
install, in the user's cache folder.

Kernels release the GIL, and the `cpu` back end runs them on a thread pool of its own. Numba's parallel layers are not
used, since they do not survive a fork or two callers at once.
"""

import hashlib
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from numba import njit

Compiled = Any
"""A function that Numba has wrapped. Numba has no type hints for it."""

# Kernels allocate nothing, so Numba's reference counts (atomic operations, in the hot loops) are switched off.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


@cache
def _digest(module: str) -> str:
    """Return a digest of the source of a module in this folder, and of those that it imports from here.

    Numba's cache watches only a kernel's own file, and crashes on an entry whose signature names a class that is gone.
    Its entries outlive an upgrade. So their names carry this digest.
    """
    source = (Path(__file__).parent / f"{module}.py").read_text(encoding="utf-8")
    imported = re.findall(r"^ *from \.(\w+) import", source, re.MULTILINE)
    return hashlib.sha256("".join([source, *map(_digest, imported)]).encode()).hexdigest()[:8]


def kernel(function: Callable[..., object]) -> Compiled:
    """Compile a function that Python calls. It releases the GIL, and is cached if any cache folder is writable."""
    function.__qualname__ += f"_{_digest(function.__module__.rpartition('.')[2])}"
    try:
        return njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:
        return njit(**_OPTIONS)(function)


def inlined(function: Callable[..., object]) -> Compiled:
    """Compile a function that is inlined into the kernels that call it. Python cannot call it."""
    return njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)


def subroutine(function: Callable[..., object]) -> Compiled:
    """Compile a function that kernels call without inlining it. Python cannot call it."""
    return njit(no_cpython_wrapper=True, **_OPTIONS)(function)
