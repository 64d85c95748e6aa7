"""Reads a tool's JSON schema. A stranger wrote it, so nothing here fetches a reference or runs a pattern."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterator
from typing import Any, Literal

Schema = dict[str, Any]

_SCALARS: dict[str, type] = {"string": str, "integer": int, "number": float, "boolean": bool, "null": type(None)}
_DEEPEST = 6
_MOST_STEPS = 5000


class Reader:
    """Schemas can be recursive, or explode through references. Past its limits a part counts as "any value"."""

    def __init__(self, root: Schema) -> None:
        self.root = root
        self._steps = 0

    def options(self, schema: Any, depth: int = 0) -> list[Schema]:
        """The alternatives, each with one `type` or none, and with no reference or combination left at its top."""
        self._steps += 1
        if not isinstance(schema, dict) or depth > _DEEPEST or self._steps > _MOST_STEPS:
            return [{}]
        if "$ref" in schema:
            return self.options(self._target(schema["$ref"]) | _without(schema, "$ref"), depth + 1)
        if isinstance(parts := schema.get("allOf"), list):
            whole = _without(schema, "allOf")
            for part in parts:
                found = self.options(part, depth + 1)
                whole = _merged(found[0], whole) if len(found) == 1 else whole
            return self.options(whole, depth + 1)
        for key in ("anyOf", "oneOf"):
            if isinstance(parts := schema.get(key), list) and parts:
                shared = _without(schema, key)
                choices = [_merged(shared, option) for part in parts for option in self.options(part, depth + 1)]
                return [option for choice in choices for option in self.options(choice, depth + 1)]
        kinds = schema.get("type", "object" if "properties" in schema else "")
        kinds = [*(kinds if isinstance(kinds, list) and kinds else [kinds]), *["null"] * bool(schema.get("nullable"))]
        return [schema | {"type": kind if isinstance(kind, str) else ""} for kind in kinds]

    def fields(self, schema: Any) -> dict[str, tuple[Schema, bool]]:
        """An object's properties, each with whether it is required."""
        objects = [each for each in self.options(schema) if each.get("type", "") in ("object", "")]
        required = [_required(each) for each in objects]
        found: dict[str, list[Schema]] = {}
        for each in objects:
            for name, part in (dict.fromkeys(_required(each)) | _properties(each)).items():
                part = part if isinstance(part, dict) else {}
                if part not in found.setdefault(name, []):
                    found[name].append(part)
        order = [name for each in objects for name in _properties(each)] + list(found)
        return {
            name: (
                found[name][0] if len(found[name]) == 1 else {"anyOf": found[name]},
                all(name in names for names in required),
            )
            for name in order
        }

    def annotation(self, schema: Any, *, nullable: bool | None = None, depth: int = 0) -> Any:
        """The Python type. `nullable` overrides what the schema says of None."""
        kinds = [kind for each in self.options(schema, depth) for kind in self._annotations(each, depth)]
        if nullable is not None:
            kinds = [kind for kind in kinds if kind is not type(None)] + [type(None)] * nullable
        return Any if not kinds or Any in kinds else functools.reduce(operator.or_, kinds)

    def _annotations(self, schema: Schema, depth: int) -> Iterator[Any]:
        kind, values = schema.get("type", ""), [schema["const"]] if "const" in schema else schema.get("enum")
        if kind != "null" and isinstance(values, list) and values and all(map(_is_literal, values)):
            if named := tuple(each for each in values if each is not None):
                yield Literal[named]
            yield from [type(None)] * (None in values)
        elif kind == "array":
            items = Any if "prefixItems" in schema else self.annotation(schema.get("items"), depth=depth + 1)
            yield list[items]  # type: ignore[valid-type]
        else:
            yield dict[str, Any] if kind == "object" else _SCALARS.get(kind, Any)

    def sketch(self, schema: Any, depth: int = 0) -> str:
        """The shape, for a reader, with the fields of its objects."""
        return " | ".join(dict.fromkeys(self._sketch(each, depth) for each in self.options(schema, depth)))

    def _sketch(self, schema: Schema, depth: int) -> str:
        kind = schema.get("type", "")
        if isinstance(schema.get("enum"), list) and kind != "null":
            return " | ".join(map(repr, schema["enum"]))
        if kind == "array":
            return f"list[{self.sketch(schema.get('items'), depth + 1)}]"
        if kind == "object":
            fields = self.fields(schema).items()
            parts = [
                f"{name}{'' if needed else '?'}: {self.sketch(part, depth + 2)}" for name, (part, needed) in fields
            ]
            return f"{{{', '.join(parts)}}}" if parts else "dict"
        return "None" if kind == "null" else _SCALARS[kind].__name__ if kind in _SCALARS else "Any"

    def _target(self, reference: Any) -> Schema:
        found: Any = self.root if isinstance(reference, str) and reference.startswith("#") else None
        for part in reference.split("/")[1:] if found else ():
            key = part.replace("~1", "/").replace("~0", "~")
            if isinstance(found, list):
                found = {str(index): item for index, item in enumerate(found)}
            found = found.get(key) if isinstance(found, dict) else None
        return found if isinstance(found, dict) else {}


def fits(value: Any, schema: Any, root: Schema) -> bool:
    """Whether the value has the schema's types all through, and no field that the schema does not name."""
    options = Reader(root).options(schema)
    return any(_fits(value, option, root) for option in options)


def _fits(value: Any, schema: Schema, root: Schema) -> bool:
    kind = schema.get("type", "")
    if kind == "array":
        items = None if "prefixItems" in schema else schema.get("items")
        return type(value) is list and all(fits(item, items, root) for item in value)
    if kind == "object":
        known, rest = _properties(schema), schema.get("additionalProperties")
        return type(value) is dict and all(
            (name in known or not known) and fits(item, known.get(name, rest), root) for name, item in value.items()
        )
    return kind not in _SCALARS or type(value) is _SCALARS[kind] or (kind == "number" and type(value) is int)


def outline(schema: Schema) -> dict[str, set[str]]:
    """The names and types of a tool's arguments, which a rule depends on. Wording and defaults can change."""
    reader, found = Reader(schema), {}
    for name, (part, _) in reader.fields(schema).items():
        found[name] = {each.get("type", "") for each in reader.options(part)} | {f".{k}" for k in reader.fields(part)}
    return found


def _is_literal(value: Any) -> bool:
    return value is None or type(value) in (str, bool) or (type(value) is int and abs(value) < 2**63)


def _without(schema: Schema, key: str) -> Schema:
    return {name: value for name, value in schema.items() if name != key}


def _properties(schema: Schema) -> Schema:
    found = schema.get("properties")
    return found if isinstance(found, dict) else {}


def _required(schema: Schema) -> list[str]:
    found = schema.get("required")
    return [name for name in found if isinstance(name, str)] if isinstance(found, list) else []


def _merged(one: Schema, other: Schema) -> Schema:
    whole = one | other | {"required": [*_required(one), *_required(other)]}
    if not whole.get("type"):
        whole["type"] = one.get("type", "")
    if properties := _properties(one) | _properties(other):
        whole["properties"] = properties
    return whole
