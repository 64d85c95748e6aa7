"""Tokens, rate limits, a server that fails, and the configuration."""

import logging
import socket
import subprocess
import sys
import threading
import time

import pytest

from examples.github.standin import Reply
from tacit.broker.user import Signal, User
from tacit.capabilities.github.records import GitHubError
from tacit.config.model import ConfigError

READ = "len(gh.issues(Repo('acme/site', False, 0)))"
WRITE = "gh.create_issue(Repo('acme/site', False, 0), 'Title').number"


def answer_issues_with(github, *replies):
    """Then as usual."""
    left = list(replies)
    github.intercept = lambda request: request.path.endswith("/issues") and left and left.pop(0)


def test_each_refusal_is_the_expected_exception_and_says_what_is_missing(agent, github):
    for call, status, headers, error, message in [
        (READ, 401, {}, PermissionError, r"renew github\.token"),
        (WRITE, 403, {"X-Accepted-GitHub-Permissions": "issues=write"}, PermissionError, "permission issues=write"),
        (READ, 403, {"X-OAuth-Scopes": "gist", "X-Accepted-OAuth-Scopes": "repo"}, PermissionError, "the scope repo"),
        (READ, 403, {"X-GitHub-SSO": "required"}, PermissionError, "single sign-on"),
        (READ, 404, {"X-OAuth-Scopes": "public_repo"}, FileNotFoundError, "lacks the scope `repo`"),
        (READ, 404, {"X-OAuth-Scopes": "gist, repo"}, FileNotFoundError, r"no access to it\.$"),
        (WRITE, 404, {"X-OAuth-Scopes": ""}, PermissionError, "give it the scope `repo`"),
        (WRITE, 410, {}, FileNotFoundError, "switched off. GitHub says: Its words"),
        (WRITE, 422, {}, ValueError, "GitHub says: Its words"),
        (WRITE, 502, {}, GitHubError, "status 502"),
    ]:
        answer_issues_with(github, Reply.error(status, "Its words", headers))
        with pytest.raises(error, match=message):
            agent(call)
    assert len(github["acme/site"].issues) == 2  # no write was repeated


def test_the_details_of_a_validation_error_are_shown(agent, github):
    errors = [{"field": "title", "code": "invalid"}, {"code": "custom", "message": "body is too long"}]
    answer_issues_with(github, Reply.of("ValidationError", {"message": "Validation Failed", "errors": errors}, 422))
    with pytest.raises(ValueError, match="Validation Failed: title invalid; body is too long"):
        agent(WRITE)


