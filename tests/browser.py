"""Fixtures that open a page in a real browser."""

import base64
import shutil
import warnings
from collections.abc import Callable
from typing import NamedTuple

import pytest

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("the pages' tests need Chromium on the PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        started = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        yield started
        started.close()


@pytest.fixture
def tab(browser):
    page = browser.new_page()
    yield page
    page.close()


@pytest.fixture
def visit(tab):
    """Opens a file. The test fails on any console message, error, or request for anything else."""
    page = tab
    faults = []
    opened = []
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("request", lambda request: request.url in opened or faults.append(request.url))

    def go(path):
        opened.append(path.resolve().as_uri())
        page.goto(opened[-1])
        return page

    yield go
    assert faults == []


class Window(NamedTuple):
    """What Chromium and Firefox can both be asked. Playwright cannot drive Debian's Firefox, but Marionette can."""

    open: Callable  # a path, in a window of some width
    run: Callable  # a JavaScript function, with no arguments
    shift_tab: Callable
    print_a4: Callable  # returns a PDF


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    if not program:
        pytest.skip("these tests need Firefox on the PATH")
    marionette = pytest.importorskip("marionette_driver.marionette")
    folder = str(tmp_path_factory.mktemp("firefox"))
    with warnings.catch_warnings(action="ignore", category=ResourceWarning):  # It leaks sockets while Firefox starts.
        driver = marionette.Marionette(bin=program, headless=True, port=0, workspace=folder, gecko_log=folder)
        driver.start_session()
    yield driver
    driver.quit()
    driver.cleanup()


def _in_firefox(driver):
    from marionette_driver.keys import Keys

    def go(path, width=1000):
        driver.set_window_rect(width=width, height=720)
        driver.navigate("about:blank")
        driver.navigate(path.resolve().as_uri())

    def shift_tab():
        keys = driver.actions.sequence("key", "keyboard")
        keys.key_down(Keys.SHIFT).send_keys(Keys.TAB).key_up(Keys.SHIFT).perform()

    def print_a4():
        a4 = {"page": {"width": 21, "height": 29.7}}
        return base64.b64decode(driver._send_message("WebDriver:Print", a4, key="value"))

    return Window(go, lambda script: driver.execute_script(f"return ({script})()", sandbox=None), shift_tab, print_a4)


def _in_chromium(visit, page):
    def go(path, width=1000):
        page.set_viewport_size({"width": width, "height": 640})
        visit(path)

    return Window(go, page.evaluate, lambda: page.keyboard.press("Shift+Tab"), lambda: page.pdf(format="A4"))


@pytest.fixture(params=["chromium", "firefox"])
def window(request):
    if request.param == "firefox":
        return _in_firefox(request.getfixturevalue("firefox"))
    return _in_chromium(request.getfixturevalue("visit"), request.getfixturevalue("tab"))


def part(page, name):
    """The one of that name that shows."""
    return page.locator(f"[data-part={name}]:visible")


def chart(within):
    """Each bar's figure, by its name."""
    names, figures = (within.locator(f".chart {kind}").all_inner_texts() for kind in (".name", ".figure"))
    return dict(zip(names, figures, strict=True))


def number(text):
    """The first in a figure such as "about +1,200 points"."""
    return float(text.removeprefix("about ").split()[0].replace(",", "").rstrip("%"))


IS_CUT = """() => document.documentElement.scrollWidth > innerWidth || [...document.querySelectorAll("main *")].some(
    (one) => getComputedStyle(one).overflow === "auto" || one.getBoundingClientRect().right > innerWidth)"""


def is_cut(page):
    """Whether anything reaches beyond the window, or beyond a box that hides it."""
    return page.evaluate(IS_CUT)


def picture(page, title):
    """The figure with that title, folded away or not."""
    named = page.get_by_role("heading", name=title, exact=True, include_hidden=True)
    return page.locator("figure:not([hidden] *)", has=named)


def grouped(figure):
    """The figures of each group of bars, by its name."""
    groups = figure.locator(".grouped li:not(.axis)").all()
    return {one.locator(".name").text_content(): one.locator(".figure").all_text_contents() for one in groups}


def points(figure):
    """What each stretch of a curve tells on hover, by its name."""
    titles = figure.locator(".stretches i").evaluate_all("all => all.map((one) => one.title.split('. '))")
    return {name: [words.split(": ")[-1] for words in rest] for name, *rest in titles}
