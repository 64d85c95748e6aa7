"""Statements: assignment, branches and loops."""

from __future__ import annotations

import ast

from tacit.checker.proofs import (
    arithmetic,
    containers,
    definitions,
    escape,
    expressions,
    heap,
    iteration,
    linear,
    loops,
    objects,
    patterns,
    refined,
    typehints,
    unwinding,
)
from tacit.checker.proofs import terms as t
from tacit.checker.proofs import values as v
from tacit.checker.proofs.machine import BREAK, CONTINUE, RAISE, RESULT, RETURN, Machine
from tacit.checker.proofs.values import Value


def run_block(m: Machine, block: list[ast.stmt]) -> None:
    outer = m.statement
    for statement in block:
        if m.state.dead:
            break
        m.step()
        m.statement = statement
        _run(m, statement)
        if m.calls.indirect:
            escape.fall_back(m, statement)
    m.statement = outer


def _run(m: Machine, node: ast.stmt) -> None:
    match node:
        case ast.Expr(value):
            expressions.evaluate(m, value, callee=True)
        case ast.Assign(targets, value):
            found = expressions.evaluate(m, value)
            for target in targets:
                assign(m, target, found)
        case ast.AnnAssign(target, annotation, ast.expr() as value):
            found = expressions.evaluate(m, value)
            if m.frame.kind != "class":
                refined.check_assignment(m, annotation, found, target, value)
            assign(m, target, found)
        case ast.AugAssign():
            _augment(m, node)
        case ast.If(test, body, orelse):
            condition = expressions.test(m, test)
            escape.fall_back(m, node)
            m.branch(condition, lambda: run_block(m, body), lambda: run_block(m, orelse))
        case ast.For() | ast.While():
            _loop(m, node)
        case ast.Return(value):
            give_back(m, expressions.evaluate(m, value) if value else v.NULL, node)
        case ast.Break() | ast.Continue():
            m.leave(BREAK if isinstance(node, ast.Break) else CONTINUE)
        case ast.Raise(error, cause):
            for part in (error, cause):
                escape.release(m, expressions.evaluate(m, part) if part else v.NULL)
            escape.fall_back(m, node)
            m.leave(RAISE)
        case ast.Assert(test, message):
            m.branch(expressions.test(m, test), lambda: None, lambda: _run(m, ast.Raise(message, None)))
        case ast.Try() | ast.TryStar():
            unwinding.run_try(m, node)
        case ast.With(items, body):
            unwinding.run_with(m, items, body, node)
        case ast.Match():
            patterns.run_match(m, node)
        case ast.FunctionDef(name):
            bind(m, name, definitions.define(m, node), node)
        case ast.ClassDef(name):
            bind(m, name, objects.define_class(m, node), node)
        case ast.Import(names):
            for alias in names:
                module = alias.name if alias.asname else alias.name.partition(".")[0]
                bind(m, alias.asname or module, v.Library(module), node)
        case ast.ImportFrom(module, names):
            for alias in names:
                found = objects.load_attribute(m, v.Library(module or ""), alias.name, node)
                bind(m, alias.asname or alias.name, found, node)
        case ast.Delete(targets):
            for target in targets:
                _delete(m, target)
        case _ if type(node).__name__ == "TypeAlias":
            assign(m, node.name, typehints.annotation(m, node.value))  # type: ignore[attr-defined]


def give_back(m: Machine, value: Value, node: ast.AST) -> None:
    if m.on_return:
        m.on_return(value, node)
    m.state.store[RESULT] = value
    m.leave(RETURN)


def bind(m: Machine, name: str, value: Value, node: ast.AST) -> None:
    key = m.frame.key(name)
    if isinstance(value, v.Handle | v.Tuple | v.Either):
        linear.check_binding(m, key, value, node)
    if any(isinstance(each, (*v.CALLABLES, v.Hint, v.Where, v.Either)) for each in (value, m.state.store.get(key))):
        m.reaches.clear()
    m.state.store[key] = value


def assign(m: Machine, target: ast.expr, value: Value) -> None:
    match target:
        case ast.Name(name):
            bind(m, name, value, target)
        case ast.Attribute(base, name):
            objects.store_attribute(m, expressions.evaluate(m, base), name, value, target)
        case ast.Subscript(base, index):
            containers.write(m, expressions.evaluate(m, base), _index(m, index), value, target)
        case ast.Tuple(parts) | ast.List(parts):
            star = next((number for number, part in enumerate(parts) if isinstance(part, ast.Starred)), None)
            for part, item in zip(parts, unpack(m, value, len(parts), target, star), strict=True):
                assign(m, part.value if isinstance(part, ast.Starred) else part, item)
    if m.calls.indirect:
        escape.fall_back(m, target)


def _index(m: Machine, index: ast.expr) -> Value | None:
    if isinstance(index, ast.Slice):
        expressions.bounds_of(m, index)
        return None
    return expressions.evaluate(m, index)


