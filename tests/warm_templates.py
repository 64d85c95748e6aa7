"""Forks templates from a process that has done their imports, which would be half the cost of a short test."""

import os
import socket
import threading
from unittest import mock

from tacit.sandbox import launch
from tacit.sandbox.linux import libc

_ADOPT_ORPHANS = 36  # PR_SET_CHILD_SUBREAPER

# The process in the middle exits, so that the test's process adopts the template and can wait for it, as a server does.
_FORKER = """
import sys
sys.path[:] = sys.argv[1:]
from tacit.sandbox import template
import os, socket

template.imports.preload_common_modules()
requests = socket.socket(fileno=3)
while control := socket.recv_fds(requests, 1, 1)[1]:
    if os.fork() == 0:
        if (pid := os.fork()) == 0:
            os.setpgid(0, 0)
            template.main(os.dup2(control[0], requests.detach()))
        requests.send(b"%d" % pid)
        os._exit(0)
    os.close(control[0])
    os.wait()
    requests.send(b"\\n")
"""


class WarmTemplates:
    def __init__(self):
        with mock.patch.object(launch, "_MAIN", _FORKER):
            self._pid, self._requests = launch.template()
        self._lock = threading.Lock()

    def template(self):
        ours, theirs = socket.socketpair()
        with self._lock, theirs, self._requests.makefile() as replies:
            libc.prctl(_ADOPT_ORPHANS, 1, 0, 0, 0)
            try:
                socket.send_fds(self._requests, [b"."], [theirs.fileno()])
                return int(replies.readline()), ours
            finally:
                libc.prctl(_ADOPT_ORPHANS, 0, 0, 0, 0)

    def close(self):
        self._requests.close()
        os.waitpid(self._pid, 0)
