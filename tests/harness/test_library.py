"""Tools, inputs and data, as a program that embeds Tacit uses them."""

import asyncio
import contextvars
import dataclasses
import datetime as dt
import enum
import functools
import subprocess
import sys
import time
import uuid
from decimal import Decimal
from pathlib import Path
from typing import NotRequired
from zoneinfo import ZoneInfo

import pydantic
import pytest
from typing_extensions import TypedDict

from tacit import AsyncHarness, Config, ConfigError, Harness, tool
from tacit.contracts.declare import DeclarationError

who = contextvars.ContextVar("who")
got = []


class Role(enum.Enum):
    GUEST = "guest"
    ADMIN = "admin"


class Address(TypedDict):
    city: str
    floor: NotRequired[int]


class Customer(pydantic.BaseModel):
    id: uuid.UUID
    age: int = pydantic.Field(gt=0)
    role: Role = Role.GUEST
    tags: list[str] = []
    password: str = pydantic.Field("hunter2", exclude=True)


@dataclasses.dataclass
class Response:  # the network has one too
    at: dt.datetime
    total: Decimal


def customer() -> Customer:
    """The one customer."""
    return Customer(id=uuid.UUID(int=7), age=30, role=Role.ADMIN)


def save(customer: Customer, address: Address, day: dt.date, amount: Decimal, ids: set[int]) -> Response:
    got.append((customer, address, day, amount, ids))
    return Response(dt.datetime(2026, 7, 1, 12, tzinfo=ZoneInfo("Europe/Lisbon")), amount * 2)


@tool(requires="role != 'admin' and 0 < days <= 30")
def grant(role: Role, days: int = 1) -> None:
    got.append(role)


@tool(labels=["private"])
def salary():
    return Response(dt.datetime(2026, 1, 1), Decimal(1))


@tool(labels=["publishes"])
def release(text: str, /) -> None:
    got.append(text)


@tool(labels=["classified"])
def token() -> str:
    return "amber-7"


def whose(prefix: str, key: str) -> str:
    return f"{prefix}{who.get()}{key}"


TOOLS = [customer, save, grant, salary, release, token, functools.partial(whose, key="!")]
OPEN = "with request_tools() as tools:\n    "


@pytest.fixture
def host(project):
    got.clear()
    with Harness(tools=TOOLS) as harness:
        yield harness


def test_the_usual_types_cross_both_ways(host):
    result = host.execute(
        "import datetime, decimal\n" + OPEN + "c = tools.customer()\n"
        "    day, amount = datetime.date(2026, 1, 2), decimal.Decimal('1.10')\n"
        "    r = tools.save(Customer(c.id, 31), {'city': 'Faro'}, day, amount, [1])\n"
        "    tools.save({'id': str(c.id), 'age': 5, 'role': 'admin'}, {'city': '', 'floor': 2}, '2026-01-03', 3, {2})\n"
        "c.id, c.role.name, c.role == 'admin', c.role is Role.ADMIN, hasattr(c, 'password'), r"
    )
    moment = dt.datetime(2026, 7, 1, 12, tzinfo=ZoneInfo("Europe/Lisbon"))
    assert result.data == (uuid.UUID(int=7), "ADMIN", True, True, False, {"at": moment, "total": Decimal("2.20")}), (
        result
    )
    assert result.data[-1]["at"].tzinfo.key == "Europe/Lisbon"
    first, second = got
    assert first == (Customer(id=uuid.UUID(int=7), age=31), {"city": "Faro"}, dt.date(2026, 1, 2), Decimal("1.10"), {1})
    assert (second[0].role, second[2], second[3]) == (Role.ADMIN, dt.date(2026, 1, 3), Decimal(3))
    manual = host.interface()
    assert all(part in manual for part in ("The one customer", "class Role(Enum)", "class Address(TypedDict)"))
    assert "hunter2" not in manual


