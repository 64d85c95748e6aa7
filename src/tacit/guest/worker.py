"""The main loop of a confined process: it runs snippets, forks checkpoints, or does one classified computation."""

from __future__ import annotations

import ast
import decimal
import gc
import os
import random
import socket
import sys
from typing import Any, NoReturn

from tacit.guest import classified, link, output, pickling, proxies, refinements, tracebacks, wire

_MAX_SHOWN = 2**20
_fork = os.fork


def connect(descriptor: int) -> None:
    link.channel = wire.Channel(socket.socket(socket.AF_UNIX, socket.SOCK_STREAM, 0, descriptor), wire.TO_GUEST)


def serve() -> NoReturn:
    vars(os)["fork"] = _refuse_fork
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()  # or every process would repeat the template's numbers
    while True:
        message = link.channel.receive(with_descriptors=True)
        if isinstance(message, wire.Run):
            link.channel.send(_run(message))
        elif isinstance(message, wire.Checkpoint):
            _checkpoint(link.channel.descriptors.pop())
        else:
            link.channel.send(wire.Computed(_compute(message)))
            os._exit(0)


def _refuse_fork() -> NoReturn:
    # The broker would never permit it, so the real one would only hang.
    raise PermissionError("a snippet cannot start a process: use request_exec")


def _checkpoint(descriptor: int) -> None:
    """The copy waits on a socket of its own, until the broker kills it or gives it the next snippet."""
    numbers = random.getstate()
    try:
        if _fork() == 0:
            random.setstate(numbers)
            link.channel.socket.close()
            connect(descriptor)
            link.channel.send(wire.Hello())
            return
    except OSError:
        pass  # the broker sees the socket close
    os.close(descriptor)


def _run(message: wire.Run) -> wire.Done:
    value = error = None
    output.stdout.reset(mirror=message.mirror)
    classified.masked = None
    reserve = bytes(2**22)  # untouched, so free: room to report a MemoryError in
    link.active = True
    gc.enable()
    try:
        value = _evaluate(wire.decode_text(message.code), mirror=message.mirror)
    except BaseException as raised:
        del reserve
        error = tracebacks.describe(raised)
    gc.disable()
    output.stdout.flush()
    link.active = False
    proxies.end_scopes()
    return wire.Done(value, error, classified.live_numbers())


def _evaluate(source: str, *, mirror: bool) -> str | None:
    """The repr of the last expression, as a notebook would show it."""
    filename = tracebacks.begin(source)
    tree = refinements.instrument(ast.parse(source, filename))
    if mirror:
        output.instrument(tree)
    last = tree.body[-1] if tree.body else None
    final = None
    if isinstance(last, ast.Expr):
        tree.body.pop()
        final = compile(ast.Expression(last.value), filename, "eval", dont_inherit=True)
    namespace = vars(sys.modules["__main__"])
    exec(compile(tree, filename, "exec", dont_inherit=True), namespace)
    value = eval(final, namespace) if final else None
    return None if value is None else wire.transportable(repr(value)[: wire.MAX_OUTPUT + 1])


def _compute(message: wire.Compute) -> wire.Content:
    link.active = link.in_vault = True
    gc.enable()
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
        text = str(value)
    except BaseException as error:
        text = f"<cannot be shown: {tracebacks.summary(error)}>"
    return wire.transportable(text if len(text) <= _MAX_SHOWN else text[:_MAX_SHOWN] + " [cut]")
