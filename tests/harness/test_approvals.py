import contextlib

import pytest

from tacit import Config, Harness, tool
from tacit.broker.user import User
from tacit.contracts.questions import Answer
from tacit.workspace.approvals import Approvals
from tacit.workspace.taint import KeptTaint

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


def test_no_answer_lifts_classification_or_opens_a_policy(asking, project):
    (project.parent / "outside/.env").write_text("KEY=hidden")
    for action in ("read_text('.env')", "write_text('tacit.json', '')"):
        result = asking.execute(
            f"with request_filesystem('../outside') as fs:\n    fs.{action}", user=Person("once").user
        )
        assert "PermissionError" in result.error


COMPUTED = (
    "for _ in range(2):\n    with request_filesystem('edistuo/..'[::-1].strip()) as fs:\n        fs.write_text('a', '')"
)


@pytest.mark.parametrize("safe_mode", [True, False])
def test_a_computed_request_is_asked_about_once_while_the_plan_runs(harness_with, project, safe_mode):
    harness, no, yes = harness_with(safeMode=safe_mode), Person("no", "Not there."), Person("once")
    assert "Not there." in harness.execute(COMPUTED, user=no.user).error
    assert "tacit watch" in harness.execute(COMPUTED).error
    assert not (project.parent / "outside/a").exists()
    assert (harness.execute(COMPUTED, user=yes.user).status, len(yes.questions)) == ("ok", 1)


def test_always_outlasts_the_conversation_but_not_for_a_root_above_the_project(harness_with):
    person = Person("always")
    assert harness_with().execute(PLAN, user=person.user).status == "ok"
    assert harness_with().execute(PLAN).status == "ok"
    assert harness_with().execute("with request_filesystem('..'): pass", user=person.user).status == "rejected"
    assert "always" not in person.questions[-1].choices
    Approvals().clear()
    assert harness_with().execute(PLAN).status == "rejected"


@pytest.fixture
def restarted(project):
    """Starts servers' harnesses, in a project that an earlier one has tainted."""
    sent = []

    @tool(labels=["publishes"])
    def post() -> None:
        sent.append(1)

    def start(safe_mode=True):
        config = Config.from_dict({"safeMode": safe_mode, "libraryConfig": {"privatePaths": ["hr"]}})
        harness = stack.enter_context(Harness(config, tools=[post]))
        harness._conversation.share_project_taint()
        harness.posts = lambda person=None: harness.execute(POST, user=person and person.user).status == "ok"
        return harness

    (project / "hr").write_text("pay")
    with contextlib.ExitStack() as stack:
        assert start().execute(READ).status == "ok"
        yield start


POST = "with request_tools() as tools: tools.post()"
READ = "with request_filesystem() as fs: fs.read_text('hr')"


@pytest.mark.parametrize("safe_mode", [True, False])
def test_an_earlier_servers_taint_is_a_question_and_each_answer_lasts_as_it_says(restarted, safe_mode):
    server = restarted(safe_mode)
    assert [server.posts(), server.posts(Person("no")), server.posts(Person("once")), server.posts()] == [0, 0, 1, 0]
    assert [server.posts(Person("conversation")), server.posts(), restarted().posts()] == [1, 1, 0]
    assert [restarted(safe_mode).posts(Person("always")), restarted().posts()] == [1, 1]


def test_no_answer_lifts_a_servers_own_taint_and_a_new_harness_starts_clean(restarted, harness):
    server, person = restarted(safe_mode=False), Person("always")
    assert harness.execute("is_tainted()").value == "False"
    KeptTaint().clear()
    assert server.posts()
    server.execute(READ)
    assert not server.posts(person) and not person.questions
    assert KeptTaint().read()
