import contextlib

import pytest

from tests.history.parts import Agent


@pytest.fixture
def agent_with(project):
    with contextlib.ExitStack() as agents:

        def make(**config):
            agent = Agent(**config)
            agents.callback(agent.conversation.close)
            return agent

        yield make


@pytest.fixture
def agent(agent_with):
    return agent_with()
