"""The single options that several commands declare in the same way."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .. import backends
from .file_options import SEVERAL

AddArgument = Callable[..., argparse.Action]
"""The `add_argument` of a parser, or of one of its groups."""


def several(metavar: str) -> dict[str, Any]:
    """Return the `add_argument` settings of an option that takes a list, and may be repeated."""
    return SEVERAL | {"metavar": metavar}


def add_data_file(add: AddArgument) -> None:
    """Declare the table to read, for a command that can also read it with Dask."""
    add("file", type=Path, help="or a Parquet folder or pattern, read by Dask")


def add_saved_fit_and_new_rows(add: AddArgument) -> None:
    """Declare the two files of a command that applies a saved explainer."""
    add("saved", type=Path, metavar="FILE", help="what `explain --save` wrote")
    add("file", type=Path, metavar="NEW_DATA", help="CSV, TSV, Parquet or Excel, or a Parquet folder or pattern")


def add_count(add: AddArgument) -> None:
    add("--count", metavar="COL", help="how many rows each line of an aggregated table stands for")


def add_backend(add: AddArgument) -> None:
    add("--backend", choices=backends.NAMES, default="auto")
