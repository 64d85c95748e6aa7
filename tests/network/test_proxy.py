"""What the commands' proxy adds, guards and asks, with real clients in the sandbox and servers on loopback."""

import gzip
import json
import os
import re
import socket
import sys

import pytest

from tests.commands.helper import Agent, needs, needs_bubblewrap
from tests.network.fixtures import Asked

pytestmark = [needs_bubblewrap, needs("curl")]
TOKEN = "amber/falcon+20417"
KEY = {"Authorization": f"Bearer {TOKEN}"}
ANY = {"hosts": ["*"]}


@pytest.fixture(autouse=True)
def python_on_path(monkeypatch):
    """A command sees only the installations that the server's PATH leads to."""
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)


@pytest.fixture
def shell_with(harness_with):
    def make(**library):
        return Agent(harness_with(safeMode=False, libraryConfig={"commandPermissions": ["*"], **library}))

    return make


@pytest.fixture
def secure(serve, authority):
    site = serve(authority.issue_cert("site.test"))
    site.url = f"https://site.test:{site.port}"
    return site


def ask(shell, script, choice):
    asked = Asked(choice)
    result = shell.execute(
        f"r = ex.run(['sh', '-c', {script!r}], timeout=60); print(r.stdout + r.stderr)", user=asked.user, **ANY
    )
    assert result.status == "ok", result.error
    return asked, result.output + "\n".join(result.notes)


@pytest.mark.parametrize(("choice", "requests"), [("once", 3), ("no", 0)])
def test_a_refused_host_is_one_question_that_names_the_command(shell_with, site, choice, requests):
    asked, said = ask(shell_with(), f"for n in 1 2 3; do curl -s {site.url}/$n & done; wait", choice)
    assert (len(asked), len(site.seen)) == (1, requests)
    assert "curl -s" in asked.text and f"send requests to 127.0.0.1:{site.port}" in asked.text
    assert ("not in networkPermissions" in said) is (choice == "no")


def test_a_host_outside_the_scope_is_a_question_too(shell_with, site):
    shell, asked = shell_with(networkPermissions=["site.test", "other.test"]), Asked("conversation")
    for _ in range(2):
        body = f"ex.run(['curl', '-f', 'http://other.test:{site.port}'], check=True)"
        assert shell.execute(body, ["curl"], hosts=["site.test"], user=asked.user).status == "ok"
    assert len(asked) == 1
    assert "outside this scope" in shell.error(f"net.get('http://other.test:{site.port}')", hosts=["site.test"])


def test_a_download_host_gets_no_upload_over_https(shell_with, secure):
    uploads = ("-d a", "-X PUT", "-X GET -d a", "-X GET -T - </dev/null", "-H 'X-HTTP-Method-Override: PUT'")
    lines = [f"curl -so /dev/null -w '%{{http_code}} ' {how} {secure.url}/" for how in ("", "-I", *uploads)]
    lines.append(f"curl -so /dev/null {secure.url}/first --next -so /dev/null -d a {secure.url}/second")
    asked, said = ask(shell_with(downloadHosts=["site.test"]), "; ".join(lines), "once")
    assert said.startswith("200 200 " + "403 " * len(uploads)) and "downloads only" in said and asked == []
    assert [(seen.method, seen.path) for seen in secure.seen] == [("GET", "/"), ("HEAD", "/"), ("GET", "/first")]


def test_a_credential_is_added_over_https_and_blanked(shell_with, secure):
    secure.routes["/npm/packed"] = lambda request: request.reply(
        gzip.compress(TOKEN.encode()), headers={"Content-Encoding": "gzip", "X-Echo": TOKEN}, reason=TOKEN
    )
    shell = shell_with(networkPermissions=["site.test"], credentials={"site.test/npm": KEY})
    paths = ["npm/a", "npm/packed", "npm/../b", "npm/a.git/info/refs", "c"]
    urls = " ".join(f"{secure.url}/{path}" for path in paths)
    said = shell.sh(f"curl -sSi --path-as-is -r 0-3 -H 'Authorization: own' -H 'Host: other.test' {urls}; env", **ANY)
    assert "falcon" not in said and "HTTP/1.1 200 ***" in said and "X-Echo: ***" in said
    assert [seen.headers["authorization"] for seen in secure.seen] == [KEY["Authorization"]] * 2 + ["own"] * 3
    assert {(seen.headers["host"], "range" in seen.headers) for seen in secure.seen} == {(secure.url[8:], False)}
    assert len({seen.connection for seen in secure.seen}) == 1


def test_the_sandbox_gets_no_key_and_the_real_host_is_still_verified(shell_with, secure):
    shell = shell_with(networkPermissions=["other.test"], credentials={"other.test": KEY})
    said = shell.sh(f"cat /run/tacit-trust/*.crt; curl -s https://other.test:{secure.port}", **ANY)
    assert set(re.findall("BEGIN ([A-Z ]+)", said)) == {"CERTIFICATE"}
    assert "CERTIFICATE_VERIFY_FAILED" in said and secure.seen == []


def test_pythons_own_client_trusts_the_proxy_and_can_upload(shell_with, secure):
    shell = shell_with(networkPermissions=["site.test"], credentials={"site.test": KEY})
    code = f"import urllib.request as u; print(u.urlopen('{secure.url}/a', b'x' * 200_000).read().decode())"
    reply = json.loads(shell.run([sys.executable, "-I", "-c", code], **ANY))
    assert (reply["headers"]["authorization"], len(reply["body"])) == ("***", 200_000)


def test_a_server_that_the_command_started_is_its_own(shell_with, site):
    serving = f"{sys.executable} -u -m http.server {site.port} -b 127.0.0.1 >log 2>&1 &"
    fetching = f"curl -s {site.url}/page; curl -sp {site.url}/page"
    script = f"echo own >page; {serving} until grep -qs Serving log; do sleep .05; done; {fetching}"
    asked, said = ask(shell_with(), script, "no")
    assert (said.split(), asked, site.seen) == (["own", "own"], [], [])


def test_a_program_that_sees_the_secrets_reaches_only_classified_hosts(shell_with, site):
    hosts = ["site.test", "other.test"]
    shell, asked = shell_with(networkPermissions=hosts, classifiedHosts=["site.test"]), Asked("once")
    urls = [f"http://{host}:{site.port}/{host}" for host in (*hosts, "localhost")]
    assert (
        shell.execute(f"print(ex.run_classified({['curl', *urls]}))", ["curl"], user=asked.user, **ANY).status == "ok"
    )
    shell.harness.wait_classified()
    assert ([seen.path for seen in site.seen], asked) == (["/site.test"], [])


@pytest.mark.parametrize("is_listed", [True, False])
def test_a_checked_plan_reaches_the_job_that_it_has_just_started(harness_with, is_listed):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    harness = harness_with(libraryConfig={"commandPermissions": ["*"], "listenPorts": [port] * is_listed})
    asked, argv = Asked("once"), [sys.executable, "-u", "-m", "http.server", str(port), "-b", "127.0.0.1"]
    plan = f"""
with request_exec({argv[:1]}) as ex:
    ex.start({argv}, ports=[{port}]).wait_for("Serving")
with request_network(["localhost:{port}"]) as net:
    print(net.get("http://localhost:{port}/").status_code)
"""
    assert (harness.execute(plan, user=asked.user).output, len(asked)) == ("200\n", 0 if is_listed else 1)
