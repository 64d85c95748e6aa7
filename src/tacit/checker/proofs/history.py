"""A session's proof facts."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING

from tacit.checker.calls import CallMap

if TYPE_CHECKING:
    from tacit.checker.proofs.machine import Session


class History:
    """A snippet that owed nothing is kept as it is, and analysed only once a later one owes a proof."""

    __slots__ = ("content", "is_refined")

    def __init__(self, before: History | None, tree: ast.Module, calls: CallMap, is_refined: bool) -> None:
        # Analysis replaces the snippets by what they established, which means the same.
        self.content: tuple[History | None, ast.Module, CallMap] | Session = before, tree, calls
        self.is_refined = is_refined  # some snippet so far has mentioned Where
