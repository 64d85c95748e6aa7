"""Calls of capabilities: their contracts, the conversation's flags, and what policy foresees of them."""

from __future__ import annotations

import ast
from typing import Any

from tacit.checker.proofs.logic import terms as t
from tacit.checker.proofs.logic.terms import Node, Term
from tacit.checker.proofs.objects import functions
from tacit.checker.proofs.predicates import claims
from tacit.checker.proofs.state import flags, heap, linear, names
from tacit.checker.proofs.state import store as s
from tacit.checker.proofs.state import values as v
from tacit.checker.proofs.state.machine import CAPABILITIES, Machine
from tacit.checker.proofs.state.values import Arguments, Value
from tacit.checker.proofs.unfollowed import callbacks, releasing
from tacit.checker.python import arguments
from tacit.contracts import predicates
from tacit.contracts.api import FLAGS, TAINTED, Operation, RecordType, Requirement, Type
from tacit.contracts.forecast import UNKNOWN, Prefix, Use

_STILL_POSSIBLE = "A tainted conversation can still read, compute, write files, and send to private places."


def possible(m: Machine, name: str, node: ast.AST) -> list[Operation]:
    """The operations that a method of an unknown value may be."""
    targets = m.calls.direct.get(node, ()) if isinstance(node, ast.Call) else ()
    return sorted(
        (each for each in targets if isinstance(each, Operation) and each.name == name), key=lambda each: each.owner
    )


def typed(m: Machine, declared: Type, term: Term, use: Use | None = None) -> Value:
    """The value with this identity, which the broker has held to its declared type."""
    match declared.kind:
        case "none":
            return v.NULL
        case "bool":
            return v.Bool(t.flag(term))
        case "int":
            return v.Int(t.integer(term))
        case "float":
            return v.Real(t.number(term), t.eq(t.kind(term), t.IS_INT))
        case "str":
            return v.Str(term)
        case "record" if m.world.api.records[declared.name].members:
            m.assume(t.eq(t.field(term, "value"), term))
        case "record":
            return v.Record(term, declared.name)
        case "handle" if isinstance(term, Node):
            return v.Handle(term, declared.name, use, m.world.api.handles[declared.name].linear)
        case "tuple":
            return v.Tuple(
                tuple(typed(m, part, t.field(term, str(number)), use) for number, part in enumerate(declared.args))
            )
        case "union" if len(declared.args) == 2 and any(part.kind == "none" for part in declared.args):
            present = declared.args[declared.args[0].kind == "none"]
            return v.Either(t.eq(t.kind(term), t.IS_NONE), v.NULL, typed(m, present, term, use))
    return v.Opaque(term)


def _result(m: Machine, declared: Type, use: Use, node: ast.AST) -> Value:
    def items(of: Type) -> v.Contents:
        return heap.sampled(m, lambda: typed(m, of, t.variable(t.INT), use))

    if declared.kind in ("list", "iterator"):
        box = heap.new_box(m, "list", items(declared.args[0]))
        return box if declared.kind == "list" else v.Lazy(t.new_object(), "chain", (box,))
    if declared.kind == "dict":
        return heap.new_box(m, "dict", items(declared.args[0]), None, items(declared.args[1]))
    if declared.kind == "tuple":
        return v.Tuple(tuple(_result(m, part, use, node) for part in declared.args))
    if declared.kind == "union" and declared.mentions("handle"):
        rest = Type("union", declared.args[1:]) if declared.args[2:] else declared.args[1]
        return m.branch(
            t.variable(t.BOOL), lambda: _result(m, declared.args[0], use, node), lambda: _result(m, rest, use, node)
        )
    if declared.kind == "literal":
        return heap.pick(m, v.Contents(tuple(map(v.constant, declared.values))))
    if declared.kind == "bool":
        return v.any_bool()
    if declared.kind != "handle":
        return typed(m, declared, t.variable(t.INT), use)
    handle_type = m.world.api.handles[declared.name]
    if not (handle_type.linear or handle_type.state):
        return v.Handle(t.variable(t.INT), declared.name, use)
    handle = v.Handle(heap.new_object(m), declared.name, use, handle_type.linear)
    m.state.store.update(
        {(handle.term, f"state {name}"): v.constant(value) for name, value in handle_type.state.items()}
    )
    if handle.linear:
        linear.begin(m, handle, node)
    return handle


def learn_fields(m: Machine, record: RecordType, made: Value, args: Arguments) -> None:
    """Of a record that agent code has made. A field that it left out has its default only for the broker."""
    if not isinstance(made, v.Opaque) or args.open or record.guest:
        return
    given = dict(zip(record.positional_fields(), args.positional, strict=False)) | args.keywords
    for name in record.fields:
        if name not in given:
            if record.defaults.get(name) is not None:
                m.state.store[made.term, f"default {name}"] = v.constant(record.defaults[name])
        elif isinstance(value := names.member_value(m, given[name]), v.Atomic | v.Opaque):
            m.assume(t.eq(t.field(made.term, name), heap.identity(m, value)))
        elif isinstance(value, v.Container):
            m.state.store[made.term, f".{name}"] = value


