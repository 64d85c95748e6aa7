"""Classified computation, with the checker off."""

import stat
import tracemalloc

import pytest

from tacit.broker.user import Signal, User
from tests.processes import worker_of

SECRETS = ("apple-1", "Blueberry_22")
READ = "with request_filesystem('.') as fs:\n    secret = fs.read_classified('.env')\n"


@pytest.fixture
def unchecked(harness_with, project):
    (project / ".env").write_text(SECRETS[0])
    return harness_with(safeMode=False, memoryLimitMb=128, libraryConfig={"secureOutput": "../outside/new/user.log"})


@pytest.fixture
def log(project):
    return project.parent / "outside/new/user.log"


@pytest.mark.parametrize(
    ("setup", "expression", "expected"),
    [
        ("", "secret.map(str.upper).zip(classify(2), secret)", "('APPLE-1', 2, 'apple-1')"),
        ("", "secret.flat_map(lambda a: classify('!').map(lambda b: a + b))", "apple-1!"),
        ("", "classify([secret]).flat_map(lambda inner: inner[0])", "apple-1"),
        ("", "secret.map(str.encode).map(len)", "7"),
        ("", "secret.map(lambda t: (c for c in t if c.isdigit())).map(list)", "['1']"),
        ("import csv", "secret.map(lambda t: csv.reader([t], delimiter='-')).map(next)", "['apple', '1']"),
        ("import csv", "secret.map(lambda t: csv.DictReader(['a', t])).map(list)", "[{'a': 'apple-1'}]"),
        ("import re", "secret.map(re.compile(r'(p+)|e').finditer).map(lambda ms: [m[1] for m in ms])", "['pp', None]"),
        ("import re", "secret.map(lambda t: re.fullmatch('a|(.*)', t)).map(lambda m: m[1])", "apple-1"),
        ("import struct\nS = struct.Struct('B')", "secret.map(lambda t: S.pack(len(t)))", "b'\\x07'"),
        (
            "from secrets import choice\nfrom random import random",
            "secret.map(lambda _: choice([random() < 1]))",
            "True",
        ),
        ("import decimal\ndecimal.getcontext().prec = 2", "secret.map(lambda t: 1 / decimal.Decimal(len(t)))", "0.14"),
        ("import hashlib", "secret.map(lambda t: len(hashlib.sha256(t.encode()).hexdigest()))", "64"),
        (
            "import functools\n@functools.cache\ndef fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)",
            "secret.map(lambda t: fib(len(t) * 10))",
            "190392490709135",
        ),
        (
            "import functools\n@functools.singledispatch\ndef f(x): return 0\n@f.register\ndef _(x: str): return 1",
            "secret.map(f)",
            "1",
        ),
        (
            "import dataclasses, enum, functools\nclass Kind(enum.Enum):\n    A = 1\n@dataclasses.dataclass\n"
            "class Key:\n    text: str\n    kind: Kind = Kind.A\n"
            "    @functools.cached_property\n    def size(self): return len(self.text)",
            "secret.map(Key).map(lambda k: (isinstance(k, Key), k.kind is Kind.A, k.size, vars(k)['text']))",
            "(True, True, 7, 'apple-1')",
        ),
        (
            "import hashlib, hmac\nmakers = hashlib.md5, hashlib.blake2s, lambda b: hmac.new(b, b'', 'sha1')",
            "secret.map(lambda t: [f(t.encode()) for f in makers]).map(lambda hs: [len(h.hexdigest()) for h in hs])",
            "[32, 64, 40]",
        ),
        (
            "import itertools",
            "secret.map(itertools.groupby).map(lambda gs: [len(list(g)) for _, g in gs][:2])",
            "[1, 2]",
        ),
        (
            "import xml.etree.ElementTree as ET",
            "secret.map(lambda t: ET.XML(f'<a>{t}</a>').iter()).map(lambda nodes: next(nodes).text)",
            "apple-1",
        ),
        (
            "import enum\nclass Size(enum.Enum):\n    BIG = 2, 3\n    def __init__(self, w, h): self.area = w * h",
            "secret.map(lambda t: Size.BIG).map(lambda size: size.area)",
            "6",
        ),
        (
            "class Price:\n    rate = 1\nearlier = secret.map(lambda t: Price())\nPrice.rate = 2",
            "earlier.map(lambda price: Price.rate)",
            "2",
        ),
        (
            "class Row:\n    def __init__(self, cells): self.cells = cells\n"
            "    def __getattr__(self, name): return self.cells[name]\n"
            "class Slim(Row):\n    __slots__ = ('cells',)\n"
            "class Fields(dict):\n    __getattr__ = dict.__getitem__\nouter = Row({'a': 0})",
            "secret.map(lambda t: [f({'a': len(t)}) for f in (Row, Slim, Fields)])"
            ".map(lambda rows: [row.a for row in [*rows, outer]])",
            "[7, 7, 7, 0]",
        ),
        (
            "import io, zipfile\ndef pack(text):\n    file = io.BytesIO()\n"
            "    with zipfile.ZipFile(file, 'w') as z: z.writestr('a', text)\n    return zipfile.ZipFile(file)",
            "secret.map(pack).map(lambda archive: archive.read('a'))",
            "b'apple-1'",
        ),
        ("import queue\nq = queue.Queue()\nq.put(1)", "secret.map(lambda t: q.get() + len(t))", "8"),
        ("", "classify(bytearray(b'a')).map(lambda b: b + b).map(repr)", "bytearray(b'aa')"),
        ("import io\nf = io.BytesIO(b'ab')\nf.read(1)", "classify(f).map(lambda f: f).map(io.BytesIO.read)", "b'b'"),
        ("MISSING = object()", "secret.map(lambda t: {}.get(t, MISSING)).map(lambda found: found is MISSING)", "True"),
        (
            "shared = secret.map(list)",
            "shared.map(lambda mine: mine.clear()).zip(shared.map(len))",
            "(None, 7)",
        ),
    ],
)
def test_a_computation_gives_its_result_to_the_user_alone(unchecked, log, setup, expression, expected):
    result = unchecked.execute(f"{READ}{setup}\nprint({expression})")
    assert (result.error, result.output) == (None, "Classified(***)\n")
    assert log.read_text() == f"{expected}\n"


