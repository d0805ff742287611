"""Several columns as one feature: `groups`, and one-hot columns."""

import numpy as np
import pandas as pd
import pytest

from xaio_gpu import Explainer
from xaio_gpu.cli import main

from . import traps
from .helpers import assert_same_tables, by_default, cut_up, details, importances, labels_of, worths

pytestmark = pytest.mark.old_versions

GROUPS = {"address": ["city", "zip"]}


def homes(rng, rows=3000):
    zips = np.minimum(rng.zipf(1.2, rows), 120)
    df = pd.DataFrame({"rooms": rng.integers(1, 6, rows), "city": np.array(["Bonn", "Linz", "Metz"])[zips % 3]})
    return df.assign(zip=zips + 5000, y=df.rooms + 3 * (zips % 3) + (zips == 3) + rng.normal(size=rows))


@pytest.mark.parametrize("engine", ["LIDE", "smoothed"])
def test_group_is_the_feature_of_its_combinations(engine, rng, backend):
    df = homes(rng, 600).assign(zip=lambda df: df["zip"] % 4)
    grouped = Explainer(engine, backend=backend).fit(df, target_cols="y", groups=GROUPS)
    by_hand = Explainer(engine).fit(df[["rooms", "y"]].assign(address=df.city + df["zip"].astype(str)), target_cols="y")
    assert grouped.explain().feature_names == by_hand.explain().feature_names
    np.testing.assert_allclose(
        grouped.explain().values, by_hand.explain().values, atol=0.02 * (engine != "LIDE") + 1e-9
    )
    assert details(grouped)[["city", "zip"]].tolist() == ["part of 'address'"] * 2


def test_new_rows_saved_files_and_dask(rng, tmp_path):
    df = homes(rng)
    explainer = by_default(df, groups=GROUPS)
    assert importances(explainer).index.tolist() == ["address", "rooms"]
    explainer.save(tmp_path / "fit")
    loaded = Explainer.load(tmp_path / "fit")
    assert loaded.explain(df).values.tobytes() == explainer.explain().values.tobytes()
    assert loaded.explain(df).data.tolist() == explainer.explain().data.tolist()
    new_zip = pd.DataFrame({"rooms": 3, "city": ["Bonn", "Metz"], "zip": 9999})
    assert worths(loaded, new_zip) == pytest.approx([3, 9], abs=0.4)
    assert_same_tables(by_default(cut_up(df, [0, 10, 1000, 3000]), groups=GROUPS), explainer)


def test_amounts_in_a_group_get_their_cut_offs(rng):
    df = pd.DataFrame(rng.normal(size=(5000, 12))).add_prefix("x")
    explainer = by_default(df.assign(y=(df.x9 >= 0.5) & (df.x4 < 1)), groups={"credit": list(df.columns[2:])})
    assert explainer.fidelity > 0.97
    assert importances(explainer).index[0] == "credit"


def test_group_can_be_listed_and_forced(rng):
    df = homes(rng).assign(y=lambda df: df.rooms + rng.normal(size=3000))
    explainer = Explainer(number_of_features=1).fit(
        df, ["rooms", "address"], "y", groups=GROUPS, always_include="address"
    )
    assert explainer.explain().feature_names == ["address"]


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ({"address": ["city", "zap"]}, "'zap' is not in the table"),
        ({"address": []}, "has no columns"),
        ({"rooms": ["city", "zip"]}, "name of a column that is not in it"),
        ({"a": ["city"], "b": ["city", "zip"]}, "'city' is in the groups 'a' and 'b'"),
        ({"a": ["city", "y"]}, "'y' is both a feature and a target"),
    ],
)
def test_bad_groups(groups, message, rng):
    with pytest.raises(ValueError, match=message):
        by_default(homes(rng, 100), groups=groups)


def test_one_hot_columns_are_folded_back(rng, backend):
    df = traps.one_hot(rng).head(4000)
    explainer = Explainer(backend=backend).fit(df, target_cols="y")
    assert importances(explainer).index.tolist() == ["job", "sex", "region"]
    assert labels_of(explainer, "sex") == ["f", "m"]
    assert details(explainer)["job_11"] == "part of 'job'"
    new = df.head(50).astype(float)
    assert explainer.explain(new[new.columns[::-1]]).values.tobytes() == explainer.explain()[:50].values.tobytes()
    two_jobs = explainer.explain(new.assign(job_0=1, job_1=1), check_feed=False)
    assert not two_jobs.values[:, two_jobs.feature_names.index("job")].any()


STATUS = ["Never married", "Married_civ", "Widowed"]


