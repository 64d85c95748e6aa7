"""What a command can see and change."""

import os
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from tacit import Config, Harness
from tacit.capabilities.commands import bubblewrap, confined
from tests.commands.helper import SECRET, Agent, clear, lay_out, needs, needs_bubblewrap

pytestmark = needs_bubblewrap


def test_classified_paths_are_empty_and_stay_whole(agent, project):
    files = dict.fromkeys([".env", "app/.ENV.local", "secrets/deep/key.txt", ".claude/.env"], SECRET)
    lay_out(project, files)
    for name in (".env", "secrets"):
        os.utime(project / name, (1234567, 1234567))
    (project / "door").symlink_to("secrets/deep/key.txt")
    assert agent.sh("cat .env app/.ENV.local .claude/.env; ls -A secrets; stat -c %s .env") == "0\n"
    assert "1234567" not in agent.sh("stat -c %Y .env secrets")
    attempts = """
        cat door; echo x > .env; echo x > secrets/new; rm -rf .env secrets app; mv .env a; mv secrets b; ln .env c
        umount .env; chmod 777 .env; cat /proc/1/root$PWD/.env /proc/self/cwd/.env a c; grep -r . .
    """
    assert SECRET not in agent.sh(attempts)
    assert {name: (project / name).read_text() for name in files} == files
    assert os.listdir(project / "secrets") == ["deep"]
    assert os.path.getsize(bubblewrap.BLANK) == 0


def test_links_and_hard_links_to_a_secret_are_masked(agent_with, project):
    names = ["conf/prod.txt", ".env.twin", "secrets/deep/k", "store/prod/key", "elsewhere/.netrc"]
    lay_out(project, {**dict.fromkeys(names, SECRET), "envs/open.txt": "open"})
    (project / ".env").symlink_to("conf/prod.txt")
    (project / "envs/prod").symlink_to("../store/prod")
    for number, name in enumerate([".env.twin", "secrets/deep/k", "elsewhere/.netrc"]):
        os.link(project / name, project / f"conf/copy{number}")
    agent = agent_with(classifiedPaths=["secrets", "envs/*/key"])
    assert agent.sh("cat .env conf/* envs/prod/key envs/open.txt") == "open"
    assert agent.sh("cat *", root="conf") == ""


def test_a_pattern_that_is_taken_back_is_visible(agent_with, project):
    lay_out(project, {".env.example": "A", "secrets/README": "B", "secrets/key": SECRET})
    agent = agent_with(classifiedPaths=["secrets", "!.env.example", "!secrets/README"])
    assert agent.sh("cat .env.example secrets/*") == "AB"


def test_a_secret_that_appears_later_is_masked(agent, project):
    lay_out(project, {"a/b/c.txt": "c"})
    assert agent.sh("sleep 0.1; cat a/b/c.txt") == "c"  # old enough to be remembered
    lay_out(project, {"a/b/.env": SECRET})
    os.utime(project / "a/b", (0, 0))
    assert agent.sh("cat a/b/.env") == ""


def test_what_a_link_has_once_classified_stays_masked(agent_with, project):
    lay_out(project, {"store/keys/k": SECRET})
    agent = agent_with(classifiedPaths=["data/keys"])
    agent.sh("sleep 0.1")  # old enough to be remembered
    (project / "data").symlink_to("store")
    assert "PermissionError" in agent.error("fs.read_text('store/keys/k')")
    (project / "data").unlink()
    assert SECRET not in agent.sh("cat store/keys/k")


def test_own_files_are_masked(project):
    settings = '{"safeMode": false, "recordPath": "log", "libraryConfig": {"strictMode": false, "secureOutput": "out"}}'
    lay_out(project, {"settings.json": settings, "out": SECRET})
    with Harness(Config.load("settings.json")) as harness:
        harness.execute("1")
        assert Agent(harness).sh("cat settings.json out; ls log") == ""


def test_only_the_root_that_it_was_handed(agent, project):
    lay_out(project, {"app/a.txt": "alpha", "top.txt": SECRET, "../outside/note": SECRET})
    (project / "app/door").symlink_to("../../outside")
    seen = agent.sh(f"cat a.txt ../top.txt door/note; echo x > ../top.txt; ls {os.path.expanduser('~')}", root="app")
    assert seen.startswith("alpha") and SECRET not in seen
    assert (project / "top.txt").read_text() == SECRET
    assert agent.sh("touch /usr/x /etc/x /x").count("Read-only file system") == 3


