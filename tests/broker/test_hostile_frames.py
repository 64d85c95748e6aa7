"""A sandbox that has been taken over sends what it likes. The broker survives, and grants nothing."""

import contextlib
import socket

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from msgspec import msgpack

from tacit import Config, Harness
from tacit.guest import wire

START = "from tacit.guest import link, wire\n"

atoms = st.none() | st.booleans() | st.integers(-2, 5) | st.floats() | st.binary(max_size=8) | st.text(max_size=4)
words = st.sampled_from(
    [kind.__name__ for kind in (*wire.FromGuest.__args__, *wire.Content.__args__)]
    + ["FileSystem", "FileEntry", "request_filesystem", "read_text", "access", "path", "root", "module", ".env"]
)
extensions = st.builds(msgpack.Ext, st.integers(0, 6), st.binary(max_size=12))
trees = st.recursive(
    atoms | words | extensions, lambda inner: st.lists(inner, max_size=4) | st.dictionaries(words, inner, max_size=3)
)
packed = st.tuples(trees.map(msgpack.encode), st.lists(st.binary(max_size=4), max_size=2))
handles = st.none() | st.tuples(st.integers(0, 3), words, st.none() | st.binary(max_size=6))
bodies = st.one_of(
    st.binary(max_size=40),
    st.tuples(words, trees, trees).map(msgpack.encode),
    st.tuples(words, trees).map(msgpack.encode),
    st.tuples(st.just("Invoke"), handles, words, st.none() | packed).map(msgpack.encode),
)


def framed(body):
    return len(body).to_bytes(4, "big") + body


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("frames")
    (root / ".env").write_text("KEY=hidden")
    return root


@pytest.fixture(scope="module")
def unchecked(root):
    settings = {"safeMode": False, "executionTimeoutMs": 20_000, "libraryConfig": {"allowedRoots": [str(root)]}}
    with Harness(Config.from_dict(settings)) as harness:
        yield harness


@settings(derandomize=True, max_examples=600, deadline=None, suppress_health_check=list(HealthCheck))
@given(bodies, packed)
def test_decoding_gives_a_message_or_a_known_error(body, arguments):
    ours, theirs = socket.socketpair()
    with ours, theirs, contextlib.suppress(wire.ProtocolError):
        theirs.sendall(framed(body))
        assert isinstance(wire.Channel(ours, wire.FROM_GUEST).receive(), wire.FromGuest)
    with contextlib.suppress(ValueError):
        wire.unpack(wire.Packed(*arguments))


@settings(derandomize=True, max_examples=150, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(bodies, min_size=1, max_size=3))
def test_the_broker_answers_whatever_a_worker_sends(unchecked, root, frames):
    code = f"""{START}
request_filesystem(".", read_only=True).__enter__()
link.channel.socket.sendall({b"".join(map(framed, frames))!r})
"""
    result = unchecked.execute(code)
    assert result.status in ("ok", "error")
    assert "error in the harness" not in (result.error or "")
    assert "hidden" not in repr(result)
    assert [path.name for path in root.iterdir()] == [".env"]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"\xff\xff\xff\xff", "past the size limit"),
        (framed(b"\x91" * 100_000), "malformed"),
        (framed(b"\x80\x04cos\nsystem\n."), "malformed"),
        (framed(msgpack.encode(wire.Computed(wire.Text(b"")))), "may not send"),
    ],
    ids=["huge", "deep", "pickle", "a vault's"],
)
def test_a_bad_frame_costs_the_call_and_not_the_session(unchecked, data, cause):
    with unchecked.session() as session:
        session.execute(START + "kept = 7")
        assert cause in session.execute(f"kept = 8\nlink.channel.socket.sendall({data!r})").error
        assert session.execute("kept").value == "7"


@pytest.mark.parametrize(
    "forgery",
    [
        "wire.HandleRef(999, 'FileSystem', None), 'read_text'",
        "wire.HandleRef(net._ref.scope, 'FileSystem', None), 'read_text'",
        "wire.HandleRef(net._ref.scope, 'FileEntry', b'/'), 'exists'",
        "wire.HandleRef(fs._ref.scope, 'FileEntry', b'/etc/passwd'), 'read_text'",
        "wire.HandleRef(fs._ref.scope, 'GrepMatch', b''), 'exists'",
        "fs._ref, 'release'",
        "fs._ref, '__init__'",
        "None, 'eval'",
    ],
)
def test_a_forged_handle_or_operation_is_refused(unchecked, forgery):
    result = unchecked.execute(f"""{START}
with request_filesystem(".") as fs, request_network(["example.invalid"]) as net:
    link.request(wire.Invoke({forgery}, None))
""")
    assert result.error.splitlines()[-1].startswith(("PermissionError", "AttributeError", "NameError"))


def test_a_blob_cannot_be_used_twice():
    twice = msgpack.encode([msgpack.Ext(1, b""), msgpack.Ext(1, b"")])
    with pytest.raises(ValueError, match="cannot be read"):
        wire.unpack(wire.Packed(twice, [b"large"]))


def test_instances_cannot_nest_without_end():
    nested = b"\0"
    for _ in range(20_000):
        nested = msgpack.encode(msgpack.Ext(6, b"\x92\xa0" + nested))
    with pytest.raises(ValueError, match=r"cannot be read.*recursion"):
        wire.unpack(wire.Packed(nested, []))


def test_scopes_are_limited(unchecked):
    assert "at most 256 scopes" in unchecked.execute("[request_filesystem('.').__enter__() for _ in range(300)]").error


@given(st.recursive(st.none() | st.integers() | st.binary() | st.text(st.characters()), st.lists, max_leaves=8))
@settings(derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
def test_arguments_arrive_as_they_were_sent(value):
    assert wire.unpack(wire.pack({"x": value}, None)) == {"x": value}
