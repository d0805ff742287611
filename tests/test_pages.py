"""The pages of a study, a gap, drift and fairness, in a real browser."""

import hashlib
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from xaio_gpu import Explainer
from xaio_gpu.cli import main

from .browser import chart, is_cut, number, part
from .test_fairness import DF as APPLICANTS
from .test_gap import shipments

MARKUP = "<b>far</b>"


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
        assert page.locator("b", has_text=re.compile("^far$")).count() == 0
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
    whole = figures.pop("The whole gap")
    assert sum(figures.values()) == pytest.approx(whole) == round(100 * (rates["June"] - rates["May"]), 1)
    assert next(iter(figures)) == f"Mix of {MARKUP}"
    assert list(chart(part(page, "segments"))) == ["carrier is D"]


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
    assert "No column has drifted" in page_of("drift fit in.csv", df[:2000]).inner_text("main")


def test_fairness(page_of):
    df = APPLICANTS.replace({"race": {"b": MARKUP}})
    df.loc[:2, ["race", "approved"]] = "lone group", "no"
    page = page_of("fairness in.csv --sensitive sex race --prediction approved --truth repaid", df)
    assert part(page, "finding").inner_text().startswith("By sex")
    of_sex = part(page, "attribute").first
    rates = (df["approved"] == "yes").groupby(df["sex"]).mean()
    assert {name: f"{rate:.0%}" for name, rate in rates.items()}.items() <= chart(of_sex).items()
    assert "Mix of income" in chart(of_sex)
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
    assert page.locator("[data-part]").first.get_attribute("data-part") == "study"
    lines = [line.locator("th, td").all_inner_texts() for line in part(page, "study").locator("tr").all()]
    assert lines[0] == ["Column", "Permutation", "Impurity", "SHAP", "Data only"]
    assert all(re.fullmatch(r"\d(st|nd|rd|th)|no effect|left out", cell) for line in lines[1:] for cell in line[1:])
    assert re.search(
        r"serial: no effect by Permutation, 1st by Impurity.* worthless on held-out", page.inner_text("main")
    )
