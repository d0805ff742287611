"""Tree SHAP beside its peers, from a fitted model to every row's values. Reading the model is part of each time."""

import argparse
import contextlib
import io
import time
from collections.abc import Callable

import numpy as np
import pandas as pd

from xaio_gpu import TreeExplainer, shap_explain
from xaio_gpu.common.options import import_optional

from . import peer
from .measure import duration, heading, line, ratio, timings


def rows_and_target(rows: int, width: int, seed: int = 0) -> tuple[pd.DataFrame, pd.Series]:
    """Return amounts and small codes, and a noisy target that all of them move, singly and in pairs."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, width)).astype(np.float32)
    x[:, ::3] = np.digitize(x[:, ::3], [-1, -0.3, 0.3, 1])
    effects = np.sin(x * rng.uniform(0.5, 2, width)) / np.sqrt(1 + np.arange(width))
    y = effects.sum(axis=1) + (effects[:, :-1] * effects[:, 1:]).sum(axis=1) + rng.normal(size=rows) / 2
    return pd.DataFrame(x).add_prefix("x"), pd.Series(y)


def timed_once(job: Callable[[], object]) -> tuple[list[float], float]:
    """Return a slow job's time, and the number of cores that it kept busy on average."""
    start, cpu_start = time.perf_counter(), time.process_time()
    with contextlib.redirect_stderr(io.StringIO()), contextlib.redirect_stdout(io.StringIO()):  # WOODELF's progress.
        job()
    seconds = time.perf_counter() - start
    return [seconds], (time.process_time() - cpu_start) / seconds


def compare(case: str, ours: Callable[[], object], name: str, theirs: Callable[[], object]) -> None:
    """Print a line that sets our time beside a peer's, with the cores that each kept busy."""
    (own,) = timings(ours, seconds=2)
    _, own_cores = timed_once(ours)
    other, cores = timed_once(theirs)
    line(case, duration(own), f"{own_cores:.1f}", name, duration(other), f"{cores:.1f}", f"{ratio(other, own):.0f}")


def against_woodelf(rows: int, width: int, *, with_variants: bool) -> None:
    """Time 100 trees of depth 6."""
    woodelf = import_optional("woodelf", "bench").WoodelfExplainer
    x, y = rows_and_target(rows, width)
    case = f"100 trees of depth 6, {rows:,} × {width}"
    model = peer.fit_booster(x[:100_000], y[:100_000])
    background = x[:1000]
    quietly = {"as_df": True, "verbose": False}  # A frame spares it from building an array.
    compare(case, lambda: shap_explain(model, x).values, "WOODELF", lambda: woodelf(model).shap_values(x, **quietly))
    if with_variants:
        compare(
            "the same, with a background of 1,000 rows",
            lambda: shap_explain(model, x, background=background).values,
            "WOODELF",
            lambda: woodelf(model, background).shap_values(x, **quietly),
        )
        compare(
            "the same, with interactions",
            lambda: shap_explain(model, x).interaction_values,
            "WOODELF",
            lambda: woodelf(model).shap_interaction_values(x, **quietly),
        )


def against_shap(training_rows: int, width: int) -> None:
    """Time a forest of 100 unpruned trees."""
    shap = import_optional("shap")
    x, y = rows_and_target(training_rows + 200, width)
    forest = import_optional("sklearn.ensemble").RandomForestRegressor(n_jobs=-1, random_state=0).fit(x[200:], y[200:])
    rows = x[:200]
    compare(
        f"100 unpruned trees of {training_rows:,} rows, 200 × {width}",
        lambda: shap_explain(forest, rows).values,
        "shap",
        lambda: shap.TreeExplainer(forest).shap_values(rows, check_additivity=False),
    )


def one_row(training_rows: int) -> None:
    """Time one row, with each model read beforehand, against the library's own contributions."""
    xgboost, lightgbm, catboost, shap = (
        import_optional(name, "test") for name in ("xgboost", "lightgbm", "catboost", "shap")
    )
    x, y = rows_and_target(training_rows, 13)
    extreme = peer.fit_booster(x, y).get_booster()
    light = lightgbm.LGBMRegressor(verbose=-1).fit(x, y)
    cat = catboost.CatBoostRegressor(100, verbose=0, allow_writing_files=False).fit(x, y)
    forest = import_optional("sklearn.ensemble").RandomForestRegressor(max_depth=8).fit(x[:3000], y[:3000])
    by_shap = shap.TreeExplainer(forest)
    row = x[:1]
    heading("One row of a frame", "`TreeExplainer`", "The library's own", "Ratio", "`shap_explain`")
    for name, model, own_call in [
        ("XGBoost", extreme, lambda: extreme.predict(xgboost.DMatrix(row), pred_contribs=True)),
        ("LightGBM", light, lambda: light.predict(row, pred_contrib=True)),
        ("CatBoost", cat, lambda: cat.get_feature_importance(catboost.Pool(row), "ShapValues")),
        ("a forest of depth 8, by shap", forest, lambda: by_shap.shap_values(row)),
    ]:
        explainer = TreeExplainer(model)
        ours, theirs = timings(lambda explainer=explainer: explainer.explain(row).values, own_call)
        (afresh,) = timings(lambda model=model: shap_explain(model, row).values, seconds=1)
        line(name, duration(ours), duration(theirs), f"{ratio(ours, theirs):.1f}", duration(afresh))


def run(options: argparse.Namespace) -> None:
    """Print the tables of docs/performance.md on tree SHAP."""
    heading("Tree SHAP", "Our time", "Cores", "Peer", "Its time", "Cores", "Times faster")
    against_woodelf(options.rows(50_000), 13, with_variants=True)
    against_woodelf(options.rows(50_000), 100, with_variants=False)
    against_woodelf(options.rows(10**6), 13, with_variants=False)
    for width in (13, 50):
        against_shap(options.rows(5000), width)
    one_row(options.rows(20_000))
