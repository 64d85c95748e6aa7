"""What `tacit doctor` finds out about a project: its clients' settings, and the secrets in its repository."""

from __future__ import annotations

import os
import shlex
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal

from msgspec import Struct

from tacit.clients.client import Client
from tacit.clients.jsonc import SettingsError
from tacit.clients.known import CLIENTS
from tacit.clients.programs import git
from tacit.clients.project import Project
from tacit.clients.setup import Setup
from tacit.config import ConfigError

_MOST_NAMES = 10


class Finding(Struct, frozen=True):
    level: Literal["ok", "skip", "warn", "fail"]
    subject: str
    text: str
    fix: str = ""


def client_findings(folder: Path) -> Iterator[Finding]:
    used = [client for client in CLIENTS.values() if any((folder / name).exists() for name in client.signs)]
    if not used:
        yield Finding("skip", "Clients", "none is set up in this folder", f"tacit setup {' | '.join(CLIENTS)}")
    for client in used:
        try:
            yield from _client_findings(client, Project(folder))
        except (SettingsError, ConfigError) as error:
            yield Finding("fail", client.title, str(error), "correct the file")


def _client_findings(client: Client, project: Project) -> Iterator[Finding]:
    setup, words, problems = f"tacit setup {client.name}", client.command_line(project), []
    if not words:
        yield Finding(
            "warn", client.title, "Tacit is not registered, and the client's own tools are not guarded", setup
        )
        return
    # The command is only looked for: a project's settings may be a stranger's.
    if not shutil.which(words[0]):
        problems.append(Finding("fail", client.title, f"it starts {words[0]}, which is not there", setup))
    config = client.config_file(project)
    if config and "${" not in str(config) and not config.exists():
        problems.append(Finding("fail", client.title, f"its server reads {config}, which is not there", setup))
    if tools := client.tools_left_on(project):
        problems.append(Finding("warn", client.title, f"its own tools are left on: {_some(tools, 30)}", setup))
    if not problems and (reason := _why_set_up_again(client, project.folder, words[0])):
        problems.append(Finding("warn", client.title, f"set-up should be run again: {reason}", setup))
    if others := client.other_servers(project):
        text = f"its other MCP servers are not guarded: {', '.join(others)}"
        problems.append(Finding("warn", client.title, text, "turn them off, or move them to libraryConfig.mcpServers"))
    if steps := client.manual_steps(project):
        problems.append(Finding("warn", client.title, "its settings alone do not protect you", " ".join(steps)))
    text = "it starts Tacit, and its own file, shell and web tools are off"
    yield from problems or [Finding("ok", client.title, text, " ".join(client.reminders(project)))]


def _why_set_up_again(client: Client, folder: Path, program: str) -> str | None:
    """By a set-up that is planned and never applied."""
    plan = Setup(client, folder)
    plan.install(program)
    if changes := plan.project.changes():
        return f"it would bring {', '.join(change.name for change in changes)} up to date"
    return "until then, Tacit's own commands do not use this project's policy" if plan.adopts_unread_policy else None


def git_findings(root: str, is_secret: Callable[[str], bool]) -> Iterator[Finding]:
    """The agent gets a history without them. But whoever can read the repository has them, and may hand them back."""
    if (listed := git(root, "ls-files", "-z")) is None:
        yield Finding("skip", "Git", f"{root} is not examined: git is not installed, or finds no repository there")
        return
    if (logged := git(root, "log", "--all", "--format=", "--name-only", "--relative", "--no-renames", "-z")) is None:
        yield Finding("warn", "Git", f"the history of {root} could not be examined", "look with a secret scanner")
        return
    tracked, committed = (set(filter(None, text.split("\0"))) for text in (listed, logged))
    now = sorted(name for name in tracked if is_secret(os.path.join(root, name)))
    earlier = sorted(name for name in committed - tracked if is_secret(os.path.join(root, name)))
    if now:
        place = [] if os.path.samefile(root, ".") else ["-C", root]
        command = shlex.join(["git", *place, "rm", "--cached", "--", *now[:_MOST_NAMES]])
        text = f"it tracks classified files. The agent's git hides them, but each push publishes them: {_some(now)}"
        fix = f"exempt harmless ones with `tacit setup CLIENT --exempt PATH`. Replace real secrets, and run: {command}"
        yield Finding("warn", "Git", text, fix)
    if earlier:
        text = f"its history holds classified files: {_some(earlier)}. The agent's git hides them, but a clone has them"
        yield Finding("warn", "Git", text, "change the secrets that they held, if the repository was ever shared")
    if not now and not earlier:
        yield Finding("ok", "Git", "no classified file is tracked, or in the history")


def _some(names: list[str], most: int = _MOST_NAMES) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
