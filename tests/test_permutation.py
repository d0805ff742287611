import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn import inspection, metrics
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier

from xaio_gpu import permutation_importance

from . import work_sizes
from .helpers import random_table

pytestmark = pytest.mark.old_versions

RNG = np.random.default_rng(0)
X = random_table(0, 300, [2, 3, 4, 5])[0].iloc[:, :4].assign(z=RNG.normal(size=300))
AMOUNT = 20 + X["f1"] * 2 + X["z"] + RNG.normal(size=300)
LABEL = pd.Series(np.array(["low", "mid", "high"])[pd.qcut(AMOUNT, 3, labels=False)], dtype=object)


def naive(score, X, y, columns, repeats, size=None, weights=None):
    drops = []
    for repeat in range(repeats):
        rng = np.random.default_rng([7, repeat])
        rows = rng.choice(len(X), size, replace=False) if size else np.arange(len(X))
        part, shuffled = X.iloc[rows], X.iloc[rows].copy()
        donors = rng.permutation(rows)
        for name in columns:
            shuffled[name] = X[name].to_numpy()[donors]
        options = {} if weights is None else {"sample_weight": weights[rows]}
        drops.append(score(part, y.iloc[rows], **options) - score(shuffled, y.iloc[rows], **options))
    return np.mean(drops), np.std(drops)


@pytest.mark.parametrize("options", [{}, {"size": 120, "weights": RNG.random(300)}])
@pytest.mark.parametrize("wide", [False, True])
@pytest.mark.parametrize("task", ["two classes", "three classes", "amounts"])
@pytest.mark.slow
@work_sizes.models_called_on_small_batches()
def test_every_metric_equals_a_naive_loop(task, wide, options):
    table = X.assign(**{f"w{j}": np.roll(X["z"], j) for j in range(1, 9)}) if wide else X  # Its rows fit no 64-bit key.
    y = {"two classes": LABEL == "low", "three classes": LABEL, "amounts": AMOUNT}[task]
    model = (LinearRegression() if task == "amounts" else LogisticRegression(max_iter=500)).fit(table, y)

    def of_predictions(function, sign=1):
        return lambda X, y, **weights: sign * function(y, model.predict(X), **weights)

    def auc(X, y, **weights):
        scores = model.predict_proba(X)
        return metrics.roc_auc_score(y, scores if y.nunique() > 2 else scores[:, 1], multi_class="ovr", **weights)

    scores = {
        "RMSE": of_predictions(metrics.root_mean_squared_error, -1),
        "mae": of_predictions(metrics.mean_absolute_error, -1),
        "mape": of_predictions(metrics.mean_absolute_percentage_error, -1),
        metrics.mean_squared_error: of_predictions(metrics.mean_squared_error, -1),
        metrics.r2_score: of_predictions(metrics.r2_score),
    } if task == "amounts" else {
        "Accuracy": of_predictions(metrics.accuracy_score),
        "auc": auc,
        "kappa": of_predictions(metrics.cohen_kappa_score),
        "mcc": of_predictions(metrics.matthews_corrcoef),
        metrics.zero_one_loss: of_predictions(metrics.zero_one_loss, -1),
    }  # fmt: skip
    found = permutation_importance(
        model, table, y, metric=list(scores), n_repeats=2, seed=7, groups={"pair": ["f0", "f2"]},
        n_samples=options.get("size"), sample_weight=options.get("weights"),
    ).set_index(["metric", "feature"])  # fmt: skip
    for metric, score in scores.items():
        for name, columns in {"pair": ["f0", "f2"], "f1": ["f1"], "z": ["z"]}.items():
            row = found.loc[getattr(metric, "__name__", metric).lower(), name]
            assert (row["importance"], row["std"]) == pytest.approx(
                naive(score, table, y, columns, 2, **options), abs=1e-12
            )


def test_agrees_with_scikit_learn():
    model = RandomForestClassifier(20, max_depth=4, random_state=0).fit(X, LABEL)
    ours = permutation_importance(model, X, LABEL, metric="accuracy", n_repeats=20)
    theirs = inspection.permutation_importance(model, X, LABEL, n_repeats=20, random_state=0)
    assert (ours.columns.tolist(), ours["rank"].tolist()) == (["feature", "importance", "std", "rank"], [1, 2, 3, 4, 5])
    assert np.all(
        np.abs(ours.set_index("feature")["importance"][X.columns] - theirs.importances_mean) < theirs.importances_std
    )


def test_each_distinct_row_is_predicted_once_with_its_types():
    table = X.drop(columns="z").astype({"f0": bool, "f1": "category", "f2": "Int8", "f3": str})
    table, before, seen = table.set_axis([5] * 300), table.copy(), []

    def model(rows):
        assert rows.dtypes.equals(table.dtypes)
        seen.append(rows)
        return rows["f1"].astype(float)

    found = permutation_importance(model, table, AMOUNT - 20, metric="rmse", n_repeats=10)
    assert found["importance"].tolist()[1:] == [0, 0, 0]
    assert not pd.concat(seen[1:]).duplicated().any()  # The first call is a look at what the model returns.
    pd.testing.assert_frame_equal(table.reset_index(drop=True), before)


