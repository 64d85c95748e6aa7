"""Calling a class of the agent's, and reading or calling an attribute of it or of its instances."""

from __future__ import annotations

from typing import Any

from tacit.checker.python import inheritance
from tacit.checker.reach.dispatch import native
from tacit.checker.reach.library import methods
from tacit.checker.reach.objects import fields, instances, lookup, special_methods
from tacit.checker.reach.state.machine import Machine
from tacit.checker.reach.state.slots import CLASS, FUNCTION, ITEMS, KEYS, SELF, Part
from tacit.checker.reach.state.values import (
    CONTAINERS,
    EMPTY,
    NONE,
    PLAIN,
    STR,
    Args,
    Atom,
    Cell,
    Lib,
    Value,
    cells,
    constant,
    in_order,
    of,
    union,
)


def construct(m: Machine, cls: Cell, args: Args, node: Any) -> Value:
    if cls.info.style == "enum":
        return lookup.in_class(m, cls, Part.MEMBERS) or PLAIN
    if cls.info.style == "typeddict":
        return m.call(of(Lib("builtins.dict")), args, node)
    if new := lookup.in_class(m, cls, "__new__"):
        made = m.call(_unwrapped(m, new), args.after(of(cls)).indirect(), node)
    else:
        made = of(instances.instantiate(m, cls, node))
    initializers = {_initializer(m, order): None for order in lookup.orders(m, cls)}
    pairs = [(atom, each) for atom in in_order(made) if type(atom) is Cell and atom.custom for each in initializers]
    m.each(pairs, lambda pair: _initialize(m, *pair, args, node))
    return made


def _initializer(m: Machine, order: lookup.Order) -> Cell | None:
    """The class whose `__init__` runs, unless that is a library's."""
    for cls in order:
        if isinstance(cls, Cell):
            if m.store.get(cls, "__init__") or fields.is_generated(m, cls):
                return cls
        elif inheritance.hides(cls, "__init__"):
            break
    return None


def _initialize(m: Machine, instance: Cell, cls: Cell | None, args: Args, node: Any) -> None:
    if cls is None:
        m.note_open(node, args)
        methods.of_cell(m, instance, "__init__", args, node)
    elif written := m.store.get(cls, "__init__"):
        m.call(written, args.after(of(instance)), node)
    else:
        m.note_open(node, args)
        fields.initialize(m, instance, cls, args, node)


def _unwrapped(m: Machine, value: Value) -> Value:
    return union(m.store.get(atom, FUNCTION) if lookup.wraps(atom, "staticmethod") else of(atom) for atom in value)


def _candidates(m: Machine, atom: Cell) -> list[tuple[Cell, lookup.Order]]:
    """Each receiver that an instance, class or `super()` stands for, with the classes to search."""
    found = []
    for receiver in m.store.get(atom, SELF) if atom.kind == "super" else (atom,):
        if type(receiver) is not Cell:
            continue
        for cls in (receiver,) if receiver.kind == "class" else lookup.classes_of(m, receiver):
            for order in lookup.orders(m, cls):
                if atom.kind == "super":
                    nodes = [each.info.node if isinstance(each, Cell) else None for each in order]
                    order = order[nodes.index(atom.scope.node) + 1 :] if atom.scope.node in nodes else []
                found.append((receiver, order))
    return found


def get(m: Machine, atom: Cell, name: str, node: Any) -> Value:
    def from_one(candidate: tuple[Cell, lookup.Order]) -> Value:
        receiver, order = candidate
        own = instances.own_attribute(m, atom, name)
        if defined := lookup.in_classes(m, order, name):
            return own | m.each(defined, lambda member: _bind(m, member, receiver, name, node))
        return own or _undefined(m, receiver, order, name, node)

    if atom.custom:
        special_methods.call(m, of(atom), "__getattribute__", Args(constant(name)), node)
    return m.each(_candidates(m, atom), from_one)


def _fallback(m: Machine, receiver: Cell, order: lookup.Order, name: str) -> Value:
    is_native = name.startswith("__") or (receiver.kind in CONTAINERS and name in methods.NAMES)
    return lookup.in_classes(m, order, "__getattr__") if receiver.custom and not is_native else EMPTY


def _undefined(m: Machine, receiver: Cell, order: lookup.Order, name: str, node: Any) -> Value:
    if receiver.kind == "class":
        if name == "__members__":
            return m.make("dict", node, {KEYS: STR, ITEMS: lookup.in_classes(m, order, Part.MEMBERS)})
        computed = union(m.store.get(cls, Part.ANY_ATTRIBUTE) for cls in order if isinstance(cls, Cell))
        return lookup.bound_method(m, receiver, name, node) if name == "_make" else PLAIN | computed
    fallback = _fallback(m, receiver, order, name)
    found = m.call(fallback, Args(of(receiver), constant(name)), node) if fallback else EMPTY
    return found | (PLAIN if name == "_fields" else native.get(m, receiver, name, node))


def _bind(m: Machine, member: Atom, receiver: Cell, name: str, node: Any) -> Value:
    """What a class's member gives when it is read through an instance, or through the class."""
    if type(member) is not Cell:
        return of(member)
    on_class = receiver.kind == "class"
    cls = of(receiver) if on_class else m.store.get(receiver, CLASS)
    if lookup.wraps(member, "staticmethod", "field"):
        return m.store.get(member, FUNCTION if member.detail == "staticmethod" else "default")
    if lookup.wraps(member, "classmethod"):
        return m.make("bound", node, {SELF: cls, FUNCTION: m.store.get(member, FUNCTION)})
    if member.custom and lookup.in_class_of(m, member, "__get__"):
        return special_methods.call(m, of(member), "__get__", Args(NONE if on_class else of(receiver), cls), node)
    if on_class:
        return of(member)
    if lookup.wraps(member, "property", "cached_property"):
        value = m.call(m.store.get(member, FUNCTION), Args(of(receiver)), node)
        if member.detail == "cached_property" and receiver.vault == len(m.vaults):
            m.fill(receiver, {name: value})
        return value
    if member.kind in ("function", "wrapper"):
        return m.make("bound", node, {SELF: of(receiver), FUNCTION: of(member)})
    return of(member)


def call(m: Machine, atom: Cell, name: str, args: Args, node: Any) -> Value:
    def on_one(candidate: tuple[Cell, lookup.Order]) -> Value:
        receiver, order = candidate
        own = instances.own_attribute(m, atom, name)
        defined = lookup.in_classes(m, order, name)
        if name == "__init__" and (base := _initializer(m, order)) and not m.store.get(base, name):
            instance = receiver if receiver.custom else next(iter(cells(args.at(0), "object")), receiver)
            _initialize(m, instance, base, args if receiver.custom else args.rest(), node)
            return NONE
        if not own and receiver.custom and defined and len(cells(defined, "function")) == len(defined):
            return m.call(defined, args.after(of(receiver)), node)
        if name == "__init_subclass__" and defined:
            return m.call(defined, args.after(of(receiver)), node)
        if own or defined or _fallback(m, receiver, order, name):
            return m.call(get(m, atom, name, node), args, node)
        m.note_open(node, args)
        return methods.of_cell(m, receiver, name, args, node)

    return m.each(_candidates(m, atom), on_one)
