"""The Codex CLI."""

from __future__ import annotations

from tacit.clients.client import CALL_SECONDS, Client, enabled, merged, users_folder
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
_DEFAULTS = {
    "tool_timeout_sec": CALL_SECONDS,
    "default_tools_approval_mode": "approve",
    "required": True,  # or the first turn may start before the server has
    "env_vars": ["XDG_STATE_HOME"],  # Codex passes on little else than HOME and PATH
}
_SETTINGS = (
    (("sandbox_mode",), "read-only", "apply_patch"),
    (("default_permissions",), SERVER, "apply_patch"),
    (("approval_policy",), _ASKING, "apply_patch"),
    (("web_search",), "disabled", "web_search"),
    (("agents", "enabled"), False, "subagents"),  # a role of the user's can bring its own settings
    *((("features", name), False, name) for name in _FEATURES),
    *((("permissions", SERVER, "filesystem", place), access, "apply_patch") for place, access in _VISIBLE.items()),
)


class Codex(Client):
    name, title, servers_key = "codex", "Codex", "mcp_servers"
    signs = (".codex",)
    file, closing = _FILE, _SETTINGS

    def install(self, project: Project, program: str) -> None:
        self._register(
            project, _DEFAULTS, command=program, args=self._serve(project, project.folder / CONFIG), enabled=True
        )
        # From a subfolder too, where it finds the project's top by its .git.
        for name in ("AGENTS.md", "AGENTS.override.md", ".git/HEAD"):
            project.edit(_FILE).set(("permissions", SERVER, "filesystem", str(project.folder / name)), "read")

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
