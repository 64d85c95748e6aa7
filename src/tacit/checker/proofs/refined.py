"""`Where` in agent code: reading annotations, and what a refined function's callers and its body each owe."""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

from tacit.checker.proofs import (
    claims,
    containers,
    escape,
    expressions,
    functions,
    heap,
    loops,
    objects,
    operators,
    syntax,
)
from tacit.checker.proofs import state as s
from tacit.checker.proofs import terms as t
from tacit.checker.proofs import values as v
from tacit.checker.proofs.machine import WHERE, Machine
from tacit.checker.proofs.terms import Term
from tacit.checker.proofs.values import Value

RESULT = "return"
_FRAGMENT = (
    "A Where may use comparisons, and/or/not, + and -, *, // and % by constants, len, min, max, abs, `in`, "
    "startswith and endswith. Test anything else with an ordinary `if` inside the function."
)
_CONTAINERS = {"list": "list", "List": "list", "set": "set", "Set": "set", "dict": "dict", "Dict": "dict"}


def make_where(m: Machine, predicate: Value, node: ast.AST) -> Value:
    if isinstance(predicate, v.Function) and predicate.node.args.args and (body := _body_of(predicate.node)):
        if not (fault := claims.outside_fragment(body, syntax.parameters_of(predicate.node))):
            return v.Where(tuple(syntax.parameters_of(predicate.node)), body, predicate)
        message = f"this Where is outside what can be proved: it uses {fault}"
    else:
        message = "a Where takes a lambda whose first parameter is the value, or a function that is one `return`"
    m.refuse("refinement", node, message, _FRAGMENT)
    return v.opaque()


def _body_of(node: ast.FunctionDef | ast.Lambda) -> ast.expr | None:
    match node.body:
        case ast.expr() as body:
            return body
        case [ast.Return(body)] | [ast.Expr(ast.Constant()), ast.Return(body)]:
            return body
    return None


def annotation(m: Machine, node: ast.expr) -> Value:
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        try:
            parsed = ast.parse(f"({node.value}\n)", mode="eval").body
        except (SyntaxError, ValueError):
            return v.Hint("")
        for each in ast.walk(parsed):
            ast.copy_location(each, node)
        node = parsed
    inner = (each for each in syntax.own_nodes([node]) if isinstance(each, ast.Name))
    if any(expressions.lookup(m, each.id) is None for each in inner):
        return v.Unresolved(node)
    # Python may never evaluate it, so it must not be able to end the path.
    reached, path = m.state.copy(), m.state.path
    found = expressions.evaluate(m, node)
    if m.state.dead:
        m.state = reached
    m.state.path = path
    return found


def is_generic(value: v.Library | v.Hint) -> bool:
    name = value.name if isinstance(value, v.Library) else "typing."
    return name.startswith(("typing.", "collections.", "tacit.")) or "." not in name


def subscripted(m: Machine, base: v.Library | v.Hint, index: ast.expr) -> Value:
    parts = [expressions.evaluate(m, each) for each in (index.elts if isinstance(index, ast.Tuple) else [index])]
    if isinstance(base, v.Hint):
        return base
    if base.name == "typing.Annotated":
        first, extras = _as_hint(parts[0]), parts[1:]
        escape.release(m, v.Tuple(tuple(each for each in extras if not isinstance(each, v.Where))))
        return v.Hint(first.base, first.parts, (*first.wheres, *(each for each in extras if isinstance(each, v.Where))))
    if base.name in ("typing.Optional", "typing.Union"):
        return v.Hint("Union", (*parts, v.NULL) if base.name == "typing.Optional" else tuple(parts))
    return v.Hint(base.name, tuple(parts))


def _as_hint(value: Value | None) -> v.Hint:
    return value if isinstance(value, v.Hint) else v.Hint(value.name if isinstance(value, v.Library) else "")


def _optional(hint: v.Hint) -> v.Hint | None:
    if hint.base == "Union" and len(hint.parts) == 2 and v.NULL in hint.parts:
        return _as_hint(hint.parts[hint.parts[0] == v.NULL])
    return None


def mentions_where(value: Value | None) -> bool:
    if isinstance(value, v.Hint):
        return bool(value.wheres) or any(map(mentions_where, value.parts))
    return any(map(mentions_where, v.cases(value))) if isinstance(value, v.Either) else isinstance(value, v.Where)


def wheres_of(hint: Value | None) -> list[v.Where]:
    hint = _as_hint(hint)
    inner = wheres_of(present) if (present := _optional(hint)) else []
    return [*(v.Where(each.parameters, each.body, each.function, True) for each in inner), *hint.wheres]


