"""Reading annotations: the predicates in them, and the values that they describe."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from typing import Any

from tacit.checker import source
from tacit.checker.proofs.logic import terms as t
from tacit.checker.proofs.logic.budget import TooComplex
from tacit.checker.proofs.predicates import claims
from tacit.checker.proofs.state import classes, heap, names, summaries
from tacit.checker.proofs.state import values as v
from tacit.checker.proofs.state.machine import WHERE, Machine
from tacit.checker.proofs.state.values import Value
from tacit.contracts.diagnostics import Diagnostic

RESULT = "return"

_FRAGMENT = (
    "A Where may use comparisons, and/or/not, + and -, *, // and % by constants, len, min, max, abs, `in`, "
    "startswith and endswith. Test anything else with an ordinary `if` inside the function."
)
_CONTAINERS = {"list": "list", "List": "list", "set": "set", "Set": "set", "dict": "dict", "Dict": "dict"}
_SCALARS: dict[str, tuple[type, ...]] = {"int": (v.Int, v.Bool), "bool": (v.Bool,), "str": (v.Str,), "float": v.NUMBERS}


def make_where(m: Machine, predicate: Value, node: ast.AST) -> Value:
    if isinstance(predicate, v.Function) and predicate.node.args.args and (body := _body_of(predicate.node)):
        with m.using(frame=predicate.frame):
            fault = claims.outside_fragment(m, body, summaries.parameters_of(predicate.node))
        if not fault:
            return v.Where(tuple(summaries.parameters_of(predicate.node)), body, predicate)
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
        match source.parse(f"({node.value}\n)"):
            case ast.Module([ast.Expr(parsed)]), *_:
                for each in ast.walk(parsed):
                    ast.copy_location(each, node)
                node = parsed
            case Diagnostic(code="limit"):
                raise TooComplex
            case _:
                return v.Hint("")
    inner = (each for each in summaries.own_nodes([node]) if isinstance(each, ast.Name))
    if any(names.lookup(m, each.id) is None for each in inner):
        return v.Unresolved(node)
    # Python may never evaluate it, so it must not be able to end the path.
    reached, path = m.state.copy(), m.state.path
    found = m.evaluate(node)
    if m.state.dead:
        m.state = reached
    m.state.path = path
    return found


def is_generic(value: v.Library | v.Hint) -> bool:
    name = value.name if isinstance(value, v.Library) else "typing."
    return name.startswith(("typing.", "collections.", "tacit.")) or "." not in name


def subscripted(m: Machine, base: v.Library | v.Hint, index: ast.expr) -> Value:
    parts = [m.evaluate(each) for each in (index.elts if isinstance(index, ast.Tuple) else [index])]
    if isinstance(base, v.Hint):
        return base
    if base.name == "typing.Annotated":
        first, extras = as_hint(parts[0]), parts[1:]
        m.release(v.Tuple(tuple(each for each in extras if not isinstance(each, v.Where))))
        return v.Hint(first.base, first.parts, (*first.wheres, *(each for each in extras if isinstance(each, v.Where))))
    if base.name in ("typing.Optional", "typing.Union"):
        return v.Hint("Union", (*parts, v.NULL) if base.name == "typing.Optional" else tuple(parts))
    return v.Hint(base.name, tuple(parts))


def as_hint(value: Value | None) -> v.Hint:
    return value if isinstance(value, v.Hint) else v.Hint(value.name if isinstance(value, v.Library) else "")


def optional(hint: v.Hint) -> v.Hint | None:
    if hint.base == "Union" and len(hint.parts) == 2 and v.NULL in hint.parts:
        return as_hint(hint.parts[hint.parts[0] == v.NULL])
    return None


def mentions_where(value: Value | None) -> bool:
    if isinstance(value, v.Hint):
        return bool(value.wheres) or any(map(mentions_where, value.parts))
    return any(map(mentions_where, v.cases(value))) if isinstance(value, v.Either) else isinstance(value, v.Where)


def wheres_of(hint: Value | None) -> list[v.Where]:
    hint = as_hint(hint)
    inner = wheres_of(present) if (present := optional(hint)) else []
    return [*(v.Where(each.parameters, each.body, each.function, True) for each in inner), *hint.wheres]


def is_misplaced(hint: Value) -> bool:
    if not isinstance(hint, v.Hint):
        return mentions_where(hint)
    return is_misplaced(present) if (present := optional(hint)) else any(map(mentions_where, hint.parts))


def implied_integers(hints: Iterable[Value]) -> Iterator[str]:
    """The names that the Where of an int compares it with, as `lo` in `lambda hi, lo: lo <= hi`."""
    for where in (where for hint in hints if as_hint(hint).base == "int" for where in wheres_of(hint)):
        for node in ast.walk(where.body):
            if isinstance(node, ast.Compare) and not isinstance(node.ops[0], ast.In | ast.NotIn | ast.Is | ast.IsNot):
                names = [name for side in (node.left, *node.comparators) for name in _summands(side)]
                if where.parameters[0] in names:
                    yield from (name for name in names if name in where.parameters[1:])


def _summands(node: ast.expr) -> list[str]:
    if isinstance(node, ast.BinOp):
        return _summands(node.left) + _summands(node.right)
    return [node.id] if isinstance(node, ast.Name) else []


def hints_of(m: Machine, function: v.Function) -> dict[str, Value]:
    if not any(isinstance(hint, v.Unresolved) for hint in function.hints.values()):
        return function.hints
    with m.using(frame=function.frame):
        return {
            n: annotation(m, hint.node) if isinstance(hint, v.Unresolved) else hint
            for n, hint in function.hints.items()
        }


def any_of_type(m: Machine, hint: Value | None) -> Value:
    """Any value that the annotation describes."""
    hint = as_hint(hint)
    if present := optional(hint):
        return v.Either(t.variable(t.BOOL), v.NULL, any_of_type(m, present))
    if kind := _CONTAINERS.get(hint.base.rpartition(".")[2]):
        held = [v.Contents(None, (v.like(v.of_shape(_shape(m, part))),)) for part in hint.parts[:2]]
        return heap.unknown_box(m, kind, *held)
    return v.of_shape(_shape(m, hint))


def excludes(hint: Value | None, value: Value) -> bool:
    """Whether the value is known not to be among those of `any_of_type`."""
    hint = as_hint(hint)
    if present := optional(hint):
        return value != v.NULL and excludes(present, value)
    kind = _CONTAINERS.get(hint.base.rpartition(".")[2])
    if isinstance(value, v.Opaque) or not (kind or hint.base in _SCALARS):
        return False
    if isinstance(value, v.Real) and hint.base == "int":
        return value.whole is False
    return not isinstance(value, v.Container if kind else _SCALARS[hint.base])


def _shape(m: Machine, hint: Value) -> Any:
    hint = as_hint(hint)
    if hint.base == "tuple" and hint.parts and not isinstance(hint.parts[-1], v.Opaque):
        return (v.Tuple, *(_shape(m, part) for part in hint.parts))
    if hint.base.startswith("tacit.") and hint.base[6:] in m.world.api.records:
        return v.Record, hint.base[6:], frozenset()
    return {"int": v.Int, "bool": v.Bool, "str": v.Str, "float": (v.Real, False, False)}.get(hint.base)


def is_refined(m: Machine, value: Value) -> bool:
    if isinstance(value, v.Class):
        return any(mentions_where(hint) for hint, _ in classes.fields_of(value).values())
    return isinstance(value, v.Function) and bool(value.hints) and any(map(mentions_where, hints_of(m, value).values()))


def has_precondition(m: Machine, value: Value) -> bool:
    if isinstance(value, v.Function):
        return any(mentions_where(hint) for name, hint in hints_of(m, value).items() if name != RESULT)
    return is_refined(m, value)


def check_mention(m: Machine, value: v.Function | v.Partial, node: ast.expr) -> None:
    """A decorator may pass on the function that it was given, since the prover follows it."""
    function = value.callee if isinstance(value, v.Partial) else value
    if not isinstance(function, v.Function):
        return
    if isinstance(node, ast.Name):
        is_its_own = m.frame.key(node.id) == function.frame.key(function.name)
    else:
        is_its_own = isinstance(node, ast.Attribute) and node.attr == function.name
    if is_its_own and has_precondition(m, function):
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
