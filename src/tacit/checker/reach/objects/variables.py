"""Variables. A local one belongs to its frame, unless a closure shares it: then it is a cell."""

from __future__ import annotations

import ast
from typing import Any

from tacit.checker import vocabulary
from tacit.checker.reach.rules import purity
from tacit.checker.reach.state.machine import Frame, Machine
from tacit.checker.reach.state.memory import BUILT_IN
from tacit.checker.reach.state.slots import CONTENT, Captured
from tacit.checker.reach.state.store import Key
from tacit.checker.reach.state.values import EMPTY, GLOBALS, PLAIN, Lib, Slots, Value, join, of, sole


def _frame_of(frame: Frame, name: str) -> Frame | None:
    """The frame that has a variable, or None if it is global."""
    if frame.scope.parent is None:
        return None
    found = frame
    while found.parent:
        if found is frame or found.namespace is None:
            if name in found.scope.bound:
                return found
            if name in found.scope.globals:
                return None
        found = found.parent
    return found if found.scope.parent and (name in found.scope.bound or name in found.cells) else None


def load(m: Machine, node: ast.Name) -> Value:
    name = node.id
    frame = _frame_of(m.frame, name)
    if frame is not None:
        if frame.namespace is not None:
            if value := m.store.get(frame.namespace, name):
                return value
        elif name in frame.cells:
            value = EMPTY
            for cell in frame.cells[name]:
                value = join(value, m.store.get(cell, CONTENT))
            return value
        else:
            return m.store.variable((frame, name), m.mark)
    return m.store.variable((GLOBALS, name), m.mark) or _unbound(m, node)


def keys(m: Machine, name: str) -> list[Key]:
    """Where the store has a variable."""
    home = _frame_of(m.frame, name)
    if home is None or home.namespace is not None or name not in home.cells:
        return [(GLOBALS if home is None else home.namespace or home, name)]
    return [(cell, CONTENT) for cell in home.cells[name]]


def peek(m: Machine, node: ast.expr) -> Value:
    """What a name stands for now, with no complaint if it has no value. For any other expression, nothing."""
    return m.guess(lambda: load(m, node)) if type(node) is ast.Name else EMPTY


def library_path(m: Machine, node: ast.expr) -> str:
    """The dotted path of the library object that a name, or a chain of attributes on one, stands for."""
    if type(node) is ast.Attribute:
        return (owner := library_path(m, node.value)) and f"{owner}.{node.attr}"
    return atom.path if type(atom := sole(peek(m, node))) is Lib else ""


def _unbound(m: Machine, node: ast.Name) -> Value:
    name, module = node.id, m.scopes.module
    if name in m.preloaded:
        return of(Lib(f"tacit.{name}"))
    if name in module.bound:
        return EMPTY
    if not (node in m.scopes.type_parameter_uses or _is_type_parameter(m, name) or m.frame.scope.parent is None):
        local = m.frame.scope.bound
        m.refuse(
            node,
            vocabulary.unknown_global(name, (*local, *module.bound, *m.preloaded, *(str(key[1]) for key in BUILT_IN))),
        )
    return PLAIN


def _is_type_parameter(m: Machine, name: str) -> bool:
    scope = m.frame.scope
    while scope.parent and all(each.name != name for each in getattr(scope.node, "type_params", ())):
        scope = scope.parent
    return scope.parent is not None


def assign(m: Machine, name: str, value: Value, node: Any, *, frame: Frame | None = None) -> None:
    """Without `node`, the variable keeps its object, and only what is known of it changes."""
    home = _frame_of(frame or m.frame, name)
    if home is None:
        if m.vaults and node:
            purity.refuse(m, node, f"assigns to the global `{name}`", "use a local variable, and return its value")
        m.store.assign((GLOBALS, name), value)
    elif home.namespace is not None:
        m.write(home.namespace, name, value)
    elif name in home.cells:
        for cell in home.cells[name]:
            if node and cell.vault < len(m.vaults):
                purity.refuse(
                    m, node, f"assigns to the outer variable `{name}`", "use a local variable, and return its value"
                )
            if len(home.cells[name]) == 1:
                m.write(cell, CONTENT, value)
            else:
                m.fill(cell, {CONTENT: value})
    else:
        m.store.assign((home, name), value)


def delete(m: Machine, name: str, node: Any) -> None:
    is_global = _frame_of(m.frame, name) is None
    assign(m, name, BUILT_IN.get((GLOBALS, name), EMPTY) if is_global else EMPTY, node)


def share(m: Machine, frame: Frame) -> None:
    """Give a new frame a cell for each variable that closures use."""
    for name in frame.scope.captured:
        frame.cells[name] = [m.allocate("variable", frame.scope.node, label=name)]


def closure(m: Machine, names: set[str]) -> Slots:
    """The cells of outer variables, as the slots of a new function."""
    found: Slots = {}
    for name in names:
        frame: Frame | None = m.frame
        while frame and name not in frame.cells:
            frame = frame.parent
        found[Captured(name)] = frozenset(frame.cells[name]) if frame else EMPTY
    return found
