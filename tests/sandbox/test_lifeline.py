"""A tied process group ends with its parent, and needs no code of its own for that."""

import subprocess
import sys

import pytest

from tests.processes import eventually, is_running

PARENT = """
import subprocess, sys
from tacit.sandbox.lifeline import Lifeline
lifeline = Lifeline()
script = "trap '' TERM HUP IO; sleep 60 & echo $$ $!; wait"
child = subprocess.Popen(["sh", "-c", script], stdout=subprocess.PIPE, pass_fds=[lifeline.end], start_new_session=True)
lifeline.tie(child.pid)
print(child.stdout.readline().decode(), end="", flush=True)
input()
lifeline.cut()
input()
"""


@pytest.mark.parametrize("how", ["cut", "killed"])
def test_a_child_and_its_children_end(how):
    with subprocess.Popen([sys.executable, "-c", PARENT], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        try:
            pids = [int(word) for word in parent.stdout.readline().split()]
            assert len(pids) == 2 and all(map(is_running, pids))
            if how == "cut":
                parent.stdin.write(b"\n")
                parent.stdin.flush()
            else:
                parent.kill()
            assert eventually(lambda: not any(map(is_running, pids)))
        finally:
            parent.kill()
