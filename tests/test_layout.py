"""The rules of docs/architecture.md."""

import ast
import re
from collections import Counter
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "xaio_gpu"
TREES = {module: ast.parse(module.read_text("utf-8")) for module in sorted(PACKAGE.rglob("*.py"))}


def layers():
    """Each top-level name's line in the architecture's table."""
    page = (PACKAGE.parent / "docs" / "architecture.md").read_text("utf-8")
    table = page.partition("| In `xaio_gpu/` |")[2].partition("\n\n")[0]
    first_cells = [line.split("|")[1] for line in table.splitlines()[2:]]
    return {name: line for line, cell in enumerate(first_cells) for name in re.findall(r"`(\w+)", cell)}


def part_of(module):
    return module.relative_to(PACKAGE).parts[0].removesuffix(".py")


def imported_parts(module):
    """The top-level names of the package that a module imports from, in functions and for types too."""
    depth = len(module.relative_to(PACKAGE).parts)
    for node in ast.walk(TREES[module]):
        if isinstance(node, ast.ImportFrom) and node.level == depth:
            yield from [node.module.partition(".")[0]] if node.module else [alias.name for alias in node.names]


def repeated(names):
    return [name for name, count in Counter(names).items() if count > 1]


def test_the_table_lists_every_part():
    assert set(layers()) == set(map(part_of, TREES)) - {"__init__", "__main__"}


def test_a_part_imports_only_from_earlier_lines():
    line_of = layers()
    for module in TREES:
        part = part_of(module)
        if not part.startswith("__"):
            assert not [name for name in imported_parts(module) if line_of[name] >= line_of[part]], module


def test_no_two_files_or_classes_have_one_name():
    classes = [node for tree in TREES.values() for node in tree.body if isinstance(node, ast.ClassDef)]
    assert not repeated(module.name for module in TREES if module.name != "__init__.py")
    assert not repeated(node.name.lstrip("_") for node in classes)


@pytest.mark.parametrize("folder", ["plot", "report"])
def test_pictures_use_only_public_members(folder):
    for module in (PACKAGE / folder).rglob("*.py"):
        assert not re.findall(r"(?<!self)\._(?!asdict|replace)[a-z]\w*", module.read_text("utf-8")), module
