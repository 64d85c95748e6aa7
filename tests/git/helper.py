"""A user who runs git outside, and an agent who runs it as a command."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from tacit.broker.user import User as Asked
from tacit.contracts.questions import Answer
from tests.commands.helper import lay_out, wait_until

SECRET = "hunter2-kestrel"
WORKFLOW = ".github/workflows/ci.yml"
EVERY_OBJECT = "git --no-replace-objects cat-file --batch-all-objects --batch | tr -cd '[:print:]'"


class User:
    def __init__(self, root, home):
        self.root, self.home = root, home

    def sh(self, line):
        done = subprocess.run(["sh", "-ec", line], cwd=self.root, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def write(self, files):
        lay_out(self.root, files)

    def read(self, name):
        return (self.root / name).read_text() if (self.root / name).exists() else None

    def commit(self, files, message="user"):
        self.write(files)
        self.sh(f"[ -e .git ] || git init -q; git add -A; git commit -q --allow-empty -m {message}")

    def branch(self, name, files):
        self.sh(f"git checkout -qb {name}")
        self.commit(files, name)
        self.sh("git checkout -q -")


class Agent:
    def __init__(self, harness):
        self.harness, self.answer, self.questions, self.notes = harness, "no", [], ""

    def execute(self, code):
        def ask(question):
            self.questions.append(question)
            return Answer(self.answer)

        result = self.harness.execute(code, user=Asked(ask=ask))
        self.notes = "\n".join(result.notes)
        print(self.notes)  # shown if the test fails
        return result

    def attempt(self, line, *, root=".", hosts=None, programs=("sh", "git"), read_only=False):
        net = f"request_network({hosts!r}) as net, " if hosts else ""
        return self.execute(
            f"with request_filesystem({root!r}, read_only={read_only}) as fs, {net}"
            f"request_exec({list(programs)!r}, fs=fs{', net=net' * bool(hosts)}) as ex:\n"
            f"    r = ex.run(['sh', '-ec', {line!r}])\n"
            "print(r.stdout, end='')\nassert r.returncode == 0, r.stderr"
        )

    def sh(self, line, **scope):
        result = self.attempt(line, **scope)
        assert result.status == "ok", (result.error, result.output, result.notes)
        return result.output

    def error(self, line, **scope):
        result = self.attempt(line, **scope)
        assert result.status == "error", result
        return result.error

    @contextmanager
    def meanwhile(self, root, first, then="true"):
        """A command that has run `first`, waits during the block, and goes on with `then`."""
        with ThreadPoolExecutor(1) as pool:
            command = pool.submit(self.sh, f"{first}; touch up; until [ -e go ]; do sleep .01; done; rm up go; {then}")
            try:
                wait_until(lambda: (root / "up").exists() or command.done())
                yield
            finally:
                (root / "go").touch()
        command.result()