def member(m: Machine, target: v.Handle | v.Record, name: str, node: ast.AST) -> Value:
    api = m.world.api
    fields = api.records[target.type].fields if isinstance(target, v.Record) else api.handles[target.type].fields
    if isinstance(target, v.Handle):
        handle_type = api.handles[target.type]
        if name in handle_type.state and m.frame.sealed:
            unknown = v.of_shape(type(v.constant(handle_type.state[name])))
            return m.state.store.setdefault((target.term, f"state {name}"), unknown)
        if operation := handle_type.operations.get(name):
            return (
                perform(m, operation, target, Arguments([]), node) if operation.is_property else v.Method(target, name)
            )
    if name not in fields:
        return (
            v.Method(v.Opaque(target.term), name)
            if isinstance(target, v.Record) and api.records[target.type].extras.get(name)
            else v.opaque()
        )
    if m.frame.sealed and (default := m.state.store.get((target.term, f"default {name}"))):
        return default
    if isinstance(given := m.state.store.get((target.term, f".{name}")), v.Container) and isinstance(target, v.Record):
        return given
    term, declared = t.field(target.term, name), fields[name]
    if m.frame.sealed and declared.kind in ("int", "str"):
        m.assume(t.eq(t.kind(term), t.IS_INT if declared.kind == "int" else t.IS_TEXT))
    if declared.kind == "list" and declared.args[0].kind in ("str", "int", "record"):
        assert isinstance(term, Node)
        if (term, s.KEYS) not in m.state.store:
            m.state.store[term, s.KEYS] = heap.sampled(m, lambda: typed(m, declared.args[0], t.variable(t.INT)))
        return v.Container(term, "list")
    return typed(m, declared, term, Use(target.type, name, {}, target.use) if isinstance(target, v.Handle) else None)


def _received(m: Machine, declared: Type, value: Value, node: ast.AST) -> Value:
    """An argument as the contract sees it."""
    if isinstance(value, v.Either):
        return m.each_case(value, lambda case: _received(m, declared, case, node))
    options = declared.args if declared.kind == "union" else (declared,)
    wanted = [option for option in options if option.kind != "none"]
    if isinstance(value, v.Lazy | v.Range) and any(option.kind == "list" for option in wanted):
        return m.collect(value, node)
    if isinstance(value, v.Location):
        return v.Str(value.text)
    if isinstance(value, v.Library):
        return names.member_value(m, value)
    if isinstance(value, v.Handle):
        linear.use(m, value, node)
    elif isinstance(value, v.Opaque):
        callbacks.may_run(m, node, releasing.CALL if declared.mentions("list") else releasing.USE)
        if declared.kind in ("record", "handle"):
            return typed(m, declared, value.term) if declared.kind == "record" else value
        if declared.kind == "int":
            m.assume(t.eq(t.kind(value.term), t.IS_INT))
    elif isinstance(value, v.Callee | v.Lazy | v.Instance):
        m.release(value)
        callbacks.may_run(m, node)
    return value


def _traced(m: Machine, value: Value) -> object:
    if isinstance(value, v.Handle):
        return value.use or UNKNOWN
    if isinstance(value, v.Record):
        return m.origins.get(value.term, UNKNOWN)
    if isinstance(value, v.Container | v.Tuple) and not (isinstance(value, v.Container) and heap.is_mapping(value)):
        items = heap.contents(m, value).exact if isinstance(value, v.Container) else value.items
        return UNKNOWN if items is None else [_traced(m, item) for item in items]
    if (known := v.literal(value)) is not v.NOT_CONSTANT:
        return known
    return Prefix(start) if isinstance(value, v.Str) and (start := t.known_start(value.term)) else UNKNOWN


def perform(m: Machine, operation: Operation, receiver: Value | None, args: Arguments, node: ast.AST) -> Value:
    if operation.name in FLAGS and not operation.owner:
        return v.Bool(flags.is_raised(m, operation.name))
    given = arguments.bind_operation(operation, args.positional, args.keywords).named
    bound: dict[str, Value] = {}
    for parameter in operation.parameters:
        missing = v.opaque() if args.open or parameter.required else v.constant(parameter.default)
        bound[parameter.name] = _received(m, parameter.type, given.get(parameter.name, missing), node)
    if isinstance(receiver, v.Opaque) and isinstance(receiver.term, Node):
        receiver = v.Handle(receiver.term, operation.owner)
    if isinstance(receiver, v.Handle):
        linear.use(m, receiver, node, operation.ends)
    if not operation.ends:
        m.may_raise()
    values = {**bound, "self": receiver or v.opaque()}
    traced = {name: _traced(m, value) for name, value in bound.items()}
    use = Use(operation.owner, operation.name, traced, receiver.use if isinstance(receiver, v.Handle) else None)
    if CAPABILITIES in m.owing and not m.state.dead:
        texts = functions.argument_texts(["self", *bound], node, operation.name, 1)
        for requirement in operation.requires:
            if not requirement.ask:
                _require(m, operation, requirement, values, node, texts)
        _foresee(m, operation, use, node)
    for effect in operation.raises_flags:
        true, defined = claims.read(m, predicates.parse(effect.when), None, values)
        flags.raise_flag(m, effect.flag, t.or_(true, t.not_(defined)), operation.title, node, f"`{effect.when}` there")
    if operation.ends and isinstance(receiver, v.Handle):
        linear.end(m, receiver)
    else:
        m.may_raise()
    returns = operation.returns
    if (
        operation.selects
        and isinstance(chosen := v.literal(next(iter(bound.values()))), str)
        and chosen in operation.selects
    ):
        returns = Type("handle", name=operation.selects[chosen])
    classified = (operation.pure and not all(isinstance(each, v.Str) for each in bound.values())) or bound.get(
        operation.classified_by, v.NULL
    ) != v.NULL
    result = v.opaque() if classified else _result(m, returns, use, node)
    if isinstance(holder := receiver or result, v.Handle):
        _set_state(m, operation, {**values, "self": holder})
    if isinstance(result, v.Record):
        m.origins[result.term] = use
    for predicate in () if classified else operation.ensures:
        m.assume(claims.read(m, predicates.parse(predicate), None, {**values, "result": result})[0])
    return result


