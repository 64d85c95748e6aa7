"""Loop invariants, the liquid way: guess from the predicates in sight, and drop what a round does not preserve."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from msgspec import Struct

from tacit.checker.proofs.logic import terms as t
from tacit.checker.proofs.logic.solver import Solver
from tacit.checker.proofs.logic.terms import Node, Term

_MAX_BOUNDS, _MAX_PAIRED, _MAX_ATOMS = 10, 7, 30


class Head(Struct, frozen=True, eq=False):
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


def variables(term: Term | None, solver: Solver) -> set[Node]:
    """Those that the term mentions, itself or through their definitions."""
    if term not in solver.mentions:
        found: set[Node] = set()
        pending = [term or False]
        while pending:
            fresh = [node for node in t.nodes_in(*pending) if node.op in ("var", "invariant") and node not in found]
            found.update(fresh)
            pending = [fact for node in fresh for fact in (node.axiom, *solver.background.get(node.newest, ()))]
        solver.mentions[term] = found
    return solver.mentions[term]


def bearing_on(
    goal: Term, context: Term, loops: Mapping[Node, Loop], solver: Solver, step: Callable[[int], None]
) -> dict[Node, list[Head]]:
    """By marker, the variables of loops that are linked to the goal by some chain of conditions and assignments."""
    formulas, behind = [context], dict[Node, Loop]()
    for formula in formulas:
        for marker in [node for node in variables(formula, solver) if node in loops and node not in behind]:
            behind[marker] = loops[marker]
            formulas += (loops[marker].entry_path, loops[marker].back_path)
    if not behind:
        return {}
    parts = [part for formula in formulas for part in t.conjuncts(formula)]
    step(len(parts) // 30)
    links = [variables(part, solver) for part in dict.fromkeys(parts)]
    wanted = set(variables(goal if isinstance(goal, Node) else context, solver))
    size = -1
    while size != len(wanted):
        size = len(wanted)
        step(len(links) // 30)
        for link in links:
            if not wanted.isdisjoint(link):
                wanted |= link
        for loop in behind.values():
            for head in loop.heads[1:]:
                if head.variable in wanted:
                    wanted |= variables(head.entry, solver) | variables(head.back, solver)
                    wanted.update(other.variable for other in loop.heads if other.entry is not None)
    found = {marker: [head for head in loop.heads[1:] if head.variable in wanted] for marker, loop in behind.items()}
    return {marker: heads for marker, heads in found.items() if heads}


def infer(loops: list[Loop], goals: list[Term], paths: list[Term], solver: Solver, quick: bool) -> None:
    """Give the solver the strongest invariants among the candidates. `loops` are in the order of their starts."""
    sight = [] if quick else list(t.nodes_in(*goals, *paths, *(loop.back_path for loop in loops)))
    alive: dict[Loop, list[Term]] = {}
    for loop in loops:
        guesses = _first_guesses(loop) if quick else _candidates(loop, goals, sight)
        alive[loop] = [each for each in dict.fromkeys(guesses) if isinstance(each, Node)]
        solver.invariants[loop.marker] = t.and_(*alive[loop])
    pending = [(loop, is_back) for loop in loops for is_back in (False, True)]
    while pending:
        loop, is_back = pending.pop(0)
        values = {head.variable: head.back if is_back else head.entry for head in loop.heads}
        claims = _instances(alive[loop], values, loop.start)
        kept = solver.preserved(loop.back_path if is_back else loop.entry_path, loop.marker, claims)
        if len(kept) < len(alive[loop]):
            alive[loop], solver.invariants[loop.marker] = kept, t.and_(*kept)
            for other, back in itertools.product(loops, (False, True)):
                relies = loop.marker in variables(other.back_path if back else other.entry_path, solver)
                if relies and (other, back) not in ((loop, is_back), *pending):
                    pending.append((other, back))


def _instances(candidates: list[Any], values: Mapping[Node, Term | None], start: int) -> dict[Term, Term]:
    unbound = {variable for variable, value in values.items() if value is None}
    done = {variable: value for variable, value in values.items() if value is not None}
    found: dict[Term, Term] = {}
    for candidate in candidates:
        used = unbound.intersection(t.nodes_in(candidate)) if unbound else ()
        # A variable that is not bound yet satisfies anything, but only once a round has run may that be relied on.
        found[candidate] = True if used else t.rewrite(candidate, lambda n: n if n.newest < start else None, done)
    return found


def _first_guesses(loop: Loop) -> Iterator[Term]:
    """The few candidates that most loops need: a number only grows or only shrinks, by at most one in a round."""
    count = loop.heads[0].variable
    for head in loop.heads[1:]:
        if head.entry is not None and not head.is_identity:
            if head.variable.sort == t.BOOL:
                yield t.eq(head.variable, head.entry)
            else:
                change = t.sub(head.variable, head.entry)
                yield from (t.le(head.variable, head.entry), t.le(head.entry, head.variable))
                yield from (t.le(change, count), t.le(count, change))


def _candidates(loop: Loop, goals: list[Term], sight: list[Node]) -> Iterator[Term]:
    count = loop.heads[0].variable
    late = {head.variable for head in loop.heads if head.entry is None}
    for candidate in _guesses(loop, goals, sight):
        yield t.or_(t.eq(count, 0), candidate) if late.intersection(t.nodes_in(candidate)) else candidate


def _guesses(loop: Loop, goals: list[Term], sight: list[Node]) -> Iterator[Term]:
    own_variables = {head.variable for head in loop.heads}
    count = loop.heads[0].variable

    def is_visible(term: Term) -> bool:
        inner = t.nodes_in(term, into=lambda node: node.newest >= loop.start)
        return all(
            node in own_variables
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
    wanted = {node for node in sight if node in own_variables}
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
            steps = [
                node.args[1] for node in (*t.nodes_in(head.back), *sight) if node.op == "+" and node.args[0] is variable
            ]
            for step in list(dict.fromkeys(step for step in steps if isinstance(step, int)))[:4]:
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
