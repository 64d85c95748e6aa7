"""`getattr` and its kind. A name that is computed may be any attribute, so it is only allowed on plain data."""

from __future__ import annotations

from typing import Any

from tacit.checker import vocabulary
from tacit.checker.python import library
from tacit.checker.python.special_methods import is_special
from tacit.checker.reach.library.table import models, words
from tacit.checker.reach.objects import contents, instances, lookup
from tacit.checker.reach.rules import escape, purity
from tacit.checker.reach.state.machine import Machine
from tacit.checker.reach.state.slots import SELF, Part
from tacit.checker.reach.state.values import (
    BLOBS,
    BOOL,
    CONTAINERS,
    EMPTY,
    NONE,
    PLAIN,
    STR,
    Args,
    Atom,
    Cell,
    Lib,
    Record,
    Scalar,
    Value,
    cells,
    constant,
    in_order,
    literal,
    of,
)
from tacit.contracts.forecast import Prefix

# Every name of these only computes, so it does not matter which one is taken.
_PLAIN_MODULES = words("""
    ast base64 builtins.bytes builtins.float builtins.int builtins.str cmath datetime decimal errno hashlib
    http.HTTPStatus logging math re stat statistics string token zlib
""")
_PLAIN_CELLS = frozenset({*CONTAINERS, *BLOBS, "object", "class", "super", "bound"})


def _is_plain(m: Machine, atom: Atom, *, changing: bool) -> bool:
    match atom:
        case Cell():
            return atom.kind in _PLAIN_CELLS and not (changing and atom.kind == "class" and atom.info.style)
        case Lib():
            return not changing and atom.path in _PLAIN_MODULES
        case Scalar():
            return atom.kind != "path"
    return type(atom) is Record


def _literals(m: Machine, names: Value, node: Any, *, changing: bool = False) -> tuple[list[str], str | None]:
    """The names that are spelled out, and how any other must start, or None if there is no other."""
    spelled, starts = [], []
    for atom in names:
        known = atom.value if type(atom) is Scalar else None
        if type(known) is not str:
            starts.append(known.text if type(known) is Prefix else "")
        elif not m.refuse(node, vocabulary.attribute_problem(known, changing=changing)):
            spelled.append(known)
    return sorted(spelled), None if not starts else starts[0] if len(starts) == 1 else ""


def _refuse_computed(m: Machine, owner: Value, function: str, node: Any, *, changing: bool = False) -> bool:
    is_plain = all(_is_plain(m, atom, changing=changing) for atom in owner)
    return m.refuse(node, None if is_plain else vocabulary.computed_name(function))


def _names_of(m: Machine, atom: Atom, start: str) -> list[str]:
    """The attributes that are worth following, of those that a computed name may be."""
    names: set[str] = set()
    if type(atom) is Record:
        names.update(m.api.records[atom.name].fields)
    elif type(atom) is Cell:
        for receiver in m.store.get(atom, SELF) if atom.kind == "super" else (atom,):
            if type(receiver) is Cell:
                owners = lookup.ancestors(m, receiver) if receiver.kind == "class" else [receiver]
                names.update(slot for each in owners for slot in m.store.shape(each) if type(slot) is str)
                names |= lookup.defined_names(m, receiver) | library.attributes_of(receiver.kind)
    return sorted(name for name in names if name.startswith(start) and not is_special(name))


def read(m: Machine, owner: Value, names: Value, function: str, node: Any) -> Value:
    spelled, start = _literals(m, names, node)
    found = m.each(spelled, lambda name: m.get_attribute(owner, name, node))
    if start is None:
        return found or (EMPTY if spelled else PLAIN)
    if _refuse_computed(m, owner, function, node):
        return PLAIN
    # No attribute has the name " ", so that gives what `__getattr__` does, and what a computed name has assigned.
    pairs = [
        (atom, name) for atom in in_order(owner) if type(atom) is not Lib for name in (*_names_of(m, atom, start), " ")
    ]
    parts = m.guess(lambda: m.each(pairs, lambda pair: m.get_attribute(of(pair[0]), pair[1], node)))
    return found | parts | (PLAIN if not parts or any(type(atom) is not Cell for atom in owner) else EMPTY)


@models("builtins", "getattr")
def _getattr(m: Machine, args: Args, node: Any) -> Value:
    if len(args.positional) == 2 and type(literal(args.at(1))) is str:
        return read(m, args.at(0), args.at(1), "getattr", node)
    return m.guess(lambda: read(m, args.at(0), args.at(1), "getattr", node)) | args.at(2)


@models("builtins", "hasattr")
def _hasattr(m: Machine, args: Args, node: Any) -> Value:
    subject = frozenset(atom for atom in args.at(0) if type(atom) is not Lib)
    if type(name := literal(args.at(1))) is str:
        m.guess(lambda: m.get_attribute(subject, name, node))
    else:
        escape.use(m, subject, node, "is used")
        instances_of_the_agent = frozenset(atom for atom in subject if type(atom) is Cell and atom.custom)
        m.maybe(lambda: read(m, instances_of_the_agent, STR, "hasattr", node))
    return BOOL


@models("builtins", "setattr delattr")
def _setattr(m: Machine, args: Args, node: Any) -> Value:
    owner, value = args.at(0), args.at(2) if len(args.spread()) > 2 or args.starred else None
    spelled, start = _literals(m, args.at(1), node, changing=True)
    m.each(spelled, lambda name: m.set_attribute(owner, name, value, node))
    if start is not None and not _refuse_computed(m, owner, "setattr", node, changing=True):
        for cell in cells(owner, *_PLAIN_CELLS):
            _set_any(m, cell, start, value, node)
    return NONE


def _set_any(m: Machine, cell: Cell, start: str, value: Value | None, node: Any) -> None:
    if cell.custom and (hook := lookup.in_class_of(m, cell, "__delattr__" if value is None else "__setattr__")):
        m.call(hook, Args(of(cell), STR, *filter(None, [value])), node)
        return
    purity.changes(m, cell, node, "sets an attribute on an object")
    for name in _names_of(m, cell, start):
        if cell.custom:
            m.maybe(lambda: constant(instances.intercept(m, cell, name, value, node)))  # noqa: B023
        elif m.store.get(cell, name):
            m.fill(cell, {name: value or EMPTY})
    m.fill(cell, {Part.ANY_ATTRIBUTE: value or EMPTY})
    if cell.kind in BLOBS:
        contents.add(m, cell, value or EMPTY)
