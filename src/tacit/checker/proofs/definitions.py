"""Making a function: its defaults, annotations and decorators."""

from __future__ import annotations

import ast

from tacit.checker.proofs import (
    expressions,
    functions,
    refined,
    syntax,
    typehints,
)
from tacit.checker.proofs import values as v
from tacit.checker.proofs.machine import Machine
from tacit.checker.proofs.values import Value

GETTER = "property getter"  # among a setter's defaults
_STYLES = {
    "staticmethod": "staticmethod",
    "classmethod": "classmethod",
    "property": "property",
    "functools.cached_property": "property",
    "functools.cache": "cached",
    "functools.lru_cache": "cached",
    "contextlib.contextmanager": "manager",
}
_TRANSPARENT = ("functools.wraps", "abc.abstractmethod", "typing.final", "typing.override")


def decorator(m: Machine, node: ast.expr) -> Value:
    name = expressions.library_name(m, node.func) if isinstance(node, ast.Call) else ""
    if name in (*_TRANSPARENT, "functools.lru_cache", "dataclasses.dataclass"):
        return v.Library(name)
    if isinstance(node, ast.Attribute) and node.attr == "setter" and isinstance(node.value, ast.Name):
        return v.Method(expressions.lookup(m, node.value.id) or v.NULL, "setter")
    return expressions.evaluate(m, node, callee=True)


def define(m: Machine, node: ast.FunctionDef | ast.Lambda) -> Value:
    decorators = [decorator(m, each) for each in getattr(node, "decorator_list", ())]
    spec = node.args
    positional = [*spec.posonlyargs, *spec.args]
    written = [
        *zip(positional[len(positional) - len(spec.defaults) :], spec.defaults, strict=True),
        *zip(spec.kwonlyargs, spec.kw_defaults, strict=True),
    ]
    defaults = {each.arg: expressions.evaluate(m, default) for each, default in written if default}
    annotations = {each.arg: each.annotation for each in syntax.arguments_of(node)}
    annotations["return"] = getattr(node, "returns", None)
    hints = {name: typehints.annotation(m, each) for name, each in annotations.items() if each}
    hints = {name: v.Hint("int") for name in typehints.implied_integers(hints.values()) if name in annotations} | hints
    functions.capture(m.frame)
    result: Value = v.Function(node, m.frame, defaults, hints, None if m.foreign else m.snippet)
    refined.declare(m, result)
    for each in reversed(decorators):
        if isinstance(result, v.Function) and isinstance(each, v.Method) and each.name == "setter":
            result = v.Function(
                result.node, result.frame, {**defaults, GETTER: each.receiver}, result.hints, result.snippet, "setter"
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
            result = functions.call(m, each, functions.Arguments([result]), node)
    return result
