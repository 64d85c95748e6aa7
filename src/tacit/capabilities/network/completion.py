"""One question to the trusted model: the `openai` client, over a route that can be cut."""

from __future__ import annotations

from typing import TYPE_CHECKING

import httpx2
import openai

from tacit.capabilities.network.headers import encode_header
from tacit.capabilities.network.message import Message, body_of, origin_of, parse_url
from tacit.capabilities.network.policy import Destination
from tacit.capabilities.network.route import Route, Uplink
from tacit.redaction import Redactor, configured_redactor

if TYPE_CHECKING:
    from tacit.config.model import Llm
    from tacit.contracts.context import Context

_RETRIES = 2
_LONGEST_CAUSE = 500
_CUT_BY = {
    "length": "it was cut at the model's length limit. Send less at a time, or ask for a shorter answer",
    "model_length": "it was cut at the model's length limit. Send less at a time",
    "content_filter": "the provider's content filter stopped it",
    "error": "the provider failed part of the way through",
}


class _Transport(httpx2.BaseTransport):
    """Sends the client's body under our own headers, so it never holds the key, and OPENAI_* adds nothing."""

    def __init__(self, route: Route, api_key: str) -> None:
        self._route = route
        self._headers = {b"accept": b"application/json", b"content-type": b"application/json"}
        if api_key:
            self._headers.update([encode_header("Authorization", f"Bearer {api_key.strip()}")])

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        return self._route.exchange(Message("POST", request.url, self._headers, body_of(request.read())).request({}))


def complete(context: Context, message: str) -> str:
    llm = context.config.library_config.llm
    assert llm
    scheme, host, port = origin_of(parse_url(llm.base_url))
    route = Route(Destination(host, port, may_be_local=True), scheme, context.shared(Uplink))
    try:
        with route, context.on_stop(route.close):
            answer = route.run(lambda: _ask(route, llm, message), context.time_left)
    except (OSError, RuntimeError) as error:
        cause = Redactor([llm.api_key]).text(str(error))
        raise type(error)(f"the trusted model: {cause[:_LONGEST_CAUSE]}") from None
    return context.shared(configured_redactor).text(answer)


def _ask(route: Route, llm: Llm, message: str) -> str:
    with httpx2.Client(transport=_Transport(route, llm.api_key), trust_env=False) as http:
        client = openai.OpenAI(base_url=llm.base_url, api_key="unused", http_client=http, max_retries=_RETRIES)
        try:
            reply = client.chat.completions.with_raw_response.create(
                model=llm.model, messages=[{"role": "user", "content": message}]
            )
        except openai.APIStatusError as error:
            cause = error.body.get("message", error.body) if isinstance(error.body, dict) else error.body
            raise RuntimeError(f"it answered {error.status_code}: {cause}") from None
        except openai.APIConnectionError as error:
            raise error.__cause__ or ConnectionError(error.message) from None
    return _answer(reply.http_response)


def _answer(reply: httpx2.Response) -> str:
    try:
        choice = reply.json()["choices"][0]
        answer, ending = choice["message"]["content"], choice.get("finish_reason")
    except (ValueError, LookupError, TypeError):
        answer = ending = None
    if isinstance(ending, str) and ending in _CUT_BY:
        raise RuntimeError(f"its answer is not whole: {_CUT_BY[ending]}")
    if not isinstance(answer, str):
        raise RuntimeError(f"its reply holds no answer: {reply.text}")
    return answer
