"""Turns results and exceptions into what a sandbox rebuilds."""

from __future__ import annotations

import enum
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from tacit.broker.classified import Cell, Store
from tacit.broker.scopes import Scope, Scopes
from tacit.contracts import shapes, values
from tacit.contracts.capability import Capability, View
from tacit.contracts.declare import Catalog
from tacit.guest import wire

_SCALARS = frozenset({str, bytes, int, float, bool, type(None)})
_EXTENSIBLE: tuple[type, ...] = (str, int, float, bytes, list, tuple, set)
_BATCH_ITEMS = 2000
_BATCH_BYTES = 2**18


def export_data(catalog: Catalog, value: Any, other: Callable[[Any], Any] | None = None) -> Any:
    kind = type(value)
    if kind in _SCALARS:
        return value
    if kind in (list, tuple, set, frozenset):
        return kind([item if type(item) in _SCALARS else export_data(catalog, item, other) for item in value])
    if record := catalog.api.records.get(catalog.record_names.get(kind, "")):
        if record.members:
            is_named = value.value in record.members.values()  # a Flag's combination is not
            return wire.Remote("member", record.name, value.value) if is_named else value.value
        fields = {name: export_data(catalog, getattr(value, name), other) for name in record.fields}
        return wire.Remote("record", record.name, fields)
    if isinstance(value, Mapping):
        return {export_data(catalog, key, other): export_data(catalog, item, other) for key, item in value.items()}
    if kind is complex:
        return value
    if name := values.name_of(kind):
        return wire.Remote("value", values.encode(name, value))
    if other is not None:
        return other(value)
    raise TypeError(f"a {kind.__name__} cannot cross into the sandbox")


def export_undeclared(catalog: Catalog, value: Any) -> Any:
    """Data whose class no signature names: an input, a result typed Any, or one of a subclass."""
    kind = type(value)

    def export(part: Any) -> Any:
        return export_data(catalog, part, lambda other: export_undeclared(catalog, other))

    if isinstance(value, enum.Enum):
        return export(value.value)
    if declared := next((base for base in kind.__mro__ if catalog.record_names.get(base) in catalog.api.records), None):
        record = catalog.api.records[catalog.record_names[declared]]  # what a subclass adds was never offered
        return wire.Remote("record", record.name, {name: export(getattr(value, name)) for name in record.fields})
    if shapes.is_record(kind):
        fields = {name: export(getattr(value, name)) for name in shapes.defaults_of(kind)}
        return wire.Remote("undeclared", "".join(filter(str.isalnum, kind.__name__)), fields)
    for plain in _EXTENSIBLE:
        if issubclass(kind, plain):
            return export(plain(value))
    return export(shapes.plainer(value))


class Exporter:
    def __init__(self, catalog: Catalog, scopes: Scopes, store: Store) -> None:
        self._catalog, self._scopes, self._store = catalog, scopes, store
        self._late_errors: dict[int, Exception] = {}

    def export(self, value: Any, parents: list[Scope]) -> Any:
        """A new capability or iterator in `value` ends when one of `parents` does."""
        if type(value) in _SCALARS:
            return value
        if isinstance(value, View):
            return self._other(value, parents)
        return export_data(self._catalog, value, lambda other: self._other(other, parents))

    def _other(self, value: Any, parents: list[Scope]) -> Any:
        if isinstance(value, View):
            return self._handle(value, self._scopes.of(value.owner), wire.encode_text(value.key))
        if isinstance(value, Capability):
            return self._handle(value, self._scopes.of(value) or self._scopes.open(value, parents), None)
        if isinstance(value, Cell):
            return wire.Remote("classified", self._store.number(value))
        if isinstance(value, Iterator):
            owner = parents[0] if parents else None
            return wire.Remote("stream", owner and owner.number, *self.pull(self._scopes.open_stream(owner, value)))
        return export_undeclared(self._catalog, value)

    def _handle(self, value: Any, scope: Scope | None, key: bytes | None) -> wire.Remote:
        handle = self._catalog.api.handles.get(type(value).__name__)
        if handle is None or scope is None:
            raise TypeError(f"{type(value).__name__} is not a live, declared capability")
        fields = tuple([self.export(getattr(value, name), [scope]) for name in handle.fields])
        return wire.Remote("handle", handle.name, scope.number, key, fields)

    def pull(self, stream: int) -> tuple[int | None, list[Any]]:
        """The next batch, after the stream's number if it has more."""
        owner, items = self._scopes.stream(stream)
        batch: list[Any] = []
        size = 0
        try:
            if stream in self._late_errors:
                raise self._late_errors.pop(stream)
            for item in items:
                batch.append(self.export(item, [owner] if owner else []))
                size += _weight(item)
                if len(batch) >= _BATCH_ITEMS or size >= _BATCH_BYTES:
                    return stream, batch
        except Exception as error:
            if batch:  # the items before it come first
                self._late_errors[stream] = error
                return stream, batch
            self._scopes.drop_stream(stream)
            raise
        self._scopes.drop_stream(stream)
        return None, batch


def _weight(item: Any) -> int:
    if isinstance(item, str | bytes):
        return len(item)
    return sum(map(_weight, item)) if isinstance(item, tuple | list) else 8


def answer(
    catalog: Catalog, redact: Callable[[str], str], handler: Callable[[Any], Any], message: Any
) -> wire.Reply | wire.Raised:
    try:
        reply = wire.Reply(wire.dump(handler(message)))
        if len(reply.value) >= wire.MAX_FRAME - 64:
            raise ValueError(f"the result is past the limit of {wire.MAX_FRAME // 2**20} MiB")
    except Exception as error:
        return wire.Raised(wire.dump(export_error(catalog, error, redact)))
    return reply


def export_error(catalog: Catalog, error: Exception, redact: Callable[[str], str]) -> wire.Remote:
    def plain(value: Any) -> Any:
        if isinstance(value, str):
            return redact(str.__str__(value))
        if isinstance(value, list | tuple):
            return (list if isinstance(value, list) else tuple)(map(plain, value))
        return export_data(catalog, value, lambda other: redact(str(other)))

    if isinstance(error, re.error):
        return wire.Remote("error", [], "re.error", plain((error.msg, error.pattern, error.pos)), {})
    if isinstance(error, ExceptionGroup):
        return export_error(catalog, error.exceptions[0], redact)
    ancestry = type(error).__mro__
    depth, base = next((i, cls) for i, cls in enumerate(ancestry) if cls.__module__ == "builtins")
    args = error.args
    if isinstance(error, OSError) and error.filename is not None:
        args = (error.errno, error.strerror, error.filename, None, error.filename2)
    attributes: dict[str, Any] = {}
    if depth:
        attributes = {"_text": redact(str(error))}
        for name, value in vars(error).items():
            if not name.startswith("_") and _is_plain(catalog, value):
                attributes[name] = plain(value)
    lineage = [cls.__name__ for cls in ancestry[:depth] if issubclass(cls, Exception)]
    return wire.Remote("error", lineage, base.__name__, plain(args), attributes)


def _is_plain(catalog: Catalog, value: Any) -> bool:
    try:
        export_data(catalog, value)
    except TypeError:
        return False
    return True
