"""The part of the benchmark on fairness, beside xaiographs and Fairlearn. It fails if their scores differ from ours."""

import argparse
import json
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from xaio_gpu import Fairness

from . import rival, workload
from .measure import duration, heading, line, ratio, timings

ATTRIBUTES = ["f1", "f2", "f3"]
SCORES = ["independence_score", "separation_score", "sufficiency_score"]
RATES = ["selection_rate", "true_positive_rate", "false_positive_rate", "precision"]
XAIOGRAPHS = f"""
import json, time, pandas, xaiographs
df = pandas.read_csv("table.csv")
start = time.perf_counter()
fairness = xaiographs.Fairness()
fairness.fit(df, {ATTRIBUTES}, "truth", "prediction")
scores = fairness.fairness_info[{SCORES}].to_numpy().tolist()
json.dump([time.perf_counter() - start, scores], open("result.json", "w"))
"""


def _table(rows: int) -> pd.DataFrame:
    """Return seven features of text, and the columns `truth` and `prediction` of 0 and 1."""
    df, chance, rng = workload.population(rows, 7)
    labels = {name: (rng.random(rows) < chance).astype(np.int64) for name in ("truth", "prediction")}
    return pd.DataFrame({name: df[name].tolist() for name in df} | labels)


def _scores(df: pd.DataFrame) -> pd.DataFrame:
    return Fairness(backend="cpu").fit(df, ATTRIBUTES, "truth", "prediction").fairness_info[SCORES]


def _rates(df: pd.DataFrame) -> pd.DataFrame:
    fairness = Fairness(backend="cpu").fit(df, ATTRIBUTES, "truth", "prediction", intersections=False, favourable=1)
    return fairness.groups.sort_values(["attribute", "group"])[RATES]


def _by_xaiographs(python: Path, df: pd.DataFrame) -> tuple[float, np.ndarray]:
    with tempfile.TemporaryDirectory() as folder:
        df.to_csv(Path(folder) / "table.csv", index=False)
        subprocess.run([python, "-c", XAIOGRAPHS], cwd=folder, check=True, capture_output=True)
        seconds, scores = json.loads((Path(folder) / "result.json").read_text())
    return seconds, np.array(scores)


def _by_fairlearn(df: pd.DataFrame) -> tuple[float, np.ndarray]:
    from fairlearn import metrics
    from sklearn.metrics import precision_score

    functions = {name: getattr(metrics, name, precision_score) for name in RATES}
    frame = partial(metrics.MetricFrame, metrics=functions, y_true=df["truth"], y_pred=df["prediction"])
    start = time.perf_counter()
    rates = [frame(sensitive_features=df[name]).by_group for name in ATTRIBUTES]
    return time.perf_counter() - start, np.vstack(rates)


def run(options: argparse.Namespace) -> None:
    df = _table(options.rows(10**6))
    heading(f"{len(df):,} rows, three attributes", "xaio_gpu", "Rival", "Its time", "Times faster")
    for title, job, name, (seconds, expected) in [
        ("the three criteria", _scores, "xaiographs", _by_xaiographs(rival.install(options.rival), df)),
        ("four rates by group", _rates, "Fairlearn", _by_fairlearn(df)),
    ]:
        difference = np.nanmax(np.abs(job(df).to_numpy(float) - expected))
        if not difference < 1e-12:
            raise SystemExit(f"The figures of {name} differ from ours by {difference}.")
        (times,) = timings(partial(job, df))
        line(title, duration(times), name, duration([seconds]), f"{ratio([seconds], times):,.0f}")
