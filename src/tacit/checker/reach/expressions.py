"""Expressions."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import Any

from tacit.checker.reach import (
    attributes,
    classified,
    containers,
    functions,
    iteration,
    narrowing,
    operators,
    protocols,
    statements,
    variables,
)
from tacit.checker.reach.machine import Frame, Machine
from tacit.checker.reach.values import (
    BOOL,
    EMPTY,
    ITEMS,
    KEYS,
    NONE,
    PLAIN,
    STR,
    Args,
    Scalar,
    Value,
    constant,
    join,
    of,
    union,
)

SLICE = of(Scalar("slice"))


def evaluate(m: Machine, node: Any) -> Value:
    m.steps -= 1
    return _RULES[type(node)](m, node)


def evaluate_named(m: Machine, node: Any) -> Value:
    """A value that is about to get a name, and so deserves a cell of its own even in a huge snippet."""
    m.named = node
    return evaluate(m, node)


def annotation(m: Machine, node: ast.expr | None) -> None:
    """Only a call can give an annotation an effect. `Where` is the second pass's."""
    if node is not None and type(node) is not ast.Name and any(type(each) is ast.Call for each in ast.walk(node)):
        m.guess(lambda: evaluate(m, node))


def _call(m: Machine, node: ast.Call) -> Value:
    function = node.func
    if type(function) is ast.Attribute:
        receiver = evaluate(m, function.value)
        return attributes.call(m, receiver, function.attr, arguments(m, node), node)
    callee = evaluate(m, function)
    return functions.call(m, callee, arguments(m, node), node)


def arguments(m: Machine, node: ast.Call) -> Args:
    args = Args()
    args.direct = True
    for argument in node.args:
        if type(argument) is ast.Starred:
            value = evaluate(m, argument.value)
            exact = containers.positions(m, value) if args.more is None else None
            if exact is None:
                args.more = join(args.more or EMPTY, iteration.items(m, value, argument))
            else:
                args.positional += exact
        elif args.more is None:
            args.positional.append(evaluate(m, argument))
        else:
            args.more = join(args.more, evaluate(m, argument))
    for keyword in node.keywords:
        if keyword.arg:
            args.keywords[keyword.arg] = evaluate(m, keyword.value)
        else:
            containers.spread_keywords(m, evaluate(m, keyword.value), args, keyword.value)
    return args


def _sequence(m: Machine, node: ast.List | ast.Tuple | ast.Set) -> Value:
    kind = type(node).__name__.lower()
    parts = [
        iteration.items(m, evaluate(m, each.value), each) if type(each) is ast.Starred else evaluate(m, each)
        for each in node.elts
    ]
    if kind == "set":
        protocols.hashed(m, union(parts), node)
    exact = kind != "set" and not any(type(each) is ast.Starred for each in node.elts)
    return containers.display(m, kind, containers.sequence_slots(parts) if exact else {ITEMS: union(parts)}, node)


def _dict(m: Machine, node: ast.Dict) -> Value:
    slots: dict[Any, Value] = {}
    keys = []
    for key_node, value_node in zip(node.keys, node.values, strict=True):
        if key_node is None:
            for slot, value in containers.mapping_slots(m, evaluate(m, value_node), value_node).items():
                slots[slot] = join(slots.get(slot, EMPTY), value)
            continue
        keys.append(evaluate(m, key_node))
        slot = containers.slot_for(keys[-1]) if len(slots) < containers.MOST_SLOTS else ITEMS
        value = evaluate(m, value_node)
        slots[slot] = join(slots.get(ITEMS, EMPTY), value) if slot is ITEMS else value
    if keys:
        slots[KEYS] = union([slots.get(KEYS, EMPTY), *keys])
        protocols.hashed(m, slots[KEYS], node)
    return containers.display(m, "dict", slots, node)


def _comprehension(m: Machine, node: Any) -> Value:
    source = evaluate(m, node.generators[0].iter)
    kind = type(node).__name__.removesuffix("Comp").lower()
    result = m.allocate(kind, node)

    def collect() -> None:
        if kind == "dict":
            key = evaluate(m, node.key)
            protocols.hashed(m, key, node.key)
            m.fill(result, {KEYS: key, ITEMS: evaluate(m, node.value)})
        else:
            item = evaluate(m, node.elt)
            if kind == "set":
                protocols.hashed(m, item, node.elt)
            m.store.add((result, ITEMS), item)

    outer = m.frame
    m.frame = frame = Frame(outer.scope.children[node], outer)
    variables.share(m, frame)
    clauses(m, node.generators, source, collect)
    m.frame, frame.done = outer, True
    return of(result)


