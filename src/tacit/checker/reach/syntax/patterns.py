"""The patterns of `match`."""

from __future__ import annotations

import ast
from typing import Any

from tacit.checker.reach.objects import fields, iteration, operators, subscripts, variables
from tacit.checker.reach.state.machine import Machine
from tacit.checker.reach.state.slots import ITEMS, KEYS
from tacit.checker.reach.state.values import EMPTY, Args, Atom, Cell, Lib, Scalar, Value, of, union
from tacit.checker.reach.syntax import conditions
from tacit.contracts.forecast import UNKNOWN


def split(m: Machine, pattern: ast.pattern, subject: Value) -> tuple[Value | None, Value | None]:
    """What of the subject may match, and what may not. None means that nothing can."""
    if type(pattern) is ast.MatchAs:
        return split(m, pattern.pattern, subject) if pattern.pattern else (subject, None)
    if type(pattern) is ast.MatchOr:
        halves = [split(m, each, subject) for each in pattern.patterns]
        matched = union(each or EMPTY for each, _ in halves)
        rest = subject.intersection(*(each or EMPTY for _, each in halves))
    else:
        answers = {atom: _matches(m, atom, pattern) for atom in subject}
        matched = frozenset(atom for atom in subject if answers[atom] is not False)
        rest = frozenset(atom for atom in subject if answers[atom] is not True)
    return (matched or None, rest or None) if subject else (subject, subject)


def _matches(m: Machine, atom: Atom, pattern: ast.pattern) -> bool | None:
    if type(pattern) is ast.MatchClass:
        answer = conditions.is_instance(m, atom, m.evaluate(pattern.cls))
        only_captures = all(type(each) is ast.MatchAs and not each.pattern for each in pattern.patterns)
        return None if answer and (pattern.kwd_patterns or not only_captures) else answer
    if type(pattern) is ast.MatchSingleton:
        return conditions.equals(atom, pattern.value)
    if type(pattern) is ast.MatchValue:
        return conditions.equals(atom, pattern.value.value) if type(pattern.value) is ast.Constant else None
    if type(atom) is Cell:
        other = ("dict",) if type(pattern) is ast.MatchSequence else ("list", "tuple")
        return False if atom.kind in ("classified", "set", *other) else None
    return None if type(atom) is Lib or (type(atom) is Scalar and atom.kind == "any") else False


def bind_pattern(m: Machine, pattern: Any, subject: Value) -> None:
    def part(inner: ast.pattern, value: Value) -> None:
        bind_pattern(m, inner, split(m, inner, value)[0] or EMPTY)

    match pattern:
        case ast.MatchValue(expected):
            operators.compare(m, subject, ast.Eq(), m.evaluate(expected), pattern)
        case ast.MatchAs(inner, name):
            if inner:
                bind_pattern(m, inner, subject)
            if name:
                variables.assign(m, name, subject, pattern)
        case ast.MatchStar(str(name)):
            variables.assign(m, name, subject, pattern)
        case ast.MatchOr(choices):
            m.each(choices, lambda choice: part(choice, subject))
        case ast.MatchSequence(parts):
            starred = [type(each) is ast.MatchStar for each in parts]
            for inner, value in zip(parts, iteration.unpack(m, subject, starred, pattern), strict=True):
                part(inner, value)
        case ast.MatchMapping(keys, parts, rest):
            for key, inner in zip(keys, parts, strict=True):
                part(inner, subscripts.get_item(m, subject, m.evaluate(key), pattern))
            if rest:
                slots = {ITEMS: EMPTY, KEYS: EMPTY} | subscripts.mapping_slots(m, subject, pattern)
                variables.assign(m, rest, m.make("dict", pattern, slots), pattern)
        case ast.MatchClass(cls, parts, names, named_parts):
            wanted = m.evaluate(cls)
            for index, inner in enumerate(parts):
                part(inner, _positional(m, subject, wanted, index, pattern))
            for name, inner in zip(names, named_parts, strict=True):
                part(inner, m.get_attribute(subject, name, pattern))


def _positional(m: Machine, subject: Value, wanted: Value, index: int, node: ast.AST) -> Value:
    def of_class(cls: Any) -> Value:
        if type(cls) is Lib and cls.path.startswith("builtins."):
            return subject
        name = fields.match_argument(m, cls, index) if type(cls) is Cell and cls.kind == "class" else UNKNOWN
        if type(name) is str:
            return m.get_attribute(subject, name, node)
        return m.call(of(Lib("unknown")), Args(subject), node)

    return m.each(wanted, of_class)
