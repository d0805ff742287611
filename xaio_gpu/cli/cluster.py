"""The commands' way to Dask: a Parquet folder or pattern, and a scheduler."""

import argparse
import contextlib
import glob
from pathlib import Path

import pandas as pd
import pyarrow.dataset

from ..options import require
from ..sources.parquet import name_unreadable, parquet_files
from ..sources.table import DaskFrame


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


def connected(options: argparse.Namespace) -> contextlib.AbstractContextManager:
    """A context in which Dask uses the user's scheduler, or else this machine's threads."""
    if not getattr(options, "scheduler", None):
        return contextlib.nullcontext()
    return require("distributed", "dask").Client(options.scheduler)


def count_values(folder: Path, name: str) -> pd.Series:
    """The rows with each value, in one column of a Parquet folder."""
    frames = require("dask.dataframe", "dask")
    return frames.read_parquet(folder.absolute(), columns=[name])[name].value_counts().compute()


def read(options: argparse.Namespace) -> DaskFrame:
    """The input as a Dask DataFrame."""
    frames = require("dask.dataframe", "dask")
    path = options.file.absolute()
    files = parquet_files(path)
    if not files:
        raise ValueError(f"{options.file} holds or matches no file. Give a Parquet file, folder or pattern.")
    try:
        # Every file is read, whatever its ending. Subfolders named key=value are columns, of the type that they spell.
        keys = {}
        if path.is_dir() and any("=" in part for part in Path(files[0]).relative_to(path).parts[:-1]):
            schema = pyarrow.dataset.dataset(path, partitioning="hive").partitioning.schema
            keys = {"dataset": {"partitioning": {"flavor": "hive", "schema": schema}}}
        return frames.read_parquet(
            str(path) if path.is_dir() else files, parquet_file_extension=None, index=False, **keys
        )
    except (OSError, ValueError, pyarrow.ArrowException) as error:
        name_unreadable(files, error)
        raise
