"""`xaio-gpu explain`, which fits a file, prints the findings, and writes the tables, the report and the saved fit."""

import argparse
from pathlib import Path

from ..explainer import Explainer
from ..files import writing
from ..reasons.wording import read_wording
from ..results.global_tables import GLOBAL_TABLES
from . import cluster, file_options, fit_options, printed_findings, shared_options
from .file_options import Commands, LoadedColumns
from .terminal import aligned, json_rows, print_json, printable, report_note

# The properties of an Explainer that `--out` writes.
TABLES = (
    "preparation",
    *GLOBAL_TABLES,
    "local_feature_value_explainability",
    "local_reliability",
)


def add_command(commands: Commands) -> None:
    parser = shared_options.new_command(commands, "explain", _run, "rank the features that drive a column of a file")
    fit_options.add_fit_options(parser)
    add = parser.add_argument_group("output").add_argument
    add("--json", action="store_true", help="print the result as JSON")
    add("--out", type=Path, metavar="DIR", help="write the result tables to this folder")
    add("--format", choices=writing.FORMATS, default="csv", help="the file format for --out (default: csv)")
    file_options.add_report_options(add)
    add("--save", type=Path, metavar="FILE", help="save the fit, for `xaio-gpu apply` and `xaio-gpu drift`")
    add("--wording", type=Path, metavar="FILE", help="a table of approved wording for reasons, to save with the fit")


def _write_outputs(explainer: Explainer, options: argparse.Namespace) -> list[str]:
    """Write the files that were asked for, and return the sentences that say so."""
    written = []
    if options.out:
        # Dask's per-row tables would have to come to this machine whole.
        names = [name for name in TABLES if not (cluster.uses_dask(options) and name.startswith("local"))]
        writing.write_tables(options.out, ((name, getattr(explainer, name)) for name in names), options.format)
        written.append(f"Wrote {len(names)} tables to {options.out}")
    if options.save:
        explainer.save(options.save)
        written.append(f"Saved the explainer to {options.save}, as fit {explainer.fit_id}")
        if explainer.holds_targets:
            written.append("The fitted rows' own targets can be read from that file. Guard it as you would the data.")
    if options.report:
        ids = options.report_ids and file_options.parse_report_ids(options.report_ids, explainer.sample(1).ids[0])
        data = file_options.describe_source(options.file, options.sheet)
        explainer.report(options.report, ids, rows=options.report_rows, source=data)
        written.append(report_note(options.report))
    return written


def _as_json(explainer: Explainer, notes: list[str]) -> dict[str, object]:
    return {
        "engine": explainer.importance_engine,
        "backend": explainer.backend_used,
        "fit_id": explainer.fit_id,
        "fidelity": explainer.fidelity,
        "above_chance": [str(name) for name in explainer.chance_level().query("above_chance")["feature"]],
        "ranking": json_rows(explainer.global_explainability),
        "preparation": json_rows(explainer.preparation),
        "notes": notes,
    }


def _as_text(explainer: Explainer, loaded: LoadedColumns, options: argparse.Namespace, written: list[str]) -> str:
    preparation = [fit_options.what_was_read(loaded, options), aligned(explainer.preparation)]
    findings = printed_findings.findings_of(explainer)
    if not findings.beats_chance:
        return "\n\n".join([printable(findings.nothing_found_sentence()), *preparation, *written])
    return "\n\n".join([*preparation, *printed_findings.paragraphs(explainer, findings), *written])


def _run(options: argparse.Namespace) -> None:
    explainer = fit_options.new_explainer(options)
    if options.out:
        writing.check_destination(options.out, TABLES, options.format, options.file)
    inputs = [path for path in (options.file, options.wording) if path]
    writing.check_files({"--save": options.save, "--report": options.report}, inputs)
    if options.wording:
        read_wording(options.wording)  # A faulty file should fail now, and not after the fit.
    loaded = fit_options.read_and_fit(explainer, options)
    explainer.wording = options.wording
    written = _write_outputs(explainer, options)
    if options.json:
        print_json(_as_json(explainer, loaded.notes))
    else:
        print(_as_text(explainer, loaded, options, written))
