"""What set-up offers: to exempt tracked files that only look like secrets, and to open the project's registries."""

import os
from pathlib import Path

import pytest

from tacit import Config, Harness
from tacit.cli import main
from tacit.clients.registries import registries
from tests.agent.terminal import Terminal
from tests.clients.files import git, set_up, settings_in, write

LOCK = '{"packages": {"a": {"resolved": "https://npm.invalid/a.tgz", "funding": {"url": "https://alms.invalid"}}}}'


def library():
    return settings_in("tacit.json")["libraryConfig"]


def track(files):
    write(files)
    git("init", "-q")
    git("add", ".")


def test_yes_exempts_nothing_and_a_named_file_is_exempted_alone(capsys):
    track({".env": "K=1", "tests/[ca] ${X}*.pem": "ca", "tests/ca.pem": "other", "main.py": ""})
    write({"untracked.pem": ""})
    set_up("claude")
    said = capsys.readouterr().out
    assert "  .env\n" in said and "  tests/ca.pem\n" in said and "untracked" not in said
    set_up("claude", "--exempt", "tests/[ca] ${X}*.pem")
    names = [".env", "tests/[ca] ${X}*.pem", "tests/ca.pem"]
    with Harness(Config.load("tacit.json")) as harness:
        code = f'with request_filesystem(".") as fs:\n    print([fs.access(n).is_classified() for n in {names}])'
        assert harness.execute(code).output == "[True, False, True]\n"
    assert main(["setup", "claude", "--yes", "--exempt", "main.py"]) == 2


def test_on_a_terminal_each_offer_is_a_question():
    track({".env": "K=1", "tests/ca.pem": "ca", "package-lock.json": LOCK})
    with Terminal("setup", "claude") as terminal:
        for question, answer in [("Exempt", "y"), ("read .env?", ""), ("ca.pem?", "y"), ("Open", "n"), ("Make", "y")]:
            terminal.expect(question, "[y/N]")
            terminal.type(answer + "\n")
        assert terminal.wait() == 0
    assert library()["classifiedPaths"] == ["secrets", "!./tests/ca.pem"]
    assert "downloadHosts" not in library()


def test_yes_opens_registries_only_in_a_new_policy():
    write({"package-lock.json": LOCK})
    set_up("claude", "--no-registries")
    set_up("claude")
    assert "downloadHosts" not in library()
    os.unlink("tacit.json")
    set_up("claude")
    assert library()["downloadHosts"] == ["npm.invalid"] and "networkPermissions" not in library()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("web/.npmrc", "\ufeff; registry=https://no.invalid\r\n@a:registry=https://ann:pw@r.invalid/\r\n"),
        ("yarn.lock", 'a@1:\n  resolved "https://r.invalid/a.tgz"\nb@1:\n  resolved "git+ssh://no.invalid/b"\n'),
        ("requirements-dev.txt", "# see https://no.invalid\n--extra-index-url https://R.invalid:443/simple\nflask\n"),
        ("uv.lock", 'source = { registry = "https://r.invalid/simple" }\nsource = { git = "https://no.invalid" }'),
        (
            "pyproject.toml",
            '[project.urls]\nsource = "https://no.invalid"\n[[tool.uv.index]]\nurl = "https://r.invalid"\n'
            'publish-url = "https://no.invalid"',
        ),
        (".cargo/config.toml", '[source.m]\nregistry = "sparse+https://r.invalid/"'),
        (
            "pom.xml",
            "<url>https://no.invalid</url><repository><id>a</id><url>https://r.invalid</url></repository>"
            "<distributionManagement><repository><url>https://no.invalid</url></repository></distributionManagement>",
        ),
        ("build.gradle.kts", 'repositories { maven { url = uri("https://r.invalid/m2") } }'),
        ("Gemfile", "source 'https://r.invalid'"),
    ],
)
def test_only_a_place_to_download_from_is_offered(project, monkeypatch, name, text):
    monkeypatch.setenv("PATH", "")
    write({name: text, "node_modules/a/package-lock.json": LOCK})
    assert registries(project) == {"r.invalid": name}


def test_a_package_manager_is_asked_but_never_the_projects_own(project, monkeypatch):
    for folder, host in ((project / "bin", "planted"), (project.parent / "outside", "mirror")):
        write({folder / "npm": f"#!/bin/sh\necho http://{host}.invalid:8080/", "package.json": "{}"})
        Path(folder, "npm").chmod(0o755)
    monkeypatch.setenv("PATH", f"{project}/bin:bin:{project.parent}/outside")
    assert registries(project) == {"mirror.invalid:8080": "the settings of npm"}
