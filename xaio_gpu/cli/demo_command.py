"""`xaio-gpu demo` and `xaio-gpu info`."""

import argparse
import platform
from pathlib import Path

import numpy as np
import pandas as pd

from .. import backends
from ..common.version import __version__
from ..datasets import load_titanic_discretized
from ..explainer import Explainer, fit_of
from ..explanation.waterfall import ways
from ..report.findings import Findings
from . import printed_findings
from .file_options import Commands


def add_commands(commands: Commands) -> None:
    """Register both commands."""
    demo = commands.add_parser("demo", help="explain who survived the Titanic")
    demo.add_argument("--backend", choices=backends.NAMES, default="auto")
    demo.add_argument(
        "--report", type=Path, default=Path("xaio-gpu-demo.html"), metavar="FILE", help="default: %(default)s"
    )
    demo.set_defaults(run=_demo)
    commands.add_parser("info", help="say which back ends work here, and why not").set_defaults(run=_info)


def _demo(options: argparse.Namespace) -> None:
    df, features, targets, _, _ = load_titanic_discretized()
    explainer = Explainer(backend=options.backend).fit(df, features, targets)
    print(f"What decided survival on the Titanic? {len(df):,} passengers, {explainer.backend_used} back end.\n")
    print(*printed_findings.of_a_fit(explainer), sep="\n\n")

    figures = Findings(fit_of(explainer), is_anonymous=False).figures
    explanation = explainer.explain()[0]
    way = ways(explanation, [0])[0][0].as_shown(figures)
    lines = [
        ("all passengers", figures.mean(way.base)),
        *((f"  {step.name}", figures.number(step.push, "+")) for step in way.steps),
        ("passengers like her", figures.mean(way.expected)),
    ]
    print(f"\nPassenger {explanation.ids[0]}, who survived:\n")
    print(*(f"{name:<28}{figure:>7}" for name, figure in lines), sep="\n")
    explainer.report(options.report, rows=100, source="the Titanic's passengers, as the package ships them")
    print(f"\nWrote a report to open in a browser: {options.report.resolve()}")


def _info(_: argparse.Namespace) -> None:
    print(
        f"xaio-gpu {__version__}, Python {platform.python_version()}, NumPy {np.__version__}, pandas {pd.__version__}"
    )
    for name, (works, detail) in backends.survey().items():
        print(f"{name:<6} {'works' if works else 'unavailable'}: {detail}")
