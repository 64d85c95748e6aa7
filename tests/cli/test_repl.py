import re
import subprocess

import pytest

from tacit.cli.repl import is_complete
from tests.cli.terminal import on_terminal
from tests.mcp.client import PATIENCE_SECONDS, TACIT, wait_until


@pytest.fixture(autouse=True)
def state(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    return tmp_path / "state"


@pytest.mark.parametrize("entry", ["", "1", "x = [1,\n  2]", "if x: y", "if x:\n  y\n  ", "if x:\n  y\nz", "1 +* 2"])
def test_enter_runs_a_whole_statement(entry):
    assert is_complete(entry)


@pytest.mark.parametrize("entry", ["x = [1,", "'''a\n", "if x:", "if x:\n  y", "@cache", "match x:\n  case 1: y"])
def test_enter_continues_an_open_one(entry):
    assert not is_complete(entry)


def test_a_session_at_the_prompt(project, state):
    def enter(keys, expected):
        terminal.type(keys)
        shown = terminal.expect(expected)
        terminal.expect(">>>")
        return shown

    with on_terminal("repl") as terminal:
        terminal.expect(">>>")
        enter("def double(n):\rreturn 2 * n\r\rx = double(21)\rx + 1000\r", "1042\n")
        assert re.search(rb"\x1b\[[0-9;]+mdef", terminal.raw)
        enter("open('x')\r", "error[unsafe]")
        enter("print(classify('a' * 3))\r", "Classified(***)")
        enter("/interface FileEntry.chmod\r", "chmod(mode: int)")

        terminal.type("with request_filesystem('.') as fs:\rx = 0\rfs.write_text('started', '')\rwhile True: pass\r\r")
        wait_until((project / "started").exists)
        enter("\x03", "Stopped")
        enter("x + 2000\r", "2042\n")
        enter("7 * 1111\r", "7777\n")
        enter("\x12+ 1000\r\r", "1042\n")
        terminal.type("\x04")
        assert terminal.process.wait(PATIENCE_SECONDS) == 0

    with on_terminal("repl") as terminal:
        terminal.expect(">>>")
        # History loads in the background, so the key may have to wait for it.
        wait_until(lambda: terminal.type("\x1b[A") or terminal.shows("x + 1000"))
    (history,) = state.rglob("repl-history")
    assert history.stat().st_mode & 0o077 == 0


def test_piped_lines_run_as_if_they_were_typed(project):
    typed = "x = 2\r\nfor n in range(x):\r\n    print(n)\r\n\r\n1 / 0\r\nx * 21"
    ended = subprocess.run([*TACIT, "repl"], input=typed, capture_output=True, text=True)
    assert (ended.returncode, ended.stdout) == (0, "0\n1\n42\n")
    assert "ZeroDivisionError" in ended.stderr
