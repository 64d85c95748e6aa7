import os
import resource
import time
from pathlib import Path

import pytest

from tacit.workspace.history import NotKept, pruning
from tests.history.parts import diff, entries, sh, undo

KB = 2**10


@pytest.fixture
def agent(agent_with):
    return agent_with(historyLimitMb=1)


def disk_use(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def fill_with_the_users_files(agent):
    """Gives the first that could not be kept."""
    for number in range(20):
        Path(name := f"work{number}").write_bytes(os.urandom(100 * KB))
        try:
            agent.write(name, b"")
        except NotKept as error:
            return name, error
    raise AssertionError("the limit was never reached")


@pytest.mark.parametrize("by_command", [False, True])
def test_a_flood_does_not_push_out_the_users_only_copy(agent, state_folder, by_command):
    Path("draft").write_bytes(work := os.urandom(200 * KB))
    agent.write("draft", b"")
    first = entries()[0].id
    for _ in range(30):
        if by_command:
            agent.run("head -c 300000 /dev/urandom > junk")
        else:
            agent.write("junk", os.urandom(300 * KB))
    agent.conversation.close()
    assert disk_use(state_folder) < 1200 * KB
    undo(first)
    assert Path("draft").read_bytes() == work


def test_copying_a_file_first_does_not_make_it_the_agents(agent):
    Path("draft").write_bytes(work := os.urandom(200 * KB))
    agent.run("cp draft copy")
    agent.run("rm draft copy")
    removal = entries()[0].id
    for _ in range(10):
        agent.write("junk", os.urandom(300 * KB))
    undo(removal)
    assert Path("draft").read_bytes() == work


def test_a_full_history_refuses_until_the_user_allows_the_loss(agent):
    name, error = fill_with_the_users_files(agent)
    assert "the history is full" in str(error) and len(Path(name).read_bytes()) == 100 * KB
    agent.write("new", b"nothing is lost by this")
    agent.conversation.grants.add(error.refusal.grant)
    agent.write(name, b"gone")
    assert "not both in the history" in diff()
    with pytest.raises(OSError, match=f"old content of {name} is not in the history"):
        undo()


def test_entries_of_over_seven_days_go_from_the_oldest(agent, monkeypatch):
    name, _ = fill_with_the_users_files(agent)
    before, later = [entry.id for entry in entries()], time.time() + pruning.KEPT_SECONDS + 60
    monkeypatch.setattr(time, "time", lambda: later)
    agent.write(name, b"")
    left = [entry.id for entry in entries()][1:]
    assert left in (before[:-1], before[:-2])


def test_a_secret_neither_takes_room_from_plain_changes_nor_matches_them(agent, project):
    Path(".env").write_bytes(secret := os.urandom(900 * KB))
    with agent.snippet() as recording, recording.rewriting(f"{project}/.env"):
        Path(".env").write_bytes(b"")
    name, _ = fill_with_the_users_files(agent)
    assert name == "work10"
    Path("guess").write_bytes(secret)
    with pytest.raises(NotKept):
        agent.write("guess", b"")


def test_a_secret_that_cannot_be_kept_is_not_overwritten(agent, project):
    Path(".env").write_bytes(bytes(1100 * KB))
    with agent.snippet() as recording, pytest.raises(OSError, match="cannot be kept"):
        recording.rewriting(f"{project}/.env").__enter__()


@pytest.mark.parametrize("size", [200 * KB, 400 * KB])
def test_a_full_disk_refuses_the_change_and_leaves_the_history_whole(agent, size):
    agent.write("a", b"1")
    Path("draft").write_bytes(work := os.urandom(size))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (150 * KB, limits[1]))
    try:
        with pytest.raises(NotKept):
            agent.write("draft", b"")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert Path("draft").read_bytes() == work and [entry.paths for entry in entries()] == [["a"]]
    agent.write("draft", b"")
    undo()
    assert Path("draft").read_bytes() == work


def test_with_a_damaged_history_nothing_is_lost_unasked_and_what_must_go_still_goes(agent_with, project, state_folder):
    first = agent_with()
    first.write("a", b"1")
    first.conversation.close()
    next(state_folder.rglob("history.db")).write_bytes(b"rubbish" * 999)
    agent = agent_with()
    with pytest.raises(NotKept, match="damaged"):
        agent.write("a", b"")
    with agent.snapshot() as snapshot:
        with pytest.raises(NotKept, match="damaged"):
            snapshot.refresh(f"{project}/a")
        sh("mkdir .vscode; touch .vscode/tasks.json")
        snapshot.take_back([f"{project}/.vscode"])
    assert os.listdir() == ["a"]


def test_the_history_is_the_users_alone(agent, state_folder):
    Path("a").write_bytes(os.urandom(300 * KB))
    agent.write("a", b"")
    assert {path.stat().st_mode & 0o077 for path in [state_folder, *state_folder.rglob("*")]} == {0}