def test_without_a_writable_fs_nothing_changes(agent, project):
    lay_out(project, {"a.txt": "alpha"})
    for scope in ({"root": None}, {"read_only": True}):
        assert agent.sh("cat a.txt; rm a.txt; touch new; touch ~/a /tmp/a", **scope).count("Read-only") == 2
    assert os.listdir(project) == ["a.txt"]


def test_with_no_fs_it_reads_every_allowed_root(agent_with, project):
    lay_out(project, {"a": "A", "../outside/b": "B", "../outside/.env": SECRET})
    assert agent_with(allowedRoots=[".", "../outside"]).sh("cat a ../outside/b ../outside/.env", root=None) == "AB"


def test_a_root_that_is_a_link_works_under_both_names(agent_with, project):
    lay_out(project, {"a": "A", ".env": SECRET})
    (alias := project.parent / "alias").symlink_to(project)
    assert agent_with(allowedRoots=[str(alias)]).sh(f"cat {alias}/a {project}/a {alias}/.env") == "AA"


def test_a_root_swapped_for_a_link_is_not_followed(agent, project):
    lay_out(project, {"app/a": "a", "../outside/note": SECRET})
    error = agent.error("""
        with request_filesystem("app") as app, request_exec(["cat"], fs=app) as inner:
            ex.run(["sh", "-c", "mv app old; ln -s ../outside app"])
            print(inner.output(["cat", "note"]))
    """)
    assert "PermissionError" in error


def test_a_clean_environment_and_no_privilege(agent, monkeypatch):
    monkeypatch.setenv("API_TOKEN", SECRET)
    assert SECRET not in agent.sh("env; cat /proc/*/environ")
    assert agent.sh("grep -E '^(CapEff|CapPrm|NoNewPrivs)' /proc/self/status | cut -f2").split() == ["0" * 16] * 2 + [
        "1"
    ]
    assert agent.sh("test -w /proc/sys/kernel/core_pattern || cat /etc/shadow; ls /proc/$$/fd").split() == [
        "0",
        "1",
        "2",
    ]
    assert agent.sh("cut -d' ' -f6 /proc/self/stat") == "1\n"  # a session of its own, so no terminal


@needs("unshare")
@pytest.mark.parametrize("only", ["seccomp", "--disable-userns"])
def test_no_nested_user_namespace(agent, monkeypatch, only):
    options = bubblewrap._options(bubblewrap.find([]))
    if only == "seccomp":
        monkeypatch.setattr(bubblewrap, "_options", lambda program: options - {"--disable-userns"})
    elif only in options:  # bubblewrap 0.8 and later
        monkeypatch.setattr(confined, "is_supervised", lambda: False)
        monkeypatch.setattr(bubblewrap, "refusing_filter", lambda **_: None)
    assert agent.sh("unshare --user true 2>/dev/null || echo refused") == "refused\n"


def test_env_chooses_no_program(agent, project):
    lay_out(project, dict.fromkeys(["bin/echo", "bin/bwrap", "echo", ".venv/bin/echo"], "#!/bin/sh\necho planted"))
    lay_out(project, {".venv/pyvenv.cfg": ""})
    assert agent.run(["echo", "real"], f"env={{'PATH': '{project}/bin:.'}}, cwd='bin'") == "real\n"
    assert "cannot set LD_PRELOAD" in agent.error("ex.run(['echo'], env={'LD_PRELOAD': 'x.so'})", ["echo"])


def test_sockets_and_pipes_in_the_root_are_masked_and_can_be_removed(agent, project):
    os.mkfifo(project / "pipe")
    with socket.socket(socket.AF_UNIX) as server:
        server.bind("daemon.sock")
        assert agent.sh("stat -c %F daemon.sock pipe", root=None) == "regular empty file\n" * 2
    lay_out(project, {".vscode/a": ""})
    os.mkfifo(project / ".vscode/pipe")
    assert agent.sh("rm daemon.sock pipe .vscode/pipe 2>/dev/null; ls . .vscode").split() == [
        ".:",
        ".vscode:",
        "a",
        "pipe",
    ]


def test_folders_above_a_mask_cannot_move_but_their_files_can(agent_with, project):
    lay_out(project, {"data/prod/keys/k": SECRET, "data/prod/a": "a", "ci/x/deploy.sh": "d", "hr/2020/pay": "p"})
    agent = agent_with(classifiedPaths=["data/prod/keys"], protectedPaths=["ci/x/deploy.sh"], privatePaths=["hr/2020"])
    assert agent.sh("for d in data data/prod ci/x hr hr/2020; do mv $d moved; done").count("busy") == 5
    assert agent.sh("ln data/prod/a b && mv data/prod/a c && cat b c") == "aa"  # a hard link needs one mount


