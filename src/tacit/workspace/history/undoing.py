"""Takes an entry back: all of it or none, over nobody's later edit, and as an entry that can be taken back in turn."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress

from tacit.storage import StateError
from tacit.workspace.history import entries, refs
from tacit.workspace.history.entries import CLASSIFIED, Change
from tacit.workspace.history.restoring import restore
from tacit.workspace.history.shared import History
from tacit.workspace.history.store import Store, digest_only
from tacit.workspace.history.versions import ABSENT, Version, ancestors, no_content, paths_below, version_at
from tacit.workspace.watch import Watch

_NAMED = 5


def undo(history: History, entry: int, *, force: bool) -> tuple[int | None, list[str]]:
    """Under `Locks.changing`. Gives the undo's own entry, and the paths that stay because they cannot go back."""
    store, lease = history.store, history.lease
    changes = entries.changes_of(store, entry)
    moves = [(target, source) for source, target in reversed(entries.carried_in(store, entry))]
    steps, lost, conflicts = _plan(store, changes, moves)
    blocked = [move for move in moves if not os.path.lexists(move[0]) or os.path.lexists(move[1])]
    conflicts += [source if not os.path.lexists(source) else target for source, target in blocked]
    if not force and (conflicts or lost):
        names = _some(history, conflicts or lost)
        if conflicts:
            cause, way = f"{names} changed after entry {entry}", "overwrites that, and keeps it in the history"
        else:
            cause, way = f"the old content of {names} is not in the history", "takes back the rest"
        raise StateError(f"nothing was undone: {cause}. --force {way}.")
    moves = [move for move in moves if move not in blocked]
    with store.transaction():
        own = entries.add_entry(store, "undo", "", lease.name, entry)
        entries.add_carried(store, own, moves)
        for step in steps:
            if step.after.kind != "ref":
                step.before = version_at(step.path, history.reader(classified=step.is_classified, past_limit=True))
            entries.add_change(store, own, step.path, step.before, step.after, CLASSIFIED * step.is_classified)
    try:
        _apply(store, steps, moves)
    except BaseException as error:
        history.is_unfinished = True
        roll_back(store, own)
        history.is_unfinished = False
        if isinstance(error, OSError) and error.errno:
            name = history.project.relative(os.fsdecode(error.filename or ""))
            raise StateError(f"nothing was undone: {name}: {error.strerror}") from None
        raise
    stayed = [each.path for each in steps if each.after == ABSENT and version_at(each.path, no_content) != ABSENT]
    with store.transaction():
        for path in stayed:
            store.run("DELETE FROM changes WHERE entry = ? AND path = ?", own, os.fsencode(path))
        store.run("UPDATE entries SET lease = NULL WHERE id = ?", own)
    return own, lost + [path for path in stayed if os.path.dirname(path) not in stayed] + [old for old, _ in blocked]


def take_back(history: History, title: str, before: dict[str, Version], secrets: set[str]) -> None:
    """Under `Locks.changing`. What the paths hold must not stay, whether or not the history can keep it."""
    store = history.store
    before = {path: old for path, old in before.items() if old.kind != "secret"}
    try:
        lease = history.lease
        with store.transaction():
            before = {path: old if _can_be_restored(store, path, old) else ABSENT for path, old in before.items()}
            entry = entries.add_entry(store, "agent", title, lease.name)
            for path, old in before.items():
                now = version_at(path, history.reader(classified=path in secrets, past_limit=True))
                entries.add_change(store, entry, path, old, now, CLASSIFIED * (path in secrets))
            if not entries.complete(store, entry):
                return
        undo(history, entry, force=True)
    except OSError as error:
        history.complain(error)
        restore(store, {path: ABSENT for path, old in before.items() if old.kind != "folder"})
        for path, old in sorted(before.items()):
            with suppress(OSError):
                restore(store, {path: old})
    else:
        if history.environment:
            history.environment.shared(Watch).changed(entry)


