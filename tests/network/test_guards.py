"""Where a request can go, with the checker off."""

import socket

import pytest
import trustme

from tacit import ConfigError
from tacit.capabilities.network import route
from tests.network.servers import tunnel_to

PUBLIC = "8.8.8.8"  # only ever an answer of the tests' resolver: the fixtures dial nothing but loopback


def test_a_host_must_be_in_the_scope(agent, site):
    error = agent.error(f"net.get('http://localhost:{site.port}')", ["127.0.0.1"])
    assert error.startswith("PermissionError: localhost is outside this scope, which names 127.0.0.1.")
    assert "outside this scope" in agent.error(f"net.get('{site.url}')", [])
    assert site.seen == []


def test_a_scope_does_not_widen_policy(agent_with, site, names):
    agent = agent_with(networkPermissions=["127.0.0.1"])
    assert "localhost is not in networkPermissions" in agent.error("pass", ["127.0.0.1", "localhost"])
    assert "localhost is not in networkPermissions" in agent.error(f"net.get('http://localhost:{site.port}')", ["*"])
    assert "allows no host" in agent_with(networkPermissions=None).error("net.get('https://site.test')")
    assert site.seen == names.asked == []


def test_a_port_narrows_a_pattern(agent_with, site, serve):
    other = serve()
    agent = agent_with(networkPermissions=[f"127.0.0.1:{site.port}"])
    assert agent.value(f"net.get('{site.url}').status_code", ["127.0.0.1"]) == 200
    assert "not in networkPermissions" in agent.error(f"net.get('{other.url}')", ["127.0.0.1"])
    assert other.seen == []


@pytest.mark.parametrize("library", [{"networkPermissions": ["*"]}, {"networkPermissions": ["*.test", "*"]}])
def test_a_local_host_needs_to_be_named(agent_with, site, names, library):
    agent = agent_with(**library)
    for host in ("127.0.0.1", "localhost", "127.1", "2130706433", "0x7f.0.0.1", "[::ffff:127.0.0.1]", "site.test"):
        error = agent.error(f"net.get('http://{host}:{site.port}')", [host])
        assert error.startswith("PermissionError") and "is not a public host" in error
    assert names.dialled == []


def test_another_spelling_is_another_host(agent, site, names):
    for host in ("127.1", "2130706433", "[::ffff:127.0.0.1]", "127.0.0.1@absent.test", "127.0.0.1.absent.test"):
        assert "not in networkPermissions" in agent.error(f"net.get('http://{host}:{site.port}')")
    assert names.dialled == names.asked == []


@pytest.mark.parametrize(
    "library",
    [
        {"networkPermissions": ["WIKI.corp.test."]},
        {"privateHosts": ["*.corp.test"]},
        {"credentials": {"wiki.corp.test": {"X-Key": "a-long-key"}}},
    ],
)
def test_how_the_operator_names_a_local_host(agent_with, site, library):
    assert agent_with(**library).value(f"net.get('http://wiki.corp.test:{site.port}').status_code") == 200


def test_the_address_checked_is_the_one_dialled(agent_with, site, names):
    answers = iter([[PUBLIC], ["127.0.0.1"]])
    names["site.test"] = lambda: next(answers)
    agent = agent_with()
    assert agent.error(f"net.get('http://site.test:{site.port}')").startswith("ConnectionRefusedError")
    assert (names.asked, names.dialled, site.seen) == (["site.test"], [PUBLIC], [])


def test_one_local_address_among_public_ones_is_enough_to_refuse(agent_with, site, names):
    names["site.test"] = [PUBLIC, "127.0.0.1"]
    assert "is not a public host" in agent_with().error(f"net.get('http://site.test:{site.port}')")
    assert names.dialled == []


def test_with_a_star_any_public_host_that_the_scope_names_is_reached(agent_with, site, monkeypatch):
    monkeypatch.setattr(route, "is_public", lambda address: True)
    assert agent_with().value(f"net.get('http://site.test:{site.port}').status_code", ["site.test"]) == 200
    assert site.seen[0].headers["host"] == f"site.test:{site.port}"


def test_no_header_or_method_leads_to_another_site(agent, site):
    for name in ("Host", "hOsT", "X-Forwarded-Host", "X_Forwarded_Host", "Forwarded", "Upgrade", "Proxy-Connection"):
        assert agent.error(f"net.get('{site.url}', headers={{'{name}': 'other.test'}})").startswith("PermissionError")
    assert agent.error(f"net.request('connect', '{site.url}')").startswith("PermissionError")
    assert site.seen == []
    assert agent.value(f"net.get('{site.url}', headers={{'Host': '127.0.0.1:{site.port}'}}).status_code") == 200


