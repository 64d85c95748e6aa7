"""What the operations return, where GitHub differs from Gitea or a limit is met."""

import pytest

from examples.github.standin import Reply, StandIn
from tacit.capabilities.github import client, contents, trees
from tacit.capabilities.network import route

SITE = "gh.repo('acme/site')"


def test_issues_leave_pull_requests_out_and_read_every_page(agent, github):
    site = github["acme/site"]
    for number in range(3, 251):
        site.open_issue(f"Title {number}", head="main" if number % 5 == 0 else None)
    assert agent(f"[i.number for i in gh.issues({SITE})]") == [n for n in range(250, 0, -1) if n % 5]
    github.requests.clear()
    assert agent(f"[i.number for i in gh.issues({SITE}, limit=2)]") == [249, 248]
    assert [request.path for request in github.requests].count("repos/acme/site/issues") == 1


def test_an_issue_that_arrives_between_pages_repeats_nothing(agent, github):
    github.largest_page = 1
    github.intercept = lambda request: request.query.get("page") == "2" and not github["acme/site"].open_issue("New")
    assert agent(f"[i.number for i in gh.issues({SITE})]") == [2, 1]


def test_absent_fields_become_plain_text(agent, github):
    github["acme/site"].open_issue("Bare", None, author=None, labels=("a", "b"))
    assert agent(f"[(i.body, i.author, i.labels) for i in [gh.issue({SITE}, 3)]]") == [("", "ghost", ["a", "b"])]


def test_a_list_past_the_limit_raises_and_is_never_cut(agent, github, monkeypatch):
    monkeypatch.setattr(client, "MOST_ITEMS", 4)
    github.largest_page = 2
    for number in range(3):
        github["acme/site"].commit({"a": str(number)})
    assert agent(f"len(gh.commits({SITE}))") == 4
    github["acme/site"].commit({"a": "one too many"})
    github.requests.clear()
    with pytest.raises(ValueError, match=r"commits of acme/site go past the limit of 4.*limit="):
        agent(f"gh.commits({SITE})")
    assert not [request for request in github.requests if "page" in request.query]
    assert agent(f"len(gh.commits({SITE}, limit=4))") == 4
    assert set(agent.errors(f"gh.commits({SITE}, limit=x)", [-1, 5]).values()) == {"ValueError"}


def test_pages_without_end_stop_at_the_limit(agent, github, monkeypatch):
    monkeypatch.setattr(client, "MOST_ITEMS", 4)
    again = Reply(200, [{"number": 1, "title": "Same", "state": "open"}], {"Link": '<?after=x>; rel="next"'})
    github.intercept = lambda request: request.path.endswith("issues") and again
    with pytest.raises(ValueError, match="past the limit"):
        agent(f"gh.issues({SITE})")


def test_a_tree_that_github_truncates_is_walked(agent, github, monkeypatch):
    files = {f"{top}/{middle}/{name}": name for top in "ab" for middle in "cd" for name in "ef"}
    github.add("acme/wide", files=files)
    github.largest_tree = 3
    assert agent("gh.files(gh.repo('acme/wide'))") == sorted(files)
    monkeypatch.setattr(trees, "MOST_FILES", 7)
    with pytest.raises(ValueError, match="past the limit of 7"):
        agent("gh.files(gh.repo('acme/wide'))")
    github.largest_tree = 1
    with pytest.raises(ValueError, match="more entries than GitHub lists"):
        agent("gh.files(gh.repo('acme/wide'))")


def test_a_file_past_one_megabyte_is_read_and_replaced(agent, github, monkeypatch):
    github["acme/site"].commit({"big.txt": "x" * 1_500_000})
    assert agent(f"gh.read_file({SITE}, 'big.txt').count('x')") == 1_500_000
    monkeypatch.setattr(contents, "LARGEST_FILE", 2**20)
    with pytest.raises(ValueError, match="1,500,000 bytes, which is past the limit of 1 MiB"):
        agent(f"gh.read_file({SITE}, 'big.txt')")
    with pytest.raises(ValueError, match="past the limit"):
        agent(f"gh.write_file({SITE}, 'big.txt', 'y' * 2_000_000, 'Grow')")
    agent(f"gh.write_file({SITE}, 'big.txt', 'small', 'Shrink')")
    assert github["acme/site"].find().files["big.txt"] == b"small"


