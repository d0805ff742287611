"""`xaio-gpu demo` and `xaio-gpu info`."""

import argparse
import platform
from pathlib import Path

import numpy as np
import pandas as pd

from .. import __version__, backends
from ..datasets import load_titanic_discretized
from ..explainer import Explainer
from ..results.verdict import how_faithful
from .source import Commands
from .text import aligned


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
    print(aligned(explainer.global_explainability))
    print(f"\n{how_faithful(explainer.target, explainer.fidelity, explainer.chance_level())}")

    explanation = explainer.explain()[0]
    print(f"\nPassenger {explanation.ids[0]}, who survived:\n")
    print(f"{'all passengers':<28}{explanation.base_values[0]:>7.1%}")
    pushes = dict(zip(explanation.feature_names, explanation.values[0, :, 0], strict=True))
    for name in sorted(pushes, key=lambda name: -abs(pushes[name])):
        print(f"{f'  {name} = {df.at[0, name]!s}':<28}{pushes[name]:>+7.1%}")
    print(f"{'passengers like her':<28}{explanation.base_values[0] + sum(pushes.values()):>7.1%}")
    explainer.report(options.report, rows=100)
    print(f"\nWrote a report to open in a browser: {options.report.resolve()}")


def _info(_: argparse.Namespace) -> None:
    print(
        f"xaio-gpu {__version__}, Python {platform.python_version()}, NumPy {np.__version__}, pandas {pd.__version__}"
    )
    for name, (works, detail) in backends.survey().items():
        print(f"{name:<6} {'works' if works else 'unavailable'}: {detail}")
