"""Credentials, secret headers and classified bodies, with the checker off."""

import gzip
import socket

import pytest

from tacit.capabilities.network import route

TOKEN = "tok/en+0451-quartz"
HOSTS = ["127.0.0.1", "localhost", "site.test"]


@pytest.fixture
def keyed(agent_with):
    return agent_with(networkPermissions=HOSTS, credentials={"127.0.0.1": {"Authorization": f"Bearer {TOKEN}"}})


@pytest.fixture
def trusting(agent_with):
    return agent_with(networkPermissions=HOSTS, classifiedHosts=["127.0.0.1", "site.test"])


def authorizations(site):
    return [seen.headers.get("authorization") for seen in site.seen]


def test_credentials_go_to_their_own_host_and_cannot_be_overridden(keyed, site):
    output = keyed.output(f"""
        for url in ("{site.url}", "http://localhost:{site.port}"):
            print(net.get(url, headers={{"authorization": "mine"}}).json()["headers"]["authorization"], is_tainted())
    """)
    assert output == "*** False\nmine False"
    assert authorizations(site) == [f"Bearer {TOKEN}", "mine"]


def test_credentials_for_one_port(agent_with, site, serve):
    other, credentials = serve(), {"127.0.0.1": {"Authorization": "wide"}}
    credentials = {f"127.0.0.1:{site.port}": {"Authorization": "narrow"}} | credentials
    agent_with(credentials=credentials).output(f"net.get('{site.url}'); net.get('{other.url}')")
    assert authorizations(site) + authorizations(other) == ["narrow", "wide"]


def test_every_part_of_a_reply_is_blanked(keyed, site):
    headers = {"X-Seen": TOKEN, "Content-Encoding": "gzip", "Location": f"/next?t={TOKEN}"}
    site.routes["/all"] = lambda request: request.reply(gzip.compress(TOKEN.encode()), 302, headers, f"Bad {TOKEN}")
    site.routes["/malformed"] = lambda request: request.wfile.write(f"{TOKEN}\r\n\r\n".encode())
    output = keyed.output(f"""
        r = net.get("{site.url}/all")
        print(r.content, r.headers["x-seen"], r.reason_phrase, net.get(r.url, follow_redirects=True).url)
    """)
    assert output == f"b'***' *** Bad *** {site.url}/next?t=***"
    error = keyed.error(f"net.get('{site.url}/malformed')")
    assert "***" in error and "quartz" not in error


def test_an_echo_cannot_be_had_in_a_form_that_hides_it(keyed, site):
    keyed.output(f"net.get('{site.url}', headers={{'Accept-Encoding': 'br', 'Range': 'bytes=0-3'}})")
    assert (site.seen[0].headers["accept-encoding"], site.seen[0].headers.get("range")) == ("gzip, deflate", None)
    site.routes["/odd"] = lambda request: request.reply(TOKEN[::-1].encode(), headers={"Content-Encoding": "odd"})
    assert "neither gzip nor deflate" in keyed.error(f"net.get('{site.url}/odd')")


def test_credentials_follow_a_redirect_on_their_host_only(keyed, site, serve):
    elsewhere = serve()
    url = f"{site.url}/back"
    for start in (f"http://localhost:{site.port}", elsewhere.url, site.url, site.url):
        url = f"{start}/redirect?to={url}"
    keyed.output(f"net.get('{url}', follow_redirects=True)")
    assert authorizations(site) == [f"Bearer {TOKEN}", f"Bearer {TOKEN}", None, None]
    assert authorizations(elsewhere) == [None]


@pytest.mark.parametrize(("trusted", "followed"), [("site.test", True), ("site.test:80", False)])
def test_secrets_follow_a_redirect_to_their_hosts_https_twin(
    agent_with, site, serve, authority, monkeypatch, trusted, followed
):
    secure, connect = serve(authority.issue_cert("site.test")), socket.create_connection
    ports = {80: site.port, 443: secure.port}
    monkeypatch.setattr(socket, "create_connection", lambda to, *rest, **more: connect((to[0], ports[to[1]]), *rest))
    agent = agent_with(
        networkPermissions=HOSTS, classifiedHosts=[trusted], credentials={"site.test": {"Authorization": TOKEN}}
    )
    agent.output("""
        url = "http://site.test/redirect?to=https://site.test/"
        net.get(url, headers={"K": "plain"}, follow_redirects=True)
        net.get(url, secret_headers={"K": classify("secret")}, follow_redirects=True)
        net.get("https://site.test/redirect?to=http://site.test/down", headers={"K": "plain"}, follow_redirects=True)
    """)
    arrived = [(seen.headers["k"], seen.headers["authorization"]) for seen in secure.seen if seen.path == "/"]
    assert arrived == [("plain", TOKEN), *[("secret", TOKEN)] * followed]
    (down,) = (seen for seen in site.seen if seen.path == "/down")
    assert {"k", "authorization"}.isdisjoint(down.headers)


