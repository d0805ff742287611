"""The CPU benchmark, printed as the tables of docs/performance.md: python -m benchmarks.run"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from . import commands, default, fairness, new_rows, permutation, questions, rival, tree_shap, workload
from .measure import duration, fit_with_tables, group_by, heading, line, machine, peak_memory, ratio, timings
from .workload import TARGETS

ROOT = Path(__file__).resolve().parents[1]
fit = partial(fit_with_tables, backend="cpu")


def against_rival(options: argparse.Namespace) -> None:
    python = rival.install(options.rival)
    heading("Table, as text", "Engine", "xaio_gpu", "xaiographs", "Times faster", "Peak memory")
    for rows, width in [(50_000, 8), (10_000, 12)]:
        df = workload.table(options.rows(rows), width)
        features = list(df.columns[:width])
        df = df.assign(**{name: df[name].tolist() for name in features})
        seconds, order, expected = rival.fit(python, df)

        def job(engine, df=df, features=features):
            return fit(df, features, TARGETS, engine=engine).importance_values

        ours = fit(df, features, TARGETS).explain().feature_names
        difference = np.abs(job("LIDE")[:, [ours.index(name) for name in order]] - expected).max()
        if not difference < 1e-12:
            raise SystemExit(f"xaiographs' values differ from ours by {difference}.")
        for engine, title in (("direct", "default"), ("LIDE", "LIDE")):
            (times,) = timings(partial(job, engine))
            speed = f"{ratio([seconds], times):,.0f}"
            memory = peak_memory(partial(job, engine))
            line(f"{len(df):,} × {width}", title, duration(times), duration([seconds]), speed, memory)


def start_up(options: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, "-m", "xaio_gpu", "demo", "--report", f"{cache}/demo.html"]
        demo = partial(subprocess.run, command, env=os.environ | {"NUMBA_CACHE_DIR": cache}, cwd=ROOT, check=True)
        start = time.perf_counter()
        demo(capture_output=True)
        first = time.perf_counter() - start
        ours, theirs = timings(partial(demo, capture_output=True), partial(rival.demo, rival.install(options.rival)))
    heading("`xaio-gpu demo`, first run", "Later runs", "xaiographs: import and fit Titanic")
    line(duration([first]), duration(ours), duration(theirs))


def tables(options: argparse.Namespace) -> Iterator[tuple[str, pd.DataFrame, list[str], int]]:
    """Yield a title, a table, its targets and how many features to explain. Every other column is a candidate."""
    for rows, width in [(10**7, 8), (10**6, 8), (10**6, 12), (10**5, 16), (10**4, 20), (2000, 24)]:
        df = workload.table(options.rows(rows), width)
        yield f"{len(df):,} × {width}", df, TARGETS, width

    if options.data.is_dir():
        df = pd.read_csv(options.data / "mushroom.csv", dtype="category").head(options.rows(8124))
        poisonous = (df.pop("target") == "p").astype(np.int8)
        yield f"Mushroom, {len(df):,} × 21", df.assign(yes=poisonous, no=1 - poisonous), TARGETS, 21

    df, chance, rng = workload.population(options.rows(10**6), 12)
    yield (
        f"{len(df):,} × 12, probabilities",
        df.assign(yes=chance.astype(float), no=1 - chance.astype(float)),
        TARGETS,
        12,
    )
    df, classes = workload.with_classes(options.rows(10**6), 12, 10)
    yield f"{len(df):,} × 12, 10 classes", df, classes, 12

    df = workload.with_wide_feature(options.rows(5 * 10**6), options.rows(30_000))
    yield f"{len(df):,} × 8, one feature of {df['f7'].nunique():,} levels", df, TARGETS, 8

    df = workload.table(options.rows(10**6), 8)
    noise = pd.DataFrame({f"n{j}": rng.integers(0, 2 + j % 5, len(df), np.int8) for j in range(492)})
    yield f"{len(df):,} × 8, selected from 500", pd.concat([df, noise], axis=1), TARGETS, 8


def against_group_by(options: argparse.Namespace) -> None:
    heading("Table", "xaio_gpu", "One group-by", "Group-bys", "One thread ÷ all", "Peak memory")
    for title, df, targets, width in tables(options):
        features = [name for name in df if name not in targets]
        job = partial(fit, df, features, targets, width)
        ours, alone, yardstick = timings(
            job, partial(job, threads=1), partial(group_by, df, features[:width], targets[0])
        )
        cost = f"{float(f'{ratio(ours, yardstick):.2g}'):,g}"
        line(title, duration(ours), duration(yardstick), cost, f"{ratio(alone, ours):.2f}", peak_memory(job))


def against_qcut(options: argparse.Namespace) -> None:
    rng, rows = np.random.default_rng(0), options.rows(10**7)
    df = pd.DataFrame({j: rng.lognormal(size=rows) if j % 4 else rng.integers(0, 10**5, rows) for j in range(8)})
    df["churn"] = (rng.random(rows) < 1 / (1 + df[1])).astype(np.int8)
    job = partial(fit, df, list(range(8)), "churn")
    ours, theirs = timings(job, lambda: [pd.qcut(df[j], 5, duplicates="drop") for j in range(8)])
    heading("Raw numbers", "The whole fit", "`pandas.qcut` alone", "Ratio", "Peak memory")
    line(f"{rows:,} × 8", duration(ours), duration(theirs), f"{ratio(ours, theirs):.2f}", peak_memory(job))


def on_dask(options: argparse.Namespace) -> None:
    from . import cluster  # The other parts run without Dask.

    cluster.run(options)


PARTS = {
    "rival": against_rival,
    "start-up": start_up,
    "group-by": against_group_by,
    "qcut": against_qcut,
    "default": default.run,
    "permutation": permutation.run,
    "tree-shap": tree_shap.run,
    "dask": on_dask,
    "new-rows": new_rows.run,
    "commands": commands.run,
    "questions": questions.run,
    "fairness": fairness.run,
    "report": questions.against_a_fit,
}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies every table's rows")
    parser.add_argument("--rival", type=Path, default=ROOT / "build" / "xaiographs", help="where to install xaiographs")
    parser.add_argument("--subgroups", type=Path, default=ROOT / "build" / "pysubgroup", help="the same for pysubgroup")
    parser.add_argument("--data", type=Path, default=ROOT.parent / "shared" / "data", help="the real tables' folder")
    options = parser.parse_args(arguments)
    options.rows = lambda rows: max(20, int(rows * options.scale))
    print(machine())
    for part in options.only:
        PARTS[part](options)


if __name__ == "__main__":
    main()
