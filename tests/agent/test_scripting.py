"""`tacit agent -p`, and all that can go wrong between the agent and its model."""

import io
import json
import os
import socket
import sys
from pathlib import Path

import pytest

from tacit.cli import main
from tacit.storage import project_state
from tests.agent.scripted import Fails, Raw, Says, runs, stream

ON_FILES = 'with request_filesystem(".") as fs:\n    '


def events(*deltas):
    return stream(*({"choices": [{"delta": delta}]} for delta in deltas), {"choices": [{"finish_reason": "stop"}]})


def test_stdout_has_the_answer_alone_and_no_log_has_a_classified_value(scene, capsys):
    assert scene.once(runs(ON_FILES + 'print(fs.read_classified(".env"))', text="Looking."), "It is \x1b[1mset.") == 0
    out, err = capsys.readouterr()
    assert out == "It is \\x1b[1mset.\n"
    assert "│ Classified(***)" in err and scene.secret not in err


def test_with_nobody_to_ask_the_answer_is_no(scene, project, capsys):
    code = 'with request_filesystem("../outside") as fs:\n    fs.write_text("a", "x")'
    assert scene.once(runs(code), "Refused.", flags=["--ask"]) == 0
    assert "tacit watch" in capsys.readouterr().err
    assert not (project.parent / "outside/a").exists()


def test_the_key_reaches_no_child_process_record_request_or_saved_file(scene, project):
    Path("notes.txt").write_text(f"key: {scene.key}")
    scene.configure(recordPath=str(project.parent / "record"))
    assert scene.once(runs(ON_FILES + 'print(fs.read_text("notes.txt"))'), "Done.", prompt=f"Is it {scene.key}?") == 0
    assert scene.model.results() == ["key: ***"]
    assert "OPENAI_API_KEY" not in os.environ
    recorded = "".join(path.read_text() for path in (project.parent / "record").rglob("*") if path.is_file())
    assert "notes.txt" in recorded and scene.key not in recorded


@pytest.mark.parametrize(
    ("step", "told"),
    [
        (Says(calls=[("execute_python", '{"code": "1')]), "not JSON"),
        (Says(calls=[("execute_python", "")]), "not JSON"),
        (Says(calls=[("execute_python", '{"source": "1"}')]), 'no text under "code"'),
        (Says(calls=[("execute_python", "[1]")]), 'no text under "code"'),
        (Says(calls=[("bash", '{"code": "1"}')]), "there is no tool 'bash'"),
        (Says(calls=[("execute_python", '{"code": "1')], ending="length"), "length limit"),
    ],
)
def test_a_malformed_call_goes_back_to_the_model(scene, step, told):
    assert scene.once(step, "Sorry.") == 0
    (result,) = scene.model.results()
    assert result.startswith("Error: nothing ran") and told in result


def test_the_dialects_of_other_servers_are_understood(scene):
    def call(code, **fields):
        return {"function": {"name": "execute_python", "arguments": json.dumps({"code": code})}, **fields}

    no_indexes = events(
        {"tool_calls": [call("1", id="a", extra_content={"sign": 1})]}, {"tool_calls": [call("2", id="b")]}
    )
    no_ids = events({"content": "\ud83d", "reasoning_content": "Hm.", "tool_calls": [call("3"), call("4")]})
    as_object = {"id": "a", "function": {"name": "execute_python", "arguments": {"code": "5"}}}
    not_streamed = Raw(json.dumps({"choices": [{"message": {"tool_calls": [as_object]}}]}), "application/json")
    assert scene.once(no_indexes, no_ids, not_streamed, "Done.") == 0
    assert scene.model.results() == ["1", "2", "3", "4", "5"]
    replies = [message for message in scene.model.requests[-1]["messages"] if message["role"] == "assistant"]
    assert len({call["id"] for reply in replies for call in reply["tool_calls"]}) == 5
    assert (replies[0]["tool_calls"][0]["extra_content"], replies[1]["reasoning_content"]) == ({"sign": 1}, "Hm.")


def test_passing_faults_are_retried_and_a_broken_reply_runs_nothing(scene, pauses, capsys):
    broken = Says(calls=runs(ON_FILES + 'fs.write_text("half", "")').calls, ending="drop")
    faults = [
        Fails(429, "slow down", {"Retry-After": "7"}),
        Fails(503, "busy"),
        broken,
        Raw('data: {"error": "x"}\n\n'),
    ]
    assert scene.once(*faults, "Here.") == 0
    assert pauses == [7, 1, 2, 4]
    assert "slow down. Trying again in 7 s" in capsys.readouterr().err
    assert not Path("half").exists()


