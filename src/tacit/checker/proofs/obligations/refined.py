"""What a refined function's callers owe, and what its body does."""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from tacit.checker.proofs.logic import terms as t
from tacit.checker.proofs.logic.terms import Term
from tacit.checker.proofs.objects import functions, operators
from tacit.checker.proofs.predicates import claims, typehints
from tacit.checker.proofs.predicates.typehints import RESULT
from tacit.checker.proofs.state import classes, heap, names, summaries
from tacit.checker.proofs.state import store as s
from tacit.checker.proofs.state import values as v
from tacit.checker.proofs.state.machine import WHERE, Machine
from tacit.checker.proofs.state.values import Value
from tacit.checker.proofs.unfollowed import callbacks, footprints
from tacit.checker.python.scopes import scope_of


def declare(m: Machine, function: Any) -> None:
    if isinstance(function.node, ast.FunctionDef) and not m.foreign:
        m.defined[function.node] = function
    if not any(map(typehints.mentions_where, function.hints.values())):
        return
    if function.frame.kind != "class":
        m.session.refined[scope_of(function.node).parent, function.name] = function
    parameters = summaries.parameters_of(function.node)
    for name, hint in function.hints.items():
        subject = f"the result of {function.name}()" if name == RESULT else f"`{name}` in {function.name}()"
        if typehints.is_misplaced(hint) or (
            name == RESULT and typehints.mentions_where(hint) and summaries.summary(function.node).is_generator
        ):
            message = f"the Where on {subject} is inside another type, or on a generator, where no proof reaches"
            help = "Refine the whole value, as in Annotated[list[int], Where(lambda xs: all(x > 0 for x in xs))]."
            m.refuse("refinement", function.node, message, help)
        for where in typehints.wheres_of(hint):
            for other in where.parameters[1:]:
                if other not in parameters and other not in where.function.defaults:
                    message = f"the Where on {subject} names `{other}`, which is not one of its parameters"
                    help = f"After the value, a Where may name: {', '.join(parameters)}."
                    m.refuse("refinement", function.node, message, help)


def any_arguments(m: Machine, function: v.Function) -> dict[str, Value]:
    spec, hints = function.node.args, typehints.hints_of(m, function)
    found = {name: typehints.any_of_type(m, hints.get(name)) for name in summaries.parameters_of(function.node)}
    if spec.vararg:
        items = [typehints.any_of_type(m, hints.get(spec.vararg.arg))]
        name = spec.vararg.arg

        def item() -> Value:
            value = v.of_shape(v.shape_of(items[0]))
            for where in typehints.wheres_of(hints.get(name)):
                m.assume(t.and_(*holds(m, where, value, found)))
            return value

        found[name] = heap.new_box(m, "list", heap.sampled(m, item), frozen=True)
    if spec.kwarg:
        found[spec.kwarg.arg] = heap.unknown_box(m, "dict")
    owner, receiver = function.frame.owner, next(iter(found.values()), None)
    if owner and isinstance(receiver, v.Opaque) and function.style not in ("staticmethod", "classmethod"):
        for name, base in classes.declared_attributes(m, owner).items():
            m.state.store[receiver.term, f".{name}"] = typehints.any_of_type(m, v.Hint(base))
    return found


def holds(m: Machine, where: v.Where, value: Value, bound: Mapping[str, Value]) -> tuple[Term, Term]:
    given = {name: bound.get(name) or where.function.defaults.get(name) or v.opaque() for name in where.parameters[1:]}
    body = where.body
    if where.optional:
        absent = ast.Compare(ast.Name(where.parameters[0], ast.Load()), [ast.Is()], [ast.Constant(None)])
        body = ast.BoolOp(ast.Or(), [absent, body])
    return claims.read(m, body, where.function.frame, {where.parameters[0]: value, **given})


def _demand(
    m: Machine,
    where: v.Where,
    value: Value,
    bound: Mapping[str, Value],
    node: ast.AST,
    lead: str,
    texts: Mapping[str, ast.expr],
    advice: Callable[[claims.Wording], str] = claims.Wording.fix,
) -> None:
    if WHERE not in m.owing or m.state.dead:
        return
    with m.using(state=m.state.copy()):
        goal = m.decide(t.and_(*holds(m, where, value, bound)))
        if goal is True:
            return
        given = {name: bound[name] for name in where.parameters[1:] if name in bound} | {where.parameters[0]: value}
        wording = claims.Wording(m, where.body, given, texts)
        message = f"{lead} `{claims.spell(where.body)}`{m.route()}"
        m.owe("refinement", node, goal, message, lambda: advice(wording), shown=wording.shown)


