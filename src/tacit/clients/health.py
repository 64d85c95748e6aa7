"""What `tacit doctor` finds out about a project: its clients' settings, and the secrets in its repository."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal

from msgspec import Struct

from tacit.clients.jsonc import SettingsError
from tacit.clients.known import CLIENTS, Client
from tacit.clients.project import Project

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
        except SettingsError as error:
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
        problems.append(Finding("warn", client.title, f"its own tools are left on: {', '.join(tools)}", setup))
    if others := client.other_servers(project):
        text = f"its other MCP servers are not guarded: {', '.join(others)}"
        problems.append(Finding("warn", client.title, text, "turn them off, or move them to libraryConfig.mcpServers"))
    if steps := client.manual_steps(project):
        problems.append(Finding("warn", client.title, "its settings alone do not protect you", " ".join(steps)))
    yield from problems or [
        Finding("ok", client.title, "it starts Tacit, and its own file, shell and web tools are off")
    ]


def git_findings(root: str, is_secret: Callable[[str], bool]) -> Iterator[Finding]:
    """Git keeps copies of what it tracks, and no pattern covers those."""
    try:
        tracked = _git_paths(root, "ls-files")
        committed = _git_paths(root, "log", "--all", "--format=", "--name-only", "--relative", "--no-renames")
    except (FileNotFoundError, subprocess.CalledProcessError) as error:
        said = os.fsdecode(getattr(error, "stderr", b"") or b"git is not installed").strip().partition("\n")[0]
        yield Finding("skip", "Git", f"{root} is not examined: {said.removeprefix('fatal: ')}")
        return
    except subprocess.TimeoutExpired:
        yield Finding("warn", "Git", f"the history of {root} is too long to examine", "look with a secret scanner")
        return
    now = sorted(name for name in tracked if is_secret(os.path.join(root, name)))
    earlier = sorted(name for name in committed - tracked if is_secret(os.path.join(root, name)))
    if now:
        place = [] if os.path.samefile(root, ".") else ["-C", root]
        command = shlex.join(["git", *place, "rm", "--cached", "--", *now[:_MOST_NAMES]])
        text = f"it tracks classified files, and its copies of them are not classified: {_some(now)}"
        yield Finding("warn", "Git", text, f"change any committed secret, have git ignore them, and run: {command}")
    if earlier:
        text = f"its history holds classified files: {_some(earlier)}"
        yield Finding("warn", "Git", text, "change the secrets that they held, or take them out with git filter-repo")
    if not now and not earlier:
        yield Finding("ok", "Git", "no classified file is tracked, or in the history")


def _git_paths(root: str, *words: str) -> set[str]:
    # A repository's own settings could name programs to run.
    command = ["git", "-c", "core.fsmonitor=false", "-c", "log.showSignature=false", *words, "-z"]
    found = subprocess.run(command, cwd=root, capture_output=True, check=True, timeout=30, stdin=subprocess.DEVNULL)
    return set(filter(None, os.fsdecode(found.stdout).split("\0")))


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(names[:_MOST_NAMES]) + more