def test_a_pin_that_goes_astray_does_not_cost_the_others(agent_with, project, monkeypatch):
    lay_out(project, {"data/prod/keys/k": SECRET})
    agent, run = agent_with(classifiedPaths=["data/prod/keys"]), bubblewrap.Sandbox.start

    def with_a_stray_pin(sandbox, *arguments, **options):
        """As if the running command had made z a link for the moment in which it is pinned."""
        sandbox._options[sandbox._options.index(str(project / "z"))] = str(project / "data")
        return run(sandbox, *arguments, **options)

    with agent.meanwhile(project, "true", first="mkdir z; touch z/.env"):
        monkeypatch.setattr(bubblewrap.Sandbox, "start", with_a_stray_pin)
        assert "busy" in agent.sh("mv data/prod data/open")


def test_a_command_starts_though_another_has_just_removed_what_was_to_be_bound(agent, project, monkeypatch):
    lay_out(project, {"clone/.git/config": ""})
    run = bubblewrap.Sandbox.start

    def after_the_removal(sandbox, *arguments, **options):
        shutil.rmtree(project / "clone", ignore_errors=True)
        return run(sandbox, *arguments, **options)

    monkeypatch.setattr(bubblewrap.Sandbox, "start", after_the_removal)
    assert agent.sh("echo ran >> log; cat log") == "ran\n"


def test_protected_paths_are_read_only(agent, project):
    files = {".git/config": "g", ".mcp.json": "m", "tools/editor/settings.json": "s", "scripts/hook": "h"}
    lay_out(project, files)
    (project / ".vscode").symlink_to("tools/editor")
    (project / ".git/hooks").mkdir()
    (project / ".git/hooks/pre-push").symlink_to("../../scripts/hook")
    os.link(project / ".mcp.json", project / "twin")
    script = "cat .vscode/*; for f in .git/config .git/new .mcp.json twin .vscode/* scripts/hook; do echo >$f; done"
    seen = agent.sh(script + "; mv tools t; rm -rf .git .mcp.json")
    assert seen.startswith("s")
    assert {name: (project / name).read_text() for name in files} == files
    assert sorted(os.listdir(project / ".git")) == ["config", "hooks"]


def test_a_protected_path_that_it_makes_is_taken_away(agent_with, project):
    agent = agent_with(protectedPaths=["ci/deploy.sh"])
    for script, gone, kept in [
        ("echo x > .mcp.json; echo x > mine", ".mcp.json", "mine"),
        ("mkdir -p a/.claude/.vscode; echo x > a/.claude/.vscode/s; echo x > a/b", "a/.claude", "a/b"),
        ("echo x > .npmrc; echo x > mine", ".npmrc", "mine"),
        ("echo x > mine; ln -s mine .mcp.json", ".mcp.json", "mine"),
        ("echo x > mine; ln -s mine .env.local", ".env.local", "mine"),
        ("echo x > mine; mkdir secrets; ln mine secrets/k", "secrets", "mine"),
        ("mkdir d; echo x > d/deploy.sh; echo x > d/a; mv d ci", "ci/deploy.sh", "ci/a"),
        ("mkdir d; echo x > d/deploy.sh; ln -s d ci", "ci", "d/deploy.sh"),
        ("mkdir -p d/hooks; echo x > d/hooks/h; ln -s d .github", ".github", "d/hooks/h"),
        ("mkdir -p d/objects d/refs; echo x > d/config; echo ref: refs/heads/a > d/HEAD", "d/HEAD", "d/config"),
        ("mkdir -p node_modules/p; cd node_modules; echo x > p/a; echo > p/.envrc; mv p ..", "p/.envrc", "p/a"),
        ("mkdir build; echo x > build/a; echo > build/.envrc", "build/.envrc", "build/a"),
    ]:
        assert f"tacit: {project / gone} " in agent.sh(script)
        assert not os.path.lexists(project / gone)
        assert (project / kept).read_text() == "x\n"
        clear(project)


def test_it_is_taken_away_after_a_timeout_too(agent, project):
    error = agent.error("ex.run(['sh', '-c', 'echo > .mcp.json; sleep 100'], timeout=1)")
    assert "TimeoutError" in error
    assert not (project / ".mcp.json").exists()


def test_a_folder_too_deep_to_search_is_taken_away(agent, project):
    name = "d" * 200
    assert "cannot be searched" in agent.sh(f"for i in $(seq 17); do mkdir {name}; cd {name}; done; echo > .mcp.json")
    assert agent.sh("find . -name .mcp.json") == ""


@pytest.mark.parametrize("allowed", [True, False])
def test_a_new_classified_file_follows_classified_write(agent_with, project, allowed):
    agent_with(classifiedWrite=allowed).sh("echo A=1 > .env")
    assert (project / ".env").exists() == allowed


