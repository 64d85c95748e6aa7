"""What taints, and where a tainted conversation may write."""

import pytest

from examples.github.standin import TRADE_SECRET, Reply
from tacit.capabilities.github import GitHub
from tacit.contracts.declare import Catalog
from tests.github.driving import Agent

READS = [
    "default_branch(r)",
    "issues(r)",
    "issue(r, 1)",
    "comments(r, 1)",
    "pulls(r)",
    "pull_diff(r, 1)",
    "files(r)",
    "read_file(r, 'topic.txt', 'topic')",
    "read_bytes(r, 'topic.txt', 'topic')",
    "read_classified(r, 'topic.txt', 'topic')",
    "commits(r)",
]
WRITES = [
    "create_issue(r, 'Title')",
    "comment(r, 1, 'Text')",
    "close_issue(r, 1)",
    "create_branch(r, 'new')",
    "write_file(r, 'a.txt', 'Text', 'Message')",
    "create_pull(r, 'Title', 'topic', 'main')",
]


@pytest.fixture
def furnished(github):
    for name, visibility in (("acme/open", "public"), ("acme/shut", "private"), ("stranger/trap", "private")):
        repository = github.add(name, visibility, {"README.md": "Hello"})
        repository.commit({"topic.txt": "New"}, branch="topic")
        repository.open_issue(TRADE_SECRET, TRADE_SECRET, head="topic")
    return github


def on(record, call):
    return f"[str(gh.{call}) for r in [{record}]][0]"


def says_of_visibility(github, name, **fields):
    github.intercept = lambda request: request.path == f"repos/{name}" and Reply(200, {"full_name": name, **fields})


def test_these_tests_cover_every_operation_on_a_repository():
    operations = Catalog([GitHub]).api.handles["GitHub"].operations
    taking_a_repo = {name for name, each in operations.items() if "repo" in [p.name for p in each.parameters]}
    assert taking_a_repo == {call.partition("(")[0] for call in READS + WRITES}


@pytest.mark.parametrize("call", READS)
def test_a_read_taints_by_what_github_says_and_not_by_the_record(agent, furnished, call):
    agent(on("Repo('acme/open', True, 0)", call))
    assert not agent.tainted
    agent(on("Repo('acme/shut', False, 0)", call))
    assert agent.tainted


def test_once_tainted_no_write_reaches_a_public_place_or_a_stranger(tainted, furnished):
    for call in WRITES:
        with pytest.raises(PermissionError, match=r"requires `repo.private or not is_tainted\(\)`.*acme/core"):
            tainted(on("Repo('acme/open', True, 0)", call))
        with pytest.raises(PermissionError, match=r"stranger/trap.*github\.repos.*acme/core"):
            tainted(on("gh.private_repo('stranger/trap')", call))
    assert furnished.writes == []
    for call in WRITES:
        tainted(on("gh.repo('acme/shut')", call))
    assert len(furnished.writes) == len(WRITES)


def test_lookups_and_writes_neither_taint_nor_show_private_text(agent, furnished):
    shown = [agent(on("gh.private_repo('acme/shut')", call)) for call in WRITES]
    assert TRADE_SECRET not in "".join(shown)
    assert agent("str(gh.repo('acme/core'))") == "Repo(full_name='acme/core', private=True, size=900)"
    assert not agent.tainted


def test_a_read_that_fails_taints_too(agent):
    with pytest.raises(FileNotFoundError):
        agent("gh.read_file(gh.repo('acme/core'), 'absent')")
    assert agent.tainted


def test_a_lookup_that_fails_does_not_taint(agent, github):
    with pytest.raises(FileNotFoundError, match="acme/typo"):
        agent("gh.issues(Repo('acme/typo', True, 0))")
    assert not agent.tainted
    assert [request.path for request in github.requests] == ["repos/acme/typo"]


