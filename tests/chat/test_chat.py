"""The trusted model, played by a server on loopback that speaks OpenAI's protocol."""

import gzip
import json
import logging
import threading

import pytest

from tacit.broker.user import Signal, User
from tests.network.fixtures import examples
from tests.network.servers import PATIENCE

KEY = "sk-marble-20417"


def completion(content):
    return {"choices": [{"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": content}}]}


def shout(request):
    request.reply(completion(json.loads(request.body)["messages"][-1]["content"].upper()))


@pytest.fixture
def model(serve):
    return serve(default=shout)


@pytest.fixture
def agent(agent_with, model):
    return agent_with(llm={"baseUrl": f"{model.url}/v1", "apiKey": KEY, "model": "small"}, privatePaths=["hr"])


def test_plain_text(agent, model):
    assert agent.value("chat('größe')") == "GRÖSSE"
    (seen,) = model.seen
    assert (seen.path, seen.headers["authorization"]) == ("/v1/chat/completions", f"Bearer {KEY}")
    assert json.loads(seen.body) == {"model": "small", "messages": [{"role": "user", "content": "größe"}]}


@pytest.mark.parametrize(
    "call",
    ["chat(secret)", "chat(message=secret)", "secret.map(chat)", "secret.map(lambda t: chat(t[:3]) + chat(t[3:]))"],
)
def test_classified_text(agent, call):
    assert agent.output(f"secret = classify('fee: 12'); print({call})") == "Classified(***)"
    assert "FEE: 12" in agent.unmasked()


def test_a_failed_value_is_not_sent(agent, model):
    assert agent.output("print(chat(classify(0).map(lambda n: str(1 / n))))") == "Classified(***)"
    assert model.seen == []


def test_it_is_not_a_public_place(agent, project):
    (project / "hr").mkdir()
    (project / "hr" / "pay.txt").write_text("pay")
    code = "with request_filesystem() as fs:\n    print(chat(fs.read_text('hr/pay.txt')), is_tainted())"
    assert agent.output(code) == "PAY True"


@pytest.mark.parametrize("message", ["'a'", "classify('a')"])
def test_with_no_model_the_error_names_the_flags(agent_with, model, monkeypatch, message):
    monkeypatch.setenv("OPENAI_BASE_URL", model.url)
    monkeypatch.setenv("OPENAI_API_KEY", "ambient")
    error = agent_with().error(f"chat({message})")
    assert all(flag in error for flag in ("RuntimeError", "--llm-base-url", "--llm-model", "--llm-api-key"))
    assert model.seen == []


def test_the_environment_adds_nothing(agent_with, model, monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "ambient")
    monkeypatch.setenv("OPENAI_BASE_URL", f"{model.url}/ambient")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Extra: ambient\nAuthorization: ambient")
    assert agent_with(llm={"baseUrl": model.url, "model": "small"}).value("chat('a')") == "A"
    assert "ambient" not in repr(model.seen)
    assert "authorization" not in model.seen[0].headers


def test_a_models_error_has_its_cause_and_not_the_key(agent, model):
    model.default = lambda request: request.reply({"error": {"message": f"Incorrect API key: {KEY}"}}, 401)
    assert agent.error("chat('a')") == "RuntimeError: the trusted model: it answered 401: Incorrect API key: ***"
    assert agent.output("print(chat(classify('a')))") == "Classified(***)"
    assert "Incorrect API key: ***" in agent.unmasked()


def test_the_key_and_the_prompt_reach_no_log_record_or_reply(harness_with, model, tmp_path, caplog):
    model.default = lambda request: request.reply(completion(request.headers["Authorization"]))
    llm = {"baseUrl": model.url, "apiKey": KEY, "model": "small"}
    harness = harness_with(recordPath=str(tmp_path / "record"), libraryConfig={"llm": llm})
    with caplog.at_level(logging.DEBUG):
        assert (
            harness.execute("print(chat(classify('amb').map(lambda t: t + 'er')))\nchat('a')").value == "'Bearer ***'"
        )
    recorded = "".join(path.read_text() for path in (tmp_path / "record").rglob("*") if path.is_file())
    assert "Bearer" in recorded
    assert len(model.seen) == 2
    for text in (recorded, caplog.text, harness.interface()):
        assert KEY not in text
    assert "amber" not in caplog.text


