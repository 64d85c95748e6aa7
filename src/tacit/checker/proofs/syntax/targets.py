"""Assigning to a target, updating it in place, and deleting it."""

from __future__ import annotations

import ast

from tacit.checker.proofs.dispatch import attributes
from tacit.checker.proofs.logic import terms as t
from tacit.checker.proofs.objects import arithmetic, containers, iteration
from tacit.checker.proofs.state import heap, linear, names
from tacit.checker.proofs.state import values as v
from tacit.checker.proofs.state.machine import Machine
from tacit.checker.proofs.state.values import Value
from tacit.checker.proofs.syntax import expressions
from tacit.checker.proofs.unfollowed import callbacks, releasing


def bind(m: Machine, name: str, value: Value, node: ast.AST) -> None:
    key = m.frame.key(name)
    if isinstance(value, v.Handle | v.Tuple | v.Either):
        linear.check_binding(m, key, value, node)
    if any(isinstance(each, v.Callee | v.Hint | v.Where | v.Either) for each in (value, m.state.store.get(key))):
        m.reaches.clear()
    m.state.store[key] = value


@callbacks.covered
def assign(m: Machine, target: ast.expr, value: Value) -> None:
    match target:
        case ast.Name(name):
            bind(m, name, value, target)
        case ast.Attribute(base, name):
            attributes.store(m, m.evaluate(base), name, value, target)
        case ast.Subscript(base, index):
            containers.write(m, m.evaluate(base), _index(m, index), value, target)
        case ast.Tuple(parts) | ast.List(parts):
            star = next((number for number, part in enumerate(parts) if isinstance(part, ast.Starred)), None)
            for part, item in zip(parts, iteration.unpack(m, value, len(parts), target, star), strict=True):
                assign(m, part.value if isinstance(part, ast.Starred) else part, item)


def _index(m: Machine, index: ast.expr) -> Value | None:
    if isinstance(index, ast.Slice):
        expressions.bounds_of(m, index)
        return None
    return m.evaluate(index)


def augment(m: Machine, node: ast.AugAssign) -> None:
    target = node.target
    if isinstance(target, ast.Name):
        found = _in_place(m, names.lookup(m, target.id) or v.opaque(), node)
        bind(m, target.id, found, node)
    elif isinstance(target, ast.Attribute):
        owner = m.evaluate(target.value)
        found = _in_place(m, m.get_attribute(owner, target.attr, target), node)
        attributes.store(m, owner, target.attr, found, target)
    else:
        owner, index = m.evaluate(target.value), _index(m, target.slice)
        found = _in_place(m, containers.read(m, owner, index or v.opaque(), target), node)
        containers.write(m, owner, index, found, target)


def _in_place(m: Machine, before: Value, node: ast.AugAssign) -> Value:
    operand = m.evaluate(node.value)

    def update(target: Value) -> Value:
        if isinstance(target, v.Container):
            if target.frozen:
                target = containers.copy_of(m, target)
            adds = {"list": ast.Add, "set": ast.BitOr}.get(target.kind) is type(node.op)
            containers.mutate(
                m, target, "__imul__" if not adds else "extend" if target.kind == "list" else "update", [operand], node
            )
            return target
        if isinstance(target, v.Instance):
            m.release(v.Tuple((target, operand)))
            callbacks.may_run(m, node, releasing.USE)
            return v.opaque()
        if isinstance(target, v.Opaque) and (
            isinstance(node.op, ast.Mult) or not isinstance(operand, (*v.NUMBERS, v.Str))
        ):
            container = t.eq(t.kind(target.term), t.IS_OTHER)
            result = arithmetic.binary(m, node.op, target, operand, node)
            grows = isinstance(node.op, ast.Add)
            more = v.natural()
            heap.change(m, target.term, lambda n: t.ite(container, t.add(n, more) if grows else more, n), [v.opaque()])
            m.release(v.Tuple((operand, result)))
            return v.opaque() if isinstance(result, v.Container) else result
        return arithmetic.binary(m, node.op, target, operand, node)

    return m.each_case(before, update)


@callbacks.covered
def delete(m: Machine, target: ast.expr) -> None:
    match target:
        case ast.Name(name):
            m.state.store.pop(m.frame.key(name), None)
        case ast.Attribute(base, name):
            attributes.store(m, m.evaluate(base), name, v.opaque(), target)
        case ast.Subscript(base, index):
            containers.delete(m, m.evaluate(base), _index(m, index) is not None, target)
        case ast.Tuple(parts) | ast.List(parts):
            for part in parts:
                delete(m, part)
