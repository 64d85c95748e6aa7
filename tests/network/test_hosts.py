"""Names, patterns and addresses, as pure functions."""

import ipaddress

import pytest

from tacit.capabilities.network.hosts import Pattern, host_name, is_public, looks_local

SPECIAL = """
0.0.0.0 0.1.2.3 127.0.0.1 127.255.0.9 10.0.0.1 172.16.0.1 172.31.255.255 192.168.1.1 169.254.169.254 100.64.0.1
100.100.100.200 168.63.129.16 192.0.0.192 192.0.2.1 192.88.99.1 198.18.0.1 224.0.0.1 240.0.0.1 255.255.255.255
:: ::1 ::127.0.0.1 ::ffff:127.0.0.1 ::ffff:169.254.169.254 ::ffff:8.8.8.8 64:ff9b::10.0.0.1 64:ff9b:1::1 fe80::1
fe80::1%eth0 fec0::1 fd00:ec2::254 ff02::1 2001:db8::1 2001::1 2002:7f00:1:: 3fff::1
""".split()  # noqa: SIM905


@pytest.mark.parametrize("text", SPECIAL)
def test_a_special_address_is_not_public(text):
    assert not is_public(ipaddress.ip_address(text))


@pytest.mark.parametrize("text", ["8.8.8.8", "172.32.0.1", "100.128.0.1", "2606:4700::1111", "64:ff9b::8.8.8.8"])
def test_an_ordinary_address_is_public(text):
    assert is_public(ipaddress.ip_address(text))


@pytest.mark.parametrize(
    "host",
    [
        *("127.1", "2130706433", "0x7f000001", "0x7f.0.0.0x1", "0177.0.0.1", "127.000.0.1", "0", "8.8.2056"),
        *("localhost", "LOCALHOST.", "app.localhost", "printer.local", "db.internal", "wiki", "[::ffff:7f00:1]"),
    ],
)
def test_a_spelling_shows_a_local_host(host):
    assert looks_local(host_name(host))


@pytest.mark.parametrize("host", ["example.com", "localhost.example.com", "127.0.0.1.example.com", "1password.com"])
def test_a_public_name_does_not_look_local(host):
    assert not looks_local(host)


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("API.Example.COM.", "api.example.com"),
        ("bücher.example", "xn--bcher-kva.example"),
        ("[0:0:0:0:0:0:0:1]", "::1"),
        ("_service.example.com", "_service.example.com"),
    ],
)
def test_a_host_has_one_spelling(text, name):
    assert host_name(text) == name


@pytest.mark.parametrize(
    "text",
    ["", ".", "a..b", "a.com..", "a b", "a.com\n", "a%2eb", "a\\b", "a@b", "a/b", "*.com", "a." * 200, "::1%\r\n"],
)
def test_what_is_not_a_host_is_refused(text):
    with pytest.raises(ValueError, match="not a host name"):
        host_name(text)


@pytest.mark.parametrize(
    ("pattern", "host", "port", "matches"),
    [
        ("*.example.com", "a.b.example.com", 443, True),
        ("*.example.com", "example.com", 443, False),
        ("*.example.com", "badexample.com", 443, False),
        ("example.com", "example.com.bad.org", 443, False),
        ("example.com", "exampleXcom", 443, False),
        ("Example.com:8080", "example.com", 8080, True),
        ("example.com:8080", "example.com", 443, False),
        ("[::1]:80", "::1", 80, True),
        ("::1", "::1", 80, True),
        ("10.0.*", "10.0.3.4", 80, True),
        ("10.0.*", "10.0.example.com", 80, False),
    ],
)
def test_matching(pattern, host, port, matches):
    assert Pattern.parse(pattern).matches(host, port) is matches


@pytest.mark.parametrize("text", ["a?.com", "[ab].com", "a.com/path", "10.0.0.0/8", "a.com:http"])
def test_the_star_is_the_one_wildcard(text):
    with pytest.raises(ValueError, match="not a host name"):
        Pattern.parse(text)


@pytest.mark.parametrize(
    ("pattern", "host", "names"),
    [
        ("wiki.example.com", "wiki.example.com", True),
        ("*.example.com", "wiki.example.com", False),
        ("*", "127.0.0.1", False),
        ("*", "localhost", False),
        ("*.*", "db.internal", False),
        ("*.1", "127.0.0.1", False),
        ("1*", "127.1", False),
        ("api.*", "api.internal", False),
        ("127.0.0.*", "127.0.0.1", True),
        ("*.corp.internal", "wiki.corp.internal", True),
    ],
)
def test_which_patterns_name_a_local_host(pattern, host, names):
    assert Pattern.parse(pattern).names(host, 80) is names


@pytest.mark.parametrize(
    ("one", "other", "overlap"),
    [
        ("*", "a.com", True),
        ("*.a.com", "api.*", True),
        ("*.a.com", "*.eu.a.com", True),
        ("*.a.com", "*.b.com", False),
        ("a.com", "a.com:80", True),
        ("a.com:81", "a.com:80", False),
        ("a.com", "*.a.com", False),
    ],
)
def test_overlap(one, other, overlap):
    one, other = Pattern.parse(one), Pattern.parse(other)
    assert one.overlaps(other) is other.overlaps(one) is overlap
