"""Searches, and inputs ten times as large."""

import json
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from benchmarks.speed.calls import OURS, lay_out
from benchmarks.speed.measuring import Row, interleaved, megabytes, ok
from tacit import Harness

PATTERNS = ["socketpair", r"TODO|FIXME", r"^class \w+Error\(", r"[0-9]{4}-[0-9]{2}-[0-9]{2}", r"\w{60}"]
OPEN = 'with request_filesystem(".") as fs:\n    '

# In a process of its own, since a peak cannot be reset. The worker is asked while it lives.
PEAK = """
import json, re, sys
from tacit import Harness
def peak(pid):
    return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open(f"/proc/{pid}/status").read())[1])
with Harness() as harness, harness.session() as session:
    session.execute("1")
    assert session.execute(json.load(sys.stdin)).status == "ok"
    print(peak("self") + peak(session._namespace._group._group))
"""


def grep():
    skipped = shutil.ignore_patterns("site-packages", "__pycache__", "config-3*", "lib-dynload")
    shutil.copytree(sysconfig.get_path("stdlib"), "stdlib", ignore=skipped)
    with Harness() as harness:
        for pattern in PATTERNS:
            code = f"{OPEN}print(len(fs.grep_recursive('stdlib', {pattern!r})))"
            command = ["grep", "-rEI", pattern, "stdlib"]
            tacit, gnu = interleaved(
                9,
                lambda code=code: ok(harness.execute(code)),
                lambda command=command: subprocess.run(command, capture_output=True, check=True),
            )
            shown = pattern.replace("|", r"\|")
            yield Row(f"`grep_recursive` over the standard library for `{shown}`", tacit, "`grep -rE`", gnu, 3)


def snippet(scale):
    return "\n".join(OURS.replace("parse", f"parse{n}").replace("summarize", f"sum{n}") for n in range(20 * scale))


def file(scale):
    Path(f"{scale}.log").write_text("2024-01-01 GET /index.html 200 12\n" * 100_000 * scale)
    return (
        f"{OPEN}text = fs.read_text('{scale}.log')\n    fs.write_text('copy.log', text)\n    fs.grep('copy.log', '404')"
    )


def tree(scale):
    for number in range(2000 * scale):
        path = Path(f"tree{scale}", f"folder{number // 50}", f"file{number}.py")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("x = 1\n" * 20)
    return f"{OPEN}fs.access('tree{scale}').rglob('*.py')\n    fs.grep_recursive('tree{scale}', 'needle')"


def peak(code):
    return int(subprocess.check_output([sys.executable, "-c", PEAK], input=json.dumps(code), text=True))


def tenfold():
    lay_out()
    sizes = {snippet: "a snippet of 5,000 lines", file: "a file of 34 MB", tree: "a tree of 20,000 files"}
    with Harness() as harness:
        for make, name in sizes.items():
            large, small = make(10), make(1)
            times = interleaved(15, *(lambda code=code: ok(harness.execute(code)) for code in (large, small)))
            yield Row(f"{name}: time", times[0], "a tenth of it", times[1], 12)
            yield Row(f"{name}: peak memory", peak(large), "a tenth of it", peak(small), 12, megabytes)
