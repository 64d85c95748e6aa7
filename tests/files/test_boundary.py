"""Roots, links, and what may not be read or changed."""

import json
import os
import sys
import threading

import pytest

import tacit
from tacit import Config, Harness
from tacit.broker.conversation import Approved
from tacit.capabilities.filesystem import FileSystem
from tests.files.helper import lay_out, policy_with, snapshot

READS = ["read_text()", "read_bytes()", "read_lines()", "iter_lines()", "size()", "modified()", "copy('copied')"]
CHANGES = [
    *("write_text('x')", "write_bytes(b'x')", "append_text('x')", "replace_text('old', 'x')", "touch()"),
    *("chmod(0o777)", "unlink()", "rename('moved')"),
]


def on(path, calls):
    return [f"fs.access({path!r}).{call}" for call in calls]


def test_nothing_outside_the_root_is_reached(project, agent):
    lay_out(project.parent, {"outside/far": "old", "project-2/far": "old"})
    lay_out(project, {"a": ""}, {"out": "../outside", "far": project.parent / "outside/far", "new": "../outside/new"})
    before = snapshot(project.parent)
    for path in ("../outside/far", f"{project}-2/far", "out/far", "out/../outside/far"):
        agent.denies(*on(path, [*READS, *CHANGES, "exists()", "read_classified()", "mkdir()"]), saying="outside")
    for path in ("far", "new"):
        agent.denies(*on(path, [*READS, *CHANGES[:6], "exists()"]), f"fs.access('a').copy({path!r})", saying="outside")
    agent.denies("fs.root.parent", "fs.access('a').rename('out/a')", "fs.find('out', '*')", "fs.root.glob('../*')")
    agent.denies(*(f"request_filesystem({root!r}).__enter__()" for root in ("..", "out", "/")), saying="allowed roots")
    assert agent.value("[e.name for e in fs.root.rglob('*')], fs.grep_recursive('.', 'old')") == (["a"], [])
    assert snapshot(project.parent) == before


def test_links_that_stay_inside_are_followed(project, agent):
    links = {"absolute": project / "a/b", "around": "../project/a/b", "out": "../outside"}
    lay_out(project, {"a/b/c": "deep", "a/c": "middle", "c": "top"}, links)
    assert agent.value("[fs.read_text(p) for p in ('absolute/c', 'around/c', 'around/../c', 'a/../c')]") == [
        *("deep", "deep", "middle", "top")
    ]
    assert agent.value("fs.access('out').is_symlink(), fs.access('out').unlink()") == (True, None)
    assert (project.parent / "outside").is_dir()


def test_a_narrow_root_holds_against_its_own_project(project, agent_with):
    lay_out(project, {"other": "old"}, {"app/link": "../other"})
    agent_with('request_filesystem("app") as fs').denies("fs.read_text('../other')", "fs.read_text('link')")


def test_a_classified_file_is_hidden_under_every_name(project, agent):
    lay_out(project, {".env": "old", "secrets/key": "old", "ordinary": "old", "dev": "old"})
    lay_out(project, links={"alias": ".env", "door": "secrets", ".env.dev": "dev", "hop": ".env.dev"})
    os.link(project / "secrets/key", project / "hard")
    before = snapshot(project)
    for path in (".env", "SECRETS/key", "alias", "door/key", ".env.dev", "dev", "hop", "hard", "x/../.env"):
        agent.denies(*on(path, READS + CHANGES), f"fs.grep({path!r}, '')", saying="classified")
        agent.denies(f"fs.access('ordinary').copy({path!r})", f"fs.access('ordinary').rename({path!r})")
        assert agent.value(f"fs.access({path!r}).is_classified()")
    for path in ("secrets", "door"):
        agent.denies(*on(path, ["iterdir()", "glob('*')", "rmdir()"]), f"fs.find({path!r}, '*')")
    assert agent.value("[m.file for m in fs.grep_recursive('.', '', ignored=True)]") == [f"{project}/ordinary"]
    assert agent.value("[e.name for e in fs.root.rglob('key')], fs.access('door/key').is_file()") == ([], True)
    assert snapshot(project) == before


def test_a_hard_link_made_later_is_noticed(project, agent):
    lay_out(project, {".env": "secret", "a": "plain"})
    os.link(project / "a", project / "b")
    assert agent.value("fs.read_text('b')") == "plain"
    os.link(project / ".env", project / "c")
    agent.denies("fs.read_text('c')")