STRICT_SCHEMA = pa.schema([field.with_nullable(False).with_metadata({"unit": "m"}) for field in pa.table(X).schema])
OTHER_FRAMES = {
    "numpy": X.to_numpy,
    "arrow": lambda: pa.table(X).cast(STRICT_SCHEMA),
    "batch": lambda: pa.table(X).cast(STRICT_SCHEMA).to_batches()[0],
    "polars": lambda: pytest.importorskip("polars").from_pandas(X.rename(columns={"f0": "^f.*$", "f2": "*"})),
}


@pytest.mark.parametrize("kind", OTHER_FRAMES)
def test_other_frames(kind):
    table = OTHER_FRAMES[kind]()

    def model(rows):
        assert type(rows) is type(table)
        assert (rows.dtype == table.dtype) if kind == "numpy" else (rows.schema == table.schema)
        return np.asarray(rows[:, 1] if kind == "numpy" else rows["f1"]) * 2.0 + 20

    expected = permutation_importance(lambda rows: rows["f1"] * 2.0 + 20, X, AMOUNT, metric="mae")
    assert permutation_importance(model, table, AMOUNT, metric="mae")["importance"].equals(expected["importance"])


def test_columns_may_be_a_multi_index():
    table = X.set_axis(pd.MultiIndex.from_product([["a"], range(5)], names=["part", "number"]), axis=1)

    def model(rows):
        pd.testing.assert_index_equal(rows.columns, table.columns)
        return rows["a", 1] * 2.0 + 20

    assert permutation_importance(model, table, AMOUNT, metric="mae")["feature"][0] == ("a", 1)


def test_device_input_stays_on_the_device(device):
    def model(rows):
        assert hasattr(rows, "__cuda_array_interface__")
        return rows[:, 1] * 2 + 20

    found = permutation_importance(
        model, device.xp.asarray(X.to_numpy()), device.xp.asarray(AMOUNT.to_numpy()), metric="mae"
    )
    assert found.equals(permutation_importance(lambda rows: rows[:, 1] * 2 + 20, X.to_numpy(), AMOUNT, metric="mae"))


@pytest.mark.gpu
def test_cudf_input():
    cudf = pytest.importorskip("cudf")
    one, other = (
        permutation_importance(lambda rows: rows["f1"] * 2.0, t, AMOUNT, metric="mae") for t in (X, cudf.from_pandas(X))
    )
    assert one.equals(other)


def test_auc_from_a_decision_function_or_a_plain_function():
    model = RidgeClassifier().fit(X, LABEL == "low")
    one, other = (permutation_importance(m, X, LABEL == "low", metric="auc") for m in (model, model.decision_function))
    assert one.equals(other)
    assert one["feature"][0] == "f1"


def test_larger_is_more_important_whatever_the_metric():
    y = X["f1"].sort_values() * 10.0
    assert (
        permutation_importance(lambda rows: rows["f1"] * 10.0, X.loc[y.index], y, metric=metrics.median_absolute_error)[
            "importance"
        ][0]
        > 0
    )
    model = LogisticRegression().fit(X, np.where(LABEL == "low", "churn", "stay"))
    y, scored = model.predict(X), ["auc", metrics.roc_auc_score, metrics.log_loss]
    found = permutation_importance(model, X, y, metric=scored).query("rank == 1")
    assert (set(found["feature"]), found["importance"].iloc[0]) == ({"f1"}, found["importance"].iloc[1])
    of_first_class = permutation_importance(lambda rows: model.predict_proba(rows)[:, 0], X, y, metric="auc")
    assert of_first_class["importance"][0] == pytest.approx(found["importance"].iloc[0])


@pytest.mark.parametrize(
    ("model", "change", "message"),
    [
        ("classifier", {"metric": "rmse"}, "rmse is for amounts"),
        ("classifier", {"metric": "f1"}, "metric is 'f1'"),
        ("classifier", {"y": LABEL.str.upper()}, "the model's classes are"),
        ("classifier", {"y": LABEL[1:]}, "X has 300 rows, but y has 299"),
        ("classifier", {"y": LABEL.mask(X["f0"] == 0)}, "no missing value"),
        ("classifier", {"X": X.rename(columns={"z": "Z"})}, r"it lacks \['z'\]; it also has \['Z'\]"),
        ("classifier", {"X": X.iloc[:, ::-1]}, "their order differs"),
        ("classifier", {"X": X.to_numpy()[:, 1:]}, "X has 4 columns, but the model was fitted on 5"),
        ("classifier", {"groups": [["f0", "F1"]]}, "Did you mean 'f1'"),
        ("regressor", {"y": AMOUNT.round()}, "accuracy is for classes"),
        ("regressor", {"y": AMOUNT * X["f0"], "metric": "mape"}, "mape divides by the target, which is 0 in"),
        ("function", {"y": X["f0"]}, "Use the same labels"),
        ("function", {"metric": "auc"}, "auc needs scores"),
    ],
)
def test_errors(model, change, message):
    model = {
        "classifier": RidgeClassifier().fit(X, LABEL),
        "regressor": LinearRegression().fit(X, AMOUNT),
        "function": lambda rows: np.where(rows["f1"] > 0, "high", "low"),
    }[model]
    with pytest.raises(ValueError, match=message):
        permutation_importance(model, **{"X": X, "y": LABEL, "metric": "accuracy"} | change)
