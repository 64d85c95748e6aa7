import json

import pytest

from tacit import Config, Harness
from tacit.config import ConfigError
from tacit.contracts.predicates import inside
from tests.gateway.desk import RULES, Person, codes, plan, value
from tests.gateway.office import NUMBER, TEXT, tool
from tests.processes import is_running


def refused(result, safe_mode, code="refinement"):
    return codes(result) == [code] if safe_mode else "PermissionError" in result.error


def test_only_named_tools_exist(office, desk, safe_mode):
    harness = office(safeMode=safe_mode)
    result = harness.execute(plan("office.unlisted()"))
    assert codes(result) == ["unknown-name"] if safe_mode else "AttributeError" in result.error
    assert "unlisted" not in harness.interface()
    assert desk.calls() == []


def test_a_tainted_conversation_publishes_nothing(office, desk, safe_mode):
    harness = office(safeMode=safe_mode)
    assert value(harness, "office.post('hi'), is_tainted()") == "({'text': 'hi'}, False)"
    assert refused(harness.execute(plan("office.post(str(office.read_payroll()))")), safe_mode, "tainted")
    assert (("read_payroll", {}) in desk.calls()) is not safe_mode
    assert value(harness, "office.read_payroll(), is_tainted(), saw_untrusted()") == "({'Ann': 91}, True, False)"
    assert refused(harness.execute(plan("office.post('later')")), safe_mode, "tainted")
    assert [arguments for name, arguments in desk.calls() if name == "post"] == [{"text": "hi"}]


@pytest.mark.parametrize(("label", "flag"), [("private", "is_tainted()"), ("untrusted", "saw_untrusted()")])
def test_an_error_raises_the_flag_too(office, label, flag):
    harness = office({"get_error": {"labels": [label]}})
    assert "ToolError: no such message" in harness.execute(plan("office.get_error()")).error
    assert harness.execute(flag).value == "True"


def test_a_requirement_is_proved_and_enforced(office, desk, safe_mode):
    rule = "0 < amount <= 500 and (to in ['ann', 'bob'] or to.startswith('x-') and to.endswith('.org'))"
    harness = office({"pay": {"requires": rule}, "count": {}}, safeMode=safe_mode)
    assert harness.execute(plan("office.pay('ann', 500)", "office.pay(to='x-y.org', amount=0.5)")).status == "ok"
    for arguments in ("'ann', 501", "'eve', 5", "'x-y.com', 5", "'ann'", "'ann', float('nan')"):
        assert refused(harness.execute(plan(f"office.pay({arguments})")), safe_mode), arguments
    guarded = plan("n = office.count()", "if 0 < n <= 500:", "    office.pay('bob', n)")
    assert harness.execute(guarded).status == "ok"
    assert [arguments["amount"] for name, arguments in desk.calls() if name == "pay"] == [500, 0.5, 1]


def test_a_plan_that_pays_after_reading_untrusted_text_never_starts(office, desk):
    harness = office(RULES | {"pay": {"requires": "not saw_untrusted()"}})
    assert codes(harness.execute(plan("office.get_mail()", "office.pay(5)"))) == ["refinement"]
    assert desk.calls() == []
    assert harness.execute(plan("office.pay(5)", "office.get_mail()")).status == "ok"


def test_a_broken_rule_goes_to_the_user_with_the_real_arguments(office, desk, safe_mode):
    harness, person = office(safeMode=safe_mode), Person("once", "once", "no")
    code = plan("office.pay(20)", "office.pay(7 * 100, 'eve')", "office.pay()", "office.get_mail()", "office.pay(21)")
    result = harness.execute(code, user=person.user)
    assert [each.detail for each in person.questions] == ["amount = 700\nto = 'eve'", "amount = 1000", "amount = 21"]
    assert "has not approved" in result.error and "get_mail" in result.error
    assert "PermissionError" in harness.execute(plan("office.pay(22)")).error  # nobody to ask
    assert [arguments["amount"] for name, arguments in desk.calls() if name == "pay"] == [20, 700, 1000]


def test_an_answer_can_last_but_not_past_a_strangers_text(office):
    harness, person = office(), Person("conversation", "no")
    code = plan("office.pay(600)", "office.pay(700)", "office.get_mail()", "office.pay(800)")
    assert "PermissionError" in harness.execute(code, user=person.user).error
    assert [each.detail for each in person.questions] == ["amount = 600", "amount = 800"]


