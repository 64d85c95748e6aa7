"""Which project a working directory belongs to. Locks, the history, kept taint and approvals are the project's."""

from __future__ import annotations

import os
import time
from pathlib import Path

from tacit.contracts.context import Environment
from tacit.storage import make_private_folder, project_state, replace_file

SETUP_RECORD = "setup.json"
# In the state of a folder where Tacit has worked: the project that it belonged to then. Without it, an agent could
# leave the project's taint behind at the next restart, by running `git init` in the server's working directory.
_MEMBERSHIP = "project"
_KEPT_IMAGES = 100


def set_up_folder(start: Path | None = None) -> Path | None:
    """The nearest folder, at or above `start` or the working directory, in which `tacit setup` has run."""
    return next((each for each in _candidates(start) if os.path.exists(project_state(each) / SETUP_RECORD)), None)


def project_folder(start: Path | None = None) -> Path:
    """The folder that was set up, else the nearest where Tacit has worked or a repository starts, else `start`."""
    if found := set_up_folder(start):
        return found
    candidates = _candidates(start)
    for folder in candidates:
        try:
            earlier = Path(os.fsdecode((project_state(folder) / _MEMBERSHIP).read_bytes()))
        except OSError:
            earlier = None
        if earlier in candidates:
            return earlier
        if os.path.lexists(folder / ".git"):
            return folder
    return candidates[0]


def is_shared_folder(folder: Path) -> bool:
    """Whether this holds unrelated things: the home folder, one above it, or one that is open to all, as /tmp is."""
    if Path(os.path.realpath(os.path.expanduser("~"))).is_relative_to(folder):
        return True
    try:
        return folder.stat().st_mode & 0o1002 == 0o1002
    except OSError:
        return False


def _candidates(start: Path | None) -> list[Path]:
    found = [Path(os.path.realpath(start or os.getcwd()))]
    for parent in found[0].parents:
        if is_shared_folder(parent):
            break
        found.append(parent)
    return found


class Project:
    """`environment.shared(Project)` in a conversation, and `Project()` in a command for the user."""

    def __init__(self, environment: Environment | None = None, *, start: Path | None = None) -> None:
        self._start = Path(os.path.realpath(start or os.getcwd()))
        roots = environment.config.library_config.allowed_roots if environment else None
        if roots and is_shared_folder(self._start):  # as where a desktop client starts its servers
            self._start = Path(os.path.realpath(os.path.expanduser(roots[0])))
        self.folder = project_folder(self._start)
        self.state = project_state(self.folder)  # which may not exist yet
        self._is_made = False

    def make_state(self) -> Path:
        """`state`, ready to be written in."""
        if not self._is_made:
            for member in {self.folder, self._start}:
                make_private_folder(state := project_state(member))
                if not (state / _MEMBERSHIP).exists():
                    replace_file(state / _MEMBERSHIP, os.fsencode(self.folder), private=True)
            self._is_made = True
        make_private_folder(self.state)
        return self.state

    def keep_image(self, data: bytes) -> Path:
        """A PNG or JPEG, in a file for the user alone. It is never decoded here, outside the sandbox."""
        (folder := self.make_state() / "images").mkdir(0o700, exist_ok=True)
        path = folder / f"{time.time_ns() // 1000}.{'png' if data[1:4] == b'PNG' else 'jpeg'}"
        replace_file(path, data, private=True)
        for old in sorted(folder.glob("[0-9]*"))[:-_KEPT_IMAGES]:
            old.unlink(missing_ok=True)
        return path

    def relative(self, path: str) -> str:
        """An absolute path as the user is shown it. One outside the project stays absolute."""
        top = str(self.folder).rstrip("/")
        return "." if path == top else path.removeprefix(top + "/")
