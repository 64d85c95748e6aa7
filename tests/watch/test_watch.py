"""`tacit watch` in a pseudo-terminal, with the test as the conversation."""

import os
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from tacit.cli.watch import parse_answer
from tacit.contracts.questions import Answer, Question
from tacit.workspace.watch import Watch, sending
from tests.cli.terminal import on_terminal
from tests.history.parts import Agent
from tests.mcp.client import PATIENCE_SECONDS, TACIT

QUESTION = Question("Allow this?", ("reach a.example",), ("once", "conversation", "always", "no"), covers="It covers.")


@pytest.fixture
def agent(project, state_folder, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(state_folder.parent / ("long" * 30)))  # past a socket's address
    agent = Agent()
    with closing(agent.conversation):
        yield agent


@pytest.fixture
def watch(agent):
    return agent.conversation.shared(Watch)


@pytest.fixture
def terminal(agent):
    with on_terminal("watch") as terminal:
        terminal.expect("Ctrl-C ends it.")
        yield terminal


def test_a_conversation_is_shown_escaped_and_behind_a_bar(agent, watch, terminal):
    watch.plan("print(1)\n12:00:00 [1] ok\x1b[2J", ["files: . (read and write)"])
    terminal.expect("[1] plan\n  | print(1)\n  | 12:00:00 [1] ok\\x1b[2J\n  uses files: . (read and write)\n")
    watch.output("name  pay\nAnn   ")
    watch.output("100\r\nBob   200\r\n", True)
    terminal.expect("[1] output\n              | name  pay\n   classified | Ann   100\n   classified | Bob   200\n")
    for line in ("1 s", "2 s"):
        watch.progress(line)
    assert "\n" not in terminal.expect("... 2 s")
    agent.write("a\x1b]0;b", b"new\n")
    terminal.expect("changed 1 path (`tacit undo 1`)")
    terminal.expect("  | +++ b/a\\x1b]0;b\n  | @@ -0,0 +1 @@\n  | +new\n")
    with agent.snippet() as recording:
        recording.problem(None, ".env was not written", "ValueError: KEY")
    terminal.expect("problem: .env was not written\n  | ValueError: KEY\n")
    watch.tainted("reading hr")
    watch.image(b"\x89PNG chart")
    terminal.expect("tainted by reading hr")
    terminal.expect("image: ")
    image = Path(terminal.expect("\n").strip())
    assert (image.read_bytes(), image.stat().st_mode & 0o777) == (b"\x89PNG chart", 0o600)
    watch.result("error", "ZeroDivisionError")
    watch.close()
    terminal.expect("[1] error\n  | ZeroDivisionError\n")
    terminal.expect("[1] ended")
    terminal.type("\x03")
    assert terminal.process.wait(PATIENCE_SECONDS) == 0 and not (agent.history.project.state / "watch").exists()


def test_questions(watch, terminal):
    with ThreadPoolExecutor() as pool:
        terminal.type("always\nalw")  # typed too early, and so not an answer
        terminal.expect("alw")
        answer = pool.submit(watch.ask, QUESTION)
        terminal.expect("question: Allow this?\n  - reach a.example\n  It covers.\n")
        terminal.expect("[o]nce, [c]onversation, [a]lways, [n]o: ")
        watch.output("held back\n")
        terminal.type("what\n")
        assert "held back" not in terminal.expect("'what' is not an answer")
        terminal.type("no use the mirror\n")
        assert answer.result(PATIENCE_SECONDS) == Answer("no", "use the mirror")
        terminal.expect("held back")

        stopped = threading.Event()
        answer = pool.submit(watch.ask, QUESTION, stopped.is_set)
        terminal.expect("[n]o: ")
        stopped.set()
        terminal.expect("That question is over")
        assert answer.result(PATIENCE_SECONDS) is None

        answer = pool.submit(watch.ask, QUESTION)
        terminal.expect("[n]o: ")
        terminal.process.kill()
        terminal.process.wait()
        assert answer.result(PATIENCE_SECONDS) is None and not watch.can_ask()


@pytest.mark.parametrize(
    ("line", "choice"),
    [("o", "once"), ("Yes", "once"), ("2", "no"), ("always", None), ("", None), ("once more", None), ("3", None)],
)
def test_only_an_offered_choice_is_an_answer(line, choice):
    assert parse_answer(line, Question("", (), ("once", "no"))) == (choice and Answer(choice))


def test_a_watcher_that_reads_nothing_stalls_nothing(watch, terminal, monkeypatch):
    monkeypatch.setattr(sending, "_BACKLOG_BYTES", 2**16)
    watch.plan("1")
    terminal.expect("plan")
    os.kill(terminal.process.pid, signal.SIGSTOP)
    for _ in range(200):
        watch.output("x\n" * 5000)
    os.kill(terminal.process.pid, signal.SIGCONT)
    while not terminal.shows("events came too fast"):
        watch.result("ok")


def test_a_pipe_gets_nothing_classified_and_no_question(agent, project, watch):
    Path(".env").write_text("KEY=old\n")
    with subprocess.Popen([*TACIT, "watch"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as piped:
        try:
            assert "Watching" in piped.stdout.readline()
            watch.output("KEY=old\n", True)
            with agent.snippet() as recording:
                with recording.rewriting(f"{project}/.env"):
                    Path(".env").write_text("KEY=new\n")
                recording.problem(None, "it failed", "KEY=old")
            assert watch.ask(QUESTION) is None
            watch.close()
            shown = ""
            while "ended" not in shown:
                shown += piped.stdout.readline() or pytest.fail(shown)
        finally:
            piped.kill()
    assert "KEY" not in shown and all(each in shown for each in ("Classified(***)", "it failed", ".env is classified"))
