"""run_classified."""

import os

import pytest

from tacit.capabilities.commands import bubblewrap
from tests.commands.helper import SECRET, changed, lay_out, needs_bubblewrap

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
