"""Reading, writing and calling an attribute, for every kind of value."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tacit.checker import vocabulary
from tacit.checker.reach import (
    classes,
    classified,
    containers,
    functions,
    handles,
    iteration,
    library,
    methods,
    wrappers,
)
from tacit.checker.reach.machine import Machine
from tacit.checker.reach.values import (
    BLOBS,
    CALLABLES,
    CONTENT,
    EMPTY,
    FUNCTION,
    ITEMS,
    ITERATORS,
    NONE,
    NONE_ATOM,
    PLAIN,
    SELF,
    STR,
    Args,
    Cell,
    Handle,
    Lib,
    Record,
    Scalar,
    Value,
    constant,
    of,
    widen,
)

_DESCRIPTIONS = frozenset({"__name__", "__qualname__", "__module__"})
_LONGEST_PATH = 6
_EXPOSED = {("dict", "default_factory"): FUNCTION, ("view", "mapping"): CONTENT, ("passing", "thing"): CONTENT}


def _each(m: Machine, value: Value, name: str, node: Any, body: Callable[[Any], Value | None]) -> Value:
    if len(value) > 1:
        value = (
            frozenset(widen(atom) for atom in value - {NONE_ATOM})
            if len(value - {NONE_ATOM}) > 1
            else value - {NONE_ATOM}
        )
    if value == STR and not hasattr("", name) and not hasattr({}, name):
        handles.refuse_text_as_path(m, name, node)
    for atom in value:
        if type(atom) is Scalar or type(atom) is Lib:
            break
    else:
        if _is_missing(m, value, name, node):
            return PLAIN
    return m.each(value, body)


def _is_missing(m: Machine, value: Value, name: str, node: Any) -> bool:
    """A name is only reported where every kind of thing that the value may be lacks it."""
    if not value or (name.startswith("__") and name not in ("__enter__", "__exit__")):
        return False
    kinds = {atom.kind if type(atom) is Cell else "api" for atom in value}
    if kinds == {"classified"} and name not in classified.METHODS:
        classified.refuse(m, value, node, f"asked for `.{name}`")
    elif kinds == {"request"}:
        handles.refuse_unopened(m, value, node)
    elif kinds == {"api"} and not any(name in handles.members(m, atom) for atom in value):
        handles.refuse_member(m, value, name, node)
    else:
        return False
    return True


def get(m: Machine, value: Value, name: str, node: Any) -> Value:
    return _each(m, value, name, node, lambda atom: _get(m, atom, name, node))


def _get(m: Machine, atom: Any, name: str, node: Any) -> Value:
    if type(atom) is Handle or type(atom) is Record:
        return handles.get(m, atom, name, node)
    if type(atom) is Lib:
        return member(m, atom.path, name, node)
    if type(atom) is Scalar:
        return PLAIN if atom.kind != "str" else bound(m, atom, name, node) if hasattr("", name) else EMPTY
    if name in _DESCRIPTIONS and not atom.custom:
        return STR
    if atom.custom or atom.kind in ("class", "super"):
        return classes.get(m, atom, name, node)
    return native(m, atom, name, node)


def native(m: Machine, cell: Cell, name: str, node: Any) -> Value:
    """An attribute that no class of the agent's defines."""
    stored = m.store.get(cell, name) if cell.kind != "generator" else EMPTY
    if cell.kind in BLOBS:
        method = bound(m, cell, name, node) if name in methods.NAMES or cell.custom else EMPTY
        if cell.custom and name in ("data", "args", "maps"):  # of a UserDict, an exception or a ChainMap
            stored |= m.make("data", node, {ITEMS: containers.elements(m, cell)}, label="user")
        return stored | containers.elements(m, cell) | method
    if slot := _EXPOSED.get((cell.kind, name)):
        return stored | m.store.get(cell, slot) or NONE
    if cell.kind in ITERATORS and name not in iteration.METHODS:  # such as a reader's `fieldnames`
        if m.store.get(cell, iteration.STARTED) != constant(True):
            iteration.items(m, of(cell), node, consume=False)
        return m.make("data", node, {})
    if cell.kind in CALLABLES and name not in wrappers.METHODS:
        return stored or wrappers.attribute(m, cell, name, node)
    return stored or (EMPTY if cell.kind == "object" else bound(m, cell, name, node))


