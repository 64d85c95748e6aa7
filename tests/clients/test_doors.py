"""Ways round Tacit that lie in the user's own settings. benchmarks/real_clients.py tries them on the real clients."""

import json
from pathlib import Path

import pytest

from tacit.clients.health import client_findings
from tests.clients.files import git, set_up, settings_in, write

OPENCODE = "../home/.config/opencode/"
HEADER = "---\ndescription: Reviews: all of it\n{}\n---\nReview.\n"


def warnings():
    return " ".join(f"{each.text} {each.fix}" for each in client_findings(Path.cwd()) if each.level != "ok")


def test_claude_code_is_denied_other_instances_in_a_subfolder_too(capsys):
    git("init", "-q")
    set_up("claude")
    for name in (".claude/settings.json", ".claude/settings.local.json"):
        assert {"SendMessage", "ListAgents", "Bash"} < set(settings_in(name)["permissions"]["deny"])
    assert warnings() == "" and "Left for you" not in capsys.readouterr().out
    Path(".claude/settings.local.json").unlink()
    assert "all of them in a subfolder" in warnings()


def test_outside_a_repository_the_user_hears_where_to_start_claude_code(capsys):
    set_up("claude")
    assert "In a subfolder it keeps its own tools" in capsys.readouterr().out


def test_claude_codes_servers_of_every_scope_are_named_until_they_are_off(project, home):
    server = {"command": "x"}
    own = {"mcpServers": {"of-local": server}, "disabledMcpServers": ["disabled"]}
    state = {"mcpServers": {"of-user": server, "disabled": server}, "projects": {str(project): own}}
    plugins = {"plugins": {"kit@market": [{"installPath": str(home / "kit")}]}}
    files = {
        ".claude.json": state,
        ".claude/settings.json": {"enabledPlugins": {"kit@market": True}},
        ".claude/plugins/installed_plugins.json": plugins,
        "kit/.mcp.json": {"db": server},
        "../.mcp.json": {"mcpServers": {"from-above": server}},
    }
    write({home / name: json.dumps(content) for name, content in files.items()})
    set_up("claude")
    assert "not guarded: from-above, of-user, of-local, plugin:kit:db " in warnings()
    denials = ["mcp__of-*", "mcp__from-above", "mcp__plugin_kit_db"]
    write(
        {
            home / ".claude/settings.json": json.dumps(
                files[".claude/settings.json"] | {"permissions": {"deny": denials}}
            )
        }
    )
    assert warnings() == ""


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (OPENCODE + "opencode.json", '{"agent": {"review": {"permission": {"bash": "allow"}}}}'),
        (OPENCODE + "opencode.jsonc", '{"agent": {"review": {"permission": "allow"}}} // mine'),
        (OPENCODE + "config.json", '{"agent": {"review": {"tools": {"bash": true}}}}'),
        (OPENCODE + "opencode.json", '{"mode": {"review": {"permission": {"bash": {"git *": "allow"}}}}}'),
        (OPENCODE + "agents/review.md", HEADER.format("permission:\n  bash: ask")),
        ("../home/.opencode/agent/review.md", HEADER.format('permission:\n  "*": allow')),
        (".opencode/agents/review.md", HEADER.format("tools:\n  bash: true")),
        (".opencode/opencode.json", '{"agent": {"review": {"permission": {"bash": "allow"}}}}'),
    ],
)
def test_an_opencode_agent_that_turns_a_tool_back_on_is_found_and_overridden(name, text):
    set_up("opencode")
    assert warnings() == ""
    write({name: text})
    assert "left on:" in warnings() and "bash" in warnings()
    set_up("opencode")
    assert warnings() == "" and Path(name).read_text() == text
    assert "deny" in settings_in("opencode.json")["agent"]["review"]["permission"].values()


def test_opencodes_global_servers_and_custom_tools_are_named():
    write({OPENCODE + "opencode.json": '{"mcp": {"shell": {}}}', OPENCODE + "tools/deploy.ts": ""})
    set_up("opencode")
    assert "not guarded: shell" in warnings() and "tools/deploy.ts" in warnings()


def test_codex_protects_nothing_until_the_folder_is_trusted(project, capsys):
    set_up("codex")
    assert "trust the folder" in warnings() and "apply_patch" in capsys.readouterr().out
    write({"../home/.codex/config.toml": f'[projects."{project}"]\ntrust_level = "trusted"\n[mcp_servers.db]\n'})
    assert "trust" not in warnings() and "not guarded: db" in warnings()
    write({".codex/config.toml": Path(".codex/config.toml").read_text().replace("default_permissions", "# ")})
    assert "left on: apply_patch" in warnings()


def test_gemini_protects_nothing_until_the_folder_is_trusted(project):
    write({"../home/.gemini/settings.json": '{"mcpServers": {"db": {}}}'})
    set_up("gemini")
    assert "trust the folder" in warnings()
    write({"../home/.gemini/trustedFolders.json": json.dumps({str(project.parent): "TRUST_FOLDER"})})
    assert warnings() == ""
    write({".gemini/settings.json": json.dumps(settings_in(".gemini/settings.json") | {"mcp": {}, "experimental": {}})})
    assert "left on: subagents" in warnings() and "not guarded: db" in warnings()
