import errno
import os
import shutil
from contextlib import nullcontext
from pathlib import Path

import pytest

from tacit.storage import StateError
from tacit.workspace.history import refs, restoring
from tacit.workspace.history.versions import Version
from tests.history.parts import diff, entries, sh, tree, undo

START = """
mkdir -p src/deep empty; echo a > src/a; echo b > src/deep/b; echo x > x; chmod 751 x; ln -s src link
head -c 400000 /dev/urandom > big; mkfifo pipe; echo odd > "$(printf 'caf\\351\\nname')"
"""


@pytest.mark.parametrize(
    "line",
    [
        "rm -rf ./*",
        "mv src lib; echo more >> lib/a; echo 1 >> big",
        "rm -r src; echo file > src; rm x; mkdir -p x/y; echo z > x/y/z",
        "rm -r src link; ln -s empty src; mkdir link",
        "chmod 700 src; chmod 400 x; chmod 555 src/deep; mkdir -p new/inner; mkfifo new/p; chmod 500 new",
        "ln x hard; echo both > hard; ln -sfn nowhere link",
        "rm src/deep/b; chmod 0 src/deep",
    ],
)
def test_a_command_is_undone_and_redone(agent, project, line):
    sh(START)
    for name in ("x", "src"):
        os.setxattr(name, "user.tag", b"kept")
    first = tree(project)
    agent.run(line)
    second = tree(project)
    assert second != first
    undone = undo()
    assert tree(project) == first
    undo(undone.id)
    assert tree(project) == second


def test_a_file_that_a_command_made_unreadable_comes_back(agent, project):
    sh("echo 0 > a")
    first = tree(project)
    agent.run("echo 1 > a; chmod 0 a")
    undo()
    assert tree(project) == first


def test_a_snippets_operations_are_one_entry_with_their_net_effect(agent, project):
    sh(START)
    first = tree(project)
    with agent.snippet() as recording:
        for text in ("1", "2"):
            with recording.changing(f"{project}/x"):
                Path("x").write_text(text)
        with recording.moving(f"{project}/src", f"{project}/a/b/lib"):
            os.renames("src", "a/b/lib")
        for act in (Path.touch, Path.unlink):
            with recording.changing(f"{project}/scratch"):
                act(Path("scratch"))
    [entry] = entries()
    assert entry.paths == ["a/b/lib/a", "a/b/lib/deep/b", "src/a", "src/deep/b", "x"]
    undo()
    assert tree(project) == first


def test_an_operation_that_failed_leaves_no_entry(agent, project):
    with agent.snippet() as recording, pytest.raises(FileNotFoundError), recording.changing(f"{project}/a/b"):
        os.unlink("a/b")
    assert agent.run("true") == [] and entries() == []


def test_undo_walks_back_and_a_redone_entry_is_the_next_again(agent):
    for content in (b"1", b"2"):
        agent.write("a", content)
    undone = undo()
    with pytest.raises(StateError, match=f"undone already: `tacit undo {undone.id}`"):
        undo(undone.entry.id)
    undo(undone.id)
    assert undo().entry.id == undone.entry.id and Path("a").read_text() == "1"
    undo()
    with pytest.raises(StateError, match="nothing to undo"):
        undo()


@pytest.mark.parametrize("edit", ["echo user > b", "rm b", "chmod +x b", "echo user > gone"])
def test_a_later_edit_stops_all_of_it_and_force_keeps_that_edit(agent, project, edit):
    sh("echo 0 | tee a b gone")
    first = tree(project)
    agent.run("echo 1 | tee a b; rm gone")
    sh(edit)
    edited = tree(project)
    with pytest.raises(StateError, match=f"undone: {edit.split()[-1]} changed after"):
        undo()
    assert tree(project) == edited
    forced = undo(force=True)
    assert tree(project) == first
    undo(forced.id)
    assert tree(project) == edited


