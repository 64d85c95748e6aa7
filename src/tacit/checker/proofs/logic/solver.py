"""Deciding formulas: by cases where propositional logic is enough, and else by Z3 under a resource limit."""

from __future__ import annotations

import contextlib
import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Any

from tacit.checker.proofs.logic import terms as t
from tacit.checker.proofs.logic.terms import BOOL, INT, REAL, Node, Term

QUERY_RLIMIT = 2_000_000  # Z3's own count of steps, which does not depend on the machine or its load
CHECK_RLIMIT = 12_000_000  # for all of a check's queries, and their text
_STEPS_A_BYTE = 4
_WARM_SHARE = 10
_RETIREMENT = 50 * CHECK_RLIMIT
_CASES = 400

_PRELUDE = f"""(set-option :rlimit {QUERY_RLIMIT})(set-logic QF_UFLIRA)(declare-const none Int)
(declare-fun kind (Int) Int)(declare-fun integer (Int) Int)(declare-fun number (Int) Real)(declare-fun box (Int) Int)
(declare-fun flag (Int) Bool)(declare-fun length (Int) Int)(declare-fun field (Int Int) Int)
(declare-fun concat (Int Int) Int)(declare-fun startswith (Int Int) Bool)(declare-fun endswith (Int Int) Bool)
(declare-fun contains (Int Int) Bool)
(declare-fun rounded (Int Real Real) Real)(declare-fun invalid (Int Real Real) Bool)
(declare-fun whole (Int Real) Int)(declare-fun product (Int Int) Int)
(declare-fun quotient (Int Int) Int)(declare-fun remainder (Int Int) Int)"""
_AFFIXES = ("startswith", "endswith", "contains")
_TOKEN = re.compile(r"[()]|[^\s()]+")


_idle: list[tuple[Any, int]] = []


class Undecided(Exception):
    """The solver ran out of resources."""


def refutes(formula: Term, step: Callable[[int], None]) -> bool:
    """Whether the formula is false whatever its atoms mean. False also if there are too many cases to try."""
    pending, budget = [formula], _CASES
    while pending:
        formula = pending.pop()
        if formula is False:
            continue
        budget -= 1
        if not isinstance(formula, Node) or budget < 0:
            return False
        parts = formula.args if formula.op == "and" else (formula,)
        units: dict[Node, Term] = {}
        for part in parts:
            atom = part.args[0] if part.op == "not" else part
            if not t.is_connective(atom):
                units[atom] = atom is part
        if units:
            pending.append(_given(formula, units, step))
        else:
            atom = next(node for node in t.nodes_in(formula) if not t.is_connective(node))
            pending += (_given(formula, {atom: value}, step) for value in (True, False))
    return True


