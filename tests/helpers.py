import io
import itertools
import json
import multiprocessing
import warnings
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest

from xaio_gpu import Explainer

from . import naive

GLOBAL_TABLES = (
    "top_features",
    "top_features_by_target",
    "global_explainability",
    "global_target_explainability",
    "global_target_feature_value_explainability",
    "global_frequency_feature_value",
)
LOCAL_TABLES = ("local_feature_value_explainability", "local_reliability")
UP, DOWN = "#D55E00", "#0072B2"  # Okabe and Ito's orange and blue, for what raises and what lowers the target
SAMPLE_RECORDS = 65_536  # the most that the learner sees, by docs/learning.md
HEADER_BYTES = 44  # of a saved file


def random_table(seed, rows=60, levels=(2, 3, 4, 2), classes=2, soft=False):
    """A frame with skewed features that bear on the target, its feature names, and its target names."""
    rng = np.random.default_rng(seed)
    features = {f"f{j}": rng.choice(c, rows, p=rng.dirichlet(np.full(c, 3.0))) for j, c in enumerate(levels)}
    scores = rng.normal(size=(rows, classes))
    for column, c in zip(features.values(), levels, strict=True):
        scores += rng.normal(size=(c, classes))[column] * 0.7
    if soft:
        y = np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True)
    else:
        y = np.eye(classes, dtype=int)[scores.argmax(axis=1)]
    targets = {f"t{t}": y[:, t] for t in range(classes)}
    return pd.DataFrame({**features, **targets}), list(features), list(targets)


def fit(df, features, targets, backend="cpu", engine="LIDE", bins=None, **options):
    """Explain every feature."""
    options.setdefault("number_of_features", len(features))
    return Explainer(engine, backend=backend, **options).fit(df, features, targets, bins=bins)


def to_device(df, device):
    return {name: device.xp.asarray(df[name].to_numpy()) for name in df}


@contextmanager
def one_warning(cause):
    """The block falls back from the GPU, and says so once."""
    with pytest.warns(RuntimeWarning, match=f"on the CPU.*{cause}") as warned:
        yield warned
    assert len(warned) == 1


def in_forked_child(check):
    child = multiprocessing.get_context("fork").Process(target=check)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # about forking with threads
        child.start()
    child.join(120)
    child.kill()
    assert child.exitcode == 0


def plain_rows(df, names):
    columns = [[None if pd.isna(value) else value for value in df[name].astype(object)] for name in names]
    return list(zip(*columns, strict=True))


def assert_matches_naive(explainer, df, targets, tolerance=1e-9, chosen=None):
    explanation, rows = explainer.explain(), slice(None) if chosen is None else chosen
    y = np.column_stack([df[name].to_numpy(float) for name in targets])
    values, residual, support = naive.lide(plain_rows(df, explanation.feature_names), y, chosen)
    close = {"atol": tolerance, "rtol": 0}
    np.testing.assert_allclose(explanation.values[rows], values, **close)
    np.testing.assert_allclose(explanation.residual[rows], residual, **close)
    np.testing.assert_allclose(explanation.base_values, y.mean(axis=0), **close)
    np.testing.assert_allclose(explainer.importance_values[rows], values + residual[:, None] / values.shape[1], **close)
    np.testing.assert_array_equal(explanation.support[rows], support)


def cut_up(df, cuts):
    """A Dask frame whose partitions are the rows between the cuts."""
    dd = pytest.importorskip("dask.dataframe")
    parts = [df[start:stop] for start, stop in itertools.pairwise(cuts)]
    return dd.from_map(lambda part: part, parts, meta=df[:0], enforce_metadata=False)


def assert_same_tables(one, other, names=("preparation", *GLOBAL_TABLES)):
    for name in names:
        pd.testing.assert_frame_equal(getattr(one, name), getattr(other, name), check_exact=True, obj=name)


def assert_same_bits(one, other):
    assert one.explain().values.tobytes() == other.explain().values.tobytes()
    assert one.importance_values.tobytes() == other.importance_values.tobytes()
    assert_same_tables(one, other, GLOBAL_TABLES + LOCAL_TABLES)


def customers(rows=400, seed=0):
    """A raw table, with one column of each kind that needs preparing."""
    rng = np.random.default_rng(seed)
    df = pd.DataFrame(
        {
            "name": [f"person {n}" for n in rng.permutation(rows)],
            "plan": rng.choice(["basic", "plus", "pro"], rows),
            "town": [f"town {n}" for n in np.minimum(rng.zipf(1.3, rows), 60)],
            "income": rng.lognormal(8, 1, rows).round(2),
            "calls": rng.poisson(40, rows),
            "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, rows), "D"),
            "member": rng.random(rows) < 0.4,
        }
    )
    chance = 0.1 + 0.6 * (df["plan"] == "basic") + 0.25 * (df["income"] < 2000)
    df.loc[::13, "income"] = np.nan
    return df.assign(churn=np.where(rng.random(rows) < chance, "yes", "no"))


def by_default(df, **arguments):
    """What a user gets for the target `y`, with no options."""
    return Explainer().fit(df, target_cols="y", **arguments)


def worths(explainer, new=None, target=-1):
    explanation = explainer.explain(new, check_feed=False)
    return explanation.base_values[target] + explanation.values[:, :, target].sum(axis=1)


def importances(explainer):
    """By feature, largest first."""
    return explainer.global_explainability.set_index("feature")["importance"]


def labels_of(explainer, name):
    return next(coding.labels.tolist() for coding in explainer.codebook if coding.name == name)


def details(explainer):
    """By column, from the preparation."""
    return explainer.preparation.set_index("column")["detail"]


def read_saved(path):
    """A saved file's description and its arrays, read as docs/file-format.md says."""
    arrays = dict(np.load(io.BytesIO(path.read_bytes()[HEADER_BYTES:])))
    return json.loads(arrays.pop("description").tobytes()), arrays


def intervals(ax):
    """The two ends of each interval in a plot of bars."""
    return [tuple(line.get_xdata()) for line in ax.lines if line.get_label() == "_interval"]
