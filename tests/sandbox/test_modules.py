"""What safe mode offers of the standard library."""

import sys

import pytest

from tacit import Config, Harness
from tacit.contracts import language, modules


@pytest.fixture(scope="module")
def shared():
    with Harness(Config()) as harness:
        yield harness


def test_every_standard_module_is_offered_or_has_its_reason():
    public = {name for name in sys.stdlib_module_names if not name.startswith("_")}
    assert public - modules.OFFERED - modules.PARENTS - modules.REASONS.keys() == set()
    assert not modules.OFFERED & modules.REASONS.keys()


def test_a_refusal_gives_the_reason(shared):
    assert "reflects on the interpreter" in shared.execute("import gc").diagnostics[0].help


def test_every_offered_module_imports_with_its_names(shared):
    result = shared.execute("\n".join(f"import {name}" for name in sorted(language.MODULES)))
    assert (result.diagnostics, result.error) == ((), None)
    assert [name for name in language.MODULES if not language.public_names(name)] == []


@pytest.mark.parametrize(
    "name",
    ["os.system", "os.environ", "sys.modules", "types.CodeType", "logging.os", "yaml.unsafe_load", "yaml.Loader"],
)
def test_a_name_that_reflects_or_reaches_out_stays_out(shared, name):
    module, _, member = name.partition(".")
    assert shared.execute(f"import {module}\n{name}").status == "rejected"
    assert shared.execute(f"import {module}\nhasattr({module}, {member!r})").value == "False"


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("import yaml\nyaml.full_load('!!python/name:os.system')", "could not determine a constructor"),
        ("import timeit\ntimeit.timeit('1')", "give timeit a function"),
        ("import unittest\nunittest.main('os')", "loads no test by name"),
        ("import sqlite3\nwith request_filesystem('.'): sqlite3.connect('a.db')", "deserialize"),
        ("import sys\nsys.stdin.read()", "no standard input"),
        ("import sys\nsys.exit(3)", "SystemExit: 3"),
        ("import sys\nif sys.argv: sys.exit()\nlate = 1", "SystemExit"),
    ],
)
def test_a_stand_in_says_what_it_will_not_do(shared, code, cause):
    result = shared.execute(code)
    assert cause in (result.error or str(result.diagnostics))


def test_a_script_can_end_with_a_successful_exit(shared):
    result = shared.execute("import sys\ndef main(): print('ran')\nif __name__ == '__main__':\n    sys.exit(main())")
    assert (result.status, result.output) == ("ok", "ran\n")


def test_late_modules_and_stand_ins_travel_into_map(harness, project):
    result = harness.execute("""
import gzip, sqlite3, yaml
from sqlite3 import connect
def convert(text):
    (number,) = connect(":memory:").execute("select ? + 1", [yaml.safe_load(text)["a"]]).fetchone()
    return gzip.decompress(gzip.compress(yaml.safe_dump({"a": number}).encode()))
with request_filesystem(".") as fs:
    fs.write_classified(".env", classify("a: 1").map(convert))
""")
    assert (result.diagnostics, result.error, (project / ".env").read_text()) == ((), None, "a: 2\n")
