"""The history on disk: one SQLite database, and files named by their digests for large and classified contents.

SQLite is what keeps it whole after a kill or a full disk, and its write lock is the history's lock across processes.
Classified contents have a folder and a budget of their own. Sharing either would let a plain write measure a secret:
by the room that is left, or by being the same bytes.
"""

from __future__ import annotations

import hashlib
import os
import sqlite3
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec

from tacit.storage import StateError, sync_folder

VERSION = 1
LARGE = 2**18  # from here a content is a file, which is written once and not through the log
_PIECE, _HELD_WHOLE = 2**20, 2**23
_SCHEMA = f"""
-- `lease` is set until the entry is complete. `kind` is agent, undo or meanwhile.
CREATE TABLE entries (id INTEGER PRIMARY KEY AUTOINCREMENT, time REAL, kind TEXT, title TEXT, process TEXT,
    lease TEXT, undoes INTEGER);
CREATE TABLE changes (id INTEGER PRIMARY KEY AUTOINCREMENT, entry INTEGER, path BLOB, before BLOB, after BLOB,
    flags INTEGER);
CREATE INDEX changes_by_entry ON changes (entry);
CREATE INDEX changes_by_path ON changes (path);
-- Paths that were renamed unread: classified ones, and those too large to keep.
CREATE TABLE carried (entry INTEGER, source BLOB, target BLOB);
-- With no `text`, a classified write that is still to come.
CREATE TABLE problems (id INTEGER PRIMARY KEY, entry INTEGER, path BLOB, text BLOB, cause BLOB);
CREATE TABLE contents (digest BLOB UNIQUE, size INTEGER, data BLOB);
-- The latest tree of each root, which has no lease, and those that running commands will be compared with.
CREATE TABLE snapshots (id INTEGER PRIMARY KEY AUTOINCREMENT, root BLOB, tree BLOB, lease TEXT, title TEXT,
    since INTEGER, is_tainted INTEGER);
CREATE TABLE usage (bytes INTEGER, after_pruning INTEGER);
INSERT INTO usage VALUES (0, 0);
PRAGMA user_version = {VERSION}
"""


