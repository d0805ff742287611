"""The examples in the README and the docs run, and their links lead somewhere."""

import doctest
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from xaio_gpu import __version__, datasets, explainer

from .conftest import run_notebook

ROOT = Path(__file__).parents[1]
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
    assert printed or list(tmp_path.iterdir())
    for shown in blocks(page, "output"):
        assert shown in printed


@pytest.mark.skipif(sys.platform == "win32", reason="needs bash")
@pytest.mark.slow
def test_command_examples(tmp_path):
    (script,) = blocks(ROOT / "docs" / "command.md", "sh")
    names = f'python() {{ "{sys.executable}" "$@"; }}\nxaio-gpu() {{ python -m xaio_gpu "$@"; }}\n'
    subprocess.run(
        ["bash", "-ec", names + script], cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(ROOT)}, check=True
    )
    assert {"tables", "report.html", "reasons.csv"} < {path.name for path in tmp_path.iterdir()}


@pytest.mark.parametrize("module", [explainer, datasets])
def test_docstring_examples(module):
    failed, tried = doctest.testmod(module)
    assert (failed, tried > 0) == (0, True)


def test_the_changelog_starts_with_this_version():
    assert re.search(r"^## ([\d.]+)", (ROOT / "CHANGELOG.md").read_text("utf-8"), re.MULTILINE)[1] == __version__


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target in re.findall(r"\]\(([^)#]+)", page.read_text("utf-8")):
        assert (page.parent / target).exists(), target


@pytest.mark.slow
def test_tutorial_notebook(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    notebook = run_notebook(ROOT / "docs" / "tutorial.ipynb", tmp_path)
    assert sum("image/png" in out.get("data", {}) for cell in notebook.cells for out in cell.get("outputs", [])) >= 4
