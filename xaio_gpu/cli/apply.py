"""`xaio-gpu apply`."""

import argparse
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from .. import backends
from ..explainer import Explainer
from ..files import writing
from ..files.cells import Interpreter
from ..files.reading import Sheet
from ..options import positive
from ..prepare.codebook import Coding
from ..prepare.features import objects
from . import cluster, source
from .text import printable

ROWS_AT_A_TIME = 100_000


def add_command(commands: Any) -> None:
    """Register the command."""
    parser = commands.add_parser("apply", help="write reason codes for new rows, by a saved explainer")
    parser.set_defaults(run=_run)
    add = parser.add_argument
    add("saved", type=Path, metavar="FILE", help="what `explain --save` wrote")
    add("file", type=Path, metavar="NEW_DATA", help="CSV, TSV, Parquet or Excel, or a Parquet folder or pattern")
    add(
        "--out",
        type=Path,
        required=True,
        metavar="FILE",
        help="ending in .csv or .parquet; a new folder if Dask reads the input",
    )
    add("--report", type=Path, metavar="FILE", help="write a one-file HTML report, with some of the first new rows")
    add("--top-k", type=int, default=10, metavar="N", help="features in each reason code (default: 10)")
    add("--id", metavar="COL", help="the column that names the rows (default: the fit's, or id, if there is one)")
    add("--backend", choices=backends.NAMES, default="auto")
    add("--max-work", type=float, metavar="N", help="for each part of the file (default: the fit's)")
    source.add_options(parser)
    cluster.add_option(parser)


def _reason_codes(explainer: Explainer, options: argparse.Namespace, notes: list[str]) -> Iterator[pd.DataFrame]:
    fit, (file, spelling) = explainer._fitted("apply")[0], source.chosen(options)
    spelling = replace(spelling, **{name: value for name, value in fit.reading.items() if not getattr(spelling, name)})
    history, form, interpreter, rows = fit.history, fit.history.target, Interpreter(spelling, notes), 0
    unseen: Counter[Any] = Counter()
    shown = None
    labels = objects(form.names if form.labelled else [])
    targets = [Coding(name, labels, None if form.labelled else "number") for name in form.columns]
    for sheet in file.read(str(history.codebook[0].name), notes, ROWS_AT_A_TIME, every_row=True):
        wanted = history.codebook + targets * any(sheet.matches(str(target.name)) for target in targets)
        codings = {sheet.find(str(coding.name)): coding for coding in wanted}
        df = sheet.columns[list(codings)]
        if not sheet.typed:
            df = interpreter.table(df, sheet.separator, codings)
        df = df.set_axis([str(coding.name) for coding in wanted], axis=1)
        usual_id = "id" if history.id_name is None else str(history.id_name)
        if options.id or sheet.matches(usual_id):
            ids = sheet.columns[sheet.find(options.id or usual_id)]
            df.index = pd.Index(ids if sheet.typed else ids.str.strip())
        else:
            df.index = pd.RangeIndex(rows, rows + len(df))
        shown = df if shown is None else shown
        rows += len(df)
        explanation = explainer.explain(df)
        for coding, codes in zip(history.codebook, explanation._patterns.codes.T, strict=True):
            unseen[coding.name] += int(explanation._rows_per_pattern[codes >= coding.labels.size].sum())
        yield explanation.reason_codes(options.top_k).astype({"target": str})
    notes += [f"{name}: {size:,} rows have a value that the fit never saw." for name, size in unseen.items() if size]
    if history.id_name is not None and not (options.id or sheet.matches(usual_id)):
        notes.append(f"There is no column {history.id_name!r}, so the rows are numbered from 0.")
    if options.report:
        explainer.report(options.report, df=shown)
        notes.append(f"Wrote the report to {options.report}")
    notes.append(f"Wrote {rows:,} rows to {options.out}")


def _on_dask(explainer: Explainer, options: argparse.Namespace) -> None:
    writing.check_apart(options.out, [options.file], "--out")
    if options.out.suffix.lower() == ".csv":
        raise ValueError(f"--out is {options.out}, but Dask writes a folder of Parquet files. Give a folder's name.")
    df, history = cluster.read(options), explainer._fitted("apply")[0].history
    sheet, usual_id = Sheet(df._meta), "id" if history.id_name is None else str(history.id_name)
    columns = {name: sheet.find(name) for name in (str(coding.name) for coding in history.codebook)}
    columns |= {name: sheet.find(name) for name in map(str, history.target.columns) if sheet.matches(name)}
    if options.id or sheet.matches(usual_id):
        columns[usual_id] = sheet.find(options.id or usual_id)
    else:
        print(f"There is no column {usual_id!r}, so the rows are numbered from 0 in each partition.")
    df = df[list(columns.values())].rename(columns={found: name for name, found in columns.items()})
    explainer.explain(df).to_parquet(options.out, options.top_k)
    print(f"Wrote {df.npartitions:,} partitions to {options.out}")
    if options.report:
        explainer.report(options.report, df=df)
        print(f"Wrote the report to {options.report}")


def _run(options: argparse.Namespace) -> None:
    positive("--top-k", options.top_k)
    on_dask = cluster.wanted(options)
    writing.check_files(
        {"--out": None if on_dask else options.out, "--report": options.report}, [options.saved, options.file]
    )
    limit = {} if options.max_work is None else {"max_work": options.max_work}
    explainer, notes = Explainer.load(options.saved, backend=options.backend, **limit), list[str]()
    if on_dask:
        _on_dask(explainer, options)
        return
    if options.out.suffix.lower().lstrip(".") not in writing.FORMATS:
        raise ValueError(f"--out is {options.out}. Give a name that ends in .csv or .parquet.")
    writing.write_parts(options.out, _reason_codes(explainer, options, notes))
    print(*map(printable, notes), sep="\n")
