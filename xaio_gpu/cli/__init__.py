"""The `xaio-gpu` command."""

import argparse
import gc
import re
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NoReturn

from .. import __version__
from . import apply, cluster, compare, demo, explain, fairness, questions
from .text import printable

# The library's messages name its parameters; here they are options.
OPTIONS = {
    "number_of_features=": "--top ",
    "number_of_features": "--top",
    "importance_engine": "--engine",
    "always_include": "--always-include",
    "max_work=": "--max-work ",
    "max_work": "--max-work",
    "target_type=": "--target-type ",
    "weight_col": "--weight",
    "n_repeats": "--repeats",
    "target_cols": "--target",
    "target_class": "--class",
    "max_conditions": "--max-conditions",
    "high_scores": "--high-scores",
    "give a threshold": "give --threshold",
    "sensitive_cols": "--sensitive",
    "min_rows": "--min-rows",
    "ids names": "--report-ids names",
    "in between which": "in --between which",
    "backend='cpu'": "--backend cpu",
    "backend='numpy'": "--backend numpy",
    "say in `bins` how to treat it": "name it in --bins or --as-is",
    "check_feed=False": "--no-feed-check",
    "make it missing": "name it in --missing",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"xaio-gpu: {printable(message)}. See `{self.prog} --help`.\n")


def _say(message: object, *_: object) -> None:
    """Print an error or a warning on one line, in the command's own terms."""
    text = re.sub("(?<!')(" + "|".join(OPTIONS) + ")", lambda found: OPTIONS[found[0]], str(message))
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
    explain.add_command(commands)
    apply.add_command(commands)
    questions.add_commands(commands)
    fairness.add_command(commands)
    compare.add_command(commands)
    demo.add_commands(commands)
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
