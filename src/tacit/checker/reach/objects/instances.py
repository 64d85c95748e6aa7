"""Instances of the agent's classes: making one, and assigning its attributes."""

from __future__ import annotations

import ast
from typing import Any, assert_never

from tacit.checker.python import library
from tacit.checker.python.scopes import scope_of
from tacit.checker.reach.objects import lookup, special_methods, variables
from tacit.checker.reach.rules import purity
from tacit.checker.reach.state.machine import Machine
from tacit.checker.reach.state.slots import CLASS, ITEMS, LENGTH, SELF, Part
from tacit.checker.reach.state.values import (
    BLOBS,
    CONTAINERS,
    EMPTY,
    PLAIN,
    Args,
    Atom,
    Cell,
    Handle,
    Lib,
    Record,
    Scalar,
    Value,
    cells,
    constant,
    join,
    of,
)

_INTERCEPTING = ("__getattr__", "__getattribute__", "__setattr__")
_REORDERING = ("__new__", "__iter__", "__getitem__", "__len__", "__reversed__")
_OF_NAMED_TUPLES = frozenset({"_asdict", "_field_defaults", "_fields", "_make", "_replace"})
_TYPES = {kind: f"builtins.{kind}" for kind in (*CONTAINERS, "str", "int")}
_TYPES |= {"classified": "tacit.Classified", "class": "builtins.type"}


def instantiate(m: Machine, cls: Cell, node: Any) -> Cell:
    instance = m.allocate(cls.info.native, node, label=cls.detail, custom=True)
    m.fill(instance, {CLASS: of(cls)})
    if instance.kind == "list" and not any(lookup.in_class(m, cls, name) for name in _REORDERING):
        m.fill(instance, {LENGTH: constant(0)})
    if m.shallow:  # its `__init__` will not be followed
        m.fill(instance, {Part.ANY_ATTRIBUTE: PLAIN})
    if instance.kind in BLOBS:
        m.fill(instance, {ITEMS: m.make("data", node, {}, label="state")})
    return instance


def make_super(m: Machine, args: Args, node: Any) -> Value:
    if args.positional:
        owners = [
            scope_of(each.info.node) for each in cells(args.at(0), "class") if type(each.info.node) is ast.ClassDef
        ]
        return m.make("super", node, {SELF: args.at(1)}, owners[0]) if owners else PLAIN
    frame = m.frame
    while frame.parent:
        frame = frame.parent
    owner, given = frame.scope.parent, getattr(frame.scope.node, "args", None)
    while owner and not owner.is_class:
        owner = owner.parent
    if not owner or not given or not (parameters := [*given.posonlyargs, *given.args]):
        return PLAIN
    return m.make("super", node, {SELF: variables.load(m, ast.Name(parameters[0].arg, ast.Load()))}, owner)


def intercept(m: Machine, instance: Cell, name: str, value: Value | None, node: Any) -> bool:
    """Whether `__setattr__`, a property or a descriptor has taken an assignment over."""
    given = [] if value is None else [value]
    if hook := lookup.in_class_of(m, instance, "__setattr__" if given else "__delattr__"):
        m.call(hook, Args(of(instance), constant(name), *given), node)
        return True
    taken = False
    for member in lookup.in_class_of(m, instance, name):
        if lookup.wraps(member, "property"):
            m.call(m.store.get(member, "setter" if given else "deleter"), Args(of(instance), *given), node)
            taken = True
        elif type(member) is Cell and member.custom and lookup.in_class_of(m, member, "__set__"):
            special_methods.call(m, of(member), "__set__" if given else "__delete__", Args(of(instance), *given), node)
            taken = True
    return taken


def store_attribute(m: Machine, cell: Cell, name: str, value: Value | None, node: Any) -> None:
    purity.changes(m, cell, node, f"sets `.{name}` on an object")
    if cell.kind in BLOBS and not cell.custom:
        m.fill(cell, {name: value or EMPTY})
    else:
        m.write(cell, name, value or EMPTY)


def own_attribute(m: Machine, cell: Cell, name: str) -> Value:
    """What an instance has under a name, leaving its class aside."""
    if not cell.custom:
        return EMPTY
    return join(m.store.get(cell, name), m.store.get(cell, Part.ANY_ATTRIBUTE))


def attribute_names(m: Machine, atom: Atom) -> frozenset[str] | None:
    """All the attributes that a value may have, or None where that is not known."""
    if type(atom) is Lib:
        real = library.resolve(atom.path)
        return frozenset(dir(real)) if isinstance(real, type) and type(real) is type and real is not type else None
    if type(atom) is not Cell or not atom.custom:
        is_built_in = type(atom) is Scalar or (type(atom) is Cell and atom.detail != "queue")
        return (library.attributes_of(atom.kind) or None) if is_built_in else None
    shape, defined = m.store.shape(atom), lookup.defined_names(m, atom)
    if atom.kind not in ("object", "tuple") or Part.ANY_ATTRIBUTE in shape or not defined.isdisjoint(_INTERCEPTING):
        return None
    if any(cls.info.style == "enum" for cls in lookup.classes_of(m, atom)):
        return None
    native = library.attributes_of("tuple") | _OF_NAMED_TUPLES if atom.kind == "tuple" else ()
    return frozenset((*defined, *native, *dir(object), *(slot for slot in shape if type(slot) is str)))


def type_of(m: Machine, atom: Atom) -> Value:
    match atom:
        case Handle():
            return of(Lib(f"tacit.{atom.type}"))
        case Record():
            return of(Lib(f"tacit.{atom.name}"))
        case Lib():
            return of(Lib("builtins.type"))
        case Cell() if atom.custom:
            return m.store.get(atom, CLASS)
        case Cell() | Scalar():
            return of(Lib(_TYPES.get(atom.kind, "unknown")))
        case _:
            assert_never(atom)
