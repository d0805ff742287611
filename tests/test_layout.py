"""The rules of docs/architecture.md."""

import ast
import re
from collections import Counter
from pathlib import Path

import pytest

import xaio_gpu

PACKAGE = Path(__file__).parents[1] / "xaio_gpu"
TESTS = Path(__file__).parent
SUPPORT = {"conftest.py", "work_sizes.py"}  # Outside internals/, only these may know the package's insides.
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


def is_public(name):
    """Whether a dotted name is documented, or is none of the package's."""
    first, *rest = name.split(".")
    if first != "xaio_gpu" or not rest:
        return "internals" not in (first, *rest)
    if rest[0] == "cli":
        return rest[1:] in ([], ["main"])
    if rest[0] == "plot":
        return set(rest[1:2]) <= set(xaio_gpu.plot.__all__)
    return rest[0] in {*xaio_gpu.__all__, "datasets"}


def is_private(attribute):
    return attribute.startswith("_") and not attribute.endswith("_")


def insides_used(source):
    """The internal names that a test imports or spells in a string, and the private attributes that it reads."""
    names = re.findall(r"\bxaio_gpu(?:\.\w+)+", source)  # A patch's target, or a subprocess's program, is a string.
    attributes = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom):
            names += [f"{node.module}.{alias.name}" for alias in node.names]
            attributes += [alias.name for alias in node.names]
        elif isinstance(node, ast.Attribute) and ast.unparse(node.value) != "self":
            attributes.append(node.attr)
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("getattr", "setattr", "patch.object")):
            attributes += [str(one.value) for one in node.args[1:2] if isinstance(one, ast.Constant)]
    return [name for name in names if not is_public(name)] + list(filter(is_private, attributes))


def test_only_the_tests_of_internals_use_them():
    paths = [path for path in TESTS.glob("*.py") if path.name not in {*SUPPORT, Path(__file__).name}]
    found = {path.name: insides_used(path.read_text("utf-8")) for path in paths}
    of_other_packages = {"browser.py": ["_send_message"]}  # Marionette has no public way to print.
    assert {name: used for name, used in found.items() if used} == of_other_packages


@pytest.mark.parametrize(
    "source",
    [
        "from xaio_gpu import Explainer, storage",
        "from xaio_gpu.cli import feed_files, main",
        "import xaio_gpu.backends.cuda",
        "from .internals.insides import fit_of",
        "monkeypatch.setattr('xaio_gpu.tables.series.MAX_FETCHED_ROWS', 70)",
        "monkeypatch.setattr(Explainer, '_fitted', None)",
        "explainer._fitted.fit",
    ],
)
def test_a_use_of_internals_is_noticed(source):
    assert insides_used(source)
