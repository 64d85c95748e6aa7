"""The agent's functions. One is followed into its body where that matters, and else summarized."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from typing import Any

from tacit.checker.proofs.logic import terms as t
from tacit.checker.proofs.predicates import typehints
from tacit.checker.proofs.state import heap, loops, names, summaries
from tacit.checker.proofs.state import store as s
from tacit.checker.proofs.state import values as v
from tacit.checker.proofs.state.machine import CAPABILITIES, MAX_STEPS, RAISE, RESULT, RETURN, Machine
from tacit.checker.proofs.state.values import Arguments, Value
from tacit.checker.proofs.unfollowed import callbacks, footprints, releasing
from tacit.checker.python import arguments
from tacit.checker.python.scopes import scope_of

BUILT_IN_METHODS = frozenset(name for kind in (str, list, dict, set, int, float, bytes) for name in dir(kind))
# A function that owes nothing is still followed, for the sake of its result, while that is cheap.
_SMALL, _SHALLOW = 300, 4


def jumps_out(block: Iterable[ast.AST], in_loop: bool = False) -> bool:
    """Whether the code can leave its block other than by ending or raising."""
    return any(
        isinstance(node, ast.Return | ast.Yield | ast.YieldFrom)
        or (isinstance(node, ast.Break | ast.Continue) and not in_loop)
        or jumps_out(getattr(node, "orelse", ()) if isinstance(node, ast.For | ast.While) else (), in_loop)
        or jumps_out(ast.iter_child_nodes(node), in_loop or isinstance(node, ast.For | ast.While))
        for node in block
        if not isinstance(node, ast.FunctionDef | ast.Lambda)
    )


def argument_texts(parameters: list[str], node: ast.AST, name: str = "", skipped: int = 0) -> dict[str, ast.expr]:
    """The expression that a call has for each parameter, where that can be told."""
    if not isinstance(node, ast.Call) or any(isinstance(each, ast.Starred) for each in node.args):
        return {}
    if name and name not in (getattr(node.func, "id", ""), getattr(node.func, "attr", ""), "__init__"):
        return {}
    found = dict(zip(parameters[skipped:], node.args, strict=False))
    if skipped and isinstance(node.func, ast.Attribute) and name != "__init__":
        found[parameters[0]] = node.func.value
    return found | {each.arg: each.value for each in node.keywords if each.arg}


def bind_arguments(m: Machine, function: v.Function, args: Arguments) -> dict[str, Value] | None:
    """None if Python would raise TypeError."""
    signature = scope_of(function.node).signature
    binding = arguments.bind(signature, args.positional, args.keywords)
    if binding.surplus:
        return None
    bound, rest, others = binding.named, tuple(binding.rest), binding.rest_keywords
    for name in binding.unfilled:
        unknown = args.open and (args.named or name in signature.positional)
        if unknown:
            m.release(function.defaults.get(name, v.NULL))
        elif name in binding.missing:
            return None
        bound[name] = v.opaque() if unknown else function.defaults.get(name) or v.opaque()
    if args.open:
        m.release(v.Tuple((*rest, *others.values())))
    if signature.rest:
        bound[signature.rest] = heap.new_box(m, "list", v.anything(), frozen=True) if args.open else v.Tuple(rest)
    if signature.rest_keywords:
        keys, values = v.Contents(tuple(map(v.Str, others))), v.Contents(tuple(others.values()))
        bound[signature.rest_keywords] = v.opaque() if args.open else heap.new_box(m, "dict", keys, None, values)
    return bound


def may_owe_proof(m: Machine, function: v.Function, bound: dict[str, Value], where: bool = True) -> bool:
    """Whether a proof may be owed inside it."""
    reach = footprints.Footprint.of(m, function.node, function.frame)
    given = [
        case
        for value in (*bound.values(), *(m.state.store.get(key, v.NULL) for key in reach.reads))
        for case in v.cases(value)
    ]
    if CAPABILITIES in m.owing and (reach.uses_capabilities(m) or any(isinstance(each, v.Handle) for each in given)):
        return True
    callables = [each for each in given if isinstance(each, v.Callee | v.Lazy)]
    passed = [each for each in callables if each in bound.values() or not isinstance(each, v.Function | v.Class)]
    return where and (bool(passed) or reach.is_refined or any(map(typehints.mentions_where, given)))


def run(m: Machine, function: v.Function, bound: dict[str, Value], node: ast.AST) -> Value:
    facts = summaries.summary(function.node)
    if facts.is_generator:
        return v.Lazy(t.new_object(), "manager" if function.style == "manager" else "generator", (function, bound))
    reach = footprints.Footprint.of(m, function.node, function.frame)
    cheap = facts.size <= _SMALL and len(m.active) < _SHALLOW and m.steps < MAX_STEPS // 10 and not reach.is_recursive
    if not (cheap and function.node not in m.active) and not may_owe_proof(m, function, bound):
        return summarize(m, function, bound, node)
    if function.style not in ("cached", "cached_property"):
        return enter(m, function, bound, node)
    # The body may not run, and the result may be from an earlier call.
    start = t.serial()
    pure = not reach.has_effects and all(
        isinstance(m.state.store.get(key), v.Function | v.Library | None) for key in reach.reads
    )
    if pure and function.style == "cached" and not reach.uses_capabilities(m):
        return heap.outliving(m, enter(m, function, bound, node), start)
    m.maybe(lambda: m.release(enter(m, function, bound, node)))
    return v.opaque()


def summarize(m: Machine, function: v.Function, bound: dict[str, Value], node: ast.AST) -> Value:
    reach = footprints.Footprint.of(m, function.node, function.frame)
    m.release(v.Tuple(tuple(bound.values())))
    reach.apply(m)
    callbacks.may_run(m, node)
    m.may_raise()
    for part, frame in reach.parts:
        # It may hand on a function that it names, or one that it makes.
        inner = summaries.summary(part)
        if (reach.mutates or inner.writes or inner.stored_attributes) and inner.has_inner_code:
            releasing.release_inner_functions(m, part, frame)
        for name in inner.passed:
            if (
                isinstance(named := m.state.store.get(frame.key(name)), v.Function | v.Class)
                and name not in inner.names
            ):
                m.release(named)
    return typehints.any_of_type(m, function.hints.get("return"))


def enter(m: Machine, function: v.Function, bound: dict[str, Value], node: ast.AST) -> Value:
    """Follow a call into the body."""
    if function.node not in m.active:
        with m.using(active={**m.active, function.node: None}):
            return run_body(m, function, bound, node)
    return _recurse(m, function, bound, node)


def run_body(m: Machine, function: v.Function, bound: dict[str, Value], node: ast.AST, on_return: Any = None) -> Value:
    definition, facts = function.node, summaries.summary(function.node)
    frame = s.Frame(function.frame, facts.names, facts.global_names)
    frame.receiver = next((bound.get(name) for name in scope_of(definition).signature.positional), None)
    m.entered.add(definition)
    m.state.store.update({(frame.number, name): value for name, value in bound.items()})
    sites = m.sites if m.foreign or node is definition else [*m.sites, node]
    caught = {way: found for way, found in m.exits.items() if way == RAISE}
    with (
        m.collecting() as returns,
        m.using(frame=frame, exits={**caught, RETURN: returns}, sites=sites, on_return=on_return),
        m.using(foreign=function.snippet is not m.snippet, on_yield=m.on_yield if facts.is_generator else None),
    ):
        if isinstance(definition, ast.Lambda):
            return_with(m, m.evaluate(definition.body), definition)
        else:
            with m.using(statement=definition):
                m.run_block(definition.body)
            if not m.state.dead:
                return_with(m, v.NULL, definition)
    m.state = m.join(returns)
    names.discard(m, frame)
    return m.state.store.pop(RESULT, v.NULL)


def _recurse(m: Machine, function: v.Function, bound: dict[str, Value], node: ast.AST) -> Value:
    """The inner calls are the rounds of a loop whose variables are the parameters."""
    if found := m.active[function.node]:
        current, number = found
        outer = {key: m.state.store[key] for key in ((number, name) for name in bound)}
        again = m.state.copy()
        again.store.update({(number, name): value for name, value in bound.items()})
        current.again.append(again)
        current.widen()
        m.state.store.update(outer)
        m.may_raise()
        return typehints.any_of_type(m, function.hints.get("return"))
    number, on_yield = t.serial(), m.on_yield
    m.state.store.update({(number, name): value for name, value in bound.items()})

    def one_round(current: loops.Round) -> None:
        current.leave_unless(t.variable(t.BOOL))
        given = {name: m.state.store[number, name] for name in bound}
        with m.using(active={**m.active, function.node: (current, number)}, on_yield=on_yield):
            m.release(run_body(m, function, given, node))

    loops.repeat(m, None, one_round)
    for name in bound:
        m.state.store.pop((number, name), None)
    return typehints.any_of_type(m, function.hints.get("return"))


def return_with(m: Machine, value: Value, node: ast.AST) -> None:
    if m.on_return:
        m.on_return(value, node)
    m.state.store[RESULT] = value
    m.leave(RETURN)
