"""Whole processes: start-up, and memory."""

import contextlib
import json
import os
import subprocess
import sys
import time
from pathlib import Path

from pydantic_monty import Monty

from benchmarks.speed import calls
from benchmarks.speed.measuring import Row, interleaved, megabytes
from tacit import Harness
from tests.processes import descendants

BIN = Path(sys.executable).parent
MONTY = """
from pydantic_monty import Monty
with Monty() as pool, pool.checkout(type_check=True) as session:
    print(session.feed_run("1+1"))
"""
EMPTY_SERVER = """
from mcp.server import MCPServer
server = MCPServer("empty")
@server.tool()
def execute_python(code: str) -> str:
    return "2"
server.run()
"""
SESSIONS = 20


def compile_ours():
    """An installed package has its bytecode. A checkout may not."""
    import compileall

    import tacit

    compileall.compile_dir(Path(tacit.__file__).parent, quiet=1)


def prints_two(*command):
    assert subprocess.check_output(command, stderr=subprocess.STDOUT, text=True).split()[-1] == "2"


def run():
    compile_ours()
    tacit, library, binary = interleaved(
        25,
        lambda: prints_two(BIN / "tacit", "run", "-e", "1+1"),
        lambda: prints_two(sys.executable, "-c", MONTY),
        lambda: prints_two(BIN / "monty", "--type-check", "-c", "1+1"),
    )
    yield Row("`tacit run -e 1+1`, whole process", tacit, "a Python process that uses Monty", library, 3)
    yield Row("the same", tacit, "Monty's native binary", binary)


def first_result(command):
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "speed", "version": "1"}}
    call = {"name": "execute_python", "arguments": {"code": "1+1"}}
    start = time.perf_counter()
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:

        def send(**message):
            server.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
            server.stdin.flush()

        send(id=1, method="initialize", params=hello)
        server.stdout.readline()
        send(method="notifications/initialized")
        send(id=2, method="tools/call", params=call)
        assert json.loads(server.stdout.readline())["result"]["content"][0]["text"] == "2"
        return time.perf_counter() - start


def serve():
    compile_ours()
    tacit, empty = interleaved(15, [BIN / "tacit", "serve"], [sys.executable, "-c", EMPTY_SERVER], measure=first_result)
    yield Row("`tacit serve` to its first result", tacit, "an empty SDK server", empty, 1.25)


def proportional_size():
    """PSS of this process and all below it, so the host's share of a session counts too."""
    total = 0
    for pid in {os.getpid(), *descendants(os.getpid())}:
        with contextlib.suppress(OSError, StopIteration), open(f"/proc/{pid}/smaps_rollup") as file:
            total += 1024 * next(int(line.split()[1]) for line in file if line.startswith("Pss:"))
    return total


def per_session(open_session, use):
    with contextlib.ExitStack() as sessions:
        use(sessions.enter_context(open_session()))
        time.sleep(0.3)
        before = proportional_size()
        for _ in range(SESSIONS):
            use(sessions.enter_context(open_session()))
        time.sleep(0.3)
        return (proportional_size() - before) / SESSIONS


def memory():
    calls.lay_out()
    with Harness() as harness:
        tacit = per_session(harness.session, calls.ours)
    with Monty(max_processes=SESSIONS + 1) as pool:
        monty = per_session(lambda: calls.checked(pool), calls.theirs)
    yield Row("an idle session, after the 25 lines (PSS)", tacit, "Monty", monty, 0.5, megabytes)
