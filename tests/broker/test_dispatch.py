"""What the broker does for any capability, from its declaration alone, with the checker off."""

from pathlib import Path

import pytest

PLUGIN = str(Path(__file__).with_name("sample_plugin.py"))


@pytest.fixture
def run(harness_with):
    harness = harness_with(safeMode=False, plugins=[PLUGIN], libraryConfig={"llm": LLM})
    return lambda *lines: harness.execute("\n    ".join(["with request_bank() as bank:", *lines]))


LLM = {"baseUrl": "http://127.0.0.1:9/v1", "apiKey": "configured-key", "model": "m"}


@pytest.fixture
def events(project):
    return lambda: (project / "events.txt").read_text().splitlines()


def test_habitual_values_are_simplified(run):
    result = run(
        "import pathlib, collections",
        "print(bank.echo(collections.Counter('a'), count=2**70, names=(p for p in [pathlib.PurePath('a/b')])))",
    )
    assert result.output == f"({{'a': 1}}, {2**70}, ['a/b'])\n"


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ("echo(count='1')", "count must be int, not str"),
        ("echo(names='ab')", "names must be list[str] | None, not str"),
        ("echo(names=[1])", "but it holds a int"),
        ("echo({'k': [classify('v')]})", "a classified value cannot go there"),
        ("echo(bank)", "not Bank"),
        ("echo(object())", "cannot be passed"),
        ("echo(1, 2)", "takes 1 positional"),
        ("echo(1, value=2)", "multiple values"),
        ("echo(other=1)", "unexpected keyword argument 'other'"),
        ("pay()", "missing the argument 'amount'"),
        ("shout('plain')", "wrap it with classify"),
        ("read({'name': 1, 'private': False})", "must be Account"),
    ],
)
def test_a_bad_call_is_a_type_error(run, call, cause):
    last = run(f"bank.{call}").error.splitlines()[-1]
    assert last.startswith("TypeError")
    assert cause in last


@pytest.mark.parametrize("amount", ["0", "501", "float('nan')"])
def test_a_precondition_is_enforced(run, events, amount):
    assert "requires `0 < amount <= 500`" in run("bank.pay(1.5)", f"bank.pay({amount})").error
    assert events() == ["paid 1.5", "bank released, failed=True"]


def test_a_result_that_breaks_its_postcondition_is_withheld(run):
    result = run("print(bank.promise(1))", "print(bank.promise(0))")
    assert (result.output, "result > 0" in result.error) == ("1\n", True)


def test_state_is_kept_for_each_handle(run, events):
    result = run("a, b = bank.ticket(), bank.ticket()", "a.punch(); a.punch(); b.punch(); a.punch()")
    assert "Take a new ticket." in result.error
    assert events().count("punch") == 3


def test_a_linear_handle_ends_once(run, events):
    assert "after its scope has ended" in run("t = bank.ticket()", "t.hand_in()", "t.hand_in()").error
    assert events() == ["handed in", "ticket released, failed=False", "bank released, failed=True"]
    assert "ended twice" in run("with bank.ticket() as t: t.hand_in()").error


def test_what_came_from_a_scope_ends_with_it(run, events):
    assert "after its scope has ended" in run("t = bank.ticket()\nt.punch()").error
    assert events() == ["ticket released, failed=True", "bank released, failed=False"]


def test_a_scope_is_released_when_its_worker_dies(run, events):
    run("import os; os._exit(1)")
    assert events() == ["bank released, failed=True"]


@pytest.mark.parametrize(("name", "taints"), [("open", False), ("closed", True), ("unknown", True)])
def test_a_forged_record_cannot_avoid_the_taint(run, name, taints):
    assert run(f"bank.read(Account({name!r}, False))", "print(is_tainted())").output == f"{taints}\n"


@pytest.mark.parametrize(("name", "status"), [("open", "error"), ("closed", "ok"), ("unknown", "error")])
def test_a_forged_record_cannot_publish(run, name, status):
    run("bank.read(Account('closed', True))")
    result = run(f"bank.write(Account({name!r}, True))")
    assert result.status == status
    assert status == "ok" or "tainted by Bank.read(Account(name='closed'" in result.error


def test_an_iterator_streams_then_raises_and_dies_with_its_scope(run):
    result = run("total = 0", "try:", "    for n in bank.count(5000): total += 1", "except Overdrawn: print(total)")
    assert result.output == "5000\n"
    assert "after its scope has ended" in run("items = bank.count(3)\nnext(items)").error
    assert run("for _ in range(300): next(bank.count(5000))").status == "ok"


def test_exceptions_arrive_as_themselves(run):
    result = run(
        "import re",
        "for how in ('own', 'regex', 'a.txt'):",
        "    try: bank.fail(how)",
        "    except Overdrawn as e: print(isinstance(e, ValueError), e.short, e)",
        "    except re.error as e: print(e.pos)",
        "    except FileNotFoundError as e: print(e.errno, e.filename)",
    )
    assert result.output == "True 3 short by 3\n0\n2 a.txt\n"


def test_a_configured_secret_is_blanked_in_an_error(run):
    assert run("bank.fail('configured' + '-key')").error.endswith("Gone: '***'")


def test_the_time_limit_holds_while_an_operation_hangs(harness_with):
    harness = harness_with(safeMode=False, plugins=[PLUGIN], executionTimeoutMs=1000)
    with harness.session() as session:
        session.execute("kept = 7")
        assert session.execute("with request_bank() as bank:\n    bank.hang()").status == "timeout"
        assert session.execute("kept").value == "7"


def test_a_reply_waits_for_a_sink_and_skips_a_failed_value(run, events):
    assert run("bank.shout(classify('a').map(int))", "bank.shout(classify('b').map(str))").status == "ok"
    assert sorted(events()) == ["B", "bank released, failed=False"]
