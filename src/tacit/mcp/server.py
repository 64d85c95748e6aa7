"""Connects the tools to the SDK, and serves one client until it leaves."""

from __future__ import annotations

import asyncio
import itertools
import logging
import os
import threading
import time
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from mcp import MCPError
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server
from mcp_types import INVALID_PARAMS, CallToolRequestParams, CallToolResult, InputRequiredResult, ListToolsResult

from tacit.mcp.approvals import Approvals, can_ask
from tacit.mcp.calls import Call, Refusal
from tacit.mcp.schemas import INSTRUCTIONS
from tacit.mcp.tools import Tools, reply
from tacit.terminal import one_line

if TYPE_CHECKING:
    from tacit.harness import Harness
    from tacit.mcp.stdio import Pipes

_WIND_DOWN_SECONDS = 1.0
_PROGRESS_SECONDS = 1.0
_log = logging.getLogger("tacit")


def serve(harness: Harness, pipes: Pipes) -> bool:
    """Whether it was the client that ended it.

    The event loop has a thread of its own, so that a signal's exception finds this one doing nothing but wait.
    """
    tools, failed = Tools(harness), threading.Event()
    pipes.busy = lambda: bool(tools.unfinished())

    async def connect(files: Any) -> None:
        server = build(tools)
        settings = f"settings from {harness.config.source}" if harness.config.source else "no configuration file"
        _log.info("%s, serving MCP on stdio in %s, with %s", server.version, os.getcwd(), settings)
        async with stdio_server(files, files) as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())

    def run_loop() -> None:
        try:
            asyncio.run(connect(pipes))
        except Exception:
            _log.exception("the server failed")
            failed.set()
        finally:
            pipes.closed.set()

    loop = threading.Thread(target=run_loop, name="tacit-mcp", daemon=True)
    try:
        loop.start()
        pipes.closed.wait()
        loop.join(_WIND_DOWN_SECONDS)
    finally:
        calls, deadline = tools.unfinished(), time.monotonic() + _WIND_DOWN_SECONDS
        for call in calls:
            call.cancel()
        for call in calls:
            call.finished.wait(max(0, deadline - time.monotonic()))
    return not failed.is_set()


def build(tools: Tools) -> Server[Any]:
    approvals = Approvals()

    async def list_tools(context: ServerRequestContext[Any], request: object) -> ListToolsResult:
        return ListToolsResult(tools=list(tools.listed.values()))

    async def call_tool(
        context: ServerRequestContext[Any], request: CallToolRequestParams
    ) -> CallToolResult | InputRequiredResult:
        started, outcome = time.monotonic(), "cancelled"
        try:
            result = await answer(context, request)
            outcome = _outcome(result)
            return result
        finally:
            _log.info("%.40r: %s in %.0f ms", request.name, outcome, 1000 * (time.monotonic() - started))

    async def answer(
        context: ServerRequestContext[Any], request: CallToolRequestParams
    ) -> CallToolResult | InputRequiredResult:
        if request.name not in tools.listed:
            raise MCPError(
                INVALID_PARAMS, f"There is no tool {request.name[:100]!r}. The tools are {', '.join(tools.listed)}."
            )
        try:
            if request.request_state is None:
                call = tools.start(request.name, request.arguments or {}, can_ask(context))
            else:
                call = approvals.resume(request)
            reporting = asyncio.create_task(_report_progress(call, context))
            try:
                return await approvals.follow(call, context, request)
            finally:
                reporting.cancel()
        except Refusal as refusal:
            return reply(str(refusal), failed=True)
        except Exception:
            # The cause can hold anything, so it is for the operator alone.
            _log.exception("%.40r failed", request.name)
            return reply("The server failed on this call. Its log has the cause.", failed=True)

    return Server(
        "tacit",
        version=version("tacit-harness"),
        instructions=INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


async def _report_progress(call: Call, context: ServerRequestContext[Any]) -> None:
    """At a fixed beat, which says nothing about classified work, and keeps a client from giving up on the call."""
    for beat in itertools.count(1):
        await asyncio.sleep(_PROGRESS_SECONDS)
        await context.session.report_progress(beat, message=one_line(call.progress[:200]) or "Running")


def _outcome(result: CallToolResult | InputRequiredResult) -> str:
    if isinstance(result, InputRequiredResult):
        return "asked the user"
    status: str = (result.structured_content or {}).get("status", "refused" if result.is_error else "ok")
    return status
