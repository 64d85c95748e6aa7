"""What each client needs in its settings, and what is amiss in those that it has."""

from __future__ import annotations

import os
import re
from abc import ABC, abstractmethod
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from tacit.clients.jsonc import Document, Keys
from tacit.clients.project import Project

SERVER = "tacit"
CONFIG = "tacit.json"


class Client(ABC):
    name: str
    title: str
    servers_key: str
    signs: tuple[str, ...]  # paths which show that it is used in a project

    @abstractmethod
    def server_file(self, project: Project) -> str: ...

    @abstractmethod
    def install(self, project: Project, program: str) -> None:
        """Register the server, and turn off the client's own tools as far as settings can."""

    @abstractmethod
    def tools_left_on(self, project: Project) -> list[str]: ...

    @abstractmethod
    def manual_steps(self, project: Project) -> list[str]:
        """What the user has to do for the protection to hold, because no setting does it."""

    def servers(self, project: Project) -> dict[str, Any]:
        servers: dict[str, Any] = project.view(self.server_file(project)).expect((self.servers_key,), dict)
        return servers

    def other_servers(self, project: Project) -> list[str]:
        entries = {name: entry for name, entry in self.servers(project).items() if isinstance(entry, dict)}
        return [name for name, entry in entries.items() if name != SERVER and entry.get("enabled") is not False]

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

    def _register(self, document: Document, **fields: Any) -> None:
        for key, value in fields.items():
            document.set((self.servers_key, SERVER, key), value)


def _config_named_by(words: list[str]) -> str | None:
    for word, following in zip(words, [*words[1:], ""], strict=False):
        if word in ("-c", "--config"):
            return following
        if word.startswith("--config="):
            return word.removeprefix("--config=")
    return None


class ClaudeCode(Client):
    name, title, servers_key = "claude", "Claude Code", "mcpServers"
    signs = (".claude", ".mcp.json")
    settings = ".claude/settings.json"
    tools = (
        *("Read", "Edit", "Write", "NotebookEdit", "Glob", "Grep", "LSP", "EnterWorktree"),
        *("Bash", "PowerShell", "Monitor", "Workflow"),
        *("WebFetch", "WebSearch", "Artifact", "RemoteTrigger"),
    )

    def server_file(self, project: Project) -> str:
        return ".mcp.json"

    def install(self, project: Project, program: str) -> None:
        arguments = self._serve(project, project.folder / CONFIG)
        self._register(project.edit(self.server_file(project)), type="stdio", command=program, args=arguments)
        settings = project.edit(self.settings)
        wanted: dict[Keys, tuple[str, ...]] = {
            ("enabledMcpjsonServers",): (SERVER,),
            ("permissions", "allow"): (f"mcp__{SERVER}",),
            ("permissions", "deny"): self.tools,
        }
        for keys, items in wanted.items():
            for item in items:
                if item not in settings.expect(keys, list):
                    settings.append(keys, item)

    def tools_left_on(self, project: Project) -> list[str]:
        # A denial in any of these holds, whatever the others allow.
        documents = [project.view(name) for name in (self.settings, ".claude/settings.local.json")]
        denied = [rule for each in documents if each.is_strict() for rule in each.expect(("permissions", "deny"), list)]
        return [tool for tool in self.tools if tool not in denied]

    def manual_steps(self, project: Project) -> list[str]:
        return [
            f"Take the comments and trailing commas out of {name}: Claude Code ignores a file that has any."
            for name in (self.server_file(project), self.settings)
            if not project.view(name).is_strict()
        ]


