"""SQLite files under the file policy. docs/plugins.md walks through this plugin."""

from __future__ import annotations

import errno
import marshal
import os
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any, ClassVar

from tacit.plugin import (
    Capability,
    Context,
    Environment,
    Forecast,
    Lifeline,
    Use,
    claim_file,
    ends,
    foresee_file,
    hold_commands,
    requires,
    sets,
)

_SIDE_FILES = ("-journal", "-wal", "-shm")
_JOURNAL_MAGIC = bytes.fromhex("d9d505f920a163d7")


class DatabaseError(Exception):
    pass


class IntegrityError(DatabaseError):
    pass


class _Statements(Capability):
    _call: Callable[..., Any]

    def query(self, sql: str, parameters: list[Any] | dict[str, Any] | None = None) -> list[dict[str, Any]]:
        """Rows, by column name. Pass values as parameters, for ? or :name."""
        columns, rows = self._call("query", sql, parameters or ())
        names: dict[str, None] = {}
        for position, name in enumerate(columns):
            names[f"{name}:{position}" if name in names else name] = None
        return [dict(zip(names, row, strict=True)) for row in rows]

    def execute(self, sql: str, parameters: list[Any] | dict[str, Any] | None = None) -> int:
        """One statement. Gives the number of rows changed."""
        return int(self._call("execute", sql, parameters or ()))

    def executemany(self, sql: str, rows: list[list[Any] | dict[str, Any]]) -> int:
        return int(self._call("execute_many", sql, rows))


class Database(_Statements, request="request_database"):
    """An SQLite file. Outside a transaction, each call commits by itself."""

    errors = (DatabaseError, IntegrityError)

    def __init__(self, context: Context, path: str, *, read_only: bool = False) -> None:
        super().__init__(context)
        if path == ":memory:":  # or a file of that name would keep what was meant to be thrown away
            raise ValueError("a database is a file, so ':memory:' is not available. Name a scratch file.")
        self._why_read_only = "the database is read-only. Request it without read_only=True." if read_only else ""
        self._path, self._in_transaction = "", False
        with hold_commands(context), ExitStack() as held:
            try:
                self._claim(held, path)
            except PermissionError as denial:  # what may not be written may still be read
                self._why_read_only = str(denial)
                self._claim(held, path)
                if not os.path.exists(self._path):
                    raise
            if self._why_read_only and not os.path.exists(self._path):
                raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)
            self._engine = _Engine(context, self._path, read_only=bool(self._why_read_only))
            held.callback(self._engine.close)
            self._call("query", "SELECT count(*) FROM sqlite_master", ())
            self._held = held.pop_all()

    @classmethod
    def foresee(cls, environment: Environment, use: Use) -> Forecast:
        if use.operation != "request_database":
            return Forecast()
        return foresee_file(environment, use.arguments["path"], write=use.arguments["read_only"] is not True)

    def release(self, failed: bool) -> None:
        if self._in_transaction:  # its rollback was refused, and closing would attempt one
            self._engine.kill()
        self._held.close()

    def transaction(self) -> Transaction:
        if self._in_transaction:
            raise DatabaseError("a transaction is open already: end it first, or use its savepoint()")
        self._call("control", "BEGIN" if self._why_read_only else "BEGIN IMMEDIATE")
        self._in_transaction = True
        return Transaction(self)

    def _claim(self, held: ExitStack, path: str) -> None:
        write = not self._why_read_only
        real = held.enter_context(claim_file(self.context, path, write=write))
        if real.lower().endswith(_SIDE_FILES):
            raise ValueError(f"{path!r} is named like a database's journal, not like a database")
        for suffix in _SIDE_FILES:
            if held.enter_context(claim_file(self.context, real + suffix, write=write)) != real + suffix:
                raise PermissionError(f"{path + suffix!r} is a link, where SQLite keeps a file of its own. Remove it.")
        self._path = self._path or real
        if real != self._path:
            raise PermissionError(f"{path!r} has been replaced by a link. Request the database again.")
        _refuse_super_journal(real + "-journal")

    def _call(self, *request: object) -> Any:
        # SQLite opens its files by name at any time, and a command may have changed them since the last call.
        with hold_commands(self.context), ExitStack() as again:
            self._claim(again, self._path)
            error, result = self._engine.ask(request)
        if error == "ReadOnly":
            raise PermissionError(self._why_read_only or result)
        if error:
            known = (IntegrityError, PermissionError, MemoryError, ValueError, OverflowError)
            raise next((cls for cls in known if cls.__name__ == error), DatabaseError)(result)
        return result


