"""The protocol between the broker and a sandbox. No other module knows its bytes.

A frame is a 4-byte length and a MessagePack message. What a sandbox sends is size-limited and schema-checked, and is
never a pickle that the broker loads. Values for a sandbox are pickled, since that direction is trusted.
"""

from __future__ import annotations

import io
import pickle
import socket
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, msgpack, structs

from tacit.contracts import values
from tacit.guest.data import as_key, encode_simple
from tacit.guest.gathering import gather

MAX_FRAME = 512 * 2**20
# Text and bytes travel beside the structure. Its limit bounds what decoding can cost the broker.
MAX_STRUCTURE = 8 * 2**20
MAX_OUTPUT = 10 * 2**20
MAX_CLASSIFIED_VALUES = 100_000
MASK = "Classified(***)"

_Numbers = Annotated[list[int], Meta(max_length=MAX_CLASSIFIED_VALUES)]
_Size = Annotated[int, Meta(ge=0)]
_Name = Annotated[str, Meta(max_length=256)]


class _Message(Struct, tag=True, array_like=True, gc=False):
    pass


class Packed(Struct, array_like=True, gc=False):
    structure: Annotated[bytes, Meta(max_length=MAX_STRUCTURE)]
    blobs: Annotated[list[bytes], Meta(max_length=MAX_STRUCTURE // 3)]


class HandleRef(Struct, array_like=True, frozen=True, gc=False):
    scope: int
    type: _Name
    key: bytes | None  # a view's


class ClassifiedRef(Struct, frozen=True, gc=False):
    number: int


class Instance(Struct, frozen=True):
    """A record's fields or an enum's value. Another class may look the same, so its name goes with it."""

    name: str
    value: Any


# The content of a classified value. Large `data` follows its frame, so that each side holds one copy of it.
class Text(_Message):
    data: bytes
    follows: _Size = 0


class Binary(_Message):
    data: bytes
    follows: _Size = 0
    kind: Literal["bytes", "bytearray", "BytesIO"] = "bytes"  # to the next `map`. To the broker each is its bytes
    position: _Size = 0  # of a BytesIO


class Pickled(_Message):
    data: bytes
    shown: str  # for the secure output
    follows: _Size = 0


class Failed(_Message):
    reason: str
    inherited: bool = False  # from an input, so the user has been told already


Content = Text | Binary | Pickled | Failed


# From a sandbox. Those marked "one way" get no reply.
class Hello(_Message):
    """One way. The kernel attaches the sender's pid."""


class Invoke(_Message):
    receiver: HandleRef | None
    operation: _Name
    arguments: Packed | None


class Close(_Message):
    scope: int
    failed: bool


class Pull(_Message):
    stream: int


class Drop(_Message):
    """One way."""

    stream: int


class Print(_Message):
    """One way. `numbers` are the classified values behind the masks in `text`, or 0 where one is not known."""

    text: str
    numbers: _Numbers = []


class Seal(_Message):
    content: Text | Binary


class Derive(_Message):
    task: bytes
    named: _Numbers


class Load(_Message):
    kind: _Name
    name: _Name


class Done(_Message):
    """One way. `live` are the classified values that the session still holds."""

    value: str | None
    error: str | None
    live: _Numbers
    data: bytes | None = None  # the last expression, as `data` encodes it
    classified: int = 0  # its number, if it is a classified value


class Computed(_Message):
    """One way."""

    content: Content


FromGuest = Hello | Invoke | Close | Pull | Drop | Print | Seal | Derive | Load | Done | Computed


# To a sandbox.
class Run(_Message):
    code: bytes
    mirror: bool  # whether anyone reads the unmasked output
    inputs: bytes = b""  # a pickle of names to define first
    data: bool = False  # whether the last expression is wanted as plain data too
    compiled: bytes = b""  # what the checker has made of `code`, if anything


class Prepare(_Message):
    """One way. The worker gets ready for what may be its next Run, while the checker is still at work."""

    run: Run


class Checkpoint(_Message):
    """Comes with the socket for the copy to use."""


class Compute(_Message):
    task: bytes
    values: dict[int, Content]
    mirror: bool


class Reply(_Message):
    value: bytes


class Raised(_Message):
    error: bytes


ToGuest = Run | Prepare | Checkpoint | Compute | Reply | Raised


class ProtocolError(Exception):
    """The peer has sent something that is no message, or one that it may not send now."""


_encode = msgpack.Encoder().encode
_CHUNK = 2**16


def frame(message: _Message) -> bytes:
    return len(body := _encode(message)).to_bytes(4, "big") + body


class Channel:
    """One end of a socket. `receive` raises EOFError once the peer is gone."""

    def __init__(self, connection: socket.socket, decoder: msgpack.Decoder[Any]) -> None:
        self.socket = connection
        self.descriptors: list[int] = []
        self._decode = decoder.decode
        self._pending = b""
        self.max_content = MAX_FRAME if decoder is FROM_GUEST else 2**63  # of what a vault computes

    def send(self, message: _Message, descriptors: Sequence[int] = ()) -> None:
        if type(message) is not Compute and type(message) is not Computed:
            self._send_frame(message, descriptors)
            return
        following: list[bytes] = []

        def detached(content: Content) -> Content:
            if isinstance(content, Failed) or len(content.data) < _CHUNK:
                return content
            following.append(content.data)
            return structs.replace(content, data=b"", follows=len(content.data))

        self._send_frame(_with_contents(message, detached), descriptors)
        for data in following:
            self.socket.sendall(data, socket.MSG_NOSIGNAL)

    def _send_frame(self, message: _Message, descriptors: Sequence[int]) -> None:
        body = _encode(message)
        if len(body) > MAX_FRAME:
            raise ValueError(f"one call can carry at most {MAX_FRAME // 2**20} MiB")
        header = len(body).to_bytes(4, "big")
        if descriptors:
            sent = socket.send_fds(self.socket, [header + body], descriptors)
            if sent < 4 + len(body):
                self.socket.sendall(body[sent - 4 :], socket.MSG_NOSIGNAL)
        elif len(body) < _CHUNK:
            self.socket.sendall(header + body, socket.MSG_NOSIGNAL)
        else:
            self.socket.sendall(header, socket.MSG_NOSIGNAL)
            self.socket.sendall(body, socket.MSG_NOSIGNAL)

    def has_message(self) -> bool:
        try:
            return bool(self._pending or self.socket.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT))
        except BlockingIOError:
            return False

    def receive(self, *, with_descriptors: bool = False) -> Any:
        data = self._pending
        while len(data) < 4:
            if with_descriptors:
                more, descriptors, _, _ = socket.recv_fds(self.socket, _CHUNK, 2)
                self.descriptors += descriptors
            else:
                more = self.socket.recv(_CHUNK)
            if not more:
                raise EOFError
            data += more
        end = 4 + int.from_bytes(data[:4], "big")
        self._pending = data[end:]
        body = data[4:end] if end <= len(data) else self._rest(data[4:], end - 4)
        try:
            message = self._decode(body)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise ProtocolError(f"a malformed message ({error})") from None
        return _with_contents(message, self._attached) if type(message) in (Compute, Computed) else message

    def _attached(self, content: Content) -> Content:
        if isinstance(content, Failed) or not content.follows:
            return content
        if content.follows > self.max_content:
            raise ProtocolError("a value past the size limit")
        start, self._pending = io.BytesIO(self._pending[: content.follows]), self._pending[content.follows :]
        data = gather(content.follows, lambda room: start.readinto(room) or self.socket.recv_into(room))
        if len(data) < content.follows:
            raise EOFError
        return structs.replace(content, data=data, follows=0)

    def _rest(self, start: bytes, size: int) -> bytearray:
        if size > MAX_FRAME:
            raise ProtocolError("a message past the size limit")
        filled = len(start)
        try:
            body = bytearray(size)
        except MemoryError:
            # Keep the two ends in step.
            while filled < size and (more := self.socket.recv(min(4096, size - filled))):
                filled += len(more)
            raise
        body[:filled] = start
        with memoryview(body) as view:
            while filled < size:
                count = self.socket.recv_into(view[filled:])
                if not count:
                    raise EOFError
                filled += count
        return body


def _with_contents(message: Compute | Computed, change: Callable[[Content], Content]) -> _Message:
    if isinstance(message, Computed):
        return Computed(change(message.content))
    return structs.replace(message, values={number: change(each) for number, each in message.values.items()})


FROM_GUEST: msgpack.Decoder[Any] = msgpack.Decoder(FromGuest)
TO_GUEST: msgpack.Decoder[Any] = msgpack.Decoder(ToGuest)


def encode_text(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def decode_text(data: bytes) -> str:
    return data.decode("utf-8", "surrogatepass")


def transportable(text: str) -> str:
    """Text for a reader, with what UTF-8 cannot hold escaped."""
    return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode()


# Arguments, from a sandbox.
_TEXT, _BYTES, _INTEGER, _HANDLE, _CLASSIFIED, _VALUE, _INSTANCE = range(7)
_INLINE = 256
_MAX_DIGITS = 4096
_decode_handle = msgpack.Decoder(HandleRef).decode


def pack(value: Any, simplify: Callable[[Any], Any]) -> Packed:
    """`simplify` turns any other object into a reference or into simpler data, or raises TypeError."""
    blobs: list[bytes] = []

    def walk(item: Any) -> Any:
        kind = type(item)
        if kind is str:
            if len(item) < _INLINE and item.isascii():
                return item
            blobs.append(encode_text(item))
            return msgpack.Ext(_TEXT, b"")
        if item is None or kind is bool or kind is float:
            return item
        if kind is int:
            return item if -(2**63) <= item < 2**63 else msgpack.Ext(_INTEGER, b"%x" % item)
        if kind is dict:
            return {as_key(walk(key)): walk(each) for key, each in item.items()}
        if kind is list or kind is tuple:
            return [walk(each) for each in item]
        if kind is bytes:
            blobs.append(item)
            return msgpack.Ext(_BYTES, b"")
        if kind is HandleRef:
            return msgpack.Ext(_HANDLE, _encode(item))
        if kind is ClassifiedRef:
            return msgpack.Ext(_CLASSIFIED, b"%x" % item.number)
        if kind is Instance:
            return msgpack.Ext(_INSTANCE, encode_simple([item.name, walk(item.value)]))
        if name := values.name_of(kind):
            return msgpack.Ext(_VALUE, values.encode(name, item))
        return walk(simplify(item))

    structure = encode_simple(walk(value))
    if len(structure) > MAX_STRUCTURE:
        raise ValueError(f"the arguments have too many items: the limit is {MAX_STRUCTURE // 2**20} MiB of them")
    return Packed(structure, blobs)


def unpack(packed: Packed) -> Any:
    """Plain data, with HandleRef, ClassifiedRef and Instance in it."""
    blobs = iter(packed.blobs)  # each is taken once, so none can be multiplied

    def extension(code: int, data: memoryview) -> Any:
        if code == _TEXT:
            return decode_text(next(blobs))
        if code == _BYTES:
            return next(blobs)
        if code == _VALUE:
            return values.decode(bytes(data))
        if code == _HANDLE:
            return _decode_handle(data)
        if code == _INSTANCE:
            return Instance(*msgpack.decode(data, type=tuple[_Name, Any], ext_hook=extension))
        if code in (_INTEGER, _CLASSIFIED) and len(data) <= _MAX_DIGITS:
            number = int(bytes(data), 16)
            return number if code == _INTEGER else ClassifiedRef(number)
        raise ValueError("an integer is too large" if code == _INTEGER else "an unknown kind of value")

    try:
        return msgpack.decode(packed.structure, ext_hook=extension)
    except (msgspec.DecodeError, ValueError, TypeError, StopIteration, RecursionError) as error:
        raise ValueError(f"the arguments cannot be read: {error}") from None


# Results, for a sandbox.
MAKERS: dict[str, Callable[..., Any]] = {}


class Remote:
    """Stands for the object that MAKERS[kind](*parts) gives in the sandbox."""

    __slots__ = ("_parts",)

    def __init__(self, kind: str, *parts: Any) -> None:
        self._parts = (kind, *parts)

    def __reduce__(self) -> tuple[Any, ...]:
        return _make, self._parts


def _make(kind: str, *parts: Any) -> Any:
    return MAKERS[kind](*parts)


def dump(value: Any) -> bytes:
    return pickle.dumps(value, 5)
