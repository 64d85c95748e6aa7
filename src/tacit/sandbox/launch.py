"""Starts a template. This imports next to nothing, so that a command can call it before it loads the rest."""

from __future__ import annotations

import os
import socket
import sys

_CONTROL = 3
_MAIN = f"import sys; sys.path[:] = sys.argv[1:]; from tacit.sandbox.template import main; main({_CONTROL})"
_early: list[tuple[int, socket.socket]] = []


def start_early() -> None:
    """Let the next template load while this process does."""
    _early.append(_spawn())


def template() -> tuple[int, socket.socket]:
    """Its pid, and its control socket. It exits when that closes."""
    return _early.pop() if _early else _spawn()


def _spawn() -> tuple[int, socket.socket]:
    ours, theirs = socket.socketpair()
    environment = {
        "PYTHONHASHSEED": "0",  # the same snippet gives the same output
        "MALLOC_ARENA_MAX": "1",  # or each thread of a package would reserve 64 MB of the memory limit
        "TZ": os.environ.get("TZ", ":/etc/localtime"),  # named, it is read once and not at each call
        **dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), "1"),
        # Some interpreters cannot start without it.
        **{name: os.environ[name] for name in ("LD_LIBRARY_PATH", "PYTHONHOME") if name in os.environ},
    }
    with theirs:
        actions: list[tuple[int, int, int] | tuple[int, int, str, int, int]] = [
            (os.POSIX_SPAWN_DUP2, theirs.fileno(), _CONTROL),
            *((os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_RDWR, 0) for stream in range(3)),
        ]
        command = [sys.executable, "-S", "-P", "-X", "utf8", "-c", _MAIN, *_import_path()]
        return os.posix_spawn(sys.executable, command, environment, file_actions=actions, setpgroup=0), ours


def _import_path() -> list[str]:
    """Ours, less the folders where an agent could plant a module for the template to run unconfined."""
    package_folder = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
    installed = tuple(os.path.join(prefix, "") for prefix in (sys.prefix, sys.base_prefix, sys.base_exec_prefix))
    folders = [each for each in sys.path if each.startswith(installed) or each.endswith("-packages")]
    return list(dict.fromkeys([*folders, package_folder]))
