"""Runs the interpreter over one snippet."""

from __future__ import annotations

import ast
from typing import Any

from tacit.checker.calls import CallMap
from tacit.checker.findings import Findings
from tacit.checker.python.scopes import LexicalScope, SnippetScopes
from tacit.checker.reach.interpreter import Interpreter
from tacit.checker.reach.objects import handlers, special_methods
from tacit.checker.reach.rules import api_use
from tacit.checker.reach.state.machine import Exhausted, Machine
from tacit.checker.reach.state.memory import Memory
from tacit.checker.reach.state.slots import ITEMS, KEYS, Part
from tacit.checker.reach.state.values import GLOBALS, PLAIN, SESSION, Cell, Handle, Lib, of
from tacit.checker.verdict import World

_STEPS, _STEPS_PER_NODE = 200_000, 8
_STEPS_FOR_PLAIN_CODE = 10_000
_HARMLESS = frozenset({"Annotated", "Where"})


def analyze(scopes: SnippetScopes, world: World, memory: Memory, findings: Findings) -> tuple[Memory, CallMap]:
    """The memory after the snippet, and its calls. Code that can reach no capability is never refused for its size."""
    m = _machine(scopes, world, memory, findings)
    m.more_steps = lambda: _STEPS if reaches_api(scopes, world, memory) else 0
    if _run(m):
        is_whole = not m.may_exit or findings
        return memory.after(m.store, scopes) if is_whole else _after_any_part(scopes, world, memory, findings), m.calls
    if not reaches_api(scopes, world, memory):
        return _roughly(scopes, world, memory, findings), CallMap()
    findings.add(
        "limit",
        scopes.module.node.body[0],
        "the code is too intricate to check",
        "read the data in one snippet, compute in a second that uses no capability, and write in a third",
    )
    return memory, CallMap()


def _machine(scopes: SnippetScopes, world: World, memory: Memory, findings: Findings) -> Machine:
    return Interpreter(scopes, world, memory.store(), findings, _STEPS_FOR_PLAIN_CODE + _STEPS_PER_NODE * scopes.size)


def _run(m: Machine) -> bool:
    body = m.scopes.module.node.body
    try:
        if body and type(body[-1]) is ast.Expr:
            m.run(body[:-1])
            if m.store.live:
                special_methods.show(m, m.evaluate(body[-1].value), body[-1].value)
        else:
            m.run(body)
    except (Exhausted, RecursionError):
        return False
    for node, problem in filter(None, m.suspicions.values()):
        m.findings.add(problem[0], node, problem[1], problem[2])
    for origin, unopened in m.requests.items():
        if unopened:
            message, help = api_use.unopened(origin.request)
            m.findings.add("bad-call", unopened[0], message + unopened[1], help)
    return True


def _after_any_part(scopes: SnippetScopes, world: World, memory: Memory, findings: Findings) -> Memory:
    """The session goes on from wherever the snippet exits, as a handler does from wherever its block raises."""
    m = _machine(scopes, world, memory, Findings([]))
    m.more_steps, module = lambda: 2 * _STEPS, scopes.module.node
    try:
        _, anywhere = handlers.run_guarded(m, module.body[0], lambda: m.run(module.body), set())
    except (Exhausted, RecursionError):
        return _roughly(scopes, world, memory, findings)
    m.store.apply(anywhere)
    return memory.after(m.store, scopes)


def _roughly(scopes: SnippetScopes, world: World, memory: Memory, findings: Findings) -> Memory:
    """The definitions of a plain snippet, without what its calls do. Failing that, only the names that it binds."""
    m = _machine(scopes, world, memory, findings)
    m.shallow = True
    if not _run(m):
        m = _machine(scopes, world, memory, findings)
        anything = of(m.allocate("data", scopes.module.node))
        m.store.apply({(GLOBALS, name): anything for name in scopes.module.bound})
    m.store.set((SESSION, Part.SKIPPED_CALLS), PLAIN)
    return memory.after(m.store, scopes)


def reaches_api(scopes: SnippetScopes, world: World, memory: Memory) -> bool:
    """Whether the snippet names the API, or anything from earlier snippets that leads to it."""
    store, preloaded = memory.store(), world.api.names() - _HARMLESS
    seen: set[Any] = set()
    work: list[Any] = [scopes.module]
    while work:
        item = work.pop()
        if item in seen:
            continue
        seen.add(item)
        if type(item) is Handle or (type(item) is Lib and _is_api(item.path)):
            return True
        if type(item) is Cell:
            if item.kind in ("classified", "request"):
                return True
            work += [atom for slot in (ITEMS, KEYS, *store.shape(item)) for atom in store.get(item, slot)]
            work.append(item.detail if item.kind == "function" else None)
        elif type(item) is LexicalScope:
            if not preloaded.isdisjoint(item.mentions) or any(_is_api(path or "") for path in item.bound.values()):
                return True
            work += [*item.children.values(), *(atom for name in item.mentions for atom in memory.value(name))]
    return False


def _is_api(path: str) -> bool:
    module, _, name = path.partition(".")
    return module == "tacit" and name not in _HARMLESS
