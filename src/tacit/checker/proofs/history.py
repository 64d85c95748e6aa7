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
    lasting: dict[str, ast.stmt | None] = {}  # noqa: RUF012  # in order, the statement that gave each name its value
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
        oldest = self.whole[0]
        bindings = Counter(name for statement in oldest.tree.body for name in _globals_bound(statement))
        lasting = {name: statement for name, statement in self.lasting.items() if name not in oldest.bound}
        for statement in filter(_is_lasting, oldest.tree.body):
            lasting |= {name: statement for name in _globals_bound(statement) if bindings[name] == 1}
        lasting |= {name: None for name in oldest.bound if name not in lasting}
        rebindable, stored = (
            self.rebindable.union(oldest.rebindable),
            self.stored_attributes.union(oldest.stored_attributes),
        )
        return Backlog(self.session, lasting, rebindable, stored, True, self.whole[1:], self.size - oldest.size)

    def definitions(self, rebindable: Collection[str]) -> ast.Module:
        """The lasting statements that still stand: nothing since has bound their names, or can have."""

        def stands(statement: ast.stmt) -> bool:
            names = _globals_bound(statement)
            return all(self.lasting.get(name) is statement and name not in rebindable for name in names)

        return ast.Module([each for each in dict.fromkeys(self.lasting.values()) if each and stands(each)], [])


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
