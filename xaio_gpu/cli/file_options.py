"""The options that say how to read a file, and which of its columns."""

import argparse
import codecs
import hashlib
import numbers
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from ..encoding.roles import find_id
from ..encoding.target_form import TARGET_TYPES
from ..files import cells
from ..files.chunks import is_text, unpacked, without_unused
from ..files.reading import FileTable, InputFile
from ..profiling.non_data.skipping import find_totals
from ..report.pages.row_section import MAX_ROWS
from ..tables.dask_frames import DaskFrame
from ..tables.row_positions import stripped_texts
from ..tables.table import Table
from ..text.labels import name_key
from ..text.spelling import DATE_ORDERS, DECIMAL_MARKS, SPELLING_KEYS, Reading, Spelling
from . import cluster

MAX_SKIPPED_ROWS = 1000  # for --skip-first and --skip-last, whose rows must lie in one chunk of a long file
MAX_QUOTED_TOTALS = 5  # in the notes

Commands = argparse._SubParsersAction  # argparse gives it no public name
COLUMN_LIST: dict[str, Any] = {"nargs": "+", "action": "extend", "default": [], "metavar": "COL"}  # a list of columns


def _separator(text: str) -> str:
    if text in ("tab", "\\t"):
        return "\t"
    if len(text) != 1:
        raise argparse.ArgumentTypeError("give one character, or the word tab")
    return text


def _encoding(name: str) -> str:
    try:
        return codecs.lookup(name).name
    except LookupError as error:
        raise argparse.ArgumentTypeError(f"{error}; try utf-8, latin-1 or utf-16") from error


def _row_count(text: str) -> int:
    if not text.isdecimal() or int(text) > MAX_SKIPPED_ROWS:
        raise argparse.ArgumentTypeError(f"{text!r} is not a count from 0 to {MAX_SKIPPED_ROWS}")
    return int(text)


def add_format_options(parser: argparse.ArgumentParser) -> None:
    """Register the options that say how the file is laid out and spelt."""
    add = parser.add_argument_group("reading the file").add_argument
    add(
        "--encoding",
        type=_encoding,
        default="utf-8",
        help="unless the file has a byte-order mark (default: %(default)s)",
    )
    add(
        "--separator", type=_separator, metavar="CHAR", help="default: whichever of , ; tab | and space fits the header"
    )
    add("--decimal", choices=DECIMAL_MARKS, metavar="CHAR", help="the decimal mark, if the numbers do not show it")
    add("--dates", choices=DATE_ORDERS, help="the order of day, month and year, if the dates do not show it")
    add("--years-from", type=int, metavar="YEAR", help="the earliest year that two digits can stand for")
    add("--missing", nargs="+", metavar="TEXT", help="the cells that count as missing, besides blanks")
    add("--keep-case", action="store_true", help="keep values apart that differ only in letter case")
    add("--sheet", help="the Excel sheet (default: the one with the columns asked for)")
    add("--skip-first", type=_row_count, default=0, metavar="N", help="rows below the header that are not data")
    add("--skip-last", type=_row_count, default=0, metavar="N", help="rows at the end that are not data")


