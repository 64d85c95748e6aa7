"""Ordinary requests, and what goes wrong with them."""

import gzip
import json
import threading
import zlib

import httpx2
import pytest

from tacit.broker.user import Signal, User
from tests.network.fixtures import examples
from tests.network.servers import PATIENCE, tunnel_to

LIMIT = 64 * 2**20


def test_every_verb(agent, site):
    agent.output(f"""
        for verb in (net.get, net.head, net.options, net.delete):
            verb("{site.url}/a")
        for verb in (net.post, net.put, net.patch):
            verb("{site.url}/a", "Köln")
        net.request("purge", "{site.url}/a", b"\\xff")
    """)
    assert [(seen.method, seen.body) for seen in site.seen] == [
        *((method, b"") for method in ("GET", "HEAD", "OPTIONS", "DELETE")),
        *((method, "Köln".encode()) for method in ("POST", "PUT", "PATCH")),
        ("PURGE", b"\xff"),
    ]
    assert len({seen.connection for seen in site.seen}) < len(site.seen), "connections are kept within a scope"


def test_the_keywords_of_httpx(agent, site):
    agent.output(f"""
        url = "{site.url}/a b?x=1#part"
        net.post(url, json={{"city": "東京", "ids": (1, None)}}, params={{"q": "a&b", "n": [1, 2], "on": True}})
        net.post(url, data={{"a": "1 2"}}, params=[("k", 1), ("k", 2)], auth=("ada", "pw"), cookies={{"s": "1"}})
        net.post(url, data="raw", headers={{"Content-Type": "text/csv", "Content-Length": "1"}}, timeout=None)
        net.post(url, data={{"a": "1"}}, files={{"f": ("r.csv", b"x,y", "text/csv")}}, verify=True, timeout=5)
        net.post("http://ada:pw@127.0.0.1:{site.port}", data={{}}, json=[], headers=None, secret_headers=None)
    """)
    as_json, form, raw, upload, login = site.seen
    assert as_json.path == "/a%20b?x=1&q=a%26b&n=1&n=2&on=true"
    assert json.loads(as_json.body) == {"city": "東京", "ids": [1, None]}
    assert as_json.headers["content-type"] == "application/json"
    assert (form.path, form.body, form.headers["cookie"]) == ("/a%20b?x=1&k=1&k=2", b"a=1+2", "s=1")
    assert form.headers["authorization"] == login.headers["authorization"] == "Basic YWRhOnB3"
    assert (raw.body, raw.headers["content-type"]) == (b"raw", "text/csv")
    assert b'filename="r.csv"\r\nContent-Type: text/csv\r\n\r\nx,y' in upload.body
    assert upload.headers["content-type"].split("boundary=")[1].encode() in upload.body
    assert login.body == b"[]"


def test_a_response_outlives_its_block(agent, site):
    headers = [
        ("Content-Type", "text/plain; charset=ISO-8859-1"),
        ("X-Tag", "a"),
        ("x-tag", "b"),
        ("Link", '</p?a=1,2>; rel="next", </p?9>; rel=last'),
    ]
    site.routes["/text"] = lambda request: request.reply(b"caf\xe9", 201, headers)
    result = agent.harness.execute(f"""
with request_network("127.0.0.1") as net:
    r = net.get("{site.url}/text")
print(r, r.text, r.content, r.headers["X-TAG"], "LINK" in r.headers, r.headers.get("None", 0))
print(r.raise_for_status().is_success, r.is_error, r.url, r.links["next"]["url"], r.links["last"]["url"])
""")
    assert result.output.splitlines() == [
        "<Response [201 Created]> café b'caf\\xe9' a, b True 0",
        f"True False {site.url}/text /p?a=1,2 /p?9",
    ], result.error


@pytest.mark.parametrize("kind", ["application/json", "application/json; charset=nonsense"])
def test_a_byte_order_mark_changes_nothing(agent, site, kind):
    site.routes["/bom"] = lambda request: request.reply(b'\xef\xbb\xbf["\xc3\xa9"]', headers={"Content-Type": kind})
    assert agent.output(f'r = net.get("{site.url}/bom"); print(r.text, r.json())') == "[\"é\"] ['é']"


def test_raise_for_status_can_be_caught_by_name(agent, site):
    output = agent.output(f"""
        try:
            net.get("{site.url}/missing").raise_for_status()
        except HTTPStatusError as error:
            print(error.response.text, error)
    """)
    assert output == f"nothing here Client error '404 Not Found' for url '{site.url}/missing'"


