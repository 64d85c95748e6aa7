"""The labels that no spelling shows."""

import os
import sys

import pytest

from tacit import Config
from tacit.broker.conversation import Conversation
from tacit.workspace import installation
from tacit.workspace.patterns import CLASSIFIED, PROTECTED
from tacit.workspace.repositories import _settings_in
from tacit.workspace.scan import Tree
from tests.files.helper import commit, git, lay_out, policy_with


def scanned():
    tree = Conversation(Config()).shared(Tree)
    return tree.scan(), tree.policy


def test_a_label_follows_links_at_any_depth(project, agent_with):
    files = ["config/dev", "vault/a", "far", "gh/readme", "scripts/hook", "pay", "v1/conf", "plain"]
    links = {"a/b/.env": "../../config/dev", "secrets": "vault", "vault/inner": "../far", ".github": "gh"}
    links |= {".husky/pre-commit": "../scripts/hook", ".mcp.json": "new/servers", "hr/pay": "../pay"}
    lay_out(project, dict.fromkeys(files, "old"), links | {".env": "current/conf", "current": "v1"})
    agent = agent_with(classifiedPaths=["secrets"], privatePaths=["hr"])
    agent.denies(*(f"fs.read_text({name!r})" for name in ("config/dev", "vault/a", "far", "v1/conf")))
    agent.denies(*(f"fs.write_text({name!r}, '')" for name in ("scripts/hook", "gh/workflows/a.yml", "new/servers")))
    agent.denies("fs.access('current').unlink()", "fs.access('a').rename('c/d')", "fs.access('config').rename('c')")
    agent.denies("fs.access('new').symlink_to('v1')", "fs.access('a').chmod(0)")
    assert agent.value("fs.read_text('plain'), fs.write_text('gh/readme', '')") == ("old", 0) and not agent.tainted
    assert agent.value("fs.read_text('pay')") == "old" and agent.tainted


def test_a_secret_is_written_through_a_link_of_the_users(project, agent):
    lay_out(project, {"config/dev": "old"}, {".env": "config/dev"})
    agent.value("fs.write_classified('.env', classify('new'))")
    agent.harness.close()
    assert (project / "config/dev").read_text() == "new" and (project / ".env").is_symlink()


def test_what_the_home_folder_links_to_is_labelled(project, monkeypatch):
    lay_out(project, {"bashrc": "", "netrc": ""})
    lay_out(project.parent / "outside", links={".bashrc": project / "bashrc", ".netrc": project / "netrc"})
    monkeypatch.setenv("HOME", str(project.parent / "outside"))
    policy = scanned()[1]
    assert policy.is_protected(f"{project}/bashrc") and policy.is_classified(f"{project}/netrc")


def test_what_git_and_instructions_name_is_protected(project, monkeypatch):
    commit(project, {"tools/clean.sh": "", "scripts/hook": "", "conf/first": "[includeIf 'x']\n".replace("'", '"')})
    lay_out(
        project, {"CLAUDE.md": "See @docs/a.md, @package.json, @notes.txt and @tools. ` @code`", "docs/a.md": "@b.md"}
    )
    lay_out(project, links={".git/hooks/pre-push": "../../scripts/hook", "tools/hooks/a": "../../linked"})
    git("config", "-f", "conf/first", "includeIf.onbranch:x.path", "second")
    git("config", "include.path", "../conf/first")
    git("config", "core.hooksPath", "tools/hooks")
    git("config", "filter.a.clean", "sh tools/clean.sh %f")
    lay_out(project.parent, {"outside/settings": "[core]\n\thooksPath = .\n"})
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(project.parent / "outside/settings"))
    found, policy = scanned()
    obeyed = ["tools/hooks/new", "linked", "scripts/hook", "conf/first", "conf/second", "tools/clean.sh", "pre-commit"]
    assert [
        name
        for name in [*obeyed, "docs/a.md", "docs/b.md", "notes.txt"]
        if not policy.is_protected(f"{project}/{name}")
    ] == []
    assert not any(
        policy.is_protected(f"{project}/{name}") for name in ("tools/a", "conf/third", "package.json", "code")
    )
    assert not found.labelled[f"{project}/conf/second"][1].exists and found.extra[f"{project}/tools/hooks"] & PROTECTED


def test_a_root_below_the_top_obeys_the_repository_above(project, monkeypatch):
    commit(project, {"web/a": ""})
    git("config", "core.hooksPath", "web/hooks")
    monkeypatch.chdir(project / "web")
    assert scanned()[1].is_protected(f"{project}/web/hooks/pre-commit")


