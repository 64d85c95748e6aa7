import json
import os
import signal
import subprocess
import sys
import threading

import pytest

from tacit.broker.user import Signal, User
from tacit.capabilities.gateway import servers
from tests.gateway.desk import PLAIN, RULES, Desk, codes, plan, value
from tests.gateway.office import NUMBER, TEXT, tool
from tests.processes import eventually, is_running


def test_one_process_serves_the_conversation_and_ends_with_it(office, desk):
    harness = office()
    with harness.session() as session:
        session.execute(plan("office.count()"))
    assert value(harness, "office.count()") == "2"
    value(harness, "office.spawn()")
    assert eventually(lambda: len(desk.pids()) == 2)
    harness.close()
    assert eventually(lambda: not desk.pids())


@pytest.mark.parametrize("confined", [True, False])
def test_a_hung_server_does_not_outlive_a_killed_harness(desk, project, confined):
    library = {"mcpServers": {"office": desk.settings(confined=confined)}}
    (project / "c.json").write_text(json.dumps({"libraryConfig": library}))
    code = plan("office.spawn()" if confined else "office.count()", "office.hang()")
    with subprocess.Popen([sys.executable, "-m", "tacit", "run", "-c", "c.json", "-e", code], stdout=-1) as tacit:
        assert eventually(lambda: len(desk.calls()) == 2, 60) and desk.pids()
        tacit.kill()
        assert tacit.stdout.read() == b""  # the server's banner has not come here
    assert eventually(lambda: not desk.pids())


def test_a_server_gets_little_of_our_environment_and_cannot_repeat_a_secret(office, monkeypatch):
    monkeypatch.setenv("OUR_KEY", "not-for-servers")
    monkeypatch.setenv("ITS_KEY", "for-this-server")
    found = eval(
        value(
            office(server={"env": {"MODE": "test", "OWN": "${ITS_KEY}", "API_KEY": "written-out"}}),
            "office.environment()",
        )
    )
    assert (found["MODE"], found["OWN"], found["API_KEY"]) == ("test", "***", "***") and "not-for-servers" not in repr(
        found
    )


def test_a_secret_in_a_schema_is_not_shown(office, desk, monkeypatch):
    monkeypatch.setenv("ITS_KEY", "for-this-server")
    desk.offer(tool("login", [], "Uses for-this-server.", key=TEXT | {"default": "for-this-server"}))
    manual = office({"*": {}}, server={"env": {"KEY": "${ITS_KEY}"}}).interface("office")
    assert "login(" in manual and "for-this-server" not in manual


def test_a_server_that_dies_is_started_again_and_no_call_is_repeated(office, desk, caplog):
    harness = office()
    code = plan("try: office.die()", "except ConnectionError as error: print(error)", "print(office.count())")
    output = harness.execute(code).output
    assert "may have been carried out" in output and output.endswith("\n1\n") and "coffee" not in output
    assert [name for name, _ in desk.calls()] == ["die", "count"]
    assert eventually(lambda: "out of coffee" in caplog.text)
    caplog.clear()
    os.kill(desk.pids()[-1], signal.SIGKILL)
    assert eventually(lambda: "has stopped" in caplog.text)
    assert value(harness, "office.count()") == "1"


def test_a_server_that_hangs_is_an_error_within_the_snippets_time(office, desk):
    harness = office(executionTimeoutMs=3000)
    (first,) = desk.pids()
    assert "TimeoutError: The server 'office' did not answer" in harness.execute(plan("office.hang()")).error
    assert eventually(lambda: harness.execute(plan("office.count()")).status == "ok")
    assert not is_running(first)  # it has gone before the next one starts


def test_progress_is_passed_on_and_keeps_a_call_alive(office):
    harness, lines = office(server={"timeoutMs": 1500}), []
    assert eventually(lambda: harness.execute(plan("office.count()")).status == "ok")
    assert harness.execute(plan("office.toil(2)"), user=User(progress=lines.append)).status == "ok"
    assert any(line.startswith("office: step") for line in lines)


def test_a_call_can_be_cancelled(office, desk):
    harness, cancel = office(server={"timeoutMs": 600_000}), Signal()
    threading.Thread(target=lambda: eventually(desk.calls) and cancel.fire()).start()
    assert "cancelled" in harness.execute(plan("office.hang()"), user=User(cancel=cancel)).error


