"""Moves the real repository's refs as a command moved its own, each only from the value that it had."""

from __future__ import annotations

import os
import re
from collections.abc import Collection

from tacit.capabilities.commands.git import disk
from tacit.capabilities.commands.git.contents import SYMBOLIC, Contents, is_id, split_prefix
from tacit.capabilities.commands.git.program import Git

Moves = dict[str, tuple[str | None, str | None]]  # from and to

_LOG_LINE = re.compile(rb"[0-9a-f]{40,64} [0-9a-f]{40,64} [^\0\n]*> \d+ [+-]\d+(\t[^\0\n]*)?\n")
STASH_LOG = "logs/refs/stash"


def differences(before: Contents, after: Contents) -> Moves:
    pairs = {name: (before.refs.get(name), after.refs.get(name)) for name in sorted({*before.refs, *after.refs})}
    return {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}


def may_move(name: str, value: str | None) -> bool:
    """A replace ref changes what any checkout writes, and a symbolic branch follows a ref that nobody vets."""
    ref = split_prefix(name)[1]
    if ref.startswith("refs/replace/"):
        return False
    if value is None or is_id(value):
        return value is not None or ref != "HEAD"
    if ref == "HEAD":
        return value.startswith(f"{SYMBOLIC}refs/heads/")
    return ref.startswith("refs/remotes/") and value.startswith(f"{SYMBOLIC}refs/remotes/")


def new_lines(earlier: bytes, log: bytes) -> bytes:
    known = set() if log.startswith(earlier) else set(earlier.splitlines(keepends=True))
    log = log.removeprefix(earlier)
    return b"".join(line for line in log.splitlines(keepends=True) if line not in known and _LOG_LINE.fullmatch(line))


def move(git: Git, repository: str, moves: Moves) -> None:
    """GitError if git finds that one has another value by now."""
    batches: dict[tuple[int, str], list[str]] = {}
    for name, (old, new) in moves.items():
        prefix, ref = split_prefix(name)
        if new is None or is_id(new):
            expected = "" if old and not is_id(old) else f" {old}" if old else " " + "0" * len(new or "")
            line = f"update {ref} {new}{expected}" if new else f"delete {ref}{expected}"
            # Git takes neither HEAD with its branch, nor `a` with `a/b`, in one transaction.
            batches.setdefault((2 if not new else 0 if ref == "HEAD" else 1, prefix), []).append(line)
    deleted = {name for name, (_, new) in moves.items() if new is None}
    is_in_the_way = any(f"{a}/".startswith(f"{b}/") or b.startswith(f"{a}/") for a in deleted for b in moves if a != b)
    for (_, prefix), lines in sorted(batches.items(), key=lambda each: (each[0][0] + is_in_the_way) % 3):
        git.at(f"{repository}/{prefix}").ask("update-ref", "-m", "tacit", "--no-deref", "--stdin", lines=lines)
    for name, (_, new) in moves.items():
        if new and not is_id(new):
            prefix, ref = split_prefix(name)
            git.at(f"{repository}/{prefix}").run("symbolic-ref", ref, new.removeprefix(SYMBOLIC))


def write_logs(repository: str, real: Contents, added: dict[str, bytes], heads: Collection[str]) -> None:
    """`real` is from before the move, whose own entries give way to the command's. A reflog only grows."""
    for name in {*added, *heads} if not os.path.isdir(f"{repository}/reftable") else ():
        if text := real.files.get(name, b"") + added.get(name, b""):
            disk.write(f"{repository}/{name}", text)
