"""`xaio-gpu drift`, which compares new rows with those of a saved explainer."""

import argparse

import pandas as pd

from ..analyses import drift
from ..common.formatting import share_in_words
from ..explainer import Explainer
from ..files import writing
from ..report.pages import analysis_pages
from . import cluster, feed_files, file_options, shared_options
from .file_options import Commands
from .terminal import aligned, json_rows, print_json, printable, report_note


def add_command(commands: Commands) -> None:
    parser = shared_options.new_command(
        commands, "drift", _run, "say which features of new rows have drifted since a saved fit"
    )
    parser.set_defaults(id=None, number_rows=True, keep=[], target=None)  # `feed_files` reads these options of apply.
    add = parser.add_argument
    shared_options.add_saved_fit_and_new_rows(add)
    add(
        "--class", dest="target_class", metavar="CLASS", help="the class on whose chance the drift's effect is measured"
    )
    shared_options.add_backend(add)
    add("--json", action="store_true", help="print the result as JSON")
    file_options.add_page_option(add)
    file_options.add_format_options(parser)
    cluster.add_scheduler_option(parser)


def _run(options: argparse.Namespace) -> None:
    writing.check_files({"--report": options.report}, [options.saved, options.file])
    explainer = Explainer.load(options.saved, backend=options.backend)
    notes: list[str] = []
    if cluster.uses_dask(options):
        new_rows = feed_files.read_on_dask(explainer, options)[0]
    else:
        new_rows = feed_files.FeedChunks(explainer, options, notes).read(with_notes=True)
    table = explainer.drift(new_rows, options.target_class)
    if options.report:
        facts = {
            "New rows": file_options.describe_source(options.file, options.sheet),
            "Saved fit": file_options.describe_source(options.saved),
            "Fit": explainer.fit_id,
        }
        analysis_pages.write_drift(options.report, table, facts)
        notes.append(report_note(options.report))
    if options.json:
        print_json({"fit_id": explainer.fit_id, "drift": json_rows(table), "notes": notes})
        return
    sentences = "\n".join(map(printable, [*drift.drift_in_words(table), *notes]))
    shares = {name: table[name].map(share_in_words) for name in ("missing", "unseen", "out_of_range")}
    shown = pd.DataFrame({"feature": table["feature"], "psi": table["psi"].map("{:.2f}".format), **shares})
    print(sentences, aligned(shown, to_the_right=shown.columns[1:]), sep="\n\n")
