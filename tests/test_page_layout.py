"""How the pages behave on a screen and on paper, in Chromium and in Firefox."""

import pytest

from xaio_gpu import Explainer, Fairness, explain_gap

from .browser import IS_CUT
from .test_fairness import DF as APPLICANTS
from .test_report import DF, STONES


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    names = "cut", "churn", "billions", "gap", "drift", "audit"
    paths = {name: tmp_path_factory.mktemp(name) / "page.html" for name in names}
    Explainer().fit(STONES.assign(price=STONES["price"] * 1e6), target_cols="price").report(paths["billions"])
    Explainer().fit(STONES, target_cols="cut").report(paths["cut"], rows=40)
    explainer = Explainer().fit(DF, target_cols="churn")
    explainer.report(paths["churn"])
    explainer.drift(DF[DF["tenure"] < 30]).report(paths["drift"])
    explain_gap(STONES, target="price", by="table", between=[0, 1, 2, 3, 4], measure="total").report(paths["gap"])
    audit = Fairness(verbose=0)
    audit.fit(APPLICANTS, ["sex", "race"], "repaid", "approved")
    audit.report(paths["audit"])
    return paths


def enter(window, control, value, event):
    window.run(f"""() => {{
        const control = document.getElementById("{control}");
        control.value = "{value}";
        control.dispatchEvent(new Event("{event}"));
    }}""")


def test_a_search_for_two_ids_finds_both(window, pages):
    window.open(pages["cut"])
    listed = "() => [...document.querySelectorAll('#rows .row:not([hidden]) button')].map((one) => one.textContent)"
    ids = window.run(listed)[20::15]
    enter(window, "search", ", ".join(ids), "input")
    assert window.run(listed) == ids
    assert len(ids) == 2


def test_the_search_box_does_not_hide_under_the_bar_of_classes(window, pages):
    window.open(pages["cut"])
    window.run("""() => {
        document.getElementById("more").click();
        document.querySelector("#rows .row").click();
        scrollBy(0, document.getElementById("search").getBoundingClientRect().top - 4);
    }""")
    is_on_top = """() => {
        const search = document.getElementById("search"), box = search.getBoundingClientRect();
        return document.elementFromPoint(box.left + 9, box.top + 2) === search;
    }"""
    assert not window.run(is_on_top)
    window.shift_tab()
    assert window.run("() => document.activeElement.id") == "search"
    assert window.run(is_on_top)


@pytest.mark.parametrize("name", ["answers", "rows"])
def test_the_page_stays_put_when_the_class_changes(name, window, pages):
    window.open(pages["cut"])
    top = f"""[...document.querySelectorAll("[data-part={name}]")].find((one) => one.offsetHeight)
        .getBoundingClientRect().top"""
    window.run(f"() => scrollBy(0, {top} - 20)")
    heights = set()
    for position in "012":
        enter(window, "class", position, "change")
        assert window.run(f"() => {top}") == pytest.approx(20, abs=2)
        heights.add(window.run("() => scrollY"))
    assert len(heights) > 1


def test_no_heading_ends_a_printed_page(window, pages):
    pdfium = pytest.importorskip("pypdfium2")
    for path in pages.values():
        window.open(path)
        introductions = window.run("""() => [...document.querySelectorAll("h2, h3, .together > p, figcaption p")]
            .map((one) => one.textContent.replace(/\\s/g, ""))""")
        document = pdfium.PdfDocument(window.print_a4())
        sheets = ["".join(sheet.get_textpage().get_text_bounded().split()) for sheet in document]
        document.close()
        assert len(sheets) > 1
        ends = [text for sheet in sheets[:-1] for text in introductions if len(text) > 9 and sheet.endswith(text)]
        assert [text for text in ends if not text.endswith("thanchance.")] == []


def test_a_phone_cuts_nothing_and_breaks_no_key_figure(window, pages):
    for path in pages.values():
        window.open(path, width=320)
        window.run("() => document.querySelectorAll('details').forEach((one) => (one.open = true))")
        assert not window.run(IS_CUT)
        lines = window.run("""() => [...document.querySelectorAll(".figures b")]
            .filter((one) => one.offsetHeight && !one.textContent.includes(" "))
            .map((one) => {
                const range = document.createRange();
                range.selectNodeContents(one);
                return range.getClientRects().length;
            })""")
        assert set(lines) <= {1}
        overflows = "() => [...document.querySelectorAll('.figure')].some((one) => one.scrollWidth > one.clientWidth)"
        assert not window.run(overflows)
