"""The scan for labels, and a large classified file, in the server's CPU time: `python -m benchmarks.files`."""

import os
import resource
import tempfile
import time
from pathlib import Path

from tacit import Config, Harness
from tacit.broker.conversation import Conversation
from tacit.workspace.scan import Tree

MEGABYTES = 1000


def cpu_ms(work):
    start = time.process_time()
    work()
    return (time.process_time() - start) * 1000


def scans(files):
    for number in range(files // 10):
        (folder := Path(f"p{number // 30}/d{number}")).mkdir(parents=True, exist_ok=True)
        for name in range(10):
            (folder / f"f{name}.py").touch()
    time.sleep(0.1)  # a folder that has only just changed is always listed again
    tree = Conversation(Config()).shared(Tree)
    first, same = cpu_ms(tree.scan), cpu_ms(tree.scan)
    Path(f"p0/d0/new{files}").touch()
    print(f"| {files:,} | {first:.0f} ms | {same:.1f} ms | {cpu_ms(tree.scan):.1f} ms |")


def large_secret():
    with open("large.env", "wb") as file:
        file.writelines(b"1234567\n" * 2**17 for _ in range(MEGABYTES))
    count = 'fs.write_classified("count.env", fs.read_classified("large.env").map(lambda text: str(text.count("7"))))'
    with Harness(Config.from_dict({"memoryLimitMb": 4 * MEGABYTES})) as harness:
        spent = cpu_ms(
            lambda: (harness.execute(f"with request_filesystem() as fs: {count}"), harness.wait_classified())
        )
    assert Path("count.env").read_text() == str(MEGABYTES * 2**17)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    print(f"\nA classified text of {MEGABYTES} MiB, read and mapped: {spent / 1000:.1f} s, and {peak} MiB at the peak")


def main():
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_STATE_HOME"] = f"{scratch}/state"
        for name in ("tree", "secret"):
            os.mkdir(f"{scratch}/{name}")
        os.chdir(f"{scratch}/tree")
        print("| Files | First scan | Nothing changed | One folder changed |\n|---|---|---|---|")
        for files in (5000, 100_000):
            scans(files)
        os.chdir(f"{scratch}/secret")
        large_secret()


if __name__ == "__main__":
    main()
