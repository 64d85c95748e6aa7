"""run_classified."""

import os
from pathlib import Path

import pytest

from tacit.capabilities.commands import bubblewrap
from tests.commands.helper import SECRET, changed, lay_out, long_nap, needs_bubblewrap, sleepers, wait_until

pytestmark = needs_bubblewrap
KEEP = "fs.write_classified('secrets/out', result.map(lambda r: f'{r.returncode} {r.stdout}'))\nprint(result)"


@pytest.mark.parametrize("has_overlays", [True, False])
def test_it_sees_secrets_and_leaves_none_behind(agent_with, project, monkeypatch, has_overlays):
    has_overlays &= bubblewrap.has_overlays(bubblewrap.find([]))
    monkeypatch.setattr(bubblewrap, "has_overlays", lambda program: has_overlays)
    lay_out(project, {".env": SECRET, "secrets/k": "K", "a": "A", "log": "own"})
    os.mkfifo(project / "pipe")
    agent = agent_with(secureOutput=str(project / "log"))
    script = "cat .env secrets/k log pipe -; cp .env ~/copy; cp .env copy && rm a && echo wrote; exit 3"
    result = agent.execute(f"result = ex.run_classified(['sh', '-c', {script!r}], input=classify('in'))\n{KEEP}")
    assert result.output == "Classified(***)\n" and not any("command" in note for note in result.notes)
    assert (project / "secrets/out").read_text() == f"3 {SECRET}Kin" + "wrote\n" * has_overlays
    assert agent.sh("cat a copy ~/copy 2>/dev/null") == "A"
    assert changed() == [["secrets/out"]]


def test_how_it_fails_does_not_show(agent, agent_with):
    replies = [
        agent.execute(f"result = ex.run_classified({argv}, timeout=0.2)\n{KEEP}", ["sh", "./absent"])
        for argv in (["sh", "-c", "true"], ["sh", "-c", "sleep 100"], ["./absent"])
    ]
    assert len({(reply.status, reply.output, tuple(reply.notes)) for reply in replies}) == 1
    assert "needs bubblewrap" in agent_with(unconfinedCommands=True).error("ex.run_classified(['sh'])")


def test_a_root_swapped_for_a_link_after_the_call_is_not_followed(agent, project):
    lay_out(project, {"app/note": "own", "../outside/note": "outside", "secrets/out": "old"})
    agent.printed(f"""
with request_filesystem("app") as app, request_exec(["cat"], fs=app) as inner:
    result = inner.run_classified(["cat", "note"])
ex.run(["sh", "-c", "mv app old; ln -s ../outside app"])
{KEEP}""")
    assert (project / "secrets/out").read_text() == "old"


@pytest.mark.fixed_slots
def test_it_stands_still_while_a_call_runs_and_holds_up_no_command(agent, project):
    nap = long_nap()
    script = f"setsid sh -c 'while kill -CONT -1; do :; done' & setsid sleep {nap} & wait"
    agent.printed(f"result = ex.run_classified(['sh', '-c', {script!r}])\n{KEEP}")
    wait_until(lambda: sleepers(nap))
    with agent.meanwhile(project, "true"):
        (pid,) = sleepers(nap)
        assert Path(f"/proc/{pid}/stat").read_text().split()[2] == "T"
    agent.harness.close(timeout=0)
    wait_until(lambda: not sleepers(nap))
