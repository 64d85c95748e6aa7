"""Predicates, whether from a `Where` or from a capability's contract: their fragment, meaning and wording."""

from __future__ import annotations

import ast
import contextlib
import copy
from collections.abc import Collection, Iterator, Mapping

from tacit.checker.proofs.logic import terms as t
from tacit.checker.proofs.logic.terms import Term
from tacit.checker.proofs.state import heap, names
from tacit.checker.proofs.state import store as s
from tacit.checker.proofs.state import values as v
from tacit.checker.proofs.state.machine import Machine
from tacit.checker.proofs.state.values import Value

_FUNCTIONS = ("len", "min", "max", "abs", "bool", "isinstance", "range", "all", "any")
_METHODS = ("startswith", "endswith", "strip")
_OPERATORS = {ast.Div: "true division", ast.Pow: "a power"}
_PLAIN = (
    ast.Constant,
    ast.Name,
    ast.Attribute,
    ast.Compare,
    ast.BoolOp,
    ast.UnaryOp,
    ast.IfExp,
    ast.Tuple,
    ast.List,
    ast.Set,
)


def outside_fragment(m: Machine, node: ast.AST, variables: Collection[str] = ()) -> str:
    """The first construct that proofs do not cover, in words, or "". Names but `variables` count as constants."""

    def varies(part: ast.expr) -> bool:
        return any(isinstance(each, ast.Name) and each.id in variables for each in ast.walk(part))

    parts, fault = list(ast.iter_child_nodes(node)), ""
    match node:
        case ast.Call(ast.Name(name) as function, arguments, []) if (
            name not in variables and names.library_name(m, function) in _FUNCTIONS
        ):
            parts = list(arguments)
        case ast.Call(ast.Attribute(receiver, name), arguments, []) if name in _METHODS:
            parts = [receiver, *arguments]
        case ast.Call():
            fault = "the call"
        case ast.BinOp(left, ast.Mult(), right):
            fault = "a product of two variables," if varies(left) and varies(right) else ""
        case ast.BinOp(_, ast.FloorDiv() | ast.Mod(), right):
            fault = "division by a variable," if varies(right) else ""
        case ast.BinOp(_, op, _) if not isinstance(op, ast.Add | ast.Sub):
            fault = f"{_OPERATORS.get(type(op), 'a bitwise operator')}," if varies(node) else ""
        case ast.GeneratorExp(_, [ast.comprehension(ast.Name(item))]):
            variables = [*variables, item]
        case ast.expr() if not isinstance(node, (*_PLAIN, ast.BinOp)):
            fault = "a subscript," if isinstance(node, ast.Subscript) else "the expression"
    if fault:
        return f"{fault} `{ast.unparse(node)}`"
    return next(filter(None, (outside_fragment(m, part, variables) for part in parts)), "")


def read(m: Machine, body: ast.expr, scope: s.Frame | None, given: Mapping[str, Value]) -> tuple[Term, Term]:
    """When the predicate is true, and when it can be evaluated at all. Without a scope it is a contract's."""
    undefined: list[Term] = []
    with _inside(m, scope, given, undefined):
        return m.test(body), t.not_(t.or_(*undefined))


def spell(node: ast.expr) -> str:
    """As people write it: `ast.unparse` gives a generator parentheses of its own."""
    text = ast.unparse(node)
    for call in ast.walk(node):
        if isinstance(call, ast.Call) and len(call.args) == 1 and isinstance(call.args[0], ast.GeneratorExp):
            inner = ast.unparse(call.args[0])
            text = text.replace(f"({inner})", inner)
    return text


def trusted(value: Value, declared: str) -> Term:
    """What a declaration as `str` or `int` says of an unknown value. It may still be None, and an `int` a float."""
    if isinstance(value, v.Either):
        return t.ite(value.test, trusted(value.yes, declared), trusted(value.no, declared))
    if not isinstance(value, v.Opaque) or declared not in ("str", "int"):
        return True
    kind = t.kind(value.term)
    return t.le(kind, t.IS_FLOAT) if declared == "int" else t.or_(t.eq(kind, t.IS_TEXT), t.eq(kind, t.IS_NONE))


def value_of(m: Machine, body: ast.expr, given: Mapping[str, Value]) -> Value:
    with _inside(m, None, given, []):
        return m.evaluate(body)


@contextlib.contextmanager
def _inside(m: Machine, scope: s.Frame | None, given: Mapping[str, Value], undefined: list[Term]) -> Iterator[None]:
    frame = s.Frame(scope or m.frame, frozenset(given))
    if scope is None:
        frame.sealed, frame.parent = True, s.Frame(None, frozenset())
    m.state.store.update({(frame.number, name): value for name, value in given.items()})
    with m.using(frame=frame, exits={}, undefined=undefined, predicate_start=m.state.path, copies=1):
        yield
    frame.captured = False
    names.discard(m, frame)


class Wording:
    """A predicate as the caller would write it, and the values that a counterexample should show."""

    def __init__(self, m: Machine, body: ast.expr, given: Mapping[str, Value], texts: Mapping[str, ast.expr]) -> None:
        self._body, self._texts = body, texts if not m.foreign else {}
        nodes = list(ast.walk(body))
        called = {node.func for node in nodes if isinstance(node, ast.Call)}
        fields = {node.value: node for node in nodes if isinstance(node, ast.Attribute) and node not in called}
        self._names = [node for node in nodes if isinstance(node, ast.Name) and node.id in given]
        shown: dict[str, Value] = {}
        for node in self._names:
            value, written = m.narrow(given[node.id]), self._texts.get(node.id)
            text = node.id if written is None or isinstance(written, ast.Constant) else spell(written)[:80]
            if node in fields:
                with m.using(state=m.state.copy()):
                    shown[f"{text}.{fields[node].attr}"] = value_of(m, fields[node], given)
            elif not isinstance(value, v.Container):
                shown[text] = value
            elif not called or any(getattr(each, "id", "") == "len" for each in called):
                shown[f"len({text})"] = v.Int(heap.stored_length(m, value.term))
        self.shown = tuple(shown.items())

    def guard(self) -> str:
        return self._spelled(self._texts)

    def fix(self) -> str:
        used = {node.id: self._texts[node.id] for node in self._names if node.id in self._texts}
        taken = {node.id for each in used.values() for node in ast.walk(each) if isinstance(node, ast.Name)}
        if not taken and all(v.literal(value) is not v.NOT_CONSTANT for _, value in self.shown):
            return f"Pass values for which `{spell(self._body)}` holds."
        # A second call may give another value, so a test of one says nothing about the argument.
        kept = {name: f"{name}_" if name in taken else name for name, each in used.items() if _has_call(each)}
        if not kept:
            return f"Guard the call with `if {self.guard()}:`, or `assert` that before it."
        assignments = " and ".join(f"`{variable} = {spell(used[name])}`" for name, variable in kept.items())
        guard = self._spelled(used | {name: ast.Name(variable) for name, variable in kept.items()})
        return f"Put the argument in a variable, as in {assignments}, and guard the call with `if {guard}:`."

    def _spelled(self, texts: Mapping[str, ast.expr]) -> str:
        class Substitute(ast.NodeTransformer):
            def visit_Name(self, name: ast.Name) -> ast.expr:
                return texts.get(name.id, name)

        text = spell(Substitute().visit(copy.deepcopy(self._body)))
        return text if len(text) < 200 else spell(self._body)


def _has_call(argument: ast.expr) -> bool:
    return any(isinstance(node, ast.Call) and ast.unparse(node.func) not in _FUNCTIONS for node in ast.walk(argument))
