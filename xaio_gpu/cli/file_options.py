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
from ..profiling.non_data.skipping import totals_in
from ..report.pages.row_section import MAX_ROWS
from ..tables.row_positions import as_text
from ..tables.table import DaskFrame, Table
from ..text.labels import name_key
from ..text.spelling import MARKS, ORDERS, Reading, Spelling
from . import cluster

MAX_SKIPPED = 1000  # rows at an end, which lie in one part of a long file
MAX_QUOTED = 5  # totals

Commands = argparse._SubParsersAction  # argparse gives it no public name
SEVERAL: dict[str, Any] = {"nargs": "+", "action": "extend", "default": [], "metavar": "COL"}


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
    if not text.isdecimal() or int(text) > MAX_SKIPPED:
        raise argparse.ArgumentTypeError(f"{text!r} is not a count from 0 to {MAX_SKIPPED}")
    return int(text)


def add_options(parser: argparse.ArgumentParser) -> None:
    """Register the options of the file's format."""
    add = parser.add_argument_group("reading the file").add_argument
    add("--encoding", type=_encoding, default="utf-8", help="if no byte-order mark says (default: %(default)s)")
    add(
        "--separator", type=_separator, metavar="CHAR", help="default: whichever of , ; tab | and space fits the header"
    )
    add("--decimal", choices=MARKS, metavar="CHAR", help="the decimal mark, if the numbers do not show it")
    add("--dates", choices=ORDERS, help="the order, if the dates do not show it")
    add("--years-from", type=int, metavar="YEAR", help="the earliest that a two-digit year can be")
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
    add("--report-rows", type=_report_rows, metavar="N", help="show so many real rows instead, with their ids")
    add("--report-ids", **SEVERAL | {"metavar": "ID", "default": None}, help="or the real rows with these ids")


def add_page_option(add: Callable[..., argparse.Action]) -> None:
    """Register --report, for a page that has no rows."""
    add("--report", type=Path, metavar="FILE", help="write a one-file HTML report")


def ids_like(words: Sequence[str] | None, example: Hashable) -> list[Hashable] | None:
    """Those of --report-ids, as numbers if the rows' own are."""
    if words is None:
        return None
    is_number = isinstance(example, numbers.Real)
    return [int(word) if is_number and word.removeprefix("-").isdecimal() else word for word in words]


def on_record(path: Path, sheet: str | None = None) -> str:
    """A file as a report names it: by its checksum, and without its folder, which may name a person."""
    name = path.name + (f", sheet {sheet}" if sheet else "")
    if not path.is_file():
        return name
    with path.open("rb") as file:
        return f"{name} (SHA-256 {hashlib.file_digest(file, 'sha256').hexdigest()})"


def chosen(options: argparse.Namespace) -> tuple[InputFile, Spelling]:
    """What the user chose."""
    source = InputFile(
        options.file, options.encoding, options.separator, options.sheet, options.skip_first, options.skip_last
    )
    keys = ("decimal", "dates", "years_from", "missing", "keep_case")
    return source, Spelling.said({key: getattr(options, key) for key in keys})


def add_column_options(parser: argparse.ArgumentParser) -> Callable[..., argparse.Action]:
    """Register the options that give columns their roles, and return a way to add more."""
    add = parser.add_argument_group("columns (lists take spaces or commas)").add_argument
    add("--target", **SEVERAL, required=True, help="the column to explain, or one column per class")
    add("--target-type", choices=TARGET_TYPES, default="auto", help="how to read one target column")
    add("--features", **SEVERAL, help="the candidate features (default: all other columns)")
    add("--exclude", **SEVERAL, help="columns that are not features")
    add("--id", metavar="COL", help="the column that names the rows (default: id, if there is one)")
    return add


class LoadedColumns(NamedTuple):
    """The columns that a command asked for, with their types."""

    df: pd.DataFrame | DaskFrame
    targets: list[str]
    features: list[str] | None
    id: str | None
    sheet: FileTable
    notes: list[str]
    spelling: Spelling  # of the text that is left for the fit to read
    reading: Reading | None  # of the file, if it has no types of its own


def _listed(sheet: FileTable, words: Sequence[str]) -> list[str]:
    return [part for word in words for part in ([word] if sheet.matches(word) else word.split(",")) if part]


def named(sheet: FileTable, words: Sequence[str]) -> list[str]:
    """The columns that an option's words name."""
    return [sheet.find(name) for name in _listed(sheet, words)]


