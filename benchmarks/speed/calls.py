"""The cost of a call, through each sandbox's library."""

import os
import statistics
import subprocess
from pathlib import Path

from pydantic_monty import Monty

from benchmarks.speed.measuring import Row, interleaved, ok, timed
from tacit import Config, Harness

# The same 25 lines for both, but for how each reaches files. They hold a capability, so the checker goes deep.
PLAN = """\
import json

def parse(line):
    name, _, rest = line.partition(":")
    return name.strip(), [int(part) for part in rest.split(",")]

def summarize(numbers):
    ordered = sorted(numbers)
    return {"low": ordered[0], "high": ordered[-1], "total": sum(ordered)}

report = {}
skipped = []
OPEN
    for path in ["north.txt", "south.txt", "west.txt"]:
        for line in READ(path).splitlines():
            if not line or line.startswith("#"):
                skipped.append(path)
                continue
            name, numbers = parse(line)
            report[f"{path}/{name}"] = summarize(numbers)
best = max(report, key=lambda key: report[key]["total"])
lines = [f"{key} {json.dumps(value)}" for key, value in sorted(report.items())]
if skipped:
    lines.append(f"skipped {len(skipped)}")
best, len(lines)
"""
OURS = PLAN.replace("OPEN", 'with request_filesystem(".") as fs:').replace("READ", "fs.read_text")
THEIRS = PLAN.replace("OPEN", "if True:").replace("READ", "read_text")
STUBS = """\
def read_text(path: str) -> str: ...
def write_text(path: str, text: str) -> int: ...
def exists(path: str) -> bool: ...
def run(argv: list[str]) -> str: ...
"""
HOST = {
    "read_text": lambda path: Path(path).read_text(),
    "write_text": lambda path, text: Path(path).write_text(text),
    "exists": os.path.exists,
    "run": lambda argv: subprocess.run(argv, capture_output=True, text=True, check=True).stdout,
}
ANSWER = ("north.txt/b", 7)

# A command finds the files, and the plan reads them and writes a report. Monty's host runs the command unconfined.
TYPICAL = """\
import json

OPEN
    found = RUN(["grep", "-l", "sales", "north.txt", "south.txt", "west.txt"])OUT
    totals = {}
    for path in found.splitlines():
        for line in READ(path).splitlines():
            if line.startswith("#"):
                continue
            name, _, numbers = line.partition(":")
            totals[name] = totals.get(name, 0) + sum(int(part) for part in numbers.split(","))
    ranked = sorted(totals.items(), key=lambda pair: -pair[1])
    WRITE("report.json", json.dumps(dict(ranked), indent=2))
ranked[0]
"""


def spelled(plan, **words):
    for word, text in words.items():
        plan = plan.replace(word, text)
    return plan


OUR_TYPICAL = spelled(
    TYPICAL,
    OPEN='with request_filesystem(".") as fs, request_exec(["grep"]) as ex:',
    RUN="ex.run",
    OUT=".stdout",
    READ="fs.read_text",
    WRITE="fs.write_text",
)
THEIR_TYPICAL = spelled(TYPICAL, OPEN="if True:", RUN="run", OUT="", READ="read_text", WRITE="write_text")

COMPUTE = {
    "recursion": "def fib(n: int) -> int:\n    return n if n < 2 else fib(n - 1) + fib(n - 2)\nfib(30)",
    "loops": "total = 0\nfor n in range(1_500_000):\n    total += n * n % 7\ntotal",
    "dicts": "counts = {}\nfor n in range(600_000):\n    key = str(n % 5000)\n"
    "    counts[key] = counts.get(key, 0) + 1\nlen(counts)",
    "JSON": "import json\nrows = [{'id': n, 'tags': ['a', 'b']} for n in range(2000)]\n"
    "sum(len(json.loads(json.dumps(rows))) for _ in range(60))",
}


def lay_out():
    for name in ("north", "south", "west"):
        Path(f"{name}.txt").write_text("# sales\na: 3,1,2\nb: 9,7\n")


def checked(pool):
    return pool.checkout(type_check=True, type_check_stubs=STUBS, limits={"max_suspensions": 10**6})


def ours(runner, code=OURS, answer=ANSWER):
    assert ok(runner.execute(code)).value == repr(answer)


def theirs(session, code=THEIRS, answer=ANSWER):
    assert session.feed_run(code, external_lookup=HOST) == answer


def theirs_fresh(pool, *arguments):
    with checked(pool) as session:
        theirs(session, *arguments)


def fresh():
    lay_out()
    with Harness() as harness, Monty() as pool:
        tacit, monty = interleaved(200, lambda: ours(harness), lambda: theirs_fresh(pool))
        yield Row("check and run 25 lines, fresh namespace", tacit, "Monty", monty, 0.15)
        (back_to_back,) = interleaved(200, lambda: ours(harness))
        yield Row("the same with no pause, so forks are not hidden", back_to_back, "Monty", monty)


