"""What a class of the agent's defines under a name, by the method resolution order."""

from __future__ import annotations

import itertools
import math
from typing import Any, TypeGuard

from tacit.checker.python import inheritance
from tacit.checker.reach.state.machine import Machine
from tacit.checker.reach.state.slots import CLASS, COUNT, SELF, Base, Slot
from tacit.checker.reach.state.values import EMPTY, MANY, Atom, Cell, Lib, Value, cells, in_order, join, of

Order = list[Cell | type]  # a `type` is a library's real class


def orders(m: Machine, cls: Cell) -> list[Order]:
    """The method resolution order. There are several where a base may be one of several classes."""
    return _orders(m, cls, ()) if cls.info.has_own_base else [[cls]]


def _orders(m: Machine, cls: Cell, below: tuple[Cell, ...]) -> list[Order]:
    choices: list[list[Order]] = []
    for index in range(cls.info.bases):
        options: list[Order] = []
        for base in in_order(m.store.get(cls, Base(index))):
            if type(base) is not Cell or base.kind != "class":
                options.append([*inheritance.library_order(base.path)] if type(base) is Lib else [])
            elif base is not cls and base not in below:  # one cell stands for all the classes that a loop makes
                options += _orders(m, base, (*below, cls))
        choices.append(options or [[]])
    m.spend(math.prod(map(len, choices)) // 2)
    return [inheritance.resolution_order(cls, bases) for bases in itertools.product(*choices)]


def ancestors(m: Machine, cls: Cell) -> list[Cell]:
    """The class, and the agent's classes that it may derive from, nearest first."""
    return list(dict.fromkeys(each for order in orders(m, cls) for each in order if type(each) is Cell))


def in_classes(m: Machine, order: Order, name: Slot) -> Value:
    for cls in order:
        if isinstance(cls, Cell):
            if found := m.store.get(cls, name):
                return found
        elif type(name) is str and inheritance.hides(cls, name):
            break
    return EMPTY


def in_class(m: Machine, cls: Cell, name: Slot, *, inherited: bool = False) -> Value:
    found = EMPTY
    for order in orders(m, cls):
        found = join(found, in_classes(m, order[inherited:], name))
    return found


def classes_of(m: Machine, instance: Cell) -> list[Cell]:
    return cells(m.store.get(instance, CLASS), "class")


def in_class_of(m: Machine, instance: Cell, name: str) -> Value:
    """What the classes of an instance define under a name."""
    found = EMPTY
    for cls in classes_of(m, instance):
        found = join(found, in_class(m, cls, name))
    return found


def is_instance(m: Machine, instance: Cell, cls: Cell) -> bool | None:
    answers = {
        any(type(each) is Cell and each.site is cls.site for each in order)
        for own in classes_of(m, instance)
        for order in orders(m, own)
    }
    if answers == {True}:
        return True if m.store.get(cls, COUNT) != MANY else None
    return False if answers == {False} else None


def wraps(atom: Atom, *how: str) -> TypeGuard[Cell]:
    return type(atom) is Cell and atom.kind == "wrapper" and atom.detail in how


def defined_names(m: Machine, instance: Cell) -> set[str]:
    order = [each for cls in classes_of(m, instance) for each in ancestors(m, cls)]
    return {name for cls in order for name in m.store.shape(cls) if type(name) is str}


def bound_method(m: Machine, atom: Atom, name: str, node: Any) -> Value:
    return m.make("bound", node, {SELF: of(atom)}, name)
