"""Reads a file of new rows as tables that an explainer takes: in chunks, or on Dask."""

import argparse
import math
from collections.abc import Hashable, Iterator, Mapping
from functools import partial

import pandas as pd

from ..encoding.codebook import Coding
from ..explainer import Explainer, fit_of
from ..files.chunks import is_text, mapped_ahead, packed
from ..files.feed_spelling import FeedSpelling
from ..files.reading import FileTable
from ..files.tidy_column import TidyColumn
from ..profiling.non_data.skipping import find_totals
from ..tables.column_forms import Unit
from ..tables.dask_frames import DaskFrame
from ..tables.table import Table
from ..text.parsing import numeric_missing_markers
from ..text.spelling import Reading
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


def _takes_floats(coding: Coding) -> bool:
    """Return whether a coding reads numbers just as it reads their text: it has bins, and no words beside them."""
    is_binned = coding.unit == "number" and coding.edges is not None and not coding.matches_exactly
    return is_binned and coding.amount_codes.size == sum(label is not None for label in coding.labels)


def _may_quote_values(explainer: Explainer, options: argparse.Namespace) -> bool:
    """Return whether the output may quote a row's own values, which it does as they are written."""
    if not hasattr(options, "flat"):  # This command writes no reasons.
        return False
    has_wording = options.wording or explainer.wording is not None
    return bool(options.flat or options.report_rows or options.report_ids or has_wording)


def _floats_by_either_mark(column: TidyColumn) -> pd.Series | None:
    floats = column.floats(".")
    return column.floats(",") if floats is None else floats


class FeedColumns:
    """The columns that an explainer takes from a file, and what they are called there."""

    def __init__(self, explainer: Explainer, table: FileTable, options: argparse.Namespace) -> None:
        def is_there(name: Hashable | None) -> bool:
            return name is not None and bool(table.matches(str(name)))

        form = explainer.target
        parts = {str(part.name): part for coding in explainer.codebook for part in coding.required_members(is_there)}
        if getattr(options, "watches_all_columns", False):
            watched = (part for coding, _, _ in fit_of(explainer).engine.watched for part in coding.members)
            parts = {str(part.name): part for part in watched if is_there(part.name)} | parts
        units = {name: part.unit for name, part in parts.items()}
        if any(map(is_there, form.columns)):
            units |= dict.fromkeys(map(str, form.columns), None if form.has_label_column else "number")
        self.count = str(explainer.count_column) if is_there(explainer.count_column) else None
        if self.count is not None:
            units[self.count] = "number"
        # Only numbers and dates have a spelling that a file of new rows may change.
        self.units: dict[str, Unit] = {name: unit for name, unit in units.items() if unit and unit != "duration"}
        found = table.find_all(list(units))
        self.in_file = dict(zip(units, found, strict=True))  # the file's name for each of the fit's
        self.summed = list(dict.fromkeys(self.in_file.values()))  # the columns in which a total would have its sums
        self.id = _id_column(table, explainer.id_column, options, list(self.in_file.values()))
        self.keep = [self._take(name) for name in file_options.find_columns(table, options.keep)]
        as_written = list(self.keep)
        if is_there(options.target):
            as_written.append(self._take(table.find(options.target)))
        binned = [name for name, part in parts.items() if _takes_floats(part) and name not in as_written]
        self._as_floats = [] if _may_quote_values(explainer, options) else binned

    def _take(self, in_file: str) -> str:
        """Add a column of the file to those that are taken, and return the name that it will have."""
        name = next((name for name, name_in_file in self.in_file.items() if name_in_file == in_file), in_file)
        self.in_file[name] = in_file
        return name

    def select(self, table: FileTable) -> pd.DataFrame:
        """Return the columns that are taken from a chunk, under the fit's names."""
        return table.frame[list(self.in_file.values())].set_axis(list(self.in_file), axis=1)

    def with_numbers(self, table: FileTable, tidy: Mapping[str, TidyColumn]) -> Table:
        """Return a chunk in which to look for totals, with floats for each column that holds nothing but numbers."""
        names = [name for name in tidy if self.units[name] == "number"]
        parsed = zip(names, mapped_ahead(_floats_by_either_mark, map(tidy.__getitem__, names)), strict=True)
        return Table({**table.frame, **{self.in_file[name]: floats for name, floats in parsed if floats is not None}})

    def converted(self, df: pd.DataFrame, tidy: Mapping[str, TidyColumn], reading: Reading) -> pd.DataFrame:
        """Return a chunk's columns of text packed, or as floats where the explainer would read those alike.

        A column stays text if any cell is neither a number nor missing, so that the check of the feed can quote it.
        """
        floats = {}
        for name in self._as_floats:
            spelling = reading.spelling_of(name)
            values = tidy[name].floats(spelling.decimal or ".") if name in tidy else None
            # The marker -9 does not make the text -9.0 missing, but would make the number so.
            if values is not None and not any((values == marker).any() for marker in numeric_missing_markers(spelling)):
                floats[name] = values
        texts = {name: packed(cells) for name, cells in df.items() if name not in floats and is_text(cells)}
        return pd.DataFrame({**df, **texts, **floats}, copy=False)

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
        columns = spelling = sums = None
        rows = 0
        notes = self._notes if with_notes else []
        for table in self._file_chunks(notes):
            columns = columns or FeedColumns(self._explainer, table, self._options)
            spelling = spelling or FeedSpelling(
                self._stated, table.separator, self._fitted_reading, columns.units, columns.count
            )
            self.keep = columns.keep
            tidy = spelling.tidy_columns(columns.select(table))
            if not table.has_types:
                table.frame = table.frame.loc[:, ~table.frame.columns.duplicated()]
                totals, sums = find_totals(columns.with_numbers(table, tidy), columns.summed, sums, is_chunk=True)
                if totals:
                    table.frame = file_options.without_totals(table.frame, totals, notes)
                    tidy = spelling.tidy_columns(columns.select(table))
            spelling.add_chunk(tidy, partial(self._all_chunks, columns))
            self._explainer.reading = reading = spelling.reading()
            df = columns.select(table)
            df = df if table.has_types else columns.converted(df, tidy, reading)
            if columns.id is None:
                df.index = pd.RangeIndex(rows, rows + len(df))
            else:
                ids = table.frame[columns.id]
                df.index = pd.Index(ids if table.has_types else file_options.tidy_ids(ids))
            rows += len(df)
            del table, tidy  # The text is far larger than its numbers.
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
