"""`io.StringIO(text)` copies its text at four bytes a character: 2 GB, only to parse a table of 500 MB.

A vault that is given a large text gets a StringIO that reads from the text itself, until something writes to it.
"""

from __future__ import annotations

import _io
import io
from collections.abc import Callable
from typing import Any

from tacit.guest import facades

LARGE = 2**24


def _copying_first(name: str) -> Callable[..., Any]:
    def method(self: StringIO, *arguments: Any) -> Any:
        if self._text is not None and not self.closed:
            text, self._text = self._text, None
            _Real.seek(self, 0)
            _Real.write(self, text)
            _Real.seek(self, self._position)
        return getattr(_Real, name)(self, *arguments)

    return method


_Real = io.StringIO


class StringIO(io.StringIO):
    _text: str | None = None

    def __init__(self, initial_value: str | None = "", newline: str | None = "\n") -> None:
        shares = type(initial_value) is str and newline == "\n"  # the others translate line ends
        super().__init__("" if shares else initial_value, newline)
        self._text, self._position = initial_value if shares else None, 0

    def read(self, size: int | None = -1, /) -> str:
        if self._text is None or self.closed:
            return super().read(size)
        part = self._text[self._position : None if size is None or size < 0 else self._position + size]
        self._position += len(part)
        return part

    def readline(self, size: int | None = -1, /) -> str:  # type: ignore[override]
        if self._text is None or self.closed:
            return super().readline(size)  # type: ignore[arg-type]
        end = self._text.find("\n", self._position) + 1
        length = end - self._position if end else len(self._text)
        return self.read(length if size is None or size < 0 else min(size, length))

    def tell(self) -> int:
        return super().tell() if self._text is None or self.closed else self._position

    def seek(self, position: int, whence: int = 0, /) -> int:
        if self._text is None or self.closed or whence:
            return int(_copying_first("seek")(self, position, whence))
        self._position = super().seek(position)
        return self._position

    write, truncate, getvalue = _copying_first("write"), _copying_first("truncate"), _copying_first("getvalue")
    __getstate__ = _copying_first("__getstate__")


def install() -> None:
    vars(io)["StringIO"] = vars(_io)["StringIO"] = StringIO
    facades.replace("io", "StringIO", StringIO)
