"""What the gateway's servers load from the project. A server has its own keys and network, and is started again when
it dies, so an agent that could write its code would have them too.
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence

from tacit.config.model import McpServer
from tacit.workspace.stamps import read_start
from tacit.workspace.trails import inside, upwards

Place = tuple[str, tuple[str, ...]]  # a path, and the globs below it

_PYTHON, _JAVASCRIPT = (".py", ".pyw", ".pyz"), (".js", ".mjs", ".cjs", ".ts", ".mts", ".cts", ".jsx", ".tsx")
_OTHER_SCRIPTS = (".sh", ".rb", ".pl", ".php", ".lua", ".jar", ".dll")
_PYTHON_IMPORT = r"(?m)^[ \t]*(?:from[ \t]+(\w+)|import[ \t]+([\w., \t]+))"
_JAVASCRIPT_IMPORT = r"""(?:\bfrom|\bimport|\brequire)\s*\(?\s*["']([^"'\n]+)["']"""
_MODULES = ("*.py", "*.pyc", "*.so", "__pycache__")


def server_code(servers: Iterable[McpServer], roots: Sequence[str]) -> set[Place]:
    found: set[Place] = set()
    for server in (server for server in servers if server.command):
        found.update(_loaded_by(server, roots))
    return {(spelling, globs) for path, globs in found for spelling in (os.path.abspath(path), os.path.realpath(path))}


def _loaded_by(server: McpServer, roots: Sequence[str]) -> Iterator[Place]:
    import shutil

    program = shutil.which(server.command, path=server.env.get("PATH")) or server.command
    words = [program, *(word.rpartition("=")[2] for word in server.args)]
    for word in filter(os.path.isfile, words):
        yield word, ()
        for file in {os.path.abspath(word), os.path.realpath(word)}:
            if inside(file, roots):
                yield from _around(file, roots, is_program=word == program)
    module = next((name for flag, name in zip(server.args, server.args[1:], strict=False) if flag == "-m"), None)
    if module or ("-c" in server.args and "python" in os.path.basename(program)):
        yield from _python_folder(os.getcwd(), [module.partition(".")[0]] if module else [], roots)
    for name in ("PYTHONPATH", "NODE_PATH"):
        for folder in filter(None, server.env.get(name, "").split(os.pathsep)):
            yield from _python_folder(os.path.realpath(folder), [], roots)
    if os.path.basename(program) in ("uv", "poetry", "pdm", "pipenv") and "run" in server.args:
        flags = zip(server.args, server.args[1:], strict=False)
        project = next((value for flag, value in flags if flag in ("--directory", "--project", "-C")), ".")
        if not _is_shared(os.path.realpath(project), roots):
            yield project, ()
        yield from ((os.path.join(project, name), ()) for name in (".venv", "pyproject.toml", "uv.lock", "uv.toml"))
    if os.path.basename(program) in ("npx", "bunx"):  # the project's own copy of a package comes first
        for name in [word for word in server.args if not word.startswith("-")][:1]:
            package = re.sub(r"(?<=.)@.*", "", name)
            yield from (
                (path, ()) for path in (f"node_modules/{package}", f"node_modules/.bin/{package.split('/')[-1]}")
            )
            if os.path.exists(f"node_modules/{package}"):
                yield "node_modules", ()


def _around(file: str, roots: Sequence[str], *, is_program: bool) -> Iterator[Place]:
    folder = os.path.dirname(file)
    if os.path.isfile(f"{folder}/../pyvenv.cfg"):
        yield os.path.dirname(folder), ()
    elif "/node_modules/" in file:
        yield file.partition("/node_modules/")[0] + "/node_modules", ()
    elif file.endswith(_PYTHON) or re.match(rb"#!.*python", read_start(file, 200)):
        yield from _python_folder(folder, _python_imports(file), roots)
    elif file.endswith(_JAVASCRIPT) or re.match(rb"#!.*node", read_start(file, 200)):
        yield from _javascript(file, roots)
    if (is_program or file.endswith(_JAVASCRIPT + _OTHER_SCRIPTS)) and not _is_shared(folder, roots):
        yield folder, ()


def _is_shared(folder: str, roots: Sequence[str]) -> bool:
    """Whether it is a root or holds one, and so cannot be protected whole."""
    return any(folder in upwards(root) for root in roots)


def _python_folder(folder: str, imported: Iterable[str], roots: Sequence[str]) -> Iterator[Place]:
    """For a folder that comes first on the import path, where a new module takes the place of any other."""
    if not _is_shared(folder, roots):
        yield folder, ()
        return
    yield from ((folder, (glob,)) for glob in _MODULES)
    yield folder, ("*", "__init__.*")
    waiting, seen = set(imported), set(sys.builtin_module_names)
    while waiting:
        seen.add(name := waiting.pop())
        files = [f"{folder}/{name}.py"]
        if os.path.isdir(package := f"{folder}/{name}"):
            yield package, ()
            files += (
                f"{inner}/{each}" for inner, _, names in os.walk(package) for each in names if each.endswith(".py")
            )
        waiting |= {each for file in files for each in _python_imports(file)} - seen


def _python_imports(file: str) -> set[str]:
    statements = re.findall(_PYTHON_IMPORT, os.fsdecode(read_start(file)))
    return {name for one, many in statements for name in re.findall(r"(?:^|,)\s*(\w+)", one or many)}


def _javascript(script: str, roots: Sequence[str]) -> Iterator[Place]:
    waiting, seen = [script], {script}
    while waiting:
        folder = os.path.dirname(file := waiting.pop())
        for name in re.findall(_JAVASCRIPT_IMPORT, os.fsdecode(read_start(file))):
            if name.startswith("."):
                stem = os.path.normpath(os.path.join(folder, name))
                stems = {stem, stem.removesuffix(".js"), f"{stem}/index"}
                files = {each + end for each in stems for end in ("", ".json", ".node", *_JAVASCRIPT)} - seen
                seen |= files
                yield from ((each, ()) for each in files if not _is_shared(each, roots))
                waiting += filter(os.path.isfile, files)
            elif not name.startswith("node:"):
                yield from ((f"{each}/node_modules", ()) for each in upwards(folder) if inside(each, roots))
