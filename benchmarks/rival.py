"""Runs xaiographs 2.0.0 as a black box, in an environment of its own, because it pins old NumPy and scikit-learn."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

FIT = """
import json, time, numpy, pandas, xaiographs
df = pandas.read_csv("table.csv")
features = [name for name in df if name.startswith("f")]
start = time.perf_counter()
explainer = xaiographs.Explainer(importance_engine="LIDE", number_of_features=len(features))
explainer.fit(df=df, feature_cols=features, target_cols=["yes", "no"])
values = explainer.importance_values
seconds = time.perf_counter() - start
numpy.save("values.npy", values)
json.dump([seconds, list(explainer.top_features["feature"])], open("result.json", "w"))
"""
DEMO = """
from xaiographs import Explainer
from xaiographs.datasets import load_titanic_discretized
df, features, targets, _, _ = load_titanic_discretized()
Explainer(importance_engine="LIDE").fit(df=df, feature_cols=features, target_cols=targets)
"""


def install(folder: Path, packages: Sequence[str] = ("xaiographs==2.0.0",)) -> Path:
    """Return the Python of an environment with xaiographs or other packages, made on first use."""
    python = folder.resolve() / "bin" / "python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    subprocess.run([python, "-m", "pip", "install", "-q", *packages], check=True, capture_output=True)
    return python


def fit(python: Path, df: pd.DataFrame) -> tuple[float, list[str], np.ndarray]:
    """Return the seconds that xaiographs' fit takes, its order of the features, and its importance_values."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        df.to_csv(folder / "table.csv", index_label="id")
        subprocess.run([python, "-c", FIT], cwd=folder, check=True, capture_output=True)
        seconds, features = json.loads((folder / "result.json").read_text())
        return seconds, features, np.load(folder / "values.npy")


def demo(python: Path) -> None:
    """Import xaiographs and fit Titanic, as a whole process."""
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([python, "-c", DEMO], cwd=folder, check=True, capture_output=True)
