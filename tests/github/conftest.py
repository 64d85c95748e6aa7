import contextlib
import functools
import shutil

import pytest

from examples.github.standin import StandIn, injection_scene
from tests.github.driving import Agent
from tests.github.gitea import running


@pytest.fixture
def github():
    with StandIn() as stand_in:
        yield injection_scene(stand_in)


@pytest.fixture
def agent_with(harness_with):
    """The checker is off, since the broker must hold by itself."""
    return lambda settings, **config: Agent(harness_with(safeMode=False, libraryConfig={"github": settings}, **config))


@pytest.fixture
def agent(agent_with, github):
    return agent_with(github.settings())


@pytest.fixture
def tainted(agent):
    agent("gh.files(gh.repo('acme/core'))")
    return agent


@pytest.fixture(scope="session")
def gitea(pytestconfig, tmp_path_factory):
    return _one_gitea(pytestconfig, tmp_path_factory.getbasetemp() / "gitea")


@functools.cache
def _one_gitea(config, folder):
    """A fixture of session scope would start another in each module that imports it."""
    program = shutil.which("gitea")
    if program is None:
        pytest.skip("gitea is not on PATH")
    stack = contextlib.ExitStack()
    config.add_cleanup(stack.close)
    folder.mkdir()
    return stack.enter_context(running(program, folder))
