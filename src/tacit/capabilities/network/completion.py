"""One question to the trusted model, in OpenAI's protocol, over a route that can be cut."""

from __future__ import annotations

import contextlib
import functools
import json
import operator
import threading
from typing import TYPE_CHECKING, Any

import httpx2

from tacit.capabilities.network.headers import encode_header
from tacit.capabilities.network.hosts import looks_local
from tacit.capabilities.network.message import Message, body_of, origin_of, parse_url
from tacit.capabilities.network.policy import Destination
from tacit.capabilities.network.route import Route, Uplink, pause
from tacit.redaction import Redactor, configured_redactor

if TYPE_CHECKING:
    from tacit.contracts.context import Context, Environment

_PAUSES = (0.5, 1.0)  # before each further try
_LONGEST_PAUSE = 60.0
_PASSING_STATUSES = (408, 409, 429)
_LONGEST_CAUSE = 500
_CUT_BY = {
    "length": "it was cut at the model's length limit. Send less at a time, or ask for a shorter answer",
    "model_length": "it was cut at the model's length limit. Send less at a time",
    "content_filter": "the provider's content filter stopped it",
    "error": "the provider failed part of the way through",
}


class TrustedModel:
    """`environment.shared(TrustedModel)`."""

    def __init__(self, environment: Environment) -> None:
        llm = environment.config.library_config.llm
        assert llm
        self._llm, base = llm, parse_url(llm.base_url)
        self._url = base.copy_with(path=base.path.rstrip("/") + "/chat/completions", userinfo=b"")
        self._scheme, host, port = origin_of(base)
        self._destination = Destination(host, port, may_be_local=True)
        self._headers = {b"accept": b"application/json", b"content-type": b"application/json"}
        if llm.api_key:
            self._headers.update([encode_header("Authorization", f"Bearer {llm.api_key.strip()}")])
        self._uplink, self._redactor = environment.shared(Uplink), environment.shared(configured_redactor)
        self._uplink.warm_up(self._scheme)
        self._redactor.warm_up()

    def complete(self, context: Context, message: str) -> str:
        body = json.dumps({"model": self._llm.model, "messages": [{"role": "user", "content": message}]})
        request = Message("POST", self._url, self._headers, body_of(body)).request({})
        try:
            answer = _answer(self._with_retries(context, request))
        except (OSError, RuntimeError) as error:
            cause = Redactor([self._llm.api_key]).text(str(error))
            raise type(error)(f"the trusted model: {cause[:_LONGEST_CAUSE]}") from None
        return self._redactor.text(answer)

    def _with_retries(self, context: Context, request: httpx2.Request) -> httpx2.Response:
        for seconds in _PAUSES:
            with contextlib.suppress(ConnectionError):
                reply = self._send(context, request)
                if reply.status_code not in _PASSING_STATUSES and not reply.is_server_error:
                    return reply
                seconds = _asked_pause(reply) or seconds
            pause(context, seconds)
        return self._send(context, request)

    def _send(self, context: Context, request: httpx2.Request) -> httpx2.Response:
        """A model nearby shares its processors and its queue with what agent code can time, and cannot be frozen.

        So when classified work must pause, it is hung up on, and asked again afterwards.
        """
        while True:
            with Route(self._destination, self._scheme, self._uplink) as route, context.on_stop(route.close):
                hang_up = _HangUp(route)
                with context.on_freeze(hang_up if looks_local(self._destination.host) else route.freeze):
                    try:
                        return route.run(functools.partial(route.exchange, request), context.time_left)
                    except TimeoutError:
                        if not hang_up.await_thaw(context):
                            raise


class _HangUp:
    def __init__(self, route: Route) -> None:
        self._route, self._has_cut, self._thawed = route, False, threading.Event()

    def __call__(self, frozen: bool) -> None:
        if frozen:
            self._has_cut = True
            self._thawed.clear()
            self._route.close()
        else:
            self._thawed.set()

    def await_thaw(self, context: Context) -> bool:
        """Whether to ask again."""

        def stop() -> None:
            self._has_cut = False
            self._thawed.set()

        if self._has_cut:
            with context.on_stop(stop):
                self._thawed.wait()
        return self._has_cut


def _asked_pause(reply: httpx2.Response) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        if (asked := reply.headers.get(name, "")).isdecimal():
            return min(int(asked) * unit, _LONGEST_PAUSE)
    return None


def _answer(reply: httpx2.Response) -> str:
    if not reply.is_success:
        raise RuntimeError(f"it answered {reply.status_code}: {_part(reply, 'error', 'message') or reply.text}")
    answer, ending = _part(reply, "choices", 0, "message", "content"), _part(reply, "choices", 0, "finish_reason")
    if isinstance(ending, str) and ending in _CUT_BY:
        raise RuntimeError(f"its answer is not whole: {_CUT_BY[ending]}")
    if not isinstance(answer, str):
        raise RuntimeError(f"its reply holds no answer: {reply.text}")
    return answer


def _part(reply: httpx2.Response, *keys: str | int) -> Any:
    try:
        return functools.reduce(operator.getitem, keys, reply.json())
    except (ValueError, LookupError, TypeError):
        return None
