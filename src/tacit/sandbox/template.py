"""The process that every worker and vault is forked from. It runs no agent code and never sees a secret."""

from __future__ import annotations

import contextlib
import gc
import os
import socket
import sys
import time
from typing import NoReturn

from tacit.guest import imports, link, namespace, wire, worker
from tacit.sandbox import linux

_LAST_DESCRIPTOR = os.sysconf("SC_OPEN_MAX")


def main(descriptor: int) -> NoReturn:
    gc.disable()
    os.closerange(descriptor + 1, _LAST_DESCRIPTOR)  # whatever the server had inherited
    linux.adopt_orphans()
    control = wire.Channel(socket.socket(fileno=descriptor), wire.to_template())
    imports.preload_standard_library()
    with contextlib.suppress(EOFError, ConnectionError):
        confinement = _prepare(control)
        while True:
            request = control.receive(with_descriptors=True)
            connection, lifeline = control.descriptors[:2]
            del control.descriptors[:2]
            # If this fails, the template ends, and the broker starts another.
            if os.fork() == 0:
                _become_sandbox(control, connection, lifeline, confinement, request.checkpoints)
            os.close(connection)
            os.close(lifeline)
    # The server has gone or is closing, and has cut the lifelines. This returns when the last child has died.
    with contextlib.suppress(ChildProcessError):
        os.wait()
    os._exit(0)


def _prepare(control: wire.Channel) -> linux.Confinement:
    setup = control.receive(with_descriptors=True)
    confinement = linux.Confinement(setup.memory_limit_mb)
    ours = set(sys.modules)
    for name in setup.packages:
        try:
            imports.preload_package(name)
        except Exception as error:
            control.send(wire.Ready([], {}, f"allowedImports: {name} cannot be imported: {error}"))
            raise EOFError from None
    packages = {
        name: list(module.__path__)
        for name, module in list(sys.modules.items())
        if name not in ours and "." not in name and name not in sys.stdlib_module_names and hasattr(module, "__path__")
    }
    time.tzset()
    confinement.measure()
    namespace.prepare(setup)
    gc.freeze()  # a collection in a child would otherwise copy every page
    lifeline = control.descriptors.pop()
    if not linux.number_children_apart(lifeline) and not setup.safe_mode:
        confinement.missing.append(
            "pid namespaces are not available, so unchecked code can learn a little about classified work from its "
            "own process id. Allow unprivileged user namespaces, or keep safe mode on."
        )
    os.close(lifeline)
    control.send(wire.Ready(confinement.missing, packages))
    return confinement


def _become_sandbox(
    control: wire.Channel, connection: int, lifeline: int, confinement: linux.Confinement, checkpoints: bool
) -> NoReturn:
    try:
        for descriptor in (control.socket.detach(), *control.descriptors):
            os.close(descriptor)
        linux.hold_lifeline(lifeline)
        # Nothing that a preloaded package left open may stay.
        os.closerange(3, connection)
        os.closerange(connection + 1, linux.LIFELINE)
        os.closerange(linux.LIFELINE + 1, _LAST_DESCRIPTOR)
        worker.connect(connection)
        gate = confinement.limit(checkpoints=checkpoints)
        link.channel.send(wire.Hello(), [] if gate is None else [gate])
        if gate is not None:
            os.close(gate)
        confinement.seal(checkpoints=checkpoints)
        worker.serve(linux.fork_exactly)
    finally:
        os._exit(1)