def test_settings_are_read_as_git_reads_them(project):
    text = '\ufeff[Core] hooksPath = "a b" ; c\r\n# x = y\n'
    text += '[includeIf "gitdir:~/a\\"]"]\n\tpath = a\\\nb#c\n[a.b]\nc="#\\\\"\n'
    lay_out(project, {"config": text})
    values = [entry.partition("\n")[2] for entry in git("config", "-f", "config", "-lz").split("\0") if entry]
    assert [value for _, value in _settings_in("config")] == values == ["a b", "ab", "#\\"]


def test_no_folder_becomes_a_repository(project, agent):
    there = ["a/objects/x", "a/refs/x", "b/objects/x", "b/HEAD", "c/HEAD", "file", "d/HEAD", "d/refs/x"]
    lay_out(project, dict.fromkeys([*there, "node_modules/e/HEAD", "node_modules/e/commondir"], ""))
    agent.denies(
        *(
            "fs.write_text('a/HEAD', '')",
            "fs.write_text('b/refs/heads/x', '')",
            "fs.access('d/objects').symlink_to('.')",
        ),
        *("fs.access('file').rename('c/commondir')", "fs.access('node_modules/e').copy('e')"),
        saying="repository",
    )


def test_a_scan_is_kept_until_something_changes(project, monkeypatch):
    lay_out(project, {"a/b/c": "", "node_modules/a/b": "", "dev": ""})
    monkeypatch.setattr("tacit.workspace.stamps.time.time_ns", lambda: 2**62)  # so that no change is too recent
    tree = Conversation(Config()).shared(Tree)
    first = tree.scan()
    assert tree.scan() is first and sorted(first.folders) == [str(project), f"{project}/a", f"{project}/a/b"]
    monkeypatch.undo()
    (project / "a/b").rename(project / "a/d")
    lay_out(project, links={"a/d/.env": "../../dev"})
    os.link(project / "dev", project / "node_modules/a/twin")
    assert tree.scan().extra[f"{project}/node_modules/a/twin"] & CLASSIFIED


def test_only_the_packages_shared_with_the_server_are_protected(project, monkeypatch):
    folder = "venv/lib/site-packages"
    lay_out(project, {f"{folder}/shared/a.py": "", f"{folder}/other/a.py": ""})
    linked = [("shared", "shared/a.py", os.stat(f"{folder}/shared/a.py")), ("other", "other/a.py", os.stat("."))]
    monkeypatch.setattr(installation, "_linked_packages", lambda: linked)
    assert [path for path in scanned()[0].extra if "venv" in path] == [f"{project}/{folder}/shared"]


@pytest.mark.parametrize(
    ("command", "protected", "plain"),
    [
        ([sys.executable, "tools/main.py"], ["tools/json.py"], ["json.py"]),
        ([sys.executable, "main.py"], ["json.py", "json/__init__.py", "lib/a.py", "deep/new.py"], ["app/a.py"]),
        ([sys.executable, "-m", "lib.a"], ["json.py", "lib/new.py", "deep/new.py"], ["app/a.py"]),
        ([sys.executable, "-m", "installed"], [], ["json.py"]),
        (["node", "main.js"], ["lib/a.js", "lib/b/index.js", "node_modules/x/a.js"], ["other.js"]),
        (["venv/bin/server"], ["venv/lib/site-packages/a.py"], ["a.py"]),
        (["npx", "-y", "@a/b@1"], ["node_modules/@a/b/c.js", "node_modules/.bin/b"], ["node_modules/c/d.js"]),
    ],
)
def test_what_a_gateway_server_loads_is_protected(project, command, protected, plain):
    lay_out(project, {"tools/main.py": "", "main.py": "import os, lib.a", "lib/a.py": "from deep import b"})
    lay_out(project, {"deep/b.py": "", "main.js": "require('./lib/a')", "lib/a.js": "import './b'; import x from 'x'"})
    lay_out(project, {"venv/bin/server": "", "venv/pyvenv.cfg": ""})
    policy = policy_with(mcpServers={"s": {"command": command[0], "args": command[1:]}})
    assert [name for name in protected + plain if policy.is_protected(f"{project}/{name}")] == protected


def test_links_come_and_go_in_a_project_that_is_all_private(project, agent_with):
    lay_out(project, {"a": ""}, {"old": "a"})
    agent = agent_with(privatePaths=["."])
    assert agent.outcomes("fs.access('old').unlink()", "fs.access('new').symlink_to('a')") == ["done"] * 2
