"""The program that holds one SQLite connection for the database plugin.

SQL can take any amount of memory, and one call of a function such as instr() cannot be interrupted. In a process of
its own it can be limited and ended. Requests and replies are marshalled, on the standard streams.
"""

import _sqlite3 as sqlite3
import marshal
import os
import resource
import stat
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

MAX_ROWS = 100_000
MAX_RESULT_BYTES = 64 * 2**20
_OPEN_PRAGMAS = """
    application_id cache_size case_sensitive_like defer_foreign_keys foreign_key_check foreign_key_list foreign_keys
    index_info index_list index_xinfo integrity_check optimize quick_check recursive_triggers synchronous table_info
    table_list table_xinfo user_version wal_checkpoint
    """.split()  # noqa: SIM905
_READABLE_PRAGMAS = """
    auto_vacuum collation_list compile_options data_version database_list encoding freelist_count function_list
    journal_mode module_list page_count page_size schema_version
    """.split()  # noqa: SIM905


class Engine:
    def __init__(self, path: str, read_only: bool) -> None:
        self._path, self._read_only = path, read_only
        self._in_transaction = False
        self._trusted = False  # the statement in hand is ours, or part of a VACUUM
        self._denial = ""
        self.connection = self._connect()

    def _connect(self) -> "Any":
        options = "mode=ro" if self._read_only else "mode=rwc"
        if self._read_only and not os.path.exists(self._path + "-wal"):
            with open(self._path, "rb") as file:
                if file.read(20)[18:] == b"\2\2":  # in WAL mode even a reader would make files beside it
                    options += "&immutable=1"
        address = "".join(f"%{byte:02x}" for byte in os.fsencode(self._path))
        # A cached statement would not meet the authorizer again.
        connection = sqlite3.connect(f"file:{address}?{options}", uri=True, isolation_level=None, cached_statements=0)
        self._require_own_files()
        connection.text_factory = lambda data: data.decode(errors="replace")
        connection.execute("PRAGMA temp_store = MEMORY")
        connection.execute("PRAGMA trusted_schema = OFF")
        connection.set_authorizer(self._authorize)
        return connection

    def _require_own_files(self) -> None:
        """SQLite opens files by name, and a job could have put a link in the way since the name was checked."""
        for number in os.listdir("/proc/self/fd"):
            handle = f"/proc/self/fd/{number}"
            if os.path.exists(handle) and stat.S_ISREG(os.stat(handle).st_mode):
                name = os.readlink(handle).removesuffix(" (deleted)")
                if name not in (self._path + suffix for suffix in ("", "-journal", "-wal", "-shm")):
                    os._exit(1)

    def _authorize(self, action: int, first: str | None, second: str | None, *_: object) -> int:
        denial = ""
        if action == sqlite3.SQLITE_ATTACH:
            self._trusted = first == ""  # the nameless database in memory that VACUUM works in
            denial = "" if self._trusted else "SQL cannot reach another file. Use request_database for that one."
        elif action in (sqlite3.SQLITE_TRANSACTION, sqlite3.SQLITE_SAVEPOINT) and not self._trusted:
            denial = "SQL cannot begin or end a transaction. Use transaction(), and its commit() or rollback()."
        elif action == sqlite3.SQLITE_FUNCTION and second in ("load_extension", "fts3_tokenizer"):
            denial = f"{second}() is not allowed, since it loads code. Use SQLite's built-in functions."
        elif action == sqlite3.SQLITE_PRAGMA and not _is_harmless((first or "").lower(), second):
            denial = f"this use of PRAGMA {first} is not allowed. These are: {', '.join(_OPEN_PRAGMAS)}."
        self._denial = self._denial or denial
        return sqlite3.SQLITE_DENY if denial else sqlite3.SQLITE_OK

    def answer(self, request: str, *arguments: object) -> "tuple[str, Any]":
        """The name of an error and its message, or "" and the result."""
        self._trusted, self._denial = False, ""
        try:
            result = getattr(self, request)(*arguments)
            self._require_own_files()
            return "", result
        except MemoryError:
            return "MemoryError", "the SQL needs more memory than memoryLimitMb allows"
        except (sqlite3.Error, OSError, ValueError, OverflowError) as error:
            if self._denial:
                return "PermissionError", self._denial
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_READONLY:
                return "ReadOnly", str(error)
            return type(error).__name__, str(error)

    def control(self, *statements: str) -> None:
        if statements != ("ROLLBACK",):
            self._require_transaction()
        try:
            for statement in statements:
                if statement != "ROLLBACK" or self.connection.in_transaction:
                    self._run_ours(statement)
        finally:
            self._in_transaction = self.connection.in_transaction

    def query(self, sql: str, parameters: "Any") -> "tuple[list[str], list[Any]]":
        cursor = self._cursor()
        try:
            rows, size = [], 0
            for row in cursor.execute(sql, parameters):
                rows.append(row)
                size += sum(16 + len(value) if isinstance(value, str | bytes) else 16 for value in row)
                if len(rows) > MAX_ROWS or size > MAX_RESULT_BYTES:
                    raise ValueError(f"the result is over {MAX_ROWS:,} rows or {MAX_RESULT_BYTES >> 20} MiB: add LIMIT")
            return [column[0] for column in cursor.description or ()], rows
        finally:
            cursor.close()

    def execute(self, sql: str, parameters: "Any") -> int:
        cursor, before = self._cursor(), self.connection.total_changes
        for _ in cursor.execute(sql, parameters):
            pass
        return int(cursor.rowcount if cursor.rowcount >= 0 else self.connection.total_changes - before)

    def execute_many(self, sql: str, rows: "Any") -> int:
        cursor = self._cursor()
        return max(0, self._all_or_nothing(lambda: cursor.executemany(sql, rows).rowcount))

    def _all_or_nothing(self, work: "Callable[[], int]") -> int:
        self._run_ours("SAVEPOINT batch")
        try:
            count = work()
            self._run_ours("RELEASE batch")
        except BaseException:
            if self.connection.in_transaction:
                self._run_ours("ROLLBACK TO batch" if self._in_transaction else "ROLLBACK")
            raise
        return count

    def _run_ours(self, statement: str) -> None:
        self._trusted = True
        try:
            self.connection.execute(statement)
        finally:
            self._trusted = False

    def _cursor(self) -> "Any":
        self._require_transaction()
        if self._read_only and not self._in_transaction:  # a writer may have come since it was opened as immutable
            self.connection, old = self._connect(), self.connection
            old.close()
        return self.connection.cursor()

    def _require_transaction(self) -> None:
        # After INSERT OR ROLLBACK and its like, each further statement would commit by itself.
        if self._in_transaction and not self.connection.in_transaction:
            raise sqlite3.DatabaseError("an earlier error rolled the transaction back, so only rollback() is left")


def _is_harmless(pragma: str, value: str | None) -> bool:
    if pragma in _OPEN_PRAGMAS or (value is None and pragma in _READABLE_PRAGMAS):
        return True
    return pragma == "journal_mode" and (value or "").lower() in ("wal", "delete")


def main(path: str, mode: str, memory_mb: str) -> None:
    resource.setrlimit(resource.RLIMIT_DATA, (int(memory_mb) << 20,) * 2)
    engine = Engine(path, mode == "read")
    try:
        while True:
            marshal.dump(engine.answer(*marshal.load(sys.stdin.buffer)), sys.stdout.buffer)
            sys.stdout.buffer.flush()
    except (EOFError, BrokenPipeError):
        engine.connection.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
