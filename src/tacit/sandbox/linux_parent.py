"""The broker's side of the platform code: who is at the other end of a socket, and who may fork."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import resource
import select
import socket
import struct
import time

_NOTIFY_RECEIVE, _NOTIFY_SEND = 0xC0502100, 0xC0182101
_NOTIFICATION_SIZE = 80
_CONTINUE = 1
_DESCRIPTORS = 2**16


def socket_pair() -> tuple[socket.socket, socket.socket]:
    """Our end, on which the kernel will name the sender, and the sandbox's."""
    ours, theirs = socket.socketpair()
    ours.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
    return ours, theirs


def await_sender(connection: socket.socket, seconds: float) -> int:
    """The pid behind the first message, which stays unread."""
    if not _readable([connection.fileno()], seconds):
        raise EOFError
    data, ancillary, _, _ = connection.recvmsg(1, socket.CMSG_SPACE(12), socket.MSG_PEEK)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 0)
    for _, kind, value in ancillary:
        if data and kind == socket.SCM_CREDENTIALS and (pid := struct.unpack("iII", value)[0]) > 0:
            return int(pid)
    raise EOFError


def permit_fork(gate: int, pid: int, connection: socket.socket, seconds: float) -> bool:
    """Let `pid` fork once, and refuse any other that is asking. False if it dies, or does not ask in time."""
    deadline = time.monotonic() + seconds
    while (left := deadline - time.monotonic()) > 0:
        if _readable([gate, connection.fileno()], left).get(gate) != select.POLLIN:
            break
        notification = bytearray(_NOTIFICATION_SIZE)
        with contextlib.suppress(FileNotFoundError):  # the asker has died meanwhile
            fcntl.ioctl(gate, _NOTIFY_RECEIVE, notification)
            number, asker = struct.unpack_from("QI", notification)
            verdict = (0, _CONTINUE) if asker == pid else (-errno.EPERM, 0)
            fcntl.ioctl(gate, _NOTIFY_SEND, struct.pack("QqiI", number, 0, *verdict))
            if asker == pid:
                return True
    return False


def await_data(connection: socket.socket, seconds: float) -> None:
    if (descriptor := connection.fileno()) >= 0:
        _readable([descriptor], seconds)


def allow_many_descriptors() -> None:
    """Under the usual soft limit of 1,024, one snippet's open files could leave another session no checkpoint."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft < (wanted := min(hard, _DESCRIPTORS)):
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def has_room(connection: socket.socket) -> bool:
    """Whether three quarters of the socket's buffer, well over 64 KiB, are free."""
    poll = select.poll()
    poll.register(connection, select.POLLOUT)
    return bool(poll.poll(0))


def _readable(descriptors: list[int], seconds: float) -> dict[int, int]:
    poll = select.poll()
    for descriptor in descriptors:
        poll.register(descriptor, select.POLLIN)
    return dict(poll.poll(seconds * 1000))
