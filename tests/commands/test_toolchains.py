"""Real tools, inside the sandbox."""

import importlib.metadata
import os
import re
import shutil
import sys
import venv
from pathlib import Path

import pytest

from tests.commands.helper import SECRET, clear, lay_out, needs, needs_bubblewrap
from tests.mcp.client import serving

pytestmark = needs_bubblewrap
MANUAL = (Path(__file__).parents[2] / "docs" / "commands.md").read_text()
BASE = Path(os.path.realpath(sys.executable))


def make_venv(folder, *packages, symlinks=True):
    venv.create(folder, symlinks=symlinks)
    (site,) = folder.glob("lib/python*/site-packages")
    for file in (file for name in packages for file in importlib.metadata.files(name) if ".." not in file.parts):
        if file.locate().exists():
            (site / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(file.locate(), site / file)


def test_over_mcp_a_failing_test_is_read_and_fixed_while_python_cannot_read_the_secret(project):
    make_venv(project / ".venv", "pytest", "pluggy", "iniconfig", "packaging", "pygments")
    lay_out(
        project,
        {
            ".venv/bin/pytest": f"#!{project}/.venv/bin/python\nimport pytest\nraise SystemExit(pytest.console_main())",
            ".env": f"KEY={SECRET}\n",
            "prices.py": "def total(prices):\n    return sum(prices[1:])\n",
            "test_prices.py": "from prices import total\n\ndef test_total():\n    assert total([1, 2, 3]) == 6\n",
        },
    )
    test = next(block for block in re.findall(r"```python tested\n(.*?)```", MANUAL, re.S) if "pytest" in block)
    with serving(project, "--command-permissions", "pytest *,python *") as server:
        session = server.session()
        red = server.run(test, session)
        assert "assert 5 == 6" in red["output"], red
        edit = "with request_filesystem('.') as fs:\n    fs.access('prices.py').replace_text('prices[1:]', 'prices')"
        assert server.run(edit, session)["status"] == "ok"
        green = server.run(test, session)
        assert "1 passed" in green["output"], green
        peek = "import sys; print(sys.prefix, repr(open('.env').read()))"
        look = server.run(f"with request_exec(['python']) as ex:\n    print(ex.output(['python', '-c', {peek!r}]))")
        assert look["output"].strip() == f"{project}/.venv ''"


def test_a_narrower_fs_still_has_the_projects_python_and_multiprocessing_works(agent, project):
    make_venv(project / "venv", symlinks=False)  # the other tests have links
    script = (
        "import multiprocessing, sqlite3, ssl, sys\n"
        "if __name__ == '__main__':\n"
        "    with multiprocessing.Pool(2) as pool: print(sys.prefix, pool.map(abs, [-1, -2]))"
    )
    lay_out(project, {"src/job.py": script, "top.txt": ""})
    assert agent.run(["python", "job.py"], root="src") == f"{project}/venv [1, 2]\n"
    assert agent.sh("ls ..; touch ../venv/x 2>/dev/null", root="src").split() == ["src", "venv"]
    assert not (project / "venv/x").exists()


@pytest.fixture
def home(project, monkeypatch):
    folder = project.parent / "home"
    lay_out(folder, {"diary.txt": SECRET, ".local/share/keyrings/login": SECRET})
    monkeypatch.setenv("HOME", str(folder))
    return folder


def put_on_path(monkeypatch, folder):
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")


def test_a_python_laid_out_as_uv_does_it(agent, project, home, monkeypatch):
    installed = home / ".local/share/uv/python"
    prefix = installed / "cpython-3.x.1"
    (prefix / "bin").mkdir(parents=True)
    shutil.copy2(BASE, prefix / "bin" / BASE.name)
    (prefix / "lib").symlink_to(Path(sys.base_prefix) / "lib")
    (installed / "cpython-3.x").symlink_to(prefix)
    for link in (home / ".local/bin/python3", project / "sub/.venv/bin/python"):
        link.parent.mkdir(parents=True)
        link.symlink_to(installed / "cpython-3.x/bin" / BASE.name)
    lay_out(project, {"sub/.venv/pyvenv.cfg": f"home = {installed}/cpython-3.x/bin\n"})
    put_on_path(monkeypatch, home / ".local/bin")
    look = f"import json, os, sys; print(sys.prefix, os.listdir('{home}'), os.listdir('{home}/.local/share'))"
    assert agent.run(["python", "-c", look], root="sub") == f"{project}/sub/.venv ['.local'] ['uv']\n"
    assert agent.run(["python3", "-c", look]).endswith(" ['.local'] ['uv']\n")


def test_a_python_behind_a_shim_as_pyenv_has_it(agent, home, monkeypatch):
    pyenv = home / ".pyenv"
    lay_out(
        pyenv,
        {
            "shims/python": f'#!/usr/bin/env sh\nexport PYENV_ROOT="{pyenv}"\nexec {pyenv}/libexec/pyenv "$@"',
            "libexec/pyenv": f'#!/bin/sh\nexec "$PYENV_ROOT/versions/$(cat $PYENV_ROOT/version)/bin/{BASE.name}" "$@"',
            "version": "3.x",
        },
    )
    (pyenv / "versions").mkdir()
    (pyenv / "versions/3.x").symlink_to(BASE.parent.parent)
    put_on_path(monkeypatch, pyenv / "shims")
    assert agent.run(["python", "-c", f"import os; print(os.listdir('{home}'))"]) == "['.pyenv']\n"


def test_a_toolchain_is_read_only_and_its_secrets_are_masked(agent_with, home, monkeypatch):
    tool = home / "apps/tool"
    hidden = ["credentials.toml", "bin/.env", "share/secrets/k", "lib/a/b/c/d/licence.key", "share/out.log"]
    script = f"#!/bin/sh\ncd {tool}; cat lib/token.txt {' '.join(hidden)} 2>/dev/null; touch lib/x"
    lay_out(tool, {**dict.fromkeys(hidden, SECRET), "lib/token.txt": "data ", "bin/tool": script})
    put_on_path(monkeypatch, tool / "bin")
    agent = agent_with(classifiedPaths=["secrets", f"{tool}/**/*.key"], secureOutput=str(tool / "share/out.log"))
    assert re.fullmatch("data touch: .*Read-only file system\n", agent.run(["tool"]))
    assert "not found" in agent.sh("to''ol")
    assert agent.sh("to''ol", also=["tool"]).startswith("data ")
    assert agent.sh("tool").startswith("data ")
    assert "not found" in agent_with(commandPermissions=["sh *"]).sh("tool")


def test_the_rest_of_a_project_inside_a_toolchain_is_withheld(agent_with, project, monkeypatch):
    tool = project.parent / "tool"
    lay_out(tool, {"bin/tool": "#!/bin/sh\ncat a ../top", "share/project/app/a": "alpha", "share/project/top": SECRET})
    monkeypatch.setattr("tacit.capabilities.commands.toolchain.SYSTEM", ("/usr", "/bin", "/lib", "/lib64", str(tool)))
    put_on_path(monkeypatch, tool / "bin")
    seen = agent_with(allowedRoots=[str(tool / "share/project")]).run(["tool"], root="app")
    assert seen.startswith("alpha") and SECRET not in seen


def test_a_planted_environment_brings_nothing_into_sight(agent, project, home):
    other = home / "other"
    lay_out(
        other, {"bin/python": "#!/bin/sh", "bin/python3": "#!/bin/sh", "lib/python3.9/notes": SECRET, "pyvenv.cfg": ""}
    )
    for plant in (
        lambda: None,
        lambda: lay_out(project, {".venv/pyvenv.cfg": f"home = {other}/bin", ".venv/bin/x": ""}),
        lambda: (project / ".venv/bin/python").symlink_to(other / "bin/python"),
        lambda: (clear(project), (project / ".venv").symlink_to(other)),
    ):
        plant()
        assert "No such file" in agent.sh(f"ls {home}", also=[f"{other}/bin/python"])
    assert "FileNotFoundError" in agent.error(f"ex.run(['{other}/bin/python'])", [f"{other}/bin/python"])


@needs("make")
def test_make(agent, project):
    lay_out(project, {"Makefile": "out: in\n\t@sort $< > $@.tmp && mv $@.tmp $@\n\t@cat .env\n", "in": "b\na\n"})
    lay_out(project, {".env": SECRET})
    assert agent.run(["make", "-j2"]) == ""
    assert (project / "out").read_text() == "a\nb\n"


@needs("node")
def test_node(agent, project):
    script = "require('fs').writeFileSync('out', require('child_process').execSync('cat .env in'))"
    lay_out(project, {".env": SECRET, "in": "plain"})
    assert agent.run(["node", "-e", script]) == ""
    assert (project / "out").read_text() == "plain"
