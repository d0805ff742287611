"""`xaio-gpu compare`."""

import argparse
import json
from pathlib import Path
from typing import Any

import pandas as pd

from ..files import writing
from ..models.scoring import LOSSES, OF_CLASSES
from ..models.study import compare_importances
from . import source
from .text import aligned, printable, records


def add_command(commands: Any) -> None:
    """Register the command."""
    parser = commands.add_parser("compare", help="fit a forest, and compare four kinds of global importance")
    parser.set_defaults(run=_run)
    parser.add_argument("file", type=Path)
    source.add_column_options(parser)
    add = parser.add_argument_group("method").add_argument
    add("--metric", type=str.lower, choices=[*OF_CLASSES, *LOSSES], help="for permutation (default: accuracy or rmse)")
    add("--test", type=float, default=0.3, metavar="SHARE", help="of the rows to hold out (default: 0.3)")
    add("--repeats", type=int, default=5, metavar="N", help="shuffles per column (default: 5)")
    add("--seed", type=int, default=0)
    add("--report", type=Path, metavar="FILE", help="write a one-file HTML report")
    add("--json", action="store_true", help="print the result as JSON")
    source.add_options(parser)


def _run(options: argparse.Namespace) -> None:
    writing.check_files({"--report": options.report}, [options.file])
    found = source.read_columns(options)
    if len(found.targets) > 1:
        raise ValueError(f"--target is {found.targets}, but a model predicts one column. Name one.")
    study = compare_importances(
        found.df, found.targets[0], feature_cols=found.features, id_col=found.id, target_type=options.target_type,
        test=options.test, metric=options.metric, n_repeats=options.repeats, seed=options.seed,
    )  # fmt: skip
    if options.report:
        study.explainer.report(options.report, study=study)
        found.notes.append(f"Wrote the report to {options.report}")
    statistics, notes = pd.DataFrame([study.statistics]), found.notes + study.notes
    if options.json:
        result = {
            "verdict": study.verdict,
            "better_than_chance": study.better_than_chance,
            "statistics": records(statistics)[0],
            "per_class": None if study.per_class is None else records(study.per_class),
            "importances": records(study.importances),
            "notes": notes,
        }
        print(json.dumps(result, indent=2))
        return
    tables = [aligned(table) for table in (statistics, study.per_class, study.importances) if table is not None]
    print(study.verdict, *tables, "\n".join(map(printable, notes)), sep="\n\n")