def roll_back(store: Store, entry: int) -> None:
    """Of an undo that failed or was killed. A path that holds anything else by now is left as it is."""
    steps = []
    for change in entries.changes_of(store, entry):
        now = _now(change.path, change.after)
        is_half_way = now.kind == "absent" or now.kind == change.after.kind == "folder"
        is_half_way = is_half_way or (change.is_classified and _is_start_of(store, now, change.after))
        can_go_back = not change.before.is_unread or now.content == change.before.content
        if not now.same(change.before) and (now.same(change.after) or is_half_way) and can_go_back:
            steps.append(Change(change.path, now, change.before, change.is_classified))
    carried = reversed(entries.carried_in(store, entry))
    _apply(store, steps, [(new, old) for old, new in carried if os.path.lexists(new) and not os.path.lexists(old)])
    with store.transaction():
        entries.delete_entry(store, entry)


def _is_start_of(store: Store, part: Version, whole: Version) -> bool:
    if not (part.digest and whole.digest and part.size <= whole.size):
        return False
    check, left = hashlib.sha256(), part.size
    for piece in store.read(whole.digest):
        check.update(piece[:left])
        left = max(left - len(piece), 0)
    return check.digest() == part.digest


def _plan(
    store: Store, changes: list[Change], moves: list[tuple[str, str]]
) -> tuple[list[Change], list[str], list[str]]:
    """The steps, each from what is there now. Then the paths that cannot go back, and those that changed since."""
    steps: dict[str, Change] = {}
    lost, conflicts = [], []
    for change in changes:
        path, old = change.path, change.before
        now = _now(path, change.after if old.kind != "ref" else old)
        if old.same(now) and (old.attributes == now.attributes or not change.after.same(now)):
            continue
        if change.is_interleaved or not _is_as_left(store, path, now, change.after):
            conflicts.append(path)
        if _can_be_restored(store, path, old):
            steps[path] = Change(path, now, old, change.is_classified)
        else:
            lost.append(path)
    for step in list(steps.values()):
        if step.before.kind == "folder" and step.after.kind not in ("folder", "absent"):
            for path in set(paths_below(step.path)).difference(steps, (old for old, _ in moves)):
                conflicts.append(path)
                steps[path] = Change(path, version_at(path, no_content), ABSENT, is_classified=True)
    needing_folders = [path for path, step in steps.items() if step.after.kind not in ("absent", "ref")]
    unlisted = {above for path in (*needing_folders, *(new for _, new in moves)) for above in ancestors(path)}
    for folder in unlisted.difference(steps):
        if (now := version_at(folder, no_content)).kind != "folder":  # removed since, or replaced
            conflicts += [folder] * (now != ABSENT)
            steps[folder] = Change(folder, now, Version("folder", b"", 0o755), is_classified=now != ABSENT)
    return list(steps.values()), lost, conflicts


def _now(path: str, like: Version) -> Version:
    if like.kind == "ref":
        return refs.ref_now(path, like)
    return version_at(path, no_content if like.is_unread else digest_only)


def _is_as_left(store: Store, path: str, now: Version, left: Version) -> bool:
    if now.same(left):
        return True
    if now.digest and left.digest and refs.is_index(path):
        with suppress(StateError):
            return refs.has_same_entries(path, store.read(left.digest))
    return False


def _can_be_restored(store: Store, path: str, old: Version) -> bool:
    if old.is_unread:  # only its mode can have changed
        return version_at(path, no_content).content == old.content
    return store.can_give(old.content) if old.kind == "file" else old.kind not in ("secret", "unknown")


def _apply(store: Store, steps: list[Change], moves: list[tuple[str, str]]) -> None:
    for step in steps:
        if refs.is_index(step.path) and os.path.lexists(step.path + ".lock"):
            raise StateError(f"nothing was undone: git holds {step.path}.lock")
    # Refs go first, since moving one writes its log, and the stash's log is among the files.
    refs.move_refs({step.path: (step.before, step.after) for step in steps if step.after.kind == "ref"})
    targets = {step.path: step.after for step in steps if step.after.kind != "ref"}
    restore(store, targets, moves, [step.path for step in steps if step.is_classified])


def _some(history: History, paths: Iterable[str]) -> str:
    names = sorted({history.project.relative(path) for path in paths})
    return ", ".join(names[:_NAMED]) + (f" and {len(names) - _NAMED} more" if len(names) > _NAMED else "")