def typical():
    lay_out()
    answer, config = ("b", 48), Config.from_dict({"libraryConfig": {"commandPermissions": ["grep *"]}})
    with Harness(config) as harness, Monty() as pool:
        whole, check, monty = interleaved(
            40,
            lambda: ours(harness, OUR_TYPICAL, answer),
            lambda: ok(harness.check(OUR_TYPICAL)),
            lambda: theirs_fresh(pool, THEIR_TYPICAL, answer),
        )
    yield Row("check and run a plan with files and a command", whole, "Monty", monty)
    yield Row("its check alone", check, "Monty, checked and run", monty)


def session():
    lay_out()
    with Harness() as harness, Monty() as pool:
        with harness.session() as tacit, checked(pool) as monty:
            first, peer = interleaved(40, lambda: ours(tacit), lambda: theirs(monty))
            yield Row("the same in a session, median of calls 1 to 40", first, "Monty", peer, 0.15)
        early, late = [], []
        with harness.session() as old:
            for _ in range(480):
                ours(old)
            for _ in range(8):  # in turns, so that drift hits both alike
                with harness.session() as young:
                    pairs = [(timed(lambda: ours(young)), timed(lambda: ours(old))) for _ in range(12)][7:]
                early += [pair[0] for pair in pairs]
                late += [pair[1] for pair in pairs]
        yield Row("about call 500 of a session", statistics.median(late), "call 10", statistics.median(early), 1.2)
        with harness.session() as tacit, checked(pool) as monty, pool.checkout() as bare:
            times = interleaved(40, *(lambda s=s, f=f: f(s, "1 + 1", 2) for s, f in ((tacit, ours), (monty, theirs))))
            yield Row("`1 + 1` in a session", times[0], "Monty", times[1])
            times = interleaved(200, lambda: ours(tacit, "1 + 1", 2), lambda: theirs(bare, "1 + 1", 2))
            yield Row("`1 + 1` in a session, back to back", times[0], "Monty, no type check", times[1])


def host_calls():
    lay_out()
    count = 2000
    loop = f"sum(1 for _ in range({count}) if {{}})"
    opened = 'with request_filesystem(".") as fs:\n    entry = fs.access("north.txt")\n    found = {}\nfound'
    with_tools = f"with request_tools() as tools:\n    found = {loop.format('tools.exists(NAME)')}\nfound"

    def exists(path: str) -> bool:
        return os.path.exists(path)

    with Harness(tools=[exists]) as harness, Monty() as pool, harness.session() as tacit, checked(pool) as monty:
        held, looked_up, tool, peer = interleaved(
            15,
            lambda: ours(tacit, opened.format(loop.format("entry.exists()")), count),
            lambda: ours(tacit, opened.format(loop.format('fs.access("north.txt").exists()')), count),
            lambda: ours(tacit, with_tools.replace("NAME", '"north.txt"'), count),
            lambda: theirs(monty, loop.format('exists("north.txt")'), count),
        )
    yield Row("each of 2,000 `entry.exists()`", held / count, "Monty's host call", peer / count, 1)
    yield Row("each of 2,000 `fs.access(name).exists()`", looked_up / count, "Monty's host call", peer / count, 1)
    yield Row("each of 2,000 calls of a host's tool", tool / count, "Monty's host call", peer / count, 1)


def compute():
    with Harness() as harness, Monty() as pool:
        for name, code in COMPUTE.items():
            body, _, last = code.rpartition("\n")

            def cpython(body=body, last=last):
                namespace = {}
                exec(body, namespace)
                return eval(last, namespace)

            answer = cpython()
            tacit, plain, monty = interleaved(
                25,
                lambda code=code, answer=answer: ours(harness, code, answer),
                cpython,
                lambda code=code, answer=answer: theirs_fresh(pool, code, answer),
            )
            yield Row(f"compute: {name}", tacit, f"CPython (Monty takes {monty / plain:.1f} times that)", plain, 1.2)


def classified():
    Path(".env").write_text("KEY=1")
    rotation = (
        'import re, secrets\nwith request_filesystem(".") as fs:\n'
        '    new = fs.read_classified(".env").map(lambda t: re.sub("KEY=.*", "KEY=" + secrets.token_hex(16), t))\n'
        '    fs.write_classified(".env", new)'
    )

    def rotate():
        before = Path(".env").read_text()
        ok(harness.execute(rotation))
        assert Path(".env").read_text() != before, "the key was not written by the time of the reply"

    with Harness() as harness:
        (taken,) = interleaved(15, rotate)
    yield Row("rotate a key in a classified file, written at the reply", taken, "the goal", 0.3, 1)
