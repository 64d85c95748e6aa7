"""Collects what the first pass finds."""

from __future__ import annotations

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
        key = (node.lineno, node.col_offset, code, topic)
        if key in self._found:
            return
        self._grants[grant] = None
        if len(self._found) < _MOST_SHOWN:
            before = self._lines[node.lineno - 1].encode()[: node.col_offset]  # `ast` counts bytes
            self._found[key] = Diagnostic(code, node.lineno, len(before.decode(errors="ignore")) + 1, message, help)

    def is_full(self) -> bool:
        return len(self._found) >= _MOST_SHOWN

    def diagnostics(self) -> tuple[Diagnostic, ...]:
        return tuple(self._found[key] for key in sorted(self._found))

    def grants(self) -> tuple[Grant, ...]:
        return () if None in self._grants else tuple(grant for grant in self._grants if grant)


def did_you_mean(name: str, known: Iterable[str], otherwise: str = "") -> str:
    import difflib

    close = difflib.get_close_matches(name[:80], sorted(known), n=1, cutoff=0.7)
    return " ".join(filter(None, [f"did you mean `{close[0]}`?" if close else "", otherwise]))
