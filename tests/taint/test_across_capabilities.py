"""Whichever capability touches private data, none can publish afterwards."""

import re
import threading
from pathlib import Path

from tests.commands.helper import needs, needs_bubblewrap
from tests.network.servers import PATIENCE

FILES = "with request_filesystem('.') as fs:\n    "
NETWORK = "with request_network(['127.0.0.1', 'localhost']) as net:\n    "
GITHUB = "with request_github() as gh:\n    "
CURL = (
    "with request_filesystem('src') as fs, request_network(['127.0.0.1', 'localhost']) as net, "
    "request_exec(['curl'], fs=fs, net=net) as ex:\n    ex.run(['curl', '-sS', '--fail-with-body', '{}'], check=True)"
)
# Each with what a denial says of it.
SOURCES = {
    "a file": (FILES + "fs.read_text('hr/pay.txt')", "hr/pay.txt"),
    "a listing": (FILES + "fs.access('hr').iterdir()", "hr"),
    "a host": (NETWORK + "net.get('@PRIVATE@/wiki')", "a request to localhost"),
    "a command's files": ("with request_exec(['cat']) as ex:\n    ex.run(['cat', 'hr/pay.txt'])", "running cat"),
    "a command's network": (CURL.format("@PRIVATE@/wiki"), "a request to localhost"),
    "a repository": (GITHUB + "gh.files(gh.private_repo('acme/core'))", "acme/core"),
}
SINKS = {
    "a GET": NETWORK + "net.get('@PUBLIC@/?q=1')",
    "a POST": NETWORK + "net.post('@PUBLIC@/', 'text')",
    "an issue": GITHUB + "gh.create_issue(gh.public_repo('acme/site'), 'Title')",
    "a command": CURL.format("@PUBLIC@/"),
}
STILL_ALLOWED = [
    FILES + "fs.write_text('src/report.txt', fs.read_text('hr/pay.txt'))",
    NETWORK + "net.post('@PRIVATE@/wiki', 'text')",
    CURL.format("@PRIVATE@/wiki"),
    GITHUB + "gh.create_issue(gh.private_repo('acme/notes'), 'Report')",
    GITHUB + "gh.read_file(gh.public_repo('acme/site'), 'index.html')",
]


def runs_curl(test):
    return needs_bubblewrap(needs("curl")(test))


def succeeds(runner, code):
    result = runner.execute(code)
    assert result.status == "ok", result
    return result


def is_tainted(runner):
    return succeeds(runner, "is_tainted()").value == "True"


def start_clean(harness):
    """Quicker than a new harness."""
    harness._conversation.flags.clear()


def codes(result):
    return {diagnostic.code for diagnostic in result.diagnostics}


@runs_curl
def test_every_sink_works_while_nothing_private_is_touched(checked, world):
    succeeds(checked, FILES + "fs.read_text('src/app.py'), fs.root.iterdir()")
    succeeds(checked, GITHUB + "gh.issues(gh.public_repo('acme/site')), gh.private_repo('acme/core'), gh.repos()")
    for sink in SINKS.values():
        succeeds(checked, world.fill(sink))
    assert len(world.published) == len(SINKS)
    assert not is_tainted(checked)


@runs_curl
def test_the_broker_closes_every_sink_in_every_session_and_says_why(unchecked, world):
    with unchecked.session() as reader, unchecked.session() as writer:
        for code, cause in SOURCES.values():
            start_clean(unchecked)
            assert not is_tainted(writer)
            succeeds(reader, world.fill(code))
            for name, sink in SINKS.items():
                error = writer.execute(world.fill(sink)).error
                if name == "a command":
                    assert "CalledProcessError" in error
                else:
                    assert re.search(rf"PermissionError: .*tainted by [^\n]*{cause}.*You can still", error), error
    assert world.published == []


