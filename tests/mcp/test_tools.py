import asyncio

import jsonschema
import pytest
from mcp import Client, MCPError

from tacit import Harness
from tacit.mcp.server import build
from tacit.mcp.tools import Tools, reply
from tests.mcp.client import MODES, PATIENCE_SECONDS, serving, text_of, wait_until

ALWAYS = {"execute_python", "check_python", "show_interface", "read_output"}
FOR_SESSIONS = {"create_repl_session", "execute_in_session", "list_sessions", "delete_repl_session"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("served")


@pytest.fixture(scope="module", params=MODES)
def server(request, folder):
    with serving(folder, mode=request.param) as connection:
        assert (connection.client.protocol_version == "2026-07-28") == (request.param != "legacy")
        yield connection


def waiting_for(started, released):
    """A snippet that makes one file, and then runs until there is another."""
    return f"""
import time
with request_filesystem(".") as fs:
    fs.write_text({started.name!r}, "")
    while not fs.access({released.name!r}).exists():
        time.sleep(0.02)
"""


@pytest.fixture
def gate(folder):
    files = folder / "started", folder / "released"
    yield files
    for file in files:
        file.unlink(missing_ok=True)


def test_the_tools_say_what_they_may_do(server):
    tools = server.tools()
    assert tools.keys() == ALWAYS | FOR_SESSIONS
    readers = {name for name, tool in tools.items() if tool.annotations.read_only_hint}
    assert readers == {"check_python", "show_interface", "list_sessions", "read_output"}


def test_a_result_comes_as_structure_and_as_text(server):
    result = server.call("execute_python", code="print('héllo')\n6 * 7")
    fields = {"status": "ok", "output": "héllo\n", "value": "42", "error": None, "diagnostics": []}
    fields |= {"notes": [], "output_id": None}
    assert (result.structured_content, text_of(result), result.is_error) == (fields, "héllo\n42", False)


@pytest.mark.parametrize(
    ("code", "status", "said"),
    [("print('before')\n1 / 0", "error", "ZeroDivisionError"), ("print('before')\neval('1')", "rejected", "2 | eval")],
)
def test_a_failure_is_an_error_that_still_fits_the_schema(server, code, status, said):
    result = server.call("execute_python", code=code)
    jsonschema.validate(result.structured_content, server.tools()["execute_python"].output_schema)
    assert (result.is_error, result.structured_content["status"]) == (True, status)
    assert result.structured_content["output"] == ("before\n" if status == "error" else "")
    assert said in text_of(result)


def test_check_lists_effects_and_runs_nothing(server, folder):
    result = server.call("check_python", code="with request_filesystem('.') as fs:\n    fs.write_text('made', '')")
    (effect, *_) = result.structured_content["effects"]
    assert not result.is_error
    assert effect in text_of(result)
    assert not (folder / "made").exists()


def test_a_session_keeps_its_own_names_until_it_is_deleted(server):
    one, two = server.session(), server.session()
    server.run("x = 41", one)
    assert server.run("x + 1", one)["value"] == "42"
    assert server.run("x", two)["status"] == server.run("x")["status"] == "rejected"
    assert not server.call("check_python", code="x", session_id=one).is_error
    assert server.call("check_python", code="x", session_id=None).is_error
    assert server.call("list_sessions").structured_content["session_ids"][-2:] == [one, two]

    assert not server.call("delete_repl_session", session_id=one).is_error
    assert one not in server.call("list_sessions").structured_content["session_ids"]
    assert server.session() != one


@pytest.mark.parametrize(
    ("tool", "arguments", "said"),
    [
        ("execute_in_session", {"session_id": "gone", "code": "1"}, "There is no session 'gone'"),
        ("check_python", {"session_id": "gone", "code": "1"}, "There is no session 'gone'"),
        ("delete_repl_session", {"session_id": "gone"}, "There is no session 'gone'"),
        ("execute_python", {}, "needs the argument 'code'"),
        ("execute_python", {"code": 5}, "must be a string"),
        ("execute_python", {"code": "1", "session_id": "x"}, "has no argument 'session_id'"),
        ("show_interface", {"topic": "FileSytem"}, "Did you mean FileSystem"),
    ],
)
def test_a_bad_call_is_a_tool_error_that_names_the_cause(server, tool, arguments, said):
    result = server.call(tool, **arguments)
    assert result.is_error
    assert said in text_of(result)


def test_show_interface(server):
    assert "Policy in force" in text_of(server.call("show_interface"))
    assert "replace_text(old: str" in text_of(server.call("show_interface", topic="FileEntry.replace_text"))


def test_lone_surrogates_do_not_break_the_transport(server):
    result = server.run("print('a\\ud800b')\nraise ValueError('\\udcff')")
    assert result["status"] == "error"
    assert result["output"].startswith("a") and result["output"].endswith("b\n")
    assert server.run("1")["value"] == "1"
    assert reply("\ud800", {"all": [{"é": "\udcff"}]}).model_dump_json().count("\\\\ud") == 2


def test_a_failure_of_the_server_keeps_its_cause_from_the_model(harness, monkeypatch):
    async def call():
        async with Client(build(Tools(harness))) as client:
            return await client.call_tool("check_python", {"code": "1"})

    monkeypatch.setattr(Harness, "check", lambda self, code: {}["a secret"])
    result = asyncio.run(call())
    assert result.is_error
    assert "secret" not in result.model_dump_json()


def test_a_slow_session_does_not_hold_up_another(server, gate):
    slow, quick = server.session(), server.session()
    waiting = server.start_call("execute_in_session", session_id=slow, code=waiting_for(*gate))
    wait_until(gate[0].exists)
    # More than a default thread pool holds. They wait their turn, and keep their order.
    server_side = ["seen = []", *(f"seen.append({number})" for number in range(50))]
    queued = [server.start_call("execute_in_session", session_id=slow, code=code) for code in server_side]
    assert server.run("2 + 2", quick)["value"] == "4"
    assert not waiting.done()
    gate[1].touch()
    assert not any(call.result(PATIENCE_SECONDS).is_error for call in [waiting, *queued])
    assert server.run("seen == list(range(50))", slow)["value"] == "True"


def test_a_cancelled_request_stops_its_snippet_and_leaves_the_session_as_it_was(server, gate):
    session = server.session()
    server.run("x = 1", session)
    waiting = server.start_call("execute_in_session", session_id=session, code="x = 2" + waiting_for(*gate))
    wait_until(gate[0].exists)
    waiting.cancel()
    assert server.run("x", session)["value"] == "1"


def test_deleting_a_session_stops_its_snippet(server, gate):
    session = server.session()
    waiting = server.start_call("execute_in_session", session_id=session, code=waiting_for(*gate))
    wait_until(gate[0].exists)
    assert not server.call("delete_repl_session", session_id=session).is_error
    assert waiting.result(PATIENCE_SECONDS).is_error


def test_the_session_after_the_hundredth_is_refused_until_one_is_deleted(project):
    with serving(project) as server:
        assert "show_interface" in server.client.instructions
        sessions = [server.session() for _ in range(100)]
        refusal = server.call("create_repl_session")
        assert refusal.is_error
        assert "100" in text_of(refusal)
        server.call("delete_repl_session", session_id=sessions[0])
        assert server.run("1", server.session())["status"] == "ok"


def test_no_session_hides_the_session_tools(project):
    with serving(project, "--no-session", "--exec-timeout-ms", "200") as server:
        assert server.tools().keys() == ALWAYS
        with pytest.raises(MCPError, match="There is no tool"):
            server.call("create_repl_session")
        result = server.call("execute_python", code="while True: pass")
        assert (result.is_error, result.structured_content["status"]) == (True, "timeout")
