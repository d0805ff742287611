"""Checks of the options that users pass, and of the optional packages that they have."""

import importlib
import numbers
from typing import Any

import numpy as np


def positive(name: str, value: Any) -> int:
    """The value as an int. Raises ValueError unless it is a whole number of 1 or more."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not 1 <= float(value) < np.inf or value % 1:
        raise ValueError(f"{name} is {value!r}. Give a whole number of 1 or more.")
    return int(value)  # type: ignore[call-overload]


def one_of(name: str, value: Any, choices: tuple[str, ...]) -> str:
    """The choice that the value names, in any letter case. Raises ValueError if there is none."""
    for choice in choices:
        if isinstance(value, str) and value.casefold() == choice.casefold():
            return choice
    raise ValueError(f"{name} is {value!r}. Choose from {', '.join(map(repr, choices))}.")


def require(module: str, extra: str = "models") -> Any:
    """Import an optional dependency, or say how to get it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise RuntimeError(
            f"This needs {module}, which cannot be imported. Install xaio-gpu's extra `{extra}`."
        ) from error
