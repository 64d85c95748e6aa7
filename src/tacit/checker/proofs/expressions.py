"""Expressions, in Python's order of evaluation."""

from __future__ import annotations

import ast
import builtins
from typing import Any

from tacit.checker.proofs import (
    arithmetic,
    containers,
    definitions,
    escape,
    functions,
    heap,
    iteration,
    linear,
    objects,
    operators,
    refined,
    statements,
    typehints,
)
from tacit.checker.proofs import state as s
from tacit.checker.proofs import terms as t
from tacit.checker.proofs import values as v
from tacit.checker.proofs.machine import Machine
from tacit.checker.proofs.terms import Term
from tacit.checker.proofs.values import Value


def preloaded(m: Machine, name: str) -> Value | None:
    api = m.world.api
    if name in api.functions:
        return v.ApiFunction(api.functions[name])
    if name == "Annotated":
        return v.Library("typing.Annotated")
    if name in api.names():
        return v.Library(f"tacit.{name}")
    return v.Library(name) if hasattr(builtins, name) else None


def lookup(m: Machine, name: str) -> Value | None:
    """None if the name is not bound."""
    key = m.frame.key(name)
    if key[0] == s.GLOBALS and m.frame.sealed:
        return preloaded(m, name)
    found = m.state.store.get(key)
    if found is None and m.frame.kind == "class":
        key = (s.GLOBALS, name)
        found = m.state.store.get(key)
    if found is None:
        return preloaded(m, name) if key[0] == s.GLOBALS else m.session.refined.get(name)
    return m.narrow(found) if isinstance(found, v.Either) else found


def library_name(m: Machine, node: ast.expr) -> str:
    """The dotted name of the library's thing that the expression names outright, or ""."""
    if isinstance(node, ast.Attribute):
        return (base := library_name(m, node.value)) and f"{base}.{node.attr}"
    found = lookup(m, node.id) if isinstance(node, ast.Name) else None
    return found.name if isinstance(found, v.Library) else ""


def test(m: Machine, node: ast.expr) -> Term:
    match node:
        case ast.UnaryOp(ast.Not(), operand):
            found = t.not_(test(m, operand))
        case ast.BoolOp(op, operands):
            found = _connect(m, isinstance(op, ast.Or), operands)
        case _:
            return operators.truth(m, evaluate(m, node), node)
    escape.fall_back(m, node)
    return found


def _connect(m: Machine, decisive: bool, operands: list[ast.expr]) -> Term:
    first = test(m, operands[0])
    if len(operands) == 1:
        return first
    undecided = t.not_(first) if decisive else first
    found = m.branch(undecided, lambda: v.Bool(_connect(m, decisive, operands[1:])), lambda: v.Bool(decisive))
    return found.term if isinstance(found, v.Bool) else False


def evaluate(m: Machine, node: ast.expr, callee: bool = False) -> Value:
    if m.state.dead:
        return v.opaque()
    m.step()
    value = _evaluate(m, node)
    if not callee and isinstance(value, v.Function | v.Partial):
        refined.check_mention(m, value, node)
    if m.calls.indirect:
        escape.fall_back(m, node)
    return value


