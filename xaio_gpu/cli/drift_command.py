"""`xaio-gpu drift`, which compares new rows with those of a saved explainer."""

import argparse
import itertools

import pandas as pd

from ..analyses.drift.drift_page import write_drift
from ..common.formatting import share_in_words
from ..explainer import Explainer
from ..files import writing
from ..text.periods import LENGTHS
from . import cluster, feed_files, file_options, shared_options
from .file_options import Commands
from .terminal import aligned, json_rows, print_json, printable, report_note


def add_command(commands: Commands) -> None:
    parser = shared_options.new_command(
        commands, "drift", _run, "say which columns of new rows have drifted since a saved fit"
    )
    parser.set_defaults(id=None, number_rows=True, target=None, watches_all_columns=True)  # for `feed_files`
    add = parser.add_argument
    shared_options.add_saved_fit_and_new_rows(add)
    add(
        "--class", dest="target_class", metavar="CLASS", help="the class on whose chance the drift's effect is measured"
    )
    add("--by", metavar="COL", help="a column of groups or dates, to compare each group or period with the fit")
    add("--period", choices=LENGTHS, help="how to divide the dates of --by (default: into at most 24 periods)")
    shared_options.add_backend(add)
    add("--json", action="store_true", help="print the result as JSON")
    file_options.add_page_option(add)
    file_options.add_format_options(parser)
    cluster.add_scheduler_option(parser)


def _columns_table(table: pd.DataFrame) -> str:
    """Return each column's PSI, and its shares of odd values."""
    shares = {name: table[name].map(share_in_words) for name in ("missing", "unseen", "out_of_range")}
    shown = pd.DataFrame({"feature": table["feature"], "psi": table["psi"].map("{:.2f}".format), **shares})
    return aligned(shown, to_the_right=shown.columns[1:])


def _run(options: argparse.Namespace) -> None:
    writing.check_files({"--report": options.report}, [options.saved, options.file])
    explainer = Explainer.load(options.saved, backend=options.backend)
    notes: list[str] = []
    options.keep = [] if options.by is None else [options.by]
    if cluster.uses_dask(options):
        new_rows, _, kept = feed_files.read_on_dask(explainer, options)
    else:
        chunks = feed_files.FeedChunks(explainer, options, notes)
        parts = chunks.read(with_notes=True)
        new_rows = itertools.chain(list(itertools.islice(parts, 1)), parts)  # The first tells the columns' names.
        kept = chunks.keep
    table = explainer.drift(new_rows, options.target_class, by=next(iter(kept), None), period=options.period)
    if options.report:
        facts = {
            "New rows": file_options.describe_source(options.file, options.sheet),
            "Saved fit": file_options.describe_source(options.saved),
            "Fit": explainer.fit_id,
        }
        write_drift(options.report, table, facts)
        notes.append(report_note(options.report))
    if options.json:
        totals, columns = json_rows(table.totals), json_rows(table)
        print_json({"fit_id": explainer.fit_id, "totals": totals, "drift": columns, "notes": notes})
        return
    paragraphs = ["\n".join(map(printable, [*table.sentences, *notes]))]
    if options.by is None:
        paragraphs.append(_columns_table(table[table["psi"].notna()]))
    print(*paragraphs, sep="\n\n")
