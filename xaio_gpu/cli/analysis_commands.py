"""`xaio-gpu segments`, `gap` and `drift`."""

import argparse
import math
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import pandas as pd

from .. import backends
from ..analyses import drift
from ..analyses.gap.explain_gap import Gap, explain_gap
from ..analyses.segments import segment_table
from ..common.figures import share_in_words
from ..common.options import positive
from ..explainer import Explainer
from ..files import writing
from ..report.pages import analysis_pages
from . import cluster, feed_files, file_options, fit_options
from .file_options import Commands
from .terminal import aligned, print_json, printable, records


def _add_search_options(add: fit_options.AddArgument) -> None:
    add("--class", dest="target_class", metavar="CLASS", help="the class to follow (default: the yes of two)")
    add("--max-conditions", type=int, default=3, metavar="N", help="in a segment (default: 3)")
    add("--min-rows", type=int, default=20, metavar="N", help="in a segment (default: 20)")
    add("--segments", type=int, default=10, metavar="N", help="the most to list (default: 10)")
    add("--json", action="store_true", help="print the result as JSON")


def add_commands(commands: Commands) -> None:
    """Register them."""
    parser = commands.add_parser("segments", help="find the combinations of values whose target stands out")
    parser.set_defaults(run=_run_segments)
    fit_options.add_fit_options(parser)
    add = parser.add_argument_group("segments").add_argument
    add("--direction", choices=segment_table.SIGNS, default="both", help="of the target (default: both)")
    _add_search_options(add)

    parser = commands.add_parser("gap", help="split the gap between two groups or periods into mix and remainder")
    parser.set_defaults(run=_run_gap)
    fit_options.add_table_options(parser)
    add = parser.add_argument_group("the gap").add_argument
    add("--by", required=True, metavar="COL", help="the column that names the groups")
    add("--between", nargs=2, metavar=("FIRST", "SECOND"), help="two of its values, or periods such as 2024-05")
    _add_search_options(add)
    file_options.add_page_option(add)

    parser = commands.add_parser("drift", help="compare new rows with those of a saved explainer")
    parser.set_defaults(run=_run_drift, id=None, number_rows=True, keep=[], target=None)
    add = parser.add_argument
    add("saved", type=Path, metavar="FILE", help="what `explain --save` wrote")
    add("file", type=Path, metavar="NEW_DATA", help="CSV, TSV, Parquet or Excel, or a Parquet folder or pattern")
    add("--class", dest="target_class", metavar="CLASS", help="the class whose worth is followed")
    add("--backend", choices=backends.NAMES, default="auto")
    add("--json", action="store_true", help="print the result as JSON")
    file_options.add_page_option(add)
    file_options.add_options(parser)
    cluster.add_option(parser)


def _search_arguments(options: argparse.Namespace) -> dict[str, Any]:
    return {
        "max_conditions": positive("--max-conditions", options.max_conditions),
        "min_rows": positive("--min-rows", options.min_rows),
        "top": positive("--segments", options.segments),
    }


def _plain_condition(value: Hashable) -> object:
    """A range has null for an open end."""
    if not isinstance(value, pd.Interval):
        return None if value is None else str(value) if isinstance(value, float) and math.isinf(value) else value
    open_ends = (-math.inf, math.inf, pd.Timestamp.min, pd.Timestamp.max, pd.Timedelta.min, pd.Timedelta.max)
    low, high = (None if end in open_ends else end for end in (value.left, value.right))
    return {"low": low, "high": high, "closed": value.closed}


def _segment_records(table: pd.DataFrame) -> list[dict[str, object]]:
    conditions = [{str(name): _plain_condition(value) for name, value in one.items()} for one in table["conditions"]]
    return records(table.assign(conditions=pd.Series(conditions, dtype=object)))


def _numbered(sentences: pd.Series) -> str:
    return "\n".join(f"{number:>2}. {printable(sentence)}" for number, sentence in enumerate(sentences, 1))


