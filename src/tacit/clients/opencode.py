"""OpenCode. It merges many files, an agent's rules come after the general ones, and the last rule that matches wins."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from tacit.clients.client import CALL_SECONDS, Client, enabled, merged, users_folder
from tacit.clients.jsonc import Document, Keys
from tacit.clients.project import Project
from tacit.clients.record import CONFIG

_NAMES = ("opencode.json", "opencode.jsonc")
_DOORS = (
    *("read", "edit", "glob", "grep", "list", "lsp", "external_directory"),
    "bash",
    "task",  # each @NAME in a subagent's prompt is replaced with that file, whatever the rules say of reading
    *("webfetch", "websearch", "codesearch"),
)
Rules = dict[str, Any]


class OpenCode(Client):
    name, title, servers_key = "opencode", "OpenCode", "mcp"
    signs = (*_NAMES, ".opencode")

    def server_file(self, project: Project) -> str:
        return next((name for name in reversed(_NAMES) if project.text(name) is not None), _NAMES[0])

    def install(self, project: Project, program: str) -> None:
        command = [program, *self._serve(project, project.folder / CONFIG)]
        name = self.server_file(project)
        if project.text(name) is None:
            project.edit(name).set(("$schema",), "https://opencode.ai/config.json")
        self._register(project, {"timeout": CALL_SECONDS * 1000}, type="local", command=command, enabled=True)
        for keys in _rule_sets(_settings(project)):
            _deny(project, project.edit(name), keys)

    def tools_left_on(self, project: Project) -> list[str]:
        rule_sets = _rule_sets(_settings(project))
        return [tool for tool in _DOORS if any(_is_open(rules, keys, tool) for keys, rules in rule_sets.items())]

    def other_servers(self, project: Project) -> list[str]:
        settings = _settings(project)
        rules = _rule_sets(settings)["permission",]
        return [name for name in enabled(_table(settings.get("mcp"))) if _action(rules, f"{name}_") != "deny"]

    def manual_steps(self, project: Project) -> list[str]:
        steps = [
            f'Take the rules that allow built-in tools out of "permissions" in {_shown(project, source)}: '
            "OpenCode 2 reads that list."
            for source, layer in _layers(project)
            if any(each.get("permissions") for each in (layer, *_table(layer.get("agent")).values()))
        ]
        settings = _settings(project)
        rules = _rule_sets(settings)["permission",]
        code = [
            _shown(project, str(path))
            for folder in _folders(project)
            for pattern in ("tool*/*.[jt]s", "plugin*/*.[jt]s")
            for path in sorted(folder.glob(pattern))
            if pattern.startswith("plugin") or _action(rules, path.stem) != "deny"
        ]
        if code := code + [str(each) for each in settings.get("plugin") or ()]:
            steps.append(f"See that no plugin or custom tool gives the model files or a shell: {', '.join(code)}.")
        return steps

    def reminders(self, project: Project) -> list[str]:
        return ["Keep `tacit watch` open in a second terminal: OpenCode cannot put Tacit's questions to you."]


def _deny(project: Project, document: Document, keys: Keys) -> None:
    """Add rules to the project's own file until the merged rules at `keys` deny every tool."""

    def rules() -> Rules:
        return _rule_sets(_settings(project))[keys]

    def put(pattern: str, action: str) -> None:
        if isinstance(for_all := document.get(keys), str):
            document.set(keys, {"*": for_all})
        document.set((*keys, pattern), action)

    current = rules()
    for tool in _DOORS:
        # The general rules are written out even where the user's own have them, since the team shares this file.
        if keys == ("permission",) and _action(_rules(document.get(keys)), tool) is None:
            put(tool, "deny")
            current = rules()
        for pattern in (tool, f"{tool}*", f"*{tool}", f"*{tool}*"):
            if not _is_open(current, keys, tool):
                break
            # A file that is read after this one cannot be overridden. But a key keeps its first place, so naming its
            # keys here puts them before the denial.
            for later in current:
                if fnmatchcase(tool, later) and later not in _rules(document.get(keys)):
                    put(later, "deny" if later == tool else "ask")
            put(pattern, "deny")
            current = rules()


def _is_open(rules: Rules, keys: Keys, tool: str) -> bool:
    return _action(rules, tool) not in (("deny",) if keys == ("permission",) else ("deny", None))


def _action(rules: Rules, tool: str) -> Any:
    return next((action for pattern, action in reversed(rules.items()) if fnmatchcase(tool, pattern)), None)


