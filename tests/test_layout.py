"""The rules of docs/architecture.md."""

import ast
import re
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "xaio_gpu"
MODULES = sorted(PACKAGE.rglob("*.py"))


def layers():
    """Each top-level name's line in the architecture's table."""
    page = (PACKAGE.parent / "docs" / "architecture.md").read_text("utf-8")
    table = page.partition("| In `xaio_gpu/` |")[2].partition("\n\n")[0]
    first_cells = [line.split("|")[1] for line in table.splitlines()[2:]]
    return {name: line for line, cell in enumerate(first_cells) for name in re.findall(r"`(\w+)", cell)}


def run_time_nodes(node):
    yield node
    if not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from run_time_nodes(child)


def imported_parts(module):
    """The top-level names of the package that a module imports from."""
    depth = len(module.relative_to(PACKAGE).parts)
    for node in run_time_nodes(ast.parse(module.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.level == depth:
            yield from [node.module.partition(".")[0]] if node.module else [alias.name for alias in node.names]


def test_nothing_imports_from_a_later_line():
    line_of = layers() | {"__version__": 0}
    for module in MODULES:
        part = module.relative_to(PACKAGE).parts[0].removesuffix(".py")
        if not part.startswith("__"):
            later = [name for name in imported_parts(module) if line_of[name] > line_of[part]]
            assert not later, module


@pytest.mark.parametrize("folder", ["plot", "views"])
def test_pictures_use_only_public_members(folder):
    for module in (PACKAGE / folder).glob("*.py"):
        assert not re.findall(r"(?<!self)\._(?!asdict)[a-z]\w*", module.read_text("utf-8")), module
