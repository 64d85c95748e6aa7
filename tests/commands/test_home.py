"""The project's home, the user's settings and caches, and what stands in for a secret."""

import pytest

from tacit.capabilities.commands import bubblewrap, tool_settings
from tests.commands.helper import SECRET, lay_out, needs_bubblewrap

pytestmark = needs_bubblewrap


def test_the_home_lasts_but_not_what_is_written_there_under_taint(agent_with, project):
    lay_out(project, {"hr/pay": "100", "src/a": ""})
    agent, other = agent_with(privatePaths=["hr"]), agent_with(privatePaths=["hr"])
    agent.sh("mkdir -p ~/.cache/tool; echo built > ~/.cache/tool/x; sleep 0.02", root="src")
    script = "read pay; echo $pay > ~/.cache/tool/y; mkdir ~/$pay; echo done; sleep 100"
    job = int(agent.printed(f"print(ex.start(['sh', '-c', {script!r}]).id)", root="src"))
    agent.job(job, "job.send(fs.read_text('hr/pay') + '\\n'); job.wait_for('done')")
    assert "100" not in other.sh("ls ~; cat ~/.cache/tool/y", root="src")
    agent.job(job, "job.stop()")
    assert agent.sh("cp hr/pay ~/copy && cat ~/copy") == "100"
    assert other.sh("cd; find . -mindepth 1; cat .cache/tool/x", root="src").split() == [
        *("./.cache", "./.cache/tool", "./.cache/tool/x", "built"),
    ]


def test_the_users_settings_come_without_their_tokens_and_their_caches_are_not_written(agent, project, monkeypatch):
    home = project.parent / "home"
    mirror = f"<mirrors><mirror><url>https://a:{SECRET}@maven.test/</url></mirror></mirrors>"
    files = {
        ".npmrc": f"@corp:registry=https://npm.test/\n//npm.test/:_authToken={SECRET}\n",
        ".config/pip/pip.conf": f"[global]\nindex-url = https://a:{SECRET}@pip.test/simple\n",
        ".cargo/config.toml": f'[registries.corp]\nindex = "sparse+https://cargo.test/"\ntoken = "{SECRET}"\n',
        ".m2/settings.xml": f"<settings xmlns='x'>{mirror}<servers><password>{SECRET}</password></servers></settings>",
        ".cargo/registry/cache/users.crate": "",
    }
    lay_out(home, files)
    monkeypatch.setenv("HOME", str(home))
    for name in ("CARGO_HOME", "XDG_CONFIG_HOME", "PIP_CONFIG_FILE", "NPM_CONFIG_USERCONFIG"):
        monkeypatch.delenv(name, raising=False)
    tools = ["npm", "pip", "cargo", "mvn"]
    seen = agent.sh("cat $npm_config_globalconfig $PIP_CONFIG_FILE /.cargo/config.toml ~/.m2/settings.xml", also=tools)
    assert all(f"https://{name}.test/" in seen for name in ("npm", "pip", "cargo", "maven")) and SECRET not in seen
    agent.sh("cd ~/.cargo/registry; mkdir -p cache; touch cache/own.crate", also=tools, hosts=[])
    shown = ["users.crate"] * bubblewrap.has_overlays(bubblewrap.find([]))
    assert agent.sh("ls ~/.cargo/registry/cache", also=tools).split() == ["own.crate", *shown]
    assert [path.name for path in (home / ".cargo/registry/cache").iterdir()] == ["users.crate"]


@pytest.mark.parametrize(
    ("line", "kept"),
    [
        ("registry = 'https://me:pw@a.test/npm/?key=1' ; mine", "registry=https://a.test/npm/\n"),
        ("registry=https://me:p/w@a.test/", ""),
        ("registry=https://a.test/9zXq2Lm8Tt41KkPb07/me/", ""),
        ("registry=https://a.test/${TOKEN}/", ""),
        (
            "@a:registry=https://a.test/api/v4/projects/12/packages/npm/",
            "@a:registry=https://a.test/api/v4/projects/12/packages/npm/\n",
        ),
        ("legacy-peer-deps=true\r", "legacy-peer-deps=true\n"),
        ("_auth=true\n_password=a\nkey=b\n# registry=c", ""),
    ],
)
def test_the_lines_of_an_npmrc_that_are_kept(line, kept):
    assert tool_settings.npm_settings(line) == kept


def test_stand_ins_and_the_note_after_a_failure(agent_with, project):
    files = dict.fromkeys([".env", "api/prod.env", "api/.env", "api/.env.dist", "secrets/k"], SECRET)
    examples = {".env.example": "A\n", "api/prod.example.env": "B\n", ".npmrc": f"registry=C\n_authToken={SECRET}"}
    lay_out(project, files | examples)
    agent = agent_with(classifiedPaths=["secrets", "*.dist"])
    assert agent.sh("cat .env api/prod.env api/.env .npmrc") == "A\nB\nregistry=C\n"

    def notes(script):
        return "".join(agent.execute(f"ex.run(['sh', '-c', {script!r}])").notes)

    assert notes("cat .env") == notes("ls -a; false") == ""
    assert ": .env (it saw .env.example instead), secrets (it saw it empty)." in notes("cat .env secrets/k")


def test_a_store_that_the_project_records_keeps_the_users_path(agent, project, monkeypatch):
    monkeypatch.setenv("HOME", str(home := project.parent / "home"))
    store = "cd -P $YARN_GLOBAL_FOLDER"
    agent.sh(f"{store}; touch own.zip", also=["yarn"])
    assert agent.sh(f"{store}; pwd; ls", also=["yarn"]) == f"{home}/.yarn/berry\nown.zip\n" and not home.exists()


def test_a_cache_that_takes_no_overlay_is_left_out(agent, project, monkeypatch):
    (cargo := project.parent / "cargo").mkdir()
    (cargo / "registry").symlink_to("/proc/sys")
    monkeypatch.setenv("CARGO_HOME", str(cargo))
    assert agent.sh("ls ~/.cargo/registry", also=["cargo"]) == ""
