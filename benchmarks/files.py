"""Times the file system: the broker's share of small calls, searches against `grep -rE`, and growth with size.

python -m benchmarks.files
"""

import functools
import os
import subprocess
import sysconfig
import tempfile
import time
from pathlib import Path

from tacit import Config, Harness
from tacit.broker.conversation import Conversation
from tacit.capabilities.filesystem import FileSystem

ROUNDS = 7
PATTERNS = ["TODO|FIXME", r"def \w+_to_\w+\(", "^import os$", "[0-9]{12}"]


def best(*actions):
    """The shortest time of each, interleaved, since other work on the machine only ever adds time."""
    times = [[] for _ in actions]
    for _ in range(ROUNDS):
        for action, taken in zip(actions, times, strict=True):
            started = time.perf_counter()
            action()
            taken.append(time.perf_counter() - started)
    return [min(taken) for taken in times]


def config(root):
    return Config.from_dict({"libraryConfig": {"allowedRoots": [str(root)]}, "safeMode": False})


def run(harness, expression):
    result = harness.execute(f"with request_filesystem() as fs:\n    value = {expression}\nvalue")
    assert result.status == "ok", result.error
    return int(result.value)


def small_calls(root):
    (root / "src/app").mkdir(parents=True)
    paths = [f"src/app/file{number}.py" for number in range(500)]
    for path in paths[::2]:
        (root / path).touch()
    fs = FileSystem(Conversation(config(root)))
    # The broker rebuilds an entry for each call, so `exists` includes an `access`.
    access, exists = best(lambda: [fs.access(p) for p in paths], lambda: [fs.access(p).exists() for p in paths])
    print(f"in the broker: access {access / len(paths) * 1e6:.1f} us, exists {exists / len(paths) * 1e6:.1f} us")


def searches():
    library = sysconfig.get_path("stdlib")
    with Harness(config(library)) as harness:
        for pattern in PATTERNS:
            search = functools.partial(run, harness, f"len(fs.grep_recursive('.', {pattern!r}, '*.py'))")
            command = ["grep", "-rEnI", "--include=*.py", pattern, library]
            grep = functools.partial(subprocess.check_output, command, env=os.environ | {"LC_ALL": "C"})
            ours, theirs = best(search, grep)
            lines = f"{search()} lines against {len(grep().splitlines())}"
            print(f"{pattern:20} {ours * 1e3:5.0f} ms, grep {theirs * 1e3:4.0f} ms: {ours / theirs:.1f} x ({lines})")


def growth(root):
    for scale in (1, 10):
        for number in range(1000 * scale):
            folder = root / f"tree{scale}/{number // 50}"
            folder.mkdir(parents=True, exist_ok=True)
            (folder / f"{number}.txt").write_text("a needle\n")
        (root / f"file{scale}").write_text("some ordinary line of text\n" * 50_000 * scale)
    with Harness(config(root)) as harness:
        for expression in (
            "len(fs.find('tree{}', '*.txt'))",
            "len(fs.access('tree{}').rglob('*'))",
            "len(fs.grep_recursive('tree{}', 'needle'))",
            "len(fs.read_text('file{}'))",
            "sum(1 for _ in fs.access('file{}').iter_lines())",
            "len(fs.grep('file{}', 'needle'))",
        ):
            small, large = best(*(functools.partial(run, harness, expression.format(scale)) for scale in (1, 10)))
            print(f"{expression:50} {small * 1e3:5.0f} ms, ten times as large {large / small:4.1f} x")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        small_calls(Path(folder))
        searches()
        growth(Path(folder))
