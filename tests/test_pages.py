"""The pages of a study, a gap, drift and fairness, in a real browser."""

import hashlib
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from xaio_gpu import Explainer
from xaio_gpu.cli import main
from xaio_gpu.datasets import load_titanic

from .browser import chart, grouped, is_cut, number, part, picture, points
from .test_fairness import DF as APPLICANTS
from .test_gap import shipments

MARKUP = "<b>far</b>"
MIX, RATE = "Mix: a different make-up", "Rate: between like and like"
JARGON = r"[Pp]ush|[Ff]itted rows|PSI|= [<>]|\b[A-E] for |--[a-z]|\b[a-z_]+=\S"


@pytest.fixture
def page_of(visit, tmp_path, monkeypatch):
    """Runs a command on a table, and checks what every page must have."""
    monkeypatch.chdir(tmp_path)

    def run(command, df):
        df.to_csv("in.csv", index=False)
        assert main([*command.split(), "--report", "in.csv"]) == 1
        assert main([*command.split(), "--report", "page.html"]) == 0
        page = visit(Path("page.html"))
        digest = hashlib.sha256(Path("in.csv").read_bytes()).hexdigest()
        assert all(
            words in part(page, "record").inner_text() for words in (f"in.csv (SHA-256 {digest})", "xaio_gpu 0.")
        )
        assert page.locator("b:not(.figures > li > b)", has_text=re.compile("^far$")).count() == 0
        assert not re.search(JARGON, page.text_content("main"))
        page.set_viewport_size({"width": 320, "height": 640})
        assert not is_cut(page)
        return page

    return run


def test_a_gap(page_of):
    df = shipments(0, mix=0.3, rate=0.4).rename(columns={"far": MARKUP})
    page = page_of("gap in.csv --target y --by month --between May June", df)
    rates = df.groupby("month")["y"].mean()
    assert f"{rates['June']:.1%} where month is June, against {rates['May']:.1%}" in part(page, "finding").inner_text()
    figures = {name: number(figure) for name, figure in chart(part(page, "split")).items()}
    whole, mix, rate = (figures.pop(name) for name in ("The whole gap", MIX, RATE))
    assert mix + rate == pytest.approx(whole) == round(100 * (rates["June"] - rates["May"]), 1)
    assert sum(figures.values()) == pytest.approx(mix)
    assert next(iter(figures)) == MARKUP
    shares = df.groupby("month")[MARKUP].mean()
    assert grouped(picture(page, MARKUP))["True"] == [f"{shares[month]:.0%}" for month in ("May", "June")]
    assert list(chart(part(page, "segments"))) == ["carrier is D"]


def test_a_total_over_periods_is_a_line_with_its_subtotals(page_of):
    rng = np.random.default_rng(0)
    df = pd.DataFrame({"year": rng.choice([2021, 2022, 2023], 3000, p=[0.4, 0.4, 0.2]), "big": rng.random(3000) < 0.5})
    df["y"] = 100 + 50 * df["big"] + rng.integers(0, 40, 3000)
    page = page_of("gap in.csv --target y --by year --between 2021 2022 2023 --measure total", df)
    totals = df.groupby("year")["y"].sum()
    assert [number(figures[0]) for figures in points(page.locator("figure").first).values()] == totals.tolist()
    figures = {name: number(figure) for name, figure in chart(part(page, "split")).items()}
    assert sum(figures[name] for name in ("Volume", MIX, RATE)) == totals[2023] - totals[2021]


def test_a_fit_is_told_in_a_readers_words(page_of):
    df = shipments(0).assign(y=lambda df: np.where(df["y"], ">50K", "<=50K"))
    assert ">50K" in part(page_of("explain in.csv --target y --report-rows 5", df), "finding").inner_text()


@pytest.mark.parametrize("rows", [1, 2])
def test_a_period_of_a_few_rows_keeps_its_outcomes(rows, page_of):
    rng = np.random.default_rng(0)
    days = pd.date_range("2024-01-01", "2024-05-31")
    days = pd.Series([*days[days.month != 3].repeat(5), *["2024-03-14"] * rows], dtype="M8[s]")
    df = pd.DataFrame({"day": days, "y": rng.normal(500, 50, len(days)).round() + 7000 * (days.dt.month == 3)})
    text = page_of("gap in.csv --target y --by day --between month", df).text_content("main")
    assert "2024-03" in text
    assert not re.search(r"[67],\d{3}\b", text)


def test_a_lone_rows_day_does_not_follow_from_the_other_days(page_of):
    days = pd.date_range("2024-01-01", "2024-02-29")
    df = pd.DataFrame({"day": days.repeat(np.where(days == "2024-01-10", 1, 8))})
    df["y"] = np.random.default_rng(0).normal(500, 50, len(df)).round()
    told = points(part(page_of("gap in.csv --target y --by day --between month", df), "days"))
    assert [day for day, (mean, _) in told.items() if mean == "not shown"] == [f"2024-01-{n:02}" for n in (9, 10, 11)]
    assert number(told["2024-02-01"][0]) == pytest.approx(df["y"][df["day"] == "2024-02-01"].mean(), abs=0.51)


