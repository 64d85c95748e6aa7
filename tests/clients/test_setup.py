import json
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import anyio
import pytest
from mcp import Client, StdioServerParameters, stdio_client

from tacit import Config, Harness
from tacit.cli import main
from tacit.clients import project as project_module
from tacit.clients import setup as setting_up
from tacit.clients.known import CLIENTS
from tacit.clients.project import Project
from tests.agent.terminal import Terminal
from tests.clients.files import PROGRAM, set_up, settings_in, tree, write

FIND_PROGRAM = setting_up.find_program
LIVED_IN = {
    ".mcp.json": '{\n    "mcpServers": {\n        "db": {"command": "db-server"}\n    }\n}',
    ".claude/settings.json": '\ufeff{\r\n\t"permissions": {\r\n\t\t"deny": ["Bash"]\r\n\t},\r\n\t"model": "é"\r\n}\r\n',
    "opencode.jsonc": '// mine\n{\n  "permission": {\n    "bash": { /* care */ "git *": "allow" }, // why\n  },\n}\n',
    ".codex/config.toml": '\ufeff# mine\r\nsandbox_mode = "workspace-write"\r\n\r\n[features]\r\nshell_tool = true\r\n',
    ".gemini/settings.json": '{\n  // mine\n  "tools": {"core": ["read_file"]}\n}\n',
    ".vscode/mcp.json": '{\n\t// mine\n\t"inputs": [],\n\t"servers": {}\n}\n',
}


@pytest.mark.parametrize("files", [{}, LIVED_IN], ids=["empty", "lived-in"])
@pytest.mark.parametrize("client", CLIENTS)
def test_it_can_run_twice_and_removal_restores_every_byte(client, files, project):
    write(files)
    before = tree()
    set_up(client)
    once = tree()
    assert CLIENTS[client].command_line(Project(project))[:3] == [PROGRAM, "serve", "--config"]
    assert CLIENTS[client].tools_left_on(Project(project)) == []
    set_up(client)
    assert tree() == once
    set_up(client, "--remove")
    assert tree() == before


@pytest.mark.parametrize("client", ["opencode", "copilot"])
def test_the_registered_command_serves_the_starter_policy_with_no_tacit_on_the_path(client, project, monkeypatch):
    monkeypatch.setattr(setting_up, "find_program", FIND_PROGRAM)
    write({"secrets/plan.txt": "merger"})
    set_up(client)
    words = CLIENTS[client].command_line(Project(project))
    command, *arguments = [word.replace("${workspaceFolder}", str(project)) for word in words]
    code = 'with request_filesystem(".") as fs:\n    print(fs.access("secrets/plan.txt").is_classified())'

    async def call():
        server = StdioServerParameters(
            command=command, args=arguments, env={"PATH": "/nowhere", "XDG_STATE_HOME": os.environ["XDG_STATE_HOME"]}
        )
        async with Client(stdio_client(server, subprocess.DEVNULL)) as connection:
            return await connection.call_tool("execute_python", {"code": code})

    assert anyio.run(call).structured_content["output"] == "True\n"


def test_a_program_that_does_not_start_is_not_registered(project, monkeypatch, capsys):
    monkeypatch.setattr(setting_up, "find_program", FIND_PROGRAM)
    monkeypatch.setattr(sys, "argv", [str(project.parent / "outside/tacit")])
    assert main(["setup", "claude", "--yes"]) == 2
    assert "does not start" in capsys.readouterr().err
    assert tree() == {}


def test_claude_code_keeps_its_rules_and_its_way_of_saving(capsys):
    write(LIVED_IN)
    Path(".mcp.json").chmod(0o600)
    set_up("claude")
    saved = Path(".claude/settings.json").read_bytes()
    deny = json.loads(saved)["permissions"]["deny"]
    assert deny[0] == "Bash" and deny.count("Bash") == 1
    assert {"Read", "Edit", "Write", "Glob", "Grep", "NotebookEdit", "WebFetch", "WebSearch"} < set(deny)
    assert saved.startswith(b"\xef\xbb\xbf") and saved.count(b"\n") == saved.count(b"\r\n")
    assert list(settings_in(".mcp.json")["mcpServers"]) == ["db", "tacit"]
    assert Path(".mcp.json").stat().st_mode & 0o777 == 0o600
    assert "other MCP server that reaches your files or the network (db)" in capsys.readouterr().out


def test_comments_stay_in_claude_codes_settings_and_the_user_hears_that_it_ignores_them(capsys):
    write({".claude/settings.json": "// mine\n{}", ".claude/settings.local.json": "// mine\n{}"})
    set_up("claude")
    assert Path(".claude/settings.json").read_text().startswith("// mine\n")
    said = capsys.readouterr().out
    assert "own tools are still on" in said and "Take the comments and trailing commas out of .claude/" in said