def _evaluate(m: Machine, node: ast.expr) -> Value:
    match node:
        case ast.Constant(value):
            return v.constant(value)
        case ast.Name(name):
            return lookup(m, name) or v.opaque()
        case ast.Call():
            return functions.evaluate_call(m, node)
        case ast.Attribute(base, name):
            return objects.load_attribute(m, evaluate(m, base, callee=True), name, node)
        case ast.BinOp(left, op, right):
            return arithmetic.binary(m, op, evaluate(m, left), evaluate(m, right), node)
        case ast.Compare(left, ops, others):
            return _chain(m, evaluate(m, left), list(zip(ops, others, strict=True)), node)
        case ast.UnaryOp(ast.Not()):
            return v.Bool(test(m, node))
        case ast.UnaryOp(op, operand):
            return arithmetic.unary(m, op, evaluate(m, operand), node)
        case ast.BoolOp(op, operands):
            return _short_circuit(m, isinstance(op, ast.Or), operands)
        case ast.IfExp(condition, body, orelse):
            return m.branch(test(m, condition), lambda: evaluate(m, body), lambda: evaluate(m, orelse))
        case ast.Subscript(base, index):
            return _subscript(m, evaluate(m, base), index, node)
        case ast.JoinedStr(parts):
            text: Term = ""
            for part in parts:
                text = t.concat(text, _formatted(m, part))
            return v.Str(text)
        case ast.Tuple(items) if not any(isinstance(item, ast.Starred) for item in items):
            return v.Tuple(tuple(evaluate(m, item) for item in items))
        case ast.List(items) | ast.Set(items) | ast.Tuple(items):
            return _display(m, node, items)
        case ast.Dict(keys, values):
            return _dictionary(m, node, keys, values)
        case ast.ListComp() | ast.SetComp() | ast.DictComp():
            return _comprehension(m, node)
        case ast.GeneratorExp(_, [first, *_]):
            functions.capture(m.frame)
            snippet = None if m.foreign else m.snippet
            return v.Lazy(t.new_object(), "expression", (node, m.frame, evaluate(m, first.iter), snippet))
        case ast.Lambda():
            return definitions.define(m, node)
        case ast.NamedExpr(target, value):
            found = evaluate(m, value)
            statements.assign(m, target, found)
            return found
        case ast.Yield(value):
            _yield(m, evaluate(m, value) if value else v.NULL, node)
        case ast.YieldFrom(value):
            iteration.iterate(m, evaluate(m, value), lambda item: _yield(m, item, node), node)
        case _:
            for child in ast.iter_child_nodes(node):
                if isinstance(child, ast.expr):
                    escape.release(m, evaluate(m, child))
    return v.opaque()


def _yield(m: Machine, value: Value, node: ast.AST) -> None:
    m.may_raise()
    if m.on_yield:
        m.on_yield(value)
    else:
        escape.release(m, value)


def _chain(m: Machine, left: Value, steps: list[tuple[ast.cmpop, ast.expr]], node: ast.AST) -> Value:
    op, operand = steps[0]
    right = evaluate(m, operand)
    holds = operators.compare(m, op, left, right, node)
    if len(steps) == 1:
        return v.Bool(holds)
    return m.branch(holds, lambda: _chain(m, right, steps[1:], node), lambda: v.FALSE)


def _short_circuit(m: Machine, decisive: bool, operands: list[ast.expr]) -> Value:
    first = evaluate(m, operands[0])
    if len(operands) == 1:
        return first
    true = operators.truth(m, first, operands[0])

    def settled() -> Value:
        return v.Bool(decisive) if isinstance(first, v.Bool) else m.narrow(first)

    return m.branch(t.not_(true) if decisive else true, lambda: _short_circuit(m, decisive, operands[1:]), settled)


def bounds_of(m: Machine, index: ast.Slice) -> list[Value]:
    bounds = [evaluate(m, part) if part else v.NULL for part in (index.lower, index.upper, index.step)]
    for bound in bounds:
        escape.expose(m, bound, index)
    return bounds


def _subscript(m: Machine, target: Value, index: ast.expr, node: ast.AST) -> Value:
    if isinstance(index, ast.Slice):
        return containers.slice_of(m, target, bounds_of(m, index), node)
    if isinstance(target, v.Library | v.Hint) and typehints.is_generic(target):
        return typehints.subscripted(m, target, index)
    return containers.read(m, target, evaluate(m, index), node)


