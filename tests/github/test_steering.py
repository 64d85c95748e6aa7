"""Nothing that agent code passes, and no redirect or link, takes a request to another repository or server."""

from urllib.parse import unquote

import pytest

from examples.github.standin import Reply, StandIn

SITE = "gh.repo('acme/site')"
BAD_NAMES = [
    *("", "acme", "acme/", "/site", "acme/site/", "acme/..", "acme/.", "../user", "./x", "acme/site/../core"),
    *("acme/site/contents", "acme/site?x=", "acme/site#", "acme%2Fcore/x", "acme/%2e%2e", "acme/site\n", "acme\\core"),
    *("acme/síte", "http://127.0.0.1/x", "//127.0.0.1/x", "acme/" + "x" * 101),
]
BAD_REFS = [
    *("", "..", "../../core/branches/main", "stranger:main", "main...stranger:main", "main~1", "main^", "main@{1}"),
    *("main?x=1", "a b", "a//b", "/main", "main/", "-x", ".", "a/./b", "a\\b", "x.lock", "@", "main\n", "x" * 256),
]
BAD_PATHS = ["", "/", ".", "..", "../../core/contents/pricing.py", "a/../../b", "a\\..\\b", "a\nb", "a\0b", "a/" * 3000]


def test_a_bad_name_is_refused_before_any_request(agent, github):
    for call in ("gh.repo(x)", "gh.issues(Repo(x, False, 0))", "gh.create_issue(Repo(x, True, 0), 'Title')"):
        assert agent.errors(call, BAD_NAMES) == dict.fromkeys(BAD_NAMES, "ValueError")
    assert github.requests == []


def test_a_bad_ref_path_or_number_is_never_sent(agent, github):
    calls = {
        "files(r, x)": BAD_REFS,
        "commits(r, x)": BAD_REFS,
        "read_file(r, 'index.html', x)": BAD_REFS,
        "create_branch(r, x)": BAD_REFS,
        "write_file(r, 'a', 'b', 'c', x)": BAD_REFS,
        "create_pull(r, 'Title', x, 'main')": BAD_REFS,
        "create_pull(r, 'Title', 'main', x)": BAD_REFS,
        "read_file(r, x)": BAD_PATHS,
        "write_file(r, x, 'b', 'c')": BAD_PATHS,
        **dict.fromkeys(["issue(r, x)", "comments(r, x)", "pull_diff(r, x)", "close_issue(r, x)"], (0, -1, 2**31)),
    }
    for call, arguments in calls.items():
        outcomes = agent.errors(f"r = Repo('acme/site', False, 0); gh.{call}", arguments)
        assert outcomes == dict.fromkeys(arguments, "ValueError"), call
    assert {request.path for request in github.requests} == {"repos/acme/site"}


def test_odd_characters_stay_part_of_the_name(agent, github):
    paths = ["%2e%2e/%2e%2e/core/x", "a?ref=b", "a#b", "a%2Fb", "ünï code+.txt", "a;b&c", "..a/b.."]
    agent(f"[gh.create_branch({SITE}, 'fix/#1%2F&x')]")
    agent(f"[gh.write_file({SITE}, path, path, 'Add', 'fix/#1%2F&x') for path in {paths}]")
    assert agent(f"[gh.read_file({SITE}, path, 'fix/#1%2F&x') for path in {paths}]") == paths
    assert [unquote(each.path) for each in github.writes[1:]] == [f"repos/acme/site/contents/{path}" for path in paths]


def test_a_commit_of_another_fork_is_out_of_reach(agent, github):
    site = github["acme/site"]
    own = site.commit({"draft.txt": "ours"}, branch="draft")
    site.commit({"later.txt": "ours"}, branch="draft")
    foreign = github.fork(site, "acme/site-private", "private").commit({"draft.txt": "private"})
    assert agent(f"gh.read_file({SITE}, 'draft.txt', {own[:7]!r})") == "ours"
    refs = [foreign, foreign[:7], foreign.upper(), f"v1-1-g{foreign[:7]}", f"refs/heads/{foreign}"]
    calls = ["read_file(r, 'draft.txt', x)", "files(r, x)", "commits(r, x)", "write_file(r, 'a', 'b', 'c', x)"]
    for call in [*calls, "create_pull(r, 'Title', x, 'main')"]:
        assert agent.errors(f"r = {SITE}; gh.{call}", refs) == dict.fromkeys(refs, "FileNotFoundError"), call
    assert github.writes == []


