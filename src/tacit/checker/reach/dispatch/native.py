"""Attributes that no class of the agent's defines."""

from __future__ import annotations

from typing import Any

from tacit.checker.reach.library import files, methods, wrappers
from tacit.checker.reach.objects import contents, iteration, lookup
from tacit.checker.reach.state.machine import Machine
from tacit.checker.reach.state.slots import CONTENT, FUNCTION, ITEMS, Part
from tacit.checker.reach.state.values import BLOBS, CALLABLES, EMPTY, ITERATORS, NONE, Cell, Value, constant, of

EXPOSED = {("dict", "default_factory"): FUNCTION, ("view", "mapping"): CONTENT, ("passing", "thing"): CONTENT}


def get(m: Machine, cell: Cell, name: str, node: Any) -> Value:
    """An attribute that no class of the agent's defines."""
    stored = m.store.get(cell, name) if cell.kind != "generator" else EMPTY
    if cell.kind in BLOBS:
        m.lookup_may_fail()
        method = lookup.bound_method(m, cell, name, node) if name in methods.NAMES or cell.custom else EMPTY
        if cell.custom and name in ("data", "args", "maps"):  # of a UserDict, an exception or a ChainMap
            stored |= m.make("data", node, {ITEMS: contents.elements(m, cell)}, label="user")
        return stored | contents.elements(m, cell) | method
    if name == "data" and cell.kind in ("list", "dict") and not stored:  # of a UserList or a UserDict
        return of(cell)
    if slot := EXPOSED.get((cell.kind, name)):
        return stored | m.store.get(cell, slot) or NONE
    if cell.kind == "stream" and cell.detail:
        return files.file_attribute(m, cell, name, node)
    if cell.kind in ITERATORS and name not in iteration.METHODS:  # such as a reader's `fieldnames`
        if m.store.get(cell, Part.STARTED) != constant(True):
            m.items(of(cell), node, consume=False)
        return m.make("data", node, {})
    if cell.kind in CALLABLES and name not in wrappers.METHODS:
        return stored or wrappers.attribute(m, cell, name, node)
    return stored | m.store.get(cell, Part.ANY_ATTRIBUTE) or (
        EMPTY if cell.kind == "object" else lookup.bound_method(m, cell, name, node)
    )
