"""`xaio-gpu gap`, which says why two groups or periods differ."""

import argparse
import math
from functools import partial

import pandas as pd

from ..analyses.gap.explain_gap import MEASURES, Gap, explain_gap
from ..files import writing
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
        nargs="+",
        metavar="GROUP",
        help="two values of --by or more, such as May June or 2024-W19 2024-W20; or for dates one of day, week, "
        "month, quarter and year (not needed if it has just two values)",
    )
    add("--measure", choices=MEASURES, default="mean", help="what to compare of the target (default: mean)")
    add("--per", metavar="COL", help="divide the target's sum by this column's, as orders by visits")
    add_search_options(add)
    file_options.add_page_option(add)


def _as_json(gap: Gap) -> dict[str, object]:
    figures = {
        name: getattr(gap, name) for name in ("by", "between", "measure", "gap", "volume", "remainder", "sentence")
    }
    intervals = {f"{name}_interval": getattr(gap, f"{name}_interval") for name in ("gap", "volume", "mix", "remainder")}
    return {
        **figures,
        **{name: None if math.isnan(ends[0]) else ends for name, ends in intervals.items()},
        **{
            name: json_rows(getattr(gap, name))
            for name in ("groups", "volumes", "mix", "make_up", "unmatched", "changes")
        },
        "periods": json_rows(gap.periods.drop(columns="step")),
        "segments": json_segments(gap.segments),
        "left_out": {str(name): reason for name, reason in gap.left_out.items()},
    }


def _periods_table(gap: Gap) -> str:
    """Return a table of each period's figure, and the parts of the step that leads to it."""
    periods = gap.periods
    parts = ["gap", *(["volume"] if gap.measure == "total" else []), "mix", "remainder"]
    steps = {name: periods[name].map(partial(gap.number_format.number, sign="+"), na_action="ignore") for name in parts}
    values = periods["value"].map(gap.mean_format.mean, na_action="ignore")
    shown = pd.DataFrame({"period": periods["period"], "rows": periods["rows"], gap.measure: values, **steps})
    return aligned(
        shown.rename(columns={"gap": "step", "remainder": "like for like"}),
        [gap.measure, "step", "like for like", *parts],
    )


def _parts_table(gap: Gap) -> str:
    """Return a table of the gap's parts, each with its size and interval."""
    number_format = gap.number_format
    rows = [
        [name, number_format.change(size), *("" if math.isnan(end) else number_format.number(end, "+") for end in ends)]
        for name, size, ends in gap.steps()
    ]
    headings = ["part", "size", "low", "high"]
    return aligned(pd.DataFrame(rows, columns=headings), to_the_right=headings[1:])


def _run(options: argparse.Namespace) -> None:
    writing.check_files({"--report": options.report}, [options.file])
    loaded = fit_options.read_table(options, [name for name in (options.by, options.per) if name])
    if len(loaded.targets) > 1:
        raise ValueError(f"--target is {loaded.targets}, but a gap is that of one column. Name one.")
    gap = explain_gap(
        loaded.df,
        loaded.targets[0],
        loaded.file_table.find(options.by),
        options.between[0] if options.between and len(options.between) == 1 else options.between,
        measure=options.measure,
        per=options.per and loaded.file_table.find(options.per),
        target_class=options.target_class,
        backend=options.backend,
        **fit_options.table_arguments(loaded, options),
        **search_arguments(options),
    )
    if options.report:
        gap.report(options.report, source=file_options.describe_source(options.file, options.sheet))
        loaded.notes.append(report_note(options.report))
    if options.json:
        print_json(_as_json(gap) | {"notes": loaded.notes})
        return
    paragraphs = [printable(gap.sentence)]
    if len(gap.periods):
        paragraphs.append(_periods_table(gap))
    if len(gap.steps()) > 1:
        paragraphs.append(_parts_table(gap))
    if len(gap.segments) > 1:
        paragraphs.append(numbered_segments(gap.segments))
    print(*paragraphs, fit_options.what_was_read(loaded, options), sep="\n\n")
