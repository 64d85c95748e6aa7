"""In safe mode a standard module is a facade with its offered names, filled when it is first used."""

from __future__ import annotations

import builtins
import importlib
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from tacit.contracts import language, modules
from tacit.guest import pickling
from tacit.guest.standins import RENAMED, STAND_INS

_CHANGING = {("sys", "stdout"), ("sys", "stderr"), ("sys", "stdin")}  # looked up each time, for redirect_stdout
_facades: dict[str, ModuleType] = {}


def importer(api: ModuleType, packages: tuple[str, ...], *, safe_mode: bool) -> Callable[..., Any]:
    """The `__import__` of agent code."""

    def is_allowed_whole(name: str) -> bool:
        return any(f"{name}.".startswith(f"{each}.") for each in packages)

    def import_module(name: str, scope: Any = None, local: Any = None, names: Any = (), level: int = 0) -> Any:
        if name == "tacit" and not level:
            return api
        if name in _facades and not level:
            _fill(name)
            if names or name.partition(".")[0] in _facades:
                return _facades[name if names else name.partition(".")[0]]
        # C code, such as strptime, imports with its caller's built-ins, and passes a list where `import` never does.
        if not safe_mode or type(names) is list or is_allowed_whole(name):
            return builtins.__import__(name, scope, local, names, level)
        raise ModuleNotFoundError(f"{name} cannot be imported in safe mode", name=name)

    if safe_mode:
        _facades.update(
            {name: _empty(name) for name in sorted(modules.OFFERED | modules.PARENTS) if not is_allowed_whole(name)}
        )
        pickling.inherit(*_facades.values(), *STAND_INS.values())
        for name in sorted(modules.COMMON & _facades.keys() & sys.modules.keys()):
            _fill(name)
        _teach_dataclasses()
    return import_module


def replace(module: str, name: str, value: object) -> None:
    if module in _facades:
        vars(_facades[module])[name] = value


def _empty(name: str) -> ModuleType:
    def missing(attribute: str) -> Any:
        if (name, attribute) in _CHANGING:
            return getattr(sys.modules[name], attribute)
        _fill(name)
        if attribute not in vars(facade):
            raise AttributeError(f"module {name!r} has no attribute {attribute!r}")
        return vars(facade)[attribute]

    facade = ModuleType(name)
    vars(facade)["__getattr__"] = missing
    return facade


def _fill(name: str) -> None:
    names = vars(_facades[name])
    if "__all__" in names:
        return
    real = None if name in modules.PARENTS else importlib.import_module(name)
    for public in language.public_names(name):
        path = f"{name}.{public}"
        if path in modules.OFFERED or path in modules.PARENTS:
            names[public] = _facades.get(path) or importlib.import_module(path)
        elif (name, public) not in _CHANGING:
            names[public] = STAND_INS.get(path) or getattr(real, RENAMED.get(path, public))
    if hasattr(real, "__version__"):
        names["__version__"] = vars(real)["__version__"]
    exported = getattr(real, "__all__", None) or sorted(names)
    names["__all__"] = [each for each in exported if each in names and not each.startswith("_")]


def _teach_dataclasses() -> None:
    """It reads the string "typing.ClassVar" by asking whether the agent's `typing` is the real module."""
    private = vars(sys.modules["dataclasses"])
    is_type = private["_is_type"]

    def is_type_through_facade(annotation: str, cls: type, module: ModuleType, wanted: Any, test: Any) -> Any:
        return any(
            is_type(annotation, cls, each, wanted, lambda found, _: test(found, module))
            for each in (module, _facades.get(module.__name__, module))
        )

    private["_is_type"] = is_type_through_facade
