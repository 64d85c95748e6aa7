"""The messages of a conversation, and the part of them that fits in the model's context."""

from __future__ import annotations

from typing import Any, Literal

import msgspec
from msgspec import Struct, structs

BYTES_PER_TOKEN = 3  # code and JSON come to about this, and prose to more

_IMAGE_BYTES = 1500 * BYTES_PER_TOKEN  # a model scales any image down to about this

_IMAGES_LEFT_OUT = "(An image is left out, because this model takes none.)"
_NO_RESULT = "Stopped before its result was in. It may have had some of its effects."
_OUTPUT_LEFT_OUT = "(This output is left out, to save room. Run the code again if you need it.)"
_MESSAGES_LEFT_OUT = "(Earlier messages are left out, to save room. The session's variables are still there.)"


class Function(Struct):
    name: str = ""
    arguments: str = ""


class ToolCall(Struct):
    id: str
    function: Function
    type: str = "function"
    extra_content: Any | msgspec.UnsetType = msgspec.UNSET  # Gemini wants its own back


class Message(Struct, omit_defaults=True):
    """As the Chat Completions API has it, but for the last two fields."""

    role: Literal["system", "user", "assistant", "tool"]
    content: str
    tool_calls: list[ToolCall] = []
    tool_call_id: str = ""
    # Each server wants the model's reasoning back under the name that it gave it.
    reasoning_content: str = ""
    reasoning: str = ""
    reasoning_details: list[dict[str, Any]] = []
    response_items: list[dict[str, Any]] = []  # the reply as the Responses API gave it
    images: list[str] = []  # data URLs


def forget_reasoning(messages: list[Message]) -> None:
    """It is signed or encrypted for one model, and another would refuse the request."""
    for message in messages:
        message.reasoning_details, message.response_items = [], []
        for call in message.tool_calls:
            call.extra_content = msgspec.UNSET


def without_images(messages: list[Message]) -> list[Message]:
    return [
        structs.replace(each, content=f"{each.content}\n{_IMAGES_LEFT_OUT}", images=[]) if each.images else each
        for each in messages
    ]


def answer_open_calls(messages: list[Message]) -> None:
    """Give a result to each call that was stopped: no endpoint takes a call without one."""
    answered = set()
    for message in reversed(messages):
        if message.role != "tool":
            open_calls = [call.id for call in message.tool_calls if call.id not in answered]
            messages += [Message("tool", _NO_RESULT, tool_call_id=each) for each in open_calls]
            return
        answered.add(message.tool_call_id)


def cut(text: str, limit: int) -> str:
    """The start and the end of a text that is longer than `limit`. Errors and totals stand at the end."""
    if len(text) <= limit:
        return text
    head, tail = text[: limit * 2 // 3], text[len(text) - limit // 3 :]
    return (
        f"{head}\n[... {len(text) - len(head) - len(tail):,} characters are cut here. Print less at a time ...]\n{tail}"
    )


def size(messages: list[Message]) -> int:
    """In bytes of text, or what takes as much of the context."""
    texts = (structs.replace(each, images=[], response_items=[], reasoning_details=[]) for each in messages)
    return sum(map(len, map(msgspec.json.encode, texts))) + _IMAGE_BYTES * sum(len(each.images) for each in messages)


def fit(system: Message, messages: list[Message], room: int) -> list[Message]:
    """What to send in about `room` bytes. The user's last message, and the latest step, are always part of it.

    Old outputs go first, then old steps, and then the latest outputs are cut.
    """
    steps: list[list[Message]] = []  # a message, with the results of its calls
    for message in messages:
        if message.role != "tool":
            steps.append([])
        steps[-1].append(message)
    excess = size([system, *messages]) - room

    for step in steps[:-1]:
        if excess > 0:
            excess -= _shorten(step, 0)

    if excess > 0:
        task = max(index for index, step in enumerate(steps) if step[0].role == "user")
        kept: list[list[Message]] = []
        excess += len(_MESSAGES_LEFT_OUT) + 4
        for index, step in enumerate(steps):
            dispensable = excess > 0 or (not kept and step[0].role != "user")  # the user speaks first
            if dispensable and index not in (task, len(steps) - 1):
                excess -= size(step)
            else:
                kept.append(step)
        if len(kept) < len(steps):
            system = Message("system", f"{system.content}\n\n{_MESSAGES_LEFT_OUT}")
        steps = kept

    longest = max((len(message.content) for message in steps[-1][1:]), default=0)
    while excess > 0 and longest > 500:
        longest //= 2
        excess -= _shorten(steps[-1], longest)
    return _alternating([system, *(message for step in steps for message in step)])


def _shorten(step: list[Message], limit: int) -> int:
    """Replace the step's outputs with shorter copies, and give the bytes saved."""
    before = size(step)
    for index, message in enumerate(step[1:], 1):
        content = cut(message.content, limit) if limit else _OUTPUT_LEFT_OUT
        if len(content) < len(message.content) or (message.images and not limit):
            step[index] = structs.replace(message, content=content, images=message.images if limit else [])
    return before - size(step)


def _alternating(messages: list[Message]) -> list[Message]:
    """Many chat templates refuse two messages in a row from the user, as there are after a failed request."""
    joined: list[Message] = []
    for message in messages:
        if joined and message.role == joined[-1].role == "user":
            earlier = joined.pop()
            message = Message("user", f"{earlier.content}\n\n{message.content}", images=earlier.images + message.images)
        joined.append(message)
    return joined