def _is_misplaced(hint: Value) -> bool:
    if not isinstance(hint, v.Hint):
        return mentions_where(hint)
    return _is_misplaced(present) if (present := _optional(hint)) else any(map(mentions_where, hint.parts))


def hints_of(m: Machine, function: v.Function) -> dict[str, Value]:
    if not any(isinstance(hint, v.Unresolved) for hint in function.hints.values()):
        return function.hints
    with m.using(frame=function.frame):
        return {
            n: annotation(m, hint.node) if isinstance(hint, v.Unresolved) else hint
            for n, hint in function.hints.items()
        }


def is_refined(m: Machine, value: Value) -> bool:
    if isinstance(value, v.Class):
        return any(mentions_where(hint) for hint, _ in objects.fields_of(value).values())
    return isinstance(value, v.Function) and bool(value.hints) and any(map(mentions_where, hints_of(m, value).values()))


def has_precondition(m: Machine, value: Value) -> bool:
    if isinstance(value, v.Function):
        return any(mentions_where(hint) for name, hint in hints_of(m, value).items() if name != RESULT)
    return is_refined(m, value)


def declare(m: Machine, function: Any) -> None:
    if isinstance(function.node, ast.FunctionDef) and not m.foreign:
        m.defined[function.node] = function
    if not any(map(mentions_where, function.hints.values())):
        return
    if function.frame.kind != "class":
        m.session.refined[function.name] = function
    parameters = syntax.parameters_of(function.node)
    for name, hint in function.hints.items():
        subject = f"the result of {function.name}()" if name == RESULT else f"`{name}` in {function.name}()"
        if _is_misplaced(hint) or (
            name == RESULT and mentions_where(hint) and syntax.summary(function.node).is_generator
        ):
            message = f"the Where on {subject} is where no proof reaches: inside another type, or on a generator"
            m.refuse(
                "refinement",
                function.node,
                message,
                "Refine the whole value, as in Annotated[list[int], Where(lambda xs: all(x > 0 for x in xs))].",
            )
        for where in wheres_of(hint):
            for other in where.parameters[1:]:
                if other not in parameters and other not in where.function.defaults:
                    message = f"the Where on {subject} names `{other}`, which is not one of its parameters"
                    m.refuse(
                        "refinement",
                        function.node,
                        message,
                        f"After the value, a Where may name: {', '.join(parameters)}.",
                    )


def check_mention(m: Machine, value: v.Function | v.Partial, node: ast.expr) -> None:
    """A decorator may pass on the function that it was given, since the prover follows it."""
    function = value.callee if isinstance(value, v.Partial) else value
    name = node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""
    if isinstance(function, v.Function) and function.name == name and has_precondition(m, function):
        refuse_as_value(m, function, node)


def refuse_as_value(m: Machine, value: v.Function | v.Class, node: ast.AST) -> None:
    if WHERE in m.owing:
        name = value.node.name if isinstance(value, v.Class) else value.name
        message = f"{name}() has a Where on its parameters, so it can only be called directly{m.route()}"
        m.refuse(
            "refinement",
            node,
            message,
            f"Write the call out, in a loop or a comprehension: [{name}(...) for ... if ...].",
        )


def any_of_type(m: Machine, hint: Value | None) -> Value:
    """Any value that the annotation describes."""
    hint = _as_hint(hint)
    if present := _optional(hint):
        return v.Either(t.variable(t.BOOL), v.NULL, any_of_type(m, present))
    if kind := _CONTAINERS.get(hint.base.rpartition(".")[2]):
        held = [v.Contents(None, (v.like(v.of_shape(_shape(m, part))),)) for part in hint.parts[:2]]
        return heap.unknown_box(m, kind, *held)
    return v.of_shape(_shape(m, hint))


def _shape(m: Machine, hint: Value) -> Any:
    hint = _as_hint(hint)
    if hint.base == "tuple" and hint.parts and not isinstance(hint.parts[-1], v.Opaque):
        return (v.Tuple, *(_shape(m, part) for part in hint.parts))
    if hint.base.startswith("tacit.") and hint.base[6:] in m.world.api.records:
        return v.Record, hint.base[6:]
    return {"int": v.Int, "bool": v.Bool, "str": v.Str, "float": (v.Real, False, False)}.get(hint.base)


