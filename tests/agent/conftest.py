import io
import json
import sys
from contextlib import ExitStack

import pytest

from tacit.cli import main
from tests.agent.logs import keep_logging
from tests.agent.scripted import ScriptedModel
from tests.agent.terminal import Terminal


class Scene:
    """A project with a secret in it, and a scripted model. No request to that may hold the secret, or the key."""

    secret = "hunter2-classified-value"
    key = "sk-agent-key-0123456789"

    def __init__(self, project, model, stack):
        self.model, self.state, self._stack = model, project.parent / "state", stack
        self._config = project.parent / "config.json"
        self.configure()
        (project / ".env").write_text(f"TOKEN={self.secret}\n")

    def configure(self, **settings):
        self._config.write_text(json.dumps(settings))

    def open(self, *steps, flags=()):
        """The agent, in a terminal."""
        self.model.steps += steps
        return self._stack.enter_context(Terminal(*self.arguments(flags)))

    def once(self, *steps, flags=(), prompt="Go."):
        """The exit status of `tacit agent -p`, in this process."""
        self.model.steps += steps
        return main(self.arguments(["-p", prompt, "--api-key", self.key, *flags]))

    def chat(self, monkeypatch, lines, *steps, flags=()):
        """The exit status of `tacit agent`, in this process, with these lines piped in."""
        self.model.steps += steps
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("\n".join(lines).encode())))
        return main(self.arguments(["--api-key", self.key, *flags]))

    def saved(self):
        return sorted(self.state.rglob("conversation-*.json"), key=lambda path: path.stat().st_mtime_ns)

    def arguments(self, flags):
        return ["agent", "--base-url", self.model.url, "--model", "scripted", "-c", str(self._config), *flags]


@pytest.fixture
def scene(project, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(project.parent / "state"))
    monkeypatch.setenv("OPENAI_API_KEY", Scene.key)
    monkeypatch.setenv("COLUMNS", "300")
    keep_logging(monkeypatch)
    with ScriptedModel() as model, ExitStack() as stack:
        monkeypatch.setattr(sys, "stdin", stack.enter_context(open("/dev/null")))
        scene = Scene(project, model, stack)
        yield scene
    assert not model.refused
    for text in (model.everything_sent(), *(path.read_text() for path in scene.saved())):
        assert scene.secret not in text
        assert scene.key not in text


@pytest.fixture
def pauses(monkeypatch):
    taken = []
    monkeypatch.setattr("tacit.agent.model.sleep", taken.append)
    return taken
