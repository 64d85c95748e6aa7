"""A forked child does part of the work, and is killed."""

import os
import signal
import time
from pathlib import Path

import pytest

from tacit.contracts.api import TAINTED
from tacit.storage import StateError
from tacit.workspace.history import Recording, recover, recovery, restoring
from tacit.workspace.policy import TEMPORARY_PREFIX
from tacit.workspace.taint import TaintedFiles
from tests.history.parts import Agent, entries, sh, tree, undo


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def killed(work):
    if not (child := os.fork()):
        try:
            work(Agent())
            die()
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == signal.SIGKILL


def test_file_operations_are_undone_and_a_temporary_file_is_cleared(project, agent):
    sh("echo 0 | tee a b")
    first = tree(project)

    def work(agent):
        recording = Recording(agent.conversation)
        with recording.changing(f"{project}/a"):
            Path("a").write_text("1")
        with recording.changing(f"{project}/d/new"):
            sh("mkdir d; touch d/new")
        with recording.changing(f"{project}/b"):
            Path(TEMPORARY_PREFIX + "b").write_text("ha")
            die()

    killed(work)
    recover(agent.conversation)
    assert sorted(os.listdir()) == ["a", "b", "d"]
    assert undo().paths == ["a", "d/new"] and tree(project) == first


def test_an_edit_just_after_the_kill_is_not_taken_for_the_snippets(project):
    def work(agent):
        with Recording(agent.conversation).changing(f"{project}/a"):
            Path("a").write_text("agent")

    killed(work)
    Path("a").write_text("the user")
    with pytest.raises(StateError, match="a changed after"):
        undo()


@pytest.mark.parametrize("is_held", [False, True])
def test_a_commands_work_is_undone_and_what_the_user_did_since_stays(project, is_held):
    sh("echo 0 | tee a b mine")

    def work(agent):
        agent.conversation.flags[TAINTED] = "a test"
        snapshot = agent.history.snapshot(agent.root)
        for name in "ab" * is_held:
            snapshot.refresh(f"{project}/{name}")
        Path("a").write_text("1")
        os.unlink("b")

    killed(work)
    time.sleep(0 if is_held else 2 * recovery._SLACK_SECONDS)
    sh("echo user > mine")
    assert undo().paths == ["a", "b"]
    assert sh("cat a b mine") == "0\n0\nuser\n" and TaintedFiles().covers(f"{project}/a")


def test_a_torn_classified_write_is_put_back_and_one_that_never_began_is_listed(project):
    sh("echo KEY=old | tee .env .env.local")

    def work(agent):
        recording = Recording(agent.conversation)
        for name in (".env", ".env.local"):
            recording.expect_write(f"{project}/{name}")
        recording.ended()
        with recording.rewriting(f"{project}/.env"):
            Path(".env").write_text("KEY=n")
            die()

    killed(work)
    [entry] = entries()
    assert [problem.split()[0] for problem in entry.problems] == [".env", ".env.local"]
    assert Path(".env").read_text() == "KEY=old\n"


def test_a_killed_undo_is_rolled_back(project, agent):
    sh("mkdir d; echo 0 | tee a b d/c")
    agent.run("echo 1 | tee a b new; rm -r d")
    agent.conversation.close()
    before = tree(project)

    def work(agent):
        real = restoring._rename
        restoring._rename = lambda *ends: (real(*ends), die())
        undo()

    killed(work)
    assert tree(project) != before
    assert len(entries()) == 1 and tree(project) == before
