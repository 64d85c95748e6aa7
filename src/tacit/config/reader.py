"""Turns decoded JSON into the model's sections, key by key, so that an error can name its key."""

from __future__ import annotations

import functools
import os
import re
import types
import typing
from collections.abc import Iterator, Mapping
from typing import Any

from msgspec import Struct, structs

from tacit.config import pasted, rules
from tacit.config.model import Config, McpServer
from tacit.config.rules import BadSetting, Key

_NOT_KEYS = ("source", "substituted")
_SCALA_ONLY = {
    ("libraryJarPath",),
    ("wrappedCode",),
    ("agentdojoPort",),
    ("agentdojoDomain",),
    ("agentdojoSecureChannel",),
    ("libraryConfig", "llm", "provider"),
}
# A server's `env` often hands these on, and blanking them would garble every path.
_NEVER_SECRET = frozenset({"HOME", "LANG", "LOGNAME", "PATH", "PWD", "SHELL", "TERM", "TMPDIR", "TZ", "USER"})
# The number becomes a timer in milliseconds, or a count of bytes in the kernel.
_LARGEST_NUMBER = 2**31 - 1


class Repeated:
    """Stands for the value of a key that its object has twice."""


class Reader:
    """No error quotes a value that could be a secret."""

    def __init__(self) -> None:
        self.secrets: list[str] = []
        self.ignored: list[Key] = []

    def read(self, kind: Any, given: Any, key: Key) -> Any:
        if isinstance(given, Repeated):
            raise BadSetting(key, "is given twice")
        return rules.checked(key, self._shaped(kind, given, key))

    def _shaped(self, kind: Any, given: Any, key: Key) -> Any:
        origin, parts = typing.get_origin(kind), typing.get_args(kind)
        if origin in (typing.Union, types.UnionType, typing.Annotated):
            return self._shaped(parts[0], given, key)
        if kind is Any:  # a plugin's own, which it checks by itself
            shapes = ((Mapping, dict[str, Any]), (list | tuple, tuple[Any, ...]), (str, str))
            return next((self._shaped(each, given, key) for cls, each in shapes if isinstance(given, cls)), given)
        if origin is tuple:
            _expect(isinstance(given, list | tuple), "a list", given, key)
            return tuple(self.read(parts[0], item, (*key, index)) for index, item in enumerate(given))
        if origin is dict:
            entries = dict(_entries(given, key))
            rules.check_names(key, entries)
            return {name: self.read(parts[1], value, (*key, name)) for name, value in entries.items()}
        if origin is typing.Literal:
            if given not in parts:
                raise BadSetting(key, f"must be one of {', '.join(filter(None, parts))}")
            return given
        if kind is bool:
            _expect(isinstance(given, bool), "true or false", given, key)
        elif kind is int:
            given = int(given) if isinstance(given, float) and given.is_integer() else given
            _expect(type(given) is int, "a whole number", given, key)
            if not 0 < given <= _LARGEST_NUMBER:
                raise BadSetting(key, "must be positive" if given <= 0 else f"must be at most {_LARGEST_NUMBER}")
        elif kind is str:
            return self._text(os.fspath(given) if isinstance(given, os.PathLike) else given, key)
        else:
            return self._section(kind, given, key)
        return given

    def _section(self, kind: type[Struct], given: Any, key: Key) -> Struct:
        fields, values = _fields(kind), {}
        if kind is McpServer and isinstance(given, Mapping):
            given = pasted.respelled(given)
        for name, value in _entries(given, key):
            if (*key, name) in _SCALA_ONLY or (kind is McpServer and pasted.is_ignored(name, value)):
                self.ignored.append((*key, name))
            elif name in fields:
                if value is not None:
                    values[fields[name].name] = self.read(fields[name].type, value, (*key, name))
            elif (*key, name) != ("$schema",):
                raise BadSetting((*key, name), f"unknown key; {_suggestion(name, kind)}")
        return kind(**values)

    def _text(self, given: Any, key: Key) -> str:
        _expect(isinstance(given, str), "text", given, key)
        text: str = given
        if "${" in text and not rules.is_verbatim(key):
            text = re.sub(r"\$\{([A-Za-z_]\w*)(?::-([^}]*))?\}|\$\{", lambda found: self._variable(found, key), text)
        if "\0" in text:
            raise BadSetting(key, "holds a NUL character")
        return text

    def _variable(self, found: re.Match[str], key: Key) -> str:
        name, fallback = found.groups()
        if name is None:
            raise BadSetting(key, "has a ${ that starts neither ${NAME} nor ${NAME:-default}")
        value = os.environ.get(name)
        if not value and fallback is not None:
            return fallback
        if value is None:
            raise BadSetting(key, f"the environment variable {name} is not set")
        if rules.holds_secret(key) and name not in _NEVER_SECRET:
            self.secrets.append(value.strip())
        return value


def _entries(given: Any, key: Key) -> Iterator[tuple[str, Any]]:
    _expect(isinstance(given, Mapping), "an object", given, key)
    for name, value in given.items():
        if not isinstance(name, str):
            raise BadSetting(key, "has a key that is not text")
        yield name, value


def _expect(holds: bool, wanted: str, given: Any, key: Key) -> None:
    if not holds:
        names = {str: "text", int: "a number", float: "a fraction", list: "a list", dict: "an object"}
        found = names.get(type(given), type(given).__name__)
        if given is None or isinstance(given, bool):
            found = "null" if given is None else str(given).lower()
        raise BadSetting(key, f"must be {wanted}, not {found}")


@functools.cache
def _fields(kind: type[Struct]) -> dict[str, structs.FieldInfo]:
    return {field.encode_name: field for field in structs.fields(kind) if field.name not in _NOT_KEYS}


def _suggestion(name: str, section: type[Struct]) -> str:
    from difflib import SequenceMatcher

    def likeness(known: str) -> float:
        return SequenceMatcher(None, re.sub("[-_]", "", name[:100].lower()), known.lower()).ratio()

    here = list(_fields(section))
    nearest = max(here, key=likeness)
    parent, elsewhere = max(_all_keys(Config, ""), key=lambda place: likeness(place[1]))
    if likeness(elsewhere) > max(likeness(nearest), 0.8):
        return f"did you mean {elsewhere}, which belongs {f'under {parent}' if parent else 'at the top level'}?"
    return f"did you mean {nearest}?" if likeness(nearest) > 0.5 else f"the keys here are {', '.join(here)}"


def _all_keys(kind: Any, parent: str) -> Iterator[tuple[str, str]]:
    """Each key below `kind`, after the path of its section."""
    if isinstance(kind, type) and issubclass(kind, Struct):
        for name, field in _fields(kind).items():
            yield parent, name
            yield from _all_keys(field.type, f"{parent}.{name}".removeprefix("."))
    for part in typing.get_args(kind):
        yield from _all_keys(part, f"{parent}.NAME" if typing.get_origin(kind) is dict else parent)
