"""Git's refs and index, for an undo. Git itself reads and moves them, since a ref need not be a file."""

from __future__ import annotations

import os
import subprocess
import tempfile
from collections.abc import Iterable, Mapping

from tacit.storage import StateError
from tacit.workspace.history.versions import Version
from tacit.workspace.tracked import trusted_git

_SYMBOLIC = "ref: "


def parts(path: str, version: Version) -> tuple[str, str, str]:
    """A ref's git folder, its name, and its value, which is "" if there is no such ref."""
    name, _, value = os.fsdecode(version.content).partition(" ")
    return path.removesuffix("/" + name), name, value


def ref_now(path: str, like: Version) -> Version:
    folder, name, _ = parts(path, like)
    if target := _git(folder, "symbolic-ref", "--quiet", name, check=False).strip():
        value = _SYMBOLIC.encode() + target
    else:
        value = _git(folder, "rev-parse", "--quiet", "--verify", "--end-of-options", name, check=False).strip()
    return Version("ref", os.fsencode(name) + b" " + value)


def move_refs(moves: Mapping[str, tuple[Version, Version]]) -> None:
    """From the first version of each to the second."""
    # Git takes no change to HEAD together with one to the branch that it names, and `a/b` must give way to `a`.
    batches: dict[tuple[bool, bool, str], str] = {}
    for path, (old, new) in moves.items():
        (folder, name, value), was = parts(path, new), parts(path, old)[2]
        if value.startswith(_SYMBOLIC):
            _git(folder, "symbolic-ref", "-m", "tacit undo", name, value.removeprefix(_SYMBOLIC))
            continue
        expected = "" if was.startswith(_SYMBOLIC) else was
        line = f"update {name}\0{value}\0{expected}\0" if value else f"delete {name}\0{expected}\0"
        key = (name != "HEAD", bool(value), folder)
        batches[key] = batches.get(key, "") + line
    for (_, _, folder), text in sorted(batches.items()):
        _git(folder, "update-ref", "-m", "tacit undo", "--no-deref", "-z", "--stdin", given=os.fsencode(text))


def is_index(path: str) -> bool:
    folder, _, name = path.rpartition("/")
    return name == "index" and os.path.isfile(folder + "/HEAD") and ".git" in folder.split("/")


def has_same_entries(index: str, other: Iterable[bytes]) -> bool:
    """`git status` rewrites the index without staging anything."""
    folder = index.rpartition("/")[0]
    with tempfile.NamedTemporaryFile() as copy:
        copy.writelines(other)
        copy.flush()
        first, second = (_git(folder, "ls-files", "--stage", "-z", index=each) for each in (index, copy.name))
    return first == second


def _git(folder: str, *arguments: str, given: bytes = b"", index: str = "", check: bool = True) -> bytes:
    """With nothing of the repository's to run."""
    if (program := trusted_git(folder)) is None:
        raise StateError("this entry has git refs, and git is not installed")
    settings = ("-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false", "-c", "protocol.allow=never")
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    env |= {"GIT_NO_REPLACE_OBJECTS": "1"} | ({"GIT_INDEX_FILE": index} if index else {})
    command = [program, f"--git-dir={folder}", *settings, *arguments]
    done = subprocess.run(command, input=given, env=env, cwd="/", capture_output=True, check=False)
    if done.returncode and check:
        said = done.stderr.decode(errors="replace").strip().partition("\n")[0]
        raise StateError(f"git {arguments[0]} failed in {folder}: {said.removeprefix('fatal: ')}")
    return done.stdout
