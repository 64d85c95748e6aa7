"""Copies functions and data from a worker to a vault, and from one vault to the next."""

from __future__ import annotations

import _thread
import enum
import functools
import importlib
import io
import itertools
import marshal
import operator
import os
import pickle
import re
import struct
import sys
import types
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import cloudpickle

# What every sandbox has from the template travels by its index here. By value, a module's facade would come back as
# the real module, and `random`'s generator would repeat its numbers in each vault.
_inherited: list[Any] = []
_indexes: dict[int, int] = {}
_filled: set[type] = set()
# A bare `object()` is nothing but its identity, so it travels by a name.
_sentinels: dict[bytes, object] = {}
_sentinel_names: dict[object, bytes] = {}


def inherit(*objects: Any) -> None:
    """In the template only."""
    for each in objects:
        if id(each) not in _indexes:
            _indexes[id(each)] = len(_inherited)
            _inherited.append(each)


def use_builtins(builtins: dict[str, Any]) -> None:
    """Give loaded functions the built-ins of agent code: cloudpickle hands them its own."""
    vars(cloudpickle.cloudpickle)["__builtins__"] = builtins


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, special: type, refer: Callable[[Any], Any], consume_iterators: bool) -> None:
        super().__init__(file, protocol=5)
        self._special, self._refer, self._consume_iterators = special, refer, consume_iterators

    def reducer_override(self, value: Any) -> Any:
        # Unlike persistent_id, this is not called for each number, string and list.
        index = _indexes.get(id(value))
        if index is not None:
            return _find_inherited, (index,)
        kind = type(value)
        if kind is self._special:
            return _find_special, (self._refer(value),)
        if kind in _REDUCERS:
            return _REDUCERS[kind](value)
        if self._consume_iterators and (finished := _finish(value)):
            return finished
        if (etree := sys.modules.get("lxml.etree")) and issubclass(kind, etree._Element):
            return _reduce_element(value, etree)
        if hasattr(kind, "__getattr__") and not hasattr(kind, "__setstate__") and not issubclass(kind, type):
            return self._reduce_delegating(value)
        reduced = super().reducer_override(value)
        if isinstance(value, type) and reduced is not NotImplemented and len(reduced) == 6:  # a class, by value
            *making, state, _, _, fill = reduced
            return *making, (fill, state, _member_attributes(value)), None, None, _fill_class
        return reduced

    def _reduce_delegating(self, value: Any) -> Any:
        """pickle would ask the still empty copy for `__setstate__`, which sends its `__getattr__` round in circles."""
        reducer = self.dispatch_table.get(type(value))
        reduced = reducer(value) if reducer else value.__reduce_ex__(5)
        if isinstance(reduced, str) or len(reduced) not in (3, 4, 5):
            return reduced
        return *(*reduced, None, None)[:5], _set_attributes


class _Unpickler(pickle.Unpickler):
    revive: Callable[[Any], Any]

    def find_class(self, module: str, name: str) -> Any:
        return self.revive if (module, name) == (__name__, "_find_special") else super().find_class(module, name)


def dumps(value: Any, special: type, refer: Callable[[Any], Any], *, consume_iterators: bool) -> bytes:
    """Each instance of `special` is saved as what `refer` gives for it."""
    file = io.BytesIO()
    try:
        _Pickler(file, special, refer, consume_iterators).dump(value)
    except (TypeError, pickle.PicklingError) as error:
        raise TypeError(
            f"a classified computation works on copies, and something here cannot be copied ({error}). "
            "Turn it into plain data such as a list first, or make it inside the function."
        ) from None
    return file.getvalue()


def loads(data: bytes, revive: Callable[[Any], Any]) -> Any:
    unpickler = _Unpickler(io.BytesIO(data))
    unpickler.revive = revive
    return unpickler.load()


def _find_inherited(index: int) -> Any:
    return _inherited[index]


def _find_special(_: Any) -> Any:
    raise pickle.UnpicklingError("only `loads` can revive this")


def _set_attributes(instance: Any, state: Any) -> None:
    attributes, slots = state if isinstance(state, tuple) else (state, {})
    if attributes:
        vars(instance).update(attributes)
    for name, value in slots.items():
        object.__setattr__(instance, name, value)


def _reduce_element(element: Any, etree: Any) -> Any:
    """A tree travels once, as text, so that the parts of a Word or PowerPoint document still share it."""
    if (parent := element.getparent()) is not None:
        return operator.getitem, (parent, parent.index(element))
    package = type(element).__module__.partition(".")[0]
    if package in ("docx", "pptx"):  # their parsers give each tag its class
        return importlib.import_module(f"{package}.oxml").parse_xml, (etree.tostring(element),)
    if type(element) is etree._Element:
        return etree.fromstring, (etree.tostring(element.getroottree()),)
    return NotImplemented


