"""The special methods that Python calls by itself."""

from __future__ import annotations

from typing import Any

from tacit.checker.reach import classes, classified, containers, functions
from tacit.checker.reach.machine import Machine
from tacit.checker.reach.values import EMPTY, SESSION, STR, Args, Cell, Value, in_order, join, of

_SHOWING = ("__repr__", "__str__", "__format__")
_HASHING = ("__hash__", "__eq__")
_ORDERING = ("__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__")
_CONVERTING = ("__int__", "__float__", "__index__", "__complex__", "__bytes__", "__abs__", "__round__", "__fspath__")
_MEASURING = ("__bool__", "__len__")
_COPYING = ("__copy__", "__deepcopy__")
IMPLICIT = frozenset((*_SHOWING, *_HASHING, *_ORDERING, *_CONVERTING, *_MEASURING, *_COPYING))


def special(m: Machine, value: Value, name: str, args: Args, node: Any, *, sure: bool = True) -> Value:
    """Call a special method on those atoms whose class defines it."""
    result = EMPTY
    for atom in in_order(value):
        if type(atom) is Cell and atom.custom and (method := classes.lookup(m, atom, name)):
            bound = args.after(of(atom))
            if sure and len(value) == 1:
                return functions.call(m, method, bound, node)
            result = join(result, m.maybe(lambda: functions.call(m, method, bound, node)))  # noqa: B023
    return result


def _throughout(m: Machine, value: Value, names: tuple[str, ...], other: Value | None, node: Any) -> None:
    """Call special methods on all that a value holds, in its containers and in the fields of its instances."""
    defined = m.store.get(SESSION, "specials")
    if defined.isdisjoint(names) or not any(type(atom) is Cell for atom in value):
        return
    found: set[Any] = set()
    work = [value]
    while work:
        for atom in containers.reach(m, work.pop()) - found:
            found.add(atom)
            if type(atom) is Cell and atom.custom and not any(classes.lookup(m, atom, name) for name in names[:1]):
                work += [part for slot, part in m.slots(atom).items() if type(slot) is str and slot[0] != "$"]
    instances = frozenset(atom for atom in found if type(atom) is Cell and atom.custom)
    for name in defined.intersection(names) if instances else ():
        args = Args(STR) if name == "__format__" else Args(other or instances) if name in _ORDERING else Args()
        args.more = EMPTY if name in ("__round__", "__deepcopy__") else None
        m.guess(lambda: special(m, instances, name, args, node, sure=False))  # noqa: B023


def show(m: Machine, value: Value, node: Any, *, as_text: bool = False) -> None:
    """`as_text` prefers `__str__`, as `print` does. The items of a container are still shown by `__repr__`."""
    if as_text and "__str__" in m.store.get(SESSION, "specials"):
        own = frozenset(atom for atom in value if type(atom) is Cell and classes.lookup(m, atom, "__str__"))
        special(m, own, "__str__", Args(), node, sure=False)
        special(m, own, "__format__", Args(STR), node, sure=False)
        value -= own
    _throughout(m, value, _SHOWING, None, node)


def hashed(m: Machine, value: Value, node: Any) -> None:
    classified.refuse(m, value, node, "used as a key or an index")
    _throughout(m, value, _HASHING, None, node)


def ordered(m: Machine, value: Value, node: Any, other: Value | None = None) -> None:
    classified.refuse(m, value, node, "compared")
    _throughout(m, value, _ORDERING, other, node)


def copied(m: Machine, value: Value, node: Any) -> None:
    _throughout(m, value, _COPYING, None, node)


def converted(m: Machine, value: Value, node: Any, how: str) -> None:
    classified.refuse(m, value, node, how)
    _throughout(m, value, _CONVERTING, None, node)


def truth(m: Machine, value: Value, node: Any) -> None:
    classified.refuse(m, value, node, "tested for truth")
    for atom in value:
        if type(atom) is Cell and atom.custom:
            name = "__bool__" if classes.lookup(m, atom, "__bool__") else "__len__"
            special(m, of(atom), name, Args(), node, sure=len(value) == 1)


def anything(m: Machine, value: Value, node: Any) -> None:
    """What library code may do to the instances that it is given."""
    for names in (_SHOWING, _ORDERING, _HASHING[:1], _CONVERTING, _MEASURING):
        _throughout(m, value, names, None, node)