@pytest.mark.parametrize(
    ("steps", "explanation"),
    [
        ([Fails(429, "slow down")] * 5, "Wait a little"),
        ([Fails(429, "later", {"Retry-After": "3600"})], "a pause of 3600 s"),
        ([Fails(429, "no credit", code="insufficient_quota")], "quota"),
        ([Fails(401, "Incorrect key sk-agent-key-0123456789")], "Incorrect key ***. Check --api-key"),
        ([Fails(404, "no such model")], "Check --model"),
        ([Raw("<html>", "text/html")] * 5, "Check --base-url"),
        ([Raw("data: {oops\n\n")], "not a chat completion"),
        ([Raw('data: {"choices": 3}\n\n')], "not a chat completion"),
        ([Fails(400, "maximum context length is 10 tokens")], "send a shorter message"),
    ],
)
def test_a_lasting_fault_is_explained_and_the_conversation_is_kept(scene, pauses, capsys, steps, explanation):
    assert scene.once(*steps, prompt="First.") == 1
    assert len(scene.model.requests) == len(steps)
    out, err = capsys.readouterr()
    assert out == "" and explanation in err
    assert scene.once("Here.", flags=["--resume"], prompt="Second.") == 0
    _, user = scene.model.requests[-1]["messages"]
    assert user["content"].startswith("First.") and user["content"].endswith("Second.")


def test_an_unreachable_model_is_retried_and_explained(scene, pauses, capsys):
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        assert scene.once(flags=["--base-url", f"http://127.0.0.1:{unlistening.getsockname()[1]}/v1"]) == 1
    assert len(pauses) == 4
    assert "that the server is running" in capsys.readouterr().err


def test_a_context_error_shrinks_the_request_and_the_limit_is_remembered(scene):
    steps = [*(runs(f'print("{letter}" * 9000)') for letter in "abcdef"), "Done."]
    refusals = []

    def small_model(request):
        if len(json.dumps(request["messages"][1:])) > 25_000:
            refusals.append(request)
            return Fails(400, "Too much.", code="context_length_exceeded")
        return steps.pop(0)

    assert scene.once(*[small_model] * 20, prompt="The task.") == 0
    assert 1 <= len(refusals) <= 2
    assert scene.model.requests[-1]["messages"][1]["content"] == "The task."
    assert "fff" in scene.model.results()[-1]
    assert "a" * 9000 in scene.saved()[0].read_text()


def test_a_model_that_never_finishes_is_paused(scene, capsys):
    assert scene.once(*[runs("1")] * 5, flags=["--max-steps", "3"]) == 1
    assert len(scene.model.requests) == 3
    assert "--max-steps" in capsys.readouterr().err


def test_the_model_can_look_up_a_topic_with_its_one_tool(scene):
    scene.once(runs('show_interface("FileEntry.replace_text")', "show_interface(topic='FileEntri')"), "Done.")
    found, missed = scene.model.results()
    assert "replace_text(" in found and "read_bytes" not in found
    assert "Did you mean FileEntry" in missed


@pytest.mark.parametrize("safe_mode", [True, False])
def test_saved_conversations_are_the_users_alone_even_inside_a_root(scene, project, safe_mode):
    scene.once("Noted.", prompt="My plan is confidential.")
    (path,) = scene.saved()
    before = path.read_bytes()
    assert (path.stat().st_mode & 0o777, path.parent.stat().st_mode & 0o777) == (0o600, 0o700)
    scene.configure(safeMode=safe_mode, libraryConfig={"allowedRoots": [str(project.parent)]})
    attempts = ["read_text()", 'write_text("{}")', 'write_classified(classify("{}"))', "unlink()"]
    plans = [f"{ON_FILES}print(fs.access({str(path)!r}).{attempt})" for attempt in attempts]
    scene.once(runs(*plans, f"{ON_FILES}fs.access('state').rename('moved')"), "Done.")
    assert all("PermissionError" in result or "error[" in result for result in scene.model.results())
    assert "confidential" not in json.dumps(scene.model.requests[-1])
    assert path.read_bytes() == before


