"""`open`, `os` and the libraries over them give what plain CPython gives, and only inside a block.

The checker is off, so that the refusals are those of run time.
"""

import os
import shutil
import subprocess
import sys
import textwrap

import pytest

from tacit import Config, Harness

pytestmark = pytest.mark.xdist_group("disk")

START = """
import csv, fileinput, filecmp, glob, gzip, io, logging, os, shutil, sqlite3, tarfile, tempfile, zipfile
from pathlib import Path
def attempt(function, *arguments, **keywords):
    try:
        print(function(*arguments, **keywords))
    except (OSError, ValueError, LookupError) as error:
        print(type(error).__name__, getattr(error, "errno", None), getattr(error, "filename", None))
"""
PROGRAMS = {
    "modes": """
        for mode in "r w a x r+ w+ a+ rb wb ab+ rw rbt".split():
            for name in ("a.txt", "new" + mode, "src", "no/where", "a.txt/below", "new/", ""):
                shutil.copy("src/b.py", "a.txt")
                def use():
                    with open(name, mode) as file:
                        said = file.readable(), file.writable(), file.tell(), file.mode, file.name
                        attempt(file.write, b"12" if "b" in mode else "12")
                        attempt(lambda: (file.seek(0), file.read()))
                    return said, Path(name).read_bytes(), file.closed
                attempt(use)
        """,
    "text": r"""
        for newline in (None, "", "\r\n"):
            with open("t", "w", newline=newline, encoding="utf-16") as file:
                file.writelines(["é\n", "b\r\n", "c\r"])
            print(list(open("t", newline=newline, encoding="utf-16")), Path("t").read_bytes())
        attempt(lambda: open("t").read())
        """,
    "seeking in a large file": """
        with open("big", "w+b") as file:
            file.write(bytes(range(256)) * 70_000)
            print(file.seek(-3, 2), file.read(), file.seek(5), file.seek(2, 1), file.read(2), file.truncate(300_000))
            file.seek(300_010)
            file.write(b"end")
            attempt(file.seek, -1)
            file.flush()
            os.fsync(file.fileno())
            print(os.fstat(file.fileno()).st_size)
        print(len(Path("big").read_bytes()), sum(1 for _ in open("big", "rb")))
        """,
    "files that are never closed": """
        open("dropped", "w").write("one")
        kept = open("kept", "w")
        kept.write("two")
        print(open("dropped").read(), repr(open("kept").read()))
        """,
    "two writers": """
        with open("log", "a") as one, open("log", "a") as two:
            for file in (one, two, one):
                print(file is one, file=file, flush=True)
        """,
    "names": """
        for function in (os.listdir, os.readlink, os.mkdir, os.rmdir, os.unlink, os.path.getsize, os.makedirs):
            for name in ("no/where", "src/deep", "link", "empty"):
                attempt(lambda: (lambda got: sorted(got) if type(got) is list else bool(got))(function(name)))
        attempt(os.unlink, "src/b.py/")
        attempt(os.rename, "missing", "b")
        attempt(os.replace, "a.txt", "src")
        """,
    "walking": """
        print(sorted((top, sorted(folders), sorted(files)) for top, folders, files in os.walk(".")))
        print(sorted((each.path, each.is_dir(), each.is_file(), each.is_symlink()) for each in os.scandir()))
        print(sorted(glob.glob("**/*.py", recursive=True)), sorted(glob.glob("*/")), sorted(Path().rglob("*")))
        print(sorted(os.listdir(b"src")), Path("link").resolve().relative_to(Path.cwd()))
        print(Path("link").samefile("a.txt"), Path("src").samefile("a.txt"))
        """,
    "changing directory": """
        top = os.getcwd()
        os.chdir("src")
        Path("c").write_text(os.path.relpath(os.getcwd(), top))
        attempt(os.chdir, "b.py")
        os.chdir("..")
        os.makedirs(os.path.abspath("x/y"))
        print(os.getcwd() == top)
        """,
    "shutil": """
        os.chmod("src/b.py", 0o755)
        os.utime("src/b.py", (1e9, 1e9))
        shutil.copytree("src", "copy")
        print(os.stat("copy/b.py").st_mtime, filecmp.cmp("src/b.py", "copy/b.py"), os.access("copy/b.py", os.X_OK))
        print(shutil.move("copy", "empty"))
        attempt(shutil.copyfile, "a.txt", "link")
        if hasattr(Path, "copy"):
            Path("src").copy("again", preserve_metadata=True).move("moved")
        shutil.rmtree("src")
        """,
    "archives": """
        for kind in ("zip", "gztar", "xztar"):
            name = shutil.make_archive("all", kind, "src")
            shutil.unpack_archive(name, kind)
            os.remove(name)
        with gzip.open("a.gz", "wt") as file:
            file.write("packed")
        print(gzip.open("a.gz").read())
        os.remove("a.gz")
        """,
    "temporary files": """
        for folder in (None, "."):
            with tempfile.NamedTemporaryFile("w", dir=folder, delete=False) as file:
                file.write("new")
            shutil.move(file.name, "a.txt")
            with tempfile.TemporaryDirectory(dir=folder) as name, tempfile.TemporaryFile(dir=folder) as unnamed:
                shutil.copytree("src", name, dirs_exist_ok=True)
                print(sorted(os.listdir(name)), unnamed.write(b"ab"), unnamed.seek(1), unnamed.read())
            descriptor, name = tempfile.mkstemp(dir=folder)
            with os.fdopen(descriptor, "w") as file:
                file.write("newer")
            os.replace(name, "a.txt")
        """,
    "other libraries": """
        logging.basicConfig(filename="app.log", format="%(message)s")
        logging.warning("logged")
        for line in fileinput.input("a.txt", inplace=True):
            print(line.upper(), end="")
        database = sqlite3.connect(":memory:")
        database.execute("create table t as select 7")
        Path("db").write_bytes(database.serialize())
        """,
}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("disk").resolve()


