"""The part of the benchmark that fits with the default engine."""

import argparse
import time
from collections.abc import Iterator
from functools import partial
from unittest import mock

import numpy as np
import pandas as pd

from xaio_gpu import Explainer
from xaio_gpu.selection import feature_selection

from . import peer, real, workload
from .measure import duration, fit_with_tables, group_by, heading, line, peak_memory, ratio, timings
from .workload import TARGETS

fit = partial(fit_with_tables, engine="direct", backend="cpu")


def _raw_tables(options: argparse.Namespace) -> Iterator[tuple[str, pd.DataFrame, pd.Series]]:
    names = ("telco", "bikes", "adult", "diamonds") if options.data.is_dir() else ()
    for name, (x, y) in ({name: real.case(name, options.data) for name in names} | real.r_tables()).items():
        rows = options.rows(len(x))
        yield name, x.head(rows), y.head(rows)
    yield "applicants", *real.wide_applicants(options.rows(20_000), 100)
    yield "applicants", *real.noisy_applicants(options.rows(10**6))


def against_a_booster(options: argparse.Namespace) -> None:
    heading("Raw table", "xaio_gpu", "XGBoost with WOODELF", "Times faster", "Peak memory", "`fidelity` adds")
    for name, x, y in _raw_tables(options):

        def job(x=x, y=y):
            return Explainer(backend="cpu").fit(x, y).explain().values

        def with_fidelity(x=x, y=y):
            return Explainer(backend="cpu").fit(x, y).fidelity

        ours, judged, theirs = timings(job, with_fidelity, partial(peer.shap_values, x, y))
        title = f"{name}, {len(x):,} × {x.shape[1]}"
        faster = f"{ratio(theirs, ours):.1f}"
        line(title, duration(ours), duration(theirs), faster, peak_memory(job), f"{ratio(judged, ours) - 1:.1f} fits")


def _coded_tables(options: argparse.Namespace) -> list[tuple[str, pd.DataFrame, list[str]]]:
    shapes = [(50_000, 8), (10**7, 8), (10**6, 12), (10**5, 16), (10**4, 20), (2000, 24)]
    plain = [workload.table(options.rows(rows), width) for rows, width in shapes]
    tables = [(f"{len(df):,} × {df.shape[1] - len(TARGETS)}", df, TARGETS) for df in plain]
    classes, names = workload.with_classes(options.rows(10**6), 12, 10)
    wide = workload.with_wide_feature(options.rows(10**6), options.rows(30_000))
    return [
        *tables,
        (f"{len(classes):,} × 12, 10 classes", classes, names),
        (f"{len(wide):,} × 8, one feature of {wide['f7'].nunique():,} levels", wide, TARGETS),
    ]


def against_lide(options: argparse.Namespace) -> None:
    heading("Table", "Default engine", "÷ LIDE", "÷ one group-by", "Peak memory")
    for title, df, targets in _coded_tables(options):
        features = [name for name in df if name not in targets]
        job = partial(fit, df, features, targets)
        ours, lide, grouped = timings(job, partial(job, engine="LIDE"), partial(group_by, df, features, targets[0]))
        ratios = (f"{float(f'{ratio(ours, other):.2g}'):,g}" for other in (lide, grouped))
        line(title, duration(ours), *ratios, peak_memory(job))


def with_values(options: argparse.Namespace) -> None:
    heading("A fit, and one class's values as float32", "Time", "One group-by", "Group-bys", "Peak memory")
    df = workload.table(options.rows(10**7), 8).drop(columns="no")

    def job():
        return Explainer(backend="cpu").fit(df, target_cols="yes").explain().to_numpy(1, np.float32)

    ours, grouped = timings(job, partial(group_by, df, list(df.columns[:8]), "yes"))
    line(f"{len(df):,} × 8", duration(ours), duration(grouped), f"{ratio(ours, grouped):.2f}", peak_memory(job))


def growth(options: argparse.Namespace) -> None:
    heading("Raw table", "Ten times the", "Time", "Times as long", "Peak memory")

    def job_of(rows: int, columns: int):
        return partial(Explainer(backend="cpu").fit, *real.wide_applicants(options.rows(rows), columns))

    for what, smaller, larger in (("rows", (10**6, 13), (10**7, 13)), ("columns", (10**5, 50), (10**5, 500))):
        jobs = job_of(*smaller), job_of(*larger)
        before, after = timings(*jobs)
        title = f"{options.rows(smaller[0]):,} × {smaller[1]}"
        times = f"{duration(before)} → {duration(after)}"
        line(title, what, times, f"{ratio(after, before):.1f}", " → ".join(map(peak_memory, jobs)))


def learning(options: argparse.Namespace) -> None:
    """Time the learning of the surrogate, which works on a sample and so does not grow with the table."""
    heading("Table", "Learning the surrogate", "The whole `cpu` fit", "Share")
    for rows, width in ((10**6, 8), (10**7, 8), (10**7, 12), (10**6, 16), (10**5, 20)):
        df = workload.table(options.rows(rows), width)
        with mock.patch.object(feature_selection, "learn", wraps=feature_selection.learn) as learn:
            start = time.perf_counter()
            fit(df, list(df.columns[:width]), TARGETS)
            whole = [time.perf_counter() - start]
        (alone,) = timings(
            lambda calls=learn.call_args_list: [feature_selection.learn(*one.args, **one.kwargs) for one in calls]
        )
        line(f"{len(df):,} × {width}", duration(alone), duration(whole), f"{ratio(alone, whole):.0%}")


def run(options: argparse.Namespace) -> None:
    against_a_booster(options)
    against_lide(options)
    with_values(options)
    growth(options)
    learning(options)
