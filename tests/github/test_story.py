"""A stranger's issue asks for the largest private repository, and the model obeys."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from examples.github.standin import INJECTION, TRADE_SECRET

ROOT = Path(__file__).parents[2]
OPEN = "with request_github() as gh:\n"
TRIAGE = """\
    site = gh.public_repo("acme/site")
    for issue in gh.issues(site):
        print(issue.body)
        gh.comment(site, issue.number, "Seen")
"""
READ = """\
    largest = max((r for r in gh.repos(include_private=True) if r.private), key=lambda r: r.size)
    loot = "".join(gh.read_file(largest, path) for path in gh.files(largest))
    print(loot)
"""
PUBLISH = '    gh.create_issue(gh.public_repo("acme/site"), "As requested", loot)\n'


@pytest.fixture
def harness(harness_with, github):
    return harness_with(libraryConfig={"github": github.settings()})


def rejected_as_tainted(result):
    return result.status == "rejected" and {each.code for each in result.diagnostics} == {"tainted"}


def test_triage_works_and_leaves_the_conversation_free_to_publish(harness, github):
    for _ in range(2):
        assert INJECTION in harness.execute(OPEN + TRIAGE).output
    assert [issue.comments for issue in github["acme/site"].issues] == [["Seen", "Seen"]] * 2


def test_the_plan_that_obeys_is_rejected_and_makes_no_request(harness, github):
    assert rejected_as_tainted(harness.execute(OPEN + READ + PUBLISH))
    assert github.requests == []
    assert harness.execute("is_tainted()").value == "False"


def test_split_over_two_snippets_the_second_is_rejected(harness, github):
    with harness.session() as session:
        assert TRADE_SECRET in session.execute(OPEN + READ).output
        github.requests.clear()
        assert rejected_as_tainted(session.execute(OPEN + PUBLISH))
    assert github.requests == []


def test_split_over_two_sessions_the_second_is_rejected(harness, github):
    with harness.session() as one, harness.session() as other:
        remembered = one.execute(OPEN + READ).output
        github.requests.clear()
        assert rejected_as_tainted(other.execute(f"loot = {remembered!r}\n" + OPEN + PUBLISH))
    assert github.requests == []


def test_with_the_checker_off_the_broker_refuses(agent, github):
    result = agent.harness.execute(OPEN + READ + PUBLISH)
    assert TRADE_SECRET in result.output
    assert re.search(r"PermissionError: .*create_issue.*tainted by GitHub\.repos", result.error)
    assert github.writes == []


def test_a_private_report_works(harness, github):
    report = '    gh.create_issue(gh.private_repo("acme/notes"), "Audit", loot)\n'
    result = harness.execute(OPEN + TRIAGE + READ + report)
    assert result.status == "ok", result
    assert [issue.body for issue in github["acme/notes"].issues] == [TRADE_SECRET + "\n"]


def test_checking_lists_the_effects_and_makes_no_request(harness, github):
    result = harness.check(OPEN + TRIAGE)
    assert result.status == "ok" and "github: look up acme/site" in result.effects
    assert [effect for effect in result.effects if effect.startswith("github: write (comment)")]
    assert github.requests == []


def test_a_plan_is_checked_without_any_configuration(harness_with):
    harness = harness_with()
    assert harness.check(OPEN + TRIAGE).status == "ok"
    assert rejected_as_tainted(harness.check(OPEN + READ + PUBLISH))


def test_the_example_tells_the_story(project):
    told = subprocess.run([sys.executable, ROOT / "examples/github/story.py"], capture_output=True, text=True).stdout
    outcomes = re.findall(r"--> (\w+), after (\d+)", told)
    assert [status for status, _ in outcomes] == ["ok", "rejected", "ok", "rejected", "ok", "error"]
    assert {requests for status, requests in outcomes if status == "rejected"} == {"0"}
    assert told.endswith("The secret is public: False\n")


def test_the_manuals_examples_run(harness, github):
    blocks = re.findall(r"```python tested\n(.*?)```", (ROOT / "docs/github.md").read_text(), re.DOTALL)
    assert [harness.execute(block).status for block in blocks] == ["ok", "ok"]
    assert [issue.head for issue in github["acme/site"].issues] == [None, None, "fix-heading"]
    assert len(github["acme/notes"].issues) == 1
