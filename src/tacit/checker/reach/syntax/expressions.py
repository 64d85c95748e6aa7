"""Expressions."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import Any

from tacit.checker.inputs import Input
from tacit.checker.python.arguments import defaults_of, parameters_of
from tacit.checker.reach.objects import (
    contents,
    cursors,
    functions,
    iteration,
    keyed,
    operators,
    special_methods,
    subscripts,
    variables,
)
from tacit.checker.reach.rules import classified
from tacit.checker.reach.state.machine import Frame, Machine
from tacit.checker.reach.state.slots import ITEMS, KEYS, LENGTH, Default, Item, Part, Source
from tacit.checker.reach.state.values import (
    BOOL,
    EMPTY,
    INT,
    NONE,
    PLAIN,
    STR,
    Kind,
    Scalar,
    Slots,
    Value,
    constant,
    join,
    of,
    union,
)
from tacit.checker.reach.syntax import arguments, conditions, targets

SLICE = of(Scalar("slice"))

_KINDS: dict[type, Kind] = {
    ast.List: "list",
    ast.Tuple: "tuple",
    ast.Set: "set",
    ast.ListComp: "list",
    ast.SetComp: "set",
    ast.DictComp: "dict",
}


def evaluate(m: Machine, node: Any) -> Value:
    m.steps -= 1
    return _RULES.get(type(node), unknown_syntax)(m, node)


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
        return m.call_method(receiver, function.attr, arguments.of_call(m, node), node)
    callee = evaluate(m, function)
    return m.call(callee, arguments.of_call(m, node), node)


def _sequence(m: Machine, node: ast.List | ast.Tuple | ast.Set) -> Value:
    kind, parts, is_ordered = _KINDS[type(node)], [], type(node) is not ast.Set
    for each in node.elts:
        if type(each) is not ast.Starred:
            parts.append(evaluate(m, each))
        else:
            spread, anything = cursors.take(m, evaluate(m, each.value), each)
            parts += [anything] if spread is None else spread
            is_ordered &= spread is not None
    if kind == "set":
        special_methods.hashed(m, union(parts), node)
    slots: Slots = contents.sequence_slots(parts) if is_ordered else {ITEMS: union(parts), LENGTH: INT}
    return contents.display(m, kind, slots, node)


def _dict(m: Machine, node: ast.Dict) -> Value:
    slots: Slots = {}
    keys: list[Value] = []
    orders: list[keyed.Keys | None] = []
    for key_node, value_node in zip(node.keys, node.values, strict=True):
        if key_node is None:
            other = evaluate(m, value_node)
            orders.append(keyed.keys(m, other))
            for slot, value in subscripts.mapping_slots(m, other, value_node).items():
                slots[slot] = value if orders[-1] and type(slot) is Item else join(slots.get(slot, EMPTY), value)
            continue
        keys.append(evaluate(m, key_node))
        slot = contents.slot_for(keys[-1]) if len(slots) < contents.MOST_SLOTS else ITEMS
        orders.append((slot.key,) if type(slot) is Item else None)
        value = evaluate(m, value_node)
        slots[slot] = join(slots.get(ITEMS, EMPTY), value) if slot is ITEMS else value
    if keys:
        slots[KEYS] = union([slots.get(KEYS, EMPTY), *keys])
        special_methods.hashed(m, slots[KEYS], node)
    if orders:
        slots[Part.ORDER] = keyed.order(*orders)
    return contents.display(m, "dict", slots, node)


def _comprehension(m: Machine, node: Any) -> Value:
    source = evaluate(m, node.generators[0].iter)
    kind = _KINDS[type(node)]
    result = m.allocate(kind, node)
    if kind == "list" and not m.repeating:
        m.fill(result, {LENGTH: constant(0)})

    def collect() -> None:
        if kind == "dict":
            key = evaluate(m, node.key)
            special_methods.hashed(m, key, node.key)
            m.fill(result, {ITEMS: evaluate(m, node.value), KEYS: key})
        else:
            item = evaluate(m, node.elt)
            if kind == "set":
                special_methods.hashed(m, item, node.elt)
            contents.append(m, result, item)

    outer = m.frame
    m.frame = frame = Frame(outer.scope.children[node], outer)
    variables.share(m, frame)
    clauses(m, node.generators, source, collect)
    m.frame, frame.done = outer, True
    return of(result)


def clauses(m: Machine, generators: list[ast.comprehension], source: Value, innermost: Callable[[], None]) -> None:
    first = generators[0]

    def turn(item: Value) -> None:
        targets.assign(m, first.target, item)
        for condition in first.ifs:
            test = conditions.test(m, condition)
            if test.if_false is not None:
                m.may_jump("continue")
            conditions.assume(m, test, True)
        if m.store.live and len(generators) > 1:
            clauses(m, generators[1:], evaluate(m, generators[1].iter), innermost)
        elif m.store.live:
            innermost()

    iteration.finish(m, iteration.loop(m, source, turn, first.iter))


def _generator_expression(m: Machine, node: ast.GeneratorExp) -> Value:
    source = evaluate(m, node.generators[0].iter)
    classified.refuse(m, source, node.generators[0].iter, "iterated over")
    return functions.start_generator(m, make_function(m, node), {Source(0): source}, node)


def _formatted(m: Machine, node: ast.JoinedStr) -> Value:
    text = constant("")
    for part in node.values:
        if isinstance(part, ast.FormattedValue):
            value = evaluate(m, part.value)
            special_methods.show(m, value, part.value, as_text=part.conversion in (-1, ord("s")))
            if part.format_spec:
                evaluate(m, part.format_spec)
            plain = part.format_spec is None and part.conversion == -1
            text = operators.concatenation(text, operators.as_text(value) if plain else STR)
        else:
            text = operators.concatenation(text, evaluate(m, part))
    return text


def _template(m: Machine, node: Any) -> Value:
    """A t-string formats nothing. It holds its values, for whatever takes it apart."""
    held = []
    for part in node.values:
        if type(part) is not ast.Constant:
            held.append(evaluate(m, part.value))
            if part.format_spec:
                evaluate(m, part.format_spec)
    return m.make("data", node, {ITEMS: union(held)})


def unknown_syntax(m: Machine, node: Any) -> Value:
    """The default of both tables of rules, for what a later Python adds."""
    message = f"the checker does not know this syntax ({type(node).__name__}), so it cannot run"
    m.report("unsafe", node, message, "write it as you would for Python 3.11")
    return PLAIN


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
        return conditions.test(m, node).value
    if type(node.op) is ast.USub and type(node.operand) is ast.Constant and type(node.operand.value) in (int, float):
        return constant(-node.operand.value)  # type: ignore[operator]
    return operators.unary(m, evaluate(m, node.operand), node)


def _conditional(m: Machine, node: ast.IfExp) -> Value:
    test = conditions.test(m, node.test)

    def branch(outcome: bool) -> Value:
        conditions.assume(m, test, outcome)
        return evaluate(m, node.body if outcome else node.orelse) if m.store.live else EMPTY

    return m.each(test.outcomes() or [True], branch)


def _walrus(m: Machine, node: ast.NamedExpr) -> Value:
    value = evaluate(m, node.value)
    variables.assign(m, node.target.id, value, node)
    return value


def _slice(m: Machine, node: ast.Slice) -> Value:
    for part in filter(None, (node.lower, node.upper, node.step)):
        special_methods.converted(m, evaluate(m, part), part, "used as an index")
    return SLICE


def _yield(m: Machine, node: ast.Yield) -> Value:
    functions.emit(m, evaluate(m, node.value) if node.value else NONE)
    return union([NONE, *(m.store.get(generator, Part.SENT) for generator in m.frame.generator)])


def _yield_from(m: Machine, node: ast.YieldFrom) -> Value:
    return iteration.delegate(m, evaluate(m, node.value), node)


def _compare(m: Machine, node: ast.Compare) -> Value:
    return conditions.test(m, node, truth=False).value or BOOL


_RULES: dict[Any, Callable[[Machine, Any], Value]] = {
    ast.Constant: lambda _, node: constant(node.value),
    ast.Name: variables.load,
    ast.Attribute: lambda m, node: m.get_attribute(evaluate(m, node.value), node.attr, node),
    ast.Subscript: lambda m, node: subscripts.get_item(m, evaluate(m, node.value), evaluate(m, node.slice), node),
    ast.Call: _call,
    ast.Dict: _dict,
    ast.GeneratorExp: _generator_expression,
    ast.JoinedStr: _formatted,
    getattr(ast, "TemplateStr", None): _template,
    Input: lambda m, node: m.make("data", node, {}),
    ast.BinOp: _binary,
    ast.UnaryOp: _unary,
    ast.BoolOp: lambda m, node: conditions.test(m, node, truth=False).value,
    ast.Compare: _compare,
    ast.IfExp: _conditional,
    ast.NamedExpr: _walrus,
    ast.Slice: _slice,
    ast.Lambda: lambda m, node: make_function(m, node),
    ast.Yield: _yield,
    ast.YieldFrom: _yield_from,
    ast.Starred: lambda m, node: evaluate(m, node.value),  # in an annotation
    ast.Await: lambda *_: PLAIN,  # safe mode has refused it
    **dict.fromkeys((ast.List, ast.Tuple, ast.Set), _sequence),
    **dict.fromkeys((ast.ListComp, ast.SetComp, ast.DictComp), _comprehension),
}


def make_function(m: Machine, node: Any) -> Value:
    scope = m.frame.scope.children[node]
    slots = variables.closure(m, scope.free)
    if type(node) is not ast.GeneratorExp:
        for name, default in defaults_of(node.args).items():
            slots[Default(name)] = evaluate_named(m, default)
        if type(node) is ast.FunctionDef:
            for written in (*(each.annotation for each in parameters_of(node.args)), node.returns):
                annotation(m, written)
    return m.make("function", node, slots, scope)
