"""Fixtures that open a page in a real browser."""

import shutil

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
def visit(browser):
    """Opens a file. The test fails on any console message, error, or request for anything else."""
    page = browser.new_page()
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
    page.close()
    assert faults == []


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


def is_cut(page):
    """Whether anything reaches beyond the window, or beyond a box that hides it."""
    return page.evaluate(
        """() => document.documentElement.scrollWidth > innerWidth || [...document.querySelectorAll("main *")].some(
            (one) => getComputedStyle(one).overflow === "auto" || one.getBoundingClientRect().right > innerWidth)"""
    )
