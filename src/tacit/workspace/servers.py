"""What the gateway's servers load from the project. A server has its own keys and network, and is started again when
it dies, so an agent that could write its code would have them too.
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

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

    start, arguments = os.path.realpath(server.cwd), server.args
    on_path = None if "/" in server.command else shutil.which(server.command, path=server.env.get("PATH"))
    program = os.path.abspath(on_path or os.path.join(start, server.command))
    for word in filter(
        os.path.isfile, [program, *(os.path.join(start, each.rpartition("=")[2]) for each in arguments)]
    ):
        yield word, ()
        for file in {os.path.abspath(word), os.path.realpath(word)}:
            if inside(file, roots):
                yield from _around(file, roots, is_program=word == program)
    options, name = dict(pairwise(arguments)), os.path.basename(program)
    module = options.get("-m", "").partition(".")[0]
    if module and (os.path.isdir(f"{start}/{module}") or os.path.isfile(f"{start}/{module}.py")):
        yield from _python_folder(start, [module], roots)  # any other is started with that folder off the path
    for variable in ("PYTHONPATH", "NODE_PATH"):
        for folder in filter(None, server.env.get(variable, "").split(os.pathsep)):
            yield from _python_folder(os.path.realpath(os.path.join(start, folder)), [module], roots)
    if name in ("uv", "poetry", "pdm", "pipenv") and "run" in arguments:
        named = next((options[flag] for flag in ("--directory", "--project", "-C") if flag in options), ".")
        if not _is_shared(project := os.path.realpath(os.path.join(start, named)), roots):
            yield project, ()
        yield from ((os.path.join(project, each), ()) for each in (".venv", "pyproject.toml", "uv.lock", "uv.toml"))
    if name in ("npx", "bunx") and (first := next((word for word in arguments if not word.startswith("-")), None)):
        # The project's own copy of a package comes first.
        package, modules = re.sub(r"(?<=.)@.*", "", first), f"{start}/node_modules"
        yield from ((path, ()) for path in (f"{modules}/{package}", f"{modules}/.bin/{package.rpartition('/')[2]}"))
        if os.path.exists(f"{modules}/{package}"):
            yield modules, ()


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
    waiting, seen = set(imported) - {""}, set(sys.builtin_module_names)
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
