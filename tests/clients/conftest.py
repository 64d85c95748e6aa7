import os

import pytest

from tacit.clients import setup
from tests.agent.logs import keep_logging
from tests.clients.files import PROGRAM


@pytest.fixture(autouse=True)
def home(project, monkeypatch):
    """The user's own, with no client's settings in it."""
    keep_logging(monkeypatch)
    folder = project.parent / "home"
    folder.mkdir()
    monkeypatch.setenv("HOME", str(folder))
    for name in [
        name for name in os.environ if name.startswith(("XDG_CONFIG", "CLAUDE_", "OPENCODE_", "CODEX_", "GEMINI_"))
    ]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(setup, "find_program", lambda: PROGRAM)  # it takes a process each time
    return folder