def unpack(m: Machine, value: Value, count: int, node: ast.AST, star: int | None = None) -> list[Value]:
    if isinstance(value, v.Either):
        found = m.each_case(value, lambda case: v.Tuple(tuple(unpack(m, case, count, node, star))))
        return list(found.items) if isinstance(found, v.Tuple) else [v.opaque() for _ in range(count)]
    if isinstance(value, v.Tuple) and len(value.items) == count and star is None:
        return list(value.items)
    box = iteration.collect(m, value, node)
    length = heap.stored_length(m, box.term)
    m.require(t.eq(length, count) if star is None else t.le(count - 1, length))
    if m.state.dead:
        return [v.opaque() for _ in range(count)]
    if star is None:
        return [containers.item_at(m, box, number) for number in range(count)]
    after = count - star - 1
    middle = containers.slice_of(m, box, [v.Int(star), v.Int(-after) if after else v.NULL, v.NULL], node)
    tail = [containers.item_at(m, box, t.add(length, number - after)) for number in range(after)]
    return [*(containers.item_at(m, box, number) for number in range(star)), middle, *tail]


def _augment(m: Machine, node: ast.AugAssign) -> None:
    target = node.target
    if isinstance(target, ast.Name):
        found = _in_place(m, expressions.lookup(m, target.id) or v.opaque(), node)
        bind(m, target.id, found, node)
    elif isinstance(target, ast.Attribute):
        owner = expressions.evaluate(m, target.value)
        found = _in_place(m, objects.load_attribute(m, owner, target.attr, target), node)
        objects.store_attribute(m, owner, target.attr, found, target)
    else:
        owner, index = expressions.evaluate(m, target.value), _index(m, target.slice)
        found = _in_place(m, containers.read(m, owner, index or v.opaque(), target), node)
        containers.write(m, owner, index, found, target)
    escape.fall_back(m, target)


def _in_place(m: Machine, before: Value, node: ast.AugAssign) -> Value:
    operand = expressions.evaluate(m, node.value)

    def update(target: Value) -> Value:
        if isinstance(target, v.Box):
            if target.frozen:
                target = containers.copy_of(m, target)
            adds = {"list": ast.Add, "set": ast.BitOr}.get(target.kind) is type(node.op)
            containers.mutate(
                m, target, "__imul__" if not adds else "extend" if target.kind == "list" else "update", [operand], node
            )
            return target
        if isinstance(target, v.Instance):
            escape.release(m, v.Tuple((target, operand)))
            escape.stir(m, node, escape.USE)
            return v.opaque()
        if isinstance(target, v.Opaque) and (
            isinstance(node.op, ast.Mult) or not isinstance(operand, (*v.NUMBERS, v.Str))
        ):
            container = t.eq(t.kind(target.term), t.IS_OTHER)
            result = arithmetic.binary(m, node.op, target, operand, node)
            grows = isinstance(node.op, ast.Add)
            more = v.natural()
            heap.change(m, target.term, lambda n: t.ite(container, t.add(n, more) if grows else more, n), [v.opaque()])
            escape.release(m, v.Tuple((operand, result)))
            return v.opaque() if isinstance(result, v.Box) else result
        return arithmetic.binary(m, node.op, target, operand, node)

    return m.each_case(before, update)


def _delete(m: Machine, target: ast.expr) -> None:
    match target:
        case ast.Name(name):
            m.state.store.pop(m.frame.key(name), None)
        case ast.Attribute(base, name):
            objects.store_attribute(m, expressions.evaluate(m, base), name, v.opaque(), target)
        case ast.Subscript(base, index):
            containers.delete(m, expressions.evaluate(m, base), _index(m, index) is not None, target)
        case ast.Tuple(parts) | ast.List(parts):
            for part in parts:
                _delete(m, part)
    escape.fall_back(m, target)


def _loop(m: Machine, node: ast.For | ast.While) -> None:
    def body(item: Value | None) -> None:
        with m.collecting() as continues, m.using(exits={**m.exits, BREAK: breaks, CONTINUE: continues}):
            escape.fall_back(m, node)
            if isinstance(node, ast.For) and item:
                escape.fall_back(m, node.iter)
                assign(m, node.target, item)
            run_block(m, node.body)
        m.state = m.join([*continues, m.state])

    def one_round(current: loops.Round) -> None:
        current.leave_unless(expressions.test(m, node.test) if isinstance(node, ast.While) else False)
        body(None)

    with m.collecting() as breaks:
        if isinstance(node, ast.For):
            iteration.iterate(m, expressions.evaluate(m, node.iter), body, node)
        else:
            loops.repeat(m, node, one_round)
    escape.fall_back(m, node)
    run_block(m, node.orelse)
    m.state = m.join([*breaks, m.state])
