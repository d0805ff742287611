"""The errors that several layers raise. Those that name an option let the command spell it as its own flag."""

from typing import NamedTuple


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


class NotFittedError(ValueError, AttributeError):
    """A result was read before `fit`, or needs something that a loaded explainer does not have."""
