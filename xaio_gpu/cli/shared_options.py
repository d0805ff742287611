"""The declarations that several commands share: the command itself, its input files, and single options."""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from .. import backends
from . import cluster
from .file_options import COLUMN_LIST, Commands, check_report_options

_DATA_FILES = "a CSV, TSV, Parquet or Excel file; or a folder or glob pattern of Parquet files, which Dask reads"

AddArgument = Callable[..., argparse.Action]
"""The `add_argument` of a parser, or of one of its groups."""


def _run_command(run: Callable[[argparse.Namespace], None], options: argparse.Namespace) -> None:
    check_report_options(options)
    with cluster.scheduler_context(options):
        run(options)


def new_command(
    commands: Commands, name: str, run: Callable[[argparse.Namespace], None], summary: str
) -> argparse.ArgumentParser:
    """Declare a subcommand, and return its parser. `summary` is shown in the list of commands, and in its own help."""
    parser = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
    parser.set_defaults(run=partial(_run_command, run))
    return parser


def several(metavar: str) -> dict[str, Any]:
    """Return the `add_argument` settings of an option that takes a list, and may be repeated."""
    return COLUMN_LIST | {"metavar": metavar}


def add_data_file(add: AddArgument) -> None:
    """Declare the table to read, for a command that can also read it with Dask."""
    add("file", type=Path, help=_DATA_FILES)


def add_saved_fit_and_new_rows(add: AddArgument) -> None:
    add("saved", type=Path, metavar="SAVED", help="the fit, as `xaio-gpu explain --save` wrote it")
    add("file", type=Path, metavar="NEW_DATA", help=_DATA_FILES)


def add_count(add: AddArgument) -> None:
    add("--count", metavar="COL", help="the column of row counts in an aggregated table")


def add_backend(add: AddArgument) -> None:
    add("--backend", choices=backends.BACKEND_NAMES, default="auto", help="where to compute (default: auto)")
