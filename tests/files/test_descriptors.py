"""The operations behind `open` and `os` hold against any caller."""

import os

import pytest

from tests.files.helper import lay_out


@pytest.fixture
def run(agent):
    """With `op(name, ...)` for a hidden operation, as a sandbox that has been taken over would call it."""
    start = "op = fs.access.__func__.__globals__['Remote'](fs._ref)"
    return lambda *lines: agent.value("\n".join([start, *lines]))


def test_a_file_is_read_and_written_at_any_offset(project, run):
    assert run(
        f"n = op('os_open', path='a', flags={os.O_RDWR | os.O_CREAT})",
        "ends = op('os_write', handle=n, offset=0, data=b'hello'), op('os_write', handle=n, offset=-1, data=b'!?')",
        "op('os_rename', src='a', dst='b'), op('os_truncate', handle=n, size=6)",
        "ends, op('os_read', handle=n, offset=4, size=9), op('os_fstat', handle=n)[6]",
    ) == ((5, 7), b"o!", 6)
    assert (project / "b").read_text() == "hello!"


def test_labels_hold(project, agent, run):
    lay_out(project, {".env": "SECRET", "AGENTS.md": "old", "secrets/a": ""}, {"secrets/link": "SECRET"})
    calls = [f"'os_open', path='.env', flags={flags}" for flags in (os.O_RDONLY, os.O_WRONLY, os.O_TRUNC)]
    calls += ["'os_scandir', path='secrets'", "'os_readlink', path='secrets/link'", "'os_link', src='.env', dst='a'"]
    calls += ["'os_link', src='AGENTS.md', dst='a'", "'os_symlink', text='a', path='.github'"]
    assert {each[:15] for each in run(f"[{', '.join(f'attempt(lambda: op({c}))' for c in calls)}]")} == {
        "PermissionError"
    }
    assert run("op('os_stat', path='.env')[6:]") == [0, *[946_684_800 * 10**9] * 3]
    assert run("op('os_realpath', path='secrets/link')[-4:]") == "link"
    write = [f"n = op('os_open', path='AGENTS.md', flags={os.O_WRONLY | os.O_TRUNC})"]
    write += ["op('os_write', handle=n, offset=0, data=b'new')", "attempt(lambda: op('os_close', handle=n))"]
    assert "protected" in run(*write) and (project / "AGENTS.md").read_text() == "old"
    agent.answer = "once"
    assert run(*write) == "done" and (project / "AGENTS.md").read_text() == "new"


def test_an_open_file_is_judged_by_the_name_that_it_has_now(project, agent, run):
    lay_out(project, {"a": "plain", "b": "plain"})
    agent.answer = lambda: os.rename("a", ".env") or os.rename("b", "CLAUDE.md") or "no"
    assert run(
        f"a, b = [op('os_open', path=name, flags={os.O_RDWR}) for name in 'ab']",
        "attempt(lambda: fs.write_text('AGENTS.md', ''))",
        "read = attempt(lambda: op('os_read', handle=a, offset=0, size=9))",
        "'classified' in read, 'protected' in attempt(lambda: op('os_write', handle=b, offset=0, data=b'x'))",
    ) == (True, True)
