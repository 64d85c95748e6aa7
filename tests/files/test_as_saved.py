"""Files as people save and name them."""

import os
import struct

import pytest

from tests.files.helper import lay_out, policy_with


def test_an_edit_follows_the_file_s_line_ends_and_byte_order_mark(project, agent):
    forms = [(end, name) for end in ("\n", "\r\n", "\r") for name in ("utf-8", "utf-8-sig", "utf-16", "utf-32")]
    lay_out(project, {f"{n}": "one\ntwo\n".replace("\n", end).encode(name) for n, (end, name) in enumerate(forms)})
    agent.value("""
        for entry in fs.root.iterdir():
            entry.replace_text("one\\ntwo", "1\\n2"), entry.replace_text("2", "2\\né"), entry.append_text("3\\n")
        None
    """)
    for n, (end, name) in enumerate(forms):
        assert (project / f"{n}").read_bytes() == "1\n2\né\n3\n".replace("\n", end).encode(name), (end, name)
    assert agent.value("{(m.line_number, m.line) for m in fs.grep_recursive('.', '^[1é]$')}") == {(1, "1"), (3, "é")}
    assert agent.value("len(fs.grep_recursive('.', 'é'))") == len(forms)
    assert "encoding='utf-16'" in agent.outcomes("fs.read_text('2')")[0]


def test_mixed_line_ends_are_followed_line_by_line_and_can_be_converted(project, agent):
    lay_out(project, {"a": "one\r\ntwo\n"})
    agent.value("[fs.access('a').replace_text(word, word + '\\n+') for word in ('one', 'two')]")
    assert (project / "a").read_bytes() == b"one\r\n+\r\ntwo\n+\n"
    agent.value("fs.access('a').replace_text('\\r\\n', '\\n', None)")
    assert (project / "a").read_bytes() == b"one\n+\ntwo\n+\n"


def test_a_search_takes_a_stray_nul_and_a_long_line_and_says_what_it_skipped(project, agent):
    lay_out(project, {"a.js": "'\0' needle", "long": "x" * 17 * 2**20 + "needle", "image": b"\x89\0needle"})
    lay_out(project, {"unmarked": "a needle".encode("utf-16-le"), "other": b"\x89\0"})
    result = agent.execute("[m.file.rpartition('/')[2] for m in fs.grep_recursive('.', 'needle')]")
    assert result.value == "['a.js', 'long']"
    assert list(result.notes) == ["grep_recursive skipped files that may match: image (binary), unmarked (binary)."]


def test_brackets_in_a_glob_match_themselves_too(project, agent):
    lay_out(project, dict.fromkeys(["app/[lang]/(shop)/a", "app/[[...slug]]/a", "app/l/a", "app/[id].tsx"], ""))
    globs = ["app/[lang]/**", "app/[[...slug]]/*", "[id].*"]
    assert agent.value(f"[len(fs.find('.', each)) for each in {globs}], len(fs.root.glob('app/[lang]'))") == (
        [2, 1, 1],
        2,
    )
    assert policy_with(classifiedPaths=["app/[lang]/*"]).is_classified(f"{project}/app/[lang]/a")


def test_a_name_is_found_in_either_unicode_form(project, agent):
    lay_out(project, {"cafe\u0301/r\u00e9sume\u0301": "", "cafe\u0301/e\u0301": "old"})
    assert agent.value("fs.read_text('caf\u00e9/\u00e9'), len(fs.find('.', 'caf\u00e9/\u00e9*'))") == ("old", 1)
    agent.value("fs.write_text('caf\u00e9/\u00e9', 'new'), fs.access('cafe\u0301').rename('caf\u00e9').name")
    assert os.listdir(project) == ["caf\u00e9"] and (project / "caf\u00e9/e\u0301").read_text() == "new"


def acl(user):
    entries = [(1, 6, -1), (2, 4, user), (4, 4, -1), (16, 4, -1), (32, 0, -1)]
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)


@pytest.mark.parametrize("may_give_away", [True, False])
def test_an_edit_changes_only_the_content(project, agent, monkeypatch, may_give_away):
    lay_out(project, {"a": "old", "b": "old"})
    attributes = {"user.tag": b"kept", "system.posix_acl_access": acl(1234)}
    for name, value in attributes.items():
        os.setxattr("a", name, value)
    os.setxattr(project, "system.posix_acl_default", acl(99))
    inode = os.stat("a").st_ino
    if not may_give_away:
        monkeypatch.setattr(os, "fchown", lambda *_: os.stat("absent"))
    agent.value("fs.write_text('a', 'n'), fs.write_text('b', 'new')")
    assert {name: os.getxattr("a", name) for name in os.listxattr("a")} == attributes and os.listxattr("b") == []
    assert (project / "a").read_text() == "n" and (os.stat("a").st_ino != inode) == may_give_away
    assert sorted(os.listdir()) == ["a", "b"]


def test_what_a_kill_left_is_cleared_but_not_what_was_set_aside(project, agent_with):
    lay_out(project, dict.fromkeys([".tacit-tmp-0a", "a/.tacit-tmp-1b", "a/.tacit-tmp-.env.set-aside"], ""))
    agent = agent_with()
    assert os.listdir(project) == ["a"]
    agent.value("1")
    assert os.listdir("a") == [".tacit-tmp-.env.set-aside"]
