import functools

import pytest

from tests.files.helper import Agent


@pytest.fixture
def agent_with(harness_with):
    return functools.partial(Agent, harness_with)


@pytest.fixture
def agent(agent_with):
    return agent_with(classifiedPaths=["secrets"])
