"""A session's proof facts. Snippets that owe nothing are analysed only once a later one owes a proof."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Collection
from typing import TYPE_CHECKING, NamedTuple

from tacit.checker.calls import CallMap
from tacit.checker.python.scopes import bound_names

if TYPE_CHECKING:
    from tacit.checker.proofs.state.machine import Session

# Past both of these, only the definitions and constants of the oldest snippets are kept. So neither memory nor the
# time of a first proof grows with the session.
FEWEST_WHOLE, MOST_NODES = 8, 10_000
_DEFINITIONS = (ast.FunctionDef, ast.ClassDef, ast.Import, ast.ImportFrom)
_IN_A_CONSTANT = (ast.Constant, ast.Tuple, ast.UnaryOp, ast.BinOp, ast.expr_context, ast.operator, ast.unaryop)
_MAY_LAST = (*_DEFINITIONS, *_IN_A_CONSTANT)


class Snippet(NamedTuple):
    tree: ast.Module
    calls: CallMap
    size: int
    bound: Collection[str]  # the globals that it can assign
    rebindable: Collection[str]  # those of them that its functions can, whenever they are called
    stored_attributes: Collection[str]


class Backlog(NamedTuple):
    """What has run since `session`: first what is left of the abridged snippets, then the whole ones."""

    session: Session | None = None
    binders: dict[str, ast.Module | None] = {}  # noqa: RUF012  # in order, the snippet that last bound each name
    rebindable: frozenset[str] = frozenset()
    stored_attributes: frozenset[str] = frozenset()
    is_abridged: bool = False
    whole: tuple[Snippet, ...] = ()
    size: int = 0

    def then(self, snippet: Snippet) -> Backlog:
        backlog = self._replace(whole=(*self.whole, snippet), size=self.size + snippet.size)
        while backlog.size > MOST_NODES and len(backlog.whole) > FEWEST_WHOLE:
            backlog = backlog._abridged()
        return backlog

    def _abridged(self) -> Backlog:
        """This runs at every snippet of a long session, so all that can wait is left to `definitions`."""
        oldest = self.whole[0]
        binders = {name: tree for name, tree in self.binders.items() if name not in oldest.bound}
        kept = (
            oldest.tree
            if any(isinstance(getattr(each, "value", each), _MAY_LAST) for each in oldest.tree.body)
            else None
        )
        binders |= dict.fromkeys(oldest.bound, kept)
        rebindable, stored = (
            self.rebindable.union(oldest.rebindable),
            self.stored_attributes.union(oldest.stored_attributes),
        )
        return Backlog(self.session, binders, rebindable, stored, True, self.whole[1:], self.size - oldest.size)

    def definitions(self, rebindable: Collection[str]) -> ast.Module:
        """The lasting statements that still stand: nothing else has bound their names, or can have."""
        body = []
        for tree in filter(None, dict.fromkeys(self.binders.values())):
            bindings = Counter(name for statement in tree.body for name in _globals_bound(statement))
            own = {name for name, count in bindings.items() if count == 1 and self.binders.get(name) is tree}
            own.difference_update(rebindable)
            body += [each for each in tree.body if _is_lasting(each) and own.issuperset(_globals_bound(each))]
        return ast.Module(body, [])


def _is_lasting(statement: ast.stmt) -> bool:
    """A definition, or a constant that nothing can change in place."""
    if isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value:
        targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
        is_constant = all(isinstance(each, _IN_A_CONSTANT) for each in ast.walk(statement.value))
        return is_constant and all(
            type(each) is ast.Name for target in targets for each in getattr(target, "elts", [target])
        )
    return isinstance(statement, _DEFINITIONS)


def _globals_bound(statement: ast.stmt) -> list[str]:
    is_scope = isinstance(statement, ast.FunctionDef | ast.ClassDef)
    return list(bound_names([statement] if is_scope else ast.walk(statement)))


class History:
    __slots__ = ("backlog", "is_refined")

    def __init__(self, backlog: Backlog, is_refined: bool) -> None:
        self.backlog = backlog  # analysis replaces its snippets by what they established, which means the same
        self.is_refined = is_refined  # some snippet so far has mentioned Where
