"""What packages cost: the first reply with ten of them allowed, and a `groupby` on a large classified CSV.

Memory is the sum of the peaks of the server and of its largest sandbox, against the peak of one plain process.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time

from benchmarks.speed.measuring import Row, interleaved, megabytes, seconds

TEN = ["numpy", "pandas", "matplotlib", "openpyxl", "pyarrow", "sklearn", "docx", "PIL", "pypdf", "scipy"]
FIRST = """
import sys
from tacit import Config, Harness
with Harness(Config.from_dict({"libraryConfig": {"allowedImports": sys.argv[1:]}})) as harness:
    print(harness.execute("1 + 1").value, flush=True)
"""
ANALYSIS = "pd.read_csv({}).groupby('team').pay.sum().to_csv()"
PEAK = """
def peak(pid="self"):
    with open(f"/proc/{pid}/status") as file:
        return int(file.read().partition("VmHWM:")[2].split()[0]) * 1024
"""
PLAIN = f"""{PEAK}
import io, json, sys, time, pandas as pd
start = time.perf_counter()
result = eval(sys.argv[1])
print(json.dumps([time.perf_counter() - start, peak(), result]))
"""
CLASSIFIED = f"""{PEAK}
import contextlib, json, sys, threading, time
from tacit import Config, Harness
library = {{"allowedImports": ["pandas"], "classifiedPaths": ["secrets"]}}
config = Config.from_dict({{"memoryLimitMb": 8192, "executionTimeoutMs": 600_000, "libraryConfig": library}})
peaks = [0]
def watch():
    while True:
        for group in list(harness._pool._taken):
            with contextlib.suppress(OSError, IndexError):
                peaks.append(peak(group._group))
        time.sleep(0.02)
with Harness(config) as harness:
    harness.execute("import pandas")
    threading.Thread(target=watch, daemon=True).start()
    start = time.perf_counter()
    assert harness.execute(sys.argv[1]).status == "ok"
    harness.wait_classified()
    print(json.dumps([time.perf_counter() - start, peak() + max(peaks), open("secrets/sums.csv").read()]))
"""
PLAN = """
import io, pandas as pd
with request_filesystem(".") as fs:
    fs.write_classified("secrets/sums.csv", fs.{}("secrets/pay.csv").map(lambda data: {}))
"""


def first_reply(packages):
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, "-c", FIRST, *packages], stdout=subprocess.PIPE) as server:
        assert server.stdout.readline() == b"2\n"
        return time.perf_counter() - start


def run(*command):
    return json.loads(subprocess.run([sys.executable, "-c", *command], stdout=subprocess.PIPE, check=True).stdout)


def write_table(size):
    row = "{},person {},team {},{:.2f},2024-01-{:02}\n"
    rows = "".join(row.format(n, n * 7919 % 99991, n % 40, n % 99730 / 7, n % 28 + 1) for n in range(100_000))
    os.mkdir("secrets")
    with open("secrets/pay.csv", "w") as file:
        file.write("id,name,team,pay,day\n")
        while file.tell() < size:
            file.write(rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=500)
    size = parser.parse_args().megabytes
    with tempfile.TemporaryDirectory() as project, tempfile.TemporaryDirectory() as state:
        os.chdir(project)
        os.environ["XDG_STATE_HOME"] = state
        ten, none = interleaved(5, TEN, [], measure=first_reply)
        print(Row("Start and `1 + 1`, with ten packages allowed", ten, "with none", none))
        write_table(size * 10**6)
        compare_large_table(size)


def compare_large_table(size):
    """pandas reads a file by its name on several cores, and any other on one. So there are two peers."""
    reads = {"read_classified_bytes": ("io.BytesIO({})", "rb"), "read_classified": ("io.StringIO({})", "r")}
    commands = {"by name": (PLAIN, ANALYSIS.format("'secrets/pay.csv'"))}
    for read, (file, mode) in reads.items():
        commands[read] = CLASSIFIED, PLAN.format(read, ANALYSIS.format(file.format("data")))
        commands[file] = PLAIN, ANALYSIS.format(file.format(f"open('secrets/pay.csv', {mode!r}).read()"))
    rounds = [{name: run(*command) for name, command in commands.items()} for _ in range(5)]
    assert len({result for runs in rounds for _, _, result in runs.values()}) == 1
    for read, (file, _) in reads.items():
        for peer, name in (("pandas, by name", "by name"), ("the same code outside", file)):
            for figure, (what, target, unit) in enumerate((("time", 1.5, seconds), ("memory", 2, megabytes))):
                ours, theirs = (statistics.median(runs[each][figure] for runs in rounds) for each in (read, name))
                print(Row(f"`groupby` on {size} MB by `{read}`: {what}", ours, peer, theirs, target, unit))


if __name__ == "__main__":
    main()
