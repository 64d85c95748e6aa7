"""Classified values, and the purity of the functions that work on them."""

from __future__ import annotations

from typing import Any

from tacit.checker.reach import containers, functions, iteration
from tacit.checker.reach.machine import Machine
from tacit.checker.reach.memory import RAISED
from tacit.checker.reach.values import (
    CONTENT,
    EMPTY,
    ITEMS,
    ITERATORS,
    NONE,
    PLAIN,
    Args,
    Cell,
    Handle,
    Record,
    Scalar,
    Value,
    cells,
    is_only,
    union,
)

METHODS = frozenset({"map", "flat_map", "zip"})
USE_MAP = (
    "work on its content inside `.map(lambda value: ...)`, and combine several with `.zip(...)`. "
    "The result is classified too, and can be printed or written to a classified place"
)


def refuse(m: Machine, value: Value, node: Any, how: str) -> None:
    """Report a value that is certain to be classified. One that only may be is left to the run, which is as safe."""
    for atom in value:
        if type(atom) is Cell and atom.kind == "classified":
            if is_only(value, "classified"):
                m.report("classified", node, f"a classified value cannot be {how}", USE_MAP)
            return


def refuse_within(m: Machine, value: Value, node: Any, how: str, help: str = USE_MAP) -> bool:
    """The same for a value, or any certain part of it."""
    work, seen = [value], set()
    while work:
        part = work.pop()
        if is_only(part, "classified"):
            m.report("classified", node, f"a classified value cannot be {how}", help)
            return True
        for cell in cells(part, "list", "tuple", "set", "dict"):
            if cell not in seen:
                seen.add(cell)
                work += _certain_parts(m, cell)
    return False


def _certain_parts(m: Machine, cell: Cell) -> list[Value]:
    """An item under a constant key may have been replaced under a computed one, as by `row[key] = str(row[key])`."""
    slots = m.slots(cell)
    anywhere = slots[ITEMS]
    return [
        part | anywhere if type(slot) is tuple and (cell.kind == "dict" or part <= anywhere) else part
        for slot, part in slots.items()
    ]


def wrap(m: Machine, content: Value, node: Any) -> Value:
    return m.make("classified", node, {CONTENT: content})


def content(m: Machine, value: Value) -> Value:
    return union(m.store.get(cell, CONTENT) for cell in cells(value, "classified"))


def is_plain(value: Value) -> bool:
    """Whether a value is certain not to be classified."""
    return bool(value) and all(
        atom.kind not in ("classified", "any") if type(atom) in (Cell, Scalar) else True for atom in value
    )


def classify(m: Machine, args: Args, node: Any) -> Value:
    _takes_one(m, "classify", "value", args, node)
    return wrap(m, args.at(0, "value"), node)


def _takes_one(m: Machine, title: str, parameter: str, args: Args, node: Any) -> None:
    is_exact = args.more is None and args.more_keywords is None and not args.loose
    if is_exact and (len(args.given()) != 1 or args.keywords.keys() - {parameter}):
        help = f"call it as `{title}({parameter})`" + ", with a lambda to pass anything more" * (parameter == "f")
        m.report("bad-call", node, f"`{title}` takes exactly one argument", help)


def call(m: Machine, cell: Cell, name: str, args: Args, node: Any) -> Value:
    m.note_open(node, args)
    inside = m.store.get(cell, CONTENT)
    if name == "zip":
        if any(is_plain(other) for other in args.spread()):
            m.report("bad-call", node, "`zip` takes classified values", "wrap a plain one: `classify(value)`")
        parts = [inside, *(content(m, other) for other in args.spread())]
        if args.more is None:
            return wrap(m, containers.sequence(m, "tuple", node, *parts), node)
        return wrap(m, m.make("tuple", node, {ITEMS: union(parts)}), node)
    if name not in METHODS:
        return PLAIN if name.startswith("__") else EMPTY
    _takes_one(m, name, "f", args, node)
    function = args.at(0, "f")
    if function and all(_is_data(atom) for atom in function):
        m.report("bad-call", node, f"`{name}` takes a function", f"pass one, as in `.{name}(lambda value: ...)`")
        return wrap(m, PLAIN, node)
    if function and all(functions.cannot_take(m, atom, Args(PLAIN), node) for atom in function):
        help = "give it one parameter. After `zip` that is a tuple: `.map(lambda pair: pair[0] + pair[1])`"
        m.report("bad-call", node, f"`{name}` calls its function with exactly one argument", help)
    result = _in_vault(m, function, inside, node)
    if name == "map":
        return wrap(m, result, node)
    if is_plain(result - NONE) and not cells(result, "data"):
        message = "the function given to `flat_map` must return a classified value"
        m.report("bad-call", node, message, "use `map` for a function that returns a plain one")
    return wrap(m, content(m, result), node)


def _is_data(atom: Any) -> bool:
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
        result = functions.call(m, function, Args(containers.clone(m, inside or PLAIN, node)), node)
        # An iterator is read to its end when it leaves the vault.
        iteration.items(m, frozenset(cells(frozenset(containers.reach(m, result)), *ITERATORS)), node)
        return result

    outer = m.vaults, m.active, m.cycles, m.catching
    m.vaults, m.active, m.cycles, m.catching = (*m.vaults, (call, m.frame.scope.snippet)), {}, {}, frozenset()
    result = m.maybe(work)
    m.vaults, m.active, m.cycles, m.catching = outer
    return result
