"""Expressions, in Python's order of evaluation."""

from __future__ import annotations

import ast

from tacit.checker.proofs.logic import terms as t
from tacit.checker.proofs.logic.terms import Term
from tacit.checker.proofs.objects import arithmetic, comparisons, containers, iteration, operators
from tacit.checker.proofs.predicates import typehints
from tacit.checker.proofs.state import heap, linear, names
from tacit.checker.proofs.state import store as s
from tacit.checker.proofs.state import values as v
from tacit.checker.proofs.state.machine import Machine
from tacit.checker.proofs.state.values import Arguments, Value
from tacit.checker.proofs.syntax import definitions
from tacit.checker.proofs.unfollowed import callbacks


@callbacks.covered
def test(m: Machine, node: ast.expr) -> Term:
    match node:
        case ast.UnaryOp(ast.Not(), operand):
            found = t.not_(test(m, operand))
        case ast.BoolOp(op, operands):
            found = _connect(m, isinstance(op, ast.Or), operands)
        case _:
            found = operators.truth(m, evaluate(m, node), node)
    return found


def _connect(m: Machine, decisive: bool, operands: list[ast.expr]) -> Term:
    first = test(m, operands[0])
    if len(operands) == 1:
        return first
    undecided = t.not_(first) if decisive else first
    found = m.branch(undecided, lambda: v.Bool(_connect(m, decisive, operands[1:])), lambda: v.Bool(decisive))
    return found.term if isinstance(found, v.Bool) else False


@callbacks.covered
def evaluate(m: Machine, node: ast.expr, callee: bool = False) -> Value:
    if m.state.dead:
        return v.opaque()
    m.step()
    value = _evaluate(m, node)
    if not callee and isinstance(value, v.Function | v.Partial):
        typehints.check_mention(m, value, node)
    return value if type(node) is ast.Name else _bounded(m, value)


def _bounded(m: Machine, value: Value) -> Value:
    """No step may cost more than a constant, or the limit on steps would not limit time and memory."""
    if isinstance(value, v.Int | v.Bool) and (name := t.named(value.term)) is not value.term:
        return type(value)(name)
    if isinstance(value, v.Real) and (name := t.named(value.term)) is not value.term:
        return v.Real(name, t.named(value.whole), t.named(value.nan))
    if isinstance(value, v.Tuple | v.Partial | v.Lazy | v.Hint) and v.is_huge(value):
        m.release(value)
        return v.opaque()
    return value


def _evaluate(m: Machine, node: ast.expr) -> Value:
    match node:
        case ast.Constant(value):
            return v.constant(value)
        case ast.Name(name):
            return names.lookup(m, name) or v.opaque()
        case ast.Call():
            return evaluate_call(m, node)
        case ast.Attribute(base, name):
            return m.get_attribute(evaluate(m, base, callee=True), name, node)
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
            names.capture(m.frame)
            snippet = None if m.foreign else m.snippet
            return v.Lazy(t.new_object(), "expression", (node, m.frame, evaluate(m, first.iter), snippet))
        case ast.Lambda():
            return definitions.define_function(m, node)
        case ast.NamedExpr(target, value):
            found = evaluate(m, value)
            m.assign(target, found)
            return found
        case ast.Yield(value):
            _yield(m, evaluate(m, value) if value else v.NULL, node)
        case ast.YieldFrom(value):
            m.iterate(evaluate(m, value), lambda item: _yield(m, item, node), node)
        case _:
            for child in ast.iter_child_nodes(node):
                if isinstance(child, ast.expr):
                    m.release(evaluate(m, child))
    return v.opaque()


def _yield(m: Machine, value: Value, node: ast.AST) -> None:
    m.may_raise()
    if m.on_yield:
        m.on_yield(value)
    else:
        m.release(value)


