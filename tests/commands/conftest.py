import pytest

from tests.commands.helper import Agent


@pytest.fixture
def agent_with(harness_with):
    def make(executionTimeoutMs=120_000, **library):
        library = {"strictMode": False, "classifiedPaths": ["secrets"], **library}
        return Agent(harness_with(safeMode=False, executionTimeoutMs=executionTimeoutMs, libraryConfig=library))

    return make


@pytest.fixture
def agent(agent_with):
    return agent_with()
