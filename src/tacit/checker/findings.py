"""Collects what the first pass finds."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from typing import Any

from tacit.contracts.diagnostics import Code, Diagnostic
from tacit.contracts.forecast import Grant

_MOST_SHOWN = 20


class Findings:
    def __init__(self, lines: list[str]) -> None:
        self._lines = lines
        self._found: dict[tuple[int, int, Code, str], Diagnostic] = {}
        self._grants: dict[Grant | None, None] = {}
        self.effects: dict[str, None] = {}

    def __bool__(self) -> bool:
        return bool(self._found)

    def add(
        self, code: Code, node: Any, message: str, help: str, *, topic: str = "", grant: Grant | None = None
    ) -> None:
        """A place gets one diagnostic for each code and topic."""
        line, offset = _position(node)
        key = (line, offset, code, topic)
        if key in self._found:
            return
        self._grants[grant] = None
        if len(self._found) < _MOST_SHOWN:
            self._found[key] = self.in_characters(Diagnostic(code, line, offset + 1, message, help))

    def in_characters(self, found: Diagnostic) -> Diagnostic:
        """`ast` counts columns in bytes."""
        before = "".join(self._lines[found.line - 1 : found.line]).encode()[: found.column - 1]
        return Diagnostic(found.code, found.line, len(before.decode(errors="ignore")) + 1, found.message, found.help)

    def is_full(self) -> bool:
        return len(self._found) >= _MOST_SHOWN

    def diagnostics(self) -> tuple[Diagnostic, ...]:
        return tuple(self._found[key] for key in sorted(self._found))

    def grants(self) -> tuple[Grant, ...]:
        return () if None in self._grants else tuple(grant for grant in self._grants if grant)


def _position(node: Any) -> tuple[int, int]:
    """In a chain of calls over several lines, the link itself, and not the start of the chain."""
    link = node.func if type(node) is ast.Call else node
    if type(link) is ast.Attribute and link.end_lineno and link.end_lineno != link.lineno:
        return link.end_lineno, max(0, (link.end_col_offset or 0) - len(link.attr.encode()))
    return node.lineno, node.col_offset


def did_you_mean(name: str, known: Iterable[str], otherwise: str = "") -> str:
    import difflib

    alike = [each for each in known if abs(len(each) - len(name)) <= 6 and len(set(each) ^ set(name)) <= 6][:2000]
    close = difflib.get_close_matches(name[:80], sorted(alike), n=1, cutoff=0.7)
    return " ".join(filter(None, [f"did you mean `{close[0]}`?" if close else "", otherwise]))
