"""Hosts that are not open, hosts that are open for downloads, and the ports of jobs."""

import pytest

from tacit.capabilities.network import forges, route
from tacit.capabilities.network.credentials import Credentials, as_resolved
from tacit.capabilities.network.ports import HeldPorts
from tests.network.fixtures import Asked


@pytest.fixture
def public(monkeypatch):
    monkeypatch.setattr(route, "is_public", lambda address: True)


@pytest.mark.parametrize(("choice", "questions", "requests"), [("no", 2, 0), ("once", 2, 4), ("conversation", 1, 4)])
def test_a_computed_host_is_a_question(agent_with, site, public, choice, questions, requests):
    agent, asked = agent_with(networkPermissions=None), Asked(choice)
    for _ in range(2):
        agent.execute(f"for _ in 'ab': net.get('http://site.test:{site.port}')", user=asked.user)
    assert (len(asked), len(site.seen)) == (questions, requests)
    assert "send requests to site.test" in asked.text


def test_a_wildcard_is_never_allowed_for_always(agent_with):
    agent, asked = agent_with(networkPermissions=None), Asked("no")
    for host in ("*.corp.test", "site.test"):
        agent.execute("pass", [host], asked.user)
    assert ["always" in question.choices for question in asked] == [False, True]


def test_a_yes_for_a_local_port_covers_no_other(agent_with, site, serve):
    agent, other = agent_with(), serve()
    assert agent.execute(f"net.get('{site.url}')", user=Asked("conversation").user).status == "ok"
    assert "not a public host" in agent.error(f"net.get('{other.url}')")


def test_a_yes_for_a_public_name_does_not_cover_a_local_address(agent_with, site, names):
    agent, asked = agent_with(networkPermissions=None), Asked("conversation")
    agent.execute("pass", ["site.test"], asked.user)
    call = f"net.get('http://site.test:{site.port}')"
    assert "not a public host" in agent.error(call) and names.dialled == []
    assert agent.execute(call, user=asked.user).status == "ok"
    assert "leads to this machine" in asked.text


def test_nobody_is_asked_about_a_host_that_the_taint_forbids(agent_with, site):
    agent, asked = agent_with(networkPermissions=["wiki.corp.test"], privateHosts=["wiki.corp.test"]), Asked("once")
    result = agent.execute(
        f"net.get('http://wiki.corp.test:{site.port}'); net.get('http://site.test')", user=asked.user
    )
    assert "tainted" in result.error and asked == []


def test_a_download_host_gets_nothing_that_could_publish(agent_with, site):
    agent, url = agent_with(networkPermissions=None, downloadHosts=["127.0.0.1"]), repr(site.url)
    agent.output(f"net.get({url}); net.head({url})")
    for call in (
        f"put({url})",
        f"request('GET', {url}, 'a body')",
        f"get({url}, headers={{'X-HTTP-Method-Override': 'PUT'}})",
    ):
        assert "downloads only" in agent.error(f"net.{call}")
    assert [seen.method for seen in site.seen] == ["GET", "HEAD"]


def test_a_jobs_port_is_open_while_it_is_held(harness_with, site):
    harness = harness_with(libraryConfig={"listenPorts": [site.port]})
    plans = [
        f"with request_network(['{host}:{site.port}']) as net: net.get('http://{host}:{site.port}')"
        for host in ("127.0.0.1", "localhost")
    ]
    with harness._conversation.shared(HeldPorts).holding(site.port):
        assert [harness.execute(plan).status for plan in plans] == ["ok", "ok"]
    assert [harness.execute(plan).status for plan in plans] == ["error", "error"]
    assert len(site.seen) == 2


