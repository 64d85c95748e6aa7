"""The import layers keep the folders in order. This keeps the modules inside them free of cycles."""

import ast
import graphlib
from pathlib import Path

from tacit import checker

ROOT = Path(checker.__file__).parent


def test_no_module_of_the_checker_is_in_an_import_cycle():
    trees = {
        ".".join(("tacit.checker", *path.relative_to(ROOT).with_suffix("").parts)): ast.parse(path.read_text())
        for path in ROOT.rglob("*.py")
    }
    imports = {
        module: {
            name
            for node in tree.body
            if isinstance(node, ast.ImportFrom)
            for name in (node.module, *(f"{node.module}.{each.name}" for each in node.names))
            if name in trees
        }
        for module, tree in trees.items()
    }
    assert sum(map(len, imports.values())) > len(imports)
    graphlib.TopologicalSorter(imports).prepare()
