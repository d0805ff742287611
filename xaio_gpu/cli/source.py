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

from ..files import cells
from ..files.parts import unpacked
from ..files.reading import Sheet, Source
from ..prepare.labels import name_key
from ..prepare.roles import find_id
from ..prepare.spelling import MARKS, ORDERS, Reading, Spelling
from ..prepare.target_form import TARGET_TYPES
from ..sources.table import DaskFrame, without_rows
from ..views.report_rows import MOST_ROWS
from . import cluster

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


def _report_rows(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= MOST_ROWS:
        raise argparse.ArgumentTypeError(f"{text!r} is not a count from 1 to {MOST_ROWS}")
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


def _said(options: argparse.Namespace) -> dict[str, object]:
    """As `fit` takes it."""
    return {name: getattr(options, name) for name in ("decimal", "dates", "years_from", "missing", "keep_case")}


def chosen(options: argparse.Namespace) -> tuple[Source, Spelling]:
    """What the user chose."""
    source = Source(options.file, options.encoding, options.separator, options.sheet)
    return source, Spelling.said(_said(options))


def add_column_options(parser: argparse.ArgumentParser) -> Callable[..., argparse.Action]:
    """Register the options that give columns their roles, and return a way to add more."""
    add = parser.add_argument_group("columns (lists take spaces or commas)").add_argument
    add("--target", **SEVERAL, required=True, help="the column to explain, or one column per class")
    add("--target-type", choices=TARGET_TYPES, default="auto", help="how to read one target column")
    add("--features", **SEVERAL, help="the candidate features (default: all other columns)")
    add("--exclude", **SEVERAL, help="columns that are not features")
    add("--id", metavar="COL", help="the column that names the rows (default: id, if there is one)")
    return add


class Columns(NamedTuple):
    """The columns that a command asked for, with their types."""

    df: pd.DataFrame | DaskFrame
    targets: list[str]
    features: list[str] | None
    id: str | None
    sheet: Sheet
    notes: list[str]
    spelling: dict[str, object]  # of the text that is left for the fit to read
    reading: Reading | None  # of the file, if it has no types of its own


def _listed(sheet: Sheet, words: Sequence[str]) -> list[str]:
    return [part for word in words for part in ([word] if sheet.matches(word) else word.split(",")) if part]


def named(sheet: Sheet, words: Sequence[str]) -> list[str]:
    """The columns that an option's words name."""
    return [sheet.find(name) for name in _listed(sheet, words)]


def id_in(sheet: Sheet, fitted: Hashable | None, taken: Sequence[str]) -> str | None:
    """The file's id column, whatever its letter case: the fit's if it had one, else `id`."""
    name = find_id(list(sheet.columns), fitted, taken, key=name_key)
    return None if name is None else sheet.find(str(name))


def ids_in(column: pd.Series) -> pd.Series:
    """A text file's ids are kept as they are written."""
    return unpacked(column).str.strip()


def _excluded(sheet: Sheet, words: Sequence[str], asked_for: Sequence[str]) -> list[str]:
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


def read_columns(options: argparse.Namespace, also: Sequence[str] = (), as_is: Sequence[str] = ()) -> Columns:
    """Read the whole file. Only the columns in use are interpreted, so that another's ambiguity stops nothing."""
    file, said = chosen(options)
    notes: list[str] = []
    if cluster.wanted(options):
        df = cluster.read(options)
        sheet = Sheet(without_rows(df), typed=True)
    else:
        sheet = file.read_whole(options.target[0], notes)
        df = sheet.columns

    targets = named(sheet, options.target)
    features = named(sheet, options.features)
    others = named(sheet, also)
    excluded = _excluded(sheet, options.exclude, [*targets, *features, *others])
    id_name = sheet.find(options.id) if options.id else id_in(sheet, None, [*targets, *excluded])
    wanted = {*(features or set(sheet.columns) - set(excluded)), *targets, *others, id_name}
    df = df[[sheet.find(name) for name in sheet.columns if name in wanted]]
    if sheet.typed:
        return Columns(df, targets, features or None, id_name, sheet, notes, _said(options), None)

    typed, reading = cells.typed(df.drop(columns=id_name or []), said, sheet.separator, named(sheet, as_is), notes)
    for name in targets:  # A Categorical would be taken for classes, whatever they are.
        typed[name] = unpacked(typed[name])
    df = pd.DataFrame({name: ids_in(df[name]) if name == id_name else typed[name] for name in df}, copy=False)
    _check_na(df, targets, said)
    names_only = replace(sheet, columns=pd.DataFrame(columns=sheet.columns.columns))
    return Columns(
        df, targets, features or None, id_name, names_only, notes, _said(options) | {"decimal": None}, reading
    )