def test_an_edit_between_two_writes_of_one_snippet_is_not_overwritten(agent, project):
    with agent.snippet() as recording:
        for _ in range(2):
            with recording.changing(f"{project}/a"):
                sh("echo agent >> a")
            sh("[ -e once ] || echo user >> a; touch once")
    with pytest.raises(StateError, match="a changed after"):
        undo()


def test_a_new_folder_stays_if_the_user_has_put_a_file_in_it(agent):
    agent.write("new/a", b"agent")
    sh("echo user > new/b")
    assert undo().stayed == ["new"] and os.listdir("new") == ["b"]


def test_nothing_is_written_through_a_link_that_took_a_folders_place(agent, project):
    sh("mkdir d; echo 0 > d/a")
    agent.run("rm d/a")
    sh("rmdir d; ln -s ../outside d")
    with pytest.raises(StateError, match="d changed after"):
        undo()
    undo(force=True)
    assert os.listdir(project.parent / "outside") == [] and Path("d/a").read_text() == "0\n"


@pytest.mark.parametrize("step", ["_draft", "_rename", "_describe_at"])
def test_an_undo_that_fails_half_way_changes_nothing(agent, project, monkeypatch, step):
    sh(START)
    agent.run("rm -r src x; echo new > new")
    before, real, calls = tree(project), getattr(restoring, step), []

    def fail_second(*arguments):
        calls.append(arguments)
        if len(calls) == 2:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), f"{project}/x")
        return real(*arguments)

    monkeypatch.setattr(restoring, step, fail_second)
    with pytest.raises(StateError, match="nothing was undone: x: No space"):
        undo()
    assert tree(project) == before and len(entries()) == 1


def test_a_running_snippet_is_not_undone(agent, project):
    with agent.snippet() as recording:
        with recording.changing(f"{project}/a"):
            sh("touch a")
        with pytest.raises(StateError, match="still at work"):
            undo()


def test_a_secret_moves_with_its_folder_unread_and_comes_back(agent, project, state_folder):
    sh("mkdir app; echo KEY=hunter2 > app/.env; echo a > app/a")
    first = tree(project)
    with agent.snippet() as recording, recording.moving(f"{project}/app", f"{project}/web"):
        os.rename("app", "web")
    agent.run("mv web www")
    assert not any(b"hunter2" in path.read_bytes() for path in state_folder.rglob("*") if path.is_file())
    undo()
    undo()
    assert tree(project) == first


def test_an_undo_runs_no_git_that_the_agent_could_have_written(project, monkeypatch):
    sh("git init -q; mkdir bin; echo 'touch ran' > bin/git; chmod +x bin/git")
    monkeypatch.setattr("tacit.workspace.tracked._SYSTEM_PATH", "/none")
    monkeypatch.setattr(os, "defpath", "/none")
    monkeypatch.setenv("PATH", f"{project}/bin:{os.environ['PATH']}")
    assert refs.ref_now(f"{project}/.git/HEAD", Version("ref", b"HEAD ")).content.startswith(b"HEAD ref: ")


def test_a_classified_write_is_undone_and_shown_only_when_asked(agent, project):
    sh("echo KEY=old > .env")
    with agent.snippet() as recording, recording.rewriting(f"{project}/.env"):
        Path(".env").write_text("KEY=new\n")
    assert "KEY" not in diff() and "-KEY=old\n+KEY=new" in diff(classified=True)
    assert undo().paths == [".env"] and Path(".env").read_text() == "KEY=old\n"


def test_a_classified_write_that_fails_half_way_is_put_back_in_place(agent, project):
    sh("echo KEY=old > .env")
    inode = os.stat(".env").st_ino
    with agent.snippet() as recording, pytest.raises(OSError, match="full"), recording.rewriting(f"{project}/.env"):
        Path(".env").write_text("KEY=a much longer hal")
        raise OSError("full")
    assert (Path(".env").read_text(), os.stat(".env").st_ino) == ("KEY=old\n", inode)


