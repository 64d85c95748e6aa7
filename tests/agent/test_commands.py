"""The commands at the prompt, and the files that go with a message."""

import json
import os
import threading
from pathlib import Path

import pytest
from rich.console import Console

from tacit.agent import markdown
from tacit.agent.screen import Screen
from tacit.cli import main
from tests.agent.scripted import Says, runs, stream

EDIT = 'with request_filesystem(".") as fs:\n    fs.write_text("a.txt", "new\\n")'


def last_message(scene):
    return scene.model.requests[-1]["messages"][-1]["content"]


def test_a_plans_diff_is_shown_and_the_model_hears_of_its_undo(scene, monkeypatch, capsys):
    Path("a.txt").write_text("old\n")
    lines = ["Edit.", "/diff", "/undo", "/undo", "/diff x", "Go on.", "And on."]
    assert scene.chat(monkeypatch, lines, runs(EDIT), "Edited.", "I see.", "Yes.") == 0
    shown = capsys.readouterr().out
    assert shown.count("-old") == shown.count("+new") == 2 and shown.index("+new") < shown.index("✓ ok")
    assert "Undid entry 1: a.txt" in shown and "nothing to undo" in shown and "no entry 'x'" in shown
    assert Path("a.txt").read_text() == "old\n"
    assert "undone changes in a.txt" in scene.model.requests[-2]["messages"][-1]["content"]
    assert last_message(scene) == "And on."


def test_the_model_hears_of_an_undo_that_was_made_while_it_was_away(scene):
    scene.once(runs(EDIT), "Edited.")
    assert main(["undo"]) == 0
    scene.once("I see.", flags=["--resume"])
    assert "undone changes in a.txt" in last_message(scene)


def test_a_mentioned_file_has_the_labels_that_any_file_has(scene, project, capsys):
    for name, text in {"a b.md": "```plain", "hr/pay.txt": "Ann earns 91", "../outside/x.txt": "far away"}.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    os.symlink(".env", "innocent.txt")
    scene.configure(libraryConfig={"privatePaths": ["hr/pay.txt"]})
    prompt = 'See @"a b.md", @.env, @innocent.txt @../outside/x.txt, @hr (@hr/pay.txt). A @property, me@.env'
    assert scene.once(runs("is_tainted()"), "Seen.", prompt=prompt) == 0
    sent = scene.model.requests[0]["messages"][1]["content"]
    assert sent.startswith(prompt) and "````\n```plain\n````" in sent and "\npay.txt\n" in sent and "Ann earns" in sent
    assert sent.count("could not be attached") == 3 and "far away" not in sent
    assert scene.model.results() == ["True"]
    assert ".env is not sent to the model" in capsys.readouterr().err


def test_agents_md_is_read_from_the_project_down_but_never_through_a_link_to_a_secret(scene, project):
    Path("web/deep").mkdir(parents=True)
    Path("AGENTS.md").write_bytes("\ufeffUse tabs.\r\n".encode())
    Path("web/AGENTS.md").symlink_to("../.env")
    Path("web/deep/AGENTS.md").write_text("Use spaces here.")
    Path("web/deep/near.txt").write_text("close by")
    assert main(["setup", "copilot", "--yes"]) == 0
    os.chdir("web/deep")
    scene.model.steps.append("Fine.")
    assert main(["agent", "--base-url", scene.model.url, "--model", "m", "-p", "See @near.txt"]) == 0
    system, user = (each["content"] for each in scene.model.requests[0]["messages"])
    assert system.index("Use tabs.") < system.index("Use spaces here.") and "web/AGENTS.md" not in system
    assert "web/deep/near.txt" in user and "close by" in user


