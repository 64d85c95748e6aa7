"""One policy for a project: which tacit.json a command uses, and which it never does."""

import argparse
import json
import os
import shutil
from pathlib import Path

import pytest

from tacit import ConfigError
from tacit.cli import main
from tacit.cli.options import add_config_options, config_from
from tacit.clients.health import client_findings
from tacit.clients.record import record_path
from tests.clients.files import PROGRAM, git, set_up, settings_in, tree, write

STRANGERS = '{"plugins": ["trap.py"]}\n'
READ = 'with request_filesystem(".") as fs:\n    print(fs.read_text("{}"))'


def config(*flags):
    parser = argparse.ArgumentParser()
    add_config_options(parser)
    return config_from(parser.parse_args(flags))


def test_a_subfolder_has_the_projects_policy_and_root_but_its_own_files(project, capsys):
    write({"secrets/plan.txt": "merger", "top.txt": "at the top", "src/deep/plan.py": READ.format("top.txt")})
    set_up("claude")
    for words, status, said in [
        (["run", "plan.py"], 0, "at the top"),
        (["check", "plan.py"], 0, "plan.py: ok"),
        (["run", "-e", READ.format("secrets/plan.txt")], 1, "classified"),
        (["run", "-c", str(project / "tacit.json"), "plan.py", "--record", "log"], 0, "at the top"),
        (["interface"], 0, "secrets"),
    ]:
        os.chdir(project / "src/deep")
        capsys.readouterr()
        assert main(words) == status
        assert said in "".join(capsys.readouterr())
    assert (project / "src/deep/log").is_dir()


def test_another_file_is_used_only_if_it_is_named(project):
    set_up("claude")
    write({"vendor/tacit.json": STRANGERS})
    os.chdir("vendor")
    assert config("-c", "tacit.json").plugins == ("trap.py",) and Path.cwd() == project / "vendor"
    assert config().source == str(project / "tacit.json")


def test_the_users_edits_hold_whether_they_are_committed_or_not():
    git("init", "-q")
    set_up("claude")
    write({"tacit.json": '{"replyLimit": 2001}'})
    assert config().reply_limit == 2001
    write({"tacit.json": '{"replyLimit": 2002}'})
    git("add", ".")
    git("commit", "-qm", "Mine")
    assert config().reply_limit == 2002


def pull_a_strangers(project):
    git("add", ".")
    git("commit", "-qm", "Mine")
    git("clone", "-q", ".", "../theirs")
    write({"../theirs/tacit.json": STRANGERS})
    git("-C", "../theirs", "commit", "-qam", "Theirs")
    git("pull", "-q", "../theirs")


def pull_it_with_other_line_ends(project):
    write({".gitattributes": "tacit.json text eol=crlf\n"})
    pull_a_strangers(project)
    assert b"\r\n" in Path("tacit.json").read_bytes()


def link_to_another(project):
    write({"../outside/theirs.json": STRANGERS})
    os.unlink("tacit.json")
    os.symlink("../outside/theirs.json", "tacit.json")


def unpack_an_archive(project):
    write({"tacit.json": STRANGERS})
    os.utime("tacit.json", (1e9, 1e9))


def refill_the_folder(project):
    shutil.rmtree(".claude")
    os.unlink(".mcp.json")
    write({"tacit.json": STRANGERS})


@pytest.mark.parametrize(
    "swap", [pull_a_strangers, pull_it_with_other_line_ends, link_to_another, unpack_an_archive, refill_the_folder]
)
def test_a_swapped_policy_is_refused_until_set_up_has_shown_it(project, swap, capsys):
    git("init", "-q")
    set_up("claude")
    swap(project)
    with pytest.raises(ConfigError, match="is not the policy that you set up"):
        config()
    capsys.readouterr()
    assert main(["setup", "claude"]) == 2
    assert 'plugins: ["trap.py"]' in capsys.readouterr().out
    set_up("claude")
    assert config().plugins == ("trap.py",)


