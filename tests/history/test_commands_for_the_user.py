import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tacit.cli import main
from tacit.contracts.api import TAINTED
from tacit.contracts.forecast import Grant
from tacit.workspace.approvals import Approvals
from tacit.workspace.history import shared
from tacit.workspace.locks import Locks
from tacit.workspace.taint import KeptTaint, TaintedFiles
from tests.cli.terminal import on_terminal
from tests.history.parts import sh, tree


@pytest.fixture
def tacit(capsys, monkeypatch):
    monkeypatch.setattr("tacit.cli.log.to_stderr", lambda: None)
    monkeypatch.setattr("gc.freeze", lambda: None)

    def run(*words):
        capsys.readouterr()
        return main(words), *capsys.readouterr()

    return run


def test_history_diff_and_undo_from_a_subfolder(agent, tacit, monkeypatch):
    sh("mkdir sub; echo old > sub/a")
    agent.run("echo new > sub/a")
    monkeypatch.chdir("sub")
    assert "-old\n+new\n" in tacit("diff")[1]
    assert tacit("undo") == (0, "Undid entry 1. `tacit undo 2` reverses this.\n     changed   sub/a\n", "")
    listed = [json.loads(line) for line in tacit("history", "--json")[1].splitlines()]
    assert [(each["id"], each["paths"], each["undone_by"]) for each in listed] == [
        (2, ["sub/a"], None),
        (1, ["sub/a"], 2),
    ]
    assert "echo new > sub/a (undone by 2)" in tacit("history")[1]


def test_an_empty_history_is_no_error_and_makes_no_state(project, tacit, state_folder):
    assert tacit("history", "--json") == (0, "", "")
    assert "changed nothing" in tacit("history")[1] and not state_folder.exists()


def test_a_secret_and_the_cause_of_a_failure_reach_only_a_terminal(agent, project, tacit):
    sh("echo KEY=old > .env")
    with agent.snippet() as recording:
        with recording.rewriting(f"{project}/.env"):
            Path(".env").write_text("KEY=new\n")
        recording.problem(f"{project}/.env.bak", ".env.bak was not written", "ValueError: KEY=old")
    for words in (["diff"], ["history"], ["history", "--json"]):
        output = tacit(*words)[1]
        assert ".env.bak was not written" in output and "KEY" not in output
    with on_terminal("diff") as terminal:
        terminal.expect("+KEY=new")
        terminal.expect("ValueError: KEY=old")


def test_a_file_that_is_classified_now_is_not_shown_to_a_pipe(agent, tacit):
    agent.write("settings.txt", b"KEY=plain then\n")
    sh("ln -s settings.txt .env")
    assert "KEY" not in tacit("diff")[1]


def damage_database(folder):
    (folder / "history.db").write_bytes(b"rubbish" * 999)


def empty_database(folder):
    (folder / "history.db").write_bytes(b"")


def run_sql(statement):
    def change(folder):
        with closing(sqlite3.connect(folder / "history.db", isolation_level=None)) as database:
            database.execute(statement)

    return change


@pytest.mark.parametrize(
    ("spoil", "words", "cause"),
    [
        (None, ["7"], "has no entry 7"),
        (None, ["0"], "has no entry 0"),
        (None, ["../\x1b[2J"], "an id is a number"),
        (None, ["9" * 30], "an id is a number"),
        (damage_database, [], "is damaged"),
        (empty_database, [], "is damaged"),
        (run_sql("UPDATE contents SET data = x'00'"), [], "is damaged"),
        (run_sql("UPDATE changes SET before = x'c1'"), [], "is damaged"),
        (run_sql("PRAGMA user_version = 2"), [], "is version 2"),
    ],
)
def test_bad_input_gives_one_line_and_changes_nothing(agent, project, tacit, spoil, words, cause):
    sh("echo 0 | tee a b")
    agent.run("echo 1 > a; rm b; touch c")
    agent.conversation.close()
    before = tree(project)
    if spoil:
        spoil(agent.history.store.folder)
    for command in ("undo", "diff"):
        status, _, error = tacit(command, *words)
        assert status == 1 and cause in error and error.count("\n") == 1 and "\x1b" not in error
    assert tree(project) == before
    assert tacit("history", "--clear")[0] == 1
    assert tacit("history", "--clear", "--yes")[0] == 0 and tacit("history", "--json") == (0, "", "")


def test_a_held_lock_gives_one_line(agent, tacit, monkeypatch):
    agent.write("a", b"1")
    monkeypatch.setattr(shared, "_USERS_PATIENCE", 0.02)
    for lock in (agent.conversation.shared(Locks).changing, agent.history.store.transaction()):
        with lock:
            status, _, error = tacit("undo")
        assert status == 1 and "lock" in error and error.count("\n") == 1 and Path("a").exists()


def test_untaint_asks_first_and_leaves_the_files_private(agent, project, tacit):
    agent.conversation.flags[TAINTED] = "a test"
    KeptTaint().keep("reading hr/\x1b[2Jpay.txt")
    agent.run("touch report")
    TaintedFiles(None).add([f"{project}/gone"])
    status, output, error = tacit("untaint")
    assert status == 1 and r"hr/\x1b[2Jpay.txt" in output and "  report\n" in output and "--yes" in error
    assert KeptTaint().read()
    assert tacit("untaint", "--yes")[0] == 0
    assert KeptTaint().read() is None and TaintedFiles().covers(f"{project}/report")
    with on_terminal("untaint", "--files") as terminal:
        terminal.expect("plain? [y/N]")
        terminal.type("y\n")
        terminal.expect("plain again")
    assert not TaintedFiles().paths()


def test_approvals_are_listed_and_taken_back_in_a_running_conversation(agent, tacit):
    approvals = agent.conversation.shared(Approvals)
    grants = [Grant("host", name, f"reach {name}") for name in ("a.example", "b\udcff.example")]
    approvals.add([*grants, grants[0], Grant("host", "*", "reach any host", may_last=False)])
    assert tacit("approvals")[1].splitlines()[1:] == ["  1  reach a.example", r"  2  reach b\udcff.example"]
    assert tacit("approvals", "--remove", "3")[0] == 1 and approvals.grants() == tuple(grants)
    assert tacit("approvals", "--remove", "1")[0] == 0 and approvals.grants() == (grants[1],)
    (approvals.project.state / "approvals.json").write_text("{")
    assert approvals.grants() == () and "damaged" in tacit("approvals")[2]
    assert tacit("approvals", "--clear")[0] == 0
