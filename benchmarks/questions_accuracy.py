"""How often segments, gaps and drift are right, where the truth is known: python -m benchmarks.questions_accuracy"""

import argparse

import numpy as np
import pandas as pd

from xaio_gpu import Explainer, Fairness, explain_gap

from .measure import heading, line


def _noise(rng: np.random.Generator, rows: int, width: int) -> pd.DataFrame:
    labels = {f"n{j}": rng.choice(list("abcd")[: 2 + j % 3], rows) for j in range(width - 1)}
    return pd.DataFrame(labels).assign(x=rng.normal(size=rows))


def _segments(df: pd.DataFrame, **options: int) -> pd.DataFrame:
    return Explainer().fit(df, target_cols="y").segments(**options)


def _false_segments(rng: np.random.Generator, width: int) -> bool:
    return not _segments(_noise(rng, 1500, width).assign(y=rng.random(1500) < 0.4)).empty


def _finds_the_planted(rng: np.random.Generator, rows: int) -> bool:
    df = _noise(rng, rows, 7).assign(
        a=rng.choice(list("abc"), rows), b=rng.random(rows) < 0.5, age=rng.integers(18, 80, rows)
    )
    is_inside = (df["a"] == "a") & df["b"] & df["age"].between(30, 49)
    conditions = _segments(df.assign(y=rng.random(rows) < np.where(is_inside, 0.5, 0.2)))["conditions"]
    return set(conditions.get(0, ())) == {"a", "b", "age"}


def _figures_of_stores(rng: np.random.Generator, rate: float) -> list[tuple[float, float, bool]]:
    """Return the error, a group-by's error and the interval's coverage for the top four segments.

    The table has 60 stores. Eight have this `rate`, and the others 20%.
    """
    store = rng.integers(0, 60, 12_000)
    truth = np.where(np.arange(60) < 8, rate, 0.2)
    y = rng.random(store.size) < truth[store]
    found = []
    for segment in _segments(
        pd.DataFrame({"store": pd.Categorical([f"s{n}" for n in store]), "y": y}), top=4
    ).itertuples():
        number = int(segment.conditions["store"][1:])
        true = truth[number]
        found.append((segment.mean - true, y[store == number].mean() - true, segment.low <= true <= segment.high))
    return found


def _gap_coverage(rng: np.random.Generator, rows: int, *, as_labels: bool) -> list[bool]:
    """Return whether the intervals of the gap, of one contribution and of the remainder cover the truth."""
    group = rng.integers(0, 2, rows)
    shifts = np.outer(group, [0.3, 0.2, -0.1, 0.0])
    x = rng.random((rows, 4)) < 0.4 + shifts if as_labels else rng.normal(size=(rows, 4)) + shifts
    df = pd.DataFrame(x, columns=list("abcd")).assign(
        group=group, y=x @ [2, 1, 1, 1] + 0.2 * group + rng.normal(size=rows)
    )
    gap = explain_gap(df, "y", "group")
    intervals = [gap.gap_interval, gap.mix.set_index("feature").loc["a", ["low", "high"]], gap.remainder_interval]
    return [low <= true <= high for (low, high), true in zip(intervals, (0.9, 0.6, 0.2), strict=True)]


def _cluster_coverage(rng: np.random.Generator, clusters: int, *, as_days: bool) -> list[bool]:
    """Return whether an A/A test's gap and remainder cover 0, and whether it finds no segment and no change."""
    cluster = rng.integers(0, clusters, 4000)
    df = _noise(rng, 4000, 3)
    df["y"] = df["x"] + rng.normal(0, 0.5, clusters)[cluster] + rng.normal(size=4000)
    if as_days:
        day = pd.Timestamp("2024-04-01") + pd.to_timedelta(cluster, "D")
        gap = explain_gap(df.assign(day=day), "y", "day", "month" if clusters > 14 else "week")
    else:
        gap = explain_gap(df.assign(store=[f"s{number}" for number in cluster], arm=cluster % 2), "y", "arm")
    covers = [low <= 0 <= high for low, high in (gap.gap_interval, gap.remainder_interval)]
    return [*covers, gap.segments.empty and gap.changes.empty]


def _false_range(rng: np.random.Generator, rows: int) -> bool:
    df = pd.DataFrame({"age": rng.normal(42, 12, rows).round(), "approved": rng.random(rows) < 0.7})
    searched, plain = (Fairness().fit(df, "age", predict_col="approved", bins=bins) for bins in (None, {"age": 5}))
    return not searched.groups["group"].equals(plain.groups["group"])


def _false_drift(rng: np.random.Generator, rows: int) -> bool:
    df = _noise(rng, 2000 + rows, 8)
    df["y"] = df["x"] + rng.normal(size=len(df))
    return bool(Explainer().fit(df[:2000], target_cols="y").drift(df[2000:])["drifted"].any())


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=200, help="for each line")
    tables = parser.parse_args(arguments).tables

    def each(job, *values, **options):
        return [job(np.random.default_rng(seed), *values, **options) for seed in range(tables)]

    heading("Check", "Result")
    for width in (6, 60):
        line(f"noise tables of {width} columns with any segment", f"{np.mean(each(_false_segments, width)):.1%}")
    for rows in (5000, 20_000):
        line(f"the planted segment first, in {rows:,} rows", f"{np.mean(each(_finds_the_planted, rows)):.1%}")
    for rate in (0.3, 0.38, 0.55):
        error, plain, coverage = np.mean([one for table in each(_figures_of_stores, rate) for one in table], axis=0)
        line(f"stores at {rate:.0%}: bias; a group-by's; coverage", f"{error:+.3f}; {plain:+.3f}; {coverage:.1%}")
    for rows, as_labels in ((2000, True), (2000, False), (20_000, False)):
        coverage = "; ".join(
            f"{share:.1%}" for share in np.mean(each(_gap_coverage, rows, as_labels=as_labels), axis=0)
        )
        line(f"{rows:,} rows of {'labels' if as_labels else 'amounts'}: coverage of gap; mix; remainder", coverage)
    for clusters, as_days in ((10, False), (40, False), (14, True), (61, True)):
        *covers, is_quiet = np.mean(each(_cluster_coverage, clusters, as_days=as_days), axis=0)
        title = (
            f"A/A tests of {clusters} {'days' if as_days else 'stores'}: coverage of gap; remainder; any other finding"
        )
        line(title, "; ".join(f"{share:.1%}" for share in (*covers, 1 - is_quiet)))
    for rows in (500, 20_000):
        line(
            f"fair decisions on {rows:,} rows with a range of ages set apart",
            f"{np.mean(each(_false_range, rows)):.1%}",
        )
    for rows in (30, 2000):
        line(f"fresh samples of {rows:,} rows with any drift", f"{np.mean(each(_false_drift, rows)):.1%}")


if __name__ == "__main__":
    main()
