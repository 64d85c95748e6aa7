"""A session's proof facts. Snippets that owe nothing are analysed only once a later one owes a proof."""

from __future__ import annotations

import ast
from collections.abc import Collection
from typing import TYPE_CHECKING, NamedTuple

from tacit.checker.calls import CallMap

if TYPE_CHECKING:
    from tacit.checker.proofs.machine import Session

DEFINITIONS = (ast.FunctionDef, ast.ClassDef, ast.Import, ast.ImportFrom)
# Of older snippets only the definitions are kept, so neither memory nor a first proof grows with the session.
_MOST_WHOLE = 8


class Snippet(NamedTuple):
    tree: ast.Module
    calls: CallMap
    bound: Collection[str]  # the globals that it can assign
    stored_attributes: Collection[str]


class Backlog(NamedTuple):
    """What has run since `session`: first the snippets that have been abridged, then the whole ones."""

    session: Session | None = None
    binders: dict[str, ast.Module | None] = {}  # noqa: RUF012  # in order, the snippet whose definition each name has
    stored_attributes: frozenset[str] = frozenset()
    whole: tuple[Snippet, ...] = ()
    is_abridged: bool = False

    def then(self, snippet: Snippet) -> Backlog:
        if len(self.whole) < _MOST_WHOLE:
            return self._replace(whole=(*self.whole, snippet))
        oldest = self.whole[0]
        definitions = [each for each in oldest.tree.body if isinstance(each, DEFINITIONS)]
        defined = {name for each in definitions for name in names_defined(each)}
        binders = {name: tree for name, tree in self.binders.items() if name not in oldest.bound}
        binders |= {name: oldest.tree if name in defined else None for name in oldest.bound}
        stored = self.stored_attributes.union(oldest.stored_attributes)
        return Backlog(self.session, binders, stored, (*self.whole[1:], snippet), is_abridged=True)


def names_defined(definition: ast.FunctionDef | ast.ClassDef | ast.Import | ast.ImportFrom) -> list[str]:
    if isinstance(definition, ast.FunctionDef | ast.ClassDef):
        return [definition.name]
    return [alias.asname or alias.name.partition(".")[0] for alias in definition.names]


class History:
    __slots__ = ("backlog", "is_refined")

    def __init__(self, backlog: Backlog, is_refined: bool) -> None:
        self.backlog = backlog  # analysis replaces its snippets by what they established, which means the same
        self.is_refined = is_refined  # some snippet so far has mentioned Where
