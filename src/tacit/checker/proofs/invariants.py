"""Loop invariants, the liquid way: guess from the predicates in sight, and drop what a round does not preserve."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from msgspec import Struct

from tacit.checker.proofs import terms as t
from tacit.checker.proofs.solver import Solver
from tacit.checker.proofs.terms import Node, Term

_MAX_BOUNDS, _MAX_PAIRED, _MAX_ATOMS = 10, 7, 30


class Head(Struct, frozen=True):
    """A variable at the top of a loop, with its values on entry and after one round."""

    variable: Node
    entry: Term | None  # None while it is unbound
    back: Term
    is_identity: bool = False


class Loop(Struct, frozen=True, eq=False):
    marker: Node  # stands in paths for whatever the invariant turns out to be
    start: int  # variables with lower serial numbers are constant in the loop
    heads: list[Head]
    entry_path: Term
    back_path: Term


def loops_behind(formulas: Iterable[Term], loops: Mapping[Node, Loop], solver: Solver) -> list[Loop]:
    found: list[Loop] = []
    pending, seen = list(formulas), set()
    while pending:
        fresh = [node for node in t.nodes_in(*pending, into=lambda node: node not in seen) if node not in seen]
        seen.update(fresh)
        pending = []
        for node in fresh:
            if node in loops:
                found.append(loops[node])
                pending += (loops[node].entry_path, loops[node].back_path)
            elif node.op == "var":
                pending += (node.axiom, *solver.background.get(node.newest, ()))
    return sorted(found, key=lambda loop: loop.start)


def infer(loops: list[Loop], goals: list[Term], paths: list[Term], solver: Solver) -> None:
    """Give the solver the strongest invariants among the candidates."""
    sight = list(t.nodes_in(*goals, *paths, *(loop.back_path for loop in loops)))
    alive = {loop: list(dict.fromkeys(_candidates(loop, goals, sight))) for loop in loops}
    alive = {loop: [each for each in found if isinstance(each, Node)] for loop, found in alive.items()}
    solver.invariants = {loop.marker: t.and_(*found) for loop, found in alive.items()}
    settled = 0
    for loop in itertools.cycle(loops):
        dropped = False
        for path, values in (
            (loop.entry_path, {head.variable: head.entry for head in loop.heads}),
            (loop.back_path, {head.variable: head.back for head in loop.heads}),
        ):
            claims = _instances(alive[loop], values, loop.start)
            while (
                truths := solver.model(t.and_(path, t.not_(t.and_(*claims.values()))), [*claims.values()])
            ) is not None:
                claims = {each: claim for (each, claim), holds in zip(claims.items(), truths, strict=True) if holds}
                alive[loop], dropped = list(claims), True
                solver.invariants[loop.marker] = t.and_(*claims)
        settled = 0 if dropped else settled + 1
        if settled == len(loops):
            return


def _instances(candidates: list[Any], values: Mapping[Node, Term | None], start: int) -> dict[Term, Term]:
    unbound = {variable for variable, value in values.items() if value is None}
    done = {variable: value for variable, value in values.items() if value is not None}
    found: dict[Term, Term] = {}
    for candidate in candidates:
        used = unbound.intersection(t.nodes_in(candidate)) if unbound else ()
        # A variable that is not bound yet satisfies anything, but only once a round has run may that be relied on.
        found[candidate] = True if used else t.rewrite(candidate, lambda n: n if n.newest < start else None, done)
    return found


def _candidates(loop: Loop, goals: list[Term], sight: list[Node]) -> Iterator[Term]:
    count = loop.heads[0].variable
    late = {head.variable for head in loop.heads if head.entry is None}
    for candidate in _guesses(loop, goals, sight):
        yield t.or_(t.eq(count, 0), candidate) if late.intersection(t.nodes_in(candidate)) else candidate


def _guesses(loop: Loop, goals: list[Term], sight: list[Node]) -> Iterator[Term]:
    variables = {head.variable for head in loop.heads}
    count = loop.heads[0].variable

    def is_visible(term: Term) -> bool:
        inner = t.nodes_in(term, into=lambda node: node.newest >= loop.start)
        return all(
            node in variables
            for node in inner
            if not node.args[1:] and node.newest >= loop.start and node.op in ("var", "object", "invariant")
        )

    atoms = [node for node in sight if node.sort == t.BOOL and not t.is_connective(node) and node.op != "invariant"]
    sides = [side for atom in atoms if atom.op in ("<=", "=") and not _is_about_kind(atom) for side in atom.args]
    outer = [side for side in sides if not isinstance(side, str) and getattr(side, "newest", 0) < loop.start]
    bounds = list(dict.fromkeys([0, *outer]))[:_MAX_BOUNDS]
    moduli = list(dict.fromkeys(node.args[1] for node in sight if node.op == "mod"))[:3]
    own = [term for term in (*goals, *atoms) if getattr(term, "newest", 0) >= loop.start and is_visible(term)][
        :_MAX_ATOMS
    ]
    wanted = {node for node in sight if node in variables}
    for term in own:
        for claim in (term, t.not_(term)):
            yield claim
            yield t.or_(t.eq(count, 0), claim)
    for head in loop.heads:
        variable = head.variable
        if head.is_identity:
            absent = t.eq(t.kind(variable), t.IS_NONE)
            about = [term for term in own if variable in t.nodes_in(term)]
            about += [t.eq(t.kind(variable), t.IS_INT), t.lt(0, t.text_length(variable))] if variable in wanted else []
            yield from (t.or_(absent, claim) for term in about for claim in (term, t.not_(term)))
            yield from about
        elif variable.sort == t.BOOL:
            yield from (variable, t.not_(variable), True if head.entry is None else t.eq(variable, head.entry))
    numbers = [head for head in loop.heads if not head.is_identity and head.variable.sort != t.BOOL]
    for head in numbers:
        variable, entry = head.variable, head.entry
        for bound in bounds if entry is None else [entry, *bounds]:
            yield from (t.le(variable, bound), t.le(bound, variable), t.lt(variable, bound), t.lt(bound, variable))
        yield from (t.not_(t.eq(variable, 0)), t.le(-1, variable), t.or_(t.eq(count, 0), t.lt(0, variable)))
        if entry is not None:
            yield t.or_(t.lt(0, count), t.eq(variable, entry))
            if variable.sort == t.INT:
                yield from (t.eq(t.mod(t.sub(variable, entry), modulus), 0) for modulus in moduli)
            steps = [node.args[1] for node in t.nodes_in(head.back) if node.op == "+" and node.args[0] is variable]
            for step in dict.fromkeys(step for step in steps if isinstance(step, int)):
                predicted = t.add(entry, t.scale(count, step))
                yield from (t.le(variable, predicted), t.le(predicted, variable))
    paired = sorted(numbers, key=lambda head: head.variable not in wanted and head.variable is not count)[:_MAX_PAIRED]
    for one, other in itertools.permutations(paired, 2):
        yield from (t.le(one.variable, other.variable), t.lt(one.variable, other.variable))
        yield t.le(one.variable, t.add(other.variable, 1))
        if one.entry is not None and other.entry is not None:
            changes = t.sub(one.variable, one.entry), t.sub(other.variable, other.entry)
            yield t.le(*changes)
            if one.variable.newest < other.variable.newest:
                yield from (t.le(t.add(*changes), 0), t.le(0, t.add(*changes)))


def _is_about_kind(atom: Node) -> bool:
    return any(t.is_op(side, "kind") or isinstance(side, str) for side in atom.args)
