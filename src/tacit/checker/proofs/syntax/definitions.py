"""`def`, `lambda` and `class`, with their defaults, annotations and decorators."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from tacit.checker.proofs.obligations import refined
from tacit.checker.proofs.predicates import typehints
from tacit.checker.proofs.state import names, summaries
from tacit.checker.proofs.state import store as s
from tacit.checker.proofs.state import values as v
from tacit.checker.proofs.state.machine import Machine
from tacit.checker.proofs.state.values import Arguments, Value
from tacit.checker.python import arguments

_FIELD_MAKERS = ("dataclasses.dataclass", "typing.NamedTuple")
_STYLES = {
    "staticmethod": "staticmethod",
    "classmethod": "classmethod",
    "property": "property",
    "functools.cached_property": "cached_property",
    "functools.cache": "cached",
    "functools.lru_cache": "cached",
    "contextlib.contextmanager": "manager",
}
_TRANSPARENT = ("functools.wraps", "abc.abstractmethod", "typing.final", "typing.override")


def decorator(m: Machine, node: ast.expr) -> Value:
    name = names.library_name(m, node.func) if isinstance(node, ast.Call) else ""
    if name in (*_TRANSPARENT, "functools.lru_cache", "dataclasses.dataclass"):
        return v.Library(name)
    if isinstance(node, ast.Attribute) and node.attr == "setter" and isinstance(node.value, ast.Name):
        return v.Method(names.lookup(m, node.value.id) or v.NULL, "setter")
    return m.evaluate(node, callee=True)


def define_function(m: Machine, node: ast.FunctionDef | ast.Lambda) -> Value:
    decorators = [decorator(m, each) for each in getattr(node, "decorator_list", ())]
    defaults = {name: m.evaluate(default) for name, default in arguments.defaults_of(node.args).items()}
    annotations = {each.arg: each.annotation for each in arguments.parameters_of(node.args)}
    annotations["return"] = getattr(node, "returns", None)
    hints = {name: typehints.annotation(m, each) for name, each in annotations.items() if each}
    hints = {name: v.Hint("int") for name in typehints.implied_integers(hints.values()) if name in annotations} | hints
    names.capture(m.frame)
    result: Value = v.Function(node, m.frame, defaults, hints, None if m.foreign else m.snippet)
    refined.declare(m, result)
    for each in reversed(decorators):
        if isinstance(result, v.Function) and isinstance(each, v.Method) and each.name == "setter":
            result = v.Function(
                result.node, result.frame, {**defaults, v.GETTER: each.receiver}, result.hints, result.snippet, "setter"
            )
        elif (
            isinstance(result, v.Function)
            and isinstance(each, v.Library)
            and each.name in _STYLES
            and (not result.style or _STYLES[each.name] != "cached")
        ):
            result = v.Function(
                result.node, result.frame, result.defaults, result.hints, result.snippet, _STYLES[each.name]
            )
        elif not (isinstance(each, v.Library) and each.name in _TRANSPARENT):
            result = m.call(each, Arguments([result]), node)
    return result


def define_class(m: Machine, node: ast.ClassDef) -> Value:
    decorators = [decorator(m, each) for each in node.decorator_list]
    bases = tuple(m.evaluate(base) for base in node.bases)
    frame = s.Frame(m.frame, summaries.summary(node).names, summaries.summary(node).global_names)
    frame.kind = "class"
    names.capture(m.frame)
    with m.using(frame=frame):
        m.run_block(node.body)
        members = {name: value for name in sorted(frame.names) if (value := m.state.store.get((frame.number, name)))}
        annotated = [
            each for each in node.body if isinstance(each, ast.AnnAssign) and isinstance(each.target, ast.Name)
        ]
        hints = {getattr(each.target, "id", ""): typehints.annotation(m, each.annotation) for each in annotated}
    fields = {
        name: (hint, members.get(name))
        for name, hint in hints.items()
        if getattr(hint, "base", "") != "typing.ClassVar"
    }
    generated = any(isinstance(each, v.Library) and each.name in _FIELD_MAKERS for each in (*decorators, *bases))
    unplaced = frozenset(_unplaced(annotated, hints))
    cls = frame.owner = m.session.classes[node] = v.Class(node, members, bases, fields, generated, unplaced)  # type: ignore[arg-type]
    m.reaches.clear()
    if any(isinstance(base, v.Opaque | v.Either) for base in bases):
        m.release(v.Tuple(bases))
    result: Value = cls
    for each in reversed(decorators):
        if not isinstance(each, v.Library):
            result = m.call(each, Arguments([result]), node)
    return result


def _unplaced(fields: list[ast.AnnAssign], hints: dict[str, Value]) -> Iterator[str]:
    by_keyword = False
    for each in fields:
        name = ast.unparse(each.target)
        by_keyword |= hints[name] == v.Library("dataclasses.KW_ONLY")
        options = set(map(ast.unparse, getattr(each.value, "keywords", ())))
        if by_keyword or options & {"kw_only=True", "init=False"}:
            yield name
