"""Processes that outlive their snippet, and the caps."""

import os
import socket
import sys
import urllib.request

import pytest

from tacit.broker.user import User
from tacit.capabilities.commands import caps
from tacit.capabilities.commands.jobs import Jobs
from tacit.contracts.questions import Answer
from tests.commands.helper import SECRET, changed, free_port, lay_out, long_nap, needs_bubblewrap, sleepers, wait_until

pytestmark = needs_bubblewrap
PYTHON = f"python{sys.version_info.major}"


def start(agent, script, **scope):
    return int(agent.printed(f"print(ex.start(['sh', '-c', {script!r}]).id)", **scope))


@pytest.mark.parametrize("unconfined", [False, True])
def test_a_job_is_talked_to_across_snippets_and_ends_with_the_conversation(agent_with, unconfined):
    agent, nap = agent_with(unconfinedCommands=unconfined), long_nap()
    first = start(agent, r"printf 'caf\303'; read x; printf '\251 '; echo $x >&2; exit 3")
    second = start(agent, f"sleep {nap}")
    said = agent.job(
        first,
        """
        print(job.wait_for("caf"), job.poll(), [each.id for each in ex.jobs()])
        for attempt in (lambda: job.wait(0.01), lambda: job.wait_for("never", 0.01)):
            try: attempt()
            except TimeoutError: print("not yet")
        job.send("now\\n")
        try: job.wait_for("never")
        except ChildProcessError as error: print(str(error)[:27])
        print(job.wait(), repr(job.read()), repr(job.read()))
        """,
    )
    assert said == f"caf None [{first}, {second}]\nnot yet\nnot yet\nthe job ended with status 3\n3 'é now\\n' ''\n"
    assert f"there is no job {second}" in agent.error(f"ex.job({second})", ["true"])
    wait_until(lambda: sleepers(nap))
    agent.harness.close()
    wait_until(lambda: not sleepers(nap))


def test_a_jobs_changes_are_in_the_history_and_it_leaves_nothing_that_runs(agent, project):
    job = start(agent, "read x; exec 3> log; echo > .envrc; echo one; read x; echo more >&3; echo two; sleep 100")
    agent.job(job, "job.send('\\n'); job.wait_for('one')")
    assert changed()[0] == ["log"] and not (project / ".envrc").exists()
    lay_out(project, {"users": "edited"})
    assert agent.job(job, "job.send('\\n'); job.wait_for('two'); job.stop(); print(job.poll())") == "143\n"
    assert changed()[0] == ["log"] and ["users"] not in changed()

    start(agent, "until [ -e go ]; do sleep 0.01; done; echo > .envrc; echo > late; sleep 100")
    (project / "go").touch()
    wait_until(lambda: changed()[0] == ["late"])
    assert not (project / ".envrc").exists()


def test_a_classified_write_shows_nothing_to_a_job(agent, project):
    lay_out(project, {".env": "old"})
    job = start(agent, "echo up; while sleep 0.01; do cat .env .env.new 2>/dev/null; done")
    write = "fs.write_classified({!r}, classify({!r}))"
    agent.printed(write.format(".env", SECRET))
    assert agent.job(job, "print(job.wait_for('up'), job.poll())") == "up\n None\n"
    agent.printed(write.format(".env.new", SECRET))
    said = agent.job(job, "print(job.wait(), job.read())")
    assert said.startswith("137") and "withheld" in said and SECRET not in said
    assert (project / ".env.new").read_text() == SECRET


def test_a_frozen_job_does_not_run_and_learns_nothing_of_the_time_between(agent, project):
    lay_out(project, {"watched/a": ""})
    watching = (
        "import ctypes, os, threading, time\n"
        "libc = ctypes.CDLL(None); queue = libc.inotify_init(); libc.inotify_add_watch(queue, b'watched', 0x8)\n"
        "threading.Thread(target=lambda: print(os.read(queue, 99)[16:].rstrip(bytes(1)), flush=True)).start()\n"
        "with open('beats', 'wb', buffering=0) as file:\n"
        "    while file.write(b'.'): time.sleep(0.001)"
    )
    agent.printed(f"ex.start(['{PYTHON}', '-c', {watching!r}])", [PYTHON])
    (job,) = agent.harness._conversation.shared(Jobs).all()
    wait_until((beats := project / "beats").exists)
    job._freeze(True)
    size = beats.stat().st_size
    (project / "watched/a").write_text("as classified work does")
    agent.sh("sleep 0.05", read_only=True)
    assert beats.stat().st_size == size
    job._freeze(False)
    wait_until(lambda: beats.stat().st_size > size)
    (project / "watched/b").touch()
    assert agent.job(job.id, "print(job.wait_for('\\n'))", programs=[PYTHON]) == "b'b'\n\n"


def test_a_port_needs_leave_serves_no_secret_and_closes_with_the_taint(agent_with, project):
    lay_out(project, {"site/a": "A", "site/.env": SECRET, "hr/pay": "100"})
    agent, port, asked = agent_with(privatePaths=["hr"]), free_port(), []
    body = f"ex.start(['{PYTHON}', '-um', 'http.server', '{port}'], ports=[{port}]).wait_for('Serving')"
    scope = {"programs": [PYTHON], "root": "site"}
    assert "listenPorts does not allow" in agent.error(body, **scope)
    agent.printed(body, **scope, user=User(ask=lambda question: asked.extend(question.items) or Answer("conversation")))
    assert f"http://127.0.0.1:{port}" in asked[0]
    assert [urllib.request.urlopen(f"http://127.0.0.1:{port}/{name}").read() for name in ("a", ".env")] == [b"A", b""]
    assert "in use" in agent.error(body, **scope)
    direct = (
        f"import socket; s = socket.create_connection(('localhost', {port})); s.send(b'GET /a\\n\\n'); print(s.recv(9))"
    )
    assert agent.run([PYTHON, "-c", direct], root="site", hosts=[f"localhost:{port}"]) == "b'A'\n"
    assert "ConnectionRefusedError" in agent.run([PYTHON, "-c", direct], root="site", hosts=[])
    agent.printed("fs.read_text('hr/pay')")
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))
    assert "tainted" in agent.error(body, **scope)


def test_each_cap_kills_and_is_named(agent_with):
    agent = agent_with(commandMemoryMb=100, commandProcesses=20)
    assert "(commandProcesses)" in agent.sh("for n in $(seq 30); do sleep 100 & done; wait")
    assert "(commandMemoryMb)" in agent.run([PYTHON, "-c", "import time; kept = b'x' * (150 << 20); time.sleep(100)"])
    # As Java and Node reserve what they never use, and as a fork shares its parent's memory.
    modest = (
        "import mmap, os, time; a, b = mmap.mmap(-1, 4 << 30), b'x' * (50 << 20); os.fork(); os.fork(); time.sleep(0.3)"
    )
    assert agent.run([PYTHON, "-c", modest]) == ""
    assert "100 MB" in caps.describe(agent.harness.config)


def test_the_machines_figures_do_not_move(agent):
    script = (
        "import os, shutil; print(shutil.disk_usage('.'), os.fstatvfs(os.open('.', 0)).f_bavail, os.getloadavg(),"
        "os.sysconf('SC_AVPHYS_PAGES'), os.path.exists('/sys/devices'),"
        "[open(f'/proc/{name}').read() for name in 'stat loadavg meminfo uptime vmstat'.split()])"
    )
    before = agent.run([PYTHON, "-c", script])
    with open("large", "wb") as file:
        os.posix_fallocate(file.fileno(), 0, 2**24)
    assert agent.run([PYTHON, "-c", script]) == before and "MemAvailable" in before and " False " in before