def _member_attributes(cls: type) -> list[tuple[str, dict[str, Any]]]:
    """What an enum's `__init__` has set, which cloudpickle leaves out."""
    members = cls.__members__.items() if issubclass(cls, enum.Enum) else ()
    return [
        (name, {key: value for key, value in vars(member).items() if key[0] + key[-1] != "__"})
        for name, member in members
    ]


def _fill_class(cls: Any, saved: tuple[Any, Any, list[tuple[str, dict[str, Any]]]]) -> None:
    """Only once: the task comes first, and a value made earlier must not bring back the class as it was then."""
    fill, state, members = saved
    if cls not in _filled:
        _filled.add(cls)
        fill(cls, state)
        for name, attributes in members:
            vars(getattr(cls, name)).update(attributes)


def _finish(value: Any) -> tuple[Any, ...] | None:
    """For a vault's result with state that cannot be saved: what is left when it has been run to its end."""
    kind = type(value)
    if kind is itertools.groupby:  # each group is gone once the next is asked for
        return iter, ([(key, iter(list(group))) for key, group in value],)
    if kind.__module__ in ("_hashlib", "_blake2", "hmac") and getattr(value, "digest_size", None):
        return _Digest, (value.name, value.digest())
    if _is_opaque_iterator(value):
        return (_Rows if kind.__module__ == "_csv" else iter), (list(value),)
    return None


def _is_opaque_iterator(value: Any) -> bool:
    """Generators, csv readers and the like: lazy, and with no state that can be saved."""
    kind = type(value)
    if kind.__module__ == "__main__" or not isinstance(value, Iterator) or isinstance(value, io.IOBase):
        return False
    return kind.__module__ in ("builtins", "_csv", "_elementtree", "itertools")


class _Digest:
    def __init__(self, name: str, digest: bytes) -> None:
        self.name, self.digest_size, self._digest = name, len(digest), digest

    def digest(self) -> bytes:
        return self._digest

    def hexdigest(self) -> str:
        return self._digest.hex()

    def update(self, _: object) -> None:
        raise TypeError("a hash can be updated only in the function that made it")


class _Rows(Iterator[list[str]]):
    """What is left of a csv reader, with the counter that a DictReader asks it for."""

    def __init__(self, rows: list[list[str]]) -> None:
        self._rows, self.line_num = iter(rows), 0

    def __next__(self) -> list[str]:
        self.line_num += 1
        return next(self._rows)


def _rematch(pattern: re.Pattern[Any], text: Any, start: int, end: int, spans: Any) -> re.Match[Any]:
    first, last = spans[0]
    attempts: tuple[Callable[[], re.Match[Any] | None], ...] = (
        lambda: pattern.search(text, start, end),
        lambda: pattern.match(text, first, end),
        lambda: pattern.fullmatch(text, first, last),
    )
    for attempt in attempts:
        if (match := attempt()) and match.regs == spans:
            return match
    return next(match for match in pattern.finditer(text, start, end) if match.regs == spans)


def _sentinel(name: bytes, new: object = None) -> object:
    value = _sentinels.setdefault(name, new or object())
    _sentinel_names[value] = name
    return value


def _reduce_sentinel(value: object) -> Any:
    name = _sentinel_names.get(value) or os.urandom(16)
    _sentinel(name, value)
    return _sentinel, (name,)


def _recache(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _reduce_cached(cached: Any) -> Any:
    if cached.__module__ != "__main__":
        return NotImplemented
    return _recache, (cached.__wrapped__, cached.cache_parameters())


_REDUCERS: dict[type, Callable[[Any], Any]] = {
    object: _reduce_sentinel,
    # An archive or a queue holds one, which no thread of the other process has taken.
    _thread.LockType: lambda _: (_thread.allocate_lock, ()),
    _thread.RLock: lambda _: (_thread.RLock, ()),
    re.Match: lambda match: (_rematch, (match.re, match.string, match.pos, match.endpos, match.regs)),
    type(functools.cache(len)): _reduce_cached,
    functools.cached_property: lambda each: (functools.cached_property, (each.func,), {"attrname": each.attrname}),
    struct.Struct: lambda layout: (struct.Struct, (layout.format,)),
    types.CodeType: lambda code: (marshal.loads, (marshal.dumps(code),)),  # cloudpickle would drop the file name
    # singledispatch keeps its cache in one.
    weakref.WeakKeyDictionary: lambda table: (weakref.WeakKeyDictionary, (), None, None, iter(list(table.items()))),
}
