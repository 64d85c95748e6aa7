"""The main loop of a confined process: it runs snippets, forks checkpoints, or does one classified computation."""

from __future__ import annotations

import ast
import contextlib
import decimal
import gc
import marshal
import mmap
import os
import pickle
import socket
import sys
from collections.abc import Callable
from types import CodeType
from typing import Any, NoReturn

from tacit.guest import (
    classified,
    data,
    large_text,
    link,
    output,
    pickling,
    proxies,
    refinements,
    rehearsal,
    tracebacks,
    wire,
)
from tacit.guest.disk import places

_MAX_SHOWN = 2**20
# Address space to report a MemoryError in. Never touched, so it costs nothing.
_reserve = mmap.mmap(-1, 2**22, mmap.MAP_PRIVATE)
# The statements, and the last expression, whose value a notebook would show.
_Compiled = tuple[CodeType, CodeType | None]
_has_met_where = False


def connect(descriptor: int) -> None:
    link.channel = wire.Channel(socket.socket(socket.AF_UNIX, socket.SOCK_STREAM, 0, descriptor), wire.TO_GUEST)


def serve(fork: Callable[[], int]) -> NoReturn:
    vars(os)["fork"] = _refuse_fork
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()  # or every process would repeat the template's numbers
    prepared: tuple[wire.Run, _Compiled] | None = None
    while True:
        message = link.channel.receive(with_descriptors=True)
        if isinstance(message, wire.Prepare):
            with contextlib.suppress(Exception):  # the Run will meet it again, and report it
                if _needs_instruments(message.run):
                    prepared = message.run, _compile(message.run)
                rehearsal.rehearse()
        elif isinstance(message, wire.Run):
            same = prepared and (prepared[0].code, prepared[0].mirror) == (message.code, message.mirror)
            link.channel.send(_run(message, prepared[1] if prepared and same else None))
            prepared = None
        elif isinstance(message, wire.Checkpoint):
            _checkpoint(fork, link.channel.descriptors.pop())
        else:
            content = _compute(message)
            link.fall_silent()
            link.channel.send(wire.Computed(content))
            os._exit(0)


def _refuse_fork() -> NoReturn:
    # The broker would never permit it, so the real one would only hang.
    raise PermissionError("a snippet cannot start a process: use request_exec")


def _checkpoint(fork: Callable[[], int], descriptor: int) -> None:
    """The copy waits on a socket of its own, until the broker kills it or gives it the next snippet."""
    if fork() != 0:
        os.close(descriptor)  # so if the fork has failed, the broker sees the socket close
        return
    link.channel.socket.close()
    connect(descriptor)
    link.channel.send(wire.Hello())


def _run(message: wire.Run, compiled: _Compiled | None) -> wire.Done:
    value = error = packed = result = None
    output.stdout.reset(mirror=message.mirror)
    classified.masked = None
    link.active = True
    gc.enable()
    try:
        try:
            body, last = compiled or _compile(message)
        finally:
            tracebacks.begin(wire.decode_text(message.code))
        namespace = vars(sys.modules["__main__"])
        if message.inputs:
            namespace.update(pickle.loads(message.inputs))
        result = _execute(body, last, namespace)
        value = None if result is None else wire.transportable(repr(result)[: wire.MAX_OUTPUT + 1])
        packed = data.packed_or_none(result) if message.data else None
    except BaseException as raised:
        _reserve.close()
        error = tracebacks.describe(raised)
    gc.disable()
    output.stdout.flush()
    link.fall_silent()
    proxies.end_scopes()
    number = result._number if type(result) is classified.Classified else 0
    return wire.Done(value, error, classified.live_numbers(), packed, number)


def _execute(body: CodeType, last: CodeType | None, namespace: dict[str, Any]) -> Any:
    try:
        exec(body, namespace)
        return eval(last, namespace) if last else None
    except SystemExit as leaving:
        if leaving.code in (None, 0):
            return None
        raise
    finally:
        places.leave_all()


def _needs_instruments(message: wire.Run) -> bool:
    """No annotation can hold a Where until some snippet has named it. Compiled code has its names normalised."""
    global _has_met_where
    _has_met_where |= b"Where" in message.code or b"Where" in message.compiled
    return _has_met_where or message.mirror


def _compile(message: wire.Run) -> _Compiled:
    filename = tracebacks.next_filename()
    if not _needs_instruments(message) and message.compiled:
        body, shown = marshal.loads(message.compiled)
        return _renamed(body, filename), shown and _renamed(shown, filename)
    tree = refinements.instrument(ast.parse(wire.decode_text(message.code), filename))
    if message.mirror:
        output.instrument(tree)
    last = None
    if tree.body and isinstance(statement := tree.body[-1], ast.Expr):
        tree.body.pop()
        last = compile(ast.Expression(statement.value), filename, "eval", dont_inherit=True)
    return compile(tree, filename, "exec", dont_inherit=True), last


def _renamed(code: CodeType, filename: str) -> CodeType:
    constants = [_renamed(each, filename) if type(each) is CodeType else each for each in code.co_consts]
    return code.replace(co_filename=filename, co_consts=tuple(constants))


def _compute(message: wire.Compute) -> wire.Content:
    link.active = link.in_vault = True
    gc.enable()
    if any(isinstance(each, wire.Text) and len(each.data) > large_text.LARGE for each in message.values.values()):
        large_text.install()
    try:
        values = {number: classified.holding(content) for number, content in message.values.items()}
        arithmetic, operation, arguments = pickling.loads(message.task, values.__getitem__)
        decimal.setcontext(arithmetic)
        content = classified.evaluate(operation, arguments)
    except BaseException as error:
        return wire.Failed(tracebacks.summary(error))
    if message.mirror and isinstance(content, wire.Pickled):
        content.shown = _shown(content)
    return content


def _shown(content: wire.Pickled) -> str:
    try:
        value: Any = classified.value_of(content)
        text = (
            value.to_string(max_rows=200)
            if hasattr(type(value), "to_string") and hasattr(value, "axes")
            else str(value)
        )
    except BaseException as error:
        text = f"<cannot be shown: {tracebacks.summary(error)}>"
    return wire.transportable(text if len(text) <= _MAX_SHOWN else text[:_MAX_SHOWN] + " [cut]")
