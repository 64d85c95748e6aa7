"""Who serves a path: the innermost `request_filesystem` block, or the kernel.

The kernel has only Python's own installation, to read, and the process's temporary folder.
"""

from __future__ import annotations

import errno
import os
import posix
import sys
from collections.abc import Callable
from typing import Any

from tacit.guest import link, proxies

SCRATCH = "/tacit-tmp"
_installation: tuple[str, ...] = ()  # each with a slash at its end
_directory: str | None = None  # None until the template is ready, while its own imports are all that runs
_changed_directory = ""  # by chdir, until the block or the snippet ends
_blocks: list[Block] = []


class Block:
    """A `with request_filesystem(...)` block."""

    def __init__(self, handle: proxies.Handle) -> None:
        self.handle = handle
        self.outer_directory = _changed_directory
        self.closers: dict[int, Callable[[], object]] = {}  # of the files that are open, by descriptor
        self.failures: list[Exception] = []  # that no code was there to catch
        self._remote = proxies.Remote(handle._ref)

    @property
    def root(self) -> str:
        return str(self._remote.constant("root"))

    def call(self, operation: str, shown: tuple[Any, ...] = (), /, **arguments: Any) -> Any:
        """An error names the paths in `shown`, as the caller wrote them."""
        try:
            return self._remote(f"os_{operation}", **arguments)
        except OSError as error:
            if shown and error.filename is not None:
                error.filename = os.fspath(shown[0])
                if len(shown) > 1:
                    error.filename2 = os.fspath(shown[1])
            raise


def start(directory: str, installation: list[str]) -> None:
    global _directory, _installation
    _directory, _installation = directory, tuple(f"{path}/" for path in installation)
    proxies.on_open.append(_enter)
    proxies.on_close.append(_leave)


def _enter(handle: proxies.Handle) -> None:
    if handle._ref.type == "FileSystem":
        _blocks.append(Block(handle))
        change_directory("")


def _leave(handle: proxies.Handle) -> None:
    for block in [each for each in _blocks if each.handle is handle]:
        if block is _blocks[-1]:
            change_directory(block.outer_directory)
        _blocks.remove(block)
        _close_files(block)


def leave_all() -> None:
    """At a snippet's end, a generator can still be inside a block."""
    change_directory("")
    while _blocks:
        _close_files(_blocks.pop())


def _close_files(block: Block) -> None:
    """What is still in a buffer is written. One file's failure does not cost the others theirs."""
    while block.closers:
        try:
            block.closers.popitem()[1]()
        except Exception as error:
            block.failures.append(error)
    if block.failures:
        raise block.failures[0]


def block_of(scope: int) -> Block:
    for block in _blocks:
        if block.handle._ref.scope == scope:
            return block
    raise ended("this entry")


def ended(what: str) -> PermissionError:
    if link.in_vault:
        return PermissionError(f"{what} cannot be used inside map: the function must be pure")
    return PermissionError(f"{what} is used after its scope has ended. Request it again, or keep plain data.")


def working_directory() -> str:
    return _changed_directory or first_directory()


def first_directory() -> str:
    return (_blocks[-1].root if _blocks else _directory) or posix.getcwd()


def change_directory(path: str) -> None:
    global _changed_directory
    _changed_directory = path


def locate(path: Any, *, changing: bool = False, dir_fd: int | None = None) -> tuple[Block | None, Any]:
    """The block that serves a path, or None for the kernel, and the path to give it."""
    if _directory is None or dir_fd is not None:  # only the kernel gives descriptors of folders
        return None, path
    text = os.fsdecode(path)
    if "\0" in text:
        raise ValueError("embedded null byte")
    if not text:
        return None, path
    if _changed_directory:
        path = text = os.path.join(_changed_directory, text)
    if text.startswith("/"):
        folder = os.path.normpath(text) + "/"
        if folder.startswith((f"{SCRATCH}/", "/dev/null/")) or (not changing and _is_installed(folder)):
            return None, path
        if link.in_vault and folder.startswith("/tmp/"):
            return None, SCRATCH + folder[4:-1]
    if link.in_vault:
        raise PermissionError(
            f"{text!r} cannot be used inside map: the function must be pure. Work in memory, or use tempfile."
        )
    if not _blocks:
        raise PermissionError(f'{text!r} can be reached only inside a `with request_filesystem("."):` block')
    if text.endswith("/") and os.path.isfile(text.rstrip("/")):  # the broker would drop the slash
        raise OSError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), os.fspath(path))
    return _blocks[-1], text


def _is_installed(folder: str) -> bool:
    """A root inside the installation is covered there."""
    return folder.startswith(_installation) and not any(
        folder.startswith(root := f"{block.root}/") and root.startswith(_installation) for block in _blocks[-1:]
    )


def asker() -> str:
    """The package on whose behalf the standard library is at work, or "__main__" for agent code."""
    frame: Any = sys._getframe(1)
    while frame:
        name = str(frame.f_globals.get("__name__", "")).partition(".")[0]
        if name != "tacit" and name not in sys.stdlib_module_names:
            return name
        frame = frame.f_back
    return "__main__"


def is_on_the_way(path: Any) -> bool:
    """Whether this is a folder above the root or the installation, which resolving a path inside them passes."""
    text = os.fsdecode(path)
    folder = os.path.join(os.path.normpath(text), "")
    inside = [f"{block.root}/" for block in _blocks[-1:]]
    if not text.startswith("/") or folder.startswith(tuple(inside)):
        return False
    return any(each.startswith(folder) and each != folder for each in (*inside, *_installation))