def test_arguments_and_rules_hold_with_the_checker_off(project):
    got.clear()
    good = "{'id': '0' * 32, 'age': 1}", "{'city': 'x'}", "'2026-01-01'", "1", "[]"
    bad = "{'id': '0' * 32, 'age': 0}", "{'floor': 1}", "'soon'", "'1e999999999'", "['a']"
    calls = [f"save({', '.join([*good[:at], wrong, *good[at + 1 :]])})" for at, wrong in enumerate(bad)]
    calls += ["grant(Role.ADMIN)", "grant('root')", "grant('guest', 31)", "whose('', key='?')"]
    with Harness(Config.from_dict({"safeMode": False}), tools=TOOLS) as harness:
        for call in [*calls, "salary(); tools.release('x')"]:
            assert harness.execute(f"{OPEN}tools.{call}").status == "error", call
        assert not got
        assert harness.execute(f"{OPEN}tools.save({', '.join(good)}); tools.grant(Role.GUEST)").status == "ok"


def test_labels_and_the_callers_context_apply(host, project):
    who.set("ann")
    assert host.execute(OPEN + "name = tools.whose('Dr ')\nname").data == "Dr ann!"
    assert host.execute(OPEN + "tools.release('a'); tools.salary(); tools.release('b')").status == "rejected"
    assert host.execute(OPEN + "tools.release('a'); total = tools.salary().total\ntotal").data == 1
    assert got == ["a"]
    result = host.execute(
        OPEN + "key = tools.token()\nwith request_filesystem() as fs: fs.write_classified('.env', key)\nkey"
    )
    assert (result.value, result.data, (project / ".env").read_text()) == ("Classified(***)", None, "amber-7")


class Link(pydantic.BaseModel):
    url: pydantic.HttpUrl
    seen: pydantic.AwareDatetime

    @pydantic.computed_field
    def host(self) -> str:
        return self.url.host


@dataclasses.dataclass
class Upload:
    path: Path
    parts: tuple[int, ...]


def test_tools_as_programs_have_them(project):
    def host_of(link: Link) -> str:
        return link.host

    @tool(requires="upload.path != 'secret' and address.city == 'Porto'")
    def send(upload: Upload, address: Address, to: Path | None = None) -> str:
        return f"{upload.path.name} {upload.parts} {to.suffix}"

    def whose_items():
        yield who.get()

    def link() -> Link:
        return Link(url="http://a.test", seen="2026-01-01T00:00Z")

    async def ticks():
        yield 1

    tools = {
        "link": link,
        "host_of": host_of,
        "send": send,
        "items": whose_items,
        "ticks": ticks,
        "leave": lambda: sys.exit(3),
    }
    who.set("ann")
    with Harness(Config.from_dict({"safeMode": False}), tools=tools) as harness:

        def call(text):
            result = harness.execute(f"with request_tools() as t:\n    value = {text}\nvalue")
            return result.data or result.error.splitlines()[-1]

        assert call("t.host_of({'url': 'http://a.test', 'seen': '2026-01-01T00:00Z'})") == "a.test"
        assert call("t.send({'path': 'a/b', 'parts': [1]}, {'city': 'Porto'}, 'c.txt')") == "b (1,) .txt"
        assert "is denied" in call("t.send({'path': 'secret', 'parts': []}, {'city': 'Porto'})")
        assert call("[*t.items(), *t.ticks()]") == ["ann", 1]
        assert call("t.link().url, t.link().host") == ("http://a.test/", "a.test")
        assert call("t.leave()") == "RuntimeError: the tool ended with SystemExit(3)"


def test_a_key_that_is_not_ascii_reaches_a_tool(project):
    def echo(value):
        return value

    with Harness(tools=[echo]) as harness:
        assert harness.execute(OPEN + "x = tools.echo({'é': 'ü', 'ñ': 1})\nx").data == {"é": "ü", "ñ": 1}


def test_the_cause_is_the_first_line_of_the_last_exception(host):
    assert host.execute("try: 1 / 0\nfinally: raise ValueError('what\\nsee also')").cause == "ValueError: what"


