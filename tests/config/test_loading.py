import codecs
import json
import os

import pytest

from tacit import Config, ConfigError

EVERYTHING = {
    "recordPath": "records",
    "quiet": True,
    "sessionEnabled": False,
    "safeMode": False,
    "ask": True,
    "executionTimeoutMs": 1500,
    "memoryLimitMb": 512,
    "plugins": ["database"],
    "libraryConfig": {
        "allowedRoots": ["app", "/srv/données"],
        "classifiedPaths": ["secrets/", "!.env.example"],
        "classifiedWrite": False,
        "protectedPaths": ["Makefile"],
        "privatePaths": ["hr"],
        "privateHosts": ["*.corp.example"],
        "secureOutput": "secure.log",
        "commandPermissions": ["pytest *"],
        "strictMode": False,
        "unconfinedCommands": True,
        "networkPermissions": ["example.com", "127.0.0.1:8080", "::1", "[::1]:*", "bücher.example"],
        "classifiedHosts": ["vault.example"],
        "credentials": {"example.com": {"Authorization": "Bearer header-secret"}},
        "llm": {"baseUrl": "http://127.0.0.1:8000/v1", "apiKey": "model-secret", "model": "small"},
        "github": {"token": "github-secret", "baseUrl": "https://git.example/api/v3", "repos": ["acme/*"]},
        "allowedImports": ["numpy"],
        "mcpServers": {
            "office": {
                "command": "office-server",
                "args": ["-v", "-v"],
                "env": {"MODE": "test"},
                "tools": {"pay": {"labels": ["publishes"], "requires": "0 < amount <= 500", "otherwise": "ask"}},
            },
            "wiki": {"url": "https://wiki.example/mcp", "headers": {"X-Key": "wiki-secret"}},
        },
    },
}


@pytest.fixture
def saved(tmp_path):
    def save(content):
        file = tmp_path / "tacit.json"
        file.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return file

    return save


def library(**settings):
    return {"libraryConfig": settings}


def server(**settings):
    return library(mcpServers={"office": settings})


def complaint(settings):
    with pytest.raises(ConfigError) as caught:
        Config.from_dict(settings)
    return str(caught.value)


def assert_holds(loaded, given):
    if isinstance(given, dict):
        fields = dict(zip(*[getattr(loaded, f"__struct_{n}fields__", ()) for n in ("encode_", "")], strict=True))
        for name, value in given.items():
            assert_holds(getattr(loaded, fields[name]) if fields else loaded[name], value)
    else:
        assert loaded == (tuple(given) if isinstance(given, list) else given)


def test_every_key_loads(saved):
    file = saved(EVERYTHING)
    config = Config.load(file)
    assert_holds(config, EVERYTHING)
    assert config.source == str(file)
    assert set(config.secrets()) == {"Bearer header-secret", "model-secret", "github-secret", "wiki-secret"}
    assert "secret" not in repr(config) + repr(config.library_config.llm)


def test_nothing_and_null_give_the_defaults():
    assert Config.from_dict({}) == Config()
    assert Config.from_dict(dict.fromkeys(EVERYTHING)) == Config()
    assert Config.from_dict(library(**dict.fromkeys(EVERYTHING["libraryConfig"]))) == Config()


def test_an_empty_list_is_not_unset():
    assert Config.from_dict(library(commandPermissions=[])).library_config.command_permissions == ()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_gives_the_same(saved, encoding):
    clean = Config.load(saved(EVERYTHING))
    text = json.dumps(EVERYTHING, indent=2, ensure_ascii=False).replace("\n", "\r\n")
    assert Config.load(saved(text.encode(encoding))) == clean


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (codecs.BOM_UTF8 + b'{\r\n"quiet": yes}', "line 2, column 10: not valid JSON"),
        (b'{"quiet": true,\n}', "no comma after the last item"),
        (b'{\n// why\n"quiet": true}', "JSON has no comments"),
        (b'{"recordPath": "caf\xe9"}', "is not UTF-8"),
        (b"[]", "must be an object, not a list"),
        (b"null", "must be an object, not null"),
        (b"[" * 100_000, "nested too deeply"),
        (b" " * 5_000_000, "larger than 4 MiB"),
        (b'{"memoryLimitMb": NaN}', "memoryLimitMb: must be a whole number"),
        (b'{"libraryConfig": {"privatePaths": ["a"], "privatePaths": null}}', "privatePaths: is given twice"),
        (b'{"quiet": 1}', "quiet: must be true or false, not a number"),
        (b'{"a\\nb": 1}', '["a\\nb"]: unknown key'),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_gets_one_line_with_its_name(saved, content, cause):
    file = saved(content)
    with pytest.raises(ConfigError) as caught:
        Config.load(file)
    (line,) = str(caught.value).splitlines()
    assert line.startswith(f"{file}: ")
    assert cause in line


