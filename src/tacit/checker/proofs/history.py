"""A session's proof facts."""

from __future__ import annotations

import ast

from tacit.checker.calls import CallMap


class History:
    """The last snippet of a session, linked to those before it until one of them is analysed."""

    __slots__ = ("before", "calls", "is_refined", "session", "tree")

    def __init__(self, before: History | None, tree: ast.Module, calls: CallMap, is_refined: bool) -> None:
        self.before, self.tree, self.calls = before, tree, calls
        self.is_refined = is_refined  # some snippet so far has mentioned Where
        self.session: object | None = None

    def settle(self, session: object) -> None:
        """Replace the snippets by what they established, which means the same."""
        self.session = session
        self.before = None
