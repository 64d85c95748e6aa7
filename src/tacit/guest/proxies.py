"""Builds the API that agent code calls from its description. Each call is a message to the broker."""

from __future__ import annotations

import builtins
import dataclasses
import enum
import functools
import os
import pkgutil
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from tacit.contracts import values
from tacit.contracts.api import Api, HandleType, Operation
from tacit.guest import classified, data, link, wire
from tacit.guest.classified import Classified

_classes: dict[str, Any] = {}
_record_fields = data.record_fields
_live_scopes: set[int] = set()
_constants: dict[tuple[int, str], Any] = {}
# Called with the handle when the `with` block of a request starts, and when it ends.
on_open: list[Callable[[Handle], None]] = []
on_close: list[Callable[[Handle], None]] = []
_REGEX_FLAGS = {re.IGNORECASE: "i", re.MULTILINE: "m", re.DOTALL: "s", re.VERBOSE: "x", re.ASCII: "a"}


def build(api: Api) -> dict[str, Any]:
    """The preloaded names of an Api."""
    for error in api.errors.values():
        base = _classes.get(error.base) or getattr(builtins, error.base)
        _classes[error.name] = pkgutil.resolve_name(error.guest) if error.guest else _error_class(error.name, base)
    for record in api.records.values():
        if record.guest:
            cls = pkgutil.resolve_name(record.guest)
        elif record.members:
            _classes[record.name] = _enum_class(record.name, record.members)
            continue
        else:
            cls = _record_class(record.name, tuple(record.fields), record.positional_fields(), tuple(record.defaults))
        _classes[record.name], _record_fields[cls] = cls, tuple(record.fields)
    for handle in api.handles.values():
        _classes[handle.name] = _handle_class(handle)
    wire.MAKERS.update(
        handle=_make_handle,
        record=_make_record,
        stream=_Stream,
        error=_make_error,
        classified=classified.numbered,
        value=values.decode,
        member=lambda name, value: _classes[name](value),
        undeclared=_make_undeclared,
    )
    return _classes | {name: _function(operation, api) for name, operation in api.functions.items()}


def end_scopes() -> None:
    _live_scopes.clear()
    _constants.clear()


def _require_live(scope: int, what: str) -> None:
    if link.in_vault:
        raise PermissionError(f"{what} cannot be used inside map: the function must be pure")
    if scope not in _live_scopes:
        raise PermissionError(f"{what} is used after its scope has ended. Request it again, or keep plain data.")


@functools.total_ordering
class Handle:
    __slots__ = ("_fields", "_ref")
    _ref: wire.HandleRef
    _fields: tuple[Any, ...]

    def __new__(cls, *_: object, **__: object) -> Handle:
        raise TypeError(f"{cls.__name__} cannot be constructed: request a capability in a `with` block")

    def __reduce__(self) -> tuple[Any, ...]:
        return _copy_handle, (type(self), self._ref, self._fields)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Handle) and self._identity() == other._identity()

    def __lt__(self, other: Handle) -> bool:
        if type(other) is not type(self) or self._ref.key is None:
            return NotImplemented
        return os.fspath(self).split("/") < os.fspath(other).split("/")

    def __hash__(self) -> int:
        return hash(self._identity())

    def __repr__(self) -> str:
        name = type(self).__name__
        return f"<{name}>" if self._ref.key is None else f"{name}({str(self)!r})"

    def __str__(self) -> str:
        return repr(self) if self._ref.key is None else wire.decode_text(self._ref.key)

    def __format__(self, spec: str) -> str:
        return format(str(self), spec)

    def __fspath__(self) -> str:
        if self._ref.key is None:
            raise TypeError(f"{type(self).__name__} is not a path")
        return str(self)

    def _identity(self) -> tuple[object, ...]:
        return self._ref.type, self._ref.scope if self._ref.key is None else self._ref.key