def _rule_sets(settings: dict[str, Any]) -> dict[Keys, Rules]:
    """The general rules and each agent's, by where the project's file would have them."""
    found: dict[Keys, Rules] = {("permission",): _switches(settings) | _rules(settings.get("permission"))}
    agents, modes = _table(settings.get("agent")), _table(settings.get("mode"))
    for name, agent in merged(agents, modes).items():
        if not agent.get("disable"):
            found["agent", name, "permission"] = _rules(agent.get("permission"))
    return found


def _settings(project: Project) -> dict[str, Any]:
    return merged(*(layer for _, layer in _layers(project)))


def _layers(project: Project) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each source of settings with what it holds, in the order in which OpenCode reads them."""

    def files(*paths: Path) -> Iterator[tuple[str, dict[str, Any]]]:
        for path in paths:
            name = path.name if path.parent == project.folder else str(path)
            if project.text(name):
                yield name, _normal(project.view(name).get(()))

    def variable(name: str) -> dict[str, Any]:
        return _table(Document(f"${name}", os.environ.get(name, "")).get(()))

    users, *others = _folders(project)
    yield from files(*(users / name for name in ("config.json", *_NAMES)))
    yield from files(*(Path(name).absolute() for name in [os.environ.get("OPENCODE_CONFIG")] if name))
    yield from files(*(folder / name for folder in reversed(_upwards(project)) for name in _NAMES))
    yield from _markdown_agents(users)
    for folder in others:
        yield from files(*(folder / name for name in _NAMES))
        yield from _markdown_agents(folder)
    yield "$OPENCODE_CONFIG_CONTENT", _normal(variable("OPENCODE_CONFIG_CONTENT"))
    yield from files(*(Path("/etc/opencode", name) for name in _NAMES))
    yield "$OPENCODE_PERMISSION", {"permission": variable("OPENCODE_PERMISSION")}


def _upwards(project: Project) -> list[Path]:
    """The project's folder, and those above it as far as the top of its repository."""
    folders = [project.folder, *project.folder.parents]
    return folders[: next((index + 1 for index, each in enumerate(folders) if (each / ".git").exists()), None)]


def _folders(project: Project) -> list[Path]:
    named = [Path(name).absolute() for name in [os.environ.get("OPENCODE_CONFIG_DIR")] if name]
    hidden = [folder / ".opencode" for folder in (*_upwards(project), Path.home())]
    return list(dict.fromkeys([users_folder("XDG_CONFIG_HOME", ".config") / "opencode", *hidden, *named]))


def _markdown_agents(folder: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    for home in (folder / name for name in ("agent", "agents", "mode", "modes")):
        for path in sorted(home.glob("**/*.md")):
            header = _header(path)
            name = str(header.get("name") or path.relative_to(home).with_suffix(""))
            yield str(path), _normal({"agent": {name: header}})


def _header(path: Path) -> dict[str, Any]:
    import yaml

    try:
        found = re.match(r"---\s*\n(.*?)\n---", path.read_text("utf-8-sig", "replace"), re.DOTALL)
    except OSError:
        return {}
    # OpenCode forgives a colon in a description, which YAML does not. So only the keys that matter are read.
    wanted = (
        re.findall(r"^(?:name|disable|permissions?|tools):.*(?:\n(?:[ \t#-].*)?$)*", found[1], re.M) if found else []
    )
    try:
        return _table(yaml.safe_load("\n".join(wanted)))
    except yaml.YAMLError:
        return {"permission": "allow"}  # it cannot be known, so assume the worst


def _normal(layer: dict[str, Any]) -> dict[str, Any]:
    """With all rules as tables, and each agent's older `tools` among its rules."""
    result = layer | {"permission": _rules(layer.get("permission"))}
    for key in ("agent", "mode"):
        agents = {name: _table(agent) for name, agent in _table(layer.get(key)).items()}
        result[key] = {
            name: agent | {"permission": _switches(agent) | _rules(agent.get("permission"))}
            for name, agent in agents.items()
        }
    return result


def _switches(settings: dict[str, Any]) -> Rules:
    tools = _table(settings.get("tools")).items()
    return {"edit" if tool in ("write", "patch") else tool: "allow" if is_on else "deny" for tool, is_on in tools}


def _rules(value: Any) -> Rules:
    return {"*": value} if isinstance(value, str) else _table(value)


def _table(value: Any) -> dict[str, Any]:
    return {str(key): each for key, each in value.items()} if isinstance(value, dict) else {}


def _shown(project: Project, source: str) -> str:
    return source.removeprefix(f"{project.folder}/")
