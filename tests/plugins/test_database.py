"""The database plugin, with the checker off so that only the broker stands in the way."""

import ast
import contextlib
import os
import sqlite3
import struct
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from tacit.plugins import database
from tacit.workspace.history import Log
from tacit.workspace.locks import Locks
from tests.files.helper import Agent, lay_out, snapshot

ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) "


def make(path, *statements):
    path.parent.mkdir(parents=True, exist_ok=True)
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as connection:
        for statement in (
            *statements,
            "CREATE TABLE t (id INTEGER PRIMARY KEY, name)",
            "INSERT INTO t VALUES (1, 'a')",
        ):
            connection.execute(statement)


def stored(path):
    with contextlib.closing(sqlite3.connect(path)) as connection:
        return [number for (number,) in connection.execute("SELECT id FROM t")]


@pytest.fixture
def agent_with(project, harness_with):
    make(project / "app.db")

    def agent(arguments='"app.db"', config=None, **library):
        request = f"request_database({arguments}) as db"
        return Agent(harness_with, request, {"plugins": ["database"], **(config or {})}, **library)

    return agent


def opening(arguments):
    return f"request_database({arguments}).__enter__()"


def test_the_name_for_memory_makes_no_file(project, agent_with):
    assert "Name a scratch file" in agent_with('":memory:"').execute("db.execute('CREATE TABLE t (a)')").error
    assert not (project / ":memory:").exists()


def test_values_stay_values(project, agent_with):
    code = """
        db.execute("CREATE TABLE t (id INTEGER PRIMARY KEY, name)")
        changed = db.executemany("INSERT INTO t VALUES (?, ?)", enumerate(["'; DROP TABLE t", b"\\0"]))
        db.execute("VACUUM")
        changed, db.query("SELECT * FROM t, t AS u WHERE t.id = :n AND u.id = 1", {"n": 0})
    """
    row = {"id": 0, "name": "'; DROP TABLE t", "id:2": 1, "name:3": b"\0"}
    assert agent_with('"new/a?mode=memory#%41.db"').value(code) == (2, [row])
    assert stored(project / "new/a?mode=memory#%41.db") == [0, 1]


def test_errors_name_their_cause_and_leave_the_database_usable(project, agent_with):
    lay_out(project, {"text": "not a database, " * 20})
    cases = {
        "db.query('SELECT * FROM absent')": "DatabaseError: no such table",
        "db.query('SELECT ?')": "DatabaseError: Incorrect number of bindings",
        "db.query('SELECT ?', [[1]])": "DatabaseError: Error binding",
        "db.execute('DELETE FROM t; DROP TABLE t')": "DatabaseError: You can only execute one",
        "db.executemany('INSERT INTO t VALUES (?, 0)', [[2], [1]])": "IntegrityError: UNIQUE",
        opening("'text'"): "DatabaseError: file is not a database",
        opening("'absent.db', read_only=True"): "FileNotFoundError",
        opening("'.'"): "IsADirectoryError",
        "db.execute('INSERT INTO t VALUES (3, 0)')": "done",
    }
    for (code, wanted), outcome in zip(cases.items(), agent_with().outcomes(*cases), strict=True):
        assert outcome.startswith(wanted), code
    assert stored(project / "app.db") == [1, 3]


def test_no_sql_reaches_another_file(project, agent_with):
    make(project / "other.db")
    before = snapshot(project)
    statements = [
        *("ATTACH 'other.db' AS o", "ATTACH 'oth' || 'er.db' AS o", "VACUUM INTO 'copy.db'", "VACUUM INTO 'c' || 'd'"),
        *("SELECT LOAD_EXTENSION('x')", "SELECT fts3_tokenizer('simple')", "PRAGMA temp_store_directory = '.'"),
        *("PRAGMA temp_store = FILE", "PRAGMA main.writable_schema = ON", "PRAGMA journal_mode = OFF"),
    ]
    agent_with().denies(*(f"db.execute({each!r})" for each in statements), "db.query('ATTACH ? AS o', ['other.db'])")
    assert snapshot(project) == before


