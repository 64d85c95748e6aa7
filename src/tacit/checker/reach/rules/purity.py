"""`impure`: the function given to `map` uses no capability, prints nothing, and changes only what it has made."""

from __future__ import annotations

from typing import Any

from tacit.checker.reach.state.machine import Machine
from tacit.checker.reach.state.values import Cell

_MAKE_IT_INSIDE = "make the object inside the function, or a copy of it, and return what you need as part of the result"


def refuse(m: Machine, node: Any, deed: str, help: str) -> None:
    """Only inside a vault."""
    call, snippet = m.vaults[-1]
    where = f" on line {call.lineno}" if snippet is m.scopes.module.snippet else ""
    m.report("impure", node, f"the function given to `map` or `flat_map`{where} must be pure, but it {deed}", help)


def changes(m: Machine, cell: Cell, node: Any, deed: str = "changes an object") -> None:
    """Every mutation passes through here. A cell knows how many vaults were open when it was made."""
    if cell.vault < len(m.vaults):
        refuse(m, node, f"{deed} that it did not make itself", _MAKE_IT_INSIDE)


def prints(m: Machine, node: Any) -> None:
    if m.vaults:
        refuse(m, node, "prints", "return the text instead, and print the classified result: the user sees it unmasked")
