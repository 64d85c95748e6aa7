"""Checks what a sandbox passes against an operation's signature, and turns references into the real things."""

from __future__ import annotations

import contextlib
from typing import Any

from tacit.broker.classified import Store
from tacit.broker.scopes import Scope, Scopes
from tacit.contracts import shapes, values
from tacit.contracts.api import Operation, RecordType, Type
from tacit.contracts.capability import View
from tacit.contracts.declare import Catalog
from tacit.guest import wire

_ANY = Type("any")
_EXACT: dict[str, type] = {"str": str, "bytes": bytes, "none": type(None)}
# What may stand for a value type. For the others, their ISO or usual text does.
_SPELLINGS = {"Decimal": (str, int, float), "timedelta": ()}


class _Mismatch(Exception):
    def __init__(self, value: object, detail: str = "") -> None:
        self.value, self.detail = value, detail


class Arguments:
    def __init__(self, catalog: Catalog, scopes: Scopes, store: Store) -> None:
        self._catalog, self._scopes, self._store = catalog, scopes, store
        self.scopes_used: list[Scope] = []  # by the last `bind`

    def handle(self, ref: wire.HandleRef) -> tuple[Scope, Any]:
        scope = self._scopes.find(ref.scope, ref.type)
        cls = self._catalog.classes.get(ref.type)
        if ref.key is None:
            if type(scope.capability) is cls:
                return scope, scope.capability
        elif cls is not None and issubclass(cls, View) and isinstance(scope.capability, cls._owner_class):
            return scope, cls(scope.capability, wire.decode_text(ref.key))
        raise PermissionError(f"that is not a {ref.type}")

    def bind(self, operation: Operation, packed: wire.Packed | None) -> dict[str, Any]:
        given = {} if packed is None else wire.unpack(packed)
        if type(given) is not dict:
            raise TypeError("arguments must be given by name")
        if operation.aliases:
            given = _respelled(operation, given)
        bound = {}
        self.scopes_used = []
        missing = ""
        for parameter in operation.parameters:
            if parameter.name not in given:
                missing = missing or (parameter.name if parameter.required else "")
                continue
            value = given[parameter.name]
            lifted = operation.pure and type(value) is wire.ClassifiedRef
            try:
                bound[parameter.name] = self._convert(Type("classified") if lifted else parameter.type, value)
            except _Mismatch as mismatch:
                raise TypeError(_complaint(operation, parameter.name, parameter.type, value, mismatch)) from None
        if len(bound) != len(given):
            unknown = str(next(name for name in given if name not in bound))[:100]
            raise TypeError(f"{operation.title}() got an unexpected keyword argument {unknown!r}")
        if missing:
            raise TypeError(f"{operation.title}() is missing the argument {missing!r}")
        return bound

    def _convert(self, expected: Type, value: Any) -> Any:
        kind, actual = expected.kind, type(value)
        if actual is wire.Instance and kind != "union":
            # Not even a subclass may stand for a class: it has fields that the operation's rules do not expect.
            if kind == "record" and value.name != expected.name:
                raise _Mismatch(value)
            return self._convert(expected, value.value)
        if kind in _EXACT:
            if actual is _EXACT[kind]:
                return value
        elif kind == "union":
            return self._first_match(expected.args, value)
        elif kind == "bool":
            if actual in (bool, int):
                return bool(value)
        elif kind == "int" or kind == "float":
            if actual in (bool, int) or (kind == "float" and actual is float):
                return int(value) if actual is bool else value
        elif kind == "literal":
            if any(actual is type(each) and value == each for each in expected.values):
                return value
        elif kind == "classified":
            if actual is wire.ClassifiedRef:
                return self._store.cell(value.number)
        elif kind == "handle":
            if actual is wire.HandleRef and value.type == expected.name:
                scope, handle = self.handle(value)
                self.scopes_used.append(scope)
                return handle
        else:
            return self._convert_data(expected, value)
        raise _Mismatch(value)

    def _convert_data(self, expected: Type, value: Any) -> Any:
        kind, args, actual = expected.kind, expected.args, type(value)
        if expected.name:
            return self._convert_named(expected, value)
        if kind == "any" and (value is None or actual in (str, int, float, bool, bytes) or values.name_of(actual)):
            return value
        if actual is list and kind in ("list", "any"):
            return [self._convert(args[0] if args else _ANY, item) for item in value]
        if actual is tuple and kind == "any":  # a dict's key
            return tuple(self._convert(_ANY, item) for item in value)
        if actual in (list, tuple) and kind == "tuple" and len(value) == len(args):
            return tuple(map(self._convert, args, value))
        if actual is dict and kind in ("dict", "any"):
            keys, items = args or (_ANY, _ANY)
            return {self._convert(keys, key): self._convert(items, item) for key, item in value.items()}
        raise _Mismatch(value)

    def _convert_named(self, expected: Type, value: Any) -> Any:
        name, actual = expected.name, type(value)
        if expected.kind == "dict":
            return self._fields(self._catalog.typed_dicts[name], value)
        if expected.kind == "record":
            record, cls = self._catalog.api.records[name], self._catalog.classes[name]
            if not record.members:
                return shapes.build(cls, self._fields(record, value))
            if actual in (str, int, float):
                with contextlib.suppress(ValueError):
                    return cls(value)
        elif expected.args and actual is list:
            return (set if name == "set" else frozenset)(self._convert(expected.args[0], item) for item in value)
        elif not expected.args and (values.name_of(actual) == name or actual in _SPELLINGS.get(name, (str,))):
            with contextlib.suppress(ValueError):
                return value if values.name_of(actual) else values.from_text(name, str(value))
        raise _Mismatch(value)

    def _fields(self, record: RecordType, value: Any) -> dict[str, Any]:
        fields = record.fields
        if type(value) is not dict:
            raise _Mismatch(value)
        if unknown := [key for key in value if key not in fields]:
            raise _Mismatch(value, f"{record.name} has no {str(unknown[0])[:100]!r}, only {', '.join(fields)}")
        if missing := fields.keys() - record.defaults.keys() - value.keys():
            raise _Mismatch(value, f"{record.name} needs {', '.join(sorted(missing))}")
        return {name: self._convert(fields[name], item) for name, item in value.items()}

    def _first_match(self, options: tuple[Type, ...], value: Any) -> Any:
        failure: Exception = _Mismatch(value)
        # An int is taken for a bool, or a record for a dict, only where no option fits exactly.
        if type(value) is wire.Instance:
            exact = [option for option in options if option.name == value.name]
        else:
            exact = [option for option in options if option.kind == type(value).__name__]
        for option in exact or options:
            try:
                return self._convert(option, value)
            except _Mismatch as mismatch:
                failure = mismatch if mismatch.detail or mismatch.value is not value else failure
            except ValueError as refusal:  # by a class's own validation
                failure = refusal
        raise failure


def _respelled(operation: Operation, given: dict[Any, Any]) -> dict[Any, Any]:
    respelled = {operation.aliases.get(name, name): value for name, value in given.items()}
    if len(respelled) < len(given):
        raise TypeError(f"{operation.title}() got multiple values for one argument")
    return respelled


def _complaint(operation: Operation, name: str, expected: Type, value: object, mismatch: _Mismatch) -> str:
    start, culprit = f"{operation.title}(): {name} must be {expected}", mismatch.value
    if mismatch.detail:
        return f"{start}, and {mismatch.detail}"
    if isinstance(culprit, wire.ClassifiedRef):
        return f"{start}, and a classified value cannot go there. Use an operation that takes Classified."
    found = culprit.type if isinstance(culprit, wire.HandleRef) else type(culprit).__name__
    found = culprit.name if isinstance(culprit, wire.Instance) else found
    if (expected.kind == "literal" or expected.name) and isinstance(culprit, str):
        found = repr(culprit[:100])
    advice = ": wrap it with classify(...)" if expected.kind == "classified" else ""
    advice = f". {operation.hints[name]}" if name in operation.hints else advice
    return f"{start}, not {found}{advice}" if culprit is value else f"{start}, but it holds a {found}"
