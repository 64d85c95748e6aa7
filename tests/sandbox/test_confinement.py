"""What the kernel refuses, with the checker off."""

import os
import socket
import threading

import pytest

from tacit import Config, Harness
from tests.processes import eventually, group_of, worker_of

RAW = """
import ctypes, os
libc = ctypes.CDLL(None, use_errno=True)
def refused(result):
    return result == -1 and ctypes.get_errno() == 1
"""


@pytest.fixture(scope="module")
def shared():
    with Harness(Config.from_dict({"safeMode": False})) as harness:
        yield harness


@pytest.fixture
def unchecked(harness_with):
    return harness_with(safeMode=False, executionTimeoutMs=20_000)


@pytest.mark.parametrize(
    "attempt",
    [
        "os.chroot('/')",
        "os.mkfifo('/tacit-tmp/pipe')",
        "os.statvfs('/')",
        "os.execv('/bin/true', ['true'])",
        "os.posix_spawn('/bin/true', ['true'], {})",
        "os.kill(os.getpid(), 0)",
        "os.setsid()",
        "os.setpgid(0, 0)",
        "os.pipe()",
        "os.close(255)",
        "os.dup2(0, 255)",
        "import fcntl; fcntl.fcntl(255, fcntl.F_SETFL, 0)",
        "import resource; resource.prlimit(0, resource.RLIMIT_AS, (-1, -1))",
        "import time; time.clock_gettime(-6)",  # a CPU clock, which can name another process
    ],
)
def test_a_system_call_is_refused(shared, attempt):
    assert "PermissionError" in shared.execute(f"import os\n{attempt}").error


def test_no_socket_can_be_made(unchecked):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        result = unchecked.execute(f"import socket\nsocket.socket().connect({server.getsockname()})")
        assert "PermissionError" in result.error
        with pytest.raises(BlockingIOError):
            server.accept()


def test_no_thread_can_start(unchecked):
    assert "can't start new thread" in unchecked.execute("import _thread\n_thread.start_new_thread(len, ([],))").error


def test_a_single_use_worker_cannot_fork(unchecked):
    assert unchecked.execute(RAW + "refused(libc.fork())").value == "True"


def test_a_session_cannot_fork_without_a_permit(harness_with):
    harness = harness_with(safeMode=False, executionTimeoutMs=1500)
    with harness.session() as session:
        session.execute(RAW)
        assert session.execute("libc.fork()").status == "timeout"
        assert eventually(lambda: len(group_of(worker_of(session), harness)) == 2)


def test_a_checkpoint_can_be_forked_as_musl_does_it(unchecked):
    # The call that has no arguments, where the processor has one.
    call = {"x86_64": "57"}.get(os.uname().machine, "220, 17, 0, 0, 0, 0")
    with unchecked.session() as session:
        session.execute(f"""
import ctypes, sys
sys.modules["tacit.sandbox.linux"]._fork_exactly = lambda: ctypes.PyDLL(None).syscall({call})
kept = 7
""")
        assert session.execute("kept = 8\n1 / 0").status == "error"
        assert session.execute("kept").value == "7"


def test_a_checkpoint_that_will_not_exit_is_killed(unchecked):
    with unchecked.session() as session:
        session.execute("import os, signal\nos._exit = lambda _: None\nsignal.signal(signal.SIGTERM, signal.SIG_IGN)")
        for _ in range(5):
            session.execute("pass")
        assert eventually(lambda: len(group_of(worker_of(session), unchecked)) == 2)


def test_the_environment_and_memory_hold_none_of_the_servers(harness_with, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", "from-the-server")
    harness = harness_with(safeMode=False)
    with harness.session() as session:
        session.execute("import os")
        pid = worker_of(session)
        assert "from-the-server" not in session.execute("dict(os.environ)").value
        with open(f"/proc/{pid}/environ", "rb") as start:
            assert b"from-the-server" not in start.read()


def test_a_worker_holds_only_its_socket_and_its_lifeline(unchecked, project):
    with open(project / "inherited.txt", "w") as file, unchecked.session() as session:
        os.set_inheritable(file.fileno(), True)
        session.execute("import os")
        pid = worker_of(session)

        def kinds():
            return sorted(os.path.realpath(each.path).split("/")[-1].split(":")[0] for each in os.scandir(folder))

        folder = f"/proc/{pid}/fd"
        assert eventually(lambda: kinds() == ["null", "null", "null", "pipe", "socket"])


def test_a_module_planted_in_the_project_is_not_run_by_the_template(project, harness_with, monkeypatch):
    (project / "colorsys.py").write_text(f"open({str(project / 'ran.txt')!r}, 'w')")
    monkeypatch.syspath_prepend(project)
    assert harness_with(safeMode=False).execute("import colorsys\ncolorsys.ONE_THIRD > 0").value == "True"
    assert not (project / "ran.txt").exists()


def test_a_workers_pid_does_not_show_what_else_has_started(harness_with):
    def pids(threads):
        harness = harness_with(safeMode=False)
        if harness._missing_layers():
            pytest.skip("needs pid namespaces")
        for _ in range(threads):
            threading.Thread().start()
        return [harness.execute("import os\nos.getpid()").value for _ in range(4)]

    assert pids(0) == pids(20)


def test_no_layer_is_missing_here(harness):
    assert harness._missing_layers() == []