def clauses(m: Machine, generators: list[ast.comprehension], source: Value, innermost: Callable[[], None]) -> None:
    first = generators[0]

    def turn(item: Value) -> None:
        statements.assign(m, first.target, item)
        for condition in first.ifs:
            test = narrowing.test(m, condition)
            m.may_jump("continue")
            narrowing.assume(m, test, True)
        if m.store.live and len(generators) > 1:
            clauses(m, generators[1:], evaluate(m, generators[1].iter), innermost)
        elif m.store.live:
            innermost()

    iteration.finish(m, iteration.loop(m, source, turn, first.iter))


def _generator_expression(m: Machine, node: ast.GeneratorExp) -> Value:
    source = evaluate(m, node.generators[0].iter)
    classified.refuse(m, source, node.generators[0].iter, "iterated over")
    return functions.start_generator(m, functions.define(m, node), {"$source": source}, node)


def _formatted(m: Machine, node: ast.JoinedStr) -> Value:
    text = constant("")
    for part in node.values:
        if isinstance(part, ast.FormattedValue):
            value = evaluate(m, part.value)
            protocols.show(m, value, part.value, as_text=part.conversion in (-1, ord("s")))
            if part.format_spec:
                evaluate(m, part.format_spec)
            plain = part.format_spec is None and part.conversion == -1
            text = operators.concatenation(text, operators.as_text(value) if plain else STR)
        else:
            text = operators.concatenation(text, evaluate(m, part))
    return text


def _binary(m: Machine, node: ast.BinOp) -> Value:
    chain = [node]
    while type(chain[-1].left) is ast.BinOp:  # a long sum costs no depth
        chain.append(chain[-1].left)
    value = evaluate(m, chain[-1].left)
    for link in reversed(chain):
        value = operators.binary(m, value, link.op, evaluate(m, link.right), link)
    return value


def _unary(m: Machine, node: ast.UnaryOp) -> Value:
    if type(node.op) is ast.Not:
        return narrowing.test(m, node).value
    if type(node.op) is ast.USub and type(node.operand) is ast.Constant and type(node.operand.value) in (int, float):
        return constant(-node.operand.value)  # type: ignore[operator]
    return operators.unary(m, evaluate(m, node.operand), node)


def _conditional(m: Machine, node: ast.IfExp) -> Value:
    test = narrowing.test(m, node.test)

    def branch(outcome: bool) -> Value:
        narrowing.assume(m, test, outcome)
        return evaluate(m, node.body if outcome else node.orelse) if m.store.live else EMPTY

    return m.each((True, False), branch)


def _walrus(m: Machine, node: ast.NamedExpr) -> Value:
    value = evaluate(m, node.value)
    variables.assign(m, node.target.id, value, node)
    return value


def _slice(m: Machine, node: ast.Slice) -> Value:
    for part in filter(None, (node.lower, node.upper, node.step)):
        protocols.converted(m, evaluate(m, part), part, "used as an index")
    return SLICE


def _yield(m: Machine, node: ast.Yield) -> Value:
    functions.emit(m, evaluate(m, node.value) if node.value else NONE)
    return union([NONE, *(m.store.get(generator, "$sent") for generator in m.frame.generator)])


def _yield_from(m: Machine, node: ast.YieldFrom) -> Value:
    return iteration.delegate(m, evaluate(m, node.value), node)


def _compare(m: Machine, node: ast.Compare) -> Value:
    return narrowing.test(m, node, truth=False).value or BOOL


_RULES: dict[Any, Callable[[Machine, Any], Value]] = {
    ast.Constant: lambda _, node: constant(node.value),
    ast.Name: lambda m, node: variables.load(m, node),
    ast.Attribute: lambda m, node: attributes.get(m, evaluate(m, node.value), node.attr, node),
    ast.Subscript: lambda m, node: containers.get_item(m, evaluate(m, node.value), evaluate(m, node.slice), node),
    ast.Call: _call,
    ast.Dict: _dict,
    ast.GeneratorExp: _generator_expression,
    ast.JoinedStr: _formatted,
    ast.BinOp: _binary,
    ast.UnaryOp: _unary,
    ast.BoolOp: lambda m, node: narrowing.test(m, node, truth=False).value,
    ast.Compare: _compare,
    ast.IfExp: _conditional,
    ast.NamedExpr: _walrus,
    ast.Slice: _slice,
    ast.Lambda: lambda m, node: functions.define(m, node),
    ast.Yield: _yield,
    ast.YieldFrom: _yield_from,
    ast.Starred: lambda m, node: evaluate(m, node.value),  # in an annotation
    ast.Await: lambda *_: PLAIN,  # safe mode has refused it
    **dict.fromkeys((ast.List, ast.Tuple, ast.Set), _sequence),
    **dict.fromkeys((ast.ListComp, ast.SetComp, ast.DictComp), _comprehension),
}