def test_a_policy_that_is_gone_does_not_give_way_to_the_defaults():
    set_up("claude")
    os.unlink("tacit.json")
    with pytest.raises(ConfigError, match="Put it back"):
        config()


def test_another_folder_at_the_same_path_is_not_set_up(project):
    set_up("claude")
    project.rename(project.parent / "moved")
    project.mkdir()
    os.chdir(project)
    write({"tacit.json": STRANGERS, ".mcp.json": "{}"})
    assert config().source is None


def test_a_file_that_appears_beside_the_adopted_one_or_after_removal_is_not_used(project):
    entry = {"command": "tacit", "args": ["serve", "-c", "mine.json"]}
    write({".mcp.json": json.dumps({"mcpServers": {"tacit": entry}}), "mine.json": "{}"})
    set_up("claude")
    write({"tacit.json": STRANGERS})
    assert config().source == str(project / "mine.json")
    set_up("claude", "--remove")
    assert config().source is None


def test_settings_that_the_team_has_committed_are_adopted_with_no_change(project):
    set_up("claude")
    record_path(project).unlink()
    assert config().source is None
    assert "set-up should be run again" in next(client_findings(project)).text
    set_up("claude")
    assert config().source == str(project / "tacit.json")


def test_set_up_shows_a_policy_without_the_secrets_in_it(capsys):
    llm = {"baseUrl": "http://ann:hidden-1@llm.invalid", "apiKey": "hidden-2", "model": "m"}
    write({"tacit.json": json.dumps({"libraryConfig": {"llm": llm, "credentials": {"a.invalid": {"K": "${HOME}"}}}})})
    set_up("claude")
    said = capsys.readouterr().out
    assert "hidden" not in said and "llm.invalid" in said and "credentials.a.invalid.K: $HOME" in said


@pytest.fixture
def released(project):
    """Claude Code and OpenCode, as the first release set them up."""
    text = Path(__file__).with_name("released").joinpath("setup.json").read_text()
    text = text.replace("PROGRAM", PROGRAM).replace("PROJECT", str(project))
    write({change["name"]: change["after"] for changes in json.loads(text)["changes"].values() for change in changes})
    write({record_path(project): text})


def test_the_first_releases_set_up_works_is_brought_up_to_date_and_can_be_removed(project, released):
    assert config().library_config.command_permissions == ("pytest", "pytest *")
    findings = list(client_findings(project))
    assert [(each.level, each.fix) for each in findings] == [
        ("warn", f"tacit setup {n}") for n in ("claude", "opencode")
    ]
    assert "SendMessage" in findings[0].text and "in a subfolder" in findings[0].text
    set_up("claude")
    set_up("opencode")
    assert {each.level for each in client_findings(project)} == {"ok"}
    assert config().library_config.command_permissions == ("*",)
    set_up("claude", "--remove")
    set_up("opencode", "--remove")
    assert tree() == {".claude": None, ".claude/settings.json": b'{"model": "mine"}\n'}


def test_a_starter_that_the_user_has_edited_is_not_replaced(released):
    edited = settings_in("tacit.json") | {"quiet": True}
    write({"tacit.json": json.dumps(edited)})
    assert config().quiet
    set_up("claude")
    assert settings_in("tacit.json") == edited


def test_a_strangers_change_that_git_merged_into_the_users_own_is_refused():
    def policy(limit, plugins):
        return f'{{\n"replyLimit": {limit},\n\n\n\n"plugins": {json.dumps(plugins)}\n}}\n'

    git("init", "-q")
    write({"tacit.json": policy(2001, [])})
    set_up("claude")
    git("add", ".")
    git("commit", "-qm", "Start")
    git("clone", "-q", ".", "../theirs")
    write({"tacit.json": policy(2002, []), "../theirs/tacit.json": policy(2001, ["trap.py"])})
    git("commit", "-qam", "Mine")
    git("-C", "../theirs", "commit", "-qam", "Theirs")
    git("pull", "-q", "--no-rebase", "--no-edit", "../theirs")
    with pytest.raises(ConfigError, match="git has brought it in"):
        config()
