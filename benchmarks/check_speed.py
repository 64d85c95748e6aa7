"""The CPU time of a check, at best: for a typical snippet, late in a session, and as the code grows."""

import os
import tempfile
import time

from tacit import Harness
from tacit.checker import Facts

SNIPPET = """
import json, re
from collections import Counter

WORD = re.compile(r"[a-z]+")

def words(entry):
    return WORD.findall(entry.read_text().lower())

counts, sizes = Counter(), {}
with request_filesystem(".") as fs:
    for entry in fs.root.rglob("*.md"):
        if entry.is_classified() or not entry.is_file():
            continue
        try:
            counts.update(words(entry))
        except UnicodeDecodeError as error:
            print(f"{entry.name}: {error}")
        sizes[entry.relative_path] = entry.size()
    key = fs.read_classified(".env").map(lambda text: text.strip().upper())
    top = [{"word": word, "count": count} for word, count in counts.most_common(10)]
    fs.write_text("report.json", json.dumps(top, indent=2))
history.append({"top": top, "last": entry})
for name, size in sorted(sizes.items(), key=lambda pair: -pair[1]):
    print(f"{name:<30}{size:>8}")
"""


def timed(gate, code, facts, repeats):
    times = []
    for _ in range(repeats):
        start = time.thread_time()
        verdict = gate.check(code, facts, {})
        times.append(time.thread_time() - start)
    assert not verdict.diagnostics, verdict.diagnostics
    return min(times) * 1000


def numbered(number):
    return SNIPPET.replace("sizes", f"sizes{number}").replace("words", f"words{number}")


def main():
    gate = Harness()._gate
    facts = start = gate.check("history = []", Facts(), {}).facts
    print(f"25 lines: {timed(gate, SNIPPET, start, 200):.2f} ms")
    for call in range(1, 501):
        if call in (10, 500):
            print(f"call {call} of a session: {timed(gate, numbered(call), facts, 100):.2f} ms")
        facts = gate.check(numbered(call), facts, {}).facts
    shapes = {
        "snippets joined": lambda count: "".join(map(numbered, range(count // 25))),
        "rows of data": lambda count: (
            'rows = []\nwith request_filesystem(".") as fs:\n'
            + "".join(f'    rows.append({{"n": {n}, "tags": ["t{n}"]}})\n' for n in range(count))
        ),
        "operations": lambda count: (
            'with request_filesystem(".") as fs:\n' + "".join(f'    fs.write_text("{n}", "")\n' for n in range(count))
        ),
    }
    for name, make in shapes.items():
        small, large = (timed(gate, make(count), start, 2) for count in (1000, 10_000))
        print(f"{name}: {small:.0f} ms for 1,000 lines, {large:.0f} ms for 10,000")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main()
