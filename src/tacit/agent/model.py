"""The agent's model, behind any OpenAI-compatible endpoint: one whole reply, or the reason why there is none."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Iterator
from time import sleep
from typing import Any
from urllib.parse import urlsplit

import httpx2
from msgspec import Struct

from tacit.agent import completions, responses, transcript
from tacit.agent.reply import Api, Reply, Usage
from tacit.agent.transcript import Message

_PAUSES = (0.5, 1.0, 2.0, 4.0)
_LONGEST_PAUSE = 60.0
_TOO_LONG = re.compile(
    r"context[ _](length|window|size|limit)|maximum context|(prompt|input) is too long|too many (input )?tokens"
    r"|maximum (number of tokens|prompt length|model length)|reduce the length",
    re.IGNORECASE,
)
_WANTS_RESPONSES = re.compile(r"/responses|responses (api|endpoint)|not a chat model|unsupported_api", re.IGNORECASE)
_NO_IMAGES = re.compile(r"image|vision|multi-?modal", re.IGNORECASE)
_OPTIONAL_FIELDS = ("stream_options", "include")
_ACCOUNT = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}
_CHECK_URL = "Check --base-url, which usually ends in /v1."
_ADVICE = {
    401: "Check --api-key or OPENAI_API_KEY.",
    403: "Check that the key may use this model.",
    404: "Check --model, and --base-url, which usually ends in /v1.",
    429: "Wait a little, or check the account's quota.",
}
OLLAMA_FIX = "For Ollama, start the server with OLLAMA_CONTEXT_LENGTH=32768 or more."


class ModelError(Exception):
    def __init__(self, cause: str, advice: str = "", *, pause: float | None = None, status: int = 0) -> None:
        """`pause` is the least time before another try, or None if that would not help."""
        super().__init__(f"{cause.rstrip('.')}. {advice}".rstrip())
        self.cause, self.pause, self.status = cause.rstrip("."), pause, status


class ContextFull(ModelError):
    pass


class Endpoint(Struct, frozen=True):
    base_url: str
    api_key: str
    api: str = "auto"  # or "chat", "responses"
    extra_fields: dict[str, Any] = {}  # of every request. None takes one of ours out


class Model:
    def __init__(self, endpoint: Endpoint, name: str, context_tokens: int) -> None:
        self.name, self.context_tokens = name, context_tokens  # fewer, once the server is found to have fewer
        self.usage, self.requests, self.uncounted = Usage(), 0, 0
        self._endpoint, self._stated_tokens = endpoint, context_tokens
        self._host = urlsplit(endpoint.base_url).netloc.rpartition("@")[2]
        is_openai = endpoint.api == "auto" and self._host == "api.openai.com"
        self._api: Api = responses if endpoint.api == "responses" or is_openai else completions
        self._refused: set[str] = set()  # what this server has turned down, and can be done without
        self._has_asked_ollama = False
        headers = {name: os.environ[variable] for name, variable in _ACCOUNT.items() if os.environ.get(variable)}
        self._client = httpx2.Client(
            base_url=endpoint.base_url,
            headers=headers | {"Authorization": f"Bearer {endpoint.api_key or 'none'}", "User-Agent": "tacit-harness"},
            timeout=httpx2.Timeout(600, connect=10),
            follow_redirects=True,
        )

    def __str__(self) -> str:
        return f"{self.name} at {self._host}"

    def sibling(self, name: str) -> Model:
        """Another model of the same endpoint."""
        return Model(self._endpoint, name, self._stated_tokens)

    def offered(self) -> list[str]:
        """The names that the endpoint lists, if it lists any."""
        return sorted(str(each.get("id")) for each in self._listing("/models", "data"))

    def reply(self, messages: list[Message], on_text: Callable[[str], None], on_retry: Callable[[str], None]) -> Reply:
        """A whole reply. One that breaks off is dropped, and asked for again."""
        pauses = iter(_PAUSES)
        while True:
            try:
                return self._try(messages, on_text)
            except ContextFull:
                raise
            except ModelError as error:
                if self._adapt(error, messages, on_retry):
                    continue
                if error.pause is None or error.pause > _LONGEST_PAUSE or (least := next(pauses, None)) is None:
                    raise
                on_retry(f"{error.cause}. Trying again in {max(least, error.pause):g} s.")
                sleep(max(least, error.pause))

    def _adapt(self, error: ModelError, messages: list[Message], tell: Callable[[str], None]) -> bool:
        """Whether the server has turned down something that the next request can do without."""
        if error.status not in (400, 404, 405, 415, 422, 500):
            return False
        if self._endpoint.api == "auto" and self._api is completions and _WANTS_RESPONSES.search(error.cause):
            self._api = responses
            return True
        refused = {name for name in _OPTIONAL_FIELDS if re.search(rf"\b{name}\b", error.cause)}
        refused |= {"include"} if "ncrypted content is not supported" in error.cause else set()
        refused &= self._api.request(messages[:1]).keys()
        if "images" not in self._refused and _NO_IMAGES.search(error.cause) and any(each.images for each in messages):
            tell(f"{error.cause}. Going on without images.")
            refused.add("images")
        is_new, self._refused = not refused <= self._refused, self._refused | refused
        return is_new

    def _try(self, messages: list[Message], on_text: Callable[[str], None]) -> Reply:
        if "images" in self._refused:
            messages = transcript.without_images(messages)
        try:
            reply = self._exchange(messages, on_text)
        except httpx2.HTTPError as error:
            cause = f"The connection to {self._host} failed: {error}"
            raise ModelError(cause, "Check --base-url, and that the server is running.", pause=0) from None
        except ValueError as error:
            raise ModelError(f"The reply of {self._host} is not {self._api.TITLE}: {error}", _CHECK_URL) from None
        self.requests, self.uncounted = self.requests + 1, self.uncounted + (reply.usage is None)
        self.usage.add(reply.usage or Usage())
        if reply.failure or reply.finish_reason == "error":
            raise self._explained(reply.failure or "the reply failed part of the way through", None)
        if not reply.finish_reason:
            if reply.message.content or reply.message.tool_calls:
                raise ModelError(f"The reply of {self._host} broke off, with no finish reason", pause=0)
            raise ModelError(f"{self._host} sent no whole reply", _CHECK_URL, pause=0)
        self._require_all_read(messages, reply)
        return reply

    def _exchange(self, messages: list[Message], on_text: Callable[[str], None]) -> Reply:
        ours = {name: value for name, value in self._api.request(messages).items() if name not in self._refused}
        fields = {"model": self.name, "stream": True} | ours | self._endpoint.extra_fields
        body = {name: value for name, value in fields.items() if value is not None}
        with self._client.stream("POST", self._api.PATH, json=body) as response:
            if response.is_error:
                raise self._explained(_error_in(response), response)
            if response.headers.get("content-type", "").startswith("application/json"):
                return self._api.read_whole(json.loads(response.read()), on_text)
            return self._api.read_stream(self._events(response), on_text)

    def _events(self, response: httpx2.Response) -> Iterator[object]:
        response.headers["content-type"] = "text/event-stream"  # not every server says so
        for event in httpx2.EventSource(response, max_event_size=None):
            if event.data.startswith("[DONE]"):
                return
            if event.data:
                data = json.loads(event.data)
                if isinstance(data, dict) and data.get("error"):
                    raise self._explained(data["error"], None)
                yield data

    def _require_all_read(self, messages: list[Message], reply: Reply) -> None:
        """Ollama drops the start of a prompt that is too long, with the rules in it, and answers as if it had not."""
        sent, counted = transcript.size(messages), reply.usage.input if reply.usage else 0
        # It cuts to its context or to half of that, give or take a few tokens. No tokenizer is as thrifty as this.
        looks_cut = sent > 5 * counted and any(abs(counted - 2**power) <= 8 for power in range(11, 18))
        looks_cut &= self._endpoint.base_url.startswith("http:") or reply.fingerprint == "fp_ollama"  # or it is chance
        is_ollama = reply.fingerprint == "fp_ollama" or self._host.endswith(":11434")
        if (is_ollama or looks_cut) and not self._has_asked_ollama:
            self._has_asked_ollama = True
            for loaded in self._listing(self._endpoint.base_url.removesuffix("/v1") + "/api/ps", "models"):
                tokens = loaded.get("context_length")
                if loaded.get("name") in (self.name, f"{self.name}:latest") and isinstance(tokens, int) and tokens > 0:
                    self.context_tokens = min(self.context_tokens, tokens)
        if looks_cut and self.context_tokens == self._stated_tokens:
            self.context_tokens = min(self.context_tokens, counted)
        is_small = self.context_tokens < self._stated_tokens
        if looks_cut or (is_small and sent > self.context_tokens * transcript.BYTES_PER_TOKEN):
            cause = f"{self._host} gives {self.name} a context of {self.context_tokens:,} tokens, and cuts the prompt"
            raise ContextFull(cause, OLLAMA_FIX)

    def _listing(self, path: str, key: str) -> list[dict[str, Any]]:
        try:
            found = self._client.get(path, timeout=5).json()
        except (httpx2.HTTPError, ValueError):
            return []
        items = found.get(key) if isinstance(found, dict) else None
        return [each for each in items if isinstance(each, dict)] if isinstance(items, list) else []

    def _explained(self, body: object, response: httpx2.Response | None) -> ModelError:
        said, code = (body.get("message") or body, body.get("code")) if isinstance(body, dict) else (body, None)
        detail = " ".join(str(said).split())[:400]
        status = response.status_code if response is not None else 0
        cause = f"{self._host} answered {status or 'with an error'}: {detail}"
        if status == 413 or (status != 429 and _TOO_LONG.search(f"{code} {detail}")):
            return ContextFull(cause, "Nothing more can be left out: send a shorter message, or use a larger model.")
        if response is None:
            return ModelError(cause, pause=0)
        passing = (status in (408, 409, 429) or status >= 500) and code != "insufficient_quota"
        asked = response.headers.get("retry-after", "")
        pause = float(asked) if re.fullmatch(r"\d{1,9}(\.\d+)?", asked) else 0
        advice = f"It asks for a pause of {pause:.0f} s." if pause > _LONGEST_PAUSE else _ADVICE.get(status, "")
        return ModelError(cause, advice, pause=pause if passing else None, status=status)


def _error_in(response: httpx2.Response) -> object:
    try:
        body = json.loads(response.read())
    except ValueError:
        return response.text or response.reason_phrase
    return body.get("error", body) if isinstance(body, dict) else body