class Transaction(_Statements, linear=True):
    """Ends exactly once: by commit(), by rollback(), or by `with`, which commits unless its block raises."""

    state: ClassVar[dict[str, int | str | bool]] = {"phase": "open"}

    def __init__(self, database: Database) -> None:
        super().__init__(database.context)
        self._database, self._call = database, database._call
        self._ended = False

    def release(self, failed: bool) -> None:
        if not self._ended:
            self._end(commit=not failed)

    @sets(phase="'saved'")
    def savepoint(self) -> None:
        self._call("control", "SAVEPOINT saved")

    @requires("self.phase == 'saved'", "Call savepoint() first.")
    @sets(phase="'open'")
    def undo(self) -> None:
        """Go back to the latest savepoint, and use it up."""
        self._call("control", "ROLLBACK TO saved", "RELEASE saved")

    @ends
    def commit(self) -> None:
        self._end(commit=True)

    @ends
    def rollback(self) -> None:
        self._end(commit=False)

    def _end(self, *, commit: bool) -> None:
        self._ended = True
        try:
            if commit:
                self._call("control", "COMMIT")
        finally:
            # Also after a commit that failed. If SQLite is gone, it has rolled back or the next opening will.
            with suppress(DatabaseError):
                self._call("control", "ROLLBACK")
            self._database._in_transaction = False


def _refuse_super_journal(path: str) -> None:
    """A journal can end with the name of any file, which SQLite deletes after a rollback."""
    with suppress(FileNotFoundError), open(path, "rb") as journal:
        journal.seek(max(0, os.fstat(journal.fileno()).st_size - len(_JOURNAL_MAGIC)))
        if journal.read() == _JOURNAL_MAGIC:
            raise PermissionError(f"{path} names another file, so it is not replayed. Ask the user to recover it.")


class _Engine:
    """The process that runs SQLite."""

    def __init__(self, context: Context, path: str, *, read_only: bool) -> None:
        import subprocess

        self._context = context
        program = os.path.join(os.path.dirname(__file__), "sqlite_process.py")
        self._lifeline = lifeline = Lifeline()
        settings = [path, "read" if read_only else "write", str(context.config.memory_limit_mb)]
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-S", program, *settings],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                pass_fds=[lifeline.end],
                env={name: value for name, value in os.environ.items() if name in ("LD_LIBRARY_PATH", "TZ")},
                start_new_session=True,
            )
        except BaseException:
            lifeline.cut()
            raise
        lifeline.tie(self._process.pid)

    def ask(self, request: tuple[Any, ...]) -> tuple[str, Any]:
        assert self._process.stdin and self._process.stdout
        try:
            message = marshal.dumps(request)
        except ValueError:
            raise TypeError("a parameter must be text, a number, bytes or None") from None
        try:
            with self._context.on_stop(self.kill):
                self._process.stdin.write(message)
                self._process.stdin.flush()
                error, result = marshal.load(self._process.stdout)
        except (EOFError, BrokenPipeError):
            raise DatabaseError("SQLite could not open the file, or has stopped. Request the database again.") from None
        return error, result

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> None:
        with suppress(BrokenPipeError):
            self._process.__exit__(None, None, None)
        self._lifeline.cut()
