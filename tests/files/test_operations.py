"""Ordinary work with files."""

import os
import pathlib
import stat
import threading

from tacit.workspace.locks import Locks
from tests.files.helper import lay_out


def test_entries_are_named_as_by_pathlib(project, agent):
    names = ["a/b.tar.gz", ".hidden", "plain", "x/./y//z.txt", "a/b/../c.md"]
    found = agent.value(f"[(e.path, e.relative_path, e.name, e.stem, e.suffix) for e in map(fs.access, {names})]")
    paths = [pathlib.Path(os.path.normpath(project / name)) for name in names]
    assert found == [(str(p), str(p.relative_to(project)), p.name, p.stem, p.suffix) for p in paths]
    derived = "e.parent, e.parent / 'x' / 'y', e.with_name('n'), e.with_suffix('.md'), fs.root"
    code = f"e = fs.access('a/b.py')\n[each.relative_path for each in ({derived})]"
    assert agent.value(code) == ["a", "a/x/y", "a/n", "a/b.md", "."]


def test_failures_are_those_of_python_and_name_the_path(project, agent):
    lay_out(project, {"file": "", "folder/inner": "", "latin": b"\xe9"}, {"loop": "loop"})
    cases = {
        "fs.read_text('no/such')": f"FileNotFoundError: [Errno 2] No such file or directory: '{project}/no/such'",
        "fs.read_text('folder')": "IsADirectoryError",
        "fs.write_text('folder', '')": "IsADirectoryError",
        "fs.read_text('file/x')": f"NotADirectoryError: [Errno 20] Not a directory: '{project}/file/x'",
        "fs.access('file').iterdir()": "NotADirectoryError",
        "fs.access('file').mkdir()": "FileExistsError",
        "fs.access('folder').mkdir(exist_ok=False)": "FileExistsError",
        "fs.access('p/q').mkdir(parents=False)": "FileNotFoundError",
        "fs.access('folder').rmdir()": "OSError: [Errno 39]",
        "fs.access('gone').unlink()": "FileNotFoundError",
        "fs.access('no/gone').unlink(missing_ok=True)": "done",
        "fs.access('gone').iter_lines()": "FileNotFoundError",
        "fs.find('gone', '*')": "FileNotFoundError",
        "fs.grep('gone', 'x')": "FileNotFoundError",
        "fs.read_classified('.env')": "FileNotFoundError",
        "fs.read_text('latin')": "UnicodeDecodeError",
        "fs.read_text('file', 'klingon')": "LookupError",
        "fs.read_text('file', 'punycode')": "LookupError",
        "fs.read_text('loop')": "OSError: [Errno 40]",
        "fs.access('a\\0b')": "ValueError: embedded null byte",
        "fs.read_text('x' * 300)": "OSError: [Errno 36]",
        "fs.access('x/' * 10**6)": "OSError: [Errno 36]",
    }
    for (code, wanted), outcome in zip(cases.items(), agent.outcomes(*cases), strict=True):
        assert outcome.startswith(wanted), code
    assert agent.value("[fs.access(p).exists() for p in ('loop', 'file/x', 'no/such', '')]") == [False] * 3 + [True]


def test_a_missing_folder_does_not_make_its_parent_stand_in(project, agent):
    lay_out(project, {"a.txt": "top"})
    calls = ["read_text()", "unlink()", "chmod(0o600)", "size()", "rename('b')", "copy('b')", "rmdir()"]
    assert set(agent.errors(*(f"fs.access('missing/a.txt').{call}" for call in calls))) == {"FileNotFoundError"}


def test_a_write_makes_parents_and_keeps_the_mode_and_links(project, agent):
    lay_out(project, {"run.sh": "old"}, {"alias": "run.sh", "later": "new/target"})
    (project / "run.sh").chmod(0o751)
    assert agent.value("fs.write_text('alias', 'né'), fs.write_text('a/b/c', ''), fs.write_text('later', 'x')")[0] == 2
    assert (project / "run.sh").read_text() == "né" and (project / "alias").is_symlink()
    assert stat.S_IMODE((project / "run.sh").stat().st_mode) == 0o751
    assert (project / "a/b/c").is_file() and (project / "new/target").read_text() == "x"


def test_lines_are_the_same_however_the_file_was_saved(project, agent):
    saved = {"lf": b"a\n\nb\x0cc\n", "crlf": b"\xef\xbb\xbfa\r\n\r\nb\x0cc", "cr": b"a\r\rb\x0cc\r"}
    lay_out(project, saved)
    for name, content in saved.items():
        code = f"""
            e = fs.access({name!r})
            lines = e.read_lines(), list(e.iter_lines()), [m.line for m in fs.grep(e, '')]
            *lines, len(fs.grep(e, '^a$')), e.read_text()
        """
        assert agent.value(code) == (*[["a", "", "b\x0cc"]] * 3, 1, content.decode())


def test_append_writes_one_byte_order_mark(project, agent):
    agent.value("[fs.access('d/log').append_text(text, encoding='utf-16') for text in 'ab']")
    assert (project / "d/log").read_text("utf-16") == "ab"


