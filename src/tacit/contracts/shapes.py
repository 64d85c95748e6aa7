"""Recognizes the kinds of class that hold plain data: dataclasses, structs, named tuples and pydantic models."""

from __future__ import annotations

import dataclasses
import typing
from typing import Any

from msgspec import NODEFAULT, Struct, structs

REQUIRED = dataclasses.MISSING


def is_record(cls: type) -> bool:
    return dataclasses.is_dataclass(cls) or issubclass(cls, Struct) or is_model(cls) or _is_named_tuple(cls)


def is_model(cls: type) -> bool:
    """Without importing pydantic."""
    return hasattr(cls, "__pydantic_fields__") and hasattr(cls, "model_validate")


def is_typed_dict(cls: type) -> bool:
    """`typing.is_typeddict` misses those of typing_extensions, which pydantic asks for."""
    return issubclass(cls, dict) and hasattr(cls, "__required_keys__")


def defaults_of(cls: Any) -> dict[str, Any]:
    """Each public field of a record, with its default, REQUIRED, or None where a function makes the default."""
    found: dict[str, Any]
    if is_model(cls):
        fields = {name: field for name, field in cls.model_fields.items() if not field.exclude}
        found = {name: REQUIRED if each.is_required() else _made(each) for name, each in fields.items()}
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
        return {name: field.annotation for name, field in cls.model_fields.items()}
    return typing.get_type_hints(cls)


def build(cls: Any, fields: dict[str, Any]) -> Any:
    """An instance, after the class's own validation."""
    if is_model(cls):
        return cls.model_validate(fields, by_name=True)
    if dataclasses.is_dataclass(cls):
        computed = {each.name for each in dataclasses.fields(cls) if not each.init}
        fields = {name: value for name, value in fields.items() if name not in computed}
    return cls(**fields)


def _is_named_tuple(cls: type) -> bool:
    return issubclass(cls, tuple) and hasattr(cls, "_field_defaults")


def _made(field: Any, absent: object = None) -> Any:
    return field.default if field.default_factory is absent else None
