"""The errors that several layers raise.

An error that names an option keeps it apart from the text, so that the command can print its own flag in that place.
"""

from typing import NamedTuple


class Option(NamedTuple):
    """An option that an error message names, with the value to give it, if any."""

    name: str
    value: object = None
    in_python: str = ""  # the code to suggest to a Python caller, if only the command has this option

    def __str__(self) -> str:
        return self.in_python or (self.name if self.value is None else f"{self.name}={self.value!r}")


class ErrorWithOptions(Exception):
    """An error whose arguments are the pieces of its message: plain text, and each `Option` that it names."""

    def __str__(self) -> str:
        return "".join(map(str, self.args))


class OptionError(ErrorWithOptions, ValueError):
    """An error in the input that an option has caused, or can mend."""


class BackendError(ErrorWithOptions, RuntimeError):
    """The error raised when the chosen back end cannot run."""


class NotFittedError(ValueError, AttributeError):
    """The error raised when a result is read before `fit`, or needs something that a loaded explainer lacks."""