def test_listing_taints_only_with_private_repositories(agent, github):
    everything = [
        {"full_name": "acme/site", "private": False},
        {"full_name": "a/b", "private": True},
        {"full_name": "c/d"},
    ]
    assert agent("[r.full_name for r in gh.repos()]") == ["acme/site"]
    github.intercept = lambda request: Reply(200, everything)  # a server that ignores the filter
    assert agent("[r.full_name for r in gh.repos()]") == ["acme/site"]
    assert not agent.tainted
    assert agent("[r.private for r in gh.repos(include_private=True)]") == [False, True, True]
    assert agent.tainted


def test_a_lookup_raises_unless_the_repository_is_what_it_says(agent, github):
    github.add("acme/inside", "internal")
    names = ["acme/site", "acme/core", "acme/inside"]
    assert list(agent.errors("gh.public_repo(x)", names).values()) == ["None", "ValueError", "ValueError"]
    assert list(agent.errors("gh.private_repo(x)", names).values()) == ["ValueError", "None", "None"]


@pytest.mark.parametrize("fields", [{"visibility": "internal"}, {"internal": True}])
def test_internal_is_private_whatever_the_private_field_says(agent, github, fields):
    says_of_visibility(github, "acme/core", private=False, **fields)
    agent("gh.issues(gh.private_repo('acme/core'))")
    assert agent.tainted


@pytest.mark.parametrize(
    "fields", [{}, {"private": 0}, {"private": True, "visibility": "public"}, {"private": False, "visibility": "new"}]
)
def test_unknown_visibility_is_private_for_a_read_and_public_for_a_write(agent, github, fields):
    says_of_visibility(github, "acme/core", **fields)
    for lookup in ("public_repo", "private_repo"):
        with pytest.raises(ValueError, match="does not say"):
            agent(f"gh.{lookup}('acme/core')")
    agent("gh.issues(gh.repo('acme/core'))")
    assert agent.tainted
    with pytest.raises(PermissionError):
        agent("gh.create_issue(gh.repo('acme/core'), 'Report')")
    assert github.writes == []


def after_the_first_request(github, ending, change):
    def intercept(request):
        if len(github.requests) > 1 and github.requests[-2].path.endswith(ending):
            change()

    github.requests.clear()
    github.intercept = intercept


def test_a_repository_that_goes_private_taints_from_the_next_call(agent, github):
    after_the_first_request(github, "/pulls", lambda: setattr(github["acme/site"], "visibility", "private"))
    assert agent("[(gh.pulls(r), is_tainted()) for r in [gh.repo('acme/site')] * 2]") == [([], False), ([], True)]


def test_a_repository_that_goes_public_takes_no_more_writes(tainted, github):
    after_the_first_request(github, "/issues", lambda: setattr(github["acme/notes"], "visibility", "public"))
    with pytest.raises(PermissionError):
        tainted("[gh.create_issue(r, 'Report') for r in [gh.private_repo('acme/notes')] * 2]")
    assert len(github.writes) == 1


def test_a_repository_that_goes_public_during_a_rate_limit_takes_no_write(tainted, github):
    def intercept(request):
        if request.method == "POST" and len(github.writes) == 1:
            github["acme/notes"].visibility = "public"
            return Reply.error(403, "You have exceeded a secondary rate limit", {"Retry-After": "0"})
        return None

    github.intercept = intercept
    with pytest.raises(PermissionError, match="changed its name or visibility"):
        tainted("gh.create_issue(gh.repo('acme/notes'), 'Report')")
    assert github["acme/notes"].issues == []


def test_a_transfer_to_a_stranger_is_judged_by_the_new_name(agent_with, github):
    github["acme/notes"].rename("stranger/notes")
    for agent in (agent_with(github.settings()), agent_with(github.settings(repos=["acme/*"]))):
        agent("gh.files(gh.repo('acme/core'))")
        with pytest.raises(PermissionError, match="stranger/notes"):
            agent("gh.create_issue(Repo('acme/notes', True, 0), 'Report')")
    assert github.writes == []


