"""`xaio-gpu apply`."""

import argparse
import json
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from .. import backends
from ..analyses.drift import DriftMonitor
from ..common.options import positive
from ..explainer import Explainer, fit_of
from ..explanation.explanation import Explanation, reasons_to_write
from ..files import writing
from ..files.chunks import one_ahead
from ..reasons.citing import ReasonOptions
from ..reasons.flags import BLANK, count_flags
from ..results.feed_check import BrokenFeedError
from ..tables.table import DaskFrame, Partitioned
from . import cluster, feed_files, file_options
from .file_options import SEVERAL, Commands
from .terminal import printable, records


def add_command(commands: Commands) -> None:
    """Register the command."""
    parser = commands.add_parser("apply", help="write reason codes for new rows, by a saved explainer")
    parser.set_defaults(run=_run)
    add = parser.add_argument
    add("saved", type=Path, metavar="FILE", help="what `explain --save` wrote")
    add("file", type=Path, metavar="NEW_DATA", help="CSV, TSV, Parquet or Excel, or a Parquet folder or pattern")
    add("--backend", choices=backends.NAMES, default="auto")
    add("--max-work", type=float, metavar="N", help="for each part of the file (default: the fit's)")
    add("--no-feed-check", action="store_true", help="flag the odd rows of a column that looks broken, and go on")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--id", metavar="COL", help="the column that names the rows (default: the fit's, or id, if there is one)")
    add("--number-rows", action="store_true", help="number the rows from 0 instead")
    add = parser.add_argument_group("reasons").add_argument
    add("--top-k", type=int, metavar="N", help="the most for a row (default: 10 in the code, and 2 in the sentence)")
    add("--target", metavar="CLASS|COL", help="the class to explain, or the column of decisions")
    add("--direction", choices=["for", "against", "both"], default="both", help="that class (default: both)")
    add("--exclude", **SEVERAL, help="columns never to cite")
    add("--wording", type=Path, metavar="FILE", help="approved wording, in place of that saved with the fit")
    add("--strict", action="store_true", help="fail at a reason that has no wording")
    add = parser.add_argument_group("output").add_argument
    add("--out", type=Path, required=True, metavar="FILE", help="ending in .csv or .parquet; on Dask, a new folder")
    add("--flat", action="store_true", help="add each reason as columns, with the row's own value")
    add("--keep", **SEVERAL, help="columns of the input to pass through")
    add("--json", action="store_true", help="print the summary as JSON")
    file_options.add_report_options(add)
    file_options.add_options(parser)
    cluster.add_option(parser)


@dataclass
class _RunSummary:
    """Of one run."""

    rows: int = 0
    flagged_rows: int = 0
    flags: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    to_report: list[pd.DataFrame] = field(default_factory=list)  # the first rows, or those asked for
    drift: pd.DataFrame | None = None

    def add(self, flags: pd.Series) -> None:
        """From the rows that have each text in the column of flags."""
        self.rows += int(flags.sum())
        self.flagged_rows += int(flags.drop("", errors="ignore").sum())
        self.flags += count_flags(flags)


def _choices(options: argparse.Namespace) -> dict[str, Any]:
    exclude = [name for word in options.exclude for name in word.split(",") if name]
    names = ("top_k", "target", "direction", "wording", "strict", "flat")
    return {name: getattr(options, name) for name in names} | {"exclude": exclude}


def _explanations(
    explainer: Explainer, parts: feed_files.FeedChunks, options: argparse.Namespace, summary: _RunSummary
) -> Iterator[Explanation]:
    check_feed = not options.no_feed_check
    watch = DriftMonitor(fit_of(explainer))
    for df in parts.read(with_notes=True):
        if options.report_ids:
            summary.to_report.append(df[df.index.astype(str).isin(options.report_ids)])
        elif options.report_rows and not summary.to_report:
            summary.to_report.append(df)
        try:
            explanation = explainer.explain(df, id_col=False, check_feed=check_feed)
        except BrokenFeedError:  # A sorted file may have all its odd rows in one part, so the whole file decides.
            explainer.check_feed(parts.read(with_notes=False))
            check_feed = False
            explanation = explainer.explain(df, id_col=False, check_feed=False)
        watch.add(explanation)
        yield explanation
    summary.drift = watch.table()


def _from_one_file(explainer: Explainer, options: argparse.Namespace, summary: _RunSummary) -> None:
    if options.out.suffix.lower().lstrip(".") not in writing.FORMATS:
        raise ValueError(f"--out is {options.out}. Give a name that ends in .csv or .parquet.")
    request = ReasonOptions.of(**_choices(options))
    parts = feed_files.FeedChunks(explainer, options, summary.notes)

    def tables(explanations: Iterator[Explanation]) -> Iterator[pd.DataFrame]:
        for explanation in explanations:
            for table in reasons_to_write(explanation, replace(request, keep=list(parts.keep))):
                summary.add(table["flags"].value_counts())
                yield table

    with (
        closing(one_ahead(_explanations(explainer, parts, options, summary))) as explanations,
        closing(one_ahead(tables(explanations))) as ready,
    ):
        writing.write_parts(options.out, ready)


def _on_dask(explainer: Explainer, options: argparse.Namespace, summary: _RunSummary) -> None:
    writing.check_apart(options.out, [options.file], "--out")
    if options.out.suffix.lower() == ".csv":
        raise ValueError(f"--out is {options.out}, but Dask writes a folder of Parquet files. Give a folder's name.")
    rows: Partitioned
    rows, id_name, keep = feed_files.on_dask(explainer, options)
    lazy = explainer.explain(rows, id_col=id_name or False, check_feed=not options.no_feed_check)
    lazy.to_parquet(options.out, **_choices(options), keep=keep)
    summary.add(cluster.count_values(options.out, "flags"))
    summary.drift = explainer.drift(rows) if summary.rows else None
    if options.report_rows or options.report_ids:
        summary.to_report.append(_rows_to_report(rows, id_name, options.report_ids))


def _rows_to_report(rows: DaskFrame, id_name: str | None, ids: list[str] | None) -> pd.DataFrame:
    wanted = rows[rows[id_name].astype(str).isin(ids)] if ids and id_name else rows
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # It says that there are fewer.
        head = wanted.head(10_000, npartitions=-1)
    return head.set_index(id_name, drop=False) if id_name else head


def _write_report(explainer: Explainer, options: argparse.Namespace, summary: _RunSummary) -> None:
    data = f"the fit saved in {file_options.on_record(options.saved)}"
    df = ids = None
    if summary.to_report:
        df = pd.concat(summary.to_report).rename_axis(explainer.id_column)
        ids = file_options.ids_like(options.report_ids, df.index[0] if len(df) else "")
        data += f"; new rows from {file_options.on_record(options.file, options.sheet)}"
    explainer.report(options.report, ids, df=df, rows=options.report_rows, source=data)
    summary.notes.append(f"Wrote the report to {options.report}")


def _print(explainer: Explainer, options: argparse.Namespace, summary: _RunSummary) -> None:
    flags = dict(summary.flags.most_common())
    drifted = [] if summary.drift is None else records(summary.drift[summary.drift["drifted"]])
    if options.json:
        counts = {"rows": summary.rows, "flagged_rows": summary.flagged_rows, "flags": flags, "drifted": drifted}
        print(
            json.dumps(
                {"fit_id": explainer.fit_id, "out": str(options.out), **counts, "notes": summary.notes},
                indent=2,
                default=str,
            )
        )
        return
    flagged = [
        f"Flagged {rows:,} row(s) as {flag}{', with no verdict' if flag == BLANK else ''}."
        for flag, rows in flags.items()
    ]
    written = f"Wrote {summary.rows:,} rows to {options.out}, by fit {explainer.fit_id}"
    print(
        *map(printable, [*summary.notes, *flagged, *(str(line["description"]) for line in drifted), written]), sep="\n"
    )


def _run(options: argparse.Namespace) -> None:
    if options.top_k is not None:
        positive("--top-k", options.top_k)
    on_dask = cluster.wanted(options)
    outputs = {"--out": None if on_dask else options.out, "--report": options.report}
    writing.check_files(outputs, [path for path in (options.saved, options.file, options.wording) if path])
    limit = {} if options.max_work is None else {"max_work": options.max_work}
    explainer = Explainer.load(options.saved, backend=options.backend, **limit)
    summary = _RunSummary()
    binned = [coding.usual for coding in explainer.codebook if coding.edges]
    if binned and not any(usual and usual.span for usual in binned):
        summary.notes.append("This file of format 1 holds no ranges, so none is checked. Fit again, and save that.")
    (_on_dask if on_dask else _from_one_file)(explainer, options, summary)
    if options.report:
        _write_report(explainer, options, summary)
    _print(explainer, options, summary)
