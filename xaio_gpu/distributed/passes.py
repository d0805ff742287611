"""One pass over a Dask DataFrame: summarise each partition on its worker, and merge the summaries there too."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from glob import glob
from pathlib import Path
from typing import Any

import dask
import numpy as np
import pyarrow.parquet

from ..backends import Backend, Hardware
from ..backends.arrays import to_host
from ..prepare.columns import Coded, Numbers, read_column
from ..prepare.table import Table, library
from ..prepare.targets import target_numbers
from .workers import Combine, Outcome, Workers, on_worker, shared


@dataclass(frozen=True)
class Reading:
    """What a worker needs to know to read a partition."""

    targets: list[Hashable]
    keep_classless: bool


class Part:
    """The rows of one partition that have a target."""

    def __init__(self, df: Any, reading: Reading, backend: Backend) -> None:
        self.table = Table(df).for_backend(backend)
        self.backend = backend
        self.classless = 0
        self.kept = self._with_target(reading) if self.table.rows else np.zeros(0, bool)
        self.rows = int(np.count_nonzero(self.kept))

    def _with_target(self, reading: Reading) -> np.ndarray:
        backend, raw = self.backend, [read_column(name, self.table[name], self.backend) for name in reading.targets]
        if isinstance(first := raw[0], Coded) and len(raw) == 1:
            named = [False, *(bool(str(value).strip()) for value in first.values(np.arange(1, first.codes.size)))]
            return np.array(named)[to_host(backend.pack([first.codes]).values)]
        remedy = "Several target columns are one per class, each holding 0/1 or probabilities."
        columns = [to_host(target_numbers(n, c, remedy, backend)) for n, c in zip(reading.targets, raw, strict=True)]
        known = reduce(np.logical_and, (column == column for column in columns))
        if len(columns) == 1:
            return known
        has_class = reduce(np.logical_or, (column != 0 for column in columns))
        self.classless = int(np.count_nonzero(~has_class)) * reading.keep_classless
        return known if reading.keep_classless else known & has_class

    def column(self, name: Hashable) -> Numbers | Coded:
        """One column, on the back end."""
        column = read_column(name, self.table[name], self.backend)
        return column if self.rows == self.table.rows else column.only(self.backend.put(self.kept), self.backend)

    def only(self, values: np.ndarray) -> np.ndarray:
        """These rows' part of a host array with an element for each of the partition's."""
        return values if self.rows == self.table.rows else values[self.kept]


def on_part(df: Any, hardware: Hardware, reading: Reading, function: Callable[..., Any], *arguments: Any) -> Outcome:
    """Run function(part, *arguments) on this worker. A GPU pays if the partition is on it."""

    def step(backend: Backend) -> Any:
        return function(Part(df, reading, backend), *arguments)

    return on_worker(hardware, step, gpu_pays=library(df) == "cudf")


class Passes:
    """Makes passes over one frame."""

    def __init__(self, df: Any, reading: Reading, workers: Workers) -> None:
        self.df = df
        self.reading = reading
        self.workers = workers

    def columns(self, names: Sequence[Hashable]) -> Any:
        """The frame with just these columns and the target's, so that no others are read."""
        return self.df[list(dict.fromkeys([*names, *self.reading.targets]))]

    def run(self, names: Sequence[Hashable], function: Callable[..., Any], combine: Combine, *more: Any) -> Any:
        """Merge function(part, *more) over all partitions."""
        arguments = [shared(argument) for argument in (self.workers.hardware, self.reading, function, *more)]
        tasks = [dask.delayed(on_part)(part, *arguments) for part in self.columns(names).to_delayed()]
        return self.workers.merged(tasks, combine)


def parquet_files(path: str | Path) -> list[str]:
    """The files of a Parquet folder, a pattern, or a single file."""
    if not Path(path).is_dir():
        return [str(path)] if Path(path).is_file() else sorted(glob(str(path), recursive=True))
    found = (file for file in Path(path).rglob("*") if file.is_file())
    return sorted(str(f) for f in found if not any(part.startswith(("_", ".")) for part in f.relative_to(path).parts))


def name_unreadable(paths: Sequence[Any], error: Exception) -> None:
    """Raise a ValueError that names the first of these Parquet paths' files that is unreadable or lacks a column."""
    columns: list[str] = []
    for file in (file for path in paths for file in parquet_files(path)):
        try:
            opened = pyarrow.parquet.ParquetFile(file)
            for _ in opened.iter_batches():
                pass
        except (OSError, pyarrow.ArrowException) as cause:
            remedy = "A folder or pattern must hold only whole Parquet files."
            raise ValueError(f"Cannot read {file} ({str(cause).strip()}). {remedy}") from error
        columns = columns or opened.schema_arrow.names
        if lacking := [name for name in columns if name not in opened.schema_arrow.names]:
            raise ValueError(f"{file} lacks the columns {lacking}, which the first file has. Add them.") from error


@contextmanager
def naming_files(df: Any) -> Iterator[None]:
    """Arrow's errors often lack the file's name, so after one, look for the file among the frame's."""
    try:
        yield
    except (OSError, KeyError, pyarrow.ArrowException) as error:
        found = [step.operand("path") for step in df.expr.walk() if "path" in step._parameters]
        name_unreadable([path for paths in found for path in (paths if isinstance(paths, list) else [paths])], error)
        raise
