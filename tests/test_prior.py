"""The fitting of the prior, against linear algebra and loops that share no code with it."""

import itertools

import numpy as np
import pytest

from xaio_gpu.learning import effects, strength, tables
from xaio_gpu.learning.sample import Column, Observed, as_patterns

LEVELS = [3, 4, 2, 5]


def model_of(seed, rows=4000, weighted=False):
    """The rows' codes, targets and weights, and the model of their patterns."""
    rng = np.random.default_rng(seed)
    codes = np.stack([rng.integers(0, levels, rows) for levels in LEVELS], axis=1)
    codes[:, 2] = np.where(rng.random(rows) < 0.6, codes[:, 0] % 2, codes[:, 2])
    y = rng.random((3, 4))[codes[:, 0], codes[:, 1]] / 2 + codes[:, 3] / 20 + rng.random(rows) / 4
    w = rng.lognormal(size=rows) if weighted else np.ones(rows)
    observed = Observed.of(y[None], w, np.ones(rows), np.zeros((1, rows)))
    columns, patterns, _ = as_patterns([Column(column, n) for column, n in zip(codes.T, LEVELS, strict=True)], observed)
    return codes, y, observed.mass, effects.Model(columns, patterns, (1, 2, 3))


def summed(found, row, coalition):
    within = [term for term in found if set(term) <= set(coalition)]
    return sum(found[term].reshape([LEVELS[j] for j in term])[tuple(row[list(term)])] for term in within)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_effects_solve_the_ridge_regression(seed, weighted):
    codes, y, w, model = model_of(seed, weighted=weighted)
    assert {term.features for term in model.terms} >= {(3,), (0, 1)}
    blocks = []
    for term in model.terms:
        groups = [view.group_of[codes[:, j]] for j, view in zip(term.features, term.views, strict=True)]
        blocks.append(np.eye(term.mass.size)[np.ravel_multi_index(groups, [view.column.levels for view in term.views])])
    x = np.hstack(blocks)
    ridge = np.concatenate([term.ridge for term in model.terms]).clip(1e-9, 1e12)
    mean = np.average(y, weights=w)
    expected = mean + x @ np.linalg.solve(x.T @ (w[:, None] * x) + np.diag(ridge), x.T @ (w * (y - mean)))
    fitted = model.predict([Column(column, n) for column, n in zip(codes.T, LEVELS, strict=True)])[0]
    assert np.sqrt(np.mean((fitted - expected) ** 2)) < 0.02 * y.std()


@pytest.mark.parametrize("seed", range(3))
def test_tables_add_up_to_the_model_and_estimate_each_cohorts_mean(seed):
    codes, _, _, model = model_of(seed)
    found = tables.prior_tables(model)
    fitted = model.predict([Column(column, n) for column, n in zip(codes.T, LEVELS, strict=True)])[0]
    errors = []
    for row, whole in zip(codes[:20], fitted, strict=False):
        assert summed(found, row, range(4)) == pytest.approx(whole, abs=1e-12)
        for coalition in itertools.chain(*(itertools.combinations(range(4), size) for size in range(4))):
            cohort = (codes[:, coalition] == row[list(coalition)]).all(axis=1)
            errors.append(summed(found, row, coalition) - fitted[cohort].mean())
    assert np.sqrt(np.mean(np.square(errors))) < 0.1 * fitted.std()


def test_cell_of_a_few_rows_has_no_effect_of_its_own():
    codes = np.r_[np.arange(200) % 2, 2, 2]
    y = np.r_[codes[:200] / 2, 1, 1]
    model = effects.Model(
        [Column(codes, 3)], Observed.of(y[None], np.ones(202), np.ones(202), np.zeros((1, 202))), (1,)
    )
    assert model.fitted[0, -1] == pytest.approx(y.mean())


def test_strength_of_a_pattern_is_the_best_in_a_leave_one_out_test(rng):
    codes = rng.integers(0, 40, 300)
    y = (rng.random(300) < rng.uniform(0.2, 0.8, 40)[codes]).astype(float)
    observed = Observed.of(y[None], np.ones(300), np.ones(300), np.zeros((1, 300)))
    columns, patterns, _ = as_patterns([Column(codes, 40)], observed)

    def error(beta):
        others = [np.delete(y, r)[np.delete(codes, r) == codes[r]] for r in range(300)]
        return sum((y[r] - (rest.sum() + beta * 0.5) / (rest.size + beta)) ** 2 for r, rest in enumerate(others))

    best = min(strength.STRENGTHS, key=error)
    assert 1 < best < 100
    assert (
        strength.choose_strengths(columns, patterns, {(): np.array([[0.5]])}, np.full((1, 40), 0.5)).pattern
        == best / strength.OPTIMISM
    )
