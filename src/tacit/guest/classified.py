"""Classified values, as agent code sees them.

In a worker one is only a number that the broker gave. In a vault it holds its content, and works by itself.
"""

from __future__ import annotations

import decimal
import functools
import io
import types
import weakref
from collections.abc import Callable
from typing import Any, NoReturn

from tacit.guest import link, pickling, tracebacks, wire

_live: weakref.WeakValueDictionary[int, Classified] = weakref.WeakValueDictionary()
# While something is being printed: the values that have given a mask, in order.
masked: list[int] | None = None


def _refuse(what: str) -> Callable[..., NoReturn]:
    def refuse(*_: object) -> NoReturn:
        raise TypeError(f"a classified value has no {what}: work on its content inside .map(lambda value: ...)")

    return refuse


class Classified:
    """A value that the model may not see."""

    __slots__ = ("__weakref__", "_content", "_number")
    __module__ = "tacit"
    _number: int
    _content: wire.Content

    def __new__(cls, *_: object, **__: object) -> Classified:
        raise TypeError("Classified cannot be constructed: use classify(value)")

    def __init_subclass__(cls) -> None:
        raise TypeError("Classified cannot be subclassed")

    __class_getitem__ = classmethod(types.GenericAlias)  # type: ignore[var-annotated]

    def map(self, f: Callable[[Any], Any]) -> Classified:
        return _derive("map", self, _callable(f))

    def flat_map(self, f: Callable[[Any], Classified]) -> Classified:
        return _derive("flat_map", self, _callable(f))

    def zip(self, *others: Classified) -> Classified:
        if not all(isinstance(other, Classified) for other in others):
            raise TypeError("zip takes classified values: wrap a plain one with classify(value)")
        return _derive("zip", self, *others)

    def __repr__(self) -> str:
        if masked is not None and not link.in_vault:
            masked.append(self._number)
        return wire.MASK

    def __format__(self, spec: str) -> str:
        # The model sees the bare mask. The user, if anyone is reading, sees the value in its format.
        return repr(self.map(functools.partial(_formatted, spec)) if spec and masked is not None else self)

    def __copy__(self) -> Classified:
        return self

    def __deepcopy__(self, _: object) -> Classified:
        return self

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"a classified value has no attribute {name!r}, only map, flat_map and zip")

    __bool__ = _refuse("truth value")
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse("comparison")
    __hash__ = _refuse("hash")
    __len__ = _refuse("length")
    __iter__ = __getitem__ = __contains__ = _refuse("items")
    __add__ = __radd__ = __mul__ = __rmul__ = __sub__ = __rsub__ = _refuse("operators")


def classify(value: Any) -> Classified:
    """Wrap a copy of a value."""
    if link.in_vault:
        return holding(content_of(value))
    if isinstance(plain := _plain_content(value), wire.Text | wire.Binary):
        result: Classified = link.request(wire.Seal(plain))
        return result
    return _derive("classify", value)


def numbered(number: int) -> Classified:
    value = _live[number] = object.__new__(Classified)
    value._number = number
    return value


def holding(content: wire.Content) -> Classified:
    value = object.__new__(Classified)
    value._content = content
    return value


def live_numbers() -> list[int]:
    return list(_live)


def _formatted(spec: str, value: Any) -> str:
    return format(value, spec)


def _callable(function: Any) -> Any:
    if not callable(function):
        raise TypeError(f"expected a function, not {type(function).__name__}")
    return function


def _derive(operation: str, *arguments: Any) -> Classified:
    if link.in_vault:
        return holding(evaluate(operation, arguments))
    named: dict[int, None] = {}

    def refer(value: Classified) -> int:
        named[value._number] = None
        return value._number

    task = pickling.dumps((decimal.getcontext(), operation, arguments), Classified, refer, consume_iterators=False)
    result: Classified = link.request(wire.Derive(task, list(named)))
    return result


def evaluate(operation: str, arguments: tuple[Any, ...]) -> wire.Content:
    """In a vault: the content that an operation gives. Whatever goes wrong gives a failed one."""
    try:
        if operation == "classify":
            return content_of(arguments[0])
        inputs = arguments if operation == "zip" else arguments[:1]
        for each in inputs:
            if isinstance(each._content, wire.Failed):
                return each._content
        values = tuple(value_of(each._content) for each in inputs)
        if operation == "zip":
            return content_of(values)
        result = arguments[1](values[0])
        if operation == "map":
            return content_of(result)
        if not isinstance(result, Classified):
            raise TypeError(f"flat_map's function must return a classified value, not {type(result).__name__}")
        return result._content
    except BaseException as error:
        return wire.Failed(tracebacks.summary(error))


def _plain_content(value: Any) -> wire.Content | None:
    if type(value) is str:
        return wire.Text(wire.encode_text(value))
    if type(value) is bytearray:
        return wire.Binary(bytes(value), kind="bytearray")
    if type(value) is io.BytesIO and not vars(value):
        return wire.Binary(value.getvalue(), kind="BytesIO", position=value.tell())
    is_view_of_bytes = type(value) is memoryview and (value.format, value.ndim) == ("B", 1)
    return wire.Binary(bytes(value)) if type(value) is bytes or is_view_of_bytes else None


def content_of(value: Any) -> wire.Content:
    return _plain_content(value) or wire.Pickled(
        pickling.dumps(value, Classified, lambda inner: inner._content, consume_iterators=True), ""
    )


def value_of(content: wire.Content) -> Any:
    """A copy of its own, every time."""
    if isinstance(content, wire.Text):
        return wire.decode_text(content.data)
    assert not isinstance(content, wire.Failed)
    if isinstance(content, wire.Pickled):
        return pickling.loads(content.data, holding)
    if content.kind == "BytesIO":
        (file := io.BytesIO(content.data)).seek(content.position)
        return file
    return bytearray(content.data) if content.kind == "bytearray" else content.data
