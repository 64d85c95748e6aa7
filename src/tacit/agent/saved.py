"""Saved conversations. One file holds the messages and the flags, so that neither is ever on disk without the other."""

from __future__ import annotations

import os
import time
from pathlib import Path

import msgspec
from msgspec import Struct

from tacit.agent.transcript import Message
from tacit.config import ConfigError
from tacit.contracts.api import FLAGS
from tacit.storage import make_private_folder, project_state, replace_file

VERSION = 1


class _Versioned(Struct):
    version: int


class Saved(_Versioned):
    flags: dict[str, str]  # each that is raised, with its cause
    messages: list[Message]
    model: str = ""  # whose reasoning the messages hold
    history_entry: int | None = None  # the model has been told of every undo up to this one


class SaveFile:
    """Where one conversation of the working directory's project is kept."""

    def __init__(self, started_in: Path) -> None:
        self._folder = project_state(Path.cwd())
        self._subfolders_own = project_state(started_in)  # saved there before the project had a policy
        self.name = _new_name()
        self._last_seen: tuple[int, int] | None = None

    @property
    def path(self) -> Path:
        return self._folder / f"conversation-{self.name}.json"

    def load(self, name: str) -> Saved:
        """Take up the conversation of this name, or for "" the one that was saved last."""
        found = {path for folder in (self._folder, self._subfolders_own) for path in folder.glob("conversation-*.json")}
        files = sorted(found, key=lambda path: path.stat().st_mtime_ns)
        names = [path.stem.removeprefix("conversation-") for path in files]
        if not names:
            raise ConfigError("--resume: no conversation has been saved in this folder")
        if name and name not in names:
            raise ConfigError(f"--resume: there is no conversation {name}; the latest are {', '.join(names[:-6:-1])}")
        self.name = name or names[-1]
        self._folder = files[names.index(self.name)].parent
        try:
            self._last_seen = self._stamp()
            return _decode(self.path.read_bytes())
        except (OSError, ValueError) as error:
            raise ConfigError(f"{self.path}: cannot be resumed: {error}") from None

    def save(self, saved: Saved) -> None:
        if self._stamp() not in (None, self._last_seen):
            self.start_another()  # another agent has gone on with it, and neither should lose its messages
        make_private_folder(self._folder)
        replace_file(self.path, msgspec.json.encode(saved), private=True)
        self._last_seen = self._stamp()

    def start_another(self) -> None:
        """Leave the file as it is, and go on under a new name."""
        self.name, self._last_seen = _new_name(), None

    def _stamp(self) -> tuple[int, int] | None:
        found = self.path.stat() if self.path.exists() else None
        return found and (found.st_ino, found.st_mtime_ns)


def _new_name() -> str:
    return f"{time.strftime('%Y%m%d')}-{os.urandom(3).hex()}"


def _decode(data: bytes) -> Saved:
    version = msgspec.json.decode(data, type=_Versioned).version
    if version != VERSION:
        raise ValueError(f"its format is version {version}, and this Tacit reads version {VERSION}")
    saved = msgspec.json.decode(data, type=Saved)
    if unknown := saved.flags.keys() - set(FLAGS):
        raise ValueError(f"it has the flag {min(unknown)}, which this Tacit could not enforce")
    if not saved.messages or saved.messages[0].role != "user":
        raise ValueError("it does not start with a message of the user")
    return saved
