"""What a verdict carries besides diagnostics: facts, effects, grants, and the calls for the second pass."""

import ast
import enum
from typing import Literal

from tacit import Harness, checker
from tacit.capabilities.filesystem import FileSystem
from tacit.checker.reach.state.slots import ITEMS
from tacit.contracts.capability import Capability
from tacit.contracts.declare import Catalog
from tacit.contracts.forecast import UNKNOWN, Forecast, Grant, Prefix, Refusal

FILES = Catalog([FileSystem]).api
WORLD = checker.World(FILES, lambda use: Forecast())
STEP = """
def size(entry):
    return {"size": entry.size(), "tags": [entry.name], "entry": entry}
with request_filesystem(".") as fs:
    for entry in fs.root.iterdir():
        log.append(size(entry))
total = sum(row["size"] for row in log)
"""


def after(*snippets, facts=None):
    facts = facts or checker.Facts()
    for snippet in snippets:
        verdict = checker.check_or_crash(snippet, WORLD, facts)
        assert verdict.diagnostics == ()
        facts = verdict.facts
    return facts


def codes(snippet, facts, world=WORLD):
    return [each.code for each in checker.check_or_crash(snippet, world, facts).diagnostics]


def test_facts_are_never_changed():
    before = after("kept = [1]")
    later = after('with request_filesystem(".") as fs:\n    kept[0] = fs.root', facts=before)
    assert codes("kept[0].name", later) == ["escape"]
    assert codes("kept[0].name", before) == []
    assert codes("fs", before) == ["unknown-name"]


def test_facts_stay_small_in_a_long_session_and_forget_nothing():
    facts, sizes = after("log = []"), []
    for _ in range(300):
        facts = after(STEP, facts=facts)
        sizes.append(len(facts.reach))
    assert max(sizes[150:]) <= 1.2 * max(sizes[:150])
    assert len(facts.reach.store().get(*facts.reach.value("log"), ITEMS)) <= 8
    assert codes('log[0]["entry"].name', facts) == ["escape"]
    assert codes('log[0]["tags"][0].upper()', facts) == []


def test_policy_is_told_the_literals_and_how_each_handle_was_made():
    uses = []
    world = checker.World(FILES, lambda use: uses.append(use) or Forecast(effects=(use.operation,) * (not use.owner)))
    code = """
folder = "src"
for _ in range(2):
    with request_filesystem(folder) as fs:
        fs.access(f"{folder}/{len(folder)}").write_text(str(fs))
"""
    assert checker.check_or_crash(code, world, checker.Facts()).effects == ("request_filesystem",)
    request, access, write = uses[:3]
    assert request.arguments == {"root": "src", "read_only": False}
    assert (access.receiver, access.arguments) == (request, {"path": Prefix("src/")})
    assert (write.receiver, write.arguments["text"]) == (access, UNKNOWN)


def test_grants_are_offered_only_if_they_would_lift_every_diagnostic():
    def foresee(use):
        root = use.arguments.get("root")
        grant = Grant("root", root, "") if root != "/never" else None
        return Forecast(refusals=(Refusal(f"not {root}", "", grant),) if root else ())

    def targets(*roots, then=""):
        code = "".join(f"with request_filesystem({root!r}) as fs: pass\n" for root in roots) + then
        return [grant.target for grant in checker.check(code, checker.World(FILES, foresee), checker.Facts()).grants]

    assert targets("/a", "/b", "/a") == ["/a", "/b"]
    assert targets("/a", "/never") == []
    assert targets("/a", then="fs.root") == []


class Mail(Capability, request="request_service"):
    def __init__(self, context, name: Literal["mail"]) -> None: ...
    def send(self, text: str) -> None: ...


class Clock(Capability, request="request_service"):
    def __init__(self, context, name: Literal["clock"]) -> None: ...
    def now(self) -> float: ...


def test_a_request_selects_its_handle_by_its_first_argument():
    world = checker.World(Catalog([Mail, Clock]).api, lambda use: Forecast())

    def use(name, call):
        return codes(f"with request_service({name}) as service:\n    service.{call}", checker.Facts(), world)

    assert use("'mail'", "send('hello')") == use("'clock'", "now()") == use("str(1)", "now()") == []
    assert use("'mail'", "now()") == ["unknown-name"]
    assert use("'post'", "now()") == ["bad-call"]


def test_the_second_pass_learns_what_each_call_may_run(monkeypatch):
    facts = after("def earlier(entry):\n    return entry.size()\nclass Box:\n    def __init__(self): pass")
    seen = []
    monkeypatch.setattr(checker, "prove", lambda scopes, world, calls, facts: (seen.append(calls) or [], None))
    after('with request_filesystem(".") as fs:\n    Box(), sorted([fs.root], key=earlier)', facts=facts)
    (calls,) = seen

    def names(table):
        return {ast.unparse(node): {target.name for target in targets} for node, targets in table.items()}

    assert names(calls.direct) == {
        "request_filesystem('.')": {"request_filesystem"},
        "Box()": {"__init__"},
        "entry.size()": {"size"},
    }
    assert names(calls.indirect) == {"fs.root": {"root"}, "sorted([fs.root], key=earlier)": {"earlier"}}
    assert [ast.unparse(node.func) for node in calls.open] == ["sorted"]


def test_inputs_replace_what_their_names_held_and_small_ones_are_known():
    positive = "def positive(n: Annotated[int, Where(lambda n: n > 0)]): ..."
    facts = after(positive, 'with request_filesystem(".") as fs:\n    n = rows = fs.root')

    def check(code, **inputs):
        return checker.check(code, WORLD, facts, inputs)

    assert check("positive(n), positive(rows['a'][0]), rows.keys()", n=1, rows={"a": [2]}).diagnostics == ()
    assert [each.code for each in check("positive(n)", n=0).diagnostics] == ["refinement"]
    assert [each.code for each in check("classify(1).map(rows.append)", rows=[0] * 99).diagnostics] == ["impure"]
    assert check("missing", fresh=1).facts is facts
    assert codes("fresh", check("1", fresh=object()).facts) == []


def test_an_enum_parameter_takes_a_value_or_a_combination_of_flags():
    class Status(enum.Enum):
        OPEN = "open"

    class Rights(enum.IntFlag):
        READ, WRITE = 1, 2

    def grant(status: Status, rights: Rights, flags: int = 0) -> None: ...

    def found(arguments):
        code = f"import re\nwith request_tools() as tools:\n    tools.grant({arguments})"
        return [each.code for each in harness.check(code).diagnostics]

    with Harness(tools=[grant]) as harness:
        assert found("'open', Rights.READ | Rights.WRITE, re.I | re.M") == []
        assert found("'shut', Rights.READ") == ["bad-call"]
        assert found("Status.OPEN, [Rights.READ]") == ["bad-call"]
