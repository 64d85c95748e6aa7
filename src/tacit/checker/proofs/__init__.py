"""The second pass: refinements, the contracts of capabilities, linear handles and the taint.

This module runs on every snippet, so it only decides whether a proof could be owed. docs/refinements.md has the rules.
"""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Collection
from typing import Any

from tacit.checker.calls import CallMap
from tacit.checker.proofs.history import Backlog, History, Snippet
from tacit.checker.verdict import World
from tacit.contracts.api import TAINTED, Api, Operation
from tacit.contracts.diagnostics import Diagnostic
from tacit.contracts.forecast import UNKNOWN, Use

__all__ = ["prove"]


def _getter(fields: list[str]) -> Callable[[ast.AST], Any]:
    return operator.attrgetter(*fields) if fields[1:] else lambda node: [getattr(node, fields[0])]


_FIELDS = {
    kind: _getter(fields)
    for base in (ast.AST, ast.expr, ast.stmt, ast.excepthandler, ast.pattern)
    for kind in base.__subclasses__()
    if (fields := [name for name in kind._fields if name not in ("ctx", "op", "ops", "kind", "type_comment")])
}


def prove(
    tree: ast.Module, bound: Collection[str], world: World, calls: CallMap, facts: object | None
) -> tuple[list[Diagnostic], object]:
    """The snippet's unproved obligations, and the session's proof facts once it has run."""
    before = facts if isinstance(facts, History) else History(Backlog(), is_refined=False)
    words, stored = _words(tree)
    is_refined = "Where" in words or before.is_refined
    reached = {target for found in (calls.direct, calls.indirect) for targets in found.values() for target in targets}
    operations = [target for target in reached if isinstance(target, Operation)]
    named = [world.api.functions[name] for name in words.intersection(world.api.functions)]
    strict = any(_is_bound(operation, world.api) for operation in (*operations, *named))
    if not (strict or is_refined or _may_publish_tainted(operations, world)):
        return [], History(before.backlog.then(Snippet(tree, calls, bound, stored)), is_refined)

    from tacit.checker.proofs.analysis import analyse

    diagnostics, session = analyse(tree, world, calls, before, strict)
    return diagnostics, History(Backlog(session), is_refined)


def _words(tree: ast.Module) -> tuple[set[str], set[str]]:
    """The names in the snippet, with "Where" however it is spelled, and the attributes that it may assign.

    This is several times as fast as ast.walk.
    """
    words: set[str] = set()
    stored: set[str] = set()
    pending: list[Any] = [*tree.body]
    for node in pending:
        kind = type(node)
        if kind is ast.Name:
            words.add(node.id)
        elif kind is list:
            pending += node
        elif kind is str:
            if "Where" in node and (node == "Where" or "Where(" in node):
                words.add("Where")
        elif kind in _FIELDS:
            pending += _FIELDS[kind](node)
            if kind is ast.Attribute and (type(node.ctx) is not ast.Load or node.attr == "__setattr__"):
                stored.add(node.attr)
    if "setattr" in words or "delattr" in words or "__setattr__" in stored:
        stored.update(each for each in pending if type(each) is str)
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