def _formatted(m: Machine, part: ast.expr) -> Term:
    if not isinstance(part, ast.FormattedValue):
        return str(getattr(part, "value", ""))
    value = evaluate(m, part.value)
    if part.format_spec is None and part.conversion in (-1, ord("s")):
        text = operators.as_text(m, value, part)
    else:
        evaluate(m, part.format_spec or ast.Constant(None))
        escape.expose(m, value, part)
        text = v.any_str(int(isinstance(value, v.NUMBERS) or part.format_spec is None)).term
    if not isinstance(value, v.Str | v.Int) or part.format_spec:
        m.may_raise()
    escape.fall_back(m, part)
    return text


def _display(m: Machine, node: ast.expr, items: list[ast.expr]) -> Value:
    if any(isinstance(item, ast.Starred) for item in items):
        box = heap.new_box(m, "list", v.EMPTY)
        for item in items:
            starred = isinstance(item, ast.Starred)
            value = evaluate(m, item.value if isinstance(item, ast.Starred) else item)
            containers.mutate(m, box, "extend" if starred else "append", [value], node)
            escape.fall_back(m, item)
    else:
        found = tuple(evaluate(m, item) for item in items)
        linear.forbid(m, v.Tuple(found), node, "stored in a container")
        held = v.Contents(found)
        box = heap.new_box(m, "list", held if len(found) <= heap.MAX_EXACT else heap.unordered(held), len(found))
    if isinstance(node, ast.Set):
        return as_set(m, box)
    return as_tuple(m, box) if isinstance(node, ast.Tuple) else box


def as_tuple(m: Machine, box: v.Box) -> Value:
    items = containers.exact_items(m, box)
    return v.Box(box.term, box.kind, frozen=True) if items is None else v.Tuple(items)


def as_set(m: Machine, box: v.Box) -> v.Box:
    held, length = heap.contents(m, box), heap.stored_length(m, box.term)
    escape.expose(m, held, m.statement)
    known = [v.literal(item) for item in held.exact or ()]
    if held.exact is not None and v.NOT_CONSTANT not in known:
        distinct: dict[Any, Value] = {}
        for key, item in zip(known, held.exact, strict=True):
            distinct.setdefault(key, item)
        return heap.new_box(m, "set", v.Contents(tuple(distinct.values())))
    return heap.new_box(m, "set", heap.unordered(held), heap.any_length(m, t.minimum(length, 1), length))


def _dictionary(m: Machine, node: ast.expr, keys: list[ast.expr | None], values: list[ast.expr]) -> Value:
    box = heap.new_box(m, "dict", v.EMPTY)
    for key, value in zip(keys, values, strict=True):
        if key:
            containers.write(m, box, evaluate(m, key), evaluate(m, value), node)
        else:
            update(m, box, evaluate(m, value), node)
    return box


def update(m: Machine, box: v.Box, other: Value, node: ast.AST) -> None:
    """Write the items of another dict, or a series of pairs."""

    def write(pair: Value) -> None:
        key, value = statements.unpack(m, pair, 2, node)
        containers.write(m, box, key, value, node)

    if isinstance(other, v.Box) and heap.is_mapping(other):
        iteration.iterate(m, v.Lazy(t.new_object(), "view", (other, v.Str("items"))), write, node)
    elif isinstance(other, v.Box | v.Lazy | v.Tuple):
        iteration.iterate(m, other, write, node)
    else:
        containers.mutate(m, box, "update", [other], node)


def _comprehension(m: Machine, node: ast.ListComp | ast.SetComp | ast.DictComp) -> Value:
    source = evaluate(m, node.generators[0].iter)
    box = heap.new_box(m, "dict" if isinstance(node, ast.DictComp) else "list", v.EMPTY)

    def emit() -> None:
        if isinstance(node, ast.DictComp):
            containers.write(m, box, evaluate(m, node.key), evaluate(m, node.value), node)
        else:
            iteration.append(m, box, evaluate(m, node.elt), node)

    iteration.comprehend(m, node, source, emit)
    return as_set(m, box) if isinstance(node, ast.SetComp) else box
