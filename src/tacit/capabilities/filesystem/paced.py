"""Moving a large classified file in steps, between which the queue can be frozen, and with one copy in memory."""

from __future__ import annotations

import io
import os
from typing import Any

from tacit.contracts.context import Context

STEP = 2**20


class _Steps(io.RawIOBase):
    def __init__(self, context: Context, descriptor: int) -> None:
        self._context, self._descriptor = context, descriptor

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        step = memoryview(buffer)[:STEP]
        pace(self._context, len(step))
        return os.readv(self._descriptor, [step])


def read_paced(context: Context, descriptor: int, size: int) -> bytes:
    return io.BufferedReader(_Steps(context, descriptor)).read(size)


def write_paced(context: Context, descriptor: int, data: bytes) -> None:
    rest, offset = memoryview(data), 0
    while rest:
        if offset:  # a small file is never left half written while the queue is frozen
            pace(context, STEP)
        written = os.pwrite(descriptor, rest[:STEP], offset)
        rest, offset = rest[written:], offset + written
    os.ftruncate(descriptor, offset)
    os.fsync(descriptor)


def pace(context: Context, size: int) -> None:
    context.pace(size)
    if context.time_left() <= 0:
        raise TimeoutError("time ran out")
