"""How the commands use Dask: for a folder or pattern of Parquet files, or on the scheduler that the user names."""

import argparse
import contextlib
import glob
from pathlib import Path

import pandas as pd

from ..common.options import import_optional
from ..files.parquet import read_folder
from ..files.reading import FileTable
from ..tables.dask_frames import DaskFrame, without_rows


def add_scheduler_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask scheduler; the input must be Parquet")


def uses_dask(options: argparse.Namespace) -> bool:
    """Return whether the input is to be read by Dask: there is a scheduler, or the input is a folder or a pattern."""
    if not hasattr(options, "scheduler"):  # This command cannot use Dask.
        return False
    if options.scheduler or options.file.is_dir():
        return True
    return not options.file.exists() and glob.has_magic(str(options.file))


def scheduler_context(options: argparse.Namespace) -> contextlib.AbstractContextManager:
    """Return a context in which Dask uses the user's scheduler, or else this machine's threads."""
    if not getattr(options, "scheduler", None):
        return contextlib.nullcontext()
    return import_optional("distributed", "dask").Client(options.scheduler)


def count_values(folder: Path, name: str) -> pd.Series:
    """Return the number of rows with each value, in one column of a Parquet folder."""
    return read_folder(folder.absolute())[0][name].value_counts().compute()


def read_with_dask(options: argparse.Namespace) -> tuple[DaskFrame, FileTable]:
    """Return the input as a Dask DataFrame, and its columns without rows."""
    if options.skip_first or options.skip_last:
        raise ValueError("--skip-first and --skip-last take a single file. Remove those rows from the folder's files.")
    df, index = read_folder(options.file.absolute())
    return df, FileTable(without_rows(df), has_types=True, index_column=index)
