"""What pages cannot say: what the prover loads, its limits, and the conversation's present state."""

import enum
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tacit import Harness, tool
from tacit.checker import Facts
from tacit.checker.proofs.logic import solver
from tacit.checker.proofs.state import machine

GITHUB = {"github": {"token": "t"}, "networkPermissions": ["*"]}
DIVIDE = "import random\ndef divide(x: int, y: Annotated[int, Where(lambda y: y != 0)]): ...\n"
LOADED = """\
import sys
from tacit import Config, Harness
config = Config.from_dict({"libraryConfig": {"github": {"token": "t"}, "networkPermissions": ["*"]}})
result = Harness(config).check(sys.argv[1])
print(result.status, *(name in sys.modules for name in ("tacit.checker.proofs.analysis", "z3")))
"""
FILES_AND_HOSTS = """\
with request_filesystem(".") as fs, request_network(["example.com"]) as net:
    net.post("https://example.com/", fs.read_text("a.txt"))
"""
TRIAGE = """\
gh = request_github()
site = gh.public_repo("acme/site")
for issue in gh.issues(site):
    gh.comment(site, issue.number, "Thanks")
if gh.pulls(site):
    gh.close()
"""


@pytest.mark.parametrize(
    ("code", "status", "machinery", "z3"),
    [
        ("def f(n: int) -> int:\n    return 1 // n\nf(2)", "ok", False, False),
        (FILES_AND_HOSTS, "ok", False, False),
        (DIVIDE + "divide(4, 2)", "ok", True, False),
        (DIVIDE + "divide(4, 0)", "rejected", True, False),
        (TRIAGE + "else:\n    gh.close()", "ok", True, False),
        (TRIAGE, "rejected", True, False),
        (DIVIDE + "n = random.randint(-5, 5)\nif n > 2:\n    divide(4, n - 1)", "ok", True, True),
    ],
)
def test_only_what_a_snippet_needs_is_loaded(project, code, status, machinery, z3):
    done = subprocess.run([sys.executable, "-c", LOADED, code], capture_output=True, text=True, check=True)
    assert done.stdout.split() == [status, str(machinery), str(z3)]


def pigeons(count):
    """True, but beyond any solver: so many numbers cannot all differ and be below their count."""
    names = [f"p{number}" for number in range(count)]
    distinct = " and ".join(f"{one} != {other}" for at, one in enumerate(names) for other in names[:at])
    drawn = "".join(f"{name} = random.randint(1, {count - 1})\n" for name in names)
    return f"{DIVIDE}{drawn}if {distinct}:\n    divide(1, 0)"


def test_a_proof_that_runs_out_of_resources_is_a_rejection(harness):
    assert harness.check(pigeons(4)).status == "ok"
    (diagnostic,) = harness.check(pigeons(13)).diagnostics
    assert diagnostic.code == "refinement"
    assert "ran out of resources" in diagnostic.message


def test_a_long_plan_stays_within_the_budget(harness):
    guarded = "".join(f"n{k} = random.randint(-9, 9)\nif n{k} > 0:\n    divide(1, n{k})\n" for k in range(200))
    assert harness.check(DIVIDE + guarded).status == "ok"


def test_the_budget_covers_all_of_a_check(harness, monkeypatch):
    code = DIVIDE + "n = random.randint(1, 9)\n" + "divide(1, n - 10)\n" * 30
    assert harness.check(code).status == "ok"
    monkeypatch.setattr(solver, "CHECK_RLIMIT", 10_000)
    assert "ran out of resources" in harness.check(code).diagnostics[0].message


def test_too_many_steps_reject_only_code_that_owes_a_proof(harness, monkeypatch):
    monkeypatch.setattr(machine, "MAX_STEPS", 200)
    long = "n = 1\n" * 200 + "n = 0\n"
    with harness.session() as session:
        assert session.execute(DIVIDE + "n = 5").status == "ok"
        assert [each.code for each in session.check(long + "divide(1, 1)").diagnostics] == ["limit"]
        assert session.execute(long).status == "ok"
        assert [each.code for each in session.check("divide(1, n)").diagnostics] == ["refinement"]


def test_verdicts_repeat_across_threads(harness):
    code = DIVIDE + "n = random.randint(0, 99)\nwhile n > 3:\n    n -= 7\n    divide(1, n + 2)"
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(harness.check, [code] * 8))
    assert "n + 2 = 0" in results[0].diagnostics[0].message
    assert all(result == results[0] for result in results)


