"""`xaio-gpu compare`."""

import argparse
import json
from pathlib import Path

import pandas as pd

from ..compare import Study, compare_importances
from ..files import writing
from ..models.scoring import LOSSES, OF_CLASSES
from . import file_options
from .file_options import Commands
from .terminal import aligned, printable, records


def add_command(commands: Commands) -> None:
    """Register the command."""
    parser = commands.add_parser("compare", help="fit a forest, and compare four kinds of global importance")
    parser.set_defaults(run=_run)
    parser.add_argument("file", type=Path)
    file_options.add_column_options(parser)
    add = parser.add_argument_group("method").add_argument
    add("--metric", type=str.lower, choices=[*OF_CLASSES, *LOSSES], help="for permutation (default: accuracy or rmse)")
    add("--test", type=float, default=0.3, metavar="SHARE", help="of the rows to hold out (default: 0.3)")
    add("--repeats", type=int, default=5, metavar="N", help="shuffles per column (default: 5)")
    add("--seed", type=int, default=0)
    file_options.add_page_option(add)
    add("--json", action="store_true", help="print the result as JSON")
    file_options.add_options(parser)


def _run(options: argparse.Namespace) -> None:
    writing.check_files({"--report": options.report}, [options.file])
    columns = file_options.read_columns(options)
    if len(columns.targets) > 1:
        raise ValueError(f"--target is {columns.targets}, but a model predicts one column. Name one.")
    study = compare_importances(
        columns.df,
        columns.targets[0],
        feature_cols=columns.features,
        id_col=columns.id,
        target_type=options.target_type,
        test=options.test,
        metric=options.metric,
        n_repeats=options.repeats,
        seed=options.seed,
        spelling=columns.spelling,
    )
    if options.report:
        study.explainer.report(options.report, study=study, source=file_options.on_record(options.file, options.sheet))
        columns.notes.append(f"Wrote the report to {options.report}")
    notes = columns.notes + study.notes
    if options.json:
        _print_json(study, notes)
    else:
        _print_text(study, notes)


def _print_json(study: Study, notes: list[str]) -> None:
    statistics = pd.DataFrame([study.statistics])
    result = {
        "verdict": study.verdict,
        "better_than_chance": study.better_than_chance,
        "statistics": records(statistics)[0],
        "per_class": None if study.per_class is None else records(study.per_class),
        "importances": records(study.importances),
        "disagreements": study.disagreements,
        "notes": notes,
    }
    print(json.dumps(result, indent=2))


def _print_text(study: Study, notes: list[str]) -> None:
    statistics = pd.DataFrame([study.statistics])
    tables = [aligned(table) for table in (statistics, study.per_class, study.importances) if table is not None]
    note_lines = "\n".join(printable(note) for note in notes)
    ranks = [aligned(study.ranks), "\n".join(map(printable, study.disagreements))] * study.better_than_chance
    print(study.verdict, *ranks, *tables, note_lines, sep="\n\n")
