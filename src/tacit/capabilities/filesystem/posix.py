"""What the sandbox builds `open`, `os`, `pathlib` and `shutil` on. As in POSIX, none of these makes parents."""

from __future__ import annotations

from tacit.capabilities.filesystem import descriptors, moving, walking, writing
from tacit.capabilities.filesystem.boundary import Boundary
from tacit.contracts.capability import hidden


class PosixOperations:
    """The hidden half of `FileSystem`."""

    def __init__(self, scope: Boundary) -> None:
        self.scope = scope
        self._open = descriptors.OpenFiles(scope)

    @hidden
    def os_stat(self, path: str, follow: bool = True) -> list[int]:
        return descriptors.status_of(self.scope, self.scope.spell(path), follow=follow)

    @hidden
    def os_scandir(self, path: str) -> list[tuple[str, int]]:
        return walking.scan_folder(self.scope, self.scope.spell(path))

    @hidden
    def os_readlink(self, path: str) -> str:
        return descriptors.read_link(self.scope, self.scope.spell(path))

    @hidden
    def os_realpath(self, path: str) -> str:
        return descriptors.real_path(self.scope, self.scope.spell(path))

    @hidden
    def os_access(self, path: str, mode: int) -> bool:
        return descriptors.may_access(self.scope, self.scope.spell(path), mode)

    @hidden
    def os_open(self, path: str, flags: int, mode: int = 0o666) -> int:
        return self._open.open(self.scope.spell(path), flags, mode)

    @hidden
    def os_read(self, handle: int, offset: int, size: int) -> bytes:
        return self._open.read(handle, offset, size)

    @hidden
    def os_write(self, handle: int, offset: int, data: bytes) -> int:
        return self._open.write(handle, offset, data)

    @hidden
    def os_truncate(self, handle: int, size: int) -> None:
        self._open.truncate(handle, size)

    @hidden
    def os_fstat(self, handle: int) -> list[int]:
        return self._open.status(handle)

    @hidden
    def os_close(self, handle: int) -> None:
        self._open.close(handle)

    @hidden
    def os_mkdir(self, path: str, mode: int = 0o777) -> None:
        writing.make_folder(self.scope, self.scope.spell(path), mode, parents=False, exist_ok=False)

    @hidden
    def os_rmdir(self, path: str) -> None:
        writing.remove_folder(self.scope, self.scope.spell(path))

    @hidden
    def os_unlink(self, path: str) -> None:
        writing.unlink(self.scope, self.scope.spell(path), missing_ok=False)

    @hidden
    def os_rename(self, src: str, dst: str) -> None:
        moving.rename(self.scope, self.scope.spell(src), self.scope, self.scope.spell(dst), parents=False)

    @hidden
    def os_symlink(self, text: str, path: str) -> None:
        moving.make_link(self.scope, text, self.scope.spell(path))

    @hidden
    def os_link(self, src: str, dst: str) -> None:
        moving.make_hard_link(self.scope, self.scope.spell(src), self.scope.spell(dst))

    @hidden
    def os_chmod(self, path: str, mode: int) -> None:
        writing.chmod(self.scope, self.scope.spell(path), mode)

    @hidden
    def os_utime(self, path: str, atime_ns: int | None, mtime_ns: int | None, follow: bool = True) -> None:
        times = None if mtime_ns is None else (mtime_ns if atime_ns is None else atime_ns, mtime_ns)
        writing.set_times(self.scope, self.scope.spell(path), times, follow=follow)