def test_a_file_that_cannot_be_read(tmp_path):
    with pytest.raises(ConfigError, match=r"absent\.json: cannot be read: No such file"):
        Config.load(tmp_path / "absent.json")
    with pytest.raises(ConfigError, match="Is a directory"):
        Config.load(tmp_path)


@pytest.mark.parametrize(
    ("settings", "line"),
    [
        ({"executionTimeoutMs": 0}, "executionTimeoutMs: must be positive"),
        ({"executionTimeoutMs": 10**30}, "executionTimeoutMs: must be at most"),
        ({"executionTimeoutMs": "5"}, "executionTimeoutMs: must be a whole number, not text"),
        ({"memoryLimitMb": True}, "memoryLimitMb: must be a whole number, not true"),
        ({"recordPath": ""}, "recordPath: is empty"),
        ({"recordPath": "a\0b"}, "recordPath: holds a NUL"),
        ({"source": "other.json"}, "source: unknown key"),
        ({"substituted": []}, "substituted: unknown key"),
        (library(classifiedPaths="secrets"), "libraryConfig.classifiedPaths: must be a list, not text"),
        (library(classifiedPaths=["a", None]), "libraryConfig.classifiedPaths[1]: must be text, not null"),
        (library(privatePaths=["!"]), "privatePaths[0]: is empty"),
        (library(networkPermissions=["https://example.com"]), "networkPermissions[0]: must be a host"),
        (library(privateHosts=["example.com:80800"]), "privateHosts[0]: has a port that is not"),
        (library(classifiedHosts=["a.com,b.com"]), "classifiedHosts[0]: must be a host"),
        (library(credentials={"https://a.com/x": {}}), "credentials: the name of entry 1 must be a host"),
        (library(credentials={"a.com": {"X Key": "v"}}), '["a.com"]: the name of entry 1 is not a header name'),
        (library(credentials={"a.com": {"Key": "v\r\nHost: b"}}), "Key: goes into an HTTP header"),
        (library(credentials={"a.com": {}, "A.com": {}}), "differ only in letter case"),
        (library(llm={"baseUrl": "localhost:8000"}), "llm.baseUrl: must be a URL"),
        (library(llm={"baseUrl": "http://host:port/"}), "llm.baseUrl: must be a URL"),
        (library(github={"baseUrl": ""}), "github.baseUrl: must be a URL"),
        (library(github={"repos": ["https://github.com/a/b"]}), "repos[0]: must be like owner/name"),
        (library(github={"repos": ["a/*", "acme*"]}), "repos[1]: must be like owner/name"),
        (library(github={"repos": ["!acme/open"]}), "repos[0]: must be like owner/name"),
        (library(allowedImports=["scikit-learn"]), "allowedImports[0]: must be a name as `import` takes it"),
        (server(), "mcpServers.office: needs exactly one of command and url"),
        (server(command="a", url="http://a.example"), "needs exactly one"),
        (server(url="http://a.example", env={"A": "b"}), "go with command"),
        (server(command="a", headers={"A": "b"}), "go with url"),
        (server(command="a", env={"A=B": "c"}), "not the name of an environment variable"),
        (server(command="a", tools={"t": {"labels": ["secret"]}}), "labels[0]: must be one of private, classified"),
        (server(command="a", tools={"t": {"requires": "x >"}}), "t.requires: 'x >' is not a Python expression"),
        (server(command="a", tools={"t": {"requires": "open(x)"}}), "cannot be used in a contract"),
        (server(command="a", tools={"t": {"otherwise": "ask"}}), "needs a rule to break"),
    ],
)
def test_a_bad_value_names_its_key_and_the_cause(settings, line):
    assert line in complaint(settings)


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({"safemode": False}, "did you mean safeMode?"),
        ({"execution_timeout_ms": 1}, "did you mean executionTimeoutMs?"),
        (library(clasifiedPath=[]), "did you mean classifiedPaths?"),
        ({"allowedRoots": []}, "allowedRoots, which belongs under libraryConfig?"),
        (library(recordPath="x"), "recordPath, which belongs at the top level?"),
        (library(apiKey="x"), "apiKey, which belongs under libraryConfig.llm?"),
        (server(command="a", requires="x"), "belongs under libraryConfig.mcpServers.NAME.tools.NAME?"),
        (library(llm={"zzz": 1}), "the keys here are baseUrl, apiKey, model"),
    ],
)
def test_an_unknown_key_suggests_the_nearest(settings, advice):
    assert complaint(settings).endswith(advice)


