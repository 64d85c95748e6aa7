"""A program that joins a command's namespaces, to do there what the broker asks.

It is a process of its own because only one with a single thread can join a user namespace. Its argument is a process
in the namespaces. Standard input is the socket on which it is asked, with one message for each request.
"""

import _socket  # `socket` would double the time that this takes to start
import ctypes
import fcntl
import os
import sys

_NS_GET_USERNS, _FIONREAD = 0xB701, 0x541B
_PIDFD_OPEN, _PIDFD_GETFD = 434, 438
_READ_ONLY, _REMOUNT, _BIND, _RECURSIVE, _RELATIME = 1, 32, 4096, 16384, 1 << 21
_libc = ctypes.CDLL(None, use_errno=True)


def main(pid: str) -> None:
    broker = _socket.socket(fileno=0)
    network, mounts, pids = (os.open(f"/proc/{pid}/ns/{kind}", os.O_RDONLY) for kind in ("net", "mnt", "pid"))
    for namespace in (fcntl.ioctl(mounts, _NS_GET_USERNS), network):
        if _libc.setns(namespace, 0) and namespace != network:  # a service has the host's network, as we do
            sys.exit(f"cannot join the command's namespace: {os.strerror(ctypes.get_errno())}")
    while request := broker.recv(8192):
        kind, _, value = request.partition(b" ")
        try:
            if kind == b"socket":
                made = _socket.socket(int(value))
                descriptor = made.fileno().to_bytes(4, sys.byteorder)
                broker.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, descriptor)])
                made.close()
                continue
            _check(_libc.setns(pids if kind == b"drain" else mounts, 0))
            {b"drain": _drain, b"empty": _empty, b"protect": _protect}[kind](value)
            broker.send(b".")
        except OSError as error:
            broker.send(b"%d" % (error.errno or 0))


def _protect(path: bytes) -> None:
    _check(_libc.mount(path, path, None, _BIND | _RECURSIVE, None))
    # The kernel refuses to drop any flag that the mount has inherited.
    flags = os.statvfs(path).f_flag
    kept = flags & (os.ST_NOSUID | os.ST_NODEV | os.ST_NOEXEC | os.ST_NOATIME | os.ST_NODIRATIME)
    kept |= _RELATIME if flags & os.ST_RELATIME else 0
    _check(_libc.mount(None, path, None, _BIND | _REMOUNT | _READ_ONLY | kept, None))


def _empty(folder: bytes) -> None:
    _check(_libc.mount(b"tmpfs", folder, b"tmpfs", _READ_ONLY, None))


def _drain(process_and_descriptor: bytes) -> None:
    """Only a child has the namespace's numbers for processes."""
    if child := os.fork():
        os.waitpid(child, 0)
        return
    try:
        pid, number = map(int, process_and_descriptor.split())
        queue = _libc.syscall(_PIDFD_GETFD, _libc.syscall(_PIDFD_OPEN, pid, 0), number, 0)
        if waiting := int.from_bytes(fcntl.ioctl(queue, _FIONREAD, bytes(4)), sys.byteorder):
            os.read(queue, waiting)
    finally:
        os._exit(0)


def _check(result: int) -> None:
    if result:
        raise OSError(ctypes.get_errno(), "")


if __name__ == "__main__":
    main(sys.argv[1])
