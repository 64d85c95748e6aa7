"""Against a real server. Its pages hold 3 items and its trees 4 entries, so that paging is always at work."""

import pytest

from tacit.capabilities.github import history

pytestmark = pytest.mark.xdist_group("gitea")

FILES = {
    "README.md": b"\xef\xbb\xbfHello\r\n",
    "src/a b#?%2e+.py": "π = 3\n".encode(),
    "src/deep/empty.txt": b"",
    "logo.png": b"\x89PNG\x00\xff",
}


@pytest.fixture
def agent(agent_with, gitea):
    return agent_with({"token": gitea.token, "baseUrl": gitea.url})


def test_issues_are_paged_commented_and_closed(agent, gitea):
    repo = f"gh.public_repo({gitea.add('acme/tracker')!r})"
    numbers = agent(f"[gh.create_issue({repo}, f'Bug {{n}}', 'Größe').number for n in range(7)]")
    assert numbers == list(range(1, 8))
    agent(f"gh.close_issue({repo}, 2)")
    assert sorted(agent(f"[i.number for i in gh.issues({repo})]")) == [1, 3, 4, 5, 6, 7]
    closed = agent(f"[(i.title, i.body, i.author, i.state) for i in gh.issues({repo}, 'closed')]")
    assert closed == [("Bug 1", "Größe", "me", "closed")]
    agent(f"[gh.comment({repo}, 1, text).body for text in 'abcd']")
    assert agent(f"[c.body for c in gh.comments({repo}, 1)]") == list("abcd")
    with pytest.raises(FileNotFoundError, match="issue 99 of acme/tracker"):
        agent(f"gh.issue({repo}, 99)")
    assert not agent.tainted


def test_files_come_back_as_they_were_saved(agent, gitea):
    repo = f"gh.repo({gitea.add('acme/files', files=FILES)!r})"
    assert agent(f"{{path: gh.read_bytes({repo}, path) for path in gh.files({repo})}}") == FILES
    assert agent(f"gh.read_file({repo}, 'README.md')") == "\ufeffHello\r\n"
    assert agent.errors(f"gh.read_file({repo}, x)", ["logo.png", "src", "absent", "./README.md"]) == {
        "logo.png": "UnicodeDecodeError",
        "src": "IsADirectoryError",
        "absent": "FileNotFoundError",
        "./README.md": "None",
    }


def test_a_change_goes_from_a_branch_to_a_pull_request(agent, gitea):
    name = gitea.add("acme/work", files={"a.txt": b"one"})
    repo = f"gh.repo({name!r})"
    added = gitea.commit(name, {"b.txt": b"new"}, new_branch="fix/typo")
    gitea.call("POST", f"/repos/{name}/tags", tag_name="v1", target="main")
    agent(f"gh.write_file({repo}, 'a.txt', 'two', 'Fix it', 'fix/typo')")
    assert agent(f"gh.create_pull({repo}, 'Fix', 'fix/typo', gh.default_branch({repo})).number") == 1

    expected = {None: "one", "v1": "one", added[:10]: "one", "fix/typo": "two", "pull/1/head": "two"}
    assert agent(f"{{ref: gh.read_file({repo}, 'a.txt', ref) for ref in {list(expected)}}}") == expected
    assert agent(f"[c.message.strip() for c in gh.commits({repo}, 'fix/typo')]") == ["Fix it", "Add files", "Add files"]
    assert agent(f"[(p.head, p.base, p.merged) for p in gh.pulls({repo})]") == [("fix/typo", "main", False)]
    assert agent(f"gh.issues({repo})") == []
    with pytest.raises(FileExistsError):
        agent(f"gh.create_pull({repo}, 'Again', 'fix/typo', 'main')")


def test_an_empty_repository_has_empty_lists(agent, gitea):
    repo = f"gh.repo({gitea.add('me/empty')!r})"
    assert agent(f"gh.files({repo}) + gh.commits({repo}) + gh.issues({repo})") == []
    with pytest.raises(FileNotFoundError):
        agent(f"gh.read_file({repo}, 'README.md')")


def test_a_renamed_repository_answers_to_its_old_name(agent, gitea):
    gitea.call("PATCH", f"/repos/{gitea.add('acme/before')}", name="after")
    assert agent("gh.repo('acme/before').full_name") == "acme/after"
    agent("gh.create_issue(Repo('acme/before', False, 0), 'Found you').number")
    assert [issue["title"] for issue in gitea.call("GET", "/repos/acme/after/issues")] == ["Found you"]


def test_once_tainted_only_the_users_own_private_repositories_take_writes(agent, gitea):
    gitea.add("acme/open")
    for name in ("acme/vault", "me/diary", "stranger/trap"):
        gitea.add(name, private=True)
    gitea.call("PUT", "/repos/stranger/trap/collaborators/me", "stranger", permission="write")
    listed = agent("[r.full_name for r in gh.repos()]")
    assert "acme/open" in listed and "acme/vault" not in listed and not agent.tainted
    assert "acme/vault" in agent("[r.full_name for r in gh.repos(include_private=True)]")
    expected = {"acme/vault": "None", "me/diary": "None", "stranger/trap": "PermissionError"}
    expected["acme/open"] = "PermissionError"
    assert agent.errors("gh.create_issue(Repo(x, True, 0), 'Report')", expected) == expected
    assert gitea.call("GET", "/repos/stranger/trap/issues") == gitea.call("GET", "/repos/acme/open/issues") == []


def test_a_private_fork_of_a_strangers_repository_takes_no_tainted_write(agent, gitea):
    gitea.add("stranger/bait", private=True, files={"a.txt": b"one"})
    gitea.call("PUT", "/repos/stranger/bait/collaborators/me", "stranger", permission="read")
    gitea.call("POST", "/repos/stranger/bait/forks", name="bait")
    assert agent("(gh.read_file(gh.private_repo('me/bait'), 'a.txt'), saw_untrusted())") == ("one", True)
    with pytest.raises(PermissionError, match="a fork"):
        agent("gh.create_issue(gh.private_repo('me/bait'), 'Report')")


def test_a_tag_is_found_beyond_those_that_are_listed(agent, gitea, monkeypatch):
    monkeypatch.setattr(history, "_TAGS_LISTED", 0)
    name = gitea.add("acme/tagged", files={"a.txt": b"one", ".env": b"KEY=amber"})
    gitea.call("POST", f"/repos/{name}/tags", tag_name="v/1", target="main", message="annotated")
    calls = {"a.txt v/1": "None", "a.txt v/2": "FileNotFoundError", ".env v/1": "PermissionError"}
    assert agent.errors(f"gh.read_file(gh.repo({name!r}), *x.split())", calls) == calls


def test_a_wrong_token_and_a_missing_scope_say_so(agent_with, gitea):
    name = gitea.add("me/scoped")
    reader = agent_with({"token": gitea.new_token("reader", ["read:repository"]), "baseUrl": gitea.url})
    with pytest.raises(PermissionError, match=r"scope.*write:issue"):
        reader(f"gh.create_issue(gh.repo({name!r}), 'Hello')")
    with pytest.raises(PermissionError, match=r"renew github\.token"):
        agent_with({"token": "0" * 40, "baseUrl": gitea.url})(f"gh.repo({name!r})")
