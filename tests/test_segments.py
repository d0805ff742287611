"""`Explainer.segments`: against brute force, on planted segments, and on noise."""

import itertools

import numpy as np
import pandas as pd
import pytest

from xaio_gpu import Explainer, NotFittedError
from xaio_gpu.datasets import load_titanic

from .helpers import customers, cut_up


def noise_columns(rng, rows, width):
    return pd.DataFrame({f"n{j}": rng.choice(list("abcd")[: 2 + j % 3], rows) for j in range(width)})


def planted(seed, rows=8000, inside=0.7, outside=0.2):
    rng = np.random.default_rng(seed)
    df = noise_columns(rng, rows, 7).assign(
        plan=rng.choice(["basic", "plus", "pro"], rows), age=rng.integers(18, 80, rows), member=rng.random(rows) < 0.5
    )
    is_inside = (df["plan"] == "basic") & df["age"].between(30, 49) & df["member"]
    return df.assign(y=rng.random(rows) < np.where(is_inside, inside, outside))


def segments(df, **options):
    return Explainer().fit(df, target_cols="y").segments(**options)


def meets(df, conditions):
    def one(column, value):
        if isinstance(value, pd.Interval):
            return column.map(lambda own: not pd.isna(own) and own in value)
        return column.isna() if value is None else column == value

    return np.all([one(df[name], value) for name, value in conditions.items()], axis=0)


@pytest.mark.parametrize(("inside", "outside"), [(0.7, 0.2), (0.1, 0.6)])
def test_a_planted_segment_is_the_only_finding(inside, outside):
    df = planted(0, inside=inside, outside=outside)
    table = segments(df)
    assert table["conditions"].tolist() == [{"plan": "basic", "age": pd.Interval(30, 50, "left"), "member": True}]
    segment = table.iloc[0]
    is_inside = meets(df, segment["conditions"])
    assert (segment["rows"], segment["share"]) == (is_inside.sum(), is_inside.mean())
    assert segment["mean"] == pytest.approx(df["y"][is_inside].mean())
    assert segment["lift"] == pytest.approx(segment["mean"] / df["y"].mean())
    assert segment["low"] < inside < segment["high"]
    assert "age is 30 to under 50" in segment["description"]
    assert f"{'more' if inside > outside else 'less'} likely: {segment['mean']:.1%}" in segment["description"]


def all_boxes(df, names):
    """Single labels, and every range of the numbers."""
    choices = {}
    for name in names:
        values = sorted(df[name].unique())
        ranges = itertools.combinations_with_replacement(values, 2)
        is_number = df[name].dtype.kind == "i"
        choices[name] = [df[name].between(*ends) for ends in ranges] if is_number else [df[name] == v for v in values]
    for depth in (1, 2, 3):
        for coalition in itertools.combinations(names, depth):
            for masks in itertools.product(*(choices[name] for name in coalition)):
                yield np.all(masks, axis=0)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("direction", ["high", "low"])
def test_the_first_is_the_best_of_all_boxes(seed, direction):
    rng = np.random.default_rng(seed)
    df = noise_columns(rng, 20_000, 2).assign(k=rng.integers(0, 5, 20_000), m=rng.integers(0, 4, 20_000))
    effects = rng.normal(size=(2, 3, 5, 4)) ** 3
    y = effects[*(pd.factorize(df[name], sort=True)[0] for name in df)] + 0.05 * rng.normal(size=len(df))
    sign = 1 if direction == "high" else -1

    def quality(mask):
        share = mask.mean()
        return sign * (y[mask].mean() - y.mean()) * np.sqrt(share / (1 - share)) if 0 < share < 1 else 0

    first = segments(df.assign(y=y), direction=direction)["conditions"][0]
    assert quality(meets(df, first)) == pytest.approx(max(map(quality, all_boxes(df, list(df)))), rel=0.01)


def test_every_segment_is_true_of_the_table():
    df = load_titanic()
    table = Explainer().fit(df, target_cols="survived").segments()
    assert len(table) >= 3
    assert len({frozenset(np.flatnonzero(meets(df, one))) for one in table["conditions"]}) == len(table)
    for segment in table.itertuples():
        survived = df["survived"][meets(df, segment.conditions)]
        assert len(survived) == segment.rows >= 20
        assert segment.low <= survived.mean() <= segment.high
        assert not segment.low <= df["survived"].mean() <= segment.high
        assert (segment.measured_rows < segment.rows) == segment.is_cautious
    whole = table[~table["is_cautious"]]
    assert len(whole) > 0
    assert whole["mean"].tolist() == pytest.approx(
        [df["survived"][meets(df, one)].mean() for one in whole["conditions"]]
    )


