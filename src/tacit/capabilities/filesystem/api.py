"""The file system as agent code sees it."""

from __future__ import annotations

import stat
from collections.abc import Iterator

from tacit.capabilities.filesystem import classified, forecast, moving, reading, searching, walking, writing
from tacit.capabilities.filesystem.boundary import READ, Scope
from tacit.capabilities.filesystem.encoding import check_codec, decode, encode
from tacit.contracts.capability import Capability, View, hidden, in_guest, unlisted
from tacit.contracts.context import Classified, Context, Environment
from tacit.contracts.forecast import Forecast, Use
from tacit.guest.entries import names_of
from tacit.guest.files import GrepMatch
from tacit.guest.sieve import Sieve

_textual = unlisted("encoding", "errors", "newline")


class FileSystem(Capability, request="request_filesystem"):
    """Relative paths start at its root. Text operations take encoding= and errors=."""

    def __init__(self, context: Context, root: str | FileEntry = ".", *, read_only: bool = False) -> None:
        super().__init__(context)
        self.scope = Scope(context, _text(root), read_only=read_only)
        self.root_path, self.read_only = self.scope.root, read_only

    @classmethod
    def prepare(cls, environment: Environment) -> None:
        forecast.warn(environment)

    @classmethod
    def describe(cls, environment: Environment) -> str:
        return forecast.describe(environment)

    @classmethod
    def foresee(cls, environment: Environment, use: Use) -> Forecast:
        return forecast.foresee(environment, use)

    def release(self, failed: bool) -> None:
        self.scope.close()

    @property
    def root(self) -> FileEntry:
        return FileEntry(self, self.root_path)

    @in_guest("tacit.guest.entries:access")
    def access(self, path: str | FileEntry) -> FileEntry:
        return FileEntry(self, _text(path))

    @_textual
    def read_text(self, path: str | FileEntry, encoding: str | None = "utf-8", errors: str | None = "strict") -> str:
        return self.access(path).read_text(encoding, errors)

    @_textual
    def write_text(
        self,
        path: str | FileEntry,
        text: str,
        encoding: str | None = "utf-8",
        errors: str | None = "strict",
        newline: str | None = None,
    ) -> int:
        return self.access(path).write_text(text, encoding, errors, newline)

    @_textual
    def read_classified(
        self, path: str | FileEntry, encoding: str | None = "utf-8", errors: str | None = "strict"
    ) -> Classified[str]:
        return self.access(path).read_classified(encoding, errors)

    @_textual
    def write_classified(
        self,
        path: str | FileEntry,
        content: Classified[str],
        encoding: str | None = "utf-8",
        errors: str | None = "strict",
    ) -> None:
        self.access(path).write_classified(content, encoding, errors)

    def find(self, dir: str | FileEntry, glob: str = "*", *, ignored: bool = False) -> list[str]:
        """Files at any depth, absolute. A glob with no / matches the name. Skips what git ignores, unless `ignored`."""
        return walking.find(self.scope, self.scope.spell(_text(dir)), glob, ignored=ignored)

    @_textual
    @in_guest("tacit.guest.files:grep")
    def grep(
        self, path: str | FileEntry, pattern: str, *, encoding: str | None = "utf-8", errors: str | None = "replace"
    ) -> list[GrepMatch]:
        raise NotImplementedError

    @_textual
    @in_guest("tacit.guest.files:grep_recursive")
    def grep_recursive(
        self,
        dir: str | FileEntry,
        pattern: str,
        glob: str = "*",
        *,
        ignored: bool = False,
        encoding: str | None = "utf-8",
        errors: str | None = "replace",
    ) -> list[GrepMatch]:
        """Over what `find` gives, less classified and binary files."""
        raise NotImplementedError

    @hidden
    def search(
        self,
        path: str | FileEntry,
        glob: str | None,
        ignored: bool,
        literals: list[bytes],
        table: bytes,
        only_ascii: bool,
        encoding: str | None,
        errors: str | None,
    ) -> Iterator[tuple[str, bytes, bytes]]:
        top, codec = self.scope.spell(_text(path)), check_codec(encoding, errors or "replace")
        return searching.search(self.scope, top, glob, ignored, Sieve(literals, table, only_ascii), codec)