def test_the_rules_of_all_matching_patterns_add_up(office, desk, safe_mode):
    tools = {
        "p*": {"requires": "not saw_untrusted()", "otherwise": "ask", "labels": ["untrusted"]},
        "pay": {"requires": "amount < 100"},
        "*ay": {"requires": "amount < 10", "otherwise": "ask"},
        "*": {},
    }
    harness, person = office(tools, safeMode=safe_mode), Person("once")
    assert harness.execute(plan("office.pay(5)", "office.pay(50)"), user=person.user).status == "ok"
    assert refused(harness.execute(plan("office.pay(100)"), user=person.user), safe_mode)
    assert len(person.questions) == 1 and len(desk.calls()) == 2


def test_one_pattern_that_asks_cannot_soften_another_that_publishes(office, desk):
    tools = RULES | {"pos*": {"labels": ["publishes"], "otherwise": "ask"}}
    harness, person = office(tools, safeMode=False), Person("once")
    assert "tainted" in harness.execute(plan("office.read_payroll()", "office.post('x')"), user=person.user).error
    assert person.questions == []


def test_a_rule_under_the_python_name_still_binds_but_exposes_nothing(office, desk):
    desk.offer(tool("read-pay"), tool("read-all"))
    harness = office({"*-pay": {}, "read_*": {"labels": ["private"]}})
    assert value(harness, "office.read_pay(), is_tainted()") == "({}, True)"
    assert "read_all" not in harness.interface()


def test_no_default_of_the_servers_slips_past_a_rule(office, desk, safe_mode):
    maybe = {"anyOf": [TEXT, {"type": "null"}], "default": None}
    desk.offer(tool("push", branch=maybe), tool("tag", branch=TEXT), tool("log", branch=TEXT | {"default": "dev"}))
    harness = office({"*": {"requires": "branch != 'main'"}}, safeMode=safe_mode)
    for call in ("push()", "push(None)", "tag()", "tag(None)"):
        result = harness.execute(plan(f"office.{call}"))
        assert codes(result) == ["bad-call"] if safe_mode else "TypeError" in result.error
    assert harness.execute(plan("office.log()")).status == "ok"
    assert desk.calls() == [("log", {"branch": "dev"})]


def test_a_rule_can_allow_none(office, desk):
    desk.offer(tool("mail", cc={"type": ["array", "null"], "items": TEXT, "default": None}))
    harness = office({"mail": {"requires": "cc is None or all(each.endswith('@x.org') for each in cc)"}})
    assert harness.execute(plan("office.mail()", "office.mail(['a@x.org'])")).status == "ok"
    assert codes(harness.execute(plan("office.mail(['a@x.org', 'b@y.org'])"))) == ["refinement"]
    assert desk.calls() == [("mail", {"cc": None}), ("mail", {"cc": ["a@x.org"]})]


def test_no_extra_nested_or_mistyped_argument_slips_past_a_rule(office, desk):
    order = {"type": "object", "properties": {"total": NUMBER | {"default": 13}, "note": TEXT}}
    desk.offer(tool("pay", ["amount"], amount=NUMBER), tool("buy", ["order"], order=order))
    harness = office({"pay": {"requires": "amount != 13"}, "buy": {"requires": "order.total != 13"}}, safeMode=False)
    calls = ["pay('13')", "pay(13.0)", "pay([13])", "pay(1, Amount=13)", "pay(1, **{'#0': 13})", "pay(**{'#0': 13})"]
    calls += ["buy({})", "buy({'total': '13'})", "buy({'total': 1, 'Total': 13})", "buy('{\"total\": 13}')"]
    for call in calls:
        assert harness.execute(plan(f"office.{call}")).status == "error", call
    assert value(harness, "office.buy({'total': 1})") == "{'order': {'total': 1}}"
    assert len(desk.calls()) == 1


def test_a_rule_over_a_field_is_proved(office, desk):
    desk.offer(tool("buy", ["order"], order={"type": "object", "properties": {"total": NUMBER}}))
    harness = office({"buy": {"requires": "order.total <= 10"}})
    assert codes(harness.execute(plan("office.buy({'total': 11})"))) == ["refinement"]
    assert codes(harness.execute(plan("office.buy({})"))) == ["refinement"]
    assert codes(harness.execute(plan("order = {'total': 1}", "order['total'] = 11", "office.buy(order)"))) == [
        "refinement"
    ]
    assert harness.execute(plan("office.buy({'total': 10})")).status == "ok"


