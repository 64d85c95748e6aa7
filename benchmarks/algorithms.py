"""Runs each self-contained module below a folder as a snippet, and says why those that CPython runs do not.

The manual's figure is for algorithms, algorithms3, algorithms-lib, algorithms-structures-education and
pygorithm. Install each with `pip install --no-deps --target FOLDER/NAME NAME`.
"""

import ast
import collections
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tacit import Config, Harness


def is_self_contained(source):
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except SyntaxError:
        return False
    names = [each.name for node in nodes if isinstance(node, ast.Import) for each in node.names]
    names += ["." * node.level + (node.module or "") for node in nodes if isinstance(node, ast.ImportFrom)]
    return len(source) >= 100 and all(name.partition(".")[0] in sys.stdlib_module_names for name in names)


def runs_on_cpython(source):
    plain = subprocess.run([sys.executable, "-I", "-c", source], input="", capture_output=True, text=True, check=False)
    return plain.returncode == 0


def main(folder):
    paths = [path for path in sorted(Path(folder).rglob("*.py")) if path.name not in ("__init__.py", "setup.py")]
    sources = list(filter(is_self_contained, dict.fromkeys(path.read_text(errors="replace") for path in paths)))
    causes = collections.Counter()
    with tempfile.TemporaryDirectory() as project, tempfile.TemporaryDirectory() as state:
        os.chdir(project)
        os.environ["XDG_STATE_HOME"] = state
        with Harness(Config()) as harness:
            for source in sources:
                result = harness.execute(source)
                if result.status != "ok" and runs_on_cpython(source):
                    causes[result.diagnostics[0].message if result.diagnostics else result.error.splitlines()[-1]] += 1
    print(f"{causes.total()} of {len(sources)} do not run")
    for cause, count in causes.most_common():
        print(f"{count:5} {cause}")


if __name__ == "__main__":
    main(sys.argv[1])
