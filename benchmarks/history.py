"""What the history costs: `python -m benchmarks.history [--earlier PYTHON] [--files N ...] [--sequences N]`.

`--earlier` is a Python that has a Tacit with no history, to time file writes beside. `--sequences` runs the stateful
test of undo for that many sequences, with kills.
"""

import argparse
import os
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROUNDS, WRITES = 15, 100
# Each is given the round's number, so that every content is new to the store.
PLANS = {
    "Overwrite a 4 KB file, one a snippet": (20, "fs.write_text(f'old/{n}', f'{round} {n}' + 'x' * 4000)", 1),
    "Overwrite a 4 KB file, 100 a snippet": (1, "fs.write_text(f'old/{n}', f'{round} {n}' + 'x' * 4000)", WRITES),
    "Make a 4 KB file, one a snippet": (20, "fs.write_text(f'new/{round}-{n}', f'{round} {n}' + 'x' * 4000)", 1),
    "Make a 4 KB file, 100 a snippet": (1, "fs.write_text(f'new/{round}-{n}', f'{round} {n}' + 'x' * 4000)", WRITES),
    "Overwrite a 1 MB file, one a snippet": (3, "fs.write_text('large', f'{round} {n}' + 'x' * 10**6)", 1),
}
WRITER = """
import sys, time
from tacit import Harness
with Harness() as harness:
    for line in sys.stdin:
        start = time.perf_counter()
        result = harness.execute(eval(line))
        assert result.status == "ok", result
        print(time.perf_counter() - start, flush=True)
"""


def writes(earlier):
    print("| File write | With history | Without | Ratio |\n|---|---|---|---|")
    writers = []
    for python in (sys.executable, os.path.abspath(earlier)):
        folder = Path(tempfile.mkdtemp(dir="."))
        for name in ("old", "new"):
            (folder / name).mkdir()
        for number in range(WRITES):
            (folder / "old" / str(number)).write_text("x" * 4000)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        writers.append(subprocess.Popen([python, "-P", "-c", WRITER], cwd=folder, text=True, bufsize=1, **pipes))
    numbers = iter(range(10**9))
    for name, (snippets, write, count) in PLANS.items():
        samples = [[], []]
        for _ in range(ROUNDS * snippets):
            code = f"round = {next(numbers)}\nwith request_filesystem('.') as fs:\n    for n in range({count}): {write}"
            for writer, taken in zip(writers, samples, strict=True):
                print(repr(code), file=writer.stdin)
                taken.append(float(writer.stdout.readline()) / count)
        now, then = map(statistics.median, samples)
        print(f"| {name} | {now * 1e3:.2f} ms | {then * 1e3:.2f} ms | {now / then:.2f} |")
    for writer in writers:
        writer.communicate()


def snapshot(files):
    """In a process of its own, for its peak memory."""
    from tacit import Config
    from tacit.broker.conversation import Conversation
    from tacit.workspace.history import History

    sizes, total = random.Random(1), 0
    for number in range(files):
        path = Path(f"package{number // 1000}/module{number // 10}/file{number}.py")
        path.parent.mkdir(parents=True, exist_ok=True)
        total += path.write_bytes(os.urandom(sizes.randrange(100, 8000)))
    time.sleep(0.1)  # a file that has only just changed is read again

    def timed(conversation):
        start = time.process_time()
        conversation.shared(History).snapshot(os.getcwd()).close()
        return time.process_time() - start

    first, second = Conversation(Config()), Conversation(Config())
    first.shared(History).is_classified("/")
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    seconds = timed(first)
    memory = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 2**10
    later = statistics.median(timed(first) for _ in range(5))
    first.close()
    restarted = timed(second)
    second.close()
    disk = sum(path.stat().st_blocks * 512 for path in Path(os.environ["XDG_STATE_HOME"]).rglob("*"))
    cells = (
        f"{seconds:.1f} s | {memory:.0f} MB | {disk / 2**20:.0f} MB | {later * 1e3:.0f} ms | {restarted * 1e3:.0f} ms"
    )
    print(f"| {files:,} ({total / 2**20:.0f} MB) | {cells} |", flush=True)


def sequences(examples):
    from tests.history.sequences import run_sequences

    plans, kills = run_sequences(examples, steps=8, kills=examples)
    print(f"{examples} sequences, {plans} plans and {kills} kills: each was undone to the first tree.")


def in_scratch_folder(work, argument):
    sys.stdout.flush()
    with tempfile.TemporaryDirectory() as scratch:
        if not (child := os.fork()):
            os.environ["XDG_STATE_HOME"] = f"{scratch}/state"
            os.mkdir(f"{scratch}/project")
            os.chdir(f"{scratch}/project")
            try:
                work(argument)
            except BaseException:
                sys.excepthook(*sys.exc_info())
                os._exit(1)
            sys.stdout.flush()
            os._exit(0)
        if os.waitpid(child, 0)[1]:
            sys.exit(1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--earlier", metavar="PYTHON", type=os.path.abspath)
    parser.add_argument("--files", type=int, nargs="*", default=[10_000, 100_000])
    parser.add_argument("--sequences", type=int, metavar="N")
    arguments = parser.parse_args()
    sys.path.insert(0, str(Path(__file__).parent.parent))
    if arguments.earlier:
        in_scratch_folder(writes, arguments.earlier)
    if arguments.files:
        print(
            "\n| Files | First snapshot (CPU) | Memory | Disk | The next | The first after a restart |\n"
            + "|---" * 6
            + "|"
        )
    for files in arguments.files:
        in_scratch_folder(snapshot, files)
    if arguments.sequences:
        in_scratch_folder(sequences, arguments.sequences)


if __name__ == "__main__":
    main()
