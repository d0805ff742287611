"""The `xaio-gpu` command."""

import argparse
import gc
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NoReturn

from ..common.errors import NamesOptions, Option
from ..common.version import __version__
from . import (
    analysis_commands,
    apply_command,
    cluster,
    compare_command,
    demo_command,
    explain_command,
    fairness_command,
)
from .terminal import printable

# The flags that are not just their option's name with hyphens.
FLAGS = {
    "number_of_features": "--top",
    "importance_engine": "--engine",
    "weight_col": "--weight",
    "n_repeats": "--repeats",
    "target_cols": "--target",
    "target_class": "--class",
    "sensitive_cols": "--sensitive",
    "ids": "--report-ids",
    "bins": "--bins or --as-is",
    "check_feed": "--no-feed-check",
    "spelling['missing']": "--missing",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"xaio-gpu: {printable(message)}. See `{self.prog} --help`.\n")


def _as_flag(option: Option) -> str:
    flag = FLAGS.get(option.name, "--" + option.name.removeprefix("--").replace("_", "-"))
    return flag if isinstance(option.value, bool | None) else f"{flag} {option.value}"


def _say(message: object, *_: object) -> None:
    """Print an error or a warning on one line, with the options that it names as flags."""
    pieces = message.args if isinstance(message, NamesOptions) else [message]
    text = "".join(_as_flag(piece) if isinstance(piece, Option) else str(piece) for piece in pieces)
    print(f"xaio-gpu: {printable(text)}", file=sys.stderr)


@contextmanager
def _tidy_on_sigterm() -> Iterator[None]:
    """By default the signal ends the process on the spot, and leaves what it was writing."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    parser = _Parser(prog="xaio-gpu", description="Explain tabular decisions from data alone.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    explain_command.add_command(commands)
    apply_command.add_command(commands)
    analysis_commands.add_commands(commands)
    fairness_command.add_command(commands)
    compare_command.add_command(commands)
    demo_command.add_commands(commands)
    options = parser.parse_args(arguments)
    try:
        with _tidy_on_sigterm(), warnings.catch_warnings(), cluster.connected(options):
            warnings.showwarning = _say  # type: ignore[assignment]
            options.run(options)
    except (ValueError, RuntimeError, OSError) as error:
        _say(error)
        return 1
    except KeyboardInterrupt:
        return 130
    finally:
        if arguments is None:  # The process ends here, and would spend half a second looking through Numba's objects.
            gc.freeze()
    return 0
