"""Which project a folder belongs to, and the locks and the taint that its servers share."""

import os
import signal
from contextlib import closing
from pathlib import Path

import pytest

from tacit.storage import StateError, make_private_folder, project_state
from tacit.workspace.locks import Locks
from tacit.workspace.project import Project, project_folder
from tacit.workspace.taint import KeptTaint, TaintedFiles


def set_up(folder):
    make_private_folder(project_state(folder))
    (project_state(folder) / "setup.json").write_text("{}")


@pytest.fixture
def inner(project):
    (project / "a/b").mkdir(parents=True)
    return project / "a/b"


def test_a_set_up_folder_comes_before_a_repository_and_that_before_the_folder_itself(project, inner):
    assert project_folder(inner) == inner
    (project / "a/.git").mkdir()
    assert project_folder(inner) == project / "a"
    set_up(project)
    assert project_folder(inner) == project


def test_a_new_repository_does_not_take_a_server_out_of_its_project(project, inner):
    (project / ".git").mkdir()
    Project(start=inner).make_state()
    (inner / ".git").mkdir()
    assert project_folder(inner) == project


@pytest.mark.parametrize("kind", ["home", "open to all"])
def test_state_for_a_shared_folder_captures_nothing(project, inner, monkeypatch, kind):
    if kind == "home":
        monkeypatch.setenv("HOME", str(project / "a"))
    else:
        project.chmod(0o1777)
    set_up(project)
    Project(start=project).make_state()
    (project / ".git").mkdir()
    assert (project_folder(inner), project_folder(project)) == (inner, project)


def test_a_server_started_at_home_belongs_to_its_first_root(agent_with, project, inner, monkeypatch):
    monkeypatch.setenv("HOME", str(project))
    assert agent_with(libraryConfig={"allowedRoots": ["~/a"]}).history.project.folder == project / "a"


@pytest.mark.parametrize(
    ("first", "second", "overlap"), [("", "", True), ("", "/a", True), ("/a/b", "", True), ("/a", "/c", False)]
)
def test_locks_exclude_each_other_where_roots_overlap(project, first, second, overlap):
    def is_refused(lock):
        try:
            with lock:
                return False
        except (StateError, TimeoutError):
            return True

    with closing(Locks(None, [f"{project}{first}"])) as one, closing(Locks(None, [f"{project}{second}"], 0)) as two:
        with one.changing, one.changing:
            assert is_refused(two.changing) == overlap
        with one.commands_running():
            assert not is_refused(two.commands_running())
            assert is_refused(two.between_commands(0)) == overlap
        with one.commands_held(0):
            assert is_refused(two.commands_running()) == overlap
        assert not is_refused(two.between_commands(0))


def test_a_lock_dies_with_its_process(project):
    if not (child := os.fork()):
        with Locks(None, [str(project)]).changing:
            os.kill(os.getpid(), signal.SIGKILL)
    assert os.waitpid(child, 0)[1] == signal.SIGKILL
    with closing(Locks(None, [str(project)], 0)) as locks, locks.changing:
        pass


def test_the_first_cause_is_kept_and_a_damaged_record_is_a_taint(project):
    for cause in ("first", "second"):
        KeptTaint().keep(cause)
    assert KeptTaint().read().cause == "first"
    (Project().state / "taint.json").write_text("")
    assert KeptTaint().read()


def test_a_taint_that_cannot_be_kept_refuses_the_read(project, state_folder):
    state_folder.write_text("not a folder")
    with pytest.raises(PermissionError, match="cannot be recorded"):
        KeptTaint().keep("reading hr")
    with pytest.raises(PermissionError, match="cannot be recorded"):
        TaintedFiles().add([f"{project}/a"])


def test_tainted_files_are_seen_at_once_and_outlast_a_torn_addition(project, state_folder):
    reader = TaintedFiles()
    TaintedFiles().add(["/x/folder"])
    assert reader.covers("/x/folder/a") and not reader.covers("/x/folder2")
    with Path(state_folder, "private-files").open("ab") as file:
        file.write(b"/project\0/x/hal")
    TaintedFiles().add(["/x/caf\udce9"])
    assert reader.paths() == {"/x/folder", "/x/caf\udce9"}
    Path(state_folder, "private-files").write_bytes(b"rubbish")
    with pytest.raises(PermissionError, match="damaged"):
        reader.paths()
