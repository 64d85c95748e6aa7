"""The gateway in front of servers that others wrote, and of the SDK's own over HTTP."""

import os
import re
import shutil
import socket
import subprocess
import sysconfig
import threading
from contextlib import closing, contextmanager
from types import SimpleNamespace

import pytest
import trustme
import uvicorn
from mcp.server import MCPServer
from starlette.responses import Response

from tests.gateway.desk import Person, codes, plan, value
from tests.network.servers import Site, tunnel_to

TOKEN = "token-0123456789"


def installed(name):
    found = shutil.which(name, path=os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()]))
    return found or pytest.skip(f"{name} is not installed")


def test_git_and_time_servers(project, harness_with):
    def git(*words):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        return subprocess.check_output([installed("git"), *identity, *words], text=True)

    git("init", "-q")
    (project / "plan.txt").write_text("sell in May")
    git("add", "plan.txt")
    git("commit", "-qm", "Add the plan")
    rules = {
        "git_status": {},
        "git_log": {"labels": ["untrusted"], "requires": "max_count <= 10"},
        "git_show": {"labels": ["classified"]},
        "git_create_branch": {"requires": "branch_name.startswith('agent/') and not saw_untrusted()"},
    }
    configured = {
        "git": {"command": installed("mcp-server-git"), "args": ["--repository", str(project)], "tools": rules},
        "time": {"command": installed("mcp-server-time"), "tools": {"convert_time": {}}},
    }
    harness = harness_with(libraryConfig={"mcpServers": {k: v | {"timeoutMs": 120_000} for k, v in configured.items()}})
    person = Person()

    def run(line):
        code = f"with request_server('git') as git, request_server('time') as clock:\n    print({line})"
        return harness.execute(code.replace("REPO", repr(str(project))), user=person.user)

    assert "T21:00:00+09:00" in run("clock.convert_time('UTC', '12:00', 'Asia/Tokyo')['target']['datetime']").output
    assert "ToolError" in run("clock.convert_time('Mars/Olympus', '12:00', 'UTC')").error
    assert codes(run("git.git_reset(REPO)")) == ["unknown-name"]
    assert codes(run("git.git_create_branch(REPO, 'release')")) == ["refinement"]
    assert run("git.git_create_branch(REPO, 'agent/one')").error is None
    assert "Add the plan" in run("git.git_log(REPO)").output
    assert codes(run("git.git_create_branch(REPO, 'agent/two')")) == ["refinement"]
    assert re.findall(r"agent/\w+|release", git("branch")) == ["agent/one"]
    assert run("git.git_show(REPO, 'HEAD')").output == "Classified(***)\n"
    assert "sell in May" in "".join(person.shown)


@contextmanager
def web_office(listener, path, **tls):
    """It wants the token. At /modern it refuses the handshake, as a server of the newest revision alone would."""
    server = MCPServer("office", log_level="CRITICAL")

    @server.tool()
    def add(a: int, b: int = 1) -> int:
        return a + b

    @server.tool()
    def report() -> dict[str, str]:
        return {"result": f"signed by {TOKEN}"}

    inner = server.sse_app() if path == "/sse" else server.streamable_http_app(streamable_http_path=path)

    async def application(scope, receive, send):
        headers = dict(scope.get("headers", ()))
        if scope["type"] == "http" and headers.get(b"authorization") != f"Bearer {TOKEN}".encode():
            await Response(status_code=401)(scope, receive, send)
        elif scope["type"] == "http" and path == "/modern" and headers.get(b"mcp-protocol-version") != b"2026-07-28":
            await Response(status_code=400)(scope, receive, send)
        else:
            await inner(scope, receive, send)

    web = uvicorn.Server(uvicorn.Config(application, log_config=None, timeout_graceful_shutdown=0, **tls))
    thread = threading.Thread(target=web.run, args=([listener.dup()],), daemon=True)
    thread.start()
    try:
        yield
    finally:
        web.should_exit = True
        thread.join(30)


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as listening:
        yield listening


@pytest.fixture
def remote(listener, harness_with):
    def make(path, token=TOKEN):
        url, headers = f"http://127.0.0.1:{listener.getsockname()[1]}{path}", {"Authorization": f"Bearer {token}"}
        tools = {"add": {"requires": "a > 0"}, "report": {}}
        return harness_with(libraryConfig={"mcpServers": {"office": {"url": url, "headers": headers, "tools": tools}}})

    return make


@pytest.mark.parametrize("path", ["/mcp", "/modern", "/sse"])
def test_over_http(listener, remote, path):
    with web_office(listener, path):
        harness = remote(path)
        assert value(harness, "office.add(2), office.report()") == "(3, {'result': 'signed by ***'})"
        assert codes(harness.check(plan("office.add(0)"))) == ["refinement"]
        harness.close()


def test_the_operators_proxy_and_authority_are_used(listener, harness_with, tmp_path, monkeypatch):
    authority, port = trustme.CA(), listener.getsockname()[1]
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    authority.issue_cert("far.test").private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    with (
        web_office(listener, "/mcp", ssl_certfile=tmp_path / "server.pem"),
        closing(Site(default=tunnel_to(SimpleNamespace(port=port)))) as proxy,
    ):
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
        monkeypatch.setenv("https_proxy", proxy.url)
        headers = {"Authorization": f"Bearer {TOKEN}", "Host": f"127.0.0.1:{port}"}  # the SDK's server wants that
        entry = {"type": "http", "url": "https://far.test/mcp", "headers": headers, "tools": {"add": {}}}
        harness = harness_with(libraryConfig={"mcpServers": {"office": entry}})
        assert value(harness, "office.add(2)") == "3"
        harness.close()


def test_a_server_over_http_that_refuses_us_or_forgets_our_session(listener, remote, caplog):
    with web_office(listener, "/mcp"):
        refused, harness = remote("/mcp", "wrong-token"), remote("/mcp")
        assert "ConnectionError: The server 'office' answered 401" in refused.execute(plan("office.add(1)")).error
        assert "'office' answered 401" in caplog.text
    with web_office(listener, "/mcp"):
        assert value(harness, "office.add(1)") == "2"
        harness.close()
