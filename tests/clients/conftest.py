import pytest

from tests.agent.logs import keep_logging


@pytest.fixture(autouse=True)
def _own_home(tmp_path_factory, monkeypatch):
    keep_logging(monkeypatch)
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("XDG_STATE_HOME", str(home / "state"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(home / "config"))
