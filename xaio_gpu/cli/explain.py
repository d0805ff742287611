"""`xaio-gpu explain`."""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

import pandas as pd

from .. import backends
from ..engine.limits import DEFAULT_MAX_WORK
from ..explainer import ENGINES, Explainer
from ..files import writing
from ..files.cells import Interpreter, Spelling
from ..files.reading import Sheet
from ..prepare.targets import TARGET_TYPES
from . import source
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
    add("--bins", **several | {"metavar": "[COL=]N"}, type=_bins, help="bins for columns of many numbers (default: 5)")
    add("--engine", default=ENGINES[0], metavar="{" + ",".join(ENGINES) + "}", help="default: %(default)s")
    add("--backend", choices=backends.NAMES, default="auto")
    add("--max-work", type=float, default=DEFAULT_MAX_WORK, metavar="N", help="default: %(default)g worths")
    source.add_options(parser)
    add = parser.add_argument_group("output").add_argument
    add("--json", action="store_true", help="print the ranking as JSON")
    add("--out", type=Path, metavar="DIR", help="write all tables to this folder")
    add("--format", choices=writing.FORMATS, default="csv", help="of the tables (default: csv)")
    add("--save", type=Path, metavar="FILE", help="save the explainer, for `xaio-gpu apply`")
    add("--progress", action="store_true", help="show progress even if standard error is not a terminal")


def _bins(text: str) -> tuple[str, int]:
    name, _, count = text.rpartition("=")
    if not count.isdecimal() or not 2 <= int(count) <= 1000:
        raise argparse.ArgumentTypeError(f"{text!r} is not a count from 2 to 1000, alone or as COL=N")
    return name, int(count)


def _listed(sheet: Sheet, words: list[str]) -> list[str]:
    return [part for word in words for part in ([word] if sheet.matches(word) else word.split(",")) if part]


def _fit(explainer: Explainer, sheet: Sheet, spelling: Spelling, options: argparse.Namespace, notes: list[str]) -> None:
    targets, named, forced, as_is = (
        [sheet.find(name) for name in _listed(sheet, words)]
        for words in (options.target, options.features, options.always_include, options.as_is)
    )
    excluded = [
        found for name in _listed(sheet, options.exclude) for found in sheet.matches(name) or [sheet.find(name)]
    ]
    for name in excluded:
        if name in (*targets, *named, *forced):
            raise ValueError(f"Column {name!r} is both asked for and in --exclude. Remove it from one of them.")
    usual_id = next((name for name in sheet.columns if name.casefold() == "id"), None)
    id_name = sheet.find(options.id) if options.id else None if usual_id in (*targets, *excluded) else usual_id
    wanted = {*(named or set(sheet.columns) - set(excluded)), *targets, *forced, id_name}
    df = sheet.columns[[sheet.find(name) for name in sheet.columns if name in wanted]]
    if not sheet.typed:
        typed = Interpreter(spelling, notes).table(df.drop(columns=id_name or []), sheet.separator)
        df = pd.DataFrame({name: typed[name] if name in typed else df[name].str.strip() for name in df})
        if len(targets) == 1 and options.missing is None and df[targets[0]].isin(["NA"]).any():
            raise ValueError(
                f"Column {targets[0]!r} holds 'NA', which may be a class or a missing value. "
                "Pass --missing NA to leave those rows out, or --missing '' to keep the class."
            )
    bins = {sheet.find(name) if name else None: count for name, count in options.bins} | dict.fromkeys(as_is, False)
    explainer.fit(
        df, named or None, targets, id_col=id_name, target_type=options.target_type, always_include=forced,
        bins={name: wish for name, wish in bins.items() if name is None or name in wanted},
    )  # fmt: skip


def _records(table: pd.DataFrame) -> list[dict[str, Any]]:
    return table.astype(object).where(table.notna(), None).to_dict("records")


def _run(options: argparse.Namespace) -> None:
    explainer = Explainer(
        options.engine, None, options.top, options.progress or sys.stderr.isatty(),
        backend=options.backend, max_work=options.max_work,
    )  # fmt: skip
    if options.out:
        writing.check_destination(options.out, TABLES, options.format, options.file)
    if options.save:
        writing.check_file(options.save, [options.file], "--save")
    (file, spelling), notes = source.chosen(options), list[str]()
    (sheet,) = file.read(options.target[0], notes)
    _fit(explainer, sheet, spelling, options, notes)
    if options.out:
        writing.write_tables(options.out, ((name, getattr(explainer, name)) for name in TABLES), options.format)
    if options.save:
        explainer.save(options.save)

    if options.json:
        result = {
            "engine": explainer.importance_engine,
            "backend": explainer.backend_used,
            "ranking": _records(explainer.global_explainability),
            "preparation": _records(explainer.preparation),
            "notes": notes,
        }
        print(json.dumps(result, indent=2))
        return
    print(f"Read {len(sheet.columns):,} rows.", *map(printable, notes), sep="\n")
    print(f"\n{aligned(explainer.preparation)}\n")
    print(f"Global ranking ({explainer.importance_engine} engine, {explainer.backend_used} back end):\n")
    print(aligned(explainer.global_explainability))
    if options.out:
        print(f"\nWrote {len(TABLES)} tables to {options.out}")
    if options.save:
        print(f"\nSaved the explainer to {options.save}")