def _set_state(m: Machine, operation: Operation, values: dict[str, Any]) -> None:
    changes = {name: claims.value_of(m, predicates.parse(each), values) for name, each in operation.sets.items()}
    for name, value in changes.items():
        handle, slot = values["self"].term, f"state {name}"
        for key in [key for key in m.state.store if key[1] == slot and "var" in (key[0].op, handle.op)]:
            del m.state.store[key]
        m.state.store[handle, slot] = value


def _require(
    m: Machine,
    operation: Operation,
    requirement: Requirement,
    values: dict[str, Value],
    node: ast.AST,
    texts: dict[str, ast.expr],
) -> None:
    body, named = predicates.parse(requirement.predicate), predicates.flags_in(requirement.predicate)
    with m.using(state=m.state.copy()):
        for parameter in operation.parameters:
            if parameter.type.kind == "str" and isinstance(value := values[parameter.name], v.Opaque):
                m.assume(t.eq(t.kind(value.term), t.IS_TEXT))
        goal = m.decide(_provable(m, body, values))
        if goal is True:
            return
        wording = claims.Wording(m, body, values, texts)
        message = f"cannot prove that {operation.title}() meets its requirement `{requirement.predicate}`{m.route()}"
        for flag in named:
            if flag != TAINTED and flags.cause(m, flag):
                message += f"; {flag}() may be true, after {flags.cause(m, flag)}"
        is_protocol = any(isinstance(each, ast.Name) and each.id == "self" for each in ast.walk(body))

        def fix() -> str:
            return (
                requirement.help if is_protocol and requirement.help else f"{requirement.help} {wording.fix()}".strip()
            )

        details: dict[str, Any] = {"shown": wording.shown, "premise": m.premise}
        if TAINTED in named:
            tainted, m.state.store[s.FLAG, TAINTED] = flags.is_raised(m, TAINTED), v.FALSE
            details["excuse"] = _provable(m, body, values)
            told = f"{operation.title}() requires `{requirement.predicate}`, but {_taint_story(m, tainted)}{m.route()}"
            details["excused"] = "tainted", told, _way_forward(m, requirement.help)
        m.owe("refinement", node, goal, message, fix, **details)


def _provable(m: Machine, body: ast.expr, values: dict[str, Value]) -> Term:
    """A requirement, less the tests that only the broker can make. Agent code has no guard that would prove those."""
    with m.using(left_to_broker=[]):
        goal = t.and_(*claims.read(m, body, None, values))
        for test in m.left_to_broker:
            goal = t.or_(*(t.rewrite(goal, lambda _: None, {test: answer}) for answer in (True, False)))
    return goal


def _taint_story(m: Machine, tainted: Term) -> str:
    if TAINTED in m.world.raised_flags:
        return f"the conversation is tainted, by {m.world.raised_flags[TAINTED]}"
    cause = flags.cause(m, TAINTED)
    return f"the conversation {'is' if tainted is True else 'may be'} tainted here" + (f", by {cause}" if cause else "")


def _way_forward(m: Machine, help: str) -> str:
    if TAINTED in m.world.raised_flags:
        return f"{help or _STILL_POSSIBLE} Only a new conversation can publish again."
    advice = help or f"Publish before anything private is read. {_STILL_POSSIBLE}"
    return f"{advice} To skip the call once the conversation is tainted, guard it with `if not is_tainted():`."


def _foresee(m: Machine, operation: Operation, use: Use, node: ast.AST) -> None:
    forecast = m.world.foresee(use)
    if forecast.publishes:
        tainted = flags.is_raised(m, TAINTED)
        story = f"{_taint_story(m, True)}{m.route()}"
        message = f"{operation.title}() would reach {forecast.publishes}, a public place, but {story}"
        fix = _way_forward(m, "")
        m.owe("tainted", node, t.not_(tainted), message, fix, premise=m.premise, only_if_certain=True)
    if forecast.taints is not False:
        flags.raise_flag(
            m, TAINTED, forecast.taints or t.variable(t.BOOL), operation.title, node, "what it reaches is private"
        )
