"""Which files git tracks."""

from __future__ import annotations

import os

from tacit.contracts.context import Environment
from tacit.workspace.defaults import DEPENDENCY_FOLDERS
from tacit.workspace.patterns import CLASSIFIED, CLOSED, SETTINGS, join, within
from tacit.workspace.policy import PathPolicy
from tacit.workspace.project import Project
from tacit.workspace.repositories import own_folders, top_above
from tacit.workspace.stamps import Readings, read_start

_SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin:/run/current-system/sw/bin:/opt/homebrew/bin"
_SECONDS = 60


def tracked_files(folder: str, *names: str) -> list[str]:
    """The absolute paths in the index that are below a folder, or are these names in it. OSError if git cannot tell."""
    listed = _git(folder, "--literal-pathspecs", "ls-files", "-z", "--", *names) if top_above(folder) else None
    return [join(folder, os.fsdecode(name)) for name in dict.fromkeys((listed or b"").split(b"\0")) if name]


def is_ignored(top: str, path: str) -> bool:
    """Whether it is untracked, and `git add -A` would pass it over. So it is, if no git could add it."""
    return _git(top, "check-ignore", "--", f"./{os.path.relpath(path, top)}") != b""


def _git(folder: str, *arguments: str) -> bytes | None:
    """None if there is no git, or it finds no repository."""
    import subprocess

    if (git := trusted_git(folder)) is None:
        return None
    command = [git, "-c", "core.fsmonitor=false", "-c", "safe.directory=*", *arguments]
    try:
        done = subprocess.run(
            command, cwd=folder, env={"LC_ALL": "C"}, input=b"", capture_output=True, timeout=_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise TimeoutError(f"git did not list the files of {folder} within {_SECONDS} s") from None
    if b"not a git repository" in done.stderr or b"invalid gitfile" in done.stderr:
        return None
    if done.returncode not in (0, 1):
        raise OSError(f"git cannot list the files of {folder}: {os.fsdecode(done.stderr).strip()}")
    return done.stdout


def is_tracked(path: str) -> bool:
    """For a real path, which need not exist."""
    top = top_above(os.path.dirname(path))
    return top is not None and path in tracked_files(top, os.path.relpath(path, top))


def tracked_matches(policy: PathPolicy) -> list[str]:
    """The tracked files of the first root that a default or a starter's pattern classifies, relative to it."""
    return [
        os.path.relpath(path, root)
        for root in policy.roots[:1]
        for path in tracked_files(root)
        if policy.tracked_labels(path) & (CLASSIFIED | CLOSED | SETTINGS) == CLASSIFIED and policy.is_stock(path)
    ]


class TrackedDependencies:
    """The tracked files in dependency folders. A secret stays among them, since the agent can untrack it."""

    def __init__(self, environment: Environment) -> None:
        self._policy, self._project = environment.shared(PathPolicy), environment.shared(Project)

    def below(self, folders: list[str], readings: Readings) -> set[str]:
        found: set[str] = set()
        if not folders:
            return found
        for top in {top for folder in folders if (top := top_above(os.path.dirname(folder)))}:
            found.update(readings.of(f"{own_folders(top)[0]}/index", self._labelled, top))
        record = str(self._project.state / "tracked-secrets")
        remembered = readings.of(record, _paths_in)
        if new := {path for path in found if self._policy.labels_without_exemption(path) & CLASSIFIED} - remembered:
            self._project.make_state()
            with open(record, "ab") as file:
                file.write(b"".join(b"1:%s\0" % os.fsencode(path) for path in new))  # after the format's version
        return found | remembered

    def _labelled(self, index: str, top: str) -> list[str]:
        policy, paths = self._policy, tracked_files(top) if _may_list_dependencies(index) else []
        return [path for path in paths if policy.labels_without_exemption(path) != policy.spelled_labels(path)]


def _may_list_dependencies(index: str) -> bool:
    """Most often no git need be run: before version 4, an index that is not split spells out every path."""
    content = read_start(index, -1).lower()
    is_split = any(name.startswith("sharedindex.") for name in os.listdir(os.path.dirname(index))) if content else False
    return is_split or content[7:8] > b"\3" or any(f"{name}/".encode() in content for name in DEPENDENCY_FOLDERS)


def _paths_in(record: str) -> set[str]:
    return {os.fsdecode(entry[2:]) for entry in read_start(record, -1).split(b"\0") if entry.startswith(b"1:")}


def trusted_git(folder: str) -> str | None:
    """The system's, or else one on PATH that is not in the folder's repository, where the agent could have put it."""
    import shutil

    top = top_above(folder) or folder
    others = (each for each in os.get_exec_path() if os.path.isabs(each) and not within(os.path.realpath(each), top))
    return shutil.which("git", path=_SYSTEM_PATH) or shutil.which("git", path=os.pathsep.join(others))
