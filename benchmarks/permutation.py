"""The part of the benchmark that sets permutation importance against scikit-learn's, both on all cores."""

import argparse
from functools import partial

import numpy as np
import pandas as pd
from sklearn import inspection
from sklearn.ensemble import RandomForestClassifier

from xaio_gpu import permutation_importance

from . import workload
from .measure import duration, heading, line, peak_memory, ratio, timings


def run(options: argparse.Namespace) -> None:
    heading(
        "100-tree forest, 10 repeats", "xaio_gpu", "scikit-learn", "Times faster", "Largest difference", "Peak memory"
    )
    rng = np.random.default_rng(0)
    for title, rows, continuous in [("", 50_000, False), (", continuous", 10_000, True)]:
        rows = max(100, options.rows(rows))
        df = workload.table(2 * rows, 8)
        X = pd.DataFrame(
            {name: df[name].cat.codes + (rng.random(len(df)) if continuous else 0) for name in df.columns[:8]}
        )
        forest = RandomForestClassifier(random_state=0, n_jobs=-1).fit(X[rows:], df["yes"][rows:])
        case, results = (forest, X[:rows], df["yes"][:rows]), {}
        ours = partial(permutation_importance, *case, metric="accuracy", n_repeats=10)

        def theirs(case=case, results=results):
            return results.setdefault("mean", inspection.permutation_importance(*case, n_repeats=10).importances_mean)

        mine, other = timings(ours, theirs)
        difference = np.abs(ours().set_index("feature")["importance"][X.columns] - results["mean"]).max()
        speed = f"{ratio(other, mine):.3g}"
        line(f"{rows:,} × 8{title}", duration(mine), duration(other), speed, f"{difference:.4f}", peak_memory(ours))
    X = pd.DataFrame(rng.random((options.rows(10**6), 8)))
    job = partial(permutation_importance, lambda X: X[0] + X[1], X, X[0], metric="rmse", n_repeats=10)
    line(f"{len(X):,} × 8, continuous, a plain function", duration(timings(job)[0]), "", "", "", peak_memory(job))
