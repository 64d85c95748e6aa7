"""One check: catch up with the session, run the snippet symbolically, and discharge what it owes."""

from __future__ import annotations

import ast
from typing import Any

from msgspec import structs

from tacit.checker.calls import CallMap
from tacit.checker.proofs import uncalled, verdicts
from tacit.checker.proofs.history import FEWEST_WHOLE, MOST_NODES, Backlog, History, Snippet
from tacit.checker.proofs.interpreter import Interpreter
from tacit.checker.proofs.logic import terms as t
from tacit.checker.proofs.logic.budget import TooComplex, limited_work
from tacit.checker.proofs.logic.terms import Node
from tacit.checker.proofs.predicates import typehints
from tacit.checker.proofs.state import flags, linear
from tacit.checker.proofs.state import store as s
from tacit.checker.proofs.state import values as v
from tacit.checker.proofs.state.machine import Machine, Session
from tacit.checker.proofs.state.values import Value
from tacit.checker.python.scopes import scope_of
from tacit.checker.verdict import World
from tacit.contracts.diagnostics import Diagnostic

_SLACK = 200
_STEPS_FOR_AN_OLD_NODE = 30
_DEFINITIONS = (v.Function, v.Class, v.Hint, v.Library, v.Where, v.ApiFunction)


def analyse(snippet: Snippet, world: World, before: History, strict: bool) -> tuple[list[Diagnostic], Session]:
    """Unless `strict`, the broker decides whatever the analysis cannot."""
    session = _catch_up(before, world)
    try:
        with limited_work():
            m = _run(snippet, world, session, owing=True)
            diagnostics = verdicts.discharge(m)
        return diagnostics, _keep(m)
    except (TooComplex, RecursionError):
        if not strict and not _touches_refinements(snippet.tree, session):
            return [], _forget(session, snippet)
        message = "this snippet is too complex for the proofs that it owes"
        help = "Split it into smaller snippets, with fewer nested loops and calls."
        return [Diagnostic("limit", 1, 1, message, help)], session


def _catch_up(history: History, world: World) -> Session:
    backlog = history.backlog
    session, snippets = backlog.session or Session(), list(backlog.whole)
    if backlog.is_abridged:
        tree = backlog.definitions(session.rebindable | backlog.rebindable)
        abridged = Snippet(tree, CallMap(), MOST_NODES, backlog.binders, backlog.rebindable, backlog.stored_attributes)
        session = _forget(session, abridged)
        snippets.insert(0, abridged)
    for age, snippet in zip(reversed(range(len(snippets))), snippets, strict=True):
        steps = None if age < FEWEST_WHOLE else _STEPS_FOR_AN_OLD_NODE * snippet.size
        try:
            with limited_work():
                m = _run(snippet, world, session, owing=False, steps=steps)
            session = _keep(m)
        except (TooComplex, RecursionError):
            session = _forget(session, snippet)
    history.backlog = Backlog(session)
    return session


def _run(snippet: Snippet, world: World, session: Session, owing: bool, steps: int | None = None) -> Machine:
    m = Interpreter(world, snippet.calls, session.copy(), snippet.tree)
    m.most_steps = steps or m.most_steps
    m.session.stored_attributes.update(snippet.stored_attributes)
    m.session.rebindable.update(snippet.rebindable)
    if not owing:
        m.owing = set()
    flags.begin(m)
    with m.collecting() as exited, m.using(exited=exited):
        m.run_block(snippet.tree.body)
    linear.settle(m)
    m.state = m.join([*exited, m.state]) if exited else m.state
    if owing:
        uncalled.check_all(m)
    return m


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
    pending: list[Any] = [owned.get(s.GLOBALS, []), session.callbacks, session.classes, session.refined]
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


def _forget(session: Session, skipped: Snippet) -> Session:
    """The session after code that is not analysed. Only what it can neither replace nor change is still known."""
    session = session.copy()
    session.stored_attributes.update(skipped.stored_attributes)
    session.rebindable.update(skipped.rebindable)
    for key, value in list(session.store.items()):
        if isinstance(key[0], Node):
            del session.store[key]
        elif key[0] != s.GLOBALS or key[1] in session.rebindable:
            session.store[key] = value if isinstance(value, _DEFINITIONS) and key[0] != s.GLOBALS else v.forgotten()
        elif not isinstance(value, (*_DEFINITIONS, *v.NUMBERS, v.Str, v.Null, v.Range)):
            session.store[key] = v.forgotten() if v.literal(value) is v.NOT_CONSTANT else value
    session.store.update({(s.GLOBALS, name): v.forgotten() for name in sorted(skipped.bound)})
    return session


def _touches_refinements(tree: ast.Module, session: Session) -> bool:
    """Whether the snippet names, at any remove, something that has a Where."""
    definitions: dict[str, list[Any]] = {}
    members = [pair for cls in session.classes.values() for pair in cls.members.items()]
    for name, value in [*((key[1], value) for key, value in session.store.items()), *members]:
        definitions.setdefault(name, []).append(value)
    pending: list[Any] = [tree, *(code.node for code, _ in session.callbacks.values() if isinstance(code, v.Function))]
    while pending:
        code = pending.pop()
        attributes = {node.attr for node in ast.walk(code) if isinstance(node, ast.Attribute)}
        for name in scope_of(code).mentions | scope_of(code).free | attributes:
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
