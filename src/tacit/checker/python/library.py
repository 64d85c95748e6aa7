"""The real built-ins and allowed modules, for what they can say of themselves."""

from __future__ import annotations

import collections
import functools
import importlib
from typing import Any

from tacit.checker.python.arguments import Signature
from tacit.contracts import language

# The types that a value of each kind may have. The passes do not tell a deque from a list, or a Counter from a dict.
_TYPES: dict[str, tuple[type, ...]] = {
    "str": (str,),
    "bytes": (bytes,),
    "int": (int,),
    "bool": (bool,),
    "float": (float,),
    "number": (int, float, complex),
    "list": (list, collections.deque, collections.UserList),
    "tuple": (tuple,),
    "set": (set, frozenset),
    "dict": (dict, collections.Counter, collections.OrderedDict, collections.defaultdict, collections.UserDict),
}


@functools.lru_cache(maxsize=1024)
def resolve(path: str) -> Any:
    """The object at a dotted path, or None. Only a module that safe mode allows is ever imported for it."""
    module, _, name = path.rpartition(".")
    if module == "builtins" or module in language.MODULES:
        try:
            return getattr(importlib.import_module(module), name, None)
        except ImportError:  # a build may lack an optional one
            return None
    return getattr(resolve(module), name, None) if "." in module else None


def is_exception(path: str) -> bool:
    found = resolve(path)
    return isinstance(found, type) and issubclass(found, BaseException)


@functools.cache
def attributes_of(kind: str) -> frozenset[str]:
    """All that a value of a built-in kind may have. It is empty for any other kind."""
    own = {"data"} if kind in ("list", "dict") else set()  # of a UserList or a UserDict
    return frozenset(name for each in _TYPES.get(kind, ()) for name in dir(each)) | own


def method_signatures(kind: str, name: str) -> list[Signature]:
    """That of the method, with its `self`, in each type of the kind that says. The others take no more."""
    found = [signature(f"{each.__module__}.{each.__name__}.{name}") for each in _TYPES[kind] if hasattr(each, name)]
    return [each for each in found if each]


@functools.lru_cache(maxsize=1024)
def signature(path: str) -> Signature | None:
    """None where Python does not say, as for many functions that are written in C."""
    import inspect

    try:
        parameters = list(inspect.signature(resolve(path)).parameters.values())
    except (TypeError, ValueError):
        return None

    def named(*kinds: object) -> tuple[str, ...]:
        return tuple(each.name for each in parameters if each.kind in kinds)

    kind = inspect.Parameter
    return Signature(
        named(kind.POSITIONAL_ONLY, kind.POSITIONAL_OR_KEYWORD),
        named(kind.KEYWORD_ONLY),
        frozenset(each.name for each in parameters if each.default is not each.empty),
        len(named(kind.POSITIONAL_ONLY)),
        "".join(named(kind.VAR_POSITIONAL)),
        "".join(named(kind.VAR_KEYWORD)),
    )
