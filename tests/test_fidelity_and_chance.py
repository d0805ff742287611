"""`fidelity` and `chance_level`, and what the command says of them."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest

from benchmarks import accuracy
from xaio_gpu import Explainer, NotFittedError
from xaio_gpu.cli import main

from . import traps
from .helpers import assert_same_bits, by_default, fit, random_table, worths
from .test_saving import SAVED

ENGINES = ["LIDE", "smoothed"]


def table(kind, rng, rows):
    df = traps.noise(rng, rows, 3 if kind == "coarse" else 10)
    if kind == "coarse":
        return df.assign(y=rng.random(rows) < (1 + df.noise0 * df.noise1) / 18)
    df = df.assign(u=rng.normal(size=rows), v=rng.exponential(size=rows))
    signal = np.sin(2 * df.u) + df.v * (df.noise0 > 1) + df.noise1 / 4
    return df.assign(y=signal + rng.normal(size=rows) if kind == "amount" else signal + rng.logistic(size=rows) / 2 > 1)


@pytest.mark.parametrize("kind", ["coarse", "amount", "yes or no"])
@pytest.mark.parametrize("engine", ENGINES)
def test_fidelity_is_the_r2_on_fresh_rows(engine, kind, rng):
    explainer = Explainer(engine).fit(table(kind, rng, 10_000), target_cols="y")
    fresh = table(kind, rng, 20_000)
    measured = 1 - ((fresh["y"] - worths(explainer, fresh)) ** 2).mean() / fresh["y"].var()
    assert type(explainer.fidelity) is float
    assert explainer.fidelity == pytest.approx(measured, abs=0.04 if engine == "smoothed" else 0.08)


def noise_table(seed, columns, kind):
    rng = np.random.default_rng(seed)
    df = traps.pure_noise(rng, columns)
    if kind == "amounts":
        df = df.assign(**{name: rng.normal(size=2000) for name in df.columns[:-1]}, y=rng.lognormal(size=2000))
    return df.assign(y=rng.random(2000) < 0.02) if kind == "rare" else df


NOISE_TABLES = [  # engine, columns, kind, tables
    ("LIDE", 6, "plain", 40),
    ("direct", 6, "plain", 40),
    ("direct", 6, "amounts", 30),
    ("direct", 6, "rare", 30),
    ("LIDE", 60, "amounts", 8),
    ("smoothed", 60, "plain", 8),
    ("direct", 500, "plain", 4),
]


@pytest.mark.slow
def test_pure_noise_has_a_finding_at_most_once_in_twenty():
    fits = [
        Explainer(engine).fit(noise_table(seed, columns, kind), target_cols="y")
        for engine, columns, kind, tables in NOISE_TABLES
        for seed in range(tables)
    ]
    assert sum(explainer.chance_level()["above_chance"].any() for explainer in fits) <= len(fits) / 20
    assert fits[-1].fidelity < 0.01


@pytest.mark.parametrize("engine", ENGINES)
def test_chance_level(engine):
    df = accuracy.populations(5000, 0)["the benchmark table's"]
    explainer = Explainer(engine).fit(df, target_cols="y")
    found = explainer.chance_level()
    assert found.columns.tolist() == ["feature", "importance", "chance_level", "above_chance"]
    pd.testing.assert_frame_equal(found.iloc[:, :2], explainer.global_explainability.iloc[:, :2])
    assert found["above_chance"].equals(found["importance"] > found["chance_level"])
    above = found.set_index("feature")["above_chance"]
    assert above[["f1", "f2"]].all()
    assert not above[list(accuracy.NOISE)].any()
    assert (explainer.chance_level(999)["chance_level"] > found["chance_level"]).equals(found["importance"] > 0)
    assert_same_bits(explainer, Explainer(engine).fit(df, target_cols="y"))


@pytest.mark.parametrize("engine", ENGINES)
def test_small_effect_beside_a_huge_one_is_no_chance(engine, rng):
    df = traps.noise(rng, 3000, 4)
    explainer = Explainer(engine).fit(df.assign(y=100 * df.noise0 + df.noise1 + rng.normal(size=3000)), target_cols="y")
    assert explainer.chance_level().query("above_chance")["feature"].tolist()[1:] == ["noise1"]


def test_features_that_matter_only_together_are_no_chance(rng):
    assert set(by_default(traps.only_together(rng)).chance_level().query("above_chance")["feature"]) == {"a", "b"}


@pytest.mark.parametrize("engine", ENGINES)
def test_neither_depends_on_back_end_or_row_order(engine, backend):
    df, features, targets = random_table(0, 200, classes=3, soft=True)
    one = fit(df, features, targets, "numpy", engine)
    other = fit(df[::-1], features, targets, backend, engine)
    assert one.chance_level().equals(other.chance_level())
    assert one.fidelity == other.fidelity


def test_errors():
    with pytest.raises(NotFittedError):
        Explainer().chance_level()
    with pytest.raises(NotFittedError):
        _ = Explainer().fidelity
    with pytest.raises(ValueError, match="n_shuffles is 0"):
        fit(*random_table(0)).chance_level(0)
    old = Explainer.load(SAVED / "v1-smoothed.xaio")
    assert np.isnan(old.fidelity)
    with pytest.raises(NotFittedError, match="format 1"):
        old.chance_level()


def test_command_says_how_faithful_the_fit_is(rng, tmp_path, capsys):
    df = table("amount", rng, 2000)
    df.to_csv(tmp_path / "data.csv", index=False)
    fidelity = by_default(df).fidelity
    assert main(["explain", str(tmp_path / "data.csv"), "--target", "y"]) == 0
    assert f"These 4 columns explain {fidelity:.0%} of the variation in y on rows not" in capsys.readouterr().out
    assert main(["explain", str(tmp_path / "data.csv"), "--target", "y", "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed["fidelity"] == pytest.approx(fidelity, abs=0.01)
    assert set(printed["above_chance"]) == {"u", "v", "noise0", "noise1"}


def test_command_ranks_no_noise(rng, tmp_path, capsys):
    df = traps.pure_noise(rng, 20)
    df.to_csv(tmp_path / "data.csv", index=False)
    assert main(["explain", str(tmp_path / "data.csv"), "--target", "y"]) == 0
    printed = capsys.readouterr().out
    assert printed.startswith("Nothing in this table explains y more than chance would")
    assert "importance" not in printed
    assert "Nothing in this table" in by_default(df)._repr_html_()


def test_effect_of_any_order_shows_in_large_patterns(rng):
    df = traps.noise(rng, 4000, 5, levels=2)
    df["y"] = (df.iloc[:, :4].sum(axis=1) % 2 == 0) ^ (rng.random(4000) < 0.1)
    explainer = Explainer("LIDE").fit(df, target_cols="y")
    assert set(explainer.chance_level().query("above_chance")["feature"]) == set(df.columns[:4])


def test_pickle_holds_no_sample(rng):
    explainer = by_default(table("amount", rng, 2000))
    copy = pickle.loads(pickle.dumps(explainer))
    assert copy.fidelity == explainer.fidelity
    assert copy.chance_level().equals(explainer.chance_level())
    assert b"Amounts" not in pickle.dumps(explainer)
