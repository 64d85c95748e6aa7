"""A command's way out. Every host here is a server of the test's own, on loopback."""

import json
import sys

import pytest

from tests.commands.helper import lay_out, needs, needs_bubblewrap, wait_until
from tests.network.fixtures import authority, closed_port, names, serve, site  # noqa: F401
from tests.network.servers import PATIENCE, tunnel_to

# ruff: noqa: F811
pytestmark = [needs_bubblewrap, needs("curl")]
HOSTS = ["127.0.0.1", "site.test", "other.test"]


@pytest.fixture
def agent(agent_with):
    return agent_with(networkPermissions=HOSTS, privateHosts=["wiki.corp.test"], privatePaths=["hr"])


def test_with_no_net_it_reaches_nothing(agent, site):
    assert agent.sh(f"curl -s {site.url}; echo $?; cut -sd: -f1 /proc/net/dev").split() == ["7", "lo"]
    assert site.seen == []


def test_http_goes_to_the_scopes_host_as_it_was_sent(agent, site, project):
    lay_out(project, {"big": "x" * 2_000_000})  # curl asks before it sends this much
    script = f"curl -s -H 'X-A: b' -H 'Host: other.test' --data-binary @big 'http://site.test:{site.port}/a?b=c'"
    reply = json.loads(agent.sh(script, hosts=["site.test"]))
    assert (reply["method"], reply["path"], len(reply["body"])) == ("POST", "/a?b=c", 2_000_000)
    assert (reply["headers"]["x-a"], reply["headers"]["host"]) == ("b", f"site.test:{site.port}")
    assert "proxy-connection" not in reply["headers"]
    assert agent.sh(f"curl -sI {site.url}/missing | head -1", hosts=HOSTS) == "HTTP/1.1 404 Not Found\r\n"


def test_https_is_tunnelled_and_verified(agent, serve, authority, monkeypatch):
    for preferred in ("CURL_CA_BUNDLE", "SSL_CERT_DIR"):
        monkeypatch.delenv(preferred, raising=False)
    secure = serve(authority.issue_cert("site.test"))
    assert json.loads(agent.sh(f"curl -sS https://site.test:{secure.port}/x", hosts=HOSTS))["path"] == "/x"
    assert agent.sh(f"curl -s https://other.test:{secure.port}/; echo $?", hosts=HOSTS) == "60\n"


def test_another_host_is_refused_and_the_reason_is_shown(agent, site):
    own, other = (f"{host}:{site.port}/" for host in ("site.test", "other.test"))
    for arguments in (other, f"-p {other}", f"--request-target http://site.test@{other} {own}"):
        report = agent.sh(f"curl -so /dev/null {arguments}", hosts=["site.test"])
        assert report.startswith("tacit: other.test is outside this scope")
    assert site.seen == []


def test_a_redirect_and_a_second_request_are_each_checked(agent, site):
    first, second = (f"http://{host}:{site.port}" for host in ("site.test", "other.test"))
    agent.sh(f"curl -sL '{first}/redirect?to={second}/b'; curl -s {first}/c {second}/d", hosts=["site.test"])
    assert [seen.path.partition("?")[0] for seen in site.seen] == ["/redirect", "/c"]


def test_the_address_is_checked_and_not_only_the_name(agent_with, site, names):
    agent = agent_with(networkPermissions=["*"])
    for tunnel in ("", "-p"):
        assert "not a public host" in agent.sh(f"curl -s {tunnel} http://site.test:{site.port}/", hosts=["*"])
    assert names.dialled == []


def test_failures_are_answered(agent, closed_port):
    assert "refused" in agent.sh(f"curl -s http://127.0.0.1:{closed_port}/", hosts=HOSTS)
    assert "this is a proxy" in agent.sh('curl -s --noproxy "*" $http_proxy', hosts=HOSTS)


def test_it_goes_through_the_operators_proxy(agent, site, serve, monkeypatch):
    operators = serve(default=tunnel_to(site))
    for name in ("http_proxy", "https_proxy"):
        monkeypatch.setenv(name, f"http://user:password@127.0.0.1:{operators.port}")
    seen = agent.sh("env; curl -so /dev/null http://site.test/a; curl -sp http://site.test:81/b", hosts=HOSTS)
    assert [(each.method, each.path) for each in operators.seen] == [
        ("GET", "http://site.test/a"),
        ("CONNECT", "site.test:81"),
    ]
    assert [each.path for each in site.seen] == ["/b"]
    assert "password" not in seen


def test_a_private_host_taints_and_public_ones_are_then_refused(agent_with, site):
    agent = agent_with(privateHosts=["wiki.corp.test"], networkPermissions=["site.test", "wiki.corp.test"])
    urls = [f"http://{host}:{site.port}/{n}" for n, host in enumerate(["site.test", "wiki.corp.test"] * 2)]
    assert "is denied" in agent.sh(f"curl -s {' '.join(urls)}", hosts=["*.test"])
    assert [seen.path for seen in site.seen] == ["/0", "/1", "/3"]


def test_a_command_that_can_see_a_private_path_publishes_nothing(agent, site, project):
    lay_out(project, {"hr/pay": "100"})
    assert "is denied" in agent.sh(f"curl -s -d @hr/pay {site.url}", hosts=HOSTS)
    assert site.seen == []


@pytest.mark.parametrize("tunnel", ["", "-p"])
def test_taint_from_another_session_cuts_what_is_open(agent, site, project, tunnel):
    lay_out(project, {"hr/pay": "100", "src/a": ""})
    download = f"curl -s {tunnel} {site.url}/drip >/dev/null & true"
    with agent.meanwhile(project / "src", "true", first=download, root="src", hosts=HOSTS):
        assert site.dripping.wait(PATIENCE)
        assert not site.hung_up.is_set()
        agent.harness.execute("with request_filesystem() as fs: fs.read_text('hr/pay')")
        assert site.hung_up.wait(PATIENCE)


def test_connections_end_with_the_command(agent, site):
    agent.sh(f"curl -sN {site.url}/drip >got & until [ -s got ]; do sleep 0.01; done", hosts=HOSTS)
    assert site.hung_up.wait(PATIENCE)
    frames = sys._current_frames
    wait_until(lambda: not any(f.f_code.co_name in ("accept", "_accept") for f in frames().values()))


def test_loopback_is_the_commands_own_unless_the_scope_names_it(agent):
    told = agent.sh('[ "$YARN_HTTPS_PROXY" = "$https_proxy" ] && echo $no_proxy', hosts=["site.test"])
    assert told == "localhost,127.0.0.1\n"
    assert agent.sh("echo $no_proxy", hosts=["127.0.0.1"]) == "localhost\n"


def test_an_unconfined_command_is_given_the_proxy_too(agent_with, site):
    agent = agent_with(unconfinedCommands=True, networkPermissions=HOSTS)
    assert json.loads(agent.sh(f"curl -s http://site.test:{site.port}/a", hosts=HOSTS))["path"] == "/a"
