"""A long-lived process under the masks, as the gateway starts its servers."""

import socket
from contextlib import closing

import pytest

from tacit.capabilities.commands.service import Service
from tests.commands.helper import SECRET, lay_out, needs_bubblewrap, talk

pytestmark = needs_bubblewrap


@pytest.fixture
def shell(agent_with, project):
    def start(library=None, **options):
        environment = agent_with(**library or {}).harness._conversation
        return closing(Service(environment, ["sh"], env={"OWN": "1"}, home=str(project.parent / "home"), **options))

    return start


def test_it_has_the_masks_its_own_home_and_the_hosts_network(shell, project):
    files = {
        ".env": SECRET,
        "hr/pay": SECRET,
        "a": "A",
        "../outside/docs/b": "B",
        "../outside/docs/1/2/3/4/.env": SECRET,
    }
    lay_out(project, files)
    docs = project.parent / "outside/docs"
    with (
        shell({"privatePaths": ["hr"]}, writable=[str(docs)]) as service,
        socket.create_server(("127.0.0.1", 0)) as ours,
    ):
        said = talk(service, f"cat .env hr/pay a {docs}/b {docs}/1/2/3/4/.env; echo $OWN; touch ~/cache {docs}/new")
        assert said == "AB1\n"
        assert f":{ours.getsockname()[1]:04X} " in talk(service, "cat /proc/net/tcp")
        assert not service.is_stale() and not service.sees_private
    assert (project.parent / "home/cache").exists() and (docs / "new").exists()
    assert service.wait(0) is not None


def test_a_new_secret_kills_it_and_what_it_may_not_leave_is_taken_away(shell, project):
    with shell() as service:
        talk(service, "echo x > .envrc; echo x > kept")
        assert not service.exposed
        lay_out(project, {"deep/er/.env": SECRET})
        assert service.exposed == str(project / "deep/er/.env") and service.is_stale()
        assert service.wait(60) == 137
    assert not (project / ".envrc").exists()