def test_secrets_do_not_cross_the_internet_unencrypted(agent_with, site, serve, authority, monkeypatch):
    monkeypatch.setattr(route, "is_public", lambda address: True)
    secure, url = serve(authority.issue_cert("site.test")), f"http://site.test:{site.port}"
    keyed = agent_with(credentials={"site.test": {"Authorization": TOKEN}})
    assert "Use https://" in keyed.error(f"net.get('{url}')")
    keyed.output(f"net.get('https://site.test:{secure.port}')")
    trusting = agent_with(classifiedHosts=["site.test"])
    trusting.output(f"print(net.post_classified('{url}', classify('a')))")
    assert "Use https://" in trusting.unmasked()
    assert (site.seen, authorizations(secure)) == ([], [TOKEN])
    agent_with(credentials={f"site.test:{site.port}": {"Authorization": TOKEN}}).output(f"net.get('{url}')")
    assert authorizations(site) == [TOKEN]


def test_the_interface_names_the_hosts_and_no_secret(keyed):
    interface = keyed.harness.interface()
    assert "authenticates requests to 127.0.0.1" in interface
    assert "quartz" not in interface


def test_a_secret_header_gives_a_classified_response(trusting, site, project):
    (project / ".env").write_bytes(b"\xef\xbb\xbfBearer amber\r\n")
    output = trusting.output(f"""
        with request_filesystem(".") as fs:
            reply = net.put("{site.url}", json=1, secret_headers={{"Authorization": fs.read_classified(".env")}})
        print(reply.map(lambda r: (r, r.headers["CONTENT-length"] > "", r.json()["headers"]["authorization"])))
    """)
    assert output == "Classified(***)"
    assert "(<Response [200 OK]>, True, 'Bearer amber')" in trusting.unmasked()
    assert [(seen.method, seen.body) for seen in site.seen] == [("PUT", b"1")]


def test_post_classified_arrives_though_its_result_is_dropped(trusting, site):
    trusting.output(f"""
        net.post_classified("{site.url}", classify("é"), headers={{"A": "b"}}, secret_headers={{"K": classify("k")}})
        net.post_classified("{site.url}/missing", classify(b"\\xff"))
    """)
    assert [(seen.body, seen.headers.get("a"), seen.headers.get("k")) for seen in site.seen] == [
        ("é".encode(), "b", "k"),
        (b"\xff", None, None),
    ]
    assert "answered 404" in trusting.unmasked()


def test_a_classified_value_goes_only_to_classified_hosts_and_only_as_one(trusting, site):
    unlisted = f"http://localhost:{site.port}"
    for call, kind in {
        f"post_classified('{unlisted}', classify('a'))": "PermissionError",
        f"get('{unlisted}', secret_headers={{'K': classify('a')}})": "PermissionError",
        f"get('{site.url}', secret_headers={{'Host': classify('a')}})": "PermissionError",
        f"post('{site.url}', classify('a'))": "TypeError",
        f"post('{site.url}', json={{'a': [classify('a')]}})": "TypeError",
        f"get('{site.url}', params={{'a': classify('a')}})": "TypeError",
        f"get('{site.url}', headers={{'K': classify('a')}})": "TypeError",
    }.items():
        assert trusting.error(f"net.{call}").startswith(kind), call
    assert "outside this scope" in trusting.error(f"net.post_classified('{site.url}', classify('a'))", ["localhost"])
    assert site.seen == []


def test_classified_hosts_do_not_widen_network_permissions(agent_with, site):
    agent = agent_with(networkPermissions=["localhost"], classifiedHosts=["127.0.0.1"])
    assert "not in networkPermissions" in agent.error(f"net.post_classified('{site.url}', classify('a'))")


def test_whatever_a_secret_makes_happen_looks_the_same(trusting, site, project):
    behaviours = {"hang-up": lambda request: request.connection.shutdown(2), "slow": site.routes["/drip"]}
    site.default = lambda request: behaviours.get(request.headers["K"], site.routes["/missing"])(request)
    results = []
    for secret in ("fine", "two\r\nlines", "hang-up", "slow", "fails", "number"):
        (project / ".env").write_text(secret)
        results.append(
            trusting.execute(f"""
                with request_filesystem(".") as fs:
                    key = fs.read_classified(".env").map(lambda t: 1 / 0 if t == "fails" else 1 if t == "number" else t)
                print(net.get("{site.url}", secret_headers={{"K": key}}, timeout=0.3), is_tainted())
            """)
        )
    assert (results[0].status, results[0].output) == ("ok", "Classified(***) False\n")
    assert all(result == results[0] for result in results)
    assert {seen.headers["k"] for seen in site.seen} <= {"fine", "hang-up", "slow"}
    for cause in ("line break", "timed out", "ZeroDivisionError", "must be text"):
        assert cause in trusting.unmasked()


def test_a_secret_follows_a_redirect_on_its_host_only(trusting, site):
    for target in ("/end", f"http://site.test:{site.port}/away"):
        trusting.output(f"""
            secret = {{"K": classify("k")}}
            print(net.get("{site.url}/redirect?to={target}", secret_headers=secret, follow_redirects=True))
        """)
    assert [(seen.path.split("?")[0], seen.headers["k"]) for seen in site.seen] == [
        ("/redirect", "k"),
        ("/end", "k"),
        ("/redirect", "k"),
    ]
    assert "<Response [302 Found]>" in trusting.unmasked()


def test_classified_and_plain_requests_share_no_connection(trusting, site):
    trusting.output(f"""
        import time
        net.get("{site.url}/plain")
        net.post_classified("{site.url}/secret", classify("a"))
        time.sleep(0.2)
        net.get("{site.url}/plain")
    """)
    (secret,) = (seen.connection for seen in site.seen if seen.path == "/secret")
    assert secret not in [seen.connection for seen in site.seen if seen.path == "/plain"]