def _chain(m: Machine, left: Value, steps: list[tuple[ast.cmpop, ast.expr]], node: ast.AST) -> Value:
    op, operand = steps[0]
    right = evaluate(m, operand)
    holds = comparisons.compare(m, op, left, right, node)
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
        callbacks.looked_at(m, bound, index)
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
        callbacks.looked_at(m, value, part)
        text = v.any_str(int(isinstance(value, v.NUMBERS) or part.format_spec is None)).term
    if not isinstance(value, v.Str | v.Int) or part.format_spec:
        m.may_raise()
    return text


def _display(m: Machine, node: ast.expr, items: list[ast.expr]) -> Value:
    if any(isinstance(item, ast.Starred) for item in items):
        box = heap.new_box(m, "list", v.EMPTY)
        for item in items:
            starred = isinstance(item, ast.Starred)
            value = evaluate(m, item.value if isinstance(item, ast.Starred) else item)
            containers.mutate(m, box, "extend" if starred else "append", [value], item if starred else node)
    else:
        found = tuple(evaluate(m, item) for item in items)
        linear.forbid(m, v.Tuple(found), node, "stored in a container")
        held = v.Contents(found)
        box = heap.new_box(m, "list", held if len(found) <= heap.MAX_EXACT else heap.unordered(held), len(found))
    if isinstance(node, ast.Set):
        return containers.as_set(m, box)
    return containers.as_tuple(m, box) if isinstance(node, ast.Tuple) else box


def _dictionary(m: Machine, node: ast.expr, keys: list[ast.expr | None], values: list[ast.expr]) -> Value:
    box = heap.new_box(m, "dict", v.EMPTY)
    for key, value in zip(keys, values, strict=True):
        if key:
            containers.write(m, box, evaluate(m, key), evaluate(m, value), node)
        else:
            iteration.update(m, box, evaluate(m, value), node)
    return box


def _comprehension(m: Machine, node: ast.ListComp | ast.SetComp | ast.DictComp) -> Value:
    source = evaluate(m, node.generators[0].iter)
    box = heap.new_box(m, "dict" if isinstance(node, ast.DictComp) else "list", v.EMPTY)

    def emit() -> None:
        if isinstance(node, ast.DictComp):
            containers.write(m, box, evaluate(m, node.key), evaluate(m, node.value), node)
        else:
            iteration.append(m, box, evaluate(m, node.elt), node)

    iteration.comprehend(m, node, source, emit)
    return containers.as_set(m, box) if isinstance(node, ast.SetComp) else box


def evaluate_call(m: Machine, node: ast.Call) -> Value:
    if not isinstance(node.func, ast.Attribute):
        callee = evaluate(m, node.func, callee=True)
        return m.call(callee, _arguments(m, node), node)
    attribute = node.func

    def method(receiver: Value) -> Value:
        if isinstance(receiver, v.Opaque):
            return v.Method(receiver, attribute.attr)
        return m.get_attribute(receiver, attribute.attr, attribute)

    callee = m.each_case(evaluate(m, attribute.value, callee=True), method)
    return m.call(callee, _arguments(m, node), node)


def _arguments(m: Machine, node: ast.Call) -> Arguments:
    args = Arguments([], {}, named=any(each.arg is None for each in node.keywords))
    for each in node.args:
        found: tuple[Value, ...] | None
        if isinstance(each, ast.Starred):
            value = evaluate(m, each.value)
            value = value if isinstance(value, v.Tuple) else m.collect(value, each)
            found = heap.exact_items(m, value)
        else:
            found = (value := evaluate(m, each),)
        if found is None or args.open:
            args.open = True
            m.release(value)
        else:
            args.positional += found
    for keyword in node.keywords:
        value = evaluate(m, keyword.value)
        if keyword.arg:
            args.keywords[keyword.arg] = value
            continue
        names = heap.exact_items(m, value)
        given = heap.contents(m, value, s.VALUES).exact if isinstance(value, v.Container) else None
        if names is None or given is None or not all(isinstance(v.literal(name), str) for name in names):
            args.open = True
            m.release(value)
        else:
            args.keywords |= {v.literal(name): item for name, item in zip(names, given, strict=True)}
    return args
