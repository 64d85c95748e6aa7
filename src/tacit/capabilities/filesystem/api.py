"""The file system as agent code sees it."""

from __future__ import annotations

import os
from collections.abc import Iterator
from stat import S_IFDIR, S_IFIFO, S_IFLNK, S_IFREG, S_IFSOCK
from typing import Any

from tacit.capabilities.filesystem import (
    classified,
    descriptors,
    forecast,
    moving,
    reading,
    searching,
    trees,
    walking,
    writing,
)
from tacit.capabilities.filesystem.boundary import READ, Boundary
from tacit.capabilities.filesystem.encoding import check_codec, decode, encode
from tacit.capabilities.filesystem.posix import PosixOperations
from tacit.contracts.capability import Capability, View, hidden, in_guest, mark, unlisted
from tacit.contracts.context import Classified, Context, Environment
from tacit.contracts.forecast import Forecast, Use
from tacit.guest.entries import FileStatus, names_of
from tacit.guest.files import GrepMatch
from tacit.guest.prefilter import Prefilter
from tacit.workspace.patterns import within
from tacit.workspace.trails import upwards

_textual = unlisted("encoding", "errors", "newline")
_as_in_pathlib = mark(listed=False)  # the interface has room only for what is used most


class FileSystem(Capability, PosixOperations, request="request_filesystem"):
    """Relative paths start at its root. Text operations take encoding= and errors=."""

    def __init__(self, context: Context, root: str | FileEntry = ".", *, read_only: bool = False) -> None:
        super().__init__(context)
        PosixOperations.__init__(self, Boundary(context, _text(root), read_only=read_only))
        self.root_path, self.read_only = self.scope.root, read_only

    @classmethod
    def prepare(cls, environment: Environment) -> None:
        forecast.prepare(environment)

    @classmethod
    def describe(cls, environment: Environment) -> str | None:
        return forecast.describe(environment)

    @classmethod
    def foresee(cls, environment: Environment, use: Use) -> Forecast:
        return forecast.foresee(environment, use)

    def release(self, failed: bool) -> None:
        self._open.close_all()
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
        self, path: str | FileEntry, encoding: str | None = "utf-8", errors: str | None = None
    ) -> Classified[str]:
        return self.access(path).read_classified(encoding, errors)

    @_as_in_pathlib
    def read_classified_bytes(self, path: str | FileEntry) -> Classified[bytes]:
        return self.access(path).read_classified_bytes()

    @_as_in_pathlib
    def read_classified_tree(self, path: str | FileEntry, glob: str = "*") -> Classified[dict[str, bytes]]:
        return self.access(path).read_classified_tree(glob)

    @_as_in_pathlib
    def read_bytes(self, path: str | FileEntry) -> bytes:
        return self.access(path).read_bytes()

    @_as_in_pathlib
    def write_bytes(self, path: str | FileEntry, data: bytes) -> int:
        return self.access(path).write_bytes(data)

    @_textual
    def write_classified(
        self,
        path: str | FileEntry,
        content: Classified[str | bytes],
        encoding: str | None = "utf-8",
        errors: str | None = None,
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
        return searching.search(self.scope, top, glob, ignored, Prefilter(literals, table, only_ascii), codec)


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

    @_as_in_pathlib
    def with_stem(self, stem: str) -> FileEntry:
        return self.with_name(stem + self.suffix)

    @_as_in_pathlib
    def joinpath(
        self, a: str | FileEntry = "", b: str = "", c: str = "", d: str = "", e: str = "", f: str = ""
    ) -> FileEntry:
        return self / os.path.join(_text(a), *filter(None, (b, c, d, e, f)))

    @property
    @_as_in_pathlib
    @in_guest("tacit.guest.entries:parts")
    def parts(self) -> tuple[str, ...]:
        raise NotImplementedError

    @property
    @_as_in_pathlib
    def parents(self) -> list[FileEntry]:
        """As far up as the root."""
        above = list(upwards(self.path))[1:]
        return [FileEntry(self.owner, path) for path in above if within(path, self._scope.root)]

    @property
    @_as_in_pathlib
    def suffixes(self) -> list[str]:
        return [] if self.name.endswith(".") else [f".{each}" for each in self.name.lstrip(".").split(".")[1:]]

    @_as_in_pathlib
    def relative_to(self, other: str | FileEntry, *, walk_up: bool = False) -> str:
        """Text, since an entry is always absolute."""
        if not walk_up and not self.is_relative_to(other):
            raise ValueError(f"{self.path!r} is not in the subpath of {_text(other)!r}")
        return os.path.relpath(self.path, os.path.join(self._scope.root, _text(other)))

    @_as_in_pathlib
    def is_relative_to(self, other: str | FileEntry) -> bool:
        return within(self.path, os.path.normpath(os.path.join(self._scope.root, _text(other))))

    @_as_in_pathlib
    def match(self, pattern: str, *, case_sensitive: bool | None = None) -> bool:
        start = "" if pattern.startswith("/") else "**/"
        return walking.matches(self.path, start + pattern.replace("**", "*"), ignore_case=case_sensitive is False)

    @_as_in_pathlib
    def full_match(self, pattern: str, *, case_sensitive: bool | None = None) -> bool:
        """A relative pattern starts at the root."""
        path = self.path if pattern.startswith("/") else self.relative_path
        return walking.matches(path, pattern, ignore_case=case_sensitive is False)

    @_as_in_pathlib
    def as_posix(self) -> str:
        return self.path

    @_as_in_pathlib
    def as_uri(self) -> str:
        from urllib.parse import quote_from_bytes

        return f"file://{quote_from_bytes(os.fsencode(self.path))}"

    @_as_in_pathlib
    def is_absolute(self) -> bool:
        return True

    @_as_in_pathlib
    def absolute(self) -> FileEntry:
        return self

    @_as_in_pathlib
    def resolve(self, strict: bool = False) -> FileEntry:
        if strict:
            self.stat()
        return FileEntry(self.owner, descriptors.real_path(self._scope, self.path))

    @_as_in_pathlib
    def readlink(self) -> str:
        return descriptors.read_link(self._scope, self.path)

    @_as_in_pathlib
    def stat(self, *, follow_symlinks: bool = True) -> FileStatus:
        return FileStatus(*descriptors.status_of(self._scope, self.path, follow=follow_symlinks))

    @_as_in_pathlib
    def lstat(self) -> FileStatus:
        return self.stat(follow_symlinks=False)

    @_as_in_pathlib
    def samefile(self, other_path: str | FileEntry) -> bool:
        ours, theirs = self.stat(), self._target(other_path).stat()
        return (ours.st_dev, ours.st_ino) == (theirs.st_dev, theirs.st_ino)

    @_as_in_pathlib
    def is_fifo(self) -> bool:
        return walking.kind_of(self._scope, self.path) == S_IFIFO

    @_as_in_pathlib
    def is_socket(self) -> bool:
        return walking.kind_of(self._scope, self.path) == S_IFSOCK

    @unlisted("follow_symlinks")
    def exists(self, *, follow_symlinks: bool = True) -> bool:
        return walking.kind_of(self._scope, self.path, follow=follow_symlinks) is not None

    def is_dir(self) -> bool:
        return walking.kind_of(self._scope, self.path) == S_IFDIR

    def is_file(self) -> bool:
        return walking.kind_of(self._scope, self.path) == S_IFREG

    def is_symlink(self) -> bool:
        return walking.kind_of(self._scope, self.path, follow=False) == S_IFLNK

    def is_classified(self) -> bool:
        return self._scope.is_classified(self.path)

    def size(self) -> int:
        with self._scope.locate(self.path, READ) as place:
            return 0 if place.is_folder else place.existing().st_size

    def modified(self) -> float:
        with self._scope.locate(self.path, READ) as place:
            return place.existing().st_mtime

    @_textual
    def read_text(self, encoding: str | None = "utf-8", errors: str | None = "strict", newline: str | None = "") -> str:
        """Keeps line ends as they are."""
        codec = check_codec(encoding, errors)
        text = decode(self._scope, self.read_bytes(), *codec)
        return text.replace("\r\n", "\n").replace("\r", "\n") if newline is None else text

    @_as_in_pathlib
    @in_guest("tacit.guest.disk.files:open_entry")
    def open(
        self,
        mode: str = "r",
        buffering: int = -1,
        encoding: str | None = None,
        errors: str | None = None,
        newline: str | None = None,
    ) -> Any:
        raise NotImplementedError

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

    @unlisted("mode", "exist_ok")
    def touch(self, mode: int = 0o666, exist_ok: bool = True) -> None:
        writing.touch(self._scope, self.path, mode, exist_ok=exist_ok)

    @unlisted("mode", "parents", "exist_ok")
    def mkdir(self, mode: int = 0o777, parents: bool = True, exist_ok: bool = True) -> None:
        writing.make_folder(self._scope, self.path, mode, parents=parents, exist_ok=exist_ok)

    def rmdir(self) -> None:
        writing.remove_folder(self._scope, self.path)

    @unlisted("missing_ok")
    def rmtree(self, missing_ok: bool = False) -> None:
        moving.remove_tree(self._scope, self.path, missing_ok=missing_ok)

    @unlisted("missing_ok")
    def unlink(self, missing_ok: bool = False) -> None:
        writing.unlink(self._scope, self.path, missing_ok=missing_ok)

    def chmod(self, mode: int) -> None:
        writing.chmod(self._scope, self.path, mode)

    def rename(self, target: str | FileEntry) -> FileEntry:
        entry = self._target(target)
        moving.rename(self._scope, self.path, entry._scope, entry.path)
        return entry

    @_as_in_pathlib
    def replace(self, target: str | FileEntry) -> FileEntry:
        return self.rename(target)

    @_as_in_pathlib
    def symlink_to(self, target: str | FileEntry, target_is_directory: bool = False) -> None:
        moving.make_link(self._scope, _text(target), self.path)

    @_as_in_pathlib
    def hardlink_to(self, target: str | FileEntry) -> None:
        moving.make_hard_link(self._scope, self._scope.spell(_text(target)), self.path)

    def copy(self, target: str | FileEntry) -> FileEntry:
        entry = self._target(target)
        moving.copy(self._scope, self.path, entry._scope, entry.path)
        return entry

    def iterdir(self) -> list[FileEntry]:
        return [FileEntry(self.owner, path) for path in walking.list_folder(self._scope, self.path)]

    @_as_in_pathlib
    @in_guest("tacit.guest.entries:walk")
    def walk(self, top_down: bool = True) -> Iterator[tuple[FileEntry, list[str], list[str]]]:
        raise NotImplementedError

    @hidden
    def names(self) -> list[tuple[str, int]]:
        return walking.scan_folder(self._scope, self.path)

    @unlisted("case_sensitive")
    def glob(self, pattern: str, *, case_sensitive: bool | None = None) -> list[FileEntry]:
        paths = walking.glob(self._scope, self.path, pattern, ignore_case=case_sensitive is False)
        return [FileEntry(self.owner, path) for path in paths]

    @unlisted("case_sensitive")
    def rglob(self, pattern: str, *, case_sensitive: bool | None = None) -> list[FileEntry]:
        return self.glob(pattern if pattern.startswith("/") else f"**/{pattern}", case_sensitive=case_sensitive)

    @_textual
    def read_classified(self, encoding: str | None = "utf-8", errors: str | None = None) -> Classified[str]:
        """How to read a classified file."""
        return classified.read(self._scope, self.path, check_codec(encoding, errors or "surrogateescape"))

    def read_classified_bytes(self) -> Classified[bytes]:
        return classified.read(self._scope, self.path, None)

    def read_classified_tree(self, glob: str = "*") -> Classified[dict[str, bytes]]:
        """By relative path."""
        return trees.read_tree(self._scope, self.path, glob)

    @_textual
    def write_classified(
        self, content: Classified[str | bytes], encoding: str | None = "utf-8", errors: str | None = None
    ) -> None:
        """To classified paths only."""
        classified.write(self._scope, self.path, content, *check_codec(encoding, errors or "surrogateescape"))

    def _target(self, target: str | FileEntry) -> FileEntry:
        """An entry brings its own scope, so a file can go from one root to another."""
        return target if isinstance(target, FileEntry) else FileEntry(self.owner, target)


def _text(path: str | FileEntry) -> str:
    return path if isinstance(path, str) else path.path
