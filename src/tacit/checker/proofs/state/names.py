"""What a name stands for, and how long a frame's variables are kept."""

from __future__ import annotations

import ast
import builtins

from tacit.checker.proofs.state import store as s
from tacit.checker.proofs.state import values as v
from tacit.checker.proofs.state.machine import Machine
from tacit.checker.proofs.state.values import Value
from tacit.checker.python.scopes import bound_names


def preloaded(m: Machine, name: str) -> Value | None:
    api = m.world.api
    if name in api.functions:
        return v.ApiFunction(api.functions[name])
    if name == "Annotated":
        return v.Library("typing.Annotated")
    if name in api.names():
        return v.Library(f"tacit.{name}")
    return v.Library(name) if hasattr(builtins, name) else None


def member_value(m: Machine, value: Value) -> Value:
    """A member of one of the API's enums equals its value. Anything else stays."""
    if isinstance(value, v.Library):
        enum, _, name = value.name.removeprefix("tacit.").partition(".")
        if (record := m.world.api.records.get(enum)) and name in record.members:
            return v.constant(record.members[name])
    return value


def lookup(m: Machine, name: str) -> Value | None:
    """None if the name is not bound."""
    key = m.frame.key(name)
    if key[0] == s.GLOBALS and m.frame.sealed:
        return v.Library("contract.inside") if name == "inside" else preloaded(m, name)
    found = m.state.store.get(key)
    if found is None and m.frame.kind == "class":
        key = (s.GLOBALS, name)
        found = m.state.store.get(key)
    if found is None:
        return preloaded(m, name) if key[0] == s.GLOBALS else refined_function(m, m.frame, name)
    return m.narrow(found) if isinstance(found, v.Either) else found


def refined_function(m: Machine, frame: s.Frame, name: str) -> Value | None:
    """Of the variables that an anonymous frame stands for, only these are still known."""
    while frame.parent and name not in frame.names:
        frame = frame.parent
    return m.session.refined.get((frame.scope.home(name), name)) if frame.scope else None


def library_name(m: Machine, node: ast.expr) -> str:
    """The dotted name of the library's thing that the expression names outright, or ""."""
    if isinstance(node, ast.Attribute):
        return (base := library_name(m, node.value)) and f"{base}.{node.attr}"
    found = lookup(m, node.id) if isinstance(node, ast.Name) else None
    return found.name if isinstance(found, v.Library) else ""


def capture(frame: s.Frame | None) -> None:
    while frame and not frame.captured:
        frame.captured, frame = True, frame.parent


def discard(m: Machine, frame: s.Frame, only: ast.AST | None = None) -> None:
    if not frame.captured:
        for name in bound_names(ast.walk(only)) if only else frame.names:
            m.state.store.pop((frame.number, name), None)
