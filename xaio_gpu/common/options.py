"""Checks of the options that users pass, and of the optional packages that they have."""

import importlib
import numbers
from types import ModuleType
from typing import NamedTuple

import numpy as np


class Option(NamedTuple):
    """An option that a message names, with any value to give it. The command spells it as its own flag."""

    name: str
    value: object = None
    in_python: str = ""  # what takes its place there, if only the command has it

    def __str__(self) -> str:
        return self.in_python or (self.name if self.value is None else f"{self.name}={self.value!r}")


class NamesOptions(Exception):
    """An error whose arguments are the pieces of its message: plain text, and each Option that it names."""

    def __str__(self) -> str:
        return "".join(map(str, self.args))


class OptionError(NamesOptions, ValueError):
    """Bad input, which an option causes or mends."""


class BackendError(NamesOptions, RuntimeError):
    """The chosen back end cannot run."""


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
