"""The agent's model, behind any OpenAI-compatible endpoint: one streamed reply, or the reason why there is none."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from time import sleep
from typing import Any
from urllib.parse import urlsplit

import msgspec
import openai
from msgspec import Struct

from tacit.agent.instructions import TOOL, well_formed
from tacit.agent.transcript import Function, Message, ToolCall

_PAUSES = (0.5, 1.0, 2.0, 4.0)
_LONGEST_PAUSE = 60.0
_TOO_LONG = re.compile(
    r"context[ _](length|window|size|limit)|maximum context|(prompt|input) is too long|too many (input )?tokens"
    r"|maximum (number of tokens|prompt length|model length)|reduce the length",
    re.IGNORECASE,
)
_ADVICE = {
    401: "Check --api-key or OPENAI_API_KEY.",
    403: "Check that the key may use this model.",
    404: "Check --model, and --base-url, which usually ends in /v1.",
    429: "Wait a little, or check the account's quota.",
}


class ModelError(Exception):
    def __init__(self, cause: str, advice: str = "", *, pause: float | None = None) -> None:
        """`pause` is the least time before another try, or None if that would not help."""
        super().__init__(f"{cause.rstrip('.')}. {advice}".rstrip())
        self.cause, self.pause = cause.rstrip("."), pause


class ContextFull(ModelError):
    pass


class _FunctionPart(Struct):
    name: str | None = None
    arguments: Any = None


class _CallPart(Struct):
    index: int | None = None
    id: str | None = None
    function: _FunctionPart | None = None
    extra_content: Any = None


class _Delta(Struct):
    content: str | None = None
    refusal: str | None = None
    reasoning_content: str | None = None
    tool_calls: list[_CallPart] | None = None


class _Choice(Struct):
    delta: _Delta | None = None
    message: _Delta | None = None  # from a server that does not stream
    finish_reason: str | None = None


class _Chunk(Struct):
    choices: list[_Choice] | None = None


class Reply:
    """A message, put together from its pieces."""

    def __init__(self) -> None:
        self.message = Message("assistant", "")
        self.finish_reason = ""
        self._by_index: dict[int, ToolCall] = {}

    def add(self, choice: _Choice) -> str:
        """Take a piece in, and give its text."""
        self.finish_reason = choice.finish_reason or self.finish_reason
        delta = choice.delta or choice.message or _Delta()
        for position, part in enumerate(delta.tool_calls or ()):
            self._add_to_call(position if part.index is None else part.index, part)
        text = well_formed(delta.content or delta.refusal or "")
        self.message.content += text
        self.message.reasoning_content += well_formed(delta.reasoning_content or "")
        return text

    def _add_to_call(self, index: int, part: _CallPart) -> None:
        function, call = part.function or _FunctionPart(), self._by_index.get(index)
        # Some servers give every call the same index, or none.
        if call is None or (function.name and part.id and part.id != call.id):
            call = self._by_index[index] = ToolCall(part.id or "", Function())
            self.message.tool_calls.append(call)
        call.function.name = function.name or call.function.name
        arguments = function.arguments or ""
        call.function.arguments += well_formed(arguments) if isinstance(arguments, str) else json.dumps(arguments)
        call.extra_content = part.extra_content or call.extra_content


class Model:
    def __init__(self, base_url: str, name: str, api_key: str) -> None:
        self.name, self._host = name, urlsplit(base_url).netloc.rpartition("@")[2]
        self._client = openai.OpenAI(
            base_url=base_url, api_key=api_key or "none", max_retries=0, timeout=openai.Timeout(600, connect=10)
        )

    def __str__(self) -> str:
        return f"{self.name} at {self._host}"

    def reply(
        self, messages: list[Message], on_text: Callable[[str], None], on_retry: Callable[[str, float], None]
    ) -> Reply:
        """A whole reply. One that breaks off is dropped, and asked for again."""
        for least in _PAUSES:
            try:
                return self._try(messages, on_text)
            except ModelError as error:
                if error.pause is None or error.pause > _LONGEST_PAUSE:
                    raise
                on_retry(error.cause, pause := max(least, error.pause))
                sleep(pause)
        return self._try(messages, on_text)

    def _try(self, messages: list[Message], on_text: Callable[[str], None]) -> Reply:
        reply = Reply()
        try:
            for chunk in self._chunks(messages):
                for choice in (chunk.choices or [])[:1]:
                    on_text(reply.add(choice))
        except openai.APIConnectionError as error:
            cause = f"The connection to {self._host} failed: {error.__cause__ or error}"
            raise ModelError(cause, "Check --base-url, and that the server is running.", pause=0) from None
        except openai.APIError as error:
            raise self._explained(error) from None
        except ValueError as error:
            cause = f"The reply of {self._host} is not a chat completion: {error}"
            raise ModelError(cause, "Check --base-url, which usually ends in /v1.") from None
        if not (reply.finish_reason or reply.message.content or reply.message.tool_calls):
            raise ModelError(f"{self._host} sent no reply", "Check --base-url, which usually ends in /v1.", pause=0)
        return reply

    def _chunks(self, messages: list[Message]) -> Iterator[_Chunk]:
        # Pieces come as plain data, since the SDK's own types take on trust what a server sends.
        body = {"model": self.name, "messages": msgspec.to_builtins(messages), "tools": [TOOL], "stream": True}
        with self._client.post(
            "/chat/completions", body=body, cast_to=object, stream=True, stream_cls=openai.Stream[object]
        ) as stream:
            if stream.response.headers.get("content-type", "").startswith("application/json"):
                yield msgspec.json.decode(stream.response.read(), type=_Chunk)
            else:
                yield from (msgspec.convert(piece, _Chunk) for piece in stream)

    def _explained(self, error: openai.APIError) -> ModelError:
        said = error.body.get("message") if isinstance(error.body, dict) else error.body
        detail = " ".join(str(said or error.message).split())[:400]
        status = error.status_code if isinstance(error, openai.APIStatusError) else 0
        cause = f"{self._host} answered {status or 'with an error'}: {detail}"
        if status == 413 or (status != 429 and _TOO_LONG.search(f"{error.code} {detail}")):
            return ContextFull(cause, "Nothing more can be left out: send a shorter message, or use a larger model.")
        if not isinstance(error, openai.APIStatusError):
            return ModelError(cause, pause=0)
        passing = (status in (408, 409, 429) or status >= 500) and error.code != "insufficient_quota"
        asked = error.response.headers.get("retry-after", "")
        pause = float(asked) if re.fullmatch(r"\d{1,9}(\.\d+)?", asked) else 0
        advice = f"It asks for a pause of {pause:.0f} s." if pause > _LONGEST_PAUSE else _ADVICE.get(status, "")
        return ModelError(cause, advice, pause=pause if passing else None)
