"""Calling a value, for every kind of value."""

from __future__ import annotations

import ast
from typing import Any

from tacit.checker.proofs.dispatch import attributes
from tacit.checker.proofs.library import calls
from tacit.checker.proofs.logic import terms as t
from tacit.checker.proofs.objects import functions
from tacit.checker.proofs.objects.functions import BUILT_IN_METHODS
from tacit.checker.proofs.obligations import operations, refined
from tacit.checker.proofs.predicates import typehints
from tacit.checker.proofs.state import classes
from tacit.checker.proofs.state import values as v
from tacit.checker.proofs.state.machine import CAPABILITIES, Machine
from tacit.checker.proofs.state.values import Arguments, Value
from tacit.checker.proofs.unfollowed import callbacks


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
            return attributes.construct(m, callee, args, node)
        case v.ApiFunction(operation):
            return m.perform(operation, None, args, node)
        case v.Library(name) if name.startswith("tacit.") and (record := m.world.api.records.get(name[6:])):
            made = calls.call(m, name, args, node)
            operations.learn_fields(m, record, made, args)
            return made
        case v.Library(name):
            return calls.call(m, name, args, node)
        case v.Method(v.Handle() as handle, name):
            return m.perform(m.world.api.handles[handle.type].operations[name], handle, args, node)
        case v.Method(v.Opaque() as receiver, name):
            return _call_by_name(m, receiver, name, args, node)
        case v.Method(v.Tuple((v.Class() as cls, receiver)), "__init__"):
            return attributes.fill(m, cls, receiver, args, node)
        case v.Method(receiver, name):
            return calls.call_method(m, receiver, name, args, node)
        case v.Instance(_, cls) if method := cls.find("__call__"):
            return call(m, method, args.after(callee), node)
        case v.Hint(base):
            return calls.call(m, base, args, node)
        case v.Null():
            m.require(False)
    return call_unknown(m, v.Tuple((callee, args.together())), node)


def call_unknown(m: Machine, given: Value, node: ast.AST) -> Value:
    m.may_raise()
    m.release(given)
    callbacks.may_run(m, node)
    callbacks.may_be_operation(m, node)
    m.may_raise()
    return v.opaque()


def _call_by_name(m: Machine, receiver: v.Opaque, name: str, args: Arguments, node: ast.AST) -> Value:
    """A method of an unknown value is any of the agent's that has the name, or an operation, or a library's."""
    options: list[Any] = [
        lambda cls=cls, member=member: call(m, attributes.bind(m, member, receiver, cls, node), args, node)
        for cls, member in classes.methods_named(m, name)
    ]
    elsewhere = not options or name in BUILT_IN_METHODS or m.session.may_be_assigned(name)
    if CAPABILITIES in m.owing:
        for operation in operations.possible(m, name, node):
            options.append(lambda operation=operation: m.perform(operation, receiver, args, node))
    is_resolved = node in m.calls.direct and node not in m.calls.open
    if elsewhere or not (
        is_resolved or any(typehints.is_refined(m, each) for _, each in classes.methods_named(m, name))
    ):
        options.append(lambda: calls.call_method(m, receiver, name, args, node))

    def any_of(rest: list[Any]) -> Value:
        return m.branch(t.variable(t.BOOL), rest[0], lambda: any_of(rest[1:])) if rest[1:] else rest[0]()

    return any_of(options)


def _call_function(m: Machine, function: v.Function, args: Arguments, node: ast.AST) -> Value:
    m.may_raise()
    bound = functions.bind_arguments(m, function, args)
    if bound is None:
        if typehints.is_refined(m, function):
            message = f"the arguments do not fit the parameters of {function.name}(){m.route()}"
            m.refuse("refinement", node, message, f"Call it as {function.name}({ast.unparse(function.node.args)}).")
        m.require(False)
        return v.opaque()
    if typehints.is_refined(m, function):
        skipped = max(len(args.positional) - len(getattr(node, "args", ())), 0) if isinstance(node, ast.Call) else 0
        return refined.call(m, function, bound, node, skipped)
    return functions.run(m, function, bound, node)
