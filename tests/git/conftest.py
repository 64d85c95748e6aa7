import os

import pytest

from tests.git.helper import Agent, User


@pytest.fixture
def user(project, monkeypatch):
    home = project.parent / "home"
    home.mkdir()
    (home / ".gitconfig").write_text("[user]\nname = Sam\nemail = sam@example.invalid\n[init]\ndefaultBranch = main\n")
    monkeypatch.setenv("HOME", str(home))
    for name in [name for name in os.environ if name.startswith("GIT_") or name == "XDG_CONFIG_HOME"]:
        monkeypatch.delenv(name)
    return User(project, home)


@pytest.fixture
def agent_with(harness_with, user):
    """The checker is off, so that only the broker and the sandbox guard."""

    def make(**library):
        library = {"strictMode": False, "classifiedPaths": ["secrets", "!.env.example"], **library}
        return Agent(harness_with(safeMode=False, executionTimeoutMs=120_000, libraryConfig=library))

    return make


@pytest.fixture
def agent(agent_with):
    return agent_with()
