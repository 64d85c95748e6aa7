import contextlib

import pytest

from examples.github.standin import StandIn, injection_scene
from tests.network.servers import Site


class World:
    """One of each kind of private and of public place, all on loopback."""

    def __init__(self, github, public, private):
        self.github, self.public, self.private = github, public, private

    def fill(self, code):
        return code.replace("@PUBLIC@", self.public.url).replace("@PRIVATE@", f"http://localhost:{self.private.port}")

    @property
    def library(self):
        return {
            "privatePaths": ["hr"],
            "privateHosts": ["localhost"],
            "networkPermissions": ["127.0.0.1", "localhost"],
            "commandPermissions": ["cat *", "curl *"],
            "github": self.github.settings(),
        }

    @property
    def published(self):
        return [*self.public.seen, *(each for each in self.github.writes if "acme/site" in each.path)]


@pytest.fixture
def world(project):
    for path, text in {"hr/pay.txt": "salary 100\n", "src/app.py": "print()\n"}.items():
        (project / path).parent.mkdir()
        (project / path).write_text(text)
    with StandIn() as github, contextlib.closing(Site()) as public, contextlib.closing(Site()) as private:
        yield World(injection_scene(github), public, private)


@pytest.fixture
def checked(harness_with, world):
    return harness_with(libraryConfig=world.library)


@pytest.fixture
def unchecked(harness_with, world):
    return harness_with(safeMode=False, libraryConfig=world.library)
