"""The commands' way to Dask: a Parquet folder or pattern, and a scheduler."""

import argparse
import contextlib
import glob
from typing import Any

import pyarrow

from ..options import require


def add_option(parser: argparse.ArgumentParser) -> None:
    """Register --scheduler."""
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask scheduler; the input must be Parquet")


def wanted(options: argparse.Namespace) -> bool:
    """Whether the input is to be read by Dask."""
    if not hasattr(options, "scheduler"):
        return False
    return (
        bool(options.scheduler)
        or options.file.is_dir()
        or (not options.file.exists() and glob.has_magic(str(options.file)))
    )


def connected(options: argparse.Namespace) -> Any:
    """A context in which Dask uses the user's scheduler, or else this machine's threads."""
    if not getattr(options, "scheduler", None):
        return contextlib.nullcontext()
    return require("distributed", "dask").Client(options.scheduler)


def read(options: argparse.Namespace) -> Any:
    """The input as a Dask DataFrame."""
    frames = require("dask.dataframe", "dask")
    from ..distributed.passes import name_unreadable, parquet_files

    path = options.file.absolute()
    if not (files := parquet_files(path)):
        raise ValueError(f"{options.file} holds or matches no file. Give a Parquet file, folder or pattern.")
    try:
        # Every file is read, whatever its ending; a folder's path keeps the columns that its subfolders' names hold.
        return frames.read_parquet(str(path) if path.is_dir() else files, parquet_file_extension=None, index=False)
    except (OSError, ValueError, pyarrow.ArrowException) as error:
        name_unreadable(files, error)
        raise
