"""`Explainer.drift`: every column on its own quantiles, the expected outcome, whether the fit holds, and `by`."""

import numpy as np
import pandas as pd
import pytest

from xaio_gpu import Explainer

from .helpers import by_default, cut_up, worths
from .test_drift import FITTED_ROWS, loans
from .test_traps import normals


def line(drift, name):
    return drift.set_index("feature").loc[name]


@pytest.mark.parametrize(("factor", "words"), [(1.2, "or more in"), (100, "outside the fit's range in 100%")])
@pytest.mark.parametrize("is_saved", [False, True])
def test_a_column_that_is_not_explained_is_watched(factor, words, is_saved, rng, tmp_path):
    df = normals(rng, 8000, 3, "x").assign(price=rng.lognormal(3, 0.3, 8000).round(2))
    explainer = Explainer(number_of_features=2).fit(df.assign(y=df["x0"] + df["x1"] > 0), target_cols="y")
    if is_saved:
        explainer.save(tmp_path / "fit")
        explainer = Explainer.load(tmp_path / "fit")
    drift = explainer.drift(df.assign(price=df["price"] * factor))
    assert drift["feature"][drift["drifted"]].tolist() == ["price"]
    assert words in line(drift, "price")["description"]
    assert not drift.totals["outcome_moved"][0]
    assert "price" not in set(explainer.drift(df.drop(columns="price"))["feature"])


def test_a_shift_inside_one_wide_bin_gets_a_lenders_psi(rng):
    old, new = (pd.DataFrame({"score": rng.normal(mean, 50, 8000).round()}) for mean in (700, 750))
    edges = [-np.inf, *old["score"].quantile(np.arange(1, 10) / 10), np.inf]
    before, after = (np.histogram(table["score"], edges)[0] / 8000 for table in (old, new))
    score = line(by_default(old.assign(y=old["score"] < 600)).drift(new), "score")
    assert score["drifted"]
    assert score["psi"] == pytest.approx((after - before) @ np.log(after / before), rel=0.1)


def test_scores_that_collapse_toward_the_cut_off(rng):
    old, new = (normals(rng, 10_000, 2).assign(score=rng.normal(700, 50, 10_000).round()) for _ in range(2))
    new["score"] = np.minimum(new["score"], (620 + (new["score"] - 620) / 4).round())
    score = line(by_default(old.assign(y=old["score"] < 620)).drift(new), "score")
    assert score["drifted"]
    assert abs(score["worth_shift"]) < 0.01


def test_a_new_label_is_named():
    new = loans(1).drop(columns="y").replace({"housing": {"other": "boat"}})
    assert "it is boat, which the fit never saw, in 10%" in by_default(FITTED_ROWS).drift(new).sentence


def test_many_small_labels_in_a_small_batch(rng):
    chance = rng.uniform(0.05, 0.95, 401)

    def parcels(rows, postcodes):
        place = np.where(rng.random(rows) < 0.5, 400, rng.integers(0, postcodes, rows))
        return pd.DataFrame({"postcode": [f"AB{number}" for number in place], "y": rng.random(rows) < chance[place]})

    explainer = by_default(parcels(30_000, 400))
    postcode = line(explainer.drift(parcels(1000, 200)), "postcode")
    assert postcode["drifted"]
    assert "spread over many of its values" in postcode["description"]
    assert not explainer.drift(parcels(1000, 400))["drifted"].any()


def test_a_small_shift_that_moves_the_outcome_is_drift(rng):
    old, new = (normals(rng, 50_000, 2).assign(stolen=rng.random(50_000) < share) for share in (0.005, 0.025))
    drift = by_default(old.assign(y=rng.random(50_000) < np.where(old["stolen"], 0.9, 0.005))).drift(new)
    assert drift["feature"][drift["drifted"]].tolist() == ["stolen"]
    assert line(drift, "stolen")["psi"] < 0.1
    assert line(drift, "stolen")["worth_shift"] == pytest.approx(0.018, abs=0.003)


def test_so_are_several_that_do_so_together(rng):
    old, new = (normals(rng, 20_000, 12, "x") for _ in range(2))
    explainer = by_default(old.assign(y=old.sum(axis=1)))
    drift = explainer.drift(new + 0.07)
    assert drift["psi"].max() < 0.02
    assert drift["drifted"].sum() >= 10
    assert drift["worth_shift"].sum() == pytest.approx(12 * 0.07, abs=0.1)
    assert not explainer.drift(new)["drifted"].any()


