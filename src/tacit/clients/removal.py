"""Takes a change back out of a file that may have been edited since."""

from __future__ import annotations

import contextlib
from typing import Any

from tacit.clients.jsonc import MISSING, Keys, SettingsError
from tacit.clients.project import Project, Settings, parse
from tacit.clients.record import CONFIG, SERVER, Change


def take_back(project: Project, change: Change) -> None:
    now = project.text(change.name)
    if now == change.after:
        project.put(change.name, change.before)
    elif now is not None and change.name != CONFIG and change.name.endswith((".json", ".jsonc", ".toml")):
        before, after = (parse(change.name, text) for text in (change.before, change.after))
        _revert(project.edit(change.name), before, (), before.get(()), after.get(()))
        if change.name.endswith(".toml") and now.startswith(change.after or "\0"):
            # To TOML, a comment at the end of the file is part of our last table, and has just gone with it.
            spliced = (change.before or "") + now.removeprefix(change.after or "")
            with contextlib.suppress(SettingsError):
                if parse(change.name, spliced).get(()) == project.view(change.name).get(()):
                    project.put(change.name, spliced)


def _revert(document: Settings, before: Settings, keys: Keys, old: Any, new: Any) -> None:
    """Make `new` into `old` again, except where the user has put something else since."""
    now = document.get(keys)
    if old == new or now is MISSING:
        return
    if old is MISSING and keys[1:] == (SERVER,):
        document.delete(keys)  # part of a server's entry is of no use
    elif isinstance(new, dict) and isinstance(now, dict) and (old is MISSING or isinstance(old, dict) or now != new):
        # One action for every tool was spelled out as an object, if `old` is neither missing nor one itself.
        members = old if isinstance(old, dict) else {key: old for key, value in new.items() if value == old}
        for key, value in new.items():
            _revert(document, before, (*keys, key), members.get(key, MISSING), value)
        _drop_if_empty(document, keys, old)
    elif isinstance(now, list) and (added := _appended(old, new)):
        for item in added:
            if item in document.get(keys):
                document.delete((*keys, document.get(keys).index(item)))
        _drop_if_empty(document, keys, old)
    elif now == new and old is MISSING:
        document.delete(keys)
    elif now == new:
        document.restore(keys, before)


def _appended(old: Any, new: Any) -> list[Any]:
    start = [] if old is MISSING else old
    both_lists = isinstance(start, list) and isinstance(new, list)
    return list(new[len(start) :]) if both_lists and new[: len(start)] == start else []


def _drop_if_empty(document: Settings, keys: Keys, old: Any) -> None:
    if old is MISSING and document.get(keys) is not MISSING and document.is_empty(keys):
        document.delete(keys)