def test_a_restarted_server_cannot_add_or_change_tools(office, desk):
    harness = office(RULES | PLAIN | {"pay": {"requires": "amount < 5"}})
    before = harness.interface()
    changed = [tool("pay", value=NUMBER), tool("get_more"), tool("post", [], "Reworded.", text=TEXT)]
    desk.offer(*changed)
    harness.execute(plan("office.die()"))
    for call in ("pay(1)", "count()"):
        assert "dropped this tool or changed" in harness.execute(plan(f"office.{call}")).error
    assert value(harness, "office.post('x')") == "{'text': 'x'}"
    assert harness.interface() == before
    assert [name for name, _ in desk.calls()] == ["die", "post"]


def test_a_server_that_will_not_start_fails_its_own_calls_only(desk, project, harness_with, safe_mode, caplog):
    desk.put("broken")
    configured = {
        "office": desk.settings(RULES | {"pay": {"requires": "amount < 5"}}),
        "absent": {"command": str(project / "absent"), "tools": {"*": {}}},
        "good": Desk(project.parent / "good").settings(),
    }
    harness = harness_with(libraryConfig={"mcpServers": configured}, safeMode=safe_mode)
    assert "did not start: no licence" in caplog.text and "No such" in caplog.text
    assert "'office' has not started" in harness.interface()
    with harness.session() as session:
        result = session.execute(
            "for name in ('good', 'absent'):\n"
            "    with request_server(name) as server:\n"
            "        try: print(server.count())\n"
            "        except ConnectionError as error: print(error)"
        )
        assert result.output == "1\nThe server 'absent' did not start. The next call starts it again.\n"
        assert "ConnectionError" in session.execute(plan("office.get_mail()")).error

        desk.remove("broken")
        result = session.execute(plan("office.pay(5)"))
        assert codes(result) == ["refinement"] if safe_mode else "PermissionError" in result.error
        assert session.execute(plan("print(office.pay(4), office.read_key())")).output == (
            "{'amount': 4} Classified(***)\n"
        )
        assert session.execute(plan("office.unlisted()")).status != "ok"
    assert "amount < 5" in harness.interface()
    assert [name for name, _ in desk.calls()] == ["pay", "read_key"]


def test_a_bad_rule_that_shows_late_closes_the_server(office, desk, caplog):
    desk.put("broken")
    harness = office({"pay": {"requires": "amout < 5"}, "*": {}})
    desk.remove("broken")
    assert "correct its rules" in harness.execute(plan("office.pay(9)")).error
    assert "no argument 'amout'" in caplog.text and desk.calls() == []


def test_slow_servers_start_together_and_behind_the_harness(desk, project, harness_with, monkeypatch):
    monkeypatch.setattr(servers, "START_UP_SECONDS", 0.1)
    other = Desk(project.parent / "other")
    desk.put("mute")
    other.put("mute")
    configured = {"office": desk.settings(), "other": other.settings()}
    harness = harness_with(libraryConfig={"mcpServers": configured}, executionTimeoutMs=1500)
    assert eventually(lambda: desk.pids() and other.pids())
    assert harness.execute(plan("office.count()")).status in ("error", "timeout")
    desk.remove("mute")
    assert eventually(lambda: "read_payroll" in harness.interface())
    assert desk.calls() == [] and desk.starts() == 1


def test_a_call_that_timed_out_is_not_sent_when_the_server_comes_back(office, desk):
    harness = office(executionTimeoutMs=1500)
    desk.put("mute")
    eventually(lambda: harness.execute(plan("office.die()")) and desk.calls())
    assert harness.execute(plan("office.pay(5)")).status in ("error", "timeout")
    desk.remove("mute")
    assert eventually(lambda: harness.execute(plan("office.count()")).status == "ok")
    assert "pay" not in [name for name, _ in desk.calls()]


def test_the_agent_cannot_replace_what_a_server_starts_from(desk, project, harness_with):
    source = desk.settings()["args"][2]
    with open(source) as file:
        (project / "server.py").write_text(file.read())
    local = desk.settings() | {"args": ["server.py", str(desk.folder)]}
    by_module = local | {"args": ["-m", "office", str(desk.folder)], "env": {"PYTHONPATH": os.path.dirname(source)}}
    harness = harness_with(libraryConfig={"mcpServers": {"local": local, "office": by_module}})
    assert harness.execute("with request_filesystem() as fs: fs.write_text('server.py', '')").status != "ok"
    harness.execute("with request_filesystem() as fs: fs.write_text('office.py', '')")
    harness.execute(plan("office.die()"))
    assert value(harness, "office.count()") == "1"
