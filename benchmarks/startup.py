"""Times `tacit run`, and `tacit serve` to its first result against an SDK server with one empty tool.

python -m benchmarks.startup [FLAGS FOR TACIT]
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.mcp.client import receive, send

ROUNDS = 15
TACIT = str(Path(sys.executable).with_name("tacit"))
EMPTY_SERVER = """
from mcp.server import MCPServer
server = MCPServer("empty")

@server.tool()
def execute_python(code: str) -> str:
    return "2"

server.run()
"""


def whole_run(command, folder):
    started = time.perf_counter()
    output = subprocess.check_output(command, cwd=folder, stderr=subprocess.DEVNULL)
    assert output == b"2\n"
    return time.perf_counter() - started


def first_result(command, folder):
    started = time.perf_counter()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, cwd=folder, **pipes) as server:
        client = {"name": "benchmark", "version": "1"}
        send(server, "initialize", 0, protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
        receive(server)
        send(server, "notifications/initialized")
        send(server, "tools/call", 1, name="execute_python", arguments={"code": "1 + 1"})
        assert receive(server)["result"]["content"][0]["text"] == "2"
        return time.perf_counter() - started


def main(flags):
    subjects = {
        "tacit run -e 1+1": (whole_run, [TACIT, "run", "-e", "1+1", *flags]),
        "tacit serve, to its first result": (first_result, [TACIT, "serve", *flags]),
        "an empty server, to its first result": (first_result, [sys.executable, "-c", EMPTY_SERVER]),
    }
    with tempfile.TemporaryDirectory() as folder:
        # In turns, so that a change in the machine's load falls on all alike.
        rounds = [[measure(command, folder) for measure, command in subjects.values()] for _ in range(ROUNDS)]
    for name, times in zip(subjects, zip(*rounds, strict=True), strict=True):
        print(f"{name}: median {1000 * statistics.median(times):.0f} ms, best {1000 * min(times):.0f} ms")
    print(f"serve / empty: {statistics.median(ours / empty for _, ours, empty in rounds):.2f}")


if __name__ == "__main__":
    main(sys.argv[1:])
