"""The special methods that Python calls by itself."""

from __future__ import annotations

from typing import Any

from tacit.checker.python.special_methods import COMPARING, CONVERTING, COPYING, HASHING, MEASURING, SHOWING
from tacit.checker.reach.objects import contents, lookup
from tacit.checker.reach.rules import classified
from tacit.checker.reach.state.machine import Machine
from tacit.checker.reach.state.slots import Part
from tacit.checker.reach.state.values import EMPTY, SESSION, STR, Args, Cell, Value, constant, in_order, join, of


def call(m: Machine, value: Value, name: str, args: Args, node: Any, *, sure: bool = True) -> Value:
    """Call a special method on those atoms whose class defines it."""
    result = EMPTY
    for atom in in_order(value):
        if type(atom) is Cell and atom.custom and (method := lookup.in_class_of(m, atom, name)):
            bound = args.after(of(atom))
            if sure and len(value) == 1:
                return m.call(method, bound, node)
            result = join(result, m.maybe(lambda: m.call(method, bound, node)))  # noqa: B023
    return result


def _throughout(m: Machine, value: Value, names: tuple[str, ...], other: Value | None, node: Any) -> None:
    """Call special methods on all that a value holds, in its containers and in the fields of its instances."""
    defined = m.store.shape(SESSION)
    if defined.isdisjoint(names) or not any(type(atom) is Cell for atom in value):
        return
    found: set[Any] = set()
    work = [value]
    while work:
        for atom in contents.everything_in(m, work.pop()) - found:
            found.add(atom)
            if type(atom) is Cell and atom.custom and not any(lookup.in_class_of(m, atom, name) for name in names[:1]):
                work += [
                    part for slot, part in m.slots(atom).items() if type(slot) is str or slot is Part.ANY_ATTRIBUTE
                ]
    instances = frozenset(atom for atom in found if type(atom) is Cell and atom.custom)
    for name in [name for name in names if name in defined] if instances else ():
        args = (
            Args(constant("__deepcopy__"))
            if name == "__getattr__"
            else Args(STR)
            if name == "__format__"
            else Args(other or instances)
            if name in COMPARING
            else Args()
        )
        args.starred = EMPTY if name in ("__round__", "__deepcopy__") else None
        m.guess(lambda: call(m, instances, name, args, node, sure=False))  # noqa: B023


def show(m: Machine, value: Value, node: Any, *, as_text: bool = False) -> None:
    """`as_text` prefers `__str__`, as `print` does. The items of a container are still shown by `__repr__`."""
    if as_text and "__str__" in m.store.shape(SESSION):
        own = frozenset(atom for atom in value if type(atom) is Cell and lookup.in_class_of(m, atom, "__str__"))
        call(m, own, "__str__", Args(), node, sure=False)
        call(m, own, "__format__", Args(STR), node, sure=False)
        value -= own
    _throughout(m, value, SHOWING, None, node)


def hashed(m: Machine, value: Value, node: Any) -> None:
    classified.refuse(m, value, node, "used as a key or an index")
    _throughout(m, value, HASHING, None, node)


def ordered(m: Machine, value: Value, node: Any, other: Value | None = None) -> None:
    classified.refuse(m, value, node, "compared")
    _throughout(m, value, COMPARING, other, node)


def copied(m: Machine, value: Value, node: Any) -> None:
    _throughout(m, value, COPYING, None, node)


def converted(m: Machine, value: Value, node: Any, how: str) -> None:
    classified.refuse(m, value, node, how)
    _throughout(m, value, CONVERTING, None, node)


def used_as_number(m: Machine, value: Value, node: Any) -> None:
    _throughout(m, value, ("__index__", "__int__", "__float__"), None, node)


def truth(m: Machine, value: Value, node: Any) -> None:
    classified.refuse(m, value, node, "tested for truth")
    for atom in value:
        if type(atom) is Cell and atom.custom:
            name = "__bool__" if lookup.in_class_of(m, atom, "__bool__") else "__len__"
            call(m, of(atom), name, Args(), node, sure=len(value) == 1)


def any_of_them(m: Machine, value: Value, node: Any) -> None:
    """What library code may do to the instances that it is given."""
    for names in (SHOWING, COMPARING, HASHING[:1], CONVERTING, MEASURING):
        _throughout(m, value, names, None, node)
