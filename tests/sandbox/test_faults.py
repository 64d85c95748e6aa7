"""Processes are killed at awkward moments. The harness answers, and leaves nothing behind."""

import contextlib
import os
import select
import signal
import subprocess
import sys
import threading

import pytest

from tacit import Config, Harness
from tacit.broker.user import User
from tests.processes import descendants, eventually, is_running, processes_of, template_of, worker_of

SPIN = "print()\nwhile True: pass"


def kill(*pids):
    for pid in pids:
        os.kill(pid, signal.SIGKILL)
    assert eventually(lambda: not any(map(is_running, pids)))


@pytest.fixture
def unchecked(harness_with):
    return harness_with(safeMode=False)


@pytest.fixture
def session(unchecked):
    with unchecked.session() as session:
        session.execute("import os\nkept = 7")
        yield session


def test_a_worker_killed_mid_call_costs_that_call(session):
    result = session.execute(SPIN, user=User(show=lambda *_: kill(worker_of(session))))
    assert "was killed" in result.error
    assert session.execute("kept").value == "7"


def test_a_worker_killed_while_idle_costs_nothing(session):
    pid = worker_of(session)
    assert select.select([processes_of(session)._checkpoint.channel.socket], [], [], 30)[0]  # it has started
    kill(pid)
    assert session.execute("kept").value == "7"


def test_a_session_killed_whole_says_so_and_starts_again(harness):
    with harness.session() as session:
        session.execute("kept = 7")
        os.killpg(processes_of(session)._group, signal.SIGKILL)
        assert eventually(lambda: not processes_of(session).is_alive())
        assert "empty again" in session.execute("kept").error
        assert session.execute("kept").status == "rejected"
        assert session.execute("1 + 1").value == "2"


@pytest.mark.parametrize("which", [slice(-2, None), slice(None)], ids=["the spares", "all below the template"])
def test_killed_spares_cost_nothing(unchecked, which):
    unchecked.execute("1")
    for spare in unchecked._pool.start().spares[0]:
        spare.await_start()
    spares = [spare._group for spare in unchecked._pool.start().spares[0]]
    doomed = [*descendants(template_of(unchecked)) - set(spares), *spares][which]
    for pid in doomed:
        with contextlib.suppress(ProcessLookupError):
            kill(pid)
    assert unchecked.execute("1 + 1").value == "2"


def test_a_template_killed_mid_call_is_replaced_and_sessions_live(session, unchecked):
    first = template_of(unchecked)
    result = session.execute("print('now')\nkept += 1", user=User(show=lambda *_: kill(first)))
    assert result.status == "ok"
    assert [unchecked.execute("1 + 1").value for _ in range(4)] == ["2"] * 4
    assert template_of(unchecked) != first
    assert session.execute("1 / 0").status == "error"
    assert session.execute("kept").value == "8"


def test_a_vault_killed_mid_call_fails_only_its_value(unchecked, project):
    (project / ".env").write_text("old")
    pool, results = unchecked._pool, []
    code = """
def spin(_):
    while True: pass
with request_filesystem(".") as fs:
    fs.write_classified(".env", classify("new").map(spin))
    fs.write_classified(".env.other", classify("new").map(str.upper))
"""
    with unchecked.session() as session:
        session.execute("pass")
        worker = session._namespace._group
        thread = threading.Thread(target=lambda: results.append(session.execute(code)))
        thread.start()
        (vault,) = eventually(lambda: [group._group for group in pool._taken - {worker} if group._group])
        assert eventually(lambda: ticks_used(vault) > 10)
        kill(vault)
        thread.join()
    assert results[0].status == "ok"
    assert [(project / name).read_text() for name in (".env", ".env.other")] == ["old", "NEW"]


def ticks_used(pid):
    with open(f"/proc/{pid}/stat") as file:
        return int(file.read().rpartition(") ")[2].split()[11])


def test_closing_leaves_no_process_thread_or_descriptor(project):
    def held():
        return descendants(os.getpid()), set(threading.enumerate()), len(os.listdir("/proc/self/fd"))

    before = held()
    with Harness(Config.from_dict({"safeMode": False})) as harness:
        session = harness.session()
        session.execute("def spin(_):\n    while True: pass\nvalue = classify('v').map(spin)")
        session.execute("1 / 0")
        harness.execute("1")
        started = descendants(os.getpid()) - before[0]
    assert len(started) > 3
    assert not any(map(is_running, started))
    assert eventually(lambda: all(now <= then for now, then in zip(held(), before, strict=True)))


@pytest.mark.parametrize("with_template", [False, True])
def test_no_process_outlives_a_killed_server(project, with_template):
    program = """
from tacit import Config, Harness
from tacit.broker.user import User
with Harness(Config.from_dict({"safeMode": False})) as harness, harness.session() as session:
    session.execute("def spin(_):\\n    while True: pass\\nvalue = classify('v').map(spin)")
    user = User(show=lambda *_: print(harness._pool.start().pid, flush=True))
    session.execute("import signal\\nsignal.signal(signal.SIGIO, signal.SIG_IGN)\\nprint()\\nspin(0)", user=user)
"""
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as server:
        try:
            template = int(server.stdout.readline())
            started = descendants(server.pid)
            if with_template:
                kill(template)
        finally:
            server.kill()
    assert len(started) > 3
    assert eventually(lambda: not any(map(is_running, started)))


def test_cancelling_while_the_checkpoint_is_being_made_keeps_the_session(session):
    session.execute("ballast = b'x' * 2**28")
    for _ in range(10):
        assert session.execute("kept").value == "7"
        processes_of(session).interrupt()  # what a cancellation does, at the earliest moment


def interrupt(*_):
    raise KeyboardInterrupt


def test_an_interrupt_as_the_snippet_starts_keeps_the_session(session, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("tacit.broker.threads.Threads.start", interrupt)
        session.execute("kept = 8")
    assert session.execute("kept").value == "7"


def test_an_interrupt_before_a_fork_is_permitted_does_not_hang_the_next_snippet(harness_with, monkeypatch):
    with harness_with(executionTimeoutMs=20_000).session() as session:
        session.execute("1")
        processes_of(session)
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr("tacit.sandbox.linux_parent.permit_fork", interrupt)
            session.execute("1 / 0")
        assert session.execute("1").status != "timeout"
        assert session.execute("1").value == "1"


def test_a_snippet_that_holds_many_files_costs_no_other_session(project):
    program = """
import resource
from tacit import Harness
from tacit.broker.user import User
resource.setrlimit(resource.RLIMIT_NOFILE, (128, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
code = '''
with request_filesystem(".") as fs:
    held = []
    try:
        while True:
            held.append(fs.access("long").iter_lines())
    except OSError:
        print("full")
'''
with Harness() as harness, harness.session() as session:
    session.execute("kept = 7")
    print(harness.execute(code, user=User(show=lambda *_: session.execute("kept += 1"))).output, end="")
    print(session.execute("kept").value)
"""
    (project / "long").write_text("x" * 2**18 + "\ny\n")
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "full\n8\n"


def test_a_template_that_fails_at_each_start_leaves_no_namespace_behind(project, monkeypatch):
    started = set()

    def lose(source, **_):
        started.update(descendants(source.pid))
        raise EOFError

    monkeypatch.setattr("tacit.sandbox.source.Source.next", lose)
    monkeypatch.setattr("tacit.sandbox.pool._ATTEMPTS", 2)
    with Harness() as harness:
        assert "did not start" in harness.execute("1").error
        assert started
        eventually(lambda: not any(map(is_running, started)))
