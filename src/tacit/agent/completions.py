"""The Chat Completions API, with the fields that other servers have added to it."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable
from typing import Any

import msgspec
from msgspec import Struct

from tacit.agent.instructions import IMAGES, TOOL, well_formed
from tacit.agent.reply import Reply, Usage
from tacit.agent.transcript import Function, Message, ToolCall

PATH, TITLE = "/chat/completions", "a chat completion"


class _FunctionPart(Struct):
    name: str | None = None
    arguments: Any = None


class _CallPart(Struct):
    index: int | None = None
    id: str | None = None
    function: _FunctionPart | None = None
    extra_content: Any = None


class _ContentPart(Struct):
    text: str | None = None  # none in Mistral's parts of reasoning


class _Delta(Struct):
    content: str | list[_ContentPart] | None = None
    refusal: str | None = None
    reasoning_content: str | None = None
    reasoning: Any = None
    reasoning_details: list[dict[str, Any]] | None = None
    tool_calls: list[_CallPart] | None = None


class _Choice(Struct):
    delta: _Delta | None = None
    message: _Delta | None = None  # from a server that does not stream
    finish_reason: str | None = None


class _Chunk(Struct):
    choices: list[_Choice] | None = None
    usage: dict[str, Any] | None = None
    system_fingerprint: str | None = None
    error: Any = None


def request(messages: list[Message]) -> dict[str, Any]:
    sent: list[dict[str, Any]] = []
    waiting: list[str] = []
    for index, message in enumerate(messages):
        fields = msgspec.to_builtins(msgspec.structs.replace(message, images=[], response_items=[]))
        sent.append(fields)
        if message.role == "user" and message.images:
            fields["content"] = _with_images(message.content, message.images)
        elif message.role == "tool":
            # A result holds only text here, and nothing may stand between the results of one reply.
            waiting += message.images
            if waiting and not any(each.role == "tool" for each in messages[index + 1 : index + 2]):
                sent.append({"role": "user", "content": _with_images(IMAGES, waiting)})
                waiting = []
    return {
        "messages": sent,
        "tools": [{"type": "function", "function": TOOL}],
        "stream_options": {"include_usage": True},
    }


def read_stream(events: Iterable[object], on_text: Callable[[str], None]) -> Reply:
    reply, calls = Reply(), dict[int, ToolCall]()
    for chunk in (msgspec.convert(event, _Chunk) for event in events):
        reply.fingerprint, reply.failure = chunk.system_fingerprint or reply.fingerprint, chunk.error or reply.failure
        reply.usage = Usage.of(chunk.usage, "prompt", "completion") or reply.usage
        for choice in (chunk.choices or [])[:1]:
            reply.finish_reason = choice.finish_reason or reply.finish_reason
            on_text(_add(reply.message, calls, choice.delta or choice.message or _Delta()))
    return reply


def read_whole(body: object, on_text: Callable[[str], None]) -> Reply:
    reply = read_stream([body], on_text)
    if reply.message.content or reply.message.tool_calls:
        reply.finish_reason = reply.finish_reason or "stop"  # JSON that parses has not broken off
    return reply


def _with_images(text: str, images: list[str]) -> list[dict[str, Any]]:
    return [{"type": "text", "text": text}, *({"type": "image_url", "image_url": {"url": url}} for url in images)]


def _add(message: Message, calls: dict[int, ToolCall], delta: _Delta) -> str:
    """Take a piece in, and give its text."""
    for position, part in enumerate(delta.tool_calls or ()):
        _add_to_call(message, calls, position if part.index is None else part.index, part)
    for position, detail in enumerate(delta.reasoning_details or ()):
        _add_detail(message.reasoning_details, detail, may_continue=position == 0 or "index" in detail)
    message.reasoning_content += well_formed(delta.reasoning_content or "")
    if message.reasoning_details:
        message.reasoning = ""  # it only repeats them
    elif isinstance(delta.reasoning, str):
        message.reasoning += well_formed(delta.reasoning)
    content = "".join(part.text or "" for part in delta.content) if isinstance(delta.content, list) else delta.content
    text = well_formed(content or delta.refusal or "")
    message.content += text
    return text


def _add_to_call(message: Message, calls: dict[int, ToolCall], index: int, part: _CallPart) -> None:
    function, call = part.function or _FunctionPart(), calls.get(index)
    # Some servers give every call the same index, or none.
    if call is None or (function.name and part.id and part.id != call.id):
        call = calls[index] = ToolCall(part.id or "", Function())
        message.tool_calls.append(call)
    call.function.name = function.name or call.function.name
    arguments = function.arguments or ""
    call.function.arguments += well_formed(arguments) if isinstance(arguments, str) else json.dumps(arguments)
    call.extra_content = part.extra_content or call.extra_content


def _add_detail(details: list[dict[str, Any]], piece: dict[str, Any], *, may_continue: bool) -> None:
    """A signature covers a whole block of text, so the pieces of one are joined. An encrypted block comes whole."""
    key = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(str(piece.get("type")))
    piece = {name: well_formed(value) if isinstance(value, str) else value for name, value in piece.items()}
    last = details[-1] if details and may_continue else {}
    if key and not last.get("signature") and all(last.get(name) == piece.get(name) for name in ("type", "index")):
        text = f"{last.get(key) or ''}{piece.get(key) or ''}"
        last |= {name: value for name, value in piece.items() if value} | {key: text}
    else:
        details.append(piece)
