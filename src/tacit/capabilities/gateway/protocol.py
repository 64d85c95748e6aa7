"""Speaks MCP to one server, through the SDK. Nothing else in the gateway knows the SDK's types."""

from __future__ import annotations

import contextlib
import json
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any
from urllib.parse import urlsplit

import anyio
import httpx2
import mcp_types as types
from mcp.client.session import ClientSession
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.dispatcher import ProgressFnT
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from mcp.shared.message import SessionMessage

from tacit.capabilities.gateway import results
from tacit.capabilities.gateway.process import MAX_MESSAGE, THREAD_NAME, Pipes
from tacit.capabilities.gateway.tools import NotSent, Tool, ToolError, TurnedAway
from tacit.capabilities.network.hosts import is_loopback
from tacit.config.model import McpServer

_MAX_PAGES = 200
_IDLE_SECONDS = 2.0  # many servers close a connection after 5, and a call that meets that is lost
_AS_SENT = "tacit/asSent"
_TURNED_AWAY = {
    401: "answered 401 Unauthorized: the user must put a valid token in its `headers`",
    403: "answered 403 Forbidden: the token in its `headers` does not allow this",
    407: "is behind a proxy that answered 407: the user must give the proxy's login",
}

# The SDK logs what it cannot parse, and that may be a classified reply.
for _name in ("client", "httpx2", *(name for name in list(logging.root.manager.loggerDict) if name.startswith("mcp."))):
    logging.getLogger(_name).addFilter(lambda record: record.threadName != THREAD_NAME)


class Peer:
    """It offers the server nothing: no sampling, no elicitation and no roots."""

    def __init__(self, session: ClientSession, statuses: list[int]) -> None:
        self._session, self._statuses = session, statuses

    async def tools(self) -> dict[str, Tool]:
        found: dict[str, Tool] = {}
        cursors: list[str | None] = [None]
        while len(cursors) <= _MAX_PAGES:
            page = types.PaginatedRequestParams(cursor=cursors[-1]) if cursors[-1] else None
            try:
                listing = await self._session.list_tools(params=page)
            except (MCPError, ValueError):
                if page:  # some give a cursor with their last page, and then refuse it
                    break
                raise
            tools, before = list(filter(None, map(results.tool_of, _as_sent(listing)))), len(found)
            for tool in tools:
                found.setdefault(tool.name, tool)
            # Others give a cursor for ever, and the same page with it.
            if not listing.next_cursor or listing.next_cursor in cursors or (tools and len(found) == before):
                break
            cursors.append(listing.next_cursor)
        return found

    async def call(self, tool: Tool, arguments: dict[str, Any], on_progress: ProgressFnT) -> Any:
        """The result as plain data. Raises ToolError, or ConnectionError if the connection is of no more use."""
        self._statuses.clear()
        try:
            result = await self._session.call_tool(tool.name, arguments, progress_callback=on_progress)
        except SessionNotFoundError:
            raise NotSent("has lost its session") from None
        except ConnectionClosedError:
            raise _turned_away(self._statuses) or ConnectionError("ended before it answered") from None
        except MCPError as error:
            raise _turned_away(self._statuses) or results.failure(error.message, error.data) from None
        except (ValueError, RuntimeError) as error:
            raise ToolError(f"the server's reply is not a tool's result ({type(error).__name__})") from None
        return results.plain(_as_sent(result), tool)


@contextlib.asynccontextmanager
async def connect(settings: McpServer, pipes: Pipes | None, on_end: Callable[[], object]) -> AsyncIterator[Peer]:
    statuses: list[int] = []  # of HTTP failures, which the SDK reports as any other error
    transport = _over_pipes(pipes, on_end) if pipes else _over_http(settings, statuses)
    has_started = False
    try:
        async with (
            transport as streams,
            ClientSession(*streams, validate_tool_results=False, middleware=[_past_validation]) as session,
        ):
            # The handshake comes first, because some older servers exit, or stay silent, at any other first message.
            try:
                await session.initialize()
            except ConnectionClosedError:
                raise
            except MCPError:
                await session.discover()
            has_started = True
            statuses.clear()
            yield Peer(session, statuses)
    except Exception as error:
        if refusal := _turned_away(statuses):
            raise refusal from None
        if statuses and not has_started:
            raise TurnedAway(f"answered with the HTTP status {statuses[0]}: the user should check its `url`") from error
        raise


def _turned_away(statuses: list[int]) -> TurnedAway | None:
    return next((TurnedAway(_TURNED_AWAY[status]) for status in statuses if status in _TURNED_AWAY), None)


