"""`classified`: a classified value is not treated as a plain one."""

from __future__ import annotations

from typing import Any

from tacit.checker.reach.state.machine import Machine
from tacit.checker.reach.state.slots import CONTENT, ITEMS, Item
from tacit.checker.reach.state.values import Cell, Scalar, Value, cells, is_only, union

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
        part | anywhere if type(slot) is Item and (cell.kind == "dict" or part <= anywhere) else part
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
