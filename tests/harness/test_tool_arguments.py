"""What a tool receives is what the plan passed, and its rules read the same."""

import dataclasses
import datetime as dt
import enum
import uuid
from decimal import Decimal
from pathlib import Path
from typing import Annotated

import pydantic
import pytest

from tacit import Config, Harness, tool

OPEN = "with request_tools() as tools:\n    "


class Role(enum.Enum):
    GUEST = "guest"
    ADMIN = "admin"


@dataclasses.dataclass
class Charge:
    cents: int


@dataclasses.dataclass
class Refund:
    cents: int


class Tip(Charge):
    pass


class Small(pydantic.BaseModel):
    cents: int = pydantic.Field(lt=10)


@pytest.fixture
def call_with(project):
    def call(tools, text):
        with Harness(Config.from_dict({"safeMode": False}), tools=tools) as harness:
            result = harness.execute(f"with request_tools() as t:\n    value = {text}\nvalue")
        return result.error or result.data

    return call


def test_an_argument_keeps_its_class_beside_others_that_look_the_same(call_with):
    def book(one: dict | Charge | Refund | Tip | str | Role, many: list[Charge] | list[Refund] = ()):
        return [type(each).__name__ for each in (one, *many)]

    def charge(one: Charge, other: Small | Refund | None = None):
        return type(one).__name__, type(other).__name__

    def call(text):
        return call_with([book, charge], text)

    assert call("t.book(Refund(1), [Refund(1)])") == ["Refund", "Refund"]
    assert call("t.book(Role.GUEST) + t.book('guest') + t.book({'cents': 1})") == ["Role", "str", "dict"]
    assert call("t.book(Tip(1))") == ["Tip"]
    assert call("t.charge(Charge(1), {'cents': 99})") == ("Charge", "Refund")
    assert "one must be Charge, not Tip" in call("t.charge(Tip(1))")
    assert "one must be Charge, not Refund" in call("t.charge(Refund(1))")
    assert "Charge has no 'cent', only cents" in call("t.charge({'cent': 1})")
    assert "Charge needs cents" in call("t.charge({})")


@pytest.mark.parametrize(
    ("annotation", "spelling"),
    [
        (Annotated[str, pydantic.StringConstraints(to_lower=True)], "ADMIN"),
        (Path, "./admin"),
        (pydantic.SecretStr, "admin"),
    ],
)
def test_a_rule_judges_what_the_tool_will_get(call_with, annotation, spelling):
    @tool(requires="name != 'admin'")
    def remove(name: annotation):
        return "removed"

    assert call_with([remove], "t.remove('guest')") == "removed"
    assert "is denied" in call_with([remove], f"t.remove({spelling!r})")


def test_paths_arrive_wherever_they_are_declared_and_text_stays_text(call_with):
    def copy(source: Path | str, names: dict[tuple[int, Path], set[Path]], other):
        return (source, names, other) == ("http://a//b/", {(1, Path("a")): {Path("b")}}, {(1, "é"): 2})

    assert call_with([copy], "t.copy('http://a//b/', {(1, 'a'): {'b'}}, {(1, 'é'): 2})") is True


def test_what_pydantic_says_of_a_parameter_applies(call_with):
    def fetch(
        url: pydantic.HttpUrl,
        tries: int = pydantic.Field(3, le=5, description="how often to try"),
        sizes: list[pydantic.PositiveInt] = pydantic.Field(),  # noqa: B008
        tags: Annotated[list[str], pydantic.AfterValidator(sorted)] = pydantic.Field(default_factory=list),  # noqa: B008
    ):
        return url.host, tries, sizes, tags

    def call(arguments):
        return call_with([fetch], f"t.fetch('http://a.test', {arguments})")

    assert call("sizes=[1]") == ("a.test", 3, [1], [])
    assert call("5, sizes=[], tags=['b', 'a']") == ("a.test", 5, [], ["a", "b"])
    assert "less than or equal to 5" in call("6, sizes=[]")
    assert "greater than 0" in call("sizes=[0]")
    assert "missing the argument 'sizes'" in call("")
    with Harness(tools=[fetch]) as harness:
        assert "tries: how often to try" in harness.interface()