@pytest.mark.parametrize(
    ("options", "name", "labels"),
    [
        ({"prefix": "marital_status"}, "marital_status", sorted(STATUS)),
        ({"prefix": "cat__status", "dtype": float}, "status", sorted(STATUS)),
        ({"prefix": "status", "prefix_sep": "="}, "status", sorted(STATUS)),
        (
            {"prefix": "status", "drop_first": True},
            "status",
            ["Never married", "Widowed", "not Never married or Widowed"],
        ),
        ({"prefix": "is"}, "is_Married_civ / is_Never married / is_Widowed", sorted(STATUS)),
        ({}, "Married_civ / Never married / Widowed", sorted(STATUS)),
    ],
)
def test_folded_feature_is_named_as_a_person_would(options, name, labels, rng):
    status = pd.Series(rng.choice(STATUS, 500))
    df = pd.get_dummies(status, **options).assign(
        z=rng.normal(size=500), y=(status == "Widowed") + rng.normal(size=500)
    )
    assert labels_of(by_default(df), name) == labels


def test_flags_that_only_share_a_word_stay_apart(rng):
    df = pd.DataFrame({"has_car": rng.random(500) < 0.4, "has_boat": rng.random(500) < 0.3})
    df = df.assign(flag_a=df.index == 0, flag_b=df.index == 1, y=df.has_car + rng.normal(size=500))
    assert set(by_default(df).explain().feature_names) == set(df.columns[:-1])


def test_lide_and_named_columns_are_not_folded(rng):
    df = traps.one_hot(rng).head(2000)
    assert "job" not in Explainer("LIDE").fit(df, target_cols="y").explain().feature_names
    assert "sex_f" in by_default(df, always_include="sex_f").explain().feature_names


def test_command(rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    df = pd.get_dummies(homes(rng), columns=["rooms"])
    df.to_csv("homes.csv", index=False)
    assert main(["explain", "homes.csv", "--target", "y", "--group", "address=City+zip", "--save", "fit"]) == 0
    assert main(["apply", "fit", "homes.csv", "--out", "out.csv"]) == 0
    expected = by_default(df, groups=GROUPS).explain().reason_codes()
    assert pd.read_csv("out.csv")["worth"].tolist() == pytest.approx(expected["worth"].tolist(), abs=1e-6)


@pytest.mark.parametrize("unknown", ["new", None])
def test_member_that_matters_counts_beside_an_unknown_one(unknown, rng):
    zips = rng.integers(0, 60, 4000)
    df = pd.DataFrame({"city": [f"c{z // 10}" for z in zips], "zip": [f"z{z}" for z in zips], "y": zips < 10})
    new = pd.DataFrame({"city": ["c0", "c3"], "zip": unknown})
    assert worths(by_default(df, groups=GROUPS), new) == pytest.approx([1, 0], abs=0.02)


@pytest.mark.parametrize("kind", ["amounts", "flags"])
@pytest.mark.slow
def test_group_of_too_many_combinations_is_cut_into_bands(kind, rng, backend, tmp_path):
    def table():
        df = pd.DataFrame(rng.normal(size=(3000, 4)) if kind == "amounts" else rng.integers(0, 2, (3000, 12)))
        return df.assign(other=rng.integers(0, 3, 3000), y=df.sum(axis=1))

    df, fresh = table(), table()
    groups = {"g": list(df.columns[:-2])}
    explainer = Explainer(backend=backend).fit(df, target_cols="y", groups=groups)
    assert labels_of(explainer, "g")[0].startswith("band 1 of")
    assert ((worths(explainer, fresh) - fresh["y"]) ** 2).mean() < 0.07 * fresh["y"].var()
    assert explainer.chance_level().query("above_chance")["feature"].tolist() == ["g"]
    explainer.save(tmp_path / "fit")
    assert Explainer.load(tmp_path / "fit").explain(df).values.tobytes() == explainer.explain().values.tobytes()
    assert_same_tables(by_default(cut_up(df, [0, 1000, 3000]), groups=groups), explainer)


def test_search_inside_a_group_is_no_finding():
    def has_finding(seed):
        df = traps.noise(np.random.default_rng(seed), 300, 61, levels=2).rename(columns={"noise60": "y"})
        return by_default(df, groups={"g": list(df.columns[:60])}).chance_level()["above_chance"].any()

    assert sum(map(has_finding, range(10))) <= 1


def test_new_rows_may_lack_dummies_or_not_be_one_hot_at_all(rng):
    raw = pd.DataFrame({"job": rng.choice(["a", "b", "c", "d"], 500), "z": rng.integers(0, 3, 500)})
    explainer = by_default(pd.get_dummies(raw).assign(y=(raw.job == "b") + rng.normal(size=500) / 5))
    expected = explainer.explain()[:2].values.tobytes()
    gappy = pd.get_dummies(raw)[:2].astype(float).replace(0.0, np.nan).assign(z=raw.z)
    for new in (raw[:2], pd.get_dummies(raw[:2]), gappy):
        assert explainer.explain(new).values.tobytes() == expected
    with pytest.raises(ValueError, match="'job_a', 'job_b', 'job_c', 'job_d' are not in the table"):
        explainer.explain(raw[["z"]])


def test_families_with_one_start_are_told_apart(rng):
    raw = pd.DataFrame({"job": rng.choice(list("abc"), 900), "job_type": rng.choice(list("pqr"), 900)})
    df = pd.get_dummies(raw, drop_first=True).assign(y=rng.normal(size=900))
    assert set(by_default(df).explain().feature_names) == {"job", "job_type"}
