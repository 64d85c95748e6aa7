"""The process that every worker and vault is forked from. It runs no agent code and never sees a secret."""

# ruff: noqa: E402

from __future__ import annotations

from tacit.guest import disk

disk.install()

import contextlib
import gc
import os
import select
import signal
import socket
import sys
import time
from typing import NoReturn

from msgspec import msgpack

from tacit.guest import imports, link, namespace, wire, worker
from tacit.guest.disk.places import SCRATCH
from tacit.sandbox import linux, mounts
from tacit.sandbox.messages import Fork, Importing, Ready, Setup
from tacit.sandbox.syscalls import LIFELINE

_LAST_DESCRIPTOR = os.sysconf("SC_OPEN_MAX")
_REPLY_SECONDS = 0.001
_FROM_BROKER = msgpack.Decoder(Setup | Fork)
_ENVIRONMENT = {
    "HOME": "/no-home",  # libraries expect the name, and `~/notes.txt` must not quietly go to the temporary folder
    **dict.fromkeys(("TMPDIR", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "MPLCONFIGDIR"), SCRATCH),
    "MPLBACKEND": "agg",
    "JOBLIB_MULTIPROCESSING": "0",
    # Arrow's own allocators reserve gigabytes, and one of them starts a thread as it loads.
    "ARROW_DEFAULT_MEMORY_POOL": "system",
    "JE_ARROW_MALLOC_CONF": "background_thread:false",
}
_NO_SECCOMP = (
    "seccomp is not available ({}), so the kernel cannot confine snippets. Run Tacit on Linux with libseccomp "
    "(Debian: apt install libseccomp2)"
)
_NO_MOUNTS = (
    "mount namespaces are not available ({}), so packages cannot read their own data files or make temporary ones"
)
_NO_PIDS = "pid namespaces are not available, so unchecked code can learn about classified work from its own process id"
_ALLOW_NAMESPACES = "Allow unprivileged user namespaces"


class _Refusal(Exception):
    pass


def main(descriptor: int) -> NoReturn:
    gc.disable()
    os.closerange(descriptor + 1, _LAST_DESCRIPTOR)  # whatever the server had inherited
    os.environ.update(_ENVIRONMENT)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # or a library would want a pipe, to pass Ctrl-C to its threads
    control = wire.Channel(socket.socket(fileno=descriptor), _FROM_BROKER)
    imports.preload_common_modules()
    with contextlib.suppress(EOFError, ConnectionError):
        try:
            _Template(control).serve()
        except _Refusal as refusal:
            control.send(Ready(failure=str(refusal)))
    # The server has gone or is closing, and has cut the lifelines. This returns when the last child has died.
    with contextlib.suppress(ChildProcessError):
        os.wait()
    os._exit(0)