def _copy_handle(cls: type[Handle], ref: wire.HandleRef, fields: tuple[Any, ...]) -> Handle:
    handle = object.__new__(cls)
    handle._ref, handle._fields = ref, fields
    return handle


def _make_handle(name: str, scope: int, key: bytes | None, fields: tuple[Any, ...]) -> Handle:
    _live_scopes.add(scope)
    return _copy_handle(_classes[name], wire.HandleRef(scope, name, key), fields)


def _handle_class(handle: HandleType) -> type:
    members: dict[str, Any] = {"__slots__": (), "__module__": "tacit", "__doc__": handle.doc}
    members |= {name: _field(index) for index, name in enumerate(handle.fields)}
    for name, operation in handle.operations.items():
        if not operation.hidden:
            method = _method(operation)
            members[name] = property(method) if operation.is_property else method
    if handle.linear:
        members |= {"__enter__": _enter_linear, "__exit__": _exit_linear}
    if handle.late:
        members["__getattr__"] = _late_method
    return type(handle.name, (Handle,), members)


def _late_method(handle: Handle, name: str) -> Any:
    """No signature is known here, so a positional argument goes under the alias "#INDEX"."""
    if name.startswith("_"):
        raise AttributeError(name)

    def method(*positional: Any, **keywords: Any) -> Any:
        _require_live(handle._ref.scope, handle._ref.type)
        return _invoke(handle._ref, name, {f"#{index}": value for index, value in enumerate(positional)} | keywords)

    return method


def _field(index: int) -> property:
    def read(self: Handle) -> Any:
        if link.in_vault or self._ref.scope not in _live_scopes:
            _require_live(self._ref.scope, self._ref.type)
        return self._fields[index]

    return property(read)


def _enter_linear(handle: Handle) -> Handle:
    _require_live(handle._ref.scope, handle._ref.type)
    return handle


def _exit_linear(handle: Handle, kind: object, *_: object) -> None:
    if kind is None and handle._ref.scope not in _live_scopes:
        raise PermissionError(f"{handle._ref.type} is ended twice: its `with` block ends it by itself")
    _close(handle, failed=kind is not None)


def _close(handle: Handle, *, failed: bool) -> None:
    if handle._ref.scope in _live_scopes:
        _live_scopes.discard(handle._ref.scope)
        link.request(wire.Close(handle._ref.scope, failed))


class _Request:
    """What a request gives outside `with`: nothing yet."""

    def __init__(self, name: str, arguments: dict[str, Any]) -> None:
        self._name, self._arguments = name, arguments
        self._open: list[Handle] = []

    def __enter__(self) -> Handle:
        self._open.append(_invoke(None, self._name, self._arguments))
        for watcher in on_open:
            watcher(self._open[-1])
        return self._open[-1]

    def __exit__(self, kind: object, *_: object) -> None:
        handle = self._open.pop()
        try:
            for watcher in on_close:
                watcher(handle)
        finally:
            _close(handle, failed=kind is not None)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"{name!r} needs an open scope: write `with request_...(...) as name:`")

    def __repr__(self) -> str:
        return f"<{self._name}, not yet opened by `with`>"


def _binder(operation: Operation) -> Callable[[tuple[Any, ...], dict[str, Any]], dict[str, Any]]:
    names = [parameter.name for parameter in operation.parameters if not parameter.keyword_only]

    def bind(positional: tuple[Any, ...], keywords: dict[str, Any]) -> dict[str, Any]:
        if len(positional) > len(names):
            raise TypeError(f"{operation.title}() takes {len(names)} positional arguments, not {len(positional)}")
        for name, value in zip(names, positional, strict=False):
            if name in keywords:
                raise TypeError(f"{operation.title}() got multiple values for argument {name!r}")
            keywords[name] = value
        return keywords

    return bind


def _named(function: Any, operation: Operation) -> Any:
    function.__name__, function.__qualname__ = operation.name, operation.title
    function.__module__, function.__doc__ = "tacit", operation.doc
    return function


