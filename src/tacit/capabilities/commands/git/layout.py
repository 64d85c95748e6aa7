"""Finds the repositories that a command's roots hold or lie in."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

from tacit.capabilities.commands.git import disk
from tacit.workspace.repositories import top_above
from tacit.workspace.trails import inside


class Checkout(NamedTuple):
    top: str  # of the working tree
    prefix: str  # of its own files in the repository: "", or "worktrees/NAME/"


class Repository(NamedTuple):
    path: str  # the real git folder, which its checkouts share
    checkouts: tuple[Checkout, ...]  # those in sight


def find_repositories(tops: Iterable[str], writable_roots: Collection[str]) -> list[Repository]:
    """`tops` are folders with a `.git`. A repository comes before those inside it."""
    found: dict[str, list[Checkout]] = {}
    for top in sorted(set(tops)):
        if place := _locate(top, writable_roots):
            found.setdefault(place[0], []).append(Checkout(top, place[1]))
    return [Repository(path, tuple(found[path])) for path in sorted(found)]


def as_bare(path: str) -> Repository:
    """Its paths are labelled as if it were checked out beside itself, where they would not all be protected."""
    return Repository(path, (Checkout(f"{path}-checkout", ""),))


def top_around(folder: str) -> str | None:
    """As git finds it, which leaves another user's repository alone."""
    top = top_above(folder)
    return top if top in (None, folder) or os.lstat(f"{top}/.git").st_uid == os.geteuid() else None


def all_tops(repository: str) -> dict[str, str]:
    """The linked worktrees, by prefix."""
    try:
        prefixes = [f"worktrees/{name}/" for name in os.listdir(f"{repository}/worktrees")]
    except OSError:
        return {}
    return {each: os.path.dirname(place_named_in(f"{repository}/{each}gitdir")) for each in prefixes}


def place_named_in(file: str) -> str:
    text = disk.read_line(file).removeprefix("gitdir: ")
    return os.path.realpath(os.path.join(os.path.dirname(file), text))


def _locate(top: str, writable_roots: Collection[str]) -> tuple[str, str] | None:
    """A `.git` file can name any folder on the machine, so that folder must vouch for it."""
    marker = os.path.join(top, ".git")
    own = os.path.realpath(marker) if os.path.isdir(marker) else place_named_in(marker)
    if not os.path.isfile(f"{own}/HEAD"):
        return None
    common, kind = os.path.split(os.path.dirname(own))
    is_linked = kind == "worktrees" and os.path.isfile(f"{own}/commondir")
    if is_linked and place_named_in(f"{own}/gitdir") != marker:
        return None
    path, prefix = (common, own[len(common) + 1 :] + "/") if is_linked else (own, "")
    if own != marker and not is_linked and inside(top, writable_roots) and not _names_its_tree(own, top):
        return None
    if not os.path.isdir(f"{path}/objects"):
        return None
    if inside(path, writable_roots) and any(os.path.islink(f"{path}/{name}") for name in ("objects", "refs")):
        return None
    return path, prefix


def _names_its_tree(git_dir: str, top: str) -> bool:
    """As a submodule's does, by `core.worktree`."""
    named = re.search(r'^\s*worktree\s*=\s*"?(.*?)"?\s*$', os.fsdecode(disk.read(f"{git_dir}/config") or b""), re.M)
    return bool(named and os.path.realpath(os.path.join(git_dir, named[1])) == top)