def id_in(sheet: FileTable, fitted: Hashable | None, taken: Sequence[str]) -> str | None:
    """The file's id column, whatever its letter case: the fit's if it had one, else `id`."""
    name = find_id(list(sheet.columns), fitted, taken, key=name_key)
    return None if name is None else sheet.find(str(name))


def ids_in(column: pd.Series) -> pd.Series:
    """A file's ids are kept as they are written."""
    column = unpacked(column)
    return column.str.strip() if is_text(column) else column


def without_totals(rows: pd.DataFrame, totals: Sequence[int], notes: list[str]) -> pd.DataFrame:
    """Return a file's rows without those at these places, and quote them in the notes."""
    for _, total in rows.iloc[totals[:MAX_QUOTED]].iterrows():
        notes.append(f"Skipped a total: {' '.join(filter(None, as_text(total)))[:60]!r}.")
    if len(totals) > MAX_QUOTED:
        notes.append(f"Skipped {len(totals) - MAX_QUOTED:,} more total(s).")
    return rows.drop(rows.index[totals]).reset_index(drop=True)


def _typed_rows(
    sheet: FileTable, names: list[str], said: Spelling, as_is: Sequence[str], notes: list[str]
) -> tuple[pd.DataFrame, Reading]:
    """Return the file's rows of data, with these columns typed. A total must not decide a column's type."""
    rows = sheet.columns.loc[:, ~sheet.columns.columns.duplicated()]
    of_types: list[str] = []
    typed, reading = cells.typed(rows[names], said, sheet.separator, as_is, of_types)
    if totals := totals_in(Table({**rows, **typed}), names)[0]:
        rows = without_totals(rows, totals, notes).apply(without_unused)
        typed, reading = cells.typed(rows[names], said, sheet.separator, as_is, of_types := [])
    notes += of_types
    return pd.DataFrame({**rows, **typed}, copy=False), reading


def _excluded(sheet: FileTable, words: Sequence[str], asked_for: Sequence[str]) -> list[str]:
    """A name excludes every column that it matches."""
    excluded = [found for name in _listed(sheet, words) for found in sheet.matches(name) or [sheet.find(name)]]
    for name in excluded:
        if name in asked_for:
            raise ValueError(f"Column {name!r} is both asked for and in --exclude. Remove it from one of them.")
    return excluded


def _check_na(df: pd.DataFrame, targets: list[str], said: Spelling) -> None:
    if len(targets) == 1 and said.missing is None and df[targets[0]].isin(["NA"]).any():
        raise ValueError(
            f"Column {targets[0]!r} holds 'NA', which may be a class or a missing value. "
            "Pass --missing NA to leave those rows out, or --missing '' to keep the class."
        )


def read_columns(options: argparse.Namespace, also: Sequence[str] = (), as_is: Sequence[str] = ()) -> LoadedColumns:
    """Read the whole file. Only the columns in use are interpreted, so that another's ambiguity stops nothing."""
    file, said = chosen(options)
    notes: list[str] = []
    on_dask = cluster.wanted(options)
    if on_dask:
        df, sheet = cluster.read(options)
    else:
        sheet = file.read_whole(options.target[0], notes)
        df = sheet.columns

    targets = named(sheet, options.target)
    features = named(sheet, options.features)
    others = named(sheet, also)
    excluded = _excluded(sheet, options.exclude, [*targets, *features, *others])
    id_name = sheet.find(options.id) if options.id else id_in(sheet, None, [*targets, *excluded])
    wanted = {*(features or set(sheet.columns) - set(excluded)), *targets, *others, id_name}
    names = [sheet.find(name) for name in sheet.columns if name in wanted]
    if sheet.typed:
        kept = df[names].set_axis(pd.Index(df[sheet.index].array)) if sheet.index and not on_dask else df[names]
        return LoadedColumns(kept, targets, features or None, id_name, sheet, notes, said, None)

    rows, reading = _typed_rows(sheet, [name for name in names if name != id_name], said, named(sheet, as_is), notes)
    columns = {name: rows[name] for name in names}
    columns |= {name: unpacked(rows[name]) for name in targets}  # A Categorical would be classes, whatever they are.
    df = pd.DataFrame(columns | ({id_name: ids_in(rows[id_name])} if id_name else {}), copy=False)
    _check_na(df, targets, said)
    names_only = replace(sheet, columns=pd.DataFrame(columns=sheet.columns.columns))
    left_to_read = replace(said, decimal=None, is_of_a_file=True)
    return LoadedColumns(df, targets, features or None, id_name, names_only, notes, left_to_read, reading)