def test_removal_keeps_what_was_added_since_and_restores_what_was_overridden():
    write(LIVED_IN)
    for client in CLIENTS:
        set_up(client)

    def edited(text):
        return text.replace('"Bash"', '"Bash", "Mine"').replace(" mine", " still mine").replace("db-", "pg-")

    write({name: edited(Path(name).read_bytes().decode()) for name in LIVED_IN})
    for client in CLIENTS:
        assert Path("tacit.json").exists()
        set_up(client, "--remove")
    for name in (".mcp.json", ".claude/settings.json", "opencode.jsonc"):
        assert Path(name).read_bytes().decode() == edited(LIVED_IN[name])
    assert settings_in(".vscode/mcp.json") == {"inputs": [], "servers": {}}
    assert settings_in(".gemini/settings.json") == {"tools": {"core": ["read_file"]}}
    assert settings_in(".codex/config.toml") == {"sandbox_mode": "workspace-write", "features": {"shell_tool": True}}
    assert Path(".codex/config.toml").read_bytes().startswith("\ufeff# still mine\r\n".encode())
    assert not Path("tacit.json").exists()


def test_a_policy_that_the_user_wrote_or_edited_stays():
    set_up("claude")
    write({"tacit.json": '{"ask": true, "quiet": true}'})
    set_up("claude", "--remove")
    set_up("opencode")
    set_up("opencode", "--remove")
    assert tree() == {"tacit.json": b'{"ask": true, "quiet": true}'}


def test_with_no_record_only_the_server_is_removed(capsys):
    set_up("claude")
    shutil.rmtree(os.environ["XDG_STATE_HOME"])
    set_up("claude", "--remove")
    assert settings_in(".mcp.json") == {"mcpServers": {}}
    assert "Bash" in settings_in(".claude/settings.json")["permissions"]["deny"]
    assert "back on by hand" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("command", "arguments"), [("tacit", ["serve"]), ("java", ["-jar", "/opt/TACIT.jar"])], ids=["wrapper", "jar"]
)
def test_an_entry_for_scala_tacit_keeps_its_policy(command, arguments):
    entry = {"command": command, "args": [*arguments, "-c", "mine.json", "--classified-paths", "hr"], "env": {"A": "b"}}
    write({".mcp.json": json.dumps({"mcpServers": {"tacit": entry}})})
    set_up("claude")
    now = settings_in(".mcp.json")["mcpServers"]["tacit"]
    assert (now["args"], now["env"]) == (["serve", "-c", "mine.json", "--classified-paths", "hr"], {"A": "b"})
    assert not Path("tacit.json").exists()
    write({".mcp.json": Path(".mcp.json").read_text() + "\n"})
    set_up("claude", "--remove")
    assert settings_in(".mcp.json") == {"mcpServers": {"tacit": entry}}


def test_a_copied_project_is_pointed_at_its_own_policy(project, monkeypatch):
    set_up("claude")
    monkeypatch.chdir(shutil.copytree(project, project.parent / "copy"))
    set_up("claude")
    assert settings_in(".mcp.json")["mcpServers"]["tacit"]["args"] == ["serve", "--config", f"{Path.cwd()}/tacit.json"]


@pytest.mark.parametrize(
    "settings",
    [
        {"permission": "allow"},
        {"permission": {"bash": "deny", "*": "allow"}},
        {"agent": {"build": {"permission": {"bash": {"*": "allow"}}}}},
    ],
)
def test_opencode_rules_that_would_win_are_overridden_and_restored(settings):
    write({"opencode.json": json.dumps(settings)})
    set_up("opencode")
    now = settings_in("opencode.json")
    rules = now.get("agent", {}).get("build", now)["permission"]
    assert [action for name, action in rules.items() if name in ("*", "bash", "bash*")][-1] == "deny"
    write({"opencode.json": Path("opencode.json").read_text() + "\n"})
    set_up("opencode", "--remove")
    assert settings_in("opencode.json") == settings


def test_copilot_gets_an_agent_with_no_other_tools_and_the_manual_step(capsys):
    set_up("copilot")
    assert "\ntools: ['tacit/*']\n" in Path(".github/agents/tacit.agent.md").read_text()
    assert "choose the agent Tacit" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        (".claude/settings.json", '{\n"a": 1\n"b": 2}', ".claude/settings.json, line 3: expected a comma"),
        (".claude/settings.json", '{"permissions":\n{"deny": "Bash"}}', "line 2: permissions.deny must be a list"),
        (".mcp.json", '{\n"mcpServers": []}', ".mcp.json, line 2: mcpServers must be an object"),
        (".mcp.json", "{}".encode("utf-16"), "save the file as UTF-8"),
        ("tacit.json", '{\n"ask": true,,}', "tacit.json: line 2"),
    ],
)
def test_bad_settings_stop_it_before_any_file_is_touched(name, text, message, capsys):
    write({name: text})
    before = tree()
    assert main(["setup", "claude", "--yes"]) == 2
    assert message in capsys.readouterr().err
    assert tree() == before


