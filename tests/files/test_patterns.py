"""The operator's patterns, and globs against other implementations."""

import fnmatch
import os
import shutil
import subprocess

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tacit.workspace.globs import Glob
from tacit.workspace.ignoring import IgnoreFile
from tests.files.helper import lay_out, policy_with

seeded = settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))


@pytest.mark.parametrize(
    ("patterns", "matched", "unmatched"),
    [
        ([], [".env", "a/.ENV.local", ".ssh/id", "a/.aws/b/c"], ["env", "a.env.ts"]),
        (["keys/"], ["keys", "a/Keys/b"], ["keys2", "monkeys"]),
        (["data/keys"], ["data/keys", "DATA/keys/a"], ["data", "x/data/keys", "data/keys2"]),
        (["./top"], ["top/a"], ["a/top"]),
        (["data/*/k"], ["data/a/k/b"], ["data/k", "data/a/b/k"]),
        (["**/a/k", "b/**"], ["a/k", "x/y/a/k", "b/c/d"], ["k", "b"]),
        (["*.{pem,key}", "id_[!x]?"], ["a.PEM", "b/.key", "id_ab"], ["a.pem2", "id_xb"]),
        (["caf\u00e9", "keys"], ["CAFE\u0301", "\u212aey\u017f"], ["cafe"]),
        (["secrets", "!.env.example"], ["secrets/.env.example", ".env.example/.env"], ["a/.env.example"]),
        (["secrets", "!secrets/open"], ["secrets/a", "secrets/open/.env"], ["secrets/open/a"]),
        (["!a/b", "a"], ["a/b"], []),
    ],
)
def test_patterns(project, patterns, matched, unmatched):
    policy = policy_with(classifiedPaths=patterns)
    assert [path for path in matched + unmatched if policy.is_classified(f"{project}/{path}")] == matched


def test_links_in_a_fixed_prefix_are_resolved_but_never_to_take_a_match_back(project):
    lay_out(project, links={"door": "store", "open": "secrets"})
    policy = policy_with(classifiedPaths=[f"{project}/door/*.key", "secrets", "!./open"])
    assert policy.is_classified(f"{project}/store/a.key") and policy.is_classified(f"{project}/secrets/a")
    assert not policy.is_classified(f"{project}/store/a.txt")


def test_anchored_patterns_start_at_each_root_whatever_its_name(project):
    roots = [project / "a[1]", project / "b*"]
    for root in roots:
        root.mkdir()
    policy = policy_with(allowedRoots=list(map(str, roots)), privatePaths=["hr/*"])
    assert all(policy.is_private(f"{root}/hr/x") for root in roots)
    assert not policy.is_private(f"{project}/bb/hr/x")


names = st.text("abc", min_size=1, max_size=3)
paths = st.lists(names, min_size=1, max_size=5)
pieces = st.lists(st.sampled_from(["a", "b", "*", "*", "?", "[ab]", "[!a]", "[b-c]"]), min_size=1, max_size=4)
globs = st.lists(pieces.map("".join) | st.just("**"), min_size=1, max_size=5)


def slowly_matches(glob, path):
    if not glob or not path:
        return not glob and not path
    if glob[0] == "**":
        return len(glob) == 1 or any(slowly_matches(glob[1:], path[at:]) for at in range(len(path)))
    return fnmatch.fnmatchcase(path[0], glob[0]) and slowly_matches(glob[1:], path[1:])


@settings(seeded, max_examples=150)
@given(globs, st.lists(paths, min_size=5, max_size=10))
def test_globs_agree_with_a_backtracking_matcher(glob, candidates):
    matcher = Glob(["/".join(glob)])
    for path in candidates:
        assert matcher.matches("/".join(path)) == slowly_matches(glob, path)
        if slowly_matches(glob, path):
            assert all(matcher.reaches_into("/".join(path[:at])) for at in range(1, len(path)))


@settings(seeded, max_examples=50)
@given(globs, paths)
def test_a_pattern_covers_all_below_a_match_in_any_case(project, glob, path):
    policy = policy_with(privatePaths=["/".join(glob)])
    if len(glob) == 1:
        wanted = any(slowly_matches(glob, [name]) for name in [*project.parts[1:], *path])
    else:
        wanted = any(slowly_matches(glob, path[:at]) for at in range(1, len(path) + 1))
    assert policy.is_private(f"{project}/{'/'.join(path).upper()}") == wanted


@seeded
@given(st.text("a[]!^-\\:*?/{,}&~| \n", max_size=12))
def test_no_glob_is_an_error(glob):
    assert Glob([glob]).matches("a/[") in (True, False)
    assert IgnoreFile(glob.encode(), lambda: None).verdict("a/[", True) in (True, False, None)


FILES = ["a/a/a", "a/a/b", "a/b", "a/ab/b.c", "b", "ab/a", "ab/b/é", "B", "a b", "b ", "#a", "!a", "*", "a/[a]", "a-c"]
tokens = ["a", "b", "ab", "/", "/", "*", "*", "?", "/**/", "/**", "é", " ", "\\ ", "\\", "#", "!", "[", "]", "."]
tokens += ["[ab]", "[!a]", "[^b]", "[a-c]", "[c-a]", "[]a]", "[a-]", "[[:upper:]]", "[\\]]"]
lines = st.builds(
    "{}{}{}".format,
    st.sampled_from(["", "", "!", "/", "**/"]),
    st.lists(st.sampled_from(tokens), min_size=1, max_size=3).map("".join),
    st.sampled_from(["", "", "/", "\r", "  "]),
)
ignore_files = st.lists(lines, max_size=6).map("\n".join)


@pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
def test_find_skips_what_git_ignores(project, agent):
    lay_out(project, dict.fromkeys(FILES, ""))
    git = ["git", "-c", "core.excludesFile=", "-c", "core.ignoreCase=false"]
    subprocess.run([*git, "init", "-q"], check=True)

    @settings(seeded, max_examples=int(os.environ.get("TACIT_EXAMPLES", 50)))
    @given(st.sampled_from(["", "\ufeff"]), ignore_files, ignore_files)
    def compare(mark, top, inner):
        lay_out(project, {".gitignore": mark + top, "a/.gitignore": inner})
        listed = subprocess.run([*git, "ls-files", "-zo", "--exclude-standard"], capture_output=True, check=True).stdout
        assert agent.value("fs.find('.', '*')") == sorted(f"{project}/{n}" for n in listed.decode().split("\0") if n)

    compare()
