"""Plans the set-up of a client, or its removal, and keeps the record that a removal works from."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import Literal

import msgspec

from tacit.clients.jsonc import SettingsError
from tacit.clients.known import CLIENTS, CONFIG, SERVER, Client
from tacit.clients.project import Change, Project
from tacit.clients.starter import starter
from tacit.clients.undo import undo
from tacit.config import Config
from tacit.storage import make_private_folder, project_state, replace_file


class _Record(msgspec.Struct):
    version: Literal[1]
    changes: dict[str, list[Change]] = {}  # by client, oldest first; those to tacit.json stand under its own name


class Setup:
    """Call `install` or `remove`, show `project.changes()` and `steps`, then `apply`."""

    def __init__(self, client: Client, folder: Path) -> None:
        self.client, self.project = client, Project(folder)
        self.steps: list[str] = []  # left to the user
        self._path = _record_path(folder)
        try:
            self._record = msgspec.json.decode(self._path.read_bytes(), type=_Record)
        except FileNotFoundError:
            self._record = _Record(1)
        except (OSError, msgspec.DecodeError) as error:
            raise SettingsError(f"the record of earlier set-ups, {self._path}, cannot be read: {error}") from None

    def install(self) -> None:
        client, project, recorded = self.client, self.project, self._record.changes
        if SERVER not in client.servers(project):
            recorded.pop(client.name, None)  # it describes files that have been replaced
        client.install(project, find_program())
        if client.config_file(project) == project.folder / CONFIG:
            if project.text(CONFIG) is None:
                project.put(CONFIG, starter(project.folder))
            else:
                Config.load(project.folder / CONFIG)  # the client is about to have no other tools
        for change in project.changes():
            recorded.setdefault(CONFIG if change.name == CONFIG else client.name, []).append(change)
        self.steps = client.manual_steps(project)
        if not self.steps and (tools := client.tools_left_on(project)):
            self.steps.append(f"Deny {', '.join(tools)} in your own settings of {client.title}, which turn them on.")
        if others := client.other_servers(project):
            self.steps.append(
                f"Turn off any other MCP server that reaches your files or the network ({', '.join(others)}): "
                "Tacit does not guard those."
            )

    def remove(self) -> None:
        client, project, recorded = self.client, self.project, self._record.changes
        if client.name not in recorded and SERVER in client.servers(project):
            project.edit(client.server_file(project)).delete((client.servers_key, SERVER))
            self.steps.append(
                f"Turn {client.title}'s own tools back on by hand: there is no record here of which rules "
                "`tacit setup` added, so they all stay."
            )
        for change in reversed(recorded.pop(client.name, [])):
            undo(project, change)
        if not recorded.keys() & CLIENTS.keys():
            for change in reversed(recorded.pop(CONFIG, [])):
                undo(project, change)

    def apply(self) -> None:
        # First, so that nothing is ever changed that could not be taken back.
        earlier = self._path.read_bytes() if self._path.exists() else None
        self._keep(msgspec.json.encode(self._record) if self._record.changes else None)
        try:
            self.project.apply()
        except BaseException:
            self._keep(earlier)
            raise

    def _keep(self, record: bytes | None) -> None:
        try:
            if record is None:
                self._path.unlink(missing_ok=True)
            else:
                make_private_folder(self._path.parent)
                replace_file(self._path, record, private=True)
        except OSError as error:
            raise SettingsError(f"{self._path} cannot be written ({error.strerror}): set XDG_STATE_HOME") from None


def _record_path(folder: Path) -> Path:
    return project_state(folder) / "setup.json"


def adopted_config(folder: Path) -> str | None:
    """The project's tacit.json, if the user has set a client up here. A stranger's could load plugins or send keys."""
    return CONFIG if (folder / CONFIG).exists() and _record_path(folder).exists() else None


def find_program() -> str:
    """The full path of this `tacit`, tried without our environment, since a client has a PATH of its own."""
    script = sys.argv[0] if Path(sys.argv[0]).name == "tacit" else Path(sysconfig.get_path("scripts"), "tacit")
    program = os.path.abspath(script)
    linked = shutil.which("tacit")
    if linked and os.path.realpath(linked) == os.path.realpath(program):
        program = os.path.abspath(linked)  # an installer's link outlives the environment behind it
    environment = {"PATH": os.defpath, "HOME": str(Path.home())}
    try:
        subprocess.run([program, "--version"], env=environment, capture_output=True, check=True, timeout=60)
    except (OSError, subprocess.SubprocessError):
        raise SettingsError(f"{program} does not start by itself: install Tacit with `uv tool` or `pipx`") from None
    return program
