"""`xaio-gpu explain`."""

import argparse
import json
import sys
from pathlib import Path

import pyarrow as pa

from .. import backends
from ..engine.limits import DEFAULT_MAX_WORK
from ..explainer import GLOBAL_TABLES, Explainer
from ..files import writing
from ..files.wording import read_wording
from ..options import one_of
from ..parameters import ENGINES
from ..results import verdict
from . import cluster, source
from .source import Columns, Commands
from .text import aligned, printable, records

TABLES = (
    "preparation",
    *GLOBAL_TABLES,
    "local_feature_value_explainability",
    "local_reliability",
)


def add_command(commands: Commands) -> None:
    """Register the command."""
    parser = commands.add_parser("explain", help="explain a column of a CSV, TSV, Parquet or Excel file")
    parser.set_defaults(run=_run)
    parser.add_argument("file", type=Path, help="or a Parquet folder or pattern, read by Dask")
    add = source.add_column_options(parser)
    add("--always-include", **source.SEVERAL, help="features to select whatever their rank")
    add("--as-is", **source.SEVERAL, help="features never to bin, pool or leave out")
    add("--count", metavar="COL", help="how many rows each line of an aggregated table stands for")
    add("--weight", metavar="COL", help="survey or sampling weights, which change the means but not the evidence")
    add = parser.add_argument_group("method").add_argument
    add("--top", type=int, default=8, metavar="N", help="how many features to explain (default: 8)")
    add(
        "--bins",
        **source.SEVERAL | {"metavar": "[COL=]N"},
        type=_bins,
        help="quantile bins for columns of many numbers (default: the engine chooses)",
    )
    add(
        "--group", **source.SEVERAL | {"metavar": "NAME=COL+COL"}, type=_group, help="columns to explain as one feature"
    )
    add("--engine", default=ENGINES[0], metavar="{" + ",".join(ENGINES) + "}", help="default: %(default)s")
    add("--backend", choices=backends.NAMES, default="auto")
    add("--max-work", type=float, default=DEFAULT_MAX_WORK, metavar="N", help="default: %(default)g worths")
    source.add_options(parser)
    cluster.add_option(parser)
    add = parser.add_argument_group("output").add_argument
    add("--json", action="store_true", help="print the ranking as JSON")
    add("--out", type=Path, metavar="DIR", help="write all tables to this folder")
    add("--format", choices=writing.FORMATS, default="csv", help="of the tables (default: csv)")
    source.add_report_options(add)
    add("--save", type=Path, metavar="FILE", help="save the explainer, for `xaio-gpu apply`")
    add("--wording", type=Path, metavar="FILE", help="approved wording of reasons, to save with it")
    add("--progress", action="store_true", help="show progress even if standard error is not a terminal")


def _bins(text: str) -> tuple[str, int]:
    name, _, count = text.rpartition("=")
    if not count.isdecimal() or not 2 <= int(count) <= 1000:
        raise argparse.ArgumentTypeError(f"{text!r} is not a count from 2 to 1000, alone or as COL=N")
    return name, int(count)


def _group(text: str) -> tuple[str, list[str]]:
    name, _, columns = text.partition("=")
    if not name or not columns:
        raise argparse.ArgumentTypeError(f"{text!r} is not a name and its columns, such as address=city+zip")
    return name, columns.split("+")


def _fit(explainer: Explainer, found: Columns, options: argparse.Namespace) -> None:
    sheet = found.sheet
    bins: dict = {sheet.find(name) if name else None: count for name, count in options.bins}
    bins |= dict.fromkeys(source.named(sheet, options.as_is), False)
    groups: dict = {name: source.named(sheet, columns) for name, columns in options.group}
    forced = [name for name in options.always_include if name in groups]
    explainer.fit(
        found.df,
        found.features,
        found.targets,
        id_col=found.id,
        count_col=options.count and sheet.find(options.count),
        weight_col=options.weight and sheet.find(options.weight),
        target_type=options.target_type,
        always_include=forced + source.named(sheet, [name for name in options.always_include if name not in groups]),
        groups=groups,
        bins={name: wish for name, wish in bins.items() if name is None or name in found.df},
        spelling=found.spelling,
    )
    explainer.reading = found.reading or explainer.reading
    explainer.wording = options.wording


def _write_outputs(explainer: Explainer, options: argparse.Namespace) -> list[str]:
    """Returns a sentence for each."""
    written = []
    if options.out:
        # Dask's per-row tables would have to come to this machine whole.
        names = [name for name in TABLES if not (cluster.wanted(options) and name.startswith("local"))]
        writing.write_tables(options.out, ((name, getattr(explainer, name)) for name in names), options.format)
        written.append(f"Wrote {len(names)} tables to {options.out}")
    if options.save:
        explainer.save(options.save)
        written.append(f"Saved the explainer to {options.save}, as fit {explainer.fit_id}")
        if explainer.holds_targets:
            written.append("That file holds every pattern's own target. Guard it as you would the data.")
    if options.report:
        explainer.report(options.report, rows=options.report_rows)
        written.append(f"Wrote the report to {options.report}")
    return written


def _as_json(explainer: Explainer, notes: list[str]) -> str:
    result = {
        "engine": explainer.importance_engine,
        "backend": explainer.backend_used,
        "fit_id": explainer.fit_id,
        "fidelity": explainer.fidelity,
        "above_chance": [str(name) for name in explainer.chance_level().query("above_chance")["feature"]],
        "ranking": records(explainer.global_explainability),
        "preparation": records(explainer.preparation),
        "notes": notes,
    }
    return json.dumps(result, indent=2)


def _as_text(explainer: Explainer, found: Columns, options: argparse.Namespace, written: list[str]) -> str:
    size = f"{found.df.npartitions:,} partitions" if cluster.wanted(options) else f"{len(found.df):,} rows"
    reading = ["\n".join([f"Read {size}.", *map(printable, found.notes)]), aligned(explainer.preparation)]
    chance = explainer.chance_level()
    if not chance["above_chance"].any():
        return "\n\n".join([printable(verdict.nothing_found(explainer.target)), *reading, *written])
    ranking = [
        f"Global ranking ({explainer.importance_engine} engine, {explainer.backend_used} back end):",
        aligned(explainer.global_explainability),
        printable(verdict.how_faithful(explainer.target, explainer.fidelity, chance)),
    ]
    return "\n\n".join([*reading, *ranking, *written])


def _run(options: argparse.Namespace) -> None:
    explainer = Explainer(
        importance_engine=one_of("importance_engine", options.engine, ENGINES),
        number_of_features=options.top,
        verbose=options.progress or sys.stderr.isatty(),
        backend=options.backend,
        max_work=options.max_work,
    )
    if options.out:
        writing.check_destination(options.out, TABLES, options.format, options.file)
    inputs = [path for path in (options.file, options.wording) if path]
    writing.check_files({"--save": options.save, "--report": options.report}, inputs)
    if options.wording:
        read_wording(options.wording)  # What is wrong with it whatever the fit shows now.
    beside_features = [name for name in (options.count, options.weight) if name]
    groups = dict(options.group)
    in_groups = [column for columns in groups.values() for column in columns]
    forced = [name for name in options.always_include if name not in groups]
    found = source.read_columns(options, [*forced, *in_groups, *beside_features])
    pa.default_memory_pool().release_unused()  # It held the file's text.
    _fit(explainer, found, options)
    written = _write_outputs(explainer, options)
    print(_as_json(explainer, found.notes) if options.json else _as_text(explainer, found, options, written))
