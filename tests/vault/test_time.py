"""When classified work runs. These tests look at what happened in which order, and measure no rate."""

import contextlib
import os
import threading
import time

import pytest

from tacit.broker.call import Call
from tacit.broker.classified import Store
from tacit.broker.schedule import Schedule
from tacit.broker.user import User
from tacit.workspace.history import Log
from tests.mcp.client import wait_until
from tests.processes import processes_of

pytestmark = pytest.mark.fixed_slots
FILES = "import time\nwith request_filesystem() as fs:\n    "
ENDLESS = "classify('').map(lambda _: time.sleep(500) or '')"


def write(name, value):
    return f"{FILES}fs.write_classified({name!r}, {value})\n"


def state_of(pid):
    with open(f"/proc/{pid}/stat") as file:
        return file.read().rpartition(") ")[2][0]


@pytest.fixture
def harness(harness_with):
    harness = harness_with(safeMode=False)
    yield harness
    harness.close(timeout=0)


def test_the_reply_waits_for_neither_slow_nor_quick_work_but_for_its_slot(harness, project):
    slow = harness.execute(write(".env.a", ENDLESS))
    started = time.monotonic()
    quick = harness.execute(write(".env.a2", "classify('done')") + "wait_classified(0.6)")
    assert time.monotonic() - started >= 0.6
    assert slow == quick
    assert slow.notes
    assert not harness.execute("1").notes


def test_endless_maps_hold_up_only_what_needs_them_and_are_reported_when_cut_off(harness, project):
    harness.execute(
        "".join(write(f".env.{n}", ENDLESS) for n in range(3)) + write(".env.b", "classify('same snippet')")
    )
    harness.execute(write(".env.c", "classify('later snippet').map(str)") + write(".env.0", "classify('too soon')"))
    wait_until(lambda: (project / ".env.b").read_text() and (project / ".env.c").read_text())
    assert not harness.wait_classified(0.1)
    assert (project / ".env.0").read_text() == ""
    harness.close(timeout=0)
    problems = " ".join(problem for entry in Log().entries() for problem in entry.problems)
    assert all(f".env.{n}" in problems for n in range(3)) and "cut off" in problems and ".env.b" not in problems


def test_slow_work_is_finished_in_order_by_close(harness, project):
    (project / ".env").write_text("")
    for mark in "ab":
        harness.execute(write(".env", f"fs.read_classified('.env').map(lambda t: time.sleep(0.4) or t + {mark!r})"))
    harness.close()
    assert (project / ".env").read_text() == "ab"


def test_work_stands_still_while_a_call_runs(harness, project):
    ticks = "classify('').map(lambda _: repr([time.sleep(0.005) or time.monotonic() for _ in range(200)]))"
    harness.execute("1")
    harness.execute(write(".env", ticks) + "wait_classified(0.5)")
    start, end = harness.execute("import time\nstart = time.monotonic(); time.sleep(0.5); start, time.monotonic()").data
    assert harness.wait_classified()
    moments = eval((project / ".env").read_text())
    assert moments[-1] > end
    assert not [moment for moment in moments if start + 0.1 < moment < end]


def test_an_idle_session_stands_still_while_work_runs(harness):
    with harness.session() as session:
        session.execute("x = 1")
        pid = processes_of(session)._runner.pid
        session.execute("x")
        harness.execute(write(".env", "classify('a')"))
        wait_until(lambda: state_of(pid) == "T")
        assert session.execute("x + 1").data == 2


def test_no_spare_worker_is_still_starting_when_work_wakes(harness, monkeypatch):
    started, wake, (spares, _) = [], Schedule._wake, harness._pool.start().spares

    def look_and_wake(schedule):
        started.extend(spare.has_started for spare in spares)
        wake(schedule)

    monkeypatch.setattr(Schedule, "_wake", look_and_wake)
    harness.execute(write(".env", "classify('a')"))
    assert started and all(started)


def test_beside_a_job_work_moves_only_in_slots_in_which_the_job_is_frozen(harness, project):
    events = []
    with harness._conversation.outlasting(events.append):
        result = harness.execute(write(".env", "classify('a').map(lambda a: time.sleep(0.3) or a)"))
        assert "wait_classified" in result.notes[-1]
        time.sleep(1)
        assert (events, (project / ".env").read_text()) == ([True, False], "")
    wait_until(lambda: (project / ".env").read_text() == "a")


def test_no_slot_opens_while_another_call_runs(harness, project):
    schedule = harness._conversation.shared(Schedule)
    with contextlib.ExitStack() as other_call:
        schedule.enter()
        other_call.callback(schedule.leave)
        assert harness.execute(write(".env", "classify('a')")).status == "ok"
        assert not harness.wait_classified(0.5)
    assert harness.wait_classified()
    assert (project / ".env").read_text() == "a"


def test_a_call_that_comes_during_a_slot_waits_for_its_end(harness):
    schedule = harness._conversation.shared(Schedule)
    waiting = threading.Thread(target=harness.execute, args=["wait_classified(0.7)"])
    waiting.start()
    wait_until(lambda: (schedule._slot_end or 1e99) < 1e99)
    end = schedule._slot_end
    assert harness.execute("import time; time.monotonic()").data >= end
    waiting.join()


def queue(harness, work):
    """As a capability does. The work gets the call."""
    call = Call(harness._conversation, Store(2**30), User())
    call.schedule.enter()
    call.later(lambda: work(call))
    call.end()
    call.schedule.leave()


def test_a_large_step_waits_for_a_long_quiet_or_for_the_host(harness_with):
    harness, steps = harness_with(executionTimeoutMs=400), []

    def work(call):
        for size in (1000, 10**16):  # the quiet for this is longer than any machine has been up
            call.pace(size)
            steps.append(call.time_left() > 0)

    queue(harness, work)
    wait_until(lambda: steps)
    time.sleep(0.5)  # past its time limit, which the wait must not use up
    assert steps == [True]
    assert harness.wait_classified(30)
    assert steps == [True, True]


def test_a_call_wakes_no_thread_that_waits_to_take_a_step(harness):
    schedule = harness._conversation.shared(Schedule)
    queue(harness, lambda call: call.pace(10**16))
    wait_until(lambda: any(turn.held_since is not None for turn in list(schedule._turns.values())))
    schedule.enter()
    try:
        time.sleep(0.3)
        (sleeper,) = schedule._woke_or_froze._waiters
        harness.execute("1")
        assert list(schedule._woke_or_froze._waiters) == [sleeper]
    finally:
        schedule.leave()


def test_work_that_is_out_of_time_takes_no_large_step(harness_with):
    harness, steps = harness_with(executionTimeoutMs=40), []

    def work(call):
        wait_until(lambda: call.schedule.turn().stopped.fired)
        for size in (1000, 10**10):
            call.pace(size)
            steps.append(size)

    queue(harness, work)
    assert harness.wait_classified()
    assert steps == [1000]


def test_no_call_waits_for_the_disk_to_take_a_classified_write(harness, monkeypatch):
    syncing, released, sync = threading.Event(), threading.Event(), os.fsync

    def slow_sync(descriptor):
        if os.readlink(f"/proc/self/fd/{descriptor}").endswith("/.env"):
            syncing.set()
            released.wait()
        sync(descriptor)

    monkeypatch.setattr(os, "fsync", slow_sync)
    harness.execute(write(".env", "classify('a')"))
    assert syncing.wait(10)
    is_waiting = [bool(turn.waits) for turn in harness._conversation.shared(Schedule)._turns.values()]
    released.set()
    assert is_waiting == [True]
