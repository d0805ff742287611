"""The default engine's bins follow the target."""

import re

import numpy as np
import pandas as pd
import pytest

from xaio_gpu import Explainer

from . import traps
from .helpers import SAMPLE_RECORDS, by_default, labels_of, worths


def test_edge_falls_on_a_cut_off(rng):
    explainer = by_default(traps.cut_off(rng))
    assert labels_of(explainer, "score") == ["<580", ">=580"]
    new = traps.cut_off(rng).head(5000)
    assert ((worths(explainer, new) > 0.5) == new["y"]).all()


def applicants(rng, rows):
    df = pd.DataFrame({"score": rng.normal(690, 60, rows).round(), "dti": rng.beta(2, 5, rows)})
    return df.assign(income=rng.lognormal(11, 0.5, rows).round(2), other=rng.normal(size=rows))


RULES = {
    "and": lambda df: (df.score >= 623) & (df.dti < 0.43) & (df.income >= 45_000),
    "or": lambda df: (df.score >= 623) & ((df.dti < 0.43) | (df.income >= 45_000)),
    "either": lambda df: ((df.score >= 623) ^ (df.dti < 0.43)) & (df.income >= 45_000),
}


@pytest.mark.parametrize("rule", RULES)
def test_every_cut_off_of_a_rule_is_found_and_noise_gets_even_bins(rule, rng):
    df = applicants(rng, 10_000)
    explainer = by_default(df.assign(y=RULES[rule](df)))
    found = {name: labels_of(explainer, name) for name in ("score", "dti", "income")}
    assert found == {"score": ["<623", ">=623"], "dti": ["<0.43", ">=0.43"], "income": ["<45000", ">=45000"]}
    assert len(labels_of(explainer, "other")) == 5


def test_cut_off_is_exact_among_rows_that_the_sample_lacks(rng):
    df = applicants(rng, 6 * SAMPLE_RECORDS)[["income", "dti"]]
    df["y"] = (df.income >= 61_234.56) & (df.dti < 0.4321)
    assert ((worths(by_default(df)) > 0.5) == df["y"]).all()


def test_noisy_step_gets_its_round_edge(rng):
    df = applicants(rng, 20_000)
    explainer = by_default(df.assign(y=rng.random(20_000) < np.where(df.income >= 50_000, 0.6, 0.3)))
    assert labels_of(explainer, "income") == ["<50000", ">=50000"]


def test_dates_are_cut_at_the_start_of_a_day(rng):
    df = pd.DataFrame({"at": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 10**8, 3000), "s")})
    assert labels_of(by_default(df.assign(y=df["at"] >= "2021-06-17")), "at") == ["<2021-06-17", ">=2021-06-17"]


def test_risky_tail_gets_bins_of_its_own(rng):
    explainer = by_default(traps.risky_tail(rng))
    assert explainer.fidelity > 0.9
    low, high = worths(explainer, traps.noise(rng, 2, 2).assign(balance=[1250, 2250]), target=0)
    assert low < 0.05
    assert high > 0.75
    assert all(edge.value % 10 == 0 for edge in explainer.codebook[0].edges)


def test_special_code_gets_a_bin_of_its_own(rng):
    df = traps.special_code(rng)
    sentence = by_default(df).explain(df[df["y"]]).reason_codes()["sentence"][0]
    assert re.search(r"\((99\.\d|100\.0)%", sentence)
    assert "months is -9 " in sentence


@pytest.mark.parametrize("code", [-1, 50, 999])
def test_special_code_beside_a_trend(code, rng):
    months = np.where(rng.random(8000) < 0.02, code, rng.uniform(0, 100, 8000).round(1))
    chance = (
        np.where(months == code, 0.95, 0.1 + months / 400) if code < 999 else np.where(months == code, 0, months / 110)
    )
    df = pd.DataFrame({"months": months, "other": rng.normal(size=8000), "y": rng.random(8000) < chance})
    explanation = by_default(df).explain()
    shown = explanation.data[:, explanation.feature_names.index("months")]
    assert ((shown == shown[months == code][0]) == (months == code)).all()


def test_twenty_rows_are_binned(rng):
    explainer = by_default(traps.twenty_rows(rng))
    assert explainer.chance_level().query("above_chance")["feature"].tolist() == ["x3"]
    assert explainer.global_explainability["importance"][0] > 0.4


def test_twins_get_the_same_edges_and_values(rng):
    df = applicants(rng, 3000)
    explanation = by_default(df.assign(twin=df.dti, y=df.dti + df.score / 500 + 0.1 * df.other)).explain()
    one, other = (explanation.values[:, explanation.feature_names.index(name)] for name in ("dti", "twin"))
    np.testing.assert_allclose(one, other, atol=1e-7)


def test_whole_numbers_that_are_codes_get_as_many_bins_as_they_need(rng):
    df = traps.noise(rng, 10_000, 2).assign(store=rng.integers(0, 100, 10_000))
    assert by_default(df.assign(y=df.store.isin(rng.choice(100, 20, replace=False)))).fidelity > 0.97


@pytest.mark.parametrize("column", [(np.arange(40) % 10 / 10).astype("f4"), 2**60 + np.arange(40) % 10])
def test_small_table_of_awkward_numbers(column):
    df = pd.DataFrame({"x": column, "other": np.arange(40) // 2 % 7, "y": np.arange(40) % 10 > 6})
    explainer = by_default(df)
    assert labels_of(explainer, "x") == (["<0.7", ">=0.7"] if column.dtype.kind == "f" else column[:10].tolist())


@pytest.mark.parametrize("engine", ["LIDE", "smoothed"])
@pytest.mark.parametrize("as_text", [False, True])
def test_users_edge_counts_by_its_instant(engine, as_text):
    times = pd.Series(pd.date_range("2020-01-01", periods=200, freq="h", tz="Asia/Tokyo"))
    df = pd.DataFrame({"t": times.astype(str) if as_text else times, "y": times.index % 2})
    for edge in ("2020-01-05", times[96], times[96].tz_convert("UTC")):
        assert Explainer(engine).fit(df, target_cols="y", bins={"t": [edge]}).levels()["t"].rows.tolist() == [96, 104]


@pytest.mark.parametrize(("conditions", "rows"), [(3, 5000), (4, 3000), (6, 30_000)])
@pytest.mark.parametrize("any_will_do", [False, True])
def test_row_that_fails_many_conditions_is_on_the_right_side(conditions, rows, any_will_do, rng):
    def table(low):
        df = pd.DataFrame(rng.integers(low, 100, (rows, 8))).add_prefix("x")
        return df.assign(y=(df.iloc[:, :conditions] >= 10).all(axis=1) ^ any_will_do)

    explainer = by_default(table(0))
    bad_applicants = table(-100)[:500]
    assert np.abs(worths(explainer, bad_applicants) - bad_applicants["y"]).max() < 0.05
    explanation = explainer.explain(bad_applicants.assign(x0=0, x1=0, x2=0), check_feed=False)
    failed = [explanation.feature_names.index(name) for name in ("x0", "x1", "x2")]
    assert (explanation.values[:, failed, 0 if any_will_do else 1] < 0).all()
