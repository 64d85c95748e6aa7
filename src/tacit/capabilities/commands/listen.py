"""A program that makes a listening socket inside a command's network namespace, and hands it to the broker.

It is a process of its own because only one with a single thread can join a user namespace.
Arguments: a process in the namespace, and the port. Standard input is the socket to answer on.
"""

import _socket  # `socket` would double the time that this takes to start
import ctypes
import fcntl
import os
import sys

_NS_GET_USERNS = 0xB701


def main(pid: str, port: str) -> None:
    libc = ctypes.CDLL(None, use_errno=True)
    network = os.open(f"/proc/{pid}/ns/net", os.O_RDONLY)
    for namespace in (fcntl.ioctl(network, _NS_GET_USERNS), network):
        if libc.setns(namespace, 0):
            sys.exit(f"cannot join the command's namespace: {os.strerror(ctypes.get_errno())}")
    listener = _socket.socket()
    listener.bind(("", int(port)))  # the namespace has only loopback, which may not be up yet
    listener.listen(128)
    descriptor = listener.fileno().to_bytes(4, sys.byteorder)
    _socket.socket(fileno=0).sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, descriptor)])


if __name__ == "__main__":
    main(*sys.argv[1:])
