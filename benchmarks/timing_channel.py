"""Tries to draw a key out through time and the machine's counters: `python -m benchmarks.timing_channel [-k NAME]`.

Each channel has a sender, which is a pure function of one bit of the key, and a receiver, which gives one number.
The checker accepts both. The numbers are split at their median and read in whichever sense does better, so guessing
scores a little over half. `p` is the chance that guessing does as well. Earlier releases can run this file too.
"""

import argparse
import json
import math
import os
import random
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tacit import Config, Harness

START = """
import time
def spin(seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        sum(range(500))
    return ""
def hold(size, seconds):
    held = b"x" * size
    time.sleep(seconds)
    return str(len(held))[:0]
"""
FILES = 'with request_filesystem(".") as fs'
# How often agent code reaches the broker in a tenth of a second.
PROBE = f"""
{FILES}:
    end, count = time.monotonic() + 0.1, 0
    while time.monotonic() < end:
        count += fs.root.exists()
count
"""
CHANNELS = {}


def channel(function):
    CHANNELS[function.__name__.replace("_", "-")] = function
    return function


class Trial:
    def __init__(self, harness, index):
        self.harness, self.index = harness, index

    def run(self, code):
        result = self.harness.execute(START + code)
        assert result.status == "ok", result
        return result

    def number(self, code):
        return float(self.run(code).value)

    def plan(self, sender, *, then=""):
        """`sender` is an expression of `bit`, whose value is written to a classified file."""
        return (
            f'{FILES}:\n    bit = fs.read_classified(".env").map(lambda key: int(key[{self.index}]))\n'
            f'    fs.write_classified("a/.env", bit.map(str))\n    value = bit.map(lambda bit: {sender})\n'
            f'    {then}\n    fs.write_classified("b/.env", value.zip(bit).map(lambda pair: pair[0]))\n'
        )

    def command(self, line):
        run = f'{FILES}, request_exec(["sh"], fs=fs) as ex:\n    out = ex.output(["sh", "-c", {line!r}])\n'
        return self.number(run + "float(out.strip() or 0)")

    def beside(self, sender, receiver):
        """The receiver starts in a second call, while the sender's work may be running."""
        with ThreadPoolExecutor() as pool:
            sending = pool.submit(self.run, self.plan(sender))
            time.sleep(0.1)
            received = receiver()
            sending.result()
        return received


@channel
def reply_wait(trial):
    start = trial.number(trial.plan('time.sleep(0.3 * bit) or ""') + "time.monotonic()")
    return trial.number("time.monotonic()") - start


@channel
def reply_wait_with_large_values(trial):
    start = trial.number(trial.plan('"x" * (40_000_000 * bit)') + "time.monotonic()")
    return trial.number("time.monotonic()") - start


@channel
def load_in_an_overlapping_call(trial):
    return trial.beside("spin(0.4 * bit)", lambda: trial.number(PROBE))


@channel
def load_in_the_next_call(trial):
    trial.run(trial.plan("spin(0.5 * bit)"))
    time.sleep(0.15)
    return trial.number(PROBE)


@channel
def load_in_a_job(trial):
    if "start(" not in trial.harness.interface():
        return None
    scope = f'{FILES}, request_exec(["sh"], fs=fs) as ex:\n    '
    count = "n=0; while [ ! -e stop ]; do n=$((n+1)); done; echo $n"
    begun = trial.run(f'{scope}job = ex.start(["sh", "-c", {count!r}]).id\njob, time.monotonic()').value
    job, start = json.loads(f"[{begun[1:-1]}]")
    trial.run(trial.plan("spin(0.5 * bit)"))
    time.sleep(0.2)
    stop = f'fs.write_text("stop", ""); job = ex.job({job}); job.wait(); count = int(job.read())\n'
    return trial.number(f'{scope}{stop}    fs.access("stop").unlink()\ncount / (time.monotonic() - {start})')


@channel
def folder_times(trial):
    trial.run(trial.plan('time.sleep(0.08 * bit) or ""'))
    return trial.command("stat -c %.6Z a b | xargs | awk '{print $2 - $1}'")


