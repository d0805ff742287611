"""Checks of the options that users pass, and of the optional packages that they have."""

import importlib
import numbers
from types import ModuleType

import numpy as np

from .errors import Option, OptionError


def positive(name: str, value: object) -> int:
    """The value as an int. Raises ValueError unless it is a whole number of 1 or more."""
    if isinstance(value, numbers.Real) and not isinstance(value, bool) and 1 <= float(value) < np.inf and not value % 1:
        return int(value)  # type: ignore[call-overload]
    raise OptionError(Option(name), f" is {value!r}. Give a whole number of 1 or more.")


def one_of(name: str, value: object, choices: tuple[str, ...]) -> str:
    """The choice that the value names, in any letter case. Raises ValueError if there is none."""
    for choice in choices:
        if isinstance(value, str) and value.casefold() == choice.casefold():
            return choice
    raise OptionError(Option(name), f" is {value!r}. Choose from {', '.join(map(repr, choices))}.")


def require(module: str, extra: str = "models") -> ModuleType:
    """Import an optional dependency, or say how to get it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise RuntimeError(
            f"This needs {module}, which cannot be imported. Install xaio-gpu's extra `{extra}`."
        ) from error
