"""Keeps a reply within `replyLimit`, and the whole of a cut one for `read_output`."""

from __future__ import annotations

import hashlib
import threading

from msgspec import structs

from tacit.harness.results import Result, render
from tacit.mcp.calls import Refusal

_KEPT_CHARACTERS = 64 * 2**20
_MARKER_ROOM = 120


class Outputs:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._kept: dict[str, str] = {}  # oldest first
        self._lock = threading.Lock()

    def fit(self, result: Result, code: str) -> tuple[Result, str | None]:
        """The result with the middle of its long parts left out, and the id under which they can be read."""
        if len(render(result, code)) <= self._limit:
            return result, None
        if result.diagnostics:
            output_id = self._keep(render(result, code))
            while len(result.diagnostics) > 1 and len(render(result, code)) > self._limit:
                result = structs.replace(result, diagnostics=result.diagnostics[:-1])
            return result, output_id
        parts = {name: text for name in ("output", "value", "error") if (text := getattr(result, name))}
        starts, whole = {}, ""
        for name, text in parts.items():
            whole += "\n" if whole and not whole.endswith("\n") else ""
            starts[name], whole = len(whole), whole + text
        output_id = self._keep(whole)
        room = self._limit - len(render(structs.replace(result, output="", value=None, error=None), code)) - len(parts)
        # A short part stays whole, and leaves the rest of its share to the longer ones.
        for done, name in enumerate(sorted(parts, key=lambda name: len(parts[name]))):
            parts[name] = _cut(parts[name], room // (len(parts) - done), output_id, starts[name])
            room -= len(parts[name])
        return structs.replace(result, **parts), output_id

    def fit_text(self, text: str) -> str:
        return text if len(text) <= self._limit else _cut(text, self._limit, self._keep(text), 0)

    def page(self, output_id: str, start: int) -> tuple[str, int | None]:
        whole = self._kept.get(output_id)
        if whole is None:
            raise Refusal(f"There is no output {output_id[:100]!r}. Only the latest cut replies are kept.")
        if not 0 <= start <= len(whole):
            raise Refusal(f"start must be between 0 and {len(whole)}, the length of that output.")
        end = start + max(self._limit - _MARKER_ROOM, self._limit // 2, 1)
        return whole[start:end], end if end < len(whole) else None

    def _keep(self, whole: str) -> str:
        # From the content, so that the same snippet gives the same reply.
        output_id = hashlib.sha256(whole.encode(errors="surrogatepass")).hexdigest()[:12]
        with self._lock:
            self._kept.pop(output_id, None)
            self._kept[output_id] = whole
            while sum(map(len, self._kept.values())) > max(_KEPT_CHARACTERS, len(whole)):
                del self._kept[next(iter(self._kept))]
        return output_id


def _cut(text: str, room: int, output_id: str, offset: int) -> str:
    if len(text) <= room:
        return text
    each = max(room - _MARKER_ROOM, 0) // 2
    marker = f'\n[{len(text) - 2 * each} characters cut: read_output(output_id="{output_id}", start={offset + each})]\n'
    return text[:each] + marker + text[len(text) - each :]
