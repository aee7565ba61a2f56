"""The rules of docs/architecture.md that import-linter cannot check."""

import ast
import re

import pytest
from support import ROOT

from harness.plugin.registry import Registry

ENGINE = sorted((ROOT / "harness").rglob("*.py"))


def compared_or_looked_up(path):
    """The text constants that the file compares something with, or passes to a function."""
    found = set()
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Compare):
            operands = [node.left, *node.comparators]
        elif isinstance(node, ast.Call) and getattr(node.func, "attr", "") in ("find", "entry", "serving"):
            operands = node.args
        else:
            continue
        parts = [part for operand in operands for part in getattr(operand, "elts", [operand])]
        found |= {part.value for part in parts if isinstance(part, ast.Constant)}
    return found


def test_only_outcomes_knows_the_kinds_of_outcome():
    for path in ENGINE:
        if path.parent.name != "outcomes":
            assert not compared_or_looked_up(path) & {"time_to_event", "class", "ordinal"}, path
            assert not re.search(r"\b(TimeToEvent|Ordinal)\b[(,)]|time_to_event", path.read_text()), path


def test_the_engine_names_no_scorer_or_predictor():
    # These two are also the names of lists in the results.
    names = {item.name for item in Registry().items if item.what in ("scorer", "predictor")} - {"scores", "execution"}
    for path in ENGINE:
        assert not compared_or_looked_up(path) & names, path


@pytest.mark.parametrize("folder", ["harness", "plugins", "scorers", "tasks"])
def test_no_library_is_patched_or_asked_for_a_private_name(folder):
    for path in (ROOT / folder).rglob("*.py"):
        tree = ast.parse(path.read_bytes())
        imports = [node for node in ast.walk(tree) if isinstance(node, ast.Import)]
        libraries = {(alias.asname or alias.name).partition(".")[0] for node in imports for alias in node.names}
        for node in ast.walk(tree):
            if isinstance(node, ast.Attribute) and re.match(r"[\w.]+$", ast.unparse(node)):
                first, *attributes = ast.unparse(node).split(".")
                is_private = any(re.match(r"_[a-z]", name) and name != "_exit" for name in attributes)
                assert not (first in libraries and is_private), (path, ast.unparse(node))


def test_the_architecture_page_names_every_package():
    page = (ROOT / "docs/architecture.md").read_text()
    packages = {path.parent.name for path in ENGINE if path.name == "__init__.py"} - {"harness"}
    assert [name for name in packages if f"{name}/" not in page] == []
