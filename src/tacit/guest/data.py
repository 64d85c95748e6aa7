"""Plain data on its way out of a sandbox with its types kept: a snippet's result, or a value to declassify.

The broker decodes it, so it is MessagePack and never a pickle, and decoding builds nothing but plain data.
"""

from __future__ import annotations

import enum
from collections.abc import ItemsView, KeysView, ValuesView
from typing import Any

import msgspec
from msgspec import msgpack

from tacit.contracts import values

MAX_BYTES = 64 * 2**20
TOO_LARGE = b""

_TEXT, _INTEGER, _VALUE, _COMPLEX, _TUPLE, _SET, _FROZENSET = range(7)
_COLLECTIONS = {_TUPLE: tuple, _SET: set, _FROZENSET: frozenset}
record_fields: dict[type, tuple[str, ...]] = {}  # of the API's records, which leave as dicts


class _Key:
    """An Ext cannot be a dict's key."""

    def __init__(self, extension: msgpack.Ext) -> None:
        self.extension = extension


def as_key(simple: Any) -> Any:
    if type(simple) is list:
        return tuple(map(as_key, simple))
    return _Key(simple) if type(simple) is msgpack.Ext else simple


encode_simple = msgpack.Encoder(enc_hook=lambda key: key.extension).encode


def encode(value: Any) -> bytes:
    """Raises TypeError if the value is not plain."""
    return encode_simple(_simple(value))


def packed_or_none(value: Any) -> bytes | None:
    try:
        data = encode(value)
    except MemoryError:
        return TOO_LARGE
    except Exception:
        return None
    return data if len(data) <= MAX_BYTES else TOO_LARGE


def _simple(value: Any) -> Any:
    kind = type(value)
    if value is None or kind in (bool, float, bytes):
        return value
    if kind is int:
        return value if -(2**63) <= value < 2**63 else msgpack.Ext(_INTEGER, b"%x" % value)
    if kind is str:
        return value if value.isascii() else msgpack.Ext(_TEXT, value.encode(errors="surrogatepass"))
    if isinstance(value, list):
        return [_simple(item) for item in value]
    if isinstance(value, dict):
        return {as_key(_simple(key)): _simple(item) for key, item in value.items()}
    for code, collection in _COLLECTIONS.items():
        if isinstance(value, collection):
            return msgpack.Ext(code, encode(list(value)))
    if kind is complex:
        return msgpack.Ext(_COMPLEX, repr(value).encode())
    if name := values.name_of(kind):
        return msgpack.Ext(_VALUE, values.encode(name, value))
    return _simple(_plainer(value))


def _plainer(value: Any) -> Any:
    kind = type(value)
    if kind in record_fields:
        return {name: getattr(value, name) for name in record_fields[kind]}
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, bytearray):
        return bytes(value)
    if isinstance(value, KeysView | ValuesView | ItemsView):
        return list(value)
    # A Series would lose its index, so it stays out.
    if (
        kind.__module__.partition(".")[0] in ("numpy", "pandas")
        and hasattr(kind, "tolist")
        and not hasattr(kind, "loc")
    ):
        return value.tolist()
    raise TypeError(f"a {kind.__name__} is not plain data: turn it into text, numbers, lists or dicts")


def decode(data: bytes | memoryview) -> Any:
    """Raises ValueError."""
    try:
        return msgpack.decode(data, ext_hook=_extension)
    except (msgspec.DecodeError, TypeError, RecursionError, OverflowError) as error:
        raise ValueError(f"it is not plain data ({type(error).__name__})") from None


def _extension(code: int, data: memoryview) -> Any:
    if code in _COLLECTIONS:
        return _COLLECTIONS[code](decode(data))
    if code == _VALUE:
        return values.decode(bytes(data))
    text = bytes(data).decode(errors="surrogatepass")
    return int(text, 16) if code == _INTEGER else complex(text) if code == _COMPLEX else text
