"""What set-up puts before the user about a policy: what it says, what it hides needlessly, and the hosts it lacks."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tacit.broker.conversation import Conversation
from tacit.clients.project import Project
from tacit.clients.record import CONFIG
from tacit.clients.registries import registries
from tacit.config import Config
from tacit.workspace.policy import PathPolicy
from tacit.workspace.tracked import tracked_matches

_SECRET_KEYS = ("apiKey", "token", "credentials", "headers", "env")


def settings_in(file: Path) -> list[str]:
    """A line for each setting, less the secrets that are written out. `${NAME}` shows: it says what would be sent."""

    def lines(keys: tuple[str, ...], value: Any) -> Iterator[str]:
        if isinstance(value, dict):
            for key, each in value.items():
                yield from lines((*keys, key), each)
        elif any(key in _SECRET_KEYS for key in keys):
            yield f"{'.'.join(keys)}: {' '.join(re.findall(r'[$][{][^}:]*', str(value))).replace('${', '$') or '***'}"
        else:
            yield f"{'.'.join(keys)}: {re.sub(r'://[^/@ ]*@', '://***@', json.dumps(value, ensure_ascii=False))}"

    return [line.removeprefix("libraryConfig.") for line in lines((), json.loads(file.read_bytes()))] or ["nothing"]


def tracked_secrets(project: Project) -> list[str]:
    """The tracked files that are classified by their names alone, under the policy as it is about to be."""
    try:
        return sorted(tracked_matches(Conversation(_planned(project)).shared(PathPolicy)))
    except OSError:  # they stay classified, and `tacit doctor` says that git cannot be asked
        return []


def exemption(path: str) -> str:
    """The pattern that lifts the label from this one file."""
    return "!./" + re.sub(r"[*?[{$]", r"[\g<0>]", path)


def by_folder(paths: list[str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for path in paths:
        groups.setdefault(os.path.dirname(path) or path, []).append(path)
    return {names[0] if len(names) == 1 else f"the {len(names)} in {key}/": names for key, names in groups.items()}


def closed_registries(project: Project) -> dict[str, str]:
    library = _planned(project).library_config
    known = (*library.download_hosts, *(library.network_permissions or ()))
    return {host: source for host, source in registries(project.folder).items() if host not in known}


def _planned(project: Project) -> Config:
    return Config.from_dict(project.view(CONFIG).get(()))