def test_replace_text_says_how_many_it_found(project, agent):
    lay_out(project, {"a": "x\r\nx\r\n"})
    many, none, empty = agent.outcomes(*(f"fs.access('a').replace_text({old!r}, 'y')" for old in ("x", "z", "")))
    assert many.startswith("ValueError: found 2") and "found 0" in none and "empty" in empty
    assert agent.value("fs.access('a').replace_text('x', 'y', count=None), fs.read_text('a')") == (2, "y\r\ny\r\n")


def test_copy_and_rename_carry_trees_and_cross_scopes(project, agent_with):
    lay_out(project, {"in/tree/sub/a": "alpha", "in/b": "beta"}, {"in/tree/link": "sub/a"})
    (project / "in/b").chmod(0o700)
    agent = agent_with('request_filesystem("in", read_only=True) as source, request_filesystem("out") as fs')
    code = """
        source.access("b").copy(fs.access("b"))
        source.access("tree").copy(fs.access("tree")).rename("deep/moved").relative_path
    """
    assert agent.value(code) == "deep/moved"
    assert (project / "out/deep/moved/link").read_text() == "alpha"
    assert stat.S_IMODE((project / "out/b").stat().st_mode) == 0o700
    assert agent.errors("fs.access('deep').copy('deep/again')", "fs.access('b').copy('b')") == ["OSError"] * 2


def test_names_that_are_not_utf8_can_be_listed_and_used(project, agent):
    lay_out(project, {os.fsdecode(b"caf\xe9.txt"): "word"})
    code = "[e.read_text() for e in fs.root.iterdir()], [fs.read_text(m.file) for m in fs.grep_recursive('.', 'wo')]"
    assert agent.value(code) == (["word"], ["word"])


def test_a_file_past_the_limit_is_refused_whole_and_still_streams(project, agent, monkeypatch):
    monkeypatch.setattr("tacit.capabilities.filesystem.reading.MAX_LINE", 2**20)
    with open(project / "big", "wb") as file:
        file.write(b"first\n" * 10_000)
        file.truncate(2**32)
    assert "iter_lines" in agent.outcomes("fs.read_text('big')")[0]
    assert agent.value("[next(fs.access('big').iter_lines()) for _ in range(3)]") == ["first"] * 3
    assert "line is over" in agent.outcomes("list(fs.access('big').iter_lines())")[0]


def test_no_descriptor_outlives_its_scope(project, agent):
    lay_out(project, {"a/b/long": "line\n" * 10_000, ".env": "x"}, {"a/link": "b/long"})
    code = """
        lines = fs.access("a/link").iter_lines()
        attempt(lambda: fs.read_text("a/b/long/x")), attempt(lambda: fs.read_text("a/b/c/d"))
        fs.write_classified("secrets/a/b", fs.read_classified(".env"))
        len(fs.grep_recursive(".", "line")), fs.access("a").copy("c").is_dir()
    """
    assert agent.value(code) == (20_000, True)
    held = [os.path.realpath(f"/proc/self/fd/{number}") for number in os.listdir("/proc/self/fd")]
    assert not [path for path in held if path.startswith(str(project)) or path == "/"]


def test_entries_have_the_whole_order(agent):
    assert agent.value("[fs.access('a') <= fs.access(name) >= fs.access('b') for name in 'ab']") == [False, True]


def test_a_change_that_waited_past_its_time_limit_is_not_made(project, agent_with):
    agent = agent_with(config={"executionTimeoutMs": 1000})
    before = set(threading.enumerate())
    with agent.harness._conversation.shared(Locks).changing:
        assert agent.execute("fs.write_text('late', '')").status == "timeout"
    for thread in set(threading.enumerate()) - before:
        thread.join(1)
    assert not (project / "late").exists()


def test_the_rest_of_pathlib(project, agent):
    lay_out(project, {"a/b/c.tar.gz": "text", "a/skipped/d": ""}, {"link": "a/b/c.tar.gz"})
    same = ["parts", "suffixes", "as_posix()", "as_uri()", "match('b/*.gz')", "match('/*.gz')", "is_fifo()"]
    same += ["stat().st_size", "stat().st_mtime_ns", f"is_relative_to('{project}/a')", f"samefile('{project}/link')"]
    same += ["with_stem('x').name", "parents[1].name", "parent.joinpath('x', 'y').name"]
    path = project / "a/b/c.tar.gz"
    found = agent.value(f"[{', '.join(f'fs.access({str(path)!r}).{each}' for each in same)}]")
    assert found == [eval(f"path.{each}", {"path": path}) for each in same]
    assert agent.value("fs.access('link').resolve().relative_to('a'), fs.access('link').readlink()") == (
        *("b/c.tar.gz", "a/b/c.tar.gz"),
    )
    walk = """
        seen = []
        for folder, folders, files in fs.access("a").walk():
            folders[:] = [name for name in folders if name != "skipped"]
            seen.append((folder.name, files))
        seen
    """
    assert agent.value(walk) == [("a", []), ("b", ["c.tar.gz"])]


def test_a_tree_is_removed_whole_or_not_at_all_and_no_link_is_followed(project, agent):
    lay_out(project, {"a/b/c": "", "kept/d": "", "app/a": "", "app/z/.env": ""}, {"a/in": "../kept", "a/out": "../.."})
    agent.denies("fs.access('app').rmtree()", "fs.root.rmtree()")
    assert agent.errors("fs.access('a').rmtree()", "fs.access('a').rmtree()") == ["done", "FileNotFoundError"]
    assert (project / "kept/d").exists() and (project / "app/a").exists()
