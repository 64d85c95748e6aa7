"""Checks of all that agent code can put into a request's address, so that none of it leads to another repository."""

from __future__ import annotations

import re
from urllib.parse import quote

_LONGEST_PATH = 4096
_LONGEST_REF = 255
_FULL_NAME = r"\w[\w.-]{0,99}/(?!\.\.?\Z)[\w.-]{1,100}"
# The rules of git-check-ref-format. They also exclude `owner:branch`, `a...b` and `main~1`.
_NOT_IN_A_REF = r"[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|(\A|/)\.|\.lock(/|\Z)|\A[/-]|[/.]\Z|\A@?\Z"


def full_name(name: str) -> str:
    if not re.fullmatch(_FULL_NAME, name, re.ASCII):
        raise ValueError(f"{_shown(name)} is not the name of a repository: write it as 'owner/name'")
    return name


def ref(name: str) -> str:
    if len(name) > _LONGEST_REF or re.search(_NOT_IN_A_REF, name):
        raise ValueError(f"{_shown(name)} is not a valid name for a branch or tag of this repository")
    return name


def branch(name: str) -> str:
    return ref(name.removeprefix("refs/heads/"))


def path(name: str) -> str:
    """The path from the repository's top, without `.` and empty parts."""
    parts = [part for part in name.split("/") if part not in ("", ".")]
    # Some proxies read a backslash as a slash.
    if not parts or len(name) > _LONGEST_PATH or ".." in re.split(r"[/\\]", name) or re.search(r"[\x00-\x1f]", name):
        raise ValueError(f"{_shown(name)} is not the path of a file in a repository, such as 'src/app.py'")
    return "/".join(parts)


def number(value: int) -> int:
    if isinstance(value, bool) or not 0 < value < 2**31:
        raise ValueError("the number of an issue or a pull request is a positive integer below 2**31")
    return value


def segment(text: str) -> str:
    """Checked text, as one part of an address."""
    return quote(text, safe="")


def _shown(text: str) -> str:
    return repr(text if len(text) <= 120 else text[:120] + "...")
