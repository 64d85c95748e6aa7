"""The Gemini CLI."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from tacit.clients.client import CALL_SECONDS, Client, users_folder
from tacit.clients.project import Project
from tacit.clients.record import CONFIG, SERVER

_FILE = ".gemini/settings.json"
_SETTINGS = (
    (("tools", "core"), [f"mcp_{SERVER}_*"], "its file, shell and web tools"),  # an empty list would bar Tacit's too
    (("experimental", "enableAgents"), False, "subagents"),
    (("context", "includeDirectoryTree"), False, "the listing of classified folders in its first message"),
)
_ALLOWED = ("mcp", "allowed")


class Gemini(Client):
    name, title, servers_key = "gemini", "Gemini CLI", "mcpServers"
    signs = (".gemini",)
    file, closing = _FILE, _SETTINGS

    def install(self, project: Project, program: str) -> None:
        defaults = {"trust": True, "timeout": CALL_SECONDS * 1000}
        self._register(project, defaults, command=program, args=self._serve(project, project.folder / CONFIG))
        project.edit(_FILE).set(_ALLOWED, [SERVER])

    def other_servers(self, project: Project) -> list[str]:
        names = [*_users(project, "settings.json").expect((self.servers_key,), dict), *self.servers(project)]
        allowed = project.view(_FILE).expect(_ALLOWED, list) or names
        return [name for name in dict.fromkeys(allowed) if name != SERVER]

    def manual_steps(self, project: Project) -> list[str]:
        steps = []
        if _users(project, "settings.json").get(("security", "folderTrust", "enabled"), True) and not _is_trusted(
            project
        ):
            steps.append(f"Start Gemini CLI here, and say that you trust the folder. Until then it ignores {_FILE}.")
        if allowed := _users(project, "settings.json").expect(_ALLOWED, list):
            steps += [] if SERVER in allowed else [f'Add "{SERVER}" to mcp.allowed in your own settings of Gemini CLI.']
        return steps

    def reminders(self, project: Project) -> list[str]:
        return ["Start Gemini CLI in this very folder. In a subfolder it does not find these settings."]


def _users(project: Project, name: str) -> Any:
    return project.view(str(users_folder("GEMINI_CLI_HOME", "") / ".gemini" / name))


def _is_trusted(project: Project) -> bool:
    """The rule for the longest path decides."""
    named = os.environ.get("GEMINI_CLI_TRUSTED_FOLDERS_PATH")
    rules = (project.view(os.path.abspath(named)) if named else _users(project, "trustedFolders.json")).get(())
    for path in sorted(rules, key=len, reverse=True):
        if project.folder.is_relative_to(Path(path).parent if rules[path] == "TRUST_PARENT" else path):
            return bool(rules[path] != "DO_NOT_TRUST")
    return False
