"""Awkward but valid tables."""

import numpy as np
import pandas as pd
import pytest

from xaio_gpu import Explainer

from .helpers import GLOBAL_TABLES, assert_matches_naive, assert_same_bits, fit, random_table

pytestmark = pytest.mark.old_versions


@pytest.mark.parametrize(
    "ids", [[f"row {60 - i}" for i in range(60)], [7, 3] * 30, [2**40 - i for i in range(60)], [1, "a", None] * 20]
)
@pytest.mark.parametrize("held_in", ["column", "index"])
def test_any_ids(ids, held_in):
    df, features, targets = random_table(0)
    plain = fit(df, features, targets)
    df = df.assign(id=ids) if held_in == "column" else df.set_axis(ids)
    explainer = Explainer("LIDE").fit(df, features, targets, num_samples_local_expl=7)
    assert explainer.explain().ids.tolist() == explainer.local_reliability["id"].tolist() == ids
    assert explainer.local_feature_value_explainability["id"].tolist() == [i for i in ids for _ in features]
    assert len(explainer.sample_ids_to_display) == 7
    assert set(explainer.sample_ids_to_display) <= set(ids)
    np.testing.assert_array_equal(explainer.importance_values, plain.importance_values)


@pytest.mark.parametrize(("column", "message"), [(np.eye(2), "'a' has the shape"), ({1, 2}, "'a' is a set")])
def test_column_of_a_dict_that_is_no_list(column, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Explainer().fit({"a": column, "y": [0, 1]}, target_cols="y")


def test_multi_index_gives_tuples():
    df, features, targets = random_table(0)
    explainer = Explainer("LIDE").fit(
        df.set_axis(pd.MultiIndex.from_product([range(30), ["a", "b"]])), features, targets, 5
    )
    assert explainer.local_reliability["id"][1] == (0, "b")
    assert len(explainer.sample_ids_to_display) == 5


@pytest.mark.parametrize(
    "convert",
    [
        lambda column: pd.Categorical(column, categories=[9, 3, 7, 0, 2, 8, 1]),
        lambda column: column.astype("category"),
        *(lambda column, t=t: column.astype(t) for t in ["u1", "u8", "i2", "Int64", "int64[pyarrow]", object, str]),
    ],
)
def test_column_type_changes_nothing(convert, backend):
    df, features, targets = random_table(0)
    converted = df.assign(**{name: convert(df[name]) for name in features})
    assert_same_bits(fit(converted, features, targets, backend), fit(df, features, targets))


@pytest.mark.parametrize("dtype", [bool, float, "f4", "u1", "Int64", "boolean", object])
def test_target_type_changes_nothing(dtype, backend):
    df, features, targets = random_table(0)
    assert_same_bits(
        fit(df.astype(dict.fromkeys(targets, dtype)), features, targets, backend), fit(df, features, targets)
    )


def test_bool_table(backend):
    df, features, targets = random_table(0, levels=[2, 2, 2])
    explainer = fit(df.astype(bool), features, targets, backend)
    assert_matches_naive(explainer, df, targets)
    assert {"f0_True", "f0_False"} <= set(explainer.global_frequency_feature_value["feature_value"])


@pytest.mark.parametrize(
    ("values", "dtype", "names"),
    [
        ([0.101, 0.102, 0.5], "f8", ["0.101", "0.102", "0.5"]),
        ([0.101, 0.102, 0.5], "f4", ["0.101", "0.102", "0.5"]),
        ([-0.0, 0.0, np.inf], "f8", ["0.0", "inf"]),
        ([1, np.nan, 2], "f8", ["1", "<missing>", "2"]),
        ([1, None, 2], "Int64", ["1", "<missing>", "2"]),
        ([-128, 127, 0], "i1", ["-128", "127", "0"]),
        ([2**63 - 1, 2**63 - 2, -(2**63)], "i8", [str(2**63 - 1), str(2**63 - 2), str(-(2**63))]),
        ([2**63 - 1, 2**63 - 2, 2**63 - 4], "i8", [str(2**63 - 1), str(2**63 - 2), str(2**63 - 4)]),
        (["None", None, "NA"], object, ["None", "<missing>", "NA"]),
        (["x", np.nan, None], object, ["x", "<missing>"]),
        (["x", None, "y"], "category", ["x", "<missing>", "y"]),
        ([1, "one", 2.5], object, ["1", "one", "2.5"]),
    ],
)
def test_values_keep_apart_and_keep_their_names(values, dtype, names, backend):
    df, features, targets = random_table(0, levels=[3, 2])
    df["f0"] = pd.Series(values, dtype=dtype).take(df["f0"]).reset_index(drop=True)
    explainer = fit(df, features, targets, backend)
    assert_matches_naive(explainer, df, targets)
    found = set(explainer.global_frequency_feature_value["feature_value"])
    assert found == {"f1_0", "f1_1", *(f"f0_{name}" for name in names)}


@pytest.mark.parametrize(("rows", "levels"), [(60, [3]), (5, [2, 2, 3])])
def test_smallest_tables(rows, levels, backend):
    df, features, targets = random_table(1, rows, levels)
    explainer = fit(df, features, targets, backend)
    assert_matches_naive(explainer, df, targets)
    assert explainer.sample_ids_to_display.tolist() == list(range(rows))


def test_class_that_never_wins(backend):
    df, features, targets = random_table(0)
    explainer = fit(df.assign(never=0), features, [targets[0], "never", targets[1]], backend)
    assert explainer.top_features_by_target["target"].unique().tolist() == targets
    assert not explainer.importance_values[:, :, 1].any()
    np.testing.assert_allclose(
        explainer.importance_values[:, :, ::2], fit(df, features, targets).importance_values, atol=1e-14
    )


def test_class_that_always_wins(backend):
    df, features, targets = random_table(0, soft=True)
    df = df.assign(t0=df["t0"] / 4, t1=1 - df["t0"] / 4)
    explainer = fit(df, features, targets, backend)
    assert explainer.top_features_by_target["target"].str.startswith("t0 ").all()  # its bins stand in for the classes
    assert explainer.top_features["feature"].tolist() != features
    assert_matches_naive(explainer, df, targets)


def test_two_classes_that_do_not_add_up(backend):
    df, features, _ = random_table(0, classes=3)
    df = df.assign(t1=df["t1"] | df["t2"] | df["f0"])
    assert_matches_naive(fit(df, features, ["t0", "t1"], backend), df, ["t0", "t1"])


def test_constant_feature_is_never_selected(backend):
    df, features, targets = random_table(0)
    explainer = fit(df.assign(same="x"), ["same", *features], targets, backend)
    assert explainer.top_features["feature"].tolist()[-1] == "same"
    assert explainer.importance_values.tobytes() == fit(df, features, targets).importance_values.tobytes()


def test_column_names_that_could_clash():
    df, features, targets = random_table(0, classes=3)
    names = [0, "target", "count", ("a", 1), "class_10", "class_1", "importance"]
    explainer = fit(df.set_axis(pd.Index(names, tupleize_cols=False), axis=1), names[:4], names[4:])
    plain, renamed = fit(df, features, targets), dict(zip(df.columns, names, strict=True))
    np.testing.assert_array_equal(explainer.importance_values, plain.importance_values)
    assert explainer.global_explainability["feature"].tolist() == [
        renamed[name] for name in plain.global_explainability["feature"]
    ]
    assert explainer.local_reliability["target"].tolist() == [renamed[t] for t in plain.local_reliability["target"]]
    table = explainer.global_target_explainability
    assert table["target"].unique().tolist() == ["class_1", "class_10", "importance"]
    assert table["importance"][:4].tolist() == plain.global_target_explainability["importance"][4:8].tolist()
    assert set(explainer.explain().to_frame()["feature"]) == set(names[:4])


def test_pairs_with_one_name_do_not_merge():
    df, _, targets = random_table(0, levels=[2, 2])
    df = df.assign(a=df["f0"].map({0: "b_p", 1: "x"}), a_b=df["f1"].map({0: "p", 1: "y"}))
    explainer = fit(df, ["a", "a_b"], targets)
    table = explainer.global_frequency_feature_value
    assert sorted(table["frequency"][table["feature_value"] == "a_b_p"]) == sorted((df[["f0", "f1"]] == 0).sum())
    assert len(explainer.global_target_feature_value_explainability) == 8


def test_more_combinations_than_fit_a_64_bit_key(backend):
    rng = np.random.default_rng(0)
    # 2^8 levels in 9 columns; each row has near twins that differ in one column, which a wrapped key would lose.
    codes = np.stack([rng.permutation(256) for _ in range(9)], axis=1).repeat(12, axis=0)
    codes[np.arange(len(codes)), rng.integers(0, 9, len(codes))] = rng.integers(0, 256, len(codes))
    df = pd.DataFrame(codes).assign(yes=rng.integers(0, 2, len(codes))).assign(no=lambda df: 1 - df["yes"])
    explainer = fit(df, list(range(9)), ["yes", "no"], backend, bins=False)
    assert len(explainer.global_frequency_feature_value) == 9 * 256
    assert_matches_naive(explainer, df, ["yes", "no"], chosen=[0, 1, 3071])
    assert explainer.explain().support.tolist() == df.groupby(list(range(9)))["yes"].transform("size").tolist()


def test_callers_table_is_neither_changed_nor_relied_on(backend):
    df, features, targets = random_table(0, soft=True)
    columns = {name: df[name].to_numpy(copy=True) for name in df} | {"id": np.arange(60)}
    table = pd.DataFrame(columns, copy=False)
    before = table.copy()
    explainer = fit(table, features, targets, backend)
    pd.testing.assert_frame_equal(table, before)
    for column in columns.values():
        column[:] = 0
    assert_same_bits(explainer, fit(before, features, targets))


def test_changing_one_result_leaves_the_others():
    case = random_table(0)
    explainer = fit(*case)
    explanation = explainer.explain()
    for array in (explanation.values, explanation.residual, explanation.ids, explanation.base_values):
        array[:] = 0
    explanation.feature_names.clear()
    assert_same_bits(explainer, fit(*case))
    assert all(len(getattr(explainer, name)) for name in GLOBAL_TABLES)