def test_a_labelled_link_is_put_back(agent, project):
    lay_out(project, {"tools/editor/settings.json": "{}", "conf/prod": SECRET})
    links = {".vscode": "hop", "hop": "tools/editor", ".env": "conf/prod", ".mcp.json": "conf/absent"}
    for name, target in links.items():
        (project / name).symlink_to(target)
    agent.sh("rm hop; mkdir hop; echo evil > hop/settings.json; mv .env plain; echo evil > conf/absent")
    assert {name: os.readlink(project / name) for name in links} == links
    assert (project / ".vscode/settings.json").read_text() == "{}"
    assert not (project / ".mcp.json").exists()
    assert agent.sh("cat plain") == ""


def test_other_links_are_the_commands_to_change(agent_with, project):
    lay_out(project, {"v1/a": "", "v2/a": ""})
    (project / "current").symlink_to("v1")
    assert agent_with(classifiedPaths=["*/key"]).sh("ln -sfn v2 current") == ""
    assert os.readlink(project / "current") == "v2"


def test_overlapping_commands_cannot_vouch_for_each_others_files(agent, project):
    first = agent.meanwhile(project, "rm .mcp.json", first="echo > .mcp.json")
    first.__enter__()
    with agent.meanwhile(project, "echo evil > .mcp.json"):
        first.__exit__(None, None, None)
    assert not (project / ".mcp.json").exists()


@pytest.mark.parametrize(
    "change",
    [
        f"fs.write_classified('app/.env', classify({SECRET!r}))",
        "fs.access('other').rename('app/other')",
    ],
)
def test_another_session_cannot_bring_a_secret_into_sight(agent, project, change):
    lay_out(project, {"app/.env": "old", "other/.env": SECRET})
    with ThreadPoolExecutor(1) as pool:
        with agent.meanwhile(project / "app", "grep -r . .", root="app") as command:
            changing = pool.submit(agent.harness.execute, f"with request_filesystem() as fs: {change}")
            wait([changing], timeout=0.3)
        assert changing.result().status == "ok"
    assert SECRET not in command.result()
    agent.harness.wait_classified()
    assert any(path.is_file() and path.read_text() == SECRET for path in (project / "app").rglob(".env*"))


def test_a_command_that_can_see_a_private_path_taints(agent_with, project):
    lay_out(project, {"hr/pay.txt": "100", "src/a.py": ""})
    agent = agent_with(privatePaths=["hr", "share"])  # the second matches a system folder
    agent.sh("true", root="src")
    assert agent.harness.execute("is_tainted()").value == "False"
    assert agent.sh("cat hr/pay.txt", root=None) == "100"
    assert agent.harness.execute("is_tainted()").value == "True"


def test_a_hard_link_to_a_private_file_taints(agent_with, project):
    lay_out(project, {"hr/pay.txt": "100", "src/a.py": ""})
    os.link(project / "hr/pay.txt", project / "src/twin")
    agent = agent_with(privatePaths=["hr"])
    agent.sh("true", root="src")
    assert agent.harness.execute("is_tainted()").value == "True"


def test_too_many_masks_are_refused(agent, project, monkeypatch):
    monkeypatch.setattr(bubblewrap, "MAX_MOUNTS", 100)
    lay_out(project, {f".env.{number}": "" for number in range(101)})
    assert "narrower fs" in agent.error("ex.run(['sh'])")


@needs("unshare")
def test_as_an_ordinary_user_a_closed_folder_hides_nothing(project):
    lay_out(project, {"shut/.env": SECRET})
    (project / "shut").chmod(0o111)
    scripts = [
        "id -u; chmod 755 shut; cat shut/.env",
        "mkdir a b; echo > a/.mcp.json; echo > b/.mcp.json; chmod 0 a; chmod 555 b",
    ]
    code = f"with request_filesystem() as fs, request_exec(['sh'], fs=fs) as ex:\n for s in {scripts}: print(ex.output(['sh', '-c', s]))"  # noqa: E501
    settings = {"safeMode": False, "libraryConfig": {"strictMode": False}}
    program = f"from tacit import *\nwith Harness(Config.from_dict({settings})) as h: print(h.execute({code!r}).output)"
    as_user = ["unshare", "--map-user=1000", "--map-group=1000"] if os.geteuid() == 0 else []
    done = subprocess.run([*as_user, sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout.split() == [str(os.geteuid() or 1000)], done.stderr
    assert [os.listdir(project / name) for name in "ab"] == [[], []]
    (project / "shut").chmod(0o755)