def _given(formula: Term, values: dict[Node, Term], step: Callable[[int], None]) -> Term:
    simplified = t.rewrite(formula, lambda node: None if t.is_connective(node) else node, values)
    step(len(values) // 10)
    return simplified


class Solver:
    """One check's use of Z3, which is loaded at first need.

    A new context takes longer to make than most proofs, but a used one may count steps differently and pick other
    models. So a `warm` solver borrows a used one with a small part of the budget, and is believed only when it proves
    everything. Any other verdict comes from a new context.
    """

    def __init__(self, background: Mapping[int, tuple[Term, ...]], warm: bool) -> None:
        self.background = background  # what earlier snippets established, by the variables that it mentions
        self.invariants: dict[Node, Term] = {}  # what each loop's marker stands for
        self.mentions: dict[Term | None, set[Node]] = {}
        self._warm, self._budget = warm, CHECK_RLIMIT // _WARM_SHARE if warm else CHECK_RLIMIT
        self._context: Any = None
        self._count = self._sent = 0  # the context's steps so far, and this check's bytes

    def hand_on(self) -> None:
        """Leave the context to a later check."""
        if self._context is not None and not _idle and self._count < _RETIREMENT:
            _idle.append((self._context, self._count))

    def model(self, formula: Term, wanted: Sequence[Term] = ()) -> list[Any] | None:
        """The values of `wanted` in a world where the formula holds, or None if there is none."""
        if formula is False:
            return None
        self._check_budget()
        query = _Query(self)
        names = [query.name(term) for term in wanted]
        values = self._solve(query.script(formula), names)
        return None if values is None else [query.decode(value) for value in values]

    def preserved(self, path: Term, marker: Node, claims: dict[Term, Term]) -> list[Term]:
        """The largest set of candidates whose claims all follow from the path, if the marker stands for that set."""
        if path is False or all(claim is True for claim in claims.values()):
            return list(claims)
        self._check_budget()
        query = _Query(self, marker)
        names = {each: (query.name(each), query.name(claim)) for each, claim in claims.items() if claim is not False}
        flag = query.name(marker)
        self._run(f"(push){query.script(path)}")
        try:
            while names:
                assumed, claimed = zip(*names.values(), strict=True)
                script = f"(assert (=> {flag} (and {' '.join(assumed)})))(assert (not (and {' '.join(claimed)})))"
                truths = self._solve(script, claimed)
                if truths is None:
                    break
                names = {each: pair for (each, pair), holds in zip(names.items(), truths, strict=True) if holds}
            return list(names)
        finally:
            self._run("(pop)")

    def _check_budget(self) -> None:
        if self._count + _STEPS_A_BYTE * self._sent > self._budget:
            raise Undecided

    def _solve(self, script: str, names: Sequence[str]) -> list[Any] | None:
        self._check_budget()
        reply = self._run(f"(push){script}(check-sat)(get-info :rlimit)").split()
        self._count = int(reply[-1].rstrip(")"))
        try:
            if reply[0] == "unsat":
                return None
            if reply[0] != "sat":
                raise Undecided
            pairs = _parse(iter(_TOKEN.findall(self._run(f"(get-value ({' '.join(names)}))")))) if names else []
            return [_constant(value) for _, value in pairs]
        finally:
            self._run("(pop)")

    def _run(self, script: str) -> str:
        import z3

        self._sent += len(script)
        if self._context is None and self._warm:
            with contextlib.suppress(IndexError):
                self._context, self._count = _idle.pop()
                self._budget += self._count
        if self._context is None:
            self._context, script = z3.Context(), _PRELUDE + script
        try:
            return str(z3.Z3_eval_smtlib2_string(self._context.ref(), script))
        except z3.Z3Exception as error:
            if "resource limit" not in str(error) and "canceled" not in str(error):
                raise
            self._budget = -1
            raise Undecided from None


def _parse(tokens: Iterator[str]) -> Any:
    token = next(tokens)
    if token != "(":
        return None if token == ")" else token
    return list(iter(lambda: _parse(tokens), None))


def _constant(value: Any) -> Any:
    if isinstance(value, str):
        return value == "true" if value.isalpha() else Fraction(value) if "." in value else int(value)
    return -_constant(value[1]) if value[0] == "-" else Fraction(_constant(value[1])) / _constant(value[2])


class _Query:
    """SMT-LIB text, with the instances of axioms that its terms call for. There are no quantifiers."""

    _FIRST_TEXT = 10**15 + 7

    def __init__(self, solver: Solver, undefined: Node | None = None) -> None:
        self._solver, self._undefined = solver, undefined
        self._lines: list[str] = []
        self._names: dict[Node, str] = {}
        self._texts: dict[str, int] = {}
        self._facts: list[Term] = []
        self._affixes: list[Node] = []

    def script(self, formula: Term) -> str:
        self._facts.append(formula)
        self._drain()
        self._facts += self._affix_axioms()
        self._drain()
        return "".join(self._lines)

    def decode(self, value: Any) -> Any:
        return next((text for text, code in self._texts.items() if code == value), value)

    def _drain(self) -> None:
        while self._facts:
            fact = self._facts.pop()
            if fact is not True:
                name = self.name(fact)
                self._lines.append(f"(assert {name})")

    def name(self, term: Term, sort: str = "") -> str:
        if not isinstance(term, Node):
            return self._literal(term, sort)
        pending = [term]
        while pending:
            node = pending[-1]
            if node not in self._names:
                missing = [arg for arg in node.args if type(arg) is Node and arg not in self._names]
                if missing:
                    pending += missing
                    continue
                self._define(node)
            pending.pop()
        return f"(to_real {self._names[term]})" if sort == REAL and term.sort == INT else self._names[term]

    def _literal(self, value: bool | int | Fraction | str, sort: str) -> str:
        if isinstance(value, bool):
            return "true" if value else "false"
        if isinstance(value, str):
            if value not in self._texts:
                code = self._texts[value] = self._FIRST_TEXT + len(self._texts)
                self._lines.append(f"(assert (and (= (kind {code}) {t.IS_TEXT}) (= (length {code}) {len(value)})))")
            return str(self._texts[value])
        if isinstance(value, Fraction) or sort == REAL:
            text = f"(/ {abs(value.numerator)}.0 {value.denominator}.0)"
        else:
            text = str(abs(value))
        return f"(- {text})" if value < 0 else text

    def _define(self, node: Node) -> None:
        name = self._names[node] = "none" if node.op == "none" else f"t{len(self._names)}"
        if node.op in ("var", "invariant", "object"):
            self._lines.append(f"(declare-const {name} {node.sort})")
            if isinstance(node.low, int):
                self._lines.append(f"(assert (>= {name} {self._literal(node.low, node.sort)}))")
        elif node.op != "none":
            sort = REAL if node.op in ("=", "<=", "+", "*", "ite") and REAL in map(t.sort_of, node.args) else ""
            sort = REAL if node.op in ("rounded", "invalid", "whole") else sort
            arguments = " ".join(self.name(arg, sort) for arg in node.args)
            self._lines.append(f"(define-fun {name} () {node.sort} ({node.op} {arguments}))")
            if node.op == "length":
                self._lines.append(f"(assert (>= {name} 0))")
        self._facts += self._axioms(node)

    def _axioms(self, node: Node) -> Iterator[Term]:
        first: Any = node.args[0] if node.args else None
        match node.op:
            case "var":
                yield node.axiom
                yield from self._solver.background.get(first, ())
            case "invariant" if node is not self._undefined:
                yield t.implies(node, self._solver.invariants.get(node, True))
            case "object":
                yield t.eq(node, -len(self._names) - self._FIRST_TEXT)
                yield t.eq(t.kind(node), t.IS_OTHER)
                yield from self._solver.background.get(first, ())
            case "none":
                yield t.eq(t.kind(node), t.IS_NONE)
            case "kind":
                yield t.and_(t.le(t.IS_NONE, node), t.le(node, t.IS_OTHER))
                yield t.implies(t.eq(node, t.IS_NONE), t.eq(first, t.NONE))
            case "box":
                yield t.and_(t.eq(t.kind(node), t.IS_INT), t.eq(t.integer(node), first))
            case "integer" | "number":
                yield t.implies(t.eq(t.kind(first), t.IS_INT), t.eq(t.number(first), t.integer(first)))
            case "flag":
                yield t.and_(t.eq(t.kind(first), t.IS_INT), t.eq(t.integer(first), t.ite(node, 1, 0)))
            case "length":
                empty = t.le(node, 0)
                yield t.implies(t.eq(t.kind(first), t.IS_NONE), empty)
                yield t.implies(t.is_number(first), t.eq(empty, t.eq(t.number(first), 0)))
                yield t.implies(t.and_(t.eq(t.kind(first), t.IS_TEXT), empty), Node("=", (first, ""), BOOL))
            case "concat":
                yield t.eq(Node("length", (node,), INT), t.text_length(node))
            case "startswith" | "endswith" | "contains":
                self._affixes.append(node)
                yield t.implies(node, t.le(t.text_length(node.args[1]), t.text_length(first)))
            case "product" | "quotient" | "remainder":
                yield from _nonlinear_axioms(node, *node.args)
            case "rounded":
                yield from _rounding_axioms(node, *node.args)

    def _affix_axioms(self) -> Iterator[Term]:
        """How tests against literals bear on each other, and on the literal texts in sight."""
        tests = [node for node in self._affixes if isinstance(node.args[1], str)]
        for test, literal in itertools.product(tests, list(self._texts)):
            text, affix = test.args
            holds = affix in literal if test.op == "contains" else getattr(literal, test.op)(affix)
            yield t.implies(t.eq(text, literal), test if holds else t.not_(test))
        for one, other in itertools.permutations(tests, 2):
            same, longer, shorter = t.eq(one.args[0], other.args[0]), one.args[1], other.args[1]
            if other.op == "contains":
                if shorter in longer:
                    yield t.implies(t.and_(same, one), other)
            elif one.op == other.op and len(longer) >= len(shorter):
                yield t.implies(t.and_(same, one), other if getattr(longer, one.op)(shorter) else t.not_(other))


def _nonlinear_axioms(result: Node, a: Term, b: Term) -> Iterator[Term]:
    """The linear facts that hold of *, // and % between variables."""
    if result.op == "product":
        yield t.eq(t.eq(result, 0), t.or_(t.eq(a, 0), t.eq(b, 0)))
        for x, y in ((a, b), (b, a)):
            yield t.implies(t.eq(y, 1), t.eq(result, x))
            yield t.implies(t.and_(t.le(0, x), t.le(1, y)), t.le(x, result))
            yield t.implies(t.and_(t.le(x, 0), t.le(1, y)), t.le(result, x))
            yield t.implies(t.and_(t.le(x, 0), t.le(y, -1)), t.le(t.scale(x, -1), result))
    elif result.op == "remainder":
        yield t.implies(t.lt(0, b), t.and_(t.le(0, result), t.lt(result, b)))
        yield t.implies(t.lt(b, 0), t.and_(t.lt(b, result), t.le(result, 0)))
        yield t.implies(t.and_(t.le(0, a), t.lt(0, b)), t.ite(t.lt(a, b), t.eq(result, a), t.le(result, t.sub(a, b))))
    else:
        positive = t.lt(0, b)
        yield t.implies(t.eq(b, 1), t.eq(result, a))
        yield t.implies(t.and_(positive, t.le(0, a)), t.and_(t.le(0, result), t.le(result, a)))
        yield t.implies(positive, t.and_(t.eq(t.le(b, a), t.le(1, result)), t.eq(t.lt(a, 0), t.lt(result, 0))))
        yield t.implies(t.and_(t.lt(1, b), t.lt(0, a)), t.lt(result, a))
        if isinstance(a, Node) and a.op == "*" and a.args[1] > 0:
            part, factor = a.args
            yield t.implies(t.and_(positive, t.le(part, b)), t.le(result, factor))
            yield t.implies(t.and_(positive, t.le(b, part)), t.le(factor, result))


def _rounding_axioms(result: Node, operator: str, a: Term, b: Term) -> Iterator[Term]:
    """What rounding cannot upset: signs, and order among numbers that a float holds exactly."""
    if operator == "Add":
        for sign in (1, -1):
            total, x, y = (t.scale(term, sign) for term in (result, a, b))
            for one, other in ((x, y), (y, x)):
                yield t.implies(t.and_(t.le(0, other), t.le(-(2**53), one)), t.le(t.minimum(one, 2**53), total))
            yield t.implies(t.le(0, t.add(x, y)), t.le(0, total))
            if isinstance(b, int | Fraction) and -(2**53) < b < 2**53:
                yield t.implies(t.lt(0, t.add(x, y)), t.lt(0, total))
    elif operator in ("Mult", "Div", "FloorDiv"):
        yield t.implies(t.and_(t.le(0, a), t.le(0, b)), t.le(0, result))
        if operator == "Mult":
            for one, other in ((a, b), (b, a)):
                yield t.implies(t.and_(t.le(0, one), t.le(1, other)), t.le(t.minimum(one, 2**53), result))
        else:
            yield t.implies(t.and_(t.le(a, b), t.lt(0, b)), t.le(result, 1))
            if operator == "Div":
                yield t.implies(t.and_(t.le(1, a), t.lt(0, b), t.le(b, 2**53)), t.lt(0, result))
            if isinstance(a, Node) and a.op == "*" and 0 < a.args[1] < 2**53 and a.sort == t.sort_of(b) == INT:
                yield t.implies(t.and_(t.lt(0, b), t.le(a.args[0], b)), t.le(result, a.args[1]))
    elif operator == "Mod":
        yield t.implies(t.lt(0, b), t.le(0, result))
