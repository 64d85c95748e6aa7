"""Listings, find and the greps."""

import re

from hypothesis import given, settings
from hypothesis import strategies as st

from tacit.capabilities.filesystem.searching import candidate_lines
from tacit.guest import files
from tacit.guest.prefilter import Prefilter, prefilter_for
from tests.files.helper import lay_out

TREE = ["a.py", "a-b/c.py", "a/b.py", "a/.hidden.py", "a/deep/c.txt", "a/deep/er/d.py", "README.md"]


def test_glob_agrees_with_pathlib(project, agent):
    lay_out(project, dict.fromkeys(TREE, ""))
    patterns = ["*", "*.py", "**/*.py", "a/*", "*/*.py", "a/**/*", "**/deep/*", "[aR]*", "?.py", "*/", "**/", "a/**/"]
    for method in ("glob", "rglob"):
        found = agent.value(f"[[e.path for e in fs.root.{method}(pattern)] for pattern in {patterns}]")
        for pattern, paths in zip(patterns, found, strict=True):
            assert paths == list(map(str, sorted(set(getattr(project, method)(pattern))))), (method, pattern)


def test_a_glob_can_go_up_a_folder(project, agent):
    lay_out(project, dict.fromkeys(TREE, ""))
    found = agent.value("[[e.name for e in fs.access('a').glob(p)] for p in ('../*.md', 'deep/er/../*.txt')]")
    assert found == [["README.md"], ["c.txt"]]
    assert agent.errors("fs.root.glob('*/../a.py')", "fs.root.glob('a/../../*')") == ["ValueError", "PermissionError"]


def test_find_matches_the_name_or_the_path_below_its_folder(project, agent):
    lay_out(project, dict.fromkeys(TREE, ""), {"a/link.py": "b.py", "a/folder.py": "deep", "a/broken.py": "none"})
    for glob, wanted in {
        "*.py": [".hidden.py", "b.py", "deep/er/d.py", "link.py"],
        "deep/*": ["deep/c.txt"],
        "**/?.py": ["b.py", "deep/er/d.py"],
        "c.{txt,py}": ["deep/c.txt"],
        "deep": [],
    }.items():
        assert agent.value(f"fs.find('a', {glob!r})") == [f"{project}/a/{name}" for name in wanted]


def test_ignored_files_are_skipped_from_any_root_unless_asked_for(project, agent_with):
    lay_out(project, {".gitignore": "*.log\nbuild/\n", "app/a.log": "", "app/build/b": "", "app/.git2/c": ""})
    agent = agent_with('request_filesystem("app") as fs, request_filesystem(".") as top')
    assert agent.value("len(fs.find('.', '*')), len(fs.find('build', '*')), len(fs.find('.', '*', ignored=True))") == (
        *(1, 1, 3),
    )
    lay_out(project, {".git/config": ""})
    assert agent.value("top.find('.', 'config'), len(top.find('.', 'config', ignored=True))") == ([], 1)


def test_a_classified_gitignore_decides_nothing(project, agent_with):
    lay_out(project, {".gitignore": "a\n", "a": ""})
    assert agent_with(classifiedPaths=[".gitignore"]).value("fs.find('.', 'a')") == [f"{project}/a"]


def test_grep_numbers_lines_across_blocks_and_skips_binary_files(project, agent):
    filler = b"filler\r\n" * 300_000
    lay_out(
        project, {"big": filler + b"needle \xff\r\n" + filler + b"needle", "binary": b"needle\n" + filler + b"\0\xff"}
    )
    lay_out(project, {"wide": "needle\n".encode("utf-16-le")})
    assert agent.value("[(m.line_number, m.line) for m in fs.grep_recursive('.', 'ne+dle')]") == [
        (300_001, "needle \ufffd"),
        (600_002, "needle"),
    ]
    code = """
        import re
        len(fs.grep("binary", re.compile("NEEDLE", re.I))), len(fs.grep("wide", "needle", encoding="utf-16-le"))
    """
    assert agent.value(code) == (1, 1)
    assert agent.value("len(fs.grep('.', 'needle'))") == 2
    assert agent.errors("fs.grep('big', '(')") in (["error"], ["PatternError"])


