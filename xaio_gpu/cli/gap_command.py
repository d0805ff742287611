"""`xaio-gpu gap`, which says why two groups or periods differ."""

import argparse

import pandas as pd

from ..analyses.gap.explain_gap import Gap, explain_gap
from ..files import writing
from ..report.pages import analysis_pages
from . import file_options, fit_options, shared_options
from .file_options import Commands
from .segments_command import add_search_options, json_segments, numbered_segments, search_arguments
from .terminal import aligned, json_rows, print_json, printable, report_note


def add_command(commands: Commands) -> None:
    parser = shared_options.new_command(
        commands, "gap", _run, "say why the target differs between two groups or periods"
    )
    fit_options.add_table_options(parser)
    add = parser.add_argument_group("the gap").add_argument
    add("--by", required=True, metavar="COL", help="the column that names the groups")
    add(
        "--between",
        nargs=2,
        metavar=("FIRST", "SECOND"),
        help="two values of --by, or two periods such as 2024-05 (not needed if it has just two values)",
    )
    add_search_options(add)
    file_options.add_page_option(add)


def _as_json(gap: Gap) -> dict[str, object]:
    fields = ("by", "between", "gap", "gap_interval", "mix_interval", "remainder", "remainder_interval", "sentence")
    return {
        **{name: getattr(gap, name) for name in fields},
        **{name: json_rows(getattr(gap, name)) for name in ("groups", "mix", "unmatched")},
        "segments": json_segments(gap.segments),
        "left_out": {str(name): reason for name, reason in gap.left_out.items()},
    }


def _parts_table(gap: Gap) -> str:
    """Return a table of the gap's parts, each with its size and interval."""
    number_format = gap.number_format
    rows = [
        [name, number_format.change(size), number_format.number(low, "+"), number_format.number(high, "+")]
        for name, size, (low, high) in gap.steps()
    ]
    headings = ["part", "size", "low", "high"]
    return aligned(pd.DataFrame(rows, columns=headings), to_the_right=headings[1:])


def _run(options: argparse.Namespace) -> None:
    writing.check_files({"--report": options.report}, [options.file])
    loaded = fit_options.read_table(options, [options.by])
    if len(loaded.targets) > 1:
        raise ValueError(f"--target is {loaded.targets}, but a gap is that of one column. Name one.")
    gap = explain_gap(
        loaded.df,
        loaded.targets[0],
        loaded.file_table.find(options.by),
        options.between,
        target_class=options.target_class,
        backend=options.backend,
        **fit_options.table_arguments(loaded, options),
        **search_arguments(options),
    )
    if options.report:
        facts = {"Data": file_options.describe_source(options.file, options.sheet), "Weighted by": options.weight}
        analysis_pages.write_gap(options.report, gap, facts)
        loaded.notes.append(report_note(options.report))
    if options.json:
        print_json(_as_json(gap) | {"notes": loaded.notes})
        return
    paragraphs = [printable(gap.sentence)]
    if len(gap.mix):
        paragraphs.append(_parts_table(gap))
    if len(gap.segments) > 1:
        paragraphs.append(numbered_segments(gap.segments))
    print(*paragraphs, fit_options.what_was_read(loaded, options), sep="\n\n")
