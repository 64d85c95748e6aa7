"""Speaks MCP to one server, through the SDK. Nothing else in the gateway knows the SDK's types."""

from __future__ import annotations

import asyncio
import base64
import contextlib
import json
import logging
from collections.abc import AsyncIterator, Callable
from typing import Any
from urllib.parse import urlsplit

import anyio
import httpx2
import mcp_types as types
from mcp.client.session import ClientSession
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from mcp.shared.message import SessionMessage

from tacit.capabilities.gateway.process import MAX_MESSAGE, THREAD_NAME
from tacit.capabilities.gateway.tools import NotSent, Tool, ToolError
from tacit.config.model import McpServer

_MAX_PAGES = 200

# The SDK logs what it cannot parse, and that may be a classified reply.
for _name in ("client", "httpx2", *(name for name in list(logging.root.manager.loggerDict) if name.startswith("mcp."))):
    logging.getLogger(_name).addFilter(lambda record: record.threadName != THREAD_NAME)


class Peer:
    """It offers the server nothing: no sampling, no elicitation and no roots."""

    def __init__(self, session: ClientSession) -> None:
        self._session = session

    async def tools(self) -> dict[str, Tool]:
        found: dict[str, Tool] = {}
        page = None
        for _ in range(_MAX_PAGES):
            listing = await self._session.list_tools(params=page)
            for each in listing.tools:
                hints = each.annotations.model_dump(by_alias=True, exclude_none=True) if each.annotations else {}
                tool = Tool(each.name, each.description or "", each.input_schema, each.output_schema, hints)
                found.setdefault(tool.name, tool)
            if not listing.next_cursor:
                return found
            page = types.PaginatedRequestParams(cursor=listing.next_cursor)
        raise ValueError(f"its list of tools has more than {_MAX_PAGES} pages")

    async def call(self, tool: Tool, arguments: dict[str, Any]) -> Any:
        """The result as plain data. Raises ToolError, or ConnectionError if the connection is of no more use."""
        try:
            result = await self._session.call_tool(tool.name, arguments)
        except SessionNotFoundError:
            raise NotSent("has lost its session") from None
        except ConnectionClosedError:
            raise ConnectionError("ended before it answered") from None
        except MCPError as error:
            raise ToolError(error.message) from None
        except (ValueError, RuntimeError) as error:
            raise ToolError(f"the server's reply is not a tool's result ({type(error).__name__})") from None
        if result.is_error:
            text = "\n".join(block.text for block in result.content if isinstance(block, types.TextContent))
            raise ToolError(text or "the tool failed, and gave no reason")
        return _plain(result, tool)


@contextlib.asynccontextmanager
async def connect(
    settings: McpServer, process: asyncio.subprocess.Process | None, on_end: Callable[[], object]
) -> AsyncIterator[Peer]:
    transport = _over_pipes(process, on_end) if process else _over_http(settings)
    async with transport as streams, ClientSession(*streams, validate_tool_results=False) as session:
        # The handshake comes first, because some older servers exit, or stay silent, at any other first message.
        try:
            await session.initialize()
        except ConnectionClosedError:
            raise
        except MCPError:
            await session.discover()
        yield Peer(session)


@contextlib.asynccontextmanager
async def _over_http(settings: McpServer) -> AsyncIterator[Any]:
    def client(**_: Any) -> httpx2.AsyncClient:
        return httpx2.AsyncClient(headers=settings.headers, timeout=None, trust_env=False)

    if urlsplit(settings.url).path.rstrip("/").endswith("/sse"):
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


@contextlib.asynccontextmanager
async def _over_pipes(process: asyncio.subprocess.Process, on_end: Callable[[], object]) -> AsyncIterator[Any]:
    """The SDK's own has no limit on a line, and does not say when an idle server has died."""
    deliver, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
    outgoing, collect = anyio.create_memory_object_stream[SessionMessage]()

    async def read() -> None:
        assert process.stdout
        with deliver, contextlib.suppress(ValueError, anyio.BrokenResourceError):  # a line past the limit
            async for line in process.stdout:
                with contextlib.suppress(ValueError):  # many servers print a banner
                    message = types.jsonrpc_message_adapter.validate_json(line.decode("utf-8-sig", "replace"))
                    await deliver.send(SessionMessage(message))
        on_end()

    async def write() -> None:
        assert process.stdin
        async for each in collect:
            process.stdin.write(each.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")

    with incoming, outgoing, collect:
        async with anyio.create_task_group() as group:
            group.start_soon(read)
            group.start_soon(write)
            try:
                yield incoming, outgoing
            finally:
                group.cancel_scope.cancel()


def _plain(result: types.CallToolResult, tool: Tool) -> Any:
    data = result.structured_content
    if data is None:
        blocks = [_block(each) for each in result.content]
        return blocks[0] if len(blocks) == 1 else blocks or None
    wrapped = tool.output_schema is None or _is_wrapper(tool.output_schema.get("properties"))
    return data["result"] if wrapped and _is_wrapper(data) else data


def _is_wrapper(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() == {"result"}


def _block(block: types.ContentBlock) -> Any:
    if isinstance(block, types.TextContent):
        with contextlib.suppress(ValueError, RecursionError):
            if block.text.lstrip().startswith(("{", "[")):
                return json.loads(block.text)
        return block.text
    fields = block.model_dump(mode="json", by_alias=True, exclude_none=True)
    if isinstance(block, types.ImageContent | types.AudioContent):
        with contextlib.suppress(ValueError):
            fields["data"] = base64.b64decode(block.data)
    return fields
