import os
import time
from pathlib import Path

import pytest

from tacit.contracts.api import TAINTED
from tacit.workspace.history import NotKept, trees
from tacit.workspace.taint import TaintedFiles
from tests.history.parts import diff, entries, sh, tree, undo


def test_only_what_changed_is_opened_again_even_by_another_conversation(agent_with, monkeypatch):
    sh("mkdir -p a/b c; echo 1 | tee a/b/x a/y c/z")
    time.sleep(0.05)
    agent_with().run("true")
    opened, real = [], trees.version_in
    monkeypatch.setattr(
        trees, "version_in", lambda folder, name, *rest: opened.append(name) or real(folder, name, *rest)
    )
    agent_with().run("echo 2 > a/y")
    assert opened == ["y"]


def test_a_write_that_keeps_the_size_and_the_time_is_seen(agent):
    sh("echo 1 > a; touch -d 2020-01-01 a")
    assert agent.run("echo 2 > a; touch -d 2020-01-01 a") == [f"{agent.root}/a"]


def test_dependencies_and_builds_are_left_out_unless_git_tracks_them(agent):
    sh("mkdir -p node_modules/p target build src/build; touch node_modules/p/a target/b build/c src/build/d")
    sh("git init -q; git add build")
    agent.run("git rm -q --cached build/c")
    agent.run("rm -r node_modules target build src")
    assert entries()[0].paths == ["build/c", "src/build/d"]


def test_the_users_saves_during_a_job_are_kept_apart_from_its_own(agent, project):
    sh("echo 0 | tee mine both")
    with agent.snapshot() as snapshot:
        sh("echo user | tee mine both")
        snapshot.refresh(f"{project}/both")
        sh("echo job > both")
        snapshot.refresh(f"{project}/both")
        assert snapshot.record(None, lambda path: path.endswith("both")) == [f"{project}/both"]
    assert [entry.paths for entry in entries()] == [["both"]]
    undo()
    assert sh("cat mine both") == "user\nuser\n"
    undo(entries(with_meanwhile=True)[1].id)
    assert sh("cat mine") == "0\n"


def test_a_rename_after_an_edit_inside_the_folder_keeps_the_first_content(agent, project):
    sh("mkdir d; echo 0 | tee d/a d/b")
    with agent.snapshot() as snapshot:
        snapshot.refresh(f"{project}/d/a")
        sh("echo job > d/a; echo user > d/b")
        for end in "de":
            snapshot.refresh(f"{project}/{end}", below=True)
        sh("mv d e")
        snapshot.record()
    undo()
    assert sh("cat d/a d/b; ls") == "0\nuser\nd\n"


def test_a_tracked_build_folder_stays_kept_from_another_root_once_it_is_untracked(agent, project):
    sh("git init -q; mkdir -p app/build; echo work > app/build/a; git add app")
    agent.run("git rm -rq --cached app")
    agent.root = f"{project}/app"
    agent.run("rm -r app/build")
    undo()
    assert sh("cat app/build/a") == "work\n"


def test_an_inner_build_folder_is_kept_unless_git_ignores_it(agent):
    sh("git init -q; echo dist/ > .gitignore; mkdir -p docs/build docs/dist; touch docs/build/a docs/dist/b")
    with agent.snapshot(title="cd docs; rm -r *") as snapshot:
        for name in ("build", "dist"):
            sh(f"rm -r docs/{name}")
            snapshot.record()
    assert [entry.paths for entry in entries()] == [["docs/build/a"]]


def test_a_title_names_each_command_once(agent):
    with agent.snippet() as recording, recording.changing(f"{agent.root}/a"):
        for line in ("cd d; make", "ls", "cd d; make"):
            recording.ran(line)
        sh("touch a")
    assert entries()[0].title == "cd d; make; ls"


def test_file_operations_during_a_job_are_recorded_once_and_in_order(agent, project):
    sh("echo 0 | tee a b")
    with agent.snapshot() as snapshot:
        snapshot.refresh(f"{project}/a")
        sh("echo job > a")
        agent.write("a", b"snippet")
        agent.write("b", b"snippet")
        assert snapshot.record() == []
    undo()
    undo()
    assert sh("cat a b") == "0\n0\n"


def test_what_is_taken_back_stays_in_the_history_for_a_terminal(agent, project):
    sh("echo 0 > a; mkdir node_modules")
    first = tree(project)
    with agent.snapshot() as snapshot:
        sh("echo leaked | tee a node_modules/b; mkdir d; touch d/e")
        snapshot.take_back([*snapshot.changes(), f"{project}/node_modules/b"])
        assert tree(project) == first and snapshot.record() == []
    taken = entries()[1]
    assert "leaked" not in diff(taken.id) and "+leaked" in diff(taken.id, classified=True)


def test_a_classified_file_that_a_command_made_is_undone(agent):
    agent.run("echo KEY=made > .env")
    assert "KEY" not in diff()
    undo()
    assert not os.path.exists(".env")


def test_an_unconfined_command_has_classified_files_kept_too(agent):
    sh("echo KEY=old > .env")
    agent.run("true")
    agent.run("rm .env", with_classified=True)
    assert "KEY" not in diff()
    undo()
    assert Path(".env").read_text() == "KEY=old\n"


def test_what_a_tainted_command_writes_is_private(agent, project):
    sh("mkdir d; touch d/old")
    agent.conversation.flags[TAINTED] = "a test"
    agent.run("echo pay > d/new; chmod 700 d")
    assert TaintedFiles().paths() == {f"{project}/d/new"}


def test_a_file_past_the_limit_stops_only_the_call_that_would_change_it(agent_with, project):
    sh("mkdir d; head -c 1100000 /dev/urandom > d/big; echo 0 > small")
    agent = agent_with(historyLimitMb=1)
    with agent.snapshot() as snapshot:
        snapshot.refresh(f"{project}/small")
        snapshot.refresh(f"{project}/d")
        for path, below in (("d/big", False), ("d", True)):
            with pytest.raises(NotKept, match=r"'d/big'.*1\.0 MB, and historyLimitMb is 1") as raised:
                snapshot.refresh(f"{project}/{path}", below=below)
        agent.conversation.grants.add(raised.value.refusal.grant)
        snapshot.refresh(f"{project}/d/big")


def test_data_leaves_room_for_small_files(agent_with):
    agent = agent_with(historyLimitMb=2)
    sh("for n in 1 2 3 4 5 6; do head -c 300000 /dev/urandom > data$n; done")
    agent.run("true")
    sh("head -c 100000 /dev/urandom > draft")
    agent.run("rm draft")
    undo()
    assert os.path.getsize("draft") == 100_000


def test_a_change_to_an_unkept_file_that_no_call_named_is_a_problem(agent_with):
    sh("head -c 1100000 /dev/urandom | tee raced > saved")
    with agent_with(historyLimitMb=1).snapshot() as snapshot:
        snapshot.may_be_commands = lambda path: path.endswith("raced")
        sh("rm raced saved")
        snapshot.record(None, lambda path: False)
    assert entries()[0].problems == ["raced: it changed while a command ran, and was too large to keep"]


def test_a_write_through_a_hard_link_is_undone_under_its_other_name_too(agent, project):
    sh("echo 0 > a; ln a b; ln a c")
    with agent.snapshot() as snapshot:
        for name, line in (("a", "echo 1 > a"), ("c", "rm c")):
            snapshot.refresh(f"{project}/{name}")
            sh(line)
        snapshot.record(None, lambda path: not path.endswith("b"))
    undo()
    assert sh("cat a b c") == "0\n0\n0\n"
