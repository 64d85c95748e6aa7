"""Classified reads and writes, and that nothing about them shows."""

import os
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from tacit.capabilities.filesystem import classified
from tests.files.helper import lay_out, snapshot
from tests.history.parts import entries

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


@pytest.mark.parametrize("secret", [b"1", b"not a number \xff"])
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


def test_a_write_lands_in_place_and_moves_no_time_of_its_folder(project, agent):
    lay_out(project, {"app/.env": "old and long"})
    before = os.stat("app").st_ctime_ns, os.stat("app/.env").st_ino
    agent.value("fs.write_classified('app/.env', classify(b'new'))")
    assert (os.stat("app").st_ctime_ns, os.stat("app/.env").st_ino) == before
    assert (project / "app/.env").read_text() == "new"


def test_bytes_come_back_as_they_were(project, agent):
    contents = [bytes(range(256)), "é\r\n".encode("utf-16"), b"\xef\xbb\xbfa\xed\xa0\x80", "é".encode() * 2**20 + b"a"]
    lay_out(project, {f"secrets/{n}": data for n, data in enumerate(contents)} | {"plain": b"\xff" * 3})
    agent.value("""
        for n in range(4):
            fs.write_classified(f"secrets/text{n}", fs.read_classified(f"secrets/{n}").map(lambda t: t[:1] + t[1:]))
        both = fs.read_classified_bytes("secrets/0").zip(fs.read_classified_bytes("plain"))
        fs.write_classified("secrets/bytes", both.map(b"".join))
    """)
    assert [(project / f"secrets/text{n}").read_bytes() for n in range(4)] == contents
    assert (project / "secrets/bytes").read_bytes() == contents[0] + b"\xff" * 3
    assert ["UTF-16" in problem for problem in entries()[0].problems] == [True]


def test_a_file_past_the_memory_limit_fails_its_value(project, agent_with):
    for name in (".env", "plain"):
        with open(name, "wb") as file:
            file.truncate(2**40)
    agent = agent_with()
    agent.value("fs.write_classified('.env.out', fs.read_classified('.env').map(lambda text: 'done'))")
    assert (project / ".env.out").read_text() == ""
    assert "memoryLimitMb" in agent.outcomes("fs.read_classified_bytes('plain')")[0]


def test_a_tree_holds_plain_and_classified_files_by_name(project, agent):
    files = {"a.txt": "1", "b.bin": "no", "secrets/deep/c.txt": "2", "secrets/d.bin": "no", ".git/e.txt": "no"}
    lay_out(project, files, {"secrets/in.txt": "deep/c.txt", "secrets/out.txt": "../../outside/f", "secrets/up": ".."})
    lay_out(project.parent, {"outside/f": "no"})
    agent.value("""
        tree = fs.root.read_classified_tree("*.txt")
        fs.write_text("a.txt", "changed")
        fs.write_classified("secrets/index.txt", tree.map(repr))
    """)
    assert (project / "secrets/index.txt").read_text() == repr(
        {"a.txt": b"1", "secrets/deep/c.txt": b"2", "secrets/in.txt": b"2"}
    )


def test_a_tree_with_a_private_file_taints_whatever_the_glob(project, agent_with):
    lay_out(project, {"secrets/hr/pay": "", "secrets/other/a": ""})
    agent = agent_with(classifiedPaths=["secrets"], privatePaths=["hr"])
    agent.execute("fs.access('secrets/other').read_classified_tree(), None")
    assert not agent.tainted
    agent.execute("fs.access('secrets').read_classified_tree('none'), None")
    assert agent.tainted


def test_a_backup_that_failed_reads_as_failed_in_a_later_conversation(project, agent_with):
    lay_out(project, {".env": "KEY"})
    agent_with().value("""
        fs.write_classified("a/.env", fs.read_classified(".env").map(int).map(str))
        fs.write_classified(".env.empty", classify(""))
        fs.access("a").rename("b").name
    """)
    agent_with().value("""
        fs.write_classified(".env", fs.read_classified("b/.env").map(lambda text: text + "1"))
        fs.write_classified(".env.empty", fs.read_classified(".env.empty").map(lambda text: text + "2"))
    """)
    assert [(project / name).read_text() for name in (".env", ".env.empty")] == ["KEY", "2"]


def test_two_servers_that_read_map_and_write_lose_nothing(project, agent_with):
    lay_out(project, {".env": ""})
    code = f"fs.write_classified('.env', fs.read_classified('.env').map({SLOWLY}).map(lambda text: text + 'x'))"
    agents = [agent_with(), agent_with()]
    for agent in agents:
        agent.value("1")
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda agent: agent.value(code), agents))
    assert (project / ".env").read_text() == "xx"


def test_the_user_s_save_between_a_read_and_a_write_is_kept(project, agent, monkeypatch):
    lay_out(project, {".env": "old"})
    encode = classified.secret_bytes
    monkeypatch.setattr(
        classified, "secret_bytes", lambda *given: lay_out(project, {".env": "the user's"}) or encode(*given)
    )
    agent.value("fs.write_classified('.env', fs.read_classified('.env'))")
    assert (project / ".env").read_text() == "the user's"
