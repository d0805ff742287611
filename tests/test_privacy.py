"""What a default saved file and report give away. The reader knows every row's features, and wants its target."""

import json
import re

import numpy as np
import pandas as pd
import pytest

from xaio_gpu import Explainer
from xaio_gpu.cli import main

from .helpers import by_default, read_saved, worths


def salaries(rng, rows=2000):
    """One head among many staff, and hardly two rows alike."""
    df = pd.DataFrame(rng.integers(0, 6, (rows, 6))).add_prefix("noise")
    df = df.assign(grade=rng.integers(1, 8, rows), title=["head", *np.resize(["staff", "lead"], rows - 1)])
    df["bonus"] = rng.lognormal(8, 1, rows).round(2)
    df["y"] = (30_000 + 4000 * df["grade"] + df["bonus"] + rng.normal(0, 6000, rows)).round(2)
    return df.set_axis([f"user{row}@example.com" for row in range(rows)])


def opened(explainer, folder):
    explainer.save(folder / "fit.xaio")
    return read_saved(folder / "fit.xaio")


def numbers_in(text):
    return np.array(re.findall(r"\d+\.?\d*", text), float)


@pytest.mark.parametrize("heads_salary", [912_345.67, 101_234.56])
@pytest.mark.parametrize(("engine", "leaks"), [("direct", False), ("smoothed", False), ("LIDE", True)])
def test_salaries_cannot_be_read_back(rng, tmp_path, engine, leaks, heads_salary):
    df = salaries(rng)
    df.loc["user0@example.com", "y"] = heads_salary
    explainer = Explainer(engine).fit(df, target_cols="y")
    described, arrays = opened(explainer, tmp_path)
    loaded = Explainer.load(tmp_path / "fit.xaio")
    assert loaded.holds_targets == leaks
    assert loaded.explain(df).values.tobytes() == explainer.explain().values.tobytes()

    guesses = worths(loaded, df)
    assert ((np.abs(guesses - df["y"]) < 1).mean() > 0.9) == leaks
    assert (np.abs(guesses[0] - heads_salary) < 5000) == leaks
    by_subtraction = loaded.explain(df).base_values[0] * len(df) - guesses[1:].sum()
    assert (abs(by_subtraction - heads_salary) < 100) == leaks
    assert any(len(df) * 0.9 < size <= len(df) for array in arrays.values() for size in array.shape[1:]) == leaks

    text = json.dumps(described)
    assert "example.com" not in text
    extremes = np.concatenate([ends(4) for name in ("y", "bonus") for ends in (df[name].nlargest, df[name].nsmallest)])
    assert np.isclose(numbers_in(text)[:, None], extremes, rtol=1e-5).any() == leaks


def test_the_greatest_probability_is_not_saved(rng, tmp_path):
    df = salaries(rng).assign(y=lambda df: df["y"] / 200_000)
    described, _ = opened(by_default(df), tmp_path)
    assert not np.isclose(numbers_in(json.dumps(described)), df["y"].max(), rtol=1e-5).any()


def test_a_labels_effect_less_the_others_of_that_label_is_not_one_row(rng):
    """Each team has one head. The reader is even given the others' salaries, and how far the effects were shrunk."""
    teams = np.arange(40).repeat(30)
    df = pd.DataFrame({"team": [f"team {team:02}" for team in teams]})
    df["y"] = 40_000 + rng.normal(0, 9000, 40)[teams] + rng.normal(0, 6000, 1200)
    sums = df.groupby("team")["y"].sum().to_numpy()

    def errors(explainer):
        expected = worths(explainer, df[::30])
        return sums - np.polyval(np.polyfit(expected, sums, 1), expected)

    assert errors(by_default(df)).std() > 5000  # as if guessed from the team alone
    assert errors(Explainer("LIDE").fit(df, target_cols="y", bins=False)).std() < 50  # Its means are not rounded.


@pytest.mark.parametrize("engine", ["direct", "smoothed"])
def test_the_distances_do_not_tell_the_class_of_a_rare_label(rng, engine):
    """The director and one of the staff swap their outcomes, which leaves every other count as it was."""
    df = pd.DataFrame(
        {"smoker": rng.choice(["no", "yes"], 2000), "role": ["director", *["staff"] * 1199, *["lead"] * 800]}
    )
    df["y"] = rng.random(2000) < 0.2 + 0.2 * (df["smoker"] == "yes")
    df.loc[:1, "smoker"] = "no"
    found = []
    for secret in (True, False):
        df.loc[:1, "y"] = [secret, not secret]
        found.append(Explainer(engine).fit(df, target_cols="y"))
    assert found[0].top_features_by_target.equals(found[1].top_features_by_target)
    assert worths(found[0], df[:1]) == pytest.approx(worths(found[1], df[:1]), abs=1e-6)


