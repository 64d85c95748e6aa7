"""What set-up and the doctor need to know of any client."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

from tacit.clients.jsonc import Keys
from tacit.clients.project import Project
from tacit.clients.record import CONFIG, SERVER

# Past the ten minutes that a snippet has, with time for the user to answer its questions.
CALL_SECONDS = 3600


class Client(ABC):
    name: str
    title: str
    file: str  # where it keeps its servers
    servers_key: str
    closing: tuple[tuple[Keys, Any, str], ...] = ()  # settings of that file, each with the tool that it closes
    signs: tuple[str, ...]  # paths which show that it is used in a project

    def server_file(self, project: Project) -> str:
        return self.file

    @abstractmethod
    def install(self, project: Project, program: str) -> None:
        """Register the server, and turn off the client's own tools as far as settings can."""

    def tools_left_on(self, project: Project) -> list[str]:
        document = project.view(self.file)
        return list(dict.fromkeys(tool for keys, value, tool in self.closing if document.get(keys) != value))

    @abstractmethod
    def manual_steps(self, project: Project) -> list[str]:
        """What the user has to do for the protection to hold, because no setting does it."""

    def reminders(self, project: Project) -> list[str]:
        """What the user has to keep to, whatever the settings are."""
        return []

    def servers(self, project: Project) -> dict[str, Any]:
        servers: dict[str, Any] = project.view(self.server_file(project)).expect((self.servers_key,), dict)
        return servers

    def other_servers(self, project: Project) -> list[str]:
        """Those that the model can call here, from the project's settings and the user's own."""
        return enabled(self.servers(project))

    def command_line(self, project: Project) -> list[str]:
        """How the settings start the server. It is empty if they don't."""
        entry = project.view(self.server_file(project)).expect((self.servers_key, SERVER), dict)
        command, arguments = entry.get("command", []), entry.get("args")
        words = [*(command if isinstance(command, list) else [command])]
        return [str(word) for word in words + (arguments if isinstance(arguments, list) else [])]

    def config_file(self, project: Project) -> Path | None:
        named = _config_named_by(self.command_line(project))
        folder = project.folder
        return folder / os.path.expanduser(named.replace("${workspaceFolder}", str(folder))) if named else None

    def _serve(self, project: Project, config: str | Path) -> list[str]:
        """The server's arguments. Those of an earlier entry carry policy, so they are kept."""
        earlier = self.command_line(project)
        starts = [index for index, word in enumerate(earlier) if word == "serve" or word.endswith(".jar")]
        flags = earlier[starts[0] + 1 :] if starts else []
        named = _config_named_by(flags)
        if named is None:
            flags = ["--config", str(config), *flags]
        elif os.path.isabs(named) and Path(named).name == CONFIG and project.text(CONFIG) is not None:
            flags = [flag.replace(named, str(config)) for flag in flags]  # the project may have been moved or copied
        return ["serve", *flags]

    def _register(self, project: Project, defaults: dict[str, Any] | None = None, **fields: Any) -> None:
        """Write the server's entry, and the `closing` settings. `defaults` give way to what the user has set."""
        document, entry = project.edit(self.server_file(project)), (self.servers_key, SERVER)
        for keys, value, _ in self.closing:
            document.set(keys, value)
        for key, value in (fields | (defaults or {})).items():
            if key in fields or key not in document.expect(entry, dict):
                document.set((*entry, key), value)


def enabled(servers: dict[str, Any]) -> list[str]:
    """The names of the servers that are not Tacit, and not turned off."""
    entries = {name: entry for name, entry in servers.items() if isinstance(entry, dict)}
    return [name for name, entry in entries.items() if name != SERVER and entry.get("enabled") is not False]


def merged(*layers: dict[str, Any]) -> dict[str, Any]:
    """Settings merged key by key, at every depth. The last value wins, and a key keeps the place that it had first."""
    result: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            earlier = result.get(key)
            result[key] = merged(earlier, value) if isinstance(earlier, dict) and isinstance(value, dict) else value
    return result


def users_folder(variable: str, usual: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / usual).absolute()


def _config_named_by(words: list[str]) -> str | None:
    for word, following in zip(words, [*words[1:], ""], strict=False):
        if word in ("-c", "--config"):
            return following
        if word.startswith("--config="):
            return word.removeprefix("--config=")
    return None
