"""Classified reads and writes, and that nothing about them shows."""

import os
import stat

import pytest

from tests.files.helper import lay_out, snapshot

SLOWLY = "(lambda text: __import__('time').sleep(0.2) or text)"


def test_reads_and_writes_keep_their_order(project, agent):
    lay_out(project, {".env": "a", "plain": "p"})
    (project / ".env").chmod(0o640)
    code = f"""
        plain = fs.read_classified("plain")
        fs.write_text("plain", "changed")
        for _ in range(2):
            fs.write_classified(".env", fs.read_classified(".env").map({SLOWLY}).map(lambda text: text + "b"))
        fs.write_classified("secrets/new", plain, encoding="utf-16")
    """
    agent.value(code)
    assert (project / ".env").read_text() == "abb" and (project / "secrets/new").read_text("utf-16") == "p"
    assert [stat.S_IMODE((project / name).stat().st_mode) for name in (".env", "secrets/new")] == [0o640, 0o600]


def test_a_secret_goes_only_to_a_file_that_is_classified_under_all_its_names(project, agent):
    agent.value("1")  # links that were there from the start are the user's
    lay_out(project, {"plain": "old", "other": "old"}, {"secrets/link": "../plain", ".env": "absent"})
    os.link(project / "other", project / "secrets/hard")
    before = snapshot(project)
    paths = ("plain", "new", "secrets/link", ".env", "secrets/hard", "other", "secrets/.tacit-tmp-x")
    agent.denies(*(f"fs.write_classified({path!r}, classify('secret'))" for path in paths))
    assert snapshot(project) == before


def test_classified_write_can_be_turned_off(project, agent_with):
    agent = agent_with(classifiedPaths=["secrets"], classifiedWrite=False)
    agent.denies(
        "fs.write_classified('.env', classify(''))", "fs.access('secrets/x').mkdir()", saying="classifiedWrite"
    )
    assert snapshot(project) == {}


@pytest.mark.parametrize("secret", [b"1", b"not a number", b"\xff"])
def test_nothing_shows_whether_a_value_failed(project, agent, secret):
    lay_out(project, {".env": secret, "app/.env": "old"})
    os.utime(project / "app", (1000, 1000))
    code = """
        import time
        number = fs.read_classified(".env").map(int).map(lambda n: "x" * 10**7 * n)
        fs.write_classified("app/.env", number)
        fs.write_classified("secrets/new", number)
        app, seen, end = fs.access("app"), set(), time.monotonic() + 0.2
        while time.monotonic() < end:
            seen.add((app.modified(), app.size(), *(e.name for e in app.iterdir()), fs.access("secrets/new").exists()))
        seen
    """
    assert agent.value(code) == {(1000, 0, ".env", True)}
    assert (project / "app").stat().st_mtime == 1000 and os.listdir(project / "app") == [".env"]
    assert (project / "app/.env").stat().st_size == (10**7 if secret == b"1" else 3)


def test_temporary_files_are_never_shown(project, agent):
    lay_out(project, {".tacit-tmp-left": "secret"})
    assert agent.value("fs.root.iterdir(), fs.find('.', '*', ignored=True)") == ([], [])
    agent.denies("fs.read_text('.tacit-tmp-left')")


def test_a_queued_write_follows_a_rename_that_keeps_it_classified(project, agent_with):
    agent = agent_with(classifiedPaths=["data/key"])
    code = f"""
        slow = classify("secret").map({SLOWLY})
        fs.write_classified("app/.env", slow)
        fs.write_classified("data/key", slow)
        again = fs.read_classified("app/.env")
        fs.access("app").rename("web")
        fs.write_classified(".env", again)
        attempt(lambda: fs.access("data").rename("open"))
    """
    assert agent.value(code).startswith("PermissionError")
    assert [(project / name).read_text() for name in ("web/.env", "data/key", ".env")] == ["secret"] * 3
    assert not (project / "app").exists()
