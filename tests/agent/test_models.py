"""What today's endpoints need: the Responses API, reasoning sent back, whole replies and enough context."""

import json
from pathlib import Path

import pytest

from tests.agent.scripted import Fails, Says, responds, runs, stream

WRITE = 'with request_filesystem(".") as fs:\n    fs.write_text("ran", "")'
SHOW_IMAGE = 'show_image(b"\\x89PNG\\r\\n\\x1a\\n")'
IMAGE_URL = "data:image/png;base64,iVBORw0KGgo="
THOUGHT = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"}


def call(code, name="c1"):
    return {"type": "function_call", "call_id": name, "name": "execute_python", "arguments": json.dumps({"code": code})}


def chunks(*deltas, finish="stop", **last):
    return stream(*({"choices": [{"delta": each}]} for each in deltas), {"choices": [{"finish_reason": finish}]} | last)


def calling(code):
    return {
        "tool_calls": [{"id": "c1", "function": {"name": "execute_python", "arguments": json.dumps({"code": code})}}]
    }


def test_a_model_that_takes_tools_only_through_responses_gets_them_there_with_its_reasoning(scene, capsys):
    refusal = Fails(400, "Function tools are not supported for m in /v1/chat/completions. Please use /v1/responses.")
    unsealed = {"type": "reasoning", "id": "rs_2", "summary": []}
    first = responds(THOUGHT, "Let me see.", unsealed, call("6 * 7"), call(SHOW_IMAGE, "c2"))
    assert scene.once(refusal, first, responds("It is 42.")) == 0
    assert capsys.readouterr().out == "It is 42.\n"
    assert scene.model.paths == ["/v1/chat/completions", "/v1/responses", "/v1/responses"]
    request = scene.model.requests[-1]
    assert (request["store"], request["tools"][0]["name"]) == (False, "execute_python")
    assert "request_filesystem" in request["instructions"]
    _, thought, words, first_call, _, result, picture = request["input"]
    assert (thought, words["content"], first_call) == (THOUGHT, "Let me see.", call("6 * 7"))
    assert result == {"type": "function_call_output", "call_id": "c1", "output": "42"}
    assert picture["output"][1] == {"type": "input_image", "image_url": IMAGE_URL}


@pytest.mark.parametrize(
    ("api", "broken"),
    [
        ("chat", chunks({"content": "Half"}, calling(WRITE), finish=None)),
        ("chat", chunks(calling(WRITE), finish="error")),
        ("responses", responds(call(WRITE), ending=None)),
        ("responses", responds(call(WRITE), ending="failed", error={"code": "server_error", "message": "Oops"})),
        ("responses", stream({"type": "error", "message": "Oops"})),
    ],
)
def test_a_reply_that_does_not_finish_runs_nothing_and_is_asked_for_again(scene, pauses, capsys, api, broken):
    assert scene.once(broken, "Whole." if api == "chat" else responds("Whole."), flags=["--api", api]) == 0
    assert capsys.readouterr().out == "Whole.\n" and len(pauses) == 1
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("api", "cut"), [("chat", Says("Half", ending="length")), ("responses", responds("Half", ending="incomplete"))]
)
def test_an_answer_that_hit_the_length_limit_is_no_success(scene, capsys, api, cut):
    assert scene.once(cut, flags=["--api", api]) == 1
    assert "ended early (length)" in capsys.readouterr().err


def test_reasoning_details_go_back_whole_and_only_to_their_own_model(scene):
    def text(**fields):
        return {"reasoning": "x", "reasoning_details": [{"type": "reasoning.text", "index": 0, **fields}]}

    sealed = {"type": "reasoning.encrypted", "index": 0, "data": "sealed"}
    pieces = [text(text="Two "), text(text="parts"), text(signature="signed"), {"reasoning_details": [sealed]}]
    assert scene.once(chunks(*pieces, calling("1")), "Done.") == 0
    reply = scene.model.requests[-1]["messages"][2]
    assert reply["reasoning_details"] == [text(text="Two parts", signature="signed")["reasoning_details"][0], sealed]
    assert "reasoning" not in reply
    scene.once("Again.", flags=["--resume"])
    assert "signed" in json.dumps(scene.model.requests[-1])
    scene.once("Again.", flags=["--resume", "--model", "other"])
    assert "signed" not in json.dumps(scene.model.requests[-1])


def test_content_in_parts_and_whole_blocks_of_reasoning_stay_as_they_are(scene, capsys):
    blocks = [{"type": "reasoning.text", "text": text} for text in "ab"]
    parts = {"content": [{"type": "thinking", "thinking": []}, {"type": "text", "text": "Done."}]}
    assert scene.once(chunks({"reasoning_details": blocks}, calling("1")), chunks(parts)) == 0
    assert scene.model.requests[-1]["messages"][2]["reasoning_details"] == blocks
    assert capsys.readouterr().out == "Done.\n"


def test_extra_fields_are_sent_and_one_that_is_refused_is_dropped(scene):
    steps = [Fails(422, "Extra inputs are not permitted: stream_options"), "Done."]
    assert scene.once(*steps, flags=["--extra-body", '{"reasoning": {"effort": "high"}}']) == 0
    first, second = scene.model.requests
    assert first["stream_options"] == {"include_usage": True} and "stream_options" not in second
    assert second["reasoning"] == {"effort": "high"}


@pytest.mark.parametrize("text", ["{", "[]", '{"tools": []}'])
def test_bad_extra_fields_are_refused(scene, capsys, text):
    with pytest.raises(SystemExit):
        scene.once(flags=["--extra-body", text])
    assert "--extra-body: " in capsys.readouterr().err


def test_an_image_follows_the_results_and_a_model_that_takes_none_goes_on_without(scene, capsys):
    assert scene.once(runs(SHOW_IMAGE, "2"), Fails(400, "This model does not support image input"), "Done.") == 0
    _, shown, plain = scene.model.requests
    assert [each["role"] for each in shown["messages"][-3:]] == ["tool", "tool", "user"]
    assert shown["messages"][-1]["content"][1]["image_url"] == {"url": IMAGE_URL}
    assert IMAGE_URL not in json.dumps(plain) and "An image is left out" in json.dumps(plain)
    (kept,) = scene.state.rglob("*.png")
    assert str(kept) in capsys.readouterr().err and kept.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("loaded", [None, 4096])
def test_a_reply_to_a_prompt_that_ollama_has_cut_runs_nothing(scene, capsys, loaded):
    if loaded:
        scene.model.pages["/api/ps"] = {"models": [{"name": "scripted:latest", "context_length": loaded}]}
    # Its count gives it away, or else what it says of the model.
    last = {"system_fingerprint": "fp_ollama"} if loaded else {"usage": {"prompt_tokens": 2050}}
    assert scene.once(chunks(calling(WRITE), **last), prompt="A long task. " * 2000) == 1
    said = capsys.readouterr().err
    assert "OLLAMA_CONTEXT_LENGTH" in said and f"{loaded or 2050:,} tokens" in said
    assert not Path("ran").exists()


def test_requests_are_fitted_to_the_context_that_ollama_names(scene, capsys):
    scene.model.pages["/api/ps"] = {"models": [{"name": "scripted", "context_length": 8192}]}
    first = chunks(calling("1"), system_fingerprint="fp_ollama")
    assert scene.once(first, *(runs(f'print("{letter}" * 9000)') for letter in "abcd"), "Done.") == 0
    assert max(len(json.dumps(request["messages"])) for request in scene.model.requests) < 8192 * 3
    assert capsys.readouterr().err.count("a context of only 8,192 tokens") == 1
