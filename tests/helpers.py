import itertools
import multiprocessing
import warnings
from contextlib import contextmanager
from dataclasses import replace
from unittest import mock

import numpy as np
import pandas as pd
import pytest

from xaio_gpu import Explainer
from xaio_gpu.backends import PLAIN
from xaio_gpu.backends.game import LOG_ODDS_UNIT, worth, worth_bits
from xaio_gpu.learning import lesson, strength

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


def fit_of(explainer):
    """The insides, for the few tests of what no result shows."""
    return explainer._state.fit


def _cells_within(prior, explainer, row, coalition):
    """The row's cells in the tables within a coalition, each with its features, for every solved target."""
    places = fit_of(explainer).history.places
    labels = [coding.labels.tolist() for coding in fit_of(explainer).history.codebook]
    for term, table in prior.tables.items():
        features = [places.index(j) for j in term]
        if set(features) <= set(coalition):
            cells = table.reshape(-1, *(len(labels[f]) for f in features)) / 2.0 ** worth_bits(len(places))
            yield features, cells[:, *(labels[f].index(row[f]) for f in features)]


def fitted_prior(explainer):
    """The prior, as a function of a row of values and a coalition of places."""
    history = fit_of(explainer).history

    def summed(row, coalition):
        total = sum(cell for _, cell in _cells_within(history.game_for_new_rows.prior, explainer, row, coalition))
        return np.append(total, 1 - total) if history.target.mirrored else total

    return summed


def fitted_curve(explainer):
    """None, or a function from a row to what the curve expects of it, and its log-odds by [feature, target]."""
    history = fit_of(explainer).history
    prior = history.game_for_new_rows.prior

    def on_curve(row):
        cells = list(_cells_within(prior.curve, explainer, row, range(len(row))))
        log_odds = np.clip(LOG_ODDS_UNIT * sum(cell for _, cell in cells), -40, 40)
        share = 1 / (1 + (1 - log_odds / 4096) ** 4096)
        expected = prior.ceiling * np.clip((share - prior.margin) / (1 - 2 * prior.margin), 0, 1)
        pushes = np.array([sum(cell * (j in term) / (len(term) or 1) for term, cell in cells) for j in range(len(row))])
        if history.target.mirrored:
            return np.append(expected, 1 - expected), np.hstack([pushes, -pushes])
        return expected, pushes

    return on_curve if prior.curve else None


def naive_game(explainer, df, targets, weights=None):
    """The brute-force twin of a fit, given its prior and its strengths. A weight of Σw²/Σw counts as one row."""
    rows = plain_rows(df, explainer.explain().feature_names)
    fit = fit_of(explainer)
    if fit.history.game.prior is None:
        return naive.SmoothedGame(rows, targets, fitted_prior(explainer), fitted_curve(explainer), weights=weights)
    one_row = 1 if weights is None else weights @ weights / weights.sum()
    beta, alpha, least = (one_row * rows for rows in fit.trust.strengths)
    return naive.SmoothedGame(
        rows,
        targets,
        fitted_prior(explainer),
        fitted_curve(explainer),
        alpha,
        beta,
        least,
        weights,
        fit.history.game.prior.ceiling,
    )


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


@contextmanager
def weak_prior():
    """A small table is mostly left to its prior. With this, cohorts count from 3 rows, so the solver has work."""
    strengths = strength.Strengths(pattern=2.0, cohort=4.0, least_cohort=3.0)
    with mock.patch.object(lesson, "choose_strengths", return_value=strengths):
        yield


def beyond_the_prior(game):
    """A fitted game as a back end is given it: with the V(all) and V(∅) of just what the cohorts add."""
    if game.prior is None:
        return game
    summed = np.array([PLAIN.sum_terms(game.prior, game.codes, target) for target in range(len(game.base))])
    own = worth(np, game.total, game.count, game.scale, game.prior, summed)
    return replace(game, own=own, base=game.base - game.prior.tables[()][:, 0])
