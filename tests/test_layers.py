"""Imports run one way, in the order that docs/architecture.md gives."""

import ast
from pathlib import Path

import mcsweep

PACKAGE = Path(mcsweep.__file__).parent
ORDER = [
    *("__main__", "cli", "commands", "figures", "results", "presentation", "running", "study", "analysis", "methods"),
    *("models", "kernels", "random", "native", "declare", "inputs", "storage"),
    *("machine", "columns", "errors", "messages", "versions"),
]


def test_no_import_points_up():
    upward = []
    for source in PACKAGE.rglob("*.py"):
        layer = source.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(source.read_text())):
            if layer != "__init__" and isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "mcsweep":
                imported = node.module.split(".")[1:2] or [name.name for name in node.names]
                upward += [(source.name, name) for name in imported if ORDER.index(name) < ORDER.index(layer)]
    assert upward == []