@pytest.mark.parametrize(
    ("tools", "cause"),
    [
        ({"pay": {"requires": "amout < 5"}}, "has no argument 'amout'; it has: amount, to"),
        ({"p*": {"requires": "amount < 5"}}, "'post' has no argument 'amount'"),
        ({"pay": {"requires": "to.name == 'x'"}}, "has no field 'name'"),
        ({"pay": {"requires": "self.context"}}, "has no argument 'self'"),
    ],
)
def test_a_rule_that_names_a_missing_argument_is_a_configuration_error(desk, tools, cause):
    with pytest.raises(ConfigError, match=r"mcpServers\.office\.tools.*requires") as raised:
        Harness(Config.from_dict({"libraryConfig": {"mcpServers": {"office": desk.settings(tools)}}}))
    assert cause in str(raised.value)
    assert not any(map(is_running, desk.pids()))


def test_a_rule_that_matches_nothing_is_reported(office, caplog):
    office({"read_payrol": {"labels": ["private"]}, "*": {}})
    assert "no tool that matches 'read_payrol'" in caplog.text


@pytest.mark.parametrize(
    ("folder", "accepted", "refused"),
    [
        ("docs", ["docs", "./docs//a", "docs/a/../b", "docs/$id.tsx"], ["docs/../x", "docs2", "/docs", "", "../docs"]),
        ("/srv/", ["/srv/a", "//srv"], ["srv", "/srv/..", "/srv/%2e%2e/x", "/srv/..\\x", "/srv/.. ", "/srv/a\0"]),
        (".", ["a", "", "a/.."], ["..", "a/../../x", "/a", "~/a", "$HOME/a", "file:///a", " /a", '"/a"']),
    ],
)
def test_what_is_inside_a_folder(folder, accepted, refused):
    assert [path for path in (*accepted, *refused) if inside(path, folder)] == accepted


def test_inside_is_proved_and_enforced(office, desk, safe_mode):
    harness = office({"post": {"requires": "inside(text, 'docs')"}}, safeMode=safe_mode)
    statuses = [harness.execute(plan(f"office.post({path!r})")).status for path in ("docs/a", "docs/../a")]
    assert statuses == ["ok", "rejected" if safe_mode else "error"] and len(desk.calls()) == 1


def test_annotations_count_in_a_draft_and_nowhere_else(desk, harness_with, cli, capsys, project):
    closed = {"openWorldHint": False}
    desk.offer(
        tool("look", description="Looks.\x1b[2J") | {"annotations": {"readOnlyHint": True, **closed}},
        tool("fetch", url=TEXT) | {"annotations": {"readOnlyHint": True}},
        tool("add") | {"annotations": {"destructiveHint": False, **closed}},
        tool("silent"),
        tool("read", ["path"], path=TEXT) | {"annotations": {"readOnlyHint": True, **closed}},
        tool("*") | {"annotations": {"readOnlyHint": True, **closed}},
    )
    library = {"mcpServers": {"office": desk.settings({"fetch": {"requires": "wrong"}})}}
    (project / "c.json").write_text(json.dumps({"libraryConfig": library}))
    assert cli("gateway", "draft", "office", "-c", "c.json") == 0
    out, listing = capsys.readouterr()
    draft = json.loads(out)["tools"]
    assert draft == {
        "look": {},
        "read": {"requires": f"inside(path, '.') or inside(path, {str(desk.folder)!r})", "otherwise": "ask"},
        "fetch": {"labels": ["untrusted", "publishes"]},
        "add": {"requires": "not saw_untrusted()", "otherwise": "ask"},
        "silent": {"labels": ["untrusted", "publishes"], "requires": "False", "otherwise": "ask"},
    }
    assert "fetch(url)" in listing and "Looks.\\x1b[2J" in listing
    draft["look"] = {"labels": ["private"]}
    harness = harness_with(libraryConfig={"mcpServers": {"office": desk.settings(draft)}})
    assert value(harness, "office.look(), is_tainted()") == "({}, True)"

    assert cli("gateway", "draft", "ofice", "-c", "c.json") == 2
    assert "there are: office" in capsys.readouterr().err
    desk.put("broken")
    assert cli("gateway", "draft", "office", "-c", "c.json") == 1
    assert "did not start: no licence" in capsys.readouterr().err
