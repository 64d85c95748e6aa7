"""The second pass: refinements, the contracts of capabilities, linear handles and the taint.

This module runs on every snippet, so it only decides whether a proof could be owed. docs/refinements.md has the rules.
"""

from __future__ import annotations

import ast

from tacit.checker.calls import CallMap
from tacit.checker.proofs.history import History
from tacit.checker.verdict import World
from tacit.contracts.api import TAINTED, Api, Operation
from tacit.contracts.diagnostics import Diagnostic
from tacit.contracts.forecast import UNKNOWN, Use

__all__ = ["prove"]


def prove(tree: ast.Module, world: World, calls: CallMap, facts: object | None) -> tuple[list[Diagnostic], object]:
    """The snippet's unproved obligations, and the session's proof facts once it has run."""
    before = facts if isinstance(facts, History) else None
    words = _words(tree)
    after = History(before, tree, calls, "Where" in words or bool(before and before.is_refined))
    reached = {target for found in (calls.direct, calls.indirect) for targets in found.values() for target in targets}
    operations = [target for target in reached if isinstance(target, Operation)]
    named = [world.api.functions[name] for name in words.intersection(world.api.functions)]
    strict = any(_is_bound(operation, world.api) for operation in (*operations, *named))
    if not (strict or after.is_refined or _may_publish_tainted(operations, world)):
        return [], after

    from tacit.checker.proofs.analysis import analyse

    diagnostics, after.content = analyse(tree, world, calls, before, strict)
    return diagnostics, after


def _words(tree: ast.Module) -> set[str]:
    """The names in the snippet, and "Where" however it is spelled. This is several times as fast as ast.walk."""
    words: set[str] = set()
    pending: list[object] = [*tree.body]
    for node in pending:
        kind = type(node)
        if kind is ast.Name:
            words.add(node.id)  # type: ignore[attr-defined]
        elif kind is list:
            pending += node  # type: ignore[arg-type]
        elif kind is str:
            if "Where(" in node or node == "Where":  # type: ignore[operator]
                words.add("Where")
        elif isinstance(node, ast.AST):
            pending += [vars(node).get(field) for field in node._fields if field != "ctx"]
    return words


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
