"""The part of the benchmark that explains rows the fit has not seen, with the default engine."""

import argparse
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import pandas as pd
from sklearn.ensemble import RandomForestClassifier

from xaio_gpu import Explainer

from . import workload
from .measure import duration, group_by, heading, line, ratio, timings

APPLY = """
import sys, xaio_gpu.cli, benchmarks.measure
status = xaio_gpu.cli.main(["apply", *sys.argv[1:]])
print(benchmarks.measure.peak_so_far())
sys.exit(status)
"""


def _compare(title, job, name, yardstick) -> None:
    ours, theirs = timings(job, yardstick)
    line(title, duration(ours), name, duration(theirs), f"{ratio(ours, theirs):.2f}")


def _apply(explainer: Explainer, new: pd.DataFrame) -> tuple[str, str, str]:
    with tempfile.TemporaryDirectory() as folder:
        saved, data, out = (Path(folder) / name for name in ("fit.xaio", "new.csv", "out.parquet"))
        explainer.save(saved)
        new.to_csv(data, index=False)
        start = time.perf_counter()
        command = [sys.executable, "-c", APPLY, saved, data, "--out", out, "--backend", "cpu"]
        printed = subprocess.check_output(command, cwd=Path(__file__).parents[1], text=True)
        return f"{len(new):,} rows", duration([time.perf_counter() - start]), printed.splitlines()[-1]


def run(options: argparse.Namespace) -> None:
    heading("New rows", "xaio_gpu", "Yardstick", "Its time", "Ratio")
    for width in (8, 12, 16):
        rows = options.rows(10**6 if width < 16 else 10**5)
        df = workload.table(rows * (11 if width == 8 else 2), width)
        features, history, new = list(df.columns[:width]), df[:rows], df[rows:].drop(columns="no")
        explainer = Explainer(number_of_features=width, backend="cpu").fit(history, features, "yes")
        codes = history[features].head(50_000).apply(lambda column: column.cat.codes).to_numpy()
        forest = RandomForestClassifier(random_state=0).fit(codes, history["yes"].head(50_000))
        predict, explain = partial(forest.predict, codes[:1]), explainer.explain
        if width > 8:
            unseen = new.iloc[[explain(new[:50]).support.argmin()]]
            _compare(f"one unseen pattern × {width}, history of {rows:,}", partial(explain, unseen), "forest", predict)
            continue
        some = new[:rows]
        _compare(f"{len(new):,} × 8", partial(explain, new), "group-by", partial(group_by, new, features, "yes"))
        yardstick = partial(group_by, some, features, "yes")
        _compare(f"reason codes and sentences for {rows:,} × 8", explain(some).reason_codes, "group-by", yardstick)
        _compare("one row × 8", partial(explain, new[:1]), "forest", predict)
        streamed = [_apply(explainer, part) for part in (some, new)]
    df = workload.table(options.rows(330_000), 12)
    fitted_rows = options.rows(300_000)
    fit = partial(Explainer(number_of_features=12, backend="cpu").fit, df[:fitted_rows], list(df.columns[:12]), "yes")
    fresh = df[fitted_rows:]
    _compare(f"{len(fresh):,} × 12, history of {fitted_rows:,}", partial(fit().explain, fresh), "that fit", fit)
    heading("`xaio-gpu apply`, CSV to Parquet", "Time", "Peak memory of the process")
    for cells in streamed:
        line(*cells)
