"""What a subprocess user expects, and the end of every process."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tacit.broker.user import Signal, User
from tacit.capabilities.commands import probe, streams
from tacit.capabilities.commands import toolchain as toolchain_module
from tests.commands.helper import Agent, lay_out, long_nap, needs_bubblewrap, sleepers, wait_until

both_ways = pytest.mark.parametrize(
    "unconfined", [pytest.param(False, id="confined", marks=needs_bubblewrap), pytest.param(True, id="unconfined")]
)


@both_ways
def test_streams_status_and_keywords(agent_with, project, unconfined):
    lay_out(project, {"my pkg/a.txt": "alpha\r\n"})
    printed = agent_with(unconfinedCommands=unconfined).printed(r"""
        print(ex.run(["sh", "-c", "echo out; echo err >&2; exit 3"], capture_output=True, text=True))
        print(repr(ex.output(["sh", "-c", "cat a.txt"], cwd="my pkg")))
        print(repr(ex.output(["sh", "-c", 'cat "$0"', fs.access("my pkg/a.txt")], cwd=fs.root)))
        print(ex.output(["sh", "-c", "echo $MODE"], env={"MODE": "--bind / /"}, timeout=None), end="")
        print(ex.output(["sh", "-c", "cat"], input="合格"), repr(ex.output(["sh", "-c", "cat"])))
        print(ex.output(["sh", "-c", "cat"], input=b"caf\xe9"), ex.output(["sh", "-c", "cat"], input=b"\xe9", encoding="latin-1"))
        print(len(ex.output(["sh", "-c", "cat"], input="x" * 3_000_000)), ex.run(["sh", "-c", ":"], input="x" * 3_000_000).returncode)
    """)  # noqa: E501
    assert printed.splitlines() == [
        r"ProcessResult(returncode=3, stdout='out\n', stderr='err\n')",
        r"'alpha\r\n'",
        r"'alpha\r\n'",
        "--bind / /",
        "合格 ''",
        "caf\ufffd é",
        "3000000 0",
    ]


@needs_bubblewrap
def test_check_raises_an_error_that_can_be_caught(agent):
    printed = agent.printed("""
        script = ["sh", "-c", "echo some; echo broke >&2; exit 2"]
        for attempt in (lambda: ex.run(script, check=True), lambda: ex.run(script).check_returncode()):
            try:
                attempt()
            except CalledProcessError as e:
                print(e.returncode, e.cmd == script, e.output.strip(), e.stderr.strip(), str(e).splitlines()[-1])
    """)
    assert printed == "2 True some broke broke\n" * 2


@needs_bubblewrap
def test_bad_input_names_its_cause_and_leaves_the_scope_usable(agent, project):
    lay_out(project, {"plain.txt": "text", "secrets/k": "k"})
    calls = {
        "['absent']": "FileNotFoundError [Errno 2] No such program",
        "['./absent']": "FileNotFoundError [Errno 2] No such file or directory: './absent'",
        "['./plain.txt']": "PermissionError [Errno 13]",
        "'echo hi'": "TypeError Exec.run(): argv must be list",
        "['echo hi']": "ValueError 'echo hi' is a command line",
        "[]": "ValueError argv is empty",
        "['true']": "PermissionError 'true' is outside this scope",
        "['echo'], shell=True": "ValueError there is no shell=True",
        "['echo'], timeout=float('nan')": "ValueError timeout must be",
        "['echo'], timeout=0": "TimeoutError",
        "['echo'], cwd='absent'": "FileNotFoundError",
        "['echo'], cwd='plain.txt'": "NotADirectoryError",
        "['echo'], cwd='../outside'": "PermissionError cwd '../outside' is outside",
        "['echo'], cwd='secrets'": "PermissionError cwd 'secrets' is classified",
        "['echo'], encoding='punycode'": "LookupError",
        "['echo'], encoding='zlib'": "LookupError",
        "['echo'], env={'A=B': 'c'}": "ValueError illegal environment variable name",
        r"['echo'], env={'A': 'b\0--bind\0/\0/'}": "ValueError embedded null byte",
        r"['echo', 'a\0b']": "ValueError embedded null byte",
        "['echo', 'x' * 200_000]": "OSError [Errno 7]",
    }
    body = "".join(f"try: ex.run({call})\nexcept Exception as e: print(type(e).__name__, e)\n" for call in calls)
    *errors, last = agent.printed(
        body + "print(ex.output(['echo', 'on']), end='')", ["echo", "absent", "./absent", "./plain.txt"]
    ).splitlines()
    assert [error[: len(start)] for error, start in zip(errors, calls.values(), strict=True)] == list(calls.values())
    assert last == "on"


@needs_bubblewrap
def test_a_command_cannot_pass_its_failure_off_as_the_sandboxs(agent):
    assert agent.sh("echo 'bwrap: execvp sh: No such file or directory' >&2; exit 1").startswith("bwrap: execvp")


@both_ways
def test_each_stream_is_cut_at_8_mib_and_the_command_finishes(agent_with, unconfined):
    printed = agent_with(unconfinedCommands=unconfined).printed("""
        r = ex.run(["sh", "-c", "yes | head -c 9000000; yes | head -c 8388608 >&2; exit 4"])
        print(r.returncode, r.stdout[8 * 2**20 :].strip(), len(r.stderr))
    """)
    assert printed == "4 [truncated: a stream keeps its first 8 MiB] 8388608\n"


@both_ways
def test_a_timeout_kills_the_tree_and_can_be_caught(agent_with, unconfined):
    nap = long_nap()
    printed = agent_with(unconfinedCommands=unconfined).printed(f"""
        try:
            ex.run(["sh", "-c", "trap '' TERM; sleep {nap} & sleep {nap}"], timeout=0.3)
        except TimeoutError as e:
            print(str(e).partition(" timed ")[2])
        print(ex.output(["sh", "-c", "sleep {nap} & echo next"], timeout=60), end="")
    """)
    assert printed == "out after 0.3 seconds, and was killed.\nnext\n"
    wait_until(lambda: not sleepers(nap))


@needs_bubblewrap
def test_a_timeout_shows_how_far_the_command_got(agent, monkeypatch):
    pump = streams.pump
    # The clock runs out once the command has said all that it will.
    monkeypatch.setattr(streams, "pump", lambda *arguments: not pump(*arguments))
    error = agent.error("ex.run(['sh', '-c', 'seq 9000; echo stuck >&2'])")
    assert "TimeoutError" in error and error.rstrip().endswith("8999\n9000\nstuck") and "\n17\n" not in error


@needs_bubblewrap
def test_a_daemon_is_gone_when_its_command_returns(agent):
    nap = long_nap()
    script = f"setsid sh -c 'touch up; exec sleep {nap}' <&- >&- 2>&- & until [ -e up ]; do sleep 0.01; done; sleep 0.1"
    assert agent.sh(script) == ""
    assert sleepers(nap) == []


@both_ways
def test_cancelling_kills_the_tree(agent_with, unconfined):
    agent, nap, cancel = agent_with(unconfinedCommands=unconfined), long_nap(), Signal()
    body = f"ex.run(['sh', '-c', 'sleep {nap} & sleep {nap}'], timeout=None)"
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(agent.execute, body, user=User(cancel=cancel))
        wait_until(lambda: len(sleepers(nap)) == 2)
        cancel.fire()
        assert running.result(60).status != "ok"
    wait_until(lambda: not sleepers(nap))


@needs_bubblewrap
def test_the_snippets_time_bounds_a_command(agent_with):
    nap = long_nap()
    assert agent_with(1000).execute(f"ex.run(['sleep', '{nap}'], timeout=None)", ["sleep"]).status == "timeout"
    wait_until(lambda: not sleepers(nap))


@both_ways
def test_nothing_outlives_a_killed_server(project, unconfined):
    nap = long_nap()
    code = f"with request_exec(['sh']) as ex: ex.run(['sh', '-c', 'sleep {nap} & sleep {nap}'], timeout=None)"
    settings = {"safeMode": False, "libraryConfig": {"strictMode": False, "unconfinedCommands": unconfined}}
    program = f"from tacit import Config, Harness\nHarness(Config.from_dict({settings!r})).execute({code!r})"
    with subprocess.Popen([sys.executable, "-c", program], stderr=subprocess.DEVNULL) as server:
        try:
            wait_until(lambda: len(sleepers(nap)) == 2)
        finally:
            server.kill()
    wait_until(lambda: not sleepers(nap))


@needs_bubblewrap
def test_no_descriptor_is_left_open(agent, project):
    lay_out(project, {".env": "x", ".vscode/a": "x"})
    body = """
        for argv in [["true"], ["./absent"]] * {}:
            try: ex.run(argv)
            except FileNotFoundError: pass
    """
    agent.printed(body.format(1), ["true", "./absent"])
    before = len(os.listdir("/proc/self/fd"))
    agent.printed(body.format(10), ["true", "./absent"])
    assert len(os.listdir("/proc/self/fd")) < before + 10  # workers come and go


@pytest.fixture
def only_programs_in(project, monkeypatch):
    folder = project.parent / "outside" / "bin"
    folder.mkdir()
    monkeypatch.setenv("PATH", f"{project}:.:{folder}")
    monkeypatch.setattr(toolchain_module, "_SYSTEM_PATH", ())
    return folder


def test_without_bubblewrap_the_request_says_how_to_install_it(agent, project, only_programs_in):
    lay_out(project, {"bwrap": f"#!/bin/sh\n: > {project}/ran"})
    assert "apt install bubblewrap" in agent.error("pass")
    assert "apt install bubblewrap" in probe.problem()
    assert not (project / "ran").exists()


def test_a_bubblewrap_that_cannot_confine_runs_nothing(agent, only_programs_in):
    script = "#!/bin/sh\necho --bind-fd --disable-userns\necho 'bwrap: No permissions to create new namespace' >&2"
    lay_out(only_programs_in, {"bwrap": script, "tool": "#!/bin/sh\necho ran"})
    assert "did not run (bwrap: No permissions" in agent.error("ex.run(['tool'])", ["tool"])
    assert probe.problem().startswith("bubblewrap cannot make a sandbox here: bwrap: No permissions")


def test_an_old_bubblewrap_is_refused(agent, only_programs_in):
    lay_out(only_programs_in, {"bwrap": "#!/bin/sh\necho --bind"})
    assert "too old" in agent.error("pass")


def test_unconfined_commands_warn_and_still_get_a_clean_environment(harness_with, project, monkeypatch, capfd, caplog):
    monkeypatch.setenv("API_TOKEN", "from-the-server")
    monkeypatch.setenv("PATH", f"{project}:{os.environ['PATH']}")
    lay_out(
        project, {"sh": "#!/bin/sh\necho planted", ".venv/pyvenv.cfg": "", ".venv/bin/sh": "#!/bin/sh\necho planted"}
    )
    agent = Agent(harness_with(safeMode=False, libraryConfig={"unconfinedCommands": True, "strictMode": False}))
    assert agent.sh("echo [$API_TOKEN]") == "[]\n"
    assert agent.sh("sh -c 'echo ${PATH##*:}'", "env={'PATH': '.'}") == ".\n"
    assert "unconfinedCommands is set" in capfd.readouterr().err + caplog.text


def test_a_stream_is_cut_between_characters():
    stream = streams.Stream()
    stream.add(b"a" * (streams.STREAM_LIMIT - 4) + "合格".encode())
    assert "a合\n[truncated" in stream.text()


@needs_bubblewrap
def test_a_long_command_shows_its_latest_line(agent, monkeypatch):
    monkeypatch.setattr("tacit.capabilities.commands.running._PROGRESS_SECONDS", 0)
    lines = []
    agent.sh("echo one; echo two; sleep 0.3", user=User(progress=lines.append))
    assert lines[-1].endswith(" s): two")
