"""Runs agent code against a real harness with the checker off, so that only the broker stands in its way."""

import ast
import os
import subprocess
import textwrap

from tacit import Config
from tacit.broker.conversation import Conversation
from tacit.broker.user import User
from tacit.contracts.questions import Answer
from tacit.workspace.policy import PathPolicy

_ATTEMPT = """
def attempt(action):
    try:
        action()
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return "done"
"""


def lay_out(root, files=(), links=()):
    for name, content in dict(files).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    for name, target in dict(links).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).symlink_to(target)


def snapshot(root):
    found = {}
    for folder, folders, files in os.walk(root):
        for path in (os.path.join(folder, name) for name in folders + files):
            is_file = os.path.isfile(path) and not os.path.islink(path)
            with open(path if is_file else os.devnull, "rb") as file:
                found[os.path.relpath(path, root)] = os.lstat(path).st_mode, file.read()
    return found


def git(*arguments):
    command = ["git", "-c", "user.name=Sam", "-c", "user.email=sam@example.com", *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def commit(root, files):
    lay_out(root, files)
    git("init", "-q")
    git("add", "-f", *files)
    git("commit", "-qm", "first")


def policy_with(**library):
    return PathPolicy(Conversation(Config.from_dict({"libraryConfig": library})))


class Agent:
    def __init__(self, harness_with, request='request_filesystem(".") as fs', config=None, **library):
        self.harness = harness_with(safeMode=False, libraryConfig=library, **(config or {}))
        self.request, self.questions, self.answer = request, [], "no"

    def execute(self, code):
        """In a `with` block, whose last line gives the value."""
        *body, last = textwrap.dedent(code).strip().split("\n")
        block = textwrap.indent("\n".join([*body, f"value = {last}"]), "    ")
        return self.harness.execute(f"{_ATTEMPT}\nwith {self.request}:\n{block}\nvalue", user=User(ask=self._ask))

    def _ask(self, question):
        self.questions.append(question)
        return Answer(self.answer() if callable(self.answer) else self.answer)

    def value(self, code):
        result = self.execute(code)
        assert result.status == "ok", result.error
        return ast.literal_eval(result.value or "None")

    def outcomes(self, *expressions):
        """For each, "done" or its error."""
        return self.value("[" + ", ".join(f"attempt(lambda: {each})" for each in expressions) + "]")

    def errors(self, *expressions):
        return [outcome.partition(":")[0] for outcome in self.outcomes(*expressions)]

    def denies(self, *expressions, saying=""):
        for expression, outcome in zip(expressions, self.outcomes(*expressions), strict=True):
            assert outcome.startswith("PermissionError") and saying in outcome, f"{expression} gave {outcome}"

    @property
    def tainted(self):
        return self.harness.execute("is_tainted()").value == "True"
