"""What is labelled with no configuration."""

import json
import re
from pathlib import Path

import pytest

from tacit.workspace.defaults import DEFAULTS
from tacit.workspace.patterns import CLASSIFIED, PROTECTED
from tacit.workspace.tokens import could_hold_token
from tacit.workspace.tracked import tracked_matches
from tests.files.helper import commit, git, lay_out, policy_with

SECRETS = """.git-credentials .envrc prod.env .env-prod .env_local id_rsa keys/id_ed25519_work a.p12 server.KEY a.pem
terraform.tfstate terraform.tfstate.backup prod.auto.tfvars .dev.vars credentials.json .pgpass .htpasswd release.jks
client_secret_1.json config/secrets.yml .streamlit/secrets.toml a/.cargo/credentials prod.env.bak id_rsa~
.env.example.local a/auth/rclone.conf .id_rsa.swp #a.pem# target/classes/.env .mcp.json .svn/pristine/a"""
SELF_RUNNING = """.husky/pre-commit .pre-commit-config.yaml lefthook.yml .envrc .devcontainer/devcontainer.json
a.code-workspace sub/CLAUDE.md CLAUDE.local.md AGENTS.md GEMINI.md .cursorrules .clinerules/a.md .gitlab-ci.yml
.github/copilot-instructions.md .github/workflows/a.yml sub/.gitea/workflows/a.yml Jenkinsfile mise.toml .circleci/a"""
PLAIN = """secrets.py src/credentials.ts src/secrets/a.py src/credentials/a.go env.md keyboard.key.js id_rsa.pub
id_rsa_test.go public.pem jwt.pub.pem cacert.pem example.env .env-example vite.env.ts a.crt a.py.bak package.json
libc.so.6 .env.example .env.local.sample locales/en/auth.json
.github/ISSUE_TEMPLATE/bug.md workflows/a.yml agents.py .claude/worktrees/fix/a.py"""


def test_usual_names(project):
    policy = policy_with()
    copies = [".env copy", "credentials (1).json", "a - Copy (2).pem.bak", "prod.env.2026-01-02", "a.key.1", ".env2"]
    assert [name for name in SECRETS.split() + copies if not policy.is_classified(f"{project}/{name}")] == []
    assert [name for name in SELF_RUNNING.split() if not policy.is_protected(f"{project}/{name}")] == []
    assert [name for name in PLAIN.split() if policy.labels(f"{project}/{name}")] == []


def test_the_manual_lists_the_table():
    rows = re.findall(
        r"(?m)^\| ([^|`]+) \| ([^|]+) \| (`.*`) \|$", (Path(__file__).parents[2] / "docs/labels.md").read_text()
    )
    listed = [
        (reason, "classified" in kind.split(", "), "protected" in kind, text.replace("`", ""))
        for reason, kind, text in rows
    ]
    assert listed == [(r, bool(labels & CLASSIFIED), bool(labels & PROTECTED), text) for labels, r, text in DEFAULTS]


def test_stock_patterns_stay_out_of_dependencies_and_certificates(project):
    policy = policy_with(classifiedPaths=["secrets", "*.pem", "*.mine"], protectedPaths=[".github"])
    theirs = ["node_modules/a/.env", "node_modules/a/.github/b", "venv/lib/site-packages/a/secrets/b.pem"]
    assert not any(policy.labels(f"{project}/{name}") for name in theirs)
    assert all(policy.tracked_labels(f"{project}/{name}") and policy.repository_labels(name) for name in theirs)
    assert not policy.labels("/etc/ssl/certs/Root.pem")
    for name in ("node_modules/a.mine", "secrets/node_modules/a", "/etc/ssl/private/a.key"):
        assert policy.is_classified(str(project / name))
    inside = project / "node_modules/mine"
    inside.mkdir(parents=True)
    assert policy_with(allowedRoots=[str(inside)]).is_classified(f"{inside}/.env")


