"""What the checker learns from the literals of a plan."""

import subprocess
import sys

import pytest

from tacit.broker.user import User
from tacit.capabilities.network import Network
from tacit.contracts.forecast import UNKNOWN, Prefix, Use
from tacit.contracts.questions import Answer


@pytest.fixture
def foresee(harness_with):
    def ask(hosts, operation=None, library=None, **arguments):
        use = Use("", "request_network", {"hosts": hosts})
        if operation:
            use = Use("Network", operation, arguments, None if hosts is None else use)
        return Network.foresee(
            harness_with(libraryConfig={"networkPermissions": ["*"], **(library or {})})._conversation, use
        )

    return ask


def test_a_scope_lists_its_hosts(foresee):
    forecast = foresee(["API.example.com", "*.example.org", UNKNOWN])
    assert forecast.effects[:2] == ("network: api.example.com", "network: *.example.org")
    assert "computed" in forecast.effects[2]
    assert (forecast.refusals, forecast.taints, forecast.publishes) == ((), False, "")


@pytest.mark.parametrize(
    ("host", "allowed", "grants"),
    [
        ("a.com", ["*.com"], []),
        ("*", ["a.com"], []),
        ("B.com", ["a.com"], ["b.com"]),
        ("*.b.com", ["a.com"], ["*.b.com"]),
        ("*", [], []),
        ("*.com", [], [None]),
        ("a.com", None, ["a.com"]),
        ("localhost", None, ["localhost"]),
        ("10.0.0.1", ["*"], ["10.0.0.1"]),
        ("https://a.com/", None, [None]),
    ],
)
def test_a_scope_is_refused_only_if_policy_can_never_grant_it(foresee, host, allowed, grants):
    refusals = foresee([host], library={"networkPermissions": allowed}).refusals
    assert [refusal.grant and refusal.grant.target for refusal in refusals] == grants


@pytest.mark.parametrize(
    ("hosts", "url", "follows", "taints", "publishes"),
    [
        (["*"], "https://a.com", False, False, "a.com"),
        (["*"], "https://a.com", True, None, "a.com"),
        (["a.com"], "https://a.com", True, False, "a.com"),
        (["*"], "https://WIKI.corp.com/x", False, True, ""),
        (["*"], Prefix("https://wiki.corp.com/"), False, True, ""),
        (["*"], Prefix("https://a.com"), False, None, ""),
        (["*"], Prefix("https://a.com:443"), False, None, ""),
        (["*"], "https://a.com@wiki.corp.com/", False, None, ""),
        (["a.com"], UNKNOWN, False, False, "a.com"),
        (["*.corp.com"], UNKNOWN, False, True, ""),
        (["wiki.corp.com"], Prefix("https://wiki.corp.com:"), False, True, ""),
        (None, UNKNOWN, False, None, ""),
    ],
)
def test_what_a_request_does_to_the_taint(foresee, hosts, url, follows, taints, publishes):
    forecast = foresee(hosts, "get", {"privateHosts": ["*.corp.com"]}, url=url, follow_redirects=follows)
    assert (forecast.taints, forecast.publishes, forecast.refusals) == (taints, publishes, ())


def test_a_literal_url_is_held_against_policy(foresee):
    (refusal,) = foresee(["*"], "get", {"networkPermissions": ["a.com"]}, url="https://b.com/").refusals
    assert refusal.grant.target == "b.com"
    (refusal,) = foresee(["a.com"], "post_classified", url="https://a.com/").refusals
    assert "classifiedHosts" in refusal.message
    assert refusal.grant is None, "no answer lifts classification"


def test_a_plan_with_a_host_beyond_policy_makes_no_request(harness_with, site):
    harness = harness_with(libraryConfig={"networkPermissions": ["127.0.0.1"]})
    result = harness.execute(f"""
with request_network(["127.0.0.1"]) as net:
    net.get("{site.url}")
with request_network(["site.test"]) as net:
    pass
""")
    assert (result.status, [diagnostic.code for diagnostic in result.diagnostics]) == ("rejected", ["policy"])
    assert site.seen == []


def test_a_plan_that_reads_a_private_host_and_then_publishes_makes_no_request(harness_with, site):
    harness = harness_with(libraryConfig={"networkPermissions": ["site.test"], "privateHosts": ["site.test:1"]})
    result = harness.execute(f"""
with request_network(["site.test"]) as net:
    page = net.get("http://site.test:1/plans").text
    net.get(f"http://site.test:{site.port}/search?q={{page}}")
""")
    assert (result.status, [diagnostic.code for diagnostic in result.diagnostics]) == ("rejected", ["tainted"])


@pytest.mark.parametrize("allowed", [None, ["127.0.0.1"]])
@pytest.mark.parametrize(("choice", "statuses"), [("once", ["ok", "rejected"]), ("conversation", ["ok", "ok"])])
def test_the_user_can_grant_a_host(harness_with, site, allowed, choice, statuses):
    harness = harness_with(ask=True, libraryConfig={"networkPermissions": allowed})
    code = f"with request_network(['localhost']) as net:\n    net.get('http://localhost:{site.port}')"
    results = [harness.execute(code, user=User(ask=lambda question: Answer(choice))), harness.execute(code)]
    assert [result.status for result in results] == statuses
    assert len(site.seen) == statuses.count("ok")


def test_declaring_the_capabilities_loads_no_client():
    code = "import sys, tacit.capabilities.chat, tacit.capabilities.network; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert {"httpx2", "httpcore2", "openai", "ssl", "idna"}.isdisjoint(loaded)