def test_a_reply_past_the_limit_raises(agent, github, monkeypatch):
    monkeypatch.setattr(route, "MAX_BODY", 2**20)
    github["acme/site"].open_issue("Long", "x" * 2**20)
    with pytest.raises(ValueError, match="is over the limit"):
        agent(f"gh.issue({SITE}, 3)")


def test_what_is_not_a_text_file_says_what_it_is(agent, github):
    github["acme/site"].commit({"img/logo.png": b"\x89PNG\xff"})
    replies = {
        "link": Reply.of("ContentSymlink", {"type": "symlink", "target": "/etc"}),
        "vendor": Reply.of("ContentSubmodule", {"type": "submodule"}),
    }
    github.intercept = lambda request: replies.get(request.path.rpartition("/")[2])
    for path, error, message in [
        ("link", OSError, "is a link"),
        ("vendor", OSError, "is a submodule"),
        ("img", IsADirectoryError, "is a folder"),
    ]:
        with pytest.raises(error, match=message):
            agent(f"gh.read_file({SITE}, {path!r})")
    binary = agent.harness.execute(f"with request_github() as gh:\n    gh.read_file({SITE}, 'img/logo.png')")
    assert "UnicodeDecodeError" in binary.error and "use read_bytes()" in binary.error


def test_an_empty_repository_gets_its_first_file(agent, github):
    github.add("acme/new", default_branch="trunk")
    new = "gh.repo('acme/new')"
    assert agent(f"gh.files({new}) + gh.commits({new})") == []
    with pytest.raises(FileNotFoundError, match="is empty"):
        agent(f"gh.create_branch({new}, 'topic')")
    agent(f"gh.write_file({new}, 'README.md', 'Hi', 'Start', 'trunk')")
    assert agent(f"gh.files({new}, 'HEAD')") == ["README.md"]


def test_a_branch_is_made_written_and_proposed(agent, github):
    steps = [
        "gh.create_branch(r, 'topic')",
        "gh.read_file(r, 'index.html', 'topic')",
        "gh.write_file(r, 'index.html', 'New\\n', 'Reword', 'topic')",
        "gh.read_file(r, 'index.html', 'topic')",
        "gh.read_file(r, 'index.html')",
        "gh.pull_diff(r, gh.create_pull(r, 'Reword', 'topic', 'main').number).splitlines()[-2:]",
    ]
    old = "<h1>Acme</h1>\n"
    expected = [None, old, None, "New\n", old, ["-<h1>Acme</h1>", "+New"]]
    assert agent(f"[[{', '.join(steps)}] for r in [{SITE}]][0]") == expected
    with pytest.raises(FileExistsError, match="the branch topic"):
        agent(f"gh.create_branch({SITE}, 'topic')")
    with pytest.raises(FileNotFoundError, match="no branch 'absent'"):
        agent(f"gh.write_file({SITE}, 'a', 'b', 'c', 'absent')")


def test_a_pull_request_from_a_fork_names_it_and_can_be_read(agent, github):
    fork = github.fork(github["acme/site"], "visitor/site")
    fork.commit({"new.txt": "Theirs"}, branch="idea")
    github["acme/site"].open_issue("Idea", head="idea", head_repository=fork)
    assert agent(f"[p.head for p in gh.pulls({SITE})]") == ["visitor:idea"]
    assert agent(f"gh.read_file({SITE}, 'new.txt', 'pull/3/head')") == "Theirs"


def test_a_branch_wins_over_a_tag_unless_the_ref_says_otherwise(agent, github):
    site = github["acme/site"]
    site.tags["v1"] = site.commit({"which": "tag"})
    site.commit({"which": "branch"}, branch="v1")
    assert agent(f"[gh.read_file({SITE}, 'which', ref) for ref in ('v1', 'refs/tags/v1')]") == ["branch", "tag"]


@pytest.mark.parametrize("ending", ["", "/"])
def test_enterprise_server_has_its_api_below_a_path(agent_with, ending):
    with StandIn("/api/v3") as github:
        github.add("acme/old", files={"a": "b"}).rename("acme/new")
        agent = agent_with(github.settings(baseUrl=github.url + ending))
        assert agent("gh.files(gh.repo('acme/old'))") == ["a"]
        assert all(request.target.startswith("/api/v3/repos") for request in github.requests)


def test_records_outlive_their_block_and_serve_a_later_handle(agent):
    with agent.harness.session() as session:
        session.execute(f"with request_github() as gh:\n    site = {SITE}\n    found = gh.issues(site)")
        result = session.execute("with request_github() as gh:\n    same = gh.issue(site, 2) == found[0]\nsame")
    assert result.value == "True"