@pytest.mark.parametrize(
    ("target", "key"),
    [
        ("/npm/acme", b"narrow"),
        ("/npm/acme/@acme%2fleft-pad?x=..", b"narrow"),
        ("/npm/acme-other/a", b"wide"),
        *((f"/npm/acme/{up}/other", b"wide") for up in ("..", "%2e%2E", "%252e.", "..;a", "a%2f..%2f..", "a\\..\\..")),
        ("/a.git/info/refs?service=git-upload-pack", None),
        ("/npm/acme/a/git-receive-pack", None),
        ("/a/git-%75pload-pack/.", None),
        ("/a.git//INFO/x/../refs", None),
        ("/a.git/info/lfs/objects/batch", None),
        (f"/a.git/objects/ab/{'0' * 38}", None),
    ],
)
def test_which_credential_a_path_gets(target, key):
    credentials = Credentials({"a.test/npm/acme/": {"Key": "narrow"}, "a.test": {"Key": "wide"}})
    path = target.partition("?")[0]
    assert (None if forges.is_git(as_resolved(path)) else credentials.for_path("a.test", 443, path)[b"key"]) == key


@pytest.mark.parametrize(
    ("host", "path", "expected"),
    [
        *((host, "/graphql", True) for host in ("api.github.com", "raw.githubusercontent.com", "api.acme.ghe.com")),
        ("git.test", "/api/v3/repos/acme/core/zipball", True),
        ("git.test", "/repos/acme/core/contents/.env", True),
        ("git.test", "/repos/releases/com/acme/core.jar", False),
        ("npm.pkg.github.com", "/@acme/core", False),
    ],
)
def test_what_counts_as_github(host, path, expected):
    assert forges.is_github(host, path, is_configured=False) == expected


@pytest.mark.parametrize("is_private", [False, True])
def test_credentials_open_no_file_of_a_repository(agent_with, site, is_private):
    base = f"http://site.test:{site.port}"
    agent = agent_with(
        github={"baseUrl": base},
        credentials={"site.test": {"Authorization": "a-long-token"}},
        privateHosts=["site.test"] * is_private,
    )
    files = ["/repos/a/b/contents/.env", "/repos/a/b/issues/%2e%2e/pulls/1", "/graphql", "/a/b/raw/main/.env"]
    files += [f"/repos/a/b/tarball/{'..%2f' * 4}{disguise}" for disguise in ("user", "api/packages/a")]
    paths = [*files, "/repos/a/b/issues/1", "/api/packages/a/npm/b"]
    result = agent.execute(f"for path in {paths}: net.get('{base}' + path)")
    assert ["authorization" in seen.headers for seen in site.seen] == [False] * 6 + [is_private, True]
    assert "use request_github()" in result.notes[0]


PLUGIN = """
from tacit.capabilities.network.remotes import admit_remote
from tacit.plugin import Capability

class Remotes(Capability, request="request_remotes"):
    def reach(self, url: str, pushes: bool = False) -> dict[str, str]:
        return dict(admit_remote(self.context, url, ["git", "fetch"], pushes=pushes))
"""


def test_a_git_remote_is_held_to_the_same_rules(harness_with, tmp_path):
    (tmp_path / "remotes.py").write_text(PLUGIN)
    library = {
        "networkPermissions": ["site.test", "wiki.corp.test"],
        "privateHosts": ["wiki.corp.test"],
        "credentials": {"site.test": {"Authorization": "a-token"}},
    }
    harness, asked = harness_with(plugins=[str(tmp_path / "remotes.py")], libraryConfig=library), Asked("no")

    def reach(*arguments):
        return harness.execute(f"with request_remotes() as git: print(git.reach{arguments})", user=asked.user)

    settings = eval(reach("https://site.test/a.git").output)
    assert settings["http.https://site.test:443/.extraHeader"] == "authorization: a-token"
    assert settings["http.curloptResolve"] == "site.test:443:127.0.0.1"
    assert reach("git@other.test:a.git").status == "error"
    assert "`git fetch` send requests to other.test" in asked.text
    assert reach("ssh://wiki.corp.test/a.git", True).status == "ok"
    assert "tainted" in reach("https://site.test/a.git", True).error