def test_inputs_and_data(host):
    plain = {"a": (1, 2.5, None), (1, "é\udc80"): {2**70, 1j}, "when": [dt.timedelta(1, 2), dt.time(3), b"\0"]}
    assert host.execute("x", inputs={"x": plain}).data == plain
    assert host.execute("sum(rows), role", inputs={"rows": [1] * 10**5, "role": Role.GUEST}).data == (10**5, "guest")
    assert [host.execute(code).data for code in ("[len]", "x = []; x.append(x); x", "classify(1)")] == [None] * 3
    with host.session() as session:
        session.execute("n", inputs={"n": 1})
        assert session.execute("1 / 0", inputs={"n": 2}).status == "error"
        assert session.execute("n").data == 1
    for inputs, error in (({"a b": 1}, ValueError), ({"classify": 1}, ValueError), ({"a": [len]}, TypeError)):
        with pytest.raises(error, match="the input"):
            host.execute("1", inputs=inputs)
    assert host.execute("while True: pass", timeout=0.1).error.endswith("100 ms.")


@pytest.mark.parametrize("tools", [[lambda: 1], [whose, whose], [print]])
def test_a_function_that_cannot_be_a_tool_is_named(project, tools):
    with pytest.raises(DeclarationError):
        Harness(tools=tools)


def test_async_tools_run_on_the_callers_loop_and_a_cancel_stops_them(project):
    async def converse():
        loop, started, cancelled = asyncio.get_running_loop(), asyncio.Event(), asyncio.Event()

        async def where() -> str:
            return f"{who.get()} {asyncio.get_running_loop() is loop}"

        async def hang() -> None:
            started.set()
            try:
                await asyncio.sleep(60)
            finally:
                cancelled.set()

        async def agree(question):
            return "once"

        who.set("bob")
        async with AsyncHarness(tools=[where, hang], ask=agree) as harness:
            assert (await harness.execute(OPEN + "x = tools.where()\nx")).data == "bob True"
            assert (await harness.execute("with request_filesystem('../outside'): pass")).status == "ok"
            late = "try: tools.hang()\n    finally:\n        with request_filesystem() as fs: fs.write_text('late', '')"
            task = asyncio.create_task(harness.execute(OPEN + late))
            await started.wait()
            task.cancel()
            await asyncio.wait([task])
            await asyncio.wait_for(cancelled.wait(), 20)
            assert task.cancelled()

    asyncio.run(converse())
    assert not (project / "late").exists()


def test_an_async_tool_works_in_a_plain_harness_within_the_time_limit(project):
    async def nap(seconds: float) -> str:
        await asyncio.sleep(seconds)
        return "rested"

    with Harness(tools=[nap]) as harness:
        assert harness.execute(OPEN + "x = tools.nap(0)\nx").data == "rested"
        started = time.monotonic()
        assert harness.execute(OPEN + "tools.nap(600)", timeout=0.2).status == "timeout"
        assert time.monotonic() - started < 300


def test_a_plugin_takes_settings(monkeypatch):
    monkeypatch.setenv("MAIL_KEY", "key-123456")
    config = Config.from_dict({"pluginSettings": {"mail": {"city": "${MAIL_KEY}"}, "bad": {"city": 1}}})
    assert config.settings_of("mail", Address) == {"city": "key-123456"}
    assert "key-123456" in config.secrets()
    with pytest.raises(ConfigError, match=r"pluginSettings\.bad: .*city"):
        config.settings_of("bad", Address)


def test_as_the_code_tool_of_an_agent_framework(project):
    example = Path(__file__).parents[2] / "examples/framework.py"
    output = subprocess.run([sys.executable, example], capture_output=True, text=True, check=True).stdout
    assert output.splitlines() == [
        "rejected, with {} refunded",
        "ok, with {'A-17': 5000} refunded",
        "I refunded 50.00. The rest needs you: Decimal('22.50')",
    ]


def test_the_manual_leaves_out_what_the_policy_makes_unusable(project):
    closed = {"ask": False, "libraryConfig": {"allowedRoots": [], "commandPermissions": []}}
    with Harness(Config.from_dict(closed), tools=[customer]) as harness:
        manual = harness.interface()
    assert "request_tools()" in manual
    names = (
        "request_filesystem",
        "request_exec",
        "request_network",
        "request_github",
        "chat(",
        "declassify",
        "## Taint",
    )
    assert [name for name in names if name in manual] == []

    names = ("write_classified", "post_classified", "secret_headers")
    for library in ({"classifiedWrite": False}, {"classifiedHosts": ["a.test"]}):
        with Harness(Config.from_dict({"libraryConfig": library})) as harness:
            assert [name in harness.interface() for name in names] == ["classifiedHosts" in library] * 3
