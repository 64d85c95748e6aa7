"""Puts a sandbox together from bubblewrap's options. What agent code chose reaches it only as an option's value."""

from __future__ import annotations

import functools
import os
import stat
import subprocess
import sys
import tempfile
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack

from tacit.capabilities.commands import figures
from tacit.capabilities.commands.confined import Confined, Observer, is_supervised
from tacit.capabilities.commands.paths import open_exactly
from tacit.capabilities.commands.process import Launch
from tacit.capabilities.commands.syscalls import refusing_filter
from tacit.capabilities.commands.toolchain import host_path, search
from tacit.capabilities.commands.view import Access
from tacit.workspace.trails import inside

MAX_MOUNTS = 2000
# A mask is an empty file, not /dev/null or a closed one: those stop git, dotenv and every search of the tree.
BLANK = os.path.join(os.path.dirname(os.path.realpath(__file__)), "blank")
_INSTALL = "`sudo apt install bubblewrap` (or `dnf install`, `pacman -S`, `apk add`)"
_OTHERWISE = "To run commands with no confinement instead, the user can set unconfinedCommands."


def find(roots: Collection[str]) -> str:
    """The program, or PermissionError with the way to get it."""
    program = search("bwrap", host_path(roots)) if sys.platform == "linux" else None
    if program is None:
        raise PermissionError(f"commands run under bubblewrap, which is missing. Install it: {_INSTALL}. {_OTHERWISE}")
    options = _options(program)
    if "--bind-fd" not in options or not ("--disable-userns" in options or refusing_filter()):
        raise PermissionError(f"{program} is too old to confine commands. Update it: {_INSTALL}. {_OTHERWISE}")
    return program


@functools.cache
def _options(program: str) -> frozenset[str]:
    asked = subprocess.run([program, "--help"], stdin=subprocess.DEVNULL, capture_output=True, text=True, env={})
    return frozenset(asked.stdout.split())


@functools.cache
def has_overlays(program: str) -> bool:
    """Whether a folder can take writes that go elsewhere. That needs bubblewrap 0.11 and Linux 5.11."""
    if "--tmp-overlay" not in _options(program):
        return False
    with tempfile.TemporaryDirectory() as folder:
        argv = [program, "--unshare-user", "--ro-bind", "/", "/", "--overlay-src", folder, "--tmp-overlay", folder]
        return not subprocess.run([*argv, "true"], stdin=subprocess.DEVNULL, capture_output=True).returncode


