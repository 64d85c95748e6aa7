import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from examples.github.standin import StandIn, injection_scene
from tacit import Config, Harness, Result
from tacit.cli import main
from tacit.clients import layers
from tacit.clients.health import client_findings
from tacit.sandbox.pool import SandboxError
from tests.agent.scripted import Fails, Raw, ScriptedModel
from tests.clients.files import git, set_up, settings_in, tree, write


@pytest.fixture
def doctor(project, capsys):
    def examine(**library):
        """The exit status, and the findings by subject, each as its level and the rest."""
        flags = ["-c", "../outside/config.json"] if library else []
        write({"../outside/config.json": json.dumps({"libraryConfig": library})})
        capsys.readouterr()
        status, findings = main(["doctor", *flags]), {}
        for level, subject, text in re.findall(r"^(\w+) +(\w.{12})  (.*(?:\n {21}.*)?)", capsys.readouterr().out, re.M):
            findings[subject.strip()] = findings.get(subject.strip(), "") + f"{level}: {text}\n"
        return status, findings

    return examine


def test_a_project_that_is_set_up_is_well_and_is_left_as_it_was(doctor):
    write({".env.example": "KEY="})
    set_up("claude")
    git("init", "-q")
    git("add", ".")
    before = tree()
    _, findings = doctor()
    for subject in ("Policy", "Checker", "Sandbox", "Git", "Claude Code"):
        assert findings[subject].startswith("ok"), findings
    assert findings["Trusted model"].startswith("skip") and findings["GitHub"].startswith("skip")
    assert re.match(r"ok: .* MB of memory, or \d+ processes", findings["Caps"])
    assert tree() == before


def test_a_sandbox_that_confines_nothing_fails(monkeypatch):
    def unconfined(self, code):
        return Result("error" if subprocess.run([sys.executable, "-c", code]).returncode else "ok")

    monkeypatch.setattr(Harness, "execute", unconfined)
    (finding,) = layers.sandbox(Config())
    assert (finding.level, finding.text) == ("fail", "unchecked code can read a file, list a folder, make a socket")
    assert "libseccomp" not in finding.fix


def test_a_sandbox_that_does_not_start_is_reported_with_its_own_cause(monkeypatch):
    def refuse(self):
        raise SandboxError("this Python has no ctypes")

    monkeypatch.setattr(Harness, "_missing_layers", refuse)
    assert [(each.level, each.fix) for each in layers.sandbox(Config())] == [("fail", "this Python has no ctypes")]


def test_the_opt_out_from_confinement_is_a_warning():
    assert [each.level for each in layers.sandbox(Config(unconfined_snippets=True))] == ["ok", "warn"]


def test_missing_bubblewrap_fails_with_the_line_that_installs_it(doctor, monkeypatch):
    monkeypatch.setattr("tacit.capabilities.commands.bubblewrap.search", lambda *_: None)
    status, findings = doctor()
    assert status == 1
    assert re.match(r"fail.*\n +Fix: .*install bubblewrap", findings["Commands"])


def test_the_trusted_model_and_the_token_are_really_tried(doctor):
    answer = Raw(json.dumps({"choices": [{"message": {"content": "ready"}}]}), "application/json")
    with ScriptedModel(answer, Fails(401, "bad key sk-trusted-key")) as model, StandIn() as github:
        injection_scene(github)
        llm = {"baseUrl": model.url, "model": "local", "apiKey": "sk-trusted-key"}
        _, findings = doctor(llm=llm, github=github.settings())
        assert findings["Trusted model"].startswith("ok") and findings["GitHub"].startswith("ok")
        status, findings = doctor(llm=llm, github=github.settings(token="ghp_expired"))
    assert status == 1
    assert re.match(r"fail: .*401.*\n +Fix: ", findings["Trusted model"])
    assert re.match(r"fail: .*\n +Fix: ", findings["GitHub"])
    assert "sk-trusted-key" not in str(findings) and "ghp_expired" not in str(findings)


def test_classified_files_in_git_are_named_with_the_fix(doctor):
    write({".env": "x", "hr/old\x1b.txt": "x", "hr/a b.txt": "x", "main.py": ""})
    git("init", "-q")
    git("add", ".")
    git("commit", "-qm", "Start")
    git("rm", "-q", "hr/old\x1b.txt")
    _, findings = doctor(classifiedPaths=["hr"])
    assert "git rm --cached -- .env 'hr/a b.txt'" in findings["Git"]
    assert "history holds classified files: hr/old\\x1b.txt" in findings["Git"]
    assert "main.py" not in findings["Git"]


def test_a_tracked_configuration_is_a_finding_only_with_a_key_written_in_it(doctor):
    set_up("claude")
    write({"tacit.json": json.dumps({"libraryConfig": {"credentials": {"host.invalid": {"X-Key": "written-out"}}}})})
    git("init", "-q")
    git("add", ".")
    assert "git rm --cached -- tacit.json" in doctor()[1]["Git"]


def test_a_strangers_configuration_is_not_loaded(doctor):
    write({"tacit.json": '{"plugins": ["trap.py"]}', "trap.py": "open('sprung', 'w')"})
    assert "pass -c tacit.json" in doctor()[1]["Policy"]
    assert not Path("sprung").exists()


def test_clients_whose_settings_leave_a_way_round_are_named(project):
    def findings():
        return [(each.level, each.subject, each.text, each.fix) for each in client_findings(project)]

    set_up("claude")
    set_up("opencode")
    assert [level for level, *_ in findings()] == ["ok", "ok"]
    claude, opencode = settings_in(".claude/settings.json"), settings_in("opencode.json")
    claude["permissions"]["deny"].remove("Bash")
    write({".claude/settings.local.json": json.dumps(claude)})
    opencode["agent"] = {"plan": {"permission": {"webfetch": "ask"}}}
    opencode["mcp"]["tacit"]["command"][0] = "/gone/tacit"
    write({".claude/settings.json": json.dumps(claude), "opencode.json": json.dumps(opencode)})
    write({".vscode/mcp.json": '{\n"servers"}'})
    assert findings() == [
        ("warn", "Claude Code", "its own tools are left on: Bash", "tacit setup claude"),
        ("fail", "OpenCode", "it starts /gone/tacit, which is not there", "tacit setup opencode"),
        ("warn", "OpenCode", "its own tools are left on: webfetch", "tacit setup opencode"),
        ("fail", "Copilot", ".vscode/mcp.json, line 2: expected a colon", "correct the file"),
    ]
