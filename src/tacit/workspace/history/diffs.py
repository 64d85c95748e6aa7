"""A change as the lines of a unified diff, which `git apply` reads, with nothing in them that a terminal acts on."""

from __future__ import annotations

from collections.abc import Iterator

from tacit.terminal import one_line, printable
from tacit.workspace.history import refs
from tacit.workspace.history.entries import Change
from tacit.workspace.history.store import Store
from tacit.workspace.history.versions import Version
from tacit.workspace.hunks import unified

_LONGEST_TEXT = 2**23
_TYPES = {"file": 0o100000, "link": 0o120000, "folder": 0o040000, "pipe": 0o010000}
_COLOURS = (("diff ", "1"), ("--- a/", "1"), ("+++ b/", "1"), ("@@", "36"), ("+", "32"), ("-", "31"))


def coloured(line: str) -> str:
    code = next((code for start, code in _COLOURS if line.startswith(start)), None)
    return f"\x1b[{code}m{line}\x1b[0m" if code else line


def diff_of(store: Store, change: Change, name: str, *, classified: bool) -> Iterator[str]:
    """`classified` says whether such content may be shown."""
    old, new, name = change.before, change.after, one_line(name).lstrip("/")
    if old.kind == "ref":
        was, now = (refs.parts(change.path, each)[2] or "nothing" for each in (old, new))
        yield one_line(f"Ref {name}: {was} -> {now}")
        return
    if "/.git/" in change.path:
        yield f"Git's own file {name} changed"
        return
    if {old.kind, new.kind} <= {"folder", "pipe", "absent"}:
        kind = (old if new.kind == "absent" else new).kind.capitalize()
        modes = f"mode {old.mode:o} -> {new.mode:o}" if old.mode != new.mode else "attributes changed"
        yield f"{kind} {name}: " + ("made" if old.kind == "absent" else "removed" if new.kind == "absent" else modes)
        return
    yield f"diff --git a/{name} b/{name}"
    if old.kind == "absent" or new.kind == "absent":
        yield f"new file mode {_mode(new)}" if old.kind == "absent" else f"deleted file mode {_mode(old)}"
    elif _mode(old) != _mode(new) and new.kind != "unknown":
        yield from (f"old mode {_mode(old)}", f"new mode {_mode(new)}")
    if change.is_classified and not classified:
        yield f"{name} is classified: its content is shown only on a terminal"
    elif old.content != new.content:
        yield from _contents(store, old, new, name)
    elif old.attributes != new.attributes:
        yield f"The extended attributes of {name} changed"


def _mode(version: Version) -> str:
    return f"{_TYPES.get(version.kind, 0o100000) | version.mode:06o}"


def _contents(store: Store, old: Version, new: Version, name: str) -> Iterator[str]:
    first, second = (
        "/dev/null" if each.kind == "absent" else f"{side}/{name}" for side, each in (("a", old), ("b", new))
    )
    before, after = _bytes(store, old), _bytes(store, new)
    if before is None or after is None:
        why = "too large to show" if max(old.size, new.size) > _LONGEST_TEXT else "not both in the history"
        yield f"Files {first} and {second} differ ({old.size:,} -> {new.size:,} bytes, {why})"
    elif b"\0" in before or b"\0" in after:
        yield f"Binary files {first} and {second} differ ({old.size:,} -> {new.size:,} bytes)"
    else:
        yield from (printable(line + "\n")[:-1] for line in unified(before, after, first, second))


def _bytes(store: Store, version: Version) -> bytes | None:
    if version.kind == "file":
        is_there = version.digest and version.size <= _LONGEST_TEXT and store.can_give(version.content)
        return b"".join(store.read(version.content)) if is_there else None
    return None if version.kind in ("secret", "unknown") else version.content
