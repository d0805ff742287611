"""The part of the benchmark that explains rows the fit has not seen, with the default engine."""

import argparse
from functools import partial

from sklearn.ensemble import RandomForestClassifier

from xaio_gpu import Explainer

from . import real, workload
from .measure import duration, group_by, heading, line, peak_memory, ratio, timings


def _compare(title, job, name, yardstick) -> None:
    ours, theirs = timings(job, yardstick)
    line(title, duration(ours), name, duration(theirs), f"{ratio(ours, theirs):.2f}", peak_memory(job))


def _after_a_fit(rows: int, width: int, new_rows: int):
    """Return a job that fits `rows` rows, and a table of `new_rows` more from the same population."""
    df = workload.table(rows + new_rows, width).drop(columns="no")
    return partial(Explainer(backend="cpu").fit, df[:rows], target_cols="yes"), df[rows:]


def _in_bulk(options: argparse.Namespace) -> None:
    fit, new = _after_a_fit(options.rows(10**6), 8, options.rows(10**7))
    explain = fit().explain
    features = list(new.columns[:8])
    _compare(f"{len(new):,} × 8", partial(explain, new), "group-by", partial(group_by, new, features, "yes"))
    some = new[: options.rows(10**6)]
    yardstick = partial(group_by, some, features, "yes")
    _compare(f"reason codes and sentences for {len(some):,} × 8", explain(some).reason_codes, "group-by", yardstick)

    rows = options.rows(300_000)
    fit, fresh = _after_a_fit(rows, 12, options.rows(30_000))
    _compare(f"{len(fresh):,} × 12, after a fit of {rows:,}", partial(fit().explain, fresh), "that fit", fit)


def _amounts(options: argparse.Namespace) -> None:
    rows = options.rows(10**6)
    x, y = real.noisy_applicants(2 * rows)
    fit = partial(Explainer(backend="cpu").fit, x[:rows], y[:rows])
    explain = partial(fit().explain, x[rows:])
    for method in ("top_reasons", "reason_codes"):

        def job(method=method):
            return getattr(explain(), method)(4)

        _compare(f"{rows:,} × 13 amounts, `{method}(4)`", job, "a fit of as many", fit)


def _one_at_a_time(options: argparse.Namespace) -> None:
    for max_rows, width in ((10**5, 8), (10**6, 12), (10**5, 16)):
        rows = options.rows(max_rows)
        fit, new = _after_a_fit(rows, width, options.rows(50_000))
        codes = new.iloc[:, :width].apply(lambda column: column.cat.codes).to_numpy()
        predict = partial(RandomForestClassifier(random_state=0).fit(codes, new.pop("yes")).predict, codes[:1])
        explain = fit().explain

        def job(explain=explain, row=new[:1]):
            return explain(row).reason_codes()

        _compare(f"one row × {width}, after a fit of {rows:,}", job, "forest", predict)


def run(options: argparse.Namespace) -> None:
    heading("New rows", "xaio_gpu", "Yardstick", "Its time", "Ratio", "Peak memory")
    _in_bulk(options)
    _amounts(options)
    _one_at_a_time(options)
