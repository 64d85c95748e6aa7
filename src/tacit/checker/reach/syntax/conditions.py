"""Conditions: which branches can be taken, and what a variable can be inside them."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable
from typing import Any

from tacit.checker.reach.objects import contents, instances, lookup, operators, ordered, special_methods, variables
from tacit.checker.reach.rules import api_use
from tacit.checker.reach.state.machine import Machine
from tacit.checker.reach.state.slots import FUNCTION, KEYS, Part
from tacit.checker.reach.state.values import (
    BLOBS,
    BOOL,
    CALLABLES,
    CONTAINERS,
    EMPTY,
    SESSION,
    Atom,
    Cell,
    Handle,
    Lib,
    Record,
    Scalar,
    Value,
    cells,
    constant,
    join,
    literal,
    of,
    sole,
    union,
    whole_numbers,
)
from tacit.checker.reach.syntax import arguments

# The variables that an outcome narrows and the containers that it shows to be empty, or None if it is impossible.
Known = dict[str | Cell, Value] | None
_SCALAR_TYPES = frozenset({"str", "bytes", "int", "float", "bool", "complex", "NoneType"})
_ORDERS: dict[type, Callable[[int, int], bool]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
_NUMBERS = frozenset({"int", "float", "bool", "complex"})
_ABSTRACT = ("typing.", "collections.abc.", "numbers.")


class Test:
    """An evaluated condition."""

    __slots__ = ("if_false", "if_true", "value")

    def __init__(self, value: Value, if_true: Known, if_false: Known) -> None:
        self.value, self.if_true, self.if_false = value, if_true, if_false

    def outcomes(self) -> list[bool]:
        return [outcome for outcome, known in ((True, self.if_true), (False, self.if_false)) if known is not None]


def assume(m: Machine, test: Test, outcome: bool) -> None:
    known = test.if_true if outcome else test.if_false
    if known is None:
        m.store.live = False
        return
    for subject, value in known.items():
        if isinstance(subject, Cell):
            contents.clear(m, subject)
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
    if type(node) is ast.Call and type(node.func) is ast.Name and node.args:
        callee, args = m.evaluate(node.func), arguments.of_call(m, node)
        value = m.call(callee, args, node)
        if sole(callee) == Lib("builtins.isinstance"):
            return _divide(node.args[0], args.at(0), lambda atom: is_instance(m, atom, args.at(1)))
        if sole(callee) == Lib("builtins.hasattr"):
            return _divide(node.args[0], args.at(0), lambda atom: _has(m, atom, literal(args.at(1))))
        if sole(callee) == Lib("builtins.callable"):
            return _divide(node.args[0], args.at(0), _is_callable)
    else:
        value = m.evaluate(node)
    if truth:
        special_methods.truth(m, value, node)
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


def _truth(atom: Atom) -> bool | None:
    if type(atom) is Scalar:
        return bool(atom.value) if atom.is_constant else None
    if type(atom) is Lib:
        return False if atom.path == "typing.TYPE_CHECKING" else None
    return True if type(atom) is Handle or (type(atom) is Cell and atom.kind == "function") else None


def _connective(m: Machine, node: ast.BoolOp, truth: bool) -> Test:
    store, decisive = m.store, type(node.op) is ast.Or
    start, ends, value = len(store.trail), [], EMPTY
    carried: Known = {}
    can_decide, may_be_skipped = False, m.may_be_skipped
    if not store.live:
        return Test(EMPTY, {}, {})
    for part in node.values:
        last = part is node.values[-1]
        m.may_be_skipped |= can_decide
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
            carried = _still_known(m, carried, mark)
        if undecided is None:
            carried = None
            break
        carried |= undecided
        if not last:
            assume(m, result, not decisive)
    store.undo(start)
    m.may_be_skipped = may_be_skipped
    m.settle(ends)
    otherwise: Known = {} if can_decide else None
    return Test(value, otherwise, carried) if decisive else Test(value, carried, otherwise)


def _still_known(m: Machine, known: dict[str | Cell, Value], mark: int) -> dict[str | Cell, Value]:
    written = {key for key, _ in m.store.trail[mark:]}
    owners = {owner for owner, _ in written}
    return {
        subject: value
        for subject, value in known.items()
        if (subject not in owners if isinstance(subject, Cell) else written.isdisjoint(variables.keys(m, subject)))
    }


def _comparison(m: Machine, node: ast.Compare) -> Test:
    first = left = m.evaluate(node.left)
    value = EMPTY
    for op, part in zip(node.ops, node.comparators, strict=True):
        right = m.evaluate(part)
        value = join(value, operators.compare(m, left, op, right, node))
        left = right
    if len(node.ops) > 1 or value != BOOL:
        return Test(value, {}, {})
    other, bound = sole(right), literal(right)
    if type(op) in _ORDERS and type(bound) is int and (sized := _variable_in(m, node.left, "len")):
        return _divide(sized, variables.load(m, sized), lambda atom: _has_length(m, atom, _ORDERS[type(op)], bound))
    if type(op) in _ORDERS and type(bound) is int and first and len(numbers := whole_numbers(first)) == len(first):
        outcomes = {_ORDERS[type(op)](number, bound) for number in numbers}
        if len(outcomes) == 1:
            return _answer({}, None) if True in outcomes else _answer(None, {})
    if type(op) in (ast.Lt, ast.LtE, ast.Gt, ast.GtE):
        return Test(value, {}, {})
    if type(op) in (ast.In, ast.NotIn) and _is_absent(m, first, right):
        return _answer(None, {}) if type(op) is ast.In else _answer({}, None)
    if type(other) is Scalar and other.is_constant and type(op) not in (ast.In, ast.NotIn):
        result = _divide(node.left, first, lambda atom: equals(atom, other.value))
    elif type(other) in (Lib, Cell) and (subject := _variable_in(m, node.left, "type")):
        result = _divide(subject, variables.load(m, subject), lambda atom: _has_type(m, atom, other))
    else:
        return Test(value, {}, {})
    return result if type(op) in (ast.Is, ast.Eq, ast.In) else _answer(result.if_false, result.if_true)


def _variable_in(m: Machine, node: ast.expr, builtin: str) -> ast.Name | None:
    """The `x` of `len(x)` or `type(x)`, which may be spelled `x.__class__`."""
    match node:
        case ast.Call(function, [ast.Name() as name]) if variables.library_path(m, function) == f"builtins.{builtin}":
            return name
        case ast.Attribute(ast.Name() as name, "__class__") if builtin == "type":
            return name
    return None


def _has_length(m: Machine, atom: Atom, compare: Callable[[int, int], bool], bound: int) -> bool | None:
    answers = {compare(len(parts), bound) for parts in ordered.variants(m, atom) or ()}
    return answers.pop() if len(answers) == 1 and not m.store.get(SESSION, Part.SKIPPED_CALLS) else None


def _is_absent(m: Machine, key: Value, mapping: Value) -> bool:
    """Whether a text is certain to be no key of a dict."""
    dicts = [cell for cell in cells(mapping, "dict") if not (cell.custom or m.store.get(cell, FUNCTION))]
    if (
        not dicts
        or m.store.get(SESSION, Part.SKIPPED_CALLS)
        or len(dicts) < len(mapping)
        or type(text := literal(key)) is not str
    ):
        return False
    keys = union(m.store.get(cell, KEYS) for cell in dicts)
    return bool(keys) and all(type(known := literal(of(each))) is str and known != text for each in keys)


def _has_type(m: Machine, atom: Atom, cls: Any) -> bool | None:
    answer = is_instance(m, atom, of(cls))
    has_subclasses = type(atom) is Cell and atom.kind != "classified"
    return None if answer and (has_subclasses or (type(atom) is Scalar and atom.kind == "bool")) else answer


def equals(atom: Atom, value: Any) -> bool | None:
    if type(atom) is Scalar and atom.is_constant:
        return atom.value == value if type(atom.value) is type(value) or None in (value, atom.value) else None
    if value is not None:
        return None
    unsure = (
        atom.kind in BLOBS if type(atom) is Cell else type(atom) is Lib or (type(atom) is Scalar and atom.kind == "any")
    )
    return None if unsure else False


def _is_callable(atom: Atom) -> bool | None:
    return False if type(atom) in (Handle, Record) or (type(atom) is Cell and atom.kind == "classified") else None


def _has(m: Machine, atom: Atom, name: Any) -> bool | None:
    if type(name) is not str:
        return None
    if isinstance(atom, Handle | Record):
        return None if name.startswith("__") else name in api_use.members(m, atom)
    if type(atom) is Scalar and atom.kind in ("str", "NoneType"):
        return hasattr("" if atom.kind == "str" else None, name)
    if type(atom) is Cell and atom.kind == "classified" and not name.startswith("__"):
        return name in ("map", "flat_map", "zip")
    known = instances.attribute_names(m, atom)
    return False if known is not None and name not in known and not name.startswith("__") else None


def is_instance(m: Machine, atom: Atom, wanted: Value) -> bool | None:
    """True or False where that is certain."""
    answers = set()
    for cls in wanted:
        if type(cls) is Cell and cls.kind == "tuple":
            parts = [is_instance(m, atom, part) for part in ordered.positions(m, of(cls)) or [EMPTY]]
            answers.add(True if any(parts) else None if None in parts else False)
        else:
            answers.add(_is_instance(m, atom, cls))
    answer = answers.pop() if len(answers) == 1 else None
    if answer is None and m.vaults and atom.kind != "any" and atom.kind not in BLOBS:
        m.has_untold_types = True
    return answer


def _is_instance(m: Machine, atom: Atom, cls: Any) -> bool | None:
    kind = atom.kind
    is_custom = type(atom) is Cell and atom.custom
    if type(cls) is Cell:
        if cls.kind != "class" or cls.info.is_open:
            return None
        if type(atom) is Cell and atom.custom:
            return lookup.is_instance(m, atom, cls)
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
    if module != "builtins" or name == "object" or is_custom or kind in BLOBS or kind in ("any", "library"):
        return None
    if kind in _SCALAR_TYPES:
        return kind == name or (kind, name) == ("bool", "int") or (None if (kind, name) == ("int", "bool") else False)
    if kind == "number":
        return None if name in _NUMBERS else False
    if kind in ("list", "set", "dict") and name in CONTAINERS and name != kind:
        return False
    return False if name in _SCALAR_TYPES and (kind in CONTAINERS or kind in CALLABLES or kind == "path") else None
