"""Discharging obligations, and saying why one fails."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Iterator
from typing import Any

from msgspec import structs

from tacit.checker.proofs.logic import invariants
from tacit.checker.proofs.logic import terms as t
from tacit.checker.proofs.logic.solver import Solver, Undecided, refutes
from tacit.checker.proofs.logic.terms import Node, Term
from tacit.checker.proofs.nearby import LONG_PATH, Nearby
from tacit.checker.proofs.state import values as v
from tacit.checker.proofs.state.machine import Machine, Obligation
from tacit.checker.proofs.state.values import Value
from tacit.contracts.diagnostics import Code, Diagnostic

_MAX_DIAGNOSTICS = 10
_BATCH = 24


def discharge(m: Machine) -> list[Diagnostic]:
    """Goals go to the solver in batches, and the first batch with a fault is the last."""
    solver = Solver(m.session.background, warm=False)
    found: dict[tuple[Code, int, int, str], Diagnostic] = {}
    unsettled = _unsettled(m)
    is_first = True
    while not found and (batch := list(itertools.islice(unsettled, _BATCH))):
        faults = [(owed, (owed.code, owed.message, _help(owed))) for owed, broken in batch if broken is None]
        doubts = [(owed, broken) for owed, broken in batch if broken is not None]
        # What a warm solver proves varies, so it must not decide how much of the budget a later batch has.
        if doubts and not (is_first and len(batch) < _BATCH and _all_hold(m, doubts)):
            faults += itertools.islice(_faults(m, solver, doubts), _MAX_DIAGNOSTICS * 2)
        for owed, (code, message, help) in faults:
            line, column = getattr(owed.site, "lineno", 1), getattr(owed.site, "col_offset", 0) + 1
            key = (code, line, column, owed.message.partition(" (reached")[0])
            found.setdefault(key, Diagnostic(code, line, column, message, help))
        is_first = False
    return sorted(found.values(), key=lambda each: (each.line, each.column))[:_MAX_DIAGNOSTICS]


def _unsettled(m: Machine) -> Iterator[tuple[Obligation, Term | None]]:
    """Each goal that no quick proof settles, with the formula of its failure, or None if it needs no solver to fail."""
    nearby = Nearby(m)
    for owed in (*m.verifications, *m.obligations):
        if owed.path.depth > LONG_PATH and not owed.only_if_certain and nearby.holds(owed):
            continue
        m.step(owed.path.depth // 30)
        context = t.and_(owed.premise, owed.path.formula())
        if owed.only_if_certain:
            if refutes(t.and_(context, owed.goal), m.step) and not refutes(context, m.step):
                yield owed, None
        elif not refutes(broken := t.and_(context, t.not_(owed.goal)), m.step):
            yield owed, None if owed.code == "linear" else broken


def _faults(
    m: Machine, solver: Solver, doubts: list[tuple[Obligation, Term]]
) -> Iterator[tuple[Obligation, tuple[Code, str, str]]]:
    try:
        doubts = _after_invariants(m, solver, doubts)
    except Undecided:
        solver.invariants = {}
    for owed, broken in doubts:
        try:
            if told := _explain(m, solver, owed, broken):
                yield owed, told
        except Undecided:
            code, _, help = owed.excused if owed.excused and owed.excuse is True else (owed.code, "", _help(owed))
            message = f"{owed.message}: the proof ran out of resources"
            yield owed, (code, message, f"Simplify the conditions that lead here, or split the snippet. {help}")


def _help(owed: Obligation) -> str:
    return owed.help() if callable(owed.help) else owed.help


def _all_hold(m: Machine, failures: list[tuple[Obligation, Term]]) -> bool:
    solver = Solver(m.session.background, warm=True)
    if any(_is_plainly_possible(solver, broken) for _, broken in failures):
        return False
    try:
        proved = all(solver.model(broken) is None for _, broken in _after_invariants(m, solver, failures))
    except Undecided:
        return False
    solver.hand_on()
    return proved


def _after_invariants(
    m: Machine, solver: Solver, failures: list[tuple[Obligation, Term]]
) -> list[tuple[Obligation, Term]]:
    """Invariants are inferred only for the loops behind goals that do not hold without them."""
    known, settled = m.session.loops, set()
    hard: list[tuple[Obligation, Term]] = []
    heads: dict[Node, list[invariants.Head]] = {}
    for owed, broken in failures if known else ():
        if bearing := invariants.bearing_on(owed.goal, broken, known, solver, m.step):
            if solver.model(broken) is None:
                settled.add(owed)
                continue
            hard.append((owed, broken))
            for marker, found in bearing.items():
                heads.setdefault(marker, []).extend(found)
    loops = [
        structs.replace(loop, heads=[loop.heads[0], *(head for head in loop.heads if head in heads[loop.marker])])
        for loop in sorted((known[marker] for marker in heads), key=lambda loop: loop.start)
    ]
    for quick in (True, False):
        if hard:
            invariants.infer(loops, [owed.goal for owed, _ in hard], [broken for _, broken in hard], solver, quick)
        if quick:
            settled.update(owed for owed, broken in hard if solver.model(broken) is None)
            hard = [pair for pair in hard if pair[0] not in settled]
    return [pair for pair in failures if pair[0] not in settled]


def _explain(m: Machine, solver: Solver, owed: Obligation, broken: Term) -> tuple[Code, str, str] | None:
    """None if the goal holds after all."""
    wanted = [term for _, value in owed.shown for term in _terms(value) if isinstance(term, Node)]
    if _is_plainly_possible(solver, broken) and (not wanted or owed.excuse is True):
        values: list[Any] | None = []
    else:
        values = solver.model(broken, wanted)
        # Whole numbers make the clearest counterexample.
        whole = [t.eq(t.kind(value.term), t.IS_INT) for _, value in owed.shown if isinstance(value, v.Opaque)]
        if values and whole and not any(t.is_op(node, "length") for node in t.nodes_in(owed.goal)):
            values = solver.model(t.and_(broken, *whole), wanted) or values
    if values is None:
        return None
    if owed.excused:
        otherwise = t.and_(broken, t.not_(owed.excuse))
        if refutes(otherwise, m.step) or solver.model(otherwise) is None:
            return owed.excused
    if lost := [name for name, value in owed.shown if v.is_forgotten(value)]:
        return (
            owed.code,
            f"{owed.message}: the prover no longer knows what an earlier snippet put in `{lost[0]}`",
            _help(owed),
        )
    model = dict(zip(wanted, values, strict=False))
    example = [text for name, value in owed.shown if (text := _describe(name, value, model))]
    return owed.code, owed.message + (f": it fails when {' and '.join(example)}" if example else ""), _help(owed)


def _is_plainly_possible(solver: Solver, formula: Term) -> bool:
    """Whether it is a conjunction of statements about unrelated truth values, which needs no solver."""
    atoms = [part.args[0] if part.op == "not" else part for part in t.conjuncts(formula)]
    return all(atom.op == "var" and atom.axiom is True and atom.newest not in solver.background for atom in atoms)


def _terms(value: Value) -> list[Term]:
    match value:
        case v.Int(term) | v.Bool(term):
            return [term]
        case v.Real(term, _, nan):
            return [term, nan]
        case v.Str(term):
            return [term, t.text_length(term)]
        case v.Opaque(term):
            return [term, t.kind(term), t.number(term), t.text_length(term)]
        case v.Either(test, yes, no):
            return [test, *_terms(yes), *_terms(no)]
    return []


def _describe(name: str, value: Value, model: dict[Any, Any]) -> str:
    found: list[Any] = [model.get(term) if isinstance(term, Node) else term for term in _terms(value)]
    if None in found:
        return ""
    match value, found:
        case v.Either(_, yes, no), [test, *_]:
            return _describe(name, yes if test else no, model)
        case (v.Null(), _) | (v.Opaque(), [_, t.IS_NONE, _, _]):
            return f"{name} = None"
        case v.Real(), [_, True]:
            return f"{name} = nan"
        case (v.Int() | v.Bool() | v.Real(), [number, *_]) | (v.Opaque(), [_, t.IS_INT | t.IS_FLOAT, number, _]):
            shown = _number(number)
            return "" if shown == name else f"{name} = {shown}"
        case (v.Str(), [text, length]) | (v.Opaque(), [text, t.IS_TEXT, _, length]):
            if isinstance(text, str) or length == 0:
                return f"{name} = {ast.unparse(ast.Constant(text[:60] if length else ''))}"
            return f"{name} is some other text, of length {length}"
        case v.Opaque(), _:
            return f"{name} is a value of which nothing is known"
    return ""


def _number(number: Any) -> str:
    if abs(number) > 10**40:
        return "a huge number" if number > 0 else "a huge negative number"
    return str(number) if number.denominator == 1 else repr(float(number))
