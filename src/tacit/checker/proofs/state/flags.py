"""The conversation's flags, such as its taint, with what raised each."""

from __future__ import annotations

import ast

from tacit.checker.proofs.logic import terms as t
from tacit.checker.proofs.logic.terms import Term
from tacit.checker.proofs.state import store as s
from tacit.checker.proofs.state import values as v
from tacit.checker.proofs.state.machine import Machine
from tacit.contracts.api import FLAGS


def begin(m: Machine) -> None:
    """The flags are variables, so that no branch on one is taken for dead when other proofs pass through it."""
    for name in FLAGS:
        raised, now = name in m.world.raised_flags, t.variable(t.BOOL)
        m.state.store[s.FLAG, name] = v.Bool(now)
        m.state.store[s.CAUSE, name] = v.Note(m.world.raised_flags.get(name, ""))
        m.premise = t.and_(m.premise, now if raised else t.not_(now))


def is_raised(m: Machine, name: str) -> Term:
    found = m.state.store[s.FLAG, name]
    return found.term if isinstance(found, v.Bool) else t.variable(t.BOOL)


def cause(m: Machine, name: str) -> str:
    return getattr(m.state.store[s.CAUSE, name], "text", "")


def raise_flag(m: Machine, name: str, when: Term, title: str, node: ast.AST, condition: str) -> None:
    """`condition` is `when` in words. A cause that is certain replaces one that is not."""
    if (when := m.decide(when)) is not False:
        before = is_raised(m, name)
        m.state.store[s.FLAG, name] = v.Bool(t.or_(before, when))
        if not cause(m, name) or (when is True and before is not True and name not in m.world.raised_flags):
            told = f"{title}() on line {getattr(m.site(node), 'lineno', 1)}"
            m.state.store[s.CAUSE, name] = v.Note(told if when is True else f"{told}, if {condition}")