class _Template:
    def __init__(self, control: wire.Channel) -> None:
        self._control = control
        self._setup = control.receive(with_descriptors=True)
        self._ready = Ready()
        try:
            self._prepare(self._setup)
        except _Refusal:
            raise
        except Exception as error:
            raise _Refusal(f"the sandbox did not start: {type(error).__name__}: {error}") from None

    def _prepare(self, setup: Setup) -> None:
        self._limits = linux.Limits(setup.memory_limit_mb, late_libraries=bool(setup.packages))
        self._filters = self._seccomp()
        time.tzset()
        namespace.prepare(setup)
        self._view = self._enter_view()
        if setup.preload:
            self._import_packages()
        if self._view:
            self._view.lock()
        else:
            imports.serve_from_broker()
        if self._filters:
            self._filters.compile(files=bool(self._view), threads=bool(setup.packages))
        namespace.finish(setup, self._view.visible if self._view else [])
        self._limits.measure()
        gc.freeze()  # a collection in a child would otherwise copy every page

    def serve(self) -> None:
        control = self._control
        lifeline, for_vaults = control.descriptors
        control.descriptors.clear()
        # A twin forks the vaults. In one pid namespace, a worker's pid would show how far classified work had come.
        if is_twin := os.fork() == 0:
            control.socket.close()
            control = wire.Channel(socket.socket(fileno=for_vaults), _FROM_BROKER)
        else:
            os.close(for_vaults)
        linux.adopt_orphans()
        apart = linux.number_children_apart(lifeline)
        os.close(lifeline)
        if not is_twin:
            if not apart and not self._setup.safe_mode:
                self._lack(f"{_NO_PIDS}. {_ALLOW_NAMESPACES}, or keep safe mode on")
            control.send(self._ready)
        fork = os.fork if self._setup.preload else linux.fork_plainly
        while True:
            request = control.receive(with_descriptors=True)
            connection, lifeline = control.descriptors[:2]
            del control.descriptors[:2]
            if not request.scratch:  # a spare, whose fork must not take the processor from the reply that is on its way
                select.select([control.socket], [], [], _REPLY_SECONDS)
            # If this fails, the template ends, and the broker starts another.
            if fork() == 0:
                self._become_sandbox(control, connection, lifeline, request)
            os.close(connection)
            os.close(lifeline)

    def _lack(self, layer: str) -> None:
        if not self._setup.may_be_unconfined:
            raise _Refusal(f"{layer}. To run without that protection, set unconfinedSnippets")
        self._ready.missing.append(f"{layer}.")

    def _seccomp(self) -> linux.Filters | None:
        try:
            filters = linux.Filters()
        except (ImportError, OSError, RuntimeError) as error:
            self._lack(_NO_SECCOMP.format(error))
            return None
        self._ready.has_seccomp = True
        return filters

    def _enter_view(self) -> mounts.View | None:
        """Without one, the filter lets no file be opened at all, so this is no layer of protection."""
        setup = self._setup
        try:
            view = mounts.View(setup.hidden, setup.memory_limit_mb, with_packages=bool(setup.packages))
        except OSError as error:
            if setup.packages:
                self._ready.missing.append(f"{_NO_MOUNTS.format(error.strerror)}. {_ALLOW_NAMESPACES}.")
            os.chdir("/")
            imports.preload_extension_modules()
            return None
        self._ready.sees_installation = True
        return view

    def _import_packages(self) -> None:
        ours = set(sys.modules)
        for name in self._setup.packages:
            self._control.send(Importing(name))
            try:
                imports.preload_package(name, with_extensions=not self._view)
            except BaseException as error:
                raise _Refusal(f"allowedImports: {name} cannot be imported: {error}") from None
            if not self._limits.is_one_thread():
                raise _Refusal(
                    f"allowedImports: {name} cannot work in the sandbox: importing it leaves a thread running, "
                    "which a fork does not copy. Run it as a command"
                )
        for name, module in [] if self._view else list(sys.modules.items()):
            if name not in ours and "." not in name and name not in sys.stdlib_module_names:
                self._ready.packages[name] = list(getattr(module, "__path__", ()))

    def _become_sandbox(self, control: wire.Channel, connection: int, lifeline: int, request: Fork) -> NoReturn:
        checkpoints = request.checkpoints
        try:
            control.socket.detach()
            linux.hold_lifeline(lifeline)
            # Nothing that the template or a preloaded package left open may stay.
            os.closerange(3, connection)
            os.closerange(connection + 1, LIFELINE)
            os.closerange(LIFELINE + 1, _LAST_DESCRIPTOR)
            worker.connect(connection)
            if self._view and request.scratch:
                self._view.make_scratch()
            self._limits.apply(dumpable=checkpoints)
            gate = self._filters.load_gate() if self._filters and checkpoints else None
            link.channel.send(wire.Hello(), [] if gate is None else [gate])
            if gate is not None:
                os.close(gate)
            if self._filters:
                self._filters.seal(checkpoints=checkpoints)
            worker.serve(linux.fork_checkpoint)
        finally:
            os._exit(1)
