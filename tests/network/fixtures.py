"""Fixtures for tests that make requests. None of them can look up a real name, or dial anything but loopback."""

import os
import re
import socket
import textwrap
from pathlib import Path

import pytest
import trustme

from tacit.broker.user import User
from tacit.contracts.questions import Answer
from tests.network.servers import Site


class Names(dict):
    """The resolver: each name's addresses, or a function that gives them."""

    def __init__(self):
        super().__init__({name: ["127.0.0.1"] for name in ("localhost", "site.test", "other.test", "wiki.corp.test")})
        self.asked, self.dialled = [], []


@pytest.fixture(autouse=True)
def names(monkeypatch):
    table, look_up, connect = Names(), socket.getaddrinfo, socket.create_connection

    def from_table(host, port, *args, **options):
        if host in table or host.endswith(".test"):
            table.asked.append(host)
            if host not in table:
                raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        addresses = table.get(host, [host])
        numeric = {"type": socket.SOCK_STREAM, "flags": socket.AI_NUMERICHOST}
        return [look_up(each, port, **numeric)[0] for each in (addresses() if callable(addresses) else addresses)]

    def loopback_only(address, *args, **options):
        table.dialled.append(address[0])
        if address[0] != "127.0.0.1":
            raise ConnectionRefusedError(111, "Connection refused")
        return connect(address, *args, **options)

    monkeypatch.setattr(socket, "getaddrinfo", from_table)
    monkeypatch.setattr(socket, "create_connection", loopback_only)
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    return table


@pytest.fixture
def serve():
    sites = []

    def start(*args, **options):
        sites.append(Site(*args, **options))
        return sites[-1]

    yield start
    for started in sites:
        started.close()


@pytest.fixture
def site(serve):
    return serve()


@pytest.fixture
def closed_port():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


@pytest.fixture
def authority(tmp_path, monkeypatch):
    """A certificate authority that the server's environment trusts."""
    made = trustme.CA()
    made.cert_pem.write_to_path(tmp_path / "authority.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
    return made


class Asked(list):
    """A user who gives one answer to everything, and the questions that they got."""

    def __init__(self, choice):
        super().__init__()
        self.user = User(ask=lambda question: self.append(question) or Answer(choice))

    @property
    def text(self):
        return "\n".join(line for each in self for line in (each.title, *each.items, each.detail))


class Agent:
    """Runs code in `with request_network(hosts) as net`, with the checker off, so that only the broker guards."""

    def __init__(self, harness, secure_output):
        self.harness, self._secure_output = harness, secure_output

    def execute(self, code, hosts=("*",), user=None):
        body = textwrap.indent(textwrap.dedent(code).strip(), "    ")
        return self.harness.execute(f"with request_network({list(hosts)!r}) as net:\n{body}", user=user)

    def output(self, code, hosts=("*",)):
        result = self.execute(code, hosts)
        assert result.status == "ok", result.error
        return result.output.strip()

    def value(self, expression, hosts=("*",)):
        return eval(self.output(f"print(repr({expression}))", hosts))

    def error(self, code, hosts=("*",)):
        """The last line of the traceback."""
        result = self.execute(code, hosts)
        assert result.status == "error", result
        return result.error.strip().splitlines()[-1]

    def unmasked(self):
        self.harness.wait_classified()
        return self._secure_output.read_text()


@pytest.fixture
def agent_with(harness_with, tmp_path):
    def make(executionTimeoutMs=60_000, **library):
        log = tmp_path / "secure" / "output.txt"
        library = {"secureOutput": str(log), "networkPermissions": ["*"], **library}
        return Agent(harness_with(safeMode=False, executionTimeoutMs=executionTimeoutMs, libraryConfig=library), log)

    return make


@pytest.fixture
def agent(agent_with):
    return agent_with(networkPermissions=["127.0.0.1", "localhost", "site.test", "other.test"])


def examples(page):
    text = (Path(__file__).parents[2] / "docs" / page).read_text()
    return re.findall(r"```python tested\n(.*?)```", text, re.DOTALL)
