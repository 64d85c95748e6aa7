"""Attributes by a name that is computed. The checker cannot read such a name, so safe mode's rule is applied here."""

from __future__ import annotations

import builtins
import operator
from types import ModuleType
from typing import Any

from tacit.contracts import language

_NO_DEFAULT: Any = object()


def _vetted(name: Any, *, changing: bool = False) -> Any:
    if not isinstance(name, str):
        return name  # the real function has the right words for that
    name = str.__str__(name)  # a subclass could answer one thing here, and be another name there
    is_special = name.startswith("__") and name.endswith("__")
    if (
        name in language.FRAME_ATTRIBUTES
        or (is_special and name not in language.SPECIAL_ATTRIBUTES)
        or (changing and name == "__class__")
    ):
        raise AttributeError(f"`{name}` is not allowed: safe mode has no reflection")
    return name


def _changeable(owner: object) -> object:
    if isinstance(owner, ModuleType) or (isinstance(owner, type) and owner.__module__ != "__main__"):
        raise AttributeError(f"`{owner.__name__}` belongs to a library, and cannot be changed")
    return owner


def getattr(owner: object, name: str, default: Any = _NO_DEFAULT, /) -> Any:
    try:
        return builtins.getattr(owner, _vetted(name))
    except AttributeError:
        if default is _NO_DEFAULT:
            raise
        return default


def setattr(owner: object, name: str, value: object, /) -> None:
    builtins.setattr(_changeable(owner), _vetted(name, changing=True), value)


def delattr(owner: object, name: str, /) -> None:
    builtins.delattr(_changeable(owner), _vetted(name, changing=True))


def attrgetter(*paths: Any) -> Any:
    vetted = (".".join(map(_vetted, str.split(path, "."))) if isinstance(path, str) else path for path in paths)
    return operator.attrgetter(*vetted)


def methodcaller(name: str, /, *args: Any, **keywords: Any) -> Any:
    return operator.methodcaller(_vetted(name), *args, **keywords)


BUILTINS = {"getattr": getattr, "setattr": setattr, "delattr": delattr}
OPERATOR = {"attrgetter": attrgetter, "methodcaller": methodcaller}
