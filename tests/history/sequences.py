"""Random file operations and commands through a real server, which is killed at random, and then undone."""

import os
import time
from contextlib import ExitStack
from pathlib import Path

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule, run_state_machine_as_test

from tests.history.parts import entries, sh, tree, undo
from tests.mcp.client import bare_server, receive, send

START = """
mkdir -p d/e f; echo a > a; echo b > d/b; echo c > d/e/c; chmod 750 a d/e; ln -s d/b link
head -c 300000 /dev/urandom > big; echo KEY=old > .env; echo KEY=inner > f/.env
"""
paths = st.sampled_from(["a", "big", "link", "d", "d/b", "d/e", "d/e/c", "f", "f/g", "h", "h/i/j", "é x"])


def forms(*texts):
    return st.builds(
        lambda text, one, two, number: text.format(a=repr(one), b=repr(two), n=number),
        st.sampled_from(texts),
        paths,
        paths,
        st.integers(0, 99),
    )


operations = forms(
    "fs.write_text({a}, '{n}')",
    "fs.write_text({a}, '{n}' * 200_000)",
    "fs.access({a}).append_text('{n}')",
    "fs.access({a}).unlink()",
    "fs.access({a}).rmdir()",
    "fs.access({a}).mkdir(parents=True)",
    "fs.access({a}).chmod(0o711)",
    "fs.access({a}).rename({b})",
    "fs.access({a}).copy({b})",
    "fs.write_classified('.env', fs.read_classified('.env').map(lambda text: text + '{n}'))",
    "fs.write_classified('.env.bak', fs.read_classified('.env'))",
)
lines = forms(
    "echo {n} > {a}",
    "echo {n} >> {a}",
    "rm -rf {a}",
    "mv {a} {b}",
    "cp -a {a} {b}",
    "mkdir -p {a}",
    "ln -sfn {a} {b}",
    "ln {a} {b}",
    "chmod 705 {a}",
    "sed -i s/./{n}/ {a}",
    "truncate -s {n} {a}",
)
commands = st.lists(lines, min_size=1, max_size=4).map(lambda some: f"ex.run(['sh', '-c', {'; '.join(some)!r}])")
plans = st.lists(operations | commands, min_size=1, max_size=5).map(
    lambda steps: (
        "with request_filesystem('.') as fs, request_exec(['sh'], fs=fs) as ex:\n"
        + "".join(f"    try:\n        {step}\n    except (OSError, ValueError):\n        pass\n" for step in steps)
    )
)


def require_same(now, wanted):
    both = {path: (now.get(path), wanted.get(path)) for path in now | wanted if not path.startswith(".hypothesis")}
    wrong = {path: [repr(one)[:100], repr(two)[:100]] for path, (one, two) in both.items() if one != two}
    assert not wrong, wrong


class Server:
    def __init__(self):
        self._running, self._process = ExitStack(), None
        self.plans = self.kills = 0
        self.seconds = 0.05  # that the last plan took

    def begin(self, code):
        self._process = self._process or self._running.enter_context(bare_server(".", "--quiet", "--no-strict"))
        self.plans += 1
        send(self._process, "tools/call", self.plans, name="execute_python", arguments={"code": code})

    def run(self, code):
        started = time.monotonic()
        self.begin(code)
        result = receive(self._process)["result"]["structuredContent"]
        assert result["status"] == "ok", result
        self.seconds = time.monotonic() - started
        while any(entry.is_running for entry in entries(limit=3)):  # a classified write can land after the reply
            time.sleep(0.01)

    def kill(self):
        self._running.close()
        self._process = None


def run_sequences(examples, steps, kills, is_repeatable=False):
    """In the working directory, which is empty. Gives the numbers of plans and of kills."""
    sh(START)
    os.setxattr("a", "user.tag", b"kept")
    root, server = Path.cwd(), Server()
    first = tree(root)

    def undoable():
        return [each for each in entries(after=floor[0]) if each.kind == "agent" and each.paths and not each.undone_by]

    floor = [0]

    class Sequence(RuleBasedStateMachine):
        @rule(plan=plans)
        def run(self, plan):
            server.run(plan)

        @precondition(lambda self: kills)
        @rule(plan=plans, moment=st.floats(0, 1))
        def kill_during(self, plan, moment):
            if server.kills >= kills:
                return
            for _ in range(2):
                server.run(plan)  # so that the moment falls in the plan, and not in the server's start
            server.begin(plan)
            time.sleep(moment * server.seconds)
            server.kill()
            server.kills += 1
            time.sleep(0.05)  # for the kernel to end its commands

        @rule()
        def undo_and_redo(self):
            if undoable():
                before = tree(root)
                undo(undo().id)
                require_same(tree(root), before)

        def teardown(self):
            while undoable():
                undo()
            require_same(tree(root), first)
            floor[0] = max((entry.id for entry in entries(limit=1)), default=0)

    options = {
        "deadline": None,
        "database": None,
        "derandomize": is_repeatable,
        "phases": [Phase.generate],
        "suppress_health_check": list(HealthCheck),
    }
    try:
        run_state_machine_as_test(
            Sequence, settings=settings(max_examples=examples, stateful_step_count=steps, **options)
        )
    finally:
        server.kill()
    return server.plans, server.kills