def test_variables_are_read_from_the_environment_and_kept_secret(monkeypatch):
    monkeypatch.setenv("KEY", "k-123\n")
    monkeypatch.setenv("TOKEN", "t-${KEY}")
    monkeypatch.setenv("PASSWORD", "p-789")
    monkeypatch.setenv("FOLDER", "vault")
    monkeypatch.delenv("UNSET", raising=False)
    env = {"DB": "db://me:${PASSWORD}@host", "PATH": "${PATH}", "MODE": "${UNSET:-plain}"}
    settings = server(command="a", env=env)["libraryConfig"]
    settings |= {"llm": {"apiKey": "${KEY}"}, "credentials": {"a.com": {"Authorization": "Bearer ${TOKEN}"}}}
    config = Config.from_dict(library(**settings, classifiedPaths=["${FOLDER}/x"], commandPermissions=["echo ${A}"]))
    loaded = config.library_config
    assert loaded.llm.api_key == "k-123"
    assert loaded.credentials == {"a.com": {"Authorization": "Bearer t-${KEY}"}}
    assert loaded.mcp_servers["office"].env == {"DB": "db://me:p-789@host", "PATH": os.environ["PATH"], "MODE": "plain"}
    assert (loaded.classified_paths, loaded.command_permissions) == (("vault/x",), ("echo ${A}",))
    assert config.secrets()[0] == "Bearer t-${KEY}"
    assert set(config.secrets()) == {"Bearer t-${KEY}", "t-${KEY}", "k-123", "p-789"}


def test_an_unset_or_misspelt_variable_is_an_error(monkeypatch):
    monkeypatch.delenv("UNSET", raising=False)
    assert complaint(library(github={"token": "${UNSET}"})).endswith("token: the environment variable UNSET is not set")
    assert "${NAME}" in complaint(library(github={"token": "${UNSET"}))


@pytest.mark.parametrize(
    "settings",
    [
        library(llm={"apiKey": ["hunter2"]}),
        library(llm="hunter2"),
        library(llm={"apiKey": "hunter2\nmore"}),
        library(llm={"apiKey": "hunter2${"}),
        library(llm={"baseUrl": "http://me:hunter2/"}),
        library(credentials={"a.com": "hunter2"}),
        library(credentials={"a.com": {"Authorization: Bearer hunter2": ""}}),
        library(credentials={"https://me:hunter2@a.com": {}}),
        server(command="a", env={"KEY=hunter2": ""}),
        server(url="ftp://a.example/?key=hunter2"),
    ],
)
def test_no_error_repeats_a_secret(settings):
    assert "hunter2" not in complaint(settings)


def test_stray_spaces_do_not_disarm_a_pattern():
    loaded = Config.from_dict(library(classifiedPaths=[" my keys ", " !a"], commandPermissions=["make "]))
    assert loaded == Config.from_dict(library(classifiedPaths=["my keys", "!a"], commandPermissions=["make"]))


def test_home_expands_in_paths(monkeypatch):
    monkeypatch.setenv("HOME", "/home/me")
    settings = library(allowedRoots=["~/work"], classifiedPaths=["~/keys", "!~/keys/pub", "~$*"], secureOutput="~/o")
    config = Config.from_dict({"recordPath": "~/records", **settings})
    assert config.record_path == "/home/me/records"
    assert config.library_config.allowed_roots == ("/home/me/work",)
    assert config.library_config.classified_paths == ("/home/me/keys", "!/home/me/keys/pub", "~$*")
    assert config.library_config.secure_output == "/home/me/o"


def test_what_only_tacit_for_scala_uses_is_ignored_with_a_note(saved, monkeypatch):
    notes = []
    monkeypatch.setattr("logging.Logger.warning", lambda self, text, *values: notes.append(text % values))
    file = saved({"libraryJarPath": "/opt/library.jar", "wrappedCode": False, **library(strictMode=False)})
    assert not Config.load(file).library_config.strict_mode
    assert [note.partition(" is ignored")[0] for note in notes] == [f"{file}: libraryJarPath", f"{file}: wrappedCode"]