@pytest.mark.parametrize(("name", "people"), [("employee_id", 80), ("patient", 12), ("Name", 6)])
def test_a_column_that_names_people_is_no_feature(rng, tmp_path, name, people):
    person = np.arange(people).repeat(12)
    df = pd.DataFrame({name: [f"E{number:03}" for number in person], "month": np.tile(np.arange(12), people)})
    explainer = by_default(df.assign(y=rng.normal(50_000, 9000, people)[person]))
    explainer.report(tmp_path / "report.html")
    assert explainer.explain().feature_names == ["month"]
    assert "E003" not in json.dumps(opened(explainer, tmp_path)[0]) + (tmp_path / "report.html").read_text("utf-8")


def test_a_heavy_row_cannot_be_read_back(rng):
    df = salaries(rng)[["grade", "title", "y"]].assign(w=1.0)
    df.iloc[7, -1] = 2000
    found = []
    for salary in (45_000, 65_000):
        df.iloc[7, -2] = salary
        explainer = by_default(df, weight_col="w")
        found.append(worths(explainer, df[7:8])[0] - explainer.explain().base_values[0])
    assert abs(found[1] - found[0]) < 2000  # Apart from the mean of all rows, which is weighted as asked.


@pytest.mark.parametrize("claims", [[91_234.56], [-91_234.56], [91_234.56, 48_765.43, 2345.67]])
def test_the_few_targets_that_are_not_zero_do_not_follow_from_the_mean(rng, claims):
    df = salaries(rng).assign(y=np.append(claims, np.zeros(2000 - len(claims))))
    explanation = by_default(df).explain()
    assert explanation.base_values[0] * 2000 == pytest.approx(10_000 * np.sign(claims[0]) if len(claims) == 1 else 3000)
    whole = explanation.base_values + explanation.values.sum(axis=1) + explanation.residual
    np.testing.assert_allclose(whole[:, 0], df["y"], atol=1e-6)


def test_a_far_value_among_a_few_is_no_label(rng, tmp_path):
    df = salaries(rng).assign(bonus=np.append(987_654.32, rng.choice([0, 500, 1000, 2000], 1999)))
    explainer = by_default(df, always_include="bonus")
    assert "987654" not in json.dumps(opened(explainer, tmp_path)[0])


def test_the_report_of_a_fit_that_holds_its_targets_does_not(rng, tmp_path):
    df = salaries(rng)[["title", "grade", "y"]]
    df.iloc[0, -1] = 91_234.56
    Explainer("LIDE").fit(df, target_cols="y", always_include="title").report(tmp_path / "report.html")
    assert "9123" not in (tmp_path / "report.html").read_text("utf-8").replace(",", "")


@pytest.mark.parametrize("engine", ["direct", "LIDE"])
def test_a_default_report_names_no_rare_value_and_no_subtraction_gives_it(rng, tmp_path, engine):
    df = salaries(rng)[["title", "y"]].replace("head", "chief")
    df["y"] += 9000 * (df["title"] == "lead")
    Explainer(engine).fit(df, target_cols="y").report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "chief" not in page
    assert ">lead, or rare<" in page
    assert "999 rows. Likely" not in page


def data_of(path):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', path.read_text("utf-8"))[1])


@pytest.mark.parametrize("engine", ["direct", "LIDE"])
def test_a_default_report_shows_no_real_row(rng, tmp_path, engine):
    df = salaries(rng)
    explainer = Explainer(engine).fit(df, target_cols="y")
    explainer.report(tmp_path / "report.html")
    data = data_of(tmp_path / "report.html")
    assert "example.com" not in json.dumps(data)
    assert len(data["rows"]) == (30 if engine == "direct" else 0)  # LIDE's worth of a lone row is its salary.
    assert not re.search('[aA]ctual ?(y|")|head', json.dumps(data))

    for asking, count in (({"rows": 7}, 7), ({"ids": df.index[:2]}, 2), ({"df": df[:3]}, 3)):
        explainer.report(tmp_path / "report.html", **asking)
        data = data_of(tmp_path / "report.html")
        assert sum("example.com" in row["name"] for row in data["rows"]) == count


def test_the_commands_reports_and_what_they_say_of_a_file(rng, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    salaries(rng).rename_axis("id").to_csv("in.csv")
    explain = ["explain", "in.csv", "--target", "y", "--save", "fit.xaio"]
    for command in (explain, ["apply", "fit.xaio", "in.csv", "--out", "out.csv"]):
        for options, count in (([], 0), (["--report-rows", "12"], 12)):
            assert main([*command, "--report", "report.html", *options]) == 0
            assert len(set(re.findall(r"\w+@example", (tmp_path / "report.html").read_text("utf-8")))) == count
    assert "own target" not in capsys.readouterr().out
    assert main([*explain, "--engine", "LIDE"]) == 0
    assert "own targets can be read from that file" in capsys.readouterr().out
