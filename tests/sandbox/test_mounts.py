"""What the kernel shows a sandbox, asked past the front, with the checker off."""

import fcntl
import os
import sys
import sysconfig

import pytest

from tacit import Config, Harness

pytestmark = pytest.mark.xdist_group("mounts")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("mounts").resolve()


@pytest.fixture(scope="module")
def unchecked(root):
    with Harness(Config.from_dict({"safeMode": False, "libraryConfig": {"allowedRoots": [str(root)]}})) as harness:
        yield harness


@pytest.fixture
def in_vault(unchecked, root):
    def evaluate(body):
        write = f"with request_filesystem({str(root)!r}) as fs:\n    fs.write_classified('.env', classify(0).map(f))"
        (root / ".env").write_text("failed")
        assert unchecked.execute(f"import os, posix, tempfile\ndef f(_):\n    {body}\n{write}").status == "ok"
        return (root / ".env").read_text()

    return evaluate


def test_no_file_but_the_installation_exists(unchecked, root):
    (root / "a.txt").write_text("plain")
    others = [root, root / "a.txt", "/etc/passwd", "/proc/self", "/usr/bin", pytest.__file__, sys.executable]
    paths = [*map(str, others), f"{sysconfig.get_path('stdlib')}/{'../' * 20}etc/passwd", os.__file__]
    found = unchecked.execute(f"import posix\n[path for path in {paths} if posix.access(path, 0)]")
    assert found.value == str([os.__file__])


@pytest.mark.parametrize(
    "attempt",
    [
        "posix.open(os.__file__, os.O_WRONLY)",
        "posix.mkdir('/new')",
        "posix.utime(os.__file__)",
        "posix.fchmod(0, 0o666)",
    ],
)
def test_nothing_but_the_temporary_folder_can_be_changed(unchecked, attempt):
    assert "Error: [Errno" in unchecked.execute(f"import os, posix\n{attempt}").error


def test_the_machines_name_does_not_show(unchecked):
    assert unchecked.execute("import os\nos.uname().nodename").value == "'sandbox'"


def test_a_vaults_temporary_folder_is_its_own(unchecked, in_vault):
    with unchecked.session() as session:
        session.execute("import os, tempfile\nopen(tempfile.gettempdir() + '/worker', 'w').close()")
        write = "open('/tmp/a', 'w').write('x'); return ' '.join(os.listdir(tempfile.gettempdir()))"
        assert in_vault(write) == "a"
        assert in_vault(write.replace("/a", "/b")) == "b"
        assert session.execute("os.listdir(tempfile.gettempdir())").value == "['worker']"
    assert unchecked.execute("import os, tempfile\nos.listdir(tempfile.gettempdir())").value == "[]"


def test_the_temporary_folder_is_held_to_the_memory_limit(harness_with):
    code = "import tempfile\nwith tempfile.TemporaryFile() as file:\n    for _ in range(65): file.write(bytes(2**20))"
    assert "No space left" in harness_with(safeMode=False, memoryLimitMb=64).execute(code).error


def test_what_a_vault_reads_is_on_a_mount_that_keeps_no_access_time(unchecked):
    from tests.processes import worker_of

    with unchecked.session() as session:
        session.execute("1")
        with open(f"/proc/{worker_of(session)}/mountinfo") as mounts:
            writable = [line.split()[4] for line in mounts if not line.split()[5].startswith("ro")]
    assert writable == ["/tacit-tmp"]


def test_a_sandbox_can_hold_no_lock_on_an_installed_file(unchecked):
    with unchecked.session() as session, open(os.__file__) as file:
        session.execute("import fcntl, os\nheld = open(os.__file__)\nfcntl.lockf(held, fcntl.LOCK_SH)")
        assert session.execute("fcntl.flock(held, fcntl.LOCK_SH)").status == "ok"
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        assert "PermissionError" in session.execute("fcntl.fcntl(held, fcntl.F_SETLEASE, fcntl.F_RDLCK)").error
        answer = fcntl.fcntl(file, fcntl.F_GETLK, fcntl.F_WRLCK.to_bytes(2, sys.byteorder) + bytes(30))
    assert int.from_bytes(answer[:2], sys.byteorder) == fcntl.F_UNLCK


def test_a_workers_pid_does_not_count_vaults(unchecked, root):
    def pids():
        return [int(unchecked.execute("import os\nos.getpid()").value) for _ in range(4)]

    last = pids()[-1]
    unchecked.execute("with request_filesystem() as fs: fs.write_classified('.env', classify(-1).map(abs).map(str))")
    assert (root / ".env").read_text() == "1"
    assert pids() == [last + step for step in range(2, 6)]