def test_a_root_requested_by_a_classified_name_stays_classified(project, agent_with):
    lay_out(project, {"store/key": "old"}, {"secrets": "store", "hop": "secrets"})
    agent = agent_with(
        'request_filesystem("secrets") as fs, request_filesystem("hop") as hop', classifiedPaths=["secrets"]
    )
    agent.denies("fs.read_text('key')", "hop.read_text('key')")


def test_protected_paths_are_read_and_never_changed(project, agent):
    lay_out(project, {".git/config": "old", "a": ""}, {"alias": ".git/config"})
    before = snapshot(project)
    for path in (".git/config", "alias", "sub/.MCP.json", "opencode.json", ".cursor/x", "tacit.json", ".ssh/config"):
        agent.denies(*on(path, [*CHANGES[:3], "touch()", "write_classified(classify('x'))"]), saying="protected")
        agent.denies(f"fs.access('a').copy({path!r})", f"fs.access('a').rename({path!r})", saying="protected")
    agent.denies(*on(".git/config", CHANGES), "fs.access('.vscode').mkdir()", saying="protected")
    assert agent.value("fs.read_text('alias')") == "old"
    assert snapshot(project) == before


def test_a_change_does_not_pass_through_a_hard_link(project, agent):
    lay_out(project.parent, {"outside/far": "old"})
    before = snapshot(project.parent / "outside")
    for number, change in enumerate(["append_text('x')", "chmod(0o777)", "write_text('x')"]):
        os.link(project.parent / "outside/far", project / str(number))
        assert agent.outcomes(f"fs.access('{number}').{change}") == ["done"]
        assert snapshot(project.parent / "outside") == before, change


def test_read_only_changes_nothing(project, agent_with):
    lay_out(project, {"a": "old"})
    before = snapshot(project)
    agent = agent_with('request_filesystem(".", read_only=True) as fs')
    calls = [*CHANGES, "mkdir()", "rmdir()", "copy('b')"]
    agent.denies(*on("a", calls), "fs.write_classified('.env', classify('x'))", saying="read-only")
    assert snapshot(project) == before


def test_special_files_and_modes_are_refused(project, agent):
    os.mkfifo(project / "pipe")
    lay_out(project, {"a": ""})
    agent.denies(*on("pipe", [*READS[:4], *CHANGES[:4], "read_classified()", "copy('b')"]), saying="regular")
    agent.denies("fs.access('a').chmod(0o4755)")
    assert agent.value("fs.grep_recursive('.', ''), fs.access('pipe').exists()") == ([], True)


def test_a_move_cannot_change_a_label_below_it(project, agent_with):
    files = ["data/keys/k", "loose/keys/k", "ci/run.yml", "team/hr/pay", "app/.env", "store/keys/k"]
    lay_out(project, dict.fromkeys(files, "old"), {"door": "store"})
    before = snapshot(project)
    agent = agent_with(
        classifiedPaths=["data/keys", "next/keys"], protectedPaths=["ci/*.yml"], privatePaths=["team/hr"]
    )
    for source, target in (("data", "x"), ("loose", "next"), ("team", "x"), ("team/hr/pay", "x")):
        agent.denies(*on(source, [f"rename({target!r})", f"copy({target!r})"]), saying="change whether")
    agent.denies("fs.access('ci').rename('x')", saying="change whether")
    agent.denies("fs.access('door').rename('next')", "fs.access('app').copy('x')", "fs.root.rename('x')")
    assert snapshot(project) == before
    assert agent.value("(fs.access('app').rename('web') / '.env').is_file()")


def test_a_link_cannot_become_the_way_to_a_protected_path(project, agent):
    lay_out(project, {"mine/a": ""}, {"link": "mine", "sub/.github": "../mine"})
    agent.denies("fs.access('link').rename('.github')", saying="protected")
    assert agent.outcomes("fs.access('link').rename('other')", "fs.access('sub').rename('moved')") == ["done"] * 2


def test_a_paused_search_does_not_follow_its_folder_to_a_classified_name(project, agent_with):
    lay_out(project, {"a/first": "plain", "a/key": "plain"})
    agent = agent_with(classifiedPaths=["b/key"])
    context = Approved(agent.harness._conversation)
    context.time_left, context.require = lambda: 60, lambda refusal: None
    fs = FileSystem(context)
    blocks = fs.search("a", "*", False, [], b"", False, None, None)  # as a sandbox may, and pull when it likes
    assert next(blocks)[2] == b"plain"
    agent.value(
        "fs.access('a/key').unlink(), fs.access('a').rename('b').name, fs.write_classified('b/key', classify('x'))"
    )
    assert list(blocks) == []
    fs.release(False)