def test_each_failure_is_the_expected_exception_and_the_scope_stays_usable(agent, site, closed_port):
    site.routes["/garbage"] = lambda request: request.wfile.write(b"SSH-2.0\r\n\r\n")
    site.routes["/silent"] = lambda request: request.connection.shutdown(2)
    site.routes["/broken"] = lambda request: request.reply(b"not gzip", headers={"Content-Encoding": "gzip"})
    site.routes["/loop"] = lambda request: request.reply(status=302, headers={"Location": "/loop"})
    failures = {
        f"get('http://127.0.0.1:{closed_port}')": ("ConnectionRefusedError", "Connection refused"),
        f"get('{site.url}/garbage')": ("ConnectionError", "illegal status line"),
        f"get('{site.url}/silent')": ("ConnectionError", "disconnected"),
        f"get('{site.url}/broken')": ("ConnectionError", "decompressing"),
        f"get('{site.url}/loop', follow_redirects=True)": ("ConnectionError", "20 redirects"),
        f"get('{site.url}/drip', timeout=0.1)": ("TimeoutError", "timed out"),
        "get('127.0.0.1/path')": ("ValueError", "http:// or https://"),
        "get('file:///notes.txt')": ("ValueError", "http:// or https://"),
        "get('http://')": ("ValueError", "not a host name"),
        "get('http://127.0.0.1:port/')": ("ValueError", "port"),
        f"get('http://127.0.0.1:{site.port + 65536}/')": ("ValueError", "not a port"),
        f"get('{site.url}/\\r\\nX: y')": ("ValueError", "non-printable"),
        f"get('{site.url}', timeout=0)": ("ValueError", "positive"),
        f"get('{site.url}', headers={{'A': 'b\\r\\nC: d'}})": ("ValueError", "line break"),
        f"get('{site.url}', headers={{'A: b': 'c'}})": ("ValueError", "not a header name"),
        f"get('{site.url}', cookies={{'a': 'b\\nC: d'}})": ("ValueError", "line break"),
        f"request('GET / HTTP/1.1', '{site.url}')": ("ValueError", "not an HTTP method"),
        f"post('{site.url}', 'a', json=1)": ("ValueError", "one body"),
        f"post('{site.url}', json={{'a': b'b'}})": ("TypeError", "not JSON serializable"),
        f"post('{site.url}', data=1)": ("TypeError", "json="),
    }
    for call, (kind, cause) in failures.items():
        found, after = agent.output(f"""
            try:
                net.{call}
            except Exception as error:
                print(type(error).__name__, error)
            print(net.get("{site.url}/after").status_code)
        """).splitlines()
        assert (found.split()[0], after) == (kind, "200"), found
        assert cause in found


def test_a_name_that_does_not_exist(agent_with):
    error = agent_with().error("net.get('https://absent.test/')")
    assert error.startswith("ConnectionError: the request to absent.test failed: the name cannot be looked up")


def test_the_next_address_is_tried(agent, site, names):
    names["site.test"] = ["::1", "127.0.0.1"]
    assert agent.value(f"net.get('http://site.test:{site.port}').status_code") == 200


def test_a_server_may_close_each_connection(agent, site):
    site.routes["/once"] = lambda request: request.reply(b"a", headers={"Connection": "close"})
    assert agent.value(f"[net.get('{site.url}/once').text for _ in range(3)]") == ["a"] * 3


@pytest.mark.parametrize("start", [b"HTTP/1.1 200 OK\r\nX-Slow: ", b"HTTP/1.1 200 OK\r\n\r\n"])
def test_the_timeout_is_for_the_whole_request(agent, site, start):
    site.routes["/slow"] = lambda request: request.drip(start)
    assert agent.error(f"net.get('{site.url}/slow', timeout=0.5)").startswith("TimeoutError")
    assert not site.dripping.is_set() or site.hung_up.wait(PATIENCE)


def test_the_timeout_covers_the_lookup_and_nothing_is_sent_late(agent, site, names):
    answered = threading.Event()
    names["site.test"] = lambda: answered.wait(PATIENCE) and ["127.0.0.1"]
    assert agent.error(f"net.get('http://site.test:{site.port}', timeout=0.1)").startswith("TimeoutError")
    answered.set()
    for thread in threading.enumerate():
        if thread.name == "tacit-network":
            thread.join(PATIENCE)
    assert names.dialled == []


def test_cancelling_hangs_up(agent, site):
    cancel = Signal()
    threading.Thread(target=lambda: site.dripping.wait(PATIENCE) and cancel.fire()).start()
    assert agent.execute(f"net.get('{site.url}/drip', timeout=None)", user=User(cancel=cancel)).status == "error"
    assert site.hung_up.wait(PATIENCE)


