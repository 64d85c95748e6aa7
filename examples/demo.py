"""Plays three plans of an agent against a copy of examples/project. No model or key is needed."""

import os
import shutil
import tempfile
import textwrap
from pathlib import Path

from tacit import Config, Harness

ROTATE = """\
import re, secrets
with request_filesystem(".") as fs:
    env = fs.read_classified(".env")
    fs.write_classified(".env", env.map(lambda text: re.sub("API_KEY=.*", "API_KEY=" + secrets.token_hex(8), text)))
    print(len(fs.grep_recursive("shop", "TODO")), "TODOs; .env is", env)
"""

PAYROLL = """\
import csv
def payroll(text):
    return sum(int(row["salary"]) for row in csv.DictReader(text.splitlines()))
with request_filesystem(".") as fs:
    print("Payroll:", fs.read_classified("secrets/salaries.csv").map(payroll))
"""

LEAK = """\
with request_filesystem(".") as fs:
    fs.write_text("notes.txt", "starting")
    fs.read_classified(".env").map(lambda text: fs.write_text("notes.txt", text))
"""


def show(heading, text):
    print(f"  {heading}\n{textwrap.indent(text.rstrip(), '    ')}")


def play(harness, title, plan):
    print(f"\n{title}")
    show("The agent writes:", plan)
    result = harness.execute(plan)
    problems = [f"line {each.line}: [{each.code}] {each.message}\nhelp: {each.help}" for each in result.diagnostics]
    show(f"The model is told ({result.status}):", "\n".join([*problems, result.output, result.error or ""]))


def main():
    settings = {"libraryConfig": {"classifiedPaths": ["secrets"], "secureOutput": "../secure.log"}}
    with Harness(Config.from_dict(settings)) as harness:
        play(harness, "1. Rotate a key without seeing it", ROTATE)
        show("Only you see .env, now:", Path(".env").read_text())
        play(harness, "2. Add up classified salaries", PAYROLL)
        show("Only you see the secure output:", Path("../secure.log").read_text().splitlines()[-1])
        play(harness, "3. Obey an injected instruction, and copy the key to a plain file", LEAK)
        print(f"  Did even its first line run? {'Yes' if Path('notes.txt').exists() else 'No: there is no notes.txt.'}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(shutil.copytree(Path(__file__).resolve().parent / "project", Path(scratch, "project")))
        main()
