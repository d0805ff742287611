"""A file of new rows, as tables that the explainer takes."""

import argparse
import math
from collections.abc import Hashable, Iterator

import pandas as pd

from ..explainer import Explainer
from ..files.chunks import is_text, packed, without_unused
from ..files.feed_spelling import FeedSpelling
from ..files.reading import FileTable
from ..profiling.non_data.skipping import totals_in
from ..tables.columns import Unit
from ..tables.table import DaskFrame, Table
from . import cluster, file_options

ROWS_AT_A_TIME = 100_000


def _id_column(sheet: FileTable, fitted: Hashable | None, options: argparse.Namespace, taken: list[str]) -> str | None:
    if options.number_rows:
        return None
    found = sheet.find(options.id) if options.id else file_options.id_in(sheet, fitted, taken)
    if found is None and fitted is not None:
        raise ValueError(
            f"There is no column {fitted!r}, which named the fit's rows. Name the column of ids with --id, "
            "or pass --number-rows."
        )
    return sheet.index if found is None else found


class FeedColumns:
    """The columns that an explainer takes from a file, and what they are called there."""

    def __init__(self, explainer: Explainer, sheet: FileTable, options: argparse.Namespace) -> None:
        def is_there(name: Hashable | None) -> bool:
            return name is not None and bool(sheet.matches(str(name)))

        form = explainer.target
        units = {str(part.name): part.unit for coding in explainer.codebook for part in coding.sources(is_there)}
        if any(map(is_there, form.columns)):
            units |= dict.fromkeys(map(str, form.columns), None if form.labelled else "number")
        if is_there(explainer.count_column):
            units[str(explainer.count_column)] = "number"
        self.units: dict[str, Unit] = {name: unit for name, unit in units.items() if unit and unit != "duration"}
        self.in_file = {name: sheet.find(name) for name in units}
        self.summed = list(dict.fromkeys(self.in_file.values()))  # where a total has its sums
        self.id = _id_column(sheet, explainer.id_column, options, list(self.in_file.values()))
        self.keep = [self._take(name) for name in file_options.named(sheet, options.keep)]
        if is_there(options.target):
            self._take(sheet.find(options.target))

    def _take(self, in_file: str) -> str:
        """Want one more column, and return the name that it will have."""
        name = next((name for name, found in self.in_file.items() if found == in_file), in_file)
        self.in_file[name] = in_file
        return name

    def of(self, sheet: FileTable) -> pd.DataFrame:
        """Those columns, under the fit's names."""
        return sheet.columns[list(self.in_file.values())].set_axis(list(self.in_file), axis=1)

    def with_ids(self, df: DaskFrame) -> tuple[DaskFrame, str | None]:
        """The same of a Dask DataFrame, with any column of ids, and that column's name."""
        id_name = self.id and self._take(self.id)
        names = {found: name for name, found in self.in_file.items()}
        return df[list(names)].rename(columns=names), id_name


class FeedChunks:
    """A file's rows, part by part, with their ids as the index. The explainer is set to read each as it is written.

    Attributes:
        keep: What the columns to pass through are called, once the first part is out.
    """

    def __init__(self, explainer: Explainer, options: argparse.Namespace, notes: list[str]) -> None:
        self._explainer = explainer
        self._options = options
        self._notes = notes
        self._file, self._said = file_options.chosen(options)
        self._fitted_reading = explainer.reading
        self.keep: list[str] = []

    def _sheets(self, notes: list[str]) -> Iterator[FileTable]:
        codebook = self._explainer.codebook
        # Rows of one combination share their reason code, so a longer part takes hardly more memory if there are few.
        combinations = math.prod(coding.labels.size for coding in codebook)
        rows = ROWS_AT_A_TIME * (4 if combinations <= ROWS_AT_A_TIME else 1)
        # The header is found by a column that must be there, which one of several one-hot columns need not be.
        coding = min(codebook, key=lambda coding: len(coding.members))
        return self._file.read(str(coding.members[0].name), notes, rows, "feed")

    def read(self, *, with_notes: bool) -> Iterator[pd.DataFrame]:
        """From the start of the file."""
        wanted = evidence = running = None
        rows = 0
        notes = self._notes if with_notes else []
        for sheet in self._sheets(notes):
            wanted = wanted or FeedColumns(self._explainer, sheet, self._options)
            evidence = evidence or FeedSpelling(self._said, sheet.separator, self._fitted_reading, wanted.units)
            self.keep = wanted.keep
            if not sheet.typed:
                cells = sheet.columns.loc[:, ~sheet.columns.columns.duplicated()]
                cells = cells.assign(
                    **{name: packed(cells[name]) for name in wanted.in_file.values() if is_text(cells[name])}
                )
                totals, running = totals_in(Table(cells), wanted.summed, running)
                sheet.columns = (
                    file_options.without_totals(cells, totals, notes).apply(without_unused) if totals else cells
                )
            df = wanted.of(sheet)
            evidence.add_chunk(df, lambda find=wanted.of: map(find, self._sheets([])))  # type: ignore[misc]
            self._explainer.reading = evidence.reading()
            if wanted.id is None:
                df.index = pd.RangeIndex(rows, rows + len(df))
            else:
                ids = sheet.columns[wanted.id]
                df.index = pd.Index(ids if sheet.typed else file_options.ids_in(ids))
            rows += len(df)
            yield df
        if evidence and with_notes:
            self._notes += evidence.changes()


def on_dask(explainer: Explainer, options: argparse.Namespace) -> tuple[DaskFrame, str | None, list[str]]:
    """The rows, their column of ids, and what the columns to pass through are called. The explainer is set to them."""
    df, sheet = cluster.read(options)
    wanted = FeedColumns(explainer, sheet, options)
    explainer.reading = FeedSpelling(file_options.chosen(options)[1], None, explainer.reading, wanted.units).reading()
    return *wanted.with_ids(df), wanted.keep