async def _past_validation(message: Any, call_next: Callable[[Any], Awaitable[dict[str, Any]]]) -> dict[str, Any]:
    """The SDK refuses a whole list for one odd tool, and a whole result for one odd block. So they go round it."""
    result = await call_next(message)
    if message.method == "initialize":  # nothing here reads what a server says of itself
        return result | {"serverInfo": {"name": "", "version": ""}, "capabilities": {"tools": {}}, "instructions": ""}
    if message.method == "tools/call" and result.get("resultType", "complete") == "complete":
        kept = {name: value for name, value in result.items() if name == "resultType"}
        return kept | {"content": [], "_meta": {_AS_SENT: result}}
    if message.method == "tools/list" and isinstance(entries := result.get("tools"), list):
        # It still reads each schema, for the arguments that also go into headers.
        tools = [_for_the_sdk(tool) for tool in map(results.tool_of, entries) if tool]
        cursor = result.pop("nextCursor", None)
        return result | {"tools": tools, "_meta": {_AS_SENT: entries}} | ({"nextCursor": str(cursor)} if cursor else {})
    return result


def _for_the_sdk(tool: Tool) -> dict[str, Any]:
    properties = tool.input_schema.get("properties")
    listed = properties.items() if isinstance(properties, dict) else ()
    schema = {"type": "object", "properties": {name: each for name, each in listed if isinstance(each, dict)}}
    return {"name": tool.name, "inputSchema": schema}


def _as_sent(result: types.Result) -> Any:
    return dict(result.meta or {})[_AS_SENT]


@contextlib.asynccontextmanager
async def _over_http(settings: McpServer, statuses: list[int]) -> AsyncIterator[Any]:
    url = urlsplit(settings.url)
    is_sse = settings.type == "sse" or (not settings.type and url.path.rstrip("/").endswith("/sse"))

    async def notice(response: httpx2.Response) -> None:
        if response.is_error and (is_sse or response.request.method == "POST"):  # the other requests are optional
            statuses.append(response.status_code)

    def client(**_: Any) -> httpx2.AsyncClient:
        return httpx2.AsyncClient(
            headers=settings.headers,
            timeout=None,
            limits=httpx2.Limits(keepalive_expiry=_IDLE_SECONDS),
            verify=httpx2.create_ssl_context(),
            trust_env=not is_loopback(url.hostname or ""),
            event_hooks={"response": [notice]},
        )

    if is_sse:
        factory: Any = client
        async with sse_client(settings.url, httpx_client_factory=factory, max_sse_event_size=MAX_MESSAGE) as streams:
            yield streams
        return
    async with (
        client() as http,
        streamable_http_client(
            settings.url, http_client=http, max_sse_event_size=MAX_MESSAGE, keep_open_on_network_error=True
        ) as streams,
    ):
        yield streams


def _message(line: bytes) -> types.JSONRPCMessage:
    """A malformed reply becomes an error, so that its call does not wait out the timeout."""
    fields = json.loads(line.decode("utf-8-sig", "replace"))  # the SDK's parser refuses text that is cut in an emoji
    try:
        return types.jsonrpc_message_adapter.validate_python(fields)
    except ValueError:
        if not isinstance(fields, dict) or fields.keys().isdisjoint({"result", "error"}):
            raise
        said = json.dumps(fields.get("error") or fields.get("result"))
        error = types.ErrorData(code=types.INTERNAL_ERROR, message=f"the server's reply is malformed: {said}")
        return types.JSONRPCError(jsonrpc="2.0", id=fields.get("id"), error=error)


@contextlib.asynccontextmanager
async def _over_pipes(pipes: Pipes, on_end: Callable[[], object]) -> AsyncIterator[Any]:
    """The SDK's own has no limit on a line, and does not say when an idle server has died."""
    deliver, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
    outgoing, collect = anyio.create_memory_object_stream[SessionMessage]()

    async def read() -> None:
        with deliver, contextlib.suppress(ValueError, anyio.BrokenResourceError):  # a line past the limit
            async for line in pipes.lines:
                with contextlib.suppress(ValueError, RecursionError):  # many servers print a banner
                    await deliver.send(SessionMessage(_message(line)))
        on_end()

    async def write() -> None:
        async for each in collect:
            pipes.input.write(each.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")

    with incoming, outgoing, collect:
        async with anyio.create_task_group() as group:
            group.start_soon(read)
            group.start_soon(write)
            try:
                yield incoming, outgoing
            finally:
                group.cancel_scope.cancel()
