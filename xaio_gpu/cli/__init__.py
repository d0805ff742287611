"""The `xaio-gpu` command.

Each subcommand is a module `<name>_command.py`, whose `add_command` declares its options and whose `_run` reads them.
The computing belongs to the library. To add a subcommand, write such a module and list its name in `COMMANDS`.

To add an option:

1. Declare it, with its `help`, in the one place that reaches just the commands that should have it:

   - for one command: its `add_command`;
   - for an argument of `Explainer` (explain, segments): `fit_options.add_fit_options`, and `new_explainer` passes it;
   - for an argument of both `fit` and `explain_gap` (explain, segments, gap): `fit_options.add_table_options`, and
     `table_arguments` passes it;
   - for how a file is read (every command that reads one): `file_options.add_format_options`, and
     `file_and_spelling` passes it;
   - for an option that several commands pick one by one, such as `--backend`: shared_options.py.

   Some commands share code that reads options which they do not declare, and supply those by `set_defaults`. So check
   drift if `feed_files` reads the new option, and fairness if `fit_options.read_table` does.
2. If the library has no such argument yet, add it there first. `Explainer`'s are in parameters.py, and those of
   `reason_codes` are in `ReasonOptions` in reasons/citing.py.
3. For the library's errors to name the flag, have them raise `OptionError` with an `Option`, from common/errors.py. If
   the flag is not just the argument's name with hyphens, add it to `FLAGS`.
4. Describe it in docs/command.md, or on the page of its analysis.
"""

import argparse
import gc
import importlib
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import NoReturn

from ..common.errors import ErrorWithOptions, Option
from ..common.version import __version__
from .terminal import printable

# In the order of `--help`.
COMMANDS = ("explain", "apply", "segments", "gap", "drift", "fairness", "compare", "demo", "info")

# The flags that are not just the library's name for the argument, with hyphens. Error messages are translated by this.
FLAGS = {
    "number_of_features": "--top",
    "importance_engine": "--engine",
    "weight_col": "--weight",
    "n_repeats": "--repeats",
    "target_cols": "--target",
    "target_class": "--class",
    "sensitive_cols": "--sensitive",
    "ids": "--report-ids",
    "check_feed": "--no-feed-check",
    "spelling['missing']": "--missing",
}


class _Parser(argparse.ArgumentParser):
    """A parser that reports a wrong argument on one line, without the usage."""

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"xaio-gpu: {printable(message)}. See `{self.prog} --help`.\n")


def _as_flag(option: Option) -> str:
    """Return an argument of the library as the command's flag, followed by its value unless that is a Boolean."""
    flag = FLAGS.get(option.name, "--" + option.name.removeprefix("--").replace("_", "-"))
    return flag if isinstance(option.value, bool | None) else f"{flag} {option.value}"


def _print_message(message: object, *_: object) -> None:
    """Print an error or a warning on one line, with the options that it names as flags."""
    pieces = message.args if isinstance(message, ErrorWithOptions) else [message]
    text = "".join(_as_flag(piece) if isinstance(piece, Option) else str(piece) for piece in pieces)
    print(f"xaio-gpu: {printable(text)}", file=sys.stderr)


@contextmanager
def _clean_exit_on_sigterm() -> Iterator[None]:
    """Turn SIGTERM into SystemExit, so that unfinished output is removed. By default the process would just end."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


def _parse(arguments: Sequence[str]) -> argparse.Namespace:
    """Return the options. If the arguments start with a subcommand, no other is imported."""
    parser = _Parser(prog="xaio-gpu", description="Explain tabular decisions from data alone.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in [name for name in COMMANDS if name in arguments[:1]] or COMMANDS:
        importlib.import_module(f".{name}_command", __name__).add_command(commands)
    return parser.parse_args(arguments)


@contextmanager
def _imports_never_collected() -> Iterator[None]:
    """Keep the garbage collector from the objects that imports make, on which it would spend a fifth of their time."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status. By default, the arguments are the process's own."""
    with _imports_never_collected() if arguments is None else nullcontext():
        options = _parse(sys.argv[1:] if arguments is None else arguments)
    try:
        with _clean_exit_on_sigterm(), warnings.catch_warnings():
            warnings.showwarning = _print_message  # type: ignore[assignment]
            options.run(options)
    except (ValueError, RuntimeError, OSError) as error:
        _print_message(error)
        return 1
    except KeyboardInterrupt:
        return 130
    finally:
        if arguments is None:  # The process ends here. Collecting Numba's objects at exit would take half a second.
            gc.freeze()
    return 0