def _method(operation: Operation) -> Any:
    bind, name = _binder(operation), operation.name
    guest_half = pkgutil.resolve_name(operation.guest) if operation.guest else None

    def method(self: Handle, /, *positional: Any, **keywords: Any) -> Any:
        ref = self._ref
        arguments = bind(positional, keywords) if positional else keywords
        if link.in_vault:
            _require_live(ref.scope, ref.type)
        if guest_half is not None:
            return guest_half(Remote(ref), **_complete(operation, arguments))
        try:
            return _invoke(ref, name, arguments)
        finally:
            if operation.ends:
                _live_scopes.discard(ref.scope)

    return _named(method, operation)


class Remote:
    """A handle, as the guest half of one of its operations holds it."""

    __slots__ = ("_ref",)

    def __init__(self, ref: wire.HandleRef) -> None:
        self._ref = ref

    def __call__(self, operation: str, /, **arguments: Any) -> Any:
        return _invoke(self._ref, operation, arguments)

    def constant(self, operation: str) -> Any:
        """The result of an operation that gives the same for as long as the scope lives."""
        ref = self._ref
        if ref.scope not in _live_scopes or (ref.scope, operation) not in _constants:
            _constants[ref.scope, operation] = self(operation)
        return _constants[ref.scope, operation]

    def view(self, name: str, key: str, fields: tuple[Any, ...]) -> Any:
        """A view in the same scope. The broker checks its key when it is used."""
        return _copy_handle(_classes[name], wire.HandleRef(self._ref.scope, name, wire.encode_text(key)), fields)


def _complete(operation: Operation, arguments: dict[str, Any]) -> dict[str, Any]:
    for parameter in operation.parameters:
        if parameter.name not in arguments:
            if parameter.required:
                raise TypeError(f"{operation.title}() is missing the argument {parameter.name!r}")
            arguments[parameter.name] = parameter.default
    if len(arguments) > len(operation.parameters):
        unknown = min(arguments.keys() - {parameter.name for parameter in operation.parameters})
        raise TypeError(f"{operation.title}() got an unexpected keyword argument {unknown!r}")
    return arguments


def _function(operation: Operation, api: Api) -> Any:
    bind, name = _binder(operation), operation.name
    handles = [api.handles.get(each.name) for each in (operation.returns, *operation.returns.args)]
    needs_with = operation.is_request and not any(handle.linear for handle in handles if handle)

    guest_half = pkgutil.resolve_name(operation.guest) if operation.guest else None

    def function(*positional: Any, **keywords: Any) -> Any:
        arguments = bind(positional, keywords)
        if guest_half is not None and not link.in_vault:
            return guest_half(lambda **given: _invoke(None, name, given), **_complete(operation, arguments))
        if needs_with:
            return _Request(name, arguments)
        if link.in_vault:
            for key, value in arguments.items():
                if isinstance(value, Classified):
                    return value.flat_map(functools.partial(_lifted, function, arguments, key))
        return _invoke(None, name, arguments)

    return _named(function, operation)


def _lifted(function: Any, arguments: dict[str, Any], key: str, content: Any) -> Classified:
    result = function(**arguments | {key: content})
    return result if isinstance(result, Classified) else classified.classify(result)


def _invoke(receiver: wire.HandleRef | None, name: str, arguments: dict[str, Any]) -> Any:
    return link.request(wire.Invoke(receiver, name, wire.pack(arguments, _simplify) if arguments else None))


def _simplify(value: Any) -> Any:
    if isinstance(value, Handle):
        return value._ref
    if isinstance(value, Classified):
        return wire.ClassifiedRef(value._number)
    if type(value) in _record_fields:
        given = {name: getattr(value, name) for name in _record_fields[type(value)]}
        return _of_class(value, {name: field for name, field in given.items() if field is not _DEFAULT})
    if isinstance(value, enum.Enum):
        return _of_class(value, value.value)
    if isinstance(value, re.Pattern):
        flags = "".join(letter for flag, letter in _REGEX_FLAGS.items() if value.flags & flag)
        return f"(?{flags}){value.pattern}" if flags else value.pattern
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, int | float):
        return int.__int__(value) if isinstance(value, int) else float.__float__(value)
    if getattr(value, "shape", None) == ():  # a NumPy scalar
        return value.item()
    if isinstance(value, Iterable):
        return list(value)
    raise TypeError(f"a {type(value).__name__} cannot be passed to a capability: use text, numbers, lists or dicts")