def _run_segments(options: argparse.Namespace) -> None:
    explainer = fit_options.new_explainer(options)
    segment_table.SearchOptions.of(
        options.direction, features=options.top or segment_table.MAX_SEARCHED, **_search_arguments(options)
    )
    found = fit_options.fit(explainer, options)
    table = explainer.segments(options.target_class, direction=options.direction, **_search_arguments(options))
    if options.json:
        print_json({"fit_id": explainer.fit_id, "segments": _segment_records(table), "notes": found.notes})
        return
    answer = (
        _numbered(table["description"]) if len(table) else printable(segment_table.nothing_stands_out(explainer.target))
    )
    searched = printable(f"Searched: {', '.join(str(coding.name) for coding in explainer.codebook)}.")
    print(answer, f"{fit_options.what_was_read(found, options)}\n{searched}", sep="\n\n")


def _gap_as_json(gap: Gap) -> dict[str, object]:
    figures = ("by", "between", "gap", "gap_interval", "mix_interval", "remainder", "remainder_interval", "sentence")
    return {
        **{name: getattr(gap, name) for name in figures},
        **{name: records(getattr(gap, name)) for name in ("groups", "mix", "unmatched")},
        "segments": _segment_records(gap.segments),
        "left_out": {str(name): reason for name, reason in gap.left_out.items()},
    }


def _split(gap: Gap) -> str:
    figures = gap.figures
    lines = [
        [name, figures.change(size), *(figures.number(end, "+") for end in ends)] for name, size, ends in gap.steps()
    ]
    heads = ["part", "size", "low", "high"]
    return aligned(pd.DataFrame(lines, columns=heads), to_the_right=heads[1:])


def _run_gap(options: argparse.Namespace) -> None:
    writing.check_files({"--report": options.report}, [options.file])
    found = fit_options.read_table(options, [options.by])
    if len(found.targets) > 1:
        raise ValueError(f"--target is {found.targets}, but a gap is that of one column. Name one.")
    gap = explain_gap(
        found.df,
        found.targets[0],
        found.sheet.find(options.by),
        options.between,
        target_class=options.target_class,
        backend=options.backend,
        **fit_options.table_arguments(found, options),
        **_search_arguments(options),
    )
    if options.report:
        facts = {"Data": file_options.on_record(options.file, options.sheet), "Weighted by": options.weight}
        analysis_pages.write_gap(options.report, gap, facts)
        found.notes.append(f"Wrote the report to {options.report}")
    if options.json:
        print_json(_gap_as_json(gap) | {"notes": found.notes})
        return
    parts = [printable(gap.sentence)]
    if len(gap.mix):
        parts.append(_split(gap))
    if len(gap.segments) > 1:
        parts.append(_numbered(gap.segments["description"]))
    print(*parts, fit_options.what_was_read(found, options), sep="\n\n")


def _run_drift(options: argparse.Namespace) -> None:
    writing.check_files({"--report": options.report}, [options.saved, options.file])
    explainer = Explainer.load(options.saved, backend=options.backend)
    notes: list[str] = []
    if cluster.wanted(options):
        table = explainer.drift(feed_files.on_dask(explainer, options)[0], options.target_class)
    else:
        table = explainer.drift(
            feed_files.FeedChunks(explainer, options, notes).read(with_notes=True), options.target_class
        )
    if options.report:
        facts = {
            "New rows": file_options.on_record(options.file, options.sheet),
            "Saved fit": file_options.on_record(options.saved),
            "Fit": explainer.fit_id,
        }
        analysis_pages.write_drift(options.report, table, facts)
        notes.append(f"Wrote the report to {options.report}")
    if options.json:
        print_json({"fit_id": explainer.fit_id, "drift": records(table), "notes": notes})
        return
    sentences = "\n".join(map(printable, [*drift.drift_in_words(table), *notes]))
    shares = {name: table[name].map(share_in_words) for name in ("missing", "unseen", "out_of_range")}
    lines = pd.DataFrame({"feature": table["feature"], "psi": table["psi"].map("{:.2f}".format), **shares})
    print(sentences, aligned(lines, to_the_right=lines.columns[1:]), sep="\n\n")
