"""What the user is asked, and what they can answer."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

from tacit.terminal import one_line, printable

Choice = Literal["once", "conversation", "always", "no"]


class Question(Struct, frozen=True):
    """Its text comes partly from agent code, so show it as text, with control characters escaped."""

    title: str
    items: tuple[str, ...]  # one line each
    choices: tuple[Choice, ...] = ("once", "conversation", "no")
    detail: str = ""  # lines to show whole, such as a diff
    covers: str = ""  # what each answer allows, in a sentence
    is_classified: bool = False  # `detail` is for the user's eyes alone

    def __str__(self) -> str:
        """For a person to read."""
        lines = [one_line(self.title), *(f"- {one_line(item)}" for item in self.items)]
        return "\n\n".join(filter(None, ["\n".join(lines), printable(self.detail).rstrip("\n"), one_line(self.covers)]))


class Answer(Struct, frozen=True):
    choice: Choice
    message: str = ""  # for the model, with a "no"
