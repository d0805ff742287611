"""Tree SHAP against its brute-force twin, and the same bits on every back end and every route."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special
from sklearn import compose, ensemble, pipeline, preprocessing, tree

from xaio_gpu import TreeExplainer, permutation_importance, shap_explain

from .naive_trees import in_column_order, interaction_indices, interventional_worth, path_dependent_worth, shapley


def random_rows(seed, rows=120, width=4):
    """Few distinct values, so that rows lie on thresholds, and some missing ones."""
    rng = np.random.default_rng(seed)
    X = np.where(rng.random((rows, width)) < 0.1, np.nan, rng.integers(-3, 4, (rows, width)) / 3)
    signal = np.nan_to_num(X, nan=2.0)
    return X, signal[:, 0] * signal[:, 1] + signal[:, 2:].sum(axis=1) + rng.normal(size=rows) / 3


def random_forest(seed):
    """An amount, two classes or three, in stumps, shallow trees or unpruned ones."""
    X, y = random_rows(seed)
    options = {"n_estimators": 2, "max_depth": [1, 3, None][seed // 3 % 3], "random_state": seed}
    if seed % 3 == 0:
        forest = ensemble.RandomForestRegressor(**options).fit(X, y)
        return forest, forest.predict, X
    forest = ensemble.RandomForestClassifier(**options).fit(X, np.digitize(y, [0, 1][: seed % 3]))
    return forest, forest.predict_proba, X


def assert_solves(explanation, worth, width):
    values, interactions = shapley(worth, width)
    np.testing.assert_allclose(in_column_order(explanation, range(width)), values, atol=1e-12)
    np.testing.assert_allclose(interaction_indices(explanation, range(width)), interactions, atol=1e-12)
    np.testing.assert_allclose(explanation.base_values, worth(frozenset())[0], atol=1e-12)
    np.testing.assert_allclose(explanation.interaction_values.sum(axis=2), explanation.values, atol=1e-12)


@pytest.mark.parametrize("seed", range(9))
@pytest.mark.old_versions
def test_path_dependent_values_are_the_twins(seed):
    forest, _, X = random_forest(seed)
    rows = np.vstack([X[:20], X[:4] + 1 / 6])  # Thresholds lie halfway between the values.
    assert_solves(shap_explain(forest, rows), path_dependent_worth(forest, rows), 4)


@pytest.mark.parametrize("seed", range(9))
@pytest.mark.parametrize("background_rows", [1, 70])
def test_interventional_values_are_the_twins(seed, background_rows):
    forest, predict, X = random_forest(seed)
    background = X[-background_rows:]
    explanation = shap_explain(forest, X[:20], background=background)
    assert_solves(explanation, interventional_worth(predict, X[:20], background), 4)


def chain(width):
    """A tree that is one long path: each split sets apart the one row that has a 1 in its column."""
    X = np.vstack([np.eye(width), np.zeros(width)])
    return tree.DecisionTreeRegressor(random_state=0).fit(X, np.append(1 + np.arange(width), -(width**2))), X


@pytest.mark.parametrize("backend", ["numpy", "cpu"])
def test_a_path_of_more_columns_than_a_word_has_bits(backend):
    """A row of zeros against a row of ones has a closed form: only the first column that is absent matters."""
    width = 70
    model, X = chain(width)
    nodes = model.tree_
    assert nodes.max_depth == width
    explanation = shap_explain(model, X[-1:], background=np.ones((1, width)), backend=backend)
    expected, node, passed = np.zeros(width), 0, []
    while nodes.children_left[node] >= 0:
        worth, size = nodes.value[nodes.children_right[node]].item(), len(passed)
        expected[passed] += worth / max(1, size * (size + 1))
        expected[nodes.feature[node]] -= worth / (size + 1)
        passed.append(nodes.feature[node])
        node = nodes.children_left[node]
    expected += nodes.value[node].item() / width
    np.testing.assert_allclose(in_column_order(explanation, range(width))[0, :, 0], expected, atol=1e-8)
    by_cover = shap_explain(model, X[::10], backend=backend)
    np.testing.assert_allclose(by_cover.base_values + by_cover.values.sum(axis=1), model.predict(X[::10])[:, None])


def results(explanation, width):
    arrays = explanation.values, explanation.interaction_values.copy()
    arrays[1][:, range(width), range(width)] = 0  # The diagonal is summed in the order of the features.
    return [in_column_order(explanation, range(width), array).tobytes() for array in arrays]


@pytest.mark.parametrize("has_background", [False, True])
@pytest.mark.parametrize("case", ["amount", "classes", "long paths"])
@pytest.mark.essential
def test_every_back_end_has_the_same_bits(case, has_background, backend):
    if case == "long paths":
        model, X = chain(18)
        X = np.vstack([X, np.random.default_rng(0).random((2, 18)) < 0.1])
    else:
        model, _, X = random_forest({"amount": 3, "classes": 5}[case])
    options = {"background": X[-3:] if has_background else None}
    expected = results(shap_explain(model, X, backend="cpu" if backend == "numpy" else "numpy", **options), X.shape[1])
    assert results(shap_explain(model, X, backend=backend, **options), X.shape[1]) == expected


@pytest.mark.parametrize("has_background", [False, True])
def test_no_bit_depends_on_the_other_rows_the_threads_or_the_budget(has_background):
    X, y = random_rows(0, 3000, 7)
    forest = ensemble.RandomForestRegressor(4, max_leaf_nodes=200, random_state=0).fit(X, y)
    options = {"background": X[:9] if has_background else None}
    whole = shap_explain(forest, X, threads=1, **options)
    for rows, changes in [
        (slice(None), {"threads": 3}),
        (slice(None), {"threads": 3, "memory_budget": 2**21}),
        (slice(0, 100), {"memory_budget": 20_000}),
        (slice(5, 6), {}),
    ]:
        part = shap_explain(forest, X[rows], **options, **changes)
        assert results(part, 7) == results(whole[rows], 7)
        assert part.base_values.tobytes() == whole.base_values.tobytes()


def test_deep_trees_stay_within_the_budget():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 12))
    forest = ensemble.ExtraTreesRegressor(20, random_state=0).fit(X, rng.normal(size=3000))
    shap_explain(forest, X[:20])  # Loading the kernels is not counted.

    def peak(budget):
        tracemalloc.start()
        shap_explain(forest, X[:20], memory_budget=budget)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert peak(2**23) < 2**23 < peak(2**29)


def boosted(classes):
    X, y = random_rows(1)
    model = ensemble.HistGradientBoostingClassifier(max_iter=8, min_samples_leaf=3, learning_rate=0.5)
    return model.fit(X, np.digitize(y, [0, 1][: classes - 1])), X


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("has_background", [False, True])
def test_probabilities_add_up_and_keep_the_log_odds(classes, has_background):
    model, X = boosted(classes)
    background = X[-10:] if has_background else None
    log_odds = shap_explain(model, X, background=background)
    explanation = shap_explain(model, X, background=background, units="probability")
    assert (explanation.units, explanation.link, log_odds.link) == ("probability", "logit", "identity")
    np.testing.assert_allclose(
        explanation.base_values + explanation.values.sum(axis=1), model.predict_proba(X), atol=1e-9
    )
    np.testing.assert_allclose(explanation.values.sum(axis=2), 0, atol=1e-12)
    assert np.array_equal(
        in_column_order(explanation[3:9], range(4), explanation[3:9].link_values),
        in_column_order(log_odds, range(4))[3:9],
    )
    assert np.array_equal(explanation.link_base_values, log_odds.base_values)
    link = special.expit if classes == 2 else special.softmax
    base = model.predict_proba(background).mean(axis=0) if has_background else link(log_odds.base_values)
    np.testing.assert_allclose(explanation.base_values, base)
    alone = shap_explain(model, X[4:6], background=background, units="probability")
    assert in_column_order(alone, range(4)).tobytes() == in_column_order(explanation[4:6], range(4)).tobytes()


def test_a_vote_of_boosters_is_explained_in_probabilities():
    X, y = random_rows(1)
    members = [("boosted", boosted(2)[0]), ("forest", random_forest(4)[0])]
    model = ensemble.VotingClassifier(members, voting="soft", weights=[3, 1]).fit(X, y > 0)
    with pytest.raises(ValueError, match="Pass units='probability'"):
        shap_explain(model, X)
    explanation = shap_explain(model, X, units="probability")
    np.testing.assert_allclose(
        explanation.base_values + explanation.values.sum(axis=1), model.predict_proba(X), atol=1e-9
    )


def test_bad_options_are_named():
    model, X = boosted(2)
    for options, message in [
        ({"units": "percent"}, "units is 'percent'"),
        ({"units": "probability", "background": np.tile(X, (9, 1))}, "background has 1,080 rows.*Pass a sample"),
        ({"background": X[:, :3]}, "background has 3 columns"),
        ({"background": X[:0]}, "background is empty"),
        ({"background": 100}, "background is 100. Give the rows"),
        ({"backend": "tpu"}, "backend is 'tpu'"),
    ]:
        with pytest.raises(ValueError, match=message):
            shap_explain(model, X, **options)
    with pytest.raises(ValueError, match="RandomForestRegressor gives no log-odds"):
        shap_explain(random_forest(0)[0], X, units="probability")


def labelled_rows(rows=300):
    X, y = random_rows(2, rows, 3)
    towns = np.random.default_rng(0).choice([*"abcdefghijk", None], rows)
    df = pd.DataFrame(X, columns=["x", "y", "z"]).assign(town=pd.Categorical(towns))[["x", "town", "y", "z"]]
    return df, y + 2 * df["town"].isin([*"adk", None]) * (df["x"] > 0)


@pytest.mark.old_versions
def test_splits_on_labels(backend):
    df, y = labelled_rows()
    model = ensemble.HistGradientBoostingRegressor(max_iter=3, min_samples_leaf=2).fit(df, y)
    df["town"] = df["town"].cat.rename_categories({"b": "never seen"})
    explanation = shap_explain(model, df[:30], background=df[-5:], backend=backend)
    values, _ = shapley(interventional_worth(model.predict, df[:30], df[-5:]), 4)
    np.testing.assert_allclose(in_column_order(explanation, df), values, atol=1e-12)


def test_a_pipelines_interactions_are_added_up_under_its_columns():
    df, y = labelled_rows()
    encoder = compose.make_column_transformer(
        (preprocessing.OneHotEncoder(sparse_output=False, max_categories=2), ["town"]), remainder="passthrough"
    )
    model = pipeline.make_pipeline(encoder, ensemble.RandomForestRegressor(2, max_depth=5, random_state=0)).fit(df, y)
    encoded = model[0].transform(df[:10])
    _, interactions = shapley(path_dependent_worth(model[-1], encoded), 5)
    owners = np.eye(4)[[1, 1, 0, 2, 3]]
    expected = np.einsum("rijk,ia,jb->rabk", interactions, owners, owners) * (1 - np.eye(4))[..., None]
    explanation = shap_explain(model, df[:10])
    np.testing.assert_allclose(interaction_indices(explanation, df.columns), expected, atol=1e-12)
    table = explanation[2:4].interactions([("x", "town"), ("z", "z")])
    np.testing.assert_allclose(table["interaction"], np.c_[expected[2:4, 0, 1], [0, 0]].ravel(), atol=1e-12)


@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.csc_array, sparse.coo_matrix])
def test_a_sparse_matrix_is_its_array_to_a_forest(form):
    X, y = random_rows(0)
    X = np.nan_to_num(X)
    forest = ensemble.RandomForestRegressor(3, random_state=0).fit(X, y)
    explanation = shap_explain(forest, form(X), background=form(X[:7]))
    dense = shap_explain(forest, X, background=X[:7])
    assert results(explanation, 4) == results(dense, 4)
    with pytest.raises(ValueError, match="only one is a sparse matrix"):
        shap_explain(forest, form(X), background=X[:7])
    assert explanation.reason_codes().equals(dense.reason_codes())
    pd.testing.assert_frame_equal(*(permutation_importance(forest, rows, y, metric="rmse") for rows in (form(X), X)))


def test_a_wide_sparse_matrix_has_only_its_used_columns_as_features():
    X = sparse.random(200, 20_000, density=0.002, format="csr", random_state=0)
    model = tree.DecisionTreeRegressor(max_depth=5, random_state=0).fit(X, np.arange(200))
    explanation = shap_explain(model, X)
    assert set(explanation.feature_names) == set(np.flatnonzero(model.feature_importances_))
    np.testing.assert_allclose(explanation.worth[:, 0], model.predict(X), atol=1e-9)


def test_trees_without_a_split():
    X, _ = random_rows(0)
    model = ensemble.RandomForestRegressor(2).fit(X, np.full(len(X), 3))
    for background in (None, X[:2]):
        explanation = shap_explain(model, X, background=background)
        assert not explanation.interaction_values.any()
        assert explanation.base_values == pytest.approx(3)


def test_an_explainer_notices_that_its_model_was_fitted_anew():
    X, y = random_rows(0)
    forest = ensemble.RandomForestRegressor(2, random_state=0).fit(X, y)
    explainer = TreeExplainer(forest)
    assert explainer.explain(X).values.tobytes() == shap_explain(forest, X).values.tobytes()
    forest.fit(X, -y)
    with pytest.raises(ValueError, match="fitted anew"):
        explainer.explain(X[:1])


def test_values_on_the_device(device):
    forest, _, X = random_forest(4)
    explanation = shap_explain(forest, device.xp.asarray(X))
    assert np.array_equal(explanation.to_cupy(1).get(), shap_explain(forest, X).values[:, :, 1])


def test_a_function_that_hides_a_column_under_anothers_name_is_refused():
    df, y = labelled_rows()
    df = df[["x", "y"]].fillna(0)

    def fitted(function, **options):
        step = preprocessing.FunctionTransformer(function, **options)
        return pipeline.make_pipeline(step, tree.DecisionTreeRegressor(max_depth=3)).fit(df, y)

    with pytest.raises(ValueError, match="output 'x' depends on the column 'y'"):
        shap_explain(fitted(lambda rows: rows.assign(x=rows["x"] * rows["y"])), df)
    named = fitted(
        lambda rows: (rows["x"] * rows["y"]).to_frame("x_times_y"), feature_names_out=lambda *_: ["x_times_y"]
    )
    values = shap_explain(named, df).values
    assert values.any()
    assert np.array_equal(values[:, 0], values[:, 1])