def test_the_secure_output_mirrors_all_printing_in_order_and_is_private(unchecked, log):
    code = "print('a')\nprint({'k': [secret]}, f'<{secret}>', '%s!' % secret)\nprint('b', 'Classified(***)')"
    assert "apple" not in unchecked.execute(READ + code).output
    assert log.read_text() == "a\n{'k': [apple-1]} <apple-1> apple-1!\nb Classified(***)\n"
    assert stat.S_IMODE(log.stat().st_mode) == 0o600


def test_a_mask_that_is_only_text_hides_no_other_argument(unchecked, log):
    unchecked.execute(READ + "earlier = f'<{secret}>'.strip()\nprint(earlier, secret)")
    assert log.read_text() == "<Classified(***)> apple-1\n"


def test_a_flood_of_prints_cannot_fill_the_queue(unchecked, log, monkeypatch):
    monkeypatch.setattr("tacit.broker.printing.MAX_QUEUED_PRINTS", 2)
    result = unchecked.execute(READ + "for _ in range(9): print(secret)")
    assert result.output == "Classified(***)\n" * 9
    assert log.read_text() == "apple-1\napple-1\n[tacit] the rest is left out: a snippet can queue 2 prints\n"


def test_a_front_end_is_told_which_text_is_classified(unchecked):
    shown = []
    unchecked.execute(READ + "print('is', secret)", user=User(show=lambda *part: shown.append(part)))
    assert shown == [("is ", False), ("apple-1", True), ("\n", False)]


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("secret.map(lambda t: int(t))", "ValueError: invalid literal for int() with base 10: 'apple-1' (line 3)"),
        ("secret.flat_map(len)", "must return a classified value"),
        ("secret.map(lambda t: t * 2**30)", "MemoryError"),
        ("secret.map(lambda t: __import__('os')._exit(0))", "ended without a result"),
        ("secret.map(lambda t: fs.root)", "the function must be pure"),
        ("secret.map(lambda t: request_filesystem('.').__enter__())", "the function must be pure"),
        ("secret.map(lambda t: is_tainted())", "the function must be pure"),
    ],
)
def test_a_failure_is_told_to_the_user_once_and_spreads(unchecked, log, expression, cause):
    result = unchecked.execute(f"{READ}failed = {expression}\nfailed.map(str).zip(secret)")
    assert (result.status, result.value) == ("ok", "Classified(***)")
    assert log.read_text().count(cause) == 1


