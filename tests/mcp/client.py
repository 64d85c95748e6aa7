"""Drives a real `tacit serve` from ordinary, synchronous tests."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters, stdio_client

TACIT = [sys.executable, "-P", "-m", "tacit"]
# The newest protocol revision, and the newest that has a handshake.
MODES = ["2026-07-28", "legacy"]
PATIENCE_SECONDS = 60


class Connection:
    def __init__(self, portal, client):
        self.client = client
        self._portal = portal

    def start(self, method, *arguments, **keywords):
        """A future for any coroutine method of the SDK's client. Cancelling it cancels the request."""
        return self._portal.start_task_soon(partial(method, *arguments, **keywords))

    def start_call(self, tool, **arguments):
        return self.start(self.client.call_tool, tool, arguments)

    def call(self, tool, **arguments):
        return self.start_call(tool, **arguments).result(PATIENCE_SECONDS)

    def run(self, code, session=None):
        """The structured result of a snippet."""
        if session is None:
            return self.call("execute_python", code=code).structured_content
        return self.call("execute_in_session", session_id=session, code=code).structured_content

    def session(self):
        return self.call("create_repl_session").structured_content["session_id"]

    def tools(self):
        return {tool.name: tool for tool in self.start(self.client.list_tools).result(PATIENCE_SECONDS).tools}


@contextmanager
def serving(folder, *flags, config=None, mode="auto", elicit=None):
    """A server in `folder`, behind the SDK's client. `elicit` takes a form and gives an ElicitResult."""
    if config is not None:
        file = Path(folder).parent / "served.json"
        file.write_text(json.dumps(config))
        flags = ("--config", file, *flags)
    arguments = [*TACIT[1:], "serve", "--quiet", *map(str, flags)]
    server = StdioServerParameters(command=TACIT[0], args=arguments, cwd=folder, env=dict(os.environ))

    async def callback(context, form):
        return elicit(form)

    client = Client(stdio_client(server, sys.__stderr__), mode=mode, elicitation_callback=elicit and callback)
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(client):
        yield Connection(portal, client)


def text_of(result):
    return "\n".join(block.text for block in result.content)


@contextmanager
def bare_server(folder, *flags, **capabilities):
    """A server that has shaken hands, for tests of the process and its pipes, which the SDK's client hides."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*TACIT, "serve", *map(str, flags)], cwd=folder, **pipes) as process:
        try:
            client = {"name": "test", "version": "1"}
            send(process, "initialize", 0, protocolVersion="2025-06-18", capabilities=capabilities, clientInfo=client)
            assert receive(process)["result"]["protocolVersion"] == "2025-06-18"
            send(process, "notifications/initialized")
            yield process
        finally:
            process.kill()


def send(process, method, number=None, **params):
    message = {"jsonrpc": "2.0", "method": method, "params": params} | ({} if number is None else {"id": number})
    process.stdin.write(json.dumps(message).encode() + b"\n")
    process.stdin.flush()


def receive(process):
    return json.loads(process.stdout.readline())


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
