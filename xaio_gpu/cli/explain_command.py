"""`xaio-gpu explain`."""

import argparse
import json
from pathlib import Path

from ..explainer import Explainer, fit_of
from ..files import writing
from ..reasons.wording import read_wording
from ..report.findings import Findings
from ..results.global_tables import GLOBAL_TABLES
from . import cluster, file_options, fit_options, printed_findings
from .file_options import Commands, LoadedColumns
from .terminal import aligned, printable, records

TABLES = (
    "preparation",
    *GLOBAL_TABLES,
    "local_feature_value_explainability",
    "local_reliability",
)


def add_command(commands: Commands) -> None:
    """Register the command."""
    parser = commands.add_parser("explain", help="explain a column of a CSV, TSV, Parquet or Excel file")
    parser.set_defaults(run=_run)
    fit_options.add_fit_options(parser)
    add = parser.add_argument_group("output").add_argument
    add("--json", action="store_true", help="print the ranking as JSON")
    add("--out", type=Path, metavar="DIR", help="write all tables to this folder")
    add("--format", choices=writing.FORMATS, default="csv", help="of the tables (default: csv)")
    file_options.add_report_options(add)
    add("--save", type=Path, metavar="FILE", help="save the explainer, for `xaio-gpu apply`")
    add("--wording", type=Path, metavar="FILE", help="approved wording of reasons, to save with it")


def _write_outputs(explainer: Explainer, options: argparse.Namespace) -> list[str]:
    """Returns a sentence for each."""
    written = []
    if options.out:
        # Dask's per-row tables would have to come to this machine whole.
        names = [name for name in TABLES if not (cluster.wanted(options) and name.startswith("local"))]
        writing.write_tables(options.out, ((name, getattr(explainer, name)) for name in names), options.format)
        written.append(f"Wrote {len(names)} tables to {options.out}")
    if options.save:
        explainer.save(options.save)
        written.append(f"Saved the explainer to {options.save}, as fit {explainer.fit_id}")
        if explainer.holds_targets:
            written.append("That file holds every pattern's own target. Guard it as you would the data.")
    if options.report:
        ids = options.report_ids and file_options.ids_like(options.report_ids, explainer.sample(1).ids[0])
        data = file_options.on_record(options.file, options.sheet)
        explainer.report(options.report, ids, rows=options.report_rows, source=data)
        written.append(f"Wrote the report to {options.report}")
    return written


def _as_json(explainer: Explainer, notes: list[str]) -> str:
    result = {
        "engine": explainer.importance_engine,
        "backend": explainer.backend_used,
        "fit_id": explainer.fit_id,
        "fidelity": explainer.fidelity,
        "above_chance": [str(name) for name in explainer.chance_level().query("above_chance")["feature"]],
        "ranking": records(explainer.global_explainability),
        "preparation": records(explainer.preparation),
        "notes": notes,
    }
    return json.dumps(result, indent=2)


def _as_text(explainer: Explainer, found: LoadedColumns, options: argparse.Namespace, written: list[str]) -> str:
    reading = [fit_options.what_was_read(found, options), aligned(explainer.preparation)]
    findings = Findings(fit_of(explainer), is_anonymous=False)
    if not findings.has_findings:
        return "\n\n".join([printable(findings.nothing_found()), *reading, *written])
    return "\n\n".join([*reading, *printed_findings.of_a_fit(explainer), *written])


def _run(options: argparse.Namespace) -> None:
    explainer = fit_options.new_explainer(options)
    if options.out:
        writing.check_destination(options.out, TABLES, options.format, options.file)
    inputs = [path for path in (options.file, options.wording) if path]
    writing.check_files({"--save": options.save, "--report": options.report}, inputs)
    if options.wording:
        read_wording(options.wording)  # What is wrong with it whatever the fit shows now.
    found = fit_options.fit(explainer, options)
    explainer.wording = options.wording
    written = _write_outputs(explainer, options)
    print(_as_json(explainer, found.notes) if options.json else _as_text(explainer, found, options, written))
