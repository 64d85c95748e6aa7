from pathlib import Path

import pytest

from tacit.broker.user import User
from tests.gateway.desk import Person, codes, plan, value


def test_only_the_user_sees_a_classified_result_or_error(office, desk):
    harness, person = office(), Person()
    code = plan("print(office.read_key().map(str.upper))")
    assert harness.execute(code, user=person.user).output == "Classified(***)\n"
    harness.wait_classified()
    assert "SWORDFISH" in person.shown
    desk.put("key", "get_error")
    assert harness.execute(code, user=person.user).output == "Classified(***)\n"
    harness.wait_classified()
    assert "no such message" in "".join(person.shown)
    assert codes(harness.check(plan("office.post(office.read_key())"))) == ["classified"]


def test_nothing_that_the_model_sees_depends_on_how_the_call_ends(office, desk, caplog):
    code = plan("first = office.count()", "key = office.read_key()", "print(key, office.count() - first)")
    harness = office(server={"timeoutMs": 4000})
    results = []
    for key in ("swordfish", "get_error", "die", "hang", "flood", "again"):
        desk.put("key", key)
        results.append(harness.execute(code))
        harness.wait_classified()
    assert results[0].output == "Classified(***) 1\n"
    assert results == results[:1] * len(results)
    assert "office" not in caplog.text
    person = Person()
    harness.execute(plan("print(office.read_key())"), user=person.user)
    harness.wait_classified()
    assert "again" in person.shown


@pytest.mark.fixed_slots
def test_calls_reach_the_server_in_order_whatever_the_queue_is_doing(office, desk, project):
    harness = office(libraryConfig={"classifiedPaths": ["secrets"]})
    code = plan(
        "import time",
        "classify(1).map(lambda _: time.sleep(1))",
        "key = office.read_key()",
        "office.erase_key()",
        "with request_filesystem() as fs:",
        "    fs.write_classified('secrets/key', key)",
    )
    assert harness.execute(code).status == "ok"
    harness.wait_classified()
    assert [name for name, _ in desk.calls()] == ["read_key", "erase_key"]
    assert (project / "secrets/key").read_text() == "swordfish"


@pytest.mark.fixed_slots
def test_a_hung_call_holds_no_reply_up_and_is_frozen_during_the_next(office, desk):
    desk.put("key", "hang")
    harness = office(server={"timeoutMs": 600_000})
    assert value(harness, "office.read_key(), office.count()") == "(Classified(***), 1)"
    states = []

    def look(line):
        states.append(
            sorted(Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] == "T" for pid in desk.pids())
        )

    harness.execute(plan("office.toil(0.3)"), user=User(progress=look))
    harness.close(timeout=0)
    assert states[0] == [False, True]
