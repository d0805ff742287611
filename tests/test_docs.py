"""The examples in the README and the docs run, and their links lead somewhere."""

import doctest
import inspect
import io
import json
import os
import re
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from xaio_gpu import Explainer, __version__, datasets

from .conftest import run_notebook

ROOT = Path(__file__).parents[1]
RELEASE = "bdea006"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
@pytest.mark.old_versions
def test_python_examples(page, tmp_path, monkeypatch, capsys):
    pytest.importorskip("matplotlib").use("Agg")
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks(page, "python")), {})
    pytest.importorskip("matplotlib.pyplot").close("all")
    printed = capsys.readouterr().out
    assert [shown for shown in blocks(page, "output") if shown not in printed] == []


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """A folder with the README and the docs of the latest release."""
    archive = subprocess.run(["git", "archive", RELEASE, "README.md", "docs"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("this checkout lacks the released commit")
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as pages:
        pages.extractall(folder, filter="data")
    return folder


@pytest.mark.slow
def test_python_examples_of_the_latest_release(released, tmp_path, monkeypatch):
    """They must run. Their output may differ, where the changelog says so."""
    pytest.importorskip("matplotlib").use("Agg")
    monkeypatch.chdir(tmp_path)
    programs = ["\n".join(blocks(page, "python")) for page in sorted(released.rglob("*.md"))]
    cells = json.loads((released / "docs" / "tutorial.ipynb").read_text("utf-8"))["cells"]
    programs.append("\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"))
    assert sum(map(bool, programs)) > 10
    for program in programs:
        exec(program, {})
        pytest.importorskip("matplotlib.pyplot").close("all")


@pytest.mark.skipif(sys.platform == "win32", reason="needs bash")
@pytest.mark.parametrize("of_release", [False, True])
@pytest.mark.slow
def test_command_examples(of_release, tmp_path, request):
    folder = request.getfixturevalue("released") if of_release else ROOT
    (script,) = blocks(folder / "docs" / "command.md", "sh")
    names = f'python() {{ "{sys.executable}" "$@"; }}\nxaio-gpu() {{ python -m xaio_gpu "$@"; }}\n'
    subprocess.run(
        ["bash", "-ec", names + script], cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(ROOT)}, check=True
    )
    assert {"tables", "report.html", "reasons.csv"} < {path.name for path in tmp_path.iterdir()}


@pytest.mark.parametrize("module", [inspect.getmodule(Explainer), datasets])
def test_docstring_examples(module):
    failed, tried = doctest.testmod(module)
    assert (failed, tried > 0) == (0, True)


def test_the_changelog_starts_with_this_version():
    assert re.search(r"^## ([\d.]+)", (ROOT / "CHANGELOG.md").read_text("utf-8"), re.MULTILINE)[1] == __version__


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_a_page_has_a_title_and_its_links_lead_somewhere(page):
    text = page.read_text("utf-8")
    assert text.startswith("# ")
    for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            assert anchor in anchors(target), f"{file}#{anchor}"


@pytest.mark.slow
def test_tutorial_notebook(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    notebook = run_notebook(ROOT / "docs" / "tutorial.ipynb", tmp_path)
    shipped = json.loads((ROOT / "docs" / "tutorial.ipynb").read_text("utf-8"))

    def kinds_of_output(notebook):
        return [[set(out.get("data", ())) for out in cell.get("outputs", [])] for cell in notebook["cells"]]

    assert kinds_of_output(notebook) == kinds_of_output(shipped)
    assert sum("image/png" in kinds for cell in kinds_of_output(notebook) for kinds in cell) >= 3
