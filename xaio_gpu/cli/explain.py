"""`xaio-gpu explain`."""

import argparse
import json
import re
import sys
from pathlib import Path
from typing import Any

import pandas as pd

from .. import backends
from ..engine.limits import DEFAULT_MAX_WORK
from ..explainer import ENGINES, Explainer
from ..files import writing
from ..files.cells import Spelling
from ..files.reading import Sheet, read_sheet
from ..prepare.targets import TARGET_TYPES
from .text import aligned, printable

TABLES = (
    "preparation",
    "top_features",
    "top_features_by_target",
    "global_explainability",
    "global_target_explainability",
    "global_target_feature_value_explainability",
    "global_frequency_feature_value",
    "local_feature_value_explainability",
    "local_reliability",
)
# The library's messages name its parameters; here they are options.
OPTIONS = {
    "number_of_features=": "--top ",
    "number_of_features": "--top",
    "always_include": "--always-include",
    "max_work=": "--max-work ",
    "max_work": "--max-work",
    "target_type=": "--target-type ",
    "target_cols": "--target",
    "backend='cpu'": "--backend cpu",
    "backend='numpy'": "--backend numpy",
    "say in `bins` how to treat it": "list it in --as-is",
}


def add_command(commands: Any) -> None:
    """Register the command."""
    parser = commands.add_parser("explain", help="explain a column of a CSV, TSV, Parquet or Excel file")
    parser.set_defaults(run=_run)
    parser.add_argument("file", type=Path)
    several = {"nargs": "+", "action": "extend", "default": [], "metavar": "COL"}
    add = parser.add_argument_group("columns (lists take spaces or commas)").add_argument
    add("--target", **several, required=True, help="the column to explain, or one column per class")
    add("--target-type", choices=TARGET_TYPES, default="auto", help="how to read one target column")
    add("--features", **several, help="the candidate features (default: all other columns)")
    add("--exclude", **several, help="columns that are not features")
    add("--always-include", **several, help="features to select whatever their rank")
    add("--as-is", **several, help="features never to bin, pool or leave out")
    add("--id", metavar="COL", help="the column that names the rows (default: id, if there is one)")
    add = parser.add_argument_group("method").add_argument
    add("--top", type=int, default=8, metavar="N", help="how many features to explain (default: 8)")
    add("--bins", type=int, metavar="N", help="bins for a column of many numbers (default: 5)")
    add("--engine", default=ENGINES[0], metavar="{" + ",".join(ENGINES) + "}", help="default: %(default)s")
    add("--backend", choices=backends.NAMES, default="auto")
    add("--max-work", type=float, default=DEFAULT_MAX_WORK, metavar="N", help="default: %(default)g worths")
    add = parser.add_argument_group("reading the file").add_argument
    add("--encoding", default="utf-8", help="default: %(default)s")
    add("--separator", type=_separator, metavar="CHAR", help="default: whichever of , ; tab and | fits the header")
    add("--decimal", choices=[".", ","], metavar="CHAR", help="the decimal mark, if the numbers do not show it")
    add("--dates", choices=["day-first", "month-first"], help="the order, if the dates do not show it")
    add("--missing", nargs="+", metavar="TEXT", help="the cells that count as missing, besides blanks")
    add("--keep-case", action="store_true", help="keep values apart that differ only in letter case")
    add("--sheet", help="the Excel sheet (default: the one with the target)")
    add = parser.add_argument_group("output").add_argument
    add("--json", action="store_true", help="print the ranking as JSON")
    add("--out", type=Path, metavar="DIR", help="write all tables to this folder")
    add("--format", choices=writing.FORMATS, default="csv", help="of the tables (default: csv)")
    add("--progress", action="store_true", help="show progress even if standard error is not a terminal")


def _separator(text: str) -> str:
    if len(text := "\t" if text in ("tab", "\\t") else text) != 1:
        raise argparse.ArgumentTypeError("give one character, or the word tab")
    return text


def _columns(sheet: Sheet, words: list[str]) -> list[str]:
    listed = [part for word in words for part in ([word] if word in sheet.columns else word.split(",")) if part]
    return [sheet.find(name) for name in listed]


def _fit(explainer: Explainer, sheet: Sheet, options: argparse.Namespace) -> None:
    targets, named, excluded, forced, as_is = (
        _columns(sheet, getattr(options, role)) for role in ("target", "features", "exclude", "always_include", "as_is")
    )
    for name in excluded:
        if name in (*targets, *named, *forced):
            raise ValueError(f"Column {name!r} is both asked for and in --exclude. Remove it from one of them.")
    usual_id = next((name for name in sheet.columns if name.casefold() == "id"), None)
    id_name = sheet.find(options.id) if options.id else None if usual_id in (*targets, *excluded) else usual_id
    wanted = {*(named or set(sheet.columns) - set(excluded)), *targets, *forced}
    df = sheet.table(wanted, id_name, Spelling(options.decimal, options.dates, options.missing, options.keep_case))
    if len(targets) == 1 and options.missing is None and not sheet.typed and df[targets[0]].isin(["NA"]).any():
        raise ValueError(
            f"Column {targets[0]!r} holds 'NA', which may be a class or a missing value. "
            "Pass --missing NA to leave those rows out, or --missing '' to keep the class."
        )
    bins = dict.fromkeys(wanted.intersection(as_is), False)
    explainer.fit(
        df, named or None, targets, id_col=id_name, target_type=options.target_type, always_include=forced,
        bins={None: options.bins, **bins},
    )  # fmt: skip


def _records(table: pd.DataFrame) -> list[dict[str, Any]]:
    return table.astype(object).where(table.notna(), None).to_dict("records")


def _run(options: argparse.Namespace) -> None:
    try:
        explainer = Explainer(
            options.engine, None, options.top, options.progress or sys.stderr.isatty(),
            backend=options.backend, max_work=options.max_work,
        )  # fmt: skip
        sheet = read_sheet(
            options.file, options.target[0], encoding=options.encoding, separator=options.separator, sheet=options.sheet
        )
        if options.out:
            writing.check_destination(options.out, TABLES, options.format, options.file)
        _fit(explainer, sheet, options)
    except (ValueError, RuntimeError) as error:
        message = re.sub("(?<!')(" + "|".join(OPTIONS) + ")", lambda found: OPTIONS[found[0]], str(error))
        raise ValueError(message) from error
    if options.out:
        writing.write_tables(options.out, ((name, getattr(explainer, name)) for name in TABLES), options.format)

    if options.json:
        result = {
            "engine": explainer.importance_engine,
            "backend": explainer.backend_used,
            "ranking": _records(explainer.global_explainability),
            "preparation": _records(explainer.preparation),
            "notes": sheet.notes,
        }
        print(json.dumps(result, indent=2))
        return
    print(f"Read {len(sheet.columns):,} rows.", *map(printable, sheet.notes), sep="\n")
    print(f"\n{aligned(explainer.preparation)}\n")
    print(f"Global ranking ({explainer.importance_engine} engine, {explainer.backend_used} back end):\n")
    print(aligned(explainer.global_explainability))
    if options.out:
        print(f"\nWrote {len(TABLES)} tables to {options.out}")