def test_a_short_rate_limit_is_waited_out(agent, github):
    primary = Reply.error(403, "API rate limit exceeded", {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": 1})
    secondary = Reply.error(429, "You have exceeded a secondary rate limit", {"Retry-After": 1})
    answer_issues_with(github, primary, secondary)
    start = time.monotonic()
    assert agent(WRITE) == 3
    assert time.monotonic() - start >= 1
    answer_issues_with(github, primary, primary, primary)
    with pytest.raises(GitHubError, match="rate limit"):
        agent(READ)


def test_a_rate_limit_that_is_too_long_to_wait_for_says_how_long(agent_with, github):
    harness = agent_with(github.settings(), executionTimeoutMs=50_000).harness
    code = f"with request_github() as gh:\n try: {READ}\n except GitHubError as e: print(e.status_code, e.retry_after)"
    reset = {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": int(time.time()) + 3600}
    for reply, least in [
        (Reply.error(403, "API rate limit exceeded", reset), 3000),
        (Reply.error(403, "You have exceeded a secondary rate limit"), 60),
        (Reply.error(429, "Slow down", {"Retry-After": 55}), 55),
    ]:
        answer_issues_with(github, reply)
        status, seconds = harness.execute(code).output.split()
        assert int(status) == reply.status and least <= float(seconds) <= 3600


@pytest.mark.parametrize("waits_for", ["a reply", "a rate limit"])
def test_a_cancellation_ends_a_wait(agent, github, waits_for):
    cancel, over = Signal(), threading.Event()

    def intercept(request):
        threading.Timer(0.2, cancel.fire).start()
        if waits_for == "a reply":
            over.wait()
        return Reply.error(429, "Slow down", {"Retry-After": 59})

    github.intercept = intercept
    code = f"with request_github() as gh:\n    {READ}"
    running = threading.Thread(target=agent.harness.execute, args=(code,), kwargs={"user": User(cancel=cancel)})
    running.start()
    running.join(25)  # less than either wait would take
    over.set()
    assert not running.is_alive() and len(github.requests) == 1


def test_a_silent_server_costs_no_more_than_the_snippets_time(agent_with):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        settings = {"token": "a-token", "baseUrl": f"http://127.0.0.1:{silent.getsockname()[1]}"}
        harness = agent_with(settings, executionTimeoutMs=300).harness
        assert harness.execute(f"with request_github() as gh:\n    {READ}").status == "timeout"


def test_a_server_that_is_down_is_a_connection_error(agent_with):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        agent = agent_with({"token": "a-token", "baseUrl": f"http://127.0.0.1:{unused.getsockname()[1]}"})
        with pytest.raises(ConnectionError, match="refused"):
            agent(READ)
    assert not agent.tainted


def test_a_write_whose_reply_is_lost_says_that_it_may_have_happened(agent, github):
    answer_issues_with(github, Reply(201, b"{", {"Content-Length": 99, "Connection": "close"}))
    with pytest.raises(ConnectionError, match="may have happened"):
        agent(WRITE)
    assert len(github.writes) == 1


def test_a_web_page_in_place_of_the_api_points_to_base_url(agent, github):
    github.intercept = lambda request: Reply(200, b"<html>Sign in</html>")
    with pytest.raises(GitHubError, match="/api/v3"):
        agent(READ)


def test_the_token_appears_in_no_reply_record_or_log(agent_with, github, project, caplog):
    caplog.set_level(logging.DEBUG)
    github["acme/site"].commit({"leak.txt": f"token={github.token}"})
    github["acme/site"].open_issue("Leak", github.token)
    agent = agent_with(github.settings(token=github.token + "\n"), recordPath=str(project / "record"))
    assert agent("gh.read_file(gh.repo('acme/site'), 'leak.txt')") == "token=***"
    assert agent("gh.issue(gh.repo('acme/site'), 3).body") == "***"
    answer_issues_with(github, Reply.error(401, f"Bad credentials: {github.token}"))
    with pytest.raises(PermissionError, match=r"Bad credentials: \*\*\*"):
        agent(READ)
    recorded = "".join(path.read_text() for path in (project / "record").rglob("*") if path.is_file())
    assert "Bad credentials" in recorded
    assert github.token not in recorded + caplog.text + agent.harness.interface()


@pytest.mark.parametrize("library", [{}, {"github": {"token": " ", "baseUrl": "http://127.0.0.1:1"}}])
def test_without_a_token_the_request_says_so_and_the_interface_is_silent(harness_with, library):
    harness = harness_with(safeMode=False, libraryConfig=library)
    assert "must set github.token" in harness.execute("with request_github() as gh:\n    pass").error
    assert "request_github" not in harness.interface()


@pytest.mark.parametrize(
    ("key", "value"),
    [("token", "two words"), ("baseUrl", "127.0.0.1:1"), ("baseUrl", "http://u:p@127.0.0.1:1"), ("repos", ["acme"])],
)
def test_a_bad_setting_is_named_and_no_token_is_quoted(agent_with, key, value):
    with pytest.raises(ConfigError, match=rf"github\.{key}") as raised:
        agent_with({"token": "a-token", "baseUrl": "http://127.0.0.1:1", key: value})
    assert "two words" not in str(raised.value)


def test_declaring_the_capability_imports_no_client():
    code = "import sys, tacit.capabilities.github; print({'httpx2', 'ssl'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