def check_arguments(
    m: Machine,
    title: str,
    hints: Mapping[str, Value],
    bound: dict[str, Value],
    node: ast.AST,
    texts: Mapping[str, ast.expr],
    packed: tuple[str, ...] = (),
) -> None:
    for name, value in bound.items():
        for where in typehints.wheres_of(hints.get(name)):
            spelled = {other: text for other, text in texts.items() if other != where.parameters[0]}
            spelled |= {where.parameters[0]: texts[name]} if name in texts else {}
            lead = f"cannot prove that `{name}` of {title}() satisfies"
            with m.using(state=m.state.copy()):
                if name not in packed:
                    m.assume(claims.trusted(value, typehints.as_hint(hints.get(name)).base))
                    _demand(m, where, value, bound, node, lead, spelled)
                    continue
                held = value
                if isinstance(value, v.Container):
                    held = heap.contents(m, value, s.VALUES if heap.is_mapping(value) else s.KEYS)
                items = held.items if isinstance(held, v.Tuple) else getattr(held, "exact", None)
                for item in [v.opaque()] if items is None else items:
                    _demand(m, where, item, bound, node, lead, {})


def check_assignment(m: Machine, written: ast.expr, value: Value, target: ast.expr, source: ast.expr) -> None:
    for where in typehints.wheres_of(typehints.annotation(m, written)):
        others = {name: found for name in where.parameters[1:] if (found := names.lookup(m, name))}
        lead = f"cannot prove that `{ast.unparse(target)}` satisfies"
        _demand(m, where, value, others, target, lead, {where.parameters[0]: source})


def _packed(function: v.Function) -> tuple[str, ...]:
    return tuple(each.arg for each in (function.node.args.vararg, function.node.args.kwarg) if each)


def call(m: Machine, function: v.Function, bound: dict[str, Value], node: ast.AST, skipped: int) -> Value:
    hints = typehints.hints_of(m, function)
    texts = functions.argument_texts(summaries.parameters_of(function.node), node, function.name, skipped)
    owed = len(m.obligations)
    check_arguments(m, function.name, hints, bound, node, texts, _packed(function))
    if any(each.goal is False for each in m.obligations[owed:]):
        # Following the body would most likely end the path, and hide other faults.
        return typehints.any_of_type(m, hints.get(RESULT))
    promises, reach = typehints.wheres_of(hints.get(RESULT)), footprints.Footprint.of(m, function.node, function.frame)
    given = [(name, case) for name, value in bound.items() for case in v.cases(m.narrow(value))]
    if summaries.summary(function.node).is_generator:
        return functions.run(m, function, bound, node)
    mistyped = any(typehints.excludes(hints.get(name), case) for name, case in given if name not in _packed(function))
    if mistyped and function.node not in m.active:
        # The proof of the body is about the declared types.
        with m.using(active={**m.active, function.node: None}):
            return _run_checked(m, function, bound, node)
    for _, case in given:
        # The proof of the body must allow for what a callback can change.
        if isinstance(case, v.Method | v.Partial | v.Lazy) or (
            isinstance(case, v.Function) and footprints.Footprint.of(m, case.node, case.frame).has_effects
        ):
            m.release(case)
    if WHERE in m.owing:
        verify(m, function, node)
    with m.using(owing=m.owing - {WHERE}):
        follow = not reach.is_recursive and function.node not in m.active and (reach.has_effects or not promises)
        if functions.may_owe_proof(m, function, bound, where=False) or (
            follow and not any(isinstance(case, v.Callee | v.Lazy) for _, case in given)
        ):
            result = functions.run(m, function, bound, node)
        else:
            result = None
    if result is None:
        functions.summarize(m, function, bound, node)
        result = typehints.any_of_type(m, hints.get(RESULT))
    else:
        callbacks.may_run(m, node)
    for where in promises:
        true, defined = holds(m, where, result, bound)
        m.assume(t.and_(true, defined))
    return result


