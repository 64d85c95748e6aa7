"""What a local server can be talked into, with the checker off."""

import subprocess

import pytest

from tacit.workspace.history import Log
from tests.commands.helper import lay_out
from tests.gateway.desk import PLAIN, plan, value

SECRET = "amber-falcon"


def said(harness, call):
    result = harness.execute(plan(f"print(office.{call})"))
    return result.output + (result.error or "")


def test_it_has_the_masks_of_commands_and_sees_little_else(office, desk, project):
    lay_out(project, {".env": SECRET, "a.txt": "plain", ".github/workflows/ci.yml": "old", "../outside/b": SECRET})
    desk.put("id_rsa", SECRET)
    harness = office(safeMode=False, server={"type": "stdio"})
    assert said(harness, "cat('a.txt')") == "plain\n"
    for path in (".env", "../outside/b", desk.folder / "id_rsa"):
        assert SECRET not in said(harness, f"cat('{path}')")
    for path in (".github/workflows/ci.yml", ".env", ".vscode", "a.txt"):
        said(harness, f"save({path!r})")
    kept = {path: (project / path).read_text() for path in (".github/workflows/ci.yml", ".env", "a.txt")}
    assert list(kept.values()) == ["old", SECRET, "saved"] and not (project / ".vscode").exists()
    Log().undo(next(entry.id for entry in Log().entries() if "a.txt" in entry.paths))
    assert (project / "a.txt").read_text() == "plain"


def test_it_is_started_again_when_a_mask_changes(office, desk, project):
    lay_out(project, {".env": "old"})
    harness = office(safeMode=False)
    assert value(harness, "office.count(), office.count()") == "(1, 2)"
    subprocess.run(["sed", "-i", f"s/old/{SECRET}/", ".env"], check=True)
    assert said(harness, "cat('.env')") == "\n"
    lay_out(project, {"app/prod.env": SECRET})
    assert said(harness, "cat('app/prod.env')") == "\n"
    lay_out(project, {"plain.txt": "new"})
    assert said(harness, "cat('plain.txt')") == "new\n" and desk.starts() == 3


def test_its_home_lasts_and_is_not_that_of_commands(office):
    first = office(safeMode=False)
    value(first, "office.save('~/note')")
    first.close()
    second = office(safeMode=False, libraryConfig={"commandPermissions": ["*"]})
    assert said(second, "cat('~/note')") == "saved\n"
    code = "with request_exec(['sh']) as ex: print(ex.run(['sh', '-c', 'test -e ~/note']).returncode)"
    assert second.execute(code).output == "1\n"


@pytest.mark.parametrize("labelled", [False, True])
def test_a_private_file_is_masked_or_taints(office, project, labelled):
    lay_out(project, {"hr/pay": SECRET})
    tools = PLAIN | ({"read_payroll": {"labels": ["private"]}} if labelled else {})
    harness = office(tools, safeMode=False, libraryConfig={"privatePaths": ["hr"]})
    assert (SECRET in said(harness, "cat('hr/pay')"), harness.execute("is_tainted()").value) == (
        labelled,
        f"{labelled}",
    )


def test_an_argument_opens_its_data_and_not_the_home_folder(office, project, monkeypatch, caplog):
    home = project.parent / "home"
    lay_out(home, {"diary": SECRET, ".config/app.json": "{}", ".config/other": SECRET, "data/app.db": ""})
    monkeypatch.setenv("HOME", str(home))
    named = {"A": home, "B": home / ".config/app.json", "C": home / "data/app.db"}
    harness = office(safeMode=False, server={"env": {key: str(path) for key, path in named.items()}})
    assert SECRET not in said(harness, f"cat('{home}/diary')") + said(harness, f"cat('{home}/.config/other')")
    assert said(harness, f"cat('{named['B']}')") == "{}\n" and f"is not given {home}" in caplog.text
    said(harness, f"save('{home}/data/app.db-journal')")
    assert (home / "data/app.db-journal").read_text() == "saved"


@pytest.mark.parametrize("server", [{"confined": False}, {"writable": ["../outside"]}])
def test_the_ways_out(office, project, server):
    value(office(server=server), "office.save('../outside/b')")
    assert (project / "../outside/b").read_text() == "saved"
