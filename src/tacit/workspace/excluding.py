"""Keeping a file that gets a secret out of the user's next `git add -A`."""

from __future__ import annotations

import os
import re

from tacit.workspace.patterns import CLASSIFIED, within
from tacit.workspace.policy import PathPolicy
from tacit.workspace.repositories import own_folders, top_above
from tacit.workspace.stamps import read_start
from tacit.workspace.tracked import is_ignored, is_tracked
from tacit.workspace.trails import upwards

_HEADING = b"# Classified files that Tacit wrote"


def keep_out_of_commits(policy: PathPolicy, real: str, *, is_new: bool) -> str:
    """Name it in the repository's info/exclude. If that is not enough, say why, as in "the file is tracked by git"."""
    top = top_above(os.path.dirname(real))
    if top is None or not os.path.isdir(shared := own_folders(top)[1]):
        return ""
    try:
        was_ignored = is_ignored(top, real)
        if not was_ignored and is_tracked(real):
            return "is tracked by git"
        if is_new or not was_ignored:
            _add_line(f"{shared}/info/exclude", _pattern(policy, top, real))
        return "" if was_ignored or is_ignored(top, real) else "is taken back from git's ignored files by a .gitignore"
    except OSError as error:
        return f"cannot be hidden from git ({error.strerror or error})"


def _pattern(policy: PathPolicy, top: str, real: str) -> bytes:
    """From its first classified name on, so that it still holds when a folder above that is renamed."""
    steps = [each for each in upwards(real) if within(each, top) and each != top]
    first = next((each for each in reversed(steps) if policy.spelled_labels(each) & CLASSIFIED), None)
    is_by_name = first and policy.spelled_labels(f"/{os.path.basename(first)}") & CLASSIFIED
    start, below = (
        (b"**/", real[first.rindex("/") + 1 :]) if first and is_by_name else (b"/", os.path.relpath(real, top))
    )
    return start + re.sub(rb"[\r\n]", b"?", re.sub(rb"[][*?\\ ]", rb"\\\g<0>", os.fsencode(below)))


def _add_line(file: str, line: bytes) -> None:
    content = read_start(file, -1)
    if line not in (lines := content.splitlines()):
        os.makedirs(os.path.dirname(file), exist_ok=True)
        with open(file, "ab") as exclude:
            start = b"\n" if content[-1:] not in (b"", b"\n") else b""
            exclude.write(start + (b"" if _HEADING in lines else _HEADING + b"\n") + line + b"\n")