def test_a_body_cannot_become_a_second_request(agent, site):
    body = "0\r\n\r\nGET /second HTTP/1.1\r\nHost: other.test\r\n\r\n"
    agent.output(f"net.post('{site.url}', {body!r}, headers={{'Transfer-Encoding': 'chunked', 'Content-Length': '0'}})")
    assert [(seen.body.decode(), "transfer-encoding" in seen.headers) for seen in site.seen] == [(body, False)]


def test_each_hop_of_a_redirect_is_checked(agent_with, site):
    agent = agent_with(networkPermissions=["127.0.0.1", "localhost", "*.test"])
    hops = [
        (f"http://localhost:{site.port}/end", ["127.0.0.1"], "outside this scope"),
        (f"//127.1:{site.port}/end", ["*"], "not in networkPermissions"),
        (f"http://site.test:{site.port}/end", ["*"], "not a public host"),
        ("file:///end", ["*"], "cannot be followed"),
    ]
    for target, hosts, cause in hops:
        assert cause in agent.error(f"net.get('{site.url}/redirect?to={target}', follow_redirects=True)", hosts)
    assert [seen.path.split("?")[0] for seen in site.seen] == ["/redirect"] * len(hops)


def test_the_agents_own_keys_do_not_follow_a_redirect_to_another_host(agent, site):
    for target in ("/end", f"http://localhost:{site.port}/end"):
        agent.output(f"net.get('{site.url}/redirect?to={target}', headers={{'X-Key': 'k'}}, allow_redirects=True)")
    assert [seen.headers.get("x-key") for seen in site.seen if seen.path == "/end"] == ["k", None]


def test_tls_is_verified(agent_with, serve, authority):
    agent = agent_with(networkPermissions=["site.test", "other.test"])
    good, stranger = serve(authority.issue_cert("site.test")), serve(trustme.CA().issue_cert("site.test"))
    assert agent.value(f"net.get('https://site.test:{good.port}').status_code") == 200
    for url in (f"https://other.test:{good.port}", f"https://site.test:{stranger.port}"):
        error = agent.error(f"net.get('{url}')")
        assert error.startswith("ConnectionError") and "CERTIFICATE_VERIFY_FAILED" in error
    assert "always verified" in agent.error(f"net.get('https://site.test:{stranger.port}', verify=False)")
    assert (len(good.seen), stranger.seen) == (1, [])


def test_a_dripping_server_behind_tls_is_cut(agent, serve, authority):
    site = serve(authority.issue_cert("127.0.0.1"))
    assert agent.error(f"net.get('{site.url}/drip', timeout=0.5)").startswith("TimeoutError")
    assert not site.dripping.is_set() or site.hung_up.wait(30)


@pytest.mark.parametrize("proxy_has_tls", [False, True])
def test_the_operators_proxy_is_used(agent_with, serve, authority, monkeypatch, proxy_has_tls):
    site = serve(authority.issue_cert("far.test"))
    proxy = serve(authority.issue_cert("127.0.0.1") if proxy_has_tls else None, tunnel_to(site))
    for variable in ("HTTP_PROXY", "https_proxy"):
        monkeypatch.setenv(variable, proxy.url.replace("//", "//ada:pw@"))
    agent_with().output("net.get('https://far.test/inside'); net.get('http://far.test/plain')")
    assert [(seen.method, seen.path, seen.headers["proxy-authorization"]) for seen in proxy.seen] == [
        ("CONNECT", "far.test:443", "Basic YWRhOnB3"),
        ("GET", "http://far.test/plain", "Basic YWRhOnB3"),
    ]
    assert [(seen.path, "proxy-authorization" in seen.headers) for seen in site.seen] == [("/inside", False)]


