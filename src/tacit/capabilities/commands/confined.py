"""A process under bubblewrap, and the thread that attends to its system calls."""

from __future__ import annotations

import errno
import functools
import json
import os
import select
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import TypeVar

from tacit.capabilities.commands import supervisor
from tacit.capabilities.commands.linux import is_readable, open_process, send_signal
from tacit.capabilities.commands.members import Members
from tacit.capabilities.commands.process import Launch, Process
from tacit.capabilities.commands.supervisor import Call, Supervisor

T = TypeVar("T")
_INSIDER = os.path.join(os.path.dirname(os.path.realpath(__file__)), "insider.py")


class SetupError(OSError):
    """Bubblewrap did not get as far as the command."""

    def __init__(self, cause: str, *, is_passing: bool = False) -> None:
        super().__init__(f"the command could not be confined, so it did not run ({cause}). `tacit doctor` has the fix.")
        self.cause = cause
        self.is_passing = is_passing  # nothing ran, and the tree may have changed under it: try again


class Observer:
    """What is told of a sandbox, on the thread that attends to it. An exception kills the sandbox."""

    descriptors: Sequence[int] = ()  # when one is readable, `tick` is called early
    follows_changes = False

    def attach(self, process: Confined) -> None:
        """The sandbox exists, and the command has not started."""

    def on_start(self) -> None:
        """Every mount is in place, and the command is about to start."""

    def before_change(self, call: Call) -> int | None:
        """None lets the call go on. Otherwise it is not carried out, and gets this error, 0 or `DISCARD`."""

    def tick(self) -> None:
        """Called after `patience` seconds at most."""

    def patience(self) -> float:
        return 3600.0


@functools.cache
def is_supervised() -> bool:
    """Whether the kernel will hold a command's calls for us."""
    listener = _on_new_thread(lambda: supervisor.listen(changes=False)).result()
    if listener is not None:
        os.close(listener)
    return listener is not None


