"""What it costs to confine a command, by the size of the project: `python benchmarks/commands.py`."""

import os
import statistics
import tempfile
import time
from pathlib import Path

from tacit import Config, Harness

FILES_PER_FOLDER = 10
RUNS = 15
SCOPES = {
    "read-only": "request_exec(['true']) as ex",
    "writable": "request_filesystem() as fs, request_exec(['true'], fs=fs) as ex",
    "with net": "request_network(['example.com']) as net, request_exec(['true'], net=net) as ex",
}


def lay_out(root, files):
    for number in range(files // FILES_PER_FOLDER):
        folder = root / f"package{number // 100}" / f"module{number}"
        folder.mkdir(parents=True)
        for each in range(FILES_PER_FOLDER):
            (folder / f"file{each}.py").touch()
    (root / ".env").touch()
    time.sleep(0.1)  # a folder that has only just changed is not remembered


def milliseconds(harness, scope):
    start = time.perf_counter()
    result = harness.execute(f"with {scope}: ex.run(['true'], check=True)")
    assert result.status == "ok", result.error
    return (time.perf_counter() - start) * 1000


def main():
    print("| Files | First command |", " | ".join(SCOPES), "|")
    for files in (100, 10_000, 100_000):
        with tempfile.TemporaryDirectory() as root:
            lay_out(Path(root), files)
            os.chdir(root)
            with Harness(Config.from_dict({"safeMode": False})) as harness:
                harness.execute("1")
                figures = [milliseconds(harness, SCOPES["read-only"])]
                figures += [statistics.median(milliseconds(harness, s) for _ in range(RUNS)) for s in SCOPES.values()]
        print(f"| {files:,} |", " | ".join(f"{figure:.0f} ms" for figure in figures), "|")


if __name__ == "__main__":
    main()
