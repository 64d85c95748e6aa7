"""`classify`, `map`, `flat_map` and `zip`. The function runs as it does in a vault: on a copy, and pure."""

from __future__ import annotations

from typing import Any

from tacit.checker.reach.objects import contents, functions
from tacit.checker.reach.rules import classified
from tacit.checker.reach.rules.classified import METHODS
from tacit.checker.reach.state.machine import Machine
from tacit.checker.reach.state.memory import RAISED, SCRATCH
from tacit.checker.reach.state.slots import CONTENT, ITEMS
from tacit.checker.reach.state.values import (
    EMPTY,
    ITERATORS,
    NONE,
    PLAIN,
    Args,
    Atom,
    Cell,
    Handle,
    Record,
    Scalar,
    Value,
    cells,
    union,
)


def classify(m: Machine, args: Args, node: Any) -> Value:
    _takes_one(m, "classify", "value", args, node)
    return classified.wrap(m, args.at(0, "value"), node)


def _takes_one(m: Machine, title: str, parameter: str, args: Args, node: Any) -> None:
    if args.is_exact and (len(args.given()) != 1 or args.keywords.keys() - {parameter}):
        help = f"call it as `{title}({parameter})`" + ", with a lambda to pass anything more" * (parameter == "f")
        m.report("bad-call", node, f"`{title}` takes exactly one argument", help)


def call(m: Machine, cell: Cell, name: str, args: Args, node: Any) -> Value:
    m.note_open(node, args)
    inside = m.store.get(cell, CONTENT)
    if name == "zip":
        if any(classified.is_plain(other) for other in args.spread()):
            m.report("bad-call", node, "`zip` takes classified values", "wrap a plain one: `classify(value)`")
        parts = [inside, *(classified.content(m, other) for other in args.spread())]
        if args.starred is None:
            return classified.wrap(m, contents.sequence(m, "tuple", node, *parts), node)
        return classified.wrap(m, m.make("tuple", node, {ITEMS: union(parts)}), node)
    if name not in METHODS:
        return PLAIN if name.startswith("__") else EMPTY
    _takes_one(m, name, "f", args, node)
    function = args.at(0, "f")
    if function and all(_is_data(atom) for atom in function):
        m.report("bad-call", node, f"`{name}` takes a function", f"pass one, as in `.{name}(lambda value: ...)`")
        return classified.wrap(m, PLAIN, node)
    if function and all(functions.cannot_take(m, atom, Args(PLAIN), node) for atom in function):
        help = "give it one parameter. After `zip` that is a tuple: `.map(lambda pair: pair[0] + pair[1])`"
        m.report("bad-call", node, f"`{name}` calls its function with exactly one argument", help)
    result = _in_vault(m, function, inside, node)
    if name == "map":
        return classified.wrap(m, result, node)
    if classified.is_plain(result - NONE) and not cells(result, "data"):
        message = "the function given to `flat_map` must return a classified value"
        m.report("bad-call", node, message, "use `map` for a function that returns a plain one")
    return classified.wrap(m, classified.content(m, result), node)


def _is_data(atom: Atom) -> bool:
    if type(atom) is Cell:
        return not atom.custom and atom.kind in ("list", "tuple", "set", "dict", "classified")
    return type(atom) in (Handle, Record) or (type(atom) is Scalar and atom.kind != "any")


def _in_vault(m: Machine, function: Value, inside: Value, node: Any) -> Value:
    """Call a function on its own copy of a value. Whatever it raises only gives a failed value."""
    call = getattr(node, "node", node)
    if any(call is outer for outer, _ in m.vaults):
        return PLAIN

    def work() -> Value:
        m.store.set(RAISED, EMPTY)  # its handlers catch only what it raises itself
        m.store.set(SCRATCH, EMPTY)
        result = m.call(function, Args(contents.clone(m, inside or PLAIN, node)), node)
        # An iterator is read to its end when it leaves the vault.
        m.items(frozenset(cells(frozenset(contents.everything_in(m, result)), *ITERATORS)), node)
        m.store.set(SCRATCH, scratch)
        return result

    outer, scratch = (m.vaults, m.active, m.cycles, m.caught), m.store.get(*SCRATCH)
    m.has_untold_types = False
    m.vaults, m.active, m.cycles, m.caught = (*m.vaults, (call, m.frame.scope.snippet)), {}, {}, frozenset()
    result = m.maybe(work)
    m.vaults, m.active, m.cycles, m.caught = outer
    return result
