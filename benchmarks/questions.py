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


def against_pysubgroup(options: argparse.Namespace) -> None:
    df = workload.table(options.rows(100_000), 8).drop(columns="no")
    theirs, best = _by_pysubgroup(rival.install(options.subgroups, ["pysubgroup==0.9.0", "pandas<3"]), df)
    search = partial(Explainer(backend="cpu").fit(df, target_cols="yes").segments, direction="high")
    (ours,) = timings(search)
    heading("Segments", "xaio_gpu", "pysubgroup", "Ratio", "The first one's quality", "pysubgroup's")
    qualities = (f"{_quality(df, conditions):.4f}" for conditions in (search()["conditions"][0], best))
    line(f"{len(df):,} × 8, depth 3", duration(ours), duration(theirs), f"{ratio(ours, theirs):.2f}", *qualities)


def _with_amounts(df: pd.DataFrame, every: int) -> pd.DataFrame:
    """Return the table with every so many features turned into amounts that hardly repeat."""
    rng = np.random.default_rng(1)
    return df.assign(**{name: df[name].cat.codes + rng.normal(0, 0.4, len(df)) for name in df.columns[:-1:every]})


def _costs(both: pd.DataFrame, month: pd.Categorical) -> list[str]:
    """Return the times of a fit and of `explain`, and what each question costs in those. The second half is new."""
    df, new = both[: month.size], both[month.size :]
    fit = partial(Explainer(backend="cpu").fit, df, target_cols="yes")
    explainer = Explainer(backend="cpu").fit(df, target_cols="yes")
    gap = partial(explain_gap, df.assign(month=month), "yes", "month", ("May", "June"), backend="cpu")
    fits, gaps, searches = timings(fit, gap, explainer.segments, seconds=12)
    features = new.drop(columns="yes")
    explains, *drifts = timings(
        lambda: explainer.explain(features).values, partial(explainer.drift, features), partial(explainer.drift, new)
    )
    in_fits = (f"{ratio(times, fits):.2f}" for times in (gaps, searches))
    return [duration(fits), *in_fits, duration(explains), *(f"{ratio(times, explains):.2f}" for times in drifts)]


def against_ourselves(options: argparse.Namespace) -> None:
    rows = options.rows(100_000)
    labels = workload.table(2 * rows, 30).drop(columns="no")
    leaning = (0.3 + 0.1 * labels["f1"].cat.codes + 0.05 * labels["f3"].cat.codes)[:rows]
    month = pd.Categorical(np.where(np.random.default_rng(0).random(rows) < leaning, "June", "May"))
    tables = {"labels": labels, "a third amounts": _with_amounts(labels, 3), "amounts": _with_amounts(labels, 1)}
    heading(f"{rows:,} × 30", "A fit", "Gap", "Segments", "`explain`", "Drift", "Drift with the target")
    for title, both in tables.items():
        line(title, *_costs(both, month))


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
