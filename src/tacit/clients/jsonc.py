"""Edits JSON with comments in place, so that every character outside an edit stays as it was."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, field
from typing import Any, NoReturn

Keys = tuple[str | int, ...]

MISSING: Any = object()

_DEEPEST = 100
_BLANK = re.compile(r"(?:[ \t\r\n\ufeff]+|//[^\r\n]*|/\*.*?\*/)*+", re.DOTALL)
_SCALAR = re.compile(r'"(?:[^"\\\r\n]|\\.)*+"|[-+.\w]+')
_LINE_END = re.compile(r"\r\n|\r|\n")


class SettingsError(ValueError):
    """A settings file cannot be used. The message names the file and, where there is one, the line."""


@dataclass
class _Node:
    start: int
    end: int = 0
    value: Any = None
    key: str | int = 0
    key_start: int = 0  # for an item of a list, the same as `start`
    comma: int | None = None  # the one after it
    children: list[_Node] = field(default_factory=list)


class Document:
    """A settings file whose top level is an object. One that holds nothing counts as an empty object."""

    def __init__(self, name: str, text: str) -> None:
        self.name, self.text = name, text
        line_end = _LINE_END.search(text)
        self._line_end = line_end[0] if line_end else "\n"
        if self._skip(0) == len(text):
            gap = self._line_end if text.lstrip("\ufeff") and not text.endswith(("\n", "\r")) else ""
            self.text += gap + "{}" + self._line_end
        self._parse()
        first = self._root.children[0].key_start if self._root.children else 0
        self._indent = self._margin(first) or "  "

    def get(self, keys: Keys, default: Any = MISSING) -> Any:
        node = self._find(keys)
        return node.value if node else default

    def expect(self, keys: Keys, kind: type[dict[str, Any]] | type[list[Any]]) -> Any:
        """The object or list at `keys`, or an empty one. Anything else there, or on the way, is an error."""
        if keys:
            self.expect(keys[:-1], dict)
        node = self._find(keys)
        if node and not isinstance(node.value, kind):
            self._fail(node.start, f"{'.'.join(map(str, keys))} must be {'an object' if kind is dict else 'a list'}")
        return node.value if node else kind()

    def source(self, keys: Keys) -> str:
        node = self._node(keys)
        return self.text[node.start : node.end]

    def is_empty(self, keys: Keys) -> bool:
        """Whether the object or list there holds nothing, not even a comment."""
        return not self.source(keys)[1:-1].strip()

    def restore(self, keys: Keys, earlier: Any) -> None:
        """Put back what an earlier Document has there, with its comments."""
        self.set_source(keys, earlier.source(keys))

    def is_strict(self) -> bool:
        """Whether it is plain JSON, with no comment and no trailing comma."""
        try:
            json.loads(self.text.removeprefix("\ufeff"))
        except ValueError:
            return False
        return True

    def set(self, keys: Keys, value: Any) -> None:
        if node := self._find(keys):
            if node.value != value:
                self.set_source(keys, self._written(value, self._margin(node.key_start)))
        elif parent := self._find(keys[:-1]):
            self.expect(keys[:-1], dict)
            self._insert(parent, f"{json.dumps(keys[-1])}: ", value)
        else:
            self.set(keys[:-1], {keys[-1]: value})

    def set_source(self, keys: Keys, source: str) -> None:
        node = self._node(keys)
        self._splice((node.start, node.end, source))

    def append(self, keys: Keys, item: Any) -> None:
        self.expect(keys, list)
        if self._find(keys) is None:
            self.set(keys, [])
        self._insert(self._node(keys), "", item)

    def delete(self, keys: Keys) -> None:
        """Remove a member or an item. Comments beside it stay."""
        node, siblings = self._node(keys), self._node(keys[:-1]).children
        index = next(index for index, sibling in enumerate(siblings) if sibling is node)
        comma = node.comma if node.comma is not None or index == 0 else siblings[index - 1].comma
        start = len(self.text[: node.key_start].rstrip(" \t"))
        rest = self.text[node.end + (node.comma == node.end) :].lstrip(" \t")
        if rest.startswith(("\r", "\n")):
            start = len(self.text[:start].removesuffix("\n").removesuffix("\r"))
        elif node.comma is not None or self._margin(node.key_start) is not None:
            start = node.key_start
        end = len(self.text) - len(rest) if start == node.key_start and not rest.startswith(("\r", "\n")) else node.end
        edits = [(start, end, "")]
        if comma is not None and not start <= comma < end:
            edits.append((comma, comma + 1, ""))
        self._splice(*edits)

    def _insert(self, parent: _Node, label: str, value: Any) -> None:
        closing = parent.end - 1
        at = len(self.text[:closing].rstrip(" \t\r\n"))
        last = parent.children[-1] if parent.children else None
        outer = self._margin(parent.key_start) or ""
        if last and self._margin(closing) is None and self._margin(last.key_start) is None:
            text = f" {label}{self._written(value, None)}"
        else:
            margin = (self._margin(last.key_start) if last else None) or outer + self._indent
            text = f"{self._line_end}{margin}{label}{self._written(value, margin)}"
            if not last and self._margin(closing) is None:
                text += self._line_end + outer
        if last is None:
            self._splice((at, at, text))
        elif last.comma is not None:
            self._splice((at, at, text + ","))
        else:
            self._splice((last.end, last.end, ","), (at, at, text))

    def _written(self, value: Any, margin: str | None) -> str:
        """A value as text: an object over several lines, unless it has no margin to line up with."""
        if margin is None or not value or not isinstance(value, dict):
            return json.dumps(value, ensure_ascii=False)
        inner = margin + self._indent
        members = [f"{inner}{json.dumps(key)}: {self._written(each, inner)}" for key, each in value.items()]
        return self._line_end.join(["{", f",{self._line_end}".join(members), margin + "}"])

    def _margin(self, position: int) -> str | None:
        """The white space from the start of the line to `position`, or None if anything else stands there."""
        before = self.text[:position]
        kept = before.rstrip(" \t")
        return before[len(kept) :] if kept[-1:] in ("", "\r", "\n", "\ufeff") else None

    def _splice(self, *edits: tuple[int, int, str]) -> None:
        for start, end, text in sorted(edits, key=lambda edit: edit[0])[::-1]:  # two at one place keep their order
            self.text = self.text[:start] + text + self.text[end:]
        self._parse()

    def _find(self, keys: Keys) -> _Node | None:
        node: _Node | None = self._root
        for key in keys:
            # Of two members with one name, clients take the last.
            node = next((child for child in reversed(node.children) if child.key == key), None) if node else None
        return node

    def _node(self, keys: Keys) -> _Node:
        if node := self._find(keys):
            return node
        raise KeyError(keys)

    def _parse(self) -> None:
        self._root = self._read(self._skip(0), 0)
        if (rest := self._skip(self._root.end)) < len(self.text):
            self._fail(rest, "there is more after the end of the settings")
        if not isinstance(self._root.value, dict):
            self._fail(self._root.start, "the settings must be an object, in { }")

    def _read(self, start: int, depth: int) -> _Node:
        closing = {"{": "}", "[": "]"}.get(self.text[start : start + 1])
        if closing is None:
            return self._read_scalar(start)
        if depth > _DEEPEST:
            self._fail(start, f"it is nested more than {_DEEPEST} deep")
        node, at = _Node(start, key_start=start), self._skip(start + 1)
        while not self.text.startswith(closing, at):
            if node.children and node.children[-1].comma is None:
                self._fail(at, f"expected a comma or {closing}")
            key_start = at
            key, at = self._read_key(at) if closing == "}" else (len(node.children), at)
            child = self._read(at, depth + 1)
            child.key, child.key_start = key, key_start
            node.children.append(child)
            at = self._skip(child.end)
            if self.text.startswith(",", at):
                child.comma, at = at, self._skip(at + 1)
        members = {child.key: child.value for child in node.children}
        node.end, node.value = at + 1, members if closing == "}" else list(members.values())
        return node

    def _read_key(self, start: int) -> tuple[str | int, int]:
        if not self.text.startswith('"', start):
            self._fail(start, "expected a name in double quotes, or }")
        key = self._read_scalar(start)
        colon = self._skip(key.end)
        if not self.text.startswith(":", colon):
            self._fail(colon, "expected a colon")
        return key.value, self._skip(colon + 1)

    def _read_scalar(self, start: int) -> _Node:
        found = _SCALAR.match(self.text, start)
        try:
            token = found[0] if found else ""
            return _Node(start, start + len(token), json.loads(token), key_start=start)
        except ValueError:
            is_text = self.text.startswith('"', start)
            self._fail(start, "this string is not closed, or has a bad escape" if is_text else "expected a value")

    def _skip(self, position: int) -> int:
        blank = _BLANK.match(self.text, position)
        return blank.end() if blank else position

    def _fail(self, position: int, problem: str) -> NoReturn:
        line = len(_LINE_END.findall(self.text, 0, position)) + 1
        raise SettingsError(f"{self.name}, line {line}: {problem}")
