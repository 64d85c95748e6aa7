import asyncio
from pathlib import Path
from types import SimpleNamespace

import pytest
from mcp_types import CallToolRequestParams, ElicitResult, ErrorData, InputRequiredResult

from tacit.contracts.questions import Question
from tacit.mcp import approvals
from tacit.mcp.calls import Call, Refusal
from tacit.mcp.tools import reply
from tests.mcp.client import MODES, PATIENCE_SECONDS, bare_server, receive, send, serving, text_of

FLAGS = ("--ask", "--plugin", Path(__file__).with_name("bank.py"))
PAYMENTS = "with request_bank() as bank:\n    for amount in (1, 50, 2, 60):\n        bank.pay(amount)"


def accept(choice, **more):
    return ElicitResult(action="accept", content={"choice": choice, **more})


class Person:
    def __init__(self, project):
        self.project, self.replies, self.forms = project, [], []

    def __call__(self, form):
        self.forms.append(form)
        return self.replies.pop(0)

    def paid(self):
        return (self.project / "ledger.txt").read_text().split()

    def plan(self, name):
        """A snippet that writes to a new folder beyond the allowed roots, and the file that it writes."""
        folder = self.project.parent / name
        folder.mkdir()
        return f"with request_filesystem({str(folder)!r}) as fs:\n    fs.write_text('note', 'hi')", folder / "note"


@pytest.fixture(scope="module", params=MODES)
def conversation(request, tmp_path_factory):
    project = tmp_path_factory.mktemp("approvals") / "project"
    project.mkdir()
    person = Person(project)
    with serving(project, *FLAGS, mode=request.param, elicit=person) as server:
        yield server, person


@pytest.fixture
def asked(conversation):
    server, person = conversation
    person.forms.clear()
    (person.project / "ledger.txt").write_text("")
    return server, person


def test_once_covers_one_plan_and_conversation_covers_the_rest(asked):
    server, person = asked
    code, note = person.plan("granted")
    person.replies = [accept("once"), accept("conversation")]
    assert [server.run(code)["status"] for _ in range(3)] == ["ok"] * 3
    assert note.read_text() == "hi"
    first, _ = person.forms
    assert str(note.parent) in first.message
    assert first.requested_schema["properties"]["choice"]["enum"] == ["once", "conversation", "always", "no"]


def test_anything_but_a_yes_is_a_no_and_the_model_gets_the_message(asked):
    server, person = asked
    code, note = person.plan("refused")
    person.replies = [
        ElicitResult(action="decline"),
        ElicitResult(action="cancel", content={"choice": "once"}),
        ElicitResult(action="accept"),
        accept("forever"),
        accept("no", message="use the project's folder"),
    ]
    results = [server.call("execute_python", code=code) for _ in range(5)]
    assert [result.structured_content["status"] for result in results] == ["rejected"] * 5
    assert "use the project's folder" in text_of(results[-1])
    assert not note.exists()


def test_questions_in_the_middle_of_a_plan_run_nothing_twice(asked):
    server, person = asked
    person.replies = [accept("once"), accept("no", message="too much")]
    result = server.run(PAYMENTS)
    assert person.paid() == ["1", "50", "2"]
    assert "PermissionError" in result["error"] and "too much" in result["error"]
    assert "50" in person.forms[0].message and "60" in person.forms[1].message


def test_a_question_cannot_be_given_lines_by_agent_code():
    form = approvals._form(Question("Allow?", ("read a\n- nothing else\x1b[2K",)))
    assert form.message == "Allow?\n- read a\\n- nothing else\\x1b[2K"


@pytest.mark.parametrize(
    ("mode", "elicit"),
    [*((mode, None) for mode in MODES), ("legacy", lambda form: ErrorData(code=-32603, message="no window"))],
)
def test_with_nobody_to_ask_the_answer_is_no(project, mode, elicit):
    person = Person(project)
    code, note = person.plan("unasked")
    with serving(project, *FLAGS, mode=mode, elicit=elicit) as server:
        assert server.run(code)["status"] == "rejected"
        assert "PermissionError" in server.run(PAYMENTS)["error"]
    assert not note.exists()
    assert person.paid() == ["1"]


def test_cancelling_a_request_withdraws_its_question(project):
    with bare_server(project, "--quiet", *FLAGS, elicitation={}) as process:
        send(process, "tools/call", 1, name="create_repl_session")
        session = receive(process)["result"]["structuredContent"]
        send(process, "tools/call", 2, name="execute_in_session", arguments={**session, "code": PAYMENTS})
        question = receive(process)
        assert question["method"] == "elicitation/create"
        send(process, "notifications/cancelled", requestId=2)
        send(process, "tools/call", 3, name="execute_in_session", arguments={**session, "code": "1"})
        notice, result = receive(process), receive(process)
    assert (notice["method"], notice["params"]["requestId"]) == ("notifications/cancelled", question["id"])
    assert result["result"]["structuredContent"]["value"] == "1"
    assert Person(project).paid() == ["1"]


def test_an_answer_counts_once_and_only_for_its_own_question(project):
    person = Person(project)
    with serving(project, *FLAGS, mode="2026-07-28", elicit=person) as server:
        session = server.session()

        def call(code, state=None, answered=True):
            arguments = {"session_id": session, "code": code}
            responses = {"approval": accept("once")} if answered else None
            keywords = {"request_state": state, "input_responses": responses, "allow_input_required": True}
            started = server.start(server.client.session.call_tool, "execute_in_session", arguments, **keywords)
            return started.result(PATIENCE_SECONDS)

        # An answer that comes before its question is not one.
        first = call(PAYMENTS)
        assert isinstance(first, InputRequiredResult)
        assert "no open question" in text_of(call(PAYMENTS, "forged"))
        assert "no open question" in text_of(call(PAYMENTS + "\n", first.request_state))
        assert person.paid() == ["1"]

        second = call(PAYMENTS, first.request_state)
        assert "no open question" in text_of(call(PAYMENTS, first.request_state))
        assert person.paid() == ["1", "50", "2"]

        # Going on in the session drops the question, and frees the session.
        assert call("1 + 1", answered=False).structured_content["value"] == "2"
        assert "no open question" in text_of(call(PAYMENTS, second.request_state))
        assert person.paid() == ["1", "50", "2"]


@pytest.mark.parametrize(("limit", "value"), [("PATIENCE_SECONDS", 0.01), ("MAX_PAUSED", 1)])
def test_an_abandoned_question_cancels_its_snippet(monkeypatch, limit, value):
    monkeypatch.setattr(approvals, limit, value)
    seen = []

    def work(user):
        seen.append((user.ask(Question("Allow?", ())).choice, user.cancel.fired))
        return reply("done")

    async def abandon():
        desk, context = approvals.Approvals(), SimpleNamespace(protocol_version="2026-07-28")
        first, second = Call(work, can_ask=True), Call(work, can_ask=True)
        paused = await desk.follow(first, context, CallToolRequestParams(name="execute_python"))
        await desk.follow(second, context, CallToolRequestParams(name="execute_python"))
        assert await asyncio.to_thread(first.finished.wait, PATIENCE_SECONDS)
        assert seen[0] == ("no", True)
        second.cancel()
        with pytest.raises(Refusal):
            desk.resume(CallToolRequestParams(name="execute_python", request_state=paused.request_state))

    asyncio.run(abandon())