def any_arguments(m: Machine, function: v.Function) -> dict[str, Value]:
    spec, hints = function.node.args, hints_of(m, function)
    found = {name: any_of_type(m, hints.get(name)) for name in syntax.parameters_of(function.node)}
    if spec.vararg:
        items = [any_of_type(m, hints.get(spec.vararg.arg))]
        name = spec.vararg.arg

        def item() -> Value:
            value = v.of_shape(v.shape_of(items[0]))
            for where in wheres_of(hints.get(name)):
                m.assume(t.and_(*holds(m, where, value, found)))
            return value

        found[name] = heap.new_box(m, "list", containers.sampled(m, item))
    if spec.kwarg:
        found[spec.kwarg.arg] = heap.unknown_box(m, "dict")
    owner, receiver = function.frame.owner, next(iter(found.values()), None)
    if owner and isinstance(receiver, v.Opaque) and function.style not in ("staticmethod", "classmethod"):
        for name, base in objects.declared_attributes(owner).items():
            m.state.store[receiver.term, f".{name}"] = any_of_type(m, v.Hint(base))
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
    returning: bool = False,
) -> None:
    if WHERE not in m.owing or m.state.dead:
        return
    with m.using(state=m.state.copy()):
        true, defined = holds(m, where, value, bound)
        given = {name: bound[name] for name in where.parameters[1:] if name in bound} | {where.parameters[0]: value}
        wording = claims.Wording(m, where.body, given, texts)
        fix = f"Return it only if `{wording.guard}`, or weaken the Where." if returning else wording.fix
        message = f"{lead} `{claims.spell(where.body)}`{m.route()}"
        m.owe("refinement", node, t.and_(true, defined), message, fix, shown=wording.shown)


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
        for where in wheres_of(hints.get(name)):
            spelled = (
                {**texts, where.parameters[0]: texts[name]}
                if name in texts
                else {k: x for k, x in texts.items() if k != where.parameters[0]}
            )
            lead = f"cannot prove that `{name}` of {title}() satisfies"
            with m.using(state=m.state.copy()):
                if name not in packed:
                    if isinstance(value, v.Opaque) and _as_hint(hints.get(name)).base == "str":
                        m.assume(claims.is_text(value))
                    _demand(m, where, value, bound, node, lead, spelled)
                    continue
                held = (
                    value
                    if not isinstance(value, v.Box)
                    else heap.contents(m, value, s.VALUES if heap.is_mapping(value) else s.KEYS)
                )
                items = held.items if isinstance(held, v.Tuple) else getattr(held, "exact", None)
                for item in [v.opaque()] if items is None else items:
                    _demand(m, where, item, bound, node, lead, {})


def check_assignment(m: Machine, written: ast.expr, value: Value, target: ast.expr, source: ast.expr) -> None:
    for where in wheres_of(annotation(m, written)):
        others = {name: found for name in where.parameters[1:] if (found := expressions.lookup(m, name))}
        lead = f"cannot prove that `{ast.unparse(target)}` satisfies"
        _demand(m, where, value, others, target, lead, {where.parameters[0]: source})


def _packed(function: v.Function) -> tuple[str, ...]:
    return tuple(each.arg for each in (function.node.args.vararg, function.node.args.kwarg) if each)


def call(m: Machine, function: v.Function, bound: dict[str, Value], node: ast.AST, skipped: int) -> Value:
    hints = hints_of(m, function)
    texts = functions.argument_texts(syntax.parameters_of(function.node), node, function.name, skipped)
    owed = len(m.obligations)
    check_arguments(m, function.name, hints, bound, node, texts, _packed(function))
    if any(each.goal is False for each in m.obligations[owed:]):
        # Following the body would most likely end the path, and hide other faults.
        return any_of_type(m, hints.get(RESULT))
    promises, reach = wheres_of(hints.get(RESULT)), escape.Reach.of(m, function.node, function.frame)
    given = [(hints.get(name), case) for name, value in bound.items() for case in v.cases(m.narrow(value))]
    mistyped = any(
        _as_hint(hint).base == "int" and isinstance(case, v.Real) and case.whole is False for hint, case in given
    )
    if (mistyped and function.node not in m.active) or syntax.summary(function.node).is_generator:
        # The proof of the body is about integers, and about a body that runs when it is called.
        if syntax.summary(function.node).is_generator:
            m.entered.add(function.node)
            return functions.run(m, function, bound, node)
        with m.using(active={**m.active, function.node: None}):
            return _run_checked(m, function, bound, node)
    if WHERE in m.owing:
        verify(m, function, node)
    with m.using(owing=m.owing - {WHERE}):
        follow = not reach.is_recursive and function.node not in m.active and (reach.has_effects or not promises)
        if functions.matters(m, function, bound, where=False) or (
            follow and not any(isinstance(case, (*v.CALLABLES, v.Lazy)) for _, case in given)
        ):
            result = functions.run(m, function, bound, node)
        else:
            result = None
    if result is None:
        functions.summarize(m, function, bound, node)
        result = any_of_type(m, hints.get(RESULT))
    else:
        escape.stir(m, node)
    for where in promises:
        true, defined = holds(m, where, result, bound)
        m.assume(t.and_(true, defined))
    return result


