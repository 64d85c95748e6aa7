"""Asks the user's own programs. None is taken from the project, as from .venv/bin, where the agent can write."""

from __future__ import annotations

import os
import shutil
import subprocess
from pathlib import Path

# A repository's own settings could name programs to run.
_INERT = ("-c", "core.fsmonitor=false", "-c", "log.showSignature=false")


def find(project: Path, name: str) -> str | None:
    return shutil.which(name, path=_path_outside(project))


def answer(project: Path, name: str, *words: str, cwd: Path | str = "/") -> str | None:
    """Its output, or None if it is missing, fails or takes over a minute.

    It runs away from the project, whose files could make a package manager run something.
    """
    if (program := find(project, name)) is None:
        return None
    environment = os.environ | {"PATH": _path_outside(project)}
    try:
        done = subprocess.run([program, *words], cwd=cwd, env=environment, input=b"", capture_output=True, timeout=60)
    except (OSError, subprocess.SubprocessError):
        return None
    return None if done.returncode else os.fsdecode(done.stdout)


def git(folder: Path | str, *words: str) -> str | None:
    return answer(Path(folder), "git", *_INERT, *words, cwd=folder)


def _path_outside(project: Path) -> str:
    folders = [each for each in os.get_exec_path() if os.path.isabs(each)]
    return os.pathsep.join(each for each in folders if not Path(each).resolve().is_relative_to(project))