def test_the_shift_of_a_proxy_is_not_one_of_the_outcome(rng):
    df = pd.DataFrame({"income": rng.normal(size=40_000)})
    df["spend"] = 0.9 * df["income"] + 0.44 * rng.normal(size=40_000)
    old, new = df[:20_000], df[20_000:].assign(income=df["income"][20_000:] + 1)
    explainer = by_default(old.assign(y=10 * old["spend"] + rng.normal(size=20_000)))
    moved = worths(explainer, new).mean() - worths(explainer, old).mean()
    assert explainer.drift(new)["worth_shift"].sum() == pytest.approx(moved, abs=1e-6)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda df: df["y"], "The fit still holds"),
        (lambda df: (df["y"] | (df.index % 5 == 0)).where(df.index < 60), "The fit may still hold"),
        (lambda df: df["y"] | (df.index % 3 == 0), "no longer holds: the rate of y is 6"),
        (
            lambda df: df["y"].mask(df["housing"] == "own", True).mask(df["housing"] == "rent", df.index % 6 == 0),
            "where housing is",
        ),
        (lambda df: df["y"].where(df.index < 10), "too few to tell whether the fit still holds"),
    ],
)
def test_whether_the_fit_holds(change, words):
    drift = by_default(FITTED_ROWS).drift(loans(5).assign(y=change))
    holds = None if "too few" in words else "still" in words
    assert drift.totals["fit_holds"][0] is holds
    assert drift["drifted"].any() == (holds is False)
    assert words in drift.sentences[0]


def test_a_relation_that_is_turned_upside_down_with_the_same_mean(rng):
    df = normals(rng, 10_000, 2, "x")
    drift = by_default(df.assign(y=df["x0"] > 0)).drift(df.assign(y=df["x0"] < 0))
    assert drift.totals["fit_holds"][0] is False


def by_month():
    parts = [loans(month, 1500, own=0.7 if month == 3 else 0.3) for month in (1, 2, 3)]
    days = [pd.Timestamp(2025, month, 1) + pd.to_timedelta(np.arange(1500) % 28, "D") for month in (1, 2, 3)]
    return pd.concat([part.assign(day=day) for part, day in zip(parts, days, strict=True)], ignore_index=True)


@pytest.mark.parametrize("spell", [lambda day: day, lambda day: day.dt.strftime("%d/%m/%Y")], ids=["dates", "text"])
def test_each_period_is_as_if_by_itself(spell):
    explainer, new = by_default(FITTED_ROWS), by_month()
    drift = explainer.drift(new.assign(day=spell(new["day"])), by="day", period="month")
    assert drift.totals["outcome_moved"].tolist() == [False, False, True]
    for name, rows in new.groupby(new["day"].dt.strftime("%Y-%m")):
        own = drift[drift["group"] == name].drop(columns="group").reset_index(drop=True)
        pd.testing.assert_frame_equal(own, pd.DataFrame(explainer.drift(rows)), check_exact=True)
    assert drift.sentences[2].endswith("Drifted: housing.")


def test_the_column_of_the_groups_has_not_drifted():
    drift = by_default(FITTED_ROWS).drift(loans(1), by="housing")
    assert drift.totals["group"].tolist() == ["other", "own", "rent"]
    assert not drift["drifted"].any()


@pytest.mark.parametrize("by", ["day", "housing"])
def test_same_bits_however_the_rows_come(by, backend):
    new = by_month()
    expected = Explainer(backend="numpy").fit(FITTED_ROWS, target_cols="y").drift(new, by=by)
    explainer = Explainer(backend=backend).fit(FITTED_ROWS, target_cols="y")
    for rows in (new[::-1], cut_up(new, [0, 1, 2000, 2000, 4500]), iter([new[:100], new[100:]])):
        pd.testing.assert_frame_equal(explainer.drift(rows, by=by), expected, check_exact=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "Day"}, "Did you mean 'day'"),
        ({"period": "month"}, "needs a column of dates"),
        ({"by": "housing", "period": "month"}, "holds no dates"),
        ({"by": "day", "period": "decade"}, "'quarter'"),
        ({"by": "income"}, "over 1,000 groups"),
    ],
)
def test_mistakes(options, message):
    with pytest.raises(ValueError, match=message):
        by_default(FITTED_ROWS).drift(by_month(), **options)


@pytest.mark.parametrize(("odd", "share"), [("fraud", 0.4), ("", 0.4), (None, 0.4), ("fraud", 0.001)])
def test_a_target_that_the_fit_never_saw(odd, share):
    old, new = (rows.assign(y=rows["y"].map({True: "yes", False: "no"})) for rows in (FITTED_ROWS, loans(5)))
    drift = by_default(old).drift(new.assign(y=new["y"].mask(new.index < share * 6000, odd)))
    is_named = "in 40% of the new rows, y has a value that it does not know, such as fraud" in drift.sentence
    assert is_named == (not drift.totals["fit_holds"][0]) == (bool(odd) and share > 0.01)


def test_an_infinite_target_is_passed_over(rng):
    df = normals(rng, 3000, 2, "x").assign(y=lambda df: df["x0"] + rng.normal(size=3000))
    assert by_default(df).drift(df.assign(y=df["y"].mask(df.index == 0, np.inf))).totals["fit_holds"][0]


def test_later_dates_are_no_drift():
    df = by_month()[:3000].drop(columns="town")
    explainer = by_default(df[:1500])
    assert not explainer.drift(df[1500:])["drifted"].any()
    assert line(explainer.drift(df[1500:].assign(day=df["day"].mask(df.index % 2 == 0))), "day")["drifted"]
