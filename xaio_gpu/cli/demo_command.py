"""`xaio-gpu demo`, which explains the Titanic's passengers and writes a report."""

import argparse
from pathlib import Path

from ..datasets import load_titanic_discretized
from ..explainer import Explainer
from ..explanation.waterfall import waterfalls
from . import printed_findings, shared_options
from .file_options import Commands


def add_command(commands: Commands) -> None:
    parser = shared_options.new_command(commands, "demo", _run, "explain who survived the Titanic, and write a report")
    add = parser.add_argument
    shared_options.add_backend(add)
    add(
        "--report",
        type=Path,
        default=Path("xaio-gpu-demo.html"),
        metavar="FILE",
        help="where to write the report (default: %(default)s)",
    )


def _run(options: argparse.Namespace) -> None:
    df, features, targets, _, _ = load_titanic_discretized()
    explainer = Explainer(backend=options.backend).fit(df, features, targets)
    findings = printed_findings.findings_of(explainer)
    print(f"What decided survival on the Titanic? {len(df):,} passengers, {explainer.backend_used} back end.\n")
    print(*printed_findings.paragraphs(explainer, findings), sep="\n\n")

    number_format = findings.number_format
    passenger = explainer.explain()[0]
    survived = 0  # the position of that class
    waterfall = waterfalls(passenger, [survived])[survived][0].rounded(number_format)
    lines = [
        ("all passengers", number_format.mean(waterfall.base)),
        *((f"  {step.name}", number_format.number(step.push, "+")) for step in waterfall.steps),
        ("passengers like her", number_format.mean(waterfall.worth)),
    ]
    print(f"\nPassenger {passenger.ids[0]}, who survived:\n")
    print(*(f"{name:<28}{figure:>7}" for name, figure in lines), sep="\n")
    explainer.report(options.report, rows=100, source="the Titanic's passengers, as the package ships them")
    print(f"\nWrote a report to open in a browser: {options.report.resolve()}")