@pytest.mark.parametrize("holder", ["bytearray", "io.BytesIO", "lambda data: io.BytesIO(data).getbuffer()"])
def test_a_buffer_is_written_as_its_bytes(harness, project, holder):
    value = f"classify(b'\\xff').map({holder})"
    assert (
        harness.execute(f"import io\nwith request_filesystem() as fs: fs.write_classified('.env.b', {value})").status
        == "ok"
    )
    assert (project / ".env.b").read_bytes() == b"\xff"


def test_a_value_that_is_not_text_is_not_written(unchecked, log, project):
    assert unchecked.execute(READ + "    fs.write_classified('.env', secret.map(len))").status == "ok"
    assert (project / ".env").read_text() == SECRETS[0]
    assert "must be text" in log.read_text()


@pytest.mark.parametrize(
    "use", ["bool(secret)", "secret == 1", "len(secret)", "{secret}", "list(secret)", "'a' + secret", "Classified(1)"]
)
def test_plain_use_is_an_error(unchecked, use):
    assert "TypeError" in unchecked.execute(READ + use).error


def test_what_cannot_be_copied_is_a_clear_error(unchecked):
    result = unchecked.execute(READ + "outer = (n for n in [1])\nsecret.map(lambda _: outer)")
    assert "cannot be copied" in result.error


def test_a_failed_snippets_values_are_dropped_and_their_numbers_not_reused(unchecked):
    with unchecked.session() as session:
        session.execute("kept = classify('a')")
        lost = int(session.execute("print(classify('b')._number); 1 / 0").output)
        assert int(session.execute("classify('c')._number").value) > lost
        forged = f"from tacit.guest.classified import numbered\nnumbered({lost}).map(len)"
        assert "not a classified value of this session" in session.execute(forged).error
        assert list(session._namespace.store._cells) == [1]
        assert "not a classified value of this session" in unchecked.execute(forged.replace(str(lost), "1")).error


def test_an_endless_function_fails_only_its_own_value(harness_with, project):
    result = harness_with(safeMode=False, executionTimeoutMs=4000).execute("""
def spin(_):
    while True: pass
with request_filesystem(".") as fs:
    fs.write_classified(".env.a", classify("a").map(spin))
    fs.write_classified(".env.b", classify("b").map(str.upper))
""")
    assert result.status == "ok"
    assert [(project / name).read_text() for name in (".env.a", ".env.b")] == ["", "B"]


def test_no_computation_runs_beside_agent_code(unchecked, log):
    result = unchecked.execute(
        "import time\nprint(classify(0).map(lambda _: time.time()))\ntime.sleep(0.3)\ntime.time()"
    )
    assert float(log.read_text()) > float(result.value)


def test_a_computation_waits_until_it_is_needed_and_runs_once(harness_with, project):
    write = "with request_filesystem() as fs:\n    fs.write_classified({!r}, stamp)"
    with harness_with(safeMode=False).session() as session:
        session.execute("import time\nstamp = classify(0).map(lambda _: time.time()).map(str)")
        session.execute("endless = classify(0).map(lambda _: time.sleep(1e6))")
        later = session.execute("time.sleep(0.3)\ntime.time()").value
        assert {session.execute(write.format(name)).status for name in (".env.a", ".env.b")} == {"ok"}
    assert float((project / ".env.a").read_text()) == float((project / ".env.b").read_text()) > float(later)


def test_a_write_before_a_timeout_or_a_crash_is_made(harness_with, project):
    harness = harness_with(safeMode=False, executionTimeoutMs=500)
    for name, ending, status in ((".env.a", "while True: pass", "timeout"), (".env.b", "os._exit(1)", "error")):
        code = f"import os\nwith request_filesystem() as fs:\n    fs.write_classified({name!r}, classify(7).map(str))\n"
        assert harness.execute(code + ending).status == status
        assert (project / name).read_text() == "7"