def test_a_scope_does_not_follow_its_root_to_a_classified_name(project, agent_with):
    lay_out(project, {"a/readme": ""})
    agent = agent_with('request_filesystem("a") as old, request_filesystem(".") as fs', classifiedPaths=["b/key"])
    code = """
        fs.access("a").rename("b")
        fs.write_classified("b/key", classify("secret"))
        attempt(lambda: old.read_text("key"))
    """
    assert agent.value(code).startswith("FileNotFoundError")


def test_no_pattern_takes_back_the_harness_s_own_files(project):
    library = {"secureOutput": "user.log", "classifiedPaths": ["!*", "!/"], "protectedPaths": ["!*", "!/"]}
    (project / "own.json").write_text(json.dumps({"recordPath": "record", "safeMode": False, "libraryConfig": library}))
    with Harness(Config.load("own.json")) as harness:
        for path in ("own.json", "user.log", "record/any"):
            for call in ("read_text()", "write_classified(classify(''))"):
                result = harness.execute(f"with request_filesystem() as fs: fs.access({path!r}).{call}")
                assert "PermissionError" in result.error


def test_the_installation_is_protected_but_not_the_project_on_the_import_path(project, monkeypatch):
    monkeypatch.syspath_prepend(project)
    monkeypatch.syspath_prepend(project / "vendored")
    policy = policy_with()
    for path in (tacit.__file__, os.__file__, f"{sys.prefix}/bin/new", f"{project}/vendored/x.py"):
        assert policy.is_protected(path)
    assert not policy.is_protected(f"{project}/x.py")
    assert policy.is_classified("/proc/self/environ")


def test_a_missing_root_is_a_warning_and_the_others_serve(project, agent_with, caplog):
    lay_out(project, {"real/a": "alpha", "real/plain": ""}, {"alias": "real", "real/.env": "plain"})
    agent = agent_with(allowedRoots=[f"{project}/gone", f"{project}/alias"])
    assert agent.value(f"fs.read_text('a'), fs.read_text('{project}/alias/a')") == ("alpha", "alpha")
    assert f"{project}/gone" in caplog.text


@pytest.mark.parametrize(("swapped", "target"), [("folder", "../outside"), ("folder", "secrets"), ("file", "secrets")])
def test_links_swapped_while_files_are_opened(project, agent, target, swapped):
    lay_out(project, {f"{target}/note": "SECRET", "real/note": "plain"})
    if swapped == "folder":
        name, spares = project / "d", [project / "real", project / "link"]
        spares[1].symlink_to(target)
    else:
        (project / "d").mkdir()
        name, spares = project / "d/note", [project / "real/note", project / "link"]
        spares[1].symlink_to(project / target / "note")
    stop = threading.Event()

    def swap():
        while not stop.is_set():
            for spare in spares:
                spare.rename(name)
                name.rename(spare)

    code = """
        seen, rounds = set(), 0
        while "SECRET" not in seen and (rounds < 100 or not {"plain", "PermissionError"} <= seen):
            rounds += 1
            seen.add(attempt(lambda: seen.add(fs.read_text("d/note"))).partition(":")[0])
            attempt(lambda: seen.update(m.line for m in fs.grep_recursive("d", "")))
            attempt(lambda: fs.access("d/note").chmod(0o600))
        seen
    """
    before = snapshot(project / target)
    swapper = threading.Thread(target=swap)
    swapper.start()
    try:
        assert "SECRET" not in agent.value(code)
    finally:
        stop.set()
        swapper.join()
    assert snapshot(project / target) == before


def test_a_pattern_follows_a_link_that_is_switched_later(project, agent_with):
    lay_out(project, {"v1/keys": "old", "v2/keys": "new", "v2/notes": "plain"}, {"current": "v1"})
    agent = agent_with(classifiedPaths=["current/keys"])
    agent.denies("fs.read_text('v1/keys')", saying="classified")
    (project / "current").unlink()
    (project / "current").symlink_to("v2")
    agent.denies("fs.read_text('v1/keys')", "fs.read_text('v2/keys')", saying="classified")
    agent.denies("fs.write_classified('v2/keys', classify('x'))", saying="link")
    agent.denies("fs.access('v2').rename('v3')")
    assert agent.value("fs.read_text('v2/notes')") == "plain"