def _of_class(value: Any, content: Any) -> Any:
    name = type(value).__name__
    return wire.Instance(name, content) if _classes.get(name) is type(value) else content


class _Default:
    """In a field that agent code has left out. The broker's own class fills it in."""

    def __repr__(self) -> str:
        return "<default>"

    def __reduce__(self) -> str:
        return "_DEFAULT"


_DEFAULT = _Default()


@functools.cache
def _record_class(
    name: str, fields: tuple[str, ...], positional: tuple[str, ...], optional: tuple[str, ...] = ()
) -> type:
    specifications: list[Any] = []
    for field in fields:
        default: Any = _DEFAULT if field in optional else dataclasses.MISSING
        specifications.append((field, "Any", dataclasses.field(default=default, kw_only=field not in positional)))
    cls = dataclasses.make_dataclass(name, specifications, frozen=True)
    cls.__module__, _record_fields[cls] = "tacit", fields
    return cls


class _EqualToValue(enum.Enum):
    def __eq__(self, other: object) -> bool:
        return self is other or bool(self.value == other)

    def __hash__(self) -> int:
        return hash(self.value)


def _enum_class(name: str, members: dict[str, Any]) -> Any:
    """Its members equal their values too, since a model writes `status == "paid"` as often as `Status.PAID`."""
    kinds = {type(value) for value in members.values()}
    base: Any = enum.StrEnum if kinds == {str} else enum.IntEnum if kinds == {int} else _EqualToValue
    return base(name, members, module="tacit")


def _make_undeclared(name: str, fields: dict[str, Any]) -> Any:
    return _record_class(name, tuple(fields), tuple(fields))(**fields)


def _make_record(name: str, fields: dict[str, Any]) -> Any:
    return _classes[name](**fields)


class _Stream(Iterator[Any]):
    """An iterator in the broker, read in batches. `number` is None once it has no more."""

    def __init__(self, scope: int | None, number: int | None, items: list[Any]) -> None:
        self._scope, self._number, self._items = scope, number, iter(items)

    def __next__(self) -> Any:
        if self._scope is not None and (link.in_vault or self._scope not in _live_scopes):
            _require_live(self._scope, "this iterator")
        while True:
            for item in self._items:
                return item
            if self._number is None:
                raise StopIteration
            number, self._number = self._number, None
            self._number, items = link.request(wire.Pull(number))
            self._items = iter(items)

    def __repr__(self) -> str:
        return "<iterator>"

    def __del__(self) -> None:
        if self._number is not None and not link.in_vault:
            link.dropped_streams.append(self._number)


def _error_class(name: str, base: type[Exception]) -> type[Exception]:
    def text(self: Exception) -> str:
        return getattr(self, "_text", None) or base.__str__(self)

    return type(name, (base,), {"__module__": "tacit", "__str__": text})


def _make_error(lineage: list[str], base: str, args: tuple[Any, ...], attributes: dict[str, Any]) -> Exception:
    """`lineage` names the classes between the built-in `base` and the exception, starting with its own."""
    if base == "re.error":
        return re.error(*args)
    cls: type[Exception] = getattr(builtins, base)
    for name in reversed(lineage):
        known = _classes.get(name)
        cls = known if known and issubclass(known, Exception) else _error_class(name, cls)
    error = cls.__new__(cls, *args) if lineage else cls(*args)
    if lineage:
        getattr(builtins, base).__init__(error, *args)
    vars(error).update(attributes)
    return error