def test_refs_and_the_index_come_back_after_the_user_packed_and_refreshed_them(agent, project):
    sh("git init -qb main; echo 1 > a; git add a; git commit -qm one; echo 2 > a; git commit -qam two; git branch x")
    sh("echo stashed > a; git stash -q; echo staged > a; git add a")
    one, two, stash = sh("git rev-parse HEAD~ HEAD stash").split()
    state = "git for-each-ref; git symbolic-ref HEAD; git status --short; git stash list; cat a"
    first = sh(state)
    moves = {"refs/heads/main": (two, one), "refs/heads/x": (two, None), "refs/stash": (stash, None)}
    moves |= {"refs/heads/x/y": (None, one), "HEAD": ("ref: refs/heads/main", "ref: refs/heads/x/y")}
    with agent.snippet() as recording:
        recording.moving_refs(f"{project}/.git", moves)
        with (
            recording.changing(f"{project}/.git/index"),
            recording.changing(f"{project}/.git/logs/refs/stash"),
            recording.changing(f"{project}/a"),
        ):
            sh("git reset -q --hard HEAD~; git branch -qD x; git stash drop -q; git checkout -qb x/y")
    second = sh("touch a; git pack-refs --all;" + state)
    sh("printf '#!/bin/sh\\ntouch ran' > .git/hooks/reference-transaction; chmod +x .git/hooks/reference-transaction")
    undone = undo()
    assert sh(state) == first
    undo(undone.id)
    assert sh(state) == second
    sh("rm .git/hooks/reference-transaction; git commit -qm user --allow-empty")
    with pytest.raises(StateError, match="refs/heads/x/y changed after"):
        undo()


def test_a_diff_is_a_patch(agent, project):
    sh("seq 100 > a; printf 'no end' > b; printf 'x\\r\\ny\\r\\n' > crlf; echo old > old; cp -r . ../copy")
    agent.run("sed -i 's/^50$/fifty/;/^98$/d' a; printf ' still' >> b; sed -i s/y/z/ crlf; rm old; echo new > new")
    Path("../patch").write_bytes(diff().encode())
    sh("cd ../copy; git apply ../patch 2>&1")
    assert tree(project.parent / "copy") == tree(project)


def test_a_diff_escapes_names_and_content(agent):
    agent.write("a\x1b[2J\nb", b"\x1b]0;title\x07 \xff\rover\n")
    assert diff().splitlines()[-3:] == [
        r"+++ b/a\x1b[2J\nb",
        "@@ -0,0 +1 @@",
        r"+\x1b]0;title\x07 \xff\rover",
    ]


@pytest.mark.parametrize("fails", [False, True])
def test_a_secret_comes_back_under_its_own_name_and_never_under_a_drafts(agent, project, monkeypatch, fails):
    sh("echo KEY=old > .env; chmod 440 .env")
    first = tree(project)
    agent.run("rm -f .env; echo KEY=new > .env", with_classified=True)
    second, rename, write, renamed = tree(project), restoring._rename, restoring.write_in_place, []

    def write_half(store, path, version):
        monkeypatch.setattr(restoring, "write_in_place", write)
        Path(path).write_text("KEY=o")
        raise OSError(errno.ENOSPC, "full", path)

    monkeypatch.setattr(
        restoring, "_rename", lambda old, new: (renamed.append(Path(old).read_text()), rename(old, new))
    )
    monkeypatch.setattr(restoring, "write_in_place", write_half if fails else write)
    with pytest.raises(StateError) if fails else nullcontext():
        undo()
    assert set(renamed) == {""} and tree(project) == (second if fails else first)


def test_a_conversation_goes_on_recording_after_its_state_is_deleted(agent, state_folder):
    agent.write("a", b"1")
    shutil.rmtree(state_folder)
    agent.write("a", b"2")
    undo()
    assert Path("a").read_text() == "1"
