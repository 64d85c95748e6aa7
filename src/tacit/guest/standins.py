"""What agent code gets in place of the few offered names that would evaluate text, or mislead, as they are."""

from __future__ import annotations

import importlib
import io
import os
import types
import urllib.parse
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from tacit.guest import attributes
from tacit.guest.disk import places

_LOGS = ("-wal", "-journal")
_TO_SAVE = "Use `db = sqlite3.connect(':memory:')`, and save it with `Path(name).write_bytes(db.serialize())`"


class NoInput(io.TextIOBase):
    def read(self, size: int | None = -1) -> NoReturn:
        raise EOFError("there is no standard input: put the value in the code, or ask the user in your reply")

    readline = read


def _guarded(path: str, check: Callable[..., Any]) -> Callable[..., Any]:
    """A library's function, whose arguments pass through `check` first. No attribute of it leads to the real one."""
    module, _, name = path.rpartition(".")

    def function(*arguments: Any, **keywords: Any) -> Any:
        return check(getattr(importlib.import_module(module), name), *arguments, **keywords)

    function.__name__ = function.__qualname__ = name
    return function


def _database(connect: Any, database: Any, *arguments: Any, **keywords: Any) -> Any:
    """SQLite opens files by itself, and sees none of the project's. So it gets a copy of one, which it only reads."""
    name = os.fsdecode(database)
    if name.startswith("file:"):
        name = "" if "=memory" in name else urllib.parse.unquote(urllib.parse.urlsplit(name).path)
    block, path = (None, name) if name in ("", ":memory:") else places.locate(name, changing=True)
    if block is None:
        return connect(database if os.fsdecode(database).startswith("file:") else path, *arguments, **keywords)
    if not os.path.lexists(name):
        raise PermissionError(f"{name!r} does not exist, and sqlite3 cannot write a file here. {_TO_SAVE}")
    if any(os.path.exists(log := os.path.realpath(name) + end) and os.path.getsize(log) for end in _LOGS):
        raise PermissionError(f"part of {name!r} is in its journal, as it is in use: query it with request_exec")
    content = Path(name).read_bytes()
    connection = connect(":memory:", *arguments, **keywords)
    if content:  # bytes 18 and 19 may ask for a write-ahead log, which a database in memory cannot have
        connection.deserialize(content[:18] + b"\1\1" + content[20:])
    connection.execute("pragma query_only = on")
    return connection


def _for_the_safe_loader(add: Any, tag: str, constructor: Any, Loader: Any = None) -> None:
    add(tag, constructor, Loader or importlib.import_module("yaml").SafeLoader)


def _of_functions(measure: Any, stmt: Any = None, setup: Any = int, *arguments: Any, **keywords: Any) -> Any:
    if not callable(stmt) or not callable(setup):
        raise TypeError("safe mode runs no text as code: give timeit a function")
    return measure(stmt, setup, *arguments, **keywords)


def _reachable(function: Any, *arguments: Any, **keywords: Any) -> Any:
    """These take a refusal for a missing file. With no block open, that would be a wrong answer."""
    if arguments and not isinstance(arguments[0], int) and "\0" not in os.fsdecode(arguments[0]):
        places.locate(os.path.join(os.fsdecode(keywords.get("root_dir") or ""), os.fsdecode(arguments[0])))
    return function(*arguments, **keywords)


def _own_tests(main: Any, module: str = "__main__", *, argv: list[str] | None = None, **options: Any) -> Any:
    """The real one imports and calls whatever it is given the name of."""
    if module != "__main__" or "defaultTest" in options or not all(word.startswith("-") for word in (argv or [])[1:]):
        raise TypeError("safe mode loads no test by name: call unittest.main() with none")
    return types.SimpleNamespace(result=main(argv=argv, **options).result)


class TestLoader:
    def loadTestsFromTestCase(self, cls: type) -> Any:
        return importlib.import_module("unittest").defaultTestLoader.loadTestsFromTestCase(cls)


_CHECKS: dict[str, Callable[..., Any]] = {
    "sqlite3.connect": _database,
    **dict.fromkeys(("yaml.add_constructor", "yaml.add_multi_constructor"), _for_the_safe_loader),
    "unittest.main": _own_tests,
    **dict.fromkeys(("timeit.timeit", "timeit.repeat"), _of_functions),
    **dict.fromkeys(("glob.glob", "glob.iglob", "os.access", "os.walk"), _reachable),
    **{f"os.path.{name}": _reachable for name in ("exists", "isdir", "isfile", "islink", "lexists")},
}
STAND_INS: dict[str, Any] = {
    "unittest.TestLoader": TestLoader,
    "unittest.defaultTestLoader": TestLoader(),
    **{f"operator.{name}": function for name, function in attributes.OPERATOR.items()},
    **{path: _guarded(path, check) for path, check in _CHECKS.items()},
}
# The other loaders reach any name of any module. On plain data they give what the safe ones do.
RENAMED = {
    "yaml.CLoader": "CSafeLoader",
    "yaml.FullLoader": "SafeLoader",
    "yaml.Loader": "SafeLoader",
    "yaml.full_load": "safe_load",
    "yaml.full_load_all": "safe_load_all",
}