def test_conditions_on_dates_and_missing_values():
    df = customers(4000).drop(columns="churn")
    df["y"] = 100 + 50 * (df["income"].isna() & (df["joined"] >= "2021-06-01")) + np.arange(4000) % 7
    segment = segments(df).iloc[0]
    assert segment["conditions"] == {
        "income": None,
        "joined": pd.Interval(pd.Timestamp("2021-06-01"), pd.Timestamp.max, "both"),
    }
    assert "income is missing" in segment["description"]
    assert segment["mean"] == pytest.approx(df["y"][meets(df, segment["conditions"])].mean())


def noise_table(rng, kind):
    rows = 1500
    df = noise_columns(rng, rows, 60 if kind == "wide" else 4).assign(
        x=rng.normal(size=rows), z=rng.integers(0, 9, rows)
    )
    df["y"] = {"amounts": rng.lognormal(0, 1.5, rows), "rare": rng.random(rows) < 0.02}.get(
        kind, rng.random(rows) < 0.4
    )
    return df.loc[df.index.repeat(5)] if kind == "copies" else df


@pytest.mark.parametrize("kind", ["plain", "wide", "amounts", "rare", "copies"])
@pytest.mark.slow
def test_noise_has_no_segments(kind):
    tables = [segments(noise_table(np.random.default_rng(seed), kind)) for seed in range(20)]
    assert sum(not table.empty for table in tables) <= 1
    assert tables[0].dtypes.equals(segments(planted(0)).dtypes)


@pytest.mark.slow
def test_figures_are_not_inflated_and_intervals_cover():
    errors, covers = [], []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        store = rng.integers(0, 60, 12_000)
        truth = np.where(np.arange(60) < 8, 0.38, 0.2)
        table = segments(
            pd.DataFrame({"store": [f"s{n}" for n in store], "y": rng.random(12_000) < truth[store]}), top=4
        )
        true_means = np.array([truth[int(one["store"][1:])] for one in table["conditions"]])
        errors += list(table["mean"] - true_means)
        covers += list((table["low"] <= true_means) & (true_means <= table["high"]))
    assert len(errors) > 100
    assert abs(np.mean(errors)) < 0.012
    assert 0.9 <= np.mean(covers) < 1


def test_options():
    explainer = Explainer().fit(planted(1), target_cols="y")
    assert max(map(len, explainer.segments(max_conditions=2)["conditions"])) == 2
    assert explainer.segments(min_rows=600)["rows"].min() >= 600
    assert (explainer.segments(direction="low")["lift"] < 1).all()
    assert len(explainer.segments(direction="low", top=1)) == 1
    assert explainer.segments("no")["mean"][0] == pytest.approx(1 - explainer.segments()["mean"][0])
    for options, message in [
        ({"direction": "up"}, "'high'"),
        ({"min_rows": 0}, "min_rows"),
        ({"min_rows": 5000}, "share 8,000 rows"),
        ({"target": 7}, "no class"),
        ({"max_conditions": 7}, "limit"),
    ]:
        with pytest.raises(ValueError, match=message):
            explainer.segments(**options)


def test_several_classes_are_ranked_together():
    df = planted(2)
    df["y"] = np.select([df["y"], df["n1"] == "a"], ["left", "paused"], "stayed")
    table = segments(df)
    assert set(table["target"]) == {"left", "paused", "stayed"}
    assert (table["lift"] > 1).all()


def test_a_search_with_no_room_for_all_bins_keeps_the_sharp_edges():
    """The age's 248 bins make 30,876 ranges, too many to try with every pair of nine other features."""
    df = planted(0, 40_000)
    df["age"] += np.arange(len(df)) % 4 / 4
    explainer = Explainer("LIDE", number_of_features=10).fit(
        df, target_cols="y", bins={"age": np.arange(18.25, 80, 0.25).tolist()}
    )
    assert explainer.segments()["conditions"][0]["age"] == pd.Interval(30, 50, "left")


