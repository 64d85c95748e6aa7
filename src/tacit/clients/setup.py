"""Plans the set-up of a client, or its removal."""

from __future__ import annotations

import copy
import os
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterable
from pathlib import Path

from tacit.clients import adoption
from tacit.clients.client import Client
from tacit.clients.jsonc import SettingsError
from tacit.clients.known import CLIENTS
from tacit.clients.project import Project
from tacit.clients.record import CONFIG, SERVER, Record, read_record, record_path, write_record
from tacit.clients.removal import take_back
from tacit.config import Config, ConfigError

# Only what the defaults lack. Any command may run, since the sandbox holds it and an undo takes it back.
_STARTER = {"classifiedPaths": ["secrets"], "protectedPaths": [".github"], "commandPermissions": ["*"]}


class Setup:
    """Call `install` or `remove`, show `project.changes()` and `steps`, then `apply`."""

    def __init__(self, client: Client, folder: Path) -> None:
        self.client, self.project = client, Project(folder)
        self.steps: list[str] = []  # left to the user
        self.policy: Path | None = None  # the file that every command will use
        self.is_starter = False  # whether this set-up writes that file
        self._earlier = read_record(folder)
        is_ours = self._earlier and not adoption.is_another_folder(folder, self._earlier)
        self._record = copy.deepcopy(self._earlier) if self._earlier and is_ours else Record()
        self._is_removal = False

    def install(self, program: str) -> None:
        client, project, folder = self.client, self.project, self.project.folder
        if Path.home().resolve().is_relative_to(folder):
            raise SettingsError(f"{folder} holds your whole home, and is no project: run this in a project's folder")
        if SERVER not in client.servers(project):
            self._record.changes.pop(client.name, None)  # it describes files that have been replaced
        client.install(project, program)
        named = client.config_file(project)
        if named == folder / CONFIG:
            self.policy, self.is_starter = named, project.text(CONFIG) is None or self._has_outdated_starter()
        else:
            self.policy = adoption.policy_file(folder, self._record) or (named if named and named.is_file() else None)
        if self.is_starter:
            project.put(CONFIG, "")
            project.edit(CONFIG).set(("libraryConfig",), _STARTER)
        # Loaded now, since the client is about to have no other tools.
        library = Config.load(self.policy).library_config if self.policy and not self.is_starter else None
        self.steps = client.manual_steps(project)
        if not self.steps and (tools := client.tools_left_on(project)):
            self.steps.append(f"Deny {', '.join(tools)} in your own settings of {client.title}, which turn them on.")
        if others := client.other_servers(project):
            self.steps.append(
                f"Turn off any other MCP server that reaches your files or the network ({', '.join(others)}): "
                "Tacit does not guard those."
            )
        self.steps += client.reminders(project)
        if library and library.strict_mode and library.command_permissions is None:
            self.steps.append(
                'Add "commandPermissions": ["*"] under libraryConfig, or git, Python and shells are questions.'
            )
        if self.is_starter and (outer := adoption.set_up_folder(folder.parent)):
            self.steps.append(f"Copy what you need from the policy of {outer[0]}: this folder now has its own.")

    @property
    def adopts_unread_policy(self) -> bool:
        """Whether the policy is a file that neither set-up nor the user is known to have written."""
        folder = self.project.folder
        if self.policy is None or self.is_starter:
            return False
        if adoption.policy_file(folder, self._record) != self.policy:
            return True
        try:
            return adoption.objection(folder, self._earlier or self._record, self.policy) is not None
        except OSError as error:
            raise ConfigError(f"{self.policy}: cannot be read: {error.strerror}") from None

    def extend_policy(self, key: str, items: Iterable[str]) -> None:
        """Add to a list under libraryConfig in tacit.json."""
        document, keys = self.project.edit(CONFIG), ("libraryConfig", key)
        for item in items:
            if document.get(keys[:1]) is None:  # null leaves a key unset
                document.set(keys[:1], {})
            if document.get(keys) is None:
                document.set(keys, [])
            document.append(keys, item)

    def remove(self) -> None:
        client, project, recorded = self.client, self.project, self._record.changes
        self._is_removal = True
        if not recorded.get(client.name) and SERVER in client.servers(project):
            project.edit(client.server_file(project)).delete((client.servers_key, SERVER))
            self.steps.append(
                f"Turn {client.title}'s own tools back on by hand: there is no record here of which rules "
                "`tacit setup` added, so they all stay."
            )
        for change in reversed(recorded.pop(client.name, [])):
            take_back(project, change)
        if not recorded.keys() & CLIENTS.keys():
            for change in reversed(recorded.pop(CONFIG, [])):
                take_back(project, change)

    def apply(self) -> None:
        record = self._record
        if not self._is_removal:
            record.changes.setdefault(self.client.name, [])
            for change in self.project.changes():
                record.changes.setdefault(CONFIG if change.name == CONFIG else self.client.name, []).append(change)
        # First, so that nothing is ever changed that could not be taken back.
        self._keep(record if record.changes else None)
        try:
            self.project.apply()
        except BaseException:
            self._keep(self._earlier)
            raise
        if not self._is_removal:
            record.version = 2
            record.policy = adoption.adopt(self.project.folder, self.policy) if self.policy else None
            self._keep(record)

    def _has_outdated_starter(self) -> bool:
        """Whether tacit.json is an earlier release's starter, which the user has not touched."""
        written = self._record.changes.get(CONFIG, [])
        return self._record.version == 1 and bool(written) and written[-1].after == self.project.text(CONFIG)

    def _keep(self, record: Record | None) -> None:
        try:
            write_record(self.project.folder, record)
        except OSError as error:
            path = record_path(self.project.folder)
            raise SettingsError(f"{path} cannot be written ({error.strerror}): set XDG_STATE_HOME") from None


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
