"""Puts a running snippet's questions to the user, by elicitation."""

from __future__ import annotations

import asyncio
import secrets
from typing import Any, NamedTuple

from mcp import MCPError
from mcp.server import ServerRequestContext
from mcp_types import (
    CallToolRequestParams,
    CallToolResult,
    ElicitRequest,
    ElicitRequestFormParams,
    ElicitResult,
    InputRequiredResult,
)
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from tacit.contracts.questions import Answer, Question
from tacit.mcp.calls import Call, Refusal

PATIENCE_SECONDS = 30 * 60
MAX_PAUSED = 32
_KEY = "approval"


class _Paused(NamedTuple):
    call: Call
    question: Question
    request: CallToolRequestParams
    expiry: asyncio.TimerHandle


def can_ask(context: ServerRequestContext[Any]) -> bool:
    capabilities = context.session.client_capabilities
    elicitation = capabilities.elicitation if capabilities else None
    # A client that names no mode predates them, and shows forms.
    return elicitation is not None and (elicitation.form is not None or elicitation.url is None)


class Approvals:
    """Older revisions let a server ask in the middle of a request.

    Since 2026-07-28 the question is the request's reply, and the client sends the request again with the answer.
    The snippet waits on its thread meanwhile, so nothing runs twice. The state that the client echoes is only a
    random key to that thread: it works once, and for the same request.
    """

    def __init__(self) -> None:
        self._paused: dict[str, _Paused] = {}

    async def follow(
        self, call: Call, context: ServerRequestContext[Any], request: CallToolRequestParams
    ) -> CallToolResult | InputRequiredResult:
        try:
            while isinstance(event := await call.next(), Question):
                if context.protocol_version in MODERN_PROTOCOL_VERSIONS:
                    return self._pause(call, event, request)
                call.answer(await _elicit(context, event))
        except BaseException:
            call.cancel()
            raise
        return event

    def resume(self, request: CallToolRequestParams) -> Call:
        state = request.request_state or ""
        paused = self._paused.get(state)
        same = paused and (paused.request.name, paused.request.arguments) == (request.name, request.arguments)
        if not paused or not same or paused.call.cancelled:
            raise Refusal("This answers no open question, so nothing was allowed. Call the tool again.")
        del self._paused[state]
        paused.expiry.cancel()
        paused.call.paused = False
        paused.call.answer(_answer((request.input_responses or {}).get(_KEY), paused.question))
        return paused.call

    def _pause(self, call: Call, question: Question, request: CallToolRequestParams) -> InputRequiredResult:
        if len(self._paused) >= MAX_PAUSED:
            self._abandon(next(iter(self._paused)))
        state = secrets.token_urlsafe()
        expiry = asyncio.get_running_loop().call_later(PATIENCE_SECONDS, self._abandon, state)
        self._paused[state] = _Paused(call, question, request, expiry)
        call.paused = True
        return InputRequiredResult(input_requests={_KEY: ElicitRequest(params=_form(question))}, request_state=state)

    def _abandon(self, state: str) -> None:
        paused = self._paused.pop(state)
        paused.expiry.cancel()
        paused.call.cancel()


async def _elicit(context: ServerRequestContext[Any], question: Question) -> Answer:
    form = _form(question)
    try:
        async with asyncio.timeout(PATIENCE_SECONDS):
            reply = await context.session.elicit_form(form.message, form.requested_schema, context.request_id)
    except (MCPError, TimeoutError, ValueError):
        return Answer("no")
    return _answer(reply, question)


def _form(question: Question) -> ElicitRequestFormParams:
    properties = {
        "choice": {"type": "string", "title": "Allow?", "enum": list(question.choices)},
        "message": {"type": "string", "title": "Message", "description": "With no: what the model should do instead"},
    }
    return ElicitRequestFormParams(
        message=str(question),
        requested_schema={"type": "object", "properties": properties, "required": ["choice"]},
    )


def _answer(reply: object, question: Question) -> Answer:
    """Anything but an accepted form with one of the offered choices is a no."""
    if not isinstance(reply, ElicitResult):
        return Answer("no")
    content = reply.content or {}
    for choice in question.choices:
        if reply.action == "accept" and content.get("choice") == choice != "no":
            return Answer(choice)
    message = content.get("message")
    return Answer("no", message if isinstance(message, str) else "")
