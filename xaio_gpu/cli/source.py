"""The options that say how to read a file, and which of its columns."""

import argparse
import codecs
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import pandas as pd

from ..files.cells import Interpreter, Spelling
from ..files.reading import Sheet, Source
from ..prepare.targets import TARGET_TYPES
from . import cluster

SEVERAL: dict[str, Any] = {"nargs": "+", "action": "extend", "default": [], "metavar": "COL"}


def _separator(text: str) -> str:
    if len(text := "\t" if text in ("tab", "\\t") else text) != 1:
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
    add("--encoding", type=_encoding, default="utf-8", help="default: %(default)s")
    add("--separator", type=_separator, metavar="CHAR", help="default: whichever of , ; tab and | fits the header")
    add("--decimal", choices=[".", ","], metavar="CHAR", help="the decimal mark, if the numbers do not show it")
    add("--dates", choices=["day-first", "month-first"], help="the order, if the dates do not show it")
    add("--missing", nargs="+", metavar="TEXT", help="the cells that count as missing, besides blanks")
    add("--keep-case", action="store_true", help="keep values apart that differ only in letter case")
    add("--sheet", help="the Excel sheet (default: the one with the columns asked for)")


def chosen(options: argparse.Namespace) -> tuple[Source, Spelling]:
    """What the user chose."""
    source = Source(options.file, options.encoding, options.separator, options.sheet)
    return source, Spelling(options.decimal, options.dates, options.missing, options.keep_case)


def add_column_options(parser: argparse.ArgumentParser) -> Callable[..., Any]:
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

    df: pd.DataFrame
    targets: list[str]
    features: list[str] | None
    id: str | None
    sheet: Sheet
    notes: list[str]
    reading: dict[str, Any]


def _listed(sheet: Sheet, words: Sequence[str]) -> list[str]:
    return [part for word in words for part in ([word] if sheet.matches(word) else word.split(",")) if part]


def named(sheet: Sheet, words: Sequence[str]) -> list[str]:
    """The columns that an option's words name."""
    return [sheet.find(name) for name in _listed(sheet, words)]


def read_columns(options: argparse.Namespace, also: Sequence[str] = ()) -> Columns:
    """Read the whole file. Only the columns in use are interpreted, so that another's ambiguity stops nothing."""
    (file, spelling), notes = chosen(options), list[str]()
    interpreter = Interpreter(spelling, notes)
    partitioned = cluster.read(options) if cluster.wanted(options) else None
    (sheet,) = file.read(options.target[0], notes) if partitioned is None else [Sheet(partitioned._meta, typed=True)]
    targets, features, more = (named(sheet, words) for words in (options.target, options.features, also))
    excluded = [
        found for name in _listed(sheet, options.exclude) for found in sheet.matches(name) or [sheet.find(name)]
    ]
    for name in excluded:
        if name in (*targets, *features, *more):
            raise ValueError(f"Column {name!r} is both asked for and in --exclude. Remove it from one of them.")
    usual_id = next((name for name in sheet.columns if name.casefold() == "id"), None)
    id_name = sheet.find(options.id) if options.id else None if usual_id in (*targets, *excluded) else usual_id
    wanted = {*(features or set(sheet.columns) - set(excluded)), *targets, *more, id_name}
    df = sheet.columns[[sheet.find(name) for name in sheet.columns if name in wanted]]
    if partitioned is not None:
        df = partitioned[list(df.columns)]
    if not sheet.typed:
        typed = interpreter.table(df.drop(columns=id_name or []), sheet.separator)
        df = pd.DataFrame({name: typed[name] if name in typed else df[name].str.strip() for name in df})
        if len(targets) == 1 and options.missing is None and df[targets[0]].isin(["NA"]).any():
            raise ValueError(
                f"Column {targets[0]!r} holds 'NA', which may be a class or a missing value. "
                "Pass --missing NA to leave those rows out, or --missing '' to keep the class."
            )
    return Columns(df, targets, features or None, id_name, sheet, notes, interpreter.settled())