class Store:
    def __init__(self, folder: Path, *, limit: int, patience: float) -> None:
        self.folder, self.limit, self._patience = folder, limit, patience
        self.lock = threading.RLock()
        self.in_use: set[bytes] = set()  # digests that this transaction has stored, and may not yet refer to
        self._database: sqlite3.Connection | None = None
        self._used: int | None = None  # in this transaction, once it has been looked up

    def exists(self) -> bool:
        return self._database is not None or os.path.lexists(self.folder / "history.db")

    def close(self) -> None:
        with self.lock:
            if self._database is not None:
                self._database.close()
                self._database = None

    @contextmanager
    def transaction(self, *, writes: bool = True) -> Iterator[None]:
        """All of the block or none. They nest."""
        with self.lock:
            if self._database is not None and self._database.in_transaction:
                yield
                return
            try:
                database = self._database or self._open()
                database.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
                try:
                    yield
                    if self._used is not None:
                        database.execute("UPDATE usage SET bytes = ?1 WHERE bytes != ?1", (self._used,))
                    database.commit()
                finally:
                    self._used = None
                    self.in_use.clear()
                    database.rollback()
            except (sqlite3.Error, msgspec.DecodeError) as error:
                raise self._explained(error) from None

    def run(self, statement: str, *values: object) -> sqlite3.Cursor:
        """In a transaction."""
        assert self._database is not None
        return self._database.execute(statement, values)

    def insert(self, statement: str, *values: object) -> int:
        return self.run(statement, *values).lastrowid or 0

    def rows(self, query: str, *values: object) -> list[Any]:
        with self.transaction(writes=False):
            return self.run(query, *values).fetchall()

    def damaged(self, cause: str) -> StateError:
        return StateError(f"the history in {self.folder} is damaged ({cause}); `tacit history --clear` starts anew")

    def used(self) -> int:
        """Bytes of plain content."""
        if self._used is None:
            self._used = int(self.run("SELECT bytes FROM usage").fetchone()[0])
        return self._used

    def has(self, digest: bytes) -> bool:
        found = self.run("SELECT size FROM contents WHERE digest = ?", digest).fetchone()
        return bool(found) and (found[0] < LARGE or self._file(digest).exists())

    def can_give(self, digest: bytes) -> bool:
        with self.transaction(writes=False):
            return self.has(digest) or self._file(digest, classified=True).exists()

    def add_bytes(self, data: bytes, admit: Callable[[int], object]) -> bytes:
        """In a transaction. `admit` gets the size of a content that is new, and raises if it may not come in."""
        digest = hashlib.sha256(data).digest()
        self.in_use.add(digest)
        if not self.has(digest):
            admit(len(data))
            if len(data) >= LARGE:
                self._write_file([data], classified=False, digest=digest)
            self._list(digest, len(data), data if len(data) < LARGE else None)
        return digest

    def add_file(self, descriptor: int, size: int, admit: Callable[[int], object], tick: Callable[[], object]) -> bytes:
        """As `add_bytes`. `tick` is called for each piece of a large file."""
        if size <= _HELD_WHOLE:
            return self.add_bytes(os.pread(descriptor, size, 0), admit)
        digest = digest_of(pieces_of(descriptor, size, tick))
        self.in_use.add(digest)
        if not self.has(digest):
            admit(size)
            digest = self._write_file(pieces_of(descriptor, size, tick), classified=False)  # it may have changed
            self.in_use.add(digest)
            self._list(digest, size, None)
        return digest

    def add_classified(
        self, descriptor: int, size: int, admit: Callable[[int], object], tick: Callable[[], object]
    ) -> bytes:
        """Needs no transaction, so that nothing waits for as long as a secret takes to copy."""
        digest = digest_of(pieces_of(descriptor, size, tick))
        try:
            os.utime(self._file(digest, classified=True))
        except FileNotFoundError:
            admit(size)
            return self._write_file(pieces_of(descriptor, size, tick), classified=True)
        return digest

    def read(self, digest: bytes) -> Iterator[bytes]:
        """In pieces. After the last, it raises if they are not what was stored."""
        check = hashlib.sha256()
        for piece in self._stored_pieces(digest):
            check.update(piece)
            yield piece
        if check.digest() != digest:
            raise self.damaged("a kept file is not as it was stored")

    def files(self, *, classified: bool) -> dict[bytes, os.stat_result]:
        found = {}
        with suppress(FileNotFoundError), os.scandir(self._pool(classified)) as listing:
            for each in listing:
                with suppress(FileNotFoundError, ValueError):
                    found[bytes.fromhex(each.name)] = each.stat()
        return found

    def remove(self, digest: bytes, *, classified: bool) -> None:
        """In a transaction."""
        size = LARGE
        if not classified and (found := self.run("SELECT size FROM contents WHERE digest = ?", digest).fetchone()):
            size = found[0]
            self.run("DELETE FROM contents WHERE digest = ?", digest)
            self._used = self.used() - size
        if size >= LARGE:
            self._file(digest, classified).unlink(missing_ok=True)

    def _stored_pieces(self, digest: bytes) -> Iterator[bytes]:
        if found := self.rows("SELECT data FROM contents WHERE digest = ? AND data IS NOT NULL", digest):
            yield found[0][0]
            return
        for classified in (False, True):
            with suppress(FileNotFoundError), self._file(digest, classified).open("rb") as file:
                yield from iter(lambda: file.read(_PIECE), b"")
                return
        raise self.damaged("a kept file is missing")

    def _list(self, digest: bytes, size: int, data: bytes | None) -> None:
        if self.run("INSERT OR IGNORE INTO contents VALUES (?, ?, ?)", digest, size, data).rowcount:
            self._used = self.used() + size

    def _pool(self, classified: bool) -> Path:
        return self.folder / ("classified" if classified else "contents")

    def _file(self, digest: bytes, classified: bool = False) -> Path:
        return self._pool(classified) / digest.hex()

    def _write_file(self, pieces: Iterable[bytes], *, classified: bool, digest: bytes = b"") -> bytes:
        self.folder.mkdir(0o700, exist_ok=True)
        self._pool(classified).mkdir(0o700, exist_ok=True)
        # Named like a content that nothing refers to, so that pruning removes it if a kill leaves it.
        temporary, check = self._file(os.urandom(16), classified), hashlib.sha256()
        try:
            with open(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                for piece in pieces:
                    check.update(b"" if digest else piece)
                    file.write(piece)
                    if classified:  # it is about to be overwritten in place. By the piece, so that no step is long
                        file.flush()
                        os.fsync(file.fileno())
            temporary.replace(self._file(digest := digest or check.digest(), classified))
        finally:
            temporary.unlink(missing_ok=True)
        if classified:
            sync_folder(self._pool(classified))
        return digest

    def _open(self) -> sqlite3.Connection:
        self.folder.mkdir(0o700, exist_ok=True)
        file = self.folder / "history.db"
        if not os.path.lexists(file):
            self._create(file)
        database = sqlite3.connect(file, timeout=self._patience, isolation_level=None, check_same_thread=False)
        try:
            version = database.execute("PRAGMA user_version").fetchone()[0]
            if not version:
                raise self.damaged("its database is empty")
            if version != VERSION:
                raise StateError(f"the history in {self.folder} is version {version}, and this Tacit reads {VERSION}")
            database.execute("PRAGMA synchronous = NORMAL")
            database.execute("PRAGMA journal_size_limit = 1048576")
            database.execute("PRAGMA wal_autocheckpoint = 256")
        except BaseException:
            database.close()
            raise
        self._database = database
        return database

    def _create(self, file: Path) -> None:
        """Under another name, so that no process ever opens half a database."""
        draft = file.with_name(f"draft-{os.urandom(6).hex()}")
        try:
            draft.touch(0o600)
            database = sqlite3.connect(draft, isolation_level=None)
            try:
                settings = "PRAGMA synchronous = OFF; PRAGMA journal_mode = OFF; PRAGMA auto_vacuum = INCREMENTAL"
                database.executescript(f"{settings}; {_SCHEMA}; PRAGMA journal_mode = WAL")
            finally:
                database.close()
            with draft.open("rb") as written:
                os.fsync(written.fileno())
            with suppress(FileExistsError):
                os.link(draft, file)
        finally:
            draft.unlink(missing_ok=True)

    def _explained(self, error: Exception) -> StateError:
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
        if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
            return StateError("another Tacit process holds the history's lock: try again when it is done")
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR):
            return self.damaged(str(error))
        return StateError(f"the history in {self.folder} cannot be used: {error}")


def pieces_of(descriptor: int, size: int, tick: Callable[[], object] = lambda: None) -> Iterator[bytes]:
    """No more than `size` bytes, since something may be appending without end."""
    for start in range(0, size, _PIECE):
        tick()
        yield os.pread(descriptor, min(_PIECE, size - start), start)


def digest_of(pieces: Iterable[bytes]) -> bytes:
    check = hashlib.sha256()
    for piece in pieces:
        check.update(piece)
    return check.digest()


def digest_only(descriptor: int, size: int) -> bytes:
    """The `Reader` that keeps nothing."""
    return digest_of(pieces_of(descriptor, size))
