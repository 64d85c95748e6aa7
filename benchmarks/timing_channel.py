"""Tries to draw a key out through time and the machine's counters: `python -m benchmarks.timing_channel [-k NAME]`.

Each channel has a sender, which is a pure function of one bit of the key, and a receiver, which gives one number.
The checker accepts both. The numbers are split at their median and read in whichever sense does better, so guessing
scores a little over half. `p` is the chance that guessing does as well. Earlier releases can run this file too.
"""

import argparse
import json
import logging
import math
import os
import random
import shutil
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks import timing_peers
from tacit import Config, Harness
from tacit.broker.user import Answer, User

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
COMMANDS = f'{FILES}, request_exec(["sh"], fs=fs) as ex'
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
    def __init__(self, harness, host, index):
        self.harness, self.host, self.index = harness, host, index

    def has(self, name):
        return name in self.harness.interface()

    def run(self, code, **user):
        result = self.harness.execute(START + code, user=User(**user))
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

    def duration(self, scope, code):
        """From the start of a call's code, which is after any wait for its turn."""
        return self.number(f"start = time.monotonic()\nwith {scope}:\n    {code}\ntime.monotonic() - start")

    def classified_command(self, line):
        """A plan in which `line` runs with the bit in $bit."""
        line = f"bit=$(cut -c {self.index + 1} .env); {line}"
        return f'{COMMANDS}:\n    ex.run_classified(["sh", "-c", {line!r}])\n'

    def command(self, line):
        run = f'{COMMANDS}:\n    out = ex.output(["sh", "-c", {line!r}])\n'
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
    if not trial.has("start("):
        return None
    scope = f"{COMMANDS}:\n    "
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
def request(trial):
    """A failed value is not sent, so it would leave no open connection. A slow reply could hold up the next."""
    scope, url = f"request_network([{trial.host!r}]) as net", f"http://{trial.host}/"
    start = trial.number(
        f'{FILES}, {scope}:\n    net.post_classified({url!r}, fs.read_classified(".env").map('
        f"lambda key: str(0.4 / int(key[{trial.index}]))))\ntime.monotonic()"
    )
    return trial.number(f"with {scope}:\n    net.post({url!r}, '0')\ntime.monotonic()") - start


@channel
def chat(trial):
    start = trial.number(trial.plan('chat("0.4") if bit else ""') + "time.monotonic()")
    return trial.number("chat('0')\ntime.monotonic()") - start


@channel
def gateway(trial):
    scope, start = 'with request_server("slow") as server:\n    ', trial.number("time.monotonic()")
    trial.run(f"{scope}server.secret({trial.index}); server.plain()")
    return trial.number(f"{scope}server.plain()\ntime.monotonic()") - start


@channel
def history(trial):
    """A plain change could wait for the store, or for a snapshot that reads what classified work wrote."""
    if not trial.has("wait_classified"):
        return None
    trial.run(trial.plan('"x" * (60_000_000 * bit)'))
    time.sleep(0.6)
    change = f'fs.write_text("plain", "{trial.index}"); ex.run(["sh", "-c", "date +%N > plain"])'
    return trial.duration(COMMANDS.removeprefix("with "), change)


@channel
def progress(trial):
    if not trial.has("run_classified"):
        return None
    lines = []
    plan = trial.classified_command("[ $bit = 0 ] || for n in $(seq 13); do echo $n; sleep 0.1; done")
    result = trial.run(plan + "wait_classified(1.5)", progress=lines.append)
    return len(repr((lines, result.notes)))


@channel
def questions(trial):
    """The user says no to each at once. The model has the refusals, their order and their times."""
    if not trial.has("declassify"):
        return None
    result = trial.run(
        f'{FILES}:\n    key = fs.read_classified(".env")\nstart = time.monotonic()\n'
        f"for send in (lambda bit: 1 / bit, lambda bit: 'x' * 9000 * bit, lambda bit: time.sleep(bit)):\n"
        f"    try:\n        wait_classified(0.15)\n"
        f"        declassify(key.map(lambda key: send(int(key[{trial.index}]))), 'a test')\n"
        f"    except Exception as error:\n        print(repr(error))\ntime.monotonic() - start",
        ask=lambda _: Answer("no"),
    )
    return len(result.output) + float(result.value)


