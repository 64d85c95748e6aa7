import contextlib
import os
import signal

import pytest

from tacit import Config, Harness
from tacit.broker.schedule import Schedule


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
