"""Reading, writing and calling an attribute, for every kind of value."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, assert_never

from tacit.checker import vocabulary
from tacit.checker.reach.api import handles, vaults
from tacit.checker.reach.dispatch import classes, native
from tacit.checker.reach.dispatch.native import EXPOSED
from tacit.checker.reach.library import files, methods
from tacit.checker.reach.objects import instances, lookup
from tacit.checker.reach.rules import api_use, classified, mistakes
from tacit.checker.reach.state.machine import Machine
from tacit.checker.reach.state.slots import Part
from tacit.checker.reach.state.values import (
    EMPTY,
    NONE,
    PLAIN,
    STR,
    Args,
    Atom,
    Cell,
    Handle,
    Lib,
    Record,
    Scalar,
    Value,
    constant,
    of,
    union,
    widen,
)

_DESCRIPTIONS = frozenset({"__name__", "__qualname__", "__module__"})
_LONGEST_PATH = 6
_DECLARED = (Handle, Record)


def _each(m: Machine, value: Value, name: str, node: Any, body: Callable[[Atom], Value | None]) -> Value:
    if len(value) > 1:
        value -= NONE
        value = frozenset(map(widen, value)) if len(value) > 1 else value
    if m.vaults:
        mistakes.check_attribute(m, value, [instances.attribute_names(m, atom) for atom in value - NONE], name, node)
    if value == STR and not hasattr("", name) and not hasattr({}, name):
        api_use.refuse_text_as_path(m, name, node)
    return PLAIN if _is_missing(m, value, name, node) else m.each(value, body)


def _is_missing(m: Machine, value: Value, name: str, node: Any) -> bool:
    """A name is only reported where every kind of thing that the value may be lacks it."""
    for atom in value:
        if type(atom) is Cell and atom.kind not in ("classified", "request"):
            return False
        if type(atom) in (Scalar, Lib) or (isinstance(atom, _DECLARED) and handles.has(m, atom, name)):
            return False
    if name.startswith("__") and name not in ("__enter__", "__exit__"):
        return False
    kinds = {atom.kind if type(atom) is Cell else "api" for atom in value}
    if kinds == {"classified"} and name not in classified.METHODS:
        classified.refuse(m, value, node, f"asked for `.{name}`")
    elif kinds == {"request"}:
        api_use.refuse_unopened(m, value, node)
    elif kinds == {"api"}:
        api_use.refuse_member(m, value, name, node)
    else:
        return False
    return True


def get(m: Machine, value: Value, name: str, node: Any) -> Value:
    if name == "__class__":
        return union(instances.type_of(m, atom) for atom in value)
    return _each(m, value, name, node, lambda atom: _get(m, atom, name, node))


def _get(m: Machine, atom: Atom, name: str, node: Any) -> Value:
    match atom:
        case Handle() | Record():
            return handles.get(m, atom, name, node)
        case Lib():
            return member(m, atom.path, name, node)
        case Scalar("str"):
            return lookup.bound_method(m, atom, name, node) if hasattr("", name) else EMPTY
        case Scalar("path"):
            return files.path_attribute(m, name, node) or lookup.bound_method(m, atom, name, node)
        case Scalar():
            return PLAIN
        case Cell() if name in _DESCRIPTIONS and not atom.custom:
            return STR
        case Cell() if atom.custom or atom.kind in ("class", "super"):
            return classes.get(m, atom, name, node)
        case Cell():
            return native.get(m, atom, name, node)
        case _:
            assert_never(atom)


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
    if not value or name == "__class__":
        return m.call(get(m, value, name, node), args, node)
    mixed = len(value) > 1 and len({getattr(atom, "type", None) or atom for atom in value - NONE}) > 1
    if mixed and m.vaults and len({atom.kind for atom in value - NONE}) > 1:
        mistakes.clear_call(m, node)

    def one(atom: Atom) -> Value:
        m.mixed = mixed
        return _call(m, atom, name, args, node, native)

    return _each(m, value, name, node, one)


def _call(m: Machine, atom: Atom, name: str, args: Args, node: Any, native: bool) -> Value:
    match atom:
        case Cell() if (atom.custom or atom.kind in ("class", "super")) and not native:
            return classes.call(m, atom, name, args, node)
        case Cell() if atom.kind == "classified":
            return vaults.call(m, atom, name, args, node)
        case Cell():
            return _call_native(m, atom, name, args, node, native)
        case Scalar():
            m.note_open(node, args)
            return methods.of_scalar(m, atom, name, args, node)
        case Handle() | Record():
            return handles.call(m, atom, name, args, node)
        case Lib():
            return m.call(member(m, atom.path, name, node), args, node)
        case _:
            assert_never(atom)


def _call_native(m: Machine, cell: Cell, name: str, args: Args, node: Any, native: bool) -> Value:
    stored = m.store.get(cell, name) if cell.kind != "generator" and not native else EMPTY
    if cell.kind == "object" and not native:
        stored |= m.store.get(cell, Part.ANY_ATTRIBUTE)
    if slot := EXPOSED.get((cell.kind, name)):
        stored |= m.store.get(cell, slot)
    if stored:
        return m.each((stored, None), lambda held: m.call(held, args, node) if held else PLAIN)
    m.note_open(node, args)
    return methods.of_cell(m, cell, name, args, node) if cell.kind != "function" else m.call_unknown(args, node)


def put(m: Machine, owner: Value, name: str, value: Value | None, node: Any) -> None:
    """Set an attribute, or with None delete it."""
    classified.refuse(m, owner, node, "given an attribute")
    if owner and all(type(atom) is Lib for atom in owner):
        m.refuse(
            node, vocabulary.assignment_problem(min(atom.path for atom in owner if type(atom) is Lib), name, m.world)
        )
    elif owner and all(type(atom) in (Handle, Record) for atom in owner):
        help = "keep the changed value in a variable of your own"
        m.report("bad-call", node, f"`{name}` cannot be assigned: what the API returns is read-only", help)
    m.each([atom for atom in owner if type(atom) is Cell], lambda cell: _put(m, cell, name, value, node))


def _put(m: Machine, cell: Cell, name: str, value: Value | None, node: Any) -> None:
    if not (cell.custom and instances.intercept(m, cell, name, value, node)):
        instances.store_attribute(m, cell, name, value, node)
