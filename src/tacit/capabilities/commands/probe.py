"""Tries bubblewrap for real, for `tacit doctor`."""

from __future__ import annotations

import os
import tempfile
import time
from contextlib import closing, suppress

from tacit.capabilities.commands import bubblewrap, streams
from tacit.capabilities.commands.confined import Observer
from tacit.capabilities.commands.process import Launch
from tacit.capabilities.commands.toolchain import SYSTEM
from tacit.capabilities.commands.view import Access
from tacit.workspace.trails import follow

_SCRIPT = "test ! -s kept/secret && ! mv kept moved 2>/dev/null && echo confined"
# Each setting, the value at which it stops bubblewrap, and the fix.
_SWITCHES = (
    (
        "kernel/apparmor_restrict_unprivileged_userns",
        "1",
        "AppArmor restricts user namespaces. Give {program} a profile with `flags=(unconfined)` and the rule "
        "`userns,` in /etc/apparmor.d/bwrap, and load it with `sudo apparmor_parser -r /etc/apparmor.d/bwrap`.",
    ),
    ("kernel/unprivileged_userns_clone", "0", "Run `sudo sysctl kernel.unprivileged_userns_clone=1`."),
    ("user/max_user_namespaces", "0", "Run `sudo sysctl user.max_user_namespaces=15000`."),
)


def problem() -> str | None:
    """Why commands cannot be confined here, with the fix. None if they can."""
    try:
        program = bubblewrap.find([os.getcwd()])
    except OSError as error:
        return str(error)
    try:
        said = _attempt(program)
    except OSError as error:
        return f"bubblewrap cannot make a sandbox here: {getattr(error, 'cause', error)}. {_fix(program)}"
    if said != "confined\n":
        return (
            "bubblewrap starts, but its masks do not hold on this kernel. Use an ordinary Linux kernel, 5.3 or later."
        )
    return None


def _attempt(program: str) -> str:
    trails = [trail for trail in map(follow, SYSTEM) if trail.exists]
    links = {link: text for trail in trails for link, text in trail.links.items()}
    with tempfile.TemporaryDirectory() as scratch, bubblewrap.Sandbox(program) as sandbox:
        root = os.path.realpath(scratch)
        os.mkdir(f"{root}/kept")
        with open(f"{root}/kept/secret", "w") as file:
            file.write("secret")
        mounts = {trail.real: Access.READ for trail in trails if not trail.links}
        sandbox.lay_out(mounts | {root: Access.WRITE, f"{root}/kept/secret": Access.MASKED}, [[f"{root}/kept"]], links)
        launch = Launch(["/bin/sh", "-c", _SCRIPT], root, {"PATH": "/usr/bin:/bin"})
        with closing(sandbox.start(launch, Observer())) as process:
            process.listen(0).close()
            process.release()
            output, deadline = (streams.Stream(), streams.Stream()), time.monotonic() + 30
            streams.pump(process, output, b"", lambda: deadline - time.monotonic())
            streams.drain(process, output)
            return output[0].text()


def _fix(program: str) -> str:
    for setting, value, fix in _SWITCHES:
        with suppress(OSError), open(f"/proc/sys/{setting}") as file:
            if file.read().strip() == value:
                return fix.format(program=program)
    return (
        "It needs user namespaces. In Docker, start the container with `--security-opt seccomp=unconfined "
        "--security-opt apparmor=unconfined --security-opt systempaths=unconfined`."
    )
