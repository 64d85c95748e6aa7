"""A server's entry as MCP clients spell it, so that one can be pasted from their settings."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any

_RENAMED = {"environment": "env", "httpUrl": "url", "serverUrl": "url", "http_headers": "headers"}
_TEXTS = ("command", "args", "env", "cwd", "url", "headers")
_CLIENTS_ONLY = frozenset(
    {"alwaysAllow", "autoApprove", "trust", "description", "dev", "gallery", "source", "version", "required"}
    | {"timeout", "startup_timeout_sec", "tool_timeout_sec", "transport", "transportType"}
)


def is_ignored(name: str, value: Any) -> bool:
    """A client's list of `tools` is among them, since it has no labels."""
    return name in _CLIENTS_ONLY or (name == "tools" and isinstance(value, list))


def respelled(entry: Mapping[Any, Any]) -> dict[Any, Any]:
    """What does not fit stays as it is, for the reader to refuse."""
    ours = {name if _RENAMED.get(name) in entry else _RENAMED.get(name, name): value for name, value in entry.items()}
    if isinstance(ours.get("enabled"), bool):
        is_enabled = ours.pop("enabled")
        ours["disabled"] = ours.get("disabled") or not is_enabled
    if isinstance(words := ours.get("command"), list) and words and "args" not in ours:
        ours["command"], ours["args"] = words[0], words[1:]
    return ours | {name: _as_text(ours[name]) for name in _TEXTS if name in ours}


def _as_text(value: Any, *, is_item: bool = False) -> Any:
    if isinstance(value, list):
        return [_as_text(item, is_item=True) for item in value]
    if isinstance(value, dict):
        return {name: _as_text(item, is_item=True) for name, item in value.items()}
    if isinstance(value, str):
        return re.sub(r"\$?\{env:(\w+)\}", r"${\1}", value).replace("${workspaceFolder}", ".")
    return json.dumps(value) if is_item and isinstance(value, int | float) else value
