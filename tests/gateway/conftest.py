import pytest

import tacit.capabilities.gateway.protocol  # noqa: F401  The SDK loads now, and not within a test's short time limit.
from tests.agent.logs import keep_logging
from tests.gateway.desk import Desk


@pytest.fixture(autouse=True)
def patience(monkeypatch):
    monkeypatch.setattr("tacit.capabilities.gateway.servers.START_UP_SECONDS", 60)


@pytest.fixture
def desk(project):
    return Desk(project.parent / "desk")


@pytest.fixture
def confined(request):
    """A sandbox takes ten times as long to start, and rules and signatures do not depend on it."""
    return request.path.stem not in ("test_rules", "test_signatures")


@pytest.fixture
def office(desk, harness_with, confined):
    """Makes a harness with the server "office". `server` has more of its settings."""

    def make(tools=None, server=None, **config):
        entry = desk.settings(tools, **{"confined": confined} | (server or {}))
        library = {"mcpServers": {"office": entry}} | config.pop("libraryConfig", {})
        return harness_with(libraryConfig=library, **config)

    return make


@pytest.fixture(params=[True, False], ids=["checked", "unchecked"])
def safe_mode(request):
    return request.param


@pytest.fixture
def cli(monkeypatch):
    from tacit.cli import main

    keep_logging(monkeypatch)
    return lambda *words: main([str(word) for word in words])