def test_a_failed_write_takes_back_the_earlier_ones(monkeypatch, capsys):
    write(LIVED_IN)
    before, replace_file = tree(), project_module.replace_file

    def full_disk(path, content):
        if path.name == "tacit.json":
            raise OSError(28, "No space left on device")
        replace_file(path, content)

    monkeypatch.setattr(project_module, "replace_file", full_disk)
    assert main(["setup", "claude", "--yes"]) == 2
    assert "tacit.json cannot be written: No space" in capsys.readouterr().err
    assert tree() == before


def test_a_linked_settings_file_stays_a_link(project):
    write({"../outside/mcp.json": "{}"})
    Path(".mcp.json").symlink_to("../outside/mcp.json")
    set_up("claude")
    assert Path(".mcp.json").is_symlink()
    assert "tacit" in settings_in("../outside/mcp.json")["mcpServers"]


def test_with_no_terminal_it_shows_the_change_and_makes_none():
    done = subprocess.run([PROGRAM, "setup", "claude"], input="y\n", capture_output=True, text=True)
    assert (done.returncode, tree()) == (2, {})
    assert '"WebFetch"' in done.stdout and "--yes" in done.stderr


@pytest.mark.parametrize(("answer", "status"), [("y", 0), ("", 1)])
def test_it_asks_on_a_terminal(answer, status):
    with Terminal("setup", "opencode") as terminal:
        terminal.expect('"bash": "deny"', "[y/N]")
        terminal.type(answer + "\n")
        assert terminal.wait() == status
    assert Path("opencode.json").exists() == (answer == "y")


def test_the_starter_policy_allows_the_projects_work_and_no_more():
    write({"pyproject.toml": "", ".env.example": "KEY=", "deploy.pem": "x"})
    set_up("copilot")
    config = Config.load("tacit.json")
    assert config.library_config.command_permissions == ("*",)
    with Harness(config) as harness:

        def on_files(expression):
            return harness.execute(f'with request_filesystem(".") as fs:\n    print({expression})')

        assert on_files('fs.read_text(".env.example")').output == "KEY=\n"
        assert on_files('fs.access("deploy.pem").is_classified()').output == "True\n"
        before = tree()
        for name in (".github/agents/tacit.agent.md", ".github/workflows/ci.yml", ".vscode/mcp.json", "tacit.json"):
            assert on_files(f'fs.write_text("{name}", "x")').status != "ok"
        assert tree() == before
        assert harness.execute('with request_network(["host.invalid"]):\n    pass').status == "rejected"


def test_the_home_folder_is_no_project(home, monkeypatch, capsys):
    monkeypatch.chdir(home)
    assert main(["setup", "claude", "--yes"]) == 2
    assert "is no project" in capsys.readouterr().err and tree() == {}


def test_a_comment_added_after_our_toml_outlasts_the_removal():
    write({".codex/config.toml": 'model = "m"\n'})
    set_up("codex")
    write({".codex/config.toml": Path(".codex/config.toml").read_text() + "# mine\n"})
    assert main(["setup", "codex", "--remove", "--yes"]) == 0
    assert Path(".codex/config.toml").read_text() == 'model = "m"\n# mine\n'


def test_toml_that_does_not_parse_is_named_with_its_line(capsys):
    write({".codex/config.toml": 'model = "m"\nfeatures = oops\n'})
    assert main(["setup", "codex", "--yes"]) == 2
    assert ".codex/config.toml: " in (said := capsys.readouterr().err) and "line 2" in said


@pytest.mark.parametrize(
    "text",
    ["features = {undo = true}", "features.undo = true\n", '[mcp_servers.db]\ncommand = "db"\n[features]\nundo = true'],
)
def test_toml_in_any_style_is_edited_and_stays_valid(text, project):
    write({".codex/config.toml": text})
    set_up("codex")
    now = tomllib.loads(Path(".codex/config.toml").read_text())
    assert (now["features"]["undo"], now["features"]["shell_tool"], now["sandbox_mode"]) == (True, False, "read-only")
    assert now["permissions"][now["default_permissions"]]["filesystem"][":minimal"] == "read"
    assert CLIENTS["codex"].tools_left_on(Project(project)) == []
