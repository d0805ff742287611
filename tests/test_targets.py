"""The forms that a target takes."""

import numpy as np
import pandas as pd
import pytest

from xaio_gpu import Explainer

from .helpers import assert_matches_naive, assert_same_bits, fit, random_table

pytestmark = pytest.mark.old_versions


def target_row(explainer):
    return explainer.preparation.query("role == 'target'").iloc[0]


@pytest.mark.parametrize(
    ("classes", "dtype"),
    [
        (["a", "b", "c"], str),
        (["z", "a", "m"], pd.CategoricalDtype(["z", "unused", "a", "m"])),
        ([False, True], bool),
        ([0, 1], float),
        ([2, 10, 5000], int),
        ([-1, 1], "Int8"),
    ],
)
def test_label_column_is_one_column_per_class(classes, dtype, backend):
    df, features, targets = random_table(2, 200, classes=len(classes))
    label = pd.Series(np.array(classes, object)[df[targets].to_numpy().argmax(axis=1)]).astype(dtype)
    explainer = fit(df.assign(label=label), features, "label", backend)
    assert explainer.explain().target_names == classes
    assert_same_bits(explainer, fit(df.rename(columns=dict(zip(targets, classes, strict=True))), features, classes))


def test_padded_labels_are_one_class():
    df, features, _ = random_table(0)
    clean = df.assign(y=df["t0"].map({0: "not fire", 1: "fire"}))
    padded = clean.assign(y=[label.center(8 + row % 3) for row, label in enumerate(clean["y"])])
    assert_same_bits(fit(padded, features, "y"), fit(clean, features, "y"))
    assert not np.isnan(fit(clean, features, "y").explain(padded).residual).any()


def test_probability_column_is_two_classes(backend):
    df, features, _ = random_table(0, soft=True)
    df["not t0"] = 1 - df["t0"]
    assert_same_bits(fit(df, features, "t0", backend), fit(df, features, ["t0", "not t0"]))


def test_rare_events_probability_still_selects_its_driver():
    df, features, _ = random_table(0, 500, [3] * 6)
    explainer = fit(df.assign(risk=0.01 + 0.02 * df["f4"]), features, "risk", number_of_features=1)
    assert explainer.explain().feature_names == ["f4"]


@pytest.mark.parametrize(("offset", "scale"), [(0, 100), (1e10, 1), (-5, 1e10), (0, 1e-12)])
def test_numeric_target_in_its_own_units(offset, scale, backend):
    df, features, _ = random_table(0, 80, soft=True)
    df["y"] = offset + scale * df["t0"]
    explainer = Explainer("LIDE", backend=backend).fit(df, features, "y", target_type="numeric")
    centred = Explainer("LIDE").fit(df.assign(y=df["y"] - offset), features, "y", target_type="numeric")
    assert_matches_naive(centred, df.assign(y=df["y"] - offset), ["y"], tolerance=1e-12 * scale)
    explanation = explainer.explain()
    order = [explanation.feature_names.index(name) for name in centred.explain().feature_names]
    np.testing.assert_allclose(explanation.values[:, order], centred.explain().values, atol=1e-12 * scale, rtol=0)
    np.testing.assert_allclose(explanation.residual, centred.explain().residual, atol=1e-12 * scale, rtol=0)
    assert explanation.base_values == pytest.approx([df["y"].mean()], rel=1e-12, abs=0)
    sizes = explainer.global_explainability.set_index("feature")["importance"][explanation.feature_names]
    np.testing.assert_allclose(sizes, np.abs(explainer.importance_values).mean(axis=(0, 2)), rtol=1e-12)
    assert explainer.local_reliability["reliability"].between(0, 1).all()


def test_numeric_target_selects_by_its_bins():
    df, features, _ = random_table(0, 500, [3] * 6)
    df["y"] = 50 * df["f3"] + np.random.default_rng(0).normal(size=500)
    explainer = fit(df, features, "y", number_of_features=1)
    assert explainer.explain().feature_names == ["f3"]
    assert explainer.top_features_by_target["target"].nunique() == 5


def test_integers_are_read_as_the_user_says_and_a_guess_is_stated():
    df, features, _ = random_table(0, 400)
    df = df.assign(few=df["f2"] * 2 + df["t0"], many=df["f2"] * 5 + df.index % 5)
    for name, guess, other in [("few", "classes", "numeric"), ("many", "numeric", "classes")]:
        guessed, told = (target_row(Explainer().fit(df, features, name, target_type=kind)) for kind in ("auto", other))
        assert (guessed["action"], told["action"]) == (guess, other)
        assert "assumed" in guessed["detail"]
        assert "assumed" not in told["detail"]


@pytest.mark.parametrize("form", ["label", "number", "text number", "columns", "no class"])
def test_rows_without_a_target_are_left_out_and_counted(form, backend):
    df, features, targets = random_table(0, 100, soft="number" in form)
    df = df.assign(f0=df["f0"].map("v{}".format), id=df.index + 1000)
    gone = df.index % 9 == 0
    columns = {
        "label": {"y": df["t0"].map({0: "a", 1: "b"}).mask(gone)},
        "number": {"y": (df["t0"] * 50).mask(gone)},
        "text number": {"y": (df["t0"] * 50).astype(str).mask(gone, " ")},
        "columns": {"a": df["t0"].mask(gone), "b": df["t1"]},
        "no class": {"a": df["t0"].mask(gone, 0), "b": df["t1"].mask(gone, 0)},
    }[form]
    df = df.drop(columns=targets).assign(**columns)
    explainer = Explainer(backend=backend).fit(df, target_cols=list(columns))
    assert "12 of 100 rows have none" in target_row(explainer)["detail"]
    assert explainer.explain().ids.tolist() == df["id"][~gone].tolist()
    assert_same_bits(explainer, Explainer().fit(df[~gone], features, list(columns)))


@pytest.mark.parametrize(
    ("values", "kind", "message"),
    [
        (["yes"] * 300, "auto", "only the class 'yes'"),
        ([1] * 300, "auto", "only the class 1"),
        ([0.5] * 300, "auto", "is 0.5 in every row"),
        ([None] * 300, "auto", "No row has a target in 'y'"),
        ([np.nan] * 300, "auto", "No row has a target in 'y'"),
        ([f"c{n}" for n in range(300)], "auto", "limit of 100 classes"),
        ([*range(299), np.inf], "auto", "'y' holds inf"),
        ([*range(299), "lots"], "auto", "'y' holds 'lots'"),
        (["a", "b"] * 150, "numeric", "'y' holds 'b'"),
        ([0.5, 1.5] * 150, "probability", "'y' holds 1.5"),
        (pd.date_range("2020", periods=300), "auto", "'y' holds dates"),
        ([0, 1] * 150, "regression", "target_type is 'regression'"),
    ],
)
def test_bad_target(values, kind, message):
    with pytest.raises(ValueError, match=message):
        Explainer().fit(pd.DataFrame({"x": [0, 1, 2] * 100, "y": values}), target_cols="y", target_type=kind)
