"""What agent code gets in place of the few offered names that would evaluate text, or mislead, as they are."""

from __future__ import annotations

import io
import os
import sys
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


class _Guarded:
    """A library's function, whose arguments pass through `check` first. It is copied into a vault by its name."""

    def __init__(self, module: str, name: str, real: Any, check: Callable[..., Any]) -> None:
        self._module, self.__name__, self._real, self._check = module, name, real, check

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self._check(self._real, *arguments, **keywords)

    def __reduce__(self) -> tuple[Any, ...]:
        return instead_of, (self._module, self.__name__, self._real)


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


_CHECKS: dict[str, Callable[..., Any]] = {
    "sqlite3.connect": _in_memory,
    **dict.fromkeys(("timeit.timeit", "timeit.repeat"), _of_functions),
    **dict.fromkeys(("glob.glob", "glob.iglob", "os.access", "os.walk"), _reachable),
    **{f"os.path.{name}": _reachable for name in ("exists", "isdir", "isfile", "islink", "lexists")},
}
# The full loader reaches any name of any module. On plain data it gives what the safe one does.
_SAFE_YAML = {"FullLoader": "SafeLoader", "full_load": "safe_load", "full_load_all": "safe_load_all"}


def instead_of(module: str, name: str, real: Any) -> Any:
    if check := _CHECKS.get(f"{module}.{name}"):
        return _Guarded(module, name, real, check)
    if module == "yaml" and name in _SAFE_YAML:
        return getattr(sys.modules[module], _SAFE_YAML[name])
    if module == "operator":
        return attributes.OPERATOR.get(name, real)
    return exit if (module, name) == ("sys", "exit") else real
