"""`escape`: no handle is used after its block. Every use of one passes through `use`."""

from __future__ import annotations

from typing import Any

from tacit.checker.reach.rules import purity
from tacit.checker.reach.state.machine import Machine
from tacit.checker.reach.state.values import Handle, Value

_KEEP_DATA = "do this inside the block, or keep plain data, such as a path or text, and request the capability again"
_START_AFRESH = (
    "a new block does not revive it: keep its path, and get it again from the open capability. If the code replaces "
    "it on only some paths, first reset the variable to `None`, or to a new list or dict"
)
DO_IT_OUTSIDE = "do that before or after the `map`, and let the function read the plain result from a variable"


def use(m: Machine, value: Value, node: Any, how: str, *, subject: str = "") -> None:
    """Every use of a handle passes through here."""
    for atom in value:
        if type(atom) is not Handle:
            continue
        if m.vaults:
            purity.refuse(m, node, f"uses a capability, the `{atom.type}`", DO_IT_OUTSIDE)
        elif atom.ended:
            dead: list[Any] = [each for each in value if type(each) is Handle and each.ended]
            latest = max(dead, key=lambda each: (each.ended.line, each.type))
            m.report(
                "escape",
                node,
                _escape(m, latest, subject or f"`{latest.type}`", how),
                _START_AFRESH if m.open_scopes else _KEEP_DATA,
            )


def _escape(m: Machine, atom: Handle, subject: str, how: str) -> str:
    origin = atom.ended
    assert origin
    is_here = origin.snippet is m.scopes.module.snippet
    where = "in an earlier snippet" if not is_here else f"on line {origin.line}" if origin.line else "in this snippet"
    return f"this {subject} {how} after its block has ended: it came from `{origin.request}` {where}"