def test_a_tracked_file_is_never_exempt_even_once_the_agent_untracks_it(project, agent_with):
    commit(project, {"node_modules/ours/.env": "secret", "node_modules/ours/AGENTS.md": "", "tests/a.pem": ""})
    lay_out(project, {"node_modules/theirs/.env": "sample", "app/.env": "secret"})
    agent = agent_with()
    agent.denies("fs.read_text('node_modules/ours/.env')", "fs.write_text('node_modules/ours/AGENTS.md', 'x')")
    agent.denies("fs.access('app').rename('node_modules/app')", "fs.access('node_modules/theirs').rename('theirs')")
    assert agent.value("fs.read_text('node_modules/theirs/.env')") == "sample"
    assert tracked_matches(policy_with()) == ["node_modules/ours/.env", "tests/a.pem"]
    git("rm", "-rq", "--cached", "node_modules")
    agent_with().denies("fs.read_text('node_modules/ours/.env')")


@pytest.mark.parametrize(
    "text",
    [
        *('{"env": {"A": "b"}}', '{"terminal.integrated.env.linux": {"A": "b"}}', '{"x.apiKey": "abc"}', "[a.env]"),
        *("url = https://sam:pw@example.com/a", "extraheader = AUTHORIZATION: basic abc", '<env name="A" value="b"/>'),
        *("\"Bash(curl -H 'X: Bearer abc')\"", '["--token", "abc"]', '"https://a/b?api_key=c"', "npmAuthToken: abc"),
        *('{"a": "0f3c9a7e51b24d68a0f3c9a7e51b"}', '{"mcpServers": {}}', '["sk-Ab3-cD4_efgh-ijkl-mnop"]'),
    ],
)
def test_settings_that_could_hold_a_token(text):
    assert could_hold_token("settings.json", text.encode()) and could_hold_token("settings.json", text.encode("utf-16"))


def test_settings_are_hidden_only_while_they_could_hold_a_token(project, agent_with):
    harmless = {"permissions": {"deny": ["Bash"], "allow": ["mcp__tacit"]}, "editor.tokenColorCustomizations": {"a": 1}}
    files = {".claude/settings.json": json.dumps(harmless), ".claude/commands/a.md": "token: abc"}
    files |= {".yarnrc.yml": "npmAuthToken: ${NPM_TOKEN}", ".vscode/launch.json": '{"env": {"A": "SECRET"}}'}
    lay_out(project, files)
    agent = agent_with()
    assert agent.errors(*(f"fs.read_text({name!r})" for name in files)) == ["done"] * 3 + ["PermissionError"]
    lay_out(project, {".claude/settings.json": '{"env": {"A": "SECRET"}}'})
    agent.denies("fs.read_text('.claude/settings.json')", "fs.access('.vscode/launch.json').copy('a')", saying="token")
    assert agent.value("fs.grep_recursive('.', 'SECRET')") == []
    assert "SECRET" in agent_with(classifiedPaths=["!.vscode"]).value("fs.read_text('.vscode/launch.json')")


def test_a_repository_shows_no_token_and_no_old_file(project, agent):
    commit(project, {".env": "SECRET"})
    assert agent.value("'[core]' in fs.read_text('.git/config'), fs.read_text('.git/HEAD')[:4]") == (True, "ref:")
    git("remote", "add", "origin", "https://sam:SECRET@example.com/a")
    git("clone", "-q", "--bare", ".", "mirror")
    hidden = [".git/config", ".git/index", ".git/logs/HEAD", ".git/modules/a/config", ".git/lfs/objects/a"]
    agent.denies(*(f"fs.read_bytes({name!r})" for name in hidden), saying="classified")
    agent.denies("fs.access('.git/objects').iterdir()", "fs.find('mirror/objects')", "fs.access('mirror').rename('m')")


def test_the_home_folder_is_a_root_only_by_name(project, agent_with, monkeypatch):
    for home in (project, project / "sam"):
        monkeypatch.setenv("HOME", str(home))
        agent = agent_with()
        agent.answer = "once"
        assert "allowedRoots" in agent.execute("1").error and not agent.questions
    assert agent_with(allowedRoots=[str(project)]).value("fs.write_text('a', 'b')") == 1


def test_settings_with_a_token_move_only_to_where_they_stay_hidden(project, agent):
    lay_out(project, {"app/.bundle/config": "token: SECRET"})
    agent.denies("fs.access('app/.bundle').rename('app/open')", saying="classified")
    assert agent.errors("fs.access('app').rename('web')", "fs.read_text('web/.bundle/config')") == [
        "done",
        "PermissionError",
    ]
