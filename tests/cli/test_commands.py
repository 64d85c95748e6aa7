import json
import os
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from tacit.cli import main
from tacit.terminal import one_line, printable
from tests.agent.logs import keep_logging
from tests.cli.terminal import on_terminal
from tests.mcp.client import PATIENCE_SECONDS, TACIT

pytestmark = pytest.mark.usefixtures("project")


def tacit(*arguments, stdin=b""):
    ended = subprocess.run([*TACIT, *map(str, arguments)], input=stdin, capture_output=True)
    return ended.returncode, ended.stdout.decode(), ended.stderr.decode()


@pytest.fixture
def in_process(monkeypatch, capsys):
    """As `tacit`, less the start of Python, for what does not depend on the process's own streams."""
    keep_logging(monkeypatch)
    monkeypatch.setattr("tacit.sandbox.launch.start_early", lambda: None)

    def run(*arguments):
        try:
            status = main(list(map(str, arguments)))
        except SystemExit as exit:
            status = exit.code
        return status, *capsys.readouterr()

    return run


def test_run_takes_code_a_file_or_stdin_as_windows_saves_them(project):
    script = "\ufefftext = '''é\r\nb'''\r\nprint(len(text), end='')\r\ntext\r\n".encode()
    (project / "script.py").write_bytes(script)
    expected = (0, "3\n'é\\nb'\n", "")
    assert tacit("run", "script.py") == tacit("run", "-", stdin=script) == expected
    assert tacit("run", "-e", "1 + 1") == (0, "2\n", "")


def test_run_keeps_output_and_failure_apart(in_process):
    status, output, failure = in_process("run", "-e", "print('before')\n1 / 0")
    assert (status, output) == (1, "before\n")
    assert failure.endswith("ZeroDivisionError: division by zero\n")

    status, output, failure = in_process("run", "-e", "print('before')\neval('1')")
    assert (status, output) == (3, "")
    assert "error[unsafe] line 2" in failure


def test_run_json_is_all_that_reaches_stdout():
    noisy = Path(__file__).parents[1] / "mcp" / "bank.py"
    status, output, _ = tacit("run", "--json", "--plugin", noisy, "--exec-timeout-ms", 100, "-e", "while True: pass")
    assert (status, json.loads(output)["status"]) == (1, "timeout")


