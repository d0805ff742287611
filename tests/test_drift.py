"""`Explainer.drift`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from xaio_gpu import Explainer

from .helpers import cut_up

pytestmark = pytest.mark.old_versions


def loans(seed, rows=6000, own=0.3):
    rng = np.random.default_rng(seed)
    df = pd.DataFrame(
        {
            "housing": rng.choice(["own", "rent", "other"], rows, p=[own, 0.9 - own, 0.1]),
            "months": rng.integers(1, 120, rows),
            "term": rng.choice([12, 24, 36], rows),
            "income": rng.lognormal(10, 0.5, rows).round(),
            "town": [f"town {n}" for n in np.minimum(rng.zipf(1.2, rows), 300)],
        }
    )
    chance = 0.1 + 0.3 * (df["housing"] == "rent") + 0.2 * (df["months"] < 12) + df["term"] / 200
    return df.assign(y=rng.random(rows) < chance)


FITTED_ROWS = loans(0)


@pytest.fixture(scope="module")
def explainer():
    return Explainer().fit(FITTED_ROWS, target_cols="y")


def test_against_brute_force(explainer):
    new = loans(1, own=0.6).drop(columns="y")
    drift = explainer.drift(new)
    table = drift.set_index("feature")
    for name in ("housing", "term"):
        before, after = (rows[name].value_counts(normalize=True) for rows in (FITTED_ROWS, new))
        assert table["psi"][name] == pytest.approx(((after - before) * np.log(after / before)).sum())
    fitted, arrived = (explainer.explain(rows).to_frame().query("target") for rows in (FITTED_ROWS, new))
    before, after = (rows.groupby("feature", observed=True)["shapley_value"].mean() for rows in (fitted, arrived))
    assert table["worth_shift"][before.index].tolist() == pytest.approx((after - before).tolist(), abs=1e-7)
    assert table["drifted"].tolist() == [True, False, False, False, False]
    totals = drift.totals.iloc[0]
    assert totals["expected_before"] == pytest.approx(FITTED_ROWS["y"].mean(), abs=0.002)
    assert totals["expected_after"] - totals["expected_before"] == pytest.approx(table["worth_shift"].sum())
    assert (totals["outcome_moved"], totals["fit_holds"]) == (True, None)
    assert drift.sentences[0].startswith("The expected chance of y is")
    assert drift.sentences[1].startswith("housing has drifted (PSI 0.")
    assert "That lowers the expected chance of y by" in drift.sentences[1]


@pytest.mark.parametrize(("name", "share"), [("months", "out_of_range"), ("term", "unseen")])
@pytest.mark.parametrize("rows", [30, 6000])
def test_days_instead_of_months_rank_first(explainer, name, share, rows):
    new = loans(2, rows, own=0.6).drop(columns="y")
    row = explainer.drift(new.assign(**{name: new[name] * 30})).iloc[0]
    assert (row["feature"], row["drifted"]) == (name, True)
    assert row[share] > 0.85


def test_missing_values(explainer):
    new = loans(3, 1000)
    row = explainer.drift(new.assign(income=new["income"].mask(new.index % 4 == 0))).iloc[0]
    assert row[["feature", "missing", "unseen", "drifted"]].tolist() == ["income", 0.25, 0, True]
    assert "it is missing in 25% of the new rows, against 0% in the fit" in row["description"]


@pytest.mark.parametrize("rows", [1, 8, 40, 300, 20_000])
def test_a_fresh_sample_raises_nothing(explainer, rows):
    assert not any(explainer.drift(loans(seed, rows))["drifted"].any() for seed in range(10, 30))


def test_a_small_fit_sees_no_drift_in_its_population():
    for seed in range(8):
        assert not Explainer().fit(loans(seed, 150), target_cols="y").drift(loans(99))["drifted"].any()


@pytest.mark.parametrize("weight", [None, "w"])
def test_same_bits_however_the_rows_come(weight, backend, tmp_path):
    rng = np.random.default_rng(0)
    options = {"target_cols": "y", "weight_col": weight, "count_col": "n"}
    fitted = Explainer(backend="numpy").fit(
        FITTED_ROWS.assign(n=1, w=rng.uniform(1, 3, 6000) if weight else 1), **options
    )
    new = loans(4, 500, own=0.6).assign(w=rng.lognormal(size=500), n=rng.integers(1, 4, 500))
    new.loc[::9, "months"] = 5000
    expected = fitted.drift(new)
    fitted.save(tmp_path / "fit")
    loaded = Explainer.load(tmp_path / "fit", backend=backend)
    expanded = new.loc[new.index.repeat(new["n"])].drop(columns="n")
    for rows in (new[::-1], expanded, cut_up(new, [0, 1, 200, 200, 500]), iter([new[:100], new[:0], new[100:]])):
        pd.testing.assert_frame_equal(loaded.drift(rows), expected, check_exact=True)
    masses = new["n"] * (new["w"] if weight else 1)
    assert expected["out_of_range"].max() == pytest.approx(masses[::9].sum() / masses.sum())


def test_one_hot_columns_and_several_classes():
    df = pd.get_dummies(
        FITTED_ROWS.assign(y=FITTED_ROWS["housing"].where(FITTED_ROWS["y"], "none")), columns=["housing"]
    )
    explainer = Explainer().fit(df, target_cols="y")
    new = df[~df["housing_rent"]]
    row = explainer.drift(new).iloc[0]
    assert (row["feature"], row["target"]) == ("housing", "rent")
    assert row["worth_shift"] < 0 < explainer.drift(new, target="own")["worth_shift"][0]


def test_a_file_of_format_1():
    explainer = Explainer.load(Path(__file__).parent / "saved" / "v1-smoothed.xaio")
    blank = pd.DataFrame(None, range(50), [coding.name for coding in explainer.codebook])
    assert explainer.drift(blank)["missing"].eq(1).all()


def test_mistakes(explainer):
    for rows, message in (
        (FITTED_ROWS[:0], "no rows"),
        (FITTED_ROWS.drop(columns="term"), "'term' is not in the table"),
    ):
        with pytest.raises(ValueError, match=message):
            explainer.drift(rows)


def test_too_few_rows_are_not_called_stable():
    df = pd.DataFrame({"x": list("abc") * 100, "y": [1, 0, 0] * 100})
    assert "too few to tell" in Explainer().fit(df, target_cols="y").drift(df[:3])["description"][0]


def test_a_rush_on_one_of_many_small_values_is_drift():
    rng = np.random.default_rng(0)
    df = pd.DataFrame({"store": [f"s{number}" for number in rng.integers(0, 50, 20_000)]})
    explainer = Explainer().fit(df.assign(y=rng.random(20_000) < 0.1 + 0.6 * (df["store"] == "s7")), target_cols="y")
    assert "it is s7 in 100%" in explainer.drift(pd.DataFrame({"store": ["s7"] * 200}))["description"][0]
    assert not any(explainer.drift(df.sample(200, random_state=seed))["drifted"][0] for seed in range(30))
    lost = explainer.drift(pd.DataFrame({"store": ["new"] * 200}))["description"][0]
    assert "For 100% of the new rows, it can no longer help to explain y" in lost
