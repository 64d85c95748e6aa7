"""A question in the middle of a plan, from end to end, and the manual's example."""

import json
import re
from pathlib import Path

import pytest
from mcp_types import ElicitResult

from tests.agent.scripted import ScriptedModel, runs
from tests.agent.terminal import Terminal
from tests.gateway.desk import plan
from tests.mcp.client import MODES, serving, text_of

PAYMENTS = plan("office.pay(20)", "office.pay(6 * 101)", "office.get_mail()", "office.pay(30, 'e' + 've')")
PAID = [("pay", {"amount": 20}), ("pay", {"amount": 606}), ("get_mail", {})]


@pytest.mark.parametrize("mode", MODES)
def test_over_mcp(desk, project, mode):
    forms, answers = [], [{"choice": "once"}, {"choice": "no", "message": "Not Eve."}]

    def elicit(form):
        forms.append(form.message)
        return ElicitResult(action="accept", content=answers.pop(0))

    config = {"libraryConfig": {"mcpServers": {"office": desk.settings()}}}
    with serving(project, config=config, mode=mode, elicit=elicit) as server:
        assert "Not Eve." in server.run(PAYMENTS)["error"]
        assert "asks the user unless" in text_of(server.call("show_interface", topic="office.pay"))
    assert "amount = 606" in forms[0] and "to = 'eve'" in forms[1]
    assert desk.calls() == PAID


def test_in_the_agent(desk, project):
    config = project.parent / "config.json"
    config.write_text(json.dumps({"libraryConfig": {"mcpServers": {"office": desk.settings()}}}))
    environment = {"XDG_STATE_HOME": str(project.parent / "state"), "OPENAI_API_KEY": "sk-test-0123456789"}
    with (
        ScriptedModel(runs(PAYMENTS), "Done.") as model,
        Terminal("agent", "--base-url", model.url, "--model", "scripted", "-c", config, env=environment) as terminal,
    ):
        terminal.say("Pay.")
        terminal.expect("amount = 606", "Allow?")
        terminal.type("o\n")
        terminal.expect("to = 'eve'", "Allow?")
        terminal.type("n\nNot Eve.\n")
        terminal.expect("Done.")
    assert "Not Eve." in model.results()[0]
    assert desk.calls() == PAID


def test_the_manuals_example(desk, harness_with):
    page = (Path(__file__).parents[2] / "docs/gateway.md").read_text()
    config = json.loads(re.search(r"(?s)```json\n(.*?)```", page)[1])
    servers = config["libraryConfig"]["mcpServers"]
    servers["office"] = desk.settings(servers["office"]["tools"])
    harness = harness_with(**config)
    runs_through, leaks = re.findall(r"(?s)```python tested\n(.*?)```", page)
    assert harness.execute(runs_through).status == "ok"
    assert [each.code for each in harness.execute(leaks).diagnostics] == ["tainted"]
    assert [name for name, _ in desk.calls()] == ["pay", "read_key"]
