import argparse
import json
import re
from pathlib import Path

import pytest

from tacit import Config, ConfigError
from tacit.cli.options import add_config_options, config_from
from tacit.config.model import Library


def parser():
    made = argparse.ArgumentParser()
    add_config_options(made)
    return made


def parsed(*words):
    return config_from(parser().parse_args(map(str, words)))


def library(**settings):
    return {"libraryConfig": settings}


@pytest.mark.parametrize(
    ("words", "settings"),
    [
        ("", {}),
        ("-r logs -q --no-session --ask", {"recordPath": "logs", "quiet": True, "sessionEnabled": False, "ask": True}),
        ("--record=logs --quiet --no-safe-mode", {"recordPath": "logs", "quiet": True, "safeMode": False}),
        ("--no-safe-mode --safe-mode --no-strict -s", {}),
        ("--exec-timeout-ms 5 --memory-limit-mb 64", {"executionTimeoutMs": 5, "memoryLimitMb": 64}),
        ("--plugin a,b --plugin c.py", {"plugins": ["a", "b", "c.py"]}),
        ("--allowed-roots a,b, --secure-output out", library(allowedRoots=["a", "b"], secureOutput="out")),
        ("--classified-paths a --protected-paths b", library(classifiedPaths=["a"], protectedPaths=["b"])),
        ("--private-paths a --private-hosts b", library(privatePaths=["a"], privateHosts=["b"])),
        ("--network-permissions a --classified-hosts b", library(networkPermissions=["a"], classifiedHosts=["b"])),
        ("--command-permissions= --allowed-imports numpy", library(commandPermissions=[], allowedImports=["numpy"])),
        ("--no-strict --unconfined-commands", library(strictMode=False, unconfinedCommands=True)),
        (
            "--llm-base-url http://a.example --llm-api-key k --llm-model m",
            library(llm={"baseUrl": "http://a.example", "apiKey": "k", "model": "m"}),
        ),
        ("--no-ask --reply-limit 5000 --history-limit-mb 9", {"ask": False, "replyLimit": 5000, "historyLimitMb": 9}),
        ("--listen-ports 80,81 --download-hosts a.example", library(listenPorts=[80, 81], downloadHosts=["a.example"])),
        ("--command-memory-mb 64 --command-processes 9", library(commandMemoryMb=64, commandProcesses=9)),
        ("--library-jar /opt/library.jar --no-wrap --strict", {}),
    ],
)
def test_a_flag_sets_its_key(words, settings):
    assert parsed(*words.split()) == Config.from_dict(settings)


def test_flags_override_the_file_wherever_they_stand(tmp_path, monkeypatch):
    monkeypatch.delenv("UNSET", raising=False)
    file = tmp_path / "tacit.json"
    settings = library(commandPermissions=["make"], privatePaths=["hr"], llm={"model": "m", "apiKey": "${UNSET}"})
    file.write_text(json.dumps({"safeMode": False, **settings}))
    config = parsed("--safe-mode", "-c", file, "--command-permissions", "pytest *, ruff *", "--llm-api-key", "k")
    assert config.safe_mode
    assert config.source == str(file)
    assert config.library_config.command_permissions == ("pytest *", "ruff *")
    assert config.library_config.private_paths == ("hr",)
    assert (config.library_config.llm.model, config.library_config.llm.api_key) == ("m", "k")


@pytest.mark.parametrize(
    ("flag", "value", "cause"),
    [
        ("--exec-timeout-ms", "-5", "must be positive"),
        ("--listen-ports", "80,http", "must be a whole number"),
        ("--memory-limit-mb", "2G", "must be a whole number"),
        ("--network-permissions", "a.example,http://b.example", "must be a host"),
    ],
)
def test_a_bad_flag_is_named_in_place_of_the_file(tmp_path, flag, value, cause):
    (tmp_path / "tacit.json").write_text("{}")
    with pytest.raises(ConfigError, match=f"^{flag}: {cause}"):
        parsed("-c", tmp_path / "tacit.json", flag, value)


def test_the_manual_has_every_key_and_flag():
    page = (Path(__file__).parents[2] / "docs" / "configuration.md").read_text()
    keys = {*Config.__struct_encode_fields__, *Library.__struct_encode_fields__} - {"source", "substituted"}
    flags = set(re.findall(r"--[a-z-]+", parser().format_usage())) - {"--help"}
    assert {name for name in keys | flags if f"`{name}`" not in page} == set()
    for example in re.findall(r"```json\n(.*?)```", page, re.DOTALL):
        Config.from_dict(json.loads(re.sub(r"\$\{\w+\}", "value", example)))
