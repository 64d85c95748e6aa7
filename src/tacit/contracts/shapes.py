"""Recognizes the kinds of class that hold plain data: dataclasses, structs, named tuples and pydantic models."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import os
import types
import typing
from collections import abc
from typing import Any

from msgspec import NODEFAULT, Struct, structs

REQUIRED = dataclasses.MISSING


def is_record(cls: type) -> bool:
    return dataclasses.is_dataclass(cls) or issubclass(cls, Struct) or is_model(cls) or _is_named_tuple(cls)


def is_model(cls: type) -> bool:
    """Without importing pydantic."""
    return hasattr(cls, "__pydantic_fields__") and hasattr(cls, "model_validate")


def is_pydantics_own(cls: type) -> bool:
    """Such as `HttpUrl`, `Field`'s class and a validator's."""
    return cls.__module__.partition(".")[0] in ("pydantic", "pydantic_core", "annotated_types") and not is_model(cls)


def is_typed_dict(cls: type) -> bool:
    """`typing.is_typeddict` misses those of typing_extensions, which pydantic asks for."""
    return issubclass(cls, dict) and hasattr(cls, "__required_keys__")


def defaults_of(cls: Any) -> dict[str, Any]:
    """Each public field of a record, with its default, REQUIRED, or None where a function makes the default."""
    found: dict[str, Any]
    if is_model(cls):
        fields = {name: field for name, field in cls.model_fields.items() if not field.exclude}
        found = {name: REQUIRED if each.is_required() else _made(each) for name, each in fields.items()}
        found |= dict.fromkeys(cls.model_computed_fields)
    elif dataclasses.is_dataclass(cls):
        found = {each.name: _made(each, dataclasses.MISSING) for each in dataclasses.fields(cls)}
    elif issubclass(cls, Struct):
        found = {each.name: REQUIRED if each.required else _made(each, NODEFAULT) for each in structs.fields(cls)}
    else:
        found = {name: cls._field_defaults.get(name, REQUIRED) for name in cls._fields}
    return {name: default for name, default in found.items() if not name.startswith("_")}


def optional_keys(cls: Any) -> dict[str, None]:
    """Of a TypedDict, whose own list misses a `NotRequired` in an annotation that is text."""
    origins = {key: typing.get_origin(hint) for key, hint in typing.get_type_hints(cls, include_extras=True).items()}
    optional = (key for key in cls.__optional_keys__ if origins[key] is not typing.Required)
    return dict.fromkeys([*optional, *(key for key in origins if origins[key] is typing.NotRequired)])


def annotations_of(cls: Any) -> dict[str, Any]:
    if is_model(cls):
        computed = dict.fromkeys(cls.model_computed_fields, Any)
        return {name: field.annotation for name, field in cls.model_fields.items()} | computed
    return typing.get_type_hints(cls)


def descriptions_of(cls: Any) -> dict[str, str]:
    fields = cls.model_fields if is_model(cls) else {}
    return {name: field.description for name, field in fields.items() if field.description and not field.exclude}


def build(cls: Any, fields: dict[str, Any]) -> Any:
    """An instance, after the class's own validation."""
    if is_model(cls):
        given = {name: value for name, value in fields.items() if name not in cls.model_computed_fields}
        # Not strictly, since a tuple crosses as a list and a path as text.
        return cls.model_validate(
            given.get("root") if cls.__pydantic_root_model__ else given, by_name=True, strict=False
        )
    fields |= {name: convert(fields[name]) for name, convert in _converters(cls).items() if name in fields}
    if dataclasses.is_dataclass(cls):
        computed = {each.name for each in dataclasses.fields(cls) if not each.init}
        fields = {name: value for name, value in fields.items() if name not in computed}
    return cls(**fields)


def converter(hint: Any) -> abc.Callable[[Any], Any] | None:
    """For a type that crosses as another: a path as text, and `tuple[T, ...]` as a list."""
    origin, args = typing.get_origin(hint) or hint, typing.get_args(hint)
    if origin is typing.Annotated:
        return converter(args[0])
    if origin in (typing.Union, types.UnionType):  # where text will do it stays, since a path would respell a URL
        return None if str in args else next(filter(None, map(converter, args)), None)
    if isinstance(origin, type) and issubclass(origin, os.PathLike):
        make: Any = origin
        return lambda value: make(value) if type(value) is str else value
    parts = [converter(each) or _unchanged for each in args if each is not ...]
    if origin is not tuple and all(part is _unchanged for part in parts):
        return None

    def convert(value: Any) -> Any:
        if type(value) is dict and len(parts) == 2:
            return {parts[0](key): parts[1](item) for key, item in value.items()}
        if type(value) not in (list, tuple, set, frozenset):
            return value
        items = (part(item) for part, item in zip(itertools.cycle(parts or [_unchanged]), value))
        return tuple(items) if origin is tuple else type(value)(items)

    return convert


def _unchanged(value: Any) -> Any:
    return value


@functools.lru_cache
def _converters(cls: type) -> dict[str, abc.Callable[[Any], Any]]:
    try:
        return {name: convert for name, hint in annotations_of(cls).items() if (convert := converter(hint))}
    except NameError:  # of a private field, which never crosses
        return {}


def crosses_as_text(value: Any) -> bool:
    return isinstance(value, os.PathLike) or type(value).__module__ == "ipaddress" or is_pydantics_own(type(value))


def plainer(value: Any) -> Any:
    """What stands for a value whose own class does not cross. Raises TypeError."""
    kind = type(value)
    if crosses_as_text(value):
        return str(value)  # of a SecretStr, that is its mask
    if kind.__module__ == "numpy" and hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, abc.Sequence | abc.Set | abc.ValuesView):
        return bytes(value) if isinstance(value, bytearray | memoryview) else list(value)
    raise TypeError(f"a {kind.__name__} cannot cross into the sandbox: turn it into text, numbers, lists or dicts")


def _is_named_tuple(cls: type) -> bool:
    return issubclass(cls, tuple) and hasattr(cls, "_field_defaults")


def _made(field: Any, absent: object = None) -> Any:
    return field.default if field.default_factory is absent else None
