"""Runs one classified computation in a process of its own."""

from __future__ import annotations

import io
import itertools
import pickle
from typing import Any

from tacit.broker.arguments import Arguments
from tacit.broker.call import Call
from tacit.broker.classified import Cell, Content, Plain, Store
from tacit.broker.exports import answer, export_data
from tacit.broker.scopes import Scopes
from tacit.contracts.declare import Catalog
from tacit.guest import wire
from tacit.sandbox.group import LOST
from tacit.sandbox.pool import Pool

_STEP = 2**20


def compute(catalog: Catalog, pool: Pool, task: bytes, cells: dict[int, Cell], call: Call) -> Content:
    def serve(message: wire.Invoke | wire.Load) -> Any:
        if isinstance(message, wire.Load):
            return pool.library.load(message.kind, message.name)
        return _call_pure(call, catalog, message)

    # A failed input takes a vault like any other, or the kernel's counters would tell how many had failed.
    values = {number: _for_vault(catalog, cell.content, call) for number, cell in cells.items()}
    with call.on_stop(lambda: None):  # no call has to wait for this
        group = pool.take(vault=True)
    group.channel.max_content = call.config.memory_limit_mb * 2**20
    try:
        with call.on_stop(group.interrupt), call.on_freeze(group.freeze):
            group.channel.send(wire.Compute(task, values, call.mirrors))
            while isinstance(message := group.channel.receive(), wire.Invoke | wire.Load):
                group.channel.send(answer(catalog, call.conversation.redact, serve, message))
        if not isinstance(message, wire.Computed):
            raise wire.ProtocolError("a message that a vault may not send")
        return message.content
    except LOST:
        return wire.Failed("it ran out of time" if call.time_left() <= 0 else "its process ended without a result")
    finally:
        pool.discard(group)


def _call_pure(call: Call, catalog: Catalog, message: wire.Invoke) -> Any:
    """All that a vault can do. It touches none of the worker's tables, so the worker cannot notice it."""
    operation = catalog.api.functions.get(message.operation) if message.receiver is None else None
    if operation is None or not operation.pure:
        raise PermissionError(f"{message.operation} cannot be used inside map: the function must be pure")
    arguments = Arguments(catalog, Scopes(itertools.count()), Store(0)).bind(operation, message.arguments)
    home: Any = catalog.homes[operation.name]
    return export_data(catalog, catalog.implementations["", operation.name](home(call), **arguments))


class _PacedBuffer(io.BytesIO):
    def __init__(self, call: Call) -> None:
        self._call = call

    def write(self, data: Any, /) -> int:
        whole = memoryview(data)
        for start in range(0, len(whole), _STEP):
            self._call.pace(len(step := whole[start : start + _STEP]))
            super().write(step)
        return len(whole)


def _for_vault(catalog: Catalog, content: Content, call: Call) -> wire.Content:
    if isinstance(content, Plain):  # which can be a folder of large files
        pickle.dump(export_data(catalog, content.value), buffer := _PacedBuffer(call), pickle.HIGHEST_PROTOCOL)
        return wire.Pickled(buffer.getvalue(), "")
    return wire.Failed(content.reason, inherited=True) if isinstance(content, wire.Failed) else content
