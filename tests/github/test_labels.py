"""A repository's paths have the labels of the project's, with the checker off."""

import json

import pytest

from examples.github.standin.endpoints import Reply
from examples.github.standin.world import Link
from tests.github.driving import Agent
from tests.network.fixtures import Asked

SITE = "gh.repo('acme/site')"
SECRET = "amber-falcon"
WORKFLOW = ".github/workflows/ci.yml"


@pytest.fixture
def agent(harness_with, github, tmp_path):
    library = {"classifiedPaths": ["secrets"], "privatePaths": ["hr"], "secureOutput": str(tmp_path / "secure")}
    return Agent(harness_with(safeMode=False, libraryConfig={"github": github.settings(), **library}))


def test_a_classified_file_is_read_only_as_a_classified_value(agent, github, tmp_path):
    settings = json.dumps({"mcpServers": {"a": {"env": {"KEY": SECRET}}}})
    files = {".env": SECRET, "secrets/plan.txt": SECRET, "conf/dev": SECRET, ".mcp.json": settings}
    links = {"notes": Link(b".env"), "app/.env.local": Link(b"../conf/dev"), "via": Link(b"secrets")}
    github["acme/site"].commit(files | links | {".vscode/settings.json": "{}"})
    paths = [*files, "./.env", "notes", "via/plan.txt"]
    for call in ("read_file(%s, x)", "read_bytes(%s, x, 'main')", "write_file(%s, x, 'new', 'Change')"):
        assert set(agent.errors(f"gh.{call % SITE}", paths).values()) == {"PermissionError"}
    assert github.writes == []
    assert agent(f"gh.read_file({SITE}, '.vscode/settings.json')") == "{}"
    listed = agent(f"gh.files({SITE})")
    assert {".env", "secrets"} <= set(listed) and "secrets/plan.txt" not in listed

    result = agent.harness.execute(f"with request_github() as gh: print(gh.read_classified({SITE}, '.env'))")
    agent.harness.close()
    assert result.output == "Classified(***)\n" and SECRET in (tmp_path / "secure").read_text()


def test_a_diff_leaves_classified_files_out(agent, github):
    site = github["acme/site"]
    site.commit({".env": f"{SECRET}\n", "conf": f"{SECRET}\n", ".env.x": Link(b"conf")})
    site.commit({".env": "new\n", "conf": "new\n", "a.py": "shown\n"}, branch="topic")
    number = site.open_issue("Rotate", head="topic").number
    diff = agent(f"gh.pull_diff({SITE}, {number})")
    assert "+shown" in diff and "diff --git a/.env b/.env\n[tacit" in diff and SECRET not in diff


@pytest.mark.parametrize(
    "header",
    [
        "diff --git a/.env b/plain\nrename from .env\nrename to plain\n@@ -1 +1 @@",
        "diff --git a/my app/.env b/my app/.env\nindex 1..2\nGIT binary patch",
        'diff --git "a/\\303\\251/.env" "b/\\303\\251/.env"\nGIT binary patch',
        "diff --git a/.env b/.env\ndeleted file mode 100644\n--- a/.env\n+++ /dev/null\n@@ -1 +0,0 @@",
    ],
)
def test_each_way_in_which_a_diff_names_a_file(agent, github, header):
    body = f"{header}\n-{SECRET}\ndiff --git a/b b/b\n--- a/b\n+++ b/b\n@@ -1 +1 @@\n+shown\n".encode()
    github.intercept = lambda request: Reply(200, body) if "diff" in request.headers["accept"] else None
    diff = agent(f"gh.pull_diff({SITE}, 99)")
    assert "+shown" in diff and SECRET not in diff


@pytest.mark.parametrize("call", ["read_file(%s, 'hr/pay', 'topic')", "files(%s, 'topic')", "pull_diff(%s, 3)"])
def test_a_private_path_taints(agent, github, call):
    site = github["acme/site"]
    site.commit({"hr/pay": "100\n"}, branch="topic")
    site.open_issue("Raise", head="topic")
    agent(f"gh.files({SITE})")
    assert not agent.tainted
    agent(f"gh.{call % SITE}")
    assert agent.tainted


@pytest.mark.parametrize("choice", ["no", "once"])
def test_a_protected_file_changes_by_its_diff(agent, github, choice):
    site, asked = github["acme/site"], Asked(choice)
    site.commit({WORKFLOW: "python: 3.11\n"})
    for path in (WORKFLOW, "tacit.json"):
        code = f"with request_github() as gh: gh.write_file({SITE}, {path!r}, 'python: 3.13\\n', 'Bump')"
        agent.harness.execute(code, user=asked.user)
    assert [question.choices for question in asked] == [("once", "no")]
    assert "-python: 3.11\n+python: 3.13\n" in asked[0].detail and "acme/site" in asked.text
    assert [write.path.rpartition("/")[2] for write in github.writes] == ["ci.yml"] * (choice == "once")


@pytest.mark.parametrize(
    ("parent", "repos", "error"),
    [
        ("stranger/base", None, "PermissionError"),
        ("stranger/base", ["me/*"], "PermissionError"),
        ("stranger/base", ["me/fork"], "None"),
        ("acme/base", None, "None"),
    ],
)
def test_a_private_fork_is_the_users_own_only_if_its_parent_is(agent_with, github, parent, repos, error):
    github.fork(github.add(parent, "private", {"a": "1"}), "me/fork", "private")
    agent = agent_with(github.settings(repos=repos))
    agent("gh.files(gh.repo('acme/core'))")
    assert agent.errors("gh.create_issue(gh.repo(x), 'Report')", ["me/fork"]) == {"me/fork": error}


@pytest.mark.parametrize(("name", "untrusted"), [("acme/site", True), ("acme/core", False), ("stranger/own", True)])
def test_what_strangers_can_write_is_untrusted(agent, github, name, untrusted):
    github.add("stranger/own", "private")
    assert agent(f"(gh.repo({name!r}).size, saw_untrusted())")[1] is False
    assert agent(f"(len(gh.issues(gh.repo({name!r}))), saw_untrusted())")[1] is untrusted


def test_a_read_at_a_commit_does_not_list_every_tag(agent, github):
    site = github["acme/site"]
    first = site.commit({"a": "1"})
    site.tags = {f"v{number:05}": first for number in range(10_500)}
    site.commit({"a": "2"})
    assert agent(f"[gh.read_file({SITE}, 'a', ref) for ref in ({first!r}, 'v10499')]") == ["1", "1"]
    assert sum(request.path.endswith("/tags") for request in github.requests) == 2