@pytest.mark.parametrize("journal", ["DELETE", "WAL"])
@pytest.mark.parametrize("arguments", ['"data/a.db", read_only=True', '".vscode/a.db"'])
def test_read_only_and_protected_databases_are_read_and_left_untouched(project, agent_with, arguments, journal):
    for folder in ("data", ".vscode"):
        make(project / folder / "a.db", f"PRAGMA journal_mode = {journal}")
    agent, before = agent_with(arguments), snapshot(project)
    assert agent.value("db.query('SELECT id FROM t')") == [{"id": 1}]
    changes = ["db.query('DELETE FROM t RETURNING id')", "db.execute('PRAGMA user_version = 3')"]
    agent.denies(*changes, saying="read_only" if "read_only" in arguments else "protected")
    assert snapshot(project) == before


def test_a_reader_sees_a_later_writer(project, agent_with):
    make(project / "wal.db", "PRAGMA journal_mode = WAL")
    code = """
        with request_database("wal.db") as writer:
            writer.execute("INSERT INTO t VALUES (2, 0)")
            seen = db.query("SELECT id FROM t")
        len(seen)
    """
    assert agent_with('"wal.db", read_only=True').value(code) == 2


def test_the_file_policy_covers_the_database_and_its_side_files(project, agent_with):
    for name in ("secrets/a.db", "../outside/a.db", "linked.db", "hr/a.db"):
        make(project / name)
    links = {"alias.db": "secrets/a.db", "far.db": "../outside/a.db", "linked.db-wal": "app.db"}
    lay_out(project, links=links)
    os.link(project / "secrets/a.db", project / "hard.db")
    agent = agent_with(classifiedPaths=["secrets"], privatePaths=["hr"])
    paths = ("secrets/a.db", "alias.db", "hard.db", "../outside/a.db", "far.db", "linked.db")
    agent.denies(*(opening(f"{path!r}, read_only={mode}") for path in paths for mode in (False, True)))
    agent.denies(opening("'.vscode/new.db'"), saying="protected")
    assert not agent.tainted
    assert agent.outcomes(opening("'hr/a.db'")) == ["done"] and agent.tainted


def test_files_cannot_be_changed_under_an_open_database(project, agent_with):
    make(project / "data/a.db")
    agent = agent_with('"data/a.db"')
    agent.request += ", request_filesystem() as fs"
    changes = ["fs.write_text('data/a.db-journal', '')", "fs.access('data/a.db').unlink()"]
    agent.denies(*changes, "fs.access('data').rename('x')", saying="has open")
    assert agent.outcomes("fs.write_text('data/other', '')", "fs.access('data').mkdir()") == ["done"] * 2
    agent.request = "request_filesystem() as fs"
    assert agent.outcomes(*changes) == ["done"] * 2


def test_a_journal_cannot_have_sqlite_delete_a_file(project, agent_with):
    agent = agent_with()
    lay_out(project, {".git/config": "kept"})
    name, magic = os.fsencode(project / ".git/config"), bytes.fromhex("d9d505f920a163d7")
    journal = magic + bytes(1016) + name + struct.pack(">II", len(name), sum(name)) + magic
    lay_out(project, {"app.db-journal": journal})
    assert "PermissionError" in agent.execute("db.query('SELECT * FROM t')").error
    assert (project / ".git/config").exists()


@pytest.mark.parametrize(
    "sql",
    [
        ENDLESS + "INSERT INTO t SELECT i + 1, 0 FROM n WHERE i < 10 OR i < 0",
        "SELECT instr(printf('%.*c', 9000000, 'a'), printf('%.*c', 4000000, 'a') || 'b')",
    ],
)
def test_endless_sql_is_stopped(project, agent_with, sql):
    result = agent_with(config={"executionTimeoutMs": 1500}).execute(f"db.execute({sql!r})")
    assert result.status == "timeout"
    with contextlib.closing(sqlite3.connect(project / "app.db", timeout=30)) as connection:
        connection.execute("BEGIN EXCLUSIVE")
    assert stored(project / "app.db") == [1]


def test_no_command_runs_between_the_check_of_the_file_and_its_use(agent_with, monkeypatch):
    agent, ask, outcomes = agent_with(), database._Engine.ask, []
    locks = agent.harness._conversation.shared(Locks)

    def with_a_command_starting(engine, request):
        try:
            with locks.commands_running():
                outcomes.append("started")
        except TimeoutError:
            outcomes.append("held")
        return ask(engine, request)

    monkeypatch.setattr(database._Engine, "ask", with_a_command_starting)
    with ThreadPoolExecutor(1) as pool:
        with locks.commands_running():
            query = pool.submit(agent.value, "db.query('SELECT id FROM t')")
            assert not wait([query], timeout=0.3).done and not outcomes
        assert query.result() == [{"id": 1}]
    assert outcomes == ["held", "held"]


