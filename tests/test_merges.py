"""Two texts are one value only where nothing says that they differ, and `preparation` names each merge."""

import numpy as np
import pandas as pd
import pytest

from xaio_gpu import Explainer
from xaio_gpu.cli import main

from .helpers import by_default, cut_up, details, labels_of, worths

pytestmark = pytest.mark.old_versions

DIFFERENT = {
    "diagnoses": [*(f"{code}.{sub}" for code in (250, 414, 428) for sub in (0, "00", "01", 1, 10, 9, 31)), "V58.61"],
    "versions": [f"3.{minor}" for minor in range(25)],
    "clauses": ["1.1", "1.10", "1.2", "2.1", "2.10", "annex"],
    "genotypes": ["AA", "Aa", "aa", "unknown"],
    "ratings": ["AAA", "Aaa", "AA", "Aa", "A", "BBB", "Baa"],
    "seats": [f"{row}{letter}" for row in range(1, 15) for letter in "DH"],
}


def with_effects(labels, effects=None, rows=3000):
    rng = np.random.default_rng(0)
    which = rng.integers(0, len(labels), rows)
    effects = rng.permutation(len(labels)) if effects is None else np.array(effects)
    return pd.DataFrame({"x": np.array(labels)[which], "y": effects[which] * 10 + rng.normal(0, 0.1, rows)})


def by_the_command(df, folder, *options):
    df.to_csv(folder / "t.csv", index=False)
    assert main(["explain", str(folder / "t.csv"), "--target", "y", "--save", str(folder / "fit"), *options]) == 0
    return Explainer.load(folder / "fit")


@pytest.mark.parametrize("kind", DIFFERENT)
def test_labels_that_the_target_tells_apart(kind, tmp_path):
    df = with_effects(DIFFERENT[kind])
    for explainer in (by_default(df), by_the_command(df, tmp_path)):
        assert sorted(labels_of(explainer, "x")) == sorted(DIFFERENT[kind])
        assert np.abs(worths(explainer, df) - df["y"]).max() < 2


def test_each_set_of_spellings_is_judged_by_itself(backend, tmp_path):
    df = with_effects(["mW", "MW", "Yes", "Yes", "Yes", "yes ", "YES"], [0, 9, 4, 4, 4, 4, 4])
    fits = [
        Explainer(backend=backend).fit(df, target_cols="y"),
        by_default(cut_up(df, [0, 2, 3000])),
        by_the_command(df, tmp_path, "--engine", "LIDE"),
    ]
    for explainer in fits:
        assert labels_of(explainer, "x") == ["MW", "Yes", "mW"]
        assert details(explainer)["x"].replace("yes '", "yes'") == "'YES' and 'yes' are read as 'Yes'"


def test_a_rare_spelling_that_differs_is_pooled_and_not_merged():
    df = with_effects([f"unit {n}" for n in range(150)] + ["mW"], [0] * 151, rows=9000)
    df = pd.concat([df, pd.DataFrame({"x": "MW", "y": [90.0] * 15})], ignore_index=True)
    assert by_default(df).explain({"x": ["MW", "mW"]}).data[:, 0].tolist() == ["<other>", "mW"]


def test_spellings_of_a_number_that_act_alike_stay_amounts(tmp_path):
    df = with_effects([f"{n / 10:.{digits}f}" for n in range(30) for digits in (1, 2)], np.arange(60) // 30)
    for explainer in (by_default(df), by_the_command(df, tmp_path)):
        assert labels_of(explainer, "x") == ["<1.5", ">=1.5"]
        assert "'0.10' is read as '0.1', '0.20' is read as '0.2'" in details(explainer)["x"]


def test_noise_seldom_keeps_spellings_apart():
    labels = np.array([spell(f"town {n}") for n in range(8) for spell in (str.lower, str.upper)])
    draws = (np.random.default_rng(seed).integers(0, 16, (2, 600)) for seed in range(40))
    fits = (by_default({"x": labels[which], "y": noise < 2}) for which, noise in draws)
    assert sum(len(labels_of(explainer, "x")) > 8 for explainer in fits) <= 1


def test_merged_classes_are_named():
    df = pd.DataFrame({"x": [0, 1, 0, 1, 0] * 20, "y": ["no", "yes", "no", "yes", "No"] * 20})
    assert details(by_default(df))["y"] == "2 classes: no, yes; 'No' is read as 'no'"


def test_capital_units_beside_longer_durations_are_durations():
    written = [f"{n // 2}H 30M" if n % 2 else f"{n // 2}H" for n in range(40)]
    assert labels_of(by_default(with_effects(written, np.arange(40) // 20)), "x") == ["<10:00:00", ">=10:00:00"]
