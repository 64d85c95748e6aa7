"""The Responses API, with nothing stored on the server: each request carries the conversation and its reasoning."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import msgspec
from msgspec import Struct

from tacit.agent.instructions import TOOL, well_formed
from tacit.agent.reply import Reply, Usage
from tacit.agent.transcript import Function, Message, ToolCall

PATH, TITLE = "/responses", "a response"
_ENDINGS = ("response.completed", "response.incomplete", "response.failed")


class _Response(Struct):
    status: str | None = None
    output: list[dict[str, Any]] | None = None
    usage: dict[str, Any] | None = None
    incomplete_details: dict[str, Any] | None = None
    error: Any = None


class _Event(Struct):
    type: str
    delta: Any = None
    item: dict[str, Any] | None = None
    response: _Response | None = None


class _Part(Struct):
    text: str | None = None
    refusal: str | None = None


class _Item(Struct):
    type: str
    content: list[_Part] | None = None
    encrypted_content: str | None = None
    call_id: str | None = None
    name: str | None = None
    arguments: str | None = None


def request(messages: list[Message]) -> dict[str, Any]:
    system, *rest = messages
    return {
        "instructions": system.content,
        "input": [item for message in rest for item in _items(message)],
        "tools": [{"type": "function", "strict": False, **TOOL}],
        "store": False,
        "include": ["reasoning.encrypted_content"],
    }


def read_stream(events: Iterable[object], on_text: Callable[[str], None]) -> Reply:
    items: list[dict[str, Any]] = []
    is_shown = False
    for data in events:
        event = msgspec.convert(data, _Event)
        if event.type in ("response.output_text.delta", "response.refusal.delta") and isinstance(event.delta, str):
            on_text(well_formed(event.delta))
            is_shown = True
        elif event.type == "response.output_item.done" and event.item:
            items.append(event.item)
        elif event.type == "error":
            return Reply(failure=data)
        elif event.type in _ENDINGS:
            response = event.response or _Response()
            response.status, response.output = event.type.removeprefix("response."), items or response.output
            return _reply(response, (lambda _: None) if is_shown else on_text)
    return Reply()


def read_whole(body: object, on_text: Callable[[str], None]) -> Reply:
    return _reply(msgspec.convert(body, _Response), on_text)


def _reply(response: _Response, on_text: Callable[[str], None]) -> Reply:
    reply, texts = Reply(usage=Usage.of(response.usage, "input", "output"), failure=response.error), []
    for data in response.output or ():
        item = msgspec.convert(data, _Item)
        if item.type == "function_call":
            function = Function(item.name or "", well_formed(item.arguments or ""))
            reply.message.tool_calls.append(ToolCall(item.call_id or "", function))
            reply.message.response_items.append({"type": item.type})  # only its place: the call may yet be mended
        elif item.type == "message":
            texts.append(well_formed("".join(part.text or part.refusal or "" for part in item.content or ())))
            phase = {"phase": data["phase"]} if data.get("phase") else {}
            reply.message.response_items.append({"type": item.type, "role": "assistant", "content": texts[-1], **phase})
        elif item.type == "reasoning" and (item.encrypted_content or item.content):
            reply.message.response_items.append({name: value for name, value in data.items() if name != "status"})
    while reply.message.response_items and reply.message.response_items[-1]["type"] == "reasoning":
        reply.message.response_items.pop()  # it is refused without the item that it led to
    reply.message.content = "\n\n".join(texts)
    on_text(reply.message.content)
    if response.status == "incomplete":
        is_filtered = (response.incomplete_details or {}).get("reason") == "content_filter"
        reply.finish_reason = "content_filter" if is_filtered else "length"
    elif response.status == "completed":
        reply.finish_reason = "stop"
    return reply


def _items(message: Message) -> Iterator[dict[str, Any]]:
    content: Any = message.content
    if message.images:
        images = ({"type": "input_image", "image_url": url} for url in message.images)
        content = [{"type": "input_text", "text": message.content}, *images]
    if message.role == "tool":
        yield {"type": "function_call_output", "call_id": message.tool_call_id, "output": content}
        return
    calls = (
        {"type": "function_call", "call_id": call.id, "name": call.function.name, "arguments": call.function.arguments}
        for call in message.tool_calls
    )
    if content and not message.response_items:
        yield {"role": message.role, "content": content}
    for item in message.response_items:
        if item["type"] != "function_call":
            yield item
        elif call := next(calls, None):
            yield call
    yield from calls