class Sandbox(ExitStack):
    """Mounts are laid in the order of the calls. Their descriptors stay open until it is closed."""

    def __init__(
        self, program: str, *, host_network: bool = False, memory: int | None = None, overlays: bool = True
    ) -> None:
        super().__init__()
        self._program, self._overlays = program, overlays
        self._descriptors: list[int] = []
        self._options = ["--unshare-all", "--unshare-user", "--cap-drop", "ALL", "--new-session"]
        self._options += ["--share-net"] if host_network else ["--hostname", "localhost"]
        self._options += ["--size", str(memory)] if memory and "--size" in _options(program) else []
        self._options += ["--perms", "1777", "--tmpfs", "/tmp"]
        self._options += ["--disable-userns"] if "--disable-userns" in _options(program) else []
        self._last: list[str] = []
        self._is_lasting: dict[str, bool] = {}  # by mount: whether what is made below it stays on the host
        self._shows_everything = False
        self._in_memory = ["/tmp", "/dev"]

    def has_overlays(self) -> bool:
        return self._overlays and has_overlays(self._program)

    def lay_out(
        self,
        mounts: Mapping[str, Access],
        pins: Sequence[Collection[str]],
        links: Mapping[str, str],
        stand_in: Callable[[str], str] = lambda path: BLANK,
    ) -> None:
        """`pins` come in layers, so that one which goes astray cannot get in the way of those in another layer."""
        if len(mounts) + sum(map(len, pins)) > MAX_MOUNTS:
            raise PermissionError(
                f"a command here would need more than {MAX_MOUNTS} masks. Hand it a narrower fs, "
                "or ask the user to classify whole folders instead of the files in them."
            )
        for link, text in links.items():
            if not inside(link, mounts):
                self.link(link, text)
        for path, access in mounts.items():
            try:
                if access is Access.MASKED:
                    self.mask(path, stand_in)
                elif access is Access.SCRATCH:
                    self.overlay([path], path)
                else:
                    # A folder cannot be moved while it is a mount point, even a covered one. Covering the pins
                    # keeps the root one mount, so that files can still be renamed from one folder to another.
                    for layer in pins if access is Access.WRITE else ():
                        if own := sorted((pin for pin in layer if inside(pin, [path])), reverse=True):
                            self.bind(path, path, writable=True)
                            self._options += [part for pin in own for part in ("--tmpfs", pin)]
                    self.bind(path, path, writable=access is Access.WRITE)
            except FileNotFoundError:
                continue  # it has been removed since the scan
        if "/" in mounts:
            self._shows_everything = True
            self.scratch("/run")
        # Root would keep its right to write the kernel's settings in /proc, capabilities or not.
        self._options += ["--dev", "/dev", "--proc", "/proc", "--remount-ro", "/proc"]
        for path in figures.emptied():
            self.mask(path)
        for path, content in figures.replaced().items():
            self.replace(path, content)

    def bind(self, source: str, target: str, *, writable: bool = False) -> None:
        """`source` is a real path."""
        self._options += ["--bind-fd" if writable else "--ro-bind-fd", self._pass(open_exactly(source)), target]
        self._is_lasting[target] = writable

    def mask(self, path: str, stand_in: Callable[[str], str] = lambda path: BLANK) -> None:
        if stat.S_ISDIR(os.lstat(path).st_mode):
            self.empty(path)
        else:
            self._options += ["--ro-bind", stand_in(path), path]

    def empty(self, target: str) -> None:
        self._options += ["--tmpfs", target]
        self._last += ["--remount-ro", target]
        self._is_lasting[target] = False

    def scratch(self, target: str) -> None:
        self._options += ["--tmpfs", target]
        self._is_lasting[target] = False
        self._in_memory.append(target)

    def overlay(self, layers: Sequence[str], target: str, upper: tuple[str, str] | None = None) -> None:
        """Writes go to `upper`, which is a folder and a work folder, or else are thrown away. Later layers win."""
        for layer in layers:  # bubblewrap takes these by name
            os.close(open_exactly(layer))
        self._options += [part for layer in layers for part in ("--overlay-src", layer)]
        self._options += ["--overlay", *upper, target] if upper else ["--tmp-overlay", target]
        self._is_lasting[target] = bool(upper)

    def replace(self, path: str, content: bytes) -> None:
        self._options += ["--perms", "0444", "--ro-bind-data", self._data(content), path]

    def link(self, path: str, text: str) -> None:
        self._options += ["--symlink", text, path]

    def _may_make(self, path: str) -> bool:
        """A mount point that was made on the host would be a ghost: an empty file where the user has removed one."""
        while (path := os.path.dirname(path)) not in self._is_lasting and path != "/":
            pass
        return not self._is_lasting.get(path)

    def _pass(self, descriptor: int) -> str:
        self.callback(os.close, descriptor)
        self._descriptors.append(descriptor)
        return str(descriptor)

    def _data(self, content: bytes) -> str:
        if len(content) > 4096:  # a pipe holds that much, and is quicker to make than a file
            with tempfile.TemporaryFile(buffering=0) as file:
                file.write(content)
                file.seek(0)
                return self._pass(os.dup(file.fileno()))
        reading, writing = os.pipe()
        with open(writing, "wb", buffering=0) as pipe:
            pipe.write(content)
        return self._pass(reading)

    def start(self, launch: Launch, observer: Observer, *, freezable: bool = False, sealed: bool = False) -> Confined:
        """The caller must `release` and `close` what it gets."""
        options = [*self._options, *self._last, *(() if self._shows_everything else ("--remount-ro", "/"))]
        if rules := refusing_filter(supervised=is_supervised(), freezable=freezable, sealed=sealed):
            options += ["--seccomp", self._data(rules)]
        options += ["--chdir", launch.cwd]
        options += [part for name, value in launch.env.items() for part in ("--setenv", name, value)]
        self._data(os.fsencode("\0".join([*options, ""])))
        process = Confined(launch, observer, self._may_make)
        try:
            # What is written to a throwaway overlay lies in the root's tmpfs.
            process.spawn(self._program, self._descriptors, self._in_memory + ["/"] * (not self._shows_everything))
        except BaseException:
            process.close()
            raise
        return process