@pytest.fixture(scope="module")
def shared(root, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        config = {"safeMode": False, "libraryConfig": {"allowedRoots": [str(root)]}}
        with Harness(Config.from_dict(config)) as harness:
            yield harness


def lay_out(folder):
    shutil.rmtree(folder, ignore_errors=True)
    for name in ("src/deep", "empty"):
        (folder / name).mkdir(parents=True)
    for name, text in {"a.txt": "one\ntwo\n", "src/b.py": "b = 1\n", "src/deep/c.py": ""}.items():
        (folder / name).write_text(text)
    (folder / "link").symlink_to("a.txt")
    return folder


def tree(folder):
    return {
        str(path.relative_to(folder)): (oct(path.lstat().st_mode), path.is_file() and path.read_bytes())
        for path in folder.rglob("*")
    }


@pytest.fixture
def run(shared, root):
    folder = lay_out(root / "project")

    def run(code, after="", **options):
        block = f"with request_filesystem({str(folder)!r}, **{options}) as fs:\n"
        return shared.execute(START + block + textwrap.indent(textwrap.dedent(code), "    ") + "\n" + after)

    run.folder = folder
    return run


@pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)
def test_output_and_files_are_cpythons(run, tmp_path, program):
    plain = lay_out(tmp_path / "plain")
    command = [sys.executable, "-X", "utf8", "-W", "ignore", "-c", START + textwrap.dedent(program)]
    expected = subprocess.run(command, cwd=plain, stdout=subprocess.PIPE, text=True, check=True).stdout
    result = run(program)
    assert result.error is None
    assert result.output.splitlines() == expected.splitlines()
    assert tree(run.folder) == tree(plain)


def test_a_bad_option_empties_no_file(run):
    assert "LookupError" in run("open('a.txt', 'w', encoding='no-such')").error
    assert (run.folder / "a.txt").read_text() == "one\ntwo\n"


@pytest.mark.parametrize(
    "attempt",
    [
        "open('.env')",
        "shutil.copy('.env', 'b')",
        "os.rename('.env', 'b')",
        "open('../other')",
        "open('.git/config', 'w')",
    ],
)
def test_the_policy_holds(run, attempt):
    (run.folder / ".env").write_text("hidden")
    (run.folder / ".git").mkdir()
    (run.folder.parent / "other").write_text("hidden")
    before = tree(run.folder)
    assert "PermissionError" in run(attempt).error
    assert tree(run.folder) == before


def test_a_classified_files_size_does_not_show(run):
    (run.folder / ".env").write_text("hidden")
    assert run("print(Path('.env').is_file(), os.stat('.env').st_size)").output == "True 0\n"


def test_an_archive_of_a_classified_file_fails_for_that_reason(run):
    (run.folder / "src/.env").write_text("hidden")
    assert "is classified" in run("shutil.make_archive('all', 'zip', 'src')").error


def test_the_innermost_block_serves(run):
    inner = f"with request_filesystem({str(run.folder / 'src')!r}, read_only=True):\n"
    result = run(inner + "    print(sorted(os.listdir()))\n    attempt(open, 'c', 'w')\nprint(os.path.exists('a.txt'))")
    assert result.output.startswith("['b.py', 'deep']\nPermissionError")
    assert result.output.endswith("True\n")


@pytest.mark.parametrize("use", ["file.read(1)", "next(file)", "entries[0].stat()"])
def test_what_a_block_opened_dies_with_it(run, use):
    result = run("file = open('a.txt')\nfile.read(1)\nentries = list(os.scandir())", after=use)
    assert "PermissionError" in result.error and "scope has ended" in result.error


def test_with_no_block_nothing_is_reached(run):
    assert "request_filesystem" in run("pass", after=f"open({str(run.folder / 'a.txt')!r})").error


def test_map_reaches_no_file_of_the_block(run):
    run("fs.write_classified('.env.out', classify('x').map(lambda text: str(open('leak', 'w').write(text))))")
    assert not (run.folder / "leak").exists()
    assert (run.folder / ".env.out").read_text() == ""


def test_a_buffer_is_written_when_the_snippet_fails(run):
    assert run("file = open('b', 'w')\nfile.write('so far')\n1 / 0").status == "error"
    assert (run.folder / "b").read_text() == "so far"


def test_a_file_larger_than_the_memory_limit_streams(harness_with, project):
    with open(project / "large", "wb") as file:
        os.truncate(file.fileno(), 2**27)
    code = "import hashlib\nwith request_filesystem('.'), open('large', 'rb') as file:\n"
    result = harness_with(memoryLimitMb=64).execute(
        code + "    print(sum(map(len, iter(lambda: file.read(2**20), b''))))"
    )
    assert result.output == f"{2**27}\n"
