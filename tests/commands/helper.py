"""Runs agent code with the checker off, so that only the broker and bubblewrap guard."""

import os
import shutil
import socket
import subprocess
import textwrap
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from tacit.capabilities.commands.probe import problem
from tacit.capabilities.commands.watcher import Watcher
from tacit.workspace.history import Log

SECRET = "hunter2-kestrel"
PATIENCE = 60

_PROBLEM = problem()
needs_bubblewrap = pytest.mark.skipif(_PROBLEM is not None, reason=f"needs bubblewrap: {_PROBLEM}")


def needs(program):
    return pytest.mark.skipif(shutil.which(program) is None, reason=f"needs {program}")


def lay_out(root, files):
    for name, text in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        if text.startswith("#!"):
            path.chmod(0o755)


def clear(root):
    """Between the cases of one test, which share a harness because starting one costs more than they do."""
    subprocess.run(["find", root, "-mindepth", "1", "-delete"], check=True)


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


def long_nap():
    """An argument for `sleep` by which a test knows its own processes."""
    return f"120.{uuid.uuid4().int % 10**12}"


def sleepers(nap):
    found = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            if Path(f"/proc/{name}/cmdline").read_bytes() == f"sleep\0{nap}\0".encode():
                found.append(int(name))
    return found


def changed():
    """The paths of each entry of the history, newest first."""
    with Log() as log:
        return [sorted(entry.paths) for entry in log.entries()]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Agent:
    def __init__(self, harness):
        self.harness = harness

    def execute(self, body, programs=("sh",), *, root=".", read_only=False, hosts=None, user=None):
        """`body` has `ex`, and also `fs` unless `root` is None, and `net` if there are `hosts`."""
        scopes, handed = [], ""
        if root is not None:
            scopes.append(f"request_filesystem({root!r}, read_only={read_only}) as fs")
            handed += ", fs=fs"
        if hosts is not None:
            scopes.append(f"request_network({hosts!r}) as net")
            handed += ", net=net"
        scopes.append(f"request_exec({list(programs)!r}{handed}) as ex")
        block = textwrap.indent(textwrap.dedent(body).strip(), "    ")
        return self.harness.execute(f"with {', '.join(scopes)}:\n{block}", user=user)

    def printed(self, *arguments, **scope):
        result = self.execute(*arguments, **scope)
        assert result.status == "ok", result.error
        return result.output

    def error(self, *arguments, **scope):
        result = self.execute(*arguments, **scope)
        assert result.status == "error", result
        return result.error

    def run(self, argv, options="", also=(), **scope):
        """Both streams of a command."""
        body = f"r = ex.run({argv!r}, timeout={PATIENCE}, {options})\nprint(r.stdout + r.stderr, end='')"
        return self.printed(body, [argv[0], *also], **scope)

    def sh(self, script, options="", **scope):
        return self.run(["sh", "-c", script], options, **scope)

    def job(self, number, body, **scope):
        return self.printed(f"job = ex.job({number})\n{textwrap.dedent(body).strip()}", **scope)

    def guards(self):
        return self.harness._conversation.shared(Watcher).listeners

    @contextmanager
    def meanwhile(self, folder, then, first="true", **scope):
        """A command that has run `first`, waits in `folder` during the block, and goes on with `then`."""
        mark = uuid.uuid4().hex
        script = f"{first}; touch {mark}.up; until [ -e {mark}.go ]; do sleep 0.01; done; rm {mark}.*; {then}"
        with ThreadPoolExecutor(1) as pool:
            command = pool.submit(self.sh, script, **scope)
            try:
                wait_until(lambda: (folder / f"{mark}.up").exists() or command.done())
                wait_until(lambda: not any(guard.has_calls_under_way() for guard in self.guards()))
                yield command
            finally:
                (folder / f"{mark}.go").touch()
        command.result()


def talk(service, line):
    service.stdin.write(f"{line}; echo END\n".encode())
    said = b""
    while not said.endswith(b"END\n") and (more := service.stdout.read(4096)):
        said += more
    return said.decode().removesuffix("END\n")
