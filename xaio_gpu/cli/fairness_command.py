"""`xaio-gpu fairness`, which measures how a prediction treats the groups of some attributes."""

import argparse

import pandas as pd

from ..analyses.fairness.amounts import MEAN_NAMES, PREDICT_TYPES
from ..analyses.fairness.rates import RATE_NAMES
from ..common.formatting import share_in_words
from ..fairness import Fairness
from ..files import writing
from ..report.amount_audit_text import figure_format
from . import cluster, file_options, fit_options, shared_options
from .file_options import COLUMN_LIST, Commands, LoadedColumns
from .shared_options import several
from .terminal import aligned, json_rows, print_json, printable, report_note

MAX_PROXIES = 3  # that are printed for each attribute, unless the output is JSON


def _parse_pair(text: str) -> tuple[str, str]:
    """Return the attribute and the value in `COL=VALUE`."""
    name, _, value = text.partition("=")
    if not name or not value:
        raise argparse.ArgumentTypeError(f"{text!r} is not an attribute and a value, such as sex=male")
    return name, value


def add_command(commands: Commands) -> None:
    parser = shared_options.new_command(
        commands, "fairness", _run, "measure how a prediction treats the groups of some attributes"
    )
    parser.set_defaults(group=[], as_is=[])  # `fit_options.read_table` reads these options of other commands.
    shared_options.add_data_file(parser.add_argument)
    add = parser.add_argument_group("columns (lists take spaces or commas)").add_argument
    add("--sensitive", **COLUMN_LIST, required=True, help="the sensitive attributes, such as sex and age")
    add("--prediction", required=True, metavar="COL", help="the column of decisions, classes, scores or amounts")
    add("--truth", metavar="COL", help="the column of true classes or amounts, which errors need")
    add("--features", **COLUMN_LIST, help="columns that may be proxies, or account for a gap (default: all others)")
    add("--exclude", **COLUMN_LIST, help="columns that are not features")
    add("--id", metavar="COL", help="the column of row ids (default: one named id)")
    shared_options.add_count(add)
    add("--weight", metavar="COL", help="the column of survey or sampling weights")
    add = parser.add_argument_group("method").add_argument
    add("--predict-type", choices=PREDICT_TYPES, default="auto", help="how to read the prediction (default: auto)")
    add("--threshold", type=float, metavar="SCORE", help="a score at or above this predicts the class --high-scores")
    add(
        "--high-scores",
        metavar="CLASS",
        help="the class that high scores predict (default: the true class that goes with them)",
    )
    add("--favourable", metavar="CLASS", help="the class that people want (needed unless the names show it)")
    add(
        "--reference",
        **several("COL=GROUP"),
        type=_parse_pair,
        help="the group that the others are compared with (default: the one with the highest selection rate)",
    )
    add(
        "--intersect",
        **several("COL+COL"),
        help="attributes whose combined groups are audited too (default: every pair)",
    )
    add("--edges", **several("COL=N,N"), type=_parse_pair, help="bin edges for a numeric attribute, such as age=25,40")
    add(
        "--min-rows",
        type=int,
        default=30,
        metavar="N",
        help="the fewest rows that a group needs to be judged (default: 30)",
    )
    shared_options.add_backend(add)
    file_options.add_format_options(parser)
    cluster.add_scheduler_option(parser)
    add = parser.add_argument_group("output").add_argument
    add("--json", action="store_true", help="print the tables as JSON")
    file_options.add_page_option(add)


def _fit(loaded: LoadedColumns, options: argparse.Namespace) -> Fairness:
    file_table = loaded.file_table
    return Fairness(backend=options.backend).fit(
        loaded.df,
        file_options.find_columns(file_table, options.sensitive),
        options.truth and file_table.find(options.truth),
        loaded.targets[0],
        predict_type=options.predict_type,
        threshold=options.threshold,
        high_scores=options.high_scores,
        favourable=options.favourable,
        reference={file_table.find(name): group for name, group in options.reference},
        intersections=[file_options.find_columns(file_table, text.split("+")) for text in options.intersect] or True,
        min_rows=options.min_rows,
        bins={file_table.find(name): edges.split(",") for name, edges in options.edges},
        feature_cols=loaded.features,
        id_col=loaded.id,
        count_col=options.count and file_table.find(options.count),
        weight_col=options.weight and file_table.find(options.weight),
        spelling=loaded.spelling,
    )


def _group_table(groups: pd.DataFrame) -> str:
    keys = ["attribute", "group"]
    if groups["target_label"].nunique() > 1:
        keys.append("target_label")
    table = groups[[*keys, "rows"]]
    if means := [name for name in MEAN_NAMES if name in groups]:
        texts = {name: groups[name].map(figure_format(groups, name).number, na_action="ignore") for name in means}
        return aligned(table.assign(**texts), means)
    texts = {name: groups[name].map(share_in_words, na_action="ignore") for name in RATE_NAMES if name in groups}
    texts["ratio"] = groups["selection_rate_ratio"].map("{:.2f}".format, na_action="ignore")
    return aligned(table.assign(**texts, four_fifths=groups["four_fifths"]), list(texts))


def _paragraphs(fairness: Fairness) -> list[str]:
    """Return the summary, the table of groups, the strongest proxies and the caution."""
    proxies = fairness.proxies.groupby("attribute", sort=False).head(MAX_PROXIES).dropna()
    proxies = proxies.assign(strength=proxies["strength"].map(share_in_words))
    *findings, caution = map(printable, fairness.summary(with_gaps=True))
    paragraphs = [*findings, _group_table(fairness._groups_to_publish())]
    if len(proxies):
        paragraphs.append(f"The strongest proxies:\n{aligned(proxies, ['strength'])}")
    return [*paragraphs, caution]


def _run(options: argparse.Namespace) -> None:
    writing.check_files({"--report": options.report}, [options.file])
    options.target = [options.prediction]  # The file's reader finds the header by the target.
    also = [*options.sensitive, options.truth] if options.truth else options.sensitive
    loaded = fit_options.read_table(options, also)
    fairness = _fit(loaded, options)
    if options.report:
        fairness.report(options.report, source=file_options.describe_source(options.file, options.sheet))
        loaded.notes.append(report_note(options.report))
    if not options.json:
        print(*_paragraphs(fairness), fit_options.what_was_read(loaded, options), sep="\n\n")
        return
    criteria = [] if "mean" in fairness.groups else ["fairness_global_info", "fairness_info"]
    names = [*criteria, "groups", "gap_features", "proxies"]
    tables = {name: json_rows(getattr(fairness, name)) for name in names}
    print_json({"summary": fairness.summary(with_gaps=True), **tables, "notes": loaded.notes})
