"""What an API gives back, whichever API it is."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, Protocol

from msgspec import Struct, field

from tacit.agent.transcript import Message


class Usage(Struct):
    """Tokens, as the endpoint counts them."""

    input: int = 0
    cached: int = 0  # of the input
    output: int = 0
    reasoning: int = 0  # of the output

    @classmethod
    def of(cls, counts: dict[str, Any] | None, sent: str, written: str) -> Usage | None:
        """Each API has its own words for the tokens that were sent and written."""

        def number(fields: Any, name: str) -> int:
            return fields[name] if isinstance(fields, dict) and type(fields.get(name)) is int else 0

        if not counts:
            return None
        cached = number(counts.get(f"{sent}_tokens_details"), "cached_tokens")
        reasoning = number(counts.get(f"{written}_tokens_details"), "reasoning_tokens")
        return cls(number(counts, f"{sent}_tokens"), cached, number(counts, f"{written}_tokens"), reasoning)

    def add(self, other: Usage) -> None:
        for name in self.__struct_fields__:
            setattr(self, name, getattr(self, name) + getattr(other, name))


class Reply(Struct):
    message: Message = field(default_factory=lambda: Message("assistant", ""))
    finish_reason: str = ""  # as Chat Completions names it. Empty if the stream broke off
    usage: Usage | None = None
    fingerprint: str = ""  # of the server
    failure: Any = None  # an error that the server sent in place of the rest

    @property
    def is_cut(self) -> bool:
        return self.finish_reason in ("length", "content_filter")


class Api(Protocol):
    """A module that speaks one API."""

    PATH: str
    TITLE: str

    def request(self, messages: list[Message]) -> dict[str, Any]:
        """The fields of a streamed request, less the model's name."""

    def read_stream(self, events: Iterable[object], on_text: Callable[[str], None]) -> Reply:
        """Raises ValueError for what is no reply of this API."""

    def read_whole(self, body: object, on_text: Callable[[str], None]) -> Reply:
        """The same, from a server that does not stream."""