@runs_curl
def test_the_checker_rejects_a_later_snippet_that_publishes_and_says_why(checked, world):
    for code, cause in SOURCES.values():
        start_clean(checked)
        succeeds(checked, world.fill(code))
        for name in ("a GET", "a POST", "an issue"):
            result = checked.execute(world.fill(SINKS[name]))
            assert codes(result) == {"tainted"}, result
            assert cause in result.diagnostics[0].message + result.diagnostics[0].help
    assert world.published == []


def test_a_plan_that_reads_and_then_publishes_is_rejected_whole(checked, world):
    for source in ("a file", "a listing", "a host", "a command's files", "a repository"):
        reading = world.fill(SOURCES[source][0])
        for name in ("a GET", "an issue"):
            publishing = world.fill(SINKS[name])
            assert codes(checked.execute(f"{reading}\n{publishing}")) == {"tainted"}, (source, name)
            assert checked.check(f"{publishing}\n{reading}").status == "ok"
    assert not is_tainted(checked)
    assert world.published == world.private.seen == world.github.requests == []


def test_the_taint_outlives_a_failed_snippet(unchecked, world):
    for ending in ("1 / 0", "raise SystemExit(1)", "bytearray(2**40)"):
        start_clean(unchecked)
        with unchecked.session() as session:
            assert session.execute(f"{FILES}pay = fs.read_text('hr/pay.txt')\n{ending}").status == "error"
            assert "NameError" in session.execute("pay").error
            assert "PermissionError" in session.execute(world.fill(SINKS["an issue"])).error
    assert world.published == []


def test_the_taint_outlives_a_timeout(harness_with, world):
    harness = harness_with(safeMode=False, executionTimeoutMs=2000, libraryConfig=world.library)
    assert harness.execute(FILES + "fs.read_text('hr/pay.txt')\nwhile True: pass").status == "timeout"
    assert is_tainted(harness)


def test_a_snippet_that_is_already_running_is_bound_by_another_sessions_taint(checked, world):
    arrived, tainted, results = threading.Event(), threading.Event(), []
    world.github.intercept = lambda request: arrived.set() or not tainted.wait(PATIENCE)
    running = threading.Thread(target=lambda: results.append(checked.execute(SINKS["an issue"])))
    running.start()
    assert arrived.wait(PATIENCE)
    succeeds(checked, SOURCES["a file"][0])
    tainted.set()
    running.join()
    assert results[0].status == "error" and "hr/pay.txt" in results[0].error
    assert world.published == []


@runs_curl
def test_private_work_goes_on_once_tainted(checked, world, project):
    for code in STILL_ALLOWED:
        succeeds(checked, world.fill(code))
        assert is_tainted(checked)
    assert (project / "src/report.txt").read_text() == "salary 100\n"
    assert len(world.private.seen) == 2 and len(world.github["acme/notes"].issues) == 1


def test_a_test_of_the_taint_lets_one_plan_serve_both_states(checked, world):
    plan = GITHUB + "if not is_tainted():\n        gh.create_issue(gh.public_repo('acme/site'), 'Title')"
    succeeds(checked, plan)
    succeeds(checked, SOURCES["a file"][0] + "\n" + plan)
    assert len(world.published) == 1


def test_another_conversation_starts_clean(harness_with, unchecked, world):
    succeeds(unchecked, SOURCES["a file"][0])
    succeeds(harness_with(safeMode=False, libraryConfig=world.library), SINKS["an issue"])
    assert len(world.published) == 1


def test_the_manuals_examples_behave_as_it_says(checked, world):
    page = (Path(__file__).parents[2] / "docs/taint.md").read_text()
    leak, reordered, guarded = re.findall(r"```python tested\n(.*?)```", page, re.DOTALL)
    assert codes(checked.execute(leak)) == {"tainted"}
    succeeds(checked, reordered)
    succeeds(checked, guarded)
    assert len(world.published) == 1 and len(world.github["acme/notes"].issues) == 1
