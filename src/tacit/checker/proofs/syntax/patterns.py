"""The `match` statement."""

from __future__ import annotations

import ast

from tacit.checker.proofs.library import calls
from tacit.checker.proofs.logic import terms as t
from tacit.checker.proofs.logic.terms import Term
from tacit.checker.proofs.objects import comparisons, operators
from tacit.checker.proofs.state import heap
from tacit.checker.proofs.state import store as s
from tacit.checker.proofs.state import values as v
from tacit.checker.proofs.state.machine import Machine
from tacit.checker.proofs.state.values import Value
from tacit.checker.proofs.syntax import targets
from tacit.checker.proofs.unfollowed import callbacks, releasing
from tacit.checker.python.scopes import bound_names

Captures = dict[str, Value]


def run_match(m: Machine, node: ast.Match) -> None:
    subject = m.evaluate(node.subject)
    with m.collecting() as ends:
        for case in node.cases:
            captures: Captures = {}

            def body(case: ast.match_case = case) -> None:
                m.run_block(case.body)
                ends.append(m.state.copy())
                m.state.dead = True

            def matched(case: ast.match_case = case, captures: Captures = captures) -> None:
                for name in bound_names(ast.walk(case.pattern)):
                    targets.bind(m, name, m.narrow(captures.get(name) or v.opaque()), case.pattern)
                m.branch(m.test(case.guard) if case.guard else True, body, lambda: None)

            m.branch(_matches(m, case.pattern, subject, captures), matched, lambda: None)
    m.state = m.join([*ends, m.state])


@callbacks.covered
def _matches(m: Machine, pattern: ast.pattern, subject: Value, captures: Captures) -> Term:
    match pattern:
        case ast.MatchValue(value):
            return comparisons.equal(m, subject, m.evaluate(value), pattern)
        case ast.MatchSingleton(value):
            return comparisons.compare(m, ast.Is(), subject, v.constant(value), pattern)
        case ast.MatchAs(inner, name):
            if name:
                captures[name] = subject
            return _matches(m, inner, subject, captures) if inner else True
        case ast.MatchOr(options):
            return _first_of(m, [(option, subject, True) for option in options], captures)
    if isinstance(subject, v.Either):
        sides = [(pattern, subject.yes, subject.test), (pattern, subject.no, t.not_(subject.test))]
        return _first_of(m, sides, captures)
    return _destructure(m, pattern, subject, captures)


def _first_of(m: Machine, options: list[tuple[ast.pattern, Value, Term]], captures: Captures) -> Term:
    found: Term = False
    for pattern, subject, applies in reversed(options):
        own: Captures = {}
        test = t.and_(applies, _matches(m, pattern, subject, own))
        if test is not False:
            captures |= {name: s.choose(test, value, captures.get(name, value)) for name, value in own.items()}
        found = t.or_(test, found)
    return found


def _destructure(m: Machine, pattern: ast.pattern, subject: Value, captures: Captures) -> Term:
    items = heap.exact_items(m, subject) if not isinstance(subject, v.Container) or subject.kind == "list" else None
    match pattern:
        case ast.MatchSequence(parts) if items is not None and not any(isinstance(p, ast.MatchStar) for p in parts):
            pairs = zip(parts, items, strict=False)
            return len(parts) == len(items) and t.and_(*(_matches(m, *pair, captures) for pair in pairs))
        case ast.MatchSequence(parts) if isinstance(subject, v.Container | v.Tuple | v.Opaque):
            fixed = [part for part in parts if not isinstance(part, ast.MatchStar)]
            length = operators.size(m, subject, pattern)
            fits = t.eq(length, len(parts)) if len(fixed) == len(parts) else t.le(len(fixed), length)
            shape = heap.shape_of_items(m, heap.contents(m, subject)) if isinstance(subject, v.Container) else None
            m.release(subject)
            inner = [_matches(m, part, v.of_shape(shape), captures) for part in fixed]
            known = isinstance(subject, v.Tuple) or (isinstance(subject, v.Container) and subject.kind == "list")
            return t.and_(fits, *inner, known or t.variable(t.BOOL))
        case ast.MatchClass(cls, positional, names, keywords):
            kind = m.evaluate(cls)
            tests = [calls.is_instance(m, subject, kind)]
            if isinstance(kind, v.Library) and "." not in kind.name and len(positional) == 1:
                return t.and_(*tests, _matches(m, positional[0], subject, captures))
            if isinstance(subject, v.Instance | v.Record | v.Opaque) and not positional and tests[0] is not False:
                for name, part in zip(names, keywords, strict=True):
                    tests.append(_matches(m, part, m.get_attribute(subject, name, part), captures))
                return t.and_(*tests, not names or isinstance(subject, v.Record) or t.variable(t.BOOL))
            m.release(subject)
            return t.and_(*tests, not (positional or names) or t.variable(t.BOOL))
    if isinstance(subject, (*v.NUMBERS, v.Null, v.Str)):
        return False
    m.release(subject)
    callbacks.may_run(m, pattern, releasing.USE)
    return t.variable(t.BOOL)
