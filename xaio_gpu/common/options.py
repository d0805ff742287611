"""Checks of the options that users pass, and the import of optional dependencies."""

import importlib
import numbers
from types import ModuleType

import numpy as np

from .errors import Option, OptionError


def check_positive_int(name: str, value: object) -> int:
    """Return the option's value as an int. Raise `OptionError` unless it is a whole number of 1 or more."""
    if isinstance(value, numbers.Real) and not isinstance(value, bool) and 1 <= float(value) < np.inf and not value % 1:
        return int(value)  # type: ignore[call-overload]
    raise OptionError(Option(name), f" is {value!r}. Give a whole number of 1 or more.")


def check_choice(name: str, value: object, choices: tuple[str, ...]) -> str:
    """Return the choice that the option's value names, in any letter case. Raise `OptionError` if there is none."""
    for choice in choices:
        if isinstance(value, str) and value.casefold() == choice.casefold():
            return choice
    raise OptionError(Option(name), f" is {value!r}. Choose from {', '.join(map(repr, choices))}.")


def import_optional(module: str, extra: str = "models") -> ModuleType:
    """Import and return an optional dependency. If that fails, raise RuntimeError and name the extra to install."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise RuntimeError(
            f"This needs {module}, which cannot be imported. Install xaio-gpu's extra `{extra}`."
        ) from error
