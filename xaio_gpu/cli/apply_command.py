"""`xaio-gpu apply`, which writes reason codes for new rows with a saved explainer.

A single file goes through in chunks, to limit the memory. Explaining, wording and writing them overlap in time.
"""

import argparse
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from ..analyses.drift.measuring import DriftOptions, count_part, drift_of
from ..backends import Hardware
from ..common.formatting import count_in_words
from ..common.options import check_positive_int
from ..common.prefetching import prefetched
from ..explainer import Explainer, fit_of
from ..explanation.explanation import Explanation, reasons_to_write
from ..files import writing
from ..reasons.citing import ReasonOptions
from ..reasons.flags import BLANK, count_flags
from ..report.fit_report import MAX_DASK_ROWS
from ..results import drift_sums
from ..results.feed_check import BrokenFeedError
from ..tables.dask_frames import DaskFrame, Partitioned
from . import cluster, feed_files, file_options, shared_options
from .file_options import COLUMN_LIST, Commands
from .terminal import json_rows, print_json, printable, report_note


def add_command(commands: Commands) -> None:
    parser = shared_options.new_command(commands, "apply", _run, "write reason codes for new rows, with a saved fit")
    add = parser.add_argument
    shared_options.add_saved_fit_and_new_rows(add)
    shared_options.add_backend(add)
    add(
        "--max-work",
        type=float,
        metavar="N",
        help="the most units of work for one chunk, which limits only fits of format 1 or 2 (default: the fit's)",
    )
    add("--no-feed-check", action="store_true", help="do not stop if a column looks broken; just flag its odd rows")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--id", metavar="COL", help="the column of row ids (default: the fit's, or else one named id)")
    add("--number-rows", action="store_true", help="number the rows from 0, instead of using ids")
    add = parser.add_argument_group("reasons").add_argument
    add(
        "--top-k",
        type=int,
        metavar="N",
        help="the most reasons for a row (default: 10 in REASON_CODE, and 2 in the sentence)",
    )
    add(
        "--target",
        metavar="CLASS|COL",
        help="the class to explain for all rows, or the column of each row's decision "
        "(default: the row's own class, or else its likeliest)",
    )
    add(
        "--direction",
        choices=["for", "against", "both"],
        default="both",
        help="cite reasons for the class, against it, or both (default: both)",
    )
    add("--exclude", **COLUMN_LIST, help="columns never to cite")
    add("--wording", type=Path, metavar="FILE", help="a table of approved wording, to use instead of the fit's")
    add("--strict", action="store_true", help="stop with an error if a reason has no approved wording")
    add = parser.add_argument_group("output").add_argument
    add(
        "--out",
        type=Path,
        required=True,
        metavar="FILE",
        help="the .csv or .parquet file to write; on Dask, a new folder",
    )
    add("--flat", action="store_true", help="add columns for each reason: its feature, value, push, code and text")
    add("--keep", **COLUMN_LIST, help="columns of the new rows to copy to the output")
    add("--json", action="store_true", help="print the summary as JSON")
    file_options.add_report_options(add)
    file_options.add_format_options(parser)
    cluster.add_scheduler_option(parser)


@dataclass
class _RunSummary:
    """What one run has seen so far, for the summary that it prints and for its report."""

    rows: int = 0
    flagged_rows: int = 0
    flags: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    to_report: list[pd.DataFrame] = field(default_factory=list)  # the rows of `--report-ids`, or else the first rows
    drift: pd.DataFrame | None = None

    def count_rows(self, rows_by_text: pd.Series) -> None:
        """Count some more rows, given the value counts of their column `flags`."""
        self.rows += int(rows_by_text.sum())
        self.flagged_rows += int(rows_by_text.drop("", errors="ignore").sum())
        self.flags += count_flags(rows_by_text)


def _reason_arguments(options: argparse.Namespace) -> dict[str, Any]:
    """Return the keyword arguments of `reason_codes` but `keep`, whose names depend on the file."""
    exclude = [name for word in options.exclude for name in word.split(",") if name]
    names = ("top_k", "target", "direction", "wording", "strict", "flat")
    return {name: getattr(options, name) for name in names} | {"exclude": exclude}


def _explain_chunks(
    explainer: Explainer, chunks: feed_files.FeedChunks, options: argparse.Namespace, summary: _RunSummary
) -> Iterator[Explanation]:
    """Yield each chunk's explanation. On the way, put the drift and the rows for the report in `summary`."""
    check_feed = not options.no_feed_check
    counts = None
    for df in chunks.read(with_notes=True):
        if options.report_ids:
            summary.to_report.append(df[df.index.astype(str).isin(options.report_ids)])
        elif options.report_rows and not summary.to_report:
            summary.to_report.append(df)
        try:
            explanation = explainer.explain(df, id_col=False, check_feed=check_feed)
        except BrokenFeedError:  # A sorted file may have all its odd rows in one chunk, so the whole file decides.
            explainer.check_feed(chunks.read(with_notes=False))
            check_feed = False
            explanation = explainer.explain(df, id_col=False, check_feed=False)
        counts = drift_sums.merge([counts, count_part(fit_of(explainer), df, None, Hardware(options.backend))])
        yield explanation
    summary.drift = counts and drift_of(fit_of(explainer), counts, DriftOptions())


def _apply_to_file(explainer: Explainer, options: argparse.Namespace, summary: _RunSummary) -> None:
    if options.out.suffix.lower().lstrip(".") not in writing.FORMATS:
        raise ValueError(f"--out is {options.out}. Give a name that ends in .csv or .parquet.")
    reason_options = ReasonOptions.of(**_reason_arguments(options))
    chunks = feed_files.FeedChunks(explainer, options, summary.notes)

    def tables(explanations: Iterator[Explanation]) -> Iterator[pd.DataFrame]:
        for explanation in explanations:
            for table in reasons_to_write(explanation, replace(reason_options, keep=list(chunks.keep))):
                summary.count_rows(table["flags"].value_counts())
                yield table

    with (
        closing(prefetched(_explain_chunks(explainer, chunks, options, summary))) as explanations,
        closing(prefetched(tables(explanations))) as ready,
    ):
        writing.write_chunks(options.out, ready)


def _apply_on_dask(explainer: Explainer, options: argparse.Namespace, summary: _RunSummary) -> None:
    writing.check_not_input(options.out, [options.file], "--out")
    if options.out.suffix.lower() == ".csv":
        raise ValueError(f"--out is {options.out}, but Dask writes a folder of Parquet files. Give a folder's name.")
    rows: Partitioned
    rows, id_name, keep = feed_files.read_on_dask(explainer, options)
    lazy = explainer.explain(rows, id_col=id_name or False, check_feed=not options.no_feed_check)
    lazy.to_parquet(options.out, **_reason_arguments(options), keep=keep)
    summary.count_rows(cluster.count_values(options.out, "flags"))
    summary.drift = explainer.drift(rows) if summary.rows else None
    if options.report_rows or options.report_ids:
        summary.to_report.append(_rows_to_report(rows, id_name, options.report_ids))


def _rows_to_report(rows: DaskFrame, id_name: str | None, ids: list[str] | None) -> pd.DataFrame:
    """Return, in memory, the rows with these ids, or else the first rows."""
    wanted = rows[rows[id_name].astype(str).isin(ids)] if ids and id_name else rows
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # Dask warns if there are fewer rows.
        head = wanted.head(MAX_DASK_ROWS, npartitions=-1)
    return head.set_index(id_name, drop=False) if id_name else head


def _write_report(explainer: Explainer, options: argparse.Namespace, summary: _RunSummary) -> None:
    source = f"the fit saved in {file_options.describe_source(options.saved)}"
    df = ids = None
    if summary.to_report:
        df = pd.concat(summary.to_report).rename_axis(explainer.id_column)
        ids = file_options.parse_report_ids(options.report_ids, df.index[0] if len(df) else "")
        source += f"; new rows from {file_options.describe_source(options.file, options.sheet)}"
    explainer.report(options.report, ids, df=df, rows=options.report_rows, source=source)
    summary.notes.append(report_note(options.report))


def _print_summary(explainer: Explainer, options: argparse.Namespace, summary: _RunSummary) -> None:
    flags = dict(summary.flags.most_common())
    drifted = [] if summary.drift is None else json_rows(summary.drift[summary.drift["drifted"]])
    if options.json:
        counts = {"rows": summary.rows, "flagged_rows": summary.flagged_rows, "flags": flags, "drifted": drifted}
        print_json({"fit_id": explainer.fit_id, "out": str(options.out), **counts, "notes": summary.notes})
        return
    lines = list(summary.notes)
    for flag, rows in flags.items():
        verdict = ", with no verdict" if flag == BLANK else ""
        lines.append(f"Flagged {count_in_words(rows, 'row')} as {flag!r}{verdict}.")
    lines += [str(feature["description"]) for feature in drifted]
    lines.append(f"Wrote {summary.rows:,} rows to {options.out}, by fit {explainer.fit_id}")
    print(*map(printable, lines), sep="\n")


def _run(options: argparse.Namespace) -> None:
    if options.top_k is not None:
        check_positive_int("--top-k", options.top_k)
    on_dask = cluster.uses_dask(options)
    outputs = {"--out": None if on_dask else options.out, "--report": options.report}
    writing.check_files(outputs, [path for path in (options.saved, options.file, options.wording) if path])
    limit = {} if options.max_work is None else {"max_work": options.max_work}
    explainer = Explainer.load(options.saved, backend=options.backend, **limit)
    summary = _RunSummary()
    binned = [coding for coding in explainer.codebook if coding.edges]
    if binned and not any(coding.baseline and coding.baseline.value_range for coding in binned):
        summary.notes.append(
            "The saved fit is in format 1, so values that are out of range cannot be flagged. Fit and save it again."
        )
    if on_dask:
        _apply_on_dask(explainer, options, summary)
    else:
        _apply_to_file(explainer, options, summary)
    if options.report:
        _write_report(explainer, options, summary)
    _print_summary(explainer, options, summary)