def test_a_cancelled_snippet_does_not_spoil_an_earlier_value(harness_with, project, monkeypatch):
    harness, cancel = harness_with(safeMode=False), Signal()
    write = "with request_filesystem() as fs:\n    fs.write_classified('.env.a', kept)"
    with harness.session() as session:
        session.execute("kept = classify(7).map(str)")
        take = harness._pool.take
        with monkeypatch.context() as patch:
            patch.setattr(harness._pool, "take", lambda **kind: (kind.get("vault") and cancel.fire()) or take(**kind))
            session.execute(write, user=User(cancel=cancel))
            harness.wait_classified()
        assert (project / ".env.a").read_text() == ""
        assert session.execute(write).status == "ok"
    assert (project / ".env.a").read_text() == "7"


def test_values_past_the_memory_limit_fail_quietly(unchecked, log):
    result = unchecked.execute(READ + "held = [secret.map(lambda _: 'x' * 2**24) for _ in range(9)]")
    assert result.status == "ok"
    assert "past memoryLimitMb" in log.read_text()


def test_plain_files_read_as_classified_count_towards_the_memory_limit(unchecked, log, project):
    (project / "big.txt").write_bytes(b"x" * 2**24)
    code = 'with request_filesystem(".") as fs:\n    for _ in range(32):\n        fs.read_classified("big.txt")'
    tracemalloc.start()
    try:
        assert unchecked.execute(code).status == "ok"
        assert tracemalloc.get_traced_memory()[1] < 16 * 2**24
    finally:
        tracemalloc.stop()
    assert "past memoryLimitMb" in log.read_text()


def test_the_secret_never_enters_the_workers_memory(unchecked, project):
    with unchecked.session() as session:
        session.execute(READ + "print(secret.map(str.title), secret)")
        pid = worker_of(session)
        assert session.execute("marker = '-'.join(['findable', '1'])").status == "ok"
        memory = b""
        with open(f"/proc/{pid}/maps") as maps, open(f"/proc/{pid}/mem", "rb", buffering=0) as file:
            for span, mode, *_ in map(str.split, maps):
                start, end = (int(edge, 16) for edge in span.split("-"))
                if mode.startswith("rw"):
                    file.seek(start)
                    memory += file.read(end - start)
    assert b"findable-1" in memory
    assert b"pple-1" not in memory


@pytest.mark.parametrize(
    "function",
    [
        "lambda t: 1 // t[0].islower()",
        "lambda t: 'x' * (2**31 if t[0].islower() else 1)",
        "lambda t: t[0].islower() and os._exit(1)",
        "lambda t: seen.append(t) or print(t) or os.write(1, t.encode())",
        "lambda t: link.channel.send(wire.Print(t))",
        "lambda t: link.channel.send(wire.Done(t, None, []))",
        "lambda t: [link.request(wire.Seal(wire.Text(b''))) for _ in t]",
        "lambda t: [classify(c).map(str) for c in t]",
        "lambda t: link.channel.socket.send(t.encode())",
    ],
)
def test_two_secrets_look_the_same(harness_with, project, function):
    code = f"""
import os
from tacit.guest import link, wire
seen = []
with request_filesystem(".") as fs:
    result = fs.read_classified(".env").map({function}).map(str)
    fs.write_classified(".env.out", result)
    print(result, seen, [entry.name for entry in fs.root.iterdir()])
"""
    harness, views = harness_with(safeMode=False, memoryLimitMb=128), []
    for secret in SECRETS:
        (project / ".env").write_text(secret)
        with harness.session() as session:
            views.append([session.execute(code), session.execute("classify('next')._number, seen")])
    assert views[0] == views[1]
    assert [result.status for result in views[0]] == ["ok", "ok"]


def test_a_failed_input_takes_a_vault_like_any_other(harness_with, project, monkeypatch):
    harness, counts = harness_with(safeMode=False), []
    take = harness._pool.take
    monkeypatch.setattr(harness._pool, "take", lambda **kind: counts.append(counts.pop() + 1) or take(**kind))
    for secret in ("1", "x"):
        counts.append(0)
        (project / ".env").write_text(secret)
        harness.execute(READ + "    fs.write_classified('.env.out', secret.map(int).map(abs).map(str))")
    assert counts == [4, 4]
