"""Callbacks: code that has been released, and so may run where the source shows no call of it."""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from tacit.checker.calls import FileUse, Target
from tacit.checker.proofs.logic import terms as t
from tacit.checker.proofs.predicates import typehints
from tacit.checker.proofs.state import classes, flags, heap, loops
from tacit.checker.proofs.state import values as v
from tacit.checker.proofs.state.machine import CAPABILITIES, WHERE, Machine
from tacit.checker.proofs.state.values import Arguments, Value
from tacit.checker.proofs.unfollowed import releasing
from tacit.checker.proofs.unfollowed.footprints import Footprint
from tacit.checker.proofs.unfollowed.releasing import CALL, USE
from tacit.checker.python.special_methods import UNASKED
from tacit.contracts.api import TAINTED, Operation

P = ParamSpec("P")
R = TypeVar("R")


def looked_at(m: Machine, value: Value, node: ast.AST) -> None:
    """A library looks at the value and keeps nothing, which runs code only if the agent has special methods."""
    if isinstance(value, v.Atomic | v.Handle):
        return
    if classes.has_special_methods(m):
        if not isinstance(value, v.Function | v.Class):
            m.release(value)
        may_run(m, node, USE)


def may_run(m: Machine, node: ast.AST, event: int = CALL) -> None:
    """Library code or an unknown value is at work, so any callback may run here, any number of times."""
    if m.in_callback or not m.session.callbacks or m.state.dead:
        return
    threshold = CALL if event == CALL else USE
    owing: list[Value] = []
    for key, (code, trigger) in list(m.session.callbacks.items()):
        m.step()
        if trigger >= threshold and key is v.Method:
            heap.forget_reachable(m)
        elif trigger >= threshold and (closure := releasing.closure_of(code)):
            reach = Footprint.of(m, closure[0], closure[1])
            reach.apply(m)
            if WHERE in m.owing and (
                reach.is_refined or (isinstance(code, v.Function) and typehints.is_refined(m, code))
            ):
                owing.append(code)
    m.may_raise()
    if owing:
        with m.using(in_callback=True, owing={WHERE}):
            _run_any(m, owing, node)


def covered(rule: Callable[P, R]) -> Callable[P, R]:
    """For each dispatch over syntax, whose first two arguments are the machine and the node.

    Whatever the rule for the node does or forgets, all that the first pass saw there is then allowed for.
    """

    @functools.wraps(rule)
    def dispatch(*args: P.args, **keywords: P.kwargs) -> R:
        result = rule(*args, **keywords)
        cover(*args[:2])  # type: ignore[arg-type]
        return result

    return dispatch


def cover(m: Machine, node: ast.AST) -> None:
    """Allow for what the first pass saw run at `node`, and the prover has not followed there."""
    if m.calls.indirect:
        for part in (node, *_used_by(node)):
            _allow_for(m, m.calls.indirect.get(part), part, direct=False)


def _used_by(node: ast.AST) -> tuple[ast.expr, ...]:
    """What a statement goes on working with after it has evaluated it."""
    if isinstance(node, ast.With):
        return (node.items[0].context_expr,)
    return (node.iter,) if isinstance(node, ast.For) else (node.target,) if isinstance(node, ast.AugAssign) else ()


def may_be_operation(m: Machine, node: ast.AST) -> None:
    """The callee is unknown here, but the first pass knows what it can be."""
    _allow_for(
        m, m.calls.direct.get(node) if isinstance(node, ast.Call) else m.calls.indirect.get(node), node, direct=True
    )


def _allow_for(m: Machine, targets: set[Target] | None, node: ast.AST, *, direct: bool) -> None:
    if not targets or CAPABILITIES not in m.owing or m.state.dead:
        return
    kept, found = m.session.callbacks, list[Any]()
    for target in sorted(targets, key=lambda each: (getattr(each, "lineno", 0), getattr(each, "title", ""))):
        if isinstance(target, FileUse):
            is_certain = all(each.is_certain for each in targets if isinstance(each, FileUse))
            flags.raise_flag(
                m, TAINTED, is_certain or t.variable(t.BOOL), target.title, node, "what it reaches is private"
            )
        elif isinstance(target, Operation):
            if direct or target in kept or target.owner in kept:
                found.append(target)
        elif target not in m.active:
            codes = [kept[key][0] for key in (target, (target,)) if key in kept]
            if not codes and isinstance(target, ast.FunctionDef) and target.name in UNASKED:
                codes = [
                    each for _, each in classes.methods_named(m, target.name) if getattr(each, "node", None) is target
                ]
            for code in codes:
                closure = releasing.closure_of(code)
                if closure and Footprint.of(m, closure[0], closure[1]).uses_capabilities(m):
                    found.append(code)
    if found:
        with m.using(owing={CAPABILITIES}):
            _run_any(m, found, node)


def call_back(m: Machine, args: Arguments, node: ast.AST) -> Arguments:
    """For a library call that is done with its callbacks when it returns. Gives the arguments less those."""
    callbacks = [each for each in args.together().items if isinstance(each, v.Function)]
    if callbacks:
        _run_any(m, callbacks, node)
    positional = [v.NULL if each in callbacks else each for each in args.positional]
    keywords = {name: v.NULL if each in callbacks else each for name, each in args.keywords.items()}
    return Arguments(positional, keywords, args.open)


def _run_any(m: Machine, codes: list[Any], node: ast.AST) -> None:
    def run(code: Any) -> None:
        if isinstance(code, Operation):
            m.perform(code, v.opaque(), Arguments.unknown(), node)
            return
        if isinstance(code, v.Function):
            code = m.call(code, Arguments.unknown(), node)
        if isinstance(code, v.Lazy):
            m.drain(code, node)
        else:
            m.release(code)

    def one_round() -> None:
        for code in codes:
            m.maybe(lambda code=code: run(code))  # type: ignore[misc]

    loops.any_number_of_times(m, one_round)
