"""`open`, `Path` and their kind are uses of the innermost `request_filesystem` block, with all of its rules."""

from __future__ import annotations

import os
from typing import Any

from tacit.checker.calls import FileUse
from tacit.checker.python.files import Depth
from tacit.checker.reach.rules import escape, purity
from tacit.checker.reach.state.machine import Machine
from tacit.checker.reach.state.memory import FILES, SCRATCH
from tacit.checker.reach.state.slots import CONTENT, ITEMS
from tacit.checker.reach.state.values import (
    BYTES,
    EMPTY,
    PLAIN,
    STR,
    Cell,
    Handle,
    Lib,
    Location,
    Value,
    cells,
    in_order,
    literal,
    of,
)
from tacit.contracts.forecast import UNKNOWN, Use

REQUEST = "request_filesystem"
MOVED_THERE = of(Lib("os.chdir"))  # in SCRATCH, if the temporary folder may be the working directory
_NULL_DEVICE = of(Lib("os.devnull"))

# The operation of an entry that looks as far, which policy can judge.
_LIKE: dict[Depth, tuple[str, dict[str, object]]] = {
    "name": ("exists", {}),
    "file": ("read_bytes", {}),
    "folder": ("iterdir", {}),
    "tree": ("rglob", {"pattern": "*"}),
}
_IN_A_BLOCK = (
    'put it inside `with request_filesystem("."):`, or call its function from there. '
    "In that block `open`, `Path`, `os`, `shutil` and `glob` work as usual. For scratch files, use `tempfile`"
)
_NO_FILES_IN_MAP = (
    "read before the `map`, and write its result after it with `write_classified`. For scratch files, use `tempfile`"
)


def use(m: Machine, title: str, depth: Depth, paths: list[Value], node: Any) -> Value:
    """Every call that is known to reach the disk passes through here. It gives the handle that serves the call."""
    escape.use(m, EMPTY.union(*paths), node, f"is passed to `{title}`")
    if _may_be_its_own(m, paths):
        pass
    elif m.vaults:
        purity.refuse(m, node, f"uses the file system, by `{title}`", _NO_FILES_IN_MAP)
    elif not m.store.get(*FILES):
        m.report("unsafe", node, f"`{title}` only reaches files inside a `request_filesystem` block", _IN_A_BLOCK)
    return perhaps_use(m, title, depth, paths, node)


def _may_be_its_own(m: Machine, paths: list[Value]) -> bool:
    """Whether all the paths may lead to /dev/null or the temporary folder, which in a vault is also /tmp."""
    scratch, texts = m.store.get(*SCRATCH), [text for text in map(spelled, paths) if text is not None]
    if not texts:
        return bool(scratch)
    return all(
        text == os.devnull or (m.vaults and text.startswith("/tmp/")) or (scratch >= MOVED_THERE and text[:1] != "/")
        for text in texts
    )


def perhaps_use(m: Machine, title: str, depth: Depth, paths: list[Value], node: Any) -> Value:
    """For a call that reaches the disk only if its argument is a path. The second pass learns whether it may taint."""
    handles = [] if m.vaults else [atom for atom in in_order(m.store.get(*FILES)) if type(atom) is Handle]
    for handle in handles:
        for text in [spelled(path) for path in paths] or [None]:
            root = handle.trace.use if handle.trace else None
            entry = Use(handle.type, "access", {"path": UNKNOWN if text is None else text}, root)
            taints = m.world.foresee(Use("FileEntry", *_LIKE[depth], entry)).taints
            if taints is not False:
                m.note(node, FileUse(title, bool(taints)))
    return frozenset(Handle(handle.type, handle.origins) for handle in handles)


def spelled(path: Value) -> str | None:
    known = os.devnull if path == _NULL_DEVICE else literal(path)
    return known.text if type(known) is Location else known if type(known) is str else None


def is_path(value: Value) -> bool:
    """Whether a value is certain to name a file, and not to be one that is open."""
    return bool(value) and all(atom.kind in ("str", "path", "handle") for atom in value)


def new_file(m: Machine, handle: Value, mode: Value, node: Any) -> Value:
    known = literal(mode) if mode else "r"
    line = PLAIN if type(known) is not str else BYTES if "b" in known else STR
    return m.make("stream", node, {CONTENT: handle, ITEMS: line}, "file")


def open_files(value: Value) -> list[Cell]:
    return [cell for cell in cells(value, "stream") if cell.detail]


def keep_using(m: Machine, stream: Cell, node: Any) -> None:
    """A file, or an iterator that reads lazily, dies with the handle that it came from."""
    if stream.detail:
        escape.use(m, m.store.get(stream, CONTENT), node, "is used", subject="file")
    else:
        escape.use(m, m.store.get(stream, CONTENT), node, "is read lazily, by an iterator,")
