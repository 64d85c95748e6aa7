"""One check: catch up with the session, run the snippet symbolically, and discharge what it owes."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Collection
from typing import Any

from msgspec import structs

from tacit.checker.calls import CallMap
from tacit.checker.proofs import escape, functions, linear, operations, refined, statements, syntax, typehints, verdicts
from tacit.checker.proofs import state as s
from tacit.checker.proofs import terms as t
from tacit.checker.proofs import values as v
from tacit.checker.proofs.history import DEFINITIONS, Backlog, History, names_defined
from tacit.checker.proofs.machine import Machine, Session, TooComplex
from tacit.checker.proofs.terms import Node
from tacit.checker.proofs.values import Value
from tacit.checker.verdict import World
from tacit.contracts.diagnostics import Diagnostic

_SLACK = 200


def analyse(
    tree: ast.Module, world: World, calls: CallMap, before: History, strict: bool
) -> tuple[list[Diagnostic], Session]:
    """Unless `strict`, the broker decides whatever the analysis cannot."""
    session = _catch_up(before, world)
    try:
        m = _run(tree, world, calls, session, owing=True)
        diagnostics = verdicts.discharge(m)
        return diagnostics, _keep(m)
    except (TooComplex, RecursionError):
        if not strict and not _touches_refinements(tree, session):
            return [], _give_up(tree, session)
        message = "this snippet is too complex for the proofs that it owes"
        return [
            Diagnostic("limit", 1, 1, message, "Split it into smaller snippets, with fewer nested loops and calls.")
        ], session


def _catch_up(history: History, world: World) -> Session:
    backlog = history.backlog
    session = backlog.session or Session()
    if backlog.is_abridged:
        session = _forget(session, backlog.binders, backlog.binders, backlog.stored_attributes)
    abridged = [(_definitions(tree, backlog), CallMap()) for tree in dict.fromkeys(backlog.binders.values()) if tree]
    for tree, calls in [*abridged, *((snippet.tree, snippet.calls) for snippet in backlog.whole)]:
        try:
            session = _keep(_run(tree, world, calls, session, owing=False))
        except (TooComplex, RecursionError):
            session = _give_up(tree, session)
    history.backlog = Backlog(session)
    return session


def _definitions(tree: ast.Module, backlog: Backlog) -> ast.Module:
    """Those of an abridged snippet that still stand: nothing else, in it or after it, binds their names."""
    bindings = Counter(syntax.bound_names(ast.walk(tree)))
    body: list[ast.stmt] = [
        each
        for each in tree.body
        if isinstance(each, DEFINITIONS)
        and all(backlog.binders.get(name) is tree and bindings[name] == 1 for name in names_defined(each))
    ]
    return ast.Module(body, [])


def _run(tree: ast.Module, world: World, calls: CallMap, session: Session, owing: bool) -> Machine:
    m = Machine(world, calls, session.copy(), tree)
    m.releaser = escape.release
    m.session.stored_attributes |= syntax.stored_attributes(tree)
    if not owing:
        m.owing = set()
    operations.begin(m)
    statements.run_block(m, tree.body)
    linear.settle(m)
    if owing:
        _try_uncalled(m)
    return m


def _try_uncalled(m: Machine) -> None:
    while pending := [function for node, function in m.defined.items() if node not in m.entered]:
        function = pending[-1]
        named = {
            name
            for each in pending
            for name in (*syntax.summary(each.node).free, *syntax.summary(each.node).attributes)
        }
        # Callers first: a helper that one of them calls is then checked with what that caller knows.
        function = next((each for each in pending if each.name not in named), function)
        m.entered.add(function.node)
        with m.using(state=s.State(m.state.store, m.state.path)):
            if refined.is_refined(m, function):
                refined.verify(m, function, function.node)
            else:
                functions.try_out(m, function)


def _keep(m: Machine) -> Session:
    session = m.session
    session.store = {key: value for key, value in m.state.store.items() if key[0] not in (s.FLAG, s.CAUSE)}
    for term in m.state.path.since():
        for node in t.nodes_in(term):
            if node.op in ("var", "object", "invariant"):
                session.background[node.newest] = (*session.background.get(node.newest, ()), term)
    if session.size > 2 * session.collected + _SLACK:
        _collect(session)
    return session


def _collect(session: Session) -> None:
    """Drop what no variable leads to any more, so that a long session does not slow its later checks."""
    owned: dict[Any, list[Value]] = {}
    for (owner, _), value in session.store.items():
        owned.setdefault(owner, []).append(value)
    live: set[Any] = {s.GLOBALS, s.ERA[0]}
    pending: list[Any] = [owned.get(s.GLOBALS, []), session.loose, session.classes, session.refined]
    seen: dict[int, object] = {}
    while pending:
        item = pending.pop()
        if id(item) in seen:
            continue
        seen[id(item)] = item
        if isinstance(item, Node | s.Frame):
            owner = item if isinstance(item, Node) else item.number
            live.add(owner)
            pending += owned.get(owner, ())
            pending += [*item.args, item.axiom] if isinstance(item, Node) else [item.parent]
            pending += session.background.get(item.newest, ()) if isinstance(item, Node) and not item.args[1:] else ()
        elif isinstance(item, list | tuple | dict):
            pending += item.values() if isinstance(item, dict) else item
        elif isinstance(item, Value | v.Sample):
            pending += structs.astuple(item)
        elif isinstance(item, v.Growing | s.Path):
            pending += item.since() if isinstance(item, s.Path) else item.samples or ()
    numbers = {owner.newest for owner in live if isinstance(owner, Node)}
    session.store = {key: value for key, value in session.store.items() if key[0] in live}
    session.shared = {term: None for term in session.shared if term in live}
    session.background = {number: facts for number, facts in session.background.items() if number in numbers}
    session.loops = {marker: loop for marker, loop in session.loops.items() if marker in live}
    session.collected = session.size


def _give_up(tree: ast.Module, session: Session) -> Session:
    bound = set(syntax.bound_names(ast.walk(tree)))
    return _forget(session, bound, syntax.summary(tree).names, syntax.stored_attributes(tree))


def _forget(session: Session, bound: Collection[str], made: Collection[str], stored: Collection[str]) -> Session:
    """Forget every variable but the definitions that code which binds these names cannot have replaced."""
    session = session.copy()
    session.stored_attributes |= set(stored)
    for key, value in list(session.store.items()):
        if isinstance(key[0], Node):
            del session.store[key]
        elif key[1] in bound or not isinstance(value, v.Function | v.Class | v.Hint | v.Library | v.Where):
            session.store[key] = v.opaque()
    session.store.update({(s.GLOBALS, name): v.opaque() for name in sorted(made)})
    return session


def _touches_refinements(tree: ast.Module, session: Session) -> bool:
    """Whether the snippet names, at any remove, something that has a Where."""
    definitions: dict[str, list[Any]] = {}
    members = [pair for cls in session.classes.values() for pair in cls.members.items()]
    for name, value in [*((key[1], value) for key, value in session.store.items()), *members]:
        definitions.setdefault(name, []).append(value)
    pending: list[Any] = [tree, *(code.node for code, _ in session.loose.values() if isinstance(code, v.Function))]
    while pending:
        for node in ast.walk(pending.pop()):
            name = getattr(node, "id", None) or getattr(node, "attr", "")
            for value in definitions.pop(name, ()):
                if typehints.mentions_where(value) or any(
                    map(typehints.mentions_where, getattr(value, "hints", {}).values())
                ):
                    return True
                if isinstance(value, v.Function | v.Class):
                    pending.append(value.node)
            if name == "Where":
                return True
    return False
