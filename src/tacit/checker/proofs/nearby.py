"""Proofs from the few conditions nearest to a goal. In a long plan most goals have one, so its check stays linear.

Leaving out conditions can only lose a proof. A goal that has none here gets the whole path.
"""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import structs

from tacit.checker.proofs.logic import invariants
from tacit.checker.proofs.logic import terms as t
from tacit.checker.proofs.logic.solver import Solver, Undecided, refutes
from tacit.checker.proofs.logic.terms import Node, Term
from tacit.checker.proofs.state.machine import Machine, Obligation

LONG_PATH = 40
_NEAREST = 6


class Nearby:
    def __init__(self, m: Machine) -> None:
        self._m, self._solver = m, Solver(m.session.background, warm=False)
        self._loop_of = {head.variable: loop for loop in m.session.loops.values() for head in loop.heads}
        self._inferred: set[Node] = set()

    def holds(self, owed: Obligation) -> bool:
        m, solver = self._m, self._solver
        if refutes(t.and_(owed.premise, t.not_(owed.goal)), m.step):
            return True
        wanted, path = invariants.variables(owed.goal, solver), owed.path.since()
        m.step(len(path) // 100)
        related = [term for term in path if not wanted.isdisjoint(invariants.variables(term, solver))]
        broken = t.and_(owed.premise, *related[:_NEAREST], *related[-_NEAREST:], t.not_(owed.goal))
        if refutes(broken, m.step):
            return True
        try:
            return owed.code != "linear" and (solver.model(broken) is None or self._by_invariants(owed, path, broken))
        except Undecided:
            solver.invariants.clear()
            return False

    def _by_invariants(self, owed: Obligation, path: list[Term], broken: Term) -> bool:
        """With those of the loops whose variables the goal names. Each loop's are inferred once."""
        solver = self._solver
        named = {self._loop_of[each] for each in invariants.variables(owed.goal, solver) if each in self._loop_of}
        loops = sorted(named, key=lambda loop: loop.start)
        broken = t.and_(broken, *path[-_NEAREST:], *(loop.marker for loop in loops if loop.marker in path))
        if solver.model(broken) is None:
            return True
        fresh = [
            structs.replace(
                loop,
                entry_path=_since(t.conjuncts(loop.entry_path), loop.start),
                back_path=loop.back_path and _since(t.conjuncts(loop.back_path), loop.start),
            )
            for loop in loops
            if loop.marker not in self._inferred
        ]
        self._inferred.update(loop.marker for loop in fresh)
        for quick in (True, False) if fresh else ():
            invariants.infer(fresh, [owed.goal], [broken], solver, quick)
            if solver.model(broken) is None:
                return True
        return False


def _since(conditions: Sequence[Node], start: int) -> Term:
    """The conditions from inside a loop, and the last few before it."""
    first = next((at for at, each in enumerate(conditions) if each.newest >= start), len(conditions))
    return t.and_(*conditions[max(first - _NEAREST, 0) :])
