"""The `xaio-gpu` command."""

import argparse
import platform
import sys
from collections.abc import Sequence

import numpy as np
import pandas as pd

from . import __version__, backends
from .datasets import load_titanic_discretized
from .explainer import Explainer


def _demo(options: argparse.Namespace) -> None:
    df, features, targets, _, _ = load_titanic_discretized()
    explainer = Explainer("LIDE", backend=options.backend).fit(df, features, targets)
    print(f"What decided survival on the Titanic? {len(df):,} passengers, {explainer.backend_used} back end.\n")
    print(explainer.global_explainability.to_string(index=False, float_format="%.3f"))

    explanation = explainer.explain()
    print(f"\nPassenger {explanation.ids[0]}, who survived:\n")
    print(f"{'all passengers':<28}{explanation.base_values[0]:>7.1%}")
    pushes = dict(zip(explanation.feature_names, explanation.values[0, :, 0], strict=True))
    for name in sorted(pushes, key=lambda name: -abs(pushes[name])):
        print(f"{f'  {name} = {df.at[0, name]!s}':<28}{pushes[name]:>+7.1%}")
    alike = explanation.base_values[0] + sum(pushes.values())
    print(f"{f'the {explanation.support[0]} passengers like her':<28}{alike:>7.1%}")


def _info(_: argparse.Namespace) -> None:
    print(
        f"xaio-gpu {__version__}, Python {platform.python_version()}, NumPy {np.__version__}, pandas {pd.__version__}"
    )
    for name, (works, detail) in backends.survey().items():
        print(f"{name:<6} {'works' if works else 'unavailable'}: {detail}")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    parser = argparse.ArgumentParser(prog="xaio-gpu", description="Explain tabular decisions from data alone.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    demo = commands.add_parser("demo", help="explain who survived the Titanic")
    demo.add_argument("--backend", choices=backends.NAMES, default="auto")
    demo.set_defaults(run=_demo)
    commands.add_parser("info", help="say which back ends work here, and why not").set_defaults(run=_info)
    options = parser.parse_args(arguments)
    try:
        options.run(options)
    except (ValueError, RuntimeError) as error:
        print(f"xaio-gpu: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