def test_results_and_memory_are_bounded(agent_with):
    queries = [ENDLESS + f"SELECT {what}" for what in ("i FROM n", "zeroblob(1000000) FROM n")]
    queries += [ENDLESS + "SELECT randomblob(1000000) FROM n ORDER BY 1", "SELECT 1"]
    agent = agent_with(config={"memoryLimitMb": 200})
    assert agent.errors(*(f"db.query({each!r})" for each in queries)) == [*["ValueError"] * 2, "MemoryError", "done"]


def test_a_transaction_commits_or_rolls_back(project, agent_with):
    code = """
        def insert(number):
            tx = db.transaction()
            tx.execute("INSERT INTO t VALUES (?, 0)", [number])
            return tx
        insert(2).commit()
        insert(3).rollback()
        with insert(4) as tx:
            tx.savepoint()
            tx.execute("DELETE FROM t")
            tx.undo()
        def fail():
            with insert(5):
                raise KeyError
        attempt(fail)
        insert(6) and None
    """
    agent_with().value(code)
    assert stored(project / "app.db") == [1, 2, 4]


def test_a_transaction_ends_once_and_keeps_its_phase(project, agent_with):
    code = """
        tx = db.transaction()
        tx.execute("INSERT INTO t VALUES (2, 0)")
        denied = [attempt(lambda: each.execute(sql)) for each in (tx, db) for sql in ("COMMIT", "end", "SAVEPOINT s")]
        denied += [attempt(tx.undo), attempt(lambda: tx.rollback() or tx.commit())]
        denied += [attempt(lambda: db.execute("BEGIN"))]
        {outcome.partition(":")[0] for outcome in denied}
    """
    assert agent_with().value(code) == {"PermissionError"}
    assert stored(project / "app.db") == [1]


def test_sql_that_rolls_back_does_not_turn_the_rest_into_commits(project, agent_with):
    code = """
        tx = db.transaction()
        attempt(lambda: tx.execute("INSERT OR ROLLBACK INTO t VALUES (1, 0)"))
        outcomes = attempt(lambda: tx.execute("INSERT INTO t VALUES (2, 0)")), attempt(tx.commit)
        db.execute("INSERT INTO t VALUES (3, 0)")
        ["rolled the transaction back" in outcome for outcome in outcomes]
    """
    assert agent_with().value(code) == [True, True]
    assert stored(project / "app.db") == [1, 3]


def test_it_imports_only_the_public_module():
    with open(database.__file__) as file:
        nodes = list(ast.walk(ast.parse(file.read())))
    modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    modules |= {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    assert {module for module in modules if module.startswith("tacit")} == {"tacit.plugin"}


def test_a_change_is_undone_and_under_taint_makes_the_file_private(project, agent_with):
    make(project / "hr/a.db")
    writer, reader = agent_with(privatePaths=["hr"]), agent_with()
    writer.outcomes(opening("'hr/a.db'"))
    assert reader.value("len(db.query('SELECT * FROM t'))") == 1 and not reader.tainted
    writer.value("db.execute('DELETE FROM t')")
    assert reader.value("db.query('SELECT * FROM t')") == [] and reader.tainted
    with Log() as log:
        log.undo(None)
    assert stored(project / "app.db") == [1]


def test_a_link_that_a_job_swaps_in_after_the_check_is_not_read(project, agent_with, monkeypatch):
    make(project / "secrets/a.db")
    start = database._Engine.__init__

    def swap_and_start(*arguments, **options):
        os.unlink("app.db")
        os.symlink("secrets/a.db", "app.db")
        start(*arguments, **options)

    monkeypatch.setattr(database._Engine, "__init__", swap_and_start)
    monkeypatch.setattr(database.Database, "_call", lambda self, *request: self._engine.ask(request)[1])
    assert "could not open" in agent_with(classifiedPaths=["secrets"]).execute("db.query('SELECT * FROM t')").error
