"""Rules for the whole source that import-linter's layers do not cover."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

import grimp

import navlib


def test_no_files_import_each_other_in_a_circle():
    """Imports in functions and for type checking count, and so do those of a package's `__init__`."""
    graph = grimp.build_graph("navlib", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "navlib.view.panes" in imports["navlib.view.window"]
    TopologicalSorter(imports).prepare()  # raises CycleError, with the circle


def test_only_the_command_line_speaks_of_its_options():
    root = Path(navlib.__file__).parent
    assert [
        f"{path.relative_to(root)}:{node.lineno}"
        for path in root.rglob("*.py")
        if not path.is_relative_to(root / "cli")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.Constant) and re.search(r"(?<![\w-])--[a-z]", str(node.value))
    ] == []
