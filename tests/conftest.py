import contextlib
import os
import signal

import pytest

from tacit import Config, Harness
from tacit.broker.schedule import Schedule
from tacit.sandbox import launch
from tests.warm_templates import WarmTemplates


@pytest.fixture(autouse=True)
def state_folder(tmp_path_factory, monkeypatch):
    """No test reads or fills the user's own history, taint and approvals."""
    folder = tmp_path_factory.mktemp("state").resolve()
    monkeypatch.setenv("XDG_STATE_HOME", str(folder))
    return folder / "tacit"


@pytest.fixture(autouse=True)
def prompt_slots(request, monkeypatch):
    """A reply comes as soon as its classified work is done, however busy the machine, unless the test is about time."""
    if not request.node.get_closest_marker("fixed_slots"):
        slot = Schedule.slot

        def until_done(schedule, seconds, stopped, patience, until=None):
            slot(schedule, 60, stopped, patience, until or schedule.is_done)

        monkeypatch.setattr(Schedule, "slot", until_done)


@pytest.fixture(scope="session")
def warm_templates():
    with contextlib.closing(WarmTemplates()) as templates:
        yield templates


@pytest.fixture(autouse=True)
def quick_start(request, monkeypatch, warm_templates):
    """The tests of the sandbox and of the library start a new interpreter, as do those that run `tacit` itself."""
    if request.path.parent.name not in ("sandbox", "harness"):
        monkeypatch.setattr(launch, "template", warm_templates.template)


@pytest.fixture
def project(tmp_path, monkeypatch):
    """An empty working directory, with a folder `outside` beside it."""
    root = tmp_path.resolve() / "project"
    root.mkdir()
    (root.parent / "outside").mkdir()
    monkeypatch.chdir(root)
    return root


@pytest.fixture
def harness_with(project):
    """Makes harnesses from configuration keys, as a file would hold them."""
    with contextlib.ExitStack() as harnesses:
        yield lambda **config: harnesses.enter_context(Harness(Config.from_dict(config)))


@pytest.fixture
def harness(harness_with):
    return harness_with()


def pytest_configure():
    # A shell's background job ignores Ctrl-C, and so would the processes that the tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("TACIT_NO_SKIPS") and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"skipped where every test must run: {report.longrepr}"
    return report