def test_both_flags_come_back_and_a_conversation_is_chosen_by_name(scene):
    scene.once("One.", prompt="First.")
    (first,) = scene.saved()
    flags = {"is_tainted": "reading a", "saw_untrusted": "reading b"}
    first.write_text(json.dumps(json.loads(first.read_text()) | {"flags": flags}))
    scene.once("Two.", prompt="Other.")
    name = first.stem.removeprefix("conversation-")
    assert scene.once(runs("is_tainted(), saw_untrusted()"), "Done.", flags=["--resume", name]) == 0
    assert scene.model.results() == ["(True, True)"]
    assert json.loads(first.read_text())["flags"] == flags


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda saved: json.dumps(saved | {"version": 2}), "version 2"),
        (lambda saved: json.dumps(saved | {"flags": {"newer": "x"}}), "the flag newer"),
        (lambda saved: json.dumps({"version": 1, "messages": saved["messages"]}), "flags"),
        (lambda saved: json.dumps(saved)[:-9], "truncated"),
    ],
)
def test_a_saved_file_that_cannot_be_trusted_is_not_resumed(scene, capsys, change, cause):
    scene.once("Noted.")
    (path,) = scene.saved()
    path.write_text(change(json.loads(path.read_text())))
    assert scene.once(flags=["--resume"]) == 2
    assert cause in capsys.readouterr().err
    assert len(scene.model.requests) == 1


def test_two_agents_on_one_conversation_both_keep_their_messages(scene):
    scene.once("Noted.")

    def meanwhile(request):
        (path,) = scene.saved()
        path.with_suffix(".new").write_text(path.read_text().replace("Mine.", "Theirs."))
        path.with_suffix(".new").replace(path)
        return "Done."

    scene.once(meanwhile, flags=["--resume"], prompt="Mine.")
    theirs, mine = (path.read_text() for path in scene.saved())
    assert "Theirs." in theirs + mine and "Mine." in theirs + mine


def test_a_conversation_that_cannot_be_saved_goes_on_with_a_warning(scene, capsys):
    scene.state.write_text("in the way")
    assert scene.once("Here.") == 0
    assert "cannot be saved" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--model", "m"], "needs an endpoint"),
        (["--base-url", "{url}"], "pass --model"),
        (["--base-url", "localhost:1", "--model", "m"], "--base-url must be"),
        (["--base-url", "{url}", "--model", "m", "--resume"], "no conversation has been saved"),
        (["--base-url", "{url}", "--model", "m", "--api-key", "${NO_SUCH_KEY}"], "no NO_SUCH_KEY"),
    ],
)
def test_a_bad_start_names_its_cause(scene, monkeypatch, capsys, flags, cause):
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL", "OPENAI_MODEL"):
        monkeypatch.delenv(name, raising=False)
    assert main(["agent", "-p", "Go.", *(flag.replace("{url}", scene.model.url) for flag in flags)]) == 2
    assert cause in capsys.readouterr().err


def test_the_usual_variables_name_the_model_and_a_strangers_policy_is_not_loaded(scene, monkeypatch, capsys):
    monkeypatch.setenv("OPENAI_BASE_URL", scene.model.url)
    monkeypatch.setenv("OPENAI_MODEL", "from-the-environment")
    Path("tacit.json").write_text('{"plugins": ["would_not_load.py"]}')
    scene.model.steps.append("Here.")
    assert main(["agent", "-p", "Go."]) == 0
    assert scene.model.requests[0]["model"] == "from-the-environment"
    assert "pass -c tacit.json" in capsys.readouterr().err


def test_piped_lines_are_messages_and_commands(scene, monkeypatch, capsys):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"\xef\xbb\xbfOne.\r\n\r\n/new\r\nTwo.\r\n")))
    scene.model.steps += ["First.", "Second."]
    assert main(scene.arguments([])) == 0
    assert [request["messages"][1:] for request in scene.model.requests] == [
        [{"role": "user", "content": text}] for text in ("One.", "Two.")
    ]
    assert "Second." in capsys.readouterr().out


def test_a_conversation_of_the_first_release_is_resumed_whole(scene, project):
    saved = Path(__file__).with_name("released").joinpath("conversation.json").read_text()
    project_state(project).mkdir(parents=True)
    (project_state(project) / "conversation-old.json").write_text(saved)
    assert scene.once(runs("is_tainted()"), "Done.", flags=["--resume"]) == 0
    assert scene.model.requests[0]["messages"][1:5] == json.loads(saved)["messages"]
    assert scene.model.results()[-1] == "True"
