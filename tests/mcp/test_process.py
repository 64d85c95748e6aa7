import json
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from tests.mcp.client import PATIENCE_SECONDS, TACIT, bare_server, receive, send, wait_until

BANK = Path(__file__).with_name("bank.py")
ENDLESS = "with request_filesystem('.') as fs:\n    fs.write_text('started', '')\nwhile True: pass"


def execute(process, number, code):
    send(process, "tools/call", number, name="execute_python", arguments={"code": code})


def parents():
    """Each live process, with its parent."""
    found = {}
    for status in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            state, parent = status.read_text().rpartition(")")[2].split()[:2]
            if state != "Z":
                found[int(status.parent.name)] = int(parent)
    return found


def descendants(ancestor, table):
    children = {pid for pid, parent in table.items() if parent == ancestor}
    return children.union(*(descendants(child, table) for child in children))


@pytest.mark.parametrize(
    ("end", "status"),
    [
        (lambda process: process.stdin.close(), 0),
        (lambda process: (process.stdout.close(), send(process, "ping", 2)), 0),
        (lambda process: process.terminate(), 0),
        (lambda process: process.send_signal(signal.SIGINT), 130),
        (lambda process: process.kill(), -signal.SIGKILL),
    ],
    ids=["input closed", "output closed", "terminated", "interrupted", "killed"],
)
def test_nothing_outlives_a_server_that_ends_in_the_middle_of_a_call(project, end, status):
    with bare_server(project, "--quiet") as process:
        execute(process, 1, ENDLESS)
        wait_until((project / "started").exists)
        sandbox = descendants(process.pid, parents())
        assert sandbox
        end(process)
        assert process.wait(PATIENCE_SECONDS) == status
        wait_until(lambda: sandbox.isdisjoint(parents()))
        assert process.stderr.read() == b""


def test_a_plugin_can_neither_write_to_the_protocol_nor_read_from_it(project):
    with bare_server(project, "--plugin", BANK) as process:
        execute(process, 1, "with request_bank() as bank:\n    bank.pay(1)\n    heard = bank.listen()\nheard")
        assert receive(process)["result"]["structuredContent"]["value"] == "''"
        rest, log = process.communicate(timeout=PATIENCE_SECONDS)
    assert rest == b""
    for line in (b"noise on import", b"noise from print", b"noise from the descriptor"):
        assert line in log
    assert b"serving MCP on stdio" in log
    assert b"'execute_python': ok" in log


def test_quiet_keeps_safety_warnings(project):
    ended = subprocess.run([*TACIT, "serve", "-q", "--no-safe-mode"], input="", capture_output=True, text=True)
    assert (ended.returncode, ended.stdout) == (0, "")
    (line,) = ended.stderr.splitlines()
    assert line.startswith("tacit: warning: ")
    assert "safe" in line.lower()


def test_bad_lines_cost_only_themselves(project):
    with bare_server(project, "--quiet") as process:
        process.stdin.write(b'not json\n\xff\xfe\n\r\n{"jsonrpc": "2.0", "id": 6}\n')
        execute(process, 1, "'\ud800'")
        assert [receive(process)["error"]["code"] for _ in range(3)] == [-32700, -32700, -32600]
        assert receive(process)["id"] == 1
        ping = {"jsonrpc": "2.0", "id": 2, "method": "ping"}
        process.stdin.write(json.dumps(ping).encode() + b"\r\n")
        process.stdin.flush()
        assert receive(process) == {"jsonrpc": "2.0", "id": 2, "result": {}}
