"""Moving a large classified file in steps, between which the queue can be frozen, and with one copy in memory."""

from __future__ import annotations

import os

from tacit.contracts.context import Context
from tacit.guest.gathering import gather

STEP = 2**20


def read_paced(context: Context, descriptor: int, size: int) -> bytes:
    def read_step(room: memoryview) -> int:
        pace(context, min(len(room), STEP))
        return os.readv(descriptor, [room[:STEP]])

    return gather(size, read_step)


def write_paced(context: Context, descriptor: int, data: bytes) -> None:
    rest, offset = memoryview(data), 0
    while rest:
        if offset:  # a small file is never left half written while the queue is frozen
            pace(context, STEP)
        written = os.pwrite(descriptor, rest[:STEP], offset)
        rest, offset = rest[written:], offset + written
    with context.on_stop(lambda: None):  # how long the disk takes shows the size, so no call may wait for it
        os.ftruncate(descriptor, offset)
        os.fsync(descriptor)


def pace(context: Context, size: int) -> None:
    context.pace(size)
    if context.time_left() <= 0:
        raise TimeoutError("time ran out")