class OpenCode(Client):
    name, title, servers_key = "opencode", "OpenCode", "mcp"
    signs = ("opencode.json", "opencode.jsonc", ".opencode")
    tools = (
        *("read", "edit", "glob", "grep", "list", "lsp", "external_directory"),
        "bash",
        *("webfetch", "websearch", "codesearch"),
    )

    def server_file(self, project: Project) -> str:
        return self._files(project)[-1]

    def install(self, project: Project, program: str) -> None:
        command = [program, *self._serve(project, project.folder / CONFIG)]
        name = self.server_file(project)
        if project.text(name) is None:
            project.edit(name).set(("$schema",), "https://opencode.ai/config.json")
        self._register(project.edit(name), type="local", command=command, enabled=True)
        if "timeout" not in self.servers(project)[SERVER]:
            self._register(project.edit(name), timeout=630_000)  # past the time that a snippet has by default
        for document in map(project.edit, self._files(project)):
            for keys in self._rule_sets(document):
                self._deny(document, keys)

    def tools_left_on(self, project: Project) -> list[str]:
        documents = [project.view(name) for name in self._files(project)]
        home = Project(Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "opencode")
        # Files are merged key by key, and a key keeps the place that it had first.
        merged: dict[str, Any] = {}
        for document in [*map(home.view, self._files(home)), *documents]:
            merged |= _rules(document, ("permission",))
        agents = [_rules(each, keys) for each in documents for keys in self._rule_sets(each)[1:]]
        return [
            tool
            for tool in self.tools
            if _action(merged, tool) != "deny" or any(_action(rules, tool) not in (None, "deny") for rules in agents)
        ]

    def manual_steps(self, project: Project) -> list[str]:
        steps = [
            f'Take the rules that allow built-in tools out of "permissions" in {name}: OpenCode 2 reads that list.'
            for name in self._files(project)
            if project.view(name).get(("permissions",), None)
        ]
        agents = [str(path.relative_to(project.folder)) for path in project.folder.glob(".opencode/agent*/*.md")]
        return steps + [
            f"See that {name} turns no built-in tool back on: an agent's own rules come first."
            for name in sorted(agents)
            if re.search(r"^(permissions?|tools):", project.text(name) or "", re.MULTILINE)
        ]

    def _files(self, project: Project) -> list[str]:
        names = ["opencode.json", "opencode.jsonc"]
        return [name for name in names if project.text(name) is not None] or names[:1]

    def _rule_sets(self, document: Document) -> list[Keys]:
        return [("permission",), *(("agent", agent, "permission") for agent in document.expect(("agent",), dict))]

    def _deny(self, document: Document, keys: Keys) -> None:
        harmless = ("deny",) if keys == ("permission",) else ("deny", None)
        for tool in self.tools:
            # The last rule that matches wins, so one that stands before a wildcard needs another after it.
            for pattern in (tool, f"{tool}*", f"*{tool}"):
                if _action(_rules(document, keys), tool) not in harmless:
                    if isinstance(document.get(keys), str):
                        document.set(keys, _rules(document, keys))
                    document.set((*keys, pattern), "deny")


def _rules(document: Document, keys: Keys) -> dict[str, Any]:
    rules = document.get(keys)
    return {"*": rules} if isinstance(rules, str) else document.expect(keys, dict)


def _action(rules: dict[str, Any], tool: str) -> Any:
    return next((action for pattern, action in reversed(rules.items()) if fnmatchcase(tool, pattern)), None)


class Copilot(Client):
    name, title, servers_key = "copilot", "Copilot", "servers"
    signs = (".vscode/mcp.json", ".github/agents", ".github/copilot-instructions.md")
    agent = ".github/agents/tacit.agent.md"
    tool_list = f"tools: ['{SERVER}/*']"

    def server_file(self, project: Project) -> str:
        return ".vscode/mcp.json"

    def install(self, project: Project, program: str) -> None:
        arguments = self._serve(project, "${workspaceFolder}/" + CONFIG)
        self._register(project.edit(self.server_file(project)), type="stdio", command=program, args=arguments)
        if project.text(self.agent) is None:
            header = f"name: Tacit\ndescription: Works only through Tacit.\n{self.tool_list}"
            body = "Do all work with files, commands and the network in Python, through Tacit's tools."
            project.put(self.agent, f"---\n{header}\n---\n{body}\nCall show_interface first.\n")

    def tools_left_on(self, project: Project) -> list[str]:
        lines = (project.text(self.agent) or "").replace('"', "'").splitlines()
        return [] if self.tool_list in map(str.rstrip, lines) else ["all of them"]

    def manual_steps(self, project: Project) -> list[str]:
        steps = (
            [f"Put this line in the header of {self.agent}: {self.tool_list}"] if self.tools_left_on(project) else []
        )
        return [
            *steps,
            "In the Chat view, choose the agent Tacit. VS Code has no setting that turns built-in tools off for the "
            "other agents, so those are not protected.",
            "Keep classified files closed while you chat: Copilot sends the open editor's text by itself.",
        ]


CLIENTS: dict[str, Client] = {client.name: client for client in (ClaudeCode(), OpenCode(), Copilot())}