def test_a_script_past_the_limit_is_not_read_to_its_end(in_process):
    status, output, _ = in_process("run", "--json", "/dev/zero")
    assert (status, json.loads(output)["diagnostics"][0]["code"]) == (3, "limit")


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["run", "absent.py"], "absent.py: cannot be read: No such file or directory"),
        (["run", "wide.py"], "wide.py: cannot be decoded"),
        (["run", "-c", "bad.json", "-e", "1"], "bad.json: quiet: must be true or false, not text"),
        (["serve", "-c", "bad.json"], "bad.json: quiet: "),
        (["check", "--plugin", "absent_plugin", "bad.json"], "absent_plugin"),
        (["interface", "Nothing"], "no topic 'Nothing'"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(in_process, project, arguments, said):
    (project / "bad.json").write_text('{"quiet": "yes"}')
    (project / "wide.py").write_text("1 + 1", encoding="utf-16")
    status, output, failure = in_process(*arguments)
    (line,) = failure.splitlines()
    assert (status, output) == (2, "")
    assert said in line


@pytest.mark.parametrize("words", ["", "launch", "run", "run a.py -e 1", "check", "serve --no-safe", "-q serve"])
def test_bad_usage_gets_status_2(in_process, words):
    status, output, failure = in_process(*words.split())
    assert (status, output) == (2, "")
    assert failure.startswith("usage: tacit")


def test_version():
    assert tacit("--version") == (0, f"tacit {version('tacit-harness')}\n", "")


def test_check_gives_a_verdict_on_each_file_and_runs_none(in_process, project):
    (project / "good.py").write_text("with request_filesystem('.') as fs:\n    fs.write_text('made', '')")
    (project / "bad.py").write_text("\nopen('x')")
    status, output, _ = in_process("check", "bad.py", "good.py")
    assert status == 3
    assert output.startswith("bad.py: Rejected")
    assert "\ngood.py: ok\n" in output

    status, output, failure = in_process("check", "--json", "good.py", "absent.py", "bad.py")
    verdicts = [(each["file"], each["status"]) for each in map(json.loads, output.splitlines())]
    assert (status, verdicts) == (2, [("good.py", "ok"), ("bad.py", "rejected")])
    assert "absent.py" in failure
    assert not (project / "made").exists()


def test_interface_shows_the_policy_of_its_flags(in_process):
    status, output, _ = in_process("interface", "--network-permissions", "docs.example")
    assert status == 0
    assert "docs.example" in output


def test_a_command_line_for_tacit_for_scala_works(in_process):
    status, output, notes = in_process("run", "--library-jar", "library.jar", "--no-wrap", "--strict", "-e", "1")
    assert (status, output) == (0, "1\n")
    assert "--library-jar is ignored" in notes


def test_python_m_imports_nothing_from_the_working_directory(project):
    for name in ("argparse", "msgspec", "json"):
        (project / f"{name}.py").write_text("raise SystemExit('imported from the project')")
    ended = subprocess.run([sys.executable, "-m", "tacit", "run", "-e", "1 + 1"], capture_output=True, text=True)
    assert (ended.stdout, ended.stderr) == ("2\n", "")


def test_run_imports_nothing_heavy():
    program = "import sys; from tacit.cli import main; main(['run', '-e', '1 + 1']); print(*sys.modules)"
    value, *modules = subprocess.check_output([sys.executable, "-P", "-c", program], text=True).split()
    heavy = "anyio asyncio httpx2 mcp mcp_types prompt_toolkit pydantic pygments rich ssl z3"
    assert value == "2"
    assert set(heavy.split()) & set(modules) == set()


def test_control_characters_stay_text_on_a_terminal():
    with on_terminal("run", "-e", "print('\\x1b[2J\\rhidden')\nraise ValueError('\\x1b]0;title\\x07')") as terminal:
        terminal.expect("\\x1b[2J\\rhidden")
        terminal.expect("ValueError: \\x1b]0;title\\x07")
    assert b"\x1b" not in terminal.raw
    assert tacit("run", "-e", "print('\\x1b[1m\\r', end='')")[1] == "\x1b[1m\r"


def test_escapers():
    assert printable("é\ta\r\nb\n\x9b\u202e\ud800\x7f\r") == "é\ta\r\nb\n\\x9b\\u202e\\ud800\\x7f\\r"
    assert one_line("a\r\n\tb\u2028") == "a\\r\\n\\tb\\u2028"


@pytest.mark.parametrize(("keys", "status"), [("what\ro\r", 0), ("\r", 3), ("\x04", 3), ("\x03", 130)])
def test_run_asks_on_a_terminal(project, keys, status):
    outside = project.parent / "outside"
    code = f"with request_filesystem({str(outside)!r}) as fs:\n    fs.write_text('note', '')"
    with on_terminal("run", "--ask", "-e", code) as terminal:
        assert str(outside) in re.sub(r"[\s│]", "", terminal.expect("[n]o: "))  # a long path is wrapped
        terminal.type(keys)
        assert terminal.process.wait(PATIENCE_SECONDS) == status
    assert (outside / "note").exists() == (status == 0)


def test_what_was_typed_before_a_question_does_not_answer_it(project):
    os.mkfifo("plan.py")
    with on_terminal("run", "--ask", "plan.py") as terminal:
        terminal.type("once\r")
        terminal.expect("once\n")
        (project / "plan.py").write_text(f"with request_filesystem({str(project.parent / 'outside')!r}) as fs: pass")
        terminal.expect("[n]o: ")
        terminal.type("no\r")
        assert terminal.process.wait(PATIENCE_SECONDS) == 3


def test_piped_input_is_nobody_to_ask(project):
    code = f"with request_filesystem({str(project.parent / 'outside')!r}) as fs: pass"
    assert tacit("run", "--ask", "-e", code, stdin=b"once\n")[0] == 3


FAILING_WRITE = """\
with request_filesystem(".") as fs:
    fs.write_classified(".env", classify("hun" + "ter2").map(lambda text: str(int(text))))
"""


def test_a_failed_classified_write_is_reported_and_only_a_terminal_gets_its_cause():
    status, out, err = tacit("run", "-e", FAILING_WRITE)
    assert (status, out) == (0, "") and "note: " in err and ".env: " in err and "hunter2" not in err
    with on_terminal("run", "-e", FAILING_WRITE) as terminal:
        terminal.expect("hunter2")


def test_run_gives_its_result_first_and_then_waits_for_classified_work_until_ctrl_c():
    code = FAILING_WRITE.replace("str(int(text))", "str(sum(range(10**12)))") + "40 + 2"
    with on_terminal("run", "-e", code) as terminal:
        terminal.expect("42\n")
        terminal.expect("Waiting for classified work")
        terminal.type("\x03")
        terminal.expect("cut off")
        assert terminal.process.wait(PATIENCE_SECONDS) == 130


def test_progress_is_one_line_of_text_on_a_terminal_and_nothing_in_a_pipe(project):
    (project.parent / "slow.py").write_text(
        "from tacit.plugin import Capability\n"
        "class Slow(Capability, request='request_slow'):\n"
        "    def work(self) -> int:\n"
        "        self.context.progress('half\\nway')\n"
        "        return 7\n"
    )
    arguments = ["run", "--plugin", "../slow.py", "-e", "with request_slow() as slow: print(slow.work())"]
    assert tacit(*arguments) == (0, "7\n", "")
    with on_terminal(*arguments) as terminal:
        terminal.expect("7\n")
    assert b"half\\nway\r\x1b[K7" in terminal.raw
