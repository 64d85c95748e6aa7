"""The second pass: refinements, the contracts of capabilities, linear handles and the taint.

It runs the snippet on symbolic values. A value holds *terms*, and the *path* is the conditions that lead to a point. A
call that must meet a predicate adds an *obligation*: a goal that has to follow from the path.

    n = random.randint(0, 9)    # n is Int(x), and the path gains 0 <= x <= 9
    if n:                       # and here x != 0
        divide(1, n)            # owes x != 0, which follows

This module runs on every snippet, so it only decides whether a proof could be owed. docs/checker.md has the folders.
"""

from __future__ import annotations

import ast

from tacit.checker.calls import CallMap, FileUse
from tacit.checker.proofs.history import Backlog, History, Snippet
from tacit.checker.python.scopes import SnippetScopes
from tacit.checker.verdict import World
from tacit.contracts.api import TAINTED, Api, Operation
from tacit.contracts.diagnostics import Diagnostic
from tacit.contracts.forecast import UNKNOWN, Use

__all__ = ["postpone", "prove"]
_SETTERS = ("setattr", "delattr", "__setattr__", "__delattr__")


def prove(scopes: SnippetScopes, world: World, calls: CallMap, facts: object | None) -> tuple[list[Diagnostic], object]:
    """The snippet's unproved obligations, and the session's proof facts once it has run."""
    before = facts if isinstance(facts, History) else History(Backlog(), is_refined=False)
    module = scopes.module
    words, stored = _api_names_and_stores(scopes)
    rebindable = {name for scope in module.with_inner_scopes() for name in scope.globals}
    snippet = Snippet(module.node, calls, scopes.size, module.bound, rebindable, stored)
    is_refined = "Where" in words or before.is_refined
    reached = {target for found in (calls.direct, calls.indirect) for targets in found.values() for target in targets}
    operations = [target for target in reached if isinstance(target, Operation)]
    named = [world.api.functions[name] for name in words.intersection(world.api.functions)]
    strict = any(_is_bound(operation, world.api) for operation in (*operations, *named))
    if not (strict or is_refined or _may_publish_tainted(operations, world) or FileUse in map(type, reached)):
        return [], History(before.backlog.then(snippet), is_refined)
    from tacit.checker.proofs.analysis import analyse

    diagnostics, session = analyse(snippet, world, before, strict)
    return diagnostics, History(Backlog(session), is_refined)


def postpone(scopes: SnippetScopes, facts: object | None) -> object:
    """The proof facts after assignments that can owe nothing."""
    before = facts if isinstance(facts, History) else History(Backlog(), is_refined=False)
    snippet = Snippet(scopes.module.node, CallMap(), scopes.size, scopes.module.bound, (), ())
    return History(before.backlog.then(snippet), before.is_refined)


def _api_names_and_stores(scopes: SnippetScopes) -> tuple[set[str], set[str]]:
    """The names of the API that a snippet may use, and the attributes that it may assign, with "*" for any."""
    module = scopes.module
    words = {node.id for node, _, _ in scopes.global_uses if node.id not in module.bound or node in scopes.early}
    words.update("Where" for text in scopes.quoted_annotations if "Where(" in text)
    stored, spelled_out = set(), set()
    for node, _, _ in scopes.notable:
        if type(node) is ast.Attribute:
            if type(node.ctx) is not ast.Load:
                stored.add(node.attr)
            elif node.attr == "Where":
                words.add("Where")
        elif type(node) is ast.ImportFrom and node.module == "tacit":
            words.update(each.name for each in node.names)
        elif type(node) is ast.Call and (getattr(node.func, "id", "") or getattr(node.func, "attr", "")) in _SETTERS:
            names = [str(each.value) for each in node.args[:2] if type(each) is ast.Constant]
            stored.update(names)
            spelled_out.update([node.func] if names else [])
    if not words.isdisjoint(_SETTERS) and any(
        node.id in _SETTERS and node not in spelled_out for node, _, _ in scopes.global_uses
    ):
        stored.add("*")
    return words, stored


def _is_bound(operation: Operation, api: Api) -> bool:
    """Whether a call has a requirement to prove, or takes part in a linear protocol."""
    types = (operation.owner, operation.returns.name, *(part.name for part in operation.returns.args))
    linear = any(name in api.handles and api.handles[name].linear for name in types)
    return linear or any(not requirement.ask for requirement in operation.requires)


def _may_publish_tainted(operations: list[Operation], world: World) -> bool:
    if operations and TAINTED in world.raised_flags:
        return True
    return any(
        operation.raises_flags
        or world.foresee(
            Use(operation.owner, operation.name, {each.name: UNKNOWN for each in operation.parameters})
        ).taints
        is not False
        for operation in operations
    )
