"""A pull request's diff, less the content of classified files."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress

from tacit.capabilities.github import labels, names, replies
from tacit.capabilities.github.client import not_github
from tacit.capabilities.github.repository import Repository
from tacit.workspace.patterns import CLASSIFIED, PRIVATE, TOKENS
from tacit.workspace.tokens import is_settings_name

_DIFF = "application/vnd.github.diff"
_HEADER = b"diff --git "
_LEFT_OUT = b"[tacit: this file is classified, so its change is left out]\n"


def pull_diff(repository: Repository, number: int) -> str:
    path, subject = f"pulls/{names.number(number)}", f"pull request {number}"
    request = repository.request(path, subject, accept=_DIFF)
    reply = repository.client.send(request)
    if reply.body.startswith(b"{"):
        raise not_github(request, reply)
    sides = [labels.Labels(repository, None)]
    with suppress(FileNotFoundError):
        pull = repository.get(path, subject, replies.Pull)
        sides = [labels.Labels(repository, side.sha) for side in (pull.base, pull.head)]
    # A line of content starts with a space, a plus or a minus, so it cannot pass for a header.
    sections = re.split(rb"(?m)^(?=diff --git )", reply.body)
    return b"".join(_shown(repository, sides, section) for section in sections).decode(errors="replace")


def _shown(repository: Repository, sides: list[labels.Labels], section: bytes) -> bytes:
    is_hidden = False
    for path in set(_paths(section)):
        for found in (side.of(path, CLASSIFIED | PRIVATE | TOKENS) for side in sides):
            labels.admit(repository, path, found & PRIVATE)
            # A few lines of a settings file do not show whether a value is a token.
            is_hidden |= bool(found & CLASSIFIED or (found & TOKENS and is_settings_name(path)))
    if not is_hidden:
        return section
    return (section.partition(b"\n")[0] + b"\n" if section.startswith(_HEADER) else b"") + _LEFT_OUT


def _paths(section: bytes) -> Iterator[str]:
    """Its old and its new name."""
    moved = re.findall(rb"(?m)^(?:rename|copy) (?:from|to) (.*)$", section)
    yield from map(_unquoted, moved)
    prefixed = [name.partition(b"\t")[0] for name in re.findall(rb'(?m)^(?:---|\+\+\+) ("?[ab]/.*)$', section)]
    if section.startswith(_HEADER) and not moved:  # a binary file has no other line with its name
        twice = section.partition(b"\n")[0].removeprefix(_HEADER)
        prefixed.append(twice[: len(twice) // 2])
    yield from (_unquoted(name)[2:] for name in prefixed)


def _unquoted(name: bytes) -> str:
    if name.startswith(b'"'):  # as C writes a string
        name = name.strip(b'"').decode("unicode_escape", "ignore").encode("latin-1", "replace")
    return name.decode(errors="replace")
