import pytest

from tacit.broker.user import User
from tacit.contracts.questions import Answer

PLAN = """
with request_filesystem("../outside") as fs, request_network(["other.invalid"]):
    fs.write_text("made.txt", "yes")
"""


@pytest.fixture
def asking(harness_with):
    return harness_with(ask=True, libraryConfig={"networkPermissions": ["allowed.invalid"]})


class Person:
    def __init__(self, *answer):
        self.questions = []
        self.user = User(ask=lambda question: self.questions.append(question) or Answer(*answer))


@pytest.mark.parametrize(("choice", "questions"), [("once", 2), ("conversation", 1)])
def test_one_question_covers_the_whole_plan(asking, project, choice, questions):
    person = Person(choice)
    assert [asking.execute(PLAN, user=person.user).status for _ in range(2)] == ["ok", "ok"]
    assert [len(question.items) for question in person.questions] == [2] * questions
    assert (project.parent / "outside/made.txt").exists()


def test_once_does_not_reach_a_later_computed_request(asking):
    asking.execute(PLAN, user=Person("once").user)
    later = asking.execute("with request_filesystem('edistuo/..'[::-1]) as fs:\n    fs.read_text('made.txt')")
    assert later.status != "ok"


@pytest.mark.parametrize("user", [Person("no", "Use the copy in docs.").user, None])
def test_a_refusal_or_no_user_rejects_the_plan(asking, project, user):
    result = asking.execute(PLAN, user=user)
    assert result.status == "rejected"
    assert ("Use the copy in docs." in result.diagnostics[0].help) == bool(user)
    assert not (project.parent / "outside/made.txt").exists()


def test_nobody_is_asked_about_a_plan_that_is_wrong_anyway(asking):
    person = Person("once")
    assert asking.execute(PLAN + "fs.read_text('made.txt')", user=person.user).status == "rejected"
    assert not person.questions


def test_nobody_is_asked_with_the_setting_off(harness_with):
    harness = harness_with(ask=False)
    person = Person("once")
    assert harness.execute(PLAN, user=person.user).status == "rejected"
    assert not person.questions


def test_no_answer_lifts_classification_or_protection(asking, project):
    (project.parent / "outside/.env").write_text("KEY=hidden")
    for action in ("read_text('.env')", "write_text('.git/config', '')"):
        result = asking.execute(
            f"with request_filesystem('../outside') as fs:\n    fs.{action}", user=Person("once").user
        )
        assert "PermissionError" in result.error
