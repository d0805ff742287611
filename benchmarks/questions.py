"""The part of the benchmark on segments, gaps, drift and the report. pysubgroup needs an older NumPy, so runs apart."""

import argparse
import json
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from xaio_gpu import Explainer, explain_gap

from . import rival, workload
from .measure import duration, heading, line, ratio, timings

REAL_TABLES = [("telco_churn", "Churn"), ("adult_train", "class"), ("diamonds", "price"), ("diamonds", "cut")]
SUBGROUPS = """
import json, time, pandas, pysubgroup
df = pandas.read_csv("table.csv")
seconds = []
for _ in range(6):
    start = time.perf_counter()
    selectors = pysubgroup.create_selectors(df, ignore=["yes"])
    quality = pysubgroup.StandardQF(0.5)
    task = pysubgroup.SubgroupDiscoveryTask(df, pysubgroup.BinaryTarget("yes", 1), selectors, quality, 10, depth=3)
    best = pysubgroup.DFS().execute(task).results[0][1]
    seconds.append(time.perf_counter() - start)
json.dump([seconds[1:], {one.attribute_name: one.attribute_value for one in best.selectors}], open("result.json", "w"))
"""


def _by_pysubgroup(python: Path, df: pd.DataFrame) -> tuple[list[float], dict[str, str]]:
    """Return the times of pysubgroup's exhaustive search, and its best segment."""
    with tempfile.TemporaryDirectory() as folder:
        df.to_csv(Path(folder) / "table.csv", index=False)
        subprocess.run([python, "-c", SUBGROUPS], cwd=folder, check=True, capture_output=True)
        return json.loads((Path(folder) / "result.json").read_text())


def _quality(df: pd.DataFrame, conditions: dict[str, str]) -> float:
    """Return pysubgroup's quality of a segment: the root of its share of the rows, times its mean's excess."""
    inside = np.all([df[name] == value for name, value in conditions.items()], axis=0)
    return np.sqrt(inside.mean()) * (df["yes"][inside].mean() - df["yes"].mean())


def _compare(title, job, name, yardstick) -> None:
    ours, theirs = timings(job, yardstick)
    line(title, duration(ours), name, duration(theirs), f"{ratio(ours, theirs):.2f}")


def against_pysubgroup(options: argparse.Namespace) -> None:
    df = workload.table(options.rows(100_000), 8).drop(columns="no")
    theirs, best = _by_pysubgroup(rival.install(options.subgroups, ["pysubgroup==0.9.0", "pandas<3"]), df)
    search = partial(Explainer(backend="cpu").fit(df, target_cols="yes").segments, direction="high")
    (ours,) = timings(search)
    heading("Segments", "xaio_gpu", "pysubgroup", "Ratio", "The first one's quality", "pysubgroup's")
    qualities = (f"{_quality(df, conditions):.4f}" for conditions in (search()["conditions"][0], best))
    line(f"{len(df):,} × 8, depth 3", duration(ours), duration(theirs), f"{ratio(ours, theirs):.2f}", *qualities)


def against_ourselves(options: argparse.Namespace) -> None:
    rows = options.rows(100_000)
    both = workload.table(2 * rows, 8).drop(columns="no")
    df = both[:rows]
    leans_to_june = np.random.default_rng(0).random(rows) < 0.3 + 0.1 * df["f1"].cat.codes + 0.05 * df["f3"].cat.codes
    by_month = df.assign(month=pd.Categorical(np.where(leans_to_june, "June", "May")))
    fit = partial(Explainer(backend="cpu").fit, df, target_cols="yes")
    heading("Question", "xaio_gpu", "Yardstick", "Its time", "Ratio")
    gap = partial(explain_gap, by_month, "yes", "month", ("May", "June"), backend="cpu")
    _compare(f"`explain_gap`, {rows:,} × 8", gap, "a fit", fit)
    explainer = fit()
    new = both[rows:].drop(columns="yes")
    _compare(f"`drift`, {rows:,} × 8", partial(explainer.drift, new), "`explain`", partial(explainer.explain, new))


def against_a_fit(options: argparse.Namespace) -> None:
    """Time the report against the fit. Each report is the first of its fit, so it pays for computing the fidelity."""
    tables = {
        f"{rows:,} × 8": (workload.table(rows, 8).drop(columns="no"), "yes")
        for rows in map(options.rows, (10**5, 10**6))
    }
    for name, target in REAL_TABLES if options.data.is_dir() else ():
        tables[f"{name}, `{target}`"] = pd.read_csv(options.data / f"{name}.csv"), target
    heading("Table", "The report", "The fit", "Ratio")
    with tempfile.TemporaryDirectory() as folder:
        for title, (df, target) in tables.items():
            explainer = Explainer(backend="cpu")
            jobs = partial(explainer.fit, df, target_cols=target), partial(explainer.report, Path(folder) / "page.html")
            fits, reports = timings(*jobs)
            line(title, duration(reports), duration(fits), f"{ratio(reports, fits):.2f}")


def run(options: argparse.Namespace) -> None:
    against_pysubgroup(options)
    against_ourselves(options)
