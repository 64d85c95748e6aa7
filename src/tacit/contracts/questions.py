"""What the user is asked, and what they can answer."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

Choice = Literal["once", "conversation", "always", "no"]


class Question(Struct, frozen=True):
    """Its text comes partly from agent code, so show it as text, with control characters escaped."""

    title: str
    items: tuple[str, ...]  # one line each
    choices: tuple[Choice, ...] = ("once", "conversation", "no")
    detail: str = ""  # lines to show whole, such as a diff
    covers: str = ""  # what each answer allows, in a sentence
    is_classified: bool = False  # `detail` is for the user's eyes alone


class Answer(Struct, frozen=True):
    choice: Choice
    message: str = ""  # for the model, with a "no"