def _run_checked(m: Machine, function: v.Function, bound: dict[str, Value], node: ast.AST) -> Value:
    hint = typehints.hints_of(m, function).get(RESULT)

    def on_return(value: Value, at: ast.AST) -> None:
        written = at.value if isinstance(at, ast.Return) and at.value else ast.Constant(None)
        lead = f"cannot prove that the result of {function.name}() satisfies"
        if not isinstance(at, ast.Return):
            lead = f"{function.name}() can reach its end without a `return`, and None must then satisfy"

        def advice(wording: claims.Wording) -> str:
            if not isinstance(at, ast.Return):
                return "End every path with a `return` or a `raise`."
            if isinstance(written, ast.Constant):
                return "Return a value for which that holds on this path, or raise, or weaken the Where."
            return f"Return it only if `{wording.guard()}`, or weaken the Where."

        for where in typehints.wheres_of(hint):
            m.assume(claims.trusted(value, typehints.as_hint(hint).base))
            _demand(m, where, value, bound, at, lead, {where.parameters[0]: written}, advice)
        if typehints.wheres_of(hint) and typehints.as_hint(hint).base == "int":
            floats = operators.condition(m, value, lambda case: isinstance(case, v.Real) and case.whole is False)
            message = f"{function.name}() is declared to return an int, but this is a float"
            if not any(isinstance(each, v.Real) for each in bound.values()) or node is function.node:
                m.owe("refinement", at, t.not_(floats), message, "Use // for /, or convert with int() or round().")

    has_finally = any(isinstance(each, ast.Try | ast.With) for each in ast.walk(function.node))
    result = functions.run_body(m, function, bound, node, on_return)
    if has_finally and isinstance(result, v.Container | v.Opaque | v.Either):
        on_return(result, ast.copy_location(ast.Return(None), function.node))
    return result


@contextlib.contextmanager
def hypothetically(m: Machine, path: s.Path) -> Iterator[None]:
    """Analyse code that does not run here. Only its obligations stay."""
    session = m.session
    shared, callbacks_before, released = session.shared.copy(), session.callbacks.copy(), len(m.release_ages)
    with m.using(state=s.State(m.state.store.copy(), path), exits={}, in_callback=False, undefined=None, copies=1):
        yield
    session.shared, session.callbacks = shared, callbacks_before
    del m.release_ages[released:]


def verify(m: Machine, function: v.Function, node: ast.AST) -> None:
    """Prove the body for all arguments. That is done again only if a variable that it reads has changed."""
    m.entered.add(function.node)
    if function.node in m.verifying:
        return
    reach = footprints.Footprint.of(m, function.node, function.frame)
    frames = [
        (where.function.node, where.function.frame)
        for hint in typehints.hints_of(m, function).values()
        for where in typehints.wheres_of(hint)
    ]
    keys = [*reach.reads, *(frame.key(name) for part, frame in frames for name in summaries.summary(part).free)]
    read = [m.state.store.get(key) for key in keys]
    fixed = all(
        isinstance(each, v.Function | v.Class | v.Library | v.Hint | v.Where | v.ApiFunction | None)
        or v.literal(each) is not v.NOT_CONSTANT
        for each in read
    )
    memo = (function.node, *read, *m.session.classes, *m.session.callbacks) if fixed else None
    if memo in m.session.verified:
        return
    owed = m.verifications if fixed else m.obligations
    own = function.snippet is m.snippet
    with (
        hypothetically(m, s.ROOT if fixed else m.state.path),
        m.using(verifying=m.verifying | {function.node}, owing={WHERE}, obligations=owed, assume_integers=False),
        m.using(active={}, sites=[] if own else m.sites or [m.site(node)], foreign=False),
    ):
        if reach.is_recursive:
            reach.apply(m)
        for value in read:
            if isinstance(value, v.Container | v.Instance | v.Tuple | v.Either):
                m.release(value)
        bound = any_arguments(m, function)
        for name, value in bound.items():
            hint = None if name in _packed(function) else typehints.hints_of(m, function).get(name)
            for where in typehints.wheres_of(hint):
                m.assume(t.and_(*holds(m, where, value, bound)))
        if summaries.summary(function.node).is_generator:
            m.drain(v.Lazy(t.new_object(), "generator", (function, bound)), function.node)
        else:
            _run_checked(m, function, bound, function.node)
    if memo:
        m.session.verified[memo] = None