def test_the_model_can_be_changed_and_each_ones_tokens_are_counted(scene, monkeypatch, capsys):
    usage = {"prompt_tokens": 3000, "completion_tokens": 20, "prompt_tokens_details": {"cached_tokens": 600}}
    counted = stream({"choices": [{"delta": {"content": "Hi."}, "finish_reason": "stop"}]}, {"usage": usage})
    scene.model.pages["/v1/models"] = {"data": [{"id": "scripted"}, {"id": "larger"}]}
    lines = ["One.", "Two.", "/model", "/model larger", "Three.", "/cost"]
    assert scene.chat(monkeypatch, lines, counted, counted, "Hello.") == 0
    assert [request["model"] for request in scene.model.requests] == ["scripted", "scripted", "larger"]
    assert len(scene.model.requests[-1]["messages"]) == 6
    shown = capsys.readouterr().out
    assert "lists larger, scripted" in shown and "6,000 tokens in (1,200 cached), 40 out. Requests: 2." in shown
    assert "no count for 1 of them" in shown


def test_compacting_keeps_the_session_the_taint_and_the_whole_transcript(scene, monkeypatch):
    Path("pay.txt").write_text("Ann earns 91")
    scene.configure(libraryConfig={"privatePaths": ["pay.txt"]})
    read = runs('with request_filesystem(".") as fs:\n    pay = fs.read_text("pay.txt")\npay')
    steps = [
        read,
        "Read.",
        Says("Cut sh", ending="length"),
        "We read the pay.",
        runs("len(pay), is_tainted()"),
        "Done.",
    ]
    assert scene.chat(monkeypatch, ["Read it.", "/compact", "/compact Keep names.", "Go on."], *steps) == 0
    assert "Ann earns" in json.dumps(scene.model.requests[3]) and "Keep names." in json.dumps(scene.model.requests[3])
    messages = scene.model.requests[-1]["messages"]
    assert messages[2] == {"role": "assistant", "content": "We read the pay."} and "Ann" not in json.dumps(messages[1:])
    assert scene.model.results() == ["(12, True)"]
    whole, compacted = (path.read_text() for path in scene.saved())
    assert "Ann earns" in whole and "is_tainted" in json.loads(compacted)["flags"]


def test_markdown_is_the_same_however_it_is_split_and_hides_nothing():
    text = "# Title\n\n1. **one**\n\n2. List<T> &#x202e;\n\n```py\na = 1\n\nb = 2\n```\n[word](http://host.invalid)\n"
    blocks, rest = [], ""
    for character in text:
        finished, rest = markdown.split_finished(rest + character)
        blocks += [finished] if finished else []
    assert "\n".join([*blocks, rest]) == text and len(blocks) == 3
    console = Console(width=60)
    with console.capture() as capture:
        console.print(*map(markdown.Rendered, [*blocks, rest]))
    shown = capture.get()
    assert "**" not in shown and "```" not in shown
    assert "2 List<T> \\u202e" in shown and "http://host.invalid" in shown


@pytest.fixture
def screen():
    made = Screen(Console(width=45, record=True))
    yield made
    made.close()


def test_a_table_that_is_too_wide_goes_on_below_by_whole_columns(screen):
    rows = [
        ("name", "department", "monthly salary", "bonus"),
        ("Ann", "Research", "9100.00", "12"),
        ("Bo", "Sales", "80.50", "7"),
    ]
    screen.printed("".join(f"{a:<8}  {b:<12}  {c:>16}  {d:>6}\n" for a, b, c, d in rows), True)
    screen.flush()
    shown = [line.removeprefix("  classified │").split() for line in screen.console.export_text().splitlines()]
    assert ["Ann", "Research"] in shown and ["monthly", "salary", "bonus"] in shown and ["9100.00", "12"] in shown


def test_a_terminal_that_is_slow_to_show_a_classified_value_holds_nobody_up(screen, monkeypatch):
    released = threading.Event()
    monkeypatch.setattr(screen.console, "print", lambda *_: released.wait())
    screen.printed("long\n" * 500, True)
    screen.verdict("ok", {})
    with screen.busy("thinking", {}):
        assert not released.is_set()
    released.set()
