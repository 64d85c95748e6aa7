"""The safe rule for library code of which nothing more is known."""

from __future__ import annotations

import functools
import importlib
from typing import Any

from tacit.checker import vocabulary
from tacit.checker.reach.objects import contents, special_methods
from tacit.checker.reach.rules import classified, disk, purity
from tacit.checker.reach.state.machine import Machine
from tacit.checker.reach.state.slots import FUNCTION, ITEMS
from tacit.checker.reach.state.values import (
    CALLABLES,
    CONTAINERS,
    EMPTY,
    ITERATORS,
    NONE,
    STR,
    Args,
    Atom,
    Cell,
    Handle,
    Kind,
    Lib,
    Slots,
    Value,
    cells,
    literal,
    of,
)
from tacit.contracts.forecast import UNKNOWN

STANDARD_STREAMS = ("sys.stdout", "sys.stderr")


def call(
    m: Machine,
    args: Args,
    node: Any,
    *,
    receiver: Cell | None = None,
    keeps: bool = True,
    absorbs: bool = False,
    stateful: bool = False,
    title: str = "",
    kind: Kind = "data",
) -> Value:
    """Iterators among the arguments are consumed, and functions are called with anything else in them.

    The result is new plain data that reaches what the receiver holds, what those functions return and, if the call
    `keeps` them, the arguments. A `stateful` result calls the functions again whenever it is used.
    """
    m.note_open(node, args)
    m.lookup_may_fail()
    given = EMPTY.union(*args.given())
    held = contents.more_than_data(m, of(receiver)) - {receiver} if receiver else EMPTY
    callbacks = m.store.get(receiver, FUNCTION) if receiver and receiver.kind not in CONTAINERS else EMPTY
    passed = EMPTY
    if any(type(atom) in (Cell, Handle, Lib) for atom in given):
        for value in args.given() if title and (kind == "package" or not keeps) else ():
            classified.refuse(m, value, node, f"passed to `{title}`")
        passed = _consumed(m, given, node)
        special_methods.any_of_them(m, given, node)
        callbacks |= frozenset(atom for atom in passed if _is_callback(atom, given))
        passed -= callbacks
        for cell in cells(frozenset(contents.everything_in(m, given)), "list", "dict") if keeps else ():
            contents.forget_size(m, cell)
    returned = EMPTY
    if callbacks:
        offered = held | passed

        def call_back() -> Value:
            argument = m.make(
                receiver.kind if receiver and receiver.kind == "package" else kind,
                node,
                {ITEMS: offered},
                label="argument",
            )
            return m.call(callbacks, Args(starred=argument | offered), m.place(node, "callback"))

        returned = contents.more_than_data(
            m, m.once((node, callbacks), lambda: m.guess(lambda: m.gather(node, call_back)))
        )
    if absorbs and receiver and receiver.vault == len(m.vaults):
        contents.add(m, receiver, passed)
    reached = held | returned | (passed if keeps else EMPTY)
    slots: Slots = {ITEMS: reached} if reached else {}
    if stateful and callbacks:
        slots[FUNCTION] = callbacks
    return m.make("package" if receiver and receiver.kind == "package" else kind, node, slots) | reached


def _consumed(m: Machine, given: Value, node: Any) -> Value:
    found = contents.more_than_data(m, given)
    sources = frozenset(
        atom for atom in found if type(atom) is Cell and (atom.kind in (*ITERATORS, "view") or atom.custom)
    )
    if not sources:
        return found
    pulled = m.guess(lambda: m.items(sources, node))
    return found - frozenset(cells(sources, *ITERATORS, "view")) | contents.more_than_data(m, pulled)


def _is_callback(atom: Atom, given: Value) -> bool:
    if type(atom) is Lib:
        return True
    return type(atom) is Cell and atom.kind in CALLABLES and (atom.kind != "class" or atom in given)


def sort_by_key(m: Machine, found: Value, args: Args, node: Any) -> bool:
    """Sorting, or picking the least. True if all the keys are the same, so that the order stays as it is."""
    if key := args.named("key") - NONE:
        found = m.gather(node, lambda: m.call(key, Args(found), m.place(node, "key")))
    special_methods.ordered(m, found, node)
    return bool(key) and literal(found) is not UNKNOWN


def write_to(m: Machine, target: Value, node: Any) -> None:
    for atom in target:
        if type(atom) is Cell and atom.custom and atom.kind == "object":
            m.gather(node, lambda: m.call_method(of(atom), "write", Args(STR), node))  # noqa: B023
        elif type(atom) is Lib and atom.path in STANDARD_STREAMS:
            purity.prints(m, node)
        elif type(atom) is Cell and atom.kind == "stream":
            purity.changes(m, atom, node, "writes to a file")
            disk.keep_using(m, atom, node)
        elif type(atom) is Cell:
            purity.changes(m, atom, node, "writes to an object")
            contents.forget_order(m, atom)


def is_hook(m: Machine, bases: set[str], name: str, changing: bool) -> bool:
    """Whether the code of a library base may call a method of this name."""
    if name in ("__init__", "__new__", "__enter__", "__exit__", "__call__", "__setattr__", "__getattr__"):
        return False
    if name in ("__setitem__", "__delitem__", "insert", "add", "discard"):
        return changing
    if name.startswith("__"):
        return name in ("__getitem__", "__iter__", "__len__", "__contains__", "__missing__") and any(
            "collections" in each or "typing" in each for each in bases
        )
    return name.startswith(("visit_", "handle_")) or any(
        name in _members(each) or vocabulary.is_package(each, m.world) for each in bases
    )


@functools.cache
def _members(path: str) -> frozenset[str]:
    module, _, name = path.rpartition(".")
    if module not in vocabulary.STANDARD or module.startswith(("collections", "typing")):
        return frozenset()
    return frozenset(dir(getattr(importlib.import_module(module), name, None)))
