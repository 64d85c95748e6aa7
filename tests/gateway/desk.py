"""The test's side of office.py."""

import json
import shutil
import sys
from contextlib import suppress
from pathlib import Path

from tacit.broker.user import User
from tacit.contracts.questions import Answer

RULES = {
    "read_payroll": {"labels": ["private"]},
    "read_key": {"labels": ["classified"]},
    "get_*": {"labels": ["untrusted"]},
    "post": {"labels": ["publishes"]},
    "pay": {"requires": "0 < amount <= 500 and not saw_untrusted()", "otherwise": "ask"},
}
PLAIN = {
    name: {} for name in ("reply", "count", "die", "hang", "environment", "spawn", "erase_key", "cat", "save", "toil")
}


class Desk:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        # A copy, since a server is shown its whole package, and this one has a virtual environment to be searched.
        self.program = folder.with_name(f"{folder.name}-program") / "office.py"
        self.program.parent.mkdir()
        shutil.copy(Path(__file__).with_name("office.py"), self.program)
        self.put("key", "swordfish")

    def settings(self, tools=None, **more):
        arguments = ["-I", "-S", str(self.program), str(self.folder)]
        return {"command": sys.executable, "args": arguments, "tools": tools or RULES | PLAIN, **more}

    def put(self, name, text=""):
        (self.folder / name).write_text(text)

    def offer(self, *tools):
        self.put("tools.json", json.dumps(tools))

    def remove(self, name):
        (self.folder / name).unlink()

    def calls(self):
        return [tuple(each) for each in self._read("calls")]

    def starts(self):
        return len(self._read("starts"))

    def pids(self):
        """Of the servers that run now, and of what they have spawned, as this side of the sandbox numbers them."""
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                words = (process / "cmdline").read_text(errors="replace").split("\0")
                found += [int(process.name)] * (words[0] == sys.executable and str(self.folder) in words)
        return found

    def _read(self, name):
        file = self.folder / name
        return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []


def plan(*lines):
    return "\n    ".join(['with request_server("office") as office:', *lines])


def value(harness, expression):
    """What an expression over `office` gives, as a repr."""
    result = harness.execute(plan(f"found = {expression}") + "\nprint(repr(found), end='')")
    assert result.status == "ok", result
    return result.output


def codes(result):
    return [diagnostic.code for diagnostic in result.diagnostics]


class Person:
    def __init__(self, *choices):
        self.choices, self.questions, self.shown = list(choices), [], []
        self.user = User(ask=self._answer, show=lambda text, _: self.shown.append(text))

    def _answer(self, question):
        self.questions.append(question)
        return Answer(self.choices.pop(0))
