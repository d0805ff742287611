"""The shared statistics against SciPy's."""

import numpy as np
import pytest

from xaio_gpu.common import stats

scipy_stats = pytest.importorskip("scipy.stats")


def test_the_normal_quantile():
    assert scipy_stats.norm.isf(0.025) == pytest.approx(stats.Z_95, rel=1e-14)


@pytest.mark.parametrize("tests", [1, 7, 10**4, 1e200])
def test_thresholds_of_a_search(tests):
    assert stats.bonferroni_threshold(0.05, tests) == pytest.approx(scipy_stats.norm.isf(0.05 / tests))
    assert tests * scipy_stats.norm.sf(stats.best_by_chance(tests)) < 1 / 40


@pytest.mark.parametrize("margin", [-2.0, 0.0, 0.7, 4.0])
def test_inverse_mills_ratio(margin):
    assert stats.inverse_mills_ratio(margin) == pytest.approx(scipy_stats.truncnorm(-margin, np.inf).mean())


@pytest.mark.parametrize("freedom", [10, 30, 1000])
def test_students_quantile(freedom):
    assert stats.student_t_95(freedom) == pytest.approx(scipy_stats.t.isf(0.025, freedom), rel=0.02)


@pytest.mark.parametrize(("hits", "rows"), [(0, 1), (0, 20), (3, 20), (20, 20), (4_999, 10_000)])
def test_wilsons_interval(hits, rows):
    expected = scipy_stats.binomtest(hits, rows).proportion_ci(method="wilson")
    assert stats.wilson_interval(hits / rows, rows) == pytest.approx((expected.low, expected.high))


@pytest.mark.parametrize("freedom", [1, 4, 30, 500])
@pytest.mark.parametrize("risk", [0.5, 0.05, 0.001])
def test_normal_scores(freedom, risk):
    score = stats.normal_score(scipy_stats.chi2.isf(risk, freedom), freedom)
    assert score == pytest.approx(scipy_stats.norm.isf(risk), abs=0.05)


@pytest.mark.parametrize(
    ("statistic", "kind"), [(stats.g_statistic, "log-likelihood"), (stats.pearson_chi_square, "pearson")]
)
@pytest.mark.parametrize("seed", range(5))
def test_independence_ignores_empty_rows_and_columns(statistic, kind, seed):
    counts = np.random.default_rng(seed).poisson(6, (3, 4))
    counts[1, 2] = 0
    expected = scipy_stats.chi2_contingency(counts, correction=False, lambda_=kind)
    assert statistic(np.pad(counts, 1)) == pytest.approx((expected.statistic, expected.dof))