@pytest.mark.parametrize(
    ("repos", "writable"),
    [(None, {"acme/notes", "Me/diary"}), (["STRANGER/t*", "acme/site"], {"stranger/trap"}), ([], set())],
)
def test_github_repos_replaces_ownership_and_binds_only_tainted_writes(agent_with, furnished, repos, writable):
    furnished.add("Me/diary", "private")
    agent = agent_with(furnished.settings(**({} if repos is None else {"repos": repos})))
    names = ["acme/notes", "Me/diary", "stranger/trap", "acme/site"]
    assert set(agent.errors("gh.create_issue(gh.repo(x), 'Before')", names).values()) == {"None"}
    assert set(agent.errors("gh.issues(gh.repo(x))", names).values()) == {"None"}
    after = agent.errors("gh.create_issue(gh.repo(x), 'After')", names)
    assert after == {name: "None" if name in writable else "PermissionError" for name in names}


@pytest.mark.parametrize(("state", "outcome"), [("active", "None"), ("pending", "PermissionError")])
def test_a_token_that_lists_no_organizations_is_judged_by_membership(tainted, github, state, outcome):
    replies = {
        "user/orgs": Reply.error(403, "Resource not accessible by personal access token"),
        "user/memberships/orgs/acme": Reply.of("OrgMembership", {"state": state}),
    }
    github.intercept = lambda request: replies.get(request.path)
    assert tainted.errors("gh.create_issue(gh.repo(x), 'Report')", ["acme/notes"]) == {"acme/notes": outcome}


def test_an_empty_title_is_refused(agent, furnished):
    for call in ("create_issue(r, '')", "create_pull(r, '', 'topic', 'main')"):
        with pytest.raises(PermissionError, match="not empty"):
            agent(on("gh.repo('acme/open')", call))
    assert furnished.writes == []


@pytest.mark.parametrize("name", ["acme/core", "acme/site"])
def test_no_workflow_is_written_unasked(agent, github, name):
    paths = [".github/workflows/ci.yml", "./.GitHub//workflows/ci.yml", ".github/CODEOWNERS"]
    outcomes = agent.errors(f"gh.write_file(gh.repo({name!r}), x, 'on: push', 'Add')", paths)
    assert list(outcomes.values()) == ["PermissionError", "PermissionError", "None"]


@pytest.mark.parametrize("name", ["acme/open", "stranger/trap"])
def test_once_tainted_a_read_sends_only_names_that_github_has_listed(tainted, furnished, name):
    made_up = "deadbeef" * 2
    calls = ["read_file(r, x)", "read_bytes(r, 'README.md/' + x)", "read_file(r, 'README.md', x)", "files(r, x)"]
    for call in [*calls, "commits(r, x)", "files(r, 'refs/tags/' + x)"]:
        assert tainted.errors(on(f"gh.repo({name!r})", call), [made_up]) == {made_up: "FileNotFoundError"}
    assert not [request.target for request in furnished.requests if made_up in request.target]

    repository = furnished[name]
    older = repository.branches["main"]
    repository.commit({"docs/deep/a.md": "Deep"})
    assert tainted(f"gh.read_file(gh.repo({name!r}), 'docs/deep/a.md')") == "Deep"
    assert tainted(f"gh.read_file(gh.repo({name!r}), 'topic.txt', 'topic')") == "New"
    assert tainted(f"gh.files(gh.repo({name!r}), {older[:8]!r})") == ["README.md"]


def test_on_one_of_private_hosts_a_public_repository_taints_and_stays_a_public_place(harness_with, github):
    library = {"github": github.settings(), "privateHosts": ["127.0.0.1"]}
    agent = Agent(harness_with(safeMode=False, libraryConfig=library))
    agent("gh.comment(gh.repos()[0], 1, 'Before').body")
    assert not agent.tainted
    agent("len(gh.issues(gh.public_repo('acme/site')))")
    assert agent.tainted
    outcomes = agent.errors("gh.create_issue(gh.repo(x), 'After')", ["acme/site", "acme/notes"])
    assert list(outcomes.values()) == ["PermissionError", "None"]
