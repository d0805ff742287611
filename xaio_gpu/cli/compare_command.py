"""`xaio-gpu compare`, which fits a random forest and compares four kinds of importance."""

import argparse
from pathlib import Path

import pandas as pd

from ..compare import Study, compare_importances
from ..files import writing
from ..models.scoring import CLASSIFICATION_METRICS, REGRESSION_LOSSES
from . import file_options, shared_options
from .file_options import Commands
from .terminal import aligned, json_rows, print_json, printable, report_note


def add_command(commands: Commands) -> None:
    parser = shared_options.new_command(
        commands, "compare", _run, "fit a random forest, and compare four kinds of global importance"
    )
    parser.add_argument("file", type=Path, help="a CSV, TSV, Parquet or Excel file")
    file_options.add_column_options(parser)
    add = parser.add_argument_group("method").add_argument
    add(
        "--metric",
        type=str.lower,
        choices=[*CLASSIFICATION_METRICS, *REGRESSION_LOSSES],
        help="the score for permutation importance (default: accuracy for classes, and otherwise rmse)",
    )
    add("--test", type=float, default=0.3, metavar="SHARE", help="the share of rows to hold out (default: 0.3)")
    add("--repeats", type=int, default=5, metavar="N", help="how often to shuffle each column (default: 5)")
    add("--seed", type=int, default=0, help="the random seed (default: 0)")
    file_options.add_page_option(add)
    add("--json", action="store_true", help="print the result as JSON")
    file_options.add_format_options(parser)


def _run(options: argparse.Namespace) -> None:
    writing.check_files({"--report": options.report}, [options.file])
    loaded = file_options.read_columns(options)
    if len(loaded.targets) > 1:
        raise ValueError(f"--target is {loaded.targets}, but a model predicts one column. Name one.")
    study = compare_importances(
        loaded.df,
        loaded.targets[0],
        feature_cols=loaded.features,
        id_col=loaded.id,
        target_type=options.target_type,
        test=options.test,
        metric=options.metric,
        n_repeats=options.repeats,
        seed=options.seed,
        spelling=loaded.spelling,
    )
    if options.report:
        study.explainer.report(
            options.report, study=study, source=file_options.describe_source(options.file, options.sheet)
        )
        loaded.notes.append(report_note(options.report))
    notes = loaded.notes + study.notes
    if options.json:
        print_json(_as_json(study, notes))
    else:
        print(_as_text(study, notes))


def _as_json(study: Study, notes: list[str]) -> dict[str, object]:
    return {
        "verdict": study.verdict,
        "better_than_chance": study.better_than_chance,
        "statistics": json_rows(pd.DataFrame([study.statistics]))[0],
        "per_class": None if study.per_class is None else json_rows(study.per_class),
        "importances": json_rows(study.importances),
        "disagreements": study.disagreements,
        "notes": notes,
    }


def _as_text(study: Study, notes: list[str]) -> str:
    paragraphs = [study.verdict]
    if study.better_than_chance:
        paragraphs += [aligned(study.ranks), "\n".join(map(printable, study.disagreements))]
    tables = (pd.DataFrame([study.statistics]), study.per_class, study.importances)
    paragraphs += [aligned(table) for table in tables if table is not None]
    paragraphs.append("\n".join(map(printable, notes)))
    return "\n\n".join(paragraphs)
