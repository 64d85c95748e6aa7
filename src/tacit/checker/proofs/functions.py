"""Calls. A function is followed into its body where that matters, and else summarized."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from tacit.checker.proofs import (
    containers,
    escape,
    expressions,
    heap,
    iteration,
    library,
    linear,
    loops,
    objects,
    operations,
    refined,
    statements,
    syntax,
    typehints,
)
from tacit.checker.proofs import state as s
from tacit.checker.proofs import terms as t
from tacit.checker.proofs import values as v
from tacit.checker.proofs.machine import CAPABILITIES, MAX_STEPS, RAISE, RESULT, RETURN, WHERE, Machine
from tacit.checker.proofs.values import Value

BUILT_IN_METHODS = frozenset(name for kind in (str, list, dict, set, int, float, bytes) for name in dir(kind))
# A function that owes nothing is still followed, for the sake of its result, while that is cheap.
_SMALL, _SHALLOW = 300, 4


class Arguments(Struct):
    positional: list[Value]
    keywords: dict[str, Value] = {}
    open: bool = False  # there may be others, of which nothing is known
    named: bool = True  # and those may be keywords

    @staticmethod
    def unknown() -> Arguments:
        return Arguments([], {}, True)

    def after(self, *first: Value) -> Arguments:
        return Arguments([*first, *self.positional], self.keywords, self.open, self.named)

    def together(self) -> v.Tuple:
        return v.Tuple((*self.positional, *self.keywords.values()))


def capture(frame: s.Frame | None) -> None:
    while frame and not frame.captured:
        frame.captured, frame = True, frame.parent


def discard(m: Machine, frame: s.Frame, only: ast.AST | None = None) -> None:
    if not frame.captured:
        for name in syntax.bound_names(ast.walk(only)) if only else frame.names:
            m.state.store.pop((frame.number, name), None)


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


def evaluate_call(m: Machine, node: ast.Call) -> Value:
    if not isinstance(node.func, ast.Attribute):
        callee = expressions.evaluate(m, node.func, callee=True)
        return call(m, callee, _arguments(m, node), node)
    attribute = node.func

    def method(receiver: Value) -> Value:
        if isinstance(receiver, v.Opaque):
            return v.Method(receiver, attribute.attr)
        return objects.load_attribute(m, receiver, attribute.attr, attribute)

    callee = m.each_case(expressions.evaluate(m, attribute.value, callee=True), method)
    escape.fall_back(m, attribute)
    return call(m, callee, _arguments(m, node), node)


def _arguments(m: Machine, node: ast.Call) -> Arguments:
    args = Arguments([], {}, named=any(each.arg is None for each in node.keywords))
    for each in node.args:
        found: tuple[Value, ...] | None
        if isinstance(each, ast.Starred):
            value = expressions.evaluate(m, each.value)
            value = value if isinstance(value, v.Tuple) else iteration.collect(m, value, each)
            found = containers.exact_items(m, value)
            escape.fall_back(m, each)
        else:
            found = (value := expressions.evaluate(m, each),)
        if found is None or args.open:
            args.open = True
            escape.release(m, value)
        else:
            args.positional += found
    for keyword in node.keywords:
        value = expressions.evaluate(m, keyword.value)
        if keyword.arg:
            args.keywords[keyword.arg] = value
            continue
        names = containers.exact_items(m, value)
        given = heap.contents(m, value, s.VALUES).exact if isinstance(value, v.Box) else None
        if names is None or given is None or not all(isinstance(v.literal(name), str) for name in names):
            args.open = True
            escape.release(m, value)
        else:
            args.keywords |= {v.literal(name): item for name, item in zip(names, given, strict=True)}
    return args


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


def call(m: Machine, callee: Value, args: Arguments, node: ast.AST) -> Value:
    if m.state.dead:
        return v.opaque()
    m.step()
    match callee:
        case v.Either():
            return m.each_case(callee, lambda case: call(m, case, args, node))
        case v.Function():
            return _call_function(m, callee, args, node)
        case v.Partial(inner, first, keywords):
            return call(
                m, inner, Arguments([*first, *args.positional], dict(keywords) | args.keywords, args.open), node
            )
        case v.Class():
            return objects.construct(m, callee, args, node)
        case v.ApiFunction(operation):
            return operations.perform(m, operation, None, args, node)
        case v.Library(name):
            return library.call(m, name, args, node)
        case v.Method(v.Handle() as handle, name):
            return operations.perform(m, m.world.api.handles[handle.type].operations[name], handle, args, node)
        case v.Method(v.Opaque() as receiver, name):
            return _call_by_name(m, receiver, name, args, node)
        case v.Method(v.Tuple((v.Class() as cls, receiver)), "__init__"):
            return objects.fill(m, cls, receiver, args, node)
        case v.Method(receiver, name):
            return library.call_method(m, receiver, name, args, node)
        case v.Instance(_, cls) if method := cls.find("__call__"):
            return call(m, method, args.after(callee), node)
        case v.Hint(base):
            return library.call(m, base, args, node)
        case v.Null():
            m.require(False)
    return call_unknown(m, v.Tuple((callee, args.together())), node)


def call_unknown(m: Machine, given: Value, node: ast.AST) -> Value:
    m.may_raise()
    escape.release(m, given)
    escape.stir(m, node)
    escape.fall_back(m, node, direct=True)
    m.may_raise()
    return v.opaque()


def _call_by_name(m: Machine, receiver: v.Opaque, name: str, args: Arguments, node: ast.AST) -> Value:
    """A method of an unknown value is any of the agent's that has the name, or an operation, or a library's."""
    options: list[Any] = [
        lambda cls=cls, member=member: call(m, objects.bind(m, member, receiver, cls, node), args, node)
        for cls, member in objects.methods_named(m, name)
    ]
    elsewhere = not options or name in BUILT_IN_METHODS or name in m.session.stored_attributes
    if CAPABILITIES in m.owing:
        for operation in operations.possible(m, name, node):
            options.append(lambda operation=operation: operations.perform(m, operation, receiver, args, node))
    is_resolved = node in m.calls.direct and node not in m.calls.open
    if elsewhere or not (is_resolved or any(refined.is_refined(m, each) for _, each in objects.methods_named(m, name))):
        options.append(lambda: library.call_method(m, receiver, name, args, node))

    def any_of(rest: list[Any]) -> Value:
        return m.branch(t.variable(t.BOOL), rest[0], lambda: any_of(rest[1:])) if rest[1:] else rest[0]()

    return any_of(options)


def bind_arguments(m: Machine, function: v.Function, args: Arguments) -> dict[str, Value] | None:
    """None if Python would raise TypeError."""
    spec = function.node.args
    positional = [each.arg for each in (*spec.posonlyargs, *spec.args)]
    named = [each.arg for each in (*spec.args, *spec.kwonlyargs)]
    bound = dict(zip(positional, args.positional, strict=False))
    rest = tuple(args.positional[len(positional) :])
    others = {name: value for name, value in args.keywords.items() if name not in named}
    if (
        (rest and not spec.vararg)
        or (others and not spec.kwarg)
        or any(n in bound and n in named for n in args.keywords)
    ):
        return None
    bound |= {name: value for name, value in args.keywords.items() if name in named}
    for name in (*positional, *named):
        if name not in bound:
            unknown = args.open and (args.named or name in positional)
            if unknown:
                escape.release(m, function.defaults.get(name, v.NULL))
            elif name not in function.defaults:
                return None
            bound[name] = v.opaque() if unknown else function.defaults[name]
    if args.open:
        escape.release(m, v.Tuple((*rest, *others.values())))
    if spec.vararg:
        bound[spec.vararg.arg] = heap.new_box(m, "list", v.anything(), frozen=True) if args.open else v.Tuple(rest)
    if spec.kwarg:
        keys, values = v.Contents(tuple(map(v.Str, others))), v.Contents(tuple(others.values()))
        bound[spec.kwarg.arg] = v.opaque() if args.open else heap.new_box(m, "dict", keys, None, values)
    return bound


def _call_function(m: Machine, function: v.Function, args: Arguments, node: ast.AST) -> Value:
    m.may_raise()
    bound = bind_arguments(m, function, args)
    if bound is None:
        if refined.is_refined(m, function):
            message = f"the arguments do not fit the parameters of {function.name}(){m.route()}"
            m.refuse("refinement", node, message, f"Call it as {function.name}({ast.unparse(function.node.args)}).")
        m.require(False)
        return v.opaque()
    if refined.is_refined(m, function):
        skipped = max(len(args.positional) - len(getattr(node, "args", ())), 0) if isinstance(node, ast.Call) else 0
        return refined.call(m, function, bound, node, skipped)
    return run(m, function, bound, node)


def matters(m: Machine, function: v.Function, bound: dict[str, Value], where: bool = True) -> bool:
    """Whether a proof may be owed inside it."""
    reach = escape.Reach.of(m, function.node, function.frame)
    given = [
        case
        for value in (*bound.values(), *(m.state.store.get(key, v.NULL) for key in reach.reads))
        for case in v.cases(value)
    ]
    if CAPABILITIES in m.owing and (reach.uses_capabilities(m) or any(isinstance(each, v.Handle) for each in given)):
        return True
    callables = [each for each in given if isinstance(each, (*v.CALLABLES, v.Lazy))]
    passed = [each for each in callables if each in bound.values() or not isinstance(each, v.Function | v.Class)]
    return where and (bool(passed) or reach.is_refined or any(map(typehints.mentions_where, given)))


def run(m: Machine, function: v.Function, bound: dict[str, Value], node: ast.AST) -> Value:
    facts = syntax.summary(function.node)
    if facts.is_generator:
        return v.Lazy(t.new_object(), "manager" if function.style == "manager" else "generator", (function, bound))
    reach = escape.Reach.of(m, function.node, function.frame)
    cheap = facts.size <= _SMALL and len(m.active) < _SHALLOW and m.steps < MAX_STEPS // 10 and not reach.is_recursive
    if not (cheap and function.node not in m.active) and not matters(m, function, bound):
        return summarize(m, function, bound, node)
    if function.style != "cached" and not (function.style == "property" and "cached" in ast.dump(function.node)):
        return enter(m, function, bound, node)
    # The body may not run, and the result may be from an earlier call.
    start = t.serial()
    pure = not reach.has_effects and all(
        isinstance(m.state.store.get(key), v.Function | v.Library | None) for key in reach.reads
    )
    if pure and function.style == "cached" and not reach.uses_capabilities(m):
        return heap.outliving(m, enter(m, function, bound, node), start)
    m.maybe(lambda: escape.release(m, enter(m, function, bound, node)))
    return v.opaque()


def summarize(m: Machine, function: v.Function, bound: dict[str, Value], node: ast.AST) -> Value:
    reach = escape.Reach.of(m, function.node, function.frame)
    escape.release(m, v.Tuple(tuple(bound.values())))
    reach.apply(m)
    escape.stir(m, node)
    m.may_raise()
    for part, frame in reach.parts:
        # It may hand on a function that it names, or one that it makes.
        inner = syntax.summary(part)
        if (inner.mutates or inner.writes or inner.stored_attributes) and inner.has_inner_code:
            escape.loosen_inner(m, part, frame)
        for name in inner.passed:
            if (
                isinstance(named := m.state.store.get(frame.key(name)), v.Function | v.Class)
                and name not in inner.names
            ):
                escape.release(m, named)
    return typehints.any_of_type(m, function.hints.get("return"))


def enter(m: Machine, function: v.Function, bound: dict[str, Value], node: ast.AST) -> Value:
    """Follow a call into the body."""
    if function.node not in m.active:
        with m.using(active={**m.active, function.node: None}):
            return run_body(m, function, bound, node)
    return _recurse(m, function, bound, node)


def run_body(m: Machine, function: v.Function, bound: dict[str, Value], node: ast.AST, on_return: Any = None) -> Value:
    definition, facts = function.node, syntax.summary(function.node)
    frame = s.Frame(function.frame, facts.names, facts.global_names)
    frame.receiver = next(iter(bound.values()), None)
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
            statements.give_back(m, expressions.evaluate(m, definition.body), definition)
        else:
            statements.run_block(m, definition.body)
            if not m.state.dead:
                statements.give_back(m, v.NULL, definition)
    m.state = m.join(returns)
    discard(m, frame)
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
        arguments = {name: m.state.store[number, name] for name in bound}
        with m.using(active={**m.active, function.node: (current, number)}, on_yield=on_yield):
            escape.release(m, run_body(m, function, arguments, node))

    loops.repeat(m, None, one_round)
    for name in bound:
        m.state.store.pop((number, name), None)
    return typehints.any_of_type(m, function.hints.get("return"))


def try_out(m: Machine, function: v.Function) -> None:
    """Look for faults in a function that this snippet defines and never calls. Its calls are still checked."""
    reach = escape.Reach.of(m, function.node, function.frame)
    requests = [name for each in reach.summaries for name in each.free if name in m.world.api.functions]
    if not (reach.is_refined or requests):
        return
    count, births = len(m.obligations), set(m.births)
    with refined.aside(m, m.state.path), m.using(assume_integers=True, owing={WHERE, CAPABILITIES}):
        bound = refined.any_arguments(m, function)
        refined.assume_fields(m, function, bound)
        result = enter(m, function, bound, function.node)
        returned = {
            getattr(case, "term", None) for each in getattr(result, "items", [result]) for case in v.cases(each)
        }
        linear.settle(m, only=[term for term in m.births if term not in births and term not in returned])
    m.obligations[count:] = [each for each in m.obligations[count:] if each.premise is True and each.code != "tainted"]