def test_drift_by_group_does_not_chart_the_grouping_column(page_of):
    df = shipments(1)
    Explainer().fit(df, target_cols="y").save("fit")
    names = list(chart(part(page_of("drift fit in.csv --by carrier", df), "shifts")))
    assert names
    assert not [name for name in names if name.endswith("carrier")]


def test_a_gap_of_a_few_rows_gets_no_page(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shipments(0, 400).assign(month=["May"] * 397 + ["June"] * 3).to_csv("in.csv", index=False)
    assert main(["gap", "in.csv", "--target", "y", "--by", "month", "--report", "page.html"]) == 1
    assert "month is June in just 3 rows" in capsys.readouterr().err
    assert not Path("page.html").exists()


def test_drift(page_of):
    df = shipments(1).rename(columns={"far": MARKUP})
    df.to_csv("old.csv", index=False)
    assert main(["explain", "old.csv", "--target", "y", "--save", "fit"]) == 0
    page = page_of("drift fit in.csv", df[df[MARKUP]].assign(size=df["size"].mask(df.index % 2 == 0)))
    assert re.search(f"({MARKUP} and size|size and {MARKUP}) have drifted", page.inner_text("main"))
    assert part(page, "finding").inner_text().startswith("The expected chance of y is")
    missing = df["size"].mask(df.index % 2 == 0)[df[MARKUP]].isna().mean()
    assert f"{missing:.0%}" == part(page, "odd").locator("tr", has_text="size").locator("td").first.inner_text()
    assert grouped(picture(page, MARKUP))["True"] == [f"{df[MARKUP].mean():.0%}", "100%"]
    change = df["y"][df[MARKUP]].mean() - df["y"].mean()
    assert number(part(page, "figures").locator("b").first.inner_text()) == pytest.approx(100 * change, abs=1.5)
    assert "No column has drifted" in page_of("drift fit in.csv", df[:2000]).inner_text("main")


def test_fairness(page_of):
    df = APPLICANTS.replace({"race": {"b": MARKUP}})
    df.loc[:2, ["race", "approved"]] = "lone group", "no"
    page = page_of("fairness in.csv --sensitive sex race --prediction approved --truth repaid", df)
    assert part(page, "finding").inner_text().startswith("By sex")
    of_sex = part(page, "attribute").first
    rates = (df["approved"] == "yes").groupby(df["sex"]).mean()
    worst_first = [(f"sex is {name}", f"{rate:.0%}") for name, rate in rates.sort_values().items()]
    assert list(chart(of_sex).items())[:2] == worst_first
    assert part(page, "figures").locator("b").all_inner_texts()[:2] == list(worst_first[0])
    assert "income accounts for the largest part" in part(page, "cause").inner_text()
    both = (df["approved"] == "yes")[(df["sex"] == "female") & (df["race"] == MARKUP)].mean()
    assert f"{both:.0%}" in part(page, "intersections").locator(".cell").evaluate_all(
        "cells => cells.map((cell) => cell.firstChild.textContent)"
    )
    assert "district" in chart(part(page, "attribute").nth(1))
    assert "not a legal finding" in page.inner_text("main")
    assert "lone group" not in page.content()


NOISE = pd.DataFrame(np.indices((2, 2, 3, 2, 10)).reshape(5, -1).T, columns=["sex", "month", "size", "hired", "id"])


@pytest.mark.parametrize(
    ("line", "finding"),
    [
        ("explain noise.csv --target hired", "Nothing in this table explains"),
        ("gap noise.csv --target hired --by month", "a gap of 0.0 points"),
        ("fairness noise.csv --sensitive sex month --prediction hired", "No group is shown to get"),
        ("fairness noise.csv --sensitive sex --prediction size --truth size", "with no verdict"),
        ("drift fit noise.csv", "No column has drifted"),
        ("apply fit noise.csv --out out.csv --report-rows 3", "Nothing in this table explains"),
        ("compare noise.csv --target hired", "chance"),
    ],
)
def test_every_page_says_when_nothing_is_found(line, finding, visit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    NOISE.to_csv("noise.csv", index=False)
    Explainer().fit(NOISE, target_cols="hired").save("fit")
    assert main([*line.split(), "--report", "page.html"]) == 0
    assert finding in visit(tmp_path / "page.html").locator("main").inner_text()


@pytest.mark.slow
def test_a_study_comes_first_as_ranks(page_of):
    rng = np.random.default_rng(0)
    df = shipments(2, 1500, noise=1).assign(serial=rng.normal(size=1500))
    page = page_of("compare in.csv --target y --metric auc", df)
    assert page.locator("[data-part]").first.get_attribute("data-part") == "model"
    assert "forest" in part(page, "model").inner_text()
    lines = [line.locator("th, td").all_inner_texts() for line in part(page, "study").locator("tr").all()][1:]
    assert lines[0] == ["Column", "Permutation", "Impurity", "SHAP", "Data only"]
    ranks = {name: cells for name, *cells in lines[1:]}
    assert ranks["serial"][:2] == ["no effect", "1st\ndisagrees"]
    assert re.search(
        r"serial: no effect by Permutation, 1st by Impurity.* worthless on held-out", page.inner_text("main")
    )


@pytest.mark.slow
def test_a_study_names_the_column_that_stands_in_for_another(page_of):
    page = page_of("compare in.csv --target survived", load_titanic())
    assert re.search("ticket_price: .*class can stand in for it", part(page, "disagreements").inner_text())
