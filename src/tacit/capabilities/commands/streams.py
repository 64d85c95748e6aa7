"""Feeds a process, and collects what it says."""

from __future__ import annotations

import codecs
import os
import select
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Protocol

from tacit.capabilities.commands.process import Process

STREAM_LIMIT = 8 * 1024 * 1024
_CHUNK = 256 * 1024
_LOOK_UP_SECONDS = 0.25
_LINE = 200


class Sink(Protocol):
    def add(self, chunk: bytes) -> None: ...


class Stream:
    """Keeps the start of a stream."""

    def __init__(self) -> None:
        self._data = bytearray()
        self._is_cut = False
        self.written_at = 0.0

    def add(self, chunk: bytes) -> None:
        self.written_at = time.monotonic()
        room = STREAM_LIMIT - len(self._data)
        self._data += chunk[:room]
        self._is_cut |= len(chunk) > room

    def __len__(self) -> int:
        return len(self._data)

    def last_line(self) -> str:
        return last_line(self._data[-4 * _LINE :].decode(errors="ignore"))

    def text(self, encoding: str = "utf-8", errors: str = "replace") -> str:
        if not self._is_cut:
            return self._data.decode(encoding, errors)
        whole = codecs.getincrementaldecoder(encoding)("replace").decode(bytes(self._data))  # less half a character
        return f"{whole}\n[truncated: a stream keeps its first {STREAM_LIMIT >> 20} MiB]\n"


def last_line(text: str) -> str:
    return "".join(text[-4 * _LINE :].strip().splitlines()[-1:]).strip()[:_LINE]


def pump(process: Process, sinks: Sequence[Sink], given: bytes | None, goes_on: Callable[[], float]) -> bool:
    """Whether the process ended before `goes_on` said, in seconds, that no time is left.

    The end of its pipes is not awaited, since a child can keep them open. With None given, stdin is left alone.
    """
    poll = select.poll()
    streams = {pipe.fileno(): sink for pipe, sink in zip(process.outputs, sinks, strict=True)}
    for descriptor in (process.ended, *streams):
        poll.register(descriptor, select.POLLIN)
    unsent = memoryview(given or b"")
    if unsent:
        os.set_blocking(process.stdin.fileno(), False)
        poll.register(process.stdin, select.POLLOUT)
    elif given is not None:
        process.stdin.close()
    while (left := goes_on()) > 0:
        for descriptor, _ in poll.poll(min(left, _LOOK_UP_SECONDS) * 1000):
            if descriptor == process.ended:
                return True
            if descriptor not in streams:
                if not (unsent := unsent[send(descriptor, unsent) :]):
                    poll.unregister(descriptor)
                    process.stdin.close()
            elif chunk := os.read(descriptor, _CHUNK):
                streams[descriptor].add(chunk)
            else:
                poll.unregister(descriptor)
    return False


def send(descriptor: int, data: memoryview) -> int:
    try:
        return os.write(descriptor, data[:_CHUNK])
    except BlockingIOError:
        return 0
    except BrokenPipeError:
        return len(data)


def drain(process: Process, sinks: Sequence[Sink]) -> None:
    """Take what the pipes still hold, once the writers have been killed."""
    for pipe, sink in zip(process.outputs, sinks, strict=True):
        os.set_blocking(pipe.fileno(), False)
        with suppress(BlockingIOError):
            for _ in range(STREAM_LIMIT // _CHUNK):  # an unconfined daemon could go on for ever
                if not (chunk := os.read(pipe.fileno(), _CHUNK)):
                    break
                sink.add(chunk)