def test_a_proxy_does_not_lift_the_address_rule(agent_with, site, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", site.url)
    agent = agent_with()
    for host in ("site.test", "db.internal", "127.1"):
        assert "is not a public host" in agent.error(f"net.get('http://{host}/')")
    assert site.seen == []


def test_no_proxy_and_loopback_go_direct(agent, site, serve, monkeypatch):
    proxy = serve()
    monkeypatch.setenv("HTTP_PROXY", proxy.url)
    monkeypatch.setenv("NO_PROXY", "10.0.0.0/8, .site.test")
    agent.output(f"[net.get(f'http://{{host}}:{site.port}') for host in ('site.test', 'localhost', 'other.test')]")
    assert [seen.headers["host"].split(":")[0] for seen in site.seen] == ["site.test", "localhost"]
    assert [seen.path for seen in proxy.seen] == [f"http://other.test:{site.port}/"]


@pytest.mark.parametrize(("scheme", "cause"), [("http", "proxy failed: 403 Forbidden"), ("socks5", "not an http://")])
def test_a_proxy_that_cannot_serve_is_not_bypassed(agent_with, serve, names, monkeypatch, scheme, cause):
    proxy = serve(default=lambda request: request.reply(status=403))
    names["far.test"] = [PUBLIC]
    monkeypatch.setenv("HTTPS_PROXY", f"{scheme}://127.0.0.1:{proxy.port}")
    error = agent_with().error("net.get('https://far.test/')")
    assert error.startswith("ConnectionError") and cause in error
    assert PUBLIC not in names.dialled


@pytest.mark.parametrize("proxied", [False, True])
def test_a_tunnel_is_a_socket_that_outlives_its_route(site, serve, monkeypatch, proxied):
    proxy = serve(default=tunnel_to(site))
    if proxied:
        monkeypatch.setenv("HTTPS_PROXY", proxy.url)
    destination = route.Destination("site.test", site.port, may_be_local=True)
    with route.Route(destination, "https", route.Uplink(None)) as opened:
        tunnel = opened.run(opened.tunnel, lambda: 30)
    with tunnel:
        tunnel.sendall(b"GET /raw HTTP/1.1\r\nHost: site.test\r\n\r\n")
        assert tunnel.recv(12, socket.MSG_WAITALL) == b"HTTP/1.1 200"
    assert [seen.path for seen in proxy.seen] == [f"site.test:{site.port}"] * proxied


@pytest.mark.parametrize("key", ["networkPermissions", "privateHosts", "classifiedHosts"])
def test_a_host_that_could_never_match_stops_start_up(agent_with, key):
    with pytest.raises(ConfigError, match=key):
        agent_with(**{key: ["https://site.test/api"]})


class TestTaint:
    @pytest.fixture
    def agent(self, agent_with):
        hosts = ["site.test", "wiki.corp.test"]
        return agent_with(networkPermissions=hosts, privateHosts=["*.corp.test"], classifiedHosts=hosts)

    def test_a_private_host_taints_and_then_not_even_a_name_goes_out(self, agent, site, names):
        private, public = f"http://wiki.corp.test:{site.port}", f"http://site.test:{site.port}"
        assert agent.value(f"(net.get('{public}').ok, is_tainted(), net.get('{private}').ok, is_tainted())") == (
            (True, False, True, True)
        )
        names.asked.clear()
        site.seen.clear()
        for call in (f"get('{public}')", f"head('{public}')", f"post_classified('{public}', classify('a'))"):
            error = agent.error(f"net.{call}")
            assert error.startswith("PermissionError") and "a request to wiki.corp.test" in error
        assert names.asked == site.seen == []
        assert agent.value(f"net.post('{private}', 'more').status_code") == 200

    def test_a_kept_connection_is_no_way_out(self, agent, site):
        hosts = ("site.test", "wiki.corp.test", "site.test")
        assert "PermissionError" in agent.error(f"[net.get(f'http://{{host}}:{site.port}') for host in {hosts}]")
        assert len(site.seen) == 2

    def test_a_request_that_fails_has_tainted(self, agent, closed_port):
        agent.error(f"net.get('http://WIKI.corp.test.:{closed_port}')")
        assert agent.value("is_tainted()") is True

    def test_a_request_that_is_refused_has_not(self, agent, site):
        agent.error(f"net.get('http://wiki.corp.test:{site.port}')", ["site.test"])
        assert agent.value("is_tainted()") is False

    def test_a_redirect_to_a_private_host_taints_and_one_from_it_is_refused(self, agent, site):
        url = f"http://site.test:{site.port}/end"
        for host in ("wiki.corp.test", "site.test"):
            url = f"http://{host}:{site.port}/redirect?to={url}"
        assert "a request to wiki.corp.test" in agent.error(f"net.get('{url}', follow_redirects=True)")
        assert len(site.seen) == 2

    def test_a_classified_request_taints_even_if_its_value_has_failed(self, agent, site):
        call = f"net.post_classified('http://wiki.corp.test:{site.port}', classify(0).map(lambda n: str(1 / n)))"
        assert agent.output(f"{call}; print(is_tainted())") == "True"
        assert site.seen == []