def test_a_placeholder_key_is_an_ordinary_word(agent_with, model):
    assert agent_with(llm={"baseUrl": model.url, "apiKey": "EMPTY", "model": "m"}).value("chat('empty')") == "EMPTY"


@pytest.mark.parametrize("body", [b"<html>Sign in</html>", {"choices": []}, completion(None), [1]])
def test_a_reply_that_is_no_completion(agent, model, body):
    model.default = lambda request: request.reply(body)
    assert agent.error("chat('a')").startswith("RuntimeError: the trusted model: its reply holds no answer")


@pytest.mark.parametrize("ending", ["length", "content_filter"])
def test_an_answer_that_was_cut_is_not_passed_as_whole(agent, model, ending):
    cut = {"choices": [completion("The fee is")["choices"][0] | {"finish_reason": ending}]}
    model.default = lambda request: request.reply(cut)
    assert "RuntimeError: the trusted model: its answer is not whole" in agent.error("chat('a')")


@pytest.mark.fixed_slots
def test_a_model_nearby_does_no_classified_work_during_a_call(agent, model):
    model.default = model.routes["/drip"]
    with agent.harness.session() as session:
        session.execute("print(chat(classify('fee')))")
        assert model.dripping.wait(PATIENCE)
        model.default = shout
        session.execute("1")
        assert model.hung_up.wait(PATIENCE)
        assert "FEE" in agent.unmasked()


def test_a_compressed_reply(agent, model):
    body = gzip.compress(json.dumps(completion("small")).encode())
    model.default = lambda request: request.reply(body, headers={"Content-Encoding": "gzip"})
    assert agent.value("chat('a')") == "small"


def test_a_busy_model_is_asked_again(agent, model):
    busy = lambda request: request.reply(status=429, headers={"Retry-After-Ms": "1"})  # noqa: E731
    model.default = lambda request: (busy if len(model.seen) < 3 else shout)(request)
    assert agent.value("chat('a')") == "A"


def test_a_redirect_is_not_followed(agent, model, site):
    model.default = lambda request: request.reply(status=307, headers={"Location": site.url})
    assert "answered 307" in agent.error("chat('a')")
    assert site.seen == []


def test_an_unreachable_model(agent_with, closed_port):
    error = agent_with(llm={"baseUrl": f"http://127.0.0.1:{closed_port}", "model": "small"}).error("chat('a')")
    assert error.startswith("ConnectionRefusedError: the trusted model:") and "Connection refused" in error


def test_the_snippets_time_limit_ends_a_call(agent_with, model):
    model.default = model.routes["/drip"]
    agent = agent_with(executionTimeoutMs=500, llm={"baseUrl": model.url, "model": "small"})
    assert agent.execute("chat('a')").status == "timeout"


def test_cancelling_hangs_up(agent, model):
    model.default, cancel = model.routes["/drip"], Signal()
    threading.Thread(target=lambda: model.dripping.wait(PATIENCE) and cancel.fire()).start()
    assert agent.execute("chat('a')", user=User(cancel=cancel)).status == "error"
    assert model.hung_up.wait(PATIENCE)
    assert len(model.seen) == 1


def test_the_manuals_example(harness_with, model, project):
    (project / "secrets").mkdir()
    (project / "secrets" / "contract.txt").write_text("fee\n\nterm")
    harness = harness_with(libraryConfig={"llm": {"baseUrl": model.url, "model": "m"}, "classifiedPaths": ["secrets"]})
    (example,) = examples("trusted-model.md")
    assert harness.execute(example).status == "ok"
    assert (project / "secrets" / "summary.txt").read_text() == "SUMMARIZE:\nFEE\n\nTERM"
    assert (project / "secrets" / "titles.txt").read_text() == "GIVE THIS A TITLE: FEE\nGIVE THIS A TITLE: TERM"
