import threading

import pytest

from tacit.broker.user import Signal, User
from tests.processes import eventually


@pytest.fixture
def session(harness_with):
    with harness_with(safeMode=False, memoryLimitMb=128).session() as session:
        assert session.execute("kept = [7]").status == "ok"
        yield session


@pytest.mark.parametrize(
    ("ending", "status", "cause"),
    [
        ("1 / 0", "error", "ZeroDivisionError"),
        ("raise SystemExit(1)", "error", "SystemExit"),
        ("while True:\n    try:\n        while True: pass\n    except BaseException: pass", "timeout", "2000 ms"),
        ("import os; os._exit(0)", "error", "process ended"),
        ("import ctypes; ctypes.string_at(0)", "error", "process ended"),
        ("blocks = [bytes([n]) * 2**24 for n in range(16)]", "error", "memoryLimitMb"),
        ("while True: kept.append([len(kept)] * 50)", "error", "memoryLimitMb"),
    ],
)
def test_a_snippet_that_fails_leaves_the_session_as_it_was(session, ending, status, cause):
    code = f"kept.append(8)\nnew = 1\nprint('so far')\n{ending}"
    result = session.execute(code, timeout=2 if status == "timeout" else None)
    assert (result.status, result.output) == (status, "so far\n")
    assert cause in result.error
    assert session.execute("kept, 'new' in dir()").value == "([7], False)"


def test_successes_and_failures_can_alternate(session):
    for number in range(20):
        session.execute(f"kept.append({number})")
        session.execute("kept.clear(); 1 / 0")
    assert session.execute("kept").value == str([7, *range(20)])


def test_a_failed_first_snippet_leaves_an_empty_session(harness_with):
    with harness_with(safeMode=False).session() as session:
        assert "lost" not in session.execute("x = 1; 1 / 0").error
        assert "NameError" in session.execute("x").error


def test_a_seeded_generator_survives_a_rollback(session):
    session.execute("import random\nrandom.seed(1)")
    first = session.execute("print(random.random()); 1 / 0").output
    assert session.execute("print(random.random())").output == first


def test_fresh_workers_do_not_repeat_random_numbers(harness):
    assert len({harness.execute("import random\nrandom.random()").value for _ in range(3)}) == 3


def test_a_scope_that_a_generator_left_open_ends_with_the_snippet(session, project):
    session.execute("def held():\n    with request_filesystem('.') as fs:\n        yield fs\ng = held(); fs = next(g)")
    assert "PermissionError" in session.execute("fs.write_text('late.txt', '')").error
    assert session.execute("del g\n1").value == "1"
    assert not (project / "late.txt").exists()


def test_cancelling_stops_the_snippet_and_keeps_the_session(harness):
    cancel = Signal()
    with harness.session() as session:
        session.execute("kept = [7]")
        user = User(show=lambda *_: threading.Thread(target=cancel.fire).start(), cancel=cancel)
        result = session.execute("kept.append(8)\nprint('started')\nwhile True: pass", user=user)
        assert (result.status, result.error) == ("error", "The snippet was cancelled.")
        assert session.execute("kept").value == "[7]"


def test_a_slow_session_holds_up_no_other_and_closing_stops_it(harness):
    started, results = threading.Event(), []
    slow = harness.session()
    user = User(show=lambda *_: started.set())
    thread = threading.Thread(target=lambda: results.append(slow.execute("print()\nwhile True: pass", user=user)))
    thread.start()
    assert started.wait(30)
    assert harness.execute("1 + 1").value == "2"
    slow.close()
    assert eventually(lambda: results)[0].status == "error"
    with pytest.raises(RuntimeError, match="closed"):
        slow.execute("1")


def test_the_session_limit(harness):
    sessions = [harness.session() for _ in range(100)]
    with pytest.raises(RuntimeError, match="100 sessions"):
        harness.session()
    assert harness.execute("1").status == "ok"
    sessions[0].close()
    assert harness.session().execute("1").status == "ok"