class Rate(enum.Enum):
    LOW = 0.5


class Strict(pydantic.BaseModel, strict=True):
    parts: tuple[Path, ...] = pydantic.Field(description="what to pack")
    rate: Rate = Rate.LOW


def test_a_strict_model_takes_what_its_fields_cross_as(call_with):
    def pack(given: Strict) -> Strict:
        return given

    assert call_with([pack], "(lambda it: (it.parts[0], it.rate == 0.5))(t.pack(Strict(['a'])))") == ("a", True)
    with Harness(tools=[pack]) as harness:
        assert "parts: what to pack" in harness.interface()


ADMIN = "aaaaaaaa-0000-0000-0000-000000000000"


@dataclasses.dataclass
class Entry:
    owner: uuid.UUID | None = None
    day: dt.date | None = None
    price: Decimal | None = None
    ratio: float = 0
    roles: tuple[Role, ...] = ()
    files: tuple[Path, ...] = ()


@pytest.mark.parametrize(
    ("rule", "allowed", "denied"),
    [
        (f"e.owner != '{ADMIN}'", f"owner='b{ADMIN[1:]}'", f"owner='{ADMIN.upper()}'"),
        (f"e.owner not in ['{ADMIN}']", f"owner='b{ADMIN[1:]}'", f"owner='{ADMIN}'"),
        ("e.day != '2026-12-25'", "day='2026-12-24'", "day='20261225'"),
        ("e.day >= '2026-01-01'", "day='2026-01-01'", "day='2025-12-31'"),
        ("e.price != 0.1", "price='0.2'", "price='0.10'"),
        ("e.price * 2 <= 99.98", "price='49.99'", "price='50'"),
        ("not e.ratio > 1", "ratio=1", "ratio=float('nan')"),
        ("'admin' not in e.roles", "roles=['guest']", "roles=['admin']"),
        ("'key' not in e.files", "files=['a']", "files=['./key']"),
    ],
)
def test_a_rule_spells_values_as_literals_and_holds_with_the_checker_off(call_with, rule, allowed, denied):
    @tool(requires=rule)
    def save(e: Entry):
        return "saved"

    assert call_with([save], f"t.save(Entry({allowed}))") == "saved"
    assert "is denied" in call_with([save], f"t.save(Entry({denied}))")


class Letter(pydantic.BaseModel):
    to: list[str]
    pages: int = 1
    role: Role = Role.GUEST


@pytest.mark.parametrize(
    ("plan", "status"),
    [
        ("tools.post(Letter(['a@acme.org']))", "ok"),
        ("[tools.post(Letter(to=[], pages=n, role=Role.GUEST)) for n in range(5)]", "ok"),
        ("[tools.post(Letter(to=[], pages=n)) for n in range(6)]", "rejected"),
        ("tools.post(Letter(['a@other.org']))", "rejected"),
        ("tools.post(Letter([], 1, 'admin'))", "rejected"),
        ("x = Letter([]); x.to.append('a@other.org'); tools.post(x)", "rejected"),
        ("to = []; x = Letter(to); to.append('a@other.org'); tools.post(x)", "rejected"),
        ("x = tools.draft(); x.role == 'guest' and tools.post(Letter([], role=x.role))", "ok"),
        ("x = tools.draft(); x.role is Role.GUEST and tools.post(Letter([], role=x.role))", "ok"),
        ("x = tools.draft(); x.role.value == 'guest' and tools.post(Letter([], role=x.role))", "ok"),
        ("x = tools.draft(); x.role == 'guest' and tools.post(Letter([], 9))", "rejected"),
        ("x = tools.draft(); tools.post(Letter([], role=x.role))", "rejected"),
    ],
)
def test_the_prover_reads_the_records_that_a_plan_makes_and_their_enums(project, plan, status):
    @tool(requires="all(each.endswith('@acme.org') for each in it.to) and it.pages < 5 and it.role == 'guest'")
    def post(it: Letter): ...

    def draft() -> Letter:
        return Letter(to=[])

    with Harness(tools=[post, draft]) as harness:
        result = harness.execute(OPEN + plan)
    assert (result.status, {each.code for each in result.diagnostics} - {"refinement"}) == (status, set())