def _report_rows(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= MAX_ROWS:
        raise argparse.ArgumentTypeError(f"{text!r} is not a count from 1 to {MAX_ROWS}")
    return int(text)


def add_report_options(add: Callable[..., argparse.Action]) -> None:
    """Register --report, and the option that puts real rows in it."""
    add("--report", type=Path, metavar="FILE", help="write a one-file HTML report, with anonymous example rows")
    add("--report-rows", type=_report_rows, metavar="N", help="show N real rows instead, with their ids")
    add(
        "--report-ids",
        **COLUMN_LIST | {"metavar": "ID", "default": None},
        help="show the real rows with these ids instead",
    )


def check_report_options(options: argparse.Namespace) -> None:
    """Raise ValueError if rows are chosen for a report that is not asked for."""
    for flag, name in (("--report-rows", "report_rows"), ("--report-ids", "report_ids")):
        if getattr(options, name, None) and not options.report:
            raise ValueError(f"{flag} chooses the rows of a report, but none is to be written. Add --report FILE.")


def add_page_option(add: Callable[..., argparse.Action]) -> None:
    """Register --report, for a page that has no rows."""
    add("--report", type=Path, metavar="FILE", help="write a one-file HTML report")


def parse_report_ids(words: Sequence[str] | None, example: Hashable) -> list[Hashable] | None:
    """Return the words of --report-ids as ids: as integers where they can be, if the `example` id is a number."""
    if words is None:
        return None
    is_number = isinstance(example, numbers.Real)
    return [int(word) if is_number and word.removeprefix("-").isdecimal() else word for word in words]


def describe_source(path: Path, sheet: str | None = None) -> str:
    """Return a file's name for a report: with its checksum, and without its folder, which may name a person."""
    name = path.name + (f", sheet {sheet}" if sheet else "")
    if not path.is_file():
        return name
    with path.open("rb") as file:
        return f"{name} (SHA-256 {hashlib.file_digest(file, 'sha256').hexdigest()})"


def file_and_spelling(options: argparse.Namespace) -> tuple[InputFile, Spelling]:
    """Return the file to read, and the spelling that the options state."""
    file = InputFile(
        options.file, options.encoding, options.separator, options.sheet, options.skip_first, options.skip_last
    )
    return file, Spelling.from_option({key: getattr(options, key) for key in SPELLING_KEYS})


def add_column_options(parser: argparse.ArgumentParser) -> Callable[..., argparse.Action]:
    """Register the options that give columns their roles, and return the function that adds more to that group."""
    add = parser.add_argument_group("columns (lists take spaces or commas)").add_argument
    add("--target", **COLUMN_LIST, required=True, help="the column to explain, or one column per class")
    add("--target-type", choices=TARGET_TYPES, default="auto", help="how to read one target column")
    add("--features", **COLUMN_LIST, help="the candidate features (default: all other columns)")
    add("--exclude", **COLUMN_LIST, help="columns that are not features")
    add("--id", metavar="COL", help="the column that names the rows (default: id, if there is one)")
    return add


class LoadedColumns(NamedTuple):
    """The columns that a command asked for, with their types."""

    df: pd.DataFrame | DaskFrame
    targets: list[str]
    features: list[str] | None
    id: str | None
    file_table: FileTable  # in which to look up the names of columns
    notes: list[str]
    spelling: Spelling  # of the text that is left for the fit to read
    reading: Reading | None  # of the file, if it has no types of its own


def _listed_names(table: FileTable, words: Sequence[str]) -> list[str]:
    """Return the names in an option's words. A word is split at commas, unless it is a column's name as it stands."""
    return [part for word in words for part in ([word] if table.matches(word) else word.split(",")) if part]


def find_columns(table: FileTable, words: Sequence[str]) -> list[str]:
    """Return the columns that an option's words name. Raises ValueError if one is absent or ambiguous."""
    return table.find_all(_listed_names(table, words))


def find_id_column(table: FileTable, fitted: Hashable | None, taken: Sequence[str]) -> str | None:
    """Return the file's id column in any letter case, or None. It is the fit's if that had one, and otherwise `id`."""
    name = find_id(list(table.frame), fitted, taken, key=name_key)
    return None if name is None else table.find(str(name))


def tidy_ids(column: pd.Series) -> pd.Series:
    """Return a file's ids as they are written, but for surrounding spaces. They are never parsed as numbers."""
    column = unpacked(column)
    return column.str.strip() if is_text(column) else column


def without_totals(rows: pd.DataFrame, totals: Sequence[int], notes: list[str]) -> pd.DataFrame:
    """Return a file's rows without the totals at these positions, and quote those in the notes."""
    for _, total in rows.iloc[totals[:MAX_QUOTED_TOTALS]].iterrows():
        notes.append(f"Skipped a total: {' '.join(filter(None, stripped_texts(total)))[:60]!r}.")
    if len(totals) > MAX_QUOTED_TOTALS:
        notes.append(f"Skipped {len(totals) - MAX_QUOTED_TOTALS:,} more total(s).")
    return rows.drop(rows.index[totals]).reset_index(drop=True).apply(without_unused)


def _converted_rows(
    table: FileTable, names: list[str], stated: Spelling, as_is: Sequence[str], notes: list[str]
) -> tuple[pd.DataFrame, Reading]:
    """Return the file's rows of data with these columns converted, and their reading.

    A total must not decide a column's type, so the columns are converted again if any totals are found.
    """
    rows = table.frame.loc[:, ~table.frame.columns.duplicated()]
    type_notes: list[str] = []
    converted, reading = cells.convert_columns(rows[names], stated, table.separator, as_is, type_notes)
    totals, _ = find_totals(Table({**rows, **converted}), names)
    if totals:
        rows = without_totals(rows, totals, notes)
        type_notes.clear()
        converted, reading = cells.convert_columns(rows[names], stated, table.separator, as_is, type_notes)
    notes += type_notes
    return pd.DataFrame({**rows, **converted}, copy=False), reading


def _excluded(table: FileTable, words: Sequence[str], asked_for: Sequence[str]) -> list[str]:
    """Return every column that --exclude matches. Raises ValueError if one of them is also asked for."""
    excluded = [column for name in _listed_names(table, words) for column in table.matches(name) or [table.find(name)]]
    for name in excluded:
        if name in asked_for:
            raise ValueError(f"Column {name!r} is both asked for and in --exclude. Remove it from one of them.")
    return excluded


def _check_na(df: pd.DataFrame, targets: list[str], stated: Spelling) -> None:
    """Raise ValueError if the target holds "NA", and --missing does not say whether that is a class."""
    target = df[targets[0]]
    if len(targets) == 1 and stated.missing is None and target.dtype.kind == "O" and target.isin(["NA"]).any():
        raise ValueError(
            f"Column {targets[0]!r} holds 'NA', which may be a class or a missing value. "
            "Pass --missing NA to leave those rows out, or --missing '' to keep the class."
        )


def read_columns(options: argparse.Namespace, also: Sequence[str] = (), as_is: Sequence[str] = ()) -> LoadedColumns:
    """Read the whole file, and return the columns that the options ask for, with those named in `also`.

    Only these columns are parsed, so that an ambiguous value in another stops nothing. The columns in `as_is` stay
    labels if they are ambiguous.
    """
    file, stated = file_and_spelling(options)
    notes: list[str] = []
    on_dask = cluster.uses_dask(options)
    if on_dask:
        df, table = cluster.read_with_dask(options)
    else:
        table = file.read_whole(options.target[0], notes)
        df = table.frame

    targets = find_columns(table, options.target)
    features = find_columns(table, options.features)
    others = find_columns(table, also)
    excluded = _excluded(table, options.exclude, [*targets, *features, *others])
    id_name = table.find(options.id) if options.id else find_id_column(table, None, [*targets, *excluded])
    wanted = {*(features or set(table.frame) - set(excluded)), *targets, *others, id_name}
    names = [table.find(name) for name in table.frame if name in wanted]
    if table.has_types:
        kept = df[names]
        if table.index_column and not on_dask:
            kept = kept.set_axis(pd.Index(df[table.index_column].array))
        return LoadedColumns(kept, targets, features or None, id_name, table, notes, stated, None)

    rows, reading = _converted_rows(
        table, [name for name in names if name != id_name], stated, find_columns(table, as_is), notes
    )
    columns = {name: rows[name] for name in names}
    columns |= {name: unpacked(rows[name]) for name in targets}  # A Categorical would be classes, whatever they are.
    if id_name:
        columns[id_name] = tidy_ids(rows[id_name])
    df = pd.DataFrame(columns, copy=False)
    _check_na(df, targets, stated)
    names_only = replace(table, frame=pd.DataFrame(columns=table.frame.columns))
    left_to_read = replace(stated, decimal=None, is_from_file=True)
    return LoadedColumns(df, targets, features or None, id_name, names_only, notes, left_to_read, reading)