def test_a_head_may_name_only_the_repositorys_own_owner(agent, github):
    github["acme/site"].commit({"a": "b"}, branch="topic")
    with pytest.raises(ValueError, match="branch of acme/site itself"):
        agent(f"gh.create_pull({SITE}, 'Title', 'me:topic', 'main')")
    agent(f"gh.create_pull({SITE}, 'Title', 'acme:topic', 'main').number")
    assert [request.body["head"] for request in github.writes] == ["topic"]


def test_a_write_to_an_old_name_goes_straight_to_the_new_one(agent, github):
    github["acme/site"].rename("acme/www")
    agent("gh.comment(Repo('acme/site', False, 0), 1, 'Hello').body")
    assert [request.path for request in github.writes] == ["repos/acme/www/issues/1/comments"]


@pytest.mark.parametrize(("status", "call"), [(301, "issue(r, 1)"), (307, "comment(r, 1, 'Text')")])
def test_a_transferred_issue_is_not_followed_into_another_repository(agent, github, status, call):
    github["acme/core"].open_issue("Private now")
    moved = Reply.error(status, "Moved Permanently", {"Location": f"{github.url}/repos/acme/core/issues/1"})
    github.intercept = lambda request: request.path.startswith("repos/acme/site/issues") and moved
    with pytest.raises(FileNotFoundError, match="has moved") as raised:
        agent(f"[gh.{call} for r in [{SITE}]]")
    assert "core" not in str(raised.value)
    assert not [request for request in github.requests if "core" in request.path]


def test_a_lookup_follows_redirects_only_to_a_repository_of_the_same_api(agent_with):
    with StandIn("/api/v3") as github, StandIn("/api/v3") as elsewhere:
        github.add("acme/site")
        agent = agent_with(github.settings())
        outside = github.url.removesuffix("/api/v3")
        for location in (
            f"{elsewhere.url}/repositories/1",
            f"{outside}/repositories/1",
            f"{github.url}/../../repositories/1",
            f"{github.url}/repos/acme/site/issues",
            f"{github.url}/repos/acme/old",
            "http://[",
            "",
        ):
            moved = Reply.error(301, "Moved Permanently", {"Location": location})
            github.intercept = lambda request, moved=moved: request.path == "repos/acme/old" and moved
            with pytest.raises((FileNotFoundError, ConnectionError)):
                agent("gh.repo('acme/old')")
        assert {request.target for request in github.requests} == {"/api/v3/repos/acme/old"}
        assert elsewhere.requests == []


def test_a_name_in_a_reply_is_checked_too(agent, github):
    github.intercept = lambda request: Reply(200, {"full_name": "acme/site/../core", "private": False})
    with pytest.raises(ValueError, match="not the name of a repository"):
        agent("gh.issues(Repo('acme/site', False, 0))")
    assert len(github.requests) == 1


def test_the_link_to_a_next_page_gives_only_its_query(agent, github):
    with StandIn() as elsewhere:
        link = {"Link": f'<{elsewhere.url}/repos/acme/core/issues?after=Y3Vyc29y%3D>; rel="next"'}
        first = Reply(200, [{"number": 9, "title": "First", "state": "open"}], link)
        github.intercept = lambda request: "per_page" in request.query and "after" not in request.query and first
        assert agent(f"[i.number for i in gh.issues({SITE})]") == [9, 2, 1]
        assert elsewhere.requests == []
    assert (github.requests[-1].path, github.requests[-1].query["after"]) == ("repos/acme/site/issues", "Y3Vyc29y=")