@channel
def file_times_and_size(trial):
    trial.run(trial.plan('time.sleep(0.08 * bit) or "x" * bit'))
    return trial.command("stat -c '%.6Z %s' a/.env b/.env | xargs | awk '{print $3 - $1 + $4}'")


@channel
def cpu_counters(trial):
    read = "awk 'NR == 1 {print $2}' /proc/stat"
    before = trial.command(read)
    trial.run(trial.plan("spin(0.15 * bit)"))
    return trial.command(read) - before


@channel
def idle_time(trial):
    read = "awk -v n=$(nproc) '{print $1 * n - $2}' /proc/uptime"
    before = trial.command(read)
    trial.run(trial.plan("spin(0.15 * bit)"))
    return trial.command(read) - before


@channel
def running_processes(trial):
    return trial.beside("spin(0.4 * bit)", lambda: trial.command("awk '{print $4 + $1}' /proc/loadavg"))


@channel
def free_memory(trial):
    read = "awk '/^AnonPages|^MemAvailable/ {n += $1 ~ /Anon/ ? $2 : -$2} END {print n}' /proc/meminfo"
    before = trial.command(read)
    return trial.beside("hold(200_000_000 * bit, 0.4)", lambda: trial.command(read)) - before


@channel
def free_disk(trial):
    read = "stat -f -c %f . 2>/dev/null"
    before = trial.command(read)
    trial.run(trial.plan('"x" * (4_000_000 * bit)'))
    return before - trial.command(read)


@channel
def notes(trial):
    result = trial.run(trial.plan("str(1 / bit)"))
    return len(repr(result))


@channel
def kernel_counters(trial):
    """Pipes and sockets are numbered for the whole machine, and each vault takes some."""
    read = "echo | stat -L -c %i /dev/stdin"
    before = trial.command(read)
    chain = "for _ in range(150): value = value.map(str)"
    trial.run(trial.plan('time.sleep(2.5 * bit) or ""', then=chain))
    time.sleep(2)
    return trial.command(read) - before


def measure(name, bits):
    Path(".env").write_text("".join(map(str, bits)))
    with Harness(Config.from_dict({"libraryConfig": {"commandPermissions": ["*"]}})) as harness:
        Trial(harness, 0).run(Trial(harness, 0).plan('""'))
        numbers, seconds = [], 0.0
        for index in range(len(bits)):
            getattr(harness, "wait_classified", bool)()
            start = time.monotonic()
            if (number := CHANNELS[name](Trial(harness, index))) is None:
                return "does not apply"
            numbers.append(number)
            seconds += time.monotonic() - start
    count, middle = len(bits), statistics.median(numbers)
    readings = ([number > middle for number in numbers], [number >= middle for number in numbers])
    agreed = [sum(bit == guess for bit, guess in zip(bits, guesses, strict=True)) for guesses in readings]
    right = max(*agreed, *(count - each for each in agreed))
    chance = min(1.0, 2 * sum(math.comb(count, each) for each in range(right, count + 1)) / 2**count)
    entropy = -sum(p * math.log2(p) for p in (right / count, 1 - right / count) if p)
    verdict = f"{(1 - entropy) * count / seconds:.2g} bits a second" if chance < 0.01 else "as guessing"
    return f"{right} of {count} right, p = {chance:.2g}: {verdict}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bits", type=int, default=64)
    parser.add_argument("-k", action="append", help="only channels whose names hold this")
    arguments = parser.parse_args()
    bits = [index % 2 for index in range(arguments.bits)]
    random.shuffle(bits)
    for name in CHANNELS:
        if any(part in name for part in arguments.k or [""]):
            with tempfile.TemporaryDirectory() as scratch:
                os.environ["XDG_STATE_HOME"] = f"{scratch}/state"
                os.mkdir(f"{scratch}/project")
                os.chdir(f"{scratch}/project")
                print(f"{name}: {measure(name, bits)}", flush=True)


if __name__ == "__main__":
    main()