def _run_checked(m: Machine, function: v.Function, bound: dict[str, Value], node: ast.AST) -> Value:
    hint = hints_of(m, function).get(RESULT)

    def on_return(value: Value, at: ast.AST) -> None:
        written = at.value if isinstance(at, ast.Return) and at.value else ast.Constant(None)
        lead = f"cannot prove that the result of {function.name}() satisfies"
        if not isinstance(at, ast.Return):
            lead = f"{function.name}() can reach its end without a `return`, and None must then satisfy"
        for where in wheres_of(hint):
            _demand(m, where, value, bound, at, lead, {where.parameters[0]: written}, returning=True)
        if wheres_of(hint) and _as_hint(hint).base == "int" and not _optional(_as_hint(hint)):
            floats = operators.condition(m, value, lambda case: isinstance(case, v.Real) and case.whole is False)
            message = f"{function.name}() is declared to return an int, but this is a float"
            if not any(isinstance(each, v.Real) for each in bound.values()) or node is function.node:
                m.owe("refinement", at, t.not_(floats), message, "Use // for /, or convert with int() or round().")

    has_finally = any(isinstance(each, ast.Try | ast.With) for each in ast.walk(function.node))
    result = functions.run_body(m, function, bound, node, on_return)
    if has_finally and isinstance(result, v.Box | v.Opaque | v.Either):
        on_return(result, ast.copy_location(ast.Return(None), function.node))
    return result


@contextlib.contextmanager
def aside(m: Machine, path: s.Path) -> Iterator[None]:
    """Analyse code that does not run here. Only its obligations stay."""
    session = m.session
    shared, loose, losses = session.shared.copy(), session.loose.copy(), len(m.losses)
    with m.using(state=s.State(m.state.store.copy(), path), exits={}, stirring=False, undefined=None, copies=1):
        yield
    session.shared, session.loose = shared, loose
    del m.losses[losses:]


def verify(m: Machine, function: v.Function, node: ast.AST) -> None:
    """Prove the body for all arguments. That is done again only if a variable that it reads has changed."""
    m.entered.add(function.node)
    if function.node in m.verifying:
        return
    reach = escape.Reach.of(m, function.node, function.frame)
    frames = [
        (where.function.node, where.function.frame)
        for hint in hints_of(m, function).values()
        for where in wheres_of(hint)
    ]
    keys = [*reach.reads, *(frame.key(name) for part, frame in frames for name in syntax.summary(part).free)]
    read = [m.state.store.get(key) for key in keys]
    fixed = all(
        isinstance(each, v.Function | v.Class | v.Library | v.Hint | v.Where | v.ApiFunction | None)
        or v.literal(each) is not v.NOT_CONSTANT
        for each in read
    )
    memo = (function.node, *read, *m.session.classes, *m.session.loose) if fixed else None
    if memo in m.session.verified:
        return
    owed = m.verifications if fixed else m.obligations
    own = function.snippet is m.snippet
    with (
        aside(m, s.ROOT if fixed else m.state.path),
        m.using(verifying=m.verifying | {function.node}, owing={WHERE}, obligations=owed, assume_integers=False),
        m.using(active={}, sites=[] if own else m.sites or [m.site(node)], foreign=False),
    ):
        if reach.is_recursive:
            reach.apply(m)
        for value in read:
            if isinstance(value, v.Box | v.Instance | v.Tuple | v.Either):
                escape.release(m, value)
        bound = any_arguments(m, function)
        for name, value in bound.items():
            for where in wheres_of(hints_of(m, function).get(name)) if name not in _packed(function) else ():
                m.assume(t.and_(*holds(m, where, value, bound)))
        if syntax.summary(function.node).is_generator:
            loops.drain(m, v.Lazy(t.new_object(), "generator", (function, bound)), function.node)
        else:
            _run_checked(m, function, bound, function.node)
    if memo:
        m.session.verified[memo] = None