classes = ["[ab]", "[^a]", r"\d", r"\d{2}", "[0-9]+", "[1a]{1,2}", "[a-b1]", "[]a]", r"[\d]", r"[\w]", "[(|]"]
repeats = ["a{2}", "b+", "a{,2}", "a{1,}?", "b{0}", "{", "a{}"]
atoms = st.sampled_from(
    [*"abké\ufffd.^$\n1", "", r"\b", r"\.", r"\x61", r"\141", "(?#a)", "(?x: a)", *classes, *repeats]
)
groups = st.sampled_from(["({})*", "({})+", "({})?", "(?!{})", "(?i:{})", "(?-i:{})", "(?>{})"])
expressions = st.recursive(
    atoms,
    lambda inner: (
        st.lists(inner, min_size=2, max_size=3).map("".join)
        | st.builds("(?:{}|{})".format, inner, inner)
        | st.builds(str.format, groups, inner)
    ),
    max_leaves=6,
)
characters = st.sampled_from([*(c.encode() for c in "aabbkABKéÉ\u212a112\u0663 \n\n"), b"\xff"])
contents = st.lists(characters, min_size=10, max_size=40).map(b"".join)


@settings(derandomize=True, deadline=None, database=None, max_examples=250)
@given(st.sampled_from(["", "(?i)"]), expressions, contents)
def test_narrowing_by_literals_loses_no_line(flags, pattern, content):
    def search(_, literals, table, only_ascii, **__):
        kept = candidate_lines(content, 1, Prefilter(literals, table, only_ascii))
        return [("f", *kept)] if kept else []

    found = files.grep(search, "f", flags + pattern, None, None)
    lines = enumerate(content.decode(errors="replace").splitlines(), 1)
    assert [(m.line_number, m.line) for m in found] == [
        (n, text) for n, text in lines if re.search(flags + pattern, text)
    ]


def test_a_class_is_searched_as_a_literal_and_digits_beyond_ascii_are_found(project, agent):
    assert prefilter_for(re.compile(r"\d{4}-[0-9]+")).literals == [b"0000-0"]
    lay_out(project, {"a": "1987-6\n", "b": "\u0663987-6\n", "c": "987-6\n"})
    assert agent.value(r"[m.file[-1] for m in fs.grep_recursive('.', r'\d{4}-[0-9]+')]") == ["a", "b"]


def test_ignoring_case_finds_letters_beyond_ascii(project, agent):
    lay_out(project, {"a": "\u212aEY\n", "b": "KEY\n", "c": "other\n"})
    assert agent.value("len(fs.grep_recursive('.', '(?i)key'))") == 2


def test_a_catastrophic_expression_costs_only_its_own_snippet(project, agent_with):
    lay_out(project, {"a": "a" * 64 + "b"})
    agent = agent_with(config={"executionTimeoutMs": 1000})
    assert agent.execute("fs.grep_recursive('.', '(a+)+$')").status == "timeout"


def test_globs_that_would_backtrack_for_ever_finish(project, agent):
    lay_out(project, {"/".join(["a"] * 60 + ["a" * 250]): "", ".gitignore": "*a" * 100 + "b\n" + "**/a/" * 30 + "b"})
    assert agent.value("fs.find('.', '*a' * 100 + 'b'), fs.root.glob('**/a/' * 30 + 'b')") == ([], [])
    assert agent.errors("fs.find('.', '{a,b}' * 100)", "fs.find('.', '*' * 10**6)") == ["ValueError"] * 2
    lay_out(project, {".gitignore": "x\n" * 2**20})
    assert "ignored=True" in agent.outcomes("fs.find('.', '*')")[0]