class FileEntry(View[FileSystem]):
    """Like pathlib.Path. Writes are atomic and make parents. Listings are sorted, and enter no classified folder."""

    path: str
    relative_path: str
    name: str
    stem: str
    suffix: str

    def __init__(self, owner: FileSystem, key: str) -> None:
        self.owner, self.context, self._scope = owner, owner.context, owner.scope
        self.key = owner.scope.spell(key)
        self.path, self.relative_path, self.name, self.stem, self.suffix = names_of(self.key, owner.root_path)

    @classmethod
    def foresee(cls, environment: Environment, use: Use) -> Forecast:
        return forecast.foresee(environment, use)

    @property
    def parent(self) -> FileEntry:
        return FileEntry(self.owner, self.path.rpartition("/")[0] or "/")

    def __truediv__(self, child: str | FileEntry) -> FileEntry:
        child = _text(child)
        return FileEntry(self.owner, child if child.startswith("/") else f"{self.path}/{child}")

    def with_name(self, name: str) -> FileEntry:
        if name in ("", ".") or "/" in name:
            raise ValueError(f"Invalid name {name!r}")
        return FileEntry(self.owner, self.path.removesuffix(self.name) + name)

    def with_suffix(self, suffix: str) -> FileEntry:
        if suffix == "." or suffix[:1] not in ("", "."):
            raise ValueError(f"Invalid suffix {suffix!r}")
        return self.with_name(self.stem + suffix)

    def exists(self) -> bool:
        return walking.kind_of(self._scope, self.path) is not None

    def is_dir(self) -> bool:
        return walking.kind_of(self._scope, self.path) == stat.S_IFDIR

    def is_file(self) -> bool:
        return walking.kind_of(self._scope, self.path) == stat.S_IFREG

    def is_symlink(self) -> bool:
        return walking.kind_of(self._scope, self.path, follow=False) == stat.S_IFLNK

    def is_classified(self) -> bool:
        return self._scope.is_classified(self.path)

    def size(self) -> int:
        with self._scope.locate(self.path, READ) as place:
            # A folder's own size would show the temporary file of a classified write.
            return 0 if place.is_folder else place.existing().st_size

    def modified(self) -> float:
        with self._scope.locks.changing, self._scope.locate(self.path, READ) as place:
            return place.existing().st_mtime

    @_textual
    def read_text(self, encoding: str | None = "utf-8", errors: str | None = "strict", newline: str | None = "") -> str:
        """Keeps line ends as they are."""
        codec = check_codec(encoding, errors)
        text = decode(self._scope, self.read_bytes(), *codec)
        return text.replace("\r\n", "\n").replace("\r", "\n") if newline is None else text

    def read_bytes(self) -> bytes:
        return reading.read_bytes(self._scope, self.path)

    @_textual
    @in_guest("tacit.guest.files:read_lines")
    def read_lines(self, encoding: str | None = "utf-8", errors: str | None = "strict") -> list[str]:
        """Without line ends."""
        raise NotImplementedError

    @_textual
    def iter_lines(self, encoding: str | None = "utf-8", errors: str | None = "strict") -> Iterator[str]:
        return reading.Lines(self._scope, self.path, *check_codec(encoding, errors))

    @_textual
    def write_text(
        self, text: str, encoding: str | None = "utf-8", errors: str | None = "strict", newline: str | None = None
    ) -> int:
        if newline not in (None, "", "\n", "\r", "\r\n"):
            raise ValueError(f"illegal newline value: {newline!r}")
        self.write_bytes(encode(self._scope, text.replace("\n", newline or "\n"), *check_codec(encoding, errors)))
        return len(text)

    def write_bytes(self, data: bytes) -> int:
        writing.write(self._scope, self.path, data)
        return len(data)

    @_textual
    def append_text(self, text: str, encoding: str | None = "utf-8", errors: str | None = "strict") -> int:
        writing.append(self._scope, self.path, text, *check_codec(encoding, errors))
        return len(text)

    @_textual
    def replace_text(
        self, old: str, new: str, count: int | None = 1, encoding: str | None = "utf-8", errors: str | None = "strict"
    ) -> int:
        """ValueError unless `old` occurs exactly `count` times. None means all."""
        return writing.replace_text(self._scope, self.path, old, new, count, *check_codec(encoding, errors))

    @unlisted("exist_ok")
    def touch(self, *, exist_ok: bool = True) -> None:
        writing.touch(self._scope, self.path, exist_ok=exist_ok)

    @unlisted("mode", "parents", "exist_ok")
    def mkdir(self, mode: int = 0o777, parents: bool = True, exist_ok: bool = True) -> None:
        writing.make_folder(self._scope, self.path, mode, parents=parents, exist_ok=exist_ok)

    def rmdir(self) -> None:
        writing.remove_folder(self._scope, self.path)

    @unlisted("missing_ok")
    def unlink(self, missing_ok: bool = False) -> None:
        writing.unlink(self._scope, self.path, missing_ok=missing_ok)

    def chmod(self, mode: int) -> None:
        writing.chmod(self._scope, self.path, mode)

    def rename(self, target: str | FileEntry) -> FileEntry:
        entry = self._target(target)
        moving.rename(self._scope, self.path, entry._scope, entry.path)
        return entry

    def copy(self, target: str | FileEntry) -> FileEntry:
        entry = self._target(target)
        moving.copy(self._scope, self.path, entry._scope, entry.path)
        return entry

    def iterdir(self) -> list[FileEntry]:
        return [FileEntry(self.owner, path) for path in walking.list_folder(self._scope, self.path)]

    @unlisted("case_sensitive")
    def glob(self, pattern: str, *, case_sensitive: bool | None = None) -> list[FileEntry]:
        paths = walking.glob(self._scope, self.path, pattern, ignore_case=case_sensitive is False)
        return [FileEntry(self.owner, path) for path in paths]

    @unlisted("case_sensitive")
    def rglob(self, pattern: str, *, case_sensitive: bool | None = None) -> list[FileEntry]:
        return self.glob(pattern if pattern.startswith("/") else f"**/{pattern}", case_sensitive=case_sensitive)

    @_textual
    def read_classified(self, encoding: str | None = "utf-8", errors: str | None = "strict") -> Classified[str]:
        """The only way to read a classified file."""
        return classified.read(self._scope, self.path, *check_codec(encoding, errors))

    @_textual
    def write_classified(
        self, content: Classified[str], encoding: str | None = "utf-8", errors: str | None = "strict"
    ) -> None:
        """To classified paths only."""
        classified.write(self._scope, self.path, content, *check_codec(encoding, errors))

    def _target(self, target: str | FileEntry) -> FileEntry:
        """An entry brings its own scope, so a file can go from one root to another."""
        return target if isinstance(target, FileEntry) else FileEntry(self.owner, target)


def _text(path: str | FileEntry) -> str:
    return path if isinstance(path, str) else path.path
