"""What agent code gets in place of the few offered names that would evaluate text, or mislead, as they are."""

from __future__ import annotations

import importlib
import io
import os
import types
from collections.abc import Callable
from typing import Any, NoReturn

from tacit.guest import attributes
from tacit.guest.disk import places


class NoInput(io.TextIOBase):
    def read(self, size: int | None = -1) -> NoReturn:
        raise EOFError("there is no standard input: put the value in the code, or ask the user in your reply")

    readline = read


def exit(status: object = None, /) -> NoReturn:
    leaving = SystemExit() if status is None else SystemExit(status)
    vars(leaving)["is_success"] = status is None or status == 0
    raise leaving


def is_success(leaving: SystemExit) -> bool:
    """Whether `sys.exit` has said that all went well, as a script's last line does."""
    return bool(vars(leaving).get("is_success"))


def _guarded(path: str, check: Callable[..., Any]) -> Callable[..., Any]:
    """A library's function, whose arguments pass through `check` first. No attribute of it leads to the real one."""
    module, _, name = path.rpartition(".")

    def function(*arguments: Any, **keywords: Any) -> Any:
        return check(getattr(importlib.import_module(module), name), *arguments, **keywords)

    function.__name__ = function.__qualname__ = name
    return function


def _in_memory(connect: Any, database: Any, *arguments: Any, **keywords: Any) -> Any:
    name = os.fsdecode(database)
    if name not in ("", ":memory:") and not (name.startswith("file:") and ("=memory" in name or ":memory:" in name)):
        block, database = places.locate(database, changing=True)
        if block:
            raise PermissionError(
                "sqlite3 works in memory here: `db = sqlite3.connect(':memory:')`, then "
                "`db.deserialize(Path(name).read_bytes())`, and `Path(name).write_bytes(db.serialize())` to save"
            )
    return connect(database, *arguments, **keywords)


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
    "sqlite3.connect": _in_memory,
    "unittest.main": _own_tests,
    **dict.fromkeys(("timeit.timeit", "timeit.repeat"), _of_functions),
    **dict.fromkeys(("glob.glob", "glob.iglob", "os.access", "os.walk"), _reachable),
    **{f"os.path.{name}": _reachable for name in ("exists", "isdir", "isfile", "islink", "lexists")},
}
STAND_INS: dict[str, Any] = {
    "sys.exit": exit,
    "unittest.TestLoader": TestLoader,
    "unittest.defaultTestLoader": TestLoader(),
    **{f"operator.{name}": function for name, function in attributes.OPERATOR.items()},
    **{path: _guarded(path, check) for path, check in _CHECKS.items()},
}
# The full loader reaches any name of any module. On plain data it gives what the safe one does.
RENAMED = {"yaml.FullLoader": "SafeLoader", "yaml.full_load": "safe_load", "yaml.full_load_all": "safe_load_all"}
