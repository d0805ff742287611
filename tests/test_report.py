"""The report, in a real browser."""

import shutil

import pandas as pd
import pytest

from xaio_gpu import Explainer
from xaio_gpu.cli import main

from .conftest import need
from .helpers import customers

MARKUP = "</script><b>bold</b> {{data}} <!--"
DF = customers().assign(secret=lambda df: "hush " + (df["calls"] % 2).astype(str)).replace({"plan": {"basic": MARKUP}})
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    need(chromium, "the report's tests need Chromium on the PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        started = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        yield started
        started.close()


@pytest.fixture
def visit(browser):
    """Opens a file. The test fails on any console message, error, or request for anything else."""
    page, faults, opened = browser.new_page(), [], []
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("request", lambda request: request.url in opened or faults.append(request.url))

    def go(path):
        opened.append(path.as_uri())
        page.goto(path.as_uri())
        return page

    yield go
    page.close()
    assert faults == []


@pytest.fixture(scope="module")
def explainer():
    return Explainer(number_of_features=4).fit(
        DF, target_cols="churn", id_col="name", always_include=["member", "income"]
    )


@pytest.fixture(scope="module")
def path(explainer, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    explainer.report(path, rows=100)
    return path


def test_finding_comes_first_and_markup_stays_text(visit, path):
    page = visit(path)
    assert page.inner_text("h1") == "What drives churn?"
    assert "It depends most on plan" in page.inner_text("#finding")
    assert f"Up when plan is {MARKUP}" in page.inner_text("#finding")
    assert "member" in page.inner_text("#chance").split("No more than chance:")[1]
    assert page.locator("b", has_text="bold").all_inner_texts() == [MARKUP]  # the heatmap's own cell
    for words in ("association, not cause", "smoothed", "xaio_gpu 0."):
        assert words in page.inner_text("main")


def test_class_switch(visit, path):
    page = visit(path)
    before = page.inner_text("#heatmap .cell")
    page.select_option("#class", label="Not churn")
    assert page.inner_text("#heatmap .cell") == before.replace("+", "−")
    assert f"Down when plan is {MARKUP}" in page.inner_text("#finding")


def test_click_search_and_keyboard(visit, path, explainer):
    page, ids = visit(path), explainer.sample_ids_to_display.tolist()
    assert page.locator("#rows button").all_inner_texts() == ids
    page.locator("#rows tbody tr").nth(3).locator("td").nth(1).click()
    row, explanation = DF["name"].tolist().index(ids[3]), explainer.explain()
    for words in (
        explanation.reason_codes()["sentence"][row],
        f"Support: {explanation.support[row]} fitted",
        f"Reliability: {explainer.local_reliability['reliability'][row]:.2f}",
        "unexplained",
    ):
        assert words in page.inner_text("#detail")

    page.focus("#search")
    page.keyboard.type("PLUS not")
    expected = DF.query("name in @ids and plan == 'plus' and churn == 'no'")["name"].tolist()
    assert page.locator("#rows button:visible").all_inner_texts() == expected
    assert page.inner_text("#count") == f"{len(expected)} of 100 rows"
    for key, shown in [("Tab", ids[3]), ("Enter", expected[0]), ("ArrowDown", expected[1]), ("ArrowUp", expected[0])]:
        page.keyboard.press(key)
        assert page.inner_text("#detail h3").startswith(f"Row {shown}:")


def test_narrow_window(visit, path):
    page = visit(path)
    page.set_viewport_size({"width": 340, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 340


def test_holds_no_values_of_other_columns(path, explainer):
    assert "secret" not in explainer.explain().feature_names
    assert "hush" not in path.read_text("utf-8")
    assert "2020-" not in path.read_text("utf-8") or "joined" in explainer.explain().feature_names


def test_size_does_not_grow_with_rows(path, tmp_path):
    Explainer(number_of_features=4).fit(pd.concat([DF] * 100), target_cols="churn", id_col="name").report(
        tmp_path / "a.html"
    )
    assert (tmp_path / "a.html").stat().st_size < 1.2 * path.stat().st_size < 200_000


def test_rows_that_the_user_names(visit, explainer, tmp_path):
    explainer.report(tmp_path / "a.html", ["person 9", "person 2"])
    assert visit(tmp_path / "a.html").locator("#rows button").all_inner_texts() == ["person 9", "person 2"]
    with pytest.raises(ValueError, match="No explained row has the id 'nobody'"):
        explainer.report(tmp_path / "b.html", ["nobody"])
    assert not (tmp_path / "b.html").exists()


@pytest.mark.parametrize("target", ["churn", "income", "plan"])
@pytest.mark.slow
def test_every_command_writes_one(target, visit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    DF.to_csv("a.csv", index=False)
    DF.drop(columns=target).head(7).to_csv("new.csv", index=False)
    for command, rows in [
        (["explain", "a.csv", "--target", target, "--save", "fit", "--report-rows", "100"], 100),
        (["apply", "fit", "new.csv", "--out", "out.csv", "--report-rows", "9"], 7),
        (["compare", "a.csv", "--target", target, "--repeats", "1"], None),
    ]:
        assert main([*command, "--report", "page.html"]) == 0
        page = visit(tmp_path / "page.html")
        names = page.locator("#rows button").all_inner_texts()
        assert len(names) == rows or names[:2] == ["Example 1", "Example 2"]
        assert (page.is_visible("#real"), page.is_visible("#anonymous")) == (bool(rows), not rows)
        assert page.is_visible("#study") == (command[0] == "compare")
        assert not {"NaN", "undefined", "null"} & set(page.inner_text("main").replace("(", " ").split())
    Explainer.load("fit").report("page.html")
    assert "actual" not in visit(tmp_path / "page.html").inner_text("#detail")
    assert main(["explain", "a.csv", "--target", target, "--report", "a.csv"]) == 1
