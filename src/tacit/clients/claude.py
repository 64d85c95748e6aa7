"""Claude Code."""

from __future__ import annotations

import json
import os
import re
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from tacit.clients.client import Client, enabled, users_folder
from tacit.clients.project import Project
from tacit.clients.record import CONFIG, SERVER

_SHARED, _LOCAL = ".claude/settings.json", ".claude/settings.local.json"
_DOORS = (
    # Files. A worktree is a copy of the project, made and removed by git with the repository's hooks.
    *("Read", "Edit", "Write", "NotebookEdit", "Glob", "Grep", "LSP"),
    *("EnterWorktree", "ExitWorktree", "Agent(isolation:worktree)"),
    # Programs.
    *("Bash", "PowerShell", "Monitor", "Workflow"),
    # The network, and uploads of text or of a file by its path.
    *("WebFetch", "WebSearch", "Artifact", "Artifact*", "Projects", "DesignSync", "SendFile", "SendUserFile"),
    *("ShareOnboardingGuide", "PushNotification"),
    # Other instances, here or in the cloud, which have their own tools.
    *("SendMessage", "ListAgents", "RemoteTrigger", "Agent(isolation:remote)"),
    # A scheduled prompt is taken for the user's own, in this session or a later one.
    *("CronCreate", "ScheduleWakeup"),
    # Servers that no settings file lists: the account's connectors, the browser, the screen, the editor's notebooks.
    *("mcp__claude_ai_*", "mcp__claude-in-chrome", "mcp__computer-use", "mcp__ide__executeCode"),
)


class ClaudeCode(Client):
    name, title, servers_key = "claude", "Claude Code", "mcpServers"
    signs = (".claude", ".mcp.json")
    file = ".mcp.json"

    def install(self, project: Project, program: str) -> None:
        arguments = self._serve(project, project.folder / CONFIG)
        self._register(project, type="stdio", command=program, args=arguments)
        wanted = {
            ("enabledMcpjsonServers",): (SERVER,),
            ("permissions", "allow"): (f"mcp__{SERVER}",),
            ("permissions", "deny"): _DOORS,
        }
        # The team shares the first. Only the second is read when Claude Code starts in a subfolder.
        for settings in map(project.edit, (_SHARED, _LOCAL)):
            for keys, items in wanted.items():
                for item in items:
                    if item not in settings.expect(keys, list):
                        settings.append(keys, item)

    def tools_left_on(self, project: Project) -> list[str]:
        here, below = self._denied(project, _SHARED, _LOCAL), self._denied(project, _LOCAL)
        if open_here := [tool for tool in _DOORS if tool not in here]:
            return open_here + (["all of them in a subfolder"] if "Bash" in here and "Bash" not in below else [])
        open_below = [tool for tool in _DOORS if tool not in below]
        return [f"{tool} in a subfolder" for tool in (["all of them"] if "Bash" in open_below else open_below)]

    def other_servers(self, project: Project) -> list[str]:
        state = _users_state()
        own = _table(state, "projects", str(project.folder))
        # It takes a .mcp.json from every folder above too.
        shared = [_table(_strict(folder / ".mcp.json"), self.servers_key) for folder in project.folder.parents]
        tables = [self.servers(project), *shared, _table(state, self.servers_key), _table(own, self.servers_key)]
        names = [name for table in tables for name in enabled(table)] + self._plugins_servers(project)
        off = [
            name
            for settings in (own, *self._settings(project, _SHARED, _LOCAL))
            for key in ("disabledMcpServers", "disabledMcpjsonServers")
            for name in settings.get(key) or ()
        ]
        denied = self._denied(project, _SHARED, _LOCAL)

        def is_off(name: str) -> bool:
            prefix = "mcp__" + re.sub(r"[^\w-]", "_", name)
            return name in off or any(rule == prefix or fnmatchcase(prefix + "__", rule) for rule in denied)

        return [name for name in dict.fromkeys(names) if not is_off(name)]

    def manual_steps(self, project: Project) -> list[str]:
        steps = [
            f"Take the comments and trailing commas out of {name}: Claude Code ignores a file that has any."
            for name in (self.server_file(project), _SHARED, _LOCAL)
            if not project.view(name).is_strict()
        ]
        if SERVER in _table(_users_state(), "projects", str(project.folder), self.servers_key):
            steps.append(f"Run `claude mcp remove --scope local {SERVER}`: that entry takes the place of this one.")
        return steps

    def reminders(self, project: Project) -> list[str]:
        if (project.folder / ".git").is_dir():
            return []
        return [
            "Start Claude Code in this very folder. In a subfolder it keeps its own tools, because it finds these "
            "settings from there only at the top of a repository's main checkout."
        ]

    def _settings(self, project: Project, *names: str) -> list[dict[str, Any]]:
        own = [document.get(()) for document in map(project.view, names) if document.is_strict()]
        return [_strict(users_folder("CLAUDE_CONFIG_DIR", ".claude") / "settings.json"), *own]

    def _denied(self, project: Project, *names: str) -> list[str]:
        """A denial in any file holds, whatever the others allow."""
        lists = [_table(settings, "permissions").get("deny") for settings in self._settings(project, *names)]
        return [str(rule) for rules in lists if isinstance(rules, list) for rule in rules]

    def _plugins_servers(self, project: Project) -> list[str]:
        switches: dict[str, Any] = {}
        for settings in self._settings(project, _SHARED, _LOCAL):
            switches |= _table(settings, "enabledPlugins")
        listing = users_folder("CLAUDE_CONFIG_DIR", ".claude") / "plugins/installed_plugins.json"
        names = []
        for plugin, copies in _table(_strict(listing), "plugins").items():
            for copy in copies if switches.get(plugin) and isinstance(copies, list) else ():
                folder = Path(str(_table(copy).get("installPath")))
                own, manifest = _strict(folder / ".mcp.json"), _strict(folder / ".claude-plugin/plugin.json")
                servers = (_table(own, self.servers_key) or own) | _table(manifest, self.servers_key)
                names += [f"plugin:{plugin.partition('@')[0]}:{name}" for name in enabled(servers)]
        return names


def _users_state() -> dict[str, Any]:
    return _strict(Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home(), ".claude.json"))


def _strict(path: Path) -> dict[str, Any]:
    """One of the user's own files. What Claude Code cannot read has no effect."""
    try:
        return _table(json.loads(path.read_bytes()))
    except (OSError, ValueError):
        return {}


def _table(value: Any, *keys: str) -> dict[str, Any]:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}
