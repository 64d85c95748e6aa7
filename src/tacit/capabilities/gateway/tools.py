"""A tool as its server lists it, and the ways in which a call can fail."""

from __future__ import annotations

from typing import Any

from msgspec import Struct


class Tool(Struct, frozen=True):
    """All of it is the server's own claim."""

    name: str
    description: str
    input_schema: dict[str, Any]
    output_schema: dict[str, Any] | None
    hints: dict[str, Any]  # its annotations, which only a draft reads


class ToolError(RuntimeError):
    """A tool reported a failure. `.data` is its structured content. A server that is down raises ConnectionError."""

    def __init__(self, message: str = "", data: Any = None) -> None:
        super().__init__(message)
        self.data = data


class TurnedAway(ConnectionError):
    """An HTTP status says why. The message holds nothing else of the server's, so the model may read it."""


class NotSent(ConnectionError):
    """The server is known not to have got the call."""