class Confined(Process):
    """`spawn` makes the sandbox, and `release` lets the command start in it."""

    def __init__(self, launch: Launch, observer: Observer, may_make: Callable[[str], bool]) -> None:
        super().__init__()
        self._launch, self._observer, self._may_make = launch, observer, may_make
        self.failure: BaseException | None = None  # what the observer raised
        self.members: Members | None = None
        self._first = -1  # the sandbox's first process, whose end is the end of all
        self._killing, self._asking = threading.Lock(), threading.Lock()
        self._insider: socket.socket | None = None
        self._started, self._is_over = threading.Event(), threading.Event()
        self._attendant: Future[None] | None = None
        self._has_started = False
        self._said = b""

    def spawn(self, program: str, descriptors: Sequence[int], in_memory: Sequence[str]) -> None:
        """The last of `descriptors` holds bubblewrap's options."""
        self._status, status = map(self._resources.enter_context, socket.socketpair())
        self._gate, gate = map(self._resources.enter_context, socket.socketpair())
        argv = [program, "--die-with-parent", "--json-status-fd", str(status.fileno())]
        argv += ["--block-fd", str(gate.fileno()), "--args", str(descriptors[-1]), "--", *self._launch.argv]
        supervised, passed = is_supervised(), [*descriptors, status.fileno(), gate.fileno()]
        listener: Future[int | None] = Future()
        spawned: Future[None] = Future()

        def be_its_parent() -> None:
            """Bubblewrap dies with the thread that started it, so this one stays until the end."""
            try:
                listener.set_result(supervisor.listen(changes=self._observer.follows_changes) if supervised else None)
                if supervised and listener.result() is None:
                    raise SetupError("the kernel would not hold its system calls")
                # The environment is empty because a command can read it in /proc/1/environ.
                self._spawn(argv, self._launch, pass_fds=passed, env={}, cwd="/")
            except BaseException as error:
                for future in (listener, spawned):
                    if not future.done():
                        future.set_exception(error)
            else:
                spawned.set_result(None)
                self._is_over.wait()

        _on_new_thread(be_its_parent)
        self._attendant = _on_new_thread(lambda: self._attend(listener.result(), spawned))
        with status, gate:
            spawned.result()
        if (pid := self._first_process()) is None:
            return
        with suppress(ProcessLookupError, FileNotFoundError):  # it has failed already, and has said why
            self._first, self.first_pid = self._kept(open_process(pid)), pid
            self.members = Members(self._kept(os.open(f"/proc/{pid}", os.O_PATH)), in_memory)
            with suppress(PermissionError):
                self._resources.callback(_close_in_background, os.open(f"/proc/{pid}/ns/mnt", os.O_RDONLY))
            self._observer.attach(self)

    def release(self) -> None:
        """Returns when the command starts. Raises if it never will."""
        with suppress(ConnectionError):
            self._gate.send(b"\n", socket.MSG_NOSIGNAL)
        while not self._started.wait(None if is_supervised() else 0.001):
            if self.members and self.members.is_ready():
                self._on_start()
        if self.failure or not self._has_started:
            raise self._failure()

    def _failure(self) -> BaseException:
        self.finish()
        os.set_blocking(self.outputs[-1].fileno(), False)
        return self.failure or self._why_not_run((self.outputs[-1].read(2**16) or b"").decode(errors="replace").strip())

    def require_success(self, said: Callable[[], str]) -> None:
        """After `finish`: raise if the program could not be started, or the observer failed. `said` gives stderr."""
        if self.failure:
            raise self.failure
        if b"exit-code" not in self._said:
            raise self._why_not_run(said().strip())

    def _why_not_run(self, said: str) -> OSError:
        for start, path in (("bwrap: execvp", self._launch.argv[0]), ("bwrap: Can't chdir", self._launch.cwd)):
            for number in errno.errorcode if said.startswith(start) else ():
                if said.endswith(f": {os.strerror(number)}"):
                    return OSError(number, os.strerror(number), path)
        return SetupError(said, is_passing=said.startswith("bwrap: ") and not self._has_started)

    def kill(self) -> None:
        with self._killing:
            if self._first >= 0:
                send_signal(self._first, signal.SIGKILL)

    def terminate(self) -> None:
        with self._lock:
            if self.members and not self._is_finished:
                self.members.terminate()

    def freeze(self, frozen: bool) -> None:
        with self._lock:
            if self._is_finished or not self.members:
                return
            if not frozen:
                self.members.thaw()
            elif not self.members.freeze():
                self.kill()
                is_readable(self._first, None)

    def drop_file_events(self) -> None:
        """Empty its inotify queues, which have gone on recording what classified work read and wrote."""
        with self._lock, suppress(ProcessLookupError):
            for name, pid, number in self.members.open_files() if self.members and not self._is_finished else ():
                if name == "anon_inode:inotify":
                    self._ask(f"drain {pid} {number}".encode())

    def freeze_at_once(self, frozen: bool) -> None:
        """For a sealed sandbox, whose processes are one group. It costs one system call, however many they are."""
        with self._killing, suppress(ProcessLookupError):
            if self._first >= 0 and not is_readable(self._first):
                os.killpg(self.first_pid, signal.SIGSTOP if frozen else signal.SIGCONT)

    def new_socket(self, family: int = socket.AF_INET) -> socket.socket:
        """One of the sandbox's own network."""
        return socket.socket(fileno=self._ask(b"socket %d" % family)[0])

    def listen(self, port: int) -> socket.socket:
        """Before `release`."""
        try:
            listener = self.new_socket()
        except OSError as error:
            raise self._failure() if self.has_ended(1) else error from None
        listener.bind(("", port))  # the sandbox has only loopback, which may not be up yet
        listener.listen(128)
        return listener

    def connect(self, port: int) -> socket.socket | None:
        """To a port on the sandbox's own loopback, or None if nothing listens there."""
        for family, address in ((socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1")):
            with suppress(OSError), self.new_socket(family) as connection:
                connection.connect((address, port))
                return socket.socket(fileno=connection.detach())
        return None

    def cover(self, path: str, *, empty: bool) -> None:
        """Make a path read-only, or a folder empty, for the running command."""
        self._ask((b"empty " if empty else b"protect ") + os.fsencode(path))

    def _ask(self, request: bytes) -> list[int]:
        with self._asking:
            if self._first < 0 or is_readable(self._first):
                raise ProcessLookupError(errno.ESRCH, "the command has ended")
            if self._insider is None:
                self._insider, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
                with theirs:
                    argv, silent = [sys.executable, "-I", "-S", _INSIDER, str(self.first_pid)], subprocess.DEVNULL
                    helper = subprocess.Popen(argv, stdin=theirs.fileno(), stdout=silent, stderr=silent, cwd="/")
                self._resources.callback(helper.wait)
                self._resources.enter_context(self._insider)
            try:
                self._insider.send(request)
                answer, descriptors, _, _ = socket.recv_fds(self._insider, 16, 1, socket.MSG_CMSG_CLOEXEC)
            except ConnectionError:
                answer = b""
            if not answer and self._has_started and is_readable(self._first, 1):  # its namespaces go before it does
                raise ProcessLookupError(errno.ESRCH, "the command has ended")
        if not answer:
            raise SetupError("its namespaces could not be joined", is_passing=not self._has_started)
        if answer != b".":
            raise OSError(int(answer), os.strerror(int(answer)))
        return descriptors

    def _attend(self, listener: int | None, spawned: Future[None]) -> None:
        observer, poll, watched = self._observer, select.poll(), False
        calls = None
        if listener is not None:
            calls = Supervisor(listener, self._may_make, self._on_start, observer.before_change)
            poll.register(listener, select.POLLIN)
        try:
            while not spawned.done():  # the thread that spawns is under the filter too
                if dict(poll.poll(0.2)).get(listener or -1, 0) & select.POLLIN and calls:
                    calls.answer()
            if spawned.exception():
                return
            poll.register(self.ended, select.POLLIN)
            while self.ended not in (ready := dict(poll.poll(observer.patience() * 1000 if watched else 1000))):
                if calls and ready.get(calls.listener, 0) & select.POLLIN:
                    calls.answer()
                elif calls and calls.listener in ready:
                    poll.unregister(calls.listener)
                elif watched:
                    observer.tick()
                if self._has_started and not watched:
                    watched = True
                    for descriptor in observer.descriptors:
                        poll.register(descriptor, select.POLLIN)
        except BaseException as error:
            self.failure = error
        finally:
            self.kill()
            self._started.set()
            if calls:
                calls.close()

    def _on_start(self) -> None:
        self._observer.on_start()
        self._has_started = True
        self._started.set()

    def _first_process(self) -> int | None:
        poll = select.poll()
        for descriptor in (self._status.fileno(), self.ended):
            poll.register(descriptor, select.POLLIN)
        while b"\n" not in self._said:
            if self._status.fileno() not in dict(poll.poll()):
                return None
            if not (more := self._status.recv(4096)):
                return None
            self._said += more
        return int(json.loads(self._said.partition(b"\n")[0])["child-pid"])

    def _reap(self) -> int:
        assert self._attendant
        if not hasattr(self, "ended"):
            self._attendant.result()
            return 1
        if self._first < 0:
            self.has_ended(1)  # it is saying why it has failed
            os.killpg(self.pid, signal.SIGKILL)
        else:
            is_readable(self._first, None)
        self._attendant.result()
        self.has_ended(None)
        self._is_over.set()
        with suppress(BlockingIOError):
            self._said += self._status.recv(4096, socket.MSG_DONTWAIT)
        return self._popen.wait()

    def close(self) -> None:
        self.finish()
        with self._killing, self._asking:
            self._first = -1
        super().close()

    def _kept(self, descriptor: int) -> int:
        self._resources.callback(os.close, descriptor)
        return descriptor


def _close_in_background(namespace: int) -> None:
    """Whoever lets go of the mounts last waits while they are taken down, and an overlay's disk is flushed."""
    _on_new_thread(lambda: os.close(namespace))


def _on_new_thread(work: Callable[[], T]) -> Future[T]:
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name="tacit-command", daemon=True).start()
    return future