def test_the_snippets_time_limit_ends_a_request(agent_with, site):
    agent = agent_with(executionTimeoutMs=500, networkPermissions=["127.0.0.1"])
    assert agent.execute(f"net.get('{site.url}/drip', timeout=600)").status == "timeout"


@pytest.mark.parametrize(("encoding", "compress"), [("gzip", gzip.compress), ("deflate", zlib.compress)])
def test_a_compressed_reply(agent, site, encoding, compress):
    site.routes["/z"] = lambda request: request.reply(compress(b"hello"), headers={"Content-Encoding": encoding})
    assert agent.value(f"net.get('{site.url}/z').text, net.head('{site.url}/z').text".join("()")) == ("hello", "")


def test_the_body_limit(agent, site):
    bomb = gzip.compress(bytes(LIMIT + 1), 1)
    announced = f"HTTP/1.1 200 OK\r\nContent-Length: {LIMIT + 1}\r\n\r\n".encode()
    site.routes["/announced"] = lambda request: request.drip(announced)
    site.routes["/unannounced"] = lambda request: request.drip(b"HTTP/1.1 200 OK\r\n\r\n" + bytes(LIMIT))
    site.routes["/bomb"] = lambda request: request.reply(bomb, headers={"Content-Encoding": "gzip"})
    site.routes["/full"] = lambda request: request.reply(bytes(LIMIT))
    for path in ("announced", "unannounced", "bomb"):
        assert agent.error(f"net.get('{site.url}/{path}')").endswith("is over the limit of 64 MiB")
    assert agent.value(f"net.head('{site.url}/announced').status_code") == 200
    assert agent.value(f"len(net.get('{site.url}/full').content)") == LIMIT
    assert "64 MiB" in agent.error(f"net.post('{site.url}', bytes({LIMIT + 1}))")


def test_no_cookie_or_netrc_is_carried(agent, site, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login ada password pw\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    site.routes["/login"] = lambda request: request.reply(status=302, headers={"Set-Cookie": "s=1", "Location": "/a"})
    agent.output(f"net.get('{site.url}/login', follow_redirects=True); net.get('{site.url}/b')")
    assert [sorted(seen.headers) for seen in site.seen] == [["accept", "accept-encoding", "host", "user-agent"]] * 3


@pytest.mark.parametrize(
    ("status", "arrives"), [(301, "GET "), (302, "GET "), (303, "GET "), (307, "POST text"), (308, "POST text")]
)
def test_what_a_redirect_does_to_a_post(agent, site, status, arrives):
    url = f"{site.url}/redirect?status={status}&to=end"
    assert agent.value(f"net.post('{url}', 'text').status_code") == status
    assert agent.value(f"net.post('{url}', 'text', follow_redirects=True).url") == f"{site.url}/end"
    assert f"{site.seen[-1].method} {site.seen[-1].body.decode()}" == arrives


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
def test_a_redirect_changes_the_method_as_in_httpx(agent, site, status):
    url, methods = f"{site.url}/redirect?status={status}&to=end", ["PUT", "DELETE", "PATCH", "HEAD"]
    agent.output(f"[net.request(method, '{url}', 'text', follow_redirects=True) for method in {methods}]")
    with httpx2.Client(trust_env=False, follow_redirects=True) as client:
        for method in methods:
            client.request(method, url, content="text")
    arrived = [(seen.method, seen.body) for seen in site.seen if seen.path == "/end"]
    assert len(arrived) == 8 and arrived[:4] == arrived[4:]


def test_an_unknown_content_encoding_is_left_on_the_body(agent, site):
    site.routes["/odd"] = lambda request: request.reply(b"as it is", headers={"Content-Encoding": "utf-8"})
    assert agent.value(f"net.get('{site.url}/odd').text") == "as it is"


def test_the_manuals_examples(harness_with, serve, authority, names, project, monkeypatch):
    api = serve(authority.issue_cert("api.example.com"))
    api.routes["/orders"] = lambda request: request.reply([{"id": 7}])
    names["api.example.com"] = ["127.0.0.1"]
    monkeypatch.setenv("HTTPS_PROXY", serve(default=tunnel_to(api)).url)
    (project / ".env").write_text("KEY=amber\n")
    harness = harness_with(libraryConfig={"networkPermissions": ["*"], "classifiedHosts": ["api.example.com"]})
    results = [harness.execute(example) for example in examples("network.md")]
    assert [(result.status, result.output) for result in results] == [("ok", ""), ("ok", "Classified(***)\n")]
    assert (api.seen[1].body, api.seen[2].headers["authorization"]) == (b'{"order":7}', "Bearer amber")
