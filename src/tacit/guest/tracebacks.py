"""Tracebacks that show the agent's own lines, and none of ours."""

from __future__ import annotations

import itertools
import linecache
import re
import traceback

from tacit.guest import wire

PREFIX = "<snippet"
_MAX_MESSAGE = 2**16
_MAX_FRAMES = 40
_MAX_CAUSES = 8
_HINTS = {
    "Read-only file system": "Native code cannot open a file of the project by its name: pass it an open file.",
    "Bad file descriptor": "Native code gets no descriptor for a file of the project: read or write its bytes.",
    "attempt to write a readonly database": (
        "It is a copy of the file. Run `pragma query_only = off`, change it, and write `db.serialize()` back."
    ),
}

_sources: dict[str, str] = {}
_current = ""


def next_filename() -> str:
    return f"{PREFIX} {len(_sources)}>"


def begin(source: str) -> None:
    global _current
    _current = next_filename()
    _sources[_current] = source
    # For the agent's own use of `traceback` and `warnings`.
    linecache.cache[_current] = (len(source), None, source.splitlines(keepends=True), _current)


def describe(error: BaseException) -> str:
    parts: list[str] = []
    current: BaseException | None = error
    while current is not None and len(parts) < 2 * _MAX_CAUSES:
        parts.append(_frames(current) + _message(current))
        if current.__cause__ is not None:
            parts.append("\n\nThe above exception was the direct cause of the following exception:\n\n")
            current = current.__cause__
        elif current.__context__ is not None and not current.__suppress_context__:
            parts.append("\n\nDuring handling of the above exception, another exception occurred:\n\n")
            current = current.__context__
        else:
            current = None
    return wire.transportable("".join(reversed(parts)).lstrip())


def summary(error: BaseException) -> str:
    """One line, with the place. A vault has line numbers but no source."""
    lines = [line for name, line, _ in _own_frames(error)]
    return wire.transportable(_message(error) + (f" (line {lines[-1]})" if lines else ""))


def _own_frames(error: BaseException) -> list[tuple[str, int, str]]:
    frames = ((frame.f_code, line) for frame, line in traceback.walk_tb(error.__traceback__))
    return [(code.co_filename, line, code.co_name) for code, line in frames if code.co_filename.startswith(PREFIX)]


def _frames(error: BaseException) -> str:
    entries = []
    for (filename, line, function), run in itertools.groupby(_own_frames(error)):
        place = "<snippet>" if filename == _current else "<earlier snippet>"
        lines = re.split(r"\r\n|\r|\n", _sources.get(filename, ""))
        entry = f'  File "{place}", line {line}, in {function}\n'
        if line and line <= len(lines):
            entry += f"    {lines[line - 1].strip()[:400]}\n"
        if repeats := len(list(run)) - 1:
            entry += f"  [Previous line repeated {repeats} more times]\n"
        entries.append(entry)
    if len(entries) > _MAX_FRAMES:
        entries[_MAX_FRAMES // 2 : -_MAX_FRAMES // 2] = ["  [...]\n"]
    return "Traceback (most recent call last):\n" + "".join(entries) if entries else ""


def _message(error: BaseException) -> str:
    if isinstance(error, SyntaxError) and error.filename == _current:
        error.filename = "<snippet>"
    text = "".join(traceback.TracebackException(type(error), error, None).format_exception_only()).rstrip("\n")
    text = re.sub(r"^tacit\.(guest\.\w+\.)?", "", text)
    if isinstance(error, MemoryError):
        text += "\nThe snippet reached the memory limit (memoryLimitMb). Work on less at a time."
    text += "".join(f"\n{hint}" for words, hint in _HINTS.items() if words in text)
    if isinstance(error, BaseExceptionGroup):
        text += "".join(f"\n  - {_message(inner)}" for inner in error.exceptions[:_MAX_CAUSES])
    return text if len(text) <= _MAX_MESSAGE else text[:_MAX_MESSAGE] + " [cut]"