def with_an_amount(rows=3000):
    rng = np.random.default_rng(3)
    df = planted(3, rows)[["plan", "member", "n1", "y"]]
    return df.assign(
        y=df["y"] * 10 + (df["plan"] == "pro") * 3.5 + rng.integers(0, 12, rows), w=rng.integers(1, 4, rows)
    )


@pytest.mark.parametrize("weight", [None, "w"])
def test_same_bits_however_the_table_comes(weight, backend):
    df = with_an_amount()
    df = df if weight else df.drop(columns="w")
    options = {"target_cols": "y", "weight_col": weight}
    expected = Explainer(backend="numpy").fit(df, **options).segments()
    counted = df.value_counts().reset_index(name="n")
    assert len(expected) > 1
    for rows, more in [(df[::-1], {}), (counted, {"count_col": "n"}), (cut_up(df, [0, 1, 700, 700, 3000]), {})]:
        pd.testing.assert_frame_equal(
            Explainer(backend=backend).fit(rows, **options, **more).segments(), expected, check_exact=True
        )


def test_means_are_weighted():
    df = with_an_amount(20_000)
    segment = Explainer().fit(df, target_cols="y", weight_col="w").segments().iloc[0]
    inside = df[meets(df, segment["conditions"])]
    assert segment["mean"] == pytest.approx(np.average(inside["y"], weights=inside["w"]))
    assert segment["share"] == pytest.approx(inside["w"].sum() / df["w"].sum())


def test_a_loaded_explainer_has_none(tmp_path):
    Explainer().fit(planted(0, 500), target_cols="y").save(tmp_path / "fit")
    with pytest.raises(NotFittedError, match="no segments"):
        Explainer.load(tmp_path / "fit").segments()


@pytest.mark.parametrize("seed", range(3))
def test_two_columns_that_matter_only_in_one_corner(seed):
    rng = np.random.default_rng(seed)
    df = pd.DataFrame(rng.normal(size=(50_000, 10))).add_prefix("x")
    risk = 1 / (1 + np.exp(2 - 0.4 * df.sum(axis=1)))
    df = df.assign(browser=rng.choice(list("abcdefghij"), 50_000), country=rng.choice(list("ABCDEFGHIJ"), 50_000))
    df["y"] = rng.random(50_000) < np.where((df["browser"] == "c") & (df["country"] == "D"), 0.9, risk)
    assert segments(df)["conditions"][0] == {"browser": "c", "country": "D"}


def test_columns_that_are_not_explained_are_searched_in_their_own_ranges(rng):
    df = pd.DataFrame(rng.normal(size=(30_000, 4))).add_prefix("x")
    df["y"] = 3 * df["x0"] + 6 * ((df["x2"] > 1) & (df["x3"] > 1)) + rng.normal(size=30_000)
    table = Explainer(number_of_features=1).fit(df, target_cols="y").segments()
    (corner,) = (conditions for conditions in table["conditions"] if set(conditions) == {"x2", "x3"})
    assert [side.left for side in corner.values()] == pytest.approx([1, 1], abs=0.2)


def test_a_block_of_identical_rows_does_not_widen_other_intervals(rng):
    df = pd.DataFrame(rng.integers(30, 95, (10_000, 12))).add_prefix("v")
    df["y"] = rng.random(10_000) < 0.3 + 0.4 * (df["v0"] >= 75) + 0.1 * (df["v1"] >= 60) + 0.08 * (df["v2"] < 50)
    df.iloc[:600, :12] = -9
    table = segments(df)
    inside = df["y"][df["v0"] >= 75]
    assert table["high"][0] - table["low"][0] == pytest.approx(2 * 1.96 * inside.sem(), rel=0.05)
    assert len(table) >= 3


@pytest.mark.parametrize("direction", ["both", "high", "low"])
def test_nearly_all_rows_are_told_by_the_few_others(direction, rng):
    df = noise_columns(rng, 10_000, 2).assign(is_open=rng.random(10_000) < 0.97)
    table = segments(df.assign(y=df["is_open"] * rng.normal(10, 1, 10_000)), direction=direction)
    assert table["conditions"].tolist() == ([] if direction == "high" else [{"is_open": False}])
