"""Reads a file of new rows as tables that an explainer takes: in chunks, or on Dask."""

import argparse
import math
from collections.abc import Hashable, Iterator
from functools import partial

import pandas as pd

from ..explainer import Explainer
from ..files.chunks import is_text, packed
from ..files.feed_spelling import FeedSpelling
from ..files.reading import FileTable
from ..profiling.non_data.skipping import find_totals
from ..tables.column_forms import Unit
from ..tables.dask_frames import DaskFrame
from ..tables.table import Table
from . import cluster, file_options

ROWS_PER_CHUNK = 100_000


def _id_column(table: FileTable, fitted: Hashable | None, options: argparse.Namespace, taken: list[str]) -> str | None:
    """Return the file's column of ids, or None if the rows are to be numbered.

    `fitted` is the fit's id column, and `taken` the columns that are in use. Raises ValueError if the file lacks the
    fit's.
    """
    if options.number_rows:
        return None
    name_in_file = table.find(options.id) if options.id else file_options.find_id_column(table, fitted, taken)
    if name_in_file is None and fitted is not None:
        raise ValueError(
            f"There is no column {fitted!r}, which named the fit's rows. Name the column of ids with --id, "
            "or pass --number-rows."
        )
    return table.index_column if name_in_file is None else name_in_file


class FeedColumns:
    """The columns that an explainer takes from a file, and what they are called there."""

    def __init__(self, explainer: Explainer, table: FileTable, options: argparse.Namespace) -> None:
        def is_there(name: Hashable | None) -> bool:
            return name is not None and bool(table.matches(str(name)))

        form = explainer.target
        units = {
            str(part.name): part.unit for coding in explainer.codebook for part in coding.required_members(is_there)
        }
        if any(map(is_there, form.columns)):
            units |= dict.fromkeys(map(str, form.columns), None if form.has_label_column else "number")
        self.count = str(explainer.count_column) if is_there(explainer.count_column) else None
        if self.count is not None:
            units[self.count] = "number"
        # Only numbers and dates have a spelling that a file of new rows may change.
        self.units: dict[str, Unit] = {name: unit for name, unit in units.items() if unit and unit != "duration"}
        self.in_file = {name: table.find(name) for name in units}  # the file's name for each of the fit's
        self.summed = list(dict.fromkeys(self.in_file.values()))  # the columns in which a total would have its sums
        self.id = _id_column(table, explainer.id_column, options, list(self.in_file.values()))
        self.keep = [self._take(name) for name in file_options.find_columns(table, options.keep)]
        if is_there(options.target):
            self._take(table.find(options.target))

    def _take(self, in_file: str) -> str:
        """Add a column of the file to those that are taken, and return the name that it will have."""
        name = next((name for name, name_in_file in self.in_file.items() if name_in_file == in_file), in_file)
        self.in_file[name] = in_file
        return name

    def select(self, table: FileTable) -> pd.DataFrame:
        """Return the columns that are taken from a chunk, under the fit's names."""
        return table.frame[list(self.in_file.values())].set_axis(list(self.in_file), axis=1)

    def with_ids(self, df: DaskFrame) -> tuple[DaskFrame, str | None]:
        """Return a Dask DataFrame's columns that are taken, with any column of ids, and that column's name."""
        id_name = self.id and self._take(self.id)
        names = {name_in_file: name for name, name_in_file in self.in_file.items()}
        return df[list(names)].rename(columns=names), id_name


class FeedChunks:
    """A file's rows, chunk by chunk, with their ids as the index.

    Before each chunk is yielded, the explainer's `reading` is set to the way in which the file is spelt.
    """

    def __init__(self, explainer: Explainer, options: argparse.Namespace, notes: list[str]) -> None:
        self._explainer = explainer
        self._options = options
        self._notes = notes
        self._file, self._stated = file_options.file_and_spelling(options)
        self._fitted_reading = explainer.reading
        self.keep: list[str] = []  # the names of the columns to pass through, once the first chunk is out

    def _file_chunks(self, notes: list[str]) -> Iterator[FileTable]:
        codebook = self._explainer.codebook
        # Rows of one combination share their reason code, so if those are few, long chunks cost little memory.
        combinations = math.prod(coding.labels.size for coding in codebook)
        rows = ROWS_PER_CHUNK * (4 if combinations <= ROWS_PER_CHUNK else 1)
        # The header is found by a column that must be there. A member of a one-hot group need not be.
        coding = min(codebook, key=lambda coding: len(coding.members))
        return self._file.read(str(coding.members[0].name), notes, rows, "feed")

    def _all_chunks(self, columns: FeedColumns) -> Iterator[pd.DataFrame]:
        """Return the chunks of a second read of the file, which adds no notes."""
        return map(columns.select, self._file_chunks([]))

    def read(self, *, with_notes: bool) -> Iterator[pd.DataFrame]:
        """Yield the chunks from the start of the file. With `with_notes`, note what was skipped or respelt.

        Totals are skipped. One at the top of a file of several chunks cannot be proved from its own chunk, so it is
        kept.
        """
        columns = spelling = running_sums = None
        rows = 0
        notes = self._notes if with_notes else []
        for table in self._file_chunks(notes):
            columns = columns or FeedColumns(self._explainer, table, self._options)
            spelling = spelling or FeedSpelling(
                self._stated, table.separator, self._fitted_reading, columns.units, columns.count
            )
            self.keep = columns.keep
            if not table.has_types:
                cells = table.frame.loc[:, ~table.frame.columns.duplicated()]
                texts = {name: packed(cells[name]) for name in columns.in_file.values() if is_text(cells[name])}
                cells = cells.assign(**texts)
                totals, running_sums = find_totals(Table(cells), columns.summed, running_sums)
                if totals:
                    cells = file_options.without_totals(cells, totals, notes)
                table.frame = cells
            df = columns.select(table)
            spelling.add_chunk(df, partial(self._all_chunks, columns))
            self._explainer.reading = spelling.reading()
            if columns.id is None:
                df.index = pd.RangeIndex(rows, rows + len(df))
            else:
                ids = table.frame[columns.id]
                df.index = pd.Index(ids if table.has_types else file_options.tidy_ids(ids))
            rows += len(df)
            yield df
        if spelling and with_notes:
            self._notes += spelling.changes()


def read_on_dask(explainer: Explainer, options: argparse.Namespace) -> tuple[DaskFrame, str | None, list[str]]:
    """Return the file's rows on Dask, their column of ids, and the names of the columns to pass through.

    The explainer's `reading` takes on the spelling that the options state. The rows are not read for it, except to see
    whether --dates year-first is meant for a column that the fit read in another order.
    """
    df, table = cluster.read_with_dask(options)
    columns = FeedColumns(explainer, table, options)
    _, stated = file_options.file_and_spelling(options)
    df, id_name = columns.with_ids(df)
    fitted = explainer.reading
    spelling = FeedSpelling(stated, None, fitted, columns.units)
    in_other_order = [name for name in columns.units if fitted.spelling_of(name).dates not in (None, "year-first")]
    if stated.dates == "year-first" and in_other_order:
        spelling.scan(partition.compute() for partition in df[in_other_order].partitions)
    explainer.reading = spelling.reading()
    return df, id_name, columns.keep
