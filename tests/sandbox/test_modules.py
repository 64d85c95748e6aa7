"""What safe mode offers of the standard library."""

import sqlite3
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
    ["os.system", "os.environ", "sys.modules", "types.CodeType", "logging.os", "yaml.unsafe_load", "yaml.UnsafeLoader"],
)
def test_a_name_that_reflects_or_reaches_out_stays_out(shared, name):
    module, _, member = name.partition(".")
    assert shared.execute(f"import {module}\n{name}").status == "rejected"
    assert shared.execute(f"import {module}\nhasattr({module}, {member!r})").value == "False"


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("import yaml\nyaml.full_load('!!python/name:os.system')", "could not determine a constructor"),
        ("import yaml\nyaml.load('!!python/name:os.system', yaml.Loader)", "could not determine a constructor"),
        ("import yaml\nyaml.load('!!python/name:os.system', yaml.CLoader)", "could not determine a constructor"),
        ("import timeit\ntimeit.timeit('1')", "give timeit a function"),
        ("import unittest\nunittest.main('os')", "loads no test by name"),
        ("import sqlite3\nwith request_filesystem('.'): sqlite3.connect('a.db')", "serialize"),
        ("import sys\nsys.stdin.read()", "no standard input"),
        ("import sys\nsys.exit(3)", "SystemExit: 3"),
    ],
)
def test_a_stand_in_says_what_it_will_not_do(shared, code, cause):
    result = shared.execute(code)
    assert cause in (result.error or str(result.diagnostics))


@pytest.mark.parametrize(
    "code",
    [
        "import sys\ndef main(): print('ran')\nif __name__ == '__main__':\n    sys.exit(main())",
        "raise SystemExit(print('ran'))",
        "import sys\nprint('ran')\nif sys.argv: sys.exit(0)\nprint('not')",
        "import sys\nsys.stdout.reconfigure(encoding='utf-8')\nsys.stdout.buffer.write(b'ran\\n')\nNone",
        "import yaml\nyaml.add_constructor('!r', lambda *_: 'ran')\nprint(yaml.load('!r a', yaml.FullLoader))",
        "import os, tempfile\nold = os.getcwd()\nos.chdir(tempfile.mkdtemp())\nopen('ran', 'w').close()\n"
        "print(*os.listdir('.'))\nos.chdir(old)",
    ],
)
def test_the_habits_of_a_script_work(shared, code):
    result = shared.execute(code)
    assert (result.status, result.output) == ("ok", "ran\n")


def test_a_database_of_the_project_is_read_whole_or_not_at_all(harness, project):
    database = sqlite3.connect(project / "a.db")
    database.executescript("pragma journal_mode = wal; create table t(x); insert into t values (7)")
    query = "import sqlite3\nwith request_filesystem('.'): db = sqlite3.connect({!r}, uri=True)\n[*db.execute({!r})]"
    assert "in use" in harness.execute(query.format("a.db", "select x from t")).error
    database.close()
    assert harness.execute(query.format("file:a.db?mode=ro", "select x from t")).value == "[(7,)]"
    assert "serialize" in harness.execute(query.format("a.db", "delete from t")).error


def test_a_log_file_goes_on_in_a_later_block(harness, project):
    result = harness.execute("""
import logging
with request_filesystem("."):
    logging.basicConfig(filename="a.log", filemode="w", format="%(message)s")
    logging.error("one")
with request_filesystem("."):
    logging.error("two")
logging.error("three")
""")
    assert "only inside a" in (result.error or result.output)  # newer Pythons print it
    assert (project / "a.log").read_text() == "one\ntwo\n"


def test_no_stat_gives_the_kernels_device_number(shared):
    result = shared.execute("""
import os, tempfile
with tempfile.NamedTemporaryFile() as file:
    found = [os.stat(file.name), os.fstat(file.fileno()), next(os.scandir(tempfile.gettempdir())).stat()]
{each.st_dev for each in found}
""")
    assert result.value == "{1}"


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
