"""Keeping a file that gets a secret out of the user's next `git add -A`."""

from __future__ import annotations

import os
import re
from collections.abc import Callable

from tacit.contracts.context import Environment
from tacit.workspace.ignoring import MAX_IGNORE_BYTES, IgnoreFile
from tacit.workspace.patterns import CLASSIFIED, CLOSED, within
from tacit.workspace.policy import PathPolicy
from tacit.workspace.repositories import own_folders, top_above
from tacit.workspace.scan import Tree
from tacit.workspace.stamps import read_start
from tacit.workspace.tracked import is_ignored, is_tracked, tracked_files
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


def keep_ignored(policy: PathPolicy, source: str, target: str) -> str:
    """As `keep_out_of_commits`, for a classified path that is about to move, unless git has it in sight already."""
    top = top_above(os.path.dirname(source))
    if top and not is_ignored(top, source):
        return ""
    return keep_out_of_commits(policy, target, is_new=False)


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


def exposed_by(
    environment: Environment, gitignore: str, before: bytes, after: bytes, keep_time: Callable[[], None] = lambda: None
) -> str | None:
    """A classified path that this change to a .gitignore would let into the next commit, relative to its folder."""
    folder = os.path.dirname(gitignore)
    found = environment.shared(Tree).scan(keep_time=keep_time)
    labelled = (trail.real for labels, trail in found.labelled.values() if labels & CLASSIFIED and trail.exists)
    secrets = [
        real for real in labelled if within(real, folder) and not environment.shared(PathPolicy).labels(real) & CLOSED
    ]
    if not secrets:
        return None
    old, new = (IgnoreFile(content[:MAX_IGNORE_BYTES], keep_time) for content in (before, after))
    changed = [
        real
        for real in secrets
        # The names in a classified folder must not decide a question, so "*" stands for them all.
        for path in [f"{real}/*" if os.path.isdir(real) else real]
        for was, now in [(_verdict(old, path, folder), _verdict(new, path, folder))]
        if was != now and not now and (was or now is False)
    ]
    exposed = sorted(set(changed).difference(tracked_files(folder))) if changed else []
    return os.path.relpath(exposed[0], folder) if exposed else None


def _verdict(file: IgnoreFile, real: str, folder: str) -> bool | None:
    """What the file says of a path, by way of the folders above it too."""
    steps = [each for each in upwards(real) if within(each, folder) and each != folder]
    verdicts = [file.verdict(os.path.relpath(each, folder), each != real) for each in steps]
    return True if True in verdicts else False if False in verdicts else None