def bound(m: Machine, atom: Any, name: str, node: Any) -> Value:
    return m.make("bound", node, {SELF: of(atom)}, name)


def member(m: Machine, path: str, name: str, node: Any) -> Value:
    if name == "__name__" and (path == "builtins.str" or path.startswith("tacit.")):
        return constant(path.rpartition(".")[2])  # so that a test of `type(x).__name__` picks its branch
    if name in _DESCRIPTIONS:
        return STR
    if m.refuse(node, vocabulary.member_problem(path, name, m.world)):
        return PLAIN
    return of(Lib(f"{path}.{name}" if path.count(".") < _LONGEST_PATH else path))


def call(m: Machine, value: Value, name: str, args: Args, node: Any, *, native: bool = False) -> Value:
    """With `native`, what the agent's classes define is passed over."""
    if not value:
        return functions.call(m, EMPTY, args, node)
    mixed = len(value) > 1 and len({getattr(atom, "type", None) or atom for atom in value - {NONE_ATOM}}) > 1

    def one(atom: Any) -> Value:
        m.mixed = mixed
        return _call(m, atom, name, args, node, native)

    return _each(m, value, name, node, one)


def _call(m: Machine, atom: Any, name: str, args: Args, node: Any, native: bool) -> Value:
    if type(atom) is Handle or type(atom) is Record:
        return handles.call(m, atom, name, args, node)
    if type(atom) is Lib:
        return functions.call(m, member(m, atom.path, name, node), args, node)
    if type(atom) is Scalar:
        m.note_open(node, args)
        return methods.of_scalar(m, atom, name, args, node)
    if (atom.custom or atom.kind in ("class", "super")) and not native:
        return classes.call(m, atom, name, args, node)
    if atom.kind == "classified":
        return classified.call(m, atom, name, args, node)
    stored = m.store.get(atom, name) if atom.kind != "generator" and not native else EMPTY
    if slot := _EXPOSED.get((atom.kind, name)):
        stored |= m.store.get(atom, slot)
    if stored:
        return m.each((stored, None), lambda held: functions.call(m, held, args, node) if held else PLAIN)
    m.note_open(node, args)
    return methods.of_cell(m, atom, name, args, node) if atom.kind != "function" else library.default(m, args, node)


def put(m: Machine, owner: Value, name: str, value: Value | None, node: Any) -> None:
    """Set an attribute, or with None delete it."""
    classified.refuse(m, owner, node, "given an attribute")
    if owner and all(type(atom) is Lib for atom in owner):
        m.refuse(node, vocabulary.assignment_problem(min(atom.path for atom in owner), name, m.world))
    elif owner and all(type(atom) in (Handle, Record) for atom in owner):
        help = "keep the changed value in a variable of your own"
        m.report("bad-call", node, f"`{name}` cannot be assigned: what the API returns is read-only", help)
    m.each([atom for atom in owner if type(atom) is Cell], lambda cell: _put(m, cell, name, value, node))


def _put(m: Machine, cell: Cell, name: str, value: Value | None, node: Any) -> None:
    if not (cell.custom and classes.intercept(m, cell, name, value, node)):
        store(m, cell, name, value, node)


def store(m: Machine, cell: Cell, name: str, value: Value | None, node: Any) -> None:
    m.changes(cell, node, f"sets `.{name}` on an object")
    if cell.kind in BLOBS and not cell.custom:
        m.fill(cell, {name: value or EMPTY})
    else:
        m.write(cell, name, value or EMPTY)
