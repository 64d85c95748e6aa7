"""A project's settings files, with edits held back until they are applied together."""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import Any

from tacit.clients.jsonc import Document, SettingsError
from tacit.clients.record import Change
from tacit.clients.toml import TomlDocument
from tacit.storage import replace_file

Settings = Document | TomlDocument


def parse(name: str, text: str | None) -> Settings:
    return (TomlDocument if name.endswith(".toml") else Document)(name, text or "")


class Project:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._found: dict[str, str | None] = {}
        self._edited: dict[str, str | Settings | None] = {}

    def text(self, name: str) -> str | None:
        """The file as edited so far."""
        if name not in self._found:
            self._found[name] = self._edited[name] = self._read(name)
        edited = self._edited[name]
        return edited.text if isinstance(edited, Settings) else edited

    def put(self, name: str, text: str | None) -> None:
        self.text(name)
        self._edited[name] = text

    def view(self, name: str) -> Any:
        """The file as `Settings` of the kind that its name shows. An absolute name reads one of the user's own."""
        return parse(name, self.text(name))

    def edit(self, name: str) -> Any:
        edited = self._edited.get(name)
        document = self._edited[name] = edited if isinstance(edited, Settings) else self.view(name)
        return document

    def changes(self) -> list[Change]:
        every = [Change(name, before, self.text(name)) for name, before in self._found.items()]
        return [change for change in every if change.before != change.after]

    def apply(self) -> None:
        """Write every change, or none."""
        for change in self.changes():
            if self._read(change.name) != change.before:
                raise SettingsError(f"{change.name} has changed in the meantime: run this again")
        done: list[Change] = []
        try:
            for change in self.changes():
                self._write(change.name, change.after)
                done.append(change)
        except BaseException:
            for change in done:
                self._write(change.name, change.before)
            raise

    def _read(self, name: str) -> str | None:
        try:
            return (self.folder / name).read_bytes().decode()
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise SettingsError(f"{name} cannot be read: {error.strerror}") from None
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            raise SettingsError(f"{name}, line {line}: this is not UTF-8; save the file as UTF-8") from None

    def _write(self, name: str, text: str | None) -> None:
        path = self.folder / name
        try:
            if text is not None:
                replace_file(path, text.encode())
                return
            path.unlink()
        except OSError as error:
            raise SettingsError(f"{name} cannot be written: {error.strerror}") from None
        with contextlib.suppress(OSError):  # a folder that holds anything else stays
            for parent in Path(name).parents[:-1]:
                (self.folder / parent).rmdir()
