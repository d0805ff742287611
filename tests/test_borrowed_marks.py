"""Every front reads 1,100 as 1.1 in a frame whose other columns show decimal commas."""

import numpy as np
import pandas as pd
import pytest

from xaio_gpu import Explainer, Fairness, compare_importances, explain_gap, shap_explain

ROWS = 240
STEPS = np.arange(ROWS)
SHOWN = [f"{step % 30},5" for step in STEPS]


@pytest.fixture
def tables(rng):
    """A table with text that fits either mark, and the same with numbers. Read with a point, its order would differ."""
    texts = rng.choice([*map(str, range(15)), *(f"1,{100 + step}" for step in range(15))], ROWS)
    numbers = np.array([float(text.replace(",", ".")) for text in texts])
    others = {"shown": SHOWN, "y": numbers + rng.normal(size=ROWS) > 5, "group": rng.choice(["a", "b"], ROWS)}
    return pd.DataFrame({"x": texts, **others}), pd.DataFrame({"x": numbers, **others})


@pytest.mark.parametrize("threads", [1, 3])
def test_a_fit(tables, threads):
    written, meant = (Explainer("LIDE", threads=threads).fit(df, target_cols="y").explain().values for df in tables)
    np.testing.assert_array_equal(written, meant)


def test_a_fit_on_dask(tables):
    frames = pytest.importorskip("dask.dataframe")
    fitted = Explainer("LIDE").fit(frames.from_pandas(tables[0], npartitions=2), target_cols="y")
    assert fitted.reading.spelling_of("x").decimal == ","


def test_the_default_forest(tables):
    pytest.importorskip("sklearn")
    written, meant = (compare_importances(df, "y", n_repeats=1).importances for df in tables)
    pd.testing.assert_frame_equal(written, meant)


def test_the_labels_of_a_models_shap_values(tables):
    pytest.importorskip("sklearn")
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OrdinalEncoder
    from sklearn.tree import DecisionTreeClassifier

    x = tables[0][["x", "shown"]]
    model = make_pipeline(OrdinalEncoder(), DecisionTreeClassifier(max_depth=2)).fit(x, tables[0]["y"])
    (coding,) = [coding for coding in shap_explain(model, x).codebook if coding.name == "x"]
    assert max(edge.value for edge in coding.edges) < 15


def test_the_groups_of_a_gap(tables):
    df = tables[0].assign(x=["1,100", "2,200"] * (ROWS // 2))
    assert explain_gap(df, "y", "x").between == (1.1, 2.2)


def test_proxies(tables):
    tables = [df.assign(group=tables[1]["x"] > 5) for df in tables]
    written, meant = (Fairness().fit(df, ["group"], None, "y").proxies for df in tables)
    pd.testing.assert_frame_equal(written, meant)
