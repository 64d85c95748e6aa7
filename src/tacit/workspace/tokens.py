"""Whether a settings file could hold a token. Most hold none, and hiding them all would get in the way."""

from __future__ import annotations

import functools
import re

from tacit.workspace.stamps import MAX_SETTINGS_BYTES, read_start

_NO_SETTINGS = (".md", ".mdc", ".txt", ".sh", ".py", ".js", ".mjs", ".ts", ".png", ".svg", ".iml", ".gitignore")
_SIGNS = rb"""
    ://(?!git@)[^/\s@"']++@                                     # a URL with a user
  | [?&]\w{0,20}(?:key|token|sig|code)=
  | (?:token|secret|passw(?:or)?d|credentials?|api.?key|[_-]key|auth|authorization|authident|cookie|header|_pat)
    ["']?\s*+(?:[:=>]|value=)\s*+["']?(?!true|false|null|\$\{)[^\s"'{\[]
  | --(?:[a-z]+-)?(?:token|secret|password|key)\b
  | \bbearer\s | cleartextpassword | ^bundle_\w+__\w+:
  | \b(?:env(?:\.\w+)?|environment|headers)["']?\s*+[:=]\s*+[{\[]\s*+[^\s}\]]     # variables go by any name
  | <env\s | \.env\] | \bmcp_?servers["'.:\]] | "mcp" | "servers" | context_servers
  | (?<![a-z0-9])(?=[a-z]*+[0-9])(?=[0-9]*+[a-z])[a-z0-9]{24}   # as long and as mixed as no word is
  | (?<![\w-])(?-i:(?=[\w-]*[A-Z])(?=[\w-]*[a-z]))(?=[\w-]*[0-9])[\w-]{20}
"""


def is_settings_name(name: str) -> bool:
    """The folder of a client holds its prompts and scripts too."""
    return not name.lower().endswith(_NO_SETTINGS)


def holds_token(path: str) -> bool:
    return is_settings_name(path) and could_hold_token(path, read_start(path))


def could_hold_token(name: str, content: bytes) -> bool:
    """It errs towards yes. NULs are dropped, so that UTF-16 is read too."""
    if not is_settings_name(name):
        return False
    return len(content) > MAX_SETTINGS_BYTES or _signs().search(content.replace(b"\0", b"")) is not None


@functools.cache
def _signs() -> re.Pattern[bytes]:
    return re.compile(_SIGNS, re.VERBOSE | re.IGNORECASE | re.MULTILINE)
