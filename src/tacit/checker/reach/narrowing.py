"""Conditions and patterns: which branches can be taken, and what a variable can be inside them."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import Any

from tacit.checker.reach import (
    attributes,
    classes,
    containers,
    expressions,
    functions,
    handles,
    iteration,
    operators,
    protocols,
    variables,
)
from tacit.checker.reach.machine import Machine
from tacit.checker.reach.values import (
    BLOBS,
    BOOL,
    CALLABLES,
    CONTAINERS,
    EMPTY,
    ITEMS,
    KEYS,
    Args,
    Cell,
    Handle,
    Lib,
    Record,
    Scalar,
    Value,
    constant,
    join,
    literal,
    of,
    sole,
    union,
)
from tacit.contracts.forecast import UNKNOWN

# The variables that an outcome narrows and the containers that it shows to be empty, or None if it is impossible.
Known = dict[str | Cell, Value] | None
_SCALAR_TYPES = frozenset({"str", "bytes", "int", "float", "bool", "complex", "NoneType"})
_NUMBERS = frozenset({"int", "float", "bool", "complex"})
_ABSTRACT = ("typing.", "collections.abc.", "numbers.")


class Test:
    """An evaluated condition."""

    __slots__ = ("if_false", "if_true", "value")

    def __init__(self, value: Value, if_true: Known, if_false: Known) -> None:
        self.value, self.if_true, self.if_false = value, if_true, if_false


def assume(m: Machine, test: Test, outcome: bool) -> None:
    known = test.if_true if outcome else test.if_false
    if known is None:
        m.store.live = False
        return
    for subject, value in known.items():
        if isinstance(subject, Cell):
            containers.clear(m, subject)
        else:
            variables.assign(m, subject, value, None)


def test(m: Machine, node: ast.expr, *, truth: bool = True) -> Test:
    """Evaluate an expression. With `truth`, Python goes on to ask for its truth value."""
    if type(node) is ast.UnaryOp and type(node.op) is ast.Not:
        inner = test(m, node.operand)
        return _answer(inner.if_false, inner.if_true)
    if type(node) is ast.BoolOp:
        return _connective(m, node, truth)
    if type(node) is ast.Compare:
        return _comparison(m, node)
    if (
        type(node) is ast.Call
        and type(node.func) is ast.Name
        and node.func.id in ("isinstance", "hasattr", "callable")
        and node.args
    ):
        callee, args = expressions.evaluate(m, node.func), expressions.arguments(m, node)
        value = functions.call(m, callee, args, node)
        if sole(callee) == Lib("builtins.isinstance"):
            return _divide(node.args[0], args.at(0), lambda atom: is_instance(m, atom, args.at(1)))
        if sole(callee) == Lib("builtins.hasattr"):
            return _divide(node.args[0], args.at(0), lambda atom: _has(m, atom, literal(args.at(1))))
        if sole(callee) == Lib("builtins.callable"):
            return _divide(node.args[0], args.at(0), _is_callable)
    else:
        value = expressions.evaluate(m, node)
    if truth:
        protocols.truth(m, value, node)
    result = _divide(node, value, _truth)
    result.value = value
    if type(only := sole(value)) is Cell and only.kind in CONTAINERS and not only.custom:
        result.if_false = {only: EMPTY}
    return result


def _answer(if_true: Known, if_false: Known) -> Test:
    return Test(BOOL if (if_true is None) == (if_false is None) else constant(if_false is None), if_true, if_false)


def _divide(node: ast.expr, value: Value, holds: Callable[[Any], bool | None]) -> Test:
    yes, no = [], []
    for atom in value:
        answer = holds(atom)
        if answer is not False:
            yes.append(atom)
        if answer is not True:
            no.append(atom)
    named = node.target if type(node) is ast.NamedExpr else node

    def known(atoms: list[Any]) -> Known:
        if len(atoms) == len(value):
            return {}
        return None if not atoms else {named.id: frozenset(atoms)} if type(named) is ast.Name else {}

    return _answer(known(yes), known(no))


def _truth(atom: Any) -> bool | None:
    if type(atom) is Scalar:
        return bool(atom.value) if atom.is_constant else None
    return True if type(atom) is Handle or (type(atom) is Cell and atom.kind == "function") else None


def _connective(m: Machine, node: ast.BoolOp, truth: bool) -> Test:
    store, decisive = m.store, type(node.op) is ast.Or
    start, ends, value = len(store.trail), [], EMPTY
    carried: Known = {}
    can_decide = False
    if not store.live:
        return Test(EMPTY, {}, {})
    for part in node.values:
        last = part is node.values[-1]
        mark = len(store.trail)
        result = test(m, part, truth=truth or not last)
        if not store.live or carried is None:
            carried = None
            break
        decided, undecided = (result.if_true, result.if_false) if decisive else (result.if_false, result.if_true)
        can_decide |= decided is not None
        if last or decided is not None:
            ends.append(store.since(start))
            value = join(value, frozenset(atom for atom in result.value if last or _truth(atom) is not (not decisive)))
        if len(store.trail) > mark:  # what this part changes is no longer what an earlier part found
            written = {owner_or_slot for key, _ in store.trail[mark:] for owner_or_slot in key}
            carried = {name: each for name, each in carried.items() if written.isdisjoint((name, "$content"))}
        if undecided is None:
            carried = None
            break
        carried |= undecided
        if not last:
            assume(m, result, not decisive)
    store.undo(start)
    m.settle(ends)
    otherwise: Known = {} if can_decide else None
    return Test(value, otherwise, carried) if decisive else Test(value, carried, otherwise)


def _comparison(m: Machine, node: ast.Compare) -> Test:
    first = left = expressions.evaluate(m, node.left)
    value = EMPTY
    for op, part in zip(node.ops, node.comparators, strict=True):
        right = expressions.evaluate(m, part)
        value = join(value, operators.compare(m, left, op, right, node))
        left = right
    if len(node.ops) > 1 or value != BOOL or type(op) in (ast.Lt, ast.LtE, ast.Gt, ast.GtE):
        return Test(value, {}, {})
    other = sole(right)
    if type(other) is Scalar and other.is_constant and type(op) not in (ast.In, ast.NotIn):
        result = _divide(node.left, first, lambda atom: _equals(atom, other.value))
    elif _is_type_call(node.left) and type(other) in (Lib, Cell):
        subject = node.left.args[0]  # type: ignore[attr-defined]
        result = _divide(subject, variables.load(m, subject), lambda atom: _has_type(m, atom, other))
    else:
        return Test(value, {}, {})
    return result if type(op) in (ast.Is, ast.Eq, ast.In) else _answer(result.if_false, result.if_true)


def _is_type_call(node: ast.expr) -> bool:
    match node:
        case ast.Call(ast.Name("type"), [ast.Name()]):
            return True
    return False


def _has_type(m: Machine, atom: Any, cls: Any) -> bool | None:
    answer = is_instance(m, atom, of(cls))
    has_subclasses = type(atom) is Cell and atom.kind != "classified"
    return None if answer and (has_subclasses or (type(atom) is Scalar and atom.kind == "bool")) else answer


def _equals(atom: Any, value: Any) -> bool | None:
    if type(atom) is Scalar and atom.is_constant:
        return atom.value == value if type(atom.value) is type(value) or None in (value, atom.value) else None
    if value is not None:
        return None
    unsure = (
        atom.kind in BLOBS if type(atom) is Cell else type(atom) is Lib or (type(atom) is Scalar and atom.kind == "any")
    )
    return None if unsure else False


def _is_callable(atom: Any) -> bool | None:
    return False if type(atom) in (Handle, Record) or (type(atom) is Cell and atom.kind == "classified") else None


def _has(m: Machine, atom: Any, name: Any) -> bool | None:
    if type(name) is not str:
        return None
    if type(atom) in (Handle, Record):
        return None if name.startswith("__") else name in handles.members(m, atom)
    if type(atom) is Scalar and atom.kind in ("str", "NoneType"):
        return hasattr("" if atom.kind == "str" else None, name)
    if type(atom) is Cell and atom.kind == "classified" and not name.startswith("__"):
        return name in ("map", "flat_map", "zip")
    return None


def is_instance(m: Machine, atom: Any, wanted: Value) -> bool | None:
    """True or False where that is certain."""
    answers = set()
    for cls in wanted:
        if type(cls) is Cell and cls.kind == "tuple":
            parts = [is_instance(m, atom, part) for part in containers.positions(m, of(cls)) or [EMPTY]]
            answers.add(True if any(parts) else None if None in parts else False)
        else:
            answers.add(_is_instance(m, atom, cls))
    return answers.pop() if len(answers) == 1 else None


def _is_instance(m: Machine, atom: Any, cls: Any) -> bool | None:
    kind = atom.kind if type(atom) in (Cell, Scalar) else ""
    is_custom = type(atom) is Cell and atom.custom
    if type(cls) is Cell:
        if cls.kind != "class" or cls.detail.is_open:
            return None
        if is_custom:
            return classes.is_instance(m, atom, cls)
        return None if kind in BLOBS or kind == "any" or type(atom) is Lib else False
    if type(cls) is not Lib:
        return None
    module, _, name = cls.path.rpartition(".")
    if module == "tacit" and (name == "Classified" or name in m.api.handles):
        return kind == "classified" if name == "Classified" else type(atom) is Handle and atom.type == name
    if type(atom) in (Handle, Record) or kind == "classified":
        if module == "tacit":
            return type(atom) is Record and atom.name == name
        return None if name == "object" or cls.path.startswith(_ABSTRACT) else False
    if kind == "str" and module in ("pathlib", "enum"):
        return False
    if module != "builtins" or name == "object" or is_custom or kind in BLOBS or kind in ("any", ""):
        return None
    if kind in _SCALAR_TYPES:
        return kind == name or (kind, name) == ("bool", "int") or (None if (kind, name) == ("int", "bool") else False)
    if kind == "number":
        return None if name in _NUMBERS else False
    return False if name in _SCALAR_TYPES and (kind in CONTAINERS or kind in CALLABLES) else None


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


def _matches(m: Machine, atom: Any, pattern: ast.pattern) -> bool | None:
    if type(pattern) is ast.MatchClass:
        answer = is_instance(m, atom, expressions.evaluate(m, pattern.cls))
        only_captures = all(type(each) is ast.MatchAs and not each.pattern for each in pattern.patterns)
        return None if answer and (pattern.kwd_patterns or not only_captures) else answer
    if type(pattern) is ast.MatchSingleton:
        return _equals(atom, pattern.value)
    if type(pattern) is ast.MatchValue:
        return _equals(atom, pattern.value.value) if type(pattern.value) is ast.Constant else None
    if type(atom) is Cell:
        other = ("dict",) if type(pattern) is ast.MatchSequence else ("list", "tuple")
        return False if atom.kind in ("classified", "set", *other) else None
    return None if type(atom) is Lib or (type(atom) is Scalar and atom.kind == "any") else False


def bind_pattern(m: Machine, pattern: Any, subject: Value) -> None:
    def part(inner: ast.pattern, value: Value) -> None:
        bind_pattern(m, inner, split(m, inner, value)[0] or EMPTY)

    match pattern:
        case ast.MatchValue(expected):
            operators.compare(m, subject, ast.Eq(), expressions.evaluate(m, expected), pattern)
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
                part(inner, containers.get_item(m, subject, expressions.evaluate(m, key), pattern))
            if rest:
                slots = {ITEMS: EMPTY, KEYS: EMPTY} | containers.mapping_slots(m, subject, pattern)
                variables.assign(m, rest, m.make("dict", pattern, slots), pattern)
        case ast.MatchClass(cls, parts, names, named_parts):
            wanted = expressions.evaluate(m, cls)
            for index, inner in enumerate(parts):
                part(inner, _positional(m, subject, wanted, index, pattern))
            for name, inner in zip(names, named_parts, strict=True):
                part(inner, attributes.get(m, subject, name, pattern))


def _positional(m: Machine, subject: Value, wanted: Value, index: int, node: ast.AST) -> Value:
    def of_class(cls: Any) -> Value:
        if type(cls) is Lib and cls.path.startswith("builtins."):
            return subject
        name = classes.match_argument(m, cls, index) if type(cls) is Cell and cls.kind == "class" else UNKNOWN
        if type(name) is str:
            return attributes.get(m, subject, name, node)
        return functions.call(m, of(Lib("unknown")), Args(subject), node)

    return m.each(wanted, of_class)
