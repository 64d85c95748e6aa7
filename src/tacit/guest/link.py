"""The process's one connection to the broker."""

from __future__ import annotations

import gc
import pickle
import socket
from _thread import RLock
from collections.abc import Callable
from os import sched_yield
from time import monotonic
from typing import Any, cast

from tacit.guest import wire

_AWAKE = 0.0003  # seconds
_PEEK = int(socket.MSG_PEEK | socket.MSG_DONTWAIT)
channel = cast(wire.Channel, None)  # set as the process starts
# False between snippets, when a stray finalizer must not speak out of turn.
active = False
in_vault = False
turn = RLock()  # a package's threads read files too
dropped_streams: list[int] = []
before_request: list[Callable[[], None]] = []


def fall_silent() -> None:
    """Once another thread's exchange has ended."""
    global active
    with turn:
        active = False


def tell(message: Any) -> None:
    if active:
        _exchange(message, reply=False)


def request(message: Any) -> Any:
    """The broker's answer, or the exception that it gave."""
    if not active:
        raise PermissionError("no snippet is running")
    for prepare in before_request:
        prepare()
    while dropped_streams:
        tell(wire.Drop(dropped_streams.pop()))
    answer = _exchange(message, reply=True)
    if type(answer) is wire.Reply:
        return pickle.loads(answer.value)
    raise pickle.loads(answer.error)


def _exchange(message: Any, *, reply: bool) -> Any:
    _need_stack(3)
    # A finalizer that ran in the middle could take this message's reply for its own.
    collecting = gc.isenabled()
    gc.disable()
    try:
        with turn:
            if not active:
                raise PermissionError("no snippet is running")
            channel.send(message)
            if not reply:
                return None
            _stay_awake()
            return channel.receive()
    finally:
        if collecting:
            gc.enable()


def _stay_awake() -> None:
    """Most replies come sooner than a sleeping core wakes."""
    until = monotonic() + _AWAKE
    while monotonic() < until:
        try:
            channel.socket.recv(1, _PEEK)
            return
        except BlockingIOError:
            sched_yield()


def _need_stack(frames: int) -> None:
    """Raise RecursionError now, rather than between a message and its reply."""
    if frames:
        _need_stack(frames - 1)
