"""The Codex CLI."""

from __future__ import annotations

from typing import Any

from tacit.clients.client import CALL_SECONDS, Client, enabled, merged, users_folder
from tacit.clients.jsonc import Keys
from tacit.clients.project import Project
from tacit.clients.record import CONFIG, SERVER
from tacit.clients.toml import TomlDocument

_FILE = ".codex/config.toml"
_FEATURES = ("shell_tool", "view_image", "apps", "plugins", "browser_use", "computer_use", "image_generation")
# No setting removes `apply_patch`, whose errors tell whether a guessed line is in a file. Under this profile it finds
# no file of the project but the instructions, which Codex reads through the same sandbox.
_VISIBLE = {":minimal": "read", ":workspace_roots": {"AGENTS.md": "read", "AGENTS.override.md": "read"}}
# Tacit's questions reach the user. A request to go beyond Codex's own sandbox does not, and is refused.
_ASKING = {"granular": {"sandbox_approval": False, "rules": False, "mcp_elicitations": True}}
# Each setting, with the tool that it closes.
_SETTINGS: list[tuple[Keys, Any, str]] = [
    (("sandbox_mode",), "read-only", "apply_patch"),
    (("default_permissions",), SERVER, "apply_patch"),
    (("approval_policy",), _ASKING, "apply_patch"),
    (("web_search",), "disabled", "web_search"),
    (("agents", "enabled"), False, "subagents"),  # a role of the user's can bring its own settings
    *((("features", name), False, name) for name in _FEATURES),
    *((("permissions", SERVER, "filesystem", place), access, "apply_patch") for place, access in _VISIBLE.items()),
]


class Codex(Client):
    name, title, servers_key = "codex", "Codex", "mcp_servers"
    signs = (".codex",)

    def server_file(self, project: Project) -> str:
        return _FILE

    def install(self, project: Project, program: str) -> None:
        arguments, document = self._serve(project, project.folder / CONFIG), project.edit(_FILE)
        for keys, value, _ in _SETTINGS:
            document.set(keys, value)
        # From a subfolder too, where it finds the project's top by its .git.
        for name in ("AGENTS.md", "AGENTS.override.md", ".git/HEAD"):
            document.set(("permissions", SERVER, "filesystem", str(project.folder / name)), "read")
        self._register(document, command=program, args=arguments, enabled=True)
        defaults = {
            "tool_timeout_sec": CALL_SECONDS,
            "default_tools_approval_mode": "approve",
            "required": True,  # or the first turn may start before the server has
            "env_vars": ["XDG_STATE_HOME"],  # Codex passes on little else than HOME and PATH
        }
        entry = self.servers(project)[SERVER]
        self._register(document, **{key: value for key, value in defaults.items() if key not in entry})

    def tools_left_on(self, project: Project) -> list[str]:
        document = project.view(_FILE)
        return list(dict.fromkeys(tool for keys, value, tool in _SETTINGS if document.get(keys) != value))

    def other_servers(self, project: Project) -> list[str]:
        return enabled(merged(_users(project).expect((self.servers_key,), dict), self.servers(project)))

    def manual_steps(self, project: Project) -> list[str]:
        folders = [project.folder, *project.folder.parents]
        top = next((folder for folder in folders if (folder / ".git").exists()), project.folder)
        levels = [_users(project).get(("projects", str(each), "trust_level"), None) for each in (project.folder, top)]
        if next(filter(None, levels), None) == "trusted":
            return []
        return [f"Start Codex here, and say that you trust the folder. Until then it ignores {_FILE}."]

    def reminders(self, project: Project) -> list[str]:
        reminders = [
            "Start Codex without --sandbox or --yolo, and leave /permissions alone. Its apply_patch cannot be turned "
            "off, only kept from your files, so under other permissions Codex is not fully protected."
        ]
        if not any((folder / ".git").exists() for folder in (project.folder, *project.folder.parents)):
            reminders.append("Start it in this very folder: outside a repository, it looks for settings nowhere else.")
        return reminders


def _users(project: Project) -> TomlDocument:
    document: TomlDocument = project.view(str(users_folder("CODEX_HOME", ".codex") / "config.toml"))
    return document