def test_a_long_session_keeps_what_is_live_and_no_more(harness):
    facts = Facts()
    opening = DIVIDE + "k = random.randint(-9, 9)\nassert k > 3\nrows = {'a': [1]}"
    for code in (opening, *["junk = [[n] for n in range(20)]"] * 60):
        facts = harness._gate.check(code, facts, {}).facts
    assert facts.proofs.backlog.session.size < 1000
    assert not harness._gate.check("divide(1, k - 3), divide(1, len(rows['a']))", facts, {}).diagnostics
    assert harness._gate.check("divide(1, k - 4)", facts, {}).diagnostics


def test_values_from_before_the_first_where_are_known(harness):
    with harness.session() as session:
        for code in ("n = 5\ndef less():\n    global n\n    n -= 1", "less()", DIVIDE):
            assert session.execute(code).status == "ok"
        assert session.check("divide(1, n - 5)").status == "ok"
        assert session.check("divide(1, n - 4)").status == "rejected"


def test_a_tainted_conversation_is_told_why_and_what_is_left(harness_with):
    harness = harness_with(libraryConfig=GITHUB)
    write = "with request_github() as gh:\n    gh.comment(gh.{}_repo('acme/site'), 1, 'Hello')"
    assert harness.check(write.format("public")).status == "ok"
    assert harness.check(FILES_AND_HOSTS).status == "ok"
    harness._conversation.raise_flag("is_tainted", "reading hr/pay.txt")
    for code in (write.format("public"), FILES_AND_HOSTS):
        (diagnostic,) = harness.check(code).diagnostics
        assert diagnostic.code == "tainted"
        assert "reading hr/pay.txt" in diagnostic.message
        assert "private" in diagnostic.help
    assert harness.check(write.format("private")).status == "ok"
    assert harness.check(FILES_AND_HOSTS.replace("net.post", "is_tainted() or net.post")).status == "ok"


@pytest.mark.parametrize(
    ("start", "step"),
    [
        ("str(random.random())", "x + x"),
        ("'ab'", "f'{x}-{x}'"),
        ("random.randint(1, 9)", "x + x"),
        ("random.random()", "x * x"),
        ("1", "(x, x)"),
        ("[1]", "x + x"),
        ("[1]", "zip(x, x)"),
        ("'a'", "x + x if x.endswith('/') else x + '/' + x"),
        ("'a'; import os", "os.path.join(x, x)"),
        ("int", "x | x"),
        ("1; from pathlib import Path; seed = Path('a')", "Path(x, x)"),
    ],
)
def test_a_value_that_doubles_on_every_line_stays_small(harness, start, step):
    """Without a bound on its size, this test does not end."""
    doubling = f"x = {step}\n" * 60
    code = f"{DIVIDE}seed = {start}\nx = seed\n{doubling}y, x = x, seed\n{doubling}print(x == y, repr(x))\n"
    assert harness.check(code + "divide(1, 2)").status == "ok"
    assert harness.check(code + "divide(1, 0)").status == "rejected"


def test_work_on_formulas_is_limited_though_the_steps_are_few(harness, monkeypatch):
    """Each line doubles the ways in which an item can be in the list. Without the limit, this test does not end."""
    monkeypatch.setattr("tacit.checker.proofs.logic.budget.MAX_WORK", 100_000)
    doubling = "if random.random() < 0.5: x = [n for n in x if n != 1]\n" * 40
    result = harness.check(f"{DIVIDE}x = random.sample(range(9), 3)\n{doubling}divide(1, len(x))")
    assert [diagnostic.code for diagnostic in result.diagnostics] == ["limit"]
    assert harness.check(DIVIDE + "divide(1, 2)").status == "ok"


def test_a_doubled_text_is_still_known_not_to_be_empty(harness):
    assert harness.check(DIVIDE + "s = 'a'\n" + "s = s + s\n" * 40 + "divide(1, len(s))").status == "ok"


def test_a_member_of_a_hosts_enum_is_its_value():
    State = enum.Enum("State", {"OPEN": "open", "DONE": "done"})

    @tool(requires="state != 'done'")
    def move(state: State): ...

    with Harness(tools=[move]) as harness:
        found = [harness.check(f"with request_tools() as t: t.move(State.{name})") for name in ("OPEN", "DONE")]
    assert [each.status for each in found] == ["ok", "rejected"]