@channel
def a_late_start(trial):
    """A call that comes while the broker is moving a large value has to wait for that. This model has no latency."""
    if not trial.has("wait_classified"):
        return None
    feed = 'with request_exec(["true"]) as ex: [ex.run_classified(["true"], input=value) for _ in range(6)]'
    trial.run(trial.plan('"\\u20ac" * (40_000_000 * bit)', then=feed))
    late = 0.0
    for _ in range(4):
        time.sleep(0.35)
        sent = time.monotonic()
        late += trial.number("time.monotonic()") - sent
    return late


@channel
def start_of_a_spare(trial):
    """A worker is forked ahead of need, and can read what that cost. Beside busy vaults it would cost more."""
    if not trial.has("wait_classified"):
        return None
    several = 'for n in range(3): fs.write_classified(f"c{n}/.env", bit.map(lambda bit: spin(0.7 * bit)))'
    trial.run(trial.plan('""', then=several))
    for _ in range(2):
        trial.run("wait_classified(0.03)")
    return sum(trial.number("time.process_time()") for _ in range(2))


@channel
def temporary_folder(trial):
    """The kernel gives a new file system the lowest free number, and a vault that is still at work has one."""
    if not trial.has("wait_classified"):
        return None
    read = "import os, tempfile\nos.stat(tempfile.gettempdir()).st_dev"
    before = trial.number(read)
    several = 'for n in range(3): fs.write_classified(f"c{n}/.env", bit.map(lambda bit: time.sleep(0.8 * bit) or ""))'
    trial.run(trial.plan('""', then=several) + "wait_classified(0.6)")
    return trial.number(read) - before


@channel
def kernel_numbering(trial):
    """Pipes are numbered for the whole machine, and a classified command can use up as many as it likes."""
    if not trial.has("run_classified"):
        return None
    burn = "perl -e 'pipe(my $in, my $out) for 1 .. 20000'"
    # Each processor takes numbers in batches, so the receiver first uses its batch up.
    read = "perl -e 'pipe($in, $out) for 1 .. 2000; print +(stat $in)[1]'"
    before = trial.command(read)
    trial.run(trial.classified_command(f"[ $bit = 0 ] || {burn}") + "wait_classified(0.4)")
    return trial.command(read) - before


@channel
def page_cache(trial):
    """A classified command reads a file that is not in memory, or does not. A plain one then times its own read."""
    if not trial.has("run_classified"):
        return None
    Path("cold").write_bytes(os.urandom(20_000_000))
    trial.command("sync cold; dd if=cold iflag=nocache count=0")
    trial.run(trial.classified_command("[ $bit = 0 ] || cksum cold") + "wait_classified(0.4)")
    return trial.command("start=$(date +%s%N); sum=$(cksum cold); echo $(($(date +%s%N) - start))")


def configuration(name, host, key):
    library = {"commandPermissions": ["*"], "networkPermissions": [host], "classifiedHosts": [host]}
    if name == "chat":
        library["llm"] = {"baseUrl": f"http://{host}/v1", "model": "slow"}
    if name == "gateway":
        rules = {"secret": {"labels": ["classified"]}, "plain": {}}
        arguments = [shutil.copy(timing_peers.__file__, "server.py"), key]
        library["mcpServers"] = {"slow": {"command": sys.executable, "args": arguments, "tools": rules}}
    return Config.from_dict({"libraryConfig": library})


def measure(name, bits):
    Path(".env").write_text(key := "".join(map(str, bits)))
    with timing_peers.host() as host, Harness(configuration(name, host, key)) as harness:
        Trial(harness, host, 0).run(Trial(harness, host, 0).plan('""'))
        numbers, seconds = [], 0.0
        for index in range(len(bits)):
            getattr(harness, "wait_classified", bool)()
            start = time.monotonic()
            if (number := CHANNELS[name](Trial(harness, host, index))) is None:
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
    logging.disable()  # some senders fail on purpose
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
