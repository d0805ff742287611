"""How results are displayed in a notebook."""

import numpy as np
import pytest

from xaio_gpu import Explainer, Fairness, compare_importances, explain_gap

from .browser import chart, number, part
from .test_fairness import DF as APPLICANTS
from .test_report import DF, MARKUP


@pytest.fixture(scope="module")
def explainer():
    return Explainer().fit(DF, target_cols="churn", id_col="name")


@pytest.fixture
def display(visit, tmp_path):
    def show(result):
        cell = f"<meta charset=utf-8><p id=outside>text</p>{result._repr_html_()}"
        (tmp_path / "cell.html").write_text(cell, "utf-8")
        page = visit(tmp_path / "cell.html")
        assert page.locator("script").count() == page.locator("b", has_text="bold").count() == 0
        assert page.locator("#outside").evaluate("one => getComputedStyle(one).marginTop") == "16px"
        return page

    return show


def audited():
    audit = Fairness(verbose=0)
    audit.fit(APPLICANTS, ["sex"], "repaid", "approved")
    return audit


@pytest.mark.parametrize("kind", ["explainer", "gap", "drift", "audit"])
def test_a_result_displays_as_the_opening_of_its_page(kind, explainer, display, visit, tmp_path):
    result = {
        "explainer": lambda: explainer,
        "gap": lambda: explain_gap(DF, target="churn", by="senior"),
        "drift": lambda: explainer.drift(DF[DF["plan"] == MARKUP]),
        "audit": audited,
    }[kind]()

    def opening(page):
        return [
            one.first.inner_text() for one in (part(page, "figures"), part(page, "finding"), page.locator("figure"))
        ]

    result.report(tmp_path / "page.html")
    assert opening(display(result)) == opening(visit(tmp_path / "page.html"))


@pytest.mark.slow
def test_a_study_displays_whose_model_it_is(display):
    page = display(compare_importances(DF[:1500].drop(columns="name"), "churn"))
    assert "forest" in part(page, "model").inner_text()
    assert part(page, "study").locator("tbody th").first.inner_text() == "plan"


def test_one_row_displays_as_its_waterfall_with_signs_and_its_own_values(explainer, display):
    row = int(np.flatnonzero((DF["plan"] == MARKUP) & (DF["tenure"] == 70))[0])
    explanation = explainer.explain()
    steps = chart(display(explanation[row]))
    assert (steps[f"plan is {MARKUP}"][0], steps["tenure is 70"][0]) == ("+", "-")
    *way, reached = map(number, steps.values())
    assert sum(way) == pytest.approx(reached)
    assert reached == pytest.approx(100 * explanation.worth[row, 1], abs=0.051)


def test_many_rows_display_their_ranking(explainer, display):
    explanation = explainer.explain()[:500]
    ranking = explanation.global_importance().query("importance > 0")
    shown = chart(display(explanation))
    assert list(shown) == ranking["feature"].tolist()
    assert list(map(number, shown.values())) == pytest.approx((100 * ranking["importance"]).tolist(), abs=0.051)


def test_an_explainer_with_no_fit_says_so():
    assert "not fitted" in Explainer()._repr_html_()
