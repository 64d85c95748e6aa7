"""A worker runs the code that the checker has compiled, and rehearses while it waits for it."""

import subprocess
import sys

import pytest


def test_tracebacks_tell_the_snippets_apart(harness):
    with harness.session() as session:
        session.execute("def halves(n):\n    return [1 / each for each in n]")
        error = session.execute("zeros = [0]\nhalves(zeros)").error
    assert '"<snippet>", line 2, in <module>\n    halves(zeros)' in error
    assert '"<earlier snippet>", line 2, in halves\n    return [1 / each for each in n]' in error


def test_a_constant_set_has_the_order_that_cpython_gives_it(harness):
    code = "(lambda: [each for each in {26, 18, 2, 10}])()"
    assert harness.execute(code).value == repr(eval(code))


@pytest.mark.parametrize("where", ["Where", "\N{FULLWIDTH LATIN CAPITAL LETTER W}here"])
def test_a_where_of_an_earlier_snippet_is_held_at_run_time(harness, monkeypatch, where):
    monkeypatch.setattr("tacit.checker.prove", lambda *_: ([], None))
    with harness.session() as session:
        session.execute(f"Positive = Annotated[int, {where}(lambda n: n > 0)]")
        assert "does not hold" in session.execute("def take(n: Positive): ...\ntake(0)").error


def test_a_rehearsal_runs_to_its_end_and_tells_the_broker_nothing():
    code = """
import os, socket
from tacit import Harness
from tacit.guest import link, namespace, output, proxies, rehearsal, worker
from tacit.guest.disk import places
setup, (ours, theirs), printed = Harness()._pool._setup, socket.socketpair(), []
namespace.prepare(setup)
namespace.finish(setup, [])
worker.connect(ours.detach())
output.stdout.emit = lambda text, _: printed.append(text)
rehearsal.rehearse()
left = link.active, proxies._live_scopes, places._blocks
link.channel.socket.close()
os.write(1, repr((printed[0][:17], any(left), theirs.recv(1))).encode())
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stdout == repr(('{"0": ["a", "1"]}', False, b""))
