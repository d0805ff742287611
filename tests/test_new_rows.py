"""`explain(df)`."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from xaio_gpu import Explainer

from .helpers import customers, fit, random_table, worths

pytestmark = [pytest.mark.parametrize("engine", ["LIDE", "direct"]), pytest.mark.old_versions]


def assert_same(one, other, rows=slice(None)):
    for name in ("values", "residual", "support"):
        assert getattr(one, name).tobytes() == getattr(other, name)[rows].tobytes(), name


@pytest.mark.parametrize("seed", range(3))
def test_rows_never_seen(engine, seed, backend):
    df, features, targets = random_table(seed, 300, [3, 4, 2, 5, 3], classes=2 + seed % 2, soft=seed > 1)
    df = df.astype(dict.fromkeys(features, str))
    explainer = fit(df, features, targets, backend, engine)
    new = pd.DataFrame(np.random.default_rng(seed).integers(-1, 4, (40, len(features))), columns=features).astype(str)
    explanation = explainer.explain(new, check_feed=False)
    is_unseen = np.stack([~new[name].isin(df[name]) for name in explanation.feature_names], axis=1)
    assert is_unseen.any()
    assert not explanation.values[is_unseen].any()
    assert explanation.values[~is_unseen].any()
    np.testing.assert_allclose(explanation.base_values + explanation.values.sum(axis=1), explanation.worth, atol=1e-12)
    np.testing.assert_allclose(explanation.worth.sum(axis=1), 1, atol=1e-12)
    assert explanation.residual is None
    assert explanation.data.tolist() == new[explanation.feature_names].to_numpy().tolist()
    plain = fit(df, features, targets, "numpy", engine)
    assert (
        explanation.values.tobytes() == np.vstack([plain.explain(new[r : r + 1]).values for r in range(40)]).tobytes()
    )


@pytest.mark.parametrize("spell", [int, float, lambda n: pd.Timestamp("2020-01-01") + pd.Timedelta(days=n)])
def test_amount_never_seen_counts_as_the_nearest(engine, spell):
    rng = np.random.default_rng(0)
    defaults = rng.choice([0, 1, 2, 3, 10], 2000)
    df = pd.DataFrame({"defaults": map(spell, defaults), "other": rng.integers(0, 3, 2000)})
    explainer = Explainer(engine).fit(df.assign(y=rng.random(2000) < defaults / 12), target_cols="y")
    new, nearest = (pd.DataFrame({"defaults": map(spell, ns), "other": 1}) for ns in ([-4, 4, 9, 40], [0, 3, 10, 10]))
    assert explainer.explain(new).values.tobytes() == explainer.explain(nearest).values.tobytes()
    assert "40" in explainer.explain(new).reason_codes()["sentence"][3].replace("2020-02-10", "40")


def test_number_in_a_bin_without_rows_counts_as_the_nearest(engine):
    rng = np.random.default_rng(0)
    gain = rng.integers(1, 900, 2000) * (rng.random(2000) < 0.4)
    explainer = Explainer(engine).fit(pd.DataFrame({"gain": gain, "y": gain > 0}), target_cols="y")
    assert worths(explainer, {"gain": [-5, 0]}) == pytest.approx([0, 0], abs=0.01)


def test_number_that_names_something_has_no_nearest(engine):
    df = customers().assign(store_id=lambda df: df["calls"] % 4)
    explanation = Explainer(engine).fit(df, ["store_id", "plan"], "churn").explain(df.head(1).assign(store_id=9))
    assert not explanation.values[0, explanation.feature_names.index("store_id")].any()


OF_DATEUTIL = [] if pd.__version__.startswith("2.") else ["dateutil/Asia/Kolkata"]  # pandas 2.2 fails on dateutil 4.


@pytest.mark.parametrize("zone", ["UTC", "America/New_York", "-03:30", *OF_DATEUTIL])
@pytest.mark.parametrize("hours", [12, 300])
def test_date_counts_by_its_instant(engine, zone, hours, tmp_path):
    rng = np.random.default_rng(0)
    elapsed = rng.integers(0, hours, 1000)
    instants = pd.Series(pd.Timestamp("2021-03-10", tz="UTC") + pd.to_timedelta(elapsed, "h"))
    df = pd.DataFrame({"at": instants.dt.tz_convert(zone), "y": elapsed + rng.random(1000)})
    fitted = Explainer(engine).fit(df, target_cols="y")
    fitted.save(tmp_path / "fit")
    in_tokyo = instants.dt.tz_convert("Asia/Tokyo")
    for new in (instants, in_tokyo, in_tokyo.astype(str), in_tokyo.astype(object)):
        assert_same(Explainer.load(tmp_path / "fit").explain(df.assign(at=new)), fitted.explain())


HOURS = pd.Series(pd.date_range("2021-01-10", periods=300, freq="h"))


def test_dates_with_a_zone_have_no_place_among_local_times(engine, tmp_path):
    Explainer(engine).fit({"at": HOURS}, y=np.arange(300)).save(tmp_path / "fit")
    zoned = HOURS.dt.tz_localize("America/New_York")
    for new in (zoned, zoned.astype(str), zoned.astype(object), zoned.dt.strftime("%Y-%m-%d %H:%M %Z"), zoned[:1]):
        with pytest.raises(ValueError, match="'at' holds dates with a time zone, but the fit's had none"):
            Explainer.load(tmp_path / "fit").explain({"at": new})


@pytest.mark.parametrize("zone", ["Asia/Shanghai", "Asia/Kolkata", "America/Chicago"])
def test_the_name_of_a_zone_means_what_it_does_in_the_fits(engine, zone):
    times = HOURS.dt.tz_localize(zone)
    explainer = Explainer(engine).fit({"at": times}, y=np.arange(300))
    written = times.dt.strftime("%Y-%m-%d %H:%M %Z")
    assert explainer.explain({"at": written}).values.tobytes() == explainer.explain().values.tobytes()


def test_the_name_of_a_zone_gives_the_instant(engine):
    def written(zone, form="%m/%d/%Y %H:%M %Z"):
        return HOURS.dt.tz_localize("UTC").dt.tz_convert(zone).dt.strftime(form)

    east_and_west = written("America/New_York").mask(HOURS.index % 2 == 0, written("America/Los_Angeles"))
    expected = Explainer(engine).fit({"at": HOURS.dt.tz_localize("UTC")}, y=np.arange(300))
    explainer = Explainer(engine).fit({"at": east_and_west}, y=np.arange(300))
    assert explainer.fit_id == expected.fit_id
    for zone in ("America/Los_Angeles", "Europe/Paris", "Asia/Tokyo"):
        assert explainer.explain({"at": written(zone)}).values.tobytes() == explainer.explain().values.tobytes()
    for unclear in (written("Asia/Kolkata"), written("Europe/Paris", "%m/%d/%Y %H:%M Europe/Paris")):
        with pytest.raises(ValueError, match="no single known offset"):
            explainer.explain({"at": unclear})
        with pytest.raises(ValueError, match="no single known offset"):
            Explainer().fit({"at": unclear}, y=np.arange(300))


@pytest.mark.parametrize("target", ["churn", "income", "chance", ["yes", "no"]])
@pytest.mark.slow
@pytest.mark.essential
def test_fitted_rows_get_their_fitted_values(engine, target, backend):
    df = customers().assign(
        rooms=lambda df: df["calls"] % 4 * 3,
        store_id=lambda df: df["calls"] * 7,
        rate=lambda df: (df["calls"] / 10).astype(np.float32),
        score=lambda df: df["calls"].astype(str).mask(df.index % 30 == 0, "unknown"),
        yes=lambda df: df["churn"] == "yes",
        no=lambda df: df["churn"] == "no",
        chance=lambda df: df["calls"] / 100,
    )
    df = df.dropna().reset_index(drop=True) if target == "income" else df
    features = ["plan", "town", "calls", "joined", "member", "rooms", "store_id", "rate", "score"]
    features += ["income"] * (target == "churn")
    explainer = fit(df.astype({"plan": "category", "rooms": "category"}), features, target, backend, engine)
    part = df.sample(150, random_state=0)
    retyped = part.astype({"calls": float, "rooms": float, "rate": float, "member": int, "town": "category"})
    as_text = part.astype(dict.fromkeys(["calls", "rooms", "store_id", "rate", "member", "joined"], str))
    for new in (part, retyped[retyped.columns[::-1]], as_text, pa.table(part), part.head(1)):
        assert_same(explainer.explain(new), explainer.explain(), part.index[: len(new)])
    assert explainer.explain(part).ids.tolist() == part.index.tolist()


def test_values_outside_the_fitted_rows(engine):
    df = customers()
    explainer = Explainer(engine).fit(df.assign(key=df["name"]), target_cols="churn", id_col="key")
    new = df.head(4).assign(
        key=list("abcd"),
        plan=["gold", None, "basic", "basic"],
        income=[1e99, -np.inf, np.nan, 5.0],
        calls=[np.nan, 40, 40, 40],
        town="Atlantis",
        churn=["yes", "no", None, "maybe"],
    )
    explanation = explainer.explain(new)
    assert explanation.ids.tolist() == list("abcd")
    assert np.isfinite(explanation.values).all()
    assert np.isnan(explanation.residual).any(axis=1).tolist() == [False, False, True, True]
    frame = explanation.to_frame().query("target == 'yes'").set_index(["feature", "id"])
    assert frame.loc["plan", "value"].tolist() == ["gold", None, "basic", "basic"]
    assert frame.loc["plan", "shapley_value"].tolist()[:2] == [0, 0]
    assert [label and label[0] for label in frame.loc["income", "value"]] == [">", "<", None, "<"]
    assert set(frame.loc["town", "value"]) == {"<other>"}
    assert explanation.support[:2].tolist() == [0, 0]


def test_times_and_fractions_come_back_as_text_or_float32(engine):
    df = customers()
    few, features = df["calls"] % 4, ["month", "wait", "third", "seen"]
    df = df.assign(
        month=pd.period_range("2020-01", periods=4, freq="M")[few],
        wait=pd.to_timedelta(few * 12, "h"),
        third=few / 3,
        seen=(df["joined"] + pd.Timedelta(hours=3)).dt.tz_localize("Asia/Tokyo"),
    )
    explainer = fit(df, features, "churn", engine=engine)
    assert_same(
        explainer.explain(df.astype({"month": str, "wait": str, "seen": str, "third": "f4"})), explainer.explain()
    )


def test_zero_rows(engine, backend):
    df = customers()
    explanation = Explainer(engine, backend=backend).fit(df, target_cols="churn").explain(df.head(0))
    assert (explanation.values.shape, explanation.residual.shape) == ((0, 6, 2), (0, 2))
    assert explanation.to_frame().empty
    assert explanation.reason_codes().empty
    assert explanation.global_importance().empty


def test_errors(engine):
    df = customers()
    explainer = Explainer(engine).fit(df, target_cols="churn")
    with pytest.raises(ValueError, match="feature column 'plan' is not in the table"):
        explainer.explain(df.drop(columns="plan"))
    with pytest.raises(ValueError, match="'joined' holds numbers, but the fit's held dates"):
        explainer.explain(df.assign(joined=1))
    df, features, targets = random_table(0)
    with pytest.raises(ValueError, match="target column 't1' is not"):
        fit(df, features, targets, engine=engine).explain(df.drop(columns="t1"))


def test_calls_from_several_threads(engine):
    df, features, targets = random_table(0, 600, [4] * 7)
    explainer, parts = (
        fit(df[:300], features, targets, engine=engine),
        [df[first : first + 75] for first in range(0, 600, 25)],
    )
    with ThreadPoolExecutor(6) as pool:
        for part, explanation in zip(parts, pool.map(explainer.explain, parts), strict=True):
            assert_same(explanation, explainer.explain(part))


@pytest.mark.parametrize("labels", [127, 300])
def test_a_batch_of_many_rare_labels_is_explained_as_its_rows_are(engine, labels, rng):
    df = pd.DataFrame({"city": [f"c{number}" for number in rng.zipf(1.5, 3000)]})
    explainer = Explainer(engine).fit(df, df["city"].to_numpy() == "c1")
    new = pd.DataFrame({"city": [f"c{number}" for number in range(labels)]})
    whole = explainer.explain(new, check_feed=False)
    for row in (0, 1, labels - 1):
        assert explainer.explain(new[row : row + 1]).values.tobytes() == whole.values[row].tobytes()


def test_a_pickle_holds_nothing_of_earlier_requests(engine):
    df = pd.DataFrame({"city": ["Rome", "Oslo"] * 20})
    explainer = Explainer(engine).fit(df, df["city"].to_numpy() == "Rome")
    explainer.explain({"city": "a secret", "another secret": 1})
    assert b"secret" not in pickle.dumps(explainer)


def test_a_list_as_id_col_is_named_in_the_error(engine):
    df = pd.DataFrame({"city": ["Rome", "Oslo"] * 20})
    with pytest.raises(ValueError, match=r"\['city'\]"):
        Explainer(engine).fit(df, df["city"].to_numpy() == "Rome").explain(df, id_col=["city"])
